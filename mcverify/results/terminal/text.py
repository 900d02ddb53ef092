"""Lines and tables for a terminal, in which users' words stay plain text."""

import io
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from mcverify.util import formatting

if TYPE_CHECKING:
    pass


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


def table(header: Sequence[str], rows: Iterable[Sequence[Any]], numeric: Iterable[str] = ()) -> Table:
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    for name in header:
        is_number = name in numeric
        grid.add_column(line(name), justify="right" if is_number else "left", no_wrap=is_number, overflow="fold")
    for row in rows:
        grid.add_row(*(cell if isinstance(cell, Text) else line(cell) for cell in row))
    return grid
