"""Functions that could only give a wrong verdict are refused before anything is written."""

import functools
import random
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from helpers import outcomes
from scipy import stats

import mcverify as mc

SHARED = np.random.default_rng(1)
CALLS = []


class Sampler:
    def __init__(self):
        self.generator = np.random.default_rng(5)

    def draw(self):
        return self.generator.random()


SAMPLER = Sampler()


@numba.njit
def numbas_own():
    return np.random.normal()


def seeds_itself():
    np.random.seed(1)


def global_draw(rng) -> bool:
    return rng.random() + np.random.normal() > 9


def pythons_draw(rng) -> bool:
    return rng.random() + random.random() > 9


def scipys_draw(rng) -> bool:
    return rng.random() + stats.norm.rvs() > 9


def modules_generator(rng) -> bool:
    return rng.random() + SHARED.normal() > 9


def objects_generator(rng) -> bool:
    return rng.random() + SAMPLER.draw() > 9


def jitted_draw(rng) -> bool:
    return rng.random() + numbas_own() > 9


def reseeding(rng) -> float:
    seeds_itself()
    return rng.random()


def hidden_reseeding(rng) -> float:
    getattr(np.random, "se" + "ed")(1)
    return rng.random()


def unseeded(rng) -> float:
    return rng.random() + np.random.default_rng().random()


def remembers(rng) -> float:
    CALLS.append(1)
    return rng.random() + len(CALLS)


def simulate(n, seed=0):
    return np.random.default_rng(seed).normal(size=n)


def seeded_helper(rng) -> float:
    return rng.choice(simulate(5))


def own_generator(rng) -> float:
    return np.random.default_rng(1).random()


def typo(rng) -> float:
    return rng.random() + undefined  # noqa: F821


def exits(rng) -> float:
    if rng.random() < 2:
        sys.exit(0)
    return 1.0


def several(rng):
    return rng.random(), rng.random()


@pytest.mark.parametrize("compile", [None, False])
@pytest.mark.parametrize(
    ("function", "message"),
    [
        (global_draw, r"np.random.normal\(\) > 9\n`np.random.normal` draws from.*from `rng`"),
        (pythons_draw, "`random.random` draws from"),
        (scipys_draw, r"stats.norm.rvs\(\) > 9\nThis draws from a global generator.*random_state=rng"),
        (modules_generator, "`SHARED.normal` draws from"),
        (objects_generator, "`SAMPLER.draw` draws from"),
        (jitted_draw, r"return np.random.normal\(\)\n"),
        (reseeding, r"np.random.seed\(1\)\n`np.random.seed` reseeds"),
        (hidden_reseeding, r'"ed"\)\(1\)\nThis reseeds'),
        (unseeded, "two results from the same draws: value was"),
        (remembers, "two results from the same draws"),
        (seeded_helper, r"default_rng\(seed\).normal\(size=n\)\nThis helper makes a generator with the same seed"),
        (own_generator, "never draws from `rng`"),
        (typo, r"NameError: name 'undefined' is not defined \(test_first_checks.py, line"),
        (exits, r"called sys.exit\(0\)"),
        (several, "define a NamedTuple"),
    ],
)
def test_a_refusal(function, message, compile):
    with pytest.raises(mc.InputError, match=message):
        mc.run(mc.experiment(compile=compile)(function), replicates=5, threads=1, out="run")
    assert not Path("run").exists()


def test_a_library_may_advance_a_global_generator_which_is_then_put_back():
    advance = stats.norm(0, 1).rvs

    @mc.experiment(compile=False)
    def harmless(rng) -> float:
        advance()
        return stats.norm.rvs(random_state=rng)

    np.random.seed(3)
    harmless.ready([harmless.parameters()], None)
    assert np.random.random() == np.random.RandomState(3).random()


def test_a_helper_may_be_given_rng_or_a_seed_from_it_or_be_cached():
    design = functools.cache(simulate)

    @mc.experiment(compile=False)
    def sound(rng) -> float:
        return (simulate(1, rng) + simulate(1, rng.integers(2**32)) + 0 * design(1))[0]

    assert outcomes(mc.run(sound, replicates=400, threads=1))["value"]["sd"] == pytest.approx(2**0.5, rel=0.15)


def test_a_global_that_changes_only_in_rare_replicates_stops_the_run():
    state = {"step": 1.0}

    @mc.experiment(compile=False)
    def shrinking(rng) -> float:
        x = rng.normal()
        if abs(x) > 3:
            state["step"] /= 2
        return x * state["step"]

    with pytest.raises(mc.InputError, match="two results from the same draws"):
        mc.run(shrinking, replicates=5000, threads=1)


def test_compiled_code_that_differs_from_its_python_runs_as_python():
    @mc.experiment
    def cubes_agree(rng) -> float:
        x = rng.random(1000)
        return np.all(x**3 == x * x * x)  # compiled code takes the product for the power, which rounds once more

    with pytest.warns(UserWarning, match="compiled code gives 1 where Python gives 0"):
        result = mc.run(cubes_agree, replicates=10, threads=1)
    assert (result.manifest.mode, outcomes(result)["value"]["mean"]) == ("python", 0)


def test_a_loop_that_would_take_python_minutes_is_not_waited_for():
    @mc.experiment(compile=True)
    def long_walk(rng, steps=100_000_000) -> float:
        total = 0.0
        for _ in range(steps):
            total += rng.random()
        return total / steps

    assert outcomes(mc.run(long_walk, replicates=1, threads=1))["value"]["mean"] == pytest.approx(0.5, abs=1e-3)


def test_an_array_of_complex_numbers_is_no_outcome():
    @mc.experiment(compile=False)
    def roots(rng) -> np.ndarray:
        return np.roots([1, rng.random(), 1])

    with pytest.raises(mc.InputError, match="real numbers, not of complex128"):
        mc.run(roots, replicates=10, threads=1)
