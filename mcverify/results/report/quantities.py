"""What a figure can show: estimates with intervals, and what each is claimed or meant to be."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from mcverify.errors import InputError, unknown
from mcverify.evidence.measure_table import Reading
from mcverify.evidence.measures import NEEDS, PAIRED, RATES
from mcverify.evidence.verdicts import ASYMPTOTIC
from mcverify.results.report.view import Row, View, as_number, grouped, is_judged
from mcverify.results.terminal import entries

Names = str | Sequence[str] | None
# The keys that a quantity adds to its rows. SERIES tells apart the claims, or the outcomes, of one figure.
CENTRE, LOWER, UPPER, TARGET, SERIES = " centre", " lower", " upper", " target", " series"
INTERVAL_ERRORS = 1.96
_ERRORS_NOTE = "Intervals reach 1.96 Monte Carlo standard errors to each side."
_SMALL_CLAIMED, _SMALL_SEEN = 0.02, 0.002  # failure probabilities that a linear axis would press against its end


class Quantity(NamedTuple):
    rows: list[Row]
    title: str
    axis: str
    caption: str
    target: str = ""  # what TARGET is, for the legend
    is_failure: bool = False  # a probability on a log axis, whose CENTRE is None where no failure was seen


def listed(names: Names) -> list[str]:
    return [] if names is None else [names] if isinstance(names, str) else list(names)


def is_apparent(row: Row) -> bool:
    return row.get("interval_kind") == ASYMPTOTIC and "verdict" in row


def _guarantee(rows: list[Row]) -> str:
    drawn = [row for row in rows if row[LOWER] is not None or row[UPPER] is not None]
    if not drawn:
        return ""
    apparent, note = sum(map(is_apparent, drawn)), " The intervals hold all at once, for the whole study."
    if apparent == len(drawn):
        note = " The intervals are asymptotic, and not guaranteed."
    elif apparent:
        note = " Intervals at open marks are asymptotic, and not guaranteed; the others hold all at once."
    if any(math.isinf(row[end] or 0.0) for row in drawn for end in (LOWER, UPPER)):
        note += " An interval that is drawn on one side only has no end on the other."
    return note


def _with_points(row: Row, series: str, *values: float | None) -> Row:
    return row | {SERIES: series} | dict(zip((CENTRE, LOWER, UPPER, TARGET), values, strict=True))


def _title(rows: list[Row]) -> str:
    return rows[0][SERIES] if len({row[SERIES] for row in rows}) == 1 else ""


def failure_of(row: Row) -> list[float | None]:
    """The probability of failure, and its lower and upper limits. Rare mode has them without the rounding of 1 − p."""
    if entries.is_rare(row):
        return [row["failure"], row["failure_lower"], row["failure_upper"]]
    return [None if row[key] is None else 1 - row[key] for key in ("estimate", "upper", "lower")]


def coverages(view: View, claims: list[str], scale: str | None) -> Quantity:
    """How often each claim's event happened or, where failures are rare, how often it did not."""
    if scale not in (None, "log", "linear"):
        raise unknown("scale", scale, ["log", "linear"])
    rows, failures = [], []
    for name in claims:
        title = view.claim_title(name)
        if not view.check(view.rows_of(name)[0]).is_rate:
            raise InputError(f'{name} is not about a probability: draw it with plot("bound")')
        for row in view.rows_of(name):
            claimed = row["claimed"] if is_judged(row) else None
            rows.append(_with_points(row, title, row["estimate"], row["lower"], row["upper"], claimed))
            seen, lower, upper = failure_of(row)
            allowed = view.record(row["cell"]).claims[name].failure[0] if is_judged(row) else None
            failures.append(_with_points(row, title, seen or None, lower, upper, allowed or None))
    subject = claims[0] if len(claims) == 1 else "each claim"
    if scale == "log" or (scale is None and _are_small(failures)):
        caption = f"How often {subject} failed, against the most that is claimed.{_guarantee(rows)}"
        return Quantity(failures, _title(rows), "failure probability", caption, "claimed", is_failure=True)
    caption = f"Coverage of {subject} against the claimed level.{_guarantee(rows)}"
    return Quantity(rows, _title(rows), "coverage", caption, "claimed")


def _are_small(failures: list[Row]) -> bool:
    claimed, seen = ([row[key] for row in failures if row[key]] for key in (TARGET, CENTRE))
    return min(claimed, default=1) < _SMALL_CLAIMED or max(seen, default=1) < _SMALL_SEEN


def _bound(row: Row) -> float | None:
    """A random bound is drawn as the fixed bound that would be as tight."""
    if row["verdict"] == "vacuous":
        return None
    if row["kind"] not in entries.RATE_KINDS:
        return as_number(row["claimed"])
    if row["bound"] is None and row["tightness"] and row["quantile"] is not None:
        return float(row["quantile"] / row["tightness"])
    return as_number(row["bound"])


def bounded(view: View, name: str) -> Quantity:
    """What a claim's bound limits: a quantile, an extreme, a mean, a variance or a ratio."""
    check, title = view.check(view.rows_of(name)[0]), view.claim_title(name)
    claim, target = check.claim, "bound"
    keys = ("quantile", "quantile_lower", "quantile_upper") if check.is_rate else ("estimate", "lower", "upper")
    rows = [_with_points(row, title, *(row[key] for key in keys), _bound(row)) for row in view.rows_of(name)]
    axis = f"{check.measure} of {view.title(claim.outcome)}"
    if claim.bottom is not None:
        axis = f"mean of {view.title(claim.outcome)} / mean of {view.title(claim.bottom)}"
    elif claim.other is not None and check.is_rate:
        target = "a fixed bound as tight as the random one"
    elif claim.other is not None:
        axis += f" − {'' if claim.kind == 'mean' else 'mean of '}{view.title(claim.other)}"
    caption = f"The bound of {name} against the simulated {check.measure} that it limits.{_guarantee(rows)}"
    if claim.kind == "probability" and any(row[CENTRE] is None for row in rows):
        caption += " No point is drawn where the sample cannot bound the quantile on both sides."
    return Quantity(rows, title, axis, caption, target)


def _with_errors(row: Row, series: str, estimate: float | None, is_rate: bool, target: float | None) -> Row:
    if estimate is None or row["mcse"] is None:
        return _with_points(row, series, estimate, None, None, target)
    radius = INTERVAL_ERRORS * row["mcse"]
    if not is_rate:
        return _with_points(row, series, estimate, estimate - radius, estimate + radius, target)
    if estimate in (0, 1):
        radius = entries.rate_limit(row["replicates"] - row.get("failed", 0))
    return _with_points(row, series, estimate, max(estimate - radius, 0.0), min(estimate + radius, 1.0), target)


def means(view: View, outcomes: list[str]) -> Quantity:
    rows = []
    for name in outcomes:
        title = view.title(name)
        for cell, own in grouped(view.rows_about(name), "cell").items():
            is_rate = entries.is_rate(view.result, cell, name)
            rows += [_with_errors(row, title, row["mean"], is_rate, None) for row in own]
    caption = f"The mean of {' and of '.join(outcomes)}. {_ERRORS_NOTE} Each stands alone, and is approximate."
    return Quantity(rows, _title(rows), f"mean of {_title(rows)}" if len(outcomes) == 1 else "mean", caption)


def measured(view: View, measure: str, reference: str | None) -> Quantity:
    """One measure of each method's performance."""
    if view.result.manifest.comparison is None:
        raise InputError("measures belong to a comparison of methods: name an outcome instead")
    if measure not in NEEDS:
        raise unknown("measure", measure, NEEDS)
    reference = reference or view.result.manifest.comparison["reference"]
    if measure in PAIRED and reference is None:
        raise InputError(f"{measure} needs a reference: give reference={view.methods[0]!r}, say")
    table = view.result.measures(reference=reference)
    level, words = Reading.of(table).level, measure.replace("_", " ").replace("bias elim", "bias-elim")
    words = " ".join(word.upper() if word in ("se", "mse", "rmse") else word for word in words.split())
    target, target_name = _ideal(measure, level)
    rows = [row for row in view.rows_from(table) if row["measure"] == measure]
    rows = [_with_errors(row, "", row["estimate"], measure in RATES, target) for row in rows]
    if all(row[CENTRE] is None for row in rows):
        raise InputError(f"no method has a value of {measure}: result.measures() says why")
    against = f" against {reference}" if measure in PAIRED else ""
    axis = f"{words}{against}{' (%)' if measure in entries.PERCENTAGES else ''}"
    return Quantity(rows, "", axis, f"Each method's {words}{against}. {_ERRORS_NOTE}", target_name)


def _ideal(measure: str, level: float) -> tuple[float | None, str]:
    if measure == "power":
        return 1 - level, "nominal size"
    if measure in RATES:
        return level, "nominal"
    return (0.0, "") if measure in ("bias", *entries.PERCENTAGES, *PAIRED) else (None, "")


def chosen(view: View, outcome: Names, measure: str | None, reference: str | None) -> Quantity:
    """The means of outcomes or, by default in a comparison, a measure."""
    if outcome is not None and measure is not None:
        raise InputError("give outcome or measure, not both")
    if measure is not None or (view.methods and outcome is None):
        return measured(view, measure or "bias", reference)
    return means(view, listed(outcome) or list(view.outcomes)[:1])
