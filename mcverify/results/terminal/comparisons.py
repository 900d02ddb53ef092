"""What the overview of a comparison says: each cell's methods side by side, and what went wrong in them."""

from collections import defaultdict
from typing import Any, NamedTuple

from mcverify.model.comparisons.logs import Message, messages_in
from mcverify.results.result import Result
from mcverify.results.terminal import entries
from mcverify.util import formatting

_LEADING = ("bias", "empirical_se", "rmse", "coverage", "power")
_UNITS = ((1.0, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns"))


class Complaint(NamedTuple):
    """One message, in all the cells that had it."""

    words: str
    cell: str  # with the replicate, where to see it
    replicate: int


def duration(seconds: float) -> str:
    size, unit = next((pair for pair in _UNITS if seconds >= 0.995 * pair[0]), _UNITS[-1])
    return f"{float(f'{seconds / size:.2g}'):g} {unit}"


def entries_by_cell(result: Result) -> dict[str, dict[str, dict[str, str]]]:
    """For each cell, the entry of each method in each line. A line that would be empty is left out."""
    lines: dict[str, dict[str, dict[str, str]]] = defaultdict(lambda: defaultdict(dict))
    rows: list[dict[str, Any]] = [row for row in result.measures().to_pylist() if row["estimate"] is not None]
    missing: dict[tuple[str, str], list[int]] = defaultdict(list)
    for name in _LEADING:
        for row in (row for row in rows if row["measure"] == name):
            lines[row["cell"]][name][row["method"]] = entries.measure(row)
            missing[row["cell"], row["method"]].append(row["missing"])
    rows = [row for row in result.methods.to_pylist() if row["replicates"]]
    for name in ("failed", "warned"):
        if any(row[name] for row in rows):
            for row in rows:
                lines[row["cell"]][name][row["method"]] = f"{row[name]:,}"
    # A method that gives an estimate, but at times no interval, has not failed. Its coverage rests on fewer replicates.
    if any(max(missing.get((row["cell"], row["method"]), [0])) > row["failed"] for row in rows):
        for (cell, method), counts in missing.items():
            lines[cell]["missing"][method] = formatting.extremes(counts)
    sizes = {(row["cell"], row["replicates"]) for row in rows}
    for row in rows:
        if len(sizes) > len(lines):  # a method that has left the code has only those that it had then
            lines[row["cell"]]["replicates"][row["method"]] = f"{row['replicates']:,}"
        lines[row["cell"]]["time"][row["method"]] = duration(row["seconds_per_replicate"])
    return lines


def complaints(result: Result) -> list[Complaint]:
    """Errors before warnings, and the most frequent first."""
    groups: dict[tuple[str | None, object], list[tuple[str, Message]]] = defaultdict(list)
    for record in result.state.records.values():
        for method, message in messages_in(record.logs):
            groups[method, message.origin].append((record.id, message))
    found = []
    for (method, _), group in groups.items():
        for alike in _alike(group):
            cell, message = alike[0]
            size = sum(other.replicates.size for _, other in alike)
            cells = len({name for name, _ in alike})
            words = (
                f"{message.headline(method)} in "
                f"{formatting.count(size, 'replicate')}{f' of {cells} cells' if cells > 1 else ''}: {message}"
            )
            found.append(((message.origin.kind, -size, words), Complaint(words, cell, message.replicates.first)))
    return [complaint for _, complaint in sorted(found)]


def _alike(group: list[tuple[str, Message]]) -> list[list[tuple[str, Message]]]:
    """The messages of one line of code, by their text unless that quotes the data."""
    if any(message.varies for _, message in group):
        return [sorted(group, key=lambda pair: not pair[1].varies)]
    by_text = defaultdict(list)
    for cell, message in group:
        by_text[message.replicates.text].append((cell, message))
    return list(by_text.values())
