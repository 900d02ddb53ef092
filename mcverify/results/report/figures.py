"""Which figures a study gets, and drawing one of them."""

import inspect
import itertools
from collections.abc import Callable, Iterable
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mcverify.errors import InputError, unknown
from mcverify.evidence.verdicts import VERDICTS
from mcverify.results.report import across_cells, drawing, performance, quantities, style, tail, within_cell
from mcverify.results.report.slack import steps_in
from mcverify.results.report.view import View, is_judged
from mcverify.results.result import Result

Choice = tuple[str, dict[str, Any]]  # a kind, and its options
KINDS: dict[str, Callable[..., str]] = {
    "coverage": across_cells.coverage,
    "bound": across_cells.bound,
    "tightness": across_cells.tightness,
    "mean": across_cells.mean,
    "curve": across_cells.curve,
    "tail": tail.tail,
    "distribution": within_cell.distribution,
    "slack": within_cell.slack,
    "boxes": within_cell.boxes,
    "histogram": within_cell.histogram,
    "lollipop": performance.lollipop,
    "nested_loop": performance.nested_loop,
    "power": performance.power,
    "zip": performance.zip_plot,
}
_NARROWING = ("cell", "where", "method", "index")  # every kind takes these
_MOST_CLAIMS, _MOST_OTHERS = 6, 4  # of each kind in a report; `plot` draws any
_MOST_LISTED = 12  # cells, in a report's lollipop plots
_MOST_BOXES = 30


def _each(kind: str, key: str, names: Iterable[str], most: int = _MOST_OTHERS) -> list[Choice]:
    return [(kind, {key: name}) for name in itertools.islice(names, most)]


def choices(view: View) -> list[Choice]:
    """Claims that are violated come first, and those that only restate an exact law last."""

    def interest(claim: str) -> tuple[int, bool, bool]:
        rows = view.claims[claim]
        worst = min(VERDICTS.index(row["verdict"]) for row in rows)
        return min(worst, VERDICTS.index("undecided")), view.claim(rows[0]).exact, rows[0]["kind"] == "always"

    claims = sorted((name for name, rows in view.claims.items() if any(map(is_judged, rows))), key=interest)
    arrays = [name for name in claims if view.is_array(view.claims[name])]
    found = _claim_choices(view, [name for name in claims if name not in arrays])
    found += _curve_choices(view, arrays)
    found += _each("tail", "claim", (name for name in claims if tail.curves_of(view, [name])), _MOST_CLAIMS)
    proofs = (cell for cell in itertools.islice(view.cells, 50) if len(steps_in(view, cell)) > 1)
    found += _each("slack", "cell", proofs, 2)
    return found + (_method_choices(view) if view.methods else _outcome_choices(view, has_claims=bool(claims)))


def _claim_choices(view: View, claims: list[str]) -> list[Choice]:
    rates = [name for name in claims if view.claims[name][0]["kind"] == "probability"]
    inequalities = [name for name in claims if not view.claim(view.claims[name][0]).exact]
    is_swept, found = view.sweep(None, []) is not None, []
    if is_swept or view.methods or len(view.cells) > drawing.MOST_CURVES:
        found += _each("coverage", "claim", rates, _MOST_CLAIMS)
    elif rates:
        found.append(("coverage", {}))
    shows_all = is_swept or bool(view.methods)
    bounded = (name for name in (claims if shows_all else inequalities) if view.claims[name][0]["kind"] != "always")
    bounded = (name for name in bounded if across_cells.has_bound(view, name))
    found += _each("bound", "claim", bounded, _MOST_CLAIMS if shows_all else 1)
    if len(view.varying) >= 2 and (len(view.result.manifest.study.get("grid", {})) >= 2 or is_swept):
        found += _each("tightness", "claim", (c for c in inequalities if across_cells.has_tightness(view, c)), 3)
    return found


def _curve_choices(view: View, claims: list[str]) -> list[Choice]:
    """With many cells, a claim's curve is that of the cell where it fares worst."""
    is_crowded, found = len(view.cells) > drawing.MOST_CURVES, []
    for name in claims[:_MOST_CLAIMS]:
        worst = min(view.claims[name], key=lambda row: VERDICTS.index(row["verdict"]))
        options = {"claim": name, "cell": worst["cell"]} if is_crowded else {"claim": name}
        found.append(("curve", options))
        if worst["kind"] == "probability" and across_cells.has_bound(view, name):
            found.append(("bound", options))
    claimed = {view.claim(view.claims[name][0]).outcome for name in claims}
    others = (name for name, rows in view.outcomes.items() if view.is_array(rows) and name not in claimed)
    for name in itertools.islice(others, _MOST_OTHERS):
        cell = view.outcomes[name][0]["cell"]
        found.append(("curve", {"outcome": name, "cell": cell} if is_crowded else {"outcome": name}))
    return found


def _outcome_choices(view: View, has_claims: bool) -> list[Choice]:
    numbers = [name for name, rows in view.outcomes.items() if not view.is_array(rows)]
    marked, varied = within_cell.marked_outcomes(view), [n for n in numbers if view.outcomes[n][0]["sd"] != 0]
    most = 2 if marked else 1 if has_claims else _MOST_OTHERS
    found = _each("distribution", "outcome", marked or varied or numbers, most)
    if not has_claims and view.sweep(None, []) is not None:
        found += _each("mean", "outcome", varied)
    if not has_claims and len(view.varying) > 2:
        found += _each("nested_loop", "outcome", varied)
    stem, boxes = next(iter(within_cell.families(view).items()), ("", {}))
    has_curve = any(view.claim(rows[0]).outcome == stem for rows in view.claims.values())
    if boxes and not has_curve and (len(boxes) <= _MOST_BOXES or stem not in view.outcomes):
        found += _each("boxes", "cell", view.cells)
    if set(view.result.manifest.featured) & set(numbers):
        found += _each("histogram", "cell", view.cells)
    return found


def _method_choices(view: View) -> list[Choice]:
    """A figure that has no room for every cell is of the one with the lowest coverage, or of those in line with it."""
    rows = [row for row in view.rows_from(view.result.measures()) if row["estimate"] is not None]
    known = {row["measure"] for row in rows}
    coverages = [row for row in rows if row["measure"] == "coverage"]
    cell = min(coverages, key=lambda row: row["estimate"])["cell"] if coverages else view.first_cell
    measures = [name for name in ("bias", "empirical_se", "coverage") if name in known]
    measures = measures or [name for name in ("power",) if name in known]
    place = {"cell": cell} if len(view.cells) > _MOST_LISTED else {}
    found: list[Choice] = [("lollipop", {"measure": name, **place}) for name in measures]
    if len(view.varying) > 1 or place:
        found += _each("nested_loop", "measure", measures)
    if "power" in known:
        x = performance.steepest(view, quantities.measured(view, "power", None))
        others = {name: [view.cells[cell][name]] for name in view.varying if name != x}
        is_crowded = x is not None and len({view.setting(c, others) for c in view.cells}) > len(drawing.SETTING_LINES)
        found.append(("power", {"where": others} if is_crowded else {}))
    if coverages:
        found.append(("zip", {"cell": cell}))
    return found + _each("distribution", "outcome", ["error"] if "bias" in known else [])


def draw(
    view: View, kind: str, ax: Axes | None, new_figure: Callable[..., Figure], **options: Any
) -> tuple[Figure, str]:
    """Returns the figure and its caption."""
    if kind not in KINDS:
        raise unknown("kind of figure", kind, KINDS)
    accepted = [*list(inspect.signature(KINDS[kind]).parameters)[2:], *_NARROWING]
    if strange := sorted(options.keys() - accepted):
        raise InputError(f"a {kind} figure takes {', '.join(accepted)}, not {strange[0]}")
    view = view.narrowed(**{name: options.pop(name) for name in _NARROWING if name in options})
    with style.applied():
        axes = ax or new_figure(figsize=(style.WIDTH, style.HEIGHT), layout="constrained").add_subplot()
        caption, figure = KINDS[kind](view, axes, **options), axes.get_figure(root=True)
        assert figure is not None
        _name_retired_methods(view, axes)
        if ax is None:
            _make_room(figure, axes, kind, len(view.methods))
    return figure, caption


def _name_retired_methods(view: View, ax: Axes) -> None:
    if retired := [method for method in view.methods if method in view.result.retired_methods]:
        if ax.get_legend() is None:
            style.legend(ax, [(style.key(linestyle=""), "")])
        if legend := ax.get_legend():
            legend.set_title(style.words(f"no longer in the code: {', '.join(retired)}"))


def _make_room(figure: Figure, ax: Axes, kind: str, methods: int) -> None:
    """Larger for a long legend, a long list or many panels, so that the data keep their space."""
    legend = ax.get_legend()
    lines = sum(label.get_text().count("\n") + 1 for label in legend.get_texts()) if legend else 0
    height = style.HEIGHT - 0.3
    if ax.yaxis_inverted():
        height = max(height, 0.7 + max(0.3, 0.1 * methods) * len(ax.get_yticks()))
    if kind == "nested_loop":
        height += 0.2 * len(ax.texts)
    figure.set_size_inches(max(style.WIDTH, 0.85 * len(ax.child_axes)), height + 0.15 * lines)


def plot(result: Result, kind: str | None, ax: Axes | None, **options: Any) -> Figure:
    from matplotlib import pyplot

    view = View(result)
    if kind is not None and kind not in KINDS and (kind in view.claims or kind in view.outcomes):
        kind, options = None, {"claim" if kind in view.claims else "outcome": kind, **options}
    return draw(view, kind or _usual_kind(view, options), ax, pyplot.figure, **options)[0]


def _usual_kind(view: View, options: dict[str, Any]) -> str:
    outcomes = quantities.listed(options.get("outcome"))
    if outcomes:
        return "curve" if view.is_array(view.rows_about(outcomes[0])) and "index" not in options else "distribution"
    claims = [view.rows_of(name) for name in quantities.listed(options.get("claim")) or view.claims]
    if "measure" in options or (view.methods and not claims):
        return "lollipop"
    if claims and tail.curves_of(view, [rows[0]["claim"] for rows in claims]):
        return "tail"
    if any(rows[0]["kind"] == "probability" for rows in claims):
        return "coverage"
    if all(map(view.is_array, claims or view.outcomes.values())) and "index" not in options:
        return "curve"
    first = view.claim(claims[0][0]) if claims else None
    is_of_outcome = first is None or (first.outcome in view.outcomes and first.kind in ("mean", "always"))
    return "distribution" if is_of_outcome else "bound"
