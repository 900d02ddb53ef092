"""How close `search` gets to a known worst case, beside Optuna and SciPy's differential evolution.

Each peer gets twice our replicates, and the best of several ways to divide them among its trials, with common draws
or without. Ours also pay for judging the winner. So that many seeds are affordable, NumPy draws the trials, from
the same law for every side. Run with -s to see the table.
"""

import functools
import itertools

import numpy as np
import pytest
from range_models import LEAST_COVERAGE, Z, covering_quantiles, exact_coverage, proportion
from scipy import optimize

from mcverify.api.search import JUDGING_SHARE
from mcverify.engine.ranges.climbing import highest_point
from mcverify.experiments.selection.winner_intervals import selection
from mcverify.experiments.selection.winners_law import exact_coverage as winners_coverage
from mcverify.study.ranges import Box

optuna = pytest.importorskip("optuna")
optuna.logging.set_verbosity(optuna.logging.ERROR)


class Proportion:
    """Common draws are the uniform variables behind the counts, of which only the empirical law matters."""

    box = Box({"p": (0, 1)}, proportion)

    def __init__(self, interval, n):
        self.interval, self.n = interval, n

    def gap(self, point):
        return float(exact_coverage(self.interval, self.n, point[0])) - LEAST_COVERAGE[self.interval, self.n]

    def draws(self, rng, replicates):
        uniforms = np.sort(rng.random(replicates))

        def misses(points):
            low, high = np.searchsorted(uniforms, covering_quantiles(self.interval, self.n, points[:, 0]))
            return 1 - (high - low) / replicates

        return misses

    def fresh(self, rng, replicates, point):
        return rng.binomial(replicates, 1 - exact_coverage(self.interval, self.n, point[0])) / replicates


class TenMeans:
    """The naive interval after selection. The ranges differ, so that the worst case, 0, is on no diagonal."""

    ranges = np.array([(-0.5 - 0.3 * k, 4 - 0.3 * (3 * k % 10)) for k in range(10)])
    box = Box({"theta": ranges}, selection)

    def means(self, points):
        return self.ranges[:, 0] + points * np.ptp(self.ranges, axis=1)

    def gap(self, point):
        return winners_coverage(tuple(self.means(point)), 10, Z) - 0.95**10

    def draws(self, rng, replicates):
        noise, rows = rng.standard_normal((replicates, 10), np.float32), np.arange(replicates)
        is_far = np.abs(noise) > Z

        def misses(points):
            means = self.means(points).astype(np.float32)
            return np.array([is_far[rows, np.abs(noise + theta).argmax(axis=1)].mean() for theta in means])

        return misses

    def fresh(self, rng, replicates, point):
        return self.draws(rng, replicates)(point[None])[0]


def objective(problem, rng, replicates, is_common):
    if not is_common:
        return lambda point: -problem.fresh(rng, replicates, np.array(point))
    misses = problem.draws(rng, replicates)
    return lambda point: -misses(np.array([point]))[0]


def ours(problem, budget, seed):
    rng = np.random.default_rng(seed)

    def score(points, replicates):
        return problem.draws(rng, replicates)(points)

    return highest_point(score, problem.box, int(budget * (1 - JUDGING_SHARE)), seed)


def tree_parzen(problem, budget, seed, trials, is_common):
    value = objective(problem, np.random.default_rng(seed), budget // trials, is_common)
    names, study = (
        [f"x{k}" for k in range(len(problem.box.free))],
        optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed)),
    )
    study.optimize(lambda trial: value([trial.suggest_float(name, 0, 1) for name in names]), trials)
    return np.array([study.best_params[name] for name in names])


def evolution(problem, budget, seed, trials, is_common):
    value, dimension = (
        objective(problem, np.random.default_rng(seed), budget // trials, is_common),
        len(problem.box.free),
    )
    members = max(15, round((trials / 2) ** 0.5))  # SciPy's own 15 for each coordinate stall in one, and crawl in ten
    keys = {"popsize": -(-members // dimension), "tol": 0, "polish": False, "rng": seed}
    generations = trials // (keys["popsize"] * dimension)
    return optimize.differential_evolution(value, [(0, 1)] * dimension, maxiter=generations - 1, **keys).x


def gaps(problems, method, budget):
    found = [problem.gap(method(problem, budget, seed)) for seed, problem in enumerate(problems)]
    return float(np.mean(found)), float(np.max(found))


@pytest.mark.parametrize("name", ["wilson", "agresti_coull", "ten_means"])
def test_half_the_replicates_get_as_close(name):
    budget = 1_000_000
    problems = [TenMeans()] * 4 if name == "ten_means" else [Proportion(name, n) for n in (10, 50, 100)] * 4
    found = {"mcverify": gaps(problems, ours, budget)}
    for side, method, sizes in (("Optuna", tree_parzen, (100, 300)), ("SciPy", evolution, (100, 300, 1000, 3000))):
        ways = [functools.partial(method, trials=t, is_common=c) for t, c in itertools.product(sizes, (True, False))]
        found[side] = min(gaps(problems, way, 2 * budget) for way in ways)
    sides = "; ".join(f"{side} {mean:.4f} (at worst {worst:.4f})" for side, (mean, worst) in found.items())
    print(f"\n{name}, {budget:.0e} replicates against {2 * budget:.0e}, mean coverage above the least: {sides}")
    assert found["mcverify"][0] <= min(found["Optuna"][0], found["SciPy"][0]) + 1e-4  # the seeds resolve no less
