"""The union estimator of Owen, Maximov and Chertkov, for failures that lie within events of known probability.

With U the sum of those probabilities, a sample that is drawn given one of the events has the weight 1{failure}/(the
number of events that occurred). U times that weight is unbiased, and lies in [0, U].
"""

import math

import numpy as np

from mcverify.engine.rare.chains import Subject
from mcverify.evidence.rare.runs import LENIENT, SQUARES, STRICT, TOTALS, Route, Runs
from mcverify.kernels.random.rng import Rng
from mcverify.model.unions import Union, UnionSample

_NUMBERS_IN_A_RUN = 1 << 18
_FEWEST_SAMPLES, _MOST_SAMPLES = 16, 1024
_WIDE_MARKS = 12
_NEAR_THE_QUANTILE = (2.0, 1.3, 1.0, 0.77, 0.5)  # times the claimed failure probability
_NEIGHBOURS = 2
_JUST_BELOW, _JUST_ABOVE = 1 - 1e-11, 1 + 2e-13
_RECORDING = 8
_DEEPEST = 1e-290


def _weights(sample: UnionSample, threshold: float) -> np.ndarray:
    return (sample.values > threshold) / sample.events


def _threshold_at(union: Union, ceiling: float) -> float:
    """The least one whose events have at most this total probability."""
    low, high = 0.0, union.largest
    for _ in range(52):
        middle = (low + high) / 2
        low, high = (low, middle) if union.ceiling(middle) <= ceiling else (middle, high)
    return high


def find_route(subject: Subject) -> Route:
    """Place marks over the whole tail, and more of them around the quantile."""
    target = subject.target
    union, rng = subject.simulation.union(target.event.outcome), Rng(subject.key("pilot"))
    samples = int(np.clip(_NUMBERS_IN_A_RUN // union.size, _FEWEST_SAMPLES, _MOST_SAMPLES))
    claimed, ceiling = max(target.failure, _DEEPEST), union.ceiling(target.thresholds(False)[0])
    weight, rounds = 1.0, 3  # the mean weight near the quantile
    for _ in range(rounds):
        threshold = _threshold_at(union, claimed / weight)
        if union.ceiling(threshold) > 0:
            weight = max(float(_weights(union.sample(rng, threshold, samples), threshold).mean()), 0.5 / samples)
    deepest = min(claimed, ceiling or claimed) / 10
    ceilings = [*np.geomspace(0.9, deepest, _WIDE_MARKS), *(claimed * factor / weight for factor in _NEAR_THE_QUANTILE)]
    thresholds = [_threshold_at(union, value) for value in ceilings]
    # Where the outcome is discrete, the quantile is one of the values next to the pilot's.
    lower = higher = _threshold_at(union, claimed / weight)
    for _ in range(_NEIGHBOURS):
        lower = _threshold_at(union, union.ceiling(lower * _JUST_BELOW) * 1.001)
        higher = _threshold_at(union, union.ceiling(higher * _JUST_ABOVE) / 1.001)
        thresholds += [lower, higher]
    marks = set()
    for below, above in ((threshold * _JUST_BELOW, threshold * _JUST_ABOVE) for threshold in thresholds):
        marks |= {below, above} if union.ceiling(below) > 1.001 * union.ceiling(above) else {above}
    return Route(
        marks=tuple(sorted({float(f"{mark:.14g}") for mark in marks})),
        recording=_RECORDING,
        evaluations=rounds * samples,
        samples=samples,
        samples_at_marks=samples // 2,
        ceiling=ceiling,
    )


def sample_at_the_bound(subject: Subject, route: Route, run: int) -> UnionSample:
    union, threshold = subject.simulation.union(subject.target.event.outcome), subject.target.thresholds(False)[0]
    return union.sample(Rng(subject.key("runs"), run), threshold, route.samples)


def run_group(subject: Subject, route: Route, group: int) -> Runs:
    run = group  # a group is one run
    totals, curves = np.zeros((1, TOTALS)), np.zeros((int(run < route.recording), len(route.marks)))
    if route.ceiling > 0:
        weights = _weights(sample_at_the_bound(subject, route, run), subject.target.thresholds(False)[0])
        totals[0, [LENIENT, STRICT]], totals[0, SQUARES] = route.ceiling * weights.mean(), math.fsum(weights**2)
    union, rng = subject.simulation.union(subject.target.event.outcome), Rng(subject.key("marks"), run)
    for place, mark in enumerate(route.marks if len(curves) else ()):
        if ceiling := union.ceiling(mark):
            curves[0, place] = ceiling * _weights(union.sample(rng, mark, route.samples_at_marks), mark).mean()
    return Runs(route, 0, np.array([run]), totals, curves)
