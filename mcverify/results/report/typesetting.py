"""A grid as LaTeX or Markdown, in which users' text stays text."""

import functools
import html
import re
import unicodedata

from mcverify.results.report import mathematics
from mcverify.results.terminal.grids import Entry, Grid
from mcverify.util import formatting

_PAGE_ROWS, _PAGE_CHARACTERS, _SMALL_CHARACTERS = 40, 68, 86
_LATEX = {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": "$<$", ">": "$>$",
    "|": "$|$", "…": r"\dots{}", "–": "--", "−": "$-$", "†": r"\dag{}", "‡": r"\ddag{}", "≤": r"$\le$",
    "≥": r"$\ge$", "×": r"$\times$", "²": "$^2$", "µ": r"$\mu$", "±": r"$\pm$", "°": r"$^\circ$",
    "ß": r"\ss{}", "æ": r"\ae{}", "œ": r"\oe{}", "ł": r"\l{}",
    '"': "''", **{character: f"\\{character}" for character in "&%$#_{}"},
}  # fmt: skip


def markdown(grid: Grid) -> str:
    header = list(grid.header)
    for name, (first, *_) in grid.sets() if grid.spans else []:
        header[first] = f"{name}: {header[first]}"
    lines = [
        [_markdown_text(name) for name in [*grid.settings, *header]],
        [":--"] * len(grid.settings) + ["--:"] * len(grid.header),
    ]
    for settings, entries in grid.rows:
        values = [f"{value} {mark}".strip() for value, mark in entries]
        lines.append([_markdown_text(cell) for cell in (*settings, *values)])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) + f"\n{_markdown_text(grid.caption)}\n"


def _markdown_text(words: str) -> str:
    words = html.escape(formatting.printable(words).replace("\n", " "), quote=False)
    words = words.replace("&lt; ", "< ").replace("&gt; ", "> ")  # before a space, neither can be part of a tag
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
        mathematics.for_latex(part)
        if is_formula
        else "".join(map(_latex_character, formatting.printable(part).replace("\n", " ")))
        for part, is_formula in mathematics.pieces(words)
    ]
    return "{" + "".join(parts) + "}"


def _power_of_ten(number: re.Match[str]) -> str:
    factor = "" if number[1] == "1" else rf"{number[1]}\times"
    return f"${factor}10^{{{'' if number[2] == '+' else '-'}{number[3]}}}$"


def _latex_entry(entry: Entry) -> str:
    value = "".join(map(_latex_character, formatting.printable(entry.value).replace("-", "−")))
    value = re.sub(r"(?<![\w.])(\d[\d.]*)e(\$-\$|\+)0*(\d+)", _power_of_ten, value)
    return value + (rf"\rlap{{\textsuperscript{_latex_text(entry.mark)}}}" if entry.mark else "")


def _printed_length(words: str) -> int:
    return len(re.sub(r"\\[A-Za-z]+", "x", words))


def _pieces(grid: Grid, names: list[str], page: int) -> list[list[tuple[str, list[int]]]]:
    """The sets of columns, as many in each piece as fit a page of this many characters."""
    rows = ([*settings, *(entry.value for entry in entries)] for settings, entries in grid.rows)
    widths = [max([_printed_length(name), *map(len, cells)]) + 2 for name, *cells in zip(names, *rows, strict=True)]
    used, widths = sum(widths[: len(grid.settings)]), widths[len(grid.settings) :]
    pieces: list[list[tuple[str, list[int]]]] = []
    room = 0
    for name, columns in grid.sets():
        width = max(sum(widths[j] for j in columns), _printed_length(grid.labels.get(name, name)) + 2)
        if width > room:
            pieces.append([])
            room = page - used
        pieces[-1].append((name, columns))
        room -= width
    return pieces


def _latex_spans(grid: Grid, sets: list[tuple[str, list[int]]]) -> list[str]:
    cells, rules, first = [""] * len(grid.settings), "", len(grid.settings) + 1
    for name, columns in sets:
        cells.append(rf"\multicolumn{{{len(columns)}}}{{c}}{_latex_text(grid.labels.get(name, name))}")
        rules += rf"\cmidrule(lr){{{first}-{first + len(columns) - 1}}}"
        first += len(columns)
    return [" & ".join(cells) + r" \\", rules]


def _in_panels(grid: Grid) -> tuple[Grid, list[str]]:
    """The grid, and each row's heading. Headings take the place of a column, which leaves room for the others."""
    if not grid.has_panels or len(grid.settings) < 2:
        return grid, [""] * len(grid.rows)
    order = list(dict.fromkeys(labels[-1] for labels, _ in grid.rows))
    rows = sorted(grid.rows, key=lambda row: order.index(row[0][-1]))
    rest = grid._replace(settings=grid.settings[:-1], rows=[(labels[:-1], entries) for labels, entries in rows])
    return rest, [labels[-1] for labels, _ in rows]


def _latex_rows(rows: list[tuple[str, list[str]]]) -> list[str]:
    lines, last = [], ""
    for heading, cells in rows:
        if heading != last:
            lines.append(rf"\addlinespace\multicolumn{{{len(cells)}}}{{l}}{{\emph{_latex_text(heading)}}} \\")
        lines.append(" & ".join(cells) + r" \\")
        last = heading
    return lines


def latex(grid: Grid) -> str:
    """To be \\input in a document that loads booktabs. A large table is set in small type, or comes in pieces."""
    grid, headings = _in_panels(grid)
    settings = [grid.labels.get(name, name) for name in grid.settings]
    header = list(grid.header) if grid.spans else [grid.labels.get(name, name) for name in grid.header]
    pieces, compact = (_pieces(grid, settings + header, page) for page in (_PAGE_CHARACTERS, _SMALL_CHARACTERS))
    is_small, lines = len(compact) < len(pieces), []
    for sets in compact if is_small else pieces:
        columns = [j for _, own in sets for j in own]
        top = [rf"\noindent\begin{{tabular}}{{{'l' * len(settings)}{'r' * len(columns)}}}", r"\toprule"]
        top += _latex_spans(grid, sets) if grid.spans else []
        top += [" & ".join(map(_latex_text, settings + [header[j] for j in columns])) + r" \\", r"\midrule"]
        rows = [
            (heading, [*map(_latex_text, labels), *(_latex_entry(entries[j]) for j in columns)])
            for heading, (labels, entries) in zip(headings, grid.rows, strict=True)
        ]
        step = _PAGE_ROWS // 2 if any(headings) else _PAGE_ROWS
        for start in range(0, len(rows), step):
            lines += [*top, *_latex_rows(rows[start : start + step]), r"\bottomrule", r"\end{tabular}\par\medskip"]
    if is_small:
        lines = [r"\begingroup\footnotesize\setlength{\tabcolsep}{4pt}", *lines, r"\endgroup"]
    body = "\n".join(lines)
    packages = "booktabs,amsmath,amssymb" if mathematics.AMS_COMMANDS.search(body) else "booktabs"
    return f"% {_latex_text(grid.caption)[1:-1]}\n% Needs \\usepackage{{{packages}}}.\n{body}\n"
