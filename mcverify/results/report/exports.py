"""The table of measures as a file."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from mcverify.errors import InputError, option
from mcverify.results.report import typesetting
from mcverify.results.result import as_strings
from mcverify.results.terminal.measures import side_by_side
from mcverify.util import files

_SUFFIXES = (".parquet", ".csv", ".tsv", ".tex", ".md")
_FORMULA_STARTS = r"^[=@+\-\t\r]"


def check_destination(path: Path, source: object) -> None:
    is_file = isinstance(source, str | Path) and Path(source).expanduser().exists()
    if is_file and path.exists() and path.samefile(Path(str(source)).expanduser()):
        raise InputError(f"{path} is the table of estimates: choose another {option('out')}")
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"{path}: the output must end in one of {', '.join(_SUFFIXES)}")


def write_measures(measures: pa.Table, path: Path) -> None:
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        files.write_parquet(measures, path)
        return
    with files.replacing(path) as file:
        if suffix in (".tex", ".md"):
            typeset = typesetting.latex if suffix == ".tex" else typesetting.markdown
            file.write(typeset(side_by_side(measures)).encode())
        else:
            names = _inert(pa.array(measures.column_names)).to_pylist()
            safe = pa.table([_inert(column) for column in measures.columns], names=names)
            pyarrow.csv.write_csv(safe, file, pyarrow.csv.WriteOptions(delimiter="\t" if suffix == ".tsv" else ","))


def _inert(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """A column that CSV can hold. A leading apostrophe keeps a spreadsheet from running a label as a formula."""
    if pa.types.is_nested(column.type):  # a parameter that is a vector
        column = as_strings(column)
    return pc.replace_substring_regex(column, _FORMULA_STARTS, r"'\0") if pa.types.is_string(column.type) else column
