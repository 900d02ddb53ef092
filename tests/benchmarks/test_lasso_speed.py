import numpy as np
import pytest
from scipy.special import ndtr
from sklearn.linear_model import Lasso

import mcverify as mc

CASES = {
    "(180, 450), s = 3": {"n": 180, "p": 450},
    "(400, 1500), s = 8": {"n": 400, "p": 1500, "s": 8},
    "(240, 600), s = 6, λ/4": {"n": 240, "p": 600, "s": 6, "lam_factor": 0.5},
    "(200, 500), s = 5": {"s": 5},
    "(200, 500), s = 5, AR(0.5), λ/4": {"s": 5, "design": "ar1", "lam_factor": 0.5},
    "(496, 2000), s = 10": {"n": 496, "p": 2000, "s": 10},
    "(120, 90), s = 4": {"n": 120, "p": 90, "s": 4},
    "(300, 800), s = 8, equicorrelated": {"n": 300, "p": 800, "s": 8, "design": "equicorrelated"},
    "(200, 500), dense": {"s": 5, "lam_factor": 0.03},
    "(200, 500), saturated": {"s": 5, "lam_factor": 0.001},
    "(200, 20000), s = 5": {"p": 20_000, "s": 5},
}
CLAIMS = ["optimality", "noise_event", "support_recovery"]


def problem(parameters):
    replay = mc.replay(mc.run("lasso", parameters=parameters, claims=[], outcomes=["l2_error"], replicates=1))
    return np.asfortranarray(replay.data["X"]), replay.data["beta"], replay.parameters["lam"]


def spams_solver(x, lam):
    """Its homotopy is exact. The Gram matrix is formed once, outside the timing."""
    spams, gram = pytest.importorskip("spams"), np.asfortranarray(x.T @ x)
    return lambda y: spams.lasso(y.T, Q=gram, q=(y @ x).T, lambda1=len(x) * lam, mode=2, numThreads=1)


def spams_batches(x, beta, lam):
    solve, generator, mean = spams_solver(x, lam), np.random.Generator(np.random.SFC64(1)), x @ beta

    def run(count):
        for done in range(0, count, 2000):
            coef = solve(mean + generator.standard_normal((min(2000, count - done), len(x))))
            np.sqrt(coef.power(2).sum(axis=0).A1 - 2 * (coef.T @ beta) + beta @ beta)

    return run


def sklearn_loop(x, beta, lam):
    model = Lasso(alpha=lam, fit_intercept=False, tol=1e-8, max_iter=100_000, copy_X=False)
    generator, mean = np.random.default_rng(1), x @ beta
    return lambda count: [
        np.linalg.norm(model.fit(x, mean + generator.standard_normal(len(x)), check_input=False).coef_ - beta)
        for _ in range(count)
    ]


@pytest.mark.parametrize("side", ["mcverify", "SPAMS", "scikit-learn"])
@pytest.mark.parametrize("case", CASES)
def test_lasso(race, case, side):
    keys = {"parameters": CASES[case], "claims": CLAIMS, "outcomes": ["l2_error"], "threads": 1}
    if side == "mcverify":
        race(f"lasso {case}", side, lambda count: mc.run("lasso", replicates=count, **keys))
    else:
        peer = (spams_batches if side == "SPAMS" else sklearn_loop)(*problem(CASES[case]))
        race(f"lasso {case}", side, peer, seconds=0.6, rounds=3)


def spams_polyhedral(x, beta, lam):
    """Replicates that select the same set share one inverse."""
    solve, generator, mean = spams_solver(x, lam), np.random.Generator(np.random.SFC64(1)), x @ beta

    def run(count):
        for done in range(0, count, 2000):
            noise = generator.standard_normal((min(2000, count - done), len(x)))
            coef, groups = solve(mean + noise), {}
            for i in range(len(noise)):
                groups.setdefault(coef.indices[coef.indptr[i] : coef.indptr[i + 1]].tobytes(), []).append(i)
            for key, members in groups.items():
                chosen = np.frombuffer(key, coef.indices.dtype)
                column = np.linalg.inv(x[:, chosen].T @ x[:, chosen])[0]
                error = noise[members] @ (x[:, chosen] @ column) / np.sqrt(column[0])
                moves = -coef[:, members][chosen].toarray().T * np.sqrt(column[0]) / column
                low, high = (np.where(moves < 0, moves, -np.inf).max(1), np.where(moves > 0, moves, np.inf).min(1))
                np.mean((ndtr(error) - ndtr(error + low)) / (ndtr(error + high) - ndtr(error + low)) < 0.975)

    return run


@pytest.mark.parametrize("side", ["mcverify", "SPAMS and NumPy"])
def test_polyhedral(race, side):
    def ours(count):
        mc.run("lasso_inference", claims=["naive", "polyhedral"], replicates=count, threads=1)

    race("lasso_inference", side, ours if side == "mcverify" else spams_polyhedral(*problem({})))
