"""Before a function first runs, a few replicates are computed twice in Python, and once more by its machine code."""

import contextlib
import copy
import math
import types
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from mcverify.errors import InputError, RunError, describe_exception
from mcverify.kernels.random import buffered
from mcverify.kernels.random.rng import Rng
from mcverify.model.compiling.obstacles import CannotCompile, quoted
from mcverify.model.compiling.references import Function, Place
from mcverify.model.functions import randomness
from mcverify.model.functions.program import Program, WrongOutcomes
from mcverify.model.functions.watching import Stop, Stopwatch, watching_lines

_KEY = np.uint64(1)  # of streams that no run uses
_REPLICATES = 8  # of each cell
_USUAL_SECONDS = 0.1  # after which no further replicate is begun, unless nothing has been learnt yet
_MOST_SECONDS = 0.8
_MOST_SECONDS_OF_PLAIN = 4.0  # a slow replicate is checked too
_SENTINELS, _BETWEEN_SENTINELS = 32, 50
_MOST_TRIES = 200
_RELATIVE_ROUNDING, _ABSOLUTE_ROUNDING = 1e-6, 1e-9
_SEEDS = (1_618_033_988, 2_718_281_828)  # of the global generators; nobody's favourites
_MISTAKES = (NameError, AttributeError, ImportError, WrongOutcomes)  # these are in the code, and not in the draws


def _differing_row(first: np.ndarray, second: np.ndarray) -> int | None:
    if first.tobytes() == second.tobytes():  # as is usual, and far quicker to tell
        return None
    rows = np.flatnonzero(~np.isclose(first, second, _RELATIVE_ROUNDING, _ABSOLUTE_ROUNDING, equal_nan=True))
    return int(rows[0]) if rows.size else None


def unrepeatable(name: str, outcome: str, first: float, second: float) -> InputError:
    return InputError(
        f"{name} gave two results from the same draws: {outcome} was {first:.10g}, and then {second:.10g}. A replicate "
        "may depend only on `rng` and the parameters, and not on a clock, another generator, or a variable that an "
        f"earlier replicate changed. {randomness.CURE}"
    )


class Sentinels:
    """A few replicates that are computed again as a plain function runs: it may change a global only rarely."""

    def __init__(self, name: str, program: Program, key: np.uint64) -> None:
        self.name, self.program, self.key = name, program, key
        self._kept: list[tuple[int, np.ndarray]] = []
        self._seen = 0  # replicates

    def after(self, first: int, count: int, out: np.ndarray) -> None:
        rows, earlier, rng = len(self.program.rows), self._seen, Rng(self.key)
        self._seen += count
        self._kept += [(first + at, out[:rows, at].copy()) for at in range(min(count, _SENTINELS - len(self._kept)))]
        for turn in range(earlier // _BETWEEN_SENTINELS, self._seen // _BETWEEN_SENTINELS):
            (replicate, before), now = self._kept[turn % len(self._kept)], np.empty(rows)
            self.program.fill_one(rng, replicate, now, lambda *_: None)
            if (row := _differing_row(before, now)) is not None:
                raise unrepeatable(self.name, self.program.rows[row], before[row], now[row])


class FirstChecks:
    """Raises InputError for a function that cannot give a sound run. `difference` is set if machine code cannot."""

    def __init__(self, function: Function, held: Sequence[tuple[Any, Any]], must_draw: bool) -> None:
        self.name, self.home = function.__name__, function.__module__ or "__main__"
        self.start = Place.start_of(function)
        self.held = held
        self.rng = Rng(_KEY)
        self.difference: CannotCompile | None = None
        self.errors: list[Exception] = []
        self.successes = self.left_to_python = 0
        self.has_drawn = not must_draw
        self._watch = Stopwatch()

    def run(self, programs: Sequence[Program]) -> None:
        before = [randomness.state_of(generator) for _, generator in self.held]
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"), contextlib.suppress(Stop):
                for program in programs[:1]:
                    self._watch_seeds(program)
                self._run(programs)
        except RunError as error:
            raise InputError(f"{self.name}: {error}") from None
        for (reference, generator), state in zip(self.held, before, strict=True):
            if randomness.state_of(generator) != state:
                raise self._shared_generator(reference)
        if self.successes and not self.has_drawn:
            raise InputError(
                f"{quoted(self.start)}\n{self.name} never draws from `rng`, so all its replicates would be the same. "
                f"{randomness.CURE}"
            )
        if self.errors and not self.successes and all(isinstance(error, _MISTAKES) for error in self.errors):
            raise InputError(
                f"{self.name} fails in every replicate: {describe_exception(self.errors[0], self.start.file)}"
            )

    def _watch_seeds(self, program: Program) -> None:
        seeds, twin = randomness.SeedWatch(self.home), copy.copy(program)
        twin.function = seeds.watched(program.function)
        twin.arguments = {name: seeds.watched(value) for name, value in program.arguments.items()}
        if seeds.is_needed:
            for replicate, seed in enumerate(_SEEDS):
                seeds.replicate = replicate
                with randomness.globals_seeded(seed):
                    self._in_python(twin, replicate)
            seeds.refuse_a_repeat()
            self._watch = Stopwatch()

    def _run(self, programs: Sequence[Program]) -> None:
        for replicate in range(_MOST_TRIES):
            for program in programs:
                is_informed = self.successes and self.has_drawn
                if is_informed and replicate >= _REPLICATES:
                    return
                if self._watch.seconds() > (_USUAL_SECONDS if is_informed else _MOST_SECONDS):
                    return
                self._check(program, replicate)

    def _shared_generator(self, reference: Any) -> InputError:
        return InputError(
            f"{quoted(reference.place)}\n`{reference.text}` draws from a generator that all replicates share, so they "
            f"would be neither independent nor repeatable. {randomness.CURE}"
        )

    def _in_python(self, program: Program, replicate: int) -> tuple[np.ndarray, list[Exception]]:
        column, errors = np.empty(len(program.rows)), list[Exception]()
        # A loop that machine code does in a moment may take Python hours, and one that never ends is the run's to name.
        with self._watch.limiting(replicate, _MOST_SECONDS if program.compiled else _MOST_SECONDS_OF_PLAIN):
            program.fill_one(self.rng, replicate, column, lambda _, error: errors.append(error))
        return column, errors

    def _check(self, program: Program, replicate: int) -> None:
        columns, ends, has_advanced = [], [], False
        for seed in _SEEDS:
            with randomness.globals_seeded(seed):
                start = randomness.global_states()
                column, errors = self._in_python(program, replicate)
                ends.append(randomness.global_states())
            columns.append(column)
            has_advanced |= ends[-1] != start
        self.has_drawn |= self.rng.has_drawn
        self.errors += errors
        self.successes += not errors
        row = _differing_row(*columns)
        is_reseeded = any(first == second for first, second in zip(*ends, strict=True))
        if has_advanced and (is_reseeded or row is not None or replicate == 0):
            self._refuse_global_draws(program, replicate, is_reseeded, is_felt=row is not None)
        if row is not None:
            raise unrepeatable(self.name, program.rows[row], columns[0][row], columns[1][row])
        if program.compiled and self.difference is None:
            self._compare(program, replicate, column, errors)

    def _refuse_global_draws(self, program: Program, replicate: int, is_reseeded: bool, is_felt: bool) -> None:
        """A library may advance a global generator to no effect, as scikit-learn's Lasso does."""
        line, moved_at = self.start, None
        deadline = math.inf if is_reseeded or is_felt else self._watch.seconds() + _USUAL_SECONDS

        def watch(frame: types.FrameType) -> None:
            nonlocal line, moved_at
            if randomness.global_states() != start:
                moved_at = line
            if moved_at or self._watch.seconds() > deadline:
                raise Stop
            line = Place(frame.f_code.co_filename, frame.f_lineno)

        with randomness.globals_seeded(_SEEDS[0]), contextlib.suppress(Stop):
            start = randomness.global_states()
            with watching_lines(watch):
                program.fill_one(self.rng, replicate, np.empty(len(program.rows)), lambda *_: None)
        place = moved_at or self.start
        if is_reseeded or is_felt or (".rvs(" in quoted(place) and "random_state" not in quoted(place)):
            action = "reseeds" if is_reseeded else "draws from"
            raise InputError(
                f"{quoted(place)}\nThis {action} a global generator, which all replicates share, so they would be "
                f"neither independent nor repeatable. {randomness.CURE}"
            )

    def _compare(self, program: Program, replicate: int, expected: np.ndarray, errors: list[Exception]) -> None:
        found = np.empty((len(program.rows), 1))
        if not program.fill_compiled(buffered.new_state(_KEY, replicate), replicate, 1, found):
            self.left_to_python += not errors
        elif (row := _differing_row(found[:, 0], expected)) is not None:
            pythons = (
                f"raises {describe_exception(errors[0], self.start.file)}" if errors else f"gives {expected[row]:.10g}"
            )
            self.difference = CannotCompile(
                self.start,
                f"for {program.rows[row]}, compiled code gives {found[row, 0]:.10g} where Python {pythons}",
                'Look for a result that turns on rounding, or on the order of ties, which kind="stable" settles.',
            )
