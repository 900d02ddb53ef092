"""Delimited text as people save it: its separator, title rows, header and decimal mark."""

import csv
import io
import itertools
import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from mcverify.errors import InputError
from mcverify.inputs.columns import MISSING, TRUTH, Sheet

_SEPARATORS = "\t;,| "
_NUMBER = re.compile(r"\s*[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*")
_SAMPLE_LINES = 50


def _split(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def _separator(sample: list[str]) -> str:
    """The first of tab, semicolon, comma, bar and space that most lines have outside quotes."""
    for separator in _SEPARATORS:
        if 2 * sum(len(_split(line.strip(" "), separator)) > 1 for line in sample) > len(sample):
            return separator
    return ","


def _is_data(cells: list[str]) -> bool:
    return any(_NUMBER.fullmatch(cell) or cell.lower() in TRUTH for cell in cells)


def read_text(name: str, text: str, header: bool | None) -> Sheet:
    numbered = [(i + 1, line) for i, line in enumerate(text.split("\n")) if line.strip(_SEPARATORS + '"\xa0\x1a')]
    numbered = [(i, line) for i, line in numbered if not line.startswith("sep=")]  # Excel's hint
    if not numbered:
        raise InputError(f"{name} has no data")
    separator = _separator([line for _, line in numbered[-_SAMPLE_LINES:]])
    if separator == " ":
        numbered = [(i, " ".join(line.split())) for i, line in numbered]
    rows = [_split(line, separator) for _, line in numbered[:_SAMPLE_LINES]]
    width = Counter(len(row) for row in reversed(rows)).most_common(1)[0][0]
    top = _title_rows(rows, width)
    has_header = _has_header(name, rows[top], width) if header is None else header
    names = [str(j + 1) for j in range(width)]
    if has_header:
        names = [""] * (len(rows[top]) == width - 1) + rows[top]  # R leaves its row labels' column out
        names[0] = names[0].removeprefix("# ")  # as numpy.savetxt marks it
        if len(names) != width:
            raise InputError(f"{name}, line {numbered[top][0]}: the header has {len(names)} cells, the rows {width}")
    body = numbered[top + has_header :]
    if not body:
        raise InputError(f"{name} has no data")
    data = "\n".join(line for _, line in body) + "\n"
    columns = _parse(name, data, separator, width, body).rename_columns(names)
    # A separator at the end of each line makes a column with neither name nor content.
    unnamed = [j for j in range(width) if not (has_header and names[j])]
    blank = [j for j in unnamed if pc.all(pc.equal(pc.utf8_trim_whitespace(columns[j]), "")).as_py()]
    columns = columns.select([j for j in range(width) if j not in blank])
    decimal_comma = separator != "," or '"' in data
    decimal_comma = decimal_comma and _has_decimal_commas(name, columns, separator)
    return Sheet(name, columns, np.array([i for i, _ in body]), decimal_comma)


def _title_rows(rows: list[list[str]], width: int) -> int:
    """How many rows at the top are a title: words, in fewer cells than a header would have."""
    for position, (row, following) in enumerate(itertools.pairwise(rows)):
        filled = [cell for cell in row if cell]
        is_header = len(filled) >= width - 1 and (len(filled) > 1 or len(row) == width) and _is_data(following)
        is_short = len(row) != width or len(filled) < width - 1 or len(filled) == 1
        if is_header or _is_data(row[:1]) or (_is_data(row) and len(row) == width) or not is_short:
            return position
    return len(rows) - 1


def _has_header(name: str, first: list[str], width: int) -> bool:
    labels = first[1:] if first[0] == "" else first
    counts = [[str(j + start) for j in range(len(labels))] for start in (0, 1)]
    if labels in counts and len(first) + (first[0] != "") == width + 1 and labels == counts[0]:
        raise InputError(
            f"{name}: the first row is 0, 1, 2, …, which may be pandas' default header or data. "
            "Set header = true or header = false"
        )
    if (labels in counts and len(labels) == width - 1) or not _is_data(first):
        return True
    if all(_is_data([cell]) or cell in MISSING for cell in first):
        return False
    raise InputError(
        f"{name}: row 1 mixes words and numbers, as in column "
        f"{next(j + 1 for j, cell in enumerate(first) if not _is_data([cell]) and cell not in MISSING)}. "
        "Mend that cell, or set header = true if the row holds names"
    )


def _parse(name: str, data: str, separator: str, width: int, body: list[tuple[int, str]]) -> pa.Table:
    positions = [str(j) for j in range(width)]
    try:
        return pyarrow.csv.read_csv(
            io.BytesIO(data.encode()),
            pyarrow.csv.ReadOptions(column_names=positions, block_size=1 << 26),
            pyarrow.csv.ParseOptions(delimiter=separator),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(positions, pa.string())),
        )
    except pa.ArrowInvalid:
        for row, (line_number, line) in enumerate(body):
            if (found := len(_split(line, separator))) != width:
                raise InputError(
                    f"{name}, row {row + 1} (line {line_number}) has {found} cells, where others have {width}"
                ) from None
        raise


def _has_decimal_commas(name: str, columns: pa.Table, separator: str) -> bool:
    def anywhere(pattern: str) -> bool:
        return any(pc.any(pc.match_substring_regex(column, pattern)).as_py() for column in columns)

    # 1,234 could be a thousand and more; 0,123 and 1,23 could not.
    if anywhere(r"^\s*[-+−]?(0?,\d+|\d{4,},\d+|\d+,(\d{1,2}|\d{4,})|\d+,\d+[eE][-+]?\d+)\s*$"):
        return True
    return separator == ";" and anywhere(r"^\s*[-+−]?\d+,\d+\s*$")
