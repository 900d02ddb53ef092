"""`mc.search`: at which setting does a claim fare worst?"""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from mcverify.api.ranges import FIRST_REPLICATES, Request, table_of
from mcverify.engine.evaluator import open_evaluators
from mcverify.engine.options import Options, take_options
from mcverify.engine.policies import run_in_full, run_until_decided
from mcverify.engine.ranges.searching import Search
from mcverify.engine.ranges.trials import Trials
from mcverify.errors import InputError, option, unknown
from mcverify.evidence.ranges import scores
from mcverify.evidence.summary import delta_per_row
from mcverify.evidence.verdicts import VERDICTS
from mcverify.model.claims import Claim
from mcverify.model.decorator import PYTHON_REPLICATES
from mcverify.model.experiment import Experiment
from mcverify.model.functions.runner import PYTHON
from mcverify.results.result import Result
from mcverify.results.terminal import overview
from mcverify.storage.findings import write_finding
from mcverify.storage.folder import Store
from mcverify.study.plan import refuse_reserved_names
from mcverify.study.ranges import Box, Over, Values
from mcverify.util import files, formatting

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_USUAL_BUDGET = 300  # times the experiment's usual replicates
_LEAST_BUDGET = 1000
JUDGING_SHARE = 0.15
_MOST_COMMANDS = 5
_JUDGED = ("verdict", "replicates", "claimed", "estimate", "mcse", "lower", "upper", "tightness")
_TYPES = {
    **dict.fromkeys(_JUDGED, pa.float64()),
    **dict.fromkeys(("cell", "claim", "verdict", "command"), pa.string()),
    **dict.fromkeys(("group", "search_step", "replicates", "failed"), pa.int64()),
    **dict.fromkeys(("constant", "appears_constant", "rough_estimate"), pa.float64()),
}


@dataclass(frozen=True, repr=False)
class Found:
    """The worst setting that a search found. `table` has a row for each setting of the other parameters.

    `parameters`, `verdict`, `command` and `constant` are those of its worst row. `result` is the run of all its
    settings on fresh streams, and `trials` has every setting that was tried, with a rough estimate and no verdict.
    """

    parameters: Values
    result: Result
    table: pa.Table
    trials: pa.Table
    claim: str
    maximize: scores.Goal
    box: Box
    worst_row: int
    notes: list[str]

    @property
    def verdict(self) -> str:
        return str(self.table["verdict"][self.worst_row].as_py())

    @property
    def command(self) -> str:
        """Runs the worst setting again, with the same bits."""
        return str(self.table["command"][self.worst_row].as_py())

    @property
    def constant(self) -> float | None:
        """With maximize="tightness": the guaranteed limit on the constant that the bound needs, if there is one."""
        return self.table.to_pylist()[self.worst_row].get("constant")

    @property
    def _claim(self) -> Claim:
        return self.result.record(self.table["cell"][self.worst_row].as_py()).claims[self.claim]

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """The landscape: the trials' rough estimates, and the winner's fresh one."""
        from matplotlib import pyplot

        return self._draw(ax, pyplot.figure)

    def _draw(self, ax: "Axes | None", new_figure: Any) -> "Figure":
        from mcverify.results.report.ranges import landscape

        is_tightness = self.maximize == "tightness"
        return landscape(self.trials, self.table, self.worst_row, self.box, self._claim, is_tightness, ax, new_figure)

    def __repr__(self) -> str:
        rows = self.table.to_pylist()
        names = self.table.column_names[1 : self.table.column_names.index("claim")]
        aim = "is tightest" if self.maximize == "tightness" else "fares worst"
        spent = sum(self.trials["replicates"].to_pylist())
        lines = [
            f"Searched {self.box} for where {self.claim} {aim}: {len(self.trials):,} trials, {spent:,} replicates.",
            *self.notes,
            *(f"Found {_in_full(row, names)}: {row['verdict']}" for row in rows[: overview.MAX_ROWS]),
            "",
            "On fresh streams, which the search never saw:",
        ]
        refuting = [row for row in rows if row["verdict"] == "violated"]
        closing = [self._conclusion(bool(refuting)), "To run it again:" if len(rows) == 1 else "To run one again:"]
        shown = dict.fromkeys([self.command, *(row["command"] for row in refuting)])
        closing += [f"  {command}" for command in list(shown)[:_MOST_COMMANDS]]
        parts = [formatting.printable("\n".join(lines)), repr(self.result).rstrip(), ""]
        return "\n".join([*parts, formatting.printable("\n".join(closing))])

    def _conclusion(self, is_refuted: bool) -> str:
        if self.maximize == "violation":
            if is_refuted:
                return f"This is a counterexample to {self.claim}."
            found = "confirmed" if self.verdict == "appears_violated" else "found"
            return f"No counterexample was {found}. That does not show that {self.claim} holds everywhere."
        apparent = self.table["appears_constant"][self.worst_row].as_py()
        if apparent is None:
            return f"These replicates set no limit on the constant that the bound needs: raise {option('replicates')}."
        direction = scores.direction_of(self._claim)
        limit = f"{'at least' if direction > 0 else 'at most'} {formatting.towards(apparent, -direction)}"
        if self.constant is None:
            return f"The bound appears to need a constant of {limit}. That rests on an asymptotic interval."
        return f"To hold over this range, the bound must be multiplied by {limit} (guaranteed)."


def _in_full(row: dict[str, Any], names: list[str]) -> str:
    return ", ".join(f"{name} = {row[name]}" for name in names if row[name] is not None)


def search(
    study: Experiment | str | Path,
    claim: str,
    over: Over,
    *,
    maximize: scores.Goal = "violation",
    out: str | Path | None = None,
    **keys: Any,
) -> Found:
    """Look for the setting at which a claim fares worst, and judge the claim there on fresh streams.

    The search spends none of `delta`, so a `violated` verdict has the usual guarantee. It can refute a claim, but
    it never shows that one holds everywhere: `certify` does that.

    Parameters
    ----------
    study
        As for `run`, but not a folder.
    claim
        A claim of the experiment, or a bound of the study.
    over
        For each parameter to vary: a (low, high) range for a number, a list of ranges for a vector, or `simplex(k)`
        for the weights of a law.
    maximize
        "violation", or "tightness" to find how large the constant in the claim's bound must at least be.
    out
        A folder that gets search.parquet, trials.parquet, a figure, and the winners' run in search/. If it holds
        this search, the search goes on.
    **keys
        As for `run`. There is a search for each setting of the other parameters. `replicates` is the total budget;
        by default each search gets 300 times the experiment's usual number.

    Returns
    -------
    Found
        `parameters` is the worst setting, `result` its run, and `verdict` the claim's verdict there.

    Examples
    --------
    >>> found = search("selection", "naive", over={"theta": [(0, 4)] * 2}, parameters={"m": 2}, replicates=200_000)
    >>> found.verdict
    'violated'
    """
    return search_with(study, claim, over, maximize, out, take_options(keys), keys)


def search_with(
    study: Experiment | str | Path,
    claim: str,
    over: Over,
    maximize: Any,
    out: str | Path | None,
    options: Options,
    keys: dict[str, Any],
) -> Found:
    if maximize not in scores.GOALS:
        raise unknown(f"aim for {option('maximize')}", maximize, scores.GOALS)
    request, folder = Request("search", study, claim, over, options, keys), None if out is None else Path(out)
    refuse_reserved_names("a parameter that varies", [*request.labels, *request.box.names], _TYPES)
    count = len(request.groups)
    request.require_budget(_LEAST_BUDGET)
    if maximize == "tightness":
        _require_tightness(claim, request.record_at(request.first_values).claims[claim])
    request.plan.has_sketches = maximize == "tightness"
    if folder:
        Store(folder / "search").refuse_foreign_files()
    tables = {"search.parquet": ["claim", "verdict", "command"], "trials.parquet": ["search_step", "rough_estimate"]}
    with request.trials(folder, tables) as trials:
        if folder and options.overwrite:
            Store(folder / "search").clear()
        options.overwrite = False
        budget = ((request.budget or count * _usual_budget(trials)) - FIRST_REPLICATES) // count
        judging = int(float(f"{JUDGING_SHARE * budget:.2g}"))
        searches = [Search(trials, request.box, group, maximize) for group in request.groups]
        winners = [one.others | one.worst_values(budget - judging) for one in searches]
    plan = request.plan_for(winners, replicates=judging)
    with open_evaluators([(plan, folder and folder / "search")], dataclasses.replace(options)) as (evaluator,):
        (run_until_decided if options.until_decided else run_in_full)(evaluator)
        result = evaluator.finish()
    found = _found(request, searches, winners, result)
    if folder:
        from mcverify.results.report.ranges import save

        files.write_parquet(found.trials, folder / "trials.parquet")
        write_finding(folder, "search", found.table, repr(found))
        save(found._draw, folder, "search")
    return found


def _usual_budget(trials: Trials) -> int:
    """A function that could not be compiled gets the budget of one that was not meant to be."""
    usual = trials.plan.experiment.replicates
    return _USUAL_BUDGET * (min(usual, PYTHON_REPLICATES) if trials.evaluator.simulation.mode == PYTHON else usual)


def _require_tightness(name: str, claim: Claim) -> None:
    if claim.bound is None:
        raise InputError(f"{name} has no bound, so it has no tightness: leave out {option('maximize')}")
    if not scores.has_tightness(claim):
        raise InputError(
            f"the bound of {name} is another outcome's mean, so it has no tightness: "
            f"claim mc.ratio({claim.outcome!r}, {claim.other!r}, {claim.side}=1) in its place"
        )


def _found(request: Request, searches: list[Search], winners: list[Values], result: Result) -> Found:
    assert result.plan is not None
    goal, delta = searches[0].goal, delta_per_row(result.state.records.values(), result.manifest.delta)
    rows, ranks, tried = [], [], []
    for group, (one, values, cell) in enumerate(zip(searches, winners, result.plan.cell_of, strict=True)):
        record, labels = result.state.records[cell], request.label_columns(one.others)
        candidates = []
        for name, check in record.checks:
            if name == request.claim:  # an earlier search may have left another in this cell
                judgement = check.judge(record, delta)
                need = -VERDICTS.index(judgement.verdict) if goal == "violation" else 0
                candidates.append(((need, scores.row_score(check, record, goal).badness), check, judgement))
        rank, check, judgement = max(candidates, key=lambda candidate: candidate[0])
        row = {"cell": cell, **labels, **{name: values[name] for name in request.box.names}, "claim": request.claim}
        row |= {name: getattr(judgement, name) for name in _JUDGED}
        if goal == "tightness":
            limit, is_guaranteed = scores.constant_needed(check, record, delta)
            row |= {"constant": limit if is_guaranteed else None, "appears_constant": limit}
        rows.append(row | {"command": request.command(values, record.replicates)})
        ranks.append(rank)
        tried += [{"group": group, **labels, **trial} for trial in one.tried]
    worst = max(range(len(rows)), key=ranks.__getitem__)
    refusals = [error for one in searches for error in one.refusals]
    notes = [f"Left out {formatting.count(len(refusals), 'trial')}, as when {refusals[0]}"] if refusals else []
    if failed := sum(trial["failed"] for trial in tried):
        notes.append(
            f"{formatting.count(failed, 'replicate')} failed in the trials, and did not count against the claim."
        )
    return Found(
        parameters=winners[worst],
        result=result,
        table=table_of(rows, _TYPES),
        trials=table_of(tried, _TYPES),
        claim=request.claim,
        maximize=goal,
        box=request.box,
        worst_row=worst,
        notes=notes,
    )
