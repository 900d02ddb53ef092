"""Tables with a row for each cell and a column for each claim or outcome, as LaTeX and Markdown."""

import functools
import html
import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import NamedTuple

from mcverify.results.report.view import Row, View
from mcverify.util import formatting

_MARKS = {"violated": "†", "undecided": "?", "vacuous": "v", "inapplicable": "i"}
_MARKS_NOTE = "† violated; ? undecided; v vacuous; i inapplicable."
_PAGE_ROWS, _PAGE_CHARACTERS = 40, 72
_LATEX = {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": "$<$", ">": "$>$",
    "|": "$|$", "…": r"\dots{}", "–": "--", "−": "$-$", "†": r"\dag{}", "≤": r"$\le$", "≥": r"$\ge$",
    '"': "''", **{character: f"\\{character}" for character in "&%$#_{}"},
}  # fmt: skip
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lamda mu nu xi pi rho sigma tau upsilon phi chi psi omega"
)


class Entry(NamedTuple):
    value: str
    mark: str = ""


class WideTable(NamedTuple):
    name: str
    caption: str
    settings: list[str]  # the first columns
    header: list[str]  # the others
    rows: list[tuple[list[str], list[Entry]]]


def wide_tables(view: View) -> Iterator[WideTable]:
    settings = {
        cell: [formatting.setting(values[name]) for name in view.telling] for cell, values in view.cells.items()
    }
    blank = Entry("")

    def table(name: str, caption: str, groups: dict[str, list[Row]], entry: Callable[[Row], Entry]) -> WideTable:
        entries = [{row["cell"]: entry(row) for row in rows} for rows in groups.values()]
        rows = [(own, [found.get(cell, blank) for found in entries]) for cell, own in settings.items()]
        return WideTable(name, caption, view.telling, list(groups), rows)

    def marked(value: str, row: Row) -> Entry:
        return Entry(value, _MARKS.get(row["verdict"], ""))

    if view.claims:
        caption = f"Coverage, or the mean, as estimate (MCSE). {_MARKS_NOTE}"
        yield table(
            "estimates", caption, view.claims, lambda r: marked(formatting.with_error(r["estimate"], r["mcse"]), r)
        )
        caption = f"Tightness: the simulated quantile, or mean, over the bound. {_MARKS_NOTE}"
        yield table("tightness", caption, view.claims, lambda r: marked(formatting.number(r["tightness"], 3), r))
    caption = "Each outcome's mean, as estimate (MCSE)."
    yield table("outcomes", caption, view.outcomes, lambda r: Entry(formatting.with_error(r["mean"], r["mcse"])))


def markdown(table: WideTable) -> str:
    def escaped(words: str) -> str:
        words = formatting.printable(words).replace("\n", " ")
        return re.sub(r"[\\`*\[\]|~$!]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", html.escape(words, quote=False))

    lines = [
        [*map(escaped, table.settings + table.header)],
        [":--"] * len(table.settings) + ["--:"] * len(table.header),
    ]
    lines += [
        [*map(escaped, settings), *(f"{value} {mark}".strip() for value, mark in entries)]
        for settings, entries in table.rows
    ]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) + f"\n{table.caption}\n"


def _latex_character(character: str) -> str:
    if character in _LATEX or character.isascii():
        return _LATEX.get(character, character)
    name = unicodedata.name(character, "").lower()
    if name.startswith("greek small letter") and name.split()[-1] in _GREEK.split():
        return f"$\\{name.split()[-1].replace('lamda', 'lambda')}$"
    is_accented = name.startswith("latin") and ord(character) < 256 and " with " in name
    return character if is_accented else f"[U+{ord(character):04X}]"  # pdfLaTeX stops at a character that it lacks


@functools.lru_cache(maxsize=4096)
def _latex_text(words: str) -> str:
    """In braces, so that a leading [ or * is not taken as an argument of the row before."""
    return "{" + "".join(map(_latex_character, formatting.printable(words).replace("\n", " "))) + "}"


def _latex_entry(entry: Entry) -> str:
    mark = _latex_text(entry.mark) if entry.mark else ""
    return entry.value.replace("-", "$-$") + (rf"\rlap{{\textsuperscript{mark}}}" if mark else "")


def _column_groups(table: WideTable) -> list[list[int]]:
    """As many columns in each as fit a page."""
    used = sum(max(len(name), *(len(row[0][j]) for row in table.rows)) + 2 for j, name in enumerate(table.settings))
    groups: list[list[int]] = []
    room = 0
    for j, name in enumerate(table.header):
        width = max(len(name), *(len(row[1][j].value) for row in table.rows)) + 2
        if width > room:
            groups.append([])
            room = _PAGE_CHARACTERS - used
        groups[-1].append(j)
        room -= width
    return groups


def latex(table: WideTable) -> str:
    """To be \\input in a document that loads booktabs. A table too large for a page comes in pieces."""
    lines = [f"% {table.caption}".replace("†", "dagger:"), r"% Needs \usepackage{booktabs}."]
    for group in _column_groups(table):
        header = " & ".join(map(_latex_text, table.settings + [table.header[j] for j in group]))
        for start in range(0, len(table.rows), _PAGE_ROWS):
            lines += [rf"\noindent\begin{{tabular}}{{{'l' * len(table.settings)}{'r' * len(group)}}}", r"\toprule"]
            lines += [rf"{header} \\", r"\midrule"]
            for settings, entries in table.rows[start : start + _PAGE_ROWS]:
                lines.append(
                    " & ".join([*map(_latex_text, settings), *(_latex_entry(entries[j]) for j in group)]) + r" \\"
                )
            lines += [r"\bottomrule", r"\end{tabular}\par\medskip"]
    return "\n".join(lines) + "\n"
