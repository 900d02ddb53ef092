"""Figures that compare cells: coverage, the bound against the truth, tightness, and an outcome's mean."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from mcverify.errors import InputError, unknown
from mcverify.evidence.kinds import check_of
from mcverify.results.report import style
from mcverify.results.report.view import Row, View, column
from mcverify.util import formatting

MOST_CURVES = len(style.COLOURS)
MOST_LABELS = 30
_INTERVAL_ERRORS = 1.96
_DASHES = Line2D([], [], color=style.GREY, linestyle="--")


def is_judged(row: Row) -> bool:
    return row["verdict"] not in ("vacuous", "inapplicable")


def _merged_bars(xs: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """The same ink in fewer strokes: intervals that overlap at one x become one."""
    bars: list[list[float]] = []
    for x, low, high in sorted(np.column_stack([xs, lower, upper])[np.isfinite(xs + lower + upper)].tolist()):
        if bars and bars[-1][0] == x and low <= bars[-1][2]:
            bars[-1][2] = max(bars[-1][2], high)
        else:
            bars.append([x, low, high])
    return np.reshape(bars, (-1, 3)).T


def _draw_curves(
    ax: Axes, curves: dict[str, list[Row]], x: str, names: tuple[str, str, str], claimed: str | None
) -> list[Any]:
    """Each curve with its intervals, and what is claimed for it dashed. Too many become one cloud of points."""
    if len(curves) > MOST_CURVES:
        rows = [row for curve in curves.values() for row in curve]
        xs, (centre, lower, upper) = column(rows, x), (column(rows, name) for name in names)
        ax.vlines(*_merged_bars(xs, lower, upper), color=style.COLOURS[5], linewidth=0.4, rasterized=True)
        (points,) = ax.plot(xs, centre, ".", color=style.COLOURS[0], markersize=2, rasterized=True)
        if claimed:
            ax.plot(xs, column(rows, claimed), "_", color=style.GREY, rasterized=True)
        return [(points, f"{len(rows):,} cells")]
    entries = []
    for position, (label, rows) in enumerate(curves.items()):
        xs, (centre, lower, upper), look = column(rows, x), (column(rows, name) for name in names), style.look(position)
        if len(rows) > MOST_LABELS:
            ax.fill_between(xs, lower, upper, color=look["color"], alpha=0.25, linewidth=0, rasterized=True)
            (line,) = ax.plot(xs, centre, markevery=0.15, linewidth=0.7, **look)
        else:
            line = ax.errorbar(xs, centre, style.error_bars(centre, lower, upper), elinewidth=0.8, **look)[0]
        if claimed:
            is_shared = len({row[claimed] for curve in curves.values() for row in curve}) == 1
            ax.plot(xs, column(rows, claimed), "--", color=style.GREY if is_shared else look["color"], linewidth=0.9)
        entries.append((line, label or "simulated"))
    return entries


def coverage(view: View, ax: Axes, claim: str | None = None, x: str | None = None, cell: str | None = None) -> str:
    x = view.sweep(x) if cell is None else None
    claims = [claim] if claim else [name for name, rows in view.claims.items() if rows[0]["kind"] == "probability"]
    if not claims:
        raise InputError("there is no claim about a probability to draw")
    if x is None:
        rows = [row for name in claims for row in view.rows_of(name) if cell is None or row["cell"] == view.cell(cell)]
        return _forest(view, ax, rows)
    rows = view.rows_of(claims[0])
    entries = _draw_curves(ax, view.curves(rows, x), x, ("estimate", "lower", "upper"), "claimed")
    ax.set_ylim(max(ax.get_ylim()[0], -0.02), min(ax.get_ylim()[1], 1.02))
    style.logarithmic(ax, "x", column(rows, x), at_least=12)
    style.annotate(ax, claims[0], x, "coverage")
    style.legend(ax, [*entries, (_DASHES, "claimed")])
    return f"Coverage of {claims[0]} against the claimed level, with intervals that hold for the whole study."


def _forest(view: View, ax: Axes, rows: list[Row]) -> str:
    """A line for each row, since the cells lie along no axis."""
    rows = [row for row in rows if row["estimate"] is not None]
    cells, claims = (list(dict.fromkeys(row[key] for row in rows)) for key in ("cell", "claim"))
    places, is_dodged = np.arange(len(rows)), 1 < len(cells) <= MOST_CURVES and len(claims) > 1
    if is_dodged:
        places = np.array(
            [claims.index(r["claim"]) + 0.75 * ((cells.index(r["cell"]) + 0.5) / len(cells) - 0.5) for r in rows]
        )
        labels = claims
    else:
        labels = [
            row["claim"]
            if len(cells) == 1
            else ", ".join([row["claim"]] * (len(claims) > 1) + [view.label(row["cell"])])
            for row in rows
        ]
    entries = []
    for position, cell in enumerate(cells if is_dodged else [None]):
        chosen = np.array([cell in (None, row["cell"]) for row in rows], bool)
        centre, lower, upper = (column(rows, name)[chosen] for name in ("estimate", "lower", "upper"))
        bars = ax.errorbar(
            centre, places[chosen], xerr=style.error_bars(centre, lower, upper), linestyle="", **style.look(position)
        )
        entries.append((bars[0], view.label(cell) if cell else "simulated"))
    claimed = np.where([is_judged(row) for row in rows], column(rows, "claimed"), np.nan)
    entries.append(
        (ax.plot(claimed, places, "|", color="black", markersize=7, zorder=3)[0], "claimed, where the claim applies")
    )
    if len(labels) <= MOST_LABELS:
        ax.set_yticks(range(len(labels)), [style.words(label, 26) for label in labels])
        ax.set_yticks(np.arange(len(labels) - 1) + 0.5, minor=True)
        ax.tick_params(axis="y", which="both", length=0)
        ax.grid(axis="y", which="minor", linewidth=0.3)
    ax.set_ylim(max(len(labels), 1) - 0.5, -0.5)
    style.annotate(ax, claims[0] if len(claims) == 1 else "", "coverage", "cell" if len(labels) > MOST_LABELS else "")
    style.legend(ax, entries)
    return "Coverage against the claimed level, with intervals that hold for the whole study."


def _slope(rows: list[Row], x: str, name: str) -> float | None:
    """Of the least-squares line on log axes."""
    xs, ys = column(rows, x), column(rows, name)
    usable = (xs > 0) & (ys > 0)
    if len(set(xs[usable])) < 2:
        return None
    return round(float(np.polyfit(np.log(xs[usable]), np.log(ys[usable]), 1)[0]), 2) + 0.0


def _with_rate(label: str, *slopes: tuple[str, float | None]) -> str:
    rates = [f"{name}{slope:.2f}".replace("-", "−") for name, slope in slopes if slope is not None]
    return f"{label}: rate {', '.join(rates)}" if rates else label


def _limit(row: Row) -> float | None:
    """The bound. A random one is drawn as the fixed bound that would be as tight."""
    if row["verdict"] == "vacuous":
        return None
    return row["quantile"] / row["tightness"] if row["bound"] is None and row["tightness"] else row["bound"]


def truth_and_bound(view: View, claim: str) -> list[Row]:
    """The claim's rows with the truth, its interval and the limit, under keys that no parameter can have."""
    rows = view.rows_of(claim)
    is_mean = not check_of(view.claim(rows[0])).is_rate
    names = ("estimate", "lower", "upper") if is_mean else ("quantile", "quantile_lower", "quantile_upper")
    return [
        row | {" truth": row[names[0]], " lower": row[names[1]], " upper": row[names[2]], " limit": _limit(row)}
        for row in rows
    ]


def has_bound(view: View, claim: str) -> bool:
    rows = truth_and_bound(view, claim)
    return bool(((column(rows, " truth") > 0) & (column(rows, " limit") > 0)).any())


def bound(view: View, ax: Axes, claim: str | None = None, x: str | None = None) -> str:
    claim, x = claim or _first(view, has_bound), view.sweep(x)
    rows = truth_and_bound(view, claim)
    first, truths, limits = view.claim(rows[0]), column(rows, " truth"), column(rows, " limit")
    measure = check_of(first).measure
    if x is None:
        errors = style.error_bars(truths, column(rows, " lower"), column(rows, " upper"))
        points = ax.errorbar(truths, limits, xerr=errors, linestyle="", **style.look(0))[0]
        both = np.concatenate([truths[truths != 0], limits])
        ends = np.nanquantile(both, [0, 1]) if np.isfinite(both).any() else [1, 2]
        ax.plot(ends, ends, "--", color=style.GREY)
        for which in "xy":
            style.logarithmic(ax, which, both)
        style.annotate(ax, claim, f"{measure} of {first.outcome}", "bound")
        style.legend(ax, [(points, "cells"), (_DASHES, "a tight bound")])
        return f"The bound of {claim} against the simulated {measure} that it limits."
    curves = view.curves(rows, x)
    entries = _draw_curves(ax, curves, x, (" truth", " lower", " upper"), " limit")
    fitted = curves.values() if len(curves) <= MOST_CURVES else [rows]
    labelled = [
        (line, _with_rate(label, ("", _slope(curve, x, " truth")), ("bound's ", _slope(curve, x, " limit"))))
        for (line, label), curve in zip(entries, fitted, strict=True)
    ]
    style.logarithmic(ax, "x", column(rows, x))
    style.logarithmic(ax, "y", np.concatenate([truths[truths != 0], limits]))
    style.annotate(ax, claim, x, f"{measure} of {first.outcome}")
    style.legend(
        ax,
        [*labelled, (_DASHES, "a fixed bound as tight as the random one" if isinstance(first.bound, str) else "bound")],
    )
    return f"The bound of {claim} against the simulated {measure} that it limits. A rate is the fitted power of {x}."


def has_tightness(view: View, claim: str) -> bool:
    return any(row["tightness"] and is_judged(row) for row in view.rows_of(claim))


def _first(view: View, is_suitable: Any) -> str:
    for claim in view.claims:
        if is_suitable(view, claim):
            return claim
    raise InputError("no claim here has a finite bound to draw")


def tightness(view: View, ax: Axes, claim: str | None = None, x: str | None = None, y: str | None = None) -> str:
    claim, spare = claim or _first(view, has_tightness), [name for name in view.varying if name not in (x, y)]
    spare.sort(key=lambda name: view.axes.index(name) if name in view.axes else len(view.axes))
    if len(spare) < (x is None) + (y is None):
        raise InputError("a map of tightness needs two parameters that vary")
    names = [given or spare.pop(0) for given in (x, y)]
    for name in set(names) - set(view.varying):
        raise unknown("varying parameter", name, view.varying)
    rows = view.rows_of(claim)
    ticks = []
    for name in names:
        ordered = sorted(rows, key=lambda row: row[name]) if name in view.axes else rows
        ticks.append({value: i for i, value in enumerate({repr(row[name]): 0 for row in ordered})})
    grid = np.full((len(ticks[1]), len(ticks[0])), np.nan)
    for row, value in zip(rows, column(rows, "tightness"), strict=True):
        at = ticks[1][repr(row[names[1]])], ticks[0][repr(row[names[0]])]
        grid[at] = np.fmax(grid[at], value if is_judged(row) else np.nan)
    image = ax.imshow(grid, origin="lower", aspect="auto", cmap="cividis", interpolation="nearest")
    ax.figure.colorbar(image, ax=ax, label="truth / bound")
    for axis, name, positions in zip((ax.xaxis, ax.yaxis), names, ticks, strict=True):
        labels = {positions[repr(row[name])]: style.words(formatting.setting(row[name]), 12) for row in rows}
        shown = sorted(labels)[:: -(-len(labels) // 6)]
        axis.set_ticks(shown, [labels[position] for position in shown])
    for (j, i), value in np.ndenumerate(grid if max(grid.shape) <= 7 else grid[:0]):
        colour = "white" if not np.isnan(value) and value < np.mean(image.get_clim()) else "black"
        ax.text(i, j, "–" if np.isnan(value) else f"{value:#.2g}", ha="center", va="center", color=colour, fontsize=7)
    style.annotate(ax, claim, *names)
    others = " Each square shows the largest over the other parameters." * bool(spare)
    return f"Tightness of {claim}: 1 is a tight bound. A blank has no cell, or no bound that applies.{others}"


def mean(view: View, ax: Axes, outcome: str | None = None, x: str | None = None) -> str:
    outcome, x = outcome or next(iter(view.outcomes)), view.sweep(x)
    if outcome not in view.outcomes:
        raise unknown("outcome", outcome, view.outcomes)
    if x is None:
        raise InputError("a curve of means needs a numeric parameter that varies")
    rows = view.outcomes[outcome]
    means, radii = column(rows, "mean"), _INTERVAL_ERRORS * column(rows, "mcse")
    rows = [row | {" lower": m - r, " upper": m + r} for row, m, r in zip(rows, means, radii, strict=True)]
    curves = view.curves(rows, x)
    entries = _draw_curves(ax, curves, x, ("mean", " lower", " upper"), None)
    if (
        style.logarithmic(ax, "x", column(rows, x), 12)
        and style.logarithmic(ax, "y", means, 2)
        and len(curves) <= MOST_CURVES
    ):
        entries = [
            (line, _with_rate(label, ("", _slope(c, x, "mean"))))
            for (line, label), c in zip(entries, curves.values(), strict=True)
        ]
    style.annotate(ax, outcome, x, f"mean of {outcome}")
    style.legend(ax, entries)
    return f"The mean of {outcome}, with 1.96 Monte Carlo standard errors on each side."
