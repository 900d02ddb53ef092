import collections
import math
import re
import warnings
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import numpy.typing as npt
import psutil
import pytest
from helpers import assert_mean, assert_rate, assert_same_bits, invoke, outcomes, rows
from scipy import stats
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


def test_a_solvers_result_is_not_leaked_when_its_replicate_raises():
    @mc.experiment(compile=True)
    def fragile(rng) -> float:
        path = lasso_path(rng.normal(size=(2, 500)), rng.normal(size=2), np.full(200, 100.0))
        return 1 / int(rng.integers(0, 2)) + path[rng.integers(0, 200), 0]

    mc.run(fragile, replicates=20, threads=1)
    before = psutil.Process().memory_info().rss
    assert outcomes(mc.run(fragile, replicates=600, threads=1))["value"]["failed"] > 240
    assert psutil.Process().memory_info().rss - before < 60e6  # a leak would be 240 MB


def test_an_exception_in_compiled_code_is_counted_and_leaks_nothing():
    @mc.experiment
    def fragile(rng) -> float:
        x = rng.random(100_000)
        return x[-1] + 1 / int(rng.integers(0, 2))

    mc.run(fragile, replicates=20, threads=1)
    before = psutil.Process().memory_info().rss
    result = mc.run(fragile, replicates=600, keep="all", threads=1)
    assert psutil.Process().memory_info().rss - before < 60e6  # a leak would be 240 MB
    failed = outcomes(result)["value"]["failed"]
    assert failed == result.replicates()["status"].to_pylist().count("failed") == pytest.approx(300, abs=55)
    assert "ZeroDivisionError: division by zero (test_decorator.py, line" in " ".join(repr(result).split())


@pytest.mark.parametrize("compile", [True, False])
def test_running_out_of_memory_stops_the_run(compile):
    @mc.experiment(compile=compile)
    def greedy(rng) -> float:
        return np.ones(2**50 if rng.random() < 0.002 else 1).sum()

    with pytest.raises((MemoryError, mc.RunError), match=r"memory|allocate"):
        mc.run(greedy, replicates=10_000, threads=1)


def test_whole_numbers_behave_as_pythons():
    @mc.experiment(compile=True)
    def ratio(rng, n=60_000) -> float:
        return 1e19 / (n * (n - 1) * (n - 2) * (n - 3)) + n**-1 * rng.integers(1)

    assert outcomes(mc.run(ratio, replicates=9))["value"]["max"] == pytest.approx(1e19 / math.perm(60_000, 4))


def uses_a_test(rng, n=20) -> float:
    x = rng.normal(size=n)
    return stats.anderson_ksamp([x, x[::2]], variant="midrank").statistic


def test_what_cannot_be_compiled_runs_as_python_with_one_notice():
    experiment = mc.experiment(uses_a_test)
    notice = r"(?s)plain Python.*test_decorator.py, line \d+:\n +return stats.and.*`stats.anderson_ksamp` cannot.*Write"
    with warnings.catch_warnings(record=True, action="always") as caught:
        first = mc.run(experiment, grid={"n": [10, 20]}, replicates=5, threads=1, out="run")
        mc.run(experiment, replicates=5, threads=1)
        mc.run(mc.experiment(uses_a_test), grid={"n": [10, 20]}, replicates=8, threads=1, out="run")
    (message,) = [str(item.message) for item in caught if "compiled" in str(item.message)]
    assert re.search(notice, message)
    assert first.manifest.mode == mc.load("run").manifest.mode == "python"
    with pytest.raises(mc.InputError, match=r"`stats.anderson_ksamp` cannot be compiled"):
        mc.run(mc.experiment(compile=True)(uses_a_test), replicates=5)


def changes_type(rng) -> float:
    total = 0
    while rng.random() < 0.9:
        total = total + rng.random(2)
    return np.sum(total)


def sorts_by_a_key(rng) -> float:
    return sorted([rng.random(), rng.random()], key=lambda x: -x)[0]


def uses_a_method(rng) -> float:
    return len(rng.random(3).dumps())


def changes_a_parameter(rng, weights: list[float] = (1.0, 2.0)) -> float:
    if rng.random() > 2:
        weights[0] = 0
    return weights[0]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (changes_type, r"`total` is .* in one place and .* in another. Give it one type"),
        (sorts_by_a_key, r"key=lambda x: -x\)\[0\]\n"),
        (uses_a_method, r"dumps\(\)\)\n"),
        (changes_a_parameter, r"weights\[0\] = 0\nThe array is read-only"),
    ],
)
def test_an_obstacle_is_shown_at_the_users_own_line(function, message):
    with pytest.raises(mc.InputError, match=message):
        mc.run(mc.experiment(compile=True)(function), replicates=5)


def test_a_parameter_may_not_be_named_like_a_column():
    def names_a_column(rng, bound=1.0) -> float:
        return bound

    with pytest.raises(mc.InputError, match="cannot be called 'bound'"):
        mc.run(mc.experiment(names_a_column), replicates=5)


@pytest.mark.parametrize("compile", [True, False])
def test_prepare_runs_once_for_each_cell(compile):
    calls = []

    @mc.experiment(compile=compile)
    def products(rng, root, critical, d: int = 2) -> np.ndarray:
        x = root @ rng.normal(size=d)
        return x[0] * x + critical

    @products.prepare
    def factor(d, rho: float = 0.5):
        calls.append((d, rho))
        return {"root": np.linalg.cholesky(rho + (1 - rho) * np.eye(d)), "critical": 10}

    result = mc.run(products, grid={"d": [2, 3]}, parameters={"rho": 0.3}, replicates=5000, threads=1)
    assert calls == [(2, 0.3), (3, 0.3)]
    assert result.outcomes["index"].to_pylist() == [0, 1, 0, 1, 2]
    for row in result.outcomes.to_pylist():
        assert_mean(row, 10.3 if row["index"] else 11)


@pytest.mark.parametrize(
    ("preparation", "message"),
    [
        (lambda: {"scale": 1, "shape": 2}, "unknown argument.*'shape'"),
        (lambda: 2.0, "must return a dict"),
        (lambda n=0: {"scale": 1 / n}, r"\(n = 0\) failed: ZeroDivisionError"),
        (lambda: {"scale": np.random.default_rng().random()}, "other numbers in each process"),
    ],
)
def test_a_mistake_in_prepare(preparation, message):
    @mc.experiment(compile=False)
    def scaled(rng, scale) -> float:
        return scale * rng.random()

    scaled.prepare(preparation)
    with pytest.raises(mc.InputError, match=message):
        mc.run(scaled, replicates=5, threads=1)


class Walk(NamedTuple):
    crossed: npt.NDArray[np.bool_]
    steps: int
    walk: np.ndarray


def walk(rng, n=4, alpha=0.05) -> Walk:
    if rng.random() < 0.1:
        return Walk(np.zeros(n, np.bool_), np.nan, np.zeros(1 + rng.integers(2)))
    x = rng.normal(size=n).cumsum()
    return Walk(x > 0, n, x[::2])


def test_arrays_and_numbers_are_the_same_compiled_and_in_python():
    compiled, plain = (
        mc.run(mc.experiment(compile=compile)(walk), grid={"alpha": [0.1, 0.2]}, replicates=300, threads=1)
        for compile in (True, False)
    )
    assert_same_bits(compiled, plain)
    means = compiled.outcomes["mean"].to_pylist()
    assert len(means) == 14 and means[:7] == means[7:]  # the function never reads alpha, so the cells share their draws
    assert mc.experiment(walk).outcomes["crossed"].range == (0, 1)


def test_an_outcome_needs_no_annotation_and_there_may_be_hundreds():
    many = collections.namedtuple("Many", [f"x{i}" for i in range(200)])

    def fields(rng):
        return many(*(rng.random() + np.arange(200)))

    def curve(rng, n=200):
        return rng.random() + np.arange(n)

    for experiment in (mc.experiment(compile=False)(fields), mc.experiment(compile=True)(curve)):
        lows = mc.run(experiment, replicates=50, threads=1).outcomes["min"].to_numpy()
        np.testing.assert_array_equal(np.floor(lows), np.arange(200))


def test_any_python_runs_on_several_processes():
    @mc.experiment(compile=False)
    def slope(rng, n: int = 12) -> float:
        return LinearRegression(fit_intercept=False).fit(rng.normal(size=(n, 1)), rng.normal(size=n)).coef_[0] ** 2

    result = mc.run(slope, replicates=500, threads=2)
    assert_mean(outcomes(result)["value"], 1 / 10)
    assert_same_bits(result, mc.run(slope, replicates=500, threads=1))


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
    exec("def one(rng) -> float: return rng.integers(1, 2)", scope)
    result = mc.run(mc.experiment(compile=False)(scope["one"]), replicates=5, threads=1)
    assert outcomes(result)["value"]["mean"] == 1
