"""From runs to a failure probability, its limits, and the tail."""

import math
from typing import NamedTuple

import numpy as np

from mcverify.evidence import intervals
from mcverify.evidence.intervals import Interval
from mcverify.evidence.rare.runs import CHAINS, LENIENT, REACHED, SQUARES, STRICT, Runs, Target

_BETS = np.array([0.98, 0.85, 0.6, 0.35, 0.18, 0.08, 0.03, 0.01])
_FEWEST_CARRYING = 20  # runs, below which their spread says too little about their mean
_SAME_ATOM = 1e-9  # marks this close, relatively, lie on the two sides of one value


class Estimate(NamedTuple):
    mean: float
    mcse: float


def estimate_of(values: np.ndarray) -> Estimate:
    """Of numbers that may be too small to square."""
    mean = float(values.mean())
    if mean == 0 or values.size == 1:
        return Estimate(mean, mean)
    return Estimate(mean, mean * float((values / mean).std(ddof=1)) / math.sqrt(values.size))


def carrying_runs(values: np.ndarray) -> float:
    """How many equal runs would be as reliable: Kish's effective number."""
    total = values.sum()
    return float(1 / np.square(values / total).sum()) if total else 0.0


def do_agree(values: np.ndarray) -> bool:
    return carrying_runs(values) >= _FEWEST_CARRYING


def lower_limit(values: np.ndarray, delta: float) -> float:
    """For the mean of values that are at least 0. It holds at every number of them at once.

    If the mean is m, each product Π(1 + λ(x/m − 1)) is a nonnegative martingale, and so is their average over the
    bets λ. That average falls as m rises, and by Ville's inequality it ever reaches 1/δ with probability at most δ.
    """
    mean = float(values.mean())
    if mean == 0:
        return 0.0
    stakes, goal = np.multiply.outer(_BETS, values / mean), math.log(_BETS.size / delta)

    def is_refuted(log_share: float) -> bool:
        wealth = np.log(1 - _BETS[:, None] + stakes * math.exp(-log_share)).sum(axis=1)
        return bool(np.logaddexp.reduce(wealth) >= goal)

    low, high = -600.0, 0.0
    if not is_refuted(low):
        return 0.0
    while high - low > 1e-5:
        middle = (low + high) / 2
        low, high = (middle, high) if is_refuted(middle) else (low, middle)
    return mean * math.exp(low)


def apparent_upper_limit(values: np.ndarray, delta: float) -> float:
    """Student's limit for the logarithm of the mean, which allows for the runs' skew. It is 1 if they disagree."""
    from scipy.special import stdtrit  # slow to import

    if not do_agree(values):
        return 1.0
    mean, mcse = estimate_of(values)
    return min(mean * math.exp(-stdtrit(carrying_runs(values) - 1, delta) * mcse / mean), 1.0)


def is_out_of_reach(runs: Runs) -> bool:
    """Where the pilot stalled, the runs may yet have seen failures."""
    return runs.pilot.ending != "passed" and not runs.totals[:, STRICT].any()


def splitting_limits(runs: Runs, target: Target, delta: float) -> Interval:
    """Each spends `delta`. Only the lower one is guaranteed."""
    totals, stages = runs.totals, runs.route.stages
    if not is_out_of_reach(runs):
        return lower_limit(totals[:, LENIENT], delta), apparent_upper_limit(totals[:, STRICT], delta)
    # None of the samples beyond the last level has failed. Each chain is worth one at least.
    are_independent = len(stages) == 1 and target.event.given is None
    samples = len(totals) * CHAINS * (stages[0].length if are_independent else 1)
    return 0.0, apparent_upper_limit(totals[:, REACHED], delta) * min(-math.log(delta) / samples, 1.0)


def _weights(runs: Runs) -> tuple[int, float, float]:
    """The count, mean and sum of squared deviations of a union's weights, which lie in [0, 1]."""
    count, ceiling = runs.numbers.size * runs.route.samples, runs.pilot.ceiling
    mean = float((runs.totals[:, LENIENT] / ceiling).mean()) if ceiling else 0.0
    return count, mean, max(float(runs.totals[:, SQUARES].sum()) - count * mean * mean, 0.0)


def union_limits(runs: Runs, delta: float) -> Interval:
    """Each spends `delta`, and both are guaranteed."""
    count, mean, squares = _weights(runs)
    radius, ceiling = intervals.bounded_mean_radius(count, squares, 1.0, delta), runs.pilot.ceiling
    return ceiling * max(mean - radius, 0.0), min(ceiling * min(mean + radius, 1.0), 1.0)


def failure_of(runs: Runs, target: Target) -> Estimate:
    if target.estimator == "splitting":
        return estimate_of(runs.totals[:, LENIENT])
    count, mean, squares = _weights(runs)
    return Estimate(runs.pilot.ceiling * mean, runs.pilot.ceiling * math.sqrt(squares) / count)


def is_precise(runs: Runs, target: Target, precision: float) -> bool:
    """Whether these runs are enough."""
    if target.estimator == "union":
        mean, mcse = failure_of(runs, target)
        return runs.pilot.ceiling == 0 or (mean > 0 and mcse <= precision * mean)
    if is_out_of_reach(runs):
        return do_agree(runs.totals[:, REACHED]) or runs.pilot.ending == "stalled"
    values = runs.totals[:, LENIENT if runs.pilot.ending == "passed" else STRICT]
    mean, mcse = estimate_of(values)
    return do_agree(values) and mcse <= precision * mean


def runs_needed(runs: Runs, target: Target, precision: float) -> float:
    """A forecast of how many would be precise, or 0 if these give none."""
    if not runs.numbers.size or is_out_of_reach(runs):
        return 0.0
    mean, mcse = failure_of(runs, target)
    return runs.numbers.size * min(mcse / mean / precision, 1e9) ** 2 if mean else 0.0


class Tail(NamedTuple):
    """The chance that the score passes each of some rising values."""

    scores: np.ndarray
    chances: np.ndarray
    errors: np.ndarray

    def quantile(self, failure: float) -> float | None:
        """The least score that is passed with at most this probability; None unless the tail is seen on both sides."""
        after = int(np.searchsorted(-self.chances, -failure))
        if not 0 < after < self.scores.size:
            return None
        low, high = self.scores[after - 1 : after + 1].tolist()
        if high - low <= _SAME_ATOM * abs(low) + 1e-290:
            return float(f"{high:.11g}")
        before, beyond = np.log(self.chances[after - 1 : after + 1])
        return float(low + (high - low) * (before - math.log(failure)) / (before - beyond))


def tail_of(runs: Runs) -> Tail:
    """As far as any run went."""
    if not len(runs.curves):
        return Tail(np.empty(0), np.empty(0), np.empty(0))
    means, errors = np.array([estimate_of(column) for column in runs.curves.T]).reshape(-1, 2).T
    chances = np.minimum.accumulate(np.minimum(means, 1.0))
    is_seen = chances > 0
    return Tail(np.array(runs.pilot.marks)[is_seen], chances[is_seen], errors[is_seen])
