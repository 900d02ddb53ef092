"""Each method of rng against its exact law."""

import itertools

import numpy as np
import pytest
from scipy import stats

import mcverify as mc
from mcverify.kernels.random.generator.methods import METHODS

SIZE = 200_000
LEVEL = 1e-4
CONTINUOUS = [
    ("random", (), stats.uniform()), ("uniform", (-1.0, 3.0), stats.uniform(-1, 4)),
    ("normal", (1.0, 2.0), stats.norm(1, 2)), ("standard_normal", (), stats.norm()),
    ("lognormal", (0.5, 0.3), stats.lognorm(0.3, scale=np.exp(0.5))), ("exponential", (2.0,), stats.expon(scale=2)),
    ("standard_exponential", (), stats.expon()), ("standard_gamma", (3.0,), stats.gamma(3)),
    *(("gamma", (a, 2.0), stats.gamma(a, scale=2)) for a in (0.1, 0.5, 1.0, 1.01, 2.5, 1e6)),
    *(("beta", pair, stats.beta(*pair)) for pair in ((2.0, 3.0), (0.5, 0.5), (0.02, 4.0), (1.0, 0.4))),
    *(("chisquare", (df,), stats.chi2(df)) for df in (1.0, 2.0, 7.0)),
    *(("standard_t", (df,), stats.t(df)) for df in (0.7, 3.0)),
    *(("noncentral_chisquare", pair, stats.ncx2(*pair)) for pair in ((0.4, 3.0), (1.0, 2.0), (5.0, 40.0))),
    ("noncentral_chisquare", (3.0, 0.0), stats.chi2(3)), ("f", (3.0, 8.0), stats.f(3, 8)),
    ("noncentral_f", (3.0, 8.0, 2.5), stats.ncf(3, 8, 2.5)), ("standard_cauchy", (), stats.cauchy()),
    ("laplace", (1.0, 2.0), stats.laplace(1, 2)), ("logistic", (1.0, 2.0), stats.logistic(1, 2)),
    ("gumbel", (1.0, 2.0), stats.gumbel_r(1, 2)), ("rayleigh", (2.0,), stats.rayleigh(scale=2)),
    ("pareto", (1.5,), stats.lomax(1.5)), ("power", (2.5,), stats.powerlaw(2.5)), ("weibull", (0.7,), stats.weibull_min(0.7)),
    *(("triangular", (-1.0, mode, 3.0), stats.triang((mode + 1) / 4, -1, 4)) for mode in (-1.0, 0.0, 3.0)),
    *(("wald", (mean, scale), stats.invgauss(mean / scale, scale=scale)) for mean, scale in ((2.0, 3.0), (1e4, 0.01))),
    *(("vonmises", (0.0, kappa), stats.vonmises(kappa)) for kappa in (0.3, 4.0, 1e12)),
    ("vonmises", (8.0, 0.0), stats.uniform(-np.pi, 2 * np.pi)),
]  # fmt: skip
DISCRETE = [
    *(("integers", pair, stats.randint(*pair)) for pair in ((-3, 7), (0, 3 * 2**30), (0, 3 * 2**40))),
    ("integers", (-5.0, 6.0), stats.randint(-5, 6)),
    *(("binomial", pair, stats.binom(*pair)) for pair in ((1, 0.3), (3, 0.6), (20, 0.3), (59, 0.5), (61, 0.5), (200, 0.9), (10**12, 0.2), (10**9, 2e-9))),
    ("binomial", (10.9, 0.9), stats.binom(10, 0.9)),
    *(("poisson", (lam,), stats.poisson(lam)) for lam in (0.3, 12.0, 29.9, 30.0, 400.0, 1e13)),
    *(("negative_binomial", pair, stats.nbinom(*pair)) for pair in ((0.5, 0.1), (20, 0.7))),
    *(("geometric", (p,), stats.geom(p)) for p in (0.8, 1e-9)),
    *(("logseries", (p,), stats.logser(p)) for p in (0.3, 0.99)), *(("zipf", (a,), stats.zipf(a)) for a in (1.5, 4.0)),
    *(("hypergeometric", (good, bad, taken), stats.hypergeom(good + bad, good, taken))
      for good, bad, taken in ((7, 20, 12), (20, 7, 24), (11, 11, 11), (90, 40, 100), (30, 5000, 200), (4000, 9000, 2500))),
]  # fmt: skip


@pytest.fixture
def rng():
    return mc.Rng(7)


def three_ways(method, arguments):
    """Constant parameters, arrays of them, and single draws take different code."""
    yield method(*arguments, size=SIZE)
    if arguments:
        yield method(*(np.full(SIZE // 4, argument) for argument in arguments))
    yield np.array([method(*arguments) for _ in range(3000)])


def fits(values, edges, cdf):
    """The p-value of a χ² test on the cells that end at these edges."""
    below = cdf(edges)
    is_used = (below > 10 / values.size) & (below < 1 - 10 / values.size)
    counts = np.bincount(np.searchsorted(edges[is_used], values), minlength=is_used.sum() + 1)
    return stats.chisquare(counts, values.size * np.diff([0, *below[is_used], 1])).pvalue


def quantiles_by_numpy(method, arguments):
    pilot = getattr(np.random.default_rng(1), method)(*arguments, size=5000)
    return np.unique(np.quantile(pilot, [0.001, *np.arange(0.01, 1, 0.035), 0.999], method="lower"))


@pytest.mark.parametrize(("method", "arguments", "law"), CONTINUOUS + DISCRETE)
def test_a_law_of_one_number(rng, method, arguments, law):
    edges = quantiles_by_numpy(method, arguments)
    for values in three_ways(getattr(rng, method), arguments):
        assert values.dtype == edges.dtype
        assert fits(values, edges, law.cdf) > LEVEL


def test_every_method_has_its_law_tested():
    others = {"multivariate_normal", "dirichlet", "multinomial", "multivariate_hypergeometric"}
    others |= {"choice", "permutation", "permuted", "shuffle"}
    numpys = {name for name in dir(np.random.Generator) if name[0] != "_"} - {"bit_generator", "bytes", "spawn"}
    assert {case[0] for case in CONTINUOUS + DISCRETE} | others == set(METHODS) == numpys


def test_parameters_that_differ_from_draw_to_draw(rng):
    a, b = np.exp(np.random.default_rng(2).uniform(-1.5, 3, (2, SIZE // 4)))
    for levels in (stats.gamma.cdf(rng.gamma(a), a), stats.beta.cdf(rng.beta(a, b), a, b)):
        assert stats.kstest(levels, "uniform").pvalue > LEVEL


def test_shapes_so_small_that_gamma_variates_underflow(rng):
    edges, law = np.array([1e-250, 1e-100, 1e-10, 0.5, 1 - 1e-10]), stats.beta(0.001, 0.003)
    assert fits(rng.beta(0.001, 0.003, SIZE), edges, law.cdf) > LEVEL
    assert fits(rng.dirichlet([0.001, 0.0, 0.001, 0.002], SIZE)[:, 0], edges, law.cdf) > LEVEL


def test_a_von_mises_law_is_centred_on_mu_and_wrapped(rng):
    values = rng.vonmises(3.0, 2.0, SIZE // 10)
    assert np.abs(values).max() <= np.pi
    assert stats.kstest((values - 3.0 + np.pi) % (2 * np.pi) - np.pi, stats.vonmises(2.0).cdf).pvalue > LEVEL


def test_multivariate_normal(rng):
    mean, cov = np.array([1.0, -2, 0]), np.array([[4, 1.99, -30], [1.99, 1, -15], [-30, -15, 900]])
    whitened = np.linalg.solve(np.linalg.cholesky(cov), (rng.multivariate_normal(mean, cov, SIZE) - mean).T)
    assert np.abs(np.cov(whitened) - np.eye(3)).max() < 5 / SIZE**0.5
    assert stats.kstest((whitened**2).sum(axis=0), stats.chi2(3).cdf).pvalue > LEVEL


@pytest.mark.parametrize("case", ["rank 3", "smooth kernel", "scales", "zeros"])
def test_singular_covariances(case):
    roots, times = np.random.default_rng(3).normal(size=(3, 12)), np.linspace(0, 1, 150)
    cov = {
        "rank 3": roots.T @ roots,
        "smooth kernel": np.exp(-((times[:, None] - times) ** 2) / 0.1),
        "scales": (roots.T @ roots + np.eye(12)) * np.outer(*[np.logspace(-20, 20, 12)] * 2),
        "zeros": np.diag([0.0, 2.0, 0.0]),
    }[case]
    d = len(cov)
    draws, normals = mc.Rng(1).multivariate_normal(np.zeros(d), cov, 3 * d), mc.Rng(1).normal(size=(3 * d, d))
    factor, sd = np.linalg.pinv(normals) @ draws, np.sqrt(np.diag(cov))
    assert (np.abs(factor.T @ factor - cov) <= 1e-10 * np.outer(sd, sd)).all()


def test_an_unchecked_covariance_is_nearly_kept_or_else_refused(rng):
    rounded = np.corrcoef(np.random.default_rng(0).normal(size=(30, 8))).round(3)
    assert np.linalg.eigvalsh(rounded)[0] < -1e-3
    values = rng.multivariate_normal(np.zeros(30), rounded, SIZE // 4, check_valid="ignore")
    assert np.abs(np.cov(values.T) - rounded).max() < 0.04
    with pytest.raises(ValueError, match="semidefinite"):
        rng.multivariate_normal(np.zeros(3), [[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]], check_valid="ignore")


def test_rounding_in_a_million_probabilities_is_not_taken_for_an_excess(rng):
    counts = rng.multinomial(50, np.append(np.full(10**6, 1e-6), 0))
    assert (counts.sum(), counts[-1]) == (50, 0)


def test_dirichlet(rng):
    values = rng.dirichlet([0.3, 2.0, 5.0], SIZE // 4)
    np.testing.assert_allclose(values.sum(axis=1), 1)
    assert stats.kstest(values[:, 0], stats.beta(0.3, 7).cdf).pvalue > LEVEL
    assert stats.kstest(values[:, 1] / (1 - values[:, 0]), stats.beta(2, 5).cdf).pvalue > LEVEL


def assert_frequencies(rows, probability):
    rows = np.asarray(rows).reshape(len(rows), -1)
    _, firsts, counts = np.unique(
        rows @ np.sqrt(np.pi + np.arange(rows.shape[1])), return_index=True, return_counts=True
    )
    expected = np.array([probability(row) for row in rows[firsts]])
    assert expected.sum() == pytest.approx(1)
    assert stats.chisquare(counts, len(rows) * expected / expected.sum()).pvalue > LEVEL


def test_laws_of_counts(rng):
    assert_frequencies(rng.multinomial(6, [0.3, 0.0, 0.3, 0.4], SIZE), stats.multinomial(6, [0.3, 0.0, 0.3, 0.4]).pmf)
    law = stats.multivariate_hypergeom([3, 0, 5, 4], 5)
    assert_frequencies(rng.multivariate_hypergeometric([3, 0, 5, 4], 5, SIZE), law.pmf)
    totals = rng.multinomial([[100], [7]], [[0.1, 0.9], [0.5, 0.5]], size=(10_000, 2, 2)).mean(axis=0)
    np.testing.assert_allclose(totals, [[[10, 90], [50, 50]], [[0.7, 6.3], [3.5, 3.5]]], atol=0.2)


def test_orders_and_samples_are_uniform(rng):
    def shuffled(values):
        rng.shuffle(values)
        return values

    for draw, count in [
        (lambda: rng.permutation(4), 24),
        (lambda: shuffled(np.arange(4)), 24),
        (lambda: shuffled([0, 1, 2]), 6),
        (lambda: rng.permuted([[0, 1], [2, 3]]), 24),
        (lambda: rng.permuted([[0, 1], [2, 3], [4, 5]], axis=0), 36),
        (lambda: rng.permutation([[0, 1, 2], [3, 4, 5]], axis=1), 6),
        (lambda: rng.choice(5, 2, replace=False), 20),
        (lambda: rng.choice(17, 2, replace=False), 17 * 16),
        (lambda: rng.choice([3, 5, 9], 2), 9),
    ]:
        assert_frequencies([draw() for _ in range(5000)], lambda row, count=count: 1 / count)
    assert sorted(rng.permutation(np.arange(300.0))) == list(range(300))
    assert all(np.unique(rng.choice(size, 1000, replace=False)).size == 1000 for size in (8001, 2**62))


def test_weighted_choice(rng):
    p = np.array([0.4, 0.0, 0.3, 0.2, 0.1])
    assert_frequencies(rng.choice(np.arange(5.0, 10), SIZE, p=p), lambda row: p[int(row[0]) - 5])
    pairs = [rng.choice(5, 2, replace=False, p=p) for _ in range(5000)]
    assert_frequencies(pairs, lambda pair: p[pair[0]] * p[pair[1]] / (1 - p[pair[0]]))


def test_the_hat_of_the_hypergeometric_sampler_covers_its_law():
    for total, share, part in itertools.product((22, 23, 50, 301, 5000), (0.01, 0.2, 0.5), (0.01, 0.3, 0.5)):
        marked, taken = max(11, int(share * total)), max(11, int(part * total))
        law, k = stats.hypergeom(total, marked, taken), np.arange(min(marked, taken) + 1)
        reach = np.maximum(abs(k - law.mean() - 0.5), abs(k + 0.5 - law.mean()))
        logs = law.logpmf(k)
        half_width = np.sqrt(2 / np.e) * np.sqrt(law.var() + 0.5) + 1.5 - np.sqrt(3 / np.e)
        assert (reach * np.exp(0.5 * (logs - logs.max()))).max() <= half_width
