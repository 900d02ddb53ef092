"""The top of a table, in text or in a workbook: its title, its header, and where its data start."""

from collections import Counter
from typing import NamedTuple

from mcverify.errors import InputError, brief
from mcverify.inputs.cells import is_missing, is_name, is_number
from mcverify.inputs.options import ReadOptions

HEAD_ROWS = 60  # as many as are looked at


class Row(NamedTuple):
    """A row with something in it, its cells trimmed."""

    first_line: int
    last_line: int  # a later one, if a quoted cell holds a line end
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


class Layout(NamedTuple):
    width: int
    names: list[str] | None
    lines_above: int  # before the first row of data
    notes: tuple[str, ...]


def lower_rows(head: list[Row]) -> list[Row]:
    """The part of the head that is below any title."""
    return head[len(head) // 2 :]


def find_layout(source: str, head: list[Row], options: ReadOptions) -> Layout:
    if not head:
        raise InputError(f"{source} has no data")
    body = lower_rows(head)
    width = Counter(len(row.cells) for row in body).most_common(1)[0][0]
    top = 0
    while top + 1 < len(head) and _is_title(head[top:], body, width, options):
        top += 1
    first, notes = head[top], []
    if top:
        lines = "line" if top == 1 else f"{top} lines from line"
        notes.append(f"{lines} {head[0].first_line} taken as a title ({brief(' '.join(head[0].filled))})")
    has_header = _is_header(source, first, width, options) if options.header is None else options.header
    if not has_header:
        return Layout(width, None, first.first_line - 1, tuple(notes))
    return Layout(width, _names(source, first, head[top + 1 :], width, options), first.last_line, tuple(notes))


def _is_words(cells: list[str]) -> bool:
    """Whether filled cells could be a header: no number, and not mostly marks for missing values."""
    return not any(map(is_number, cells)) and sum(map(is_name, cells)) >= max(1, sum(map(is_missing, cells)))


def _has_row_labels(rows: list[Row]) -> bool:
    labels = [row.cells[0] for row in rows]
    return len(set(labels)) == len(labels) and all(is_name(x) or (x.isdecimal() and x != "0") for x in labels)


def _is_title(rows: list[Row], body: list[Row], width: int, options: ReadOptions) -> bool:
    """Whether the first row stands above the table. A row that could be data, or the header, never does."""
    row, following = rows[:2]
    if not row.filled or not (is_name(row.filled[0]) or row.filled[0].startswith(("# ", "`"))):
        return False
    used = max(len(other.filled) for other in body)
    possible = [other for other in rows[1:] if _is_words(other.filled) and len(other.filled) >= used - 1]
    header = min(possible, key=lambda other: len(other.cells) < width, default=None)
    if header is not None and options.header is not False:
        if row.filled[0].startswith("#") and not is_number(following.cells[0]):
            return True
        if used == 1:  # only a gap tells a title and a header from a header and a bad cell
            return header.first_line - row.first_line > rows.index(header)
        if len(row.cells) > len(header.cells) or len(row.filled) < len(header.filled):
            return _is_words(row.filled) or len(row.cells) != width or 2 * len(row.filled) <= used
    if len(row.filled) > 1 or used == 1:
        return False
    if used == 2 and options.header is not False and row.cells[-1] and _has_row_labels(rows[1:]):
        return False  # the header of one column, beside R's or pandas' row labels
    if used == 2 and options.header is not False and not row.cells[0]:
        return False
    return options.header is True or len(row.cells) != width or not any(is_name(other.cells[0]) for other in body)


def _is_header(source: str, row: Row, width: int, options: ReadOptions) -> bool:
    if _is_words(row.filled):
        return True
    has_index = len(row.cells) > 1 and not row.cells[0]
    labels = row.cells[1:] if has_index else row.cells
    is_counting = labels == [str(j) for j in range(len(labels))] and len(row.cells) == width
    if is_counting and has_index and width > 2:
        return True
    if is_counting:
        doubt = "is 0, 1, 2, …, which may be pandas' default header or data"
    elif any(map(is_name, row.filled)):
        column = next(j for j, cell in enumerate(row.cells) if is_name(cell))
        doubt = f"mixes words and numbers, as in column {column + 1} ({brief(row.cells[column])})"
    else:
        return False
    raise InputError(
        f"{source}: row 1 (line {row.first_line}) {doubt}. If it is as you meant it, say header = true or "
        f"header = false, as in {options.spelling('header', True)}"
    )


def _names(source: str, header: Row, below: list[Row], width: int, options: ReadOptions) -> list[str]:
    names = [" ".join(name.split()) for name in header.cells]
    if names[0] == "#" and len(names) == width + 1:  # as numpy.savetxt marks a header
        del names[0]
    names[0] = names[0].removeprefix("# ")
    if len(names) < width and not any(cell for row in below for cell in row.cells[len(names) :]):
        return names + [""] * (width - len(names))
    if len(names) == width - 1 and (_has_row_labels(below) or all(is_name(row.cells[0]) for row in below)):
        return ["", *names]  # R gives its row labels no cell in the header
    if len(names) < width or any(names[width:]):
        raise InputError(
            f"{source}, line {header.first_line}: the header has {len(names)} cells, and the rows have {width}. "
            f"If that line is not part of the table, give {options.spelling('skip', header.last_line)}"
        )
    return names[:width]
