"""The few operations in which every method of `rng` is written.

In Python they act on numbers and NumPy's arrays. While a user's function compiles, they write its instructions instead,
so a method may branch on a type, a constant or a number of dimensions, but never on a value.
"""

import math
from collections.abc import Callable
from typing import Any

from mcverify.kernels.random.filling import Law

Values = Any  # a number or an array, or what stands for one while compiling
Size = Any  # None, a whole number, or a tuple of them
Shape = tuple[Any, ...]  # () for one number
DType = Any


class Operations:
    address: Any  # of the buffered state

    def _array(self, values: Values, kind: type | None = None) -> Values:
        """A number as it is and anything else as an array, of floats or ints if that is asked for."""
        raise NotImplementedError

    def _shape(self, size: Size) -> Shape:
        raise NotImplementedError

    def _align(self, size: Size, *parameters: tuple[Values, int]) -> tuple[Any, ...]:
        """The shape of the draws, then the parameters. Each is given with its number of dimensions in one draw."""
        raise NotImplementedError

    def _spread(self, size: Size, *parameters: Values, kind: type = float) -> tuple[Any, ...]:
        """The shape of the draws, then the parameters, for a law of one number."""
        return self._align(size, *((self._array(parameter, kind), 0) for parameter in parameters))

    def _refuse(self, is_wrong: Values, message: str, error: type[Exception] = ValueError) -> None:
        """Raise if the condition holds anywhere."""
        raise NotImplementedError

    def _require(self, holds: Values, message: str) -> None:
        """Raise ValueError unless this one condition holds."""
        self._refuse(holds == 0, message)

    def _either(self, condition: Values, shape: Shape, *choices: Callable[[], Values]) -> Values:
        """The first choice if the condition holds, or else the second. Both make whole numbers of this shape."""
        raise NotImplementedError

    def _standard(self, law: int, shape: Shape, loc: Values = 0.0, scale: Values = 1.0) -> Values:
        """loc + scale × draws that are UNIFORM, NORMAL or EXPONENTIAL."""
        raise NotImplementedError

    def _sample(self, law: Law, shape: Shape, *parameters: Values) -> Values:
        raise NotImplementedError

    def _apply(self, function: Callable[..., Any], *arguments: Values) -> Values:
        """One of NumPy's elementwise functions, with no warning of an infinite result."""
        raise NotImplementedError

    def _dtype(self, dtype: DType) -> Any:
        """NumPy's dtype of that name."""
        raise NotImplementedError

    def _as(self, values: Values, dtype: DType) -> Values:
        raise NotImplementedError

    def _into(self, out: Values, values: Values) -> Values:
        """Overwrite an array or a list, and return it."""
        raise NotImplementedError

    def _empty(self, shape: Shape, kind: type) -> Values:
        raise NotImplementedError

    def _copy(self, values: Values, shape: Shape, kind: type | None) -> Values:
        """A new contiguous array, to whose shape the values are broadcast."""
        raise NotImplementedError

    def _reshaped(self, array: Values, shape: Shape) -> Values:
        raise NotImplementedError

    def _run(self, kernel: Callable[..., Any], *arguments: Any) -> Any:
        raise NotImplementedError

    def _mixed(self, normals: Values, factor: Values, mean: Values) -> Values:
        """normals @ factor + mean."""
        raise NotImplementedError

    def _take(self, array: Values, positions: Values, axis: int) -> Values:
        """As np.take."""
        raise NotImplementedError

    def _reordered(self, array: Values, orders: Values, axis: int) -> Values:
        """Each line along the axis in the order that its own row of `orders` gives."""
        raise NotImplementedError

    def _is_whole(self, value: Values) -> bool:
        """Whether it has the type of one whole number."""
        raise NotImplementedError

    def _vector(self, values: Values, name: str, kind: type = float) -> Values:
        values = self._array(values, kind)
        if len(shape_of(values)) != 1:
            raise ValueError(f"{name} must have one dimension")
        return values

    def _rows(self, values: Values, shape: Shape, ndim: int, kind: type) -> Values:
        """A parameter as kernels take it: one row if all draws share it, or else one for each."""
        own = shape_of(values)
        row = own[len(own) - ndim :]
        if len(own) == ndim:
            return self._copy(values, (1, *row), kind)
        return self._reshaped(self._copy(values, (*shape, *row), kind), (math.prod(shape), *row))


def shape_of(values: Values) -> Shape:
    return tuple(getattr(values, "shape", ()))
