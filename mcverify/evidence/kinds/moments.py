"""Claims about a mean, a variance, or a ratio of two means. Each rests on the limits of one mean or two."""

import math

from mcverify.evidence.intervals import Interval
from mcverify.evidence.kinds.base import Check, Evidence, tightness_of
from mcverify.evidence.mean_limits import Limits, contradicts_sd, mean_limits
from mcverify.evidence.probes import Probe, Series
from mcverify.evidence.tallies import SeriesTally
from mcverify.evidence.verdicts import ASYMPTOTIC, FINITE_SAMPLE, Assertion, Judgement
from mcverify.kernels.reduce.counting import DIFFERENCE
from mcverify.model.claims import Claim
from mcverify.model.experiment import Range
from mcverify.model.outcome_formulas import EVERYTHING, quotient_of

MEAN_TOLERANCE = 0.01  # of the claimed value or, if that is 0, of one replicate's SD


class MomentCheck(Check):
    is_rate = False

    def _begin(self, judgement: Judgement, values: SeriesTally) -> bool:
        """Returns whether there is anything to judge."""
        judgement.claimed = self.claim.ends[1]
        judgement.replicates, judgement.failed = values.size() + values.failed, values.failed
        if judgement.replicates == judgement.failed:
            self._no_evidence(judgement)
        return judgement.replicates > judgement.failed

    def _trusted_sd(self, judgement: Judgement, *tallies: SeriesTally) -> float:
        sd_at_most = self.claim.sd_at_most
        if any(contradicts_sd(values, sd_at_most) for values in tallies):
            judgement.remark(f"the sample contradicts sd_at_most = {sd_at_most:g}, which was not used")
            return math.inf
        return sd_at_most

    def _less_other(self, series: Series) -> Series:
        other = self.claim.other
        return series._replace(other=other, operation=DIFFERENCE) if other else series

    def _range_less_other(self, limits: Range, evidence: Evidence) -> Range:
        if self.claim.other is None:
            return limits
        low, high = evidence.range_of(self.claim.other)
        return limits[0] - high, limits[1] - low

    def _conclude(self, judgement: Judgement, limits: Limits, spread: float, scale: float, cure: str) -> None:
        """The guaranteed limits get the first word. `spread` is the SD of one replicate."""
        assert judgement.estimate is not None
        judgement.tightness = tightness_of(judgement.estimate, judgement.bound)
        strict, lenient = self.claim.ends
        tolerance = MEAN_TOLERANCE * (abs(strict) or spread)
        assertion = Assertion(self.claim.side, (min(strict, lenient), max(strict, lenient)), tolerance, scale)
        interval = limits.guaranteed
        judgement.verdict = assertion.verdict_from(interval)
        judgement.interval_kind = FINITE_SAMPLE if interval != EVERYTHING else ASYMPTOTIC
        if judgement.verdict == "undecided" and limits.apparent != interval:
            interval = limits.apparent
            judgement.verdict = assertion.verdict_from(interval)
            judgement.withdraw_guarantee(cure)
        if interval != EVERYTHING:
            judgement.lower, judgement.upper = interval
        if judgement.verdict == "undecided" and limits.doubt:
            judgement.remark(limits.doubt)
        elif judgement.verdict == "undecided":
            assertion.advise(judgement, judgement.estimate, interval)


def _sd(values: SeriesTally) -> float:
    count, _, squares = values.moments()
    return math.sqrt(squares / (count - 1)) if count > 1 else math.nan


def _size(values: SeriesTally) -> float:
    """The root mean square, which sets the size of the rounding in a mean."""
    count, mean, squares = values.moments()
    return math.sqrt(mean * mean + squares / count) if count and math.isfinite(squares) else 0.0


class MeanCheck(MomentCheck):
    measure = "mean"

    def __init__(self, claim: Claim, has_sketch: bool) -> None:
        super().__init__(claim, has_sketch)
        self.own = self._series(claim.outcome)
        self.series = self._less_other(self.own)

    def probes(self) -> list[Probe]:
        return [self.series]

    def symbols(self) -> str:
        return f"E[{self.claim.outcome}{self._premise_symbols()}]" + self._bound_symbols("E[{}]")

    def _possible(self, evidence: Evidence) -> Range:
        return evidence.range_of(self.claim.outcome)

    def _weigh(self, judgement: Judgement, evidence: Evidence, delta: float) -> None:
        claim, values = self.claim, evidence.values(self.series)
        subject = f"{claim.outcome} and {claim.other}" if claim.other else claim.outcome
        if claim.other:
            judgement.remark(f"the mean of {claim.outcome} − {claim.other}")
        if not self._begin(judgement, values):
            return
        count, judgement.estimate, _ = values.moments()
        judgement.mcse = _sd(values) / math.sqrt(count)
        possible = self._range_less_other(self._possible(evidence), evidence)
        limits = mean_limits(values, possible, self._trusted_sd(judgement, values), claim.finite_variance, delta)
        cure = f"sd_at_most, or a finite range for {subject}, would settle it"
        self._conclude(judgement, limits, _sd(values), _size(evidence.values(self.own)), cure)


class VarianceCheck(MomentCheck):
    """Half the squared difference of two replicates has the variance as its mean, and is never negative."""

    measure = "variance"

    def __init__(self, claim: Claim, has_sketch: bool) -> None:
        super().__init__(claim, has_sketch)
        self.own = self._series(claim.outcome)
        self.pairs = self._less_other(self.own._replace(is_paired=True, has_sketch=False))

    def probes(self) -> list[Probe]:
        return [self.own, self.pairs]

    def symbols(self) -> str:
        return f"Var[{self.claim.outcome}{self._premise_symbols()}]" + self._bound_symbols("E[{}]")

    def _subject(self) -> str:
        return f"the variance of {self.claim.outcome}"

    def _possible(self, evidence: Evidence) -> Range:
        low, high = evidence.range_of(self.claim.outcome)
        return 0.0, (high - low) ** 2 / 4

    def _weigh(self, judgement: Judgement, evidence: Evidence, delta: float) -> None:
        claim, values, pairs = self.claim, evidence.values(self.own), evidence.values(self.pairs)
        if claim.other:
            judgement.remark(f"the variance of {claim.outcome} − the mean of {claim.other}")
        if not self._begin(judgement, values):
            return
        if pairs.size() == 0:
            judgement.remark("no pair of replicates has values")
            return
        possible = self._range_less_other((0.0, 2 * self._possible(evidence)[1]), evidence)
        limits = mean_limits(pairs, possible, math.inf, claim.finite_variance, delta)
        if claim.other:
            count, judgement.estimate, _ = pairs.moments()
            judgement.mcse = _sd(pairs) / math.sqrt(count)
        else:
            judgement.estimate, judgement.mcse = _sd(values) ** 2, self._error_of_variance(values, pairs)
            ceiling = self._trusted_sd(judgement, values) ** 2
            guaranteed, apparent = (
                (min(lower, judgement.estimate, ceiling), min(max(upper, judgement.estimate), ceiling))
                for lower, upper in (limits.guaranteed, limits.apparent)
            )
            limits = Limits(guaranteed, apparent, limits.doubt)
        cure = f"a finite range for {' and '.join(filter(None, (claim.outcome, claim.other)))} would settle it"
        self._conclude(judgement, limits, _sd(pairs), 0.0, cure)

    @staticmethod
    def _error_of_variance(values: SeriesTally, pairs: SeriesTally) -> float:
        """√((μ₄ − σ⁴) / R), and the next term. The pairs have mean σ² and variance (μ₄ + σ⁴) / 2."""
        count, variance = values.size(), pairs.moments()[1]
        excess = max(2 * (_sd(pairs) ** 2 - variance * variance), 0.0)
        return math.sqrt((excess + 2 * variance * variance / (count - 1)) / count)


class RatioCheck(MomentCheck):
    """E[top] / E[bottom] = b + E[top − b·bottom] / E[bottom]. With b the bound, that is sharp where it matters."""

    measure = "ratio"

    def __init__(self, claim: Claim, has_sketch: bool) -> None:
        super().__init__(claim, has_sketch)
        self.centre = next((end for end in claim.ends if math.isfinite(end)), 0.0)
        self.bottom = self._series(str(claim.bottom))
        self.excess = self._series(f"({claim.outcome}) - {self.centre!r} * ({claim.bottom})")._replace(has_sketch=False)
        self.contrast = self.excess._replace(other=claim.bottom, operation=DIFFERENCE)  # gives their covariance

    def probes(self) -> list[Probe]:
        return [self._series(self.claim.outcome), self.bottom, self.excess, self.contrast]

    def symbols(self) -> str:
        given = self._premise_symbols()
        return f"E[{self.claim.outcome}{given}] / E[{self.claim.bottom}{given}]" + self._bound_symbols("{}")

    def _possible(self, evidence: Evidence) -> Range:
        return EVERYTHING

    def _weigh(self, judgement: Judgement, evidence: Evidence, delta: float) -> None:
        claim, excess, bottom = self.claim, evidence.values(self.excess), evidence.values(self.bottom)
        if not self._begin(judgement, excess):
            return
        (count, mean_excess, _), mean_bottom = excess.moments(), bottom.moments()[1]
        if mean_bottom == 0:
            judgement.remark(f"the mean of {claim.bottom} is 0")
            return
        shift = mean_excess / mean_bottom
        covariance = (_sd(excess) ** 2 + _sd(bottom) ** 2 - _sd(evidence.values(self.contrast)) ** 2) / 2
        variance = _sd(excess) ** 2 - 2 * shift * covariance + (shift * _sd(bottom)) ** 2
        spread = math.sqrt(max(variance, 0.0)) / abs(mean_bottom)
        judgement.estimate, judgement.mcse = self.centre + shift, spread / math.sqrt(count)
        sd = self._trusted_sd(judgement, evidence.values(self._series(claim.outcome)), bottom)
        excess_range, bottom_range = evidence.range_of(self.excess.outcome), evidence.range_of(self.bottom.outcome)
        above = mean_limits(excess, excess_range, sd * (1 + abs(self.centre)), claim.finite_variance, delta / 2)
        below = mean_limits(bottom, bottom_range, sd, claim.finite_variance, delta / 2)
        doubt = above.doubt or below.doubt
        if not doubt and below.apparent[0] <= 0 <= below.apparent[1]:
            doubt = f"the mean of {claim.bottom} may be 0"
        limits = Limits(
            self._divided(above.guaranteed, below.guaranteed), self._divided(above.apparent, below.apparent), doubt
        )
        cure = f"sd_at_most, or finite ranges for {claim.outcome} and {claim.bottom}, would settle it"
        self._conclude(judgement, limits, spread, abs(self.centre), cure)

    def _divided(self, excess: Interval, bottom: Interval) -> Interval:
        low, high = quotient_of(excess, bottom)
        return self.centre + low, self.centre + high
