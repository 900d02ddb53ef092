"""Tables with a row for each cell and a column for each claim or outcome."""

from collections.abc import Callable, Iterator

from mcverify.results.report.view import Row, View
from mcverify.results.terminal.grids import Entry, Grid
from mcverify.util import formatting

_MARKS = {"violated": "†", "undecided": "?", "vacuous": "v", "inapplicable": "i"}
_MARKS_NOTE = "† violated; ? undecided; v vacuous; i inapplicable."


def wide_tables(view: View) -> Iterator[Grid]:
    settings = {
        cell: [formatting.setting(values[name]) for name in view.telling] for cell, values in view.cells.items()
    }
    blank = Entry("")

    def table(name: str, caption: str, groups: dict[str, list[Row]], entry: Callable[[Row], Entry]) -> Grid:
        entries = [{row["cell"]: entry(row) for row in rows} for rows in groups.values()]
        rows = [(own, [found.get(cell, blank) for found in entries]) for cell, own in settings.items()]
        return Grid(name, caption, view.telling, list(groups), rows)

    def marked(value: str, row: Row) -> Entry:
        return Entry(value, _MARKS.get(row["verdict"], ""))

    if view.claims:
        caption = f"Coverage, or the mean, as estimate (MCSE). {_MARKS_NOTE}"
        yield table(
            "estimates", caption, view.claims, lambda r: marked(formatting.with_error(r["estimate"], r["mcse"]), r)
        )
        caption = f"Tightness: the simulated quantile, or mean, over the bound. {_MARKS_NOTE}"
        yield table("tightness", caption, view.claims, lambda r: marked(formatting.number(r["tightness"], 3), r))
    caption = "Each outcome's mean, as estimate (MCSE)."
    yield table("outcomes", caption, view.outcomes, lambda r: Entry(formatting.with_error(r["mean"], r["mcse"])))
