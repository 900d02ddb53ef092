"""The two ways to draw a quantity: as curves along an axis, and as a list of points with their intervals."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from mcverify.results.report import style
from mcverify.results.report.quantities import CENTRE, LOWER, SERIES, TARGET, UPPER, Quantity, is_apparent
from mcverify.results.report.style import Key
from mcverify.results.report.view import INDEX, METHOD, Row, View, column, grouped

MOST_CURVES = len(style.COLOURS)
MOST_LABELS = 30
SETTING_LINES = ("-", ":", "-.", (0, (5, 1, 1, 1, 1, 1)))
_VIOLATIONS = {"violated": "x", "appears_violated": "+"}


class Curve(NamedTuple):
    series: str  # the claim or outcome, and the method
    setting: str  # the other coordinates
    rows: list[Row]


def series_of(rows: list[Row]) -> list[str]:
    """For each row, its claim or outcome and its method, as far as they differ among these rows."""
    keys = [key for key in (SERIES, METHOD) if len({row[key] for row in rows}) > 1]
    return [", ".join(row[key] for key in keys) for row in rows]


def settings_of(view: View, rows: list[Row], x: str | None) -> list[str]:
    """For each row, the parameters and the position that differ among these rows, other than x."""
    names = [name for name in (view.varying if x else view.telling) if name != x]
    cells = dict.fromkeys(row["cell"] for row in rows)
    names = [name for name in names if len({repr(view.cells[cell][name]) for cell in cells}) > 1]
    labels = {cell: view.setting(cell, names) for cell in cells}
    if x == INDEX or len({row[INDEX] for row in rows}) == 1:
        return [labels[row["cell"]] for row in rows]
    return [", ".join(filter(None, (labels[row["cell"]], view.position(row)))) for row in rows]


def curves_of(view: View, rows: list[Row], x: str) -> list[Curve]:
    members = defaultdict(list)
    for row, *key in zip(rows, series_of(rows), settings_of(view, rows, x), strict=True):
        members[tuple(key)].append(row)
    return [
        Curve(series, setting, [own[j] for j in np.argsort(column(own, x), kind="stable")])
        for (series, setting), own in members.items()
    ]


def legend_name(name: str, rows: list[Row]) -> str:
    is_blank = all(row[CENTRE] is None and row[UPPER] is None for row in rows)
    return f"{name or 'simulated'}{' (no estimate)' if is_blank else ''}"


def annotate(view: View, ax: Axes, quantity: Quantity, x: str, y: str) -> None:
    style.annotate(ax, ": ".join(filter(None, (quantity.title, view.shared(quantity.rows)))), x, y)


def draw_curves(view: View, ax: Axes, quantity: Quantity, x: str) -> tuple[list[Key], list[list[Row]]]:
    """Returns the legend, and the rows of each of its first entries that stands for one curve or one cloud."""
    rows = quantity.rows
    curves = curves_of(view, rows, x)
    series = list(dict.fromkeys(curve.series for curve in curves))
    settings = list(dict.fromkeys(curve.setting for curve in curves))
    xs = column(rows, x)
    has_one_target = len({(row[x], row[TARGET]) for row in rows if row[TARGET] is not None}) <= len(set(xs))
    keys: list[Key] = []
    if len(curves) <= MOST_CURVES and 1 in (len(series), len(settings)):
        members = [curve.rows for curve in curves]
        for position, curve in enumerate(curves):
            line = _draw_curve(ax, curve.rows, x, style.look(position), quantity.is_failure, among=len(curves))
            keys.append((line, legend_name(curve.series or curve.setting, curve.rows)))
    elif len(series) > 1 and len(curves) <= MOST_LABELS * MOST_CURVES:
        keys, members = _draw_crossed(ax, curves, x, quantity.is_failure), []
    else:
        keys, members = [(_draw_cloud(ax, quantity, x), f"{len(curves):,} curves")], [rows]
    if has_one_target:
        line_rows = sorted({row[x]: row for row in rows if row[TARGET] is not None}.values(), key=lambda row: row[x])
        _draw_target(ax, line_rows, x, style.GREY)
    elif len(members) == len(curves):
        for position, curve in enumerate(curves):
            _draw_target(ax, curve.rows, x, style.look(position)["color"])
    else:
        ax.plot(xs, column(rows, TARGET), "_", color=style.GREY, rasterized=True)
    if quantity.target and np.isfinite(column(rows, TARGET)).any():
        keys.append((style.key(linestyle="--"), quantity.target))
    keys += _mark_verdicts(ax, xs, _heights(rows, quantity.is_failure), rows)
    if x == INDEX:
        ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    annotate(view, ax, quantity, view.title(view.axis_of(rows[0]) if x == INDEX else x), quantity.axis)
    return keys + _finish_values(ax, "y", quantity), members


def _draw_target(ax: Axes, rows: list[Row], x: str, colour: str) -> None:
    marker = "_" if len(rows) == 1 else ""
    ax.plot(column(rows, x), column(rows, TARGET), "--", marker=marker, color=colour, linewidth=0.9, zorder=2.5)


def _heights(rows: list[Row], is_failure: bool) -> np.ndarray:
    """Where each row's mark is. With no failure seen, that is at the upper limit."""
    centres = column(rows, CENTRE)
    return np.where(np.isnan(centres), column(rows, UPPER), centres) if is_failure else centres


def _ends(rows: list[Row]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return column(rows, CENTRE), column(rows, LOWER), column(rows, UPPER)


def _draw_curve(ax: Axes, rows: list[Row], x: str, look: style.Look, is_failure: bool, among: int) -> Line2D:
    """`among` curves share the axes, and their bands must not add up to a blot."""
    xs, (centre, lower, upper), colour = column(rows, x), _ends(rows), look["color"]
    is_long = len(rows) > MOST_LABELS
    is_marked = np.arange(len(rows)) % (len(rows) // 10 if is_long else 1) == 0
    is_open = np.array([is_apparent(row) for row in rows])
    if is_long or x == INDEX:
        ends = np.fmin(lower, centre), np.fmax(upper, centre)  # an end at infinity leaves the other side
        ax.fill_between(xs, *ends, color=colour, alpha=0.25 / among**0.6, linewidth=0, rasterized=is_long)
    else:
        ax.errorbar(xs, centre, style.error_bars(centre, lower, upper), fmt="none", ecolor=colour, elinewidth=0.8)
    (line,) = ax.plot(xs, centre, markevery=list(is_marked), linewidth=0.8 if is_long else 1.1, **look)
    if is_open.all():
        line.set_markerfacecolor("white")
    elif is_open.any():
        shown = is_open & is_marked
        ax.plot(xs[shown], centre[shown], **look | style.OPEN, zorder=2.6)[0].set_linestyle("")
    if is_failure and (shown := np.isnan(centre) & is_marked).any():
        ax.plot(xs[shown], upper[shown], color=colour, **style.LIMIT)
    return line


def _draw_crossed(ax: Axes, curves: list[Curve], x: str, is_failure: bool) -> list[Key]:
    """A colour for each series, and a kind of line for each setting if they are few."""
    series = list(dict.fromkeys(curve.series for curve in curves))
    settings = list(dict.fromkeys(curve.setting for curve in curves))
    lines = dict(zip(settings, SETTING_LINES, strict=False)) if 1 < len(settings) <= len(SETTING_LINES) else {}
    for curve in curves:
        look = style.look(series.index(curve.series)) | {"linestyle": lines.get(curve.setting, "-")}
        _draw_curve(ax, curve.rows, x, look, is_failure, among=len(curves)).set(linewidth=0.8, markersize=2.5)
    keys: list[Key] = []
    for position, name in enumerate(series):
        rows = [row for curve in curves if curve.series == name for row in curve.rows]
        keys.append((style.key(**style.look(position)), legend_name(name, rows)))
    return keys + [(style.key(linestyle=line, color="black"), setting) for setting, line in lines.items()]


def _draw_cloud(ax: Axes, quantity: Quantity, x: str) -> Line2D:
    xs, (centre, lower, upper) = column(quantity.rows, x), _ends(quantity.rows)
    ax.vlines(*_merged_bars(xs, lower, upper), color=style.COLOURS[5], linewidth=0.4, rasterized=True)
    if quantity.is_failure:
        ax.plot(xs, np.where(np.isnan(centre), upper, np.nan), color=style.COLOURS[0], rasterized=True, **style.LIMIT)
    is_open = np.array([is_apparent(row) for row in quantity.rows])
    look: style.Look = {"color": style.COLOURS[0], "markersize": 2, "markeredgewidth": 0.5, "rasterized": True}
    ax.plot(xs[is_open], centre[is_open], "o", **look | style.OPEN)
    return ax.plot(xs[~is_open], centre[~is_open], "o", **look)[0]


def _merged_bars(xs: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """The same ink in fewer strokes: intervals that overlap at one x become one."""
    bars: list[list[float]] = []
    for x, low, high in sorted(np.column_stack([xs, lower, upper])[np.isfinite(xs + lower + upper)].tolist()):
        if bars and bars[-1][0] == x and low <= bars[-1][2]:
            bars[-1][2] = max(bars[-1][2], high)
        else:
            bars.append([x, low, high])
    return np.reshape(bars, (-1, 3)).T


def _mark_verdicts(ax: Axes, xs: np.ndarray, ys: np.ndarray, rows: list[Row]) -> list[Key]:
    keys: list[Key] = []
    if any(is_apparent(row) and row[CENTRE] is not None for row in rows):
        keys.append((style.key(marker="o", linestyle="", markerfacecolor="white"), "open: not guaranteed"))
    for verdict, marker in _VIOLATIONS.items():
        chosen = np.flatnonzero(np.array([row.get("verdict") == verdict for row in rows]) & np.isfinite(xs + ys))
        if chosen.size > MOST_LABELS:  # then crosses would hide the curve, and a strip along the top says as much
            look: style.Look = {
                "marker": "|",
                "color": "black" if verdict == "violated" else "#aaaaaa",
                "markersize": 4,
            }
            if ax.yaxis_inverted():
                (marks,) = ax.plot(xs[chosen], ys[chosen], linestyle="", **look)
            else:
                top = np.ones(chosen.size)
                (marks,) = ax.plot(xs[chosen], top, linestyle="", transform=ax.get_xaxis_transform(), **look)
            keys.append((marks, verdict.replace("_", " ")))
        elif chosen.size:
            (marks,) = ax.plot(
                xs[chosen], ys[chosen], marker, color="black", markersize=6, markeredgewidth=0.6, zorder=3
            )
            keys.append((marks, verdict.replace("_", " ")))
    return keys


def _finish_values(ax: Axes, which: str, quantity: Quantity) -> list[Key]:
    """Failure probabilities get a log axis, whose foot stands for 0."""
    if not quantity.is_failure:
        return []
    values = np.concatenate([column(quantity.rows, key) for key in (CENTRE, UPPER, TARGET)])
    values = values[values > 0]
    limits = np.array([values.min() / 3, min(values.max() * 2, 1.2)] if values.size else [1e-3, 1.0])
    style.logarithmic(ax, which, limits)
    ax.set(**{f"{which}lim": limits})
    has_limits = any(row[CENTRE] is None and row[UPPER] is not None for row in quantity.rows)
    look = style.LIMIT if which == "y" else style.LIMIT_TO_THE_LEFT
    return [(style.key(**look), "upper limit; none seen")] if has_limits else []


def draw_list(view: View, ax: Axes, quantity: Quantity, has_stems: bool = False) -> None:
    """A line for each row. The methods of one setting, or the few settings of one claim, stand together in colours."""
    rows = quantity.rows
    series, settings = series_of(rows), settings_of(view, rows, None)
    methods = grouped(rows, METHOD)
    if len(methods) > 1 and len(methods) < len(rows):
        names = series_of([row | {METHOD: ""} for row in rows])
        groups, members = list(map(_joined, names, settings)), [row[METHOD] for row in rows]
    elif len(set(series)) > 1 and 1 < len(set(settings)) <= MOST_CURVES:
        groups, members = series, settings
    else:
        groups, members = list(map(_joined, series, settings)), [""] * len(rows)
    labels, kinds = ({name: j for j, name in enumerate(dict.fromkeys(names))} for names in (groups, members))
    kind_of = np.array([kinds[name] for name in members])
    places = np.array([labels[name] for name in groups]) + 0.8 * ((kind_of + 0.5) / len(kinds) - 0.5)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    keys: list[Key] = []
    for name, position in kinds.items():
        own = np.flatnonzero(kind_of == position)
        look = style.look(position if has_stems or len(kinds) > 1 else 0)
        _draw_points(ax, [rows[j] for j in own], places[own], look, quantity.is_failure, has_stems)
        if name or quantity.target:
            keys.append((style.key(linestyle="", **look), legend_name(name, [rows[j] for j in own])))
    targets = column(rows, TARGET)
    if len(set(targets)) == 1 and np.isfinite(targets[0]):
        line = ax.axvline(targets[0], color=style.GREY, linestyle="--", linewidth=0.9, zorder=1)
    else:
        (line,) = ax.plot(targets, places, "|", color="black", markersize=7, zorder=3)
    if quantity.target and np.isfinite(targets).any():
        keys.append((line, quantity.target))
    keys += _mark_verdicts(ax, _heights(rows, quantity.is_failure), places, rows)
    ax.set_yticks([])
    if len(labels) <= MOST_LABELS:
        ax.set_yticks(range(len(labels)), [style.words(label, 26) for label in labels])
        ax.set_yticks(np.arange(len(labels) - 1) + 0.5, minor=True)
        ax.tick_params(axis="y", which="both", length=0)
        ax.grid(axis="y", which="minor", linewidth=0.3)
    ax.locator_params(axis="x", nbins=5, min_n_ticks=3)
    annotate(view, ax, quantity, quantity.axis, "" if len(labels) <= MOST_LABELS else f"{len(labels):,} settings")
    style.legend(ax, keys + _finish_values(ax, "x", quantity))


def _joined(*parts: str) -> str:
    return ", ".join(filter(None, parts))


def _draw_points(
    ax: Axes, rows: list[Row], places: np.ndarray, look: style.Look, is_failure: bool, has_stems: bool
) -> None:
    (centre, lower, upper), colour = _ends(rows), look["color"]
    if has_stems:
        ax.hlines(places, np.nan_to_num(column(rows, TARGET)), centre, color=colour, linewidth=0.7)
        for end, bracket in ((lower, "$($"), (upper, "$)$")):
            ax.plot(end, places, linestyle="", marker=bracket, color=colour, markersize=5, markeredgewidth=0.1)
    else:
        ax.errorbar(centre, places, xerr=style.error_bars(centre, lower, upper), fmt="none", ecolor=colour)
    is_open = np.array([is_apparent(row) for row in rows])
    ax.plot(centre[~is_open], places[~is_open], linestyle="", zorder=2.5, **look)
    ax.plot(centre[is_open], places[is_open], linestyle="", zorder=2.5, **look | style.OPEN)
    if is_failure:
        ax.plot(np.where(np.isnan(centre), upper, np.nan), places, color=colour, **style.LIMIT_TO_THE_LEFT)
