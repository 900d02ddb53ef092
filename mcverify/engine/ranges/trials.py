"""Trials: cells that are simulated once, read, and forgotten. They have no verdicts."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from mcverify.engine.evaluator import Evaluator, open_evaluators
from mcverify.engine.options import Options
from mcverify.engine.ranges.fresh_draws import with_fresh_draws
from mcverify.errors import InputError, RunError
from mcverify.evidence.records import Record
from mcverify.model.claims import Claim
from mcverify.model.parameters import digest, stream_key
from mcverify.storage.journal import Journal
from mcverify.study.plan import Plan, Setting
from mcverify.study.ranges import Values
from mcverify.util import interruption

_AT_ONCE = 256  # trials, whose tallies are in memory together


class Trial(NamedTuple):
    values: Values
    replicates: int
    streams: tuple[str | int, ...]  # trials with equal labels have common draws, which no other cell has
    margins: tuple[float, ...] = ()  # for each, the claim is also counted with its bound that much stricter


class Reader(NamedTuple):
    name: str  # changes when the meaning of the numbers does
    read: Callable[[Record], Sequence[float]]


class Trials:
    """A trial's numbers depend on the trial alone, so a policy that asks again in order resumes with the same bits."""

    def __init__(self, evaluator: Evaluator, journal: Journal) -> None:
        self.evaluator, self.plan, self._journal = evaluator, evaluator.plan, journal

    def measure(self, trials: Sequence[Trial], reader: Reader) -> list[list[float] | InputError]:
        """What is read from each trial, or the error with which the experiment refuses its setting."""
        found: list[list[float] | InputError] = []
        for start in range(0, len(trials), _AT_ONCE):
            found += self._measure_together(trials[start : start + _AT_ONCE], reader)
            self._journal.flush_if_due()
            interruption.check()
        return found

    def _setting(self, trial: Trial) -> Setting:
        setting = self.plan.setting_for(trial.values)
        key = stream_key(self.plan.study.seed, self.plan.experiment.name, "trial", *trial.streams)
        name = digest(
            setting.name, int(key), trial.replicates, trial.margins, self.plan.claims, [*self.plan.bounds]
        ).hex()[:16]
        return setting._replace(name=name, key=key)

    def _measure_together(self, trials: Sequence[Trial], reader: Reader) -> list[list[float] | InputError]:
        evaluator = self.evaluator
        names: list[str | InputError] = []
        numbers: dict[str, list[float] | None] = {}
        due: dict[str, tuple[Setting, int, str]] = {}
        for trial in trials:
            try:
                setting = self._setting(trial)
                if setting.name not in numbers:
                    record = evaluator.admit(setting, functools.partial(_as_a_trial, margins=trial.margins))
                    entry = _entry_for(record, reader)
                    numbers[setting.name] = self._journal.find(entry)
                    if numbers[setting.name] is None:
                        due[setting.name] = setting, trial.replicates, entry
                names.append(setting.name)
            except InputError as error:
                names.append(error)
        records = evaluator.evaluate([setting for setting, _, _ in due.values()], [size for _, size, _ in due.values()])
        for record in records:
            numbers[record.id] = read = [float(number) for number in reader.read(record)]
            self._journal.add(due[record.id][2], read)
        evaluator.release(numbers)
        return [name if isinstance(name, InputError) else numbers[name] or [] for name in names]


def _as_a_trial(record: Record, margins: tuple[float, ...]) -> Record:
    claim = next(iter(record.claims.values()))
    stricter = {f"stricter {place}": claim._replace(tolerance=-margin) for place, margin in enumerate(margins)}
    return dataclasses.replace(record, claims=record.claims | stricter, keep=0)


def _entry_for(record: Record, reader: Reader) -> str:
    """Claims and methods may be edited between runs, and a trial of the old ones is then of no use."""
    claim: Claim = next(iter(record.claims.values()))._replace(statement="", label="")
    return digest(record.id, reader.name, claim.to_json(), record.methods, list(record.ranges.items())).hex()[:32]


@contextlib.contextmanager
def open_trials(plan: Plan, folder: Path | None, options: Options) -> Iterator[Trials]:
    """The plan has one claim, and a few replicates of a few cells, by which a resumed run checks its code."""
    with open_evaluators([(with_fresh_draws(plan), folder)], options) as (evaluator,):
        journal = Journal(folder and folder / "journal", evaluator.is_resumed)
        evaluator.evaluate(list(plan.settings.values()), plan.replicates)
        evaluator.checkpoint()
        try:
            yield Trials(evaluator, journal)
        finally:
            with contextlib.suppress(RunError):  # it only saves time later
                journal.flush()
