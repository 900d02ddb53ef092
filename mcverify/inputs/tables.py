"""The one reader of users' tables: CSV, TSV, Parquet, .npy, arrays and data frames."""

import csv
import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from mcverify.errors import InputError
from mcverify.inputs.columns import Sheet
from mcverify.inputs.delimited import read_text
from mcverify.util.limits import require_memory

_ROW_LABEL_NAMES = ("", "Unnamed: 0", "__index_level_0__")


def read_sheet(source: Any, header: bool | None = None) -> Sheet:
    """A file, an array or a data frame as columns, without any unnamed first column of row labels."""
    if not isinstance(source, str | Path):
        return _without_row_labels(Sheet("the table", _from_object(source, "the table")))
    path = Path(source)
    try:
        require_memory(4 * path.stat().st_size, f"reading {path.name}")
        match path.suffix.lower():
            case ".npy":
                sheet = Sheet(path.name, _from_object(np.load(path, allow_pickle=False), path.name))
            case ".parquet" | ".pq":
                sheet = Sheet(path.name, _without_index(pq.read_table(path)))
            case ".xls" | ".xlsx" | ".ods":
                raise InputError(f"{path.name} is a workbook: save the sheet as CSV")
            case _:
                sheet = read_text(path.name, path.read_text(encoding="utf-8-sig"), header)
    except InputError:
        raise
    except UnicodeDecodeError:
        raise InputError(f"{path.name} is not UTF-8 text: save it as CSV UTF-8") from None
    except (OSError, ValueError, EOFError, csv.Error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
    return _without_row_labels(sheet)


def _from_object(source: Any, name: str) -> pa.Table:
    try:
        if hasattr(source, "iloc"):  # pandas: by position, so that neither the index nor mixed columns interfere
            columns = [source.iloc[:, j] for j in range(source.shape[1])]
            arrays = [pa.array(c.astype("string") if c.dtype == object else c) for c in columns]
            return pa.table(arrays, names=[str(label) for label in source.columns])
        if hasattr(source, "__arrow_c_stream__") or isinstance(source, dict):
            return pa.table(source)
        values = np.asarray(source)
        if values.ndim != 2:
            raise InputError(f"{name} must have rows and columns, not shape {values.shape}")
        return pa.table(list(np.asfortranarray(values).T), names=[str(j + 1) for j in range(values.shape[1])])
    except InputError:
        raise
    except (pa.ArrowException, ValueError, TypeError, IndexError) as error:
        raise InputError(f"{name} is not a table of numbers: {error}") from None


def _without_index(table: pa.Table) -> pa.Table:
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    return table.drop_columns([name for name in index if isinstance(name, str) and name.startswith("__")])


def _without_row_labels(sheet: Sheet) -> Sheet:
    columns = sheet.columns
    if columns.num_columns and columns.column_names[0] in _ROW_LABEL_NAMES:
        columns = columns.remove_column(0)
    if not columns.num_rows or not columns.num_columns:
        raise InputError(f"{sheet.source} has no data")
    return Sheet(sheet.source, columns, sheet.lines, sheet.decimal_comma)


@dataclass(frozen=True, eq=False)
class Table:
    """A matrix of finite numbers that came from the user. It is known by its content."""

    values: np.ndarray
    digest: str
    label: str

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Table) and other.digest == self.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        return core_schema.with_info_plain_validator_function(cls.from_parameter)

    @classmethod
    def from_parameter(cls, source: Any, info: Any) -> "Table":
        """Read a parameter's table, once for a study. A `header` parameter must be declared before it."""
        if isinstance(source, Table):
            return source
        context, header = info.context or {}, info.data.get("header")
        is_file = isinstance(source, str | Path)
        known, key = context.get("tables", {}), (str(source) if is_file else id(source), header)
        if key not in known:
            values = _matrix(Path(context.get("folder", "."), source).expanduser() if is_file else source, header)
            content = hashlib.sha256(repr(values.shape).encode())
            content.update(values.data)
            digest = content.hexdigest()[:32]
            is_legible = is_file or (isinstance(source, list) and values.size <= 6)
            known[key] = cls(values, digest, str(source) if is_legible else f"array:{digest[:8]}"), source
        return known[key][0]


def _matrix(source: Any, header: bool | None) -> np.ndarray:
    sheet = read_sheet(source, header)
    shape = sheet.columns.shape
    require_memory(24 * shape[0] * shape[1], f"a table of {shape[0]:,} × {shape[1]:,}")
    values = np.ascontiguousarray(np.array([sheet.numbers(j) for j in range(shape[1])]).T)
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        fault = "is infinite" if np.isinf(values[row, column]) else "is empty or missing"
        raise InputError(f"{sheet.place(row, column)} {fault}")
    values += 0.0  # -0 is 0
    return values
