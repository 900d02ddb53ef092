"""The table of measures, with the methods side by side."""

import itertools
from collections import defaultdict

import pyarrow as pa
from rich.console import Group, RenderableType

from mcverify.evidence.measure_table import Reading
from mcverify.evidence.measures import RATES
from mcverify.results.terminal.entries import rate
from mcverify.results.terminal.grids import Entry, Grid
from mcverify.results.terminal.text import line, table
from mcverify.util import formatting

_MOST_ROWS = 2000  # of the table of measures, in a terminal
_MOST_METHODS = 12  # side by side; a label with more values is not a list of methods


def setting_columns(measures: pa.Table, method_column: str | None) -> list[str]:
    """The labels that tell the settings apart. A run's table also has each cell's name and its fixed parameters."""
    names = [name for name in measures.column_names[: measures.column_names.index("measure")] if name != method_column]
    if measures.column_names[0] != "cell" or len(names) == 1:
        return names
    return [name for name in names[1:] if len(set(map(repr, measures[name].to_pylist()))) > 1]


def _exact(value: object) -> str:
    """A label with all its digits, so that two groups never look like one."""
    return repr(value).removesuffix(".0") if isinstance(value, float) else formatting.setting(value)


def side_by_side(measures: pa.Table) -> Grid:
    method_column = Reading.of(measures).method_column
    if method_column and len(measures[method_column].unique()) > _MOST_METHODS:
        method_column = None
    settings = setting_columns(measures, method_column)
    entries: dict[tuple[str, ...], dict[str, dict[str, str]]] = defaultdict(lambda: defaultdict(dict))
    counts: dict[tuple[str, ...], dict[str, list[tuple[int, int]]]] = defaultdict(lambda: defaultdict(list))
    for row in measures.to_pylist():
        setting = tuple(_exact(row[name]) for name in settings)
        method = _exact(row[method_column]) if method_column else "estimate (MCSE)"
        if row["measure"] in RATES:
            entries[setting][row["measure"]][method] = rate(row["estimate"], row["mcse"], row["replicates"])
        else:
            entries[setting][row["measure"]][method] = formatting.with_error(row["estimate"], row["mcse"])
        counts[setting][method].append((row["replicates"], row["missing"]))
    methods = list(dict.fromkeys(method for found in counts.values() for method in found))
    rows = []
    for setting, found in entries.items():
        for method, pairs in counts[setting].items():
            found["replicates"][method] = f"{sum(pairs[0]):,}"
            missing = [absent for present, absent in pairs if present] or [pairs[0][1]]
            found["missing"][method] = " to ".join(f"{count:,}" for count in sorted({min(missing), max(missing)}))
        rows += [([*setting, name], [Entry(row.get(m) or "–") for m in methods]) for name, row in found.items()]
    grid = Grid("measures", "Each entry is an estimate (MCSE).", [*settings, "measure"], methods, rows, has_panels=True)
    return grid.with_limits_explained()


def measures_overview(measures: pa.Table) -> RenderableType:
    grid = side_by_side(measures.slice(0, _MOST_ROWS))
    parts: list[RenderableType] = []
    for setting, rows in itertools.groupby(grid.rows, lambda row: row[0][:-1]):
        if setting:
            parts.append(line(", ".join(map(" = ".join, zip(grid.settings, setting, strict=False))), "cyan"))
        cells = [[labels[-1], *(entry.value for entry in entries)] for labels, entries in rows]
        parts += [table(["measure", *grid.header], cells, grid.header), ""]
    notes = [grid.caption, *Reading.of(measures).notes]
    if len(measures) > _MOST_ROWS:
        notes.append(f"These are the first {_MOST_ROWS:,} of {len(measures):,} results; --out gets all.")
    return Group(*parts, *(line(note, "dim") for note in notes))
