"""A claim about a probability, judged in rare mode."""

import math

from mcverify.evidence.intervals import Interval
from mcverify.evidence.kinds.base import Evidence, tightness_of
from mcverify.evidence.kinds.events import RATE_TOLERANCE, ProbabilityCheck
from mcverify.evidence.probes import Probe
from mcverify.evidence.rare import estimates
from mcverify.evidence.rare.runs import LENIENT, REACHED, STRICT, Runs, Target
from mcverify.evidence.verdicts import FINITE_SAMPLE, Assertion, Judgement
from mcverify.kernels.reduce.counting import ROUNDING
from mcverify.model.claims import Claim

_LEVEL_ROUNDING = 2.0**-53  # of a level near 1, and so of a failure probability that was derived from it


class RareCheck(ProbabilityCheck):
    """`witness` is the number of a run. The summary turns it into the number that `replay` takes."""

    def __init__(self, claim: Claim, has_sketch: bool) -> None:
        super().__init__(claim, has_sketch)
        self.target: Target | None = None  # a claim that says nothing has none
        says_something = not claim.vacuous and claim.level[1] > 0 and all(map(math.isfinite, claim.ends))
        if self.event and claim.estimator and says_something:
            self.target = Target(self.event, claim.failure[0], claim.estimator)

    def probes(self) -> list[Probe]:
        return []

    def runs_in(self, evidence: Evidence) -> Runs | None:
        return evidence.rare_runs.get(self.target) if self.target else None

    def _weigh(self, judgement: Judgement, evidence: Evidence, delta: float) -> None:
        claim, runs = self.claim, self.runs_in(evidence)
        judgement.claimed, judgement.claimed_failure = claim.level[1], claim.failure[0]
        if runs is None or self.target is None:
            judgement.remark("no evidence")
            return
        judgement.replicates, judgement.failed, judgement.evaluations = runs.numbers.size, runs.failed, runs.evaluations
        if runs.numbers.size:
            self._estimate(judgement, runs, self.target)
            if self.target.estimator == "union":
                self._decide_by_union(judgement, runs, delta)
            else:
                self._decide_by_splitting(judgement, runs, self.target, delta)
        elif runs.pilot.ending == "barren" and claim.given:
            judgement.remark(f"the premise {claim.given} is itself too rare: make it a part of the event")
        else:
            judgement.remark("no evidence")
        if message := runs.pilot.raised or (runs.raised and runs.raised[1]):
            judgement.remark(f"an evaluation raised {message}")

    def _estimate(self, judgement: Judgement, runs: Runs, target: Target) -> None:
        claim = self.claim
        if not estimates.is_out_of_reach(runs):
            failure, mcse = estimates.failure_of(runs, target)
            judgement.failure, judgement.failure_mcse = failure, mcse
            judgement.estimate, judgement.mcse = 1 - failure, mcse
            judgement.failure_ratio = target.failure / failure if failure and target.failure else None
        if runs.totals[:, LENIENT].any():
            judgement.witness = int(runs.numbers[(runs.totals[:, LENIENT] > 0).argmax()])
        score = estimates.tail_of(runs).quantile(target.failure) if claim.bound is not None else None
        if score is not None and claim.other is None:
            judgement.quantile = target.event.sign * score + 0.0
            judgement.tightness = tightness_of(judgement.quantile, judgement.bound)
        elif score is not None and runs.pilot.is_ratio:
            judgement.tightness = target.event.sign * score

    def _assertion(self) -> Assertion:
        claim = self.claim
        low, high = claim.failure
        if (low, high) == (1 - claim.level[1], 1 - claim.level[0]):
            low, high = max(low - _LEVEL_ROUNDING, 0.0), high + _LEVEL_ROUNDING
        tolerance = RATE_TOLERANCE * min(claim.failure[0], claim.level[1])
        return Assertion("equals" if claim.exact else "at_most", (low, high), tolerance)

    def _judge_limits(self, judgement: Judgement, limits: Interval) -> None:
        judgement.failure_lower, judgement.failure_upper = limits
        judgement.lower, judgement.upper = 1 - limits[1], 1 - limits[0]
        judgement.verdict, judgement.interval_kind = self._assertion().verdict_from(limits), FINITE_SAMPLE

    def _decide_by_union(self, judgement: Judgement, runs: Runs, delta: float) -> None:
        lower, upper = estimates.union_limits(runs, delta / 2)
        claimed = self.claim.failure[0]
        if claimed < upper <= claimed * (1 + ROUNDING):  # a sharp union bound is its own ceiling
            lower, upper = min(lower, claimed), claimed
        self._judge_limits(judgement, (lower, upper))
        if judgement.verdict == "undecided":
            self._advise(judgement)

    def _decide_by_splitting(self, judgement: Judgement, runs: Runs, target: Target, delta: float) -> None:
        lower, upper = estimates.splitting_limits(runs, target, delta / 2)
        self._judge_limits(judgement, (lower, 1.0))
        if judgement.verdict == "undecided" and upper < 1 and not runs.failed:
            self._judge_limits(judgement, (lower, upper))
            judgement.withdraw_guarantee("steered draws can miss a way to fail")
        is_out_of_reach = estimates.is_out_of_reach(runs)
        if is_out_of_reach:
            judgement.remark(self._how_deep(runs))
        if judgement.verdict != "undecided":
            return
        values = runs.totals[:, REACHED if is_out_of_reach else STRICT]
        if runs.failed:
            judgement.remark("a failed evaluation may hide a failure of the claim")
        elif not estimates.do_agree(values):
            carrying = estimates.carrying_runs(values)
            judgement.remark(f"the runs disagree too much to trust: about {carrying:.0f} of them carry the estimate")
            if runs.halvings:
                judgement.remark("a larger budget of evaluations would give larger runs")
        elif not is_out_of_reach:
            self._advise(judgement)

    def _how_deep(self, runs: Runs) -> str:
        claim, route = self.claim, runs.pilot
        subject, value = claim.outcome, (1 if claim.side == "at_most" else -1) * route.top + 0.0
        if claim.other is not None:
            subject += f" {'/' if route.is_ratio else '−'} {claim.other}"
        if route.ending == "deep":
            return (
                f"out of reach: no failure down to a probability of {route.depth:.0e}, where {subject} is {value:.4g}"
            )
        return (
            f"out of reach: {subject} stalls at {value:.4g}, at a probability of about {route.depth:.0e}. If it can go "
            "further, return a number that moves towards the bound in small steps"
        )

    def _advise(self, judgement: Judgement) -> None:
        """Say what precision would settle the row."""
        assert judgement.failure is not None and judgement.failure_mcse is not None
        assert judgement.failure_lower is not None and judgement.failure_upper is not None
        failure, assertion = judgement.failure, self._assertion()
        gap = min(abs(failure - end) for end in assertion.claimed)
        radius = (
            judgement.failure_upper - failure if failure < assertion.claimed[0] else failure - judgement.failure_lower
        )
        if judgement.failure_mcse and radius > 0:
            shrinkage = min(max(gap, assertion.tolerance - gap) / radius, 0.7)
            judgement.remark(f"needs a precision of about {0.8 * shrinkage * judgement.failure_mcse / failure:.1g}")
