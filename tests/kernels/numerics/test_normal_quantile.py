import numba
import numpy as np
import pytest
from scipy.special import erfc, log_ndtr

from mcverify.kernels.numerics.normal_quantile import quantile, quantile_table


@numba.njit
def quantiles(table, depths):
    for i in range(depths.size):
        depths[i] = quantile(table, depths[i])
    return depths


@pytest.mark.parametrize("of_size", [False, True])
def test_it_inverts_the_law_far_into_both_tails(of_size):
    x = np.linspace(1e-4 if of_size else -12, 10.5, 100_001)
    depths = -np.log1p(-erfc(x / np.sqrt(2))) if of_size else -log_ndtr(x)
    np.testing.assert_allclose(quantiles(quantile_table(of_size), depths), x, rtol=0, atol=1e-12)
