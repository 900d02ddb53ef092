"""What the terminal shows, as HTML with real tables."""

import html
from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from mcverify.results.terminal.text import Listing

# Colours that can be read on a light page and on a dark one.
_STYLES = {
    "bold": "font-weight:600", "dim": "opacity:.7", "red": "color:#d55e00", "green": "color:#009e73",
    "yellow": "color:#b58900", "cyan": "font-style:italic",
}  # fmt: skip


def as_html(content: RenderableType) -> str:
    # MathJax would otherwise set users' text between dollar signs.
    return '<div class="tex2jax_ignore mathjax_ignore">' + "\n".join(_elements(content)) + "</div>"


def _elements(content: RenderableType) -> Iterator[str]:
    if isinstance(content, Group):
        for part in content.renderables:
            yield from _elements(part)
    elif isinstance(content, Listing):
        yield f"<table><thead>{_row(content, 'th', content.header)}</thead><tbody>"
        for heading, rows in content.groups():
            if heading:
                yield f'<tr><th colspan="{len(content.header)}" style="text-align:left">{_text(heading)}</th></tr>'
            yield from (_row(content, "td", row) for row in rows)
        yield "</tbody></table>"
    elif str(content):
        yield f"<div>{_text(content)}</div>"


def _row(listing: Listing, tag: str, cells: list[Text]) -> str:
    sides = ("right" if j in listing.numeric else "left" for j in range(len(cells)))
    elements = (f'<{tag} style="text-align:{side}">{_text(c)}</{tag}>' for side, c in zip(sides, cells, strict=True))
    return f"<tr>{''.join(elements)}</tr>"


def _text(content: RenderableType) -> str:
    words = str(content.style).split() if isinstance(content, Text) else []
    style, text = ";".join(_STYLES[word] for word in words if word in _STYLES), html.escape(str(content))
    return f'<span style="{style}">{text}</span>' if style else text
