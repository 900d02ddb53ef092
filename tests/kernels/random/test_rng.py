from typing import NamedTuple

import numba
import numpy as np
import pytest
from scipy import stats

import mcverify as mc
from mcverify.kernels.random import buffered, draws

KEY = np.uint64(7)
SIZE = 300_000
CONTINUOUS = [
    ("random", (), stats.uniform()), ("uniform", (-1.0, 3.0), stats.uniform(-1, 4)),
    ("normal", (1.0, 2.0), stats.norm(1, 2)), ("standard_normal", (), stats.norm()),
    ("lognormal", (0.5, 0.3), stats.lognorm(0.3, scale=np.exp(0.5))), ("exponential", (2.0,), stats.expon(scale=2)),
    ("standard_exponential", (), stats.expon()), ("standard_gamma", (3.0,), stats.gamma(3)),
    *(("gamma", (a, 2.0), stats.gamma(a, scale=2)) for a in (0.1, 0.5, 1.0, 1.01, 2.5, 1e6)),
    *(("beta", pair, stats.beta(*pair)) for pair in ((2.0, 3.0), (0.5, 0.5), (0.02, 4.0), (1.0, 0.4))),
    *(("chisquare", (df,), stats.chi2(df)) for df in (1.0, 2.0, 7.0)),
    *(("standard_t", (df,), stats.t(df)) for df in (0.7, 3.0)),
    ("standard_cauchy", (), stats.cauchy()), ("laplace", (1.0, 2.0), stats.laplace(1, 2)), ("pareto", (1.5,), stats.lomax(1.5)),
]  # fmt: skip
DISCRETE = [
    ("integers", (-3, 7), stats.randint(-3, 7)), ("integers", (0, 3 * 2**30), stats.randint(0, 3 * 2**30)),
    ("integers", (0, 3 * 2**40), stats.randint(0, 3 * 2**40)),
    *(("binomial", pair, stats.binom(*pair)) for pair in ((1, 0.3), (20, 0.3), (59, 0.5), (61, 0.5), (200, 0.9), (10**12, 0.2), (10**9, 2e-9))),
    *(("poisson", (lam,), stats.poisson(lam)) for lam in (0.3, 12.0, 29.9, 30.0, 400.0, 1e13)),
]  # fmt: skip


@pytest.fixture
def rng():
    state = buffered.new_state(KEY, 0)
    yield mc.Rng(state.ctypes.data)


@pytest.mark.parametrize(("method", "arguments", "law"), CONTINUOUS)
def test_continuous_laws(rng, method, arguments, law):
    assert stats.kstest(getattr(rng, method)(*arguments, size=SIZE), law.cdf).pvalue > 2e-4


@pytest.mark.parametrize(("method", "arguments", "law"), DISCRETE)
def test_discrete_laws(rng, method, arguments, law):
    values = getattr(rng, method)(*arguments, size=SIZE)
    edges = np.unique(np.rint(values.mean() + values.std() * np.linspace(-3.5, 3.5, 40)))
    edges = edges[(law.cdf(edges) > 1e-4) & (law.sf(edges) > 1e-4)]
    counts = np.bincount(np.searchsorted(edges, values), minlength=edges.size + 1)
    assert values.dtype == np.int64
    assert stats.chisquare(counts, SIZE * np.diff([0, *law.cdf(edges), 1])).pvalue > 2e-4


@numba.njit
def each_law(rng, size):
    return (
        rng.random(size), rng.uniform(1, 2, size), rng.integers(5, size=size), rng.normal(size=size),
        rng.exponential(2, size), rng.gamma(2.5, size=size), rng.beta(2, 3, size), rng.chisquare(3, size),
        rng.standard_t(4, size), rng.laplace(size=size), rng.pareto(2, size), rng.binomial(100, 0.4, size),
        rng.poisson(3, size), rng.choice(9, size),
    )  # fmt: skip


def test_a_scalar_is_an_array_of_one(rng):
    twin = buffered.new_state(KEY, 0)
    for _ in range(50):
        assert list(each_law(rng, None)) == [array[0] for array in each_law(mc.Rng(twin.ctypes.data), 1)]


def test_parameters_broadcast(rng):
    values = rng.normal(np.array([0.0, 100.0]), np.array([[1.0], [0.0]]))
    assert values[1].tolist() == [0, 100]
    assert 0 < np.abs(values[0] - [0, 100]).max() < 6
    assert rng.binomial(1, np.array([0.0, 1.0]), size=(3, 2)).tolist() == [[0, 1]] * 3


def frequencies(draw, times=6000):
    return np.unique([draw() for _ in range(times)], axis=0, return_counts=True)


def test_permutations_and_samples_are_uniform(rng):
    def shuffled():
        rng.shuffle(values := np.arange(4))
        return values

    for draw, count in [
        (lambda: rng.permutation(4), 24),
        (shuffled, 24),
        (lambda: rng.choice(5, 2, replace=False), 20),
    ]:
        found, counts = frequencies(draw)
        assert len(found) == count
        assert stats.chisquare(counts).pvalue > 1e-3
    assert sorted(rng.permutation(np.arange(300.0))) == list(range(300))


def test_weighted_choice(rng):
    p = np.array([0.5, 0.0, 0.3, 0.2])
    found, counts = np.unique(rng.choice(np.array([5.0, 6, 7, 8]), SIZE, p=p), return_counts=True)
    assert found.tolist() == [5, 7, 8]
    assert stats.chisquare(counts, SIZE * p[p > 0]).pvalue > 1e-3
    pairs, counts = frequencies(lambda: rng.choice(4, 2, replace=False, p=p))
    assert stats.chisquare(counts, [6000 * p[a] * p[b] / (1 - p[a]) for a, b in pairs]).pvalue > 1e-3


def test_impossible_parameters_raise(rng):
    for call in (
        lambda: rng.normal(0.0, -1.0, 1),
        lambda: rng.binomial(5, 1.5, 1),
        lambda: rng.integers(3, 3, 1),
        lambda: rng.choice(3, 4, False),
    ):
        with pytest.raises(ValueError, match=r"must|cannot"):
            call()


def test_buffering_never_changes_a_value():
    @mc.experiment
    def last_of_many(rng) -> float:
        count = int(3000 * rng.random() ** 6)
        rng.normal(size=count)
        return rng.normal()

    result = mc.run(last_of_many, replicates=4000, keep="all")
    key = next(iter(result.plan.settings.values())).key
    for replicate, value in enumerate(result.replicates()["value"].to_pylist()):
        count = int(3000 * draws.draw(draws.UNIFORM, key, replicate, draws.BITS, 1)[0] ** 6)
        assert value == draws.draw(draws.NORMAL, key, replicate, draws.NORMAL, count + 1)[-1]


def test_replicates_that_seldom_draw_twice_from_a_source():
    class Firsts(NamedTuple):
        uniform: float
        normal: float
        exponential: float

    @mc.experiment
    def seldom_twice(rng) -> Firsts:
        u, z, e = rng.random(), rng.normal(), rng.exponential()
        return Firsts(
            rng.random() if u < 0.03 else u, rng.normal() if z > 2 else z, rng.exponential() if e > 3.5 else e
        )

    result = mc.run(seldom_twice, replicates=5000, keep="all")
    key = next(iter(result.plan.settings.values())).key
    for name, law, source, is_redrawn in [
        ("uniform", draws.UNIFORM, draws.BITS, lambda u: u < 0.03),
        ("normal", draws.NORMAL, draws.NORMAL, lambda z: z > 2),
        ("exponential", draws.EXPONENTIAL, draws.EXPONENTIAL, lambda e: e > 3.5),
    ]:
        first, second = np.transpose([draws.draw(law, key, replicate, source, 2) for replicate in range(5000)])
        np.testing.assert_array_equal(result.replicates()[name], np.where(is_redrawn(first), second, first))


def test_a_replicate_that_raises_leaves_no_draws_to_the_next():
    @mc.experiment
    def fragile(rng) -> float:
        if rng.random() < 0.05:
            first = rng.normal()
            if first < 0:
                raise ValueError("negative")
            return first
        return 0.0

    result = mc.run(fragile, replicates=5000, keep="all")
    key = next(iter(result.plan.settings.values())).key
    uniforms, normals = (
        np.array([draws.draw(law, key, replicate, source, 1)[0] for replicate in range(5000)])
        for law, source in ((draws.UNIFORM, draws.BITS), (draws.NORMAL, draws.NORMAL))
    )
    expected = np.where(uniforms < 0.05, np.where(normals < 0, np.nan, normals), 0.0)
    np.testing.assert_array_equal(result.replicates()["value"], expected)
