"""The function that draws the data, and each method, with one cell's arguments: as machine code or in Python."""

import functools
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mcverify.kernels.random import buffered
from mcverify.kernels.random.rng import Rng
from mcverify.model.comparisons import forms
from mcverify.model.comparisons.estimates import STATED, stated_by
from mcverify.model.comparisons.forms import Form
from mcverify.model.comparisons.listener import FAILED, Listener
from mcverify.model.comparisons.logs import Log
from mcverify.model.comparisons.samples import FRAME, IS_FULL, ORIGIN, Columns, Sample
from mcverify.model.compiling.frames import Returns
from mcverify.model.functions import randomness
from mcverify.model.functions.program import NO_MARKS, Compiled, OnFailure, Program, WrongOutcomes, address_of_marks
from mcverify.util import position

DATA = Returns(("a weighted sum of the data",), (False,), kind="data")  # the first checks compare that number
ESTIMATE = Returns(STATED, (False,) * len(STATED), kind="estimate")

TRIAL_KEY = np.uint64(1)  # of streams that no run uses
_MOST_TRIES, _MOST_SECONDS = 1000, 5.0  # to find a replicate that does not fail


class Outline(NamedTuple):
    """What a cell's data were like in one replicate."""

    form: Form | None  # None if compiled code cannot hold them, or if no replicate succeeded
    sizes: list[int]  # of each leaf
    obstacle: str = ""  # what compiled code cannot hold


def _run(
    compiled: Compiled, columns: Columns, key: np.uint64, replicates: range, out: np.ndarray | None, marks: np.ndarray
) -> list[int]:
    """Returns the replicates that were left to Python. `out` has a column for each, unless they are the data's."""
    origin, stride = (0, 0) if out is None else (out.ctypes.data, out.strides[0])
    left, start, directory = [], replicates.start, columns.directory
    directory[FRAME], directory[ORIGIN] = compiled.frame.address, origin - 8 * (start - columns.first)
    state, addresses = None, (0, 0)
    with compiled.code.borrowed() as loop:
        while start < replicates.stop:
            if state is None:
                state = buffered.new_state(key, start)
                addresses = directory.ctypes.data, state.ctypes.data
                position.current().counter = state[buffered.REPLICATE :]
            done = start - replicates.start
            block = origin + 8 * done, stride, address_of_marks(marks[done:])
            if loop(*addresses, start, replicates.stop, *block) is not None:
                break
            start = int(state[buffered.REPLICATE])
            if directory[IS_FULL]:
                columns.grow()
                state = None  # a state cannot go back to the start of a replicate
            else:
                left.append(start)
                start += 1
    return left


def _report(compiled: Compiled, marks: np.ndarray, first: int, listener: Listener) -> None:
    for error, places in compiled.failures(marks):
        listener.count_failures(first + places, error)


def _key_of(state: np.ndarray) -> np.uint64:
    return np.uint64(state.view(np.uint64)[buffered.KEY])


class DataProgram(Program):
    """Draws samples."""

    grain = 1  # a sample starts and stops at multiples of this

    def __init__(self, function: Callable[..., Any], arguments: Mapping[str, Any]) -> None:
        super().__init__(function, arguments, DATA, {})

    def silent(self) -> Listener:
        return Listener(Log(), self.function, range(0))

    @functools.cached_property
    def outline(self) -> Outline:
        listener, deadline, example = self.silent(), time.perf_counter() + _MOST_SECONDS, FAILED
        one = functools.partial(self._one, Rng(TRIAL_KEY))
        with listener.listening(), randomness.globals_seeded(1):
            for attempt in range(_MOST_TRIES):
                example = listener.call(attempt, one)
                if example is not FAILED or time.perf_counter() > deadline:
                    break
        if form := forms.form_of(example):
            return Outline(form, [array.size for array in forms.arrays_in(example)])
        return Outline(None, [], "" if example is FAILED else forms.obstacle_in(example))

    def _one(self, rng: Rng, replicate: int) -> Any:
        rng.restart(replicate)
        return forms.copy_of(self._call(rng))  # the function may use its arrays again

    def _call(self, rng: Rng) -> Any:
        if (data := self.function(rng, **self.arguments)) is None:
            raise WrongOutcomes("the function must return the data, and it returned nothing")
        return data

    def empty_columns(self, replicates: range) -> Columns:
        assert self.outline.form is not None
        return Columns(self.outline.form, replicates, self.outline.sizes)

    def draw(self, key: np.uint64, replicates: range, listener: Listener) -> Sample:
        left: Sequence[int] = replicates
        sample = Sample(replicates, self.empty_columns)
        if self.compiled:
            marks = np.zeros(len(replicates), np.int64)
            left = _run(self.compiled, sample.columns(), key, replicates, None, marks)
            _report(self.compiled, marks, replicates.start, listener)
        if left:
            one = functools.partial(self._one, Rng(key))
            with listener.listening():
                for replicate in left:
                    if (data := listener.call(replicate, one)) is not FAILED:
                        sample.add(replicate, data)
        return sample

    def trial(self, replicate: int) -> Sample:
        """One that holds this replicate, for the first checks of the methods."""
        start = replicate - replicate % self.grain
        return self.draw(TRIAL_KEY, range(start, start + self.grain), self.silent())

    def fill_one(self, rng: Rng, replicate: int, column: np.ndarray, on_failure: OnFailure) -> None:
        attempt = Program(lambda rng: forms.checksum(self._call(rng)), {}, DATA, {})
        attempt.fill_one(rng, replicate, column, on_failure)

    def fill_compiled(
        self, state: np.ndarray, first: int, count: int, out: np.ndarray, marks: np.ndarray = NO_MARKS
    ) -> int:
        assert self.compiled is not None and count == 1
        columns = self.empty_columns(range(first, first + 1))
        if _run(self.compiled, columns, _key_of(state), range(first, first + 1), None, marks):
            return 0
        out[0, 0] = forms.checksum(columns.one(first))
        return 1


class MethodProgram(Program):
    """Applies a method to samples. `varying` names its arguments for the data and, if it has one, for `rng`."""

    grain = 1

    def __init__(
        self, function: Callable[..., Any], arguments: Mapping[str, Any], varying: Sequence[str], source: DataProgram
    ) -> None:
        super().__init__(function, arguments, ESTIMATE, {})
        self.varying, self.source, self.takes_rng = varying, source, len(varying) > 1
        self._trial = functools.lru_cache(maxsize=1)(source.trial)

    def _call(self, data: Any, rng: Rng) -> Any:
        keywords = self.arguments.copy()
        keywords[self.varying[0]] = data
        if self.takes_rng:
            keywords["rng"] = rng
        return self.function(**keywords)

    def apply(self, sample: Sample, key: np.uint64, block: np.ndarray, listener: Listener) -> np.ndarray:
        """Write the STATED rows of the replicates that the listener counts. Returns which of them have none."""
        replicates = listener.counted
        is_lost = ~sample.has_data(replicates)
        left: Sequence[int] = replicates
        if self.compiled:
            columns, marks = sample.columns(), np.zeros(len(replicates), np.int64)
            with self.compiled.code.borrowed():  # so that loading the code is not timed
                began = time.thread_time()  # machine code waits for nothing but a core
            left = _run(self.compiled, columns, key, replicates, block, marks)
            listener.log.seconds += time.thread_time() - began
            _report(self.compiled, marks, replicates.start, listener)
            is_lost |= marks > 0
        places = [place for replicate in left if not is_lost[place := replicate - replicates.start]]
        if not places:
            return is_lost
        rng = Rng(key)

        def one(replicate: int) -> list[float]:
            if self.takes_rng:
                rng.restart(replicate)
            return stated_by(self._call(sample.one(replicate), rng))

        with listener.listening():
            found = {place: listener.call(replicates.start + place, one) for place in places}
        stated = {place: values for place, values in found.items() if values is not FAILED}
        is_lost[list(found.keys() - stated.keys())] = True
        if stated:
            block[: len(STATED), list(stated)] = np.array(list(stated.values()), float).T
        return is_lost

    def fill_one(self, rng: Rng, replicate: int, column: np.ndarray, on_failure: OnFailure) -> None:
        sample = self._trial(replicate)
        if sample.has_data(range(replicate, replicate + 1))[0]:
            attempt = Program(lambda rng: tuple(stated_by(self._call(sample.one(replicate), rng))), {}, ESTIMATE, {})
            attempt.fill_one(rng, replicate, column, on_failure)
        else:
            column[:] = np.nan
            on_failure(replicate, ValueError("there are no data"))

    def fill_compiled(
        self, state: np.ndarray, first: int, count: int, out: np.ndarray, marks: np.ndarray = NO_MARKS
    ) -> int:
        assert self.compiled is not None
        columns, replicates = self._trial(first).columns(), range(first, first + count)
        return count - len(_run(self.compiled, columns, _key_of(state), replicates, out, marks))
