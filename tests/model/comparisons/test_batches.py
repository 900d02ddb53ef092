import warnings

import numpy as np
import pytest
from helpers import assert_rate, assert_same_bits

import mcverify as mc


def many(rng, n: int = 3):
    level = rng.normal()
    return np.arange(n) % 2, (rng.normal(mc.each(level), size=n), level), 2.0


def one(rng, n: int = 3):
    level = rng.normal()
    if level > 2:
        raise ValueError("high")
    return np.arange(n) % 2, (rng.normal(level, size=n), level), 2.0


def singly(data):
    arm, (x, level), two = data
    if x[0] > 3:
        raise ArithmeticError("far")
    if x[0] < -3:
        warnings.warn("low", stacklevel=1)
    return mc.Estimate(x[2] - level + arm[1] - two, se=1)


def together(data):
    arm, (x, level), two = data
    if (x[:, 0] > 3).any():
        raise ArithmeticError("far")
    if (x[:, 0] < -3).any():
        warnings.warn("low", stacklevel=1)
    x -= level[:, None]
    return mc.Estimate(x[:, 2] + arm[:, 1] - two, se=1)


def study(function, **options):
    comparison = mc.comparison(truth=-1, **options)(function)
    comparison.method(together, batch=True)
    comparison.method(singly, compile=False)
    comparison.method(singly, name="compiled", compile=True)
    return comparison


@pytest.mark.parametrize("options", [{"batch": True}, {"compile": True}, {"compile": False}], ids=str)
def test_every_mode_of_the_data_serves_every_mode_of_a_method(options):
    comparison = study(many if "batch" in options else one, **options)
    result = mc.run(comparison, replicates=1500, threads=1, parameters={"n": 3 if "batch" in options else 40})
    rows = result.estimates().to_pandas().pivot(index="replicate", columns="method", values="lower")
    np.testing.assert_array_equal(rows["together"], rows["singly"])
    np.testing.assert_array_equal(rows["compiled"], rows["singly"])
    messages = result.messages.to_pandas().dropna().groupby("kind")[["replicates", "witness"]]
    assert (messages.size() == 3).all() and (messages.nunique() == 1).all(axis=None)
    for row in result.measures(measures="coverage").to_pylist():
        assert_rate(row, 0.95)


def test_batches_have_the_same_bits_on_any_schedule_and_beside_any_method():
    def noisy(data, rng):
        return mc.Estimate(data[1][0][:, 0] + rng.normal(size=2000).mean(axis=1), p_value=rng.random())

    comparison = mc.comparison(truth=0, batch=True)(many)
    comparison.method(noisy, batch=True)
    keys = {"threads": 1, "parameters": {"n": 500}}
    mc.run(comparison, replicates=77, out="run", **keys)
    comparison.method(lambda data: data[1][0][:, 0], name="first", batch=True)
    steps = mc.run(comparison, replicates=1000, out="run", **keys)
    assert_same_bits(steps, mc.run(comparison, replicates=1000, **keys))
    replayed, stored = mc.replay(steps, replicate=999), steps.estimates()["estimate"].to_numpy().reshape(2, -1)
    assert [replayed.outcomes["noisy.estimate"], replayed.data["data[1][0]"][0]] == stored[:, 999].tolist()
    assert np.std(stored[0] - stored[1]) == pytest.approx(2000**-0.5, rel=0.1)


@pytest.mark.parametrize(
    ("draw", "method", "message"),
    [
        (lambda rng: rng.normal(size=4), lambda data: data.mean(), "Reduce along the other axes only"),
        (lambda rng: rng.normal(size=4), lambda data: data[:, 0] / data.std(), "mixes its replicates"),
        (lambda rng: np.sort(rng.normal(size=4), axis=0), lambda data: data[:, 0], "mixes its replicates"),
        (lambda rng: [rng.normal()], lambda data: data[0], "tuples or dicts of those, not list"),
    ],
)
def test_mistakes_are_explained(draw, method, message):
    comparison = mc.comparison(truth=0, batch=True, compile=False)(draw)
    comparison.method(method, name="m", batch=True)
    with pytest.raises(mc.InputError, match=message):
        mc.run(comparison, threads=1)


def test_a_batch_method_refuses_data_of_many_shapes():
    comparison = mc.comparison(truth=0, compile=False)(lambda rng: np.ones(rng.poisson(9)))
    comparison.method(lambda data: data.sum(axis=1), name="m", batch=True)
    with pytest.raises(mc.InputError, match="one shape in all replicates"):
        mc.run(comparison, threads=1)
