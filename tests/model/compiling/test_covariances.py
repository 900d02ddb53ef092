import numpy as np
import pytest

import mcverify as mc
from mcverify.kernels.random.generator.emitter import Emitter


def shared(rng, d: int = 4, rho: float = 0.5) -> float:
    cov = rho + (1 - rho) * np.eye(d)
    first = rng.multivariate_normal(np.zeros(d), cov)
    return rng.multivariate_normal(cov=2 * cov, size=3, mean=first, method="cholesky")[2, 1]


def changed(rng, d: int = 4, rho: float = 0.5) -> float:
    cov, total = rho + (1 - rho) * np.eye(d), 0.0
    for _ in range(2):
        total += rng.multivariate_normal(np.zeros(d), cov)[1]
        cov[1, 1] += total**2
    return total


@pytest.mark.parametrize("function", [shared, changed])
def test_a_covariance_is_factored_beforehand_only_if_it_is_constant(function, monkeypatch, tmp_path):
    factored, factor = [], Emitter._factor
    monkeypatch.setattr(Emitter, "_factor", lambda *arguments: factored.append(1) or factor(*arguments))
    monkeypatch.setattr("mcverify.kernels.compiler.code_store.folder", lambda: tmp_path)
    study = {"grid": {"rho": [0.5, 1.0]}, "replicates": 50, "keep": "all", "threads": 1}
    compiled, plain = (mc.run(mc.experiment(function, compile=mode), **study).replicates() for mode in (True, False))
    np.testing.assert_allclose(compiled["value"], plain["value"], rtol=1e-10)
    assert bool(factored) == (function is changed)


def test_a_covariance_that_is_not_one_fails_the_replicates():
    with pytest.raises(mc.InputError, match="positive semidefinite"):
        mc.run(mc.experiment(shared), parameters={"rho": -0.9}, replicates=200, threads=1)
