"""Where a machine's arithmetic, or Numba's, is not NumPy's: rounding, wrapping, small types and shared memory."""

import itertools

import numba
import numpy as np
import pytest
from both_ways import program_of, share_compiled
from twins import check, compare

from mcverify.errors import InputError
from mcverify.kernels.library.language import operations
from mcverify.kernels.library.language.formulas import Formula

REALS = np.array([0.0, -0.0, 0.1, 0.5, -0.5, 1, -1, 2.5, -3, 1e-310, 1e300, np.inf, -np.inf, np.nan])
WHOLES = np.array([0, 1, -1, 2, -3, 7, 63, 64, 70, 2**62 + 1, -(2**63), 2**63 - 1])
SMALL = np.array([0, 1, -1, 7, 8, 9, 127, -128], np.int8)
ON_ALL = [np.add, np.subtract, np.multiply, np.floor_divide, np.remainder, np.fmod, np.sign, np.square, np.floor]


@pytest.mark.parametrize("ufunc", [*ON_ALL, np.left_shift, np.right_shift])
def test_a_ufunc_at_the_edges_of_each_type(ufunc):
    operation = operations.value_of(Formula(ufunc, tuple(range(ufunc.nin))))
    compiled = numba.njit(lambda operands: operation(*operands))
    for values in [WHOLES, SMALL, SMALL.view(np.uint8)] + [REALS] * (ufunc in ON_ALL):
        operands = tuple(map(np.array, zip(*itertools.product(values, repeat=ufunc.nin), strict=True)))
        with np.errstate(all="ignore"):
            np.testing.assert_array_equal(compiled(operands), ufunc(*operands), strict=True)


def test_floor_division_and_wrapping_in_formulas():
    def function(rng):
        x, k = np.round(3 * rng.normal(size=6)), rng.integers(1, 9, size=6)
        quotients, remainders = np.divmod(x, 0.1)
        wrapped = np.concatenate((k * 2**62 * 3 // 3, 1 << (k * k), -k >> (k * k)))
        powers = np.concatenate(((k + 3) ** 17 % 10, (k + 10**6) ** 3 % 10, (-3) ** (9 * k) % 10))
        return np.concatenate((powers, x // 0.1, quotients, remainders, 1 / np.sign(-0.0 * x), wrapped))

    assert share_compiled(function) == 1


def test_functions_of_small_integers():
    for i in (SMALL[1:], SMALL[1:].view(np.uint8), np.ones(3, bool)):
        compare("np.divide.outer(i, i), np.maximum.outer(i, i), np.divide.accumulate(i)", {"i": i})
    check("np.power.outer(i, i), np.divmod(i, k)")
    check("np.clip(x, y, 1, y), y, np.clip(X, None, w, out=X), X, i.clip(0, 2, out=i), np.clip(i, None, None)")


def numbers_of_either_kind(rng):
    """Compiled code cannot tell Python's numbers from NumPy's, so each case is Python's to compute some of the time."""
    case, k = rng.integers(8), int(rng.integers(20))
    x, small = rng.normal(size=3), rng.integers(0, 250, size=3).astype(np.uint8)
    if case == 0:
        value = 1.0 * ((x[0] > 0) + (x[1] > 0) * (k > 2) + (x[2] > 0))
    elif case == 1:
        first, second, third = (k > 3, k > 5, k > 7) if k % 2 else (x[0] > -1, x[1] > -1, x[2] > -1)
        so_far = first + second
        value = 1.0 * (so_far + third)
    elif case == 2:
        value = 1.0 * ~(k > 5)
    elif case == 3:
        value = 1.0 * (k / 4 in {k // 4, 99})
    elif case == 4:
        value = 1.0 * sum(small // 2)
    elif case == 5:
        value = 1.0 * sum([k * 2**58, k * 2**58, k * 2**58])
    elif case == 6:
        value = round(k / 20, 1) + round(25.0 * k, -1)
    else:
        value = round(x[0], 2) + round(k / 8, 2) + round(np.round(x[1], 2), 1)
    return np.array([case, value])


def test_numbers_that_may_be_pythons_or_numpys():
    assert 0.4 < share_compiled(numbers_of_either_kind, 800) < 0.65


def test_truths_that_are_surely_numpys_need_no_python():
    def function(rng):
        x = rng.normal(size=3)
        either, both = (x[0] > 0) + (x[1] > 0), (x.mean() > -1) * (x[2] < 1)
        return np.array([either + (x[2] > 0), both + either, ~(x[0] > 0), ~np.isnan(x[1])], dtype=float)

    assert share_compiled(function) == 1


def test_membership():
    def function(rng):
        k, x = rng.integers(5), rng.integers(5, size=3)
        seen = [x[0], x[1]]
        return np.array([k in x, k not in (1, 2), k in {x[0], 3}, k in seen, k in range(x[2]), 1.0 * k in {x[0], 3}])

    assert share_compiled(function) == 1


def test_a_truth_as_a_float():
    assert share_compiled(lambda rng: np.array([float(rng.normal() > 0), float(rng.integers(5)), float("inf")])) == 1


def test_writes_reach_the_arrays_that_share_memory_and_no_others():
    def function(rng, n=5):
        order, a, x = rng.permutation(n), rng.normal(size=(n, n)), rng.normal(size=n)
        order[order] = np.arange(n)
        rows, flat, column = a[1:3, :].ravel(), a[2:, :].reshape(-1), a[:, 0].ravel()
        a += 1
        perhaps = x if x[0] < 99 else None
        duplicate = np.array(perhaps)
        perhaps += 1
        members = {order[0]}
        alias = members
        members |= {order[1]}
        return np.concatenate((order, rows, flat, column, x, duplicate, [len(alias)]))

    assert share_compiled(function) == 1


def written_through_ravel(rng):
    doubled = 2 * rng.normal(size=(2, 3)).T
    flat = doubled.ravel()  # NumPy's is a copy, since `doubled` is in Fortran's order
    flat[0] = 0.0
    return doubled[0]


def changed_after_reshape(rng):
    doubled = 2 * rng.normal(size=(2, 3)).T
    flat = np.reshape(doubled, 6)
    doubled += 1
    return flat


def test_a_reshaped_array_may_be_changed_once_its_source_is_done_with():
    def function(rng):
        walk = np.cumsum(rng.normal(size=6))
        blocks = walk.reshape(2, 3)
        blocks -= blocks.mean()
        return blocks[1]

    assert share_compiled(function) == 1


def rounded_list(rng):
    values = [int(rng.integers(9)), 1]
    values += [rng.normal()]
    return np.array(values)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda rng: rng.normal(size=3).astype(np.float32) * rng.normal(size=1)[0], "32-bit floats"),
        (lambda rng: np.cumsum(rng.normal(size=3).astype("float32")), "32-bit floats"),
        (lambda rng: np.exp(rng.normal(size=3) > 0), "float16"),
        (lambda rng: np.log(rng.integers(1, 9, size=3).astype(np.int16)), "float32"),
        (lambda rng: rng.integers(9, size=3).astype(np.uint8) - rng.integers(9), "under 64 bits"),
        (lambda rng: np.r_[0, rng.integers(9, size=3).astype(np.uint8)], "under 64 bits"),
        (lambda rng: np.ones(1) * np.trapezoid(rng.integers(250, size=3).astype(np.uint8)), "small integers"),
        (written_through_ravel, "a view or a copy"),
        (changed_after_reshape, "a view or a copy"),
        (rounded_list, "cannot hold float64"),
    ],
)
def test_what_would_be_rounded_differently_is_not_compiled(function, reason):
    with pytest.raises(InputError, match=reason):
        program_of(function)


def test_narrow_floats_can_be_converted():
    assert share_compiled(lambda rng: rng.normal(size=3).astype(np.float32).astype(np.float64) * 3) == 1
