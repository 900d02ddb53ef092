import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from mcverify.evidence.measures import BLOCK, Estimates, measures_of
from mcverify.evidence.moments import Moments


def two_methods(size, seed=1, law="standard_normal"):
    generator = np.random.default_rng(seed)
    shared, *own = getattr(generator, law)(size=(3, size))
    se = 0.2 * np.sqrt(generator.chisquare(8, size) / 8)
    return {
        "old": Estimates(0.45 + 0.25 * (0.8 * shared + 0.6 * own[0]), 0.5, se=se),
        "new": Estimates(0.55 + 0.2 * (0.8 * shared + 0.6 * own[1]), 0.5, se=se + 0.02 * np.abs(shared), df=8.0),
    }


def measured(*batches, **options):
    found = measures_of(lambda: batches, **options)
    return {method: {measure.name: measure for measure in measures} for method, measures in found.items()}


def part(batch, start, stop):
    return {m: Estimates(*(c[start:stop] if np.ndim(c) else c for c in columns)) for m, columns in batch.items()}


def test_each_measure_over_several_blocks():
    batch = two_methods(2 * BLOCK + 77)
    (old, _, old_se, *_), (new, _, se, *_) = batch.values()
    radius, old_radius = stats.t.ppf(0.95, 8) * se, stats.norm.ppf(0.95) * old_se
    error, model = new - 0.5, np.sqrt(np.mean(se**2))
    expected = {
        "mean": new.mean(), "bias": error.mean(), "relative_bias": 200 * error.mean(), "empirical_se": new.std(ddof=1),
        "mse": np.mean(error**2), "rmse": np.sqrt(np.mean(error**2)), "model_se": model,
        "relative_error": 100 * (model / new.std(ddof=1) - 1), "coverage": np.mean(abs(error) <= radius),
        "bias_eliminated_coverage": np.mean(abs(new - new.mean()) <= radius), "width": 2 * radius.mean(),
        "power": np.mean(abs(new - 0.1) > radius), "relative_precision": 100 * (old.var() / new.var() - 1),
        "bias_difference": np.mean(new - old), "mse_difference": np.mean(error**2 - (old - 0.5) ** 2),
        "coverage_difference": np.mean(abs(error) <= radius) - np.mean(abs(old - 0.5) <= old_radius),
        "power_difference": np.mean(abs(new - 0.1) > radius) - np.mean(abs(old - 0.1) > old_radius),
    }  # fmt: skip
    found = measured(batch, reference="old", level=0.9, null=0.1)["new"]
    assert {name: measure.estimate for name, measure in found.items()} == pytest.approx(expected, rel=1e-10)
    assert found["bias_difference"].mcse == pytest.approx(stats.sem(new - old), rel=1e-10)
    assert found["empirical_se"].mcse == pytest.approx(new.std() * np.sqrt((stats.kurtosis(new) + 2) / len(new)) / 2, rel=1e-3)  # fmt: skip


@pytest.mark.parametrize("law", ["standard_normal", "laplace", "standard_exponential"])
def test_each_mcse_is_the_spread_over_repeated_studies(law):
    studies = [measured(two_methods(1000, seed, law), reference="old", null=0.4)["new"] for seed in range(400)]
    for name in studies[0].keys() - {"bias_eliminated_coverage"} if law == "standard_exponential" else studies[0]:
        estimates, errors = np.array([study[name][1:3] for study in studies]).T
        assert np.sqrt(np.mean(errors**2)) / estimates.std() == pytest.approx(1, abs=0.11), name


def test_the_error_of_a_lognormal_spread():
    """With sigma = 0.5, the kurtosis is e + 2 e^0.75 + 3 e^0.5 − 3, and normal theory is too small by half."""
    size, kurtosis = 500_000, np.e + 2 * np.exp(0.75) + 3 * np.exp(0.5) - 3
    found = measured({0: Estimates(np.random.default_rng(1).lognormal(0, 0.5, size), 1.0)})[0]["empirical_se"]
    assert found.mcse / found.estimate == pytest.approx(np.sqrt((kurtosis - 1) / size) / 2, rel=0.04)


@settings(max_examples=15)
@given(st.lists(st.integers(0, 2 * BLOCK + 5), max_size=6))
def test_the_bits_do_not_depend_on_the_batches(cuts):
    batch = two_methods(2 * BLOCK + 5)
    batch["old"].estimate[::7], batch["new"].se[:BLOCK] = np.nan, np.inf
    edges = [0, *sorted(cuts), 2 * BLOCK + 5]
    parts = [part(batch, *edges[j : j + 2]) for j in range(len(edges) - 1)]
    assert repr(measured(*parts, reference="old")) == repr(measured(batch, reference="old"))


def test_memory_does_not_grow_with_the_replicates():
    batch, peaks = two_methods(BLOCK + 1), []
    measured(batch)
    for count in (3, 30):
        tracemalloc.start()
        assert measured(*[batch] * count)["new"]["bias"].replicates == count * (BLOCK + 1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.1 * peaks[0]


def test_a_small_spread_far_from_the_truth_keeps_its_digits():
    noise = np.random.default_rng(1).integers(-8, 9, 40_000) / 8
    near, far = (measured({0: Estimates(noise + shift, 0.0)})[0]["empirical_se"] for shift in (0, 1e9))
    assert far[1:3] == pytest.approx(near[1:3], rel=1e-6)


def test_one_wild_estimate_spoils_only_what_it_must():
    found = measured({0: Estimates(np.array([1.0, 2, 3e100]), 0.0, se=1.0)})[0]
    assert (found["bias"].estimate, found["coverage"].estimate) == pytest.approx((1e100, 1 / 3))


def test_a_method_is_judged_on_what_it_states():
    nan, ones = np.nan, np.ones(4)
    limits = {"lower": np.array([0.0, 2, nan, -np.inf]), "upper": np.array([2.0, 3, nan, 5])}
    batch = {
        "limits": Estimates(ones, 1.0, se=9 * ones, **limits),
        "test": Estimates(nan * ones, 1.0, p_value=np.array([0.1, 0.11, 0.0, nan])),
        "failing": Estimates(np.array([1, nan, np.inf, 3]), 1.0, se=ones, p_value=np.zeros(4)),
    }
    found = measured(batch, level=0.9)
    assert found["limits"]["coverage"][1:4:2] == (2 / 3, 3)
    assert found["limits"]["width"].estimate == np.inf
    assert found["test"]["power"][1:4:2] == (2 / 3, 3)
    assert found["test"]["bias"].reason == "no replicate has an estimate"
    assert {measure.replicates for measure in found["failing"].values()} == {2}


def test_merged_moments_are_those_of_the_whole():
    values = np.random.default_rng(1).normal(5, 1, (2, 100))
    merged = Moments.of(*values[:, :0]).merge(Moments.of(*values[:, :30])).merge(Moments.of(*values[:, 30:]))
    assert merged.means == pytest.approx(values.mean(axis=1))
    assert merged.scatter == pytest.approx(99 * np.cov(values))
