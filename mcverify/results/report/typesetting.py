"""A grid as LaTeX or Markdown, in which users' text stays text."""

import functools
import html
import re
import unicodedata

from mcverify.results.report import mathematics
from mcverify.results.terminal.grids import Entry, Grid
from mcverify.util import formatting

_PAGE_ROWS, _PAGE_CHARACTERS = 40, 72
_LATEX = {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": "$<$", ">": "$>$",
    "|": "$|$", "…": r"\dots{}", "–": "--", "−": "$-$", "†": r"\dag{}", "‡": r"\ddag{}", "≤": r"$\le$",
    "≥": r"$\ge$", "×": r"$\times$", "²": "$^2$", '"': "''", **{character: f"\\{character}" for character in "&%$#_{}"},
}  # fmt: skip


def markdown(grid: Grid) -> str:
    lines = [
        [_markdown_text(name) for name in grid.settings + grid.header],
        [":--"] * len(grid.settings) + ["--:"] * len(grid.header),
    ]
    for settings, entries in grid.rows:
        values = [f"{value} {mark}".strip() for value, mark in entries]
        lines.append([*map(_markdown_text, settings), *values])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) + f"\n{_markdown_text(grid.caption)}\n"


def _markdown_text(words: str) -> str:
    words = html.escape(formatting.printable(words).replace("\n", " "), quote=False)
    return re.sub(r"[\\`*\[\]|~$!]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", words)


def _latex_character(character: str) -> str:
    if character in _LATEX or character.isascii():
        return _LATEX.get(character, character)
    name = unicodedata.name(character, "").lower().replace("lamda", "lambda")
    if name.startswith("greek small letter") and name.split()[-1] in mathematics.GREEK:
        return f"$\\{name.split()[-1]}$"
    is_accented = name.startswith("latin") and ord(character) < 256 and " with " in name
    return character if is_accented else f"[U+{ord(character):04X}]"  # pdfLaTeX stops at a character that it lacks


@functools.lru_cache(maxsize=4096)
def _latex_text(words: str) -> str:
    """In braces, so that a leading [ or * is not taken as an argument of the row before."""
    parts = [
        f"${part}$" if is_formula else "".join(map(_latex_character, formatting.printable(part).replace("\n", " ")))
        for part, is_formula in mathematics.pieces(words)
    ]
    return "{" + "".join(parts) + "}"


def _latex_entry(entry: Entry) -> str:
    value = "".join(map(_latex_character, entry.value.replace("-", "−")))
    return value + (rf"\rlap{{\textsuperscript{_latex_text(entry.mark)}}}" if entry.mark else "")


def _printed_length(words: str) -> int:
    return len(re.sub(r"\\[A-Za-z]+", "x", words))


def _column_groups(grid: Grid) -> list[list[int]]:
    """As many columns in each as fit a page."""
    used = sum(
        max(_printed_length(name), *(len(settings[j]) for settings, _ in grid.rows)) + 2
        for j, name in enumerate(grid.settings)
    )
    groups: list[list[int]] = []
    room = 0
    for j, name in enumerate(grid.header):
        width = max(_printed_length(name), *(len(entries[j].value) for _, entries in grid.rows)) + 2
        if width > room:
            groups.append([])
            room = _PAGE_CHARACTERS - used
        groups[-1].append(j)
        room -= width
    return groups


def latex(grid: Grid) -> str:
    """To be \\input in a document that loads booktabs. A table too large for a page comes in pieces."""
    lines = []
    for group in _column_groups(grid):
        header = " & ".join(map(_latex_text, grid.settings + [grid.header[j] for j in group]))
        for start in range(0, len(grid.rows), _PAGE_ROWS):
            lines += [rf"\noindent\begin{{tabular}}{{{'l' * len(grid.settings)}{'r' * len(group)}}}", r"\toprule"]
            lines += [rf"{header} \\", r"\midrule"]
            for settings, entries in grid.rows[start : start + _PAGE_ROWS]:
                cells = [*map(_latex_text, settings), *(_latex_entry(entries[j]) for j in group)]
                lines.append(" & ".join(cells) + r" \\")
            lines += [r"\bottomrule", r"\end{tabular}\par\medskip"]
    body = "\n".join(lines)
    packages = "booktabs,amsmath,amssymb" if mathematics.AMS_COMMANDS.search(body) else "booktabs"
    return f"% {_latex_text(grid.caption)[1:-1]}\n% Needs \\usepackage{{{packages}}}.\n{body}\n"
