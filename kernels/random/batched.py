"""The `rng` of a function that computes many replicates at once."""

import math
from typing import Any

import numpy as np

from mcverify.kernels.compiler.jit import Word
from mcverify.kernels.random.generator.operations import Operations, Size, Values
from mcverify.kernels.random.rng import Rng


class Each:
    """An argument with a leading axis of replicates. To a method, it has the shape of one replicate's part."""

    def __init__(self, values: np.ndarray) -> None:
        self.values, self.shape = values, values.shape[1:]

    def __repr__(self) -> str:
        return "mc.each(...)"


def each(values: Any) -> Each:
    """Mark an argument of `rng` that differs from replicate to replicate, in a function with `batch=True`.

    Parameters
    ----------
    values : array_like
        Its first axis runs over the replicates of the batch.

    Returns
    -------
    The marked argument, which only the methods of `rng` take.

    Examples
    --------
    >>> theta = rng.normal()  # shape (B,)
    >>> x = rng.normal(mc.each(theta), size=10)  # shape (B, 10): row i has the mean theta[i]
    """
    return Each(np.asarray(values))


class BatchRng(Rng):
    """Each method takes the arguments of one replicate, and returns its draws with a leading axis of replicates.

    A batch reads the streams of its first replicate.
    """

    def __init__(self, replicates: int, key: Word = 0, first: int = 0) -> None:
        super().__init__(key, first)
        self.replicates = replicates

    @property
    def bit_generator(self) -> np.random.BitGenerator:
        raise TypeError("with batch=True, `rng` has only its sampling methods: nothing else has an axis of replicates")

    _bit_generator = bit_generator

    def __reduce__(self) -> tuple[Any, ...]:
        _, arguments, saved = super().__reduce__()
        return BatchRng, (self.replicates, *arguments), saved

    def checked(self, marked: Each) -> np.ndarray:
        if marked.values.shape[:1] != (self.replicates,):
            raise ValueError(
                f"mc.each was given the shape {marked.values.shape}, whose first axis is not that of the "
                f"{self.replicates} replicates. An argument that all replicates share needs no mark"
            )
        return marked.values

    def _array(self, values: Values, kind: type | None = None) -> Values:
        if isinstance(values, Each):
            return Each(super()._array(self.checked(values), kind))
        return super()._array(values, kind)

    def _align(self, size: Size, *parameters: tuple[Values, int]) -> tuple[Any, ...]:
        shape, *_ = super()._align(size, *parameters)
        aligned = [
            np.expand_dims(values.values, tuple(range(1, 1 + len(shape) + ndim - len(values.shape))))
            if isinstance(values, Each)
            else values
            for values, ndim in parameters
        ]
        return (self.replicates, *shape), *aligned

    _spread = Operations._spread

    def _mixed(self, normals: Values, factor: Values, mean: Values) -> Values:
        if factor.ndim == 2:
            return super()._mixed(normals, factor, mean)
        d = normals.shape[-1]
        rows = normals.reshape(self.replicates, math.prod(normals.shape[1:-1]), d)
        return (rows @ factor.reshape(self.replicates, d, d)).reshape(normals.shape) + mean

    def _take(self, array: Values, positions: Values, axis: int) -> Values:
        if not isinstance(array, Each):
            return np.moveaxis(array.take(positions, axis), axis, 0)
        members, sample_axes = np.moveaxis(array.values, axis + 1, 1), range(1, positions.ndim)
        population = members.shape[1]
        positions += np.expand_dims(population * np.arange(self.replicates), tuple(sample_axes))
        taken = members.reshape(self.replicates * population, *members.shape[2:]).take(positions, 0)
        return np.moveaxis(taken, sample_axes, [place + axis for place in sample_axes])

    def _into(self, out: Values, values: Values) -> Values:
        if not isinstance(out, Each):
            raise TypeError("an array that `rng` overwrites has an axis of replicates: give it as mc.each(array)")
        return super()._into(self.checked(out), values)

    def shuffle(self, x: Values, axis: int = 0) -> None:
        self._into(x, self.permutation(x, axis))
