"""Whatever the modes of the data and of a method, the numbers are those of plain Python."""

import itertools
import runpy
import warnings
from typing import NamedTuple

import numpy as np
import pytest
from helpers import ROOT, assert_same_bits

import mcverify as mc
from mcverify.model.functions.runner import PlainPythonWarning


class Cohort(NamedTuple):
    times: np.ndarray  # of a length that varies widely
    parts: tuple


def cohort(rng, n: int = 3):
    size = rng.geometric(0.1)
    if size == 7:
        raise ValueError("seven")
    return Cohort(rng.exponential(size=size), (rng.random((size, n)).T < 0.5, size, rng.normal()))


def vandal(data):
    total = data.times.sum()
    data.times[:] = 0.0
    data.parts[0][0, 0] = False
    if data.parts[1] == 2:
        raise ArithmeticError("two")
    return total


def reader(n, rng, data):
    flags, size, noise = data.parts
    if size == 3:
        warnings.warn("three", stacklevel=1)
    if size == 4:
        return mc.Estimate(data.times[-1], p_value=0.5)
    return mc.Estimate(data.times[0] + flags[0, 0] + 2 * flags[n - 1, size - 1] + noise, se=rng.random(), df=size)


def study(of_data, of_methods):
    comparison = mc.comparison(truth=1, compile=of_data)(cohort)
    comparison.method(vandal, compile=of_methods)
    comparison.method(lambda data, rng, n: reader(n, rng, data), name="reader", compile=of_methods)
    return comparison


def numbers(result):
    return result.estimates().drop_columns("method").to_pandas().to_numpy(float)


@pytest.fixture(scope="module")
def plain():
    return mc.run(study(False, False), replicates=3000, threads=1)


@pytest.mark.parametrize("modes", list(itertools.product([True, False], repeat=2))[:3])
def test_compiled_code_gives_pythons_numbers_and_messages(plain, modes):
    result = mc.run(study(*modes), replicates=3000, threads=1)
    np.testing.assert_allclose(numbers(result), numbers(plain), rtol=1e-11, atol=1e-13)
    assert result.messages == plain.messages and len(plain.messages) == 3
    replayed, expected = (mc.replay(run, replicate=2999).data for run in (result, plain))
    assert list(replayed) == ["times", "parts[0]", "parts[1]", "parts[2]"]
    np.testing.assert_equal(replayed, expected)


def test_compiled_bits_do_not_depend_on_the_schedule():
    whole = mc.run(study(True, True), replicates=20_000, threads=1)
    for replicates in (1, 777, 20_000):
        steps = mc.run(study(True, True), replicates=replicates, threads=2, out="run")
    assert_same_bits(steps, whole)
    assert steps.measures() == whole.measures() and steps.messages == whole.messages


def test_only_the_function_that_cannot_be_compiled_runs_as_python():
    comparison = study(None, None)

    @comparison.method
    def hashed(data):
        return len(data.times.tobytes().hex())

    with pytest.warns(PlainPythonWarning, match="hashed runs as plain Python") as notices:
        result = mc.run(comparison, replicates=50, threads=1, out="run")
    modes = [entry.split(": ")[-1] for entry in result.manifest.mode.split("; ")]
    assert modes == ["compiled"] * 3 + ["python"] and len(notices) == 1
    mc.run(study(False, False), replicates=50, threads=1, out="plain")
    assert "compiled" not in mc.run(study(None, None), replicates=60, threads=1, out="plain").manifest.mode


def test_data_that_compiled_code_cannot_hold_get_one_notice():
    comparison = mc.comparison(truth=0)(lambda rng: {"x": rng.normal()})
    comparison.method(lambda data: data["x"], name="x")
    with pytest.warns(PlainPythonWarning, match="cannot pass on an object of the type dict") as notices:
        assert len(mc.run(comparison, replicates=20, threads=1).estimates()) == 20
    assert len(notices) == 1
    comparison.method(lambda data: data["x"], name="x", compile=True)
    with pytest.raises(mc.InputError, match="x cannot be compiled"):
        mc.run(comparison)


def test_the_examples_fits_are_those_of_statsmodels_and_of_firths_likelihood():
    api = pytest.importorskip("statsmodels.discrete.discrete_model")
    example = runpy.run_path(ROOT / "examples/small_trial.py")
    data = example["small_trial"](np.random.default_rng(1), risk=0.3)
    x = np.column_stack((np.ones(60), data.treated, data.severity))
    model = api.Logit(data.event.astype(float), x)
    fitted = model.fit(disp=False)
    assert example["logistic"](data)[:2] == pytest.approx((fitted.params[1], fitted.bse[1]), rel=1e-5)
    from scipy.optimize import minimize

    penalised = minimize(lambda b: -model.loglike(b) - np.linalg.slogdet(-model.hessian(b))[1] / 2, fitted.params)
    assert example["firth"](data).estimate == pytest.approx(penalised.x[1], abs=1e-4)
