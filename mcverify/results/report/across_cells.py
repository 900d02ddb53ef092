"""Figures along a parameter or an array's positions: coverage, the bound against the truth, tightness and means."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes

from mcverify.errors import InputError, unknown
from mcverify.evidence.verdicts import VERDICTS
from mcverify.results.report import drawing, quantities, style
from mcverify.results.report.quantities import CENTRE, LOWER, TARGET, UPPER, Names, Quantity
from mcverify.results.report.style import Key
from mcverify.results.report.view import INDEX, Row, View, column, is_judged
from mcverify.results.report.wide_tables import MARKS, marks_note

_MOST_WRITTEN = 7  # squares along a side of a map, for each to show its number


def coverage(view: View, ax: Axes, claim: Names = None, x: str | None = None, scale: str | None = None) -> str:
    claims = quantities.listed(claim) or [n for n, rows in view.claims.items() if rows[0]["kind"] == "probability"]
    if not claims:
        raise InputError("there is no claim about a probability to draw")
    x = view.sweep(x, view.rows_of(claims[0]))
    if claim is None:
        claims = claims[:1] if x else [name for name in claims if not view.is_array(view.claims[name])]
    quantity = quantities.coverages(view, claims, scale)
    if x is None:
        drawing.draw_list(view, ax, quantity)
        return quantity.caption
    keys, _ = drawing.draw_curves(view, ax, quantity, x)
    if not quantity.is_failure:
        ax.set_ylim(max(ax.get_ylim()[0], -0.02), min(ax.get_ylim()[1], 1.02))
    style.logarithmic(ax, "x", column(quantity.rows, x), at_least=12)
    style.legend(ax, keys)
    return quantity.caption


def _slope(rows: list[Row], x: str, name: str) -> float | None:
    """Of the least-squares line on log axes."""
    xs, ys = column(rows, x), column(rows, name)
    usable = (xs > 0) & (ys > 0)
    if len(set(xs[usable])) < 2:
        return None
    return round(float(np.polyfit(np.log(xs[usable]), np.log(ys[usable]), 1)[0]), 2) + 0.0


def _with_rates(keys: list[Key], curves: list[list[Row]], x: str) -> list[Key]:
    """The legend, with the fitted power of x beside each curve."""
    labelled = []
    for (line, label), rows in zip(keys, curves, strict=False):
        slopes = {"rate": _slope(rows, x, CENTRE), "bound's": _slope(rows, x, TARGET)}
        if slopes["rate"] is None:
            slopes = {"bound's rate": slopes["bound's"]}
        rates = [f"{name} {slope:.2f}".replace("-", "−") for name, slope in slopes.items() if slope is not None]
        labelled.append((line, f"{label}: {', '.join(rates)}" if rates else label))
    return labelled + keys[len(labelled) :]


def has_bound(view: View, claim: str) -> bool:
    rows = quantities.bounded(view, claim).rows
    return bool(np.isfinite(column(rows, CENTRE) + column(rows, TARGET)).any())


def bound(view: View, ax: Axes, claim: str | None = None, x: str | None = None) -> str:
    quantity = quantities.bounded(view, claim or _first(view, has_bound, _states_a_bound))
    x, truths = view.sweep(x, quantity.rows), column(quantity.rows, CENTRE)
    values = np.concatenate([truths[truths != 0], column(quantity.rows, TARGET)])
    if x is None:
        is_positive = (values > 0).any() and not (values <= 0).any()
        if is_positive and len(quantity.rows) > drawing.MOST_CURVES and not view.methods:
            _draw_against_bounds(view, ax, quantity, values)
        else:
            drawing.draw_list(view, ax, quantity)
        return quantity.caption
    keys, curves = drawing.draw_curves(view, ax, quantity, x)
    if x == INDEX:
        style.logarithmic(ax, "y", values, at_least=100)
        style.legend(ax, keys)
        return quantity.caption
    are_logarithmic = style.logarithmic(ax, "x", column(quantity.rows, x)), style.logarithmic(ax, "y", values)
    has_rates = all(are_logarithmic) and bool(curves)
    style.legend(ax, _with_rates(keys, curves, x) if has_rates else keys)
    return quantity.caption + (f" A rate is the fitted power of {x}." if has_rates else "")


def _draw_against_bounds(view: View, ax: Axes, quantity: Quantity, values: np.ndarray) -> None:
    keys = []
    for is_open, label in ((False, "cells"), (True, "cells, not guaranteed")):
        rows = [row for row in quantity.rows if quantities.is_apparent(row) == is_open]
        if rows:
            truths, look = column(rows, CENTRE), style.look(0) | (style.OPEN if is_open else {})
            errors = style.error_bars(truths, column(rows, LOWER), column(rows, UPPER))
            keys.append((ax.errorbar(truths, column(rows, TARGET), xerr=errors, linestyle="", **look)[0], label))
    ends = np.nanquantile(values, [0, 1])
    keys.append((ax.plot(ends, ends, "--", color=style.GREY)[0], "a tight bound"))
    for which in "xy":
        style.logarithmic(ax, which, values)
    drawing.annotate(view, ax, quantity, quantity.axis, "bound")
    style.legend(ax, keys)


def has_tightness(view: View, claim: str) -> bool:
    return any(row["tightness"] and is_judged(row) for row in view.rows_of(claim))


def _states_a_bound(view: View, claim: str) -> bool:
    return bool(np.isfinite(column(quantities.bounded(view, claim).rows, TARGET)).any())


def _first(view: View, *tests: Callable[[View, str], bool]) -> str:
    """The first claim that passes the first test that any passes."""
    claim = next((claim for test in tests for claim in view.claims if test(view, claim)), None)
    if claim is None:
        raise InputError("no claim here has a finite bound to draw")
    return claim


def tightness(view: View, ax: Axes, claim: str | None = None, x: str | None = None, y: str | None = None) -> str:
    claim, spare = claim or _first(view, has_tightness), [name for name in view.varying if name not in (x, y)]
    spare.sort(key=lambda name: view.axes.index(name) if name in view.axes else len(view.axes))
    if len(spare) < (x is None) + (y is None):
        raise InputError("a map of tightness needs two parameters that vary")
    names = [given or spare.pop(0) for given in (x, y)]
    if strange := [name for name in names if name not in view.varying]:
        raise unknown("varying parameter", strange[0], view.varying)
    rows = view.rows_of(claim)
    ticks = []
    for name in names:
        ordered = sorted(rows, key=lambda row: row[name]) if name in view.axes else rows
        ticks.append({value: i for i, value in enumerate({repr(row[name]): 0 for row in ordered})})
    grid = np.full((len(ticks[1]), len(ticks[0])), np.nan)
    worst = np.full(grid.shape, len(VERDICTS) - 1)
    for row, value in zip(rows, column(rows, "tightness"), strict=True):
        at = ticks[1][repr(row[names[1]])], ticks[0][repr(row[names[0]])]
        grid[at] = np.fmax(grid[at], value if is_judged(row) else np.nan)
        worst[at] = min(worst[at], VERDICTS.index(row["verdict"]))
    image = ax.imshow(grid, origin="lower", aspect="auto", cmap="cividis", interpolation="nearest")
    ax.figure.colorbar(image, ax=ax, label="truth / bound")
    for axis, name, positions in zip((ax.xaxis, ax.yaxis), names, ticks, strict=True):
        labels = {positions[repr(row[name])]: style.words(view.labels.value(row, name), 12) for row in rows}
        shown = sorted(labels)[:: -(-len(labels) // 6)]
        axis.set_ticks(shown, [labels[position] for position in shown])
    written = []
    for (j, i), value in np.ndenumerate(grid if max(grid.shape) <= _MOST_WRITTEN else grid[:0]):
        text, colour = "–", "black"
        if not np.isnan(value):
            written.append(VERDICTS[worst[j, i]])
            text = f"{value:#.2g} {MARKS.get(written[-1], '')}".strip()
            colour = "white" if value < np.mean(image.get_clim()) else "black"
        ax.text(i, j, text, ha="center", va="center", color=colour, fontsize=7)
    style.annotate(ax, ": ".join(filter(None, (view.claim_title(claim), view.shared(rows)))), *map(view.title, names))
    caption = f"Tightness of {claim}: 1 is a tight bound. A blank has no cell, no bound that applies, or no estimate."
    if spare or len(rows) > len(view.cells):
        caption += " Each square shows the largest of the rows that fall in it."
    return f"{caption} {marks_note(written)}".strip()


def mean(
    view: View,
    ax: Axes,
    outcome: Names = None,
    x: str | None = None,
    measure: str | None = None,
    reference: str | None = None,
) -> str:
    quantity = quantities.chosen(
        view, outcome, measure or ("mean" if view.methods and not outcome else None), reference
    )
    x = view.sweep(x, quantity.rows) or next(iter(view.axes), None)
    if x is None:
        drawing.draw_list(view, ax, quantity)
        return quantity.caption
    keys, curves = drawing.draw_curves(view, ax, quantity, x)
    values = np.concatenate([column(quantity.rows, key) for key in (CENTRE, TARGET)])
    if style.logarithmic(ax, "x", column(quantity.rows, x), 12) and style.logarithmic(ax, "y", values, 2):
        keys = _with_rates(keys, curves, x)
    style.legend(ax, keys)
    return quantity.caption


def curve(view: View, ax: Axes, claim: str | None = None, outcome: Names = None) -> str:
    """A claim about an array with its band and its bound, or else the array's mean."""
    if claim is None and outcome is None:
        claim = next((name for name, rows in view.claims.items() if view.is_array(rows)), None)
        outcome = None if claim else next((name for name, rows in view.outcomes.items() if view.is_array(rows)), None)
    names = quantities.listed(outcome)
    subjects = [view.rows_of(claim)] if claim else list(map(view.rows_about, names))
    if not subjects or not all(map(view.is_array, subjects)):
        raise InputError('a curve needs an outcome that is an array: plot("mean") draws one along a parameter')
    if claim is None:
        return mean(view, ax, outcome=names)
    kind = subjects[0][0]["kind"]
    if kind == "probability" or (kind == "always" and not has_bound(view, claim)):
        return coverage(view, ax, claim=claim)
    return bound(view, ax, claim=claim)
