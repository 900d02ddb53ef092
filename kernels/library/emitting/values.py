"""Values that stand for those of a function being compiled.

Library functions are plain Python that runs while the user's function compiles. An operation on a `Value` writes the
instructions that will perform it. So `if` and `for` choose among types and constants, at no cost when the code runs,
and `when`, `each` and `select` write the branches and loops that do run.
"""

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import callconv, cgutils, errors, typing
from numba.core.registry import cpu_target

from mcverify.kernels.library.emitting.loop_hints import hint

Operand = Any  # a Value, a constant that is known while compiling, or a tuple of operands
NumbaType = Any
_ON_WHOLES = {operator.add: "add", operator.sub: "sub", operator.mul: "mul"}


class NotCovered(Exception):
    """Our version does not take these types or options. Numba's own may."""


class OnlyInPython(NotCovered):
    """Numba's version must not be tried either, since its values are not NumPy's."""


@dataclass
class Site:
    """The place where instructions are being written."""

    context: Any
    builder: Any
    scopes: list[list["Value"]] = field(default_factory=list)  # the references to release as each block ends


_sites: list[Site] = []  # Numba compiles under one lock


def site() -> Site:
    return _sites[-1]


def _binary(operation: Callable[..., Any]) -> Callable[["Value", Operand], "Value"]:
    return lambda self, other: self.operate(operation, self, other)


def _reflected(operation: Callable[..., Any]) -> Callable[["Value", Operand], "Value"]:
    return lambda self, other: self.operate(operation, other, self)


class Value:
    """A number, or any other object that Numba has a type for."""

    __array_ufunc__ = None  # a NumPy number on the left leaves the operation to us
    ndim = 0
    classes: dict[type, type["Value"]] = {}  # noqa: RUF012 - the subclass for each class of Numba's types

    def __init__(self, kind: NumbaType, llvm: Any) -> None:
        self.type, self.llvm = kind, llvm

    @property
    def dtype(self) -> NumbaType:
        return types.unliteral(self.type)

    @property
    def shape(self) -> tuple["Value", ...]:
        return ()

    def operate(self, operation: Callable[..., Any], *operands: Operand) -> "Value":
        for operand in operands:
            if isinstance(operand, Value) and operand.ndim:
                return operand.operate(operation, *operands)
        values = [as_value(operand) for operand in operands]
        if operation in _ON_WHOLES and values[0].dtype == types.intp == values[1].dtype:  # the most common by far
            return Value(
                types.intp, getattr(site().builder, _ON_WHOLES[operation])(*(v.llvm for v in values), flags=["nsw"])
            )
        return _invoke(*_resolved(operation, tuple(value.dtype for value in values)), values, {})

    def __bool__(self) -> bool:
        raise NotCovered("this option must be written as a constant")

    def __neg__(self) -> "Value":
        return self.operate(operator.neg, self)

    def __invert__(self) -> "Value":
        return self.operate(operator.invert, self)

    def __abs__(self) -> "Value":
        return self.operate(abs, self)

    __add__, __radd__ = _binary(operator.add), _reflected(operator.add)
    __sub__, __rsub__ = _binary(operator.sub), _reflected(operator.sub)
    __mul__, __rmul__ = _binary(operator.mul), _reflected(operator.mul)
    __truediv__, __rtruediv__ = _binary(operator.truediv), _reflected(operator.truediv)
    __floordiv__, __mod__ = _binary(operator.floordiv), _binary(operator.mod)
    __pow__, __xor__ = _binary(operator.pow), _binary(operator.xor)
    __lshift__, __rshift__ = _binary(operator.lshift), _binary(operator.rshift)
    __and__, __rand__ = _binary(operator.and_), _reflected(operator.and_)
    __or__, __ror__ = _binary(operator.or_), _reflected(operator.or_)
    __lt__, __le__ = _binary(operator.lt), _binary(operator.le)
    __gt__, __ge__ = _binary(operator.gt), _binary(operator.ge)
    __eq__, __ne__ = _binary(operator.eq), _binary(operator.ne)  # type: ignore[assignment]


class Pointer(Value):
    """The address of a run of numbers. Nothing checks an index."""

    def __add__(self, offset: Operand) -> "Pointer":
        return Pointer(self.type, site().builder.gep(self.llvm, [cast(offset, types.intp).llvm], inbounds=True))

    @property
    def address(self) -> Operand:
        return Value(types.intp, site().builder.ptrtoint(self.llvm, cgutils.intp_t))

    def copy_from(self, source: "Pointer", count: Operand) -> None:
        item_size = site().context.get_abi_sizeof(site().context.get_data_type(self.type.dtype))
        cgutils.raw_memcpy(site().builder, self.llvm, source.llvm, cast(count, types.intp).llvm, item_size)

    def __getitem__(self, index: Operand) -> Operand:
        return Value(self.type.dtype, site().context.unpack_value(site().builder, self.type.dtype, (self + index).llvm))

    def __setitem__(self, index: Operand, item: Operand) -> None:
        dtype = self.type.dtype
        site().context.pack_value(site().builder, dtype, cast(item, dtype).llvm, (self + index).llvm)


Value.classes[types.CPointer] = Pointer


def typed(kind: NumbaType, llvm: Any) -> Operand:
    return Value.classes.get(type(kind), Value)(kind, llvm)


def owned(value: Value) -> Operand:
    """Takes over a new reference, which is released when the block ends."""
    site().scopes[-1].append(value)
    return value


def as_value(operand: Operand) -> Operand:
    if isinstance(operand, Value):
        return operand
    context, builder = site().context, site().builder
    if type(operand) is int:  # by far the most common, so it skips Numba's search
        return Value(types.intp, cgutils.intp_t(operand))
    if isinstance(operand, tuple):
        items = list(map(as_value, operand))
        kind = types.BaseTuple.from_types([item.type for item in items], type(operand))
        return Value(kind, context.make_tuple(builder, kind, [item.llvm for item in items]))
    if isinstance(operand, types.Type):
        return Value(types.NumberClass(operand), context.get_dummy_value())
    kind = types.literal(operand) if isinstance(operand, str) else context.typing_context.resolve_value_type(operand)
    return typed(kind, context.get_constant_generic(builder, kind, operand))


def as_operand(value: Value) -> Operand:
    """Constants as Python's own, and tuples as tuples of operands."""
    kind = value.type
    if isinstance(kind, types.BaseTuple | types.LiteralList):
        parts = cgutils.unpack_tuple(site().builder, value.llvm, len(kind.types))
        items = [as_operand(typed(*pair)) for pair in zip(kind.types, parts, strict=True)]
        return kind.instance_class(*items) if isinstance(kind, types.BaseNamedTuple) else tuple(items)
    if isinstance(kind, types.IntegerLiteral | types.BooleanLiteral | types.StringLiteral):
        return kind.literal_value
    if isinstance(kind, types.Omitted):
        return kind.value
    return None if isinstance(kind, types.NoneType) else value


def cast(operand: Operand, kind: NumbaType) -> Operand:
    value = as_value(operand)
    if value.type == kind:
        return value
    if isinstance(value.type, types.Float) and isinstance(kind, types.Integer) and kind != types.uint64:
        # LLVM leaves NaN and huge values undefined. This is what NumPy gives for them on most processors.
        value = select(
            abs(value) < 2.0**63, Value(types.int64, site().builder.fptosi(value.llvm, cgutils.intp_t)), -(2**63)
        )
    return typed(kind, site().context.cast(site().builder, value.llvm, value.type, kind))


def _signature(callee: NumbaType, positional: tuple[NumbaType, ...], keywords: dict[str, NumbaType]) -> Any:
    signature = site().context.typing_context.resolve_function_type(callee, positional, keywords)
    if signature is None:
        raise errors.TypingError(f"{callee} does not take {', '.join(map(str, positional))}")
    return signature


@functools.cache
def _resolved(operation: Callable[..., Any], kinds: tuple[NumbaType, ...]) -> tuple[Value, Any]:
    callee = site().context.typing_context.resolve_value_type(operation)
    return Value(callee, None), _signature(callee, kinds, {})


def _invoke(callee: Value, signature: Any, positional: list[Value], keywords: dict[str, Value]) -> Operand:
    context, builder = site().context, site().builder
    if signature.pysig is not None:
        positional = typing.fold_arguments(
            signature.pysig,
            positional,
            keywords,
            lambda index, parameter, value: value,
            lambda index, parameter, default: Value(
                signature.args[index], context.get_constant_generic(builder, signature.args[index], default)
            ),
            lambda index, parameter, values: as_value(tuple(map(cast, values, signature.args[index]))),
        )
    elif keywords:
        raise errors.TypingError(f"{callee.type} takes no keywords")
    arguments = [cast(value, kind).llvm for value, kind in zip(positional, signature.args, strict=True)]
    receiver = [callee.llvm] if signature.recvr else []
    result = context.get_function(callee.type, signature)(builder, receiver + arguments)
    return owned(typed(signature.return_type, context.get_dummy_value() if result is None else result))


def call(function: Any, *positional: Operand, **keywords: Operand) -> Operand:
    """Call a function as Numba has it."""
    if not isinstance(function, Value):
        try:
            function = Value(site().context.typing_context.resolve_value_type(function), None)
        except ValueError:
            raise errors.TypingError("Numba has no version of its own") from None
    values, named = list(map(as_value, positional)), {name: as_value(item) for name, item in keywords.items()}
    kinds = tuple(value.type for value in values)
    signature = _signature(function.type, kinds, {name: value.type for name, value in named.items()})
    return _invoke(function, signature, values, named)


def attribute(value: Value, name: str) -> Operand:
    context, builder = site().context, site().builder
    kind = context.typing_context.resolve_getattr(value.type, name)
    if kind is None:
        raise errors.TypingError(f"{value.type} has no attribute {name!r}")
    if isinstance(kind, types.BoundFunction):
        return Value(kind, context.get_bound_function(builder, value.llvm, value.type))
    return owned(typed(kind, context.get_getattr(value.type, name)(context, builder, value.type, value.llvm, name)))


def common_type(*operands: Operand) -> NumbaType:
    return site().context.typing_context.unify_types(*(as_value(operand).dtype for operand in operands))


def select(condition: Operand, if_true: Operand, if_false: Operand) -> Operand:
    """One of two numbers. Both are computed."""
    kind = common_type(if_true, if_false)
    choices = cast(if_true, kind).llvm, cast(if_false, kind).llvm
    return Value(kind, site().builder.select(cast(condition, types.boolean).llvm, *choices))


def larger(first: Operand, second: Operand) -> Operand:
    """As Python's max: the first, unless the second is greater."""
    return select(second > first, second, first)


def smaller(first: Operand, second: Operand) -> Operand:
    return select(second < first, second, first)


def _release(values: Sequence[Value]) -> None:
    if site().context.enable_nrt:
        for value in values:
            site().context.nrt.decref(site().builder, value.type, value.llvm)


@contextlib.contextmanager
def _scope() -> Iterator[None]:
    scopes = site().scopes
    scopes.append([])
    yield
    _release(scopes.pop())


@contextlib.contextmanager
def when(condition: Operand) -> Iterator[None]:
    with site().builder.if_then(cast(condition, types.boolean).llvm), _scope():
        yield


def either(condition: Operand, if_true: Callable[[], Operand], if_false: Callable[[], Operand]) -> Operand:
    """One of two doubles. Only that one is computed."""
    result = Variable(0.0)
    with when(condition):
        result.value = if_true()
    with when(~cast(condition, types.boolean)):
        result.value = if_false()
    return result.value


def as_long_as(condition: Callable[[], Operand]) -> Iterator[None]:
    """A while loop. Python runs its body once, to write it."""
    builder = site().builder
    test, body, end = (builder.append_basic_block(name) for name in ("loop.test", "loop.body", "loop.end"))
    builder.branch(test)
    builder.position_at_end(test)
    builder.cbranch(condition().llvm, body, end)
    builder.position_at_end(body)
    with _scope():
        yield
    hint(builder.branch(test), interleave=1)
    builder.position_at_end(end)


def each(*bounds: Operand) -> Iterator[Operand]:
    """A loop over range(*bounds), whose step is positive."""
    start, stop, step = (0, bounds[0], 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    index = Variable(cast(start, types.intp))
    for _ in as_long_as(lambda: index.value < stop):
        current = index.value
        yield current
        index.value = current + step


def require(condition: Operand, message: str, error: type[Exception] = ValueError) -> None:
    """Raise, when the code runs, unless the condition holds. The allocator of a user's function frees what is held."""
    builder = site().builder
    with builder.if_then(builder.not_(cast(condition, types.boolean).llvm), likely=False):
        site().context.call_conv.return_user_exc(builder, error, (message,))


def instruction(name: str, *operands: Operand) -> Operand:
    """One of LLVM's functions of doubles, such as sqrt, floor or fmuladd."""
    prototype = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * len(operands))
    function = cgutils.get_or_insert_function(site().builder.module, prototype, f"llvm.{name}.f64")
    return Value(types.float64, site().builder.call(function, [cast(item, types.float64).llvm for item in operands]))


def sqrt(value: Operand) -> Operand:
    return instruction("sqrt", value)


def floor(value: Operand) -> Operand:
    return instruction("floor", value)


def ceil(value: Operand) -> Operand:
    return instruction("ceil", value)


def real(value: Operand) -> Operand:
    return cast(value, types.float64)


def reinterpreted(value: Value, kind: NumbaType) -> Operand:
    """The same bits, as another type."""
    return typed(kind, site().builder.bitcast(value.llvm, site().context.get_value_type(kind)))


def stack_slots(dtype: NumbaType, count: int = 1) -> Pointer:
    memory = cgutils.alloca_once(site().builder, site().context.get_data_type(dtype), size=count)
    return Pointer(types.CPointer(dtype), memory)


class Variable:
    """A number that a loop or a branch changes."""

    def __init__(self, initial: Operand) -> None:
        self._slot = stack_slots(as_value(initial).dtype)
        self._slot[0] = initial

    @property
    def value(self) -> Operand:
        return self._slot[0]

    @value.setter
    def value(self, item: Operand) -> None:
        self._slot[0] = item


def emit(context: Any, builder: Any, function: Callable[..., Operand], kinds: Sequence[NumbaType], llvms: Any) -> Value:
    """Write function(*values), and return a new reference to its result."""
    context = context.subtarget(
        error_model=callconv.create_error_model("numpy", context), enable_boundscheck=False, fastmath=False
    )
    _sites.append(Site(context, builder))
    try:
        with _scope():
            result: Value = as_value(function(*map(typed, kinds, llvms)))
            if context.enable_nrt:
                context.nrt.incref(builder, result.type, result.llvm)
        return result
    finally:
        _sites.pop()


def result_type(function: Callable[..., Operand], kinds: Sequence[NumbaType]) -> NumbaType:
    """The type of function(*values), found by writing it into a module that is thrown away."""
    context = cpu_target.target_context.subtarget(enable_nrt=True)
    prototype = context.call_conv.get_function_type(types.none, ())
    builder = ir.IRBuilder(ir.Function(context.create_module("trial"), prototype, "trial").append_basic_block())
    placeholders = [context.get_value_type(kind)(ir.Undefined) for kind in kinds]
    with context.push_code_library(context.codegen().create_library("trial")):
        return emit(context, builder, function, kinds, placeholders).type
