import numpy as np
import pytest
from scipy import stats

import mcverify as mc
from mcverify.kernels.random.batched import BatchRng, RowByRow

B = 4000
GROUP = np.arange(B) % 2  # even and odd replicates have different parameters
NAMES = {
    "a": mc.each(0.3 + 0.4 * GROUP),
    "n": mc.each(5 + 20 * GROUP),
    "p": mc.each(np.array([[0.2, 0.3, 0.5], [0.7, 0.1, 0.2]])[GROUP]),
    "counts": mc.each(np.array([[2, 3, 5], [7, 1, 2]])[GROUP]),
    "cov": mc.each(np.array([np.eye(3), np.eye(3) + 5])[GROUP]),
    "table": mc.each(np.arange(12).reshape(2, 2, 3)[GROUP]),
    "row": np.array([1.0, 2.0, 4.0]),
    "shared": np.arange(6).reshape(2, 3),
    "np": np,
    "mc": mc,
}
CALLS = """
random(); normal(size=(2, 3)); normal(row); normal(a, row); normal(p, a, (2, 3)); uniform(a, 2, 2); gamma(p); beta(a, row); standard_t(9 + row)
lognormal(a, size=2); wald(a, 3); triangular(0, a, 1); integers(n, size=2); integers(3); binomial(n, p); poisson(table); geometric(a)
hypergeometric(n, 9, 4); standard_normal(out=mc.each(np.empty((4000, 2)))); multivariate_normal(row, np.eye(3), 2); multivariate_normal(p, np.eye(3))
multivariate_normal(row, cov); multivariate_normal(p, cov, (2, 2)); dirichlet(row); dirichlet(p, 2); multinomial(n, [0.5, 0.5]); multinomial(9, p, 2)
multinomial([3, 30], p); multivariate_hypergeometric(counts, 4, 2); choice(5); choice(row, 2); choice(p); choice(p, (2, 2)); choice(3, p=p)
choice(row, 2, False, p); choice(p, 2, False); choice(table, 4, axis=1); choice(table, (2, 4)); choice(shared, 4, axis=1); choice(shared)
permutation(3); permutation(row); permutation(table, axis=1); permutation(shared, 1); permuted(table); permuted(table, axis=0); permuted(shared, axis=1)
"""


@pytest.mark.parametrize("call", [call.strip() for line in CALLS.strip().splitlines() for call in line.split(";")])
def test_each_row_has_the_law_that_numpy_gives_one_replicate(call):
    generator = np.random.default_rng(1)
    ours, numpys = (
        eval(f"rng.{call}", NAMES | {"rng": rng}) for rng in (BatchRng(B, 1), RowByRow(lambda *_: generator, B))
    )
    assert (ours.shape, ours.dtype) == (numpys.shape, numpys.dtype)
    weights = np.sqrt(np.arange(2, 2 + ours[0].size))
    for group in (0, 1):
        samples = [(values[group::2].reshape(B // 2, -1) @ weights).round(9) for values in (ours, numpys)]
        assert stats.ks_2samp(*samples, method="asymp").pvalue > 1e-4


def test_a_shuffle_keeps_each_row_to_itself():
    rng, values = BatchRng(B), np.arange(3 * B).reshape(B, 3)
    rng.shuffle(mc.each(values))
    np.testing.assert_array_equal(np.sort(values), np.arange(3 * B).reshape(B, 3))
    assert stats.chisquare(np.unique(values % 3, axis=0, return_counts=True)[1], [B / 6] * 6).pvalue > 1e-3
    with pytest.raises(TypeError, match=r"mc\.each"):
        rng.shuffle(values[:3])


def test_a_mark_on_a_shared_argument_is_refused():
    with pytest.raises(ValueError, match="needs no mark"):
        BatchRng(4).normal(mc.each([1, 2, 3]))
