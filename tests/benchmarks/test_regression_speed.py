import shutil
import subprocess
import warnings

import numpy as np
import pytest
from sklearn.linear_model import LassoCV

import mcverify as mc

BETA = np.array([2.0, 4, 6, 8, 10, 12])
FOLDS = 10
GLMNET = """
suppressMessages(library(glmnet))
start <- proc.time()[["elapsed"]]
for (r in 1:{count}) {{
  x <- sqrt(0.1) * matrix(rnorm({n} * {p}), {n}) + sqrt(0.9) * rnorm({n})
  y <- drop(x[, 1:6] %*% c(2, 4, 6, 8, 10, 12)) + {sigma} * rnorm({n})
  lams <- max(abs(crossprod(x, y))) / {n} * 0.001^((0:99) / 99)
  cv.glmnet(x, y, lambda = lams, nfolds = 10, intercept = FALSE, standardize = FALSE)
}}
cat(proc.time()[["elapsed"]] - start)
"""


def sample(generator, n, p, sigma):
    x = np.sqrt(0.1) * generator.standard_normal((n, p)) + np.sqrt(0.9) * generator.standard_normal((n, 1))
    y = x[:, :6] @ BETA + sigma * generator.standard_normal(n)
    return x, y, np.abs(y @ x).max() / n * np.geomspace(1, 0.001, 100)


def spams_path(spams, x, y, gram, lams):
    """The homotopy's knots, interpolated on the grid. Both stop at its last value."""
    products = y @ x
    last, knots = spams.lasso(
        y[:, None],
        Q=gram.T,
        q=products[:, None],
        lambda1=len(x) * lams[-1],
        mode=2,
        return_reg_path=True,
        max_length_path=2 * len(x),
        numThreads=1,
    )
    knots = np.column_stack([np.zeros(len(gram)), knots[:, knots.any(axis=0)], last.toarray()])
    used = np.flatnonzero(knots.any(axis=1))
    at = np.abs(products[used, None] - gram[np.ix_(used, used)] @ knots[used]).max(axis=0) / len(x)
    position = np.interp(-lams, -at, np.arange(len(at)))
    left = np.minimum(position.astype(int), len(at) - 2)
    return used, knots[used][:, left] * (left + 1 - position) + knots[used][:, left + 1] * (position - left)


def spams_cv(x, y, lams):
    spams, gram, errors = pytest.importorskip("spams"), x.T @ x, 0
    for rows in np.array_split(np.arange(len(x)), FOLDS):
        used, path = spams_path(spams, np.delete(x, rows, 0), np.delete(y, rows), gram - x[rows].T @ x[rows], lams)
        errors += np.square(x[rows][:, used] @ path - y[rows, None]).mean(axis=0)
    return spams.lasso(
        y[:, None], Q=gram.T, q=(y @ x)[:, None], lambda1=len(x) * lams[errors.argmin()], mode=2, numThreads=1
    )


def sklearn_cv(x, y, lams):
    """At its default tolerance, which is far from a KKT residual of 1e-6·λ."""
    with warnings.catch_warnings(action="ignore"):
        return LassoCV(alphas=lams, cv=FOLDS, fit_intercept=False).fit(x, y)


def glmnet(**settings):
    if (
        not shutil.which("Rscript")
        or subprocess.run(["Rscript", "-e", "library(glmnet)"], capture_output=True).returncode
    ):
        pytest.skip("needs R with glmnet")
    return lambda count: float(subprocess.check_output(["Rscript", "-e", GLMNET.format(count=count, **settings)]))


@pytest.mark.parametrize("side", ["mcverify", "SPAMS", "glmnet", "LassoCV"])
@pytest.mark.parametrize(
    ("n", "p", "sigma"),
    [
        (220, 150, 1),
        (220, 150, 5),
        (220, 420, 1),
        (250, 200, 1),
        (250, 500, 1),
        (250, 500, 5),
        (250, 200, 5),
        (100, 40, 2),
        (400, 1000, 3),
        (250, 5000, 5),
        (200, 20_000, 1),
    ],
)
def test_cross_validated_lasso(race, n, p, sigma, side):
    work, parameters = (
        f"10-fold lasso, n = {n}, p = {p}, σ = {sigma}",
        {"n": n, "p": p, "sigma": sigma, "folds": FOLDS},
    )

    def ours(count):
        mc.run(
            "penalized", parameters=parameters, claims=[], outcomes=["lam", "test_error"], replicates=count, threads=1
        )

    def peer(count):
        generator = np.random.Generator(np.random.SFC64(1))
        return [(spams_cv if side == "SPAMS" else sklearn_cv)(*sample(generator, n, p, sigma)) for _ in range(count)]

    if (p > 1000 and side == "LassoCV") or (p > 5000 and side == "SPAMS"):
        pytest.skip("minutes for a replicate, or gigabytes for a Gram matrix")
    if side == "glmnet":
        race(work, side, glmnet(n=n, p=p, sigma=sigma), count=5, rounds=1, own_clock=True)
    elif side == "LassoCV":
        race(work, side, peer, count=1, rounds=1)
    else:
        race(work, side, ours if side == "mcverify" else peer, seconds=0.6, rounds=3)


def batched_least_squares(n, p, has_test):
    generator, block, beta = (np.random.Generator(np.random.SFC64(1)), max(1, 100_000 // (n * p)), np.ones((p, 1)))

    def rows(size):
        x = generator.standard_normal((size, n, p))
        return x, x @ beta + generator.standard_normal((size, n, 1))

    def run(count):
        for done in range(0, count, block):
            x, y = rows(min(block, count - done))
            fit = np.linalg.solve(x.mT @ x, x.mT @ y)
            for design, response in [(x, y), *([rows(len(x))] if has_test else [])]:
                np.square(response - design @ fit).mean(axis=(1, 2))

    return run


@pytest.mark.parametrize("side", ["mcverify", "NumPy"])
@pytest.mark.parametrize(("n", "p"), [(250, 10), (250, 200), (30, 3), (10_000, 2), (1000, 50), (10**6, 10)])
def test_least_squares(race, n, p, side):
    keys = {"parameters": {"n": n, "n_test": n, "p": p}, "claims": ["vc_bound", "light_tail"], "threads": 1}
    function = (
        batched_least_squares(n, p, True)
        if side == "NumPy"
        else lambda count: mc.run("generalization", replicates=count, **keys)
    )
    race(f"generalization, n = {n}, p = {p}", side, function)


@pytest.mark.parametrize("side", ["mcverify", "NumPy"])
def test_wald(race, side):
    function = (
        batched_least_squares(250, 10, False)
        if side == "NumPy"
        else lambda count: mc.run("wald", replicates=count, threads=1)
    )
    race("wald", side, function)
