"""Which figures a study gets, and drawing one of them."""

import inspect
import itertools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mcverify.errors import InputError, unknown
from mcverify.results.report import across_cells, style, within_cell
from mcverify.results.report.slack import steps_in
from mcverify.results.report.view import View
from mcverify.results.result import Result

Choice = tuple[str, dict[str, str]]
KINDS: dict[str, Callable[..., str]] = {
    draw.__name__: draw
    for draw in (
        across_cells.coverage, across_cells.bound, across_cells.tightness, across_cells.mean,
        within_cell.distribution, within_cell.slack, within_cell.boxes, within_cell.histogram,
    )
}  # fmt: skip
_MOST_CLAIMS, _MOST_OTHERS = 6, 4  # of each kind in a report; `plot` draws any


def choices(view: View) -> Iterator[Choice]:
    """Claims that are violated come first, and those that only restate an exact law last."""

    def interest(claim: str) -> tuple[bool, bool, bool]:
        rows = view.claims[claim]
        is_violated = any(row["verdict"] == "violated" for row in rows)
        return not is_violated, view.claim(rows[0]).exact, rows[0]["kind"] == "always"

    def each(kind: str, key: str, names: Any, most: int = _MOST_OTHERS) -> Iterator[Choice]:
        return ((kind, {key: name}) for name in itertools.islice(names, most))

    claims = sorted(
        (name for name, rows in view.claims.items() if any(map(across_cells.is_judged, rows))), key=interest
    )
    rates = [name for name in claims if view.claims[name][0]["kind"] == "probability"]
    inequalities = [name for name in claims if not view.claim(view.claims[name][0]).exact]
    is_swept, first = view.sweep(None) is not None, view.cell(None)
    if is_swept or len(view.cells) > across_cells.MOST_CURVES:
        yield from each("coverage", "claim", rates, _MOST_CLAIMS)
    elif rates:
        yield "coverage", {}
    bounded = (c for c in (claims if is_swept else inequalities) if view.claims[c][0]["kind"] != "always")
    bounded = (name for name in bounded if across_cells.has_bound(view, name))
    yield from each("bound", "claim", bounded, _MOST_CLAIMS if is_swept else 1)
    if len(view.varying) >= 2 and (len(view.result.manifest.study.get("grid", {})) >= 2 or is_swept):
        yield from each("tightness", "claim", (c for c in inequalities if across_cells.has_tightness(view, c)), 3)
    yield from each(
        "slack", "cell", (cell for cell in itertools.islice(view.cells, 50) if len(steps_in(view, cell)) > 1), 2
    )
    marked = [name for name in view.outcomes if within_cell.bounded_rows(view, first, name)]
    varied = [name for name, rows in view.outcomes.items() if rows[0]["sd"] != 0]
    yield from each(
        "distribution", "outcome", marked or varied or view.outcomes, 2 if marked else 1 if claims else _MOST_OTHERS
    )
    if is_swept and not claims:
        yield from each("mean", "outcome", varied)
    if within_cell.families(view):
        yield from each("boxes", "cell", view.cells)
    if set(view.result.manifest.featured) & view.outcomes.keys():
        yield from each("histogram", "cell", view.cells)


def draw(
    view: View, kind: str, ax: Axes | None, new_figure: Callable[..., Figure], **options: Any
) -> tuple[Figure, str]:
    """Returns the figure and its caption."""
    if kind not in KINDS:
        raise unknown("kind of figure", kind, KINDS)
    accepted = list(inspect.signature(KINDS[kind]).parameters)[2:]
    for name in options.keys() - accepted:
        raise InputError(f"a {kind} figure takes {', '.join(accepted)}, not {name}")
    with matplotlib.rc_context(style.RC), warnings.catch_warnings(action="ignore", category=UserWarning):
        axes = ax or new_figure(figsize=(style.WIDTH, style.HEIGHT), layout="constrained").add_subplot()
        caption, figure = KINDS[kind](view, axes, **options), axes.get_figure(root=True)
        assert figure is not None
        if ax is None:
            _make_room(figure, axes)
    return figure, caption


def _make_room(figure: Figure, ax: Axes) -> None:
    """Taller for a long legend or a long list of labels, so that the data keep their space."""
    legend = ax.get_legend()
    lines = sum(label.get_text().count("\n") + 1 for label in legend.get_texts()) if legend else 0
    rows = len(ax.get_yticks()) if ax.yaxis_inverted() else 0
    figure.set_figheight(max(style.HEIGHT - 0.3, 0.7 + 0.3 * rows) + 0.15 * lines)


def plot(result: Result, kind: str | None, ax: Axes | None, **options: Any) -> Figure:
    from matplotlib import pyplot

    view = View(result)
    if kind is not None and kind not in KINDS and (kind in view.claims or kind in view.outcomes):
        kind, options = None, {"claim" if kind in view.claims else "outcome": kind, **options}
    if kind is None:
        is_rate = [
            row["kind"] == "probability"
            for name, (row, *_) in view.claims.items()
            if options.get("claim", name) == name
        ]
        kind = "coverage" if any(is_rate) and "outcome" not in options else "distribution"
    return draw(view, kind, ax, pyplot.figure, **options)[0]
