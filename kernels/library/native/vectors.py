"""Vectors of eight doubles or integers.

The width is the same on every processor, and LLVM splits it where registers are narrower. So the order of a sum
depends neither on the machine nor on where its values lie in memory.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from mcverify.kernels.library.emitting.values import Operand, Pointer, Value, as_value, cast, site, stack_slots, when

WIDTH = 8
_REALS, _WHOLES = ir.VectorType(ir.DoubleType(), WIDTH), ir.VectorType(ir.IntType(64), WIDTH)


def _arithmetic(on_reals: str, on_wholes: str) -> Callable[["Vector", Operand], "Vector"]:
    def operation(self: "Vector", other: Operand) -> "Vector":
        write = getattr(site().builder, on_reals if self.is_real else on_wholes)
        return Vector(write(self.llvm, self.like(other).llvm))

    return operation


def _comparison(symbol: str) -> Callable[["Vector", Operand], "Vector"]:
    def operation(self: "Vector", other: Operand) -> "Vector":
        compare = site().builder.fcmp_ordered if self.is_real else site().builder.icmp_signed
        return Vector(compare(symbol, self.llvm, self.like(other).llvm))

    return operation


def _intrinsic(name: str, returned: ir.Type, *arguments: Any) -> Any:
    prototype = ir.FunctionType(returned, [argument.type for argument in arguments])
    return site().builder.call(cgutils.get_or_insert_function(site().builder.module, prototype, name), arguments)


class Vector:
    """Doubles, integers or, from a comparison, truths. There are eight, but a formula may be given one, or sixteen."""

    def __init__(self, llvm: Any) -> None:
        self.llvm, self.width, self.is_real = llvm, llvm.type.count, llvm.type.element == ir.DoubleType()

    __add__, __sub__, __mul__ = _arithmetic("fadd", "add"), _arithmetic("fsub", "sub"), _arithmetic("fmul", "mul")
    __truediv__, __rshift__, __lshift__ = _arithmetic("fdiv", ""), _arithmetic("", "ashr"), _arithmetic("", "shl")
    __and__, __or__, __xor__ = _arithmetic("", "and_"), _arithmetic("", "or_"), _arithmetic("", "xor")
    __lt__, __gt__, equals = _comparison("<"), _comparison(">"), _comparison("==")
    __le__, __ge__ = _comparison("<="), _comparison(">=")

    def __invert__(self) -> "Vector":
        return Vector(site().builder.not_(self.llvm))

    def __abs__(self) -> "Vector":
        return Vector(_intrinsic(f"llvm.fabs.v{self.width}f64", self.llvm.type, self.llvm))

    def __neg__(self) -> "Vector":
        return Vector(site().builder.fneg(self.llvm))

    def like(self, other: Operand) -> "Vector":
        if isinstance(other, Vector):
            return other if other.width == self.width else repeated(other.first, self.width)
        return repeated(cast(other, types.float64 if self.is_real else types.int64), self.width)

    def all(self) -> Operand:
        """Of truths."""
        bits = site().builder.bitcast(self.llvm, ir.IntType(self.width))
        return Value(types.boolean, site().builder.icmp_signed("==", bits, bits.type(-1)))

    def counted(self) -> "Vector":
        """Truths as ones and zeros."""
        return Vector(site().builder.zext(self.llvm, _WHOLES))

    def is_nan(self) -> "Vector":
        return Vector(site().builder.fcmp_unordered("uno", self.llvm, self.llvm))

    def choose(self, if_true: "Vector", if_false: Operand) -> "Vector":
        return Vector(site().builder.select(self.llvm, if_true.llvm, if_true.like(if_false).llvm))

    def reinterpreted(self) -> "Vector":
        """Doubles as their bits, or bits as doubles."""
        item = ir.IntType(64) if self.is_real else ir.DoubleType()
        return Vector(site().builder.bitcast(self.llvm, ir.VectorType(item, self.width)))

    def shuffled(self, order: Sequence[int], other: "Vector | None" = None) -> "Vector":
        """Positions from 8 up are the other's."""
        positions = ir.VectorType(cgutils.int32_t, len(order))(list(order))
        return Vector(site().builder.shuffle_vector(self.llvm, (other or self).llvm, positions))

    def swapped(self, bits: int) -> "Vector":
        """Position i takes the value at i XOR bits."""
        return self.shuffled([position ^ bits for position in range(WIDTH)])

    def folded(
        self, combine: Callable[["Vector", "Vector"], "Vector"] = __add__, order: Sequence[int] = (4, 2, 1)
    ) -> "Vector":
        """All eight combined, in every position."""
        result = self
        for bits in order:
            result = combine(result, result.swapped(bits))
        return result

    def store_chosen(self, chosen: "Vector", data: Pointer) -> Operand:
        """Write the chosen doubles side by side, and return how many. Up to eight places are overwritten."""
        builder, count = site().builder, as_value(0)
        bits = Value(types.int64, builder.zext(builder.bitcast(chosen.llvm, ir.IntType(WIDTH)), cgutils.intp_t))
        for position in range(WIDTH):
            data[count] = self.shuffled([position]).first
            count = count + ((bits >> position) & 1)
        return count

    def looked_up(self, name: str, table: Sequence[float]) -> "Vector":
        """The entries of a table of constants, at these positions."""
        builder, kind = site().builder, ir.ArrayType(ir.DoubleType(), len(table))
        entries = builder.module.globals.get(name) or cgutils.global_constant(builder, name, kind(list(table)))
        found = ir.VectorType(ir.DoubleType(), self.width)(ir.Undefined)
        for place in map(cgutils.int32_t, range(self.width)):
            address = builder.gep(
                entries, [cgutils.intp_t(0), builder.extract_element(self.llvm, place)], inbounds=True
            )
            found = builder.insert_element(found, builder.load(address), place)
        return Vector(found)

    @property
    def first(self) -> Operand:
        from_vector = site().builder.extract_element(self.llvm, cgutils.int32_t(0))
        return Value(types.float64 if self.is_real else types.int64, from_vector)


def repeated(number: Operand, width: int = WIDTH) -> Vector:
    llvm = as_value(number).llvm
    blank = ir.VectorType(llvm.type, width)(ir.Undefined)
    return Vector(site().builder.insert_element(blank, llvm, cgutils.int32_t(0))).shuffled([0] * width)


def positions() -> Vector:
    return Vector(_WHOLES(list(range(WIDTH))))


def whole_vectors(count: Operand) -> Operand:
    """Rounded up to a multiple of the width."""
    return (count + (WIDTH - 1)) & -WIDTH


def fma(first: Vector, second: Operand, addend: Operand) -> Vector:
    arguments = first.llvm, first.like(second).llvm, first.like(addend).llvm
    return Vector(_intrinsic(f"llvm.fmuladd.v{first.width}f64", first.llvm.type, *arguments))


def _extreme(name: str, first: Vector, second: Vector) -> Vector:
    """Of doubles that are not NaN. It is one instruction, since a zero may lose its sign."""
    result = _intrinsic(f"llvm.{name}.v{first.width}f64", first.llvm.type, first.llvm, second.llvm)
    result.fastmath.update(("nnan", "nsz"))
    return Vector(result)


greatest, least = functools.partial(_extreme, "maxnum"), functools.partial(_extreme, "minnum")


def _place(data: Pointer) -> tuple[Any, str]:
    kind, name = (_REALS, "v8f64") if data.type.dtype == types.float64 else (_WHOLES, "v8i64")
    return site().builder.bitcast(data.llvm, kind.as_pointer()), name


def load(data: Pointer, count: Operand = None, filler: Operand = 0) -> Vector:
    """Given a count, memory past it is not touched, and the filler stands for it."""
    place, name = _place(data)
    kind = _REALS if data.type.dtype == types.float64 else _WHOLES
    if count is None:
        return Vector(site().builder.load(place, align=8, typ=kind))
    mask, rest = positions() < count, Vector(kind(None)).like(filler)
    return Vector(_intrinsic(f"llvm.masked.load.{name}.p0", kind, place, cgutils.int32_t(8), mask.llvm, rest.llvm))


def store(data: Pointer, vector: Vector, count: Operand = None) -> None:
    if count is None:
        site().builder.store(vector.llvm, _place(data)[0], align=8)
        return
    with when(count >= WIDTH):
        store(data, vector)
    with when((count > 0) & (count < WIDTH)):  # in pieces, since a masked store is very slow on some processors
        spare = stack_slots(data.type.dtype, WIDTH)
        store(spare, vector)
        for size in (4, 2, 1):
            with when(count & size):
                done = count & -(2 * size)
                (data + done).copy_from(spare + done, size)


class Register:
    """A vector that a loop changes."""

    def __init__(self, initial: Operand) -> None:
        vector = initial if isinstance(initial, Vector) else repeated(initial)
        self._slot = cgutils.alloca_once_value(site().builder, vector.llvm)

    @property
    def value(self) -> Vector:
        return Vector(site().builder.load(self._slot))

    @value.setter
    def value(self, vector: Vector) -> None:
        site().builder.store(vector.llvm, self._slot)
