"""The optimiser alone, on exact curves with the noise that common draws would give them."""

import numpy as np
import pytest
from range_models import LEAST_COVERAGE, covering_quantiles, exact_coverage, proportion, three_points

import mcverify as mc
from mcverify.engine.ranges.climbing import highest_point
from mcverify.study.ranges import Box


def miss_rates(interval, n, rng, spent):
    def score(points, replicates):
        spent.append(len(points) * replicates)
        low, high = covering_quantiles(interval, n, points[:, 0])
        edges = np.unique(np.r_[0, low, high, 1])
        below = np.r_[0, np.cumsum(rng.multinomial(replicates, np.diff(edges)))]
        return 1 - (below[np.searchsorted(edges, high)] - below[np.searchsorted(edges, low)]) / replicates

    return score


@pytest.mark.parametrize(("interval", "n"), LEAST_COVERAGE)
def test_the_usual_budget_finds_the_least_coverage(interval, n):
    for seed in range(2):
        spent, box = [], Box({"p": (0, 1)}, proportion)
        point = highest_point(miss_rates(interval, n, np.random.default_rng(seed), spent), box, 25_500_000, seed)
        assert -1e-5 < exact_coverage(interval, n, box.values_at(point)["p"]) - LEAST_COVERAGE[interval, n] < 0.003
        assert 25_000_000 < sum(spent) <= 25_500_000


def test_a_peak_in_ten_dimensions_with_some_coordinates_on_faces():
    peak, rng = np.r_[0.0, 1.0, np.linspace(0.1, 0.8, 8)], np.random.default_rng(1)

    def score(points, replicates):
        return -((points - peak) ** 2).sum(axis=1) + rng.normal(size=len(points)) / np.sqrt(replicates)

    point = highest_point(score, Box({"weights": [(0, 1)] * 10}, three_points), 30_000_000, 1)
    assert ((point - peak) ** 2).sum() < 0.01


@pytest.mark.parametrize("over", [{"n": (1, 40)}, {"p": (0, 1)}, {"n": (1, 10**6), "p": (0, 1)}])
@pytest.mark.parametrize("budget", [700, 5000])
def test_a_small_budget_is_kept(over, budget):
    spent = []

    def score(points, replicates):
        spent.append(len(points) * replicates)
        return points.sum(axis=1)

    assert highest_point(score, Box(over, proportion), budget, 0).min() > 0.9
    assert sum(spent) <= budget


def test_points_become_settings_that_print_in_full():
    box = Box({"p": (-0.3, 1e-3), "n": (5, 7)}, proportion)
    points = np.r_[np.random.default_rng(0).random((300, 2)), [[0, 0], [1, 1], [1e-9, 0.5]]]
    values = [box.values_at(point) for point in points]
    assert values[-3:] == [{"p": -0.3, "n": 5}, {"p": 1e-3, "n": 7}, {"p": -0.299999999699, "n": 6}]
    assert [v["p"] for v in values] == pytest.approx(-0.3 + 0.301 * points[:, 0], abs=1e-6)
    assert max(len(repr(v["p"])) for v in values[:300]) <= 13


def test_the_simplex_is_covered_evenly_and_its_faces_are_reached():
    box = Box({"weights": mc.simplex(3)}, three_points)
    weights = np.array([box.values_at(point)["weights"] for point in np.random.default_rng(0).random((2000, 3))])
    assert weights.min() >= 0 and np.abs(weights.sum(axis=1) - 1).max() < 1e-13
    assert (weights > 0.5).mean(axis=0) == pytest.approx([0.25] * 3, abs=0.035)
    assert box.values_at(np.array([0.4, 0.0, 0.4])) == {"weights": [0.5, 0.0, 0.5]}
