"""`mc.solve`: from which value of a parameter does a claim hold?"""

import bisect
import itertools
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from mcverify.engine.evaluator import open_evaluators
from mcverify.engine.options import Options, take_options
from mcverify.engine.policies import run_until_decided
from mcverify.errors import InputError, option, unknown
from mcverify.model.claims import Claim
from mcverify.model.experiment import Experiment
from mcverify.model.parameters import canonical, leaf_types
from mcverify.results.result import Result
from mcverify.results.terminal import overview
from mcverify.results.terminal import text as terminal_text
from mcverify.storage.folder import refuse_foreign_table
from mcverify.study.cell_records import Scope
from mcverify.study.changes import with_changes
from mcverify.study.discovery import find_studies, stop_if_loading
from mcverify.study.plan import Plan, make_plan
from mcverify.util import files, formatting
from mcverify.util.limits import MAX_CELLS

_PATIENCE = 100  # times the experiment's usual replicates, for the few values that are nearly on the line
_THEOREM_REACH = 2**30
_OPEN = ("undecided", "matches", "appears_to_match", "appears_violated")


@dataclass(frozen=True)
class Solution:
    """`table` has a row for each setting of the other parameters. With one, its columns are attributes too."""

    claim: str
    parameter: str
    table: pa.Table
    result: Result  # the verdict at each value

    def __getattr__(self, name: str) -> Any:
        if name not in _FOUND:
            raise AttributeError(name)
        values = self.table[name].to_pylist()
        return values[0] if len(values) == 1 else values

    def __repr__(self) -> str:
        settings = [name for name in self.table.column_names if name not in ("claim", "parameter", *_FOUND)]
        rows = []
        for row in self.table.to_pylist():
            theorem = f"{formatting.setting(row['theorem'])} ({row['theorem_claim']})" if row["theorem_claim"] else "–"
            found = [_answer(row, "first"), _answer(row, "stable"), theorem]
            rows.append([*(formatting.setting(row[name]) for name in settings), *found, _listing(row["undecided"])])
        header = [*settings, "first", "stable", "theorem", "undecided"]
        title = f"The least {self.parameter} at which {self.claim} holds (first), and keeps holding (stable):"
        lines = [formatting.printable(title), terminal_text.as_text(terminal_text.table(header, rows))]
        if any(_APPARENTLY in text for row in rows for text in row):
            lines.append("An answer that only appears so is not guaranteed: it rests on asymptotic intervals.")
        return "\n".join(lines)


_FOUND = ("first", "stable", "appears_first", "appears_stable", "theorem", "theorem_claim", "undecided", "violated")
_APPARENTLY = "appears to be "


def _answer(row: dict[str, Any], name: str) -> str:
    guaranteed, apparent = row[name], row[f"appears_{name}"]
    if apparent == guaranteed:
        return formatting.setting(guaranteed)
    guess = _APPARENTLY + formatting.setting(apparent)
    return guess if guaranteed is None else f"{formatting.setting(guaranteed)} ({guess})"


def _listing(values: list[Any]) -> str:
    return (
        ", ".join(map(formatting.setting, values[:12])) + (f" and {len(values) - 12} more" if len(values) > 12 else "")
        or "none"
    )


def solve(
    study: Experiment | str | Path,
    claim: str,
    parameter: str = "n",
    between: tuple[float, float] | None = None,
    *,
    step: float | None = None,
    out: str | Path | None = None,
    **keys: Any,
) -> Solution:
    """Try every value of `parameter` in a range, each until its verdict is settled.

    Coverage need not be monotone, so no value is skipped. A value that is still undecided when its replicates run
    out does not count as holding.

    Parameters
    ----------
    study
        As for `run`, but not a folder.
    claim
        A claim of the experiment, or a bound of the study.
    parameter
        The one to vary.
    between
        Its least and its greatest value.
    step
        The distance between values. A whole number needs none.
    out
        A folder that gets solve.parquet, and the run in solve/.
    **keys
        As for `run`. `replicates` is the most for one value.

    Returns
    -------
    Solution
        `first` is the least value at which the claim holds, and `stable` the least from which it keeps holding.
        `appears_first` and `appears_stable` also count `appears_to_hold`, which carries no guarantee.

    Examples
    --------
    >>> bound = {"outcome": "error", "at_most": "m / 2", "level": 0.9}
    >>> solve("selection", "wide", "m", (1, 8), bounds={"wide": bound}).stable
    5
    """
    return solve_with(study, claim, parameter, between, step, out, take_options(keys), keys)


def solve_with(
    study: Experiment | str | Path,
    claim: str,
    parameter: str,
    between: tuple[float, float] | None,
    step: float | None,
    out: str | Path | None,
    options: Options,
    keys: dict[str, Any],
) -> Solution:
    stop_if_loading()
    if options.part:
        raise InputError(f"solve cannot go with {option('shard')}: one shard does not see all the evidence")
    options.until_decided = True
    sources, is_folder = find_studies(study)
    if is_folder:
        raise InputError(f"solve takes one study, not a folder: choose from {', '.join(s.name for s in sources)}")
    values = _values(between, step)
    (source,) = with_changes(sources, keys)
    (source,) = with_changes([source], {"grid": {parameter: values[:1]}})
    plan = make_plan(source)
    if claim not in (*plan.experiment.claims, *plan.bounds):
        raise unknown("claim", claim, [*plan.experiment.claims, *plan.bounds])
    if step is None and not _is_whole(plan, parameter):
        raise InputError(f"{parameter} is not a whole number: give the step between its values")
    replicates = keys.get("replicates") or max(plan.replicates, _PATIENCE * plan.experiment.replicates)
    chosen = {"claims": [claim], "outcomes": [], "keep": 0, "replicates": replicates, "grid": {parameter: values}}
    plan = make_plan(with_changes([source], chosen)[0])
    plan.bounds = {name: bound for name, bound in plan.bounds.items() if name == claim}
    if out is not None:
        refuse_foreign_table(Path(out, "solve.parquet"), ["claim", "parameter", "first", "stable"])
    with open_evaluators([(plan, None if out is None else Path(out, "solve"))], options) as (evaluator,):
        if out is not None:
            Path(out, "solve.parquet").unlink(missing_ok=True)  # it would outlive the run that it came from
        run_until_decided(evaluator)
        result = evaluator.finish()
    table = _tabulate(result, claim, parameter, values)
    if out is not None:
        files.write_parquet(table, Path(out) / "solve.parquet")
    return Solution(claim, parameter, table, result)


def _is_whole(plan: Plan, parameter: str) -> bool:
    return float not in leaf_types(plan.model.model_fields[parameter].annotation)


def _values(between: Any, step: float | None) -> list[Any]:
    try:
        low, high = map(float, between)
        count = math.floor((high - low) / (1.0 if step is None else step) * (1 + 1e-12)) + 1
    except (TypeError, ValueError, ArithmeticError):
        count = 0
    if count < 1 or high < low:
        raise InputError("give the range as two numbers, the lower first, and a step above 0")
    if count > MAX_CELLS:
        raise InputError(f"the range has {count:,} values, and the limit is {MAX_CELLS:,} cells: give a larger step")
    return [canonical(float(f"{low + i * (step or 1):.15g}")) for i in range(count)]


def _first_and_stable(found: list[tuple[Any, str]], holding: set[str]) -> tuple[Any, Any]:
    tail = list(itertools.takewhile(lambda pair: pair[1] in holding, reversed(found)))
    return next((value for value, verdict in found if verdict in holding), None), tail[-1][0] if tail else None


def _tabulate(result: Result, claim: str, parameter: str, values: list[Any]) -> pa.Table:
    plan = result.plan
    assert plan is not None
    # A claim on an array, or on several methods, has the verdict of its most pressing row.
    rows_by_need = reversed(overview.worst_first(result.summary).to_pylist())
    verdicts = {row["cell"]: row["verdict"] for row in rows_by_need if row["claim"] == claim}
    groups: dict[str, tuple[dict[str, Any], list[str]]] = {}
    for given, cell in zip(plan.study.settings(), plan.cell_of, strict=True):
        others = {name: value for name, value in given.items() if name != parameter}
        cells = groups.setdefault(repr(others), (given, []))[1]
        if len(cells) < len(values):
            cells.append(cell)
    labels = {*plan.study.grid, *(name for cell in plan.study.cells or [] for name in cell)} - {parameter}
    rows = []
    for given, cells in groups.values():
        found = list(zip(values, (verdicts[cell] for cell in cells), strict=True))
        first, stable = _first_and_stable(found, {"holds"})
        appears_first, appears_stable = _first_and_stable(found, {"holds", "appears_to_hold"})
        record = result.state.records[cells[0]]
        theorem = _theorem(plan, given, parameter, record.claims[claim], claim)
        rows.append(
            {name: value for name, value in record.columns().items() if name in labels}
            | {"claim": claim, "parameter": parameter, "first": first, "stable": stable}
            | {"appears_first": appears_first, "appears_stable": appears_stable}
            | {"theorem": theorem[0], "theorem_claim": theorem[1]}
            | {"undecided": [value for value, verdict in found if verdict in _OPEN]}
            | {"violated": [value for value, verdict in found if verdict == "violated"]}
        )
    kind = pa.array(values).type
    types = dict.fromkeys(_FOUND[:4], kind) | {"theorem": pa.int64(), "theorem_claim": pa.string()}
    types |= {"undecided": pa.list_(kind), "violated": pa.list_(kind)}
    return pa.table({name: pa.array([row[name] for row in rows], types.get(name)) for name in rows[0]})


def _implies(theorem: Claim, target: Claim) -> bool:
    parts = ("kind", "outcome", "bottom", "side", "given")
    same = all(getattr(theorem, part) == getattr(target, part) for part in parts)
    is_sound = not (theorem.fallacy or theorem.exact or theorem.unmet or theorem.vacuous or theorem.estimated)
    if not (same and is_sound and isinstance(theorem.bound, tuple) and isinstance(target.bound, tuple)):
        return False
    sign = 1 if target.side == "at_most" else -1
    return sign * theorem.ends[1] <= sign * target.ends[0] and theorem.failure[1] <= target.failure[0] * (1 + 1e-9)


def _theorem(
    plan: Plan, given: dict[str, Any], parameter: str, target: Claim, name: str
) -> tuple[int | None, str | None]:
    """The least whole value at which one of the experiment's other claims implies the target, and that claim.

    A theorem's formula is monotone where the truth is not, so here bisection is right. Claims that need a
    costly constant are left out.
    """
    experiment = plan.experiment
    costly = {constant for constant, rule in experiment.constants.items() if rule.costly}

    def claim_at(value: int, which: str) -> Claim:
        scope = Scope(experiment, plan.parameters_for(given | {parameter: value}), plan.study.seed, {})
        return (
            plan.bounds[which](scope, scope.known, {})
            if which in plan.bounds
            else scope.apply(experiment.claims[which])
        )

    def suffices(value: int, theorem: str) -> bool:
        try:
            return _implies(claim_at(value, theorem), claim_at(value, name))
        except InputError:
            return False

    def is_cheap(which: str) -> bool:
        return not costly & set((plan.bounds[which] if which in plan.bounds else experiment.claims[which]).arguments)

    answers = []
    for theorem in experiment.claims:
        if theorem == name or not (_is_whole(plan, parameter) and is_cheap(theorem) and is_cheap(name)):
            continue
        start = claim_at(given[parameter], theorem)
        if start.outcome != target.outcome or start.exact or start.fallacy:
            continue
        high = next((2**k for k in range(_THEOREM_REACH.bit_length()) if suffices(2**k, theorem)), None)
        if high is not None:
            answers.append(
                (bisect.bisect_left(range(high + 1), True, high // 2, key=lambda v: suffices(v, theorem)), theorem)
            )
    return min(answers, default=(None, None))
