"""Lines and tables for a terminal, in which users' words stay plain text."""

import io
import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from rich import box
from rich.console import Console, ConsoleOptions, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from mcverify.util import formatting

_GAP = 2  # between columns, and before rows that have a heading
_LEAST_WIDTH = 10  # to which a column of words is folded, before its table comes in pieces


def terminal() -> Console:
    """Standard output. Into a pipe, lines are not wrapped."""
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width, console.soft_wrap = 1000, True
    return console


def as_text(content: RenderableType) -> str:
    console = Console(file=io.StringIO(), record=True, width=160, color_system=None, force_jupyter=False)
    console.print(content)
    return "\n".join(line.rstrip() for line in console.export_text().splitlines())


def line(words: object, style: str = "") -> Text:
    return Text(formatting.printable(words), style)


@dataclass
class Listing:
    """A table that is never cropped, since a number without its end is another number.

    Where it is too wide, its words are folded. If that is not enough, the columns of numbers come in pieces.
    """

    header: list[Text]
    rows: list[list[Text]]
    numeric: list[int]  # the columns that hold numbers
    headings: Sequence[str] = ()  # if rows come in groups, each one's heading

    def groups(self) -> Iterator[tuple[Text, list[list[Text]]]]:
        """The rows under each heading. Without headings there is one group, whose heading is empty."""
        pairs = zip(self.headings or [""] * len(self.rows), self.rows, strict=True)
        for heading, group in itertools.groupby(pairs, lambda pair: pair[0]):
            yield line(heading, "cyan"), [row for _, row in group]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[RenderableType]:
        room = options.max_width - (_GAP if self.headings else 0)
        for position, widths in enumerate(self._pieces(room)):
            if position:
                yield ""
            if not self.headings:
                yield self._table(widths, self.rows, has_header=True)
                continue
            yield Padding.indent(self._table(widths, [], has_header=True), _GAP)
            for heading, rows in self.groups():
                yield heading
                yield Padding.indent(self._table(widths, rows, has_header=False), _GAP)

    def _pieces(self, room: int) -> Iterator[dict[int, int]]:
        """The width of each column of each piece. Every piece has all the columns of words."""
        widths = [max(cell.cell_len for cell in column) for column in zip(self.header, *self.rows, strict=True)]
        words = [j for j in range(len(widths)) if j not in self.numeric]
        least = [min(width, _LEAST_WIDTH) if j in words else width for j, width in enumerate(widths)]

        def excess(sizes: Collection[int]) -> int:
            return sum(sizes) + _GAP * (len(sizes) - 1) - room

        pieces = [list(words)]
        sizes = least if excess(least) <= 0 else widths  # once there must be pieces, the words may as well be whole
        for j in self.numeric:
            if pieces[-1] != words and excess([sizes[k] for k in (*pieces[-1], j)]) > 0:
                pieces.append(list(words))
            pieces[-1].append(j)
        for columns in pieces:
            fitted = {j: widths[j] for j in sorted(columns)}
            for _ in range(excess(fitted.values())):
                fitted[max(fitted, key=lambda j: (fitted[j] > least[j], fitted[j]))] -= 1
            yield fitted

    def _table(self, widths: dict[int, int], rows: list[list[Text]], has_header: bool) -> Table:
        grid = Table(box=box.SIMPLE_HEAD, show_header=has_header, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
        for j, width in widths.items():
            is_number = j in self.numeric
            grid.add_column(self.header[j], justify="right" if is_number else "left", overflow="fold", width=width)
        for row in rows:
            grid.add_row(*(row[j] for j in widths))
        return grid


def table(
    header: Sequence[str], rows: Iterable[Sequence[Any]], numeric: Collection[str] = (), headings: Sequence[str] = ()
) -> Listing:
    cells = [[cell if isinstance(cell, Text) else line(cell) for cell in row] for row in rows]
    return Listing(list(map(line, header)), cells, [j for j, name in enumerate(header) if name in numeric], headings)
