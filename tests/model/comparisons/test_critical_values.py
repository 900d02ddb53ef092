import mpmath
import numpy as np
import pytest
from scipy import stats

from mcverify.model.comparisons.critical_values import critical_values


@pytest.mark.parametrize("level", [0.1, 0.8, 0.95, 0.999, 1 - 1e-9])
def test_they_are_students_quantiles(level):
    df = np.append(np.exp(np.random.default_rng(1).uniform(-1, 20, 2000)), [4, 8, 16, np.inf])
    found = critical_values(level, df)
    np.testing.assert_allclose(found, stats.t.isf((1 - level) / 2, df), rtol=1e-10)
    assert found[:50].tolist() == [critical_values(level, df[i : i + 1])[0] for i in range(50)]
    with mpmath.workdps(30):
        t = mpmath.mpf(critical_values(level, np.array([23.7]))[0])
        tails = mpmath.betainc(23.7 / 2, 0.5, 0, 23.7 / (23.7 + t**2), regularized=True)
    assert float(tails) == pytest.approx(1 - level, rel=1e-9, abs=0)
