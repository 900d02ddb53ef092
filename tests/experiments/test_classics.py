"""The classic inequalities, and the other experiments that are written as functions, against exact laws."""

import math

import numpy as np
import pytest
from helpers import assert_mean, assert_rate, outcomes, rows, run_cell
from scipy import integrate, stats

import mcverify as mc
from mcverify.experiments.classics.laws import facts_of
from mcverify.study.discovery import bundled_studies

pytestmark = pytest.mark.filterwarnings("error")  # the notice that a function did not compile, above all
PLAIN = [name for name in bundled_studies() if name.startswith("classics/") and name != "classics/far_tails"]


def test_only_the_two_fallacies_are_violated():
    results = [mc.run(name, replicates=300 if "singular" in name else 30_000) for name in PLAIN]
    summary = [row for result in results for row in result.summary.to_pylist()]
    assert len({row["claim"] for row in summary}) >= 18
    assert {row["claim"] for row in summary if "violated" in row["verdict"]} <= {"two_sample_dkw", "dimension_free_l1"}
    assert {row["interval_kind"] for row in summary} == {"finite-sample"}
    assert {result.manifest.mode for result in results} == {"compiled"}


@pytest.mark.parametrize(
    ("law", "exact"),
    [("bernoulli", stats.bernoulli(0.3)), ("three_point", stats.rv_discrete(values=([0, 1, 2], [0.15, 0.7, 0.15]))), ("uniform", stats.uniform()), ("exponential", stats.expon())],
)  # fmt: skip
def test_the_facts_about_each_law_and_its_sums(law, exact):
    third = exact.expect(lambda x: abs(x - exact.mean()) ** 3)
    assert facts_of(law, 0.3) == pytest.approx((*exact.support(), exact.mean(), exact.var(), third), rel=1e-6)
    total = outcomes(run_cell("moment_bounds", 200_000, law=law, n=7, p=0.3))["total"]
    assert_mean(total, 7 * exact.mean())
    assert total["sd"] == pytest.approx(math.sqrt(7) * exact.std(), rel=0.01)


@pytest.mark.parametrize(
    ("experiment", "claim", "parameters", "failure"),
    [
        ("moment_bounds", "markov", {"law": "bernoulli", "p": 0.05}, 0.05),
        ("moment_bounds", "cantelli", {"law": "bernoulli", "p": 0.05}, 0.05),
        ("moment_bounds", "chebyshev", {"law": "three_point", "p": 0.05}, 0.05),
        ("fair_bets", "ville", {"stake": 1, "alpha": 1 / 16}, 1 / 16),
        ("two_samples", "two_sample_dkw", {"alpha": 2 * math.exp(-1.6)}, 0.417524),
        ("one_sample", "dkw_massart", {"n": 50}, stats.kstwo(50).sf(math.sqrt(math.log(40) / 100))),
        ("chi_square", "laurent_massart_upper", {"d": 20, "alpha": math.exp(-1)}, stats.chi2(20).sf(22 + 2 * math.sqrt(20))),
        ("chi_square", "laurent_massart_lower", {"d": 20, "alpha": math.exp(-1)}, stats.chi2(20).cdf(20 - 2 * math.sqrt(20))),
        ("balls_in_bins", "mcdiarmid", {"counted": "left"}, stats.binom(20, 0.5).sf(15)),
        ("conformal_interval", "split_conformal", {"n": 50}, 5 / 51),
        ("frequencies", "dimension_free_l1", {"k": 2, "n": 100}, 2 * stats.binom(100, 0.5).sf(62)),
        ("gaussian_matrix", "singular_values", {"rows": 1, "columns": 1, "alpha": 0.99}, 2 * stats.norm.sf(2 + math.sqrt(2 * math.log(2 / 0.99)))),
        ("matrix_sum", "matrix_bernstein", {"overlap": 0, "n": 100, "d": 4, "alpha": 0.5}, 1 - stats.binom(25, 0.5).cdf(17) ** 4),
        ("erm_covering", "net_alone", {}, 1 - (1 - 2 * stats.binom(400, 0.5).sf(232)) ** 101),
        ("heavy_folds", "one_big_jump", {"folds": 2, "nu": 1, "tail": 0.1}, 2 / 20 + 2 * math.log(19) / 20**2),
        ("heavy_folds", "one_big_jump", {"rho": 1}, 5 * 0.01),
    ],
)  # fmt: skip
def test_a_failure_probability(experiment, claim, parameters, failure):
    row = rows(run_cell(experiment, 150_000, [claim], **parameters))[claim]
    assert_rate(row, 1 - failure)
    assert (row["verdict"] == "violated") == (1 - failure < row["claimed"] - 1e-9)


@pytest.mark.parametrize("alpha", [0.05, 1e-12])
def test_each_bound_on_a_sum_solves_its_inequality(alpha):
    t = {name: row["bound"] for name, row in rows(run_cell("bounded_sum", 1, n=200, p=0.1, alpha=alpha)).items()}
    variance, reach, u = 18, 0.9, t["bennett"] * 0.9 / 18
    exponents = [2 * t["hoeffding"] ** 2 / 200, t["bernstein"] ** 2 / (2 * (variance + t["bernstein"] * reach / 3)), variance / reach**2 * ((1 + u) * math.log1p(u) - u)]  # fmt: skip
    assert exponents == pytest.approx([-math.log(alpha)] * 3, rel=1e-7)
    assert stats.binom(200, 0.1).sf(20 + t["bennett"]) < alpha
    assert {row["verdict"] for row in rows(run_cell("bounded_sum", 1, law="exponential")).values()} == {"inapplicable"}


def test_berry_and_esseens_constant_is_nearly_needed():
    p, points = 0.41886, np.array([12, 15, 18, 21, 24])
    summary = run_cell("normal_approximation", 400_000, law="bernoulli", p=p).summary
    normal = stats.norm(43 * p, math.sqrt(43 * p * (1 - p))).cdf(points)
    gaps = np.concatenate([stats.binom(43, p).cdf(points) - normal, normal - stats.binom(43, p).cdf(points - 1)])
    np.testing.assert_allclose(summary["estimate"], gaps, atol=0.0035)
    assert gaps.max() / summary["bound"][0].as_py() == pytest.approx(0.4097 / 0.469, abs=0.02)


def test_efron_and_stein_are_exact_for_a_sum_and_mcdiarmid_is_centred():
    found = outcomes(run_cell("balls_in_bins", 200_000, counted="left"))
    assert_mean(found["sensitivity"], 1 / 80)
    assert found["centred"]["sd"] ** 2 == pytest.approx(1 / 80, rel=0.015)
    assert_mean(outcomes(run_cell("balls_in_bins", 200_000))["centred"], 0)


def test_the_error_rates_of_many_tests():
    assert_mean(outcomes(run_cell("many_tests", 300_000))["false_share"], 0.14)
    assert_mean(outcomes(run_cell("many_tests", 300_000, nulls=10))["holm_errs"], 1 - 0.98**10)


def test_an_unstable_fit_costs_the_jackknife_most_of_a_second_alpha():
    stable, unstable = (rows(mc.run("classics/jackknife", replicates=5000, cells=[cell]))["jackknife_plus"] for cell in ({}, {"n": 1000, "is_stable": False}))  # fmt: skip
    assert stable["estimate"] == pytest.approx(0.9, abs=0.02)
    assert_rate(unstable, 1 - 0.17 * stats.binom(1000, 0.085).cdf(99))


@pytest.mark.parametrize("norm", [0, 4])
def test_james_and_steins_risk(norm):
    law = stats.ncx2(10, norm**2) if norm else stats.chi2(10)
    result = run_cell("shrinkage", 200_000, norm=norm)
    assert_mean(outcomes(result)["value"], 10 - 64 * integrate.quad(lambda x: law.pdf(x) / x, 0, np.inf)[0])
    assert (rows(result)["james_stein"]["verdict"], rows(result)["james_stein"]["note"]) == ("holds", "")


def test_a_huge_mean_does_not_swamp_james_and_steins_error():
    assert_mean(outcomes(run_cell("shrinkage", 20_000, norm=1e20))["value"], 10)


def test_the_greatest_wealth_includes_the_start():
    assert_mean(outcomes(run_cell("fair_bets", 20_000, bets=1))["value"], (1 + 1.5) / 2)


def test_a_conformal_interval_of_almost_no_coverage_takes_the_least_score():
    assert_mean(outcomes(run_cell("conformal_interval", 20_000, n=3, alpha=1 - 1e-12))["value"], 1 / 4)


def test_the_covering_bound_takes_the_best_net():
    bounds = [math.sqrt(math.log(40 * size) / 800) + 4 / size for size in range(1, 20_000)]
    assert rows(run_cell("erm_covering", 1, knots=5))["covering_bound"]["bound"] == pytest.approx(min(bounds), rel=1e-5)


def test_ridge_without_noise_misses_exactly_the_null_space():
    result = run_cell("ridge", 20_000, sigma=1e-6, lam=1e-6)
    assert [row["verdict"] for row in rows(result).values()] == ["holds", "holds", "violated"]
    null_part = stats.beta(7.5, 5).expect(math.sqrt)  # its square is a ratio of χ² variables
    assert_mean(outcomes(result)["null_part"], null_part)
    assert outcomes(result)["l2_error"]["mean"] == pytest.approx(outcomes(result)["null_part"]["mean"], abs=1e-6)


def test_ridge_with_more_rows_and_no_penalty_is_least_squares():
    result = mc.run("ridge", parameters={"n": 50, "p": 5, "lam": 1e-16}, replicates=5000, keep="all")
    assert rows(result)["ridge_is_unique"]["verdict"] == "holds"
    squares = np.square(result.replicates()["l2_error"].to_numpy())
    assert stats.kstest(squares * 46 / 5, stats.f(5, 46).cdf).pvalue > 1e-3  # Hotelling's law


def test_one_big_jump_far_out_and_with_identical_folds():
    summary = mc.run("gem/one_big_jump", grid={"rho": [0, 1], "tail": [1e-10]}, precision=0.1).summary.to_pydict()
    assert summary["verdict"][1] == "violated" != summary["verdict"][0]
    assert (np.abs(np.subtract(summary["failure"], [1e-10, 5e-10])) < 4 * np.array(summary["failure_mcse"])).all()
