"""A result as the figures and tables see it: rows, and the parameters that can serve as axes."""

from collections import defaultdict
from functools import cached_property
from typing import Any

import numpy as np

from mcverify.errors import InputError, unknown
from mcverify.model.claims import Claim
from mcverify.results.result import Result
from mcverify.results.terminal import overview

Row = dict[str, Any]
_LEAST_POINTS = 3  # on a curve


def column(rows: list[Row], name: str) -> np.ndarray:
    """Missing and infinite values are NaN, which Matplotlib leaves out."""
    values = np.array([value if type(value := row[name]) is float else as_number(value) for row in rows], float)
    return np.where(np.isfinite(values), values, np.nan)


def as_number(value: Any) -> float | None:
    """A number, or a list that is one number repeated."""
    if isinstance(value, list):
        value = value[0] if len(set(value)) == 1 else None
    return float(value) if isinstance(value, int | float) else None


class View:
    def __init__(self, result: Result) -> None:
        self.result = result
        self.varying, self.telling = overview.varying(result), overview.telling(result)
        self.cells: dict[str, Row] = {row["cell"]: row for row in result.cells.to_pylist()}
        rows = result.shown.to_pylist()
        self.claims, self._by_cell = self._grouped(rows, "claim"), self._grouped(rows, "cell")
        self._curve_of: dict[str, dict[str, str]] = {}  # each cell's label, for each choice of axis

    @staticmethod
    def _grouped(rows: list[Row], key: str) -> dict[str, list[Row]]:
        groups = defaultdict(list)
        for row in rows:
            groups[row[key]].append(row)
        return dict(groups)

    @cached_property
    def outcomes(self) -> dict[str, list[Row]]:
        return self._grouped(self.result.outcomes.to_pylist(), "outcome")

    @cached_property
    def axes(self) -> list[str]:
        """The numeric parameters that vary, the one with the most values first."""
        values = {name: [as_number(cell[name]) for cell in self.cells.values()] for name in self.varying}
        counts = {name: len(set(found)) for name, found in values.items() if None not in found}
        return sorted((name for name in counts if counts[name] > 1), key=lambda name: -counts[name])

    def sweep(self, x: str | None) -> str | None:
        """The parameter to draw curves along: the one asked for, or the best if its curves are long enough."""
        if x is not None:
            return self.axis(x)
        best = self.axes[0] if self.axes else None
        curves = self.curves(list(self.cells.values()), best) if best else {}
        return best if curves and max(map(len, curves.values())) >= _LEAST_POINTS else None

    def axis(self, name: str) -> str:
        if name not in overview.parameter_names(self.result):
            raise unknown("parameter", name, self.varying)
        if any(as_number(cell[name]) is None for cell in self.cells.values()):
            raise InputError(f"{name} is not a number in every cell, so it cannot be an axis")
        return name

    def curves(self, rows: list[Row], x: str) -> dict[str, list[Row]]:
        """Rows by the label of their other settings, in order of x."""
        if x not in self._curve_of:
            others = [name for name in self.varying if name != x]
            self._curve_of[x] = {cell: overview.label(row, others) for cell, row in self.cells.items()}
        groups = defaultdict(list)
        for row in sorted(rows, key=lambda row: as_number(row[x]) or 0.0):
            groups[self._curve_of[x][row["cell"]]].append(row)
        return dict(groups)

    def label(self, cell: str) -> str:
        return overview.label(self.cells[cell], self.telling)

    def claim(self, row: Row) -> Claim:
        return self.result.state.records[row["cell"]].claims[row["claim"]].at(row.get("index"), None)

    def rows_of(self, claim: str) -> list[Row]:
        if claim not in self.claims:
            raise unknown("claim", claim, self.claims)
        return self.claims[claim]

    def rows_in(self, cell: str) -> list[Row]:
        return self._by_cell.get(cell, [])

    def cell(self, cell: str | None) -> str:
        return next(iter(self.cells)) if cell is None else self.result.record(cell).id
