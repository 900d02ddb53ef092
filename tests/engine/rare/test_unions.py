"""The union estimator against exact tails."""

import math

import numpy as np
import pytest
from helpers import rows
from scipy import integrate, special, stats
from tails import largest_of

import mcverify as mc


def rare(experiment, claims, **parameters):
    return mc.run(experiment, rare=True, claims=claims, parameters=parameters, threads=1)


def assert_failure(row, exact):
    assert abs(row["failure"] - exact) <= 4 * row["failure_mcse"] + 1e-6 * exact, (row, exact)
    assert 0.85 * exact < row["failure_lower"] <= exact <= row["failure_upper"] * (1 + 1e-9), (row, exact)
    assert row["interval_kind"] == "finite-sample"


@pytest.mark.parametrize("alpha", [0.3, 1e-6, 1e-15])
def test_bonferroni_and_sidak(alpha):
    found = rows(rare("selection", ["bonferroni", "sidak"], alpha=alpha))
    assert_failure(found["bonferroni"], largest_of(10, alpha / 10))
    assert_failure(found["sidak"], alpha)
    assert found["bonferroni"]["verdict"] == "holds"
    assert found["sidak"]["verdict"] == ("holds" if alpha < 1e-12 else "matches")
    assert found["sidak"]["tightness"] == pytest.approx(1, abs=0.01 if alpha > 0.1 else 1e-4)


def test_correlation_makes_the_union_bound_slack():
    radius, m, rho = stats.norm.isf(1e-9 / 40), 20, 0.9

    def density(common):
        beyond = special.ndtr((-radius + np.array([-1, 1]) * math.sqrt(rho) * common) / math.sqrt(1 - rho)).sum()
        return stats.norm.pdf(common) * largest_of(m, min(beyond, 1 - 1e-16))

    exact = 2 * integrate.quad(density, 0, 12, points=[5, 6, 7, 8], epsabs=0)[0]
    assert exact < 0.7e-9
    assert_failure(rows(rare("selection", ["bonferroni"], alpha=1e-9, m=m, rho=rho))["bonferroni"], exact)


def test_a_clear_winner_fails_only_by_its_own_error():
    row = rows(rare("selection", ["bonferroni"], alpha=1e-12, m=5, theta=[40.0], rule="max"))["bonferroni"]
    assert_failure(row, 1e-12 / 5)
    assert row["quantile"] == pytest.approx(stats.norm.isf(0.5e-12), rel=1e-3)


@pytest.mark.parametrize(("alpha", "risks"), [(0.5, [0.5] * 8), (1e-15, [0.3, 0.5, 0.02, 0.5])])
def test_binomial_tails(alpha, risks):
    found, risks = rows(rare("erm_finite", ["single_rule", "uniform_deviation"], alpha=alpha, risks=risks)), np.array(risks)  # fmt: skip

    def outside(radius):
        low, high = np.ceil(200 * (risks - radius) - 1e-9), np.floor(200 * (risks + radius) + 1e-9)
        return stats.binom.cdf(low - 1, 200, risks) + stats.binom.sf(high, 200, risks)

    def any_outside(radius):
        return -math.expm1(np.log1p(-outside(radius)).sum())

    uniform = found["uniform_deviation"]
    assert_failure(found["single_rule"], outside(uniform["bound"])[0])
    assert_failure(uniform, any_outside(uniform["bound"]))
    assert {row["verdict"] for row in found.values()} == {"holds"}
    assert uniform["quantile"] == next(k / 200 for k in range(1, 200) if any_outside(k / 200) <= alpha)


def test_a_radius_that_no_count_can_pass():
    row = rows(rare("erm_finite", ["uniform_deviation"], alpha=1e-12, n=40))["uniform_deviation"]
    assert (row["verdict"], row["failure"], row["failure_upper"]) == ("holds", 0, 0)


@pytest.mark.parametrize("alpha", [0.9, 1e-15])
def test_the_lassos_noise_event(alpha):
    result = rare("lasso", ["noise_event"], design="orthogonal", n=20, p=8, sigma=3.0, alpha=alpha)
    row = rows(result)["noise_event"]
    assert_failure(row, largest_of(8, 2 * special.ndtr(-math.sqrt(2 * math.log(16 / alpha)))))
    assert row["verdict"] == "holds"


def test_a_false_bound_on_the_same_outcome_is_violated_and_replays():
    bounds = {"guess": {"outcome": "error", "at_most": 7.0, "failure": 1e-11}}
    result = mc.run("selection", rare=True, claims=[], bounds=bounds, parameters={"theta": [1, -2], "rho": 0.3})
    row = rows(result)["guess"]
    sample = mc.replay(result, replicate=row["witness"])
    winner = np.abs(sample.data["z"]).argmax()
    assert row["verdict"] == "violated"
    assert sample.outcomes["error"] == pytest.approx(abs(sample.data["z"] - sample.data["theta"])[winner])
    assert sample.outcomes["error"] > 7


def test_other_built_in_claims_say_that_they_have_no_rare_mode():
    with pytest.raises(mc.InputError, match=r"conditional of selection has no rare mode.*Only bonferroni, sidak"):
        rare("selection", ["conditional"])
    with pytest.raises(mc.InputError, match="no rare mode at these settings"):
        rare("erm_finite", ["uniform_deviation"], loss="chi2")
    found = rows(mc.run("selection", rare=True, claims=["naive", "sidak"], replicates=2000))
    assert (found["naive"]["replicates"], found["naive"]["failure"]) == (2000, None)
    assert "no rare mode" in found["naive"]["note"] and found["sidak"]["failure"] > 0
