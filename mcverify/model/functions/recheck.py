"""Stops a run in which one odd replicate changes the rest of its batch.

A `try` or an `if bad.any()` around a batched step does that, and the trigger may be too rare for the check before the
run to meet it. So the first rows of the run's own batches are computed again without the others, from the same draws.
"""

import contextlib
import dis
import functools
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from mcverify.errors import InputError
from mcverify.kernels.random.batched import BatchRng, relaying
from mcverify.model.compiling.references import Function, python_of, reached

Returned = TypeVar("Returned")
_Place = tuple[types.CodeType, int]

ROUNDING = 1e-6
_SMALLEST_BATCH = 16
_SHARE_OF_ROWS = 32
_BATCHES_TO_A_CHECK = 16  # for code that takes the same steps in every batch
_SHARE_OF_TIES = 0.01  # a matrix product rounds by the size of its batch, which may turn a comparison


class MixedReplicates(InputError):
    """No fault of a replicate, so it must pass the handlers that count failures."""


def rounding_floor(values: np.ndarray) -> float:
    """The difference that does not count, even in an outcome that is 0 but for rounding."""
    finite = np.abs(values[np.isfinite(values)])
    return ROUNDING * max(float(np.median(finite)) if finite.size else 0.0, 1e-6)


def _place_of(frame: types.FrameType) -> _Place:
    return frame.f_code, frame.f_lasti


@relaying
class _Recording(BatchRng):
    def __init__(self, source: BatchRng, rows: int) -> None:
        super().__init__(source.replicates)
        self.source, self.rows = source, rows
        self.draws: list[tuple[_Place, np.ndarray]] = []

    def _draw(self, name: str, *arguments: Any, **keywords: Any) -> np.ndarray:
        values: np.ndarray = getattr(self.source, name)(*arguments, **keywords)
        self.draws.append((_place_of(sys._getframe(1)), values[: self.rows].copy()))
        return values


@relaying
class _Replaying(BatchRng):
    """A sound function may draw until all its replicates are done, so fewer rows may ask for other draws."""

    def __init__(self, recording: _Recording) -> None:
        super().__init__(recording.rows)
        self.waiting, self.is_alike = recording.draws[::-1], True
        self._spare = BatchRng(recording.rows)

    def _draw(self, name: str, *arguments: Any, **keywords: Any) -> np.ndarray:
        fresh: np.ndarray = getattr(self._spare, name)(*arguments, **keywords)
        if self.waiting:  # if not, the whole batch stopped drawing sooner, and so its outcomes must need no more
            place, values = self.waiting.pop()
            self.is_alike &= place == _place_of(sys._getframe(1)) and values.shape == fresh.shape
            if self.is_alike:
                fresh[...] = values
        return fresh


@functools.lru_cache(maxsize=256)  # every cell asks
def _may_branch_on_draws(code: types.CodeType) -> bool:
    """Whether it has a `try`, or a condition that does more than compare arguments, as `if law == "t"` does."""
    by_line: dict[object, list[dis.Instruction]] = {}
    for step in dis.get_instructions(code):
        by_line.setdefault(step.positions and step.positions.lineno, []).append(step)
    arguments = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]

    def computes(step: dis.Instruction) -> bool:
        is_variable = "FAST" in step.opname or "DEREF" in step.opname
        return step.opname.startswith("CALL") or (is_variable and step.argval not in arguments)

    conditions = [line for line in by_line.values() if any("_IF_" in step.opname for step in line)]
    inner = [item for item in code.co_consts if isinstance(item, types.CodeType)]
    is_computed = any(computes(step) for line in conditions for step in line)
    return is_computed or bool(code.co_exceptiontable) or any(map(_may_branch_on_draws, inner))


class Recheck:
    """For one function, in one cell."""

    def __init__(self, function: Function) -> None:
        own = [function, *map(python_of, reached([function], str(function.__module__ or "__main__")))]
        self._name, self._calls = function.__name__, 0
        self._period = 1 if any(_may_branch_on_draws(item.__code__) for item in own) else _BATCHES_TO_A_CHECK

    def checked(
        self, call: Callable[[BatchRng], Returned], rng: BatchRng, arrays_in: Callable[[Returned], Sequence[np.ndarray]]
    ) -> Returned:
        """call(rng). It must compute the first `rng.replicates` rows, which run along each array's first axis."""
        if rng.replicates < _SMALLEST_BATCH or self._calls % self._period:
            self._calls += 1
            return call(rng)
        recording = _Recording(rng, max(rng.replicates // _SHARE_OF_ROWS, 2))
        returned = call(recording)
        self._calls += 1  # only now, so that the check passes to the next batch if this one raises
        rows, replaying = recording.rows, _Replaying(recording)
        joint, own = [array[:rows].copy() for array in arrays_in(returned)], None
        with np.errstate(all="ignore"), contextlib.suppress(Exception):
            own = arrays_in(call(replaying))
        if own is not None and replaying.is_alike and not replaying.waiting:
            for pair in zip(joint, own, strict=False):
                self._compare(*pair, rng.replicates)
        return returned

    def _compare(self, joint: np.ndarray, own: np.ndarray, size: int) -> None:
        if joint.shape != own.shape or joint.dtype.kind not in "biuf" or np.array_equal(joint, own):
            return
        joint, own = (array.astype(float).reshape(len(array), -1) for array in (joint, own))
        differs = ~np.isclose(joint, own, ROUNDING, rounding_floor(own), equal_nan=True)
        count = differs.any(axis=1).sum()
        if count > max(_SHARE_OF_TIES * len(own), 1):
            raise MixedReplicates(
                f"{self._name} mixes its replicates, so the run was stopped: of the first {len(own)} in a batch of "
                f"{size}, {count} change when they are computed without the rest, one of them from "
                f"{joint[differs][0]:.10g} to {own[differs][0]:.10g}. Look for a `try`, or an `if` with `any`, "
                "through which one odd replicate decides for all. Treat each row on its own, as np.where does"
            )
