"""`mc.certify`: does a claim hold at every setting in a box?"""

import functools
import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from mcverify.api.ranges import FIRST_REPLICATES, Request, table_of
from mcverify.engine.options import Options, take_options
from mcverify.engine.ranges.feedback import DeclarationTest
from mcverify.engine.ranges.forecast import Cost, forecast
from mcverify.engine.ranges.tiling import CERTAIN, MAX_TILES, POSSIBLE, Tile, Tiling
from mcverify.errors import option
from mcverify.evidence.ranges.bounds import Geometry
from mcverify.evidence.records import Record
from mcverify.evidence.verdicts import VERDICTS
from mcverify.model.experiment import Experiment, InPython
from mcverify.results.terminal.overview import MAX_ROWS
from mcverify.storage.findings import write_finding
from mcverify.study import certifiable
from mcverify.study.plan import refuse_reserved_names
from mcverify.study.ranges import Box, Over, Values
from mcverify.util import files, formatting

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_USUAL_BUDGET = 10**9
_LEAST_BUDGET = 1000
_HOPELESS = 3  # times the budget, in a forecast
_TYPES = {
    **dict.fromkeys(("claim", "verdict", "note", "command"), pa.string()),
    **dict.fromkeys(("group", "tiles", "replicates"), pa.int64()),
    **dict.fromkeys(("claimed", "worst", "estimate", "mcse", "lower", "upper"), pa.float64()),
    "fallacy": pa.bool_(),
}


@dataclass(frozen=True, repr=False)
class Proof:
    """What `certify` showed. `table` has a row for each setting of the other parameters, and `tiles` one for each tile.

    `parameters` is the setting that refutes the claim, or else the centre of the tile with the weakest limit.
    """

    parameters: Values
    table: pa.Table
    tiles: pa.Table
    claim: str
    box: Box
    worst_row: int
    delta: float
    is_tested: bool  # whether the declarations were tested against the code

    @property
    def verdict(self) -> str:
        """`holds` only if the claim holds in the whole box, for every setting of the other parameters."""
        return str(self.table["verdict"][self.worst_row].as_py())

    @property
    def worst(self) -> float:
        """A lower limit on the probability of the claim's event, which is true of every setting at once."""
        return float(min(self.table["worst"].to_pylist()))

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """The certified envelope on the probability of failure, above its estimates."""
        from matplotlib import pyplot

        return self._draw(ax, pyplot.figure)

    def _draw(self, ax: "Axes | None", new_figure: Any) -> "Figure":
        from mcverify.results.report.ranges import envelope

        return envelope(self.tiles, self.table, self.worst_row, self.box, ax, new_figure)

    def __repr__(self) -> str:
        rows, lines = self.table.to_pylist(), []
        names = self.table.column_names[: self.table.column_names.index("claim")]
        for row in sorted(rows, key=lambda row: VERDICTS.index(row["verdict"]))[:MAX_ROWS]:
            others = "".join(f", {n} = {formatting.setting(row[n])}" for n in names if n not in self.box.names)
            place = ", ".join(f"{name} = {row[name]}" for name in self.box.names)
            lines += [f"{self.claim} over {self.box}{others}: {row['verdict']}", *_details(row, place), ""]
        if any(row["estimate"] is not None for row in rows):
            lines.append(f"The chance that any of this is wrong is at most delta = {self.delta:g}.")
        if any(row["estimate"] is not None and row["verdict"] != "violated" for row in rows):
            basis = "passed a test against the code" if self.is_tested else "is taken on trust"
            lines.append(f"It rests on the declaration of {' and '.join(self.box.names)}, which {basis}.")
        return formatting.printable("\n".join(lines).rstrip())


def _limit(level: float, direction: int, claimed: float) -> str:
    """A probability, rounded outwards, with enough digits to tell it from 1 and from what is claimed."""
    gap = abs(level - claimed) / max(1 - level, 1e-300)
    digits = min(max(2 - math.floor(math.log10(gap or 1)), 3), 8)
    failure = float(formatting.towards(1 - level, -direction, digits))
    return f"{1 - failure:.14g}" if failure > 1e-6 or failure == 0 else f"1 − {failure:.8g}"


def _details(row: dict[str, Any], place: str) -> list[str]:
    claimed, count = formatting.level(row["claimed"]), formatting.count(row["tiles"], "tile")
    lines = []

    def limit(column: str, direction: int) -> str:
        return _limit(row[column], direction, row["claimed"])

    if row["verdict"] == "violated":
        is_low = row["upper"] < row["claimed"]
        shown = f"at most {limit('upper', 1)}" if is_low else f"at least {limit('lower', -1)}"
        lines += [
            f"At {place} the probability is {shown}; {claimed} is claimed. To run that setting:",
            f"  {row['command']}",
        ]
    elif row["estimate"] is None:
        return [f"  {row['note']}"]
    else:
        estimate = formatting.with_error(row["estimate"], row["mcse"])
        lines.append(f"The probability is at least {limit('worst', -1)} everywhere; {claimed} is claimed.")
        lines.append(f"The limit is weakest around {place}, where the estimate is {estimate}.")
    lines += [row["note"]] if row["note"] else []
    return [f"  {line}" for line in [*lines, f"It took {count} and {row['replicates']:,} replicates."]]


class _Task(NamedTuple):
    """One setting of the other parameters, checked."""

    others: Values
    record: Record
    geometry: Geometry
    is_tested: bool


def certify(
    study: Experiment | str | Path, claim: str, over: Over, *, out: str | Path | None = None, **keys: Any
) -> Proof:
    """Show that a claim about a probability holds at every setting in a box, or find one where it does not.

    The box is cut into tiles, each simulated at its centre. A parameter that is declared as a `NormalMean` or a
    `BernoulliRate` can change a probability only so fast, which carries each centre's confidence limit to its whole
    tile. The guarantee is finite-sample, and covers all tiles at once.

    Parameters
    ----------
    study
        As for `run`, but not a folder.
    claim
        A claim about a probability, with no premise, whose bound and level do not read the box's parameters.
    over
        For each declared parameter to cover: a (low, high) range for a number, or a list of ranges for a vector.
    out
        A folder that gets certify.parquet, tiles.parquet and a figure. If it holds this work, the work goes on.
    **keys
        As for `run`. Each setting of the other parameters is certified. `replicates` is the total budget, by
        default 1e9; the work stops as soon as there is a verdict.

    Returns
    -------
    Proof
        `verdict` is `holds`, `violated` or `undecided`. `worst` is a lower limit on the probability anywhere in the
        box, and `tiles` has the limit on each tile.

    Examples
    --------
    >>> certify("erm_finite", "uniform_deviation", over={"risks": (0.2, 0.8)}).verdict
    'holds'
    """
    return certify_with(study, claim, over, out, take_options(keys), keys)


def certify_with(
    study: Experiment | str | Path,
    claim: str,
    over: Over,
    out: str | Path | None,
    options: Options,
    keys: dict[str, Any],
) -> Proof:
    request, folder = Request("certify", study, claim, over, options, keys), None if out is None else Path(out)
    box, plan = request.box, request.plan
    ends = [f"{name}_{end}" for name in box.names for end in ("low", "high")]
    refuse_reserved_names("a parameter that varies", [*request.labels, *box.names], [*_TYPES, *ends])
    request.require_budget(_LEAST_BUDGET)
    plan.has_sketches = False
    tasks = [_task(request, others) for others in request.groups]
    left, tilings, costs = (request.budget or _USUAL_BUDGET) - FIRST_REPLICATES, [], []
    tables = {"certify.parquet": ["claim", "verdict", "worst"], "tiles.parquet": ["group", "estimate", "lower"]}
    with request.trials(folder, tables) as trials:
        options.overwrite = False
        for group, task in enumerate(tasks):
            tiling = Tiling(
                trials,
                box,
                task.others,
                claim=task.record.claims[claim],
                geometry=task.geometry,
                delta=plan.study.delta / len(tasks),
                group=group,
                verify=functools.partial(certifiable.require_the_same_claim, claim, reference=task.record, box=box),
            )
            budget = left // (len(tasks) - group)  # what one leaves unspent goes to the rest
            cost = forecast(tiling, budget)
            is_hopeless = cost is not None and (cost.tiles > MAX_TILES or cost.replicates > _HOPELESS * budget)
            if not is_hopeless and not tiling.refuting:
                tiling.refine(budget)
            left -= tiling.spent
            tilings.append(tiling)
            costs.append(cost if is_hopeless else None)
    proof = _proof(request, tilings, costs, tasks[0].is_tested)
    if folder:
        from mcverify.results.report.ranges import save

        files.write_parquet(proof.tiles, folder / "tiles.parquet")
        write_finding(folder, "certify", proof.table, repr(proof))
        save(proof._draw, folder, "certify")
    return proof


def _task(request: Request, others: Values) -> _Task:
    box, plan = request.box, request.plan

    def function_at(values: Values) -> InPython:
        function = plan.experiment.in_python(plan.parameters_for(others | values))
        assert function is not None
        return function

    # An end of a range may be excluded, as 0 is for a rate that must be positive, so these are just inside.
    middle, *ends = (box.values_at(np.full(len(box.free), share)) for share in (0.5, 1e-6, 1 - 1e-6))
    record = request.record_at(others | middle)
    certifiable.require_certifiable(request.claim, record, plan, box)
    parameters = plan.parameters_for(others | middle)
    is_tested = plan.experiment.in_python(parameters) is not None
    declared = certifiable.Declared(plan, box, record, parameters, is_tested)
    for values in ends:
        certifiable.require_the_same_claim(request.claim, request.record_at(others | values), record, box)
    if is_tested:
        DeclarationTest(function_at, box, declared).run()
    return _Task(others, record, Geometry(declared.laws), is_tested)


def _failed(tile: Tile) -> int:
    """Or between the two ends of a bound that is a bracket."""
    return int((tile.counts[:, POSSIBLE] - tile.counts[:, CERTAIN]).max())


def _note(tiling: Tiling, cost: Cost | None) -> str:
    if tiling.verdict != "undecided":
        return ""
    if cost is not None:
        cure = f"Narrow the ranges, raise {option('replicates')}"
        if cost.tiles > MAX_TILES:
            cure = f"The limit is {MAX_TILES:,} tiles: narrow the ranges, fix some coordinates"
        return (
            f"It was not attempted: it would take about {cost.tiles:.0e} tiles and {cost.replicates:.0e} replicates, "
            f"or more. {cure}, or look for a counterexample with search."
        )
    tile, allowed = tiling.weakest, tiling.claim.failure[0]
    if tiling.claim.exact:
        return "No tiling can show that a probability is exactly its claimed value."
    if allowed == 0:
        return "No sample can show a level of 1: claim a small failure in its place."
    if _failed(tile) > (allowed - tile.estimate) * tile.replicates / 2 and _failed(tile):
        return (
            f"There {_failed(tile):,} of {tile.replicates:,} replicates failed or were in doubt, and count as misses."
        )
    if allowed - tile.estimate < 2 * (tile.greatest - allowed) < allowed / 2:
        return "The claim may be exact there. If so, no budget can show it, but a slightly lower level can be shown."
    return f"Raise {option('replicates')} to go on."


def _proof(request: Request, tilings: list[Tiling], costs: list[Cost | None], is_tested: bool) -> Proof:
    box, rows, tiles, settings = request.box, [], [], []
    for group, (tiling, cost) in enumerate(zip(tilings, costs, strict=True)):
        labels, telling = request.label_columns(tiling.others), tiling.refuting or tiling.weakest
        values = box.values_from(telling.centre.tolist())
        settings.append(tiling.others | values)
        replicates = int(float(f"{max(4 * telling.replicates, request.plan.experiment.replicates):.1g}"))
        rows.append(
            {
                **labels,
                **values,
                "claim": request.claim,
                "verdict": tiling.verdict,
                "claimed": tiling.claim.level[1],
                "worst": 1 - tiling.weakest.greatest,
                "estimate": 1 - telling.estimate,
                "mcse": math.sqrt(telling.estimate * (1 - telling.estimate) / max(telling.replicates, 1)),
                "lower": 1 - telling.most,
                "upper": 1 - telling.least,
                "tiles": len(tiling.tiles),
                "replicates": tiling.spent,
                "fallacy": tiling.claim.fallacy,
                "note": _note(tiling, cost),
                "command": request.command(settings[-1], replicates),
            }
        )
        for tile in tiling.tiles:
            row = {"group": group, **labels, **box.values_from(tile.centre.tolist())}
            for end, corner in (("low", tile.low), ("high", tile.high)):
                row |= {f"{name}_{end}": value for name, value in box.values_from(corner.tolist()).items()}
            tiles.append(
                row | {"replicates": tile.replicates, "estimate": 1 - tile.estimate, "lower": 1 - tile.greatest}
            )
    worst = min(range(len(rows)), key=lambda at: (VERDICTS.index(rows[at]["verdict"]), rows[at]["worst"]))
    return Proof(
        parameters=settings[worst],
        table=table_of(rows, _TYPES),
        tiles=table_of(tiles, _TYPES),
        claim=request.claim,
        box=box,
        worst_row=worst,
        delta=request.plan.study.delta,
        is_tested=is_tested,
    )
