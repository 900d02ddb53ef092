import math
import os
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import pytest
from helpers import assert_mean, assert_rate, assert_same_bits, invoke, outcomes, rows
from sklearn.linear_model import LinearRegression

import mcverify as mc
from mcverify.kernels import lasso_path, solve_lasso

MODEL = """
from typing import NamedTuple
import mcverify as mc
import my_helpers

class Outcome(NamedTuple):
    total: float

@mc.experiment(compile=False)
def model(rng, n: int = 3) -> Outcome:
    x = rng.random(n)
    if x[0] < 0.1:
        raise ValueError("unlucky")
    return Outcome(my_helpers.total(x))

@model.claim
def small(n):
    return mc.always("total", at_most=0.9 * n)

mc.run(model, out="never")
"""


class Outcome(NamedTuple):
    error: Annotated[float, mc.Outcome(range=(0, 0.5))]
    is_high: bool
    count: int


def distance(a, b):
    return abs(a - b)


@mc.experiment
def uniform_mean(rng: mc.Rng, n: int = 2, weights: list[float] = (1.0,)) -> Outcome:
    """The mean of n uniforms."""
    x = rng.random(n)
    return Outcome(distance(weights[0] * x.mean(), 0.5), x[0] > 0.75, rng.poisson(2.0))


@uniform_mean.claim
def hoeffding(n: int, alpha: float = 0.9) -> mc.Claim:
    return mc.probability("error", at_most=math.sqrt(math.log(2 / alpha) / (2 * n)), level=1 - alpha)


def test_a_compiled_experiment():
    result = mc.run(uniform_mean, replicates=300_000, out="run", threads=3)
    assert_rate(rows(result)["hoeffding"], 1 - (1 - math.sqrt(math.log(2 / 0.9))) ** 2)
    for name, exact in {"error": 1 / 6, "is_high": 0.25, "count": 2}.items():
        assert_mean(outcomes(result)[name], exact)
    assert_same_bits(result, mc.run(uniform_mean, replicates=300_000, threads=1))
    replay = mc.replay("run", replicate=777, experiment=uniform_mean)
    assert replay.outcomes["error"] == result.replicates()["error"][777].as_py() == abs(replay.data["x"].mean() - 0.5)


SHIFT = 0.0


def test_a_changed_global_is_noticed(monkeypatch):
    @mc.experiment
    def shifted(rng) -> float:
        return SHIFT + rng.random()

    assert outcomes(mc.run(shifted, replicates=10, out="run"))["value"]["max"] < 1
    monkeypatch.setitem(globals(), "SHIFT", 5.0)
    assert outcomes(mc.run(shifted, replicates=10))["value"]["min"] > 5
    with pytest.raises(mc.InputError, match="code, or data that it reads, has changed"):
        mc.run(shifted, replicates=10, out="run")


def test_a_new_parameter_with_a_default_leaves_the_draws_alone():
    def old(rng, n=2) -> float:
        return rng.random(n).sum()

    def new(rng, n=2, scale=1.0) -> float:
        return scale * rng.random(n).sum()

    new.__name__ = "old"
    tables = [
        mc.run(mc.experiment(compile=False)(f), grid={"n": [5]}, replicates=9, threads=1).replicates()
        for f in (old, new)
    ]
    assert tables[0] == tables[1]


def test_the_solvers_work_inside_a_kernel():
    @mc.experiment
    def gap(rng) -> float:
        x, y = rng.normal(size=(12, 20)), rng.normal(size=(1, 12))
        coef, converged = solve_lasso(x, y, 0.05)
        return (
            np.abs(coef - lasso_path(x, y[0], np.array([0.05]))).max() / np.abs(coef).max() if converged[0] else np.nan
        )

    found = outcomes(mc.run(gap, replicates=200))["value"]
    assert (found["failed"], found["max"] < 1e-6) == (0, True)


def test_an_exception_in_compiled_code_is_counted():
    @mc.experiment
    def fragile(rng) -> float:
        return 1 / rng.integers(0, 4)

    result = mc.run(fragile, replicates=4000, keep="all")
    assert (
        outcomes(result)["value"]["failed"]
        == result.replicates()["status"].to_pylist().count("failed")
        == pytest.approx(1000, rel=0.1)
    )
    assert "ZeroDivisionError" in repr(result)


def uses_a_set_of_files(rng) -> float:
    value = rng.random()
    return value + len(os.listdir())


def reads_past_the_end(rng, n=3) -> float:
    return rng.random(n)[n]


def draws_globally(rng) -> float:
    return np.random.rand()


def names_a_column(rng, bound=1.0) -> float:
    return bound


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (uses_a_set_of_files, r"(?s)return value \+ len\(os.listdir\(\)\).*compile=False"),
        (reads_past_the_end, r"out of bounds.*test_user_experiments.py, line"),
        (draws_globally, r"(?s)np.random.rand\(\).*draw from rng"),
        (names_a_column, "cannot be called 'bound'"),
    ],
)
def test_mistakes_are_shown_at_the_users_own_line(function, message):
    with pytest.raises(mc.InputError, match=message):
        mc.run(mc.experiment(function), replicates=5)


def test_any_python_runs_on_several_processes():
    @mc.experiment(compile=False)
    def slope(rng, n: int = 12) -> float:
        return LinearRegression(fit_intercept=False).fit(rng.normal(size=(n, 1)), rng.normal(size=n)).coef_[0] ** 2

    result = mc.run(slope, replicates=1500, threads=2)
    assert_mean(outcomes(result)["value"], 1 / 10)
    assert_same_bits(result, mc.run(slope, replicates=1500, threads=1))


def test_a_model_file():
    Path("model.py").write_text(MODEL)
    Path("my_helpers.py").write_text("def total(x):\n    return x.sum()\n")
    Path("study.toml").write_text('experiment = "model.py:model"\nreplicates = 3000')
    shown = invoke("run", "study.toml", "--threads", 2).stdout
    assert "ValueError: unlucky (model.py, line 13)" in shown
    assert not Path("never").exists()
    witness, raising = (
        line[line.index("mcverify replay") :].split()[1:] for line in shown.splitlines() if "mcverify replay" in line
    )
    assert "raised ValueError: unlucky" in invoke(*raising).stdout
    assert invoke(*witness, "--out", "witness.npz").exit_code == 0
    assert np.load("witness.npz")["x"].sum() == outcomes(mc.load("results/study"))["total"]["max"]
    Path("model.py").write_text(
        "# A comment.\n" + MODEL.replace("0.9 * n", "n").replace("    x = rng", '    """Words."""\n    x = rng')
    )
    assert "undecided" in invoke("run", "study.toml", "--threads", 1).stdout
    Path("model.py").write_text(MODEL.replace("0.1", "0.2"))
    assert "--overwrite" in invoke("run", "study.toml").stderr
    assert "has changed" in invoke(*witness).stderr


@pytest.mark.parametrize(
    "name",
    [
        "selection",
        "erm_finite",
        "erm_class",
        "erm_fitted",
        "lasso",
        "lasso_inference",
        "generalization",
        "penalized",
        "wald",
    ],
)
def test_every_built_in_replays_from_its_folder(name):
    kept = mc.run(name, replicates=40, out="run").replicates().to_pylist()[37]
    replay = mc.replay("run", kept["cell"][:4], 37)
    np.testing.assert_equal(replay.outcomes, {outcome: kept[outcome] for outcome in replay.outcomes})
    assert replay.data and all(isinstance(array, np.ndarray) for array in replay.data.values())
    assert "claim" in invoke("list", name).stdout


def test_a_function_from_exec_has_no_module():
    scope = {}
    exec("def one(rng) -> float: return 1.0", scope)
    result = mc.run(mc.experiment(compile=False)(scope["one"]), replicates=5, threads=1)
    assert outcomes(result)["value"]["mean"] == 1
