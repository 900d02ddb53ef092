"""Claims that an event has some probability, or that it always happens."""

import math
from abc import abstractmethod

from mcverify.evidence import intervals
from mcverify.evidence.kinds.base import Check, Evidence, bracket_symbols, tightness_of
from mcverify.evidence.probes import Event, Probe
from mcverify.evidence.tallies import EventTally, SeriesTally, order_at
from mcverify.evidence.verdicts import FINITE_SAMPLE, Assertion, Judgement
from mcverify.kernels.reduce.counting import RATIO
from mcverify.kernels.reduce.sketch import RESOLUTION
from mcverify.model.claims import Claim
from mcverify.model.experiment import Range

RATE_TOLERANCE = 0.05  # of min(level, 1 − level)
CERTAIN_TOLERANCE = 1e-4  # for an exact level of 0 or 1, and for the exceptions to `always`
_FEW_FAILURES = 20
QUANTILE_SHARE = 0.1  # of a row's δ; its estimate gets the rest

Quantile = tuple[float | None, float | None, float | None]  # and its lower and upper limits
_UNKNOWN = (None, None, None)


class EventCheck(Check):
    is_rate = True

    def __init__(self, claim: Claim, has_sketch: bool) -> None:
        super().__init__(claim, has_sketch)
        strict, lenient = claim.ends
        self.series = self._series(claim.outcome)
        self.ratios = self.series._replace(other=claim.other, operation=RATIO) if claim.other else None
        self.event: Event | None = None
        if not math.isnan(strict) and not math.isnan(lenient):
            self.event = Event(
                claim.outcome,
                claim.given,
                claim.other,
                sign=1.0 if claim.side == "at_most" else -1.0,
                strict=strict,
                lenient=lenient,
                tolerance=claim.tolerance,
                position=claim.position,
                method=claim.method,
            )

    def probes(self) -> list[Probe]:
        return [probe for probe in (self.event, self.series, self.ratios) if probe is not None]

    @abstractmethod
    def _decide(self, judgement: Judgement, counts: EventTally, miss_rates: intervals.Interval) -> None: ...

    @abstractmethod
    def quantile(self, values: SeriesTally, delta: float) -> Quantile:
        """The bound that would just do."""

    def _possible(self, evidence: Evidence) -> Range:
        return evidence.range_of(self.claim.outcome)

    def _weigh(self, judgement: Judgement, evidence: Evidence, delta: float) -> None:
        claim, values = self.claim, evidence.values(self.series)
        judgement.claimed = claim.level[1]
        if self.event is None:
            judgement.replicates, judgement.failed = values.size() + values.failed, values.failed
        else:
            self._weigh_counts(judgement, evidence.counts(self.event), delta * (1 - QUANTILE_SHARE))
        if claim.bound is not None and claim.level[1] > 0:
            found = self.quantile(values, delta * QUANTILE_SHARE)
            judgement.quantile, judgement.quantile_lower, judgement.quantile_upper = found
            if self.ratios is None:
                judgement.tightness = tightness_of(judgement.quantile, judgement.bound)
            else:
                judgement.tightness = self.quantile(evidence.values(self.ratios), delta * QUANTILE_SHARE)[0]

    def _weigh_counts(self, judgement: Judgement, counts: EventTally, delta: float) -> None:
        judgement.replicates, judgement.failed, judgement.interval_kind = counts.met, counts.failed, FINITE_SAMPLE
        judged = counts.met - counts.failed
        if judged == 0:
            self._no_evidence(judgement)
            return
        judgement.estimate, judgement.witness = counts.lenient / judged, counts.witness
        judgement.mcse = math.sqrt(judgement.estimate * (1 - judgement.estimate) / judged)
        strict, lenient = self.claim.ends
        if strict != lenient:
            delta /= 2
        # The rate of misses keeps its digits near 0. Failures count as misses at its upper end only.
        centre = self.claim.failure[0]
        fewest = intervals.rate_interval(judged - counts.lenient, counts.met, delta, centre)[0]
        most = intervals.rate_interval(counts.met - counts.strict, counts.met, delta, centre)[1]
        judgement.lower, judgement.upper = 1 - most, 1 - fewest
        self._decide(judgement, counts, (fewest, most))
        if judgement.verdict == "undecided" and counts.strict < counts.lenient:
            judgement.remark(f"the rate is {counts.strict / judged:.4g} at the bound's strict end")

    def _event_symbols(self) -> str:
        return self.claim.outcome + self._bound_symbols("{}") + self._premise_symbols()


class ProbabilityCheck(EventCheck):
    measure = "quantile"

    def symbols(self) -> str:
        claim = self.claim
        level = f"1 − {bracket_symbols(claim.failure)}" if 0 < claim.failure[1] < 1e-4 else bracket_symbols(claim.level)
        return f"P({self._event_symbols()}) {'=' if claim.exact else '≥'} {level}"

    def _decide(self, judgement: Judgement, counts: EventTally, miss_rates: intervals.Interval) -> None:
        claim, judged = self.claim, counts.met - counts.failed
        failure, misses = claim.failure[0], judged - counts.lenient
        if math.isnan(failure):
            return
        tolerance = RATE_TOLERANCE * min(failure, claim.level[1])
        if claim.exact and tolerance == 0:
            tolerance = CERTAIN_TOLERANCE
        assertion = Assertion("equals" if claim.exact else "at_most", claim.failure, tolerance)
        judgement.verdict = assertion.verdict_from(miss_rates)
        if judgement.verdict == "undecided" and tolerance == 0 and claim.failure[1] == 0:
            judgement.remark("no sample can show a level of 1: give failure in its place, or claim it with `always`")
        elif judgement.verdict == "undecided":
            assertion.advise(judgement, misses / judged, miss_rates)
            if claim.estimator and misses < _FEW_FAILURES and not counts.failed:
                judgement.remark("failures are too rare to count: steer towards them with --rare, or rare=True")
        if claim.is_rare:
            judgement.remark("this claim has no rare mode, so it got plain replicates")
        if misses and 0 < failure <= 1:
            judgement.failure_ratio = failure * judged / misses

    def quantile(self, values: SeriesTally, delta: float) -> Quantile:
        count, level = values.size(), self.claim.level[1]
        if count == 0 or level == 1 or not self.has_sketch:
            return _UNKNOWN
        low, high = intervals.order_interval(level, count + values.failed, delta)
        orders = (low - values.failed, order_at(level, count), high)
        if self.claim.side != "at_most":
            orders = (count + 1 - orders[2], count + 1 - orders[1], count + 1 - orders[0])
        if orders[0] < 1 or orders[2] > count:  # the sample's extreme would pass for a quantile far beyond it
            return _UNKNOWN
        lower, quantile, upper = values.order_statistics(*orders)
        return quantile, lower - RESOLUTION * abs(lower) if math.isfinite(lower) else lower, upper


class AlwaysCheck(EventCheck):
    measure = "extreme"

    def symbols(self) -> str:
        return f"always {self._event_symbols()}"

    def is_settled(self, judgement: Judgement) -> bool:
        if judgement.verdict == "holds":
            return judgement.lower is not None and judgement.lower > 1 - CERTAIN_TOLERANCE
        return super().is_settled(judgement)

    def _decide(self, judgement: Judgement, counts: EventTally, miss_rates: intervals.Interval) -> None:
        if misses := counts.met - counts.failed - counts.lenient:
            judgement.verdict = "violated"
            judgement.remark(f"broken by {misses:,}, worst by replicate {counts.witness}")
        elif counts.strict == counts.met:
            judgement.verdict = "holds"
            judgement.remark(f"exceptions are rarer than {miss_rates[1]:.2g}")

    def quantile(self, values: SeriesTally, delta: float) -> Quantile:
        if values.low > values.high:
            return _UNKNOWN
        return values.high if self.claim.side == "at_most" else values.low, None, None
