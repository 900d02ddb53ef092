import numpy as np
import pytest
from twins import check, compare

CASES = [
    "np.sort(x), np.sort(X, axis=0), np.sort(I), np.sort(b), np.sort(T, axis=None), (y.sort(), y)[1]",
    "np.argsort(x, kind='stable'), X.argsort(axis=0, kind='stable'), np.argsort(i, stable=True)",
    "np.partition(x, k)[k], y[np.argpartition(y, k)[k]], u.argpartition(k)[k]",
    "np.searchsorted(np.sort(x), y), np.sort(i).searchsorted(s, side='right'), np.isin(i, j), np.isin(x, w, invert=True)",
    "np.interp(x, np.sort(u), y), np.interp(s, np.sort(u), y, left=0, right=1)",
    "np.unique(x), np.unique(i, return_index=True, return_inverse=True, return_counts=True)",
    "stats.rankdata(x), stats.rankdata(X, axis=1), stats.rankdata(i, 'min'), stats.rankdata(i, method='dense'), stats.rankdata(i, 'ordinal'), stats.rankdata(u, 'max')",
    "np.median(x), np.median(X, axis=0), np.median(I, 1, keepdims=True), np.nanmedian(x)",
    "np.quantile(x, q), np.quantile(X, [0.1, q], axis=0), np.percentile(i, (5, 50)), np.nanquantile(x, q), np.nanpercentile(x, 30)",
    "np.quantile(u, s)",
    "np.bincount(j), np.bincount(j, weights=w, minlength=6) * 1.0, np.bincount(b), np.histogram(u, 5), np.histogram(x, [-1, 0, 2], density=True), np.histogram(x, 4, (-2, 2))",
    "np.bincount(i), np.histogram(x, k)",
    "np.digitize(x, [-1, 0, 2]), np.digitize(i, [2.0, 0.0], right=True), np.setdiff1d(i, j), np.intersect1d(i, j), np.union1d(x, j)",
    "np.isclose(x, y, atol=q), np.allclose(x, x), np.array_equal(x, x), np.array_equal(i, j), np.nan_to_num(x), np.nan_to_num(X, nan=1, posinf=9.0)",
]
METHODS = "lower higher nearest inverted_cdf closest_observation midpoint averaged_inverted_cdf interpolated_inverted_cdf hazen weibull median_unbiased normal_unbiased"
CASES.append(", ".join(f"np.quantile(u, q, method='{method}')" for method in METHODS.split()))


@pytest.mark.parametrize("expression", CASES)
def test_as_numpy(expression):
    check(expression, tolerance=1e-15)


def test_sorting_at_every_length():
    rng = np.random.default_rng(0)
    for n in [*range(300), 1000, 4097, 20_000, 300_001]:
        close = 1 + rng.integers(50, size=n) * 2.0**-52
        for x in (
            rng.normal(size=n),
            rng.choice([-0.0, 0.0, 1e-320, np.nan, np.inf, -np.inf, 1.0], size=n),
            np.where(rng.random(n) < 0.1, -1e300, close),
        ):
            compare("np.sort(x), np.argsort(x, kind='stable')", {"x": x}, tolerance=0)
        for i in (rng.integers(-(2**63), 2**63 - 1, size=n), rng.integers(-5, 5, size=n)):
            compare("np.sort(i), np.argsort(i, kind='stable')", {"i": i}, tolerance=0)


def test_selection_in_long_arrays():
    rng = np.random.default_rng(1)
    for n in (400, 801, 1000, 5000, 70_000):
        plain = rng.normal(size=n)
        gappy = np.where(rng.random(n) < 0.4, np.nan, plain)
        for x in (plain, np.sort(plain), np.round(plain), gappy, np.resize(plain[: n // 64], n), np.zeros(n)):
            for q in (0.0, 0.01, rng.random(), 0.5, 1.0):
                inputs = {"x": x, "q": q, "k": int(q * (n - 1))}
                compare(
                    "np.nanmedian(x), np.nanquantile(x, [q, 0.9]), np.partition(x, k)[k], np.sort(np.partition(x, k)[:k]), np.sort(np.partition(x, k))",
                    inputs,
                    tolerance=0,
                )
