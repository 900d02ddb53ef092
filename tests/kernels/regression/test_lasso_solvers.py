import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from naive import cone_minima, kkt_residual
from sklearn.linear_model import Lasso, lars_path

from mcverify.kernels import lasso_path, solve_lasso
from mcverify.kernels.compiler import jit
from mcverify.kernels.regression.gram import new_gram
from mcverify.kernels.regression.lasso import homotopy, paths, public
from mcverify.kernels.regression.restricted_eigenvalue import bracket
from mcverify.kernels.regression.training import Training

FLAWS = ["none", "correlated", "duplicate", "negated", "zero", "collinear", "sum", "binary", "scales"]


def problem(seed, n, p, flaw="none"):
    generator = np.random.default_rng(seed)
    x = generator.standard_normal((n, p))
    a, b, c = generator.integers(min(p, 4), size=3)
    if flaw == "correlated":
        x += 10 * generator.standard_normal((n, 1))
    elif flaw == "binary":
        x = np.sign(x)
    elif flaw == "scales":
        x *= 10.0 ** generator.uniform(-1.5, 1.5, p)
    elif flaw != "none":
        near = x[:, b] + 10.0 ** generator.uniform(-9, -2) * x[:, a]
        x[:, a] = {"duplicate": x[:, b], "negated": -x[:, b], "zero": 0, "collinear": near, "sum": x[:, b] + x[:, c]}[
            flaw
        ]
    y = x[:, :3].sum(axis=1) + (generator.integers(-1, 2, n) if flaw == "binary" else generator.standard_normal(n))
    return x, y, np.abs(y @ x).max() / n or 1.0


PROBLEMS = st.tuples(st.integers(0, 10**6), st.integers(1, 40), st.integers(1, 70), st.sampled_from(FLAWS))


@settings(max_examples=1500)
@given(PROBLEMS, st.floats(-6, 0.1), st.sampled_from([1e-200, 1e-8, 1, 1e8, 1e200]), st.sampled_from([1e-60, 1, 1e60]))
def test_the_solver_meets_its_tolerance_at_any_scale(case, log_ratio, x_scale, y_scale):
    x, y, largest = problem(*case)
    lam = largest * 10**log_ratio
    coef, converged = solve_lasso(x * x_scale, y[None] * y_scale, lam * x_scale * y_scale)
    norms = np.sqrt(np.mean(x * x, axis=0))
    rounding = np.finfo(float).eps * norms.max() * norms @ np.abs(coef[0] * x_scale / y_scale)  # of the gradient
    assert converged[0] or (rounding > 1e-7 * lam and log_ratio < -4)
    assert not converged[0] or kkt_residual(x, y, coef[0] * x_scale / y_scale, lam) <= 1e-6 * lam


@pytest.mark.parametrize(("n", "p", "ratio"), [(60, 30, 0.1), (50, 300, 0.02), (400, 300, 0.002)])
def test_agrees_with_scikit_learn(n, p, ratio):
    x, y, largest = problem(1, n, p)
    responses = y + np.random.default_rng(2).standard_normal((3, n))
    expected = Lasso(ratio * largest, fit_intercept=False, tol=1e-13, max_iter=10**5).fit(x, responses.T).coef_
    assert np.count_nonzero(expected) > 6
    np.testing.assert_allclose(solve_lasso(x, responses, ratio * largest).coef, expected, atol=1e-6)


PAIR = np.linalg.cholesky([[1, 0.999], [0.999, 1]]).T * np.sqrt(2)


@pytest.mark.parametrize(
    ("x", "y", "lam", "expected"),
    [
        (np.ones((4, 1)), np.zeros(4), 0.1, [0]),
        ([[1, 0], [1, 0]], [2, 2], 0.5, [1.5, 0]),
        (np.ones((4, 1)), np.full(4, 2e-6), 1e-6, [1e-6]),
        ([[1, 0, 1], [0, 1, 1]], [1, 1], 1e-8, [0, 0, 1 - 1e-8]),
        (PAIR, np.linalg.solve(PAIR.T, [2 * 2.099] * 2), 0.1, [1, 1]),
    ],
)
def test_cases_that_other_solvers_get_wrong(x, y, lam, expected):
    coef, converged = solve_lasso(x, [y], lam)
    assert converged.all()
    np.testing.assert_allclose(coef[0], expected, rtol=1e-10, atol=1e-15)
    np.testing.assert_allclose(lasso_path(x, y, [lam])[0], expected, rtol=1e-10, atol=1e-15)


def test_says_so_when_rounding_is_above_the_tolerance():
    x, y, _ = problem(1, 20, 40)
    assert not solve_lasso(x, [y], 1e-14).converged[0]


def test_a_gram_matrix_that_is_too_large_to_hold():
    x, y, largest = problem(1, 200, 30_000)
    assert x.shape[1] ** 2 > public._CACHED_VALUES
    coef, converged = solve_lasso(x, [y], 0.03 * largest)
    assert converged[0]
    assert kkt_residual(x, y, coef[0], 0.03 * largest) <= 1e-6 * 0.03 * largest
    np.testing.assert_allclose(lasso_path(x, y, [0.03 * largest]), coef, atol=1e-7)


@pytest.mark.parametrize(
    ("x", "y", "lam"),
    [
        ([[1.0]], [[1.0]], 0),
        ([[1.0]], [[1.0]], np.nan),
        ([[np.nan]], [[1.0]], 1),
        ([[1.0]], [[np.inf]], 1),
        ([[1.0]], [[1.0, 2.0]], 1),
        ([1.0], [[1.0]], 1),
    ],
)
def test_bad_input(x, y, lam):
    with pytest.raises(ValueError, match="must"):
        solve_lasso(x, y, lam)


@settings(max_examples=1000)
@given(PROBLEMS)
def test_the_path_meets_the_kkt_conditions(case):
    x, y, largest = problem(*case)
    lams = np.random.default_rng(case[0]).permutation(largest * np.geomspace(1.2, 1e-4, 15))
    for coef, lam in zip(lasso_path(x, y, lams), lams, strict=True):
        assert kkt_residual(x, y, coef, lam) <= 1e-6 * lam


@pytest.mark.parametrize(
    ("n", "p", "flaw"), [(100, 40, "correlated"), (50, 120, "correlated"), (60, 200, "none"), (60, 2500, "none")]
)
def test_the_path_agrees_with_lars(n, p, flaw):
    x, y, largest = problem(3, n, p, flaw)
    lams = largest * np.geomspace(1, 1e-4, 50)
    knots, _, path = lars_path(x, y, method="lasso", max_iter=2000)
    expected = np.array([np.interp(-lams, -knots, row) for row in path]).T
    assert np.count_nonzero(expected[-1]) > 20
    np.testing.assert_allclose(lasso_path(x, y, lams), expected, atol=1e-7)


@settings(max_examples=300)
@given(st.integers(0, 10**6), st.integers(3, 40), st.sampled_from(FLAWS), st.integers(1, 30), st.data())
def test_a_wide_path_in_stretches_meets_the_kkt_conditions_without_its_fold(seed, n, flaw, count, data):
    x, y, largest = problem(seed, n, 2000, flaw)
    start = data.draw(st.integers(0, n))
    fold = slice(start, start + data.draw(st.integers(0, n // 3)))
    own_x, own_y = np.delete(x, fold, 0), np.delete(y, fold)
    training = Training(new_gram(x, 64), x[fold], own_y @ own_x / len(own_y), len(own_y))
    lams, found, is_optimal = (
        largest * np.geomspace(1e-4, 2, count)[::-1].copy(),
        np.ones((count, 2000)),
        np.zeros(count, bool),
    )
    if paths.in_stretches(homotopy.new_path(n, 2000), training, start, lams, found, is_optimal):
        assert is_optimal.all()
        assert all(kkt_residual(own_x, own_y, coef, lam) <= 1e-7 * lam for coef, lam in zip(found, lams, strict=True))
    else:
        assert flaw in ("binary", "collinear")  # ties among most columns, or too much rounding
    for coef, lam in zip(lasso_path(own_x, own_y, lams), lams, strict=True):
        assert kkt_residual(own_x, own_y, coef, lam) <= 1e-6 * lam


@pytest.mark.parametrize("scale", [1e-15, 1, 1e15])
def test_stretches_work_in_any_units(scale):
    x, y, largest = problem(1, 30, 2000)
    training, lam = Training(new_gram(x, 64), x[:0], scale * y @ x / 30, 30), 0.01 * largest
    found, is_optimal = np.empty((1, 2000)), np.zeros(1, bool)
    assert paths.in_stretches(homotopy.new_path(30, 2000), training, 0, np.array([scale * lam]), found, is_optimal)
    assert kkt_residual(x, y, found[0] / scale, lam) <= 1e-7 * lam


def test_a_path_that_cycles_among_ties_is_not_passed_as_optimal():
    x, y, largest = problem(150837, 30, 2000, "binary")
    x, y, lams = np.delete(x, [13, 14], 0), np.delete(y, [13, 14]), largest * np.geomspace(1, 1e-4, 40)
    for coef, lam in zip(lasso_path(x, y, lams), lams, strict=True):
        assert kkt_residual(x, y, coef, lam) <= 1e-6 * lam


def test_the_path_ends_at_least_squares():
    x, y, _ = problem(1, 30, 8)
    np.testing.assert_allclose(lasso_path(x, y, [0])[0], np.linalg.lstsq(x, y)[0], atol=1e-12)


@pytest.mark.parametrize(("n", "p", "s"), [(12, 5, 2), (7, 9, 1), (30, 8, 3)])
def test_the_kappa_bracket_holds_what_a_general_optimiser_finds(n, p, s):
    x = problem(5, n, p)[0]
    (kappa, compatibility), found = cone_minima(x, s), bracket(x, np.arange(s))
    assert found.kappa_lower <= kappa + 1e-9
    assert found.kappa_upper == pytest.approx(kappa, rel=0.05, abs=1e-9)
    assert found.compatibility_lower - 1e-9 <= compatibility <= found.compatibility_upper + 1e-9
    assert found.compatibility_lower >= 0.98 * found.compatibility_upper


def test_kappa_is_zero_when_a_support_column_is_repeated():
    x = problem(1, 100, 40)[0]
    x[:, 30] = -x[:, 1]
    assert bracket(x, np.array([0, 1]))[:4] == (0, 0, 0, 0)


def test_a_routine_cannot_return_an_array():
    with pytest.raises(Exception, match="counts no references"):
        jit.routine(lambda values: (1, values[1:]))(np.zeros(3))


@pytest.mark.parametrize("flaw", FLAWS)
@pytest.mark.parametrize("share", [1e-2, 1e-4])
def test_a_nearly_exact_fit_is_optimal(flaw, share):
    x, y, largest = problem(3, 60, 200, flaw)
    lam = share * largest
    coef, converged = solve_lasso(x, y, lam)
    assert converged[0]
    assert kkt_residual(x, y, coef[0], lam) <= 1e-6 * lam
    assert flaw != "none" or 40 < np.count_nonzero(coef) <= 60
