"""The `rng` of a function that computes many replicates at once."""

import functools
import math
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from mcverify.kernels.compiler.jit import Word
from mcverify.kernels.random.generator.methods import METHODS
from mcverify.kernels.random.generator.operations import Operations, Shape, Size, Values, shape_of
from mcverify.kernels.random.rng import Rng

Kind = TypeVar("Kind", bound="BatchRng")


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
    >>> import mcverify as mc
    >>> @mc.experiment(batch=True)
    ... def error(rng, n: int = 10):
    ...     theta = rng.normal()  # a number for each replicate
    ...     x = rng.normal(mc.each(theta), size=n)  # a row for each, around its own theta
    ...     return x.mean(axis=1) - theta
    >>> error(mc.Rng(), n=4).shape
    (3,)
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


class Call(NamedTuple):
    place: tuple[str, int]  # the calling function, and the instruction in it
    shape: Shape  # of one replicate's draws


def relaying(kind: type[Kind]) -> type[Kind]:
    """Sends each sampling method of a class to its `_draw`, with the method's name. The frame above is the caller's."""
    for name in METHODS.keys() - {"shuffle"}:  # which calls `permutation`
        setattr(kind, name, functools.partialmethod(vars(kind)["_draw"], name))
    return kind


@relaying
class RowByRow(BatchRng):
    """A slow batch, in which no replicate's draws depend on the others. Each replicate fills `copies` rows.

    `source(index, call)` gives the generator for that call of that replicate.
    """

    def __init__(self, source: Callable[[int, int], np.random.Generator], count: int, copies: int = 1) -> None:
        super().__init__(count * copies)
        self.source, self.copies = source, copies
        self.calls: list[Call] = []

    def _draw(self, name: str, *arguments: Any, out: Values = None, **keywords: Any) -> Values:
        def part(argument: Any, row: int) -> Any:
            return self.checked(argument)[row] if isinstance(argument, Each) else argument

        if out is not None and name != "permuted" and keywords.get("size") is None:
            keywords["size"] = shape_of(out)
        rows = [
            getattr(self.source(index, len(self.calls)), name)(
                *(part(argument, row) for argument in arguments),
                **{keyword: part(argument, row) for keyword, argument in keywords.items()},
            )
            for index, row in enumerate(range(0, self.replicates, self.copies))
        ]
        values, caller = np.repeat(np.array(rows), self.copies, axis=0), sys._getframe(1)
        self.calls.append(Call((caller.f_code.co_name, caller.f_lasti), values.shape[1:]))
        return values if out is None else self._into(out, values)
