"""Our compiled versions of NumPy's functions, each beside NumPy's own on a batch, which hides its overheads."""

import numpy as np
import pytest
from twins import MODULES, compiled

_rng = np.random.default_rng(0)
_tall = _rng.normal(size=(200, 100, 20))
# The expression, and a batch whose first axis counts the problems.
CASES = {
    "sort 100": ("np.sort(X)", _rng.normal(size=(1000, 100))),
    "sort 10,000": ("np.sort(X)", _rng.normal(size=(10, 10_000))),
    "argsort 100": ("np.argsort(X)", _rng.normal(size=(1000, 100))),
    "median of 1000": ("np.median(X, axis=1)", _rng.normal(size=(100, 1000))),
    "standard deviation of 20": ("X.std(axis=1, ddof=1)", _rng.normal(size=(2000, 20))),
    "exp of 1000": ("np.exp(X)", _rng.normal(size=(10, 1000))),
    "normal cdf of 1000": ("special.ndtr(X)", _rng.normal(size=(10, 1000))),
    "singular values, 100 × 20": ("np.linalg.svdvals(X)", _tall),
    "eigenvalues, 20 × 20": ("np.linalg.eigvalsh(X)", _tall.mT @ _tall),
    "solve, 20 × 20": ("np.linalg.solve(X, X[0, 0])", _tall.mT @ _tall),
}


@pytest.mark.parametrize("side", ["mcverify", "NumPy"])
@pytest.mark.parametrize("case", CASES)
def test_a_function(race, case, side):
    expression, batch = CASES[case]
    function = compiled(expression) if side == "mcverify" else eval(f"lambda X: {expression}", dict(MODULES))

    def run(count):
        for start in range(0, count, len(batch)):
            function(batch[: count - start])

    race(f"library, {case}", side, run, seconds=0.05)
