import naive
import numpy as np
import pytest
from helpers import assert_mean, assert_rate, outcomes, replays, rows, run_cell
from scipy import special, stats

import mcverify as mc

RISKS = np.linspace(0.30, 0.44, 8)
TABLE = np.random.default_rng(1).integers(0, 11, (40, 5)) / 10


def test_the_exact_values():
    result = run_cell("erm_finite", 10_000_000)
    found = rows(result)
    assert found["uniform_deviation"]["bound"] == pytest.approx(0.12009, abs=5e-6)
    assert found["excess_risk"]["bound"] == pytest.approx(0.24017, abs=5e-6)
    assert found["deviation_exact"]["claimed"] == pytest.approx(1 - 0.00398843, abs=1e-8)
    assert found["uniform_deviation"]["quantile"] == 0.095
    assert_rate(found["uniform_deviation"], 1 - 0.00398843)
    assert_mean(outcomes(result)["optimism"], 0.5 - 0.44971444)
    assert {row["verdict"] for claim, row in found.items() if "exact" not in claim} == {"holds"}
    assert_mean(outcomes(run_cell("erm_finite", 4_000_000, ["excess_risk"], risks=RISKS))["excess_risk"], 0.01261945)


def test_the_fallacy_fails_with_many_rules():
    row = rows(run_cell("erm_finite", 200_000, ["selected_as_fixed"], M=100))["selected_as_fixed"]
    assert row["verdict"] == "violated"
    assert row["estimate"] == pytest.approx(0.752, abs=0.005)


@pytest.mark.parametrize(
    ("n", "risks"),
    [
        (1, [0.3]),
        (7, [0.9]),
        (255, [0.5]),
        (256, [0.004]),
        (10**6, [0.7]),
        (2 * 10**9, np.linspace(0.7, 0.3, 40)),
        (2 * 10**9, [3e-9, *np.linspace(0.3, 0.7, 40)]),
    ],
)
def test_the_binomial_shortcut_has_the_binomial_law(n, risks):
    """The last two have too many risks for alias tables."""
    keys = {"claims": [], "outcomes": ["first_deviation"], "replicates": 100_000, "keep": "all"}
    found = (
        n * mc.run("erm_finite", parameters={"n": n, "risks": risks}, **keys).replicates()["first_deviation"].to_numpy()
    )
    literal = np.abs(np.random.default_rng(1).binomial(n, risks[0], 400_000) - n * risks[0])
    assert stats.ks_2samp(found.round(4), literal.round(4)).pvalue > 1e-3


def test_certain_losses():
    found = outcomes(run_cell("erm_finite", 1000, risks=[1, 0]))
    assert (found["deviation"]["max"], found["winner"]["min"], found["kl_divergence"]["max"]) == (0, 1, 0)


@pytest.mark.parametrize("n", [1, 2, 30])
def test_the_chi_square_shortcut_agrees_with_the_literal_simulation(n):
    result = mc.run(
        "erm_finite", parameters={"n": n, "risks": [0.4, 2], "loss": "chi2"}, replicates=100_000, keep="all"
    )
    means = np.square(np.random.default_rng(1).standard_normal((100_000, 2, n))).mean(axis=2)
    assert stats.ks_2samp(result.replicates()["deviation"], (np.abs(means - 1) * [0.4, 2]).max(axis=1)).pvalue > 1e-3
    assert {claim for claim, row in rows(result).items() if row["verdict"] != "inapplicable"} == {"decomposition"}


@pytest.mark.parametrize(
    "parameters",
    [
        {"risks": RISKS[:5], "n": 20},
        {"risks": RISKS, "n": 50, "eta": 0.06},
        {"losses": TABLE, "n": 10},
        {"losses": TABLE, "n": 90, "eta": 0.03},
        {"losses": TABLE > 0.5, "n": 9},
        {"losses": TABLE, "n": 2000},
    ],
)
def test_agrees_with_its_twin(parameters):
    for replay in replays("erm_finite", 40, **parameters):
        means, risks, n = replay.data["empirical_risks"], replay.data["risks"], parameters["n"]
        squares = np.square(replay.data["losses"]).mean(axis=0) if "losses" in parameters else means
        variances = np.var(parameters["losses"], axis=0) if "losses" in parameters else risks * (1 - risks)
        gaps, budget, larger = np.abs(means - risks), np.log(2 * risks.size / 0.05), np.log(4 * risks.size / 0.05)
        expected = naive.erm(means, risks, parameters.get("eta", 0)) | {
            "kl_divergence": (special.rel_entr(means, risks) + special.rel_entr(1 - means, 1 - risks)).max(),
            "bernstein_ratio": (gaps / (np.sqrt(2 * variances * budget / n) + budget / (3 * n))).max(),
            "empirical_bernstein_ratio": (
                gaps / (np.sqrt(2 * (squares - means**2) * larger / (n - 1)) + 7 * larger / (3 * (n - 1)))
            ).max(),
            "rademacher_bound": 2 * np.sqrt(squares.max() * 2 * np.log(risks.size) / n)
            + 3 * np.sqrt(np.log(80) / (2 * n)),
        }
        assert replay.outcomes == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("n", [223, 224, 5000])
def test_a_sample_far_larger_than_its_table_is_multinomial(n):
    """With the identity as the table, the totals are the rows' counts. The shortcut starts at n = 224."""
    keys = {"claims": [], "outcomes": ["deviation", "winner"], "replicates": 200_000, "keep": "all"}
    found = mc.run("erm_finite", parameters={"n": n, "losses": np.eye(7)}, **keys).replicates()
    counts = np.random.default_rng(1).multinomial(n, np.full(7, 1 / 7), 400_000)
    literal = np.abs(counts - n / 7).max(axis=1)
    assert stats.ks_2samp((n * found["deviation"].to_numpy()).round(4), literal.round(4)).pvalue > 1e-3
    winners = np.bincount(found["winner"].to_numpy().astype(int)), np.bincount(counts.argmin(axis=1))
    assert stats.chi2_contingency(winners).pvalue > 1e-3


@pytest.mark.parametrize("offset", [2e4, -1e6, 1e7])
def test_rounding_in_large_losses_does_not_break_the_decomposition(offset):
    """The rules often tie, and the excess risk is then exactly twice the deviation."""
    column = np.arange(5) < 3
    result = run_cell("erm_finite", 300, ["decomposition"], losses=offset + 0.1 * np.c_[column, ~column], n=6)
    assert rows(result)["decomposition"]["verdict"] == "holds"


def test_an_exact_claim_keeps_a_tiny_failure_probability():
    claims = run_cell("erm_finite", 1, M=1000, alpha=1e-15).record(None).claims
    one = 2 * stats.binom(200, 0.5).sf(100 + 200 * claims["deviation_exact"].bound[0])
    found = [claims[name].failure[0] for name in ("single_rule_exact", "deviation_exact")]
    assert found == pytest.approx([one, 1000 * one], rel=1e-9, abs=0)


def test_a_table_keeps_its_rules_dependent():
    column = np.arange(10) < 5
    found = rows(run_cell("erm_finite", 400_000, losses=np.tile(column[:, None], 8)))
    assert_rate(found["uniform_deviation"], stats.binom.cdf(124, 200, 0.5) - stats.binom.cdf(75, 200, 0.5))
    assert found["deviation_exact"]["verdict"] == "inapplicable"
    assert rows(run_cell("erm_finite", 100, losses=3 * TABLE))["uniform_deviation"]["verdict"] == "inapplicable"


@pytest.mark.parametrize("rules", ["threshold", "interval", "stump"])
@pytest.mark.parametrize(("n", "cut", "flip"), [(1, 0.5, 0.1), (9, 0.3, 0.25), (14, 0.0, 0.4), (6, 1.0, 0.0)])
def test_infinite_classes_against_brute_force(rules, n, cut, flip):
    for replay in replays("erm_class", 12, rules=rules, n=n, d=3, cut=cut, flip=flip):
        expected = naive.erm_class(rules, replay.data["x"], replay.data["y"], cut, flip)
        assert {name: replay.outcomes[name] for name in expected} == pytest.approx(expected, abs=1e-10)


def test_points_are_uniform_and_labels_are_flipped_at_the_given_rate():
    flip = 0.5 / 4096  # decided wholly by the second draw that a tie calls for
    data = replays("erm_class", 1, n=2_000_000, d=2, cut=0.3, flip=flip)[0].data
    assert min(stats.kstest(column, "uniform").pvalue for column in data["x"].T) > 1e-3
    assert abs(np.corrcoef(data["x"].T)[0, 1]) < 0.003
    assert stats.binomtest(int(((data["x"][:, 0] >= 0.3) != data["y"]).sum()), 2_000_000, flip).pvalue > 1e-3
    data = replays("erm_class", 1, n=2_000_000)[0].data
    assert stats.binomtest(int(((data["x"][:, 0] >= 0.5) != data["y"]).sum()), 2_000_000, 0.1).pvalue > 1e-3


def test_dkw_is_nearly_tight():
    row = rows(run_cell("erm_class", 1_500_000, ["dkw"], cut=0, flip=0))["dkw"]
    assert_rate(row, 1 - 0.04672919)
    assert row["verdict"] == "holds"


def test_the_memoriser():
    result = run_cell("erm_class", 1000, rules="memoriser", cut=0, flip=0)
    assert (outcomes(result)["train_error"]["max"], outcomes(result)["risk"]["min"]) == (0, 1)
    assert (rows(result)["vc"]["verdict"], rows(result)["fitted_as_fixed"]["verdict"]) == ("vacuous", "violated")


@pytest.mark.parametrize("fitted_on", ["evaluation", "independent"])
@pytest.mark.parametrize("n", [30, 700])
def test_fitted_rules_agree_with_their_twin(fitted_on, n):
    for replay in replays("erm_fitted", 10, fitted_on=fitted_on, n=n, M=20, cut=0.37):
        expected = naive.erm(*naive.histogram_rules(replay.data, 20, 0.37, 0.3), 0)
        assert replay.outcomes == pytest.approx({name: expected[name] for name in replay.outcomes}, abs=1e-10)
        assert np.array_equal(replay.data["x"], replay.data["x_train"]) == (fitted_on == "evaluation")
