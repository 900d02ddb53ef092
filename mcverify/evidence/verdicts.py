"""From a claim and its tallies to a verdict."""

import math
from dataclasses import dataclass

from mcverify.evidence import intervals
from mcverify.evidence.records import Record
from mcverify.evidence.tallies import EventTally, SeriesTally, probes_of
from mcverify.kernels.reduce.counting import ROUNDING
from mcverify.kernels.reduce.sketch import RESOLUTION
from mcverify.model.claims import Bracket, Claim
from mcverify.model.experiment import Range

VERDICTS = ("violated", "undecided", "matches", "holds", "vacuous", "inapplicable")

RATE_TOLERANCE = 0.05  # of min(level, 1 − level)
CERTAIN_TOLERANCE = 1e-4  # at a level of 0 or 1
MEAN_TOLERANCE = 0.01
_QUANTILE_SHARE = 0.1  # of a row's δ; its estimate gets the rest
_LARGEST_SHARE = 0.02  # of the sum of squares that one replicate may hold, for an asymptotic interval


@dataclass(slots=True)
class Row:
    """The fixed columns of summary.parquet that follow `claim`."""

    kind: str
    verdict: str = "undecided"
    replicates: int = 0
    failed: int = 0
    claimed: float | None = None
    estimate: float | None = None
    mcse: float | None = None
    lower: float | None = None
    upper: float | None = None
    interval_kind: str | None = None
    bound: float | None = None
    quantile: float | None = None
    quantile_lower: float | None = None
    quantile_upper: float | None = None
    tightness: float | None = None
    failure_ratio: float | None = None
    witness: int | None = None
    fallacy: bool = False
    note: str = ""

    def remark(self, text: str) -> None:
        self.note = f"{self.note}; {text}" if self.note else text


def judge(claim: Claim, record: Record, delta: float) -> Row:
    """`delta` is this row's share of the study's."""
    event, series, ratio = probes_of(claim)
    row = Row(claim.kind, fallacy=claim.fallacy)
    values: SeriesTally = record.tally(series)
    if isinstance(claim.bound, tuple):
        row.bound = claim.ends[1]
    if claim.kind == "mean":
        _judge_mean(row, claim, values, _series_range(claim, record), delta)
    else:
        row.claimed = claim.level[1]
        if event is not None:
            _judge_rate(row, claim, record.tally(event), delta * (1 - _QUANTILE_SHARE))
        else:
            row.replicates, row.failed = values.size() + values.failed, values.failed
        if claim.bound is not None and 0 < claim.level[1] <= 1:
            _add_tightness(row, claim, values, ratio and record.tally(ratio), delta * _QUANTILE_SHARE)
    if claim.unmet:
        row.verdict, row.note = "inapplicable", "assumes " + "; ".join(claim.unmet)
    elif reason := _vacuity(claim, _series_range(claim, record)):
        row.verdict, row.note = "vacuous", reason
    low, high = record.ranges[claim.outcome]
    if series.other is None and not _within(values, (low, high)):
        row.remark(f"{claim.outcome} left its declared range [{low:g}, {high:g}]")
    if row.failed:
        row.remark(f"{row.failed:,} failed")
    return row


def is_settled(claim: Claim, row: Row) -> bool:
    """Whether more replicates have nothing left to decide."""
    if row.verdict == "matches":
        return claim.exact  # an inequality may yet be false by less than the tolerance
    if row.verdict == "holds" and claim.kind == "always":
        return row.lower is not None and row.lower > 1 - CERTAIN_TOLERANCE
    return row.verdict != "undecided"


def _series_range(claim: Claim, record: Record) -> Range:
    low, high = record.ranges[claim.outcome]
    if claim.kind == "mean" and isinstance(claim.bound, str):
        other_low, other_high = record.ranges[claim.bound]
        return low - other_high, high - other_low
    return low, high


def _within(values: SeriesTally, limits: Range) -> bool:
    if limits[0] <= values.low and values.high <= limits[1]:
        return True
    slack = ROUNDING * max(1.0, *(abs(end) for end in limits if math.isfinite(end)), 0.0)
    return limits[0] - slack <= values.low and values.high <= limits[1] + slack


def _vacuity(claim: Claim, limits: Range) -> str:
    if claim.vacuous:
        return claim.vacuous
    strict, lenient = claim.ends
    if math.isnan(strict) or math.isnan(lenient) or any(map(math.isnan, claim.level)):
        return "the bound is undefined"
    if claim.level[1] < 0 or (claim.level[1] == 0 and not claim.exact):
        return f"the level, {claim.level[1]:.3g}, is not above 0"
    if math.isinf(strict):
        return "the bound is infinite"
    if isinstance(claim.bound, tuple) and not claim.exact:
        if claim.side == "at_most" and strict >= limits[1]:
            return f"{claim.outcome} never exceeds {limits[1]:g}"
        if claim.side == "at_least" and strict <= limits[0]:
            return f"{claim.outcome} is never below {limits[0]:g}"
    return ""


def _compare(row: Row, lower: float, upper: float, side: str, claimed: Bracket, tolerance: float) -> None:
    """Set the interval, and the verdict on the claim that the true value is on `side` of `claimed`."""
    row.lower, row.upper = lower, upper
    low, high = claimed
    is_below, is_above = upper < low - ROUNDING * abs(low), lower > high + ROUNDING * abs(high)
    if (is_below and side != "at_most") or (is_above and side != "at_least"):
        row.verdict = "violated"
    elif (side == "at_least" and lower >= high) or (side == "at_most" and upper <= low):
        row.verdict = "holds"
    elif high - tolerance <= lower and upper <= low + tolerance:
        row.verdict = "matches"
    elif row.estimate is not None and math.isfinite(upper - lower):
        gap = min(abs(row.estimate - low), abs(row.estimate - high))
        radius = upper - row.estimate if row.estimate < low else row.estimate - lower
        if row.failed > max(gap, tolerance) * row.replicates:
            row.remark("the verdict depends on how the failures are counted")
        elif (reach := max(gap, tolerance - gap)) > 0:
            needed = 1.1 * row.replicates * max(radius / reach, 1.0) ** (2 if row.mcse else 1)
            row.remark(f"needs about {float(f'{max(needed, 2 * row.replicates):.1g}'):,.0f} replicates")


def _judge_rate(row: Row, claim: Claim, counts: EventTally, delta: float) -> None:
    row.replicates, row.failed, row.interval_kind = counts.met, counts.failed, "finite-sample"
    judged, level = counts.met - counts.failed, claim.level[1]
    if judged == 0:
        row.remark("no replicate met the premise" if claim.given and not counts.failed else "no evidence")
        return
    row.estimate, row.witness = counts.lenient / judged, counts.witness
    row.mcse = math.sqrt(row.estimate * (1 - row.estimate) / judged)
    is_bracket = claim.ends[0] != claim.ends[1]
    delta /= 1 + is_bracket
    # Failures count against the claim at the lower end, and for it at the upper.
    lower = intervals.rate_interval(counts.strict, counts.met, delta, level)[0]
    upper = intervals.rate_interval(counts.lenient + counts.failed, counts.met, delta, level)[1]
    misses = judged - counts.lenient
    if claim.kind == "always":
        row.lower, row.upper = lower, upper
        if misses:
            row.verdict = "violated"
            row.remark(f"broken by {misses:,}, worst by replicate {counts.witness}")
        elif counts.strict == counts.met:
            row.verdict = "holds"
            row.remark(f"exceptions are rarer than {1 - lower:.2g}")
    elif not math.isnan(level):
        tolerance = RATE_TOLERANCE * min(level, 1 - level) or CERTAIN_TOLERANCE
        _compare(row, lower, upper, "equals" if claim.exact else "at_least", claim.level, tolerance)
        if misses and 0 <= level < 1:
            row.failure_ratio = (1 - level) * judged / misses
    if row.verdict == "undecided" and counts.strict < counts.lenient:
        row.remark(f"the rate is {counts.strict / judged:.4g} at the bound's strict end")


def _judge_mean(row: Row, claim: Claim, values: SeriesTally, limits: Range, delta: float) -> None:
    count, mean, squares = values.moments()
    row.replicates, row.failed = count + values.failed, values.failed
    strict, lenient = claim.ends
    row.claimed = lenient
    if isinstance(claim.bound, str):
        row.remark(f"the mean of {claim.outcome} − {claim.bound}")
    if count == 0:
        row.remark("no replicate met the premise" if claim.given and not values.failed else "no evidence")
        return
    sd = math.sqrt(squares / (count - 1)) if count > 1 else math.nan
    row.estimate, row.mcse = mean, sd / math.sqrt(count)
    row.tightness = _ratio(mean, row.bound)
    if 0 < limits[1] - limits[0] < math.inf and _within(values, limits):
        row.interval_kind = "finite-sample"
        lower = _end_with_failures(count, mean, squares, values.failed, limits, -1, delta)
        upper = _end_with_failures(count, mean, squares, values.failed, limits, 1, delta)
    else:
        row.interval_kind = "asymptotic"
        if doubt := _asymptotic_doubt(claim, values, mean, squares):
            row.remark(doubt)
            return
        radius = intervals.asymptotic_mean_radius(count, sd, delta)
        lower, upper = mean - radius, mean + radius
    if not math.isnan(strict) and not math.isnan(lenient):
        tolerance = MEAN_TOLERANCE * (abs(strict) or sd)
        _compare(row, lower, upper, claim.side, (min(strict, lenient), max(strict, lenient)), tolerance)


def _end_with_failures(
    count: int, mean: float, squares: float, failed: int, limits: Range, direction: int, delta: float
) -> float:
    """One end of a bounded mean's interval, with each failure counted as that end of the range."""
    gap, total = limits[direction > 0] - mean, count + failed
    squares += gap * gap * count * failed / total
    radius = intervals.bounded_mean_radius(total, squares, limits[1] - limits[0], delta)
    return min(max(mean + gap * failed / total + direction * radius, limits[0]), limits[1])


def _asymptotic_doubt(claim: Claim, values: SeriesTally, mean: float, squares: float) -> str:
    if not claim.finite_variance or not math.isfinite(squares):
        return "the variance is infinite"
    if values.failed:
        return "a failed replicate could have any value; a declared range would limit it"
    if values.high - values.low <= ROUNDING * abs(mean):
        return "the sample SD is 0, which says nothing of rare values; a declared range would"
    if max(values.high - mean, mean - values.low) ** 2 > _LARGEST_SHARE * squares:
        return "the variance rests on a few replicates"
    return ""


def order_at(level: float, count: int) -> int:
    """The position of the least value that has this share of the sample at or below it."""
    return min(count, max(1, math.ceil(level * count * (1 - 1e-15))))


def _quantile(claim: Claim, values: SeriesTally, delta: float) -> tuple[float | None, ...]:
    """The bound that would just reach the claimed level, and its interval."""
    count, level, is_upper = values.size(), claim.level[1], claim.side == "at_most"
    if count == 0:
        return None, None, None
    if level == 1:
        return (values.high if is_upper else values.low), None, None
    low, high = intervals.order_interval(level, count + values.failed, delta)
    orders = (low - values.failed, order_at(level, count), high)
    if not is_upper:
        orders = (count + 1 - orders[2], count + 1 - orders[1], count + 1 - orders[0])
    lower, quantile, upper = values.order_statistics(*orders)
    return quantile, lower - RESOLUTION * abs(lower) if math.isfinite(lower) else lower, upper


def _add_tightness(row: Row, claim: Claim, values: SeriesTally, ratios: SeriesTally | None, delta: float) -> None:
    row.quantile, row.quantile_lower, row.quantile_upper = _quantile(claim, values, delta)
    row.tightness = _ratio(row.quantile, row.bound) if ratios is None else _quantile(claim, ratios, delta)[0]


def _ratio(value: float | None, bound: float | None) -> float | None:
    return value / bound if value is not None and bound and math.isfinite(bound) else None
