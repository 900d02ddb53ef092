"""Gives each row of a study in rare mode its pilot, and then runs until it has enough.

A row is looked at only after fixed numbers of runs, and only those first runs decide whether it goes on. So threads,
interruptions and earlier requests for less change nothing.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mcverify.engine.evaluator import Evaluator
from mcverify.engine.spot_check import take_common_samples
from mcverify.engine.worker import Done, Job
from mcverify.errors import InputError
from mcverify.evidence.kinds.rare import RareCheck
from mcverify.evidence.rare.estimates import is_precise, runs_needed
from mcverify.evidence.rare.runs import LEAST_RUNS, Order, Route, Runs, Target
from mcverify.evidence.records import Record
from mcverify.study.schema import MOST_RUNS, Study
from mcverify.util import spans

_MOST_HALVINGS = 12


class _Row(NamedTuple):
    record: Record
    target: Target
    checks: list[RareCheck]
    name: str  # of its jobs

    @property
    def runs(self) -> Runs:
        return self.record.rare_runs[self.target]


def run_rare_rows(evaluator: Evaluator) -> None:
    rows = list(_rows(evaluator))
    _run_pilots(evaluator, rows)
    rows, study = [row for row in rows if row.runs.pilot.ending != "barren"], evaluator.plan.study
    for row in rows:
        halvings = 0 if study.runs else _halvings_within(row.runs.pilot, study.evaluations)
        if halvings < row.runs.halvings or not row.runs.numbers.size:
            row.record.rare_runs[row.target] = Runs.none(row.runs.pilot, halvings)
    if study.runs:
        _complete(evaluator, [(row, *_share_of(study.runs, evaluator.options.part)) for row in rows])
        return
    look = LEAST_RUNS
    while rows:
        counts = [min(look, _affordable(row.runs, study.evaluations)) for row in rows]
        later = sum(_cost_after(row, look, study) for row in rows)
        _complete(evaluator, [(row, 0, count) for row, count in zip(rows, counts, strict=True)], later)
        rows = [
            row for row, count in zip(rows, counts, strict=True) if count == look and not _is_over(evaluator, row, look)
        ]
        look += 1 << (look.bit_length() - 3)  # four looks to a doubling


def _rows(evaluator: Evaluator) -> Iterator[_Row]:
    """A stored cell that the study no longer lists gets only the rows that it lacks."""
    for record in evaluator.run.records.values():
        checks: dict[Target, list[RareCheck]] = {}
        for _, check in record.rare_checks:
            if check.target and (record.id in evaluator.plan.settings or check.target not in record.rare_runs):
                checks.setdefault(check.target, []).append(check)
        for number, (target, sharing) in enumerate(checks.items()):
            yield _Row(record, target, sharing, f"{record.id} row {number}")


def _job(evaluator: Evaluator, row: _Row, route: Route | None, start: int, stop: int) -> Job:
    record = row.record
    job = evaluator.jobs.job(record.id, evaluator.settings[record.id], tuple(record.ranges), (None,), ((start, stop),))
    return job._replace(name=row.name if route else f"{row.name} pilot", keep=(), order=Order(row.target, route))


def _run_pilots(evaluator: Evaluator, rows: Sequence[_Row]) -> None:
    lacking = [row for row in rows if row.target not in row.record.rare_runs]
    jobs = [_job(evaluator, row, None, 0, 1) for row in lacking]
    by_name = {job.name: row for job, row in zip(jobs, lacking, strict=True)}

    def absorb(done: Done) -> None:
        assert done.runs is not None
        row = by_name[done.job.name]
        row.record.rare_runs[row.target] = done.runs
        row.record.seconds += done.seconds
        evaluator.note_runs(row.record, has_a_value=not _has_only_raised(done.runs.pilot))
        evaluator.progress.advance(1)

    if jobs:
        take_common_samples(evaluator.jobs, {row.record.id: row.record for row in lacking}.values(), evaluator.settings)
        evaluator.progress.expect(evaluator.plan.name, len(jobs), "pilots")
        evaluator.carry_out(jobs, absorb)
    if rows and all(_has_only_raised(row.runs.pilot) for row in rows):
        raise InputError(
            f"every evaluation so far has failed, so the run was stopped. One raised {rows[0].runs.pilot.raised}"
        )


def _has_only_raised(pilot: Route) -> bool:
    return pilot.ending == "barren" and bool(pilot.raised) and pilot.failed > 0.99 * pilot.evaluations


def _halvings_within(pilot: Route, budget: int) -> int:
    """A budget that cannot pay for the least number of runs gets smaller ones."""
    room = max(budget - pilot.evaluations, pilot.evaluations)  # with less, nearly all would die out
    return next((h for h in range(_MOST_HALVINGS) if pilot.thinned(h).cost(LEAST_RUNS) <= room), _MOST_HALVINGS)


def _affordable(runs: Runs, budget: int) -> int:
    return min(max((budget - runs.pilot.evaluations) // runs.route.cost(), LEAST_RUNS), MOST_RUNS)


def _cost_after(row: _Row, look: int, study: Study) -> int:
    """The evaluations that the row will probably want after this look."""
    runs = min(runs_needed(row.runs, row.target, study.precision), _affordable(row.runs, study.evaluations))
    return max(int(runs) - max(look, row.runs.numbers.size), 0) * row.runs.route.cost()


def _share_of(count: int, shard: list[int] | None) -> tuple[int, int]:
    index, parts = shard or (1, 1)
    return count * (index - 1) // parts, count * index // parts


def _is_over(evaluator: Evaluator, row: _Row, look: int) -> bool:
    if is_precise(row.runs.within(0, look), row.target, evaluator.plan.study.precision):
        return True
    if not evaluator.options.until_decided or row.runs.numbers.size > look:
        return False
    delta = evaluator.delta_per_row()
    return all(check.is_settled(check.judge(row.record, delta)) for check in row.checks)


def _complete(evaluator: Evaluator, wanted: Sequence[tuple[_Row, int, int]], later: int = 0) -> None:
    """Bring each row its runs from a start to a stop. The progress bar leaves room for `later` more evaluations."""
    jobs, by_name, evaluations = [], {row.name: (row, start, stop) for row, start, stop in wanted}, 0
    for row, start, stop in wanted:
        route, missing = row.runs.route, np.setdiff1d(np.arange(start, stop), row.runs.numbers, assume_unique=True)
        jobs += [_job(evaluator, row, route, *span) for span in spans.of(np.unique(missing // route.together).tolist())]
        evaluations += missing.size * route.cost()

    def absorb(done: Done) -> None:
        assert done.runs is not None
        row, start, stop = by_name[done.job.name]
        before = row.runs.numbers.size
        row.record.rare_runs[row.target] = row.runs.joined(done.runs.within(start, stop))
        row.record.seconds += done.seconds
        evaluator.note_runs(row.record, has_a_value=True)
        evaluator.progress.advance((row.runs.numbers.size - before) * row.runs.route.cost())

    if jobs:
        evaluator.progress.expect(evaluator.plan.name, evaluations + later, "evaluations")
        evaluator.carry_out(jobs, absorb)
        evaluator.progress.expect(evaluator.plan.name, -later, "evaluations")
