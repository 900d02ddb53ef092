"""The whole tail that the runs of rare mode passed through, against what the bound promises along it."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from mcverify.errors import InputError
from mcverify.evidence.kinds.rare import RareCheck
from mcverify.evidence.rare.estimates import Tail, tail_of
from mcverify.model.claims import Claim
from mcverify.results.report import style
from mcverify.results.report.drawing import MOST_CURVES, settings_of
from mcverify.results.report.quantities import INTERVAL_ERRORS, Names, listed
from mcverify.results.report.view import INDEX, Row, View


class _Curve(NamedTuple):
    """Of the rows of one claim that differ only in their depth."""

    rows: list[Row]
    claim: Claim  # of the row that went deepest, like the rest
    tail: Tail
    is_ratio: bool


def curves_of(view: View, claims: list[str]) -> list[_Curve]:
    found: dict[object, _Curve] = {}
    for row in (row for name in claims for row in view.rows_of(name)):
        check, record = view.check(row), view.record(row["cell"])
        runs = check.runs_in(record) if isinstance(check, RareCheck) and check.claim.bound is not None else None
        if runs is not None and (tail := tail_of(runs)).scores.size > 1:
            drawn = [value for name, value in record.parameters.items() if name != check.claim.promised_by]
            curve, key = _Curve([row], check.claim, tail, runs.pilot.is_ratio), (row["claim"], row[INDEX], repr(drawn))
            if other := found.get(key):
                curve = min(curve, other, key=lambda each: each.tail.chances[-1])._replace(rows=[*other.rows, row])
            found[key] = curve
    return list(found.values())


def tail(view: View, ax: Axes, claim: Names = None) -> str:
    curves = curves_of(view, listed(claim) or list(view.claims))
    if not curves:
        raise InputError("a tail figure needs a claim with a bound, from a run in rare mode")
    if claim is None:
        curves = [curve for curve in curves if _axis(view, curve) == _axis(view, curves[0])]
    left_out, curves = len(curves) - MOST_CURVES, curves[:MOST_CURVES]
    keys: list[style.Key] = []
    has_one_promise = len({(c.claim.promised_bounds, c.claim.ends, c.claim.failure) for c in curves}) == 1
    for position, (curve, label) in enumerate(zip(curves, _labels(view, curves), strict=True)):
        colour = style.look(position)["color"]
        _draw_simulated(ax, curve, colour)
        _draw_claimed(ax, curve, style.GREY if has_one_promise else colour)
        keys.append((style.key(color=colour), label))
    has_promise = any(curve.claim.promised_bounds for curve in curves)
    keys.append((style.key(linestyle="--" if has_promise else "", marker="o"), "claimed"))
    rows = [row for curve in curves for row in curve.rows]
    chances = np.array(
        [1.0, *(curve.tail.chances[-1] for curve in curves), *(row["claimed_failure"] or 1 for row in rows)]
    )
    style.logarithmic(ax, "y", chances)
    ax.set_ylim(chances.min() / 3, 1.5)
    style.logarithmic(ax, "x", np.concatenate([_values(curve) for curve in curves]), at_least=1e4)
    names = list(dict.fromkeys(row["claim"] for row in rows))
    title = ": ".join(filter(None, (view.claim_title(names[0]) if len(names) == 1 else "", view.shared(rows))))
    axis = ", ".join(dict.fromkeys(_axis(view, curve) for curve in curves))
    style.annotate(ax, title, f"bound on {axis}", "failure probability")
    style.legend(ax, keys)
    caption = (
        f"The simulated probability of passing each bound, against the most that {' and '.join(names)} "
        f"allow{'s' if len(names) == 1 else ''}. Bands reach 1.96 Monte Carlo standard errors, and are approximate."
    )
    return caption + (f" {left_out:,} more curves are left out: choose with cell or where." if left_out > 0 else "")


def _values(curve: _Curve) -> np.ndarray:
    return curve.tail.scores if curve.claim.side == "at_most" else -curve.tail.scores


def _axis(view: View, curve: _Curve) -> str:
    name, other = view.title(curve.claim.outcome), curve.claim.other
    return name if other is None else f"{name} {'/' if curve.is_ratio else '−'} {view.title(other)}"


def _labels(view: View, curves: list[_Curve]) -> list[str]:
    rows = [curve.rows[0] for curve in curves]
    has_several_claims = len({row["claim"] for row in rows}) > 1
    return [
        ", ".join(filter(None, (view.claim_title(row["claim"]) if has_several_claims else "", setting))) or "simulated"
        for row, setting in zip(rows, settings_of(view, rows, None), strict=True)
    ]


def _draw_simulated(ax: Axes, curve: _Curve, colour: str) -> None:
    _, chances, errors = curve.tail
    factors = np.exp(INTERVAL_ERRORS * errors / chances)
    ax.fill_between(_values(curve), chances / factors, chances * factors, color=colour, alpha=0.25, linewidth=0)
    ax.plot(_values(curve), chances, color=colour)


def _draw_claimed(ax: Axes, curve: _Curve, colour: str) -> None:
    claim = curve.claim
    promised = np.array([claim.promised_bounds, claim.promised_failures])
    is_in_view = promised[1] >= min(curve.tail.chances[-1], claim.failure[0]) / 100
    ax.plot(*promised[:, is_in_view], "--", color=colour, linewidth=0.9)
    bounds = [float(curve.is_ratio) if row["bound"] is None else row["bound"] for row in curve.rows]
    ax.plot(bounds, [row["claimed_failure"] or np.nan for row in curve.rows], "o", color=colour)
