"""Inputs that invite a confident wrong verdict."""

import math

import numpy as np
import pytest
from helpers import invoke, rows
from models import claiming, drawing, judge
from scipy import stats
from scipy.special import ndtri

import mcverify as mc
from mcverify.evidence import intervals
from mcverify.results.terminal.overview import guarantee

ANY, POSITIVE, UNIT = (-math.inf, math.inf), (0, math.inf), (0, 1)
GUARANTEED = {"holds", "violated", "matches"}
LOOKS = np.unique(np.geomspace(10, 20_000, 40).astype(int))


def jackpot(u):
    return ndtri(u[0]) + 1e4 * (u[1] < 1e-5)


@pytest.mark.parametrize("until_decided", [False, True])
def test_a_rare_jackpot_gets_no_guaranteed_verdict(until_decided):
    found = [judge(jackpot, mc.mean("x", equals=0.1), 50_000, seed, until_decided, x=ANY) for seed in range(8)]
    assert {row["verdict"] for row in found} == {"appears_violated", "undecided"}
    assert {row["replicates"] for row in found} == {50_000}
    assert all("sd_at_most" in row["note"] for row in found if row["verdict"] == "appears_violated")


def test_with_its_sd_the_jackpot_is_not_violated():
    claim = mc.mean("x", equals=0.1, sd_at_most=32)
    found = [judge(jackpot, claim, 50_000, seed, x=ANY) for seed in range(8)]
    assert all(row["interval_kind"] == "finite-sample" and row["lower"] < 0.1 < row["upper"] for row in found)


def test_one_finite_end_guarantees_one_side_only():
    def lottery(u):
        return u[0] + 5e9 * (u[1] < 1e-9)

    assert judge(lottery, mc.mean("x", at_most=1), 10_000, x=POSITIVE)["verdict"] == "appears_to_hold"
    assert judge(lottery, mc.mean("x", at_most=0.4), 10_000, x=POSITIVE)["verdict"] == "violated"
    assert judge(lottery, mc.mean("x", at_least=0.4), 10_000, x=POSITIVE)["verdict"] == "holds"
    assert judge(lambda u: -lottery(u), mc.mean("x", at_most=-0.4), 10_000, x=(-math.inf, 0))["verdict"] == "holds"


@pytest.mark.parametrize("replicates", [100, 200, 300])
def test_a_small_normal_sample_can_appear_violated(replicates):
    verdicts = {
        judge(lambda u: 100 + ndtri(u[0]), mc.mean("x", at_most=0), replicates, seed, x=ANY)["verdict"]
        for seed in range(10)
    }
    assert verdicts == {"appears_violated"}


def test_an_apparent_verdict_borrows_no_delta_and_fails_a_strict_run(tmp_path):
    result = mc.run(claiming(mc.mean("free", at_most=0.4)))
    assert guarantee(result.summary, 0.001) == "Not guaranteed: 1 appears_violated."
    assert "delta" not in repr(result)
    (tmp_path / "study.toml").write_text(
        'experiment = "selection"\nclaims = []\nbounds.unbiased = {outcome = "bias", at_least = 1}'
    )
    assert invoke("run", "study.toml", "--replicates", 1000, "--strict").exit_code == 1


def test_no_quantile_is_given_beyond_the_sample():
    far = judge(lambda u: ndtri(u[0]), mc.probability("x", at_most=7.4, failure=1e-12), 100_000, x=ANY)
    assert (far["verdict"], far["quantile"], far["quantile_lower"], far["tightness"]) == ("undecided", None, None, None)
    near = judge(lambda u: ndtri(u[0]), mc.probability("x", at_most=7.4, failure=1e-3), 100_000, x=ANY)
    assert near["quantile_lower"] < stats.norm.isf(1e-3) < near["quantile_upper"] < 3.4


@pytest.mark.parametrize("level", [{"level": 1 - 1e-17}, {"failure": 1e-17}])
def test_a_level_that_rounds_to_one_does_not_match(level):
    assert (
        judge(lambda u: ndtri(u[0]), mc.probability("x", at_most=5.5, **level), 200_000, x=ANY)["verdict"]
        == "undecided"
    )


@pytest.mark.parametrize("side", ["equals", "at_most", "at_least"])
def test_rounding_violates_nothing(side):
    row = judge(lambda u: (u.sum(0) / 10, 0.1 * u.sum(0)), mc.mean("a", **{side: "b"}), 100_000, a=ANY, b=ANY)
    assert "violated" not in row["verdict"]


@pytest.mark.parametrize("claim", [mc.always("a", at_least="b"), mc.always("b", at_most="a")])
@pytest.mark.parametrize("infinity", [math.inf, -math.inf])
def test_equal_infinities_are_within_the_bound(claim, infinity):
    def pair(u):
        return np.where(u[0] < 0.1, infinity, [u[1] + 1, u[1]])

    assert judge(pair, claim, 1000, a=ANY, b=ANY)["verdict"] == "holds"


def test_a_range_that_is_left_is_not_believed():
    row = judge(lambda u: 1.5 * u[0], mc.always("p", at_most=1), 1000, p=UNIT)
    assert row["verdict"] == "violated" and "left its declared range" in row["note"]
    assert judge(lambda u: 1.5 * u[0], mc.mean("p", at_most=0.9), 1000, p=UNIT)["verdict"] == "appears_to_hold"


@pytest.mark.parametrize("outcome", ["u", "heavy"])
def test_an_outcome_that_is_no_event_needs_a_bound(outcome):
    with pytest.raises(mc.InputError, match=f"{outcome} must be true or false.*at_most"):
        mc.run(claiming(mc.probability(outcome, level=0.9)), out="run")
    assert rows(mc.run(claiming(mc.probability("low", level=0.1)), out="run"))["it"]["verdict"] == "holds"


def test_rows_that_are_added_one_at_a_time_spend_at_most_delta():
    shares = np.array([intervals.row_share(0.001, count) for count in range(1, 100_000)])
    assert (np.diff(shares) < 0).all()
    assert shares.sum() == pytest.approx(0.001 * (1 - 1 / math.log2(100_001)), rel=1e-9)


def ever_misses(samples, truth, radius):
    """The share of paths whose lower limit passes the truth at some look."""
    means = samples.cumsum(axis=1)[:, LOOKS - 1] / LOOKS
    squares = np.maximum((samples**2).cumsum(axis=1)[:, LOOKS - 1] - LOOKS * means**2, 0)
    radii = np.vectorize(radius)(LOOKS, squares, means)
    return (means - radii > truth).any(axis=1).mean(), np.median(radii[:, -1])


@pytest.mark.parametrize("law", [stats.expon(), stats.lognorm(1.5), stats.bernoulli(0.01), stats.pareto(1.5)])
def test_the_limit_from_one_finite_end_covers(law):
    samples = law.rvs((100, LOOKS[-1]), random_state=1).astype(float)
    missed, radius = ever_misses(
        samples, law.mean(), lambda n, squares, mean: intervals.one_sided_radius(n, squares, mean, 0.1)
    )
    assert missed <= 0.1
    assert radius < min(4.2 * law.std() / math.sqrt(LOOKS[-1]), 0.3 * law.mean())


@pytest.mark.parametrize("law", [stats.norm(), stats.t(2.5), stats.bernoulli(0.999)])
def test_the_limit_from_a_known_sd_covers(law):
    samples = law.rvs((100, LOOKS[-1]), random_state=2).astype(float)
    missed, radius = ever_misses(
        samples, law.mean(), lambda n, squares, _: intervals.known_sd_radius(n, squares, law.std(), 0.1)
    )
    assert missed <= 0.1
    assert radius * math.sqrt(LOOKS[-1]) / law.std() == pytest.approx(math.sqrt(2 * math.log(360)), rel=0.08)


def test_a_variance_and_a_ratio_have_the_errors_that_theory_gives():
    def exponentials(u):
        return -np.log(u[0]), 1 + u[1]

    variance = judge(exponentials, mc.variance("x", equals=1), 400_000, x=POSITIVE, y=(1, 2))
    assert variance["mcse"] == pytest.approx(math.sqrt(8 / 400_000), rel=0.05)
    assert variance["lower"] < 1 < variance["upper"] and variance["estimate"] == pytest.approx(1, abs=0.02)
    ratio = judge(exponentials, mc.ratio("x", "y", at_least=0.6), 400_000, x=POSITIVE, y=(1, 2))
    assert ratio["mcse"] == pytest.approx(math.sqrt((1 + 4 / 9 / 12) / 400_000) / 1.5, rel=0.02)
    assert ratio["verdict"] == "holds" and 0.65 < ratio["lower"] < 2 / 3


def test_a_formula_reads_each_cells_parameters():
    experiment = drawing("pair", lambda u, _: u[:2], {"V": mc.Outcome(range=UNIT), "R": mc.Outcome(range=UNIT)})
    bounds = {"control": {"outcome": "V - q * R", "at_most": 0}}
    result = mc.run(experiment, bounds=bounds, grid={"q": [-1, 0.5, 2]}, replicates=5000, keep="all")
    assert result.summary["verdict"].to_pylist() == ["violated", "violated", "holds"]
    kept = result.replicates(result.summary["cell"][2].as_py())
    assert result.summary["estimate"][2].as_py() == pytest.approx(
        np.mean(kept["V"].to_numpy() - 2 * kept["R"].to_numpy())
    )


@pytest.mark.parametrize(
    ("bound", "message"),
    [
        ({"outcome": "u - qq", "at_most": 0}, "unknown name 'qq'"),
        ({"outcome": "uu", "at_most": 0}, "unknown outcome 'uu': did you mean 'u'"),
        ({"outcome": "u > 0.2 and v > 0.2", "level": 0.5}, "for `and`"),
        ({"outcome": "tag + 1", "at_most": 0}, "holds no outcome"),
        ({"outcome": "sum(u)", "at_most": 0}, "cannot be computed from outcomes"),
        ({"outcome": "u", "at_most": [1, 2, 3]}, "3 values, but u is one number"),
        ({"outcome": "u", "at_most": "index"}, "position in an array"),
        ({"outcome": "u", "at_most": 1, "level": 0.9, "failure": 0.1}, "not both"),
        ({"outcome": "u", "at_most": 1, "level": 0.9, "sd_at_most": 1}, "is for a mean"),
    ],
)
def test_a_bound_that_makes_no_sense(bound, message):
    with pytest.raises(mc.InputError, match=message):
        mc.run(claiming(None), claims=[], bounds={"mine": bound})
