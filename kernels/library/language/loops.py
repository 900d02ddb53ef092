"""The loop of an elementwise operation on arrays, with NumPy's broadcasting, in a form that LLVM vectorises.

The inner loop reads and writes adjacent items only. An operand with any other stride, such as a column or one that is
broadcast, goes through a buffer a tile at a time.
"""

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from mcverify.kernels.library.emitting.arrays import Array, Shape, copied, each_index, empty, product
from mcverify.kernels.library.emitting.loop_hints import hint
from mcverify.kernels.library.emitting.pairwise import LANES, pairwise_sum
from mcverify.kernels.library.emitting.values import (
    NumbaType,
    Operand,
    Pointer,
    Value,
    Variable,
    as_value,
    cast,
    each,
    owned,
    require,
    select,
    site,
    smaller,
    stack_slots,
    when,
)

_TILE = 256
_WORD = ir.IntType(64)

Compute = Callable[[Iterator[Value]], Operand]  # from one item of each array


def _all(conditions: Sequence[Operand]) -> Operand:
    return functools.reduce(operator.and_, conditions, as_value(True))


def _retyped(array: Array, layout: str) -> Array:
    return Array(array.type.copy(layout=layout), array.llvm)


def shape_of(arrays: Sequence[Array]) -> list[Operand]:
    """The shape to which these broadcast, if they do: the loop checks that."""
    shape = []
    for axis in range(-max(array.ndim for array in arrays), 0):
        lengths = [array.shape[axis] for array in arrays if array.ndim >= -axis]
        shape.append(functools.reduce(lambda so_far, length: select(so_far == 1, length, so_far), lengths))
    return shape


def new_result(dtype: NumbaType, arrays: Sequence[Array]) -> Array:
    shape = shape_of(arrays)
    if len(shape) > 1 and all(array.type.layout == "F" for array in arrays if array.ndim > 1):
        return _retyped(empty(shape[::-1], dtype).T, "F")
    return empty(shape, dtype)


def apart_from(out: Array, array: Array, are_in_step: bool = True) -> Array:
    """The array, or a copy if it may share memory with `out`. In step, each item is written just after it is read."""
    context, builder = site().context, site().builder
    first, second = (context.make_array(item.type)(context, builder, item.llvm).meminfo for item in (out, array))
    may_overlap = Value(types.boolean, builder.icmp_unsigned("==", first, second))
    if are_in_step and array.ndim == out.ndim:
        is_same = Value(
            types.boolean,
            builder.icmp_unsigned("==", out.data.llvm, builder.bitcast(array.data.llvm, out.data.llvm.type)),
        )
        pairs = zip((*out.shape, *out.steps), (*array.shape, *array.steps), strict=True)
        may_overlap &= ~_all([is_same, array.dtype == out.dtype, *(ours == theirs for ours, theirs in pairs)])
    slot = cgutils.alloca_once_value(builder, array.llvm)
    context.nrt.incref(builder, array.type, array.llvm)
    with builder.if_then(may_overlap.llvm, likely=False), when(True):
        copy = copied(array.T).T if array.type.layout == "F" else copied(array)
        context.nrt.incref(builder, copy.type, copy.llvm)
        context.nrt.decref(builder, array.type, array.llvm)
        builder.store(copy.llvm, slot)
    result: Array = owned(Array(array.type, builder.load(slot)))
    return result


class _Walker:
    """Steps through one array along the axes of the result."""

    def __init__(self, array: Array, shape: Shape, is_reversed: bool) -> None:
        self.array, steps, fits = array, [as_value(0)] * (len(shape) - array.ndim), []
        own = [as_value(1), *array.steps[1:]] if array.type.layout == "F" else array.steps
        for length, step, wanted in zip(array.shape, own, shape[len(steps) :], strict=True):
            steps.append(select(length == wanted, step, 0))
            fits.append((length == wanted) | (length == 1))
        self.fits, self.steps = _all(fits), steps[::-1] if is_reversed else steps
        self.is_dense = self.steps[-1] == 1
        item = site().context.get_data_type(array.dtype)
        self.buffer = Pointer(array.data.type, cgutils.alloca_once(site().builder, item, size=_TILE, zfill=False))

    def is_flat(self, shape: Shape) -> Operand:
        """Whether one run of adjacent items covers the array."""
        return _all([step == product(shape[axis + 1 :]) for axis, step in enumerate(self.steps)])

    def address(self, index: Shape) -> Pointer:
        return self.array.data + sum(position * step for position, step in zip(index, self.steps, strict=True))


def _copy(target: Pointer, target_step: Operand, source: Pointer, source_step: Operand, count: Value) -> None:
    arguments = [as_value(item).llvm for item in (target, target_step, source, source_step, count)]
    site().builder.call(_strided_copy(site().builder.module, target.llvm.type), arguments)


def _strided_copy(module: Any, pointer: Any) -> Any:
    """void(target, its step, source, its step, count)"""
    kind = ir.FunctionType(ir.VoidType(), [pointer, _WORD, pointer, _WORD, _WORD])
    function = cgutils.get_or_insert_function(module, kind, f"mcverify.strided_copy.{pointer.pointee}")
    if function.is_declaration:
        function.linkage = "linkonce_odr"
        function.attributes.add("noinline")
        builder = ir.IRBuilder(function.append_basic_block())
        target, target_step, source, source_step, count = function.args
        is_repeated = builder.icmp_signed("==", source_step, _WORD(0))
        with builder.if_then(builder.and_(is_repeated, builder.icmp_signed("==", target_step, _WORD(1)))):
            value = builder.load(source)
            with _loop(builder, count) as (index, _):
                builder.store(value, builder.gep(target, [index]))
            builder.ret_void()
        with _loop(builder, count, width=1) as (index, _):
            item = builder.load(builder.gep(source, [builder.mul(index, source_step)]))
            builder.store(item, builder.gep(target, [builder.mul(index, target_step)]))
        builder.ret_void()
    return function


@contextlib.contextmanager
def _loop(builder: Any, count: Any, width: int = 0, interleave: int = 1) -> Iterator[tuple[Any, list[Any]]]:
    """At least one turn. Gives the index, and a list for the loads and stores of a turn that no other turn touches."""
    before = builder.block
    turn, after = builder.append_basic_block("turn"), builder.append_basic_block("after")
    builder.branch(turn)
    builder.position_at_end(turn)
    index, accesses = builder.phi(_WORD), list[Any]()
    yield index, accesses
    following = builder.add(index, _WORD(1), flags=["nuw", "nsw"])
    index.add_incoming(_WORD(0), before)
    index.add_incoming(following, builder.block)
    back_edge = builder.cbranch(builder.icmp_signed("<", following, count), turn, after)
    loop = hint(back_edge, interleave, width)
    for access in accesses:
        access.set_metadata("llvm.mem.parallel_loop_access", loop)
    builder.position_at_end(after)


def each_in_turn(count: Value) -> Iterator[Value]:
    """A loop that is known to be short, and so is not worth vectorising."""
    with when(count > 0), _loop(site().builder, count.llvm, width=1) as (index, _), when(True):
        yield Value(types.intp, index)


class _Run:
    """Adjacent items of each array, and the places for their results, if there are any."""

    def __init__(self, arrays: Sequence[Array], starts: dict[int, Pointer], out: Pointer | None, count: Value) -> None:
        self.arrays, self.starts, self.out, self.count = arrays, starts, out, count

    def write(self, out: Pointer, first: Operand, count: Operand, compute: Compute, is_added: bool = False) -> None:
        """out[i] = or += compute(the items at first + i), for at least one i."""
        context, builder, dtype = site().context, site().builder, out.type.dtype
        # What a turn owns is released in it.
        with _loop(builder, as_value(count).llvm, interleave=2 if is_added else 1) as (index, accesses), when(True):
            position = Value(types.intp, index)
            loads = {key: builder.load((start + first + position).llvm) for key, start in self.starts.items()}
            item = cast(compute(_as_value(array.dtype, loads[id(array.llvm)]) for array in self.arrays), dtype)
            accesses += loads.values()
            if is_added:
                accesses.append(builder.load((out + position).llvm))
                item = _as_value(dtype, accesses[-1]) + item
            accesses.append(builder.store(context.get_value_as_data(builder, dtype, item.llvm), (out + position).llvm))

    def items(self, position: Value) -> Iterator[Value]:
        return (self.starts[id(array.llvm)][position] for array in self.arrays)


def _as_value(dtype: NumbaType, data: Any) -> Value:
    return Value(dtype, site().context.data_model_manager[dtype].from_data(site().builder, data))


def _runs(shape: Shape, arrays: Sequence[Array], out: Array | None = None) -> Iterator[_Run]:
    """Loops over all the positions of the shape, a run at a time."""
    builder = site().builder
    is_reversed = (arrays[0] if out is None else out).type.layout == "F"
    sources = {id(array.llvm): _Walker(array, shape, is_reversed) for array in arrays}
    targets = [] if out is None else [_Walker(out, shape, is_reversed)]
    if out is not None and out.type.layout != "A":
        targets[0].is_dense = as_value(True)
    walkers = [*sources.values(), *targets]
    require(_all([source.fits for source in sources.values()]), "operands could not be broadcast together")
    *outer, inner = shape = shape[::-1] if is_reversed else shape
    if outer:
        is_flat = _all([walker.is_flat(shape) for walker in walkers])
        outer, inner = [select(is_flat, 1, length) for length in outer], select(is_flat, product(shape), inner)
    are_dense = _all([walker.is_dense for walker in walkers])
    tile = select(are_dense, inner, _TILE)

    for row in each_index(outer):
        for start in each(0, inner, tile):
            count = smaller(inner - start, tile)
            places = {walker: walker.address([*row, start]) for walker in walkers}
            starts = {walker: Variable(place) for walker, place in places.items()}
            with builder.if_then((~are_dense).llvm, likely=False):
                for walker in walkers:
                    with when(~walker.is_dense):
                        starts[walker].value = walker.buffer
                        if walker not in targets:
                            _copy(walker.buffer, 1, places[walker], walker.steps[-1], count)
            at = {walker: Pointer(walker.buffer.type, start.value.llvm) for walker, start in starts.items()}
            read = {key: at[source] for key, source in sources.items()}
            yield _Run(arrays, read, at[targets[0]] if targets else None, count)
            for target in targets:
                with builder.if_then((~target.is_dense).llvm, likely=False):
                    _copy(places[target], target.steps[-1], target.buffer, 1, count)


def fill(out: Array, arrays: Sequence[Array], compute: Compute) -> None:
    """out[...] = compute(one item of each array). An array may be `out` itself, and must not overlap it otherwise."""
    for run in _runs(out.shape, arrays, out):
        assert run.out is not None
        run.write(run.out, 0, run.count, compute)


def _sum_of_block(run: _Run, compute: Compute, dtype: NumbaType, start: Operand, count: Operand) -> Operand:
    lanes, whole = stack_slots(dtype, LANES), count & -LANES
    for lane in range(LANES):
        lanes[lane] = 0
    for first in each(start, start + whole, LANES):
        run.write(lanes, first, LANES, compute, is_added=True)
    sums = [lanes[lane] for lane in range(LANES)]
    while len(sums) > 1:
        sums = list(map(operator.add, sums[::2], sums[1::2]))
    result = Variable(sums[0])
    for position in each_in_turn(count - whole):
        result.value = result.value + cast(compute(run.items(start + whole + position)), dtype)
    return result.value


def total(arrays: Sequence[Array], compute: Compute, dtype: NumbaType) -> Operand:
    """The sum of compute(one item of each array), with floats in NumPy's order."""
    result = Variable(cast(0, dtype))
    for run in _runs(shape_of(arrays), arrays):
        block = functools.partial(_sum_of_block, run, compute, dtype)
        result.value += pairwise_sum(run.count, block) if dtype == types.float64 else block(as_value(0), run.count)
    return result.value
