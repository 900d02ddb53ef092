"""`mc.Table`: a user's table as a parameter of an experiment."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mcverify.errors import InputError
from mcverify.inputs import sizes
from mcverify.inputs.columns import Sheet
from mcverify.inputs.options import KEYS, ReadOptions, checked_options
from mcverify.inputs.sources import read_sheet

if TYPE_CHECKING:
    from pydantic_core import core_schema


@dataclass(frozen=True, eq=False)
class Table:
    """A matrix of finite numbers that came from the user. It is known by its content.

    Annotate a parameter with it, as in `def resample(rng, data: mc.Table)`. The parameter then takes a path, an
    array, a data frame, or a path with options: `{"file": "data.xlsx", "sheet": "2026", "columns": ["x", "y"]}`.
    """

    values: np.ndarray
    digest: str
    label: str
    description: str = ""  # the shape that was read, and what was left out

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Table) and other.digest == self.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: type, handler: object) -> "core_schema.CoreSchema":
        from pydantic_core import core_schema

        return core_schema.with_info_plain_validator_function(cls.from_parameter)

    @classmethod
    def from_parameter(cls, value: Any, info: "core_schema.ValidationInfo") -> "Table":
        """Read a parameter's table, once for a study. A `header` parameter must be declared before it."""
        if isinstance(value, Table):
            return value
        context = info.context or {}
        source, given = _source_and_options(value)
        is_file = isinstance(source, str | Path)
        header = (info.data or {}).get("header")
        shared = {"header": header} if isinstance(header, bool) else {}
        options = checked_options(shared | given, str(source) if is_file else None)
        known, key = context.get("tables", {}), (str(source) if is_file else id(source), options)
        if key not in known:
            found = Path(context.get("folder", "."), Path(source).expanduser()) if is_file else source
            values, description = _matrix(read_sheet(found, options), options)
            digest = digest_of_values(values)
            is_legible = is_file or (isinstance(source, list) and values.size <= 6)
            label = _label(source, given) if is_legible else f"array:{digest[:8]}"
            if any(table.label == label and table.digest != digest for table, _ in known.values()):
                label = _label(source, shared | given)
            known[key] = cls(values, digest, label, description), source  # the source is held so that its id is too
        table: Table = known[key][0]
        return table


def digest_of_values(values: np.ndarray) -> str:
    content = hashlib.sha256(repr(values.shape).encode())
    content.update(np.ascontiguousarray(values).data)
    return content.hexdigest()[:32]


def _source_and_options(value: Any) -> tuple[Any, dict[str, object]]:
    """A dict is a file with its options, or else columns by name."""
    if not isinstance(value, dict):
        return value, {}
    if isinstance(value.get("file"), str | Path):
        return value["file"], {key: item for key, item in value.items() if key != "file"}
    if any(isinstance(item, str | Path | int) for item in value.values()):
        raise InputError('a table with options needs the key "file", as in {file = "losses.csv", skip = 2}')
    return value, {}


def _label(source: object, options: dict[str, object]) -> str:
    """Tables that are read from one file in different ways have different labels."""
    words = [f"{key} = {options[key]}" for key in KEYS if options.get(key) is not None]
    return f"{source} ({', '.join(words)})" if words else str(source)


def _matrix(sheet: Sheet, options: ReadOptions) -> tuple[np.ndarray, str]:
    columns = sheet.data_columns() if options.columns is None else [sheet.find(key) for key in options.columns]
    sizes.require_cells(sheet.source, sheet.cells.num_rows, len(columns))
    is_empty = sheet.empty_rows() if sheet.line_of else np.zeros(sheet.cells.num_rows, bool)
    rows = np.flatnonzero(~is_empty)
    if not len(rows) or not columns:
        raise InputError(f"{sheet.source} has no data")
    sheet.refuse_summary_row(rows[-1])
    by_column = np.array([sheet.numbers(column) for column in columns])
    values = np.ascontiguousarray((by_column[:, rows] if is_empty.any() else by_column).T)
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        fault = "is infinite" if np.isinf(values[row, column]) else "is empty or missing"
        cure = "give it a value, or delete its row"
        if row == 0 and sheet.line_of and sheet.names is None:
            cure += f". If that row holds names, give {options.spelling('header', True)}"
        raise InputError(f"{sheet.place(rows[row], columns[column])} {fault}: {cure}")
    values += 0.0  # -0 is 0
    return values, sheet.describe(len(rows), columns)
