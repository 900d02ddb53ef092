"""batch=True."""

from typing import NamedTuple

import numpy as np
import pytest
from helpers import assert_same_bits
from scipy import stats

import mcverify as mc


class Walk(NamedTuple):
    covers: bool
    path: np.ndarray
    theta: np.ndarray


@mc.experiment(batch=True)
def walk(rng, scale, n: int = 64) -> Walk:
    times = np.arange(1, n + 1)
    theta = rng.normal(0, scale)
    x = rng.normal(mc.each(theta), size=n)
    return Walk(stats.ttest_1samp(x, theta[:, None], axis=1).pvalue > 0.1, x.cumsum(axis=1) / times, theta)


@walk.prepare
def spread(variance: float = 4.0):
    return {"scale": variance**0.5}


@walk.claim
def exact() -> mc.Claim:
    return mc.probability("covers", level=0.9, exact=True)


@walk.claim
def variances(n: int, variance: float) -> mc.Claim:
    return mc.variance("path", equals=variance + 1 / np.arange(1, n + 1))


def test_curves_prepare_and_scipy():
    result = mc.run(walk, grid={"n": [3, 8]}, replicates=50_000, threads=1)
    assert result.manifest.mode == "batch"
    exact = [0.9, *(4 + 1 / np.arange(1, 4)), 0.9, *(4 + 1 / np.arange(1, 9))]
    np.testing.assert_array_less(
        np.abs(result.summary["estimate"].to_numpy() - exact), 4 * result.summary["mcse"].to_numpy()
    )


def test_the_same_bits_on_any_schedule():
    study = {"replicates": 9001, "keep": "all"}
    whole = mc.run(walk, threads=1, **study)
    assert len(set(whole.replicates()["theta"].to_pylist())) == 9001
    assert_same_bits(mc.run(walk, threads=2, **study), whole)
    mc.run(walk, out="grown", threads=1, **study | {"replicates": 77})
    assert_same_bits(mc.run(walk, out="grown", threads=1, **study), whole)
    for part in (1, 2, 3):
        mc.run(walk, out=f"part{part}", shard=(part, 3), threads=1, **study)
    assert_same_bits(mc.merge(["part1", "part2", "part3"], out="merged"), whole)


def test_a_replay_gives_one_replicate_even_where_n_is_the_size_of_a_batch():
    result = mc.run(
        walk, parameters={"n": 512}, claims=["exact"], outcomes=["theta", "path"], replicates=600, keep="all", threads=1
    )
    replay = mc.replay(result, replicate=550)
    assert replay.outcomes["theta"] == result.replicates()["theta"][550].as_py() == replay.data["theta"]
    np.testing.assert_array_equal(replay.data["times"], np.arange(1, 513))
    np.testing.assert_array_equal(replay.data["x"].cumsum() / replay.data["times"], replay.outcomes["path"])
    np.testing.assert_array_equal(replay.data["rng.normal"][1:], replay.data["x"])


def test_nan_fails_a_replicate_and_an_exception_its_batch():
    @mc.experiment(batch=True)
    def fragile(rng):
        u = rng.random(16_384)[:, 0]
        if u.min() < 0.01:
            raise ValueError("too small")
        return np.where(u > 0.9, np.nan, u)

    result = mc.run(fragile, replicates=1600, keep="all", threads=1)
    failed = np.isnan(result.replicates()["value"].to_numpy()).reshape(100, 16)
    lost = np.flatnonzero(failed.all(axis=1))
    assert 5 < len(lost) < 30
    assert np.delete(failed, lost, axis=0).mean() == pytest.approx(0.1, abs=0.03)
    assert "too small" in mc.replay(result, replicate=16 * lost[0] + 5).error


def test_a_large_temporary_makes_the_batches_small():
    @mc.experiment(batch=True)
    def mean_difference(rng, n: int = 200):
        x = rng.random(n)
        return np.abs(x[:, :, None] - x[:, None, :]).mean(axis=(1, 2))

    cell = mc.Cell(mean_difference.parameters(), np.uint64(1), 1, (True,))
    assert mean_difference.ready([cell.parameters], None)(cell).grain == 4


def pooled_spread(rng, n: int = 20):
    x = rng.normal(size=n)
    return np.abs(x.mean(axis=1)) < 2 * x.std() / n**0.5


def others_samples(rng, n: int = 20):
    return rng.choice(rng.normal(size=n), size=n).mean(axis=(1, 2))


def running_total(rng):
    return rng.normal().cumsum()


def wrong_axis(rng, n: int = 3):
    return rng.normal(size=n).mean(axis=0)


def no_axis(rng):
    return rng.normal(size=5).mean()


def unmarked(rng):
    return rng.normal(rng.normal()).mean(axis=1)


def unmarked_with_a_size(rng):
    return rng.normal(rng.normal(), size=10).mean(axis=1)


def its_own_axis(rng):
    return rng.normal(size=(rng.replicates, 4)).mean(axis=(1, 2))


def global_draws(rng):
    return rng.normal() + stats.norm.rvs(size=rng.replicates)


def no_draws(rng):
    return np.zeros(rng.replicates)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (pooled_spread, "mixes its replicates"),
        (others_samples, "mixes its replicates"),
        (running_total, "mixes its replicates"),
        (wrong_axis, "axis=1"),
        (no_axis, "axis=1"),
        (unmarked, r"mc\.each"),
        (unmarked_with_a_size, r"line \d+\)\n.*mc\.each"),
        (its_own_axis, "larger batch"),
        (global_draws, "global generator"),
        (no_draws, "never draws"),
    ],
)
def test_unsound_functions_are_refused(function, message):
    with pytest.raises(mc.InputError, match=message):
        mc.run(mc.experiment(function, batch=True), replicates=10, threads=1)


def by_rejection(rng):
    x = rng.normal()
    while (is_negative := x < 0).any():
        x = np.where(is_negative, rng.normal(), x)
    return x + rng.normal()


def compound(rng):
    counts = rng.poisson(12.0)
    return (rng.gamma(2.0, size=counts.max()) * (np.arange(counts.max()) < counts[:, None])).sum(axis=1)


def by_newton(rng):
    target, root = rng.chisquare(2), np.ones(rng.replicates)
    while np.abs(root**2 / target - 1).max() > 1e-8:
        root = (root + target / root) / 2
    return root


def from_scipy(rng):
    return stats.skewnorm.rvs(3, size=4, random_state=rng).mean(axis=1)


@pytest.mark.parametrize(
    ("function", "mean"),
    [
        (by_rejection, (2 / np.pi) ** 0.5),
        (compound, 24),
        (by_newton, (np.pi / 2) ** 0.5),
        (from_scipy, stats.skewnorm.mean(3)),
    ],
)
def test_sound_functions_whose_work_depends_on_the_batch(function, mean):
    row = mc.run(mc.experiment(function, batch=True), replicates=40_000, threads=1).outcomes.to_pylist()[0]
    assert abs(row["mean"] - mean) < 4 * row["mcse"]
