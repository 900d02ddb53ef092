"""Tables with a row for each cell, method and position, and columns for each claim or outcome."""

from collections.abc import Callable, Collection, Iterator

from mcverify.evidence.measure_table import retirement
from mcverify.evidence.verdicts import RETIRED
from mcverify.results.report.view import INDEX, METHOD, Row, View
from mcverify.results.terminal import entries
from mcverify.results.terminal.comparisons import duration
from mcverify.results.terminal.grids import Entry, Grid
from mcverify.results.terminal.measures import side_by_side
from mcverify.util import formatting

MARKS = {
    "violated": "†", "appears_violated": "‡", "undecided": "?", "appears_to_match": "m", "appears_to_hold": "h",
    "vacuous": "v", "inapplicable": "i",
}  # fmt: skip
Entries = Callable[[View, Row], dict[str, Entry]]  # a row's entries, by the names of their columns
_SIGNS = {"at_most": "≤", "at_least": "≥", "equals": "="}
_BLANK = Entry("")


def marks_note(verdicts: Collection[str]) -> str:
    """What the marks of these verdicts mean."""
    used = [verdict for verdict in MARKS if verdict in verdicts]
    note = "; ".join(f"{MARKS[verdict]} {verdict.replace('_', ' ')}" for verdict in used)
    if any(verdict.startswith("appears") for verdict in used):
        return f"{note}. A verdict that only appears so is not guaranteed."
    return f"{note}." if note else ""


def _estimate(view: View, row: Row) -> dict[str, Entry]:
    claim = view.record(row["cell"]).claims[row["claim"]]
    estimate = Entry(entries.estimate(view.result, row), MARKS.get(row["verdict"], ""))
    claimed = entries.claimed(view.result, row)
    if claim.kind not in entries.RATE_KINDS:
        return {
            "difference" if claim.other else "estimate": estimate,
            "claimed": Entry(f"{_SIGNS[claim.side]} {claimed}"),
        }
    found = {"estimate": estimate, "claimed": Entry(f"{'=' if claim.exact or claimed == '1' else '≥'} {claimed}")}
    if claim.bound is not None:
        found["bound"] = Entry(claim.other or formatting.number(row["bound"]))
    return found


def _tightness(view: View, row: Row) -> dict[str, Entry]:
    return {"": Entry(formatting.number(row["tightness"], 3) or "–", MARKS.get(row["verdict"], ""))}


def _mean(view: View, row: Row) -> dict[str, Entry]:
    return {"": Entry(entries.mean(view.result, row))}


def _work(view: View, row: Row) -> dict[str, Entry]:
    seconds = row["seconds_per_replicate"]
    counts = {name: Entry(f"{row[name]:,}") for name in ("replicates", "failed", "warned")}
    return counts | {"time": Entry("–" if seconds is None else duration(seconds))}


def wide_tables(view: View) -> Iterator[Grid]:
    """A table may be taken from its report, so each says which methods have left the code."""
    note = retirement(view.result.retired_methods)
    for grid in _tables(view):
        yield grid if note in grid.caption else grid._replace(caption=f"{grid.caption} {note}")


def _tables(view: View) -> Iterator[Grid]:
    settings = {name: view.title(name) for name in view.telling}
    claims = {name: view.claim_title(name) for name in view.claims}
    outcomes = {name: view.title(name) for name in view.outcomes}
    caption = "Coverage, or the mean, as estimate (MCSE), beside what is claimed."
    yield from _grids(view, Grid("estimates", caption, labels=settings | claims), view.claims, _estimate)
    caption = "Tightness: the simulated quantile, or mean, over the bound."
    yield from _grids(view, Grid("tightness", caption, labels=settings | claims), view.claims, _tightness)
    if view.methods:
        yield side_by_side(view.result.measures())._replace(labels=settings)
        caption = "Each method's replicates, those in which it failed or warned, and its time for one."
        yield _filled(view, Grid("methods", caption, labels=settings), {"": view.rows_from(view.result.methods)}, _work)
    caption = "Each outcome's mean, as estimate (MCSE)."
    yield from _grids(view, Grid("outcomes", caption, labels=settings | outcomes), view.outcomes, _mean)


def _grids(view: View, empty: Grid, subjects: dict[str, list[Row]], entries_of: Entries) -> Iterator[Grid]:
    """Numbers and arrays in tables of their own, so that neither is mostly blank."""
    arrays = {name: rows for name, rows in subjects.items() if view.is_array(rows)}
    numbers = {name: rows for name, rows in subjects.items() if name not in arrays}
    if numbers:
        yield _filled(view, empty, numbers, entries_of)
    if arrays:
        yield _filled(view, empty._replace(name=f"{empty.name}-by-index") if numbers else empty, arrays, entries_of)


def _filled(view: View, empty: Grid, subjects: dict[str, list[Row]], entries_of: Entries) -> Grid:
    found: dict[tuple[str, str | None, int | None], dict[tuple[str, str], Entry]] = {}
    columns: dict[tuple[str, str], None] = {}
    for name, rows in subjects.items():
        for row in rows:
            own = {(name, part): entry for part, entry in entries_of(view, row).items()}
            found.setdefault((row["cell"], row[METHOD], row[INDEX]), {}).update(own)
            columns |= dict.fromkeys(own)
    cells = {cell: [view.labels.value(row, name) for name in view.telling] for cell, row in view.cells.items()}
    cell_order, methods = {cell: j for j, cell in enumerate(cells)}, [None, *view.methods]
    places = sorted(found, key=lambda place: (cell_order[place[0]], methods.index(place[1]), place[2] or 0))
    lines = [
        (
            [*cells[place[0]], *(str(key) for key in place[1:] if key is not None)],
            [found[place].get(c, _BLANK) for c in columns],
        )
        for place in places
    ]
    axes = {view.axis_of(rows[0]) for rows in subjects.values() if view.is_array(rows)}
    axis = [] if not axes else ["index"] if len(axes) > 1 else list(axes)
    has_parts = any(part for _, part in columns)
    grid = empty._replace(
        settings=[*view.telling, *(["method"] if view.methods else []), *axis],
        header=[part if has_parts else name for name, part in columns],
        spans=[name for name, _ in columns] if has_parts and any(subjects) else (),
        rows=lines,
        labels={name: view.title(name) for name in axis} | dict(empty.labels),
    )
    verdicts = {row["verdict"] for rows in subjects.values() for row in rows if "verdict" in row}
    retired = [name for name, rows in subjects.items() if any(RETIRED in row.get("note", "") for row in rows)]
    notes = [marks_note(verdicts), f"No longer in the code or the study: {', '.join(retired)}." if retired else ""]
    return grid._replace(caption=" ".join(filter(None, (empty.caption, *notes)))).with_limits_explained()
