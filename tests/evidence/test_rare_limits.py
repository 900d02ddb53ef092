import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcverify.evidence.rare import estimates


@pytest.mark.parametrize("draw", [lambda rng: rng.lognormal(-2, 2, 60), lambda rng: (rng.random(60) < 0.7) / 0.7])
def test_the_lower_limit_keeps_its_error_rate(draw):
    """Each law has the mean 1."""
    rng = np.random.default_rng(1)
    limits = np.array([estimates.lower_limit(draw(rng), 0.5) for _ in range(300)])
    assert 0 < (limits > 1).mean() <= 0.5 and np.median(limits) > 0.4


def test_equal_runs_give_the_limit_that_no_valid_method_can_beat():
    best = 1e-4 ** (1 / 56)  # a law that is 0 with the remaining probability gives such runs with probability 1e-4
    assert 0.95 * best < estimates.lower_limit(np.ones(56), 1e-4) < best


@given(st.lists(st.floats(0, 1).map(lambda x: round(x, 6)), min_size=1, max_size=60), st.integers(0, 280))
def test_limits_scale_with_the_runs_and_enclose_their_mean(values, decades):
    values, scale = np.array(values) * 1e-3, 10.0**-decades
    lower = estimates.lower_limit(values, 0.001)
    assert lower <= values.mean() <= estimates.apparent_upper_limit(values, 0.001)
    assert estimates.lower_limit(values * scale, 0.001) == pytest.approx(lower * scale, rel=1e-4, abs=1e-300)
    assert estimates.estimate_of(values * scale).mcse == pytest.approx(estimates.estimate_of(values).mcse * scale, abs=1e-15 * scale)  # fmt: skip
