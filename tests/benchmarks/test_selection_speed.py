import numba
import numpy as np
import pytest
from scipy.special import ndtr, ndtri

import mcverify as mc

Z = -ndtri(0.025)
CLAIMS = ["naive", "bonferroni"]
# The name of the means, m, and the first means.
CASES = [("equal", m, [0.0]) for m in (2, 10, 37, 1000, 10**6)]
CASES += [("one ahead", m, [3.0]) for m in (10, 1000, 10**6)]
CASES += [("four distinct", m, [2.0, 2.0, 1.0, -1.0]) for m in (10, 50)]
CASES += [("two large groups", 1000, [1.0] * 300)]
CASES += [("evenly spread", m, np.linspace(0.01, 3, m)) for m in (10, 60, 150, 700, 20_000)]
CASES += [("normal", m, np.random.default_rng(1).normal(size=m)) for m in (700, 20_000)]


def ours(claims, **parameters):
    return lambda count: mc.run("selection", parameters=parameters, claims=claims, replicates=count, threads=1)


def batched(normals, theta):
    """Blocks that stay in cache. With equal means the largest error is the winner's, and no argmax is needed."""
    m, is_null = len(theta), not theta.any()
    block, limit = max(1, 40_000 // m), -ndtri(0.025 / m)

    def run(count):
        covered = np.zeros(2, int)
        for done in range(0, count, block):
            size = min(block, count - done)
            if is_null:
                z = normals((m, size) if m < size else (size, m))
                error = np.abs(z, out=z).max(axis=0 if m < size else 1)
            else:
                noise = normals((size, m))
                z = noise + theta
                error = np.abs(noise[np.arange(size), np.abs(z, out=z).argmax(axis=1)])
            covered += np.count_nonzero(error <= Z), np.count_nonzero(error <= limit)
        return covered

    return run


@numba.njit
def loop(generator, theta, limit, count):
    naive = bonferroni = 0
    for _ in range(count):
        top = error = 0.0
        for mean in theta:
            noise = generator.standard_normal()
            score = abs(mean + noise)
            top, error = max(top, score), (abs(noise) if score > top else error)
        naive, bonferroni = naive + (error <= Z), bonferroni + (error <= limit)
    return naive, bonferroni


def shortcut(generator, first, m):
    """The first means one by one, and only the largest of the zeros."""
    first = np.trim_zeros(np.array(first))
    limit = -ndtri(0.025 / m)

    def run(count):
        covered = np.zeros(2, int)
        for done in range(0, count, 8192):
            size = min(8192, count - done)
            top = error = ndtri(0.5 + 0.5 * np.exp(generator.standard_exponential(size) / (len(first) - m)))
            for mean in first:
                noise = generator.standard_normal(size)
                score = np.abs(noise + mean)
                top, error = np.maximum(top, score), np.where(score > top, np.abs(noise), error)
            covered += np.count_nonzero(error <= Z), np.count_nonzero(error <= limit)
        return covered

    return run


@pytest.mark.parametrize("side", ["mcverify", "mkl_random", "Numba loop", "NumPy", "NumPy's shortcut"])
@pytest.mark.parametrize(("name", "m", "first"), CASES, ids=[f"{name}-{m}" for name, m, _ in CASES])
def test_max_z(race, name, m, first, side):
    theta, generator = np.pad(first, (0, m - len(first))), np.random.Generator(np.random.SFC64(1))
    if side == "NumPy's shortcut" and len(first) > 4:
        pytest.skip("the means are not mostly zeros")
    if side == "mkl_random":
        state = pytest.importorskip("mkl_random").MKLRandomState(1, brng="SFMT19937")
        function = batched(lambda shape: state.standard_normal(shape, method="ICDF"), theta)
    else:
        function = {
            "mcverify": ours(CLAIMS, m=m, theta=first),
            "Numba loop": lambda count: loop(generator, theta, -ndtri(0.025 / m), count),
            "NumPy": batched(generator.standard_normal, theta),
            "NumPy's shortcut": shortcut(generator, first, m),
        }[side]
    race(f"selection, {name}, m = {m}", side, function)


def numpy_conditional(count, m=10, block=4000):
    generator, covered = np.random.Generator(np.random.SFC64(1)), 0
    for done in range(0, count, block):
        scores = np.abs(generator.standard_normal((min(block, count - done), m)))
        scores.sort(axis=1)
        covered += np.count_nonzero(np.abs(ndtr(-scores[:, -1]) / ndtr(-scores[:, -2]) - 1) <= 0.95)
    return covered


@pytest.mark.parametrize("side", ["mcverify", "NumPy"])
def test_conditional(race, side):
    race("selection, conditional", side, ours(["conditional"]) if side == "mcverify" else numpy_conditional)
