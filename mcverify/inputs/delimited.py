"""Delimited text: its separator, and its cells as text."""

import csv
import itertools
import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from mcverify.errors import InputError, brief
from mcverify.inputs.cells import is_missing, is_name, is_number
from mcverify.inputs.columns import Sheet
from mcverify.inputs.layout import HEAD_ROWS, Layout, Row, find_layout, lower_rows
from mcverify.inputs.options import ReadOptions

_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_DECIMAL_COMMA = re.compile(r"[-+−]?\d+(,\d+)?([eE][-+]?\d+)?")
_NOTHING = " \t,;|\xa0\x1a"


def read_text(source: str, text: str, options: ReadOptions) -> Sheet:
    skip = options.skip or int(text.startswith(("sep=", '"sep=')))  # Excel's hint is not part of the table
    separator = options.separator or _separator(source, text, skip, options)
    if separator == " ":
        text = "\n".join(" ".join(line.split()) for line in text.splitlines())
    layout = find_layout(source, _head(text, separator, skip), options)

    def line_of(row: int) -> int:
        whole = (found for found in _rows(text, separator, layout.lines_above) if len(found.cells) == layout.width)
        return next(itertools.islice(whole, row, None)).first_line

    cells = _parse(source, text, separator, layout)
    sheet = Sheet(source, cells, options, layout.names, line_of=line_of, separator=separator, notes=layout.notes)
    if '"' in text:  # a quote that is never closed takes the rows below it into its cell
        swallowed_row = rf"[\r\n]([^\r\n]*\x{ord(separator):02x}){{{min(layout.width - 1, 20)}}}"
        for column in range(layout.width):
            sheet.refuse(pc.match_substring_regex(cells[column], swallowed_row), column, "has an unclosed quote")
    return sheet


def _rows(text: str, separator: str, skip: int) -> Iterator[Row]:
    """Row by row, for the top of a table and for the place of a fault. The data are read by `_parse`."""
    lines = itertools.islice((match[0] for match in _LINE.finditer(text)), skip, None)
    reader, last_line = csv.reader(lines, delimiter=separator, skipinitialspace=True), skip
    for cells in reader:
        first_line, last_line = last_line + 1, skip + reader.line_num
        yield Row(first_line, last_line, [cell.strip() for cell in cells])


def _head(text: str, separator: str, skip: int) -> list[Row]:
    rows = (row for row in _rows(text, separator, skip) if any(cell.strip(_NOTHING) for cell in row.cells))
    return list(itertools.islice(rows, HEAD_ROWS))


def _separator(source: str, text: str, skip: int, options: ReadOptions) -> str:
    """The first of tab, semicolon, comma, bar and space that cuts numbers out of most rows."""
    csv.field_size_limit(2**31 - 1)  # under a wrong separator, a whole line is one cell
    for separator in filter(text.__contains__, "\t;,| "):
        head = _head(text, separator, skip)
        lower = lower_rows(head)
        cut = [row for row in lower if len(row.cells) > 1]
        if separator == "," and options.decimal != "." and _may_be_one_column(head, options):
            if options.decimal == ",":
                break
            row = next(row for row in reversed(head) if len(row.cells) > 1)
            raise InputError(
                f"{source}, line {row.first_line}: {','.join(row.cells)!r} may be one number or two. For one, give "
                f"{options.spelling('decimal', ',')}; for two, {options.spelling('separator', ',')}"
            )
        if 2 * len(cut) > len(lower) and any(is_number(c) or is_missing(c) for row in cut for c in row.cells):
            return separator
    return ";" if options.decimal == "," else ","


def _may_be_one_column(head: list[Row], options: ReadOptions) -> bool:
    """Whether commas could be the decimal marks of a single column."""
    words = list(itertools.takewhile(lambda row: any(map(is_name, row.cells)), head))
    numbers = [row.cells for row in head[len(words) :] if any(map(is_number, row.cells))]
    if all(len(cells) == 1 for cells in numbers) or not all(
        _DECIMAL_COMMA.fullmatch(",".join(cells)) for cells in numbers
    ):
        return False
    if options.decimal == "," or words:
        return options.decimal == "," or len(words[-1].cells) == 1
    return not all(cell in ("0", "1") for cells in numbers for cell in cells)


def _parse(source: str, text: str, separator: str, layout: Layout) -> pa.Table:
    positions = [str(column) for column in range(layout.width)]
    nulls = {"null_values": [""], "strings_can_be_null": True, "quoted_strings_can_be_null": False}
    try:
        return pyarrow.csv.read_csv(
            pa.BufferReader((text + "\n").encode()),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=1 << 26, skip_rows=layout.lines_above, column_names=positions
            ),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True, invalid_row_handler=_skip_if_empty),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(positions, pa.string()), **nulls),
        )
    except pa.ArrowInvalid:
        rows = (row for row in _rows(text, separator, layout.lines_above) if row.filled)
        for position, row in enumerate(rows):
            if len(row.cells) != layout.width:
                raise InputError(
                    f"{source}, row {position + 1} (line {row.first_line}) has {len(row.cells)} cells, where others "
                    f"have {layout.width}: mend or delete {brief(separator.join(row.cells))}"
                ) from None
        raise


def _skip_if_empty(row: pyarrow.csv.InvalidRow) -> str:
    return "error" if row.text.strip(_NOTHING) else "skip"
