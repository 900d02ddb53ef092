"""The figures of studies that compare methods: lollipop, nested loop, power and zip."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc
from matplotlib.axes import Axes

from mcverify.errors import InputError, unknown
from mcverify.evidence.measure_table import Reading
from mcverify.evidence.measures import Estimates, limits_of
from mcverify.results.report import drawing, quantities, style
from mcverify.results.report.quantities import CENTRE, LOWER, TARGET, UPPER, Names, Quantity
from mcverify.results.report.view import METHOD, View, as_number, column, grouped
from mcverify.results.terminal.entries import is_rate

_LOOP_HEIGHT = 0.16  # of each parameter's steps, where the data have 1
_MOST_INTERVALS = 500  # in a panel of a zip plot
_STRAYS = 0.01  # of the limits at each side, which may lie outside a zip plot


def _of_numbers(view: View, quantity: Quantity) -> Quantity:
    if view.is_array(quantity.rows):
        raise InputError("this figure needs one number for each cell: choose a position of the array with index=")
    return quantity


def lollipop(
    view: View, ax: Axes, measure: str | None = None, outcome: Names = None, reference: str | None = None
) -> str:
    quantity = quantities.chosen(view, outcome, measure, reference)
    drawing.draw_list(view, ax, quantity, has_stems=True)
    return quantity.caption.replace("Intervals reach", "Parentheses are")


def power(view: View, ax: Axes, x: str | None = None, outcome: Names = None) -> str:
    if outcome is None and not view.methods:
        outcome = next((name for name in view.outcomes if is_rate(view.result, view.first_cell, name)), None)
        if outcome is None:
            raise InputError("power needs a comparison of methods, or an outcome that is true when a test rejects")
    quantity = quantities.chosen(view, outcome, "power" if outcome is None else None, None)._replace(axis="power")
    x = view.sweep(x, quantity.rows) if x or view.is_array(quantity.rows) else steepest(view, quantity)
    if x is None:
        drawing.draw_list(view, ax, quantity, has_stems=True)
        return quantity.caption
    style.legend(ax, drawing.draw_curves(view, ax, quantity, x)[0])
    style.logarithmic(ax, "x", column(quantity.rows, x), at_least=12)
    ax.set_ylim(-0.02, 1.02)
    return quantity.caption


def steepest(view: View, quantity: Quantity) -> str | None:
    """The numeric parameter along which the curves rise or fall the most."""

    def rise(x: str) -> float:
        curves = [column(curve.rows, CENTRE) for curve in drawing.curves_of(view, quantity.rows, x)]
        return float(np.mean([np.ptp(ys[np.isfinite(ys)]) for ys in curves if np.isfinite(ys).any()] or [0.0]))

    return max(view.axes, key=rise, default=None)


def nested_loop(
    view: View,
    ax: Axes,
    measure: str | None = None,
    outcome: Names = None,
    reference: str | None = None,
    order: Sequence[str] = (),
) -> str:
    """Every cell along one axis, in the order of nested loops over the parameters (Rücker and Schwarzer, 2014)."""
    quantity = _of_numbers(view, quantities.chosen(view, outcome, measure, reference))
    if strange := [name for name in quantities.listed(order) if name not in view.varying]:
        raise unknown("varying parameter", strange[0], view.varying)
    names = list(dict.fromkeys([*quantities.listed(order), *view.varying]))
    if not names:
        raise InputError('a nested loop needs a parameter that varies: one cell is drawn by plot("lollipop")')
    levels = [_levels(view, name) for name in names]
    codes = {
        cell: tuple(list(found).index(repr(row[name])) for name, found in zip(names, levels, strict=True))
        for cell, row in view.cells.items()
    }
    is_dense = math.prod(map(len, levels)) <= 2 * len(codes)  # then the cells that are absent leave gaps
    slots = (
        list(itertools.product(*(range(len(found)) for found in levels))) if is_dense else sorted(set(codes.values()))
    )
    slot_of, edges = {code: slot for slot, code in enumerate(slots)}, np.arange(len(slots) + 1)
    rows = [row | {METHOD: name} for row, name in zip(quantity.rows, drawing.series_of(quantity.rows), strict=True)]
    keys = []
    for position, (name, own) in enumerate(grouped(rows, METHOD).items()):
        values = np.full((3, len(slots)), np.nan)
        values[:, [slot_of[codes[row["cell"]]] for row in own]] = [column(own, key) for key in (CENTRE, LOWER, UPPER)]
        (centre, lower, upper), xs, look = values.repeat(2, axis=1), edges.repeat(2)[1:-1], style.look(position)
        ax.fill_between(xs, lower, upper, color=look["color"], alpha=0.2, linewidth=0)
        ax.plot(xs, centre, color=look["color"], linewidth=0.8)
        ax.plot(edges[:-1] + 0.5, values[0], linestyle="", markersize=2, markevery=1 + len(slots) // 40, **look)
        keys.append((style.key(**look), drawing.legend_name(name, own)))
    if (target := as_number(rows[0][TARGET])) is not None:
        line = ax.axhline(target, color=style.GREY, linestyle="--", linewidth=0.7, zorder=1)
        keys += [(line, quantity.target)] if quantity.target else []
    _draw_loops(
        ax, np.array(slots), [f"{view.title(n)}: {_listed(found)}" for n, found in zip(names, levels, strict=True)]
    )
    drawing.annotate(view, ax, quantity, f"{len(codes):,} settings", quantity.axis)
    style.legend(ax, keys, drop=0.24)
    gaps = " A gap is a setting that was not run." if len(slots) > len(codes) else ""
    return f"{quantity.caption} The steps below show each parameter's value, rising in the order of its list.{gaps}"


def _levels(view: View, name: str) -> dict[str, str]:
    """A parameter's values in order, each as its repr and as it is shown."""
    rows = list(view.cells.values())
    if name in view.axes:
        rows.sort(key=lambda row: as_number(row[name]) or 0.0)
    return {repr(row[name]): view.labels.value(row, name) for row in rows}


def _listed(levels: dict[str, str]) -> str:
    shown = list(levels.values())
    return ", ".join(shown if len(shown) <= 6 else [*shown[:2], "…", shown[-1]])


def _draw_loops(ax: Axes, slots: np.ndarray, labels: list[str]) -> None:
    """Below the data, a staircase for each parameter."""
    low, high = ax.get_ylim()
    ticks, band = [tick for tick in ax.get_yticks() if low <= tick <= high], _LOOP_HEIGHT * (high - low)
    for depth, (codes, label) in enumerate(zip(slots.T, labels, strict=True), 1):
        foot = low - depth * band
        steps = foot + 0.35 * band * codes / max(codes.max(), 1)
        ax.stairs(steps, np.arange(len(codes) + 1), baseline=None, color=style.GREY, linewidth=0.6)
        ax.text(0.01 * len(codes), foot + 0.42 * band, style.words(label, 60, lines=1), fontsize=6, va="bottom")
    ax.set(xlim=(0, len(slots)), ylim=(low - (len(labels) + 0.1) * band, high), xticks=[], yticks=ticks)
    ax.spines["left"].set_bounds(low, high)
    ax.spines["bottom"].set_visible(False)


def zip_plot(view: View, ax: Axes) -> str:
    """Each method's intervals in one cell, with those that come nearest to missing the truth at the top."""
    if not view.methods:
        raise InputError("a zip plot needs a comparison of methods")
    cell, level = view.first_cell, Reading.of(view.result.measures()).level
    table, ranked = view.result.estimates(cell), {}
    for method in view.methods:
        own = table.filter(pc.equal(table["method"], method))
        found = _ranked(Estimates(*(own[name].to_numpy() for name in Estimates._fields)), level)
        if found.size:
            ranked[method] = found
    if not ranked:
        raise InputError("a zip plot needs intervals, and no method gave limits or a standard error")
    ends = np.hstack(list(ranked.values()))
    low, high = np.quantile(np.append(ends[np.isfinite(ends)], 0.0), [_STRAYS / 2, 1 - _STRAYS / 2])
    margin = 0.05 * (high - low) or 1.0
    reach = min(low, 0) - margin, max(high, 0) + margin
    for position, (method, limits) in enumerate(ranked.items()):
        panel = ax.inset_axes((position / len(ranked), 0, 0.93 / len(ranked), 0.86))
        _draw_zip(panel, method, limits, reach, level)
        panel.tick_params(labelleft=position == 0)
        if position == 0:
            panel.set_ylabel("centile of |z|")
    ax.set(xticks=[], yticks=[], frame_on=False)
    style.annotate(ax, view.setting(cell, view.telling), "", "")
    ax.set_xlabel("interval − truth", labelpad=18)
    colours = {"covers": style.COLOURS[5], "misses": style.COLOURS[1]}
    keys = [(style.key(color=colour, linewidth=3), name) for name, colour in colours.items()]
    style.legend(ax, [*keys, (style.key(linestyle="--", color="black"), "nominal")], columns=3)
    return (
        "Each method's intervals, ranked by the error over the interval's reach on that side. With the nominal "
        f"coverage, the colour changes at the dashed line. Up to {_MOST_INTERVALS} evenly spaced ranks are drawn."
    )


def _ranked(estimates: Estimates, level: float) -> np.ndarray:
    """The lower and the upper limits less the truth, in order of how near they come to missing it."""
    lower, upper = limits_of(estimates, level) - np.asarray(estimates.truth)
    with np.errstate(all="ignore"):
        error = np.where(np.isnan(estimates.estimate), (lower + upper) / 2, estimates.estimate - estimates.truth)
        nearness = np.abs(error / (error - np.where(error > 0, lower, upper)))
    order = np.lexsort((np.nan_to_num(nearness), (lower > 0) | (upper < 0)))
    return np.array([lower, upper])[:, order[~np.isnan(lower[order])]]


def _draw_zip(ax: Axes, method: str, limits: np.ndarray, reach: tuple[float, float], level: float) -> None:
    size = limits.shape[1]
    misses = (limits[0] > 0) | (limits[1] < 0)
    count = min(size, _MOST_INTERVALS)
    centiles = (np.arange(count) + 0.5) / count
    shown = (centiles * size).astype(int)
    lower, upper = np.clip(limits[:, shown], *reach)
    colours = np.where(misses[shown], style.COLOURS[1], style.COLOURS[5])
    ax.hlines(100 * centiles, lower, upper, colors=list(colours), linewidth=min(2, 150 / count), rasterized=True)
    ax.axvline(0, color="black", linewidth=0.5)
    ax.axhline(100 * level, color="black", linestyle="--", linewidth=0.6)
    ax.set(xlim=reach, ylim=(0, 100))
    ax.locator_params(axis="x", nbins=3)
    coverage = "> 99.9%" if 0 < misses.mean() < 0.001 else f"{1 - misses.mean():.1%}"
    ax.set_title(f"{style.words(method, 16, lines=1)}\n{coverage} cover", fontsize=7, pad=3)
