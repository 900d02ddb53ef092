"""Comparisons in plain Python, as users write them."""

import math
import time
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from helpers import assert_rate, invoke
from scipy import stats

import mcverify as mc


def normal_sample(**options):
    @mc.comparison(**{"truth": "mu", "compile": False} | options)
    def sample(rng, n: int = 5, mu: float = 0.5):
        return rng.normal(mu, size=n)

    return sample


def t_interval(data, n):
    return mc.Estimate(data.mean(), se=data.std(ddof=1) / math.sqrt(n), df=n - 1)


def with_methods(comparison, **methods):
    for name, method in methods.items():
        comparison.method(method, name=name)
    return comparison


def run(comparison, replicates=200, **keys):
    return mc.run(comparison, replicates=replicates, threads=1, **keys)


def column(result, method, name="estimate", cell=None):
    return result.estimates(cell).to_pandas().query("method == @method")[name].to_numpy()


def measured(result, **options):
    return {(row["method"], row["measure"]): row for row in result.measures(**options).to_pylist()}


def counts(result):
    return {(row["method"], row["message"].split(" (")[0]): row["replicates"] for row in result.messages.to_pylist()}


def test_the_measures_are_those_of_the_exact_laws():
    def z_with_estimated_se(data, n):
        return t_interval(data, n)._replace(df=None)

    sample = with_methods(normal_sample(level=0.9, null=-0.25), t=t_interval, z=z_with_estimated_se)
    result = run(sample, 12_000)
    found, cut, shift = measured(result, reference="t"), stats.t.ppf(0.95, 4), 0.75 * math.sqrt(5)
    z_coverage = 2 * stats.t.cdf(stats.norm.ppf(0.95), 4) - 1
    assert_rate(found["t", "coverage"], 0.9)
    assert_rate(found["z", "coverage"], z_coverage)
    assert_rate(found["t", "power"], stats.nct.sf(cut, 4, shift) + stats.nct.cdf(-cut, 4, shift))
    for key, exact in {("z", "coverage_difference"): z_coverage - 0.9, ("t", "mse"): 0.2, ("t", "bias"): 0}.items():
        assert abs(found[key]["estimate"] - exact) < 4 * found[key]["mcse"]
    outcomes = {row["outcome"]: row["mean"] for row in result.outcomes.to_pylist() if row["method"] == "t"}
    assert list(outcomes) == ["estimate", "error", "se", "covers", "rejects", "width"]
    for outcome, measure in {"error": "bias", "covers": "coverage", "rejects": "power", "width": "width"}.items():
        assert outcomes[outcome] == pytest.approx(found["t", measure]["estimate"], rel=1e-9)


@dataclass
class Holder:
    values: list


@pytest.mark.parametrize(
    ("wrap", "unwrap"),
    [
        (lambda x: x, lambda data: data),
        (lambda x: {"a": (1, [x])}, lambda data: data["a"][1][0]),
        (lambda x: Holder(list(x)), lambda data: data.values),
        (lambda x: pd.DataFrame({"x": x}), lambda data: data.iloc[:, 0]),
    ],
)
def test_each_method_has_its_own_copy_of_the_same_data(wrap, unwrap):
    @mc.comparison(truth=0, compile=False)
    def sample(rng):
        return wrap(rng.normal(size=3))

    def vandal(data):
        first = unwrap(data)[0]
        if isinstance(data, pd.DataFrame):
            data.iloc[0, 0] = 99.0
        else:
            unwrap(data)[0] = 99.0
        return first

    result = run(with_methods(sample, before=lambda data: unwrap(data)[0], vandal=vandal, again=vandal), 40)
    assert np.array_equal(column(result, "before"), column(result, "again"))
    assert column(result, "before")[7] in np.concatenate(list(mc.replay(result, replicate=7).data.values()), axis=None)


def test_data_in_an_array_that_is_used_again():
    scratch = np.empty(1)

    @mc.comparison(truth=0, compile=False)
    def sample(rng):
        scratch[0] = rng.normal()
        return scratch

    assert len(set(column(run(with_methods(sample, first=lambda data: data[0])), "first"))) == 200


def test_each_method_has_a_stream_that_no_other_disturbs():
    def noise(rng, data):
        return rng.normal()

    alone = run(with_methods(normal_sample(), b=noise), 1500)
    both = run(with_methods(normal_sample(), a=noise, b=noise, data=lambda data: data[0]), 1500)
    assert np.array_equal(column(alone, "b"), column(both, "b"))
    correlations = np.corrcoef([column(both, name) for name in ("a", "b", "data")]) - np.eye(3)
    assert np.abs(correlations).max() < 0.1


def test_failures_and_warnings_are_counted_for_each_method_and_message():
    def shaky(data):
        if data[0] > 1.5:
            raise ValueError("too high")
        if data[0] < -0.5:
            raise ArithmeticError(f"too low: {data[0]}")
        for _ in range(2 * (data[1] > 1)):
            warnings.warn("careful", stacklevel=1)
        return np.log(data[2])

    sample = with_methods(normal_sample(), shaky=shaky, **{f"x{i}": lambda data, i=i: data[i] for i in range(3)})
    with warnings.catch_warnings(action="error"), np.errstate(all="ignore"):
        result = run(sample, 400, out="run")
    x0, x1, x2 = (column(result, f"x{i}") for i in range(3))
    high, low = x0 > 1.5, x0 < -0.5
    careful, negative = ~high & ~low & (x1 > 1), ~high & ~low & (x2 < 0)
    assert counts(mc.load("run")) == {
        ("shaky", "ValueError: too high"): high.sum(),
        ("shaky", f"ArithmeticError: too low: {x0[low][0]}, and the like"): low.sum(),
        ("shaky", "the estimate is NaN or infinite"): negative.sum(),
        ("shaky", "UserWarning: careful"): careful.sum(),
        ("shaky", "RuntimeWarning: invalid value encountered in log"): negative.sum(),
    }
    assert result.methods["failed"].to_pylist() == [(high | low | negative).sum(), 0, 0, 0]
    assert result.methods["warned"].to_pylist() == [(careful | negative).sum(), 0, 0, 0]
    assert [measured(result)[name, "bias"]["missing"] for name in ("shaky", "x0")] == [(high | low | negative).sum(), 0]
    for row in result.messages.to_pylist():
        replayed = mc.replay(result, replicate=row["witness"]).messages
        assert any(message.endswith(row["message"].replace(", and the like", "")) for message in replayed)
    line = shaky.__code__.co_firstlineno + 2
    assert f"shaky failed in {high.sum()} replicates: ValueError: too high (test_decorator.py, line {line})" in str(
        result
    )
    assert f"--replicate {high.argmax()}\n" in invoke("show", "run").stdout


def test_data_that_fail_do_so_for_every_method_and_are_reported_once():
    @mc.comparison(truth=0, compile=False)
    def sample(rng):
        return 1 / int(rng.integers(4))

    result = run(with_methods(sample, a=lambda data: data, b=lambda data: 2 * data))
    ((key, count),) = counts(result).items()
    assert key == (None, "ZeroDivisionError: division by zero") and 30 < count < 70
    assert result.methods["failed"].to_pylist() == [count, count]
    assert f"Drawing the data failed in {count} replicates" in str(result)


def test_what_a_method_leaves_out_is_no_failure():
    def bare(data):
        return data.mean() if data[0] < 2 else math.nan

    sample = with_methods(
        normal_sample(),
        t=t_interval,
        bare=bare,
        tested=lambda data: mc.Estimate(data.mean(), p_value=0.05 if data[0] > 0.5 else 0.051),
        one_sided=lambda data: mc.Estimate(data.mean(), se=99, lower=data.mean() - 1.645 / math.sqrt(5)),
    )
    result = run(sample, 2000, bounds={"covers": {"outcome": "covers", "level": 0.9}})
    found, failed = measured(result), result.methods["failed"].to_pylist()
    assert failed[1] > 0 and failed[::2] == [0, 0] and failed[3] == 0
    assert result.summary["verdict"].to_pylist() == ["holds", "inapplicable", "inapplicable", "holds"]
    assert result.summary["note"][1].as_py() == "the method gives no interval"
    assert found["bare", "coverage"]["estimate"] is None and found["one_sided", "width"]["estimate"] == math.inf
    assert_rate(found["tested", "power"], 0.5)
    assert_rate(found["one_sided", "coverage"], 0.95)
    assert set(result.replicates().to_pandas().query("method != 'bare'")["status"]) == {"ok"}


def test_an_interval_that_is_given_only_when_it_covers_earns_no_holds():
    sample = mc.comparison(truth=0, compile=False)(lambda rng: rng.normal())
    sample.method(lambda data: mc.Estimate(data, se=1.0) if abs(data) < 1.2 else data, name="choosy")
    (row,) = run(sample, 2000, bounds={"covers": {"outcome": "covers", "level": 0.97}}).summary.to_pylist()
    assert (row["verdict"], row["replicates"]) == ("undecided", 2000)
    assert row["failed"] == pytest.approx(2000 * 0.2301, rel=0.15)


@pytest.mark.parametrize(
    ("returned", "message", "has_bias"),
    [
        (mc.Estimate(1.0, se=-1.0), "the standard error is NaN, infinite or negative", True),
        (mc.Estimate(1.0, se=1.0, df=math.nan), "the degrees of freedom are NaN", True),
        (mc.Estimate(1.0, se=1.0, lower=math.nan, upper=2), "a limit is NaN", True),
        (mc.Estimate(1.0, lower=2, upper=1), "the lower is above the upper", True),
        (mc.Estimate(1.0, p_value=1.5), "the p-value is not between 0 and 1", True),
        (mc.Estimate(math.inf, se=1.0), "the estimate is NaN or infinite", False),
        (mc.Estimate(np.ones(2)), "`estimate` of mc.Estimate must be one real number", False),
        (mc.Estimate(1.0, se="1"), "`se` of mc.Estimate must be one real number", False),
        ((1.0, 0.5), "must return mc.Estimate", False),
        (None, "this one returned nothing", False),
    ],
)
def test_a_value_that_cannot_be_right_fails_what_rests_on_it(returned, message, has_bias):
    good = mc.Estimate(np.ones(1), se=np.float32(1), lower=0, upper=1, p_value=0.5)
    sample = with_methods(normal_sample(), odd=lambda data: returned if data[0] > 1 else good)
    result = run(sample, 40)
    (row,), found = result.messages.to_pylist(), measured(result)
    assert message in row["message"] and 0 < row["replicates"] == result.methods["failed"][0].as_py() < 40
    assert found["odd", "bias"]["missing"] == (0 if has_bias else row["replicates"])
    assert max(result.outcomes["failed"].to_pylist()) == row["replicates"]


def test_a_methods_own_arguments_become_parameters_that_leave_the_data_alone():
    def order(data, rank: int = 0, pick=np.sort):
        return pick(data)[rank]

    result = run(with_methods(normal_sample(), order=order, first=lambda data: data[0]), grid={"rank": [0, 4]})
    low, high = result.cells["cell"].to_pylist()
    assert result.cells.column_names[:4] == ["cell", "n", "mu", "rank"]
    assert np.array_equal(column(result, "first", cell=low), column(result, "first", cell=high))
    assert (column(result, "order", cell=low) < column(result, "order", cell=high)).all()


def test_prepared_values_reach_the_data_the_methods_and_the_truth():
    @mc.comparison(truth="centre[0] + shift", compile=False)
    def skewed(rng, spread, shift: float = 1.0):
        return rng.lognormal(0, spread, size=50)

    @skewed.prepare
    def exact(sigma: float = 0.5):
        return {"spread": sigma, "centre": np.exp([sigma**2 / 2]), "sd": stats.lognorm.std(sigma)}

    @skewed.method
    def known_sd(data, sd, shift, cut):
        radius = cut * sd / math.sqrt(50)
        return mc.Estimate(data.mean() + shift, lower=data.mean() + shift - radius, upper=data.mean() + shift + radius)

    @known_sd.prepare
    def critical(alpha: float = 0.5):
        return {"cut": stats.norm.isf(alpha / 2)}

    result = run(skewed, 1500, parameters={"sigma": 0.3}, grid={"shift": [1, 7]})
    assert result.cells.column_names[:4] == ["cell", "shift", "sigma", "alpha"]
    for cell, shift in zip(result.cells["cell"].to_pylist(), (1, 7), strict=True):
        assert column(result, "known_sd", "truth", cell) == pytest.approx(math.exp(0.045) + shift)
    for row in result.measures(measures="coverage").to_pylist():
        assert_rate(row, 0.5)


def test_time_is_each_methods_own():
    def slow(data):
        time.sleep(0.005)
        return 0.0

    seconds = run(with_methods(normal_sample(), slow=slow), 10).methods["seconds_per_replicate"][0].as_py()
    assert seconds >= 0.005


def test_a_method_may_use_any_library():
    linear_model = pytest.importorskip("sklearn.linear_model")

    @mc.comparison(truth=2, compile=False)
    def line(rng):
        x = rng.normal(size=(20, 2))
        return x, 2 * x[:, 0] + rng.normal(size=20)

    @line.method
    def lasso(data):
        return linear_model.Lasso(alpha=0.01, max_iter=1, tol=1e-12).fit(*data).coef_[0]

    @line.method
    def bootstrap(data, rng):
        interval = stats.bootstrap([data[1]], np.mean, n_resamples=20, method="percentile", rng=rng).confidence_interval
        return mc.Estimate(data[1].mean(), lower=interval.low, upper=interval.high)

    result = run(line, 30)
    warning, quiet = result.methods.to_pylist()
    assert warning["warned"] > 25 and warning["failed"] == quiet["failed"] == quiet["warned"] == 0
    (message,) = result.messages["message"].to_pylist()
    assert message.startswith("ConvergenceWarning") and "and the like (test_decorator.py, line" in message


@pytest.mark.parametrize(
    ("start", "message"),
    [
        (lambda: mc.comparison(t_interval), "must say what its methods estimate"),
        (lambda: mc.comparison(truth=math.nan), "must be a finite number"),
        (lambda: mc.comparison(truth="mu +"), "is not a formula"),
        (lambda: mc.comparison(truth=0, level=95), "between 0 and 1"),
        (lambda: run(normal_sample()), "mark each one with @sample.method"),
        (lambda: run(with_methods(normal_sample(truth="nu"), t=t_interval)), "unknown name 'nu'"),
        (lambda: run(with_methods(normal_sample(truth="log(-mu)"), t=t_interval)), "no value.*where mu = 0.5"),
        (lambda: run(with_methods(normal_sample(reference="tt"), t=t_interval)), "unknown reference 'tt'"),
        (lambda: normal_sample().method(lambda data: 0), "give it a line of text as `name`"),
        (lambda: normal_sample().method(np.mean), "defined with `def`"),
        (lambda: with_methods(normal_sample(), m=lambda rng: 0), "must take the data"),
        (lambda: run(with_methods(normal_sample(), m=lambda x, y: 0)), "parameter 'y' is missing"),
        (lambda: run(with_methods(normal_sample(), m=lambda data, missing=1: 0)), "cannot be called 'missing'"),
        (lambda: run(with_methods(normal_sample(), m=lambda data: data.mena())), "fails in every replicate"),
        (lambda: run(with_methods(normal_sample(), m=lambda data: np.random.normal())), "all replicates share"),
        (lambda: run(with_methods(normal_sample(), m=lambda data: stats.norm.rvs())), "all replicates share"),
        (lambda: run(with_methods(normal_sample(), m=lambda data: data[9])), "every replicate so far has failed"),
        (
            lambda: run(with_methods(mc.comparison(truth=0, compile=False)(lambda rng: 1.0), m=lambda x: x)),
            "never draws",
        ),
        (lambda: mc.run("selection", replicates=10).measures(), "compares no methods"),
    ],
)
def test_mistakes_are_explained(start, message):
    with pytest.raises(mc.InputError, match=message):
        start()


def test_methods_that_share_a_loops_variable_are_refused_and_those_that_bind_it_differ():
    sample = normal_sample()
    with pytest.raises(mc.InputError, match="shift0 and shift1 would both use the last value of `shift`"):
        for shift in (0, 1):
            sample.method(lambda data: data.mean() + shift, name=f"shift{shift}")  # noqa: B023

    sample = normal_sample()
    for shift in (0, 1):
        sample.method(lambda data, shift=shift: data.mean() + shift, name=f"shift{shift}")
    biases = mc.run(sample, replicates=50, threads=1).measures(measures="bias")["estimate"].to_numpy()
    assert np.diff(biases) == pytest.approx([1])
