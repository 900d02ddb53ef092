import numba
import numpy as np
import pytest

from mcverify.kernels.numerics import rough_products


@numba.njit
def multiply(vectors, rounded, panels, out, units):
    for row in range(len(vectors)):
        units[row] = rough_products.round_vector(vectors[row], rounded[row])
    rough_products.multiply(rounded, panels, out)


@pytest.mark.parametrize(("n", "p"), [(1, 1), (2, 16), (7, 33), (180, 70), (9999, 5)])
def test_the_error_is_within_its_bound(n, p):
    generator = np.random.default_rng(n)
    matrix, vectors = generator.standard_t(2, (n, p)), generator.normal(size=(8, n))
    longest = matrix[:, np.linalg.norm(matrix, axis=0).argmax()]
    # The largest sums, one entry that has the whole norm, nothing at all, and errors of rounding that all add up.
    aligned = np.sign(longest) * 1e-30
    vectors[:5] = longest, -longest, np.eye(1, n)[0], np.zeros(n), aligned
    panels, unit = rough_products.pack(matrix)
    out, units = np.empty((8, len(panels) * rough_products.PANEL), np.int32), np.empty(8)
    multiply(vectors, np.zeros((8, n + n % 2), np.int16), panels, out, units)
    errors = np.abs(out[:, :p] * unit * units[:, None] - vectors @ matrix).max(axis=1)
    assert (
        errors <= rough_products.relative_error(n) * np.linalg.norm(longest) * np.linalg.norm(vectors, axis=1)
    ).all()
    assert not out[:, p:].any()
