"""`mc.solve`: from which value of a parameter does a claim hold?"""

import bisect
import itertools
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from mcverify.api.run import run_plans, with_changes
from mcverify.engine.evaluator import Options
from mcverify.errors import InputError, unknown
from mcverify.model.claims import Claim
from mcverify.model.parameters import canonical, leaf_types
from mcverify.results.result import Result
from mcverify.results.terminal import overview
from mcverify.study.cell_records import Scope
from mcverify.study.discovery import find_studies, stop_if_loading
from mcverify.study.plan import Plan, make_plan
from mcverify.util import files, formatting
from mcverify.util.limits import MAX_CELLS

_PATIENCE = 100  # times the experiment's usual replicates, for the few values that are nearly on the line
_THEOREM_REACH = 2**30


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
            found = [formatting.setting(row["first"]), formatting.setting(row["stable"]), theorem]
            rows.append([*(formatting.setting(row[name]) for name in settings), *found, _listing(row["undecided"])])
        header = [*settings, "first", "stable", "theorem", "undecided"]
        title = f"The least {self.parameter} at which {self.claim} holds (first), and keeps holding (stable):"
        return formatting.printable(title) + "\n" + overview.as_text(overview.table(header, rows))


_FOUND = ("first", "stable", "theorem", "theorem_claim", "undecided", "violated")


def _listing(values: list[Any]) -> str:
    return (
        ", ".join(map(formatting.setting, values[:12])) + (f" and {len(values) - 12} more" if len(values) > 12 else "")
        or "none"
    )


def solve(
    study: Any,
    claim: str,
    parameter: str = "n",
    between: tuple[float, float] | None = None,
    *,
    step: float | None = None,
    out: str | Path | None = None,
    **keys: Any,
) -> Solution:
    """Try every value of `parameter` in a range, each until its verdict is settled.

    Coverage need not be monotone, so no value is skipped. A value that is still undecided when its
    replicates run out does not count as holding. Other keywords are those of `mc.run`.
    """
    stop_if_loading()
    sources, is_folder = find_studies(study)
    if is_folder:
        raise InputError(f"solve takes one study, not a folder: choose from {', '.join(s.name for s in sources)}")
    values = _values(between, step)
    options = {
        name: keys.pop(name) for name in ("threads", "overwrite", "device", "client", "progress") if name in keys
    }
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
    result = run_plans([plan], False, out and Path(out, "solve"), Options(until_decided=True, **options))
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


def _tabulate(result: Result, claim: str, parameter: str, values: list[Any]) -> pa.Table:
    plan = result.plan
    assert plan is not None
    verdicts = {row["cell"]: row["verdict"] for row in result.summary.to_pylist() if row["claim"] == claim}
    groups: dict[str, tuple[dict[str, Any], list[str]]] = {}
    for given, cell in zip(plan.study.settings(), plan.cell_of, strict=True):
        others = {name: value for name, value in given.items() if name != parameter}
        cells = groups.setdefault(repr(others), (given, []))[1]
        cells += [cell] * (len(cells) < len(values))
    labels = {*plan.study.grid, *(name for cell in plan.study.cells or [] for name in cell)} - {parameter}
    rows = []
    for given, cells in groups.values():
        found = list(zip(values, (verdicts[cell] for cell in cells), strict=True))
        holding = [value for value, verdict in found if verdict == "holds"]
        tail = list(itertools.takewhile(lambda pair: pair[1] == "holds", reversed(found)))
        record = result.state.records[cells[0]]
        theorem = _theorem(plan, given, parameter, record.claims[claim], claim)
        rows.append(
            {name: value for name, value in record.columns().items() if name in labels}
            | {"claim": claim, "parameter": parameter, "first": min(holding, default=None)}
            | {"stable": tail[-1][0] if tail else None, "theorem": theorem[0], "theorem_claim": theorem[1]}
            | {"undecided": [value for value, verdict in found if verdict in ("undecided", "matches")]}
            | {"violated": [value for value, verdict in found if verdict == "violated"]}
        )
    kind = pa.array(values).type
    types = {"first": kind, "stable": kind, "theorem": pa.int64(), "theorem_claim": pa.string()}
    types |= {"undecided": pa.list_(kind), "violated": pa.list_(kind)}
    return pa.table({name: pa.array([row[name] for row in rows], types.get(name)) for name in rows[0]})


def _implies(theorem: Claim, target: Claim) -> bool:
    same = all(getattr(theorem, part) == getattr(target, part) for part in ("kind", "outcome", "side", "given"))
    is_sound = not (theorem.fallacy or theorem.exact or theorem.unmet or theorem.vacuous)
    if not (same and is_sound and isinstance(theorem.bound, tuple) and isinstance(target.bound, tuple)):
        return False
    sign = 1 if target.side == "at_most" else -1
    return sign * theorem.ends[1] <= sign * target.ends[0] and theorem.level[0] >= target.level[1] - 1e-15


def _theorem(
    plan: Plan, given: dict[str, Any], parameter: str, target: Claim, name: str
) -> tuple[int | None, str | None]:
    """The least whole value at which one of the experiment's other claims implies the target, and that claim.

    A theorem's formula is monotone where the truth is not, so here bisection is right. Claims that need a
    costly constant are left out.
    """
    experiment = plan.experiment
    known = {*plan.model.model_fields, *experiment.constants}
    costly = {constant for constant, rule in experiment.constants.items() if rule.costly}

    def claim_at(value: int, which: str) -> Claim:
        scope = Scope(experiment, plan.parameters_for(given | {parameter: value}), plan.study.seed, {})
        return plan.bounds[which](scope, known) if which in plan.bounds else scope.apply(experiment.claims[which])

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
