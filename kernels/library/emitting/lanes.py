"""An array seen along one axis. Every `axis` argument ends here, so that a loop need know only one shape."""

from numba import types

from mcverify.kernels.library.emitting.arrays import (
    Array,
    as_array,
    checked_index,
    contiguous,
    empty,
    flattened,
    product,
)
from mcverify.kernels.library.emitting.values import NotCovered, NumbaType, Operand, select


def constant_axis(axis: Operand, ndim: int) -> int:
    if not isinstance(axis, int):
        raise NotCovered("this axis must be written as a constant")
    if not -ndim <= axis < ndim:
        raise NotCovered(f"axis {axis} is out of bounds for an array of dimension {ndim}")
    return axis % ndim


class Lanes:
    """Contiguous values of shape (outer, length, inner). A lane is the `length` values at one outer and inner index.

    The axis is a number, a tuple of constants, or None for all.
    """

    def __init__(self, operand: Operand, axis: Operand, dtype: NumbaType = None) -> None:
        array = as_array(operand)
        shape = array.shape
        if axis is None or isinstance(axis, tuple):
            axes = range(array.ndim) if axis is None else sorted(constant_axis(item, array.ndim) for item in axis)
            if len(set(axes)) < len(axes):
                raise NotCovered("an axis is repeated")
            others = [item for item in range(array.ndim) if item not in axes]
            self._is_axis = [False] * len(others) + [True]
            self._kept = [1 if item in axes else shape[item] for item in range(array.ndim)]
            self._others = [shape[item] for item in others]
            self._shape = [*self._others, product([shape[item] for item in axes])]
            self.values = flattened(array.transposed([*others, *axes]) if array.ndim else array, dtype)
            self.outer, self.length, self.inner = product(self._others), self._shape[-1], product([])
            self.is_last = True
            return
        self.is_last = array.ndim == 1 or (isinstance(axis, int) and constant_axis(axis, array.ndim) == array.ndim - 1)
        axis = checked_index(axis, array.ndim)  # LLVM folds what follows, if it is a constant
        self._is_axis = [axis == item for item in range(array.ndim)]
        self._shape = shape
        self._kept = self.shape_with(1)
        self._others = [select(axis > item, shape[item], shape[item + 1]) for item in range(array.ndim - 1)]
        self.values = flattened(array, dtype)
        self.outer = product([select(axis > item, length, 1) for item, length in enumerate(shape)])
        self.length = product([select(axis == item, length, 1) for item, length in enumerate(shape)])
        self.inner = product([select(axis < item, length, 1) for item, length in enumerate(shape)])

    @property
    def count(self) -> Operand:
        return self.outer * self.inner

    @property
    def blocks(self) -> Array:
        return self.values.view([self.outer, self.length, self.inner])

    def shape_with(self, length: Operand) -> list[Operand]:
        """The array's shape, with another length along the axis."""
        return [select(is_axis, length, old) for is_axis, old in zip(self._is_axis, self._shape, strict=True)]

    def reduced_shape(self, keepdims: Operand) -> list[Operand]:
        return self._kept if keepdims else self._others

    def reduced(self, keepdims: Operand, dtype: NumbaType = types.float64) -> Array:
        """Room for one number from each lane."""
        return empty(self.reduced_shape(keepdims), dtype)

    def rows(self) -> Array:
        """A contiguous matrix with a lane in each row."""
        values = self.values if self.is_last else contiguous(self.blocks.transposed([0, 2, 1]))
        return values.view([self.count, self.length])

    def from_rows(self, rows: Array) -> Array:
        """The inverse of `rows`, for rows of any length."""
        length = rows.shape[1]
        if not self.is_last:
            rows = contiguous(rows.view([self.outer, self.inner, length]).transposed([0, 2, 1]))
        return rows.view(self.shape_with(length))
