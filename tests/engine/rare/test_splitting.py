"""Splitting against exact tails."""

import math
from typing import NamedTuple

import numpy as np
import pytest
import tails
from helpers import rows
from scipy import special, stats
from tails import rare_row

import mcverify as mc
from mcverify.engine.rare import pilot
from mcverify.evidence.rare import estimates
from mcverify.evidence.rare.runs import LENIENT
from mcverify.kernels.rare import tape as tapes
from mcverify.kernels.rare.generator import SteeredRng
from mcverify.kernels.rare.tape import Tape


def assert_failure(row, exact, precision=0.05):
    assert row["failure_mcse"] <= precision * row["failure"], row
    assert abs(row["failure"] - exact) <= 4 * row["failure_mcse"], (row, exact)
    assert row["failure_lower"] <= exact <= row["failure_upper"], (row, exact)


EXACT = [
    (tails.normal_mean, 4, "at_most", stats.norm.isf(1e-6), 1e-6),
    (tails.normal_mean, 4, "at_least", stats.norm.ppf(1e-15), 1e-15),
    (tails.chi_square, 5, "at_most", stats.chi2.isf(1e-12, 5), 1e-12),
    (tails.chi_square, 5, "at_least", stats.chi2.ppf(1e-6, 5), 1e-6),
    (tails.coins, 60, "at_most", 22.0, 2 * stats.binom.sf(52, 60, 0.5)),
    (tails.largest_pareto, 3, "at_most", 1e6, tails.largest_of(3, 1e-12)),
    (tails.kolmogorov, 12, "at_most", 0.75, stats.kstwo.sf(0.75, 12)),
]


@pytest.mark.parametrize(("experiment", "n", "side", "bound", "exact"), EXACT)
def test_runs_are_unbiased_and_limits_cover(experiment, n, side, bound, exact):
    claim = {
        "outcome": "value",
        side: float(bound),
        "failure": float(exact) * (1.5 if experiment is tails.coins else 1),
    }
    result = mc.run(experiment, rare=True, runs=150, parameters={"n": n}, bounds={"tail": claim}, threads=1)
    row = rows(result)["tail"]
    assert_failure(row, exact)
    assert row["quantile"] == pytest.approx(bound, rel=0 if experiment is tails.coins else 0.06)
    assert row["verdict"] not in ("violated", "holds", "matches")
    (runs,) = result.record(None).rare_runs.values()
    for values in runs.totals[:, LENIENT].reshape(-1, 50):
        assert exact / 2 < estimates.lower_limit(values, 0.01) <= exact
        assert exact <= estimates.apparent_upper_limit(values, 0.002) < 2 * exact


@pytest.mark.parametrize("failure", [1e-3, 1e-5, 1e-7, 3e-9])
def test_the_quantile_of_a_discrete_outcome_is_its_exact_value_at_any_depth(failure):
    row = rare_row(tails.coins, {"at_most": 17.0, "failure": failure}, parameters={"n": 40}, runs=24)
    assert row["quantile"] == stats.binom.isf(failure / 2, 40, 0.5) - 20


def test_runs_are_unbiased_however_badly_they_mix(monkeypatch):
    monkeypatch.setattr(pilot, "_with_lengths", lambda looks: tuple(look.stage._replace(length=1, step=look.stage.step ** 8) for look in looks))  # fmt: skip
    result = mc.run(tails.normal_mean, rare=True, runs=12_000, parameters={"n": 4}, threads=1, bounds={"tail": {"outcome": "value", "at_most": 2.7, "failure": 0.01}})  # fmt: skip
    (runs,) = result.record(None).rare_runs.values()
    assert (runs.totals[:, LENIENT] == 0).mean() > 0.5  # most die out
    assert_failure(rows(result)["tail"], special.ndtr(-2.7), precision=0.04)


@pytest.mark.parametrize(("factor", "verdict"), [(0.5, "violated"), (2.0, "appears_to_hold")])
def test_only_a_violation_is_guaranteed(factor, verdict):
    exact = special.ndtr(-7.0)
    row = rare_row(tails.normal_mean, {"at_most": 7.0, "failure": factor * exact}, parameters={"n": 4})
    assert_failure(row, exact)
    assert row["verdict"] == verdict and row["replicates"] >= 50
    assert (row["interval_kind"], row["failure_upper"] == 1) == (("finite-sample", True) if factor < 1 else ("asymptotic", False))  # fmt: skip
    assert row["claimed_failure"] == factor * exact and row["failure_ratio"] == pytest.approx(factor, rel=0.2)
    assert row["quantile"] == pytest.approx(stats.norm.isf(factor * exact), abs=0.03)
    assert row["tightness"] == row["quantile"] / 7


class Scores(NamedTuple):
    misleading: float
    four_modes: float
    size: float
    radius: float
    shifted: float
    is_positive: bool
    is_far: bool
    gappy: float
    capped: float


@mc.experiment
def plane(rng: mc.Rng) -> Scores:
    x, y = rng.normal(), rng.normal()
    first, second = (0.85 - 0.1 * x if x <= 3.5 else 4 - x), (2.3 - y if y <= 2 else 0.5 - 0.1 * y)
    gappy = math.nan if y > 2 else x
    return Scores(min(first, second), abs(x * y), abs(x), 1000 * abs(y), y + 7, y > 0, x > 3, gappy, min(x, 3.0))


def test_a_score_that_leads_away_from_the_main_mode():
    bound, exact = {"outcome": "misleading", "at_least": 0.0, "failure": 3.3e-5}, 3.1958e-5
    assert_failure(rare_row(plane, bound, precision=0.1), exact, precision=0.1)
    for seed in range(2, 6):  # a false claim, which the other mode alone would satisfy
        row = rare_row(plane, bound | {"failure": 1e-5}, runs=56, seed=seed)
        assert row["verdict"] in ("violated", "undecided") and row["failure_lower"] <= exact <= row["failure_upper"]
        assert row["verdict"] == "violated" or "disagree" in row["note"]


def test_four_modes():
    assert_failure(rare_row(plane, {"outcome": "four_modes", "at_most": 12.5, "failure": 1e-6}), 8.0351e-7)


def test_a_bound_that_is_another_outcome():
    exact = 2 * stats.cauchy.sf(1000)
    row = rare_row(plane, {"outcome": "size", "at_most": "radius", "failure": 2 * exact})
    assert_failure(row, exact)
    assert row["tightness"] == pytest.approx(0.5, rel=0.15)


def test_a_bound_that_may_be_negative_and_a_formula():
    row = rare_row(plane, {"outcome": "capped - 4", "at_most": "shifted - 7", "failure": 1e-2})
    assert row["tightness"] is None
    grid = np.linspace(-9, 9, 20_001)
    assert_failure(row, np.trapezoid(stats.norm.pdf(grid) * special.ndtr(np.minimum(grid, 3) - 4), grid))


def claim_on(experiment, claim, **keywords):
    """The row of one claim, which a study file could not state."""
    experiment.claims.clear()
    experiment.claim(lambda: claim)
    try:
        return mc.run(experiment, rare=True, threads=1, **keywords).summary.to_pylist()[0]
    finally:
        experiment.claims.clear()


def test_a_premise_gives_the_conditional_probability():
    row = claim_on(plane, mc.probability("shifted", at_most=12.0, given="is_positive", failure=1e-6))
    assert_failure(row, 2 * special.ndtr(-5))
    row = claim_on(plane, mc.probability("size", at_most=5.0, given="shifted > 14", failure=1e-6))
    assert (row["verdict"], row["failure"]) == ("undecided", None) and "premise" in row["note"]


def test_a_bracket_is_judged_at_each_end():
    def verdict(failure):
        return claim_on(plane, mc.probability("size", at_most=(4.5, 5.5), failure=failure))["verdict"]

    assert [verdict(failure) for failure in (1e-8, 1e-6, 2e-5)] == ["violated", "undecided", "appears_to_hold"]


def test_an_outcome_that_is_true_or_false_is_judged_or_refused():
    assert_failure(claim_on(plane, mc.probability("is_far == 0", failure=0.01)), special.ndtr(-3))
    with pytest.raises(mc.InputError, match=r"only true or false.*at_most"):
        claim_on(plane, mc.probability("is_far == 0", failure=1e-9))


def test_failed_evaluations_are_counted_and_never_violate():
    real = special.ndtr(-5) * special.ndtr(2)
    row = rare_row(plane, {"outcome": "gappy", "at_most": 5.0, "failure": 1e-5})
    assert row["verdict"] == "undecided" and f"{row['failed']:,} failed" in row["note"] and row["failed"] > 100
    assert_failure(row, real)
    assert rare_row(plane, {"outcome": "gappy", "at_most": 5.0, "failure": real / 3})["verdict"] == "violated"


def test_a_truth_that_is_out_of_reach():
    stalled = rare_row(plane, {"outcome": "capped", "at_most": 4.0, "failure": 1e-12})
    assert (stalled["verdict"], stalled["failure"], stalled["quantile"]) == ("undecided", None, None)
    assert "stalls at 3, at a probability of about 1e-03" in stalled["note"]
    assert rare_row(plane, {"outcome": "capped", "at_most": 4.0, "failure": 0.01})["verdict"] == "appears_to_hold"
    deep = rare_row(plane, {"outcome": "size", "at_most": 30.0, "failure": 1e-3})
    assert (deep["verdict"], deep["failure"]) == ("appears_to_hold", None) and "e-16" in deep["note"]
    assert deep["quantile"] == pytest.approx(stats.norm.isf(5e-4), rel=0.02)


def test_a_level_that_was_rounded_is_not_violated_by_its_rounding():
    row = claim_on(plane, mc.probability("size", at_most=stats.norm.isf(2e-17), level=1 - 4e-17), precision=0.3)
    assert row["claimed_failure"] == 0 and row["verdict"] == "undecided"


def test_a_small_budget_is_kept_with_the_least_number_of_runs():
    row = rare_row(plane, {"outcome": "size", "at_most": 7.0, "failure": 1e-11}, evaluations=400_000, precision=0.001)
    assert 300_000 < row["evaluations"] <= 400_000 and row["replicates"] >= 50
    assert row["failure_lower"] <= 2 * special.ndtr(-7) <= row["failure_upper"]


@mc.experiment
def arrivals(rng: mc.Rng, horizon: float = 2.0) -> float:
    count, time = 0, rng.exponential()
    while time < horizon:
        count, time = count + 1, time + rng.exponential()
    return count


def test_a_varying_number_of_draws():
    assert_failure(rare_row(arrivals, {"at_most": 14.0, "failure": 1e-8}), stats.poisson.sf(14, 2))


def test_draws_that_outrun_the_chains_memory_leave_no_bias(monkeypatch):
    monkeypatch.setattr(pilot, "_WIDEST", 4)
    assert_failure(rare_row(arrivals, {"at_most": 8.0, "failure": 1e-3}), stats.poisson.sf(8, 2))


@mc.experiment(batch=True)
def hierarchy(rng):
    centre = rng.laplace()
    if (centre < -9).any():
        raise ValueError("too low")
    x = rng.normal(mc.each(centre), size=4)
    return np.maximum(centre, x.mean(axis=1) - 10)


def test_a_batch_function_is_steered_and_one_lanes_exception_fails_it_alone():
    bounds = {"tail": {"outcome": "value", "at_most": 20.0, "failure": 1e-10}}
    result = mc.run(hierarchy, rare=True, bounds=bounds, threads=1)
    row, sample = rows(result)["tail"], mc.replay(result)
    assert_failure(row, 0.5 * math.exp(-20))
    assert row["verdict"] == "violated" and 0 < row["failed"] < 30 and "too low" in row["note"]
    assert sample.outcomes["value"] == sample.data["centre"] == sample.data["rng.laplace"] > 20
    assert sample.data["x"].shape == (4,)


def test_compiled_code_makes_the_steered_draws_that_python_does():
    @mc.experiment(compile=True)
    def medley(rng: mc.Rng) -> float:
        shape = rng.gamma(2.5) + rng.beta(2.0, 3.0, size=2).sum() + rng.standard_t(3.0) ** 2
        counts = rng.poisson(shape) + rng.binomial(9, rng.random(3)).sum() + rng.integers(5) + rng.permutation(4)[0]
        return counts + rng.laplace(np.arange(2.0), shape)[1] + rng.choice(3, p=np.array([0.2, 0.3, 0.5]))

    cell = mc.Cell(medley.parameters(), np.uint64(1), 1, (True,))
    simulation, tape, out = medley.ready([cell.parameters], None)(cell), Tape(20, 8), np.empty((1, 20))
    tape.latents[:], tape.tags[:] = 2 * np.random.default_rng(1).normal(size=(20, 8)), np.arange(20)
    simulation.program.function = None  # so that no lane can be left to Python
    assert simulation.steered(tape, out)() is None
    for lane in range(20):
        tapes.begin(tape.address, lane)
        assert out[0, lane] == pytest.approx(medley(SteeredRng(tape)), rel=1e-12)


def test_plain_python_that_sometimes_raises():
    @mc.experiment(compile=False)
    def ratio(rng) -> float:
        if rng.random() < 0.01:
            raise ArithmeticError("no fit")
        return rng.standard_cauchy()

    row = rare_row(ratio, {"at_most": 30.0, "failure": 1e-3}, evaluations=40_000)
    assert row["verdict"] == "violated" and "raised ArithmeticError: no fit (test_splitting.py, line" in row["note"]
    assert_failure(row, 0.99 * stats.cauchy.sf(30), precision=0.2)


def test_randomness_that_cannot_be_steered_is_refused():
    @mc.experiment(compile=False)
    def spawning(rng) -> float:
        return rng.spawn(1)[0].normal()

    @mc.experiment(compile=False)
    def hiding(rng) -> float:
        x = rng.normal()
        return x + np.random.default_rng().normal() if x > 3.5 else x

    for experiment, advice in ((spawning, r"another generator.*line \d+.*methods of rng"), (hiding, "same draws")):
        with pytest.raises(mc.InputError, match=f"cannot steer.*{advice}"):
            rare_row(experiment, {"at_most": 5.0, "failure": 1e-5}, evaluations=1000)
