"""Recognising a report that has no record of its files, as those of 0.3.0 and before have none.

The page names its figures, and holds a copy of each PNG and of each table. A file that differs from its copy has been
edited, and is left to the user.
"""

import base64
import html
import re
from pathlib import Path

_PAGE = re.compile(
    r'<!DOCTYPE html>\n<html lang="en">\n.{0,300}: mcverify report</title>\n<style>\n'
    r'.*<h2 id="methods">Methods</h2>\n((<h3>[^<]*</h3>)?<p>We simulated [^<]* We used mcverify [^<]*</p>\n)+'
    r"</body>\n</html>",
    re.DOTALL,
)
_FIGURE = re.compile(r'base64,([^"]*)">\n<figcaption>[^<]*<code>figures/([\w-]+)\.pdf</code>', re.ASCII)
_TABLE_NAME = re.compile(r"([\w-]+-)?(estimates|tightness|outcomes)_*\.(tex|md)", re.ASCII)
_CAPTIONS = ("Coverage, or the mean, as", "Tightness: the simulated", "Each outcome's mean, as")
_RULES = re.compile(
    r"\\noindent\\begin\{tabular\}\{[lr]+\}|\\(top|mid|bottom)rule|\\end\{tabular\}\\par\\medskip"
    r"|% Needs \\usepackage\{booktabs\}\.|(\| (:--|--:) )+\||"
)


def unrecorded_files(folder: Path) -> tuple[dict[str, bytes], bool]:
    """The content of each file that is surely a report's, and whether that report is of a folder of studies."""
    content = _content(folder / "report.html")
    page = content.decode(errors="replace")
    if not _PAGE.fullmatch(page):
        return {}, False
    found = {"report.html": content}
    for image, name in _FIGURE.findall(page):
        png, pdf = (_content(folder / "figures" / f"{name}.{suffix}") for suffix in ("png", "pdf"))
        if base64.b64encode(png).decode() == image:
            found[f"figures/{name}.png"] = png
        if b"Matplotlib pdf backend" in pdf and b"Date" not in pdf[pdf.rfind(b"/Creator") :]:  # any other is dated
            found[f"figures/{name}.pdf"] = pdf
    is_cut = "rows; tables/ has all" in page
    cells = {_gist(html.unescape(re.sub("</?sup>", "", cell)), is_cut) for cell in re.split("<t[hd][^>]*>|</tr>", page)}
    for path in folder.glob("tables/*"):
        if _TABLE_NAME.fullmatch(path.name) and _is_copied(table := _content(path), cells, is_cut):
            found[f"tables/{path.name}"] = table
    return found, "<h3>" in page


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes() if path.is_file() else b""
    except OSError:
        return b""


def _gist(cell: str, is_cut: bool) -> str:
    """What a cell has in common in HTML, LaTeX and Markdown. A page with only some rows lacks some numbers."""
    return re.sub(r"[^A-Za-z]" if is_cut else r"[^A-Za-z0-9]", "", cell)


def _is_copied(table: bytes, cells: set[str], is_cut: bool) -> bool:
    lines = table.decode(errors="replace").splitlines()
    rows = [line for line in lines if not line.removeprefix("% ").startswith(_CAPTIONS)]
    if len(rows) != len(lines) - 1:
        return False
    for row in rows:
        if not _RULES.fullmatch(row):
            text = re.sub(r"\\(rlap|textsuperscript|dag|dots)\b", "", row)
            is_row = row.endswith((" \\\\", " |"))
            if not is_row or not {_gist(cell, is_cut) for cell in re.split(r" & | \| ", text)} <= cells | {""}:
                return False
    return True
