"""The figures of a whole range: a search's landscape, and a certificate's envelope."""

import contextlib
import io
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure

from mcverify.evidence.ranges.scores import direction_of
from mcverify.model.claims import Claim
from mcverify.results.report import style
from mcverify.storage import findings
from mcverify.study.ranges import Box, Coordinate
from mcverify.util import formatting

NewFigure = Callable[..., Figure]
_BLUE, _RED = style.COLOURS[:2]
_MOST_LINES = 400
_CLAIMED: dict[str, Any] = {"color": "black", "linestyle": "--", "linewidth": 0.8}
_STAR: dict[str, Any] = {
    "marker": "*",
    "markersize": 9,
    "color": _RED,
    "markeredgecolor": "white",
    "markeredgewidth": 0.4,
}


@contextlib.contextmanager
def _axes(ax: Axes | None, new_figure: NewFigure) -> Iterator[tuple[Figure, Axes]]:
    with style.applied():
        axes = ax or new_figure(figsize=(style.WIDTH, style.HEIGHT + 0.2), layout="constrained").add_subplot()
        figure = axes.get_figure(root=True)
        assert figure is not None
        yield figure, axes


def _legend(ax: Axes) -> None:
    handles, labels = ax.get_legend_handles_labels()
    ax.legend(handles, labels, loc="upper center", bbox_to_anchor=(0.5, -0.22), ncols=2, borderaxespad=0)


def save(draw: Callable[[None, NewFigure], Figure], folder: Path, name: str) -> None:
    figure, contents = draw(None, Figure), {}
    with style.applied():
        for kind in findings.FORMATS:
            figure.savefig(content := io.BytesIO(), format=kind, metadata={"Author": findings.MARK})
            contents[kind] = content.getvalue()
    findings.write_figure(folder, name, contents)


def _numbers(table: pa.Table, column: str, position: int | None = None) -> np.ndarray:
    values = table[column] if position is None else pc.list_element(table[column], position)
    return np.asarray(values.cast(pa.float64(), safe=False).to_numpy())


def _places(table: pa.Table, coordinates: list[Coordinate], suffix: str = "") -> np.ndarray:
    return np.column_stack([_numbers(table, c.name + suffix, c.position) for c in coordinates])


def _title(row: dict[str, Any], box: Box) -> str:
    names = list(row)[: list(row).index("claim")]
    others = [f"{n} = {formatting.setting(row[n])}" for n in names if n not in ("cell", *box.names)]
    return ", ".join([row["claim"], *others])


def landscape(
    trials: pa.Table,
    winners: pa.Table,
    group: int,
    box: Box,
    claim: Claim,
    is_tightness: bool,
    ax: Axes | None,
    new_figure: NewFigure,
) -> Figure:
    """One coordinate gives a curve, two a map, and more a line for each trial across the coordinates."""
    trials = trials.filter((pc.field("group") == group) & pc.is_finite(pc.field("rough_estimate"))).sort_by(
        "replicates"
    )
    row, best = winners.to_pylist()[group], _places(winners, box.free)[group]
    places, rough = _places(trials, box.free), _numbers(trials, "rough_estimate")
    is_rate = claim.kind in ("probability", "always")
    quantity = "tightness" if is_tightness else "probability" if is_rate else f"{claim.kind} of {claim.outcome}"
    is_high_bad = direction_of(claim) > 0 if is_tightness else not is_rate and claim.side != "at_least"
    colours: dict[str, Any] = {"cmap": "viridis_r" if is_high_bad else "viridis", "rasterized": True}
    fresh = row["tightness" if is_tightness else "estimate"]
    with _axes(ax, new_figure) as (figure, ax):
        if len(box.free) == 1:
            sizes = 3 + 9 * np.sqrt(_numbers(trials, "replicates") / np.max(_numbers(trials, "replicates"), initial=1))
            ax.scatter(
                places[:, 0], rough, sizes, _BLUE, alpha=0.4, linewidths=0, label="trials (rough)", rasterized=True
            )
            order = np.argsort(places[:, 0])
            ax.plot(places[order, 0], _numbers(trials, "claimed")[order], label="claimed", **_CLAIMED)
            ax.plot(best, [fresh], linestyle="", label="winner (fresh streams)", **_STAR)
            labels = box.free[0].label, quantity
        elif len(box.free) == 2:
            figure.colorbar(
                ax.scatter(places[:, 0], places[:, 1], 7, rough, linewidths=0, **colours),
                ax=ax,
                label=style.words(f"{quantity} (rough)"),
            )
            ax.plot(*best, linestyle="", label="winner", clip_on=False, **_STAR)
            labels = box.free[0].label, box.free[1].label
        else:
            order = np.argsort(rough if is_high_bad else -rough)[:: len(rough) // _MOST_LINES + 1]
            labels = _across_coordinates(ax, box, places[order], rough[order], best, colours)
            figure.colorbar(ax.collections[-1], ax=ax, label=style.words(f"{quantity} (rough)"))
        style.annotate(ax, f"{_title(row, box)}: {row['verdict']} at the winner", *labels)
        _legend(ax)
    return figure


def _across_coordinates(
    ax: Axes, box: Box, places: np.ndarray, rough: np.ndarray, best: np.ndarray, colours: dict[str, Any]
) -> tuple[str, str]:
    """Returns the axes' labels."""
    low, high = np.array([(c.low, c.high) for c in box.free]).T
    is_alike = len(set(low)) == len(set(high)) == 1
    if not is_alike:
        places, best = (places - low) / (high - low), (best - low) / (high - low)
    columns = np.arange(len(box.free))
    segments = [np.column_stack([columns, place]) for place in places]
    ax.add_collection(LineCollection(segments, array=rough, linewidths=0.4, alpha=0.6, **colours))
    ax.plot(columns, best, label="winner", **_STAR)
    ticks = columns[:: len(columns) // 12 + 1]
    if len(box.names) == 1:
        ax.set_xticks(ticks, [str(box.free[tick].position) for tick in ticks])
    else:
        ax.set_xticks(ticks, [box.free[tick].label for tick in ticks], rotation=30 if len(ticks) > 4 else 0)
    return f"position in {box.names[0]}" if len(box.names) == 1 else "", "value" if is_alike else "share of the range"


def envelope(tiles: pa.Table, proofs: pa.Table, group: int, box: Box, ax: Axes | None, new_figure: NewFigure) -> Figure:
    """Two coordinates give a map of the tiles. With more, each value of the first has its worst tile's limit."""
    tiles, row = tiles.filter(pc.field("group") == group), proofs.to_pylist()[group]
    low, centre, high = (_places(tiles, box.free, suffix) for suffix in ("_low", "", "_high"))
    limits, allowed = 1 - _numbers(tiles, "lower"), 1 - row["claimed"]
    telling = _places(proofs, box.free)[group]
    with _axes(ax, new_figure) as (figure, ax):
        if len(box.free) == 2:
            corners = np.stack([low, np.c_[high[:, 0], low[:, 1]], high, np.c_[low[:, 0], high[:, 1]]], axis=1)
            top = min(max(limits.max(), allowed), max(4 * allowed, limits.min()))
            mosaic = PolyCollection(
                list(corners),
                array=limits,
                cmap="viridis_r",
                clim=(min(limits.min(), 0.9 * allowed), top),
                rasterized=True,
            )
            mosaic.set(edgecolor="white", linewidth=min(0.3, 5 / len(limits) ** 0.5))
            ax.add_collection(mosaic)
            ax.set(xlim=(low[:, 0].min(), high[:, 0].max()), ylim=(low[:, 1].min(), high[:, 1].max()))
            extend = "max" if limits.max() > top else "neither"
            bar = figure.colorbar(mosaic, ax=ax, label="limit on the probability of failure", extend=extend)
            bar.ax.axhline(allowed, color=_RED, linewidth=2)
            ax.plot([], [], color=_RED, linewidth=2, label="claimed")
            mark, label = telling[1], box.free[1].label
        else:
            edges = np.unique(np.r_[low[:, 0], high[:, 0]])
            heights = np.zeros(len(edges) - 1)
            for first, stop, limit in zip(*np.searchsorted(edges, [low[:, 0], high[:, 0]]), limits, strict=True):
                heights[first:stop] = np.maximum(heights[first:stop], limit)
            estimates = 1 - _numbers(tiles, "estimate")
            name = "certified limit" if len(box.free) == 1 else "limit, over the rest"
            ax.stairs(heights, edges, baseline=None, color=_BLUE, linewidth=1, label=name)
            ax.plot(centre[:, 0], estimates, ".", color=style.GREY, markersize=2, label="estimates", rasterized=True)
            ax.axhline(allowed, label="claimed", **_CLAIMED)
            mark, label = 1 - (row["estimate"] or 0), "probability of failure"
            seen = np.nanmax([*estimates, allowed, mark if row["verdict"] == "violated" else 0])
            ax.set_ylim(0, 1.05 * max(seen, min(heights.max(), max(4 * seen, heights.min()))))
        if row["verdict"] == "violated":
            ax.plot(telling[0], mark, linestyle="", label="counterexample", clip_on=False, **_STAR)
        style.annotate(ax, f"{_title(row, box)}: {row['verdict']}", box.free[0].label, label)
        _legend(ax)
    return figure
