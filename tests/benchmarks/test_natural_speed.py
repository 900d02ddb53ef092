"""Functions in ordinary NumPy through `mc.run`, each beside an expert's vectorised NumPy."""

import numpy as np
import pytest
from benchmarks import applied_cases  # noqa: F401
from benchmarks.natural_cases import CASES

import mcverify as mc


@pytest.mark.parametrize("side", ["mcverify", "vectorised NumPy"])
@pytest.mark.parametrize("case", CASES)
def test_natural_function(race, case, side):
    function, twin = CASES[case]
    experiment, generator = mc.experiment(compile=True)(function), np.random.default_rng(1)

    def run(count):
        if side == "mcverify":
            return mc.run(experiment, replicates=count, threads=1)
        return twin(generator, count)

    race(f"natural, {case}", side, run)


@pytest.mark.parametrize("case", CASES)
def test_a_twin_simulates_the_same(case):
    function, twin = CASES[case]
    ours = mc.run(mc.experiment(compile=True)(function), replicates=2000).outcomes.to_pylist()[0]
    theirs = twin(np.random.default_rng(1), 2000)
    # The twin of covariance_error knows that the mean is 0, which moves the error by half a percent.
    assert theirs.mean() == pytest.approx(ours["mean"], abs=6 * ours["mcse"])


@pytest.mark.parametrize("side", ["mcverify", "a Python loop"])
def test_plain_python(race, side):
    """The difference is our overhead."""

    def one_draw(rng) -> float:
        return rng.random()

    experiment, generator = mc.experiment(compile=False)(one_draw), np.random.default_rng(1)

    def run(count):
        if side == "mcverify":
            return mc.run(experiment, replicates=count, threads=1)
        return [one_draw(generator) for _ in range(count)]

    race("plain Python, one draw", side, run)
