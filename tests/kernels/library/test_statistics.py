import contextlib

import mpmath
import numpy as np
import pytest
from scipy import special, stats
from twins import assert_same, check, compare, compiled

import mcverify as mc
from mcverify.kernels.library.emitting.stubs import STUBS
from mcverify.kernels.library.statistics.laws import LAWS

CASES = [
    "special.logsumexp(u), special.logsumexp(X, axis=0), special.logsumexp(x, keepdims=True), special.comb(n, i), 1.0 * special.factorial(i)",
    "special.softmax(x), special.softmax(X, axis=1), special.log_softmax(u)",
    "stats.norm(s, 2).cdf(x), stats.t(df=d).ppf(q), stats.poisson(3).pmf(i), stats.t.interval(q, df=5, loc=s), stats.chi2.sf(x=s, df=j)",
    "stats.sem(x), stats.zscore(X), stats.skew(x), stats.skew(X, axis=1, bias=False), stats.kurtosis(x), stats.kurtosis(u, fisher=False, bias=False), stats.gmean(u)",
    "stats.trim_mean(x, 0.2), stats.iqr(u), stats.iqr(D, axis=0, scale='normal'), stats.median_abs_deviation(u, scale='normal'), stats.median_abs_deviation(D)",
    "stats.false_discovery_control(np.round(u, 1)), stats.false_discovery_control(u, method='by')",
    "stats.false_discovery_control(u * 1.1)",
    "stats.ttest_1samp(x, s), stats.ttest_rel(x, y, alternative='less'), stats.ttest_ind(x, w), stats.ttest_ind(X, D, equal_var=False, alternative='greater')",
    "stats.pearsonr(x, y), stats.spearmanr(x, y, alternative='less'), stats.linregress(u, y)",
    "stats.f_oneway(x, y, z), stats.kruskal(x, y, z), stats.ranksums(x, w), stats.chisquare(j + 1)",
    "stats.chi2_contingency(I + 3), stats.chi2_contingency(I[:2, :2] + 4), stats.chisquare(u / u.sum(), np.full(n, 1 / n))",
    "stats.mannwhitneyu(x, w), stats.mannwhitneyu(x, y, alternative='less'), stats.mannwhitneyu(w, x, False, 'greater', method='asymptotic')",
    "stats.wilcoxon(x), stats.wilcoxon(x, u, alternative='greater'), stats.wilcoxon(y, correction=True, alternative='less')",
    "stats.kstest(x, 'norm'), stats.ks_1samp(u, stats.uniform.cdf, alternative='less'), stats.kstest(z, 't', args=(3,)), stats.ks_2samp(x, w), stats.ks_2samp(x, y)",
    "stats.kendalltau(x, y), stats.levene(x, y, z), stats.bartlett(x, z), stats.jarque_bera(x)",
    "stats.binomtest(d, n + d, q).pvalue, stats.binomtest(d, n + k + d, alternative='greater').pvalue, stats.fisher_exact([[n, d], [k, 3]]), stats.fisher_exact([[k, n], [d, 0]], 'less')",
    "stats.combine_pvalues(u), stats.combine_pvalues(u, 'stouffer'), stats.entropy(u), stats.entropy(u, u * u, base=2), special.polygamma(j, 9 * q + 0.1)",
    "stats.multivariate_normal.logpdf(D, g, S), stats.multivariate_normal.pdf(g, mean=j, cov=S)",
    "stats.kstest(x, 'norm').statistic, stats.ks_2samp(x, z)[0]",
]


@pytest.mark.parametrize("expression", CASES)
def test_as_scipy(expression):
    check(expression, tolerance=1e-9, where="n > 2 and d > 0")


def test_kolmogorov_smirnov_in_each_regime():
    rng = np.random.default_rng(0)
    for n in (1, 2, 30, 140, 141, 1000, 10_001):
        for shift in (0, 1, 3, 6, 40):
            compare(
                "stats.kstest(x, 'norm'), stats.ks_2samp(x, y)",
                {"x": rng.normal(shift / np.sqrt(n), size=n), "y": rng.normal(size=77)},
                1e-9,
            )


def test_no_rough_cdf_hides_the_largest_gap():
    rng = np.random.default_rng(3)
    for n in rng.integers(1, 3000, size=100):  # every gap is nearly the same
        x = 2 + 3 * special.ndtri((np.arange(n) + 0.5 + 1e-3 * rng.normal(size=n)) / n)
        compare("stats.kstest(x, stats.norm.cdf, args=(2, 3)).statistic", {"x": x}, 1e-14)


POINTS = np.array([-np.inf, -3, -1e-9, 0, 1e-9, 0.025, 0.3, 0.5, 0.9, 1, 1.5, 2, 7, 10, 40, np.nan])[:, None]
SHAPES = {
    0: [],
    1: [[-1, 0, 0.5, 2, 9, 300, np.nan]],
    2: [[-1, 0.5, 2, 7, 10, 300, np.nan], [0.5, 0.5, 0.01, 3, 0.3, 0.97, 0.5]],
}


@pytest.mark.parametrize("name", LAWS)
def test_a_law_on_its_edges_and_inside(name):
    law = LAWS[name]
    shapes = dict(zip("ab", map(np.array, SHAPES[len(law.shapes)]), strict=False))
    methods = [key for key in STUBS if key.startswith(f"scipy.stats.{name}.") and not key.endswith(("interval", "rvs"))]
    arguments = ", ".join(["x", *shapes, "loc=m", *([] if law.is_discrete else ["scale=s"])])
    expression = ", ".join(f"{method.removeprefix('scipy.')}({arguments})" for method in methods)
    for loc, scale in ((0.0, 1.0), (-1.0, 2.5), (0.0, -1.0)):
        compare(expression, {"x": POINTS, "m": loc, "s": scale, **shapes}, tolerance=1e-10)


def test_draws_are_those_that_scipy_makes_from_the_same_generator():
    shapes = {0: "", 1: "2.5, ", 2: "7, 0.25, "}
    calls = [f"stats.{name}.rvs({shapes[len(law.shapes)]}loc=1, size=3, random_state=r)" for name, law in LAWS.items()]
    expression = ", ".join([*calls, "stats.norm(1, 2).rvs(random_state=r)", "stats.t(3, scale=2).rvs((2, 2), r)"])
    assert_same(compiled(expression)(r=mc.Rng(5)), eval(expression, {"stats": stats, "r": mc.Rng(5)}), 1e-13)


def test_quantiles_of_counts():
    rng = np.random.default_rng(1)
    inputs = {
        "q": rng.random(2000) ** 8,
        "n": rng.integers(0, 10 ** rng.integers(1, 7, size=2000)),
        "p": rng.random(2000) ** 3,
    }
    inputs["q"] = np.maximum(inputs["q"], 1e-9)
    compare(
        "stats.binom.ppf(q, n, p), stats.binom.isf(q, n, p), stats.poisson.ppf(q, n * p), stats.poisson.isf(q, n * p)",
        inputs,
        tolerance=0,
    )


def test_every_special_function():
    functions = {
        name: getattr(special, name)
        for name in (key.removeprefix("scipy.special.") for key in STUBS if key.startswith("scipy.special."))
    }
    calls = [
        f"special.{name}({', '.join('abcq'[-function.nin :])})"
        for name, function in functions.items()
        if isinstance(function, np.ufunc)
    ]
    for q in (0.3, 2.0, -1.0):
        for start in range(0, len(calls), 40):
            compare(", ".join(calls[start : start + 40]), {"a": 1.0, "b": 2.0, "c": 5.0, "q": q})


EXACT = {
    "np.exp": (mpmath.exp, lambda rng: rng.uniform(-700, 700, 1000) * rng.random(1000) ** 4, 0.7),
    "np.log": (mpmath.log, lambda rng: np.exp(rng.normal(size=1000) ** 3), 0.6),
    "np.log1p": (mpmath.log1p, lambda rng: np.expm1(rng.normal(size=1000) ** 3 / 3), 1),
    "special.expit": (lambda x: 1 / (1 + mpmath.exp(-x)), lambda rng: rng.normal(size=1000) ** 3, 2),
    "special.ndtr": (mpmath.ncdf, lambda rng: rng.uniform(-37, 9, 1000) * rng.random(1000), 6),
    "special.ndtri": (
        lambda p: mpmath.sqrt(2) * mpmath.erfinv(2 * p - 1),
        lambda rng: special.ndtr(rng.uniform(-3.5, 3.5, 300)),
        4,
    ),
}


@pytest.mark.parametrize("name", EXACT)
def test_a_vector_loop_is_right_to_its_last_places(name):
    exact, arguments, places = EXACT[name]
    x, expression = arguments(np.random.default_rng(2)), f"{name}(x), {name}(s)"
    found = compiled(expression)(x=x, s=0.5)[0]
    with mpmath.workdps(40):
        errors = [
            abs(value - exact(mpmath.mpf(point))) / np.spacing(abs(value))
            for point, value in zip(x, found, strict=True)
        ]
    assert max(errors) < places
    assert [compiled(expression)(x=x[:0], s=point)[1] for point in x] == list(found)  # so that ties stay ties
    edges = np.array(
        [
            -np.inf,
            -800,
            -745,
            -709,
            -38,
            -1,
            -0.0,
            0,
            1e-320,
            1e-300,
            1e-5,
            0.5,
            1,
            38,
            709.5,
            710,
            1e300,
            np.inf,
            np.nan,
        ]
    )
    for point in edges:
        compare(expression, {"x": edges, "s": point}, tolerance=1e-15)


@pytest.mark.parametrize(
    "expression",
    [
        "stats.f_oneway(x, y)",
        "stats.pearsonr(x, y)",
        "stats.linregress(x, y)",
        "stats.iqr(y)",
        "stats.combine_pvalues(y)",
    ],
)
def test_degenerate_samples_give_scipys_values_or_are_left_to_it(expression):
    plain, tenths = np.random.default_rng(4).normal(size=(2, 15)), np.full(15, 0.1)
    assert compare(expression, {"x": plain[0], "y": np.abs(plain[1])}, 1e-9)
    for x, y in [
        (tenths, tenths), (tenths, 7 * tenths), (plain[0], 7 * tenths), (plain[0], 0 * tenths), (tenths, 20 * tenths),
        plain * 1e100, plain * 1e-100, ([0.0, 1.0, 2.0], [0.6, np.inf, 2.0]), ([1.0, np.nan], [0.1, 0.2]),
    ]:  # fmt: skip
        with contextlib.suppress(ValueError):
            compare(expression, {"x": np.array(x), "y": np.array(y)}, 1e-9)
