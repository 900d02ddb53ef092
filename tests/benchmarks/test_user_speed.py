"""Each function as an experiment, and the same function in a Numba loop on Generator(SFC64)."""

import numba
import numpy as np
import pytest

import mcverify as mc


def summing(draw):
    def total(rng, n: int = 100) -> float:
        found = 0.0
        for _ in range(n):
            found += draw(rng)
        return found

    return total


def normal_array(rng, n: int = 100) -> float:
    return rng.normal(0.0, 2.0, n).mean()


def shuffled(rng, n: int = 100) -> float:
    return rng.permutation(n)[0]


DRAWS = {
    "random": lambda rng: rng.random(),
    "normal": lambda rng: rng.normal(),
    "exponential": lambda rng: rng.exponential(),
    "integers": lambda rng: rng.integers(0, 10),
    "gamma": lambda rng: rng.gamma(2.5),
    "beta": lambda rng: rng.beta(2.0, 3.0),
    "t": lambda rng: rng.standard_t(5.0),
    "lognormal": lambda rng: rng.lognormal(),
    "laplace": lambda rng: rng.laplace(),
    "pareto": lambda rng: rng.pareto(3.0),
    "binomial(20, 0.3)": lambda rng: rng.binomial(20, 0.3),
    "binomial(200, 0.3)": lambda rng: rng.binomial(200, 0.3),
    "binomial(200, a random p)": lambda rng: rng.binomial(200, rng.random()),
    "poisson(0.1)": lambda rng: rng.poisson(0.1),
    "poisson(25)": lambda rng: rng.poisson(25.0),
    "poisson(a random mean up to 100)": lambda rng: rng.poisson(100.0 * rng.random()),
    "poisson(3)": lambda rng: rng.poisson(3.0),
    "poisson(50)": lambda rng: rng.poisson(50.0),
}
CASES = {f"100 × {name}": (summing(numba.njit(draw)), 100) for name, draw in DRAWS.items()}
CASES |= {f"{n} × {name}": (CASES[f"100 × {name}"][0], n) for name in ("random", "normal") for n in (1, 10, 100_000)}
CASES |= {"an array of 100 normals": (normal_array, 100), "a permutation of 100": (shuffled, 100)}


@numba.njit
def loop(function, generator, n, count):
    total = squares = 0.0
    for _ in range(count):
        value = function(generator, n)
        total, squares = total + value, squares + value * value
    return total, squares


@pytest.mark.parametrize("side", ["mcverify", "Numba loop"])
@pytest.mark.parametrize("case", CASES)
def test_compiled_experiment(race, case, side):
    function, n = CASES[case]
    experiment, compiled, generator = (
        mc.experiment(function),
        numba.njit(function),
        np.random.Generator(np.random.SFC64(1)),
    )

    def run(count):
        if side == "mcverify":
            return mc.run(experiment, parameters={"n": n}, replicates=count, threads=1)
        return loop(compiled, generator, n, count)

    race(f"user's, {case}", side, run)
