"""How badly a cell treats its claim, as one number that a search can climb, and what its winner shows."""

import math
from typing import Literal, NamedTuple

from mcverify.evidence.kinds import Check, check_of
from mcverify.evidence.kinds.events import QUANTILE_SHARE, EventCheck
from mcverify.evidence.records import Record
from mcverify.evidence.tallies import order_at
from mcverify.model.claims import Claim

Goal = Literal["violation", "tightness"]
GOALS: tuple[Goal, ...] = ("violation", "tightness")
_ANY_DELTA = 0.5  # for a judgement whose interval is not read


class Score(NamedTuple):
    badness: float
    estimate: float  # of the claim's probability or moment, or of its tightness
    claimed: float


NO_SCORE = Score(-math.inf, math.nan, math.nan)  # the claim says nothing here, or no replicate had a value


def score_of(record: Record, goal: Goal) -> Score:
    """That of the worst row, where the claim has one for each position or method."""
    return max((row_score(check, record, goal) for _, check in record.checks), key=lambda score: score.badness)


def row_score(check: Check, record: Record, goal: Goal) -> Score:
    judgement = check.judge(record, _ANY_DELTA)
    estimate, claimed = judgement.estimate, judgement.claimed
    # A bound that is too large to say anything still has a constant that would do.
    is_silent = judgement.verdict == "inapplicable" or (judgement.verdict == "vacuous" and goal == "violation")
    if is_silent or check.claim.vacuous or estimate is None or claimed is None:
        return NO_SCORE
    if goal == "tightness":
        tightness = _tightness(check, record, estimate)
        score = Score(direction_of(check.claim) * tightness, tightness, 1.0)
    elif isinstance(check, EventCheck):
        score = Score(_excess_of_misses(check, record), estimate, claimed)
    else:
        gap = estimate - claimed
        score = Score({"at_most": gap, "at_least": -gap, "equals": abs(gap)}[check.claim.side], estimate, claimed)
    return NO_SCORE if math.isnan(score.badness) else score


def has_tightness(claim: Claim) -> bool:
    return claim.bound is not None and (claim.other is None or claim.kind in ("probability", "always"))


def direction_of(claim: Claim) -> int:
    """1 if the claim needs its bound times a constant that is large enough, and −1 if small enough."""
    return -1 if (claim.side == "at_least") != (claim.ends[1] < 0) else 1


def _tightness(check: Check, record: Record, estimate: float) -> float:
    """The sample's own quantile is used even where it is too far out to be reported."""
    claim = check.claim
    if isinstance(check, EventCheck):
        values = record.values(check.ratios or check.series)
        if claim.level[1] == 1 or not check.has_sketch:
            estimate = values.high if claim.side == "at_most" else values.low
        elif count := values.size():
            order = order_at(claim.level[1], count)
            (estimate,) = values.order_statistics(order if claim.side == "at_most" else count + 1 - order)
        if check.ratios:
            return estimate
    return estimate / claim.ends[1] if 0 < abs(claim.ends[1]) < math.inf else math.nan


def _excess_of_misses(check: EventCheck, record: Record) -> float:
    """Above 0, in the SDs of one replicate. Below, as a share of what is allowed; and below −1, with no misses."""
    assert check.event is not None
    claim, counts = check.claim, record.counts(check.event)
    misses = counts.met - counts.failed - counts.lenient
    rate, allowed = misses / counts.met, claim.failure[1]
    if claim.exact or rate > allowed:
        return abs(rate - allowed) / (math.sqrt(allowed * (1 - allowed)) or 1.0)
    if misses:
        return rate / allowed - 1
    # Settings with no misses are told apart by how near their worst replicate came.
    values, bound = record.values(check.ratios or check.series), 1.0 if check.ratios else claim.ends[1]
    room = abs((values.high if claim.side == "at_most" else values.low) - bound) / (abs(bound) or 1.0)
    return -1 - room if room < math.inf else -2.0


class Constant(NamedTuple):
    """A limit on the constant by which the bound would have to be multiplied."""

    limit: float | None
    is_guaranteed: bool


def constant_needed(check: Check, record: Record, delta: float) -> Constant:
    """It reads the interval that the row's verdict has already paid for. `delta` is that row's share."""
    claim = check.claim
    if isinstance(check, EventCheck):
        quantile, lower, upper = check.quantile(record.values(check.ratios or check.series), delta * QUANTILE_SHARE)
        if claim.kind == "always":  # one replicate is proof
            lower = upper = quantile
        limits = [(lower, upper, True)]
    else:
        certain = check_of(claim._replace(finite_variance=False), check.has_sketch).judge(record, delta)
        apparent = check.judge(record, delta)
        limits = [(certain.lower, certain.upper, True), (apparent.lower, apparent.upper, False)]
    bound = 1.0 if claim.other else claim.ends[1]
    for lower, upper, is_guaranteed in limits:
        limit = upper if claim.side == "at_least" else lower
        if limit is not None and math.isfinite(limit) and 0 < abs(bound) < math.inf:
            return Constant(limit / bound, is_guaranteed and not claim.estimated)
    return Constant(None, False)
