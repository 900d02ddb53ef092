"""The GPU's single-precision screen, run on the CPU against double precision. benchmarks/gpu.py checks the hardware."""

import numba
import numpy as np
import pytest

from mcverify.kernels.cuda import screening
from mcverify.kernels.random import draws, streams

KEY = np.uint64(11)


@numba.njit
def largest_errors(firsts, seconds):
    """At a usual radius, and at a short one."""
    worst = np.zeros(2)
    for i in range(firsts.size):
        rough, energy = screening.rough_pair(firsts[i], seconds[i]), streams.exponential(firsts[i])
        exact, is_short = streams.normal_pair(energy, seconds[i]), int(2 * energy < screening.SHORT_RADIUS**2)
        worst[is_short] = np.maximum(worst[is_short], np.maximum(abs(rough[0] - exact[0]), abs(rough[1] - exact[1])))
    return worst


def test_rough_normals_are_within_their_stated_errors():
    generator, size = np.random.default_rng(1), 3_000_000
    words, seconds = generator.integers(2**64, size=(2, size), dtype=np.uint64)
    tiny = words >> generator.integers(64, size=size, dtype=np.uint64)
    for firsts in (words, tiny, ~tiny):  # the last two give the longest and the shortest radii
        assert (largest_errors(firsts, seconds) < (screening.ERROR, screening.SHORT_ERROR)).all()


@numba.njit
def winners(count, means, is_absolute):
    return [screening.winner(KEY, replicate, 0, means, is_absolute) for replicate in range(count)]


@pytest.mark.parametrize("is_absolute", [True, False])
@pytest.mark.parametrize("theta", [[0.0] * 10, [2.0], [3, -3, 0], [screening.LARGEST_MEAN - 0.1] * 31])
def test_the_winner_is_that_of_double_precision(theta, is_absolute):
    count, padded = 200_000, np.append(theta, [np.nan] * (len(theta) % 2))
    noise = np.empty((count, len(theta)))
    draws.fill_noise(draws.GAUSSIAN, 0.0, KEY, 0, 0, noise)
    best = (np.abs(theta + noise) if is_absolute else theta + noise).argmax(axis=1)
    index, found = np.array(winners(count, screening.means_of(padded), is_absolute)).T
    is_decided = index != screening.TOO_CLOSE
    assert is_decided.mean() > 0.999
    assert np.array_equal(index[is_decided], best[is_decided])
    assert np.array_equal(found[is_decided], noise[np.arange(count), best][is_decided])


def test_a_near_tie_is_left_to_double_precision():
    theta = 20 - draws.draw(draws.NORMAL, KEY, 0, 0, 4) + [0, -1, 1e-7, -1]
    assert winners(1, screening.means_of(theta), True)[0][0] == screening.TOO_CLOSE
