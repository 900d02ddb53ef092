"""Declarations that are true of a function pass, and those that it contradicts are refused."""

import math
from typing import Annotated

import numpy as np
import pytest
from scipy import stats

import mcverify as mc
from mcverify.api.ranges import Request
from mcverify.engine.ranges import feedback

MEAN, RATE = mc.NormalMean(draws="n"), mc.BernoulliRate(draws="n")
COVARIANCE = 0.5 + 0.5 * np.eye(2)


class Accepted(Exception):
    pass


@pytest.fixture(autouse=True)
def _stop_once_accepted(monkeypatch):
    def accept(*arguments):
        raise Accepted

    monkeypatch.setattr(Request, "trials", accept)
    monkeypatch.setattr(feedback, "_MOST_REPLICATES", 100)


def certify(body, declaration, over=(0.1, 0.9), kind=float, bound=3, batch=False):
    def model(rng, t: Annotated[kind, declaration], n: int = 10) -> float:
        return body(rng, t, n)

    claim = {"outcome": "value", "level": 0.9} | ({} if bound is None else {"at_most": bound})
    mc.certify(mc.experiment(compile=False, batch=batch)(model), "claim", over={"t": over}, bounds={"claim": claim})


def until_significant(rng, t, n):
    total = 0.0
    for _ in range(n):
        total += rng.normal(t)
        if total > 4:
            break
    return total


def in_place(rng, t, n):
    x, noise = rng.normal(loc=t, size=n), np.empty(3)
    x -= 1
    rng.shuffle(x)
    rng.standard_normal(out=noise)
    return x[0] + noise[1] + stats.t.rvs(5, random_state=rng) + rng.choice([1, 2])


@pytest.mark.parametrize(
    ("body", "declaration"),
    [
        (until_significant, MEAN),
        (in_place, MEAN),
        (lambda rng, t, n: rng.normal(t, 2 / math.sqrt(n)), mc.NormalMean("n", sd=2)),
        (lambda rng, t, n: rng.normal(t / 2, size=n).sum() - rng.normal(-t / 2, size=n).sum(), mc.NormalMean("n / 2")),
        (lambda rng, t, n: abs(rng.normal(t, size=n).mean() - t), mc.NormalMean("n", slope=1)),
        (lambda rng, t, n: rng.lognormal(t, 1, n).sum(), MEAN),
        (lambda rng, t, n: rng.multivariate_normal([t, t], COVARIANCE, n).sum(), mc.NormalMean("n", size=2, correlation=0.5)),
        (lambda rng, t, n: rng.binomial(1, t, n).sum() + rng.binomial(50, 0.5), RATE),
        (lambda rng, t, n: rng.binomial(4, 1 - t) + rng.binomial(n - 4, 0.1 + t / 2), RATE),
    ],
)  # fmt: skip
def test_true_declarations_pass(body, declaration):
    with pytest.raises(Accepted):
        certify(body, declaration)


@pytest.mark.parametrize(
    ("body", "declaration", "message"),
    [
        (lambda rng, t, n: rng.normal(t, size=n + 1).sum(), MEAN, "draws of t are too few.* 1.1 times"),
        (lambda rng, t, n: rng.normal(t, 0.5, n).sum(), MEAN, "4 times the declared number would: raise draws, or lower sd"),
        (until_significant, mc.NormalMean("n - 1"), "draws of t are too few"),
        (lambda rng, t, n: rng.normal(t, 1 + t, n).sum(), MEAN, r"draws .* argument scale of rng.normal \(test_feedback.py, line"),
        (lambda rng, t, n: rng.normal(t, size=1 + int(5 * t)).sum(), MEAN, "draws .* argument size"),
        (lambda rng, t, n: rng.normal(t) + (t > 0.5 and rng.random()), MEAN, "draws .* call rng.random"),
        (lambda rng, t, n: rng.poisson(t), MEAN, "draws .* argument lam"),
        (lambda rng, t, n: rng.normal(t), RATE, "only the p of rng.binomial"),
        (lambda rng, t, n: (t + rng.normal(size=n)).mean(), MEAN, r"slope .* write rng.normal\(t, sd, n\)"),
        (lambda rng, t, n: (rng.random(n) < t).sum(), RATE, r"slope .* write rng.binomial\(1, t, n\)"),
        (lambda rng, t, n: rng.normal(t) - t, MEAN, "slope of value in t is too small"),
        (lambda rng, t, n: rng.normal(t) - 1.01 * t, mc.NormalMean("n", slope=1), "slope of value in t is too small"),
        (lambda rng, t, n: rng.normal(t) + (math.nan if t > 0.8 else 0), MEAN, "slope"),
        (lambda rng, t, n: rng.binomial(n, t) + rng.binomial(1, t), RATE, "draws of t are too few"),
        (lambda rng, t, n: rng.binomial(n, min(1, 2 * t)), RATE, "changes more than a draw at the rate t can"),
        (lambda rng, t, n: rng.multivariate_normal([t, -t], COVARIANCE, n).sum(), mc.NormalMean("2 * n"), "2 times"),
        (lambda rng, t, n: rng.random(), MEAN, "declared to govern draws, but changed none"),
        (lambda rng, t, n: rng.normal(t), mc.NormalMean("m"), "draws = 'm': unknown name"),
        (lambda rng, t, n: rng.normal(t), mc.NormalMean("1 / t"), "reads t, which varies"),
        (lambda rng, t, n: rng.normal(t), mc.NormalMean(1, sd=0), "sd = 0 must be a number"),
        (lambda rng, t, n: rng.normal(t), mc.NormalMean(1, slope={"valeu": 1}), "did you mean 'value'"),
        (lambda rng, t, n: rng.normal(t), None, "must be told, once, how t enters"),
    ],
)  # fmt: skip
def test_false_declarations_are_refused(body, declaration, message):
    with pytest.raises(mc.InputError, match=message):
        certify(body, declaration)


def test_a_flag_that_reads_the_parameter_only_in_rare_cases():
    with pytest.raises(mc.InputError, match="slope"):
        certify(lambda rng, t, n: abs(rng.normal(t) - t) < 5, mc.NormalMean(1, slope=1), over=(0, 2), bound=None)


def test_two_means_that_shift_the_same_draw():
    def body(rng, t, n):
        return rng.normal(t[0] + t[1], size=n).sum()

    with pytest.raises(mc.InputError, match="too few"):
        certify(body, MEAN, over=[(0, 1)] * 2, kind=np.ndarray)
    with pytest.raises(Accepted):
        certify(body, mc.NormalMean("2 * n"), over=[(0, 1)] * 2, kind=np.ndarray)


def test_a_function_of_many_replicates_at_once():
    def body(rng, t, n):
        return rng.normal(mc.each(t + rng.normal()), size=n).sum(axis=1)

    with pytest.raises(Accepted):
        certify(body, MEAN, batch=True)
    with pytest.raises(mc.InputError, match="too few"):
        certify(body, mc.NormalMean(9), batch=True)
