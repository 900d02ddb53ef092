"""What printing a result shows: its verdicts, or else its outcomes or its methods, and what failed."""

import itertools
import math
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from rich.console import Group, RenderableType

from mcverify.evidence.measure_table import retirement
from mcverify.evidence.verdicts import APPARENT, RETIRED, VERDICTS
from mcverify.results.terminal import comparisons, entries
from mcverify.results.terminal.settings import Labels, shared_settings
from mcverify.results.terminal.text import line, table
from mcverify.util import formatting, spans

if TYPE_CHECKING:
    from mcverify.results.result import Result

MAX_ROWS = 120
_MOST_COMPLAINTS = 10
COLOURS = {
    "violated": "bold red",
    "appears_violated": "red",
    "undecided": "yellow",
    "matches": "green",
    "holds": "green",
}


def _counted(verdicts: Iterable[str]) -> str:
    counts = Counter(verdicts)
    return ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in VERDICTS if counts[verdict])


def worst_first(summary: pa.Table) -> pa.Table:
    """Violations first, and among them those that nobody expected."""
    keys = pa.table({"rank": pc.index_in(summary["verdict"], pa.array(VERDICTS)), "fallacy": summary["fallacy"]})
    return summary.take(pc.sort_indices(keys, [("rank", "ascending"), ("fallacy", "ascending")]))


def _shown_path(path: Path) -> str:
    return shlex.quote(str(path.relative_to(path.cwd()) if path.is_relative_to(path.cwd()) else path))


def replay_command(result: "Result", cell: str, replicate: int) -> str:
    if result.path is None:
        return f"mc.replay(result, cell={cell!r}, replicate={replicate})"
    return f"mcverify replay {_shown_path(result.path)} --cell {cell} --replicate {replicate}"


def effort(result: "Result") -> str:
    """What each cell has had, in words."""
    runs = [row["replicates"] for row in result.summary.to_pylist() if entries.is_rare(row)] if _is_rare(result) else []
    counts = result.cells["replicates"].to_pylist()
    plain = f"{formatting.extremes(counts)} replicates"
    if not runs:
        return plain
    rare = f"{formatting.extremes(runs)} runs in rare mode"
    return f"{rare} and {plain}" if any(counts) else rare


def _is_rare(result: "Result") -> bool:
    return result.summary.column_names[-1] == "evaluations"


def caveats(result: "Result") -> list[str]:
    """Why these results are not simply those of the study as it stands."""
    manifest, sentences = result.manifest, []
    if manifest.shard:
        sentences.append(f"Shard {manifest.shard[0]} of {manifest.shard[1]}: join them with `mcverify merge`.")
    if not manifest.finished:
        done = sum(result.cells["replicates"].to_pylist())
        total = sum(spans.size(record.assigned) for record in result.state.records.values())
        share = "" if _is_rare(result) else f": {done:,} of {total:,} replicates ({done * 100 // max(total, 1)}%)"
        sentences.append(f"Unfinished{share}. Run the same command to resume.")
    return [*sentences, retirement(result.retired_methods)] if result.retired_methods else sentences


def overview(result: "Result", name: str | None = None) -> RenderableType:
    """`name` is the run's in a folder of runs, where several may be of one study."""
    manifest, labels = result.manifest, Labels(result)
    name = name or manifest.name
    title = name if name == manifest.experiment else f"{name} ({manifest.experiment})"
    cells = formatting.count(len(result.cells), "cell")
    parts: list[RenderableType] = [
        line(f"{title}: {cells} × {effort(result)}, seed {manifest.seed}", "bold"),
        line(shared_settings(result), "dim"),
        *(line(f"Read {source}: {shape}.", "dim") for source, shape in manifest.table_shapes.items()),
        *(line(sentence, "yellow") for sentence in caveats(result)),
    ]
    if manifest.comparison:
        verdicts = ["", *_verdicts(result, labels)] if len(result.shown) else []
        return Group(*parts, *_methods(result, labels), *verdicts, *_complaints(result), "")
    parts += _verdicts(result, labels) if len(result.shown) else _outcomes(result, labels)
    return Group(*parts, *_failures(result), "")


_NUMERIC = ("claimed", "estimate (MCSE)", "mean (MCSE)", "bound", "tightness", "sd", "min", "median", "max")


def _by_cell(
    rows: list[dict[str, Any]],
    labels: Labels,
    header: list[str],
    cells: list[list[Any]],
    numeric: Sequence[str] = _NUMERIC,
) -> RenderableType:
    """Each cell's settings stand beside its one row, or on a line of their own above several."""
    if not labels.names:
        return table(header, cells, numeric)
    settings = list(map(labels.of, rows))
    if len({row["cell"] for row in rows}) < len(rows):
        return table(header, cells, numeric, settings)
    return table(["settings", *header], ([first, *rest] for first, rest in zip(settings, cells, strict=True)), numeric)


def alarms(result: "Result") -> list[dict[str, Any]]:
    """The rows where a claim that was expected to be true is, or appears, violated, or no replicate had a value."""

    def is_alarming(row: dict[str, Any]) -> bool:
        if RETIRED in row["note"] or row.get("method") in result.retired_methods:
            return False
        is_violated = row["verdict"] in ("violated", "appears_violated") and not row["fallacy"]
        return is_violated or (0 < row["replicates"] == row["failed"] and row["verdict"] == "undecided")

    return list(filter(is_alarming, result.shown.to_pylist()))


def _shortfall(row: dict[str, Any]) -> float:
    """How near a row comes to breaking its claim: the larger, the worse."""
    if row["estimate"] is None or row["claimed"] is None:
        return -math.inf
    if entries.is_rare(row):
        return float(row["failure"] - row["claimed_failure"])
    if row["kind"] in entries.RATE_KINDS:
        return float(row["claimed"] - row["estimate"])
    gap = abs(row["estimate"] - row["claimed"]) / (row["mcse"] or 1e-300)
    return float(-gap if row["verdict"] in ("holds", "appears_to_hold") else gap)


def urgency(row: dict[str, Any]) -> tuple[int, float]:
    """Sorts the worst position of a curve first."""
    return VERDICTS.index(row["verdict"]), -_shortfall(row)


def _has_positions(table: pa.Table, key: str) -> bool:
    return "index" in table.column_names[table.column_names.index(key) :]


def _one_row_for_each_curve(summary: pa.Table) -> pa.Table:
    """A claim on an array is shown at its worst position, with the count of each verdict in the note."""
    if not _has_positions(summary, "claim"):
        return summary
    rows = []
    for _, group in itertools.groupby(summary.to_pylist(), lambda row: (row["cell"], row["claim"], row.get("method"))):
        curve = list(group)
        worst = min(curve, key=urgency)
        if worst["index"] is not None:
            counts = f"the worst of {formatting.count(len(curve), 'position')}: {_counted(r['verdict'] for r in curve)}"
            worst["note"] = "; ".join(filter(None, (counts, worst["note"])))
        rows.append(worst)
    return pa.Table.from_pylist(rows, summary.schema)


def subject(row: dict[str, Any], key: str) -> str:
    """The name of a row's claim or outcome, with its position and its method."""
    own = dict(itertools.dropwhile(lambda item: item[0] != key, row.items()))  # a parameter may have either name
    position = "" if own.get("index") is None else f"[{own['index']}]"
    method = f" ({own['method']})" if own.get("method") else ""
    return f"{row[key]}{position}{method}"


def guarantee(summary: pa.Table, delta: float) -> str:
    """The count of each verdict. Only those with a finite-sample guarantee are said to share delta."""
    verdicts = summary["verdict"].to_pylist()
    apparent = [verdict for verdict in verdicts if verdict in APPARENT.values()]
    others = [verdict for verdict in verdicts if verdict not in APPARENT.values()]
    sentences = []
    if others:
        share = f" (delta = {delta:g})" if not apparent or set(others) & APPARENT.keys() else ""
        sentences.append(f"{_counted(others)}, at these settings{share}.")
    if apparent:
        sentences.append(f"Not guaranteed: {_counted(apparent)}.")
    return " ".join(sentences)


def _verdicts(result: "Result", labels: Labels) -> list[RenderableType]:
    summary = _one_row_for_each_curve(result.shown)
    is_cut = len(summary) > MAX_ROWS
    rows = (worst_first(summary).slice(0, MAX_ROWS // 3) if is_cut else summary).to_pylist()
    notes: dict[str, int] = {}
    cells = []
    for row in rows:
        note, is_rate = row["note"], row["kind"] in entries.RATE_KINDS
        if row["verdict"] == "violated" and not row["fallacy"] and row["witness"] is not None:
            note = "; ".join(filter(None, (note, f"witness: {replay_command(result, row['cell'], row['witness'])}")))
        mark = f" [{notes.setdefault(note, len(notes) + 1)}]" if note else ""
        cells.append(
            [
                subject(row, "claim") + ("*" if row["fallacy"] else ""),
                line(row["verdict"], COLOURS.get(row["verdict"], "dim")) + line(mark, "not bold dim"),
                entries.claimed(result, row),
                entries.estimate(result, row),
                formatting.number(row["bound"], 5) if is_rate else "",
                formatting.number(row["tightness"], 3),
            ]
        )
    header = ["claim", "verdict", "claimed", "estimate (MCSE)", "bound", "tightness"]
    remarks = [f"[{mark}] {note}" for note, mark in notes.items()]
    if any(row["fallacy"] for row in rows):
        remarks.append("* a known fallacy")
    if any(entries.is_limit(str(cell[3])) for cell in cells):
        remarks.append(entries.LIMITS_NOTE)
    if is_cut:
        remarks.append(f"The {len(rows)} most pressing of {len(result.shown):,} rows; the summary table has all.")
    footer = line(guarantee(result.shown, result.manifest.delta))
    return [_by_cell(rows, labels, header, cells), *(line(remark, "dim") for remark in remarks), footer]


def _ends_of_curves(outcomes: pa.Table) -> pa.Table:
    """An array is shown at its first and last positions."""
    if not _has_positions(outcomes, "outcome"):
        return outcomes
    index = outcomes["index"].fill_null(0).to_numpy()
    return outcomes.filter((index == 0) | (np.append(index[1:], 0) == 0))


def _outcomes(result: "Result", labels: Labels) -> list[RenderableType]:
    rows = _ends_of_curves(result.outcomes).slice(0, MAX_ROWS).to_pylist()
    cells = [
        [
            subject(r, "outcome"),
            entries.mean(result, r),
            *(formatting.number(r[k]) for k in ("sd", "min", "q50", "max")),
        ]
        for r in rows
    ]
    parts = [_by_cell(rows, labels, ["outcome", "mean (MCSE)", "sd", "min", "median", "max"], cells)]
    if any(entries.is_limit(cell[1]) for cell in cells):
        parts.append(line(entries.LIMITS_NOTE, "dim"))
    if len(rows) < len(result.outcomes):
        parts.append(line(f"{len(rows):,} of {len(result.outcomes):,} rows; the outcomes table has all.", "dim"))
    return parts


def _methods(result: "Result", labels: Labels) -> list[RenderableType]:
    methods, lines = result.methods["method"].unique().to_pylist(), comparisons.entries_by_cell(result)
    rows: list[dict[str, Any]] = []
    cells: list[list[str]] = []
    for shown, row in enumerate(result.cells.to_pylist()):
        if len(rows) >= MAX_ROWS:
            extent = f"These are the first {shown:,} of {len(result.cells):,} cells. "
            break
        rows += [row] * len(lines[row["cell"]])
        cells += [[name, *(found.get(method, "–") for method in methods)] for name, found in lines[row["cell"]].items()]
    else:
        extent = ""
    source = f"`mcverify measures {_shown_path(result.path)}`" if result.path else "result.measures()"
    note = f"{extent}Entries are estimates (MCSE), and time is for one replicate. {source} gives all the measures."
    if any(entries.is_limit(entry) for _, *found in cells for entry in found):
        note += f" {entries.LIMITS_NOTE}"
    header = [f"{method} (removed)" if method in result.retired_methods else method for method in methods]
    return [_by_cell(rows, labels, ["measure", *header], cells, header), line(note, "dim")]


def _complaints(result: "Result") -> list[RenderableType]:
    found, lines = comparisons.complaints(result), []
    for words, cell, replicate in found[:_MOST_COMPLAINTS]:
        lines += [line(words, "yellow"), line(f"  {replay_command(result, cell, replicate)}", "dim")]
    if more := len(found[_MOST_COMPLAINTS:]):
        lines.append(line(f"The table of messages has {more:,} more.", "yellow"))
    return list(lines)


def failure_counts(result: "Result") -> dict[str, int]:
    """For each cell with failures, the most that any of its outcomes has."""
    failed = result.outcomes.filter(pc.greater(result.outcomes["failed"], 0)).select(["cell", "failed"])
    counts: dict[str, int] = {}
    for row in failed.to_pylist():
        counts[row["cell"]] = max(counts.get(row["cell"], 0), row["failed"])
    return counts


def _failures(result: "Result") -> list[RenderableType]:
    counts = failure_counts(result)
    if not counts:
        return []
    lines = [
        f"{formatting.count(sum(counts.values()), 'replicate')} failed, in {formatting.count(len(counts), 'cell')}."
    ]
    raised = [(cell, found) for cell in counts if (found := result.state.records[cell].raised)]
    for cell, (replicate, message) in raised[:3]:
        lines += [f"Replicate {replicate} raised {message}", f"  {replay_command(result, cell, replicate)}"]
    return [line(words, "yellow") for words in lines]
