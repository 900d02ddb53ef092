"""Operators and indexing give what Python and NumPy give, or leave the replicate to Python."""

import math

import numpy as np
import pytest
from both_ways import KEY, in_python, program_of, share_compiled

from mcverify.kernels.random import buffered


def test_arithmetic_on_numbers():
    def function(rng, n=7):
        k, j, x = int(rng.integers(-9, 9)), int(rng.integers(1, 6)), float(rng.normal())
        flag = x > 0
        wholes = [k // j, k % j, -k // -j, k % -j, k**j, abs(k), k << j, k >> j, k & j, ~k, pow(k, 2), flag + k]
        roundings = [int(9 * x), round(9 * x), round(k / 2), math.floor(x), math.ceil(x)]
        reals = [k / j, x // 0.3, x % -0.3, j**-1, 2**-j, x**3, abs(x) ** 0.5, x**k, math.exp(x), n**-1 * x, flag * x]
        counts = [math.comb(9 + k, j), math.perm(j, 2), math.factorial(j), np.sqrt(j - 1) / 0, k / np.abs(k)]
        return np.concatenate((np.array(wholes), np.array(roundings), np.array(reals), np.array(counts)))

    assert share_compiled(function, 200) == 1


def test_formulas_on_arrays():
    def function(rng, n=5):
        x, a = rng.normal(size=n), rng.normal(size=(n, n))
        k, small = rng.integers(-5, 5, size=n), rng.integers(0, 100, size=n).astype(np.int8)
        flags = (x > 0) & ~(k == 2) | (x < -1)
        table = (a.T * x - a[:, :1]) / (1 + np.sqrt(np.abs(x))) + np.where(a > 0, k, -a[::-1])
        wholes = k // 2 + k % -3 + k**2 + (small + 100) + (flags + flags) + np.maximum(k, 0)
        return np.concatenate((table.ravel(), wholes, np.tanh(x) ** 2 - np.sign(x) * 2**x, x / k, (a.T * 2)[1]))

    assert share_compiled(function) == share_compiled(function, 3, n=300) == 1


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_totals_of_formulas():
    def function(rng, n=5):
        x, a, k = rng.normal(size=n), rng.normal(size=(n, 3)), rng.integers(-5, 5, size=n)
        sums = [np.sum((a - a[0]) ** 2), (a.T * x).mean(), (x > 0).sum(), k.sum(), k.mean(), np.mean(x[::-1] > x)]
        spreads = [(1e6 + k).var(), x.std(ddof=1), np.var(a[:, 1] * 2, ddof=n - 4), (x > 0).std(), np.std([x[0], 1])]
        others = [(x > 1).any(), np.all(k), np.count_nonzero(k), x @ (k + 1), np.dot(a[:, 0], x > 0), (k @ k) / 2]
        others += [np.argmax(np.round(x) * 2), np.argmin(np.sqrt(x + 1)), x.argmin(), np.argmax(x[:1] - np.inf + x)]
        empty = [x[:0].sum(), x[:0].mean(), x[:0].all(), x[:0].any(), x[:1].var(ddof=1)]
        return np.concatenate((np.array(sums), np.array(spreads), np.array(others), np.array(empty)))

    assert share_compiled(function) == share_compiled(function, 3, n=301) == 1


def test_updates_that_read_their_own_array():
    def function(rng, n=6):
        x, a = rng.normal(size=n), rng.normal(size=(n, n))
        x[1:] += x[:-1]
        x[:] = x[::-1] * 2
        a += a.T
        a -= np.diag(a)
        a[:, 0] = a[0] - 1
        a[::2, 1::2] *= x[:3]
        np.multiply(x[::-1], 2, out=x)
        alias = np.exp(x, x)
        alias /= 3
        return np.concatenate((x, a.ravel()))

    assert share_compiled(function) == 1


def test_indexing_by_arrays_and_masks():
    def function(rng, n=5):
        x, a, at = rng.normal(size=n), rng.normal(size=(n, n)), rng.integers(-n, n, size=(2, 3))
        sums = np.array([x[x > 0].sum(), a[a > 0].sum(), a[x > 0].sum(), a[1:, x > 0].sum(), x[[0, -1]].sum()])
        read = np.concatenate((x[at].ravel(), a[at[0], at[1]], a[:, at[0]].ravel(), a[at[0], 2], sums))
        x[x < 0] = 0
        a[at[0]] = x
        a[at[1], at[0]] += 1
        a[a > 1] *= -1
        x[at[0]] = x[:3]
        return np.concatenate((read, x, a.ravel()))

    assert share_compiled(function) == 1


def risky(rng, big=2**62):
    """Each case goes wrong in about half of its replicates."""
    case, k = rng.integers(16), int(rng.integers(2))
    x, values, value = np.ones(3), [1.0, 2.0], 0.0
    if case == 0:
        value = x[3 * k]
    elif case == 1:
        x[-4 * k] = 2
    elif case == 2:
        value = x[np.array([0, 3 * k])].sum()
    elif case == 3:
        value = x[np.ones(3 + k) > 0].sum()
    elif case == 4:
        value = np.nonzero(x > k)[0][0]
    elif case == 5:
        value = values[2 * k] + (x if case > 0 else None)[5 * k]
    elif case == 6:
        value = (x + np.ones(3 + k)).sum()
    elif case == 7:
        value = big * (1 + k)
    elif case == 8:
        value = 3 ** (1 + 50 * k)
    elif case == 9:
        value = 2 ** (1 - 2 * k)
    elif case == 10:
        value = 1 / k
    elif case == 11:
        value = math.log(k) > 0
    elif case == 12:
        value = int(1e30 * k)
    elif case == 13:
        for step in range(k):
            last = step
        value = last
    elif case == 14:
        value = np.ones((2, 2))[:, 2 * k].sum()
    else:
        value = (k > 0) + (case > 0)
    return np.array([case, value])


def test_what_a_machine_cannot_do_is_left_to_python():
    assert share_compiled(risky, 600) == pytest.approx(0.5, abs=0.07)
    program, out, failed = program_of(risky), np.empty((2, 600)), []
    program.fill(KEY, 0, 600, out, lambda replicate, error: failed.append(replicate))
    expected = [in_python(risky, replicate, {}) for replicate in range(600)]
    assert failed == [replicate for replicate, values in enumerate(expected) if values is None]
    np.testing.assert_array_equal(out.T, [[np.nan] * 2 if values is None else values for values in expected])
    assert {2.0**63, 3.0**51, 0.5, 1e30} <= set(out[1])
    assert program.fill_compiled(buffered.new_state(KEY, failed[0]), failed[0], 1, out) == 0
