"""The look of the figures: one journal column wide, in Okabe and Ito's colour-blind-safe palette."""

import textwrap
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.transforms import ScaledTranslation

from mcverify.util import formatting

WIDTH, HEIGHT = 3.5, 2.7  # inches
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "os^Dv<>"  # so that colour is never the only difference
GREY = "#666666"
RC: Any = {
    "font.size": 8, "axes.titlesize": 8, "axes.labelsize": 8, "xtick.labelsize": 7, "ytick.labelsize": 7,
    "legend.fontsize": 7, "legend.frameon": False, "axes.spines.top": False, "axes.spines.right": False,
    "lines.linewidth": 1.1, "lines.markersize": 3.5, "pdf.fonttype": 42, "savefig.dpi": 300, "text.usetex": False,
    "axes.formatter.useoffset": False,
}  # fmt: skip


def words(content: object, width: int = 52) -> str:
    """Users' text, wrapped, with nothing left that Matplotlib would read as mathematics."""
    unbroken = formatting.printable(content).replace(" = ", "\0=\0")  # a setting's name stays with its value
    lines = textwrap.wrap(unbroken, width, max_lines=3, placeholder=" …")
    return "\n".join(lines).replace("\0", " ").replace("$", r"\$")


def look(position: int) -> dict[str, Any]:
    return {"color": COLOURS[position % len(COLOURS)], "marker": MARKERS[position % len(MARKERS)]}


def annotate(ax: Axes, title: str, x: str, y: str) -> None:
    ax.set_title(words(title, 44), loc="right" if ax.yaxis_inverted() else "left")  # clear of long labels
    ax.set(xlabel=words(x), ylabel=words(y, 36))


def legend(ax: Axes, entries: list[tuple[Any, str]]) -> None:
    """Below the axes, where it hides nothing."""
    if entries:
        handles, labels = zip(*entries, strict=True)
        columns = 2 if max(map(len, labels)) <= 22 else 1
        below = ScaledTranslation(0, -0.42, ax.figure.dpi_scale_trans)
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
    if decades < 0.7:
        axis.set_major_locator(ticker.MaxNLocator(5))
    else:
        axis.set_major_locator(
            ticker.LogLocator(subs=(1, 2, 5) if decades < 2 else (1,), numticks=7 if decades >= 2 else 12)
        )
    axis.set_major_formatter(ticker.FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_locator(ticker.NullLocator())
    return True


def error_bars(centre: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    return np.nan_to_num(np.clip([centre - lower, upper - centre], 0, None))
