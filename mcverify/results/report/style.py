"""The look of the figures: one journal column wide, in Okabe and Ito's colour-blind-safe palette."""

import contextlib
import re
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.container import Container
from matplotlib.lines import Line2D
from matplotlib.transforms import ScaledTranslation

from mcverify.results.report import mathematics
from mcverify.util import formatting

WIDTH, HEIGHT = 3.5, 2.7  # inches
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "os^Dv<>"  # so that colour is never the only difference
GREY = "#666666"
RC: Any = {
    "font.size": 8, "axes.titlesize": 8, "axes.labelsize": 8, "xtick.labelsize": 7, "ytick.labelsize": 7,
    "legend.fontsize": 7, "legend.frameon": False, "axes.spines.top": False, "axes.spines.right": False,
    "lines.linewidth": 1.1, "lines.markersize": 3.5, "pdf.fonttype": 42, "savefig.dpi": 300, "text.usetex": False,
    "axes.formatter.useoffset": False, "legend.title_fontsize": 7,
}  # fmt: skip
Look = dict[str, Any]  # keywords of a line
Key = tuple[Artist | Container, str]  # an entry of a legend
LIMIT: Look = {"marker": r"$\downarrow$", "linestyle": "", "markersize": 6, "markeredgewidth": 0.2}
LIMIT_TO_THE_LEFT: Look = LIMIT | {"marker": r"$\leftarrow$"}
OPEN: Look = {"markerfacecolor": "white"}  # of an estimate whose interval is not guaranteed


@contextlib.contextmanager
def applied() -> Iterator[None]:
    """For drawing and for saving. Matplotlib would warn of each character that its font lacks."""
    with matplotlib.rc_context(RC), warnings.catch_warnings(action="ignore", category=UserWarning):
        yield


def words(content: object, width: int = 52, lines: int = 3) -> str:
    """Users' text, wrapped. Matplotlib reads nothing in it as mathematics but the safe formulas of labels."""
    parts, formulas = [], []
    for part, is_formula in mathematics.pieces(str(content)):
        if is_formula:  # a stand-in that is about as long, and that cannot be in printable text
            formulas.append(part)
            parts.append("\1".ljust(min(len(part) // 3, width // 2), "\2"))
        else:
            parts.append(formatting.printable(part))
    unbroken = "".join(parts).replace(" = ", "\0=\0")  # a setting's name stays with its value
    text = "\n".join(textwrap.wrap(unbroken, width, max_lines=lines, placeholder=" …"))
    text = text.replace("\0", " ").replace("\2", "").replace("$", r"\$")
    return re.sub("\1", lambda _: f"${formulas.pop(0)}$", text)


def look(position: int) -> Look:
    """Past the last colour, the pairs of colour and marker are new ones."""
    turn, place = divmod(position, len(COLOURS))
    return {"color": COLOURS[place], "marker": MARKERS[(place + turn) % len(MARKERS)]}


def key(**line: Any) -> Line2D:
    """A line for a legend alone."""
    line.setdefault("color", GREY)
    return Line2D([], [], **line)


def annotate(ax: Axes, title: str, x: str, y: str) -> None:
    ax.set_title(words(title, 44), loc="right" if ax.yaxis_inverted() else "left")  # clear of long labels
    ax.set(xlabel=words(x), ylabel=words(y, 36))


def legend(ax: Axes, entries: Sequence[Key], columns: int = 0, drop: float = 0.42) -> None:
    """`drop` inches below the axes, where it hides nothing."""
    if entries:
        handles, labels = zip(*entries, strict=True)
        columns = columns or (2 if max(map(len, labels)) <= 24 else 1)
        below = ScaledTranslation(0, -drop, ax.figure.dpi_scale_trans)
        place: dict[str, Any] = {
            "loc": "upper center",
            "bbox_to_anchor": (0.5, 0),
            "bbox_transform": ax.transAxes + below,
        }
        ax.legend(handles, [words(label, 56) for label in labels], ncols=columns, borderaxespad=0, **place)


def logarithmic(ax: Axes, which: str, values: np.ndarray, at_least: float = 1.0) -> bool:
    """Make an axis logarithmic, with plain numbers on it, if the values are positive and span this ratio."""
    values = values[np.isfinite(values)]
    if not values.size or values.min() <= 0 or values.max() < at_least * values.min():
        return False
    ax.set(**{f"{which}scale": "log"})
    axis, decades = getattr(ax, f"{which}axis"), np.log10(values.max() / values.min())
    if decades < 0.7 and which == "x" and 3 <= len(set(values)) <= 5:
        axis.set_major_locator(ticker.FixedLocator(sorted(set(values))))
    elif decades < 0.7:
        axis.set_major_locator(ticker.MaxNLocator(5))
    else:
        axis.set_major_locator(
            ticker.LogLocator(subs=(1, 2, 5) if decades < 2 else (1,), numticks=7 if decades >= 2 else 12)
        )
    if decades >= 2 and (values.min() < 1e-4 or values.max() > 1e6):
        axis.set_major_formatter(ticker.LogFormatterMathtext())
    else:
        axis.set_major_formatter(ticker.FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_locator(ticker.NullLocator())
    return True


def error_bars(centre: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    return np.nan_to_num(np.clip([centre - lower, upper - centre], 0, None))
