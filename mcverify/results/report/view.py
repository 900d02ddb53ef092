"""A result as the figures and tables see it: rows, their coordinates, and the names that readers are shown."""

import copy
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from mcverify.errors import InputError, brief, unknown
from mcverify.evidence.kinds import Check, check_of
from mcverify.evidence.records import Record
from mcverify.model.claims import Claim
from mcverify.model.layout import Method
from mcverify.results.report import mathematics
from mcverify.results.result import Result
from mcverify.results.terminal import settings

Row = dict[str, Any]
# Every row has these keys, which no parameter can have. A run without methods may have a parameter called method.
METHOD, INDEX = " method", " index"
_LEAST_POINTS = 3  # on a curve


def column(rows: list[Row], name: str) -> np.ndarray:
    """Missing and infinite values are NaN, which Matplotlib leaves out."""
    values = np.array([value if type(value := row[name]) is float else as_number(value) for row in rows], float)
    return np.where(np.isfinite(values), values, np.nan)


def as_number(value: object) -> float | None:
    """A number, or a list that is one number repeated."""
    if isinstance(value, list):
        value = value[0] if len(set(value)) == 1 else None
    return float(value) if isinstance(value, int | float) else None


def grouped(rows: Iterable[Row], key: str) -> dict[Any, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row[key]].append(row)
    return dict(groups)


def is_judged(row: Row) -> bool:
    return row["verdict"] not in ("vacuous", "inapplicable")


class View:
    """All of a result, or the part of it that `narrowed` leaves."""

    def __init__(self, result: Result) -> None:
        self.result, self.parameters = result, settings.parameter_names(result)
        self.labels = settings.Labels(result)
        self.varying, self.telling = settings.varying(result), self.labels.names
        self.cells: dict[str, Row] = {row["cell"]: row for row in result.cells.to_pylist()}
        self.methods = list(dict.fromkeys(m.name for record in result.state.records.values() for m in record.methods))
        self.index: int | None = None  # the one position of arrays that is left
        self.rows = self.rows_from(result.shown)
        self._outcome_rows = self.rows_from(result.outcomes)

    def rows_from(self, table: pa.Table) -> list[Row]:
        """The rows of one of the result's tables that are in view."""
        keys = {name: key for name, key in (("method", METHOD), ("index", INDEX)) if name not in self.parameters}
        table = table.rename_columns([keys.get(name, name) for name in table.column_names])
        for key in {METHOD, INDEX} - set(table.column_names):
            table = table.append_column(key, pa.nulls(len(table)))
        return self._in_view(table.to_pylist())

    def _in_view(self, rows: list[Row]) -> list[Row]:
        methods = {None, *self.methods}
        rows = [row for row in rows if row["cell"] in self.cells and row[METHOD] in methods]
        return rows if self.index is None else [row for row in rows if row[INDEX] in (None, self.index)]

    def narrowed(
        self,
        cell: str | None = None,
        where: Mapping[str, object] | None = None,
        method: str | Iterable[str] | None = None,
        index: int | None = None,
    ) -> "View":
        if (cell, where, method, index) == (None,) * 4:
            return self
        view = copy.copy(self)
        for name in ("claims", "outcomes", "axes", "_by_cell"):
            vars(view).pop(name, None)
        if cell is not None:
            name = self.result.record(cell).id
            view.cells = {name: self.cells[name]}
        for name, wanted in (where or {}).items():
            view.cells = view._cells_with(name, wanted)
        if method is not None:
            view.methods = [method] if isinstance(method, str) else list(method)
            if strange := [name for name in view.methods if name not in self.methods]:
                raise unknown("method", strange[0], self.methods)
        if index is not None:
            longest = max((n for cell in view.cells for n in self.record(cell).lengths.values()), default=0)
            if index not in range(longest):
                raise InputError(f"index = {brief(index)}: the longest array here has {longest} positions, from 0")
            view.index = index
        view.varying = [name for name in self.varying if len({repr(row[name]) for row in view.cells.values()}) > 1]
        view.rows, view._outcome_rows = view._in_view(self.rows), view._in_view(self._outcome_rows)
        return view

    def _cells_with(self, name: str, wanted: object) -> dict[str, Row]:
        """A list holds several values, unless it is the value of a parameter that is a list."""
        if name not in self.parameters:
            raise unknown("parameter", name, self.parameters)
        values = [list(wanted), *wanted] if isinstance(wanted, list | tuple) else [wanted]
        cells = {cell: row for cell, row in self.cells.items() if any(_is_same(row[name], v) for v in values)}
        if not cells:
            raise unknown(f"value of {name}", wanted, {self.labels.value(row, name): 0 for row in self.cells.values()})
        return cells

    @cached_property
    def claims(self) -> dict[str, list[Row]]:
        return grouped(self.rows, "claim")

    @cached_property
    def outcomes(self) -> dict[str, list[Row]]:
        return grouped(self._outcome_rows, "outcome")

    @cached_property
    def _by_cell(self) -> dict[str, list[Row]]:
        return grouped(self.rows, "cell")

    @cached_property
    def axes(self) -> list[str]:
        """The numeric parameters that vary, the one with the most values first."""
        values = {name: [as_number(cell[name]) for cell in self.cells.values()] for name in self.varying}
        counts = {name: len(set(found)) for name, found in values.items() if None not in found}
        return sorted((name for name in counts if counts[name] > 1), key=lambda name: -counts[name])

    @property
    def first_cell(self) -> str:
        return next(iter(self.cells))

    def is_array(self, rows: list[Row]) -> bool:
        return self.index is None and any(row[INDEX] is not None for row in rows)

    def sweep(self, x: str | None, rows: list[Row]) -> str | None:
        """What to draw curves along: what is asked for, an array's positions, or a parameter with enough values."""
        if self.is_array(rows) and (x is None or (x in ("index", self.axis_of(rows[0])) and x not in self.parameters)):
            return INDEX
        if x is not None:
            if x not in self.parameters:
                raise unknown("parameter", x, self.varying)
            if any(as_number(cell[x]) is None for cell in self.cells.values()):
                raise InputError(f"{x} is not a number in every cell, so it cannot be an axis")
            return x
        if not self.axes:
            return None
        others = [name for name in self.varying if name != self.axes[0]]
        lengths = Counter(repr([cell[name] for name in others]) for cell in self.cells.values())
        return self.axes[0] if max(lengths.values()) >= _LEAST_POINTS else None

    def axis_of(self, row: Row) -> str:
        """What the positions of this row's array stand for."""
        record, axes = self.record(row["cell"]), self.result.manifest.axes
        operands = record.claims[row["claim"]].operands if "claim" in row else [row["outcome"]]
        return next(
            (axes[name] for operand in operands for name in record.outcomes_in(operand) if name in axes), "index"
        )

    def title(self, name: str) -> str:
        """A parameter's or an outcome's label, with its mathematics marked, or else its name."""
        label = self.result.manifest.labels.get(name)
        return mathematics.marked(label) if label else name

    def claim_title(self, name: str) -> str:
        label = self.result.manifest.study.get("labels", {}).get(name) or self.claim(self.rows_of(name)[0]).label
        return mathematics.marked(label) if label else name

    def setting(self, cell: str, names: Iterable[str]) -> str:
        """For a figure, so with the parameters' labels."""
        row = self.cells[cell]
        return ", ".join(f"{self.title(n)} = {self.labels.value(row, n)}" for n in names if row[n] is not None)

    def position(self, row: Row) -> str:
        return "" if row[INDEX] is None else f"{self.title(self.axis_of(row))} = {row[INDEX]}"

    def shared(self, rows: list[Row]) -> str:
        """The coordinates that these rows have in common, and that others of the result do not."""
        cells = [self.cells[cell] for cell in {row["cell"] for row in rows}]
        names = [name for name in self.telling if len({repr(cell[name]) for cell in cells}) == 1]
        parts = [self.setting(rows[0]["cell"], names)]
        if len({row[METHOD] for row in rows}) == 1:
            parts.append(rows[0][METHOD])
        if len({row[INDEX] for row in rows}) == 1:
            parts.append(self.position(rows[0]))
        return ", ".join(filter(None, parts))

    def record(self, cell: str) -> Record:
        return self.result.state.records[cell]

    def method_of(self, row: Row) -> Method | None:
        return next((method for method in self.record(row["cell"]).methods if method.name == row[METHOD]), None)

    def claim(self, row: Row) -> Claim:
        return self.record(row["cell"]).claims[row["claim"]].at(row[INDEX], self.method_of(row))

    def check(self, row: Row) -> Check:
        return check_of(self.claim(row))

    def rows_of(self, claim: str) -> list[Row]:
        if claim not in self.claims:
            raise unknown("claim", claim, self.claims)
        return self.claims[claim]

    def rows_about(self, outcome: str) -> list[Row]:
        if outcome not in self.outcomes:
            raise unknown("outcome", outcome, self.outcomes)
        return self.outcomes[outcome]

    def rows_in(self, cell: str) -> list[Row]:
        return self._by_cell.get(cell, [])


def _is_same(value: object, wanted: object) -> bool:
    if isinstance(value, float) and isinstance(wanted, int | float):
        return math.isclose(value, wanted)
    return value == wanted
