"""Rare mode against OpenTURNS's subset sampling. A "replicate" here is one estimate near 1e-12 with an error of 5%.

Each side's time is scaled by its mean squared error, which is measured against the exact probability.
"""

import time

import numpy as np
import pytest
from tails import NEAR_A_TRILLIONTH

import mcverify as mc
from mcverify.evidence.rare.runs import LENIENT

PRECISION = 0.05
PEERS_RUNS = 16
# The dimension, and the outcome as a formula of standard normals, which OpenTURNS runs faster than a NumPy function.
PEERS_EVENTS = {
    "normal_mean": (100, lambda names: f"({' + '.join(names)}) / 10"),
    "largest_normal": (10, lambda names: f"max({', '.join(f'abs({name})' for name in names)})"),
    "chi_square": (50, lambda names: " + ".join(f"{name} * {name}" for name in names)),
}


@pytest.mark.parametrize("name", NEAR_A_TRILLIONTH)
def test_mcverify(race, name):
    experiment, bound, exact = NEAR_A_TRILLIONTH[name]
    bounds = {"tail": {"outcome": "value", "at_most": bound, "failure": float(exact)}}

    def seconds_for_the_precision(count):
        """Whole requests, each with its pilot."""
        if count == 1:
            return mc.run(experiment, rare=True, runs=1, bounds=bounds, threads=1)
        began, values = time.process_time(), []
        for seed in range(count):
            result = mc.run(experiment, rare=True, bounds=bounds, threads=1, seed=seed)
            values += [runs.totals[:, LENIENT] for runs in result.record(None).rare_runs.values()]
        seconds, errors = time.process_time() - began, np.concatenate(values) / exact - 1
        return count * seconds * np.mean(errors**2) / errors.size / PRECISION**2

    race(f"far tail, {name}", "mcverify", seconds_for_the_precision, count=2, rounds=1, own_clock=True)


@pytest.mark.parametrize("name", PEERS_EVENTS)
def test_openturns(race, name):
    ot = pytest.importorskip("openturns")
    (_, bound, exact), (dimension, outcome) = NEAR_A_TRILLIONTH[name], PEERS_EVENTS[name]
    ot.TBB.SetThreadsNumber(1)
    ot.RandomGenerator.SetSeed(1)
    names = [f"x{i}" for i in range(dimension)]
    function = ot.SymbolicFunction(names, [outcome(names)])
    event = ot.ThresholdEvent(ot.CompositeRandomVector(function, ot.RandomVector(ot.Normal(dimension))), ot.Greater(), bound)  # fmt: skip

    def estimate():
        algorithm = ot.SubsetSampling(event)
        algorithm.setBlockSize(1000)
        algorithm.setMaximumOuterSampling(10)  # blocks at each level
        algorithm.setMinimumProbability(1e-30)
        algorithm.run()
        return algorithm.getResult().getProbabilityEstimate()

    def seconds_for_the_precision(count):
        began = time.process_time()
        errors = np.array([estimate() for _ in range(count)]) / exact - 1
        return (time.process_time() - began) * np.mean(errors**2) / PRECISION**2

    race(f"far tail, {name}", "OpenTURNS", seconds_for_the_precision, count=PEERS_RUNS, rounds=1, own_clock=True)
