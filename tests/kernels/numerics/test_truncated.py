import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcverify.experiments.selection.winner_intervals import hybrid_alpha, sidak_value
from mcverify.kernels.numerics import truncated
from mcverify.kernels.numerics.truncated import Truncation

WINDOW = sidak_value(10, 0.005)


@pytest.mark.parametrize(
    ("x", "t", "expected"),
    [
        (3.0, 1.0, [0.697258, 4.959337, 0.629880, 4.959337, 0.659514, 4.998111]),
        (3.0, 2.99, [-0.553301, 0.988521, -365.890235, 0.816997, -0.387835, 1.114102]),
        (8.0, 2.0, [6.040025, 9.959964, 6.040025, 9.959964, 6.001889, 9.998111]),
    ],
)
def test_worked_intervals(x, t, expected):
    cases = [(True, np.inf, 0.05), (False, np.inf, 0.05), (True, WINDOW, hybrid_alpha(0.05))]
    found = [
        end
        for mirrored, window, alpha in cases
        for end in truncated.interval(x, Truncation(t, np.inf, mirrored, window), alpha)
    ]
    assert found == pytest.approx(expected, abs=1e-6)


def test_far_in_the_tail():
    below, above = truncated.masses(40.01, 0.0, Truncation(40.0, np.inf, False, np.inf))
    assert below / (below + above) == pytest.approx(0.329880790196338, rel=1e-11)


@given(st.floats(0, 60), st.floats(-9, 1), st.none() | st.floats(-7, 1), st.booleans(), st.booleans())
def test_endpoints_against_mpmath(low, log_gap, log_room, mirrored, is_hybrid):
    x = low + 10**log_gap
    high = np.inf if log_room is None or mirrored or is_hybrid else x + 10**log_room
    truncation = Truncation(low, high, mirrored, WINDOW if is_hybrid else np.inf)
    for end, chance in zip(truncated.interval(x, truncation, 0.05), (0.025, 0.975), strict=True):
        step = 1e-7 * (1 + abs(end))
        assert naive.survival(x, end - step, *truncation) <= chance <= naive.survival(x, end + step, *truncation)


@pytest.mark.parametrize(
    ("x", "low"), [(100.18293559576931, 100.18273059896913), (999.3178429352039, 999.3149622634626)]
)
def test_a_near_tie_far_from_zero(x, low):
    """The log odds are a steep line and then a plateau, on which false position alone stalls."""
    truncation = Truncation(low, np.inf, True, np.inf)
    chances = [naive.survival(x, end, *truncation) for end in truncated.interval(x, truncation, 0.05)]
    assert chances == pytest.approx([0.025, 0.975], rel=1e-9)
