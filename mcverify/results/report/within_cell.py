"""Figures of one cell: distributions, box plots, and the slack of a proof."""

import re

import numpy as np
from matplotlib.axes import Axes

from mcverify.errors import InputError, unknown
from mcverify.results.report import style
from mcverify.results.report.slack import steps_in
from mcverify.results.report.view import Row, View

_BINS = 60
_TAIL = 5e-4  # of the replicates, left off each end of a histogram
_NARROW, _ENOUGH_ROWS = 0.2, 100  # a spread this small is too fine for the sketch, so the kept rows are drawn
_LINE_STYLES = ("--", "-.", ":")


def _values(view: View, cell: str, outcome: str) -> tuple[np.ndarray, np.ndarray]:
    """The finite values, but for the far tails, and the share of replicates at each."""
    if outcome not in view.outcomes:
        raise unknown("outcome", outcome, view.outcomes)
    record = view.result.state.records[cell]
    tally = record.values(record.series(outcome))
    values, counts = tally.values, tally.counts
    if 0 < tally.high - tally.low < _NARROW * abs(tally.high):
        kept = view.result.replicates(cell)[outcome].to_numpy()
        if np.isfinite(kept).sum() >= min(_ENOUGH_ROWS, counts.sum()):
            values, counts = np.unique(kept[np.isfinite(kept)], return_counts=True)
    shares = counts / max(1, counts.sum())
    below = np.cumsum(shares)
    shown = np.isfinite(values) & (below > _TAIL) & (below - shares < 1 - _TAIL)
    return values[shown], shares[shown]


def _draw_histograms(ax: Axes, samples: list[tuple[np.ndarray, np.ndarray]], marks: list[float]) -> list[object]:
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
    handles: list[object] = []
    for position, (found, shares) in enumerate(samples):
        colour = style.COLOURS[position]
        if values.size <= 2 * _BINS and (values.size < 2 or shares.max(initial=1) > 3 * shares.min(initial=1)):
            handles.append(ax.vlines(found, 0, shares, color=colour, linewidth=1.6))
            continue
        # Each bin spans several of the sketch's buckets, whose own edges would otherwise show as a comb.
        bins = int(np.clip(min(values.size / 4, 1.5 / np.sqrt(shares.min(initial=1))), 8, _BINS))
        edges = (np.geomspace if is_log else np.linspace)(values[0], values[-1], bins + 1)
        below = np.interp(edges, found, np.cumsum(shares), left=0) if found.size else 0 * edges
        hatch = "////" if position else None
        handles.append(
            ax.stairs(np.diff(below), edges, fill=True, alpha=0.6, facecolor=colour, edgecolor=colour, hatch=hatch)
        )
    ax.set_ylim(bottom=0)
    return handles


def bounded_rows(view: View, cell: str, outcome: str) -> list[Row]:
    """The claims that put a finite number on this outcome as a whole."""
    premise = view.result.state.records[cell].premises.get(outcome)
    rows = [row for row in view.rows_in(cell) if (view.claim(row).outcome, view.claim(row).given) == (outcome, premise)]
    return [
        row for row in rows if row["verdict"] != "vacuous" and row["bound"] is not None and np.isfinite(row["bound"])
    ]


def distribution(
    view: View, ax: Axes, claim: str | None = None, outcome: str | None = None, cell: str | None = None
) -> str:
    cell = view.cell(cell)
    if outcome is None and claim:
        outcome = view.claim(view.rows_of(claim)[0]).outcome
    outcome = outcome or next(
        (name for name in view.outcomes if bounded_rows(view, cell, name)), next(iter(view.outcomes))
    )
    marks: dict[float, list[str]] = {}
    for row in bounded_rows(view, cell, outcome):
        if claim in (None, row["claim"]):
            marks.setdefault(row["bound"], []).append(row["claim"])
    entries = [(_draw_histograms(ax, [_values(view, cell, outcome)], list(marks))[0], "simulated")]
    for position, (value, names) in enumerate(list(marks.items())[:6]):
        line = ax.axvline(value, color=style.COLOURS[position + 1], linestyle=_LINE_STYLES[position % 3])
        entries.append((line, f"{', '.join(names)}: {value:.4g}"))
    style.annotate(ax, view.label(cell), outcome, "share of replicates")
    style.legend(ax, entries)
    return f"The distribution of {outcome}" + (", with the bounds on it." if marks else ".")


def histogram(view: View, ax: Axes, outcome: str | None = None, cell: str | None = None) -> str:
    cell, featured = view.cell(cell), [name for name in view.result.manifest.featured if name in view.outcomes]
    outcome = outcome or [*featured, *view.outcomes][0]
    names = [outcome, *(name for name in view.outcomes if name.endswith(f"_{outcome}"))][:3]
    handles = _draw_histograms(ax, [_values(view, cell, name) for name in names], [])
    if ax.get_xscale() == "linear":
        ax.locator_params(axis="x", nbins=5)
    style.annotate(ax, view.label(cell), outcome, "share of replicates")
    style.legend(ax, list(zip(handles, names, strict=True)))
    return f"The distribution of {' and '.join(names)}."


def families(view: View) -> dict[str, list[str]]:
    """Outcomes that are numbered, as coef_1, coef_2 and coef_3 are, by their stem."""
    found: dict[str, list[str]] = {}
    for name in view.outcomes:
        if match := re.fullmatch(r"(.+)_\d+", name):
            found.setdefault(match[1], []).append(name)
    return {stem: names for stem, names in found.items() if len(names) >= 3}


def boxes(view: View, ax: Axes, outcome: str | None = None, cell: str | None = None) -> str:
    cell, stems = view.cell(cell), families(view)
    outcome = outcome or next(iter(stems), "")
    if outcome not in stems:
        raise InputError("box plots need outcomes that are numbered, as coef_1, coef_2 and coef_3 are")
    shown, entries = [outcome, *(stem for stem in stems if stem.endswith(f"_{outcome}"))][:3], []
    parts = {"whislo": "q01", "q1": "q25", "med": "q50", "q3": "q75", "whishi": "q99"}
    for position, stem in enumerate(shown):
        rows = [row for name in stems[stem] for row in view.outcomes[name] if row["cell"] == cell]
        statistics = [
            {part: np.nan if row[name] is None else row[name] for part, name in parts.items()} for row in rows
        ]
        places, colour = np.arange(len(rows)) + 0.8 * ((position + 0.5) / len(shown) - 0.5), style.COLOURS[position]
        line = {"color": colour, "linewidth": 0.8}
        drawn = ax.bxp(
            statistics, places, widths=0.65 / len(shown), showfliers=False, showcaps=False, patch_artist=True,
            manage_ticks=False, whiskerprops=line, medianprops=line | {"linewidth": 1.2},
            boxprops={"facecolor": "white" if position else f"{colour}66", "edgecolor": colour, "linewidth": 0.8},
        )  # fmt: skip
        entries.append((drawn["boxes"][0], stem))
    ax.set_xticks(range(len(stems[outcome])), [name.rpartition("_")[2] for name in stems[outcome]])
    style.annotate(ax, view.label(cell), f"{outcome} number", "value")
    style.legend(ax, entries)
    return f"Quartiles of {' and '.join(shown)}; whiskers run from the 1st percentile to the 99th."


def slack(view: View, ax: Axes, cell: str | None = None) -> str:
    cell = view.cell(cell)
    steps = steps_in(view, cell)
    if not steps:
        raise InputError("no claims here follow one another, so there are no steps of a proof to draw")
    entries, reach = [], [1.0, 2.0]
    for scale, label in enumerate(("failure probability: this step's factor", "size: bound / truth")):
        factors = [(i + 0.38 * (scale - 0.5), factor) for i, step in enumerate(steps) if (factor := step[1:][scale])]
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
    ax.set_yticks(range(len(steps)), [style.words(step.claim, 26) for step in steps])
    ax.set_ylim(len(steps) - 0.5, -0.5)
    style.annotate(ax, view.label(cell), "factor given away (1 is tight)", "")
    style.legend(ax, entries)
    return "The slack of each step of the proof. ≥ marks a step that never failed; a missing bar cannot be estimated."
