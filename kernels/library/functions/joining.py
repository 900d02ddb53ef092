"""Arrays made by joining, repeating and picking from others."""

import operator
from collections.abc import Callable, Iterator

from numba import types

from mcverify.kernels.library.emitting.arguments import as_shape, chosen, of_dimensions, wholes
from mcverify.kernels.library.emitting.arrays import (
    SMALL_WITH_NUMBER,
    Array,
    as_array,
    broadcast_shape,
    broadcast_to,
    checked_index,
    contiguous,
    copied,
    each_index,
    elementwise,
    empty,
    flattened,
    full,
    is_small,
    product,
)
from mcverify.kernels.library.emitting.items import subtract
from mcverify.kernels.library.emitting.lanes import Lanes, constant_axis
from mcverify.kernels.library.emitting.stubs import replaces, supplies
from mcverify.kernels.library.emitting.values import (
    NotCovered,
    OnlyInPython,
    Operand,
    Variable,
    as_value,
    call,
    common_type,
    each,
    larger,
    require,
    select,
)
from mcverify.kernels.library.functions.reductions import all_true, is_real
from mcverify.kernels.library.functions.views import at_least, expand_dims
from mcverify.kernels.library.native import factors


def _joined(arrays: Operand, axis: Operand, shaped: Callable[[Operand], Array]) -> Array:
    """Join the items of a tuple, whose types may differ, or of a list, whose length is known only when it runs."""
    if isinstance(arrays, tuple) and arrays:
        known = [shaped(as_array(item)) for item in arrays]
    elif isinstance(as_value(arrays).type, types.List | types.ListType):
        require(call(len, arrays) > 0, "need at least one array to concatenate")
        known = [shaped(as_array(call(operator.getitem, arrays, 0)))]
    else:
        raise NotCovered("it joins a tuple or a list")

    def pieces() -> Iterator[Array]:
        if isinstance(arrays, tuple):
            return iter(known)
        return (shaped(as_array(call(operator.getitem, arrays, index))) for index in each(call(len, arrays)))

    if any(piece.ndim != known[0].ndim or not piece.ndim for piece in known):
        raise NotCovered("the arrays must have the same number of dimensions, and at least one")
    shape, axis, filled = list(known[0].shape), constant_axis(axis, known[0].ndim), Variable(0)
    for piece in pieces():
        filled.value += piece.shape[axis]
        for other in set(range(piece.ndim)) - {axis}:
            require(piece.shape[other] == shape[other], "the arrays must have the same lengths, but along the axis")
    shape[axis], filled.value = filled.value, 0
    out = empty(shape, common_type(*known))
    for piece in pieces():
        place = out.along(axis, filled.value, piece.shape[axis])
        if piece.ndim == 2 and is_real(piece):
            factors.copy_block(piece.data, *piece.steps, *piece.shape, place.data, shape[1])
        else:
            place[()] = piece
        filled.value += piece.shape[axis]
    return out


@replaces("numpy.concatenate", "numpy.concat")
def concatenate(arrays: Operand, /, axis: Operand = 0) -> Array:
    return _joined(arrays, 0, flattened) if axis is None else _joined(arrays, axis, as_array)


@replaces("numpy.append")
def append(arr: Operand, values: Operand, axis: Operand = None) -> Array:
    return concatenate((arr, values), axis)


@supplies("numpy.pad")
def pad(array: Operand, pad_width: Operand, mode: Operand = "constant", *, constant_values: Operand = 0) -> Array:
    vector, widths = of_dimensions(array, 1), flattened(wholes(pad_width))
    chosen(mode, "mode", ("constant",))
    require((widths.size == 1) | (widths.size == 2), "a vector takes one width, or two")
    before, after = as_shape((widths[0], widths[widths.size - 1]))
    require(larger(before, after) < 2**60, "the widths are too large")
    out = full([before + vector.size + after], of_dimensions(constant_values, 0), vector.dtype)
    out.along(0, before, vector.size)[()] = vector
    return out


@replaces("numpy.stack")
def stack(arrays: Operand, axis: Operand = 0) -> Array:
    return _joined(arrays, axis, lambda item: expand_dims(item, axis))


@replaces("numpy.vstack")
def vstack(tup: Operand) -> Array:
    return _joined(tup, 0, lambda item: at_least(2, item))


@replaces("numpy.hstack")
def hstack(tup: Operand) -> Array:
    first = tup[0] if isinstance(tup, tuple) else call(operator.getitem, tup, 0)
    return _joined(tup, int(as_array(first).ndim > 1), lambda item: at_least(1, item))


def _as_columns(item: Operand) -> Array:
    array: Array = item if item.ndim > 1 else expand_dims(at_least(1, item), 1)
    return array


@replaces("numpy.column_stack")
def column_stack(tup: Operand) -> Array:
    return _joined(tup, 1, _as_columns)


def _in_brackets(items: Operand) -> tuple[Operand, ...]:
    parts = items if isinstance(items, tuple) else (items,)
    arrays = list(map(as_array, parts))
    if any(is_small(item.dtype) for item in arrays) and any(item.type == types.int64 for item in arrays):
        raise OnlyInPython(SMALL_WITH_NUMBER)
    return parts


@supplies("numpy.r_")
def rows_joined(items: Operand) -> Array:
    return _joined(_in_brackets(items), 0, lambda item: at_least(1, item))


@supplies("numpy.c_")
def columns_joined(items: Operand) -> Array:
    return _joined(_in_brackets(items), -1, _as_columns)


def _picked(lanes: Lanes, count: Operand, source_of: Callable[[Operand], Operand]) -> Array:
    """Position i along the axis takes the items at source_of(i), which must be in range."""
    out = empty(lanes.shape_with(count), lanes.values.dtype)
    for block, index in each_index([lanes.outer, count]):
        source = lanes.values.data + (block * lanes.length + source_of(index)) * lanes.inner
        target = out.data + (block * count + index) * lanes.inner
        for item in each(lanes.inner):
            target[item] = source[item]
    return out


@replaces("numpy.take", ".take")
def take(a: Operand, indices: Operand, axis: Operand = None) -> Operand:
    a, indices = as_array(a), as_array(indices)
    lanes, places = Lanes(a, axis), flattened(indices)
    out = _picked(lanes, places.size, lambda index: checked_index(places[index], lanes.length))
    split = 0 if axis is None else constant_axis(axis, a.ndim)
    return (
        out.view([*out.shape[:split], *indices.shape, *out.shape[split + 1 :]])
        if indices.ndim or out.ndim > 1
        else out[0]
    )


@replaces("numpy.take_along_axis")
def take_along_axis(arr: Operand, indices: Operand, axis: Operand = -1) -> Array:
    array, indices = as_array(arr), as_array(indices)
    if array.ndim != indices.ndim:
        raise NotCovered("the array and the indices must have the same number of dimensions")
    axis = constant_axis(axis, array.ndim)
    shape = broadcast_shape(array.along(axis, 0, 1).shape, indices.shape)
    out, source, places = empty(shape, array.dtype), broadcast_to(array, shape), broadcast_to(indices, shape)
    for index in each_index(shape):
        out[index] = source[(*index[:axis], checked_index(places[index], array.shape[axis]), *index[axis + 1 :])]
    return out


@replaces("numpy.flatnonzero")
def flatnonzero(a: Operand) -> Array:
    values, found = flattened(a), Variable(0)
    out = empty([values.size], types.intp)
    for index in each(values.size):
        out[found.value] = index
        found.value += values[index] != 0
    return out.along(0, 0, found.value)


@replaces("numpy.nonzero", ".nonzero")
def nonzero(a: Operand) -> tuple[Array, ...]:
    array = as_array(a)
    if not array.ndim:
        raise NotCovered("it takes an array")
    places = flatnonzero(array)
    return (places,) if array.ndim == 1 else unravel_index(places, array.shape)


@supplies("numpy.unravel_index")
def unravel_index(indices: Operand, shape: Operand) -> tuple[Operand, ...]:
    places, lengths = wholes(indices), as_shape(shape)
    require(all_true((places >= 0) & (places < product(lengths))), "an index is out of bounds for the shape")
    return tuple(places // product(lengths[axis + 1 :]) % length for axis, length in enumerate(lengths))


@replaces("numpy.where")
def where(condition: Operand, x: Operand = None, y: Operand = None, /) -> Operand:
    return nonzero(condition) if x is None and y is None else elementwise(select, condition, x, y)


@replaces("numpy.delete")
def delete(arr: Operand, obj: Operand, axis: Operand = None) -> Array:
    lanes, dropped = Lanes(arr, axis), as_array(obj)
    if dropped.ndim == 0:
        place = checked_index(dropped, lanes.length)
        out = empty(lanes.shape_with(lanes.length - 1), lanes.values.dtype)
        before, kept = place * lanes.inner, (lanes.length - 1) * lanes.inner
        for block in each(lanes.outer):
            source, target = lanes.values.data + block * (kept + lanes.inner), out.data + block * kept
            target.copy_from(source, before)
            (target + before).copy_from(source + (before + lanes.inner), kept - before)
        return out
    if dropped.dtype == types.boolean:
        require((dropped.size == lanes.length) & (dropped.ndim == 1), "the mask must have the length of the axis")
        stays = ~dropped
    else:
        stays, places = full([lanes.length], True, types.boolean), flattened(dropped)
        for index in each(places.size):
            stays[checked_index(places[index], lanes.length)] = False
    sources = flatnonzero(stays)
    return _picked(lanes, sources.size, lambda index: sources[index])


@replaces("numpy.insert")
def insert(arr: Operand, obj: Operand, values: Operand, axis: Operand = None) -> Array:
    """At one place: numbers into a flat array, or one row or column into a matrix."""
    array, place, values = flattened(arr) if axis is None else as_array(arr), as_array(obj), as_array(values)
    if place.ndim or values.ndim > 1 or array.ndim > 2:
        raise NotCovered("it inserts numbers, a row or a column, at one place")
    axis = constant_axis(axis or 0, array.ndim)
    length = array.shape[axis]
    place = checked_index(select(place == length, 0, place), larger(length, 1)) + select(place == length, length, 0)
    require(place <= length, "index is out of bounds", IndexError)
    added = flattened(values, array.dtype)
    if array.ndim == 2:
        across = array.shape[1 - axis]
        require((added.size == 1) | (added.size == across), "the values do not fit the array")
        added = expand_dims(broadcast_to(added, [across]), axis)
    return concatenate((array.along(axis, 0, place), added, array.along(axis, place, length - place)), axis)


@replaces("numpy.repeat", ".repeat")
def repeat(a: Operand, repeats: Operand, axis: Operand = None) -> Array:
    lanes, counts = Lanes(a, axis), flattened(wholes(repeats))
    require((counts.size == 1) | (counts.size == lanes.length), "there must be one count, or one for each item")
    counts, size = broadcast_to(counts, [lanes.length]), Variable(0)
    for index in each(lanes.length):
        require((counts[index] >= 0) & (counts[index] < 2**62 - size.value), "a count is negative or too large")
        size.value += counts[index]
    sources, filled = empty([size.value], types.intp), Variable(0)
    for index in each(lanes.length):
        sources.along(0, filled.value, counts[index])[()] = index
        filled.value += counts[index]
    return _picked(lanes, sources.size, lambda index: sources[index])


@replaces("numpy.tile")
def tile(A: Operand, reps: Operand) -> Array:
    counts = as_shape(reps)
    array = at_least(len(counts), A)
    counts = [1] * (array.ndim - len(counts)) + counts
    shape = [item for pair in zip(counts, array.shape, strict=True) for item in pair]
    out = copied(array.view(shape, [item for step in array.steps for item in (0, step)]))
    return out.view([count * length for count, length in zip(counts, array.shape, strict=True)])


@replaces("numpy.roll")
def roll(a: Operand, shift: Operand, axis: Operand = None) -> Array:
    array, shift = contiguous(a), wholes(shift)
    if shift.ndim or isinstance(axis, tuple):
        raise NotCovered("it rolls along one axis")
    lanes = Lanes(array, axis)
    shift = shift % larger(lanes.length, 1)
    out = _picked(lanes, lanes.length, lambda index: index - shift + select(index < shift, lanes.length, 0))
    return out.view(array.shape)


@replaces("numpy.diff")
def diff(a: Operand, n: Operand = 1, axis: Operand = -1, prepend: Operand = None, append: Operand = None) -> Array:
    array: Array = as_array(a)
    axis = constant_axis(axis, array.ndim)
    if not isinstance(n, int) or n < 1:
        raise NotCovered("`n` must be written as a positive constant")

    def shaped(end: Operand) -> Array:
        return end if end.ndim else full(array.along(axis, 0, 1).shape, end, end.dtype)

    if prepend is not None or append is not None:
        array = _joined(tuple(part for part in (prepend, array, append) if part is not None), axis, shaped)
    difference = operator.ne if array.dtype == types.boolean else subtract
    for _ in range(n):
        count = larger(array.shape[axis] - 1, 0)
        array = elementwise(difference, array.along(axis, 1, count), array.along(axis, 0, count), dtype=array.dtype)
    return array
