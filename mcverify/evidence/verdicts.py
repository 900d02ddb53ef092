"""The verdicts, and the comparison of an interval with what is claimed."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from mcverify.evidence.intervals import Interval
from mcverify.kernels.reduce.counting import ROUNDING
from mcverify.model.claims import Bracket, Side

# From the most pressing to the least.
VERDICTS = (
    "violated", "appears_violated", "undecided", "appears_to_match", "appears_to_hold", "matches", "holds",
    "vacuous", "inapplicable",
)  # fmt: skip
# What each guaranteed verdict becomes when its interval is only asymptotic.
APPARENT = {"violated": "appears_violated", "matches": "appears_to_match", "holds": "appears_to_hold"}
RETIRED = "this claim is no longer in the code or the study"
FINITE_SAMPLE, ASYMPTOTIC = "finite-sample", "asymptotic"


@dataclass(slots=True)
class Judgement:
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
    # Only a run in rare mode has these.
    claimed_failure: float | None = None
    failure: float | None = None
    failure_mcse: float | None = None
    failure_lower: float | None = None
    failure_upper: float | None = None
    evaluations: int | None = None

    def remark(self, text: str) -> None:
        self.note = f"{self.note}; {text}" if self.note else text

    def withdraw_guarantee(self, reason: str) -> None:
        self.interval_kind = ASYMPTOTIC
        if self.verdict in APPARENT:
            self.verdict = APPARENT[self.verdict]
            self.remark(f"not guaranteed: {reason}")


class Assertion(NamedTuple):
    """That a true value lies on one side of a number, which may be known only to lie in a bracket."""

    side: Side
    claimed: Bracket
    tolerance: float  # of `matches`
    scale: float = 0.0  # of the terms whose rounding is in the estimate, where they are larger than the number

    def verdict_from(self, interval: Interval) -> str:
        (lower, upper), (low, high) = interval, self.claimed
        is_below = upper < low - ROUNDING * max(abs(low), self.scale)
        is_above = lower > high + ROUNDING * max(abs(high), self.scale)
        if (is_below and self.side != "at_most") or (is_above and self.side != "at_least"):
            return "violated"
        if (self.side == "at_least" and lower >= high) or (self.side == "at_most" and upper <= low):
            return "holds"
        tolerance = max(self.tolerance, 2 * ROUNDING * self.scale)
        if high - tolerance <= lower and upper <= low + tolerance:
            return "matches"
        return "undecided"

    def advise(self, judgement: Judgement, estimate: float, interval: Interval) -> None:
        """Say what an undecided row lacks."""
        (lower, upper), (low, high) = interval, self.claimed
        gap = min(abs(estimate - low), abs(estimate - high))
        radius = upper - estimate if estimate < low else estimate - lower
        reach = max(gap, self.tolerance - gap)
        if not math.isfinite(radius):
            return
        if judgement.failed > max(gap, self.tolerance) * judgement.replicates:
            judgement.remark("the verdict depends on how the failures are counted")
        elif reach > 1e-100 * radius:
            growth = max(radius / reach, 1.0) ** (2 if judgement.mcse else 1)
            needed = float(f"{judgement.replicates * max(1.1 * growth, 2):.1g}")
            judgement.remark(f"needs about {needed:{',.0f' if needed < 1e12 else '.0e'}} replicates")
