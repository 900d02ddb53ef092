import numpy as np
import pytest
from twins import check, compare

CASES = [
    "np.sum(X), X.sum(axis=0), T.sum(1, keepdims=True), np.sum(T, axis=(0, 2)), B.sum(axis=1), I.T.sum(-1), np.sum([s, q]), 1.0 * sum(x), sum(i)",
    "T.sum(axis=k)",
    "np.mean(X, axis=1), b.mean(), I.mean(0), np.prod(i), X.prod(axis=0), np.count_nonzero(X, axis=1)",
    "np.var(x, ddof=1), X.var(0), np.std(I, axis=1, ddof=1, keepdims=True), x[::2].std(ddof=k)",
    "np.max(X, axis=0), X.min(1), np.amax(i), np.ptp(x), b.max(), np.amin(x), np.min(x)",
    "np.max(x, initial=0.5), i.min(initial=2)",
    "np.argmax(x), X.argmin(axis=0), I.argmax(1), np.argmin(b)",
    "np.any(B, axis=0), B.all(1), x.any(), np.all(b), any(b), all(b)",
    "np.cumsum(X), X.cumsum(axis=0), b.cumsum(), np.cumprod(X, 1), i.cumprod()",
    "np.average(x, weights=u), np.average(X, axis=0, weights=u), np.average(x)",
    "np.nansum(X, axis=0), np.nanmean(x), np.nanvar(x, ddof=1), np.nanstd(X, axis=1)",
    "np.nanmax(x), np.nanmin(X, axis=0)",
    "max(x), min(i), 1.0 * max(k, s), 1.0 * min(s, 1, q)",
    "sorted(u), sorted(i, reverse=True), sorted([s, q])",
    "np.logical_or.accumulate(b), np.maximum.accumulate(x), np.minimum.accumulate(X[::-1], axis=1), np.add.accumulate(b), np.logaddexp.accumulate(x)",
    "np.add.reduce(X), np.multiply.reduce(i), np.logical_and.reduce(B, axis=1), np.logaddexp.reduce(x)",
    "np.maximum.reduce(X), np.subtract.reduce(x)",
    "np.subtract.outer(i, j), np.minimum.outer(x, w), np.less.outer(x, w), np.outer(x, j), np.multiply.outer(X, w)",
    "np.clip(s, 0, 1), np.clip(x, -1, None), X.clip(-1, w), np.clip(i, 0, 2), np.where(b, x, 0), np.where(B, 1, w)",
    "b.astype(float), u.astype(np.int64), x.astype(bool), np.round(x, k), np.around(s), u.round(1)",
]


@pytest.mark.parametrize("expression", CASES)
def test_as_numpy(expression):
    check(expression)


def test_sums_have_the_bits_of_numpys_so_that_ties_fall_the_same_way():
    rng = np.random.default_rng(0)
    for n in [*range(2, 300), 1000, 4099, 100_001]:
        compare(
            "X[0].sum(), X.mean(axis=1), X.sum(axis=0), X.var(axis=1), X.std(ddof=1)",
            {"X": rng.normal(size=(3, n))},
            tolerance=0,
        )
