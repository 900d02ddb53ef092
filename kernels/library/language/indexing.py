"""Reading and writing `array[index]`, with every index checked."""

import math
import operator
from collections.abc import Iterator, Sequence

from numba import types

from mcverify.kernels.library.emitting.arrays import (
    Array,
    as_array,
    broadcast_shape,
    broadcast_to,
    checked_index,
    contiguous,
    each_index,
    elementwise,
    empty,
    flattened,
    present,
)
from mcverify.kernels.library.emitting.values import (
    NotCovered,
    Operand,
    Value,
    Variable,
    as_operand,
    as_value,
    call,
    cast,
    each,
    require,
    select,
)
from mcverify.kernels.library.language import loops, numbers
from mcverify.kernels.library.language.pending import Pending, assign, computed, pending, require_writable


def _parts(index: Value) -> list[Value]:
    """An index, axis by axis. A list, or a tuple inside the outer one, is an array."""
    items = as_operand(index) if isinstance(index.type, types.BaseTuple) else [index]
    parts = [as_value(item) for item in items]
    sequences = types.BaseTuple | types.List | types.LiteralList | types.RangeType | types.Optional
    return [as_array(part) if isinstance(part.type, sequences) else part for part in parts]


def _is_mask(part: Value) -> bool:
    return isinstance(part, Array) and part.dtype == types.boolean


def _is_whole(part: Value) -> bool:
    return isinstance(part.type, types.Integer)


def _basic(array: Array, parts: list[Value]) -> Operand:
    """For whole numbers, slices, None and the ellipsis: an item or a view."""
    used = sum(not isinstance(part.type, types.NoneType | types.EllipsisType) for part in parts)
    if used > array.ndim:
        raise NotCovered(f"it gives {used} indices to an array of {array.ndim} dimension(s)")
    if all(isinstance(part.type, types.EllipsisType) for part in parts):
        return array
    axis, checked = 0, []
    for part in parts:
        if not isinstance(part.type, types.Integer | types.SliceType | types.NoneType | types.EllipsisType):
            raise NotCovered(f"an index must be a whole number, not {part.dtype}")
        checked.append(checked_index(part, array.shape[axis]) if _is_whole(part) else part)
        axis += array.ndim - used if isinstance(part.type, types.EllipsisType) else part.type != types.none
    if len(parts) == array.ndim and all(map(_is_whole, parts)):
        return array[tuple(checked)]
    return call(operator.getitem, array, checked[0] if len(checked) == 1 else tuple(checked))


def _require_shape(mask: Value, shape: Sequence[Value]) -> None:
    if mask.ndim > len(shape):
        raise NotCovered("the mask has more dimensions than the array")
    for length, wanted in zip(mask.shape, shape, strict=False):
        require(length == wanted, "a boolean index does not match the array", IndexError)


def _kept(mask: Value, values: Array | None) -> Array:
    """The values where a mask is true, or else the positions. A branch here would be mispredicted."""
    flags = flattened(mask)
    out, count = empty([flags.size + 1], types.intp if values is None else values.dtype), Variable(0)
    for position in each(flags.size):
        out[count.value] = position if values is None else values[position]
        count.value = count.value + cast(flags[position], types.intp)
    return out.view([count.value])


class _Selection:
    """What an index with arrays picks. The result's axes are `before`, then those of `offsets`, then `after`."""

    def __init__(self, array: Array, parts: list[Value]) -> None:
        if any(isinstance(part.type, types.NoneType | types.EllipsisType) for part in parts):
            raise NotCovered("it mixes an array with None or ... in one index: use two steps")
        if any(_is_mask(part) and part.ndim > 1 for part in parts):
            raise NotCovered("a mask of several dimensions must have the shape of the array")
        if len(parts) > array.ndim:
            raise NotCovered(f"it gives {len(parts)} indices to an array of {array.ndim} dimension(s)")
        axes = [axis for axis, part in enumerate(parts) if not isinstance(part.type, types.SliceType)]
        if len(axes) < len(parts):
            array = _basic(array, [call(slice, None) if axis in axes else part for axis, part in enumerate(parts)])
        shape, steps = array.shape, array.steps
        indices = []
        for axis in axes:
            if _is_mask(parts[axis]):
                _require_shape(parts[axis], shape[axis:])
            indices.append(_kept(parts[axis], None) if _is_mask(parts[axis]) else parts[axis])

        def offset(*positions: Value) -> Operand:
            return sum(checked_index(at, shape[axis]) * steps[axis] for at, axis in zip(positions, axes, strict=True))

        # With one array of positions, each is checked as it is used, and no offset is stored.
        self.offsets = contiguous(indices[0] if len(indices) == 1 else elementwise(offset, *indices))
        self._offset = offset if len(indices) == 1 else lambda stored: stored
        are_adjacent = axes == list(range(axes[0], axes[-1] + 1))
        self.before = list(range(axes[0])) if are_adjacent else []
        self.after = [axis for axis in range(array.ndim) if axis not in axes and axis not in self.before]
        self.array = array
        self.shape = [
            *(shape[axis] for axis in self.before),
            *self.offsets.shape,
            *(shape[axis] for axis in self.after),
        ]

    def places(self) -> Iterator[tuple[tuple[Operand, ...], Operand]]:
        """Loops over the result's indices, each with its offset in the array."""
        shape, steps = self.array.shape, self.array.steps
        for first in each_index([shape[axis] for axis in self.before]):
            start = sum(at * steps[axis] for at, axis in zip(first, self.before, strict=True))
            for middle in each_index(self.offsets.shape):
                row = self._offset(self.offsets[middle]) + start
                for last in each_index([shape[axis] for axis in self.after]):
                    within = sum(at * steps[axis] for at, axis in zip(last, self.after, strict=True))
                    yield (*first, *middle, *last), row + within


def _is_whole_mask(array: Array, parts: list[Value]) -> bool:
    return len(parts) == 1 and _is_mask(parts[0]) and parts[0].ndim == array.ndim


def read(container: Value, index: Value) -> Operand:
    container = present(container)
    if not isinstance(container, Array):
        return call(operator.getitem, container, index)
    parts = _parts(index)
    if not any(part.ndim for part in parts):
        return _basic(container, parts)
    if _is_whole_mask(container, parts):
        _require_shape(parts[0], container.shape)
        return _kept(parts[0], container if container.ndim == 1 else flattened(container))
    selection = _Selection(container, parts)
    out = empty(selection.shape, container.dtype)
    for position, offset in selection.places():
        out[position] = selection.array.data[offset]
    return out


def _storable(array: Array, value: Pending | Value) -> Pending | Value:
    require_writable(array)
    if isinstance(value, Value) and not isinstance(value, Array) and not numbers.is_number(value):
        value = as_array(value)
    if value.ndim == 0 and isinstance(array.dtype, types.Integer) and value.dtype != array.dtype:
        whole = numbers.to_whole("trunc", value)
        numbers.leave_to_python_unless(cast(whole, array.dtype) == whole)
        return as_value(whole)
    return value


def _scatter(selection: _Selection, value: Pending | Value) -> None:
    values = computed(pending(value))  # a copy, which cannot overlap its target
    if values.ndim > len(selection.shape):
        raise NotCovered("the value has more dimensions than its place")
    if values.ndim:
        for length, wanted in zip(broadcast_shape(selection.shape, values.shape), selection.shape, strict=True):
            require(length == wanted, "the value does not fit its place")
        values = broadcast_to(values, selection.shape)
    for position, offset in selection.places():
        selection.array.data[offset] = values[position] if values.ndim else values


def require_room_for(container: Value, items: Value) -> None:
    """A list has one type here, and Numba would round the items to it."""
    held, given = (getattr(value.type, "dtype", None) for value in (container, items))
    is_whole = isinstance(held, types.Integer | types.Boolean)
    if is_whole and isinstance(given, types.Number) and types.unliteral(given) != types.unliteral(held):
        raise NotCovered(f"a list of {held} cannot hold {given}: write its first items in the same type")


def write(container: Value, index: Value, value: Pending | Value) -> None:
    container = present(container)
    if not isinstance(container, Array):
        item = numbers.settled(computed(value))
        if isinstance(container.type, types.List) and numbers.is_number(item) and item.dtype != container.type.dtype:
            numbers.leave_to_python_unless(cast(item, container.type.dtype) == item)  # a list has one type here
        if isinstance(container.type, types.List) and isinstance(index.type, types.SliceType):
            require_room_for(container, item)
        call(operator.setitem, container, index, item)
        return
    parts, value = _parts(index), _storable(container, value)
    if len(parts) == container.ndim and all(map(_is_whole, parts)):
        if value.ndim:
            raise NotCovered("it puts an array in the place of one number")
        container[tuple(map(checked_index, parts, container.shape))] = value
    elif not any(part.ndim for part in parts):
        assign(_basic(container, parts), value)
    elif not _is_whole_mask(container, parts):
        if isinstance(container.dtype, types.Integer):  # as in order[order] = ...
            parts = [
                loops.apart_from(container, part, are_in_step=False) if isinstance(part, Array) else part
                for part in parts
            ]
        _scatter(_Selection(container, parts), value)
    elif value.ndim == 0:
        _require_shape(parts[0], container.shape)
        operands = [parts[0], cast(value, container.dtype), container]
        assign(container, Pending(select, operands, container.dtype, container.ndim))
    else:
        _require_shape(parts[0], container.shape)
        if container.ndim > 1 and not container.is_contiguous:
            raise NotCovered("it writes through a mask of several dimensions into a view")
        flat = container if container.ndim == 1 else container.view([math.prod(container.shape)])
        _scatter(_Selection(flat, [flattened(parts[0])]), value)
