import math

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcverify.evidence import intervals

LOOKS = np.unique(np.geomspace(10, 10**6, 100).astype(int))


@given(st.integers(1, 10**11), st.floats(0, 1), st.floats(1e-12, 0.5))
def test_the_ends_are_where_the_likelihood_ratio_crosses(trials, share, delta):
    events = round(share * trials)
    lower, upper = intervals.rate_interval(events, trials, delta, 1.0)
    assert 0 <= lower <= events / trials <= upper <= 1
    with mp.workdps(40):
        mixture = mp.beta(events + 0.5, trials - events + 0.5) / mp.pi
        for end in {lower, upper} - {0, 1}:
            if min(end, 1 - end) > 1e-9:
                ratio = mp.log(mixture) - events * mp.log(end) - (trials - events) * mp.log1p(-end)
                assert float(ratio) == pytest.approx(-math.log(delta), abs=0.01)


@pytest.mark.parametrize("rate", [0.95, 0.5, 0.002])
def test_a_true_rate_is_excluded_no_more_often_than_delta_under_repeated_looking(rate):
    counts = np.random.default_rng(1).binomial(np.diff(LOOKS, prepend=0), rate, (1500, LOOKS.size)).cumsum(axis=1)

    def is_ever_excluded(path):
        ends = np.array(
            [intervals.rate_interval(k, n, 0.1, rate) for k, n in zip(path.tolist(), LOOKS.tolist(), strict=True)]
        )
        return (ends[:, 0] > rate).any() or (ends[:, 1] < rate).any()

    assert 0.01 < np.mean([is_ever_excluded(path) for path in counts]) < 0.1


def test_centring_narrows_the_interval():
    assert np.ptp(intervals.rate_interval(950_000, 10**6, 1e-4, 0.95)) < 0.93 * np.ptp(
        intervals.rate_interval(950_000, 10**6, 1e-4, 1.0)
    )


@pytest.mark.parametrize("rate", [0.5, 0.001])
def test_the_bounded_mean_sequence_covers_and_adapts_to_the_variance(rate):
    counts = np.random.default_rng(1).binomial(np.diff(LOOKS, prepend=0), rate, (200, LOOKS.size)).cumsum(axis=1)
    radii = np.vectorize(intervals.bounded_mean_radius)(LOOKS, counts * (1 - counts / LOOKS), 1.0, 0.1)
    assert (np.abs(counts / LOOKS - rate) > radii).any(axis=1).mean() < 0.2
    assert np.mean(radii[:, -1]) == pytest.approx(math.sqrt(2 * math.log(360) * rate * (1 - rate) / 10**6), rel=0.08)


def test_the_asymptotic_sequence_and_the_quantile_interval_cover():
    generator, steps = np.random.default_rng(1), np.diff(LOOKS, prepend=0)
    means = generator.normal(0, np.sqrt(steps), (4000, LOOKS.size)).cumsum(axis=1) / LOOKS
    assert (
        0.03 < (np.abs(means) > [intervals.asymptotic_mean_radius(n, 1.0, 0.1) for n in LOOKS]).any(axis=1).mean() < 0.1
    )
    below = generator.binomial(steps, 0.9, (4000, LOOKS.size)).cumsum(axis=1)
    low, high = np.array([intervals.order_interval(0.9, n, 0.5) for n in LOOKS]).T
    assert 0.002 < ((below < low) | (below >= high)).any(axis=1).mean() < 0.5
