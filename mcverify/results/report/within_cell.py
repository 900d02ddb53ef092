"""Figures of one cell: distributions, box plots, and the slack of a proof."""

import re
from collections import defaultdict

import numpy as np
import pyarrow.compute as pc
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.transforms import ScaledTranslation

from mcverify.errors import InputError
from mcverify.evidence.records import MOST_SKETCHED_POSITIONS
from mcverify.results.report import style
from mcverify.results.report.drawing import series_of
from mcverify.results.report.quantities import SERIES, Names, is_apparent, listed
from mcverify.results.report.slack import Step, steps_in
from mcverify.results.report.view import INDEX, METHOD, Row, View

_BINS = 60
_TAIL = 5e-4  # of the replicates, left off each end of a histogram
_NARROW, _ENOUGH_ROWS = 0.2, 100  # a spread this small is too fine for the sketch, so the kept rows are drawn
_LINE_STYLES = ("--", "-.", ":")


def _in_one_place(view: View, outcome: str) -> list[Row]:
    """The outcome's row for each method, in the first cell that has it, and at an array's last position."""
    rows = view.rows_about(outcome)
    return list({row[METHOD]: row for row in rows if row["cell"] == rows[0]["cell"]}.values())


def _kept(view: View, row: Row) -> np.ndarray:
    table = view.result.replicates(row["cell"])
    if row[METHOD] is not None:
        table = table.filter(pc.equal(table["method"], row[METHOD]))
    values = table[row["outcome"]] if row[INDEX] is None else pc.list_element(table[row["outcome"]], row[INDEX])
    return np.asarray(values.to_numpy())


def _values(view: View, row: Row) -> tuple[np.ndarray, np.ndarray]:
    """The finite values, but for the far tails, and the share of replicates at each."""
    record = view.record(row["cell"])
    series = record.series(row["outcome"], row[INDEX], view.method_of(row))
    tally = record.values(series)
    values, counts = tally.values, tally.counts
    if not series.has_sketch or 0 < tally.high - tally.low < _NARROW * abs(tally.high):
        kept = _kept(view, row)
        if not series.has_sketch and not kept.size:
            raise InputError(f"{row['outcome']} is a long array, which is drawn from the kept rows, and none was kept")
        if not series.has_sketch or np.isfinite(kept).sum() >= min(_ENOUGH_ROWS, counts.sum()):
            values, counts = np.unique(kept[np.isfinite(kept)], return_counts=True)
    shares = counts / max(1, counts.sum())
    below = np.cumsum(shares)
    shown = np.isfinite(values) & (below > _TAIL) & (below - shares < 1 - _TAIL)
    return values[shown], shares[shown]


def _draw_histograms(ax: Axes, samples: list[tuple[np.ndarray, np.ndarray]], marks: list[float]) -> list[Artist]:
    """A lattice gets a spike at each value. The axis is logarithmic if the marks or the tail are far out."""
    values = np.unique(np.concatenate([sample[0] for sample in samples]))
    middle = max(
        (
            sample[0][np.searchsorted(np.cumsum(sample[1]), 0.5 * sample[1].sum())]
            for sample in samples
            if sample[0].size
        ),
        default=0,
    )
    everything = np.concatenate([values, marks])
    is_log = bool(middle > 0 and everything.max() > 15 * middle and style.logarithmic(ax, "x", everything))
    handles: list[Artist] = []
    for position, (found, shares) in enumerate(samples):
        colour = style.look(position)["color"]
        if values.size <= 2 * _BINS and (values.size < 2 or shares.max(initial=1) > 3 * shares.min(initial=1)):
            spikes = ax.vlines(found, 0, shares, color=colour, linewidth=1.6)
            beside = (position - (len(samples) - 1) / 2) * 1.8 / 72  # inches, so that no spike hides another
            spikes.set_transform(ax.transData + ScaledTranslation(beside, 0, ax.figure.dpi_scale_trans))
            handles.append(spikes)
            continue
        # Each bin spans several of the sketch's buckets, whose own edges would otherwise show as a comb.
        bins = int(np.clip(min(values.size / 4, 1.5 / np.sqrt(shares.min(initial=1))), 8, _BINS))
        edges = (np.geomspace if is_log else np.linspace)(values[0], values[-1], bins + 1)
        below = np.interp(edges, found, np.cumsum(shares), left=0) if found.size else 0 * edges
        if len(samples) > 2:  # more fills would hide one another
            line = ("-", *_LINE_STYLES)[position % 4]
            handles.append(ax.stairs(np.diff(below), edges, color=colour, linestyle=line, linewidth=1))
            continue
        hatch = "////" if position else None
        handles.append(
            ax.stairs(np.diff(below), edges, fill=True, alpha=0.6, facecolor=colour, edgecolor=colour, hatch=hatch)
        )
    ax.set_ylim(bottom=0)
    return handles


def bounded_rows(view: View, place: Row) -> list[Row]:
    """The claims that put a finite number on this outcome as a whole, at this position."""
    record, found = view.record(place["cell"]), []
    subject = place["outcome"], record.premises.get(place["outcome"]), None
    for row in view.rows_in(place["cell"]):
        claim = record.claims[row["claim"]]
        is_about = (claim.outcome, claim.given, claim.other) == subject and claim.kind not in ("variance", "ratio")
        has_bound = row["verdict"] != "vacuous" and row["bound"] is not None and np.isfinite(row["bound"])
        if is_about and has_bound and (row[METHOD], row[INDEX]) == (place[METHOD], place[INDEX]):
            found.append(row)
    return found


def marked_outcomes(view: View) -> list[str]:
    """The outcomes that are numbers, and have a bound to mark in the first cell."""
    return [name for name, rows in view.outcomes.items() if not view.is_array(rows) and bounded_rows(view, rows[0])]


def _draw_outcomes(view: View, ax: Axes, outcomes: list[str], marks: dict[float, list[str]]) -> None:
    rows = [row | {SERIES: view.title(name)} for name in outcomes for row in _in_one_place(view, name)]
    handles = _draw_histograms(ax, [_values(view, row) for row in rows], list(marks))
    keys = [(handle, name or "simulated") for handle, name in zip(handles, series_of(rows), strict=True)]
    for position, (value, claims) in enumerate(list(marks.items())[:6]):
        colour = style.COLOURS[position + 1] if len(rows) == 1 else "black"
        line = ax.axvline(value, color=colour, linestyle=_LINE_STYLES[position % 3])
        keys.append((line, f"{', '.join(map(view.claim_title, claims))}: {value:.4g}"))
    if ax.get_xscale() == "linear":
        ax.locator_params(axis="x", nbins=5)
    is_one = all(name.endswith(outcomes[0]) for name in outcomes)
    style.annotate(ax, view.shared(rows), view.title(outcomes[0]) if is_one else "value", "share of replicates")
    style.legend(ax, keys)


def distribution(view: View, ax: Axes, claim: str | None = None, outcome: Names = None) -> str:
    if outcome is None and claim:
        outcome = view.claim(view.rows_of(claim)[0]).outcome
    outcomes = listed(outcome) or [*marked_outcomes(view), *view.outcomes][:1]
    marks: dict[float, list[str]] = {}
    for name in outcomes:
        for row in bounded_rows(view, _in_one_place(view, name)[0]):
            if claim in (None, row["claim"]):
                marks.setdefault(row["bound"], []).append(row["claim"])
    _draw_outcomes(view, ax, outcomes, marks)
    return f"The distribution of {' and '.join(outcomes)}" + (", with the bounds on it." if marks else ".")


def histogram(view: View, ax: Axes, outcome: str | None = None) -> str:
    featured = [name for name in view.result.manifest.featured if name in view.outcomes]
    outcome = outcome or [*featured, *view.outcomes][0]
    names = [outcome, *(name for name in view.outcomes if name.endswith(f"_{outcome}"))][:3]
    _draw_outcomes(view, ax, names, {})
    return f"The distribution of {' and '.join(names)}."


def families(view: View) -> dict[str, dict[str, Row]]:
    """In the first cell, the row for each box: of short arrays, and of outcomes numbered as coef_1 to coef_3 are."""
    found: dict[str, dict[str, Row]] = defaultdict(dict)
    for name, rows in view.outcomes.items():
        numbered = re.fullmatch(r"(.+)_(\d+)", name)
        for row in rows:
            if row["cell"] != view.first_cell or row[METHOD] != rows[0][METHOD]:
                continue
            if row[INDEX] is not None and view.record(row["cell"]).series(name).has_sketch:
                found[name][str(row[INDEX])] = row
            elif row[INDEX] is None and numbered:
                found[numbered[1]][numbered[2]] = row
    return {stem: rows for stem, rows in found.items() if len(rows) >= 3 or stem in view.outcomes}


def boxes(view: View, ax: Axes, outcome: Names = None) -> str:
    """Of an array's positions, of numbered outcomes, or of the methods of a comparison."""
    stems, shown = families(view), listed(outcome)
    if view.methods and not stems:
        shown = shown or ["error"]
        stems = {name: {row[METHOD]: row for row in _in_one_place(view, name)} for name in shown}
    shown = shown or list(stems)[:1]
    if not shown or not set(shown) <= set(stems):
        raise InputError(
            f"box plots need an array of up to {MOST_SKETCHED_POSITIONS} positions, or outcomes that are numbered, "
            "as coef_1, coef_2 and coef_3 are"
        )
    if len(shown) == 1:
        shown = [*shown, *(stem for stem in stems if stem.endswith(f"_{shown[0]}"))][:3]
    ticks, keys = list(dict.fromkeys(tick for stem in shown for tick in stems[stem])), []
    parts = {"whislo": "q01", "q1": "q25", "med": "q50", "q3": "q75", "whishi": "q99"}
    for position, stem in enumerate(shown):
        rows, colour = stems[stem].values(), style.look(position)["color"]
        statistics = [
            {part: np.nan if row[name] is None else row[name] for part, name in parts.items()} for row in rows
        ]
        places = np.array([ticks.index(tick) for tick in stems[stem]]) + 0.8 * ((position + 0.5) / len(shown) - 0.5)
        line = {"color": colour, "linewidth": 0.8}
        drawn = ax.bxp(
            statistics, places, widths=0.65 / len(shown), showfliers=False, showcaps=False, patch_artist=True,
            manage_ticks=False, whiskerprops=line, medianprops=line | {"linewidth": 1.2},
            boxprops={"facecolor": "white" if position else f"{colour}66", "edgecolor": colour, "linewidth": 0.8},
        )  # fmt: skip
        keys.append((drawn["boxes"][0], view.title(stem)))
    step, every = 1 + (len(ticks) - 1) // 15, list(stems[shown[0]].values())
    ax.set_xticks(range(0, len(ticks), step), [style.words(tick, max(4, 48 // len(ticks))) for tick in ticks[::step]])
    axis = "method" if every[0][METHOD] != every[-1][METHOD] else f"{shown[0]} number"
    if every[0][INDEX] is not None:
        axis = view.title(view.axis_of(every[0]))
    style.annotate(ax, view.shared(every), axis, "value")
    style.legend(ax, keys)
    return f"Quartiles of {' and '.join(shown)}; whiskers run from the 1st percentile to the 99th."


def _step_label(view: View, step: Step) -> str:
    doubt = " (not guaranteed)" if is_apparent(step.row) else ""
    return view.claim_title(step.claim) + doubt


def slack(view: View, ax: Axes) -> str:
    steps = steps_in(view, view.first_cell)
    if not steps:
        raise InputError("no claims here follow one another, so there are no steps of a proof to draw")
    entries, reach = [], [1.0, 2.0]
    for scale, label in enumerate(("failure probability: this step's factor", "size: bound / truth")):
        factors = [(i + 0.38 * (scale - 0.5), factor) for i, step in enumerate(steps) if (factor := step[-2:][scale])]
        for place, factor in factors:
            end = factor.value if factor.is_floor or np.isinf(factor.upper) else factor.upper
            bar = ax.barh(
                place, factor.value - 1, 0.36, 1, color=style.COLOURS[1 - scale], hatch="////" * (not scale), alpha=0.85
            )
            ax.plot([factor.lower or factor.value, end], [place] * 2, color="black", linewidth=0.8)
            is_loosest = factor.value == max(other.value for _, other in factors)
            weight = "bold" if is_loosest else "normal"
            ax.annotate(
                str(factor),
                (max(end, 1), place),
                (3, 0),
                textcoords="offset points",
                va="center",
                fontsize=7,
                weight=weight,
            )
            reach += [factor.lower or factor.value, end]
        entries += [(bar, label)] if factors else []
    low, high = min(reach), max(reach)
    ax.set_xlim(low / 1.1, high * (high / low) ** 0.25)
    style.logarithmic(ax, "x", np.array(ax.get_xlim()))
    ax.axvline(1, color="black", linewidth=0.6)
    ax.set_yticks(range(len(steps)), [style.words(_step_label(view, step), 26) for step in steps])
    ax.set_ylim(len(steps) - 0.5, -0.5)
    style.annotate(ax, view.shared([step.row for step in steps]), "factor given away (1 is tight)", "")
    style.legend(ax, entries)
    return "The slack of each step of the proof. ≥ marks a step that never failed; a missing bar cannot be estimated."
