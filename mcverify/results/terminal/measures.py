"""The table of measures, with the methods side by side."""

import itertools
from collections import Counter, defaultdict

import pyarrow as pa
from rich.console import Group, RenderableType

from mcverify.evidence.measure_table import COLUMNS, Reading
from mcverify.results.terminal import entries
from mcverify.results.terminal.grids import Entry, Grid
from mcverify.results.terminal.text import line, table
from mcverify.util import formatting

_MOST_ROWS = 2000  # of the table of measures, in a terminal, unless one setting has more
_MOST_METHODS = 12  # side by side; a label with more values is not a list of methods


def _method_column(measures: pa.Table) -> str | None:
    name = Reading.of(measures).method_column
    return name if name and len(measures[name].unique()) <= _MOST_METHODS else None


def _texts(measures: pa.Table, name: str) -> list[str]:
    values = measures[name].to_pylist()
    shown = formatting.told_apart(values)
    return [shown[repr(value)] for value in values]


def _settings(measures: pa.Table, method_column: str | None) -> dict[str, list[str]]:
    """Each row's labels, but for its method. A run's table also has each cell's name and its fixed parameters."""
    names = [name for name in measures.column_names[: measures.column_names.index("measure")] if name != method_column]
    labels = {name: _texts(measures, name) for name in names}
    if measures.column_names[0] != "cell" or method_column == "cell":
        return labels
    varying = {name: texts for name, texts in labels.items() if len(set(texts)) > 1}
    others = {name: texts for name, texts in varying.items() if name != "cell"}
    # A user's own table may have a column called cell, which then says what no other does.
    are_enough = len(set(zip(*others.values(), strict=True))) == len(set(zip(*varying.values(), strict=True)))
    return others if are_enough else varying


def side_by_side(measures: pa.Table, most_rows: int | None = None) -> Grid:
    """The caption has a line for each note. `most_rows` cuts between settings, so none seems to lack a method."""
    method_column = _method_column(measures)
    labels = _settings(measures, method_column)
    settings = list(zip(*labels.values(), strict=True)) or [()] * len(measures)
    methods = _texts(measures, method_column) if method_column else ["estimate (MCSE)"] * len(measures)
    sizes = Counter(settings)
    starts = itertools.accumulate(sizes.values(), initial=0)
    shown = {setting for setting, start in zip(sizes, starts, strict=False) if most_rows is None or start < most_rows}
    kept = [j for j, setting in enumerate(settings) if setting in shown]
    lines: dict[tuple[str, ...], dict[str, dict[str, str]]] = defaultdict(lambda: defaultdict(dict))
    counts: dict[tuple[str, ...], dict[str, list[tuple[int, int]]]] = defaultdict(lambda: defaultdict(list))
    for j, row in zip(kept, measures.select(list(COLUMNS)).take(pa.array(kept, pa.int64())).to_pylist(), strict=True):
        lines[settings[j]][row["measure"]][methods[j]] = entries.measure(row)
        counts[settings[j]][methods[j]].append((row["replicates"], row["missing"]))
    header = list(dict.fromkeys(method for found in counts.values() for method in found))
    rows = []
    for setting, found in lines.items():
        for method, pairs in counts[setting].items():
            found["replicates"][method] = f"{sum(pairs[0]):,}"
            missing = [absent for present, absent in pairs if present] or [pairs[0][1]]
            found["missing"][method] = formatting.extremes(missing)
        rows += [([*setting, name], [Entry(row.get(m) or "–") for m in header]) for name, row in found.items()]
    caption = "Each entry is an estimate (MCSE)."
    if percentages := [name for name in measures["measure"].unique().to_pylist() if name in entries.PERCENTAGES]:
        caption += f" In per cent: {', '.join(percentages)}."
    grid = Grid("measures", caption, [*labels, "measure"], header, rows, has_panels=True).with_limits_explained()
    notes = list(Reading.of(measures).notes)
    if len(shown) < len(sizes):
        notes.append(f"These are the first {len(shown):,} of {len(sizes):,} settings; --out gets all.")
    return grid._replace(caption="\n".join([grid.caption, *notes]))


def measures_overview(measures: pa.Table) -> RenderableType:
    grid = side_by_side(measures, _MOST_ROWS)
    parts: list[RenderableType] = []
    for setting, rows in itertools.groupby(grid.rows, lambda row: row[0][:-1]):
        if setting:
            parts.append(line(", ".join(map(" = ".join, zip(grid.settings, setting, strict=False))), "cyan"))
        cells = [[labels[-1], *(entry.value for entry in row)] for labels, row in rows]
        parts += [table(["measure", *grid.header], cells, grid.header), ""]
    return Group(*parts, line(grid.caption, "dim"))
