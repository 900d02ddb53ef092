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
