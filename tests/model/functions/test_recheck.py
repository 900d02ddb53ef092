"""One odd replicate, too rare for the check before a run, must not change its batch unnoticed."""

import numpy as np
import pytest
from helpers import assert_rate

import mcverify as mc


def slope(arm, y):
    """Singular once in 8,192 replicates of 14 patients."""
    design = np.stack([np.ones_like(arm), arm], axis=-1)
    try:
        return np.linalg.solve(design.mT @ design, design.mT @ y[..., None])[:, 1, 0]
    except np.linalg.LinAlgError:
        return np.zeros(len(arm))


def trial(rng):
    arm = 1.0 * (rng.random(14) < 0.5)
    return arm, arm + rng.normal(size=14)


def falls_back(rng):
    return slope(*trial(rng))


def corrects_all(rng):
    counts = rng.poisson(11, 4)
    if (counts == 0).any():
        counts = counts + 0.5
    return np.log(counts).sum(axis=1)


def corrects_all_without_a_branch(rng):
    counts = rng.poisson(10, 4)
    return np.log(counts + 0.5 * (counts == 0).any()).sum(axis=1)


def gives_up_before_its_last_draw(rng):
    counts = rng.poisson(10, 4)
    if not counts.all():
        return np.zeros(rng.replicates)
    return rng.normal(mc.each(counts[:, 0]))


@pytest.mark.parametrize(
    "function", [falls_back, corrects_all, corrects_all_without_a_branch, gives_up_before_its_last_draw]
)
def test_an_experiment_is_stopped(function):
    with pytest.raises(mc.InputError, match="mixes its replicates, so the run was stopped"):
        mc.run(mc.experiment(function, batch=True), replicates=300_000, threads=1)


@pytest.mark.parametrize(
    ("data", "method"), [(trial, lambda data: slope(*data)), (corrects_all, lambda data: data)], ids=["method", "data"]
)
def test_a_comparison_is_stopped(data, method):
    comparison = mc.comparison(truth=1, batch=True)(data)
    comparison.method(method, name="fit", batch=True)
    with pytest.raises(mc.InputError, match="mixes its replicates, so the run was stopped"):
        mc.run(comparison, replicates=300_000, threads=1)


def test_sound_code_that_draws_until_all_are_done_runs_to_its_exact_value():
    @mc.experiment(batch=True)
    def first_is_larger(rng):
        pair = np.zeros((2, rng.replicates))
        for values in pair:
            while (is_open := values <= 0).any():
                values[is_open] = rng.normal()[is_open]
        order = np.tile([0, 1], (rng.replicates, 1))
        rng.shuffle(mc.each(order))
        return np.where(order[:, 0], pair[0] > pair[1], pair[0] > 1.959963984540054)

    values = mc.run(first_is_larger, replicates=200_000, keep="all", threads=1).replicates()["value"].to_numpy()
    assert_rate({"estimate": values.mean(), "replicates": values.size}, (0.5 + 0.05) / 2)
