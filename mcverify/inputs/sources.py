"""From a file, an array or a data frame to a sheet of columns."""

import csv
import dataclasses
import io
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mcverify.errors import InputError
from mcverify.inputs import sizes
from mcverify.inputs.columns import Sheet
from mcverify.inputs.delimited import read_text
from mcverify.inputs.options import ReadOptions
from mcverify.util.limits import require_memory

_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_FROM_R = "an R data file: in R, export the table with write.csv(table, 'table.csv')"
_FROM_PYTHON = "in Python, pass the table itself, or save it with to_csv or numpy.save"
_ARCHIVE = "an archive: unpack it, and give the table's own file"
_UNREAD = {
    ".dta": "a Stata file: in Stata, run export delimited using table.csv",
    ".sav": "an SPSS file: in SPSS, choose File, Export, CSV Data",
    ".mat": "a MATLAB file: in MATLAB, run writematrix(table, 'table.csv')",
    ".numbers": "a Numbers file: choose File, Export To, CSV",
    ".npz": f"a NumPy archive: {_FROM_PYTHON}",
    **dict.fromkeys((".rds", ".rda", ".rdata"), _FROM_R),
    **dict.fromkeys((".sas7bdat", ".xpt"), "a SAS file: in SAS, run proc export with dbms=csv"),
    **dict.fromkeys((".pkl", ".pickle"), f"a pickle, which could run code: {_FROM_PYTHON}"),
    **dict.fromkeys((".h5", ".hdf5"), f"an HDF5 file: {_FROM_PYTHON}"),
    **dict.fromkeys((".feather", ".arrow"), "an Arrow file: save the table as Parquet"),
    **dict.fromkeys((".json", ".jsonl"), "a JSON file: save the table as CSV"),
    **dict.fromkeys((".zip", ".tar", ".tgz", ".7z", ".xz"), _ARCHIVE),
}


def read_sheet(source: Any, options: ReadOptions) -> Sheet:
    """A path, an array, a data frame, an Arrow table or a dict of columns, as it was found."""
    if not isinstance(source, str | Path):
        _refuse_options("a table in memory", options, "separator", "skip", "sheet")
        return _from_object("the table", source, options)
    path = Path(source).expanduser()
    try:
        return _from_file(path, options)
    except InputError:
        raise
    except (OSError, ValueError, EOFError, csv.Error, pa.ArrowException) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def _from_file(path: Path, options: ReadOptions) -> Sheet:
    codec = _CODECS.get(path.suffix.lower())
    suffix = (path.with_suffix("") if codec else path).suffix.lower()
    require_memory(sizes.BYTES_PER_BYTE * path.stat().st_size, f"reading {path.name}")
    if suffix in _UNREAD:
        raise InputError(f"{path.name} is {_UNREAD[suffix]}")
    content = _content(path, codec)
    if suffix in _WORKBOOKS:
        from mcverify.inputs.workbooks import read_workbook

        _refuse_options(path.name, options, "separator")
        return read_workbook(path.name, content, options)
    if suffix not in (".npy", ".parquet", ".pq"):
        _refuse_options(path.name, options, "sheet")
        return read_text(path.name, _decoded(path.name, content), options)
    _refuse_options(path.name, options, "separator", "skip", "sheet")
    if suffix == ".npy":
        return _from_object(path.name, np.load(io.BytesIO(content), allow_pickle=False), options)
    parquet = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)
    sizes.require_cells(path.name, parquet.metadata.num_rows, parquet.metadata.num_columns)
    return _from_object(path.name, parquet.read(), options)


def _refuse_options(source: str, options: ReadOptions, *keys: str) -> None:
    given = [key for key in keys if getattr(options, key)]
    if given:
        raise InputError(f"{given[0]} has no meaning for {source}: leave it out")


def _content(path: Path, codec: str | None) -> bytes:
    if codec is None and path.is_file():
        return path.read_bytes()
    with path.open("rb") as file:
        content: bytes = pa.input_stream(file, compression=codec).read(sizes.unpacked_limit() + 1)
    sizes.require_unpacked_size(path.name, len(content))
    return content


def _decoded(source: str, content: bytes) -> str:
    from charset_normalizer import from_bytes

    # A table is not prose, so how orderly each reading looks says nothing: the strictest encoding that fits is taken.
    matches = from_bytes(content, cp_isolation=_ENCODINGS, threshold=np.inf, preemptive_behaviour=False)
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if match is None or "\0" in str(match):
        raise InputError(
            f"{source} is not text in UTF-8, UTF-16 or Windows-1252, or holds NUL characters. "
            "Save it as CSV UTF-8 or, if it is a workbook or compressed, give it the ending of its format"
        )
    return str(match)


def _from_object(source: str, table: Any, options: ReadOptions) -> Sheet:
    try:
        if hasattr(table, "iloc"):
            table = _from_pandas(table)
        elif hasattr(table, "__arrow_c_stream__") or isinstance(table, dict):
            table = pa.table(table)
        else:
            return _from_array(source, np.asanyarray(table), options)
    except InputError:
        raise
    except (pa.ArrowException, ValueError, TypeError, IndexError) as error:
        raise InputError(f"{source} is not a table of numbers: {error}") from None
    sheet = Sheet(source, table, options, table.column_names)
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    return dataclasses.replace(sheet, index=tuple(j for j, name in enumerate(table.column_names) if name in index))


def _from_pandas(frame: Any) -> pa.Table:
    """By position, so that neither the index nor a column of mixed types interferes."""
    frame = frame.to_frame() if frame.ndim == 1 else frame
    columns = [frame.iloc[:, j] for j in range(frame.shape[1])]
    arrays = [pa.array(column.astype("string") if column.dtype == object else column) for column in columns]
    return pa.table(arrays, names=[str(label) for label in frame.columns])


def _from_array(source: str, values: np.ndarray, options: ReadOptions) -> Sheet:
    if values.dtype.names:
        return _from_object(source, {name: values[name] for name in values.dtype.names}, options)
    if values.ndim not in (1, 2) or not values.size:
        raise InputError(f"{source} must have rows and columns, not shape {values.shape}")
    rows = values.reshape(len(values), -1)
    if np.ma.is_masked(rows):
        rows = np.ma.filled(rows.astype(float), np.nan)
    columns = list(np.asfortranarray(rows).T)
    return Sheet(source, pa.table(columns, names=[str(j) for j in range(len(columns))]), options, None)
