"""What the terminal shows, as HTML with real tables."""

import html
import itertools
from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

# Colours that can be read on a light page and on a dark one.
_STYLES = {
    "bold": "font-weight:600", "dim": "opacity:.7", "red": "color:#d55e00", "green": "color:#009e73",
    "yellow": "color:#b58900", "cyan": "font-style:italic",
}  # fmt: skip


def as_html(content: RenderableType) -> str:
    """A table without a header continues the one before it, and the line above it becomes a heading inside."""
    parts = list(_flattened(content))
    pieces = []
    for part, following in itertools.zip_longest(parts, parts[1:]):
        if isinstance(part, Table):
            if part.show_header:
                header = (_cell("th", column.header, column.justify) for column in part.columns)
                pieces.append(f"<table><thead><tr>{''.join(header)}</tr></thead><tbody>")
            cells = ([_cell("td", cell, column.justify) for cell in column.cells] for column in part.columns)
            pieces += [f"<tr>{''.join(row)}</tr>" for row in zip(*cells, strict=True)]
        elif isinstance(following, Table) and not following.show_header:
            pieces.append(f'<tr><th colspan="{len(following.columns)}" style="text-align:left">{_text(part)}</th></tr>')
        else:
            pieces.append(f"<div>{_text(part)}</div>")
    # MathJax would otherwise set users' text between dollar signs.
    return '<div class="tex2jax_ignore mathjax_ignore">' + "\n".join(_closed(pieces)) + "</div>"


def _closed(pieces: list[str]) -> Iterator[str]:
    for piece, following in itertools.zip_longest(pieces, pieces[1:], fillvalue=""):
        is_last_row = not piece.startswith("<div>") and not following.startswith("<tr>")
        yield f"{piece}</tbody></table>" if is_last_row else piece


def _flattened(content: RenderableType) -> Iterator[RenderableType]:
    if isinstance(content, Group):
        for part in content.renderables:
            yield from _flattened(part)
    elif isinstance(content, Padding):
        yield from _flattened(content.renderable)
    elif str(content):
        yield content


def _cell(tag: str, content: RenderableType, justify: str) -> str:
    return f'<{tag} style="text-align:{justify}">{_text(content)}</{tag}>'


def _text(content: RenderableType) -> str:
    words = str(content.style).split() if isinstance(content, Text) else []
    style, text = ";".join(_STYLES[word] for word in words if word in _STYLES), html.escape(str(content))
    return f'<span style="{style}">{text}</span>' if style else text
