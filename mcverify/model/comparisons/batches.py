"""`batch=True` in a comparison: data that are drawn, and methods that work, on many replicates at once."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from mcverify.errors import InputError
from mcverify.kernels.random.batched import BatchRng, RowByRow
from mcverify.kernels.random.rng import Rng
from mcverify.model.comparisons import forms
from mcverify.model.comparisons.estimates import IN_PLACE_OF_NONE, STATED, Estimate, as_estimate, flags_of
from mcverify.model.comparisons.listener import FAILED, Listener
from mcverify.model.comparisons.programs import TRIAL_KEY, DataProgram, MethodProgram
from mcverify.model.comparisons.samples import Sample
from mcverify.model.compiling.references import Function
from mcverify.model.functions.batch import FEW, trial_of
from mcverify.model.functions.program import WrongOutcomes
from mcverify.model.functions.recheck import Recheck

_SIZES = (FEW, 7)  # of the trials that tell an axis of replicates from one that happens to be as long
_POOL = 8  # replicates of the data, on which a method is tried
_MOST_TRIES = 1000


def _alone(rng: Rng) -> BatchRng:
    return RowByRow(lambda index, call: rng, count=1, copies=FEW)


def _batches_over(replicates: range, size: int) -> Iterator[range]:
    for start in range(replicates.start - replicates.start % size, replicates.stop, size):
        yield range(start, start + size)


class BatchDataProgram(DataProgram):
    """An array that has no axis of replicates, such as a fixed design, is the same in all of them."""

    def __init__(self, function: Function, arguments: Mapping[str, Any]) -> None:
        super().__init__(function, arguments)
        small, large = (trial_of(function, functools.partial(self._whole, size)).shapes for size in _SIZES)
        self._has_axis = [(*ours[:1], *theirs[:1]) == _SIZES for ours, theirs in zip(small, large, strict=True)]
        self.grain = trial_of(function, self.outcomes).batch_size
        self._recheck = Recheck(function)

    def _whole(self, size: int, rng: BatchRng) -> list[np.ndarray]:
        """Each array as one row, so that a trial gives all of its shape."""
        rng.replicates = size
        return [array[None] for array in forms.arrays_in(self.function(rng, **self.arguments))]

    def _batch(self, rng: BatchRng) -> Any:
        has_axis = iter(self._has_axis)

        def with_axis(part: Any) -> np.ndarray:
            array = np.asarray(part)
            return array.copy() if next(has_axis) else np.broadcast_to(array.copy(), (rng.replicates, *array.shape))

        return forms.mapped(with_axis, self.function(rng, **self.arguments))

    def outcomes(self, rng: BatchRng) -> list[np.ndarray]:
        """For the trial, and the check that replicates are not mixed."""
        arrays = [array for array in forms.arrays_in(self._batch(rng)) if array.dtype.kind in "biuf"]
        return [np.hstack([np.empty((rng.replicates, 0)), *(array.reshape(rng.replicates, -1) for array in arrays)])]

    def _call(self, rng: Rng) -> Any:
        return forms.rows_of(self._batch(_alone(rng)), 0)

    def draw(self, key: np.uint64, replicates: range, listener: Listener) -> Sample:
        def compute(start: int) -> Any:
            return self._recheck.checked(self._batch, BatchRng(self.grain, key, start), forms.arrays_in)

        sample = Sample(replicates, self.empty_columns)
        with listener.listening():
            for batch in _batches_over(replicates, self.grain):
                data = listener.call_for(batch, compute)
                if data is not FAILED:
                    sample.add_batch(batch, data)
        return sample


class BatchMethodProgram(MethodProgram):
    def __init__(
        self, function: Function, arguments: Mapping[str, Any], varying: Sequence[str], source: DataProgram
    ) -> None:
        super().__init__(function, arguments, varying, source)
        self._pool, self._recheck = self._some_data(), Recheck(function)
        trial, width = trial_of(function, self.outcomes), sum(array[0].size for array in forms.arrays_in(self._pool))
        self.grain = trial._replace(draws=[*trial.draws, width]).batch_size

    def _some_data(self) -> Any:
        found: list[Any] = []
        for batch in _batches_over(range(_MOST_TRIES), max(self.source.grain, _POOL)):
            sample = self.source.draw(TRIAL_KEY, batch, self.source.silent())
            found += [sample.one(batch[place]) for place in np.flatnonzero(sample.has_data(batch))[:_POOL]]
            if len(found) >= _POOL:
                break
        if not found:
            raise InputError(f"{self.source.function.__name__} fails in every replicate that was tried")
        try:
            return forms.stacked([found[place % len(found)] for place in range(_POOL)])
        except WrongOutcomes as error:
            raise InputError(f"{self.function.__name__}: {error}") from None

    def _stated(self, data: Any, rng: BatchRng) -> np.ndarray:
        estimate = as_estimate(super()._call(data, rng))
        values = [absent if value is None else value for value, absent in zip(estimate, IN_PLACE_OF_NONE, strict=True)]
        for name, value in zip(Estimate._fields, map(np.asarray, values), strict=True):
            is_shared = value.ndim == 0 and name != "estimate"
            if value.dtype.kind not in "biuf" or not (is_shared or value.shape == (rng.replicates,)):
                raise WrongOutcomes(
                    f"`{name}` of mc.Estimate has the shape {value.shape}, and must have a real number for each of the "
                    f"{rng.replicates} replicates. Reduce along the other axes only, as in x.mean(axis=1)"
                )
        return np.array(np.broadcast_arrays(*values, *flags_of(estimate)), float)

    def outcomes(self, rng: BatchRng) -> list[np.ndarray]:
        """For the trial, and the check that replicates are not mixed."""
        return list(self._stated(forms.rows_of(self._pool, rng.integers(_POOL)), rng))

    def _call(self, data: Any, rng: Rng) -> Any:
        return Estimate(*self._stated(forms.stacked([data] * FEW), _alone(rng))[: len(Estimate._fields), 0])

    def apply(self, sample: Sample, key: np.uint64, block: np.ndarray, listener: Listener) -> np.ndarray:
        counted = listener.counted
        batches, is_lost = list(_batches_over(counted, self.grain)), np.ones(len(counted), bool)
        with listener.listening(share=len(counted) / (len(batches) * self.grain)):
            for batch in batches:
                for members, values in self._pieces(sample, key, batch, listener):
                    is_counted = (members >= counted.start) & (members < counted.stop)
                    places = members[is_counted] - counted.start
                    block[: len(STATED), places], is_lost[places] = values[:, is_counted], False
        return is_lost

    def _pieces(
        self, sample: Sample, key: np.uint64, batch: range, listener: Listener
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Replicates with their values. A batch that raises or warns is halved until the culprits stand alone.

        That would give a method which takes `rng` new draws, so its messages count for its whole batch.
        """
        members = batch.start + np.flatnonzero(sample.has_data(batch))
        if not members.size or batch.stop <= listener.counted.start or batch.start >= listener.counted.stop:
            return

        rows = members if members.size > 1 else members.repeat(2)  # so that no method meets a batch of one

        def call(rng: BatchRng) -> np.ndarray:
            return self._stated(sample.stacked(rows[: rng.replicates]), rng)

        def compute(start: int) -> np.ndarray:
            return self._recheck.checked(call, BatchRng(rows.size, key, start), list)[:, : members.size]

        is_divisible = len(batch) > 1 and not self.takes_rng
        values = listener.call_for(batch, compute, only_if_quiet=is_divisible)
        if values is not FAILED:
            yield members, values
        elif is_divisible:
            for half in _batches_over(batch, len(batch) // 2):
                yield from self._pieces(sample, key, half, listener)
