"""The methods' operations on Python's numbers and NumPy's arrays. Each first looks for the cheap case of a number."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from mcverify.kernels.random import buffered, filling
from mcverify.kernels.random.filling import Law
from mcverify.kernels.random.generator.methods import Methods
from mcverify.kernels.random.generator.operations import DType, Shape, Size, Values, shape_of

_NUMBERS = frozenset({float, int, bool, np.float64, np.int64, np.bool_})
_SCALAR_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.divide: operator.truediv,
    np.where: lambda condition, first, second: first if condition else second,
    np.minimum: min,
    np.maximum: max,
    np.sqrt: math.sqrt,
    np.copysign: math.copysign,
    np.exp: math.exp,
    np.expm1: math.expm1,
    np.log: math.log,
    np.log1p: math.log1p,
}


def as_int64(value: int) -> int:
    """With the same bits, if it is a uint64."""
    return value - 2**64 if value >= 2**63 else value


class InPython(Methods):
    last_factor = np.empty(0)
    _last_factored: tuple[Any, ...] = ()

    def _factor(self, cov: Values, tolerance: Values) -> Values:
        """Most functions give the same matrix every time."""
        request = (cov.shape, cov.tobytes(), tolerance)
        if request != self._last_factored:
            self.last_factor, self._last_factored = super()._factor(cov, tolerance), request
        return self.last_factor

    def _array(self, values: Values, kind: type | None = None) -> Values:
        if type(values) in _NUMBERS:
            return kind(values) if kind else values
        array = np.asarray(values)
        if kind is None:
            return array
        if array.dtype.kind not in "biuf" and (values is None or array.dtype.kind != "O"):
            raise TypeError(f"a parameter must be a real number or an array of them, not {type(values).__name__}")
        if array.ndim == 0:
            return kind(array)
        if kind is int and array.dtype.kind == "f":
            self._require(bool((np.abs(array) < 2.0**63).all()), "a whole number is not finite, or is too large")
        return array if array.dtype == np.uint64 and kind is int else array.astype(kind, copy=False)

    def _shape(self, size: Size) -> Shape:
        if size is None:
            return ()
        if type(size) is int:
            return (size,)
        try:
            return tuple(map(operator.index, size)) if np.iterable(size) else (operator.index(size),)
        except TypeError:
            raise TypeError(f"size must be a whole number or a tuple of them, not {size!r}") from None

    def _align(self, size: Size, *parameters: tuple[Values, int]) -> tuple[Any, ...]:
        shape = self._shape(size)
        for values, ndim in parameters:
            own = shape_of(values)
            own = own[: len(own) - ndim]
            if own and own != shape:
                joined = np.broadcast_shapes(own, shape) if shape else own
                if size is not None and joined != shape:
                    raise ValueError(f"a parameter of shape {own} cannot be broadcast to size {shape}")
                shape = joined
        return shape, *(values for values, _ in parameters)

    def _spread(self, size: Size, *parameters: Values, kind: type = float) -> tuple[Any, ...]:
        found = [() if size is None else self._shape(size)]
        for parameter in parameters:
            if type(parameter) not in _NUMBERS:
                return super()._spread(size, *parameters, kind=kind)
            found.append(kind(parameter))
        return tuple(found)

    def _refuse(self, is_wrong: Values, message: str, error: type[Exception] = ValueError) -> None:
        if is_wrong is not False and np.count_nonzero(is_wrong):
            raise error(message)

    def _either(self, condition: Values, shape: Shape, *choices: Callable[[], Values]) -> Values:
        return choices[not condition]()

    def _standard(self, law: int, shape: Shape, loc: Values = 0.0, scale: Values = 1.0) -> Values:
        if not shape:
            return loc + scale * buffered.next_variate(self.address, law)
        out = np.empty(shape)
        if isinstance(loc, float) and isinstance(scale, float):
            buffered.next_variates(self.address, law, loc, scale, out.ravel())
        elif isinstance(scale, float):
            buffered.next_variates(self.address, law, 0.0, scale, out.ravel())
            out += loc
        else:
            buffered.next_variates(self.address, law, 0.0, 1.0, out.ravel())
            out *= scale
            out += loc
        return out

    def _sample(self, law: Law, shape: Shape, *parameters: Values) -> Values:
        if law.takes is int:
            parameters = tuple([as_int64(item) if type(item) is int else item for item in parameters])
        if not shape:
            return law.one(self.address, *map(law.takes, parameters))
        out: np.ndarray = np.empty(shape, law.gives)
        law.many(self.address, *[self._rows(item, shape, 0, law.takes) for item in parameters], out.ravel())
        return out

    def _apply(self, function: Callable[..., Any], *arguments: Values) -> Values:
        if _NUMBERS.issuperset(map(type, arguments)):
            try:
                return _SCALAR_FUNCTIONS.get(function, function)(*arguments)
            except (ArithmeticError, ValueError):  # NumPy gives infinity or NaN
                pass
        elif function in filling.VECTORISED:
            values = np.ascontiguousarray(arguments[0])
            out = np.empty(values.shape)
            filling.evaluate(filling.VECTORISED.index(function), values.ravel(), out.ravel())
            return out
        elif function is not np.divide:
            return function(*arguments)
        with np.errstate(all="ignore"):
            return function(*arguments)

    def _dtype(self, dtype: DType) -> Any:
        return np.dtype(dtype)

    def _as(self, values: Values, dtype: DType) -> Values:
        if isinstance(values, np.ndarray):
            return values.astype(dtype, copy=False)
        if dtype is np.int64 or dtype in (int, float, bool):
            return dtype(values)
        return np.array(values).astype(dtype)[()]

    def _into(self, out: Values, values: Values) -> Values:
        if np.shape(out) != np.shape(values):
            raise ValueError(f"out must have the shape {np.shape(values)}")
        np.copyto(out, values)
        return out

    def _empty(self, shape: Shape, kind: type) -> Values:
        return np.empty(shape, kind)

    def _copy(self, values: Values, shape: Shape, kind: type | None) -> Values:
        out = np.empty(shape, kind or np.result_type(values))
        out[...] = values
        return out

    def _rows(self, values: Values, shape: Shape, ndim: int, kind: type) -> Values:
        return np.array([values], kind) if type(values) in _NUMBERS else super()._rows(values, shape, ndim, kind)

    def _reshaped(self, array: Values, shape: Shape) -> Values:
        return array.reshape(shape) if shape else array.item()

    def _run(self, kernel: Callable[..., Any], *arguments: Any) -> Any:
        return kernel(*arguments)

    def _mixed(self, normals: Values, factor: Values, mean: Values) -> Values:
        rows = normals.reshape(math.prod(normals.shape[:-1]), len(factor))
        out = (rows @ factor).reshape(normals.shape)
        out += mean
        return out

    def _take(self, array: Values, positions: Values, axis: int) -> Values:
        return array.take(positions, axis)

    def _reordered(self, array: Values, orders: Values, axis: int) -> Values:
        lines = np.moveaxis(array, axis, -1)
        orders += np.arange(len(orders))[:, None] * orders.shape[1]
        return np.ascontiguousarray(np.moveaxis(lines.take(orders.reshape(lines.shape)), -1, axis))

    def _is_whole(self, value: Values) -> bool:
        if isinstance(value, np.ndarray):
            return value.ndim == 0 and value.dtype.kind in "iu"
        return isinstance(value, int | np.integer)

    def shuffle(self, x: Values, axis: int = 0) -> None:
        if isinstance(x, np.ndarray):
            x[...] = x.take(Methods.permutation(self, x.shape[axis]), axis)
        elif axis != 0:
            raise NotImplementedError("only an array can be shuffled along another axis")
        else:
            for place, member in enumerate([x[i] for i in Methods.permutation(self, len(x)).tolist()]):
                x[place] = member
