"""Refuses a batch function in which one replicate's outcomes depend on the other replicates.

Some replicates are computed together, and then each alone from the same draws. Alone, a replicate fills every row of a
small batch, so that the function needs no special case for a batch of one.
"""

import math
import time
from collections.abc import Iterable, Sequence

import numpy as np

from mcverify.errors import InputError, describe_exception
from mcverify.kernels.random.batched import Call, RowByRow
from mcverify.kernels.random.rng import Rng
from mcverify.model.compiling.references import Function
from mcverify.model.functions.batch import ADVICE, FEW, BatchCall, Trial, trial_of
from mcverify.model.functions.program import WrongOutcomes
from mcverify.model.functions.randomness import quietly
from mcverify.model.functions.recheck import ROUNDING, rounding_floor

_SECONDS, _SECONDS_FOR_A_CELL = 0.5, 0.4
# An event seldom changes with a small error, so many replicates are needed. A prime is unlikely to be a parameter too.
_COUNTS = (509, 251, 127, 61, 29, 13, 7)
_MOST_CALLS, _MOST_VALUES = 8000, 1 << 20  # in the larger batch
_FEWEST_ALONE = 2


def refuse_mixing(function: Function, calls: Iterable[BatchCall], names: Sequence[str]) -> None:
    """Raises InputError. Each call runs `function` in one cell, and gives the outcomes of these names.

    As many cells are checked as the time allows.
    """
    seconds = 0.0
    for call in calls:
        trial, began = trial_of(function, call), time.perf_counter()  # the trial may have to compile samplers
        with quietly():
            _check(function, call, names, trial, deadline=began + _SECONDS_FOR_A_CELL)
        seconds += time.perf_counter() - began
        if seconds > _SECONDS:
            return


def _check(function: Function, call: BatchCall, names: Sequence[str], trial: Trial, deadline: float) -> None:
    rng = Rng(key=1)
    affordable = min(_MOST_CALLS // max(len(trial.draws), 1), _MOST_VALUES // trial.width)

    def batch_of(first: int, count: int, copies: int) -> RowByRow:
        def source(index: int, number: int) -> Rng:
            rng.restart((first + index) << 32 | number)
            return rng

        return RowByRow(source, count, copies)

    for count in [count for count in _COUNTS if count <= affordable] or _COUNTS[-1:]:
        if together := _attempt(function, call, large := batch_of(0, count, copies=1)):
            break
    else:
        return  # it raises too often to be checked, and the run will count its failures
    floors = list(map(rounding_floor, together))
    for index in range(count):
        if index >= _FEWEST_ALONE and time.perf_counter() > deadline:
            return
        alone = _attempt(function, call, small := batch_of(index, 1, copies=FEW))
        if not alone or not _drew_alike(function, large, small):
            continue
        for name, joint, own, floor in zip(names, together, alone, floors, strict=True):
            if joint.shape[1:] != own.shape[1:]:
                raise InputError(f"the length of the outcome {name} of {function.__name__} depends on the batch")
            differs = np.ravel(~np.isclose(joint[index], own[0], ROUNDING, floor, equal_nan=True))
            if differs.any():
                values = [np.ravel(found)[differs][0] for found in (joint[index], own[0])]
                raise InputError(
                    f"{function.__name__} mixes its replicates: from the same draws, {name} was {values[0]:.10g} in a "
                    f"batch of {count}, and {values[1]:.10g} with no other replicate. The first axis runs over the "
                    "replicates, so look for a sum, mean, sort or index that lacks axis=1, or a loop that goes on "
                    f"changing a replicate until all have converged. {ADVICE}"
                )


def _attempt(function: Function, call: BatchCall, rng: RowByRow) -> list[np.ndarray]:
    """No outcomes if it raises."""
    try:
        return [values.astype(float) for values in call(rng)]
    except WrongOutcomes as error:
        reason = describe_exception(error, function.__code__.co_filename)
        raise InputError(f"{function.__name__} fails on a batch of {rng.replicates} replicates: {reason}") from None
    except MemoryError:
        raise
    except (Exception, SystemExit):
        return []


def _drew_alike(function: Function, large: RowByRow, small: RowByRow) -> bool:
    """A sound function may draw until all its replicates are done, or as many as the neediest wants, and use some."""
    pairs: list[tuple[Call, Call]] = list(zip(large.calls, small.calls, strict=False))
    joint, own = next((pair for pair in pairs if pair[0] != pair[1]), (None, None))
    if joint is None or own is None:
        return True
    sizes = math.prod(joint.shape), math.prod(own.shape)
    if joint.place == own.place and sizes[0] * small.replicates == sizes[1] * large.replicates > 0:
        raise InputError(
            f"{function.__name__} draws more for each replicate in a larger batch: the shape {own.shape} among "
            f"{small.replicates}, and {joint.shape} among {large.replicates}. {ADVICE}"
        )
    return False
