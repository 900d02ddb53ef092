import naive
import numpy as np
import pytest
from helpers import assert_mean, assert_rate, assert_same_bits, outcomes, replays, rows, run_cell
from scipy import integrate, stats
from sklearn.linear_model import Lasso

import mcverify as mc
from mcverify.experiments.lasso import error_bounds
from mcverify.kernels.regression import restricted_eigenvalue
from mcverify.kernels.regression.lasso import noisy_fits

CHEAP = ["optimality", "noise_event", "cone", "basic_inequality", "support_recovery"]
SMALL = {"n": 40, "p": 60}


def fit(x, y, lam):
    return Lasso(lam, fit_intercept=False, tol=1e-14, max_iter=10**6).fit(x, y).coef_


@pytest.mark.parametrize(
    "parameters",
    [
        {"lam_factor": 0.4},
        {"design": "ar1", "noise": "laplace", "beta": [0, 1, 0, -0.1], "sigma": 2},
        {"design": "equicorrelated", "rho": 0.9, "lam": 0.02},
    ],
)
def test_agrees_with_its_twin(parameters):
    for replay in replays("lasso", 8, claims=CHEAP, outcomes=["l2_error", "support_size"], **SMALL, **parameters):
        x, beta, lam = replay.data["X"], replay.data["beta"], replay.parameters["lam"]
        coef, noise_level = fit(x, replay.data["y"], lam), np.abs(replay.data["noise"] @ x).max() / 40
        error = coef - beta
        expected = {
            "l2_error": np.linalg.norm(error), "prediction_error": np.square(x @ error).mean(), "noise_level": noise_level,
            "support_size": np.count_nonzero(coef), "support_recovered": float(np.array_equal(coef != 0, beta != 0)),
            "small_noise": float(lam >= 2 * noise_level), "off_support_error": np.abs(error[beta == 0]).sum(),
            "cone_bound": 3 * np.abs(error[beta != 0]).sum(), "basic_bound": 3 * lam * np.abs(error[beta != 0]).sum(),
            "kkt_residual": 0,
        }  # fmt: skip
        assert replay.outcomes == pytest.approx(expected, abs=1e-6)
        assert np.square(x).sum(axis=0) == pytest.approx(np.full(60, 40))


@pytest.mark.parametrize(
    "parameters",
    [
        {"n": 61, "p": 150, "lam_factor": 0.5},
        {"n": 3000, "p": 40, "lam_factor": 0.45, "noise": "student", "signal": 0.03},
        {
            "n": 30,
            "p": 50,
            "lam_factor": 0.6,
            "design": "equicorrelated",
            "rho": 0.999,
            "sigma": 1e-20,
            "signal": 1e-20,
        },
        {"n": 400, "p": 900, "s": 0, "lam_factor": 0.4},
        {"n": 10, "p": 100, "lam_factor": 0.45},  # λ is approached in steps, and columns join on the way
    ],
)
def test_rough_products_change_no_value(parameters, monkeypatch):
    """Among so many replicates, some columns lie within the margin of λ, and some all but tie for the noise level."""

    def simulated():
        names, count = list(error_bounds.lasso.outcomes), 200_000 // parameters["p"]
        return mc.run(
            "lasso", parameters=parameters, claims=[], outcomes=names, replicates=count, keep="all"
        ).replicates()

    screened = simulated()
    monkeypatch.setattr(noisy_fits, "_MOST_ROWS", 0)
    plain, sigma = simulated(), parameters.get("sigma", 1)
    assert screened["support_size"] == plain["support_size"]
    assert screened["noise_level"] != plain["noise_level"]  # by rounding: the two ways were both taken
    for name in ("noise_level", "l2_error", "off_support_error", "cone_bound"):
        np.testing.assert_allclose(screened[name], plain[name], rtol=1e-10, atol=1e-10 * sigma)
    assert np.max(screened["kkt_residual"]) < 1e-8 * sigma


@pytest.mark.parametrize(("design", "expected"), [("ar1", [0.6, 0.36]), ("equicorrelated", [0.6, 0.6])])
def test_designs_have_their_correlation(design, expected):
    x = replays("lasso", 1, claims=["optimality"], n=100_000, p=3, design=design, rho=0.6)[0].data["X"]
    assert np.corrcoef(x.T)[0, 1:] == pytest.approx(expected, abs=0.012)


def test_an_orthogonal_design_gives_soft_thresholding():
    result = run_cell("lasso", 200_000, None, ["l2_error"], design="orthogonal", n=50, p=20, signal=0.5, lam=0.3)
    sd = 50**-0.5

    def risk(beta):
        return integrate.quad(
            lambda z: (np.sign(z) * max(abs(z) - 0.3, 0) - beta) ** 2 * stats.norm.pdf(z, beta, sd),
            -2,
            2,
            points=[-0.3, 0.3],
        )[0]

    assert_mean(outcomes(result)["prediction_error"], 3 * risk(0.5) + 17 * risk(0))
    assert_rate(
        rows(result)["support_recovery"], stats.norm.sf(0.3, 0.5, sd) ** 3 * (1 - 2 * stats.norm.sf(0.3 / sd)) ** 17
    )
    assert result.cells["kappa_lower"][0].as_py() == pytest.approx(1)
    assert rows(result)["l2_bound"]["verdict"] == "inapplicable"


def test_the_default_cell():
    result = run_cell("lasso", 20_000)
    cell, found = result.cells.to_pylist()[0], rows(result)
    assert cell["lam"] == pytest.approx(2 * np.sqrt(2 * np.log(20_000) / 200))
    assert 0.02 < cell["kappa_lower"] < cell["kappa_upper"] < 3 * cell["kappa_lower"]
    assert found["l2_bound"]["bound"] == pytest.approx(3 * cell["lam"] * np.sqrt(3) / cell["kappa_lower"])
    assert found["compatibility_bound"]["bound"] == pytest.approx(27 * cell["lam"] ** 2 / cell["compatibility_lower"])
    assert found["cone"]["replicates"] == round(20_000 * found["noise_event"]["estimate"])
    assert {row["verdict"] for row in found.values()} == {"holds"}


@pytest.mark.parametrize(("lam", "limit"), [(0.5, 0.096214), (1, 0.104746), (1.5, 0.117992)])
def test_bayati_and_montanari(lam, limit):
    n, p, errors = 800, 1250, []
    for seed in range(4):
        beta = np.resize([1.0, -1.0], 160) / np.sqrt(n)
        parameters = {"n": n, "p": p, "beta": beta, "sigma": np.sqrt(0.2), "lam": lam / np.sqrt(n)}
        result = mc.run("lasso", parameters=parameters, claims=[], outcomes=["l2_error"], replicates=40, seed=seed)
        errors += result.replicates()["l2_error"].to_pylist()
    assert np.square(errors).mean() * n / p == pytest.approx(limit, rel=0.02)


def test_a_solve_that_cannot_converge_violates_optimality_and_is_counted():
    found = rows(run_cell("lasso", 20, CHEAP, lam=1e-14, **SMALL))
    assert (found["optimality"]["verdict"], found["optimality"]["estimate"]) == ("violated", 0)
    assert (found["support_recovery"]["verdict"], found["support_recovery"]["failed"]) == ("undecided", 20)


def test_the_event_counts_a_tie_as_its_claim_does():
    """X'e/n is 0.1 times the mean of 30 signs, and λ/2 is one of its values."""
    result = run_cell(
        "lasso", 100_000, ["noise_event"], ["small_noise"], design=np.ones((30, 1)), noise="rademacher", sigma=0.1, lam=0.12
    )  # fmt: skip
    assert_rate(rows(result)["noise_event"], 1 - 2 * stats.binom(30, 0.5).sf(24))
    assert outcomes(result)["small_noise"]["mean"] == pytest.approx(rows(result)["noise_event"]["estimate"], abs=1e-12)


def test_heavy_tails_are_outside_the_assumptions():
    result = mc.run(
        "lasso", parameters=SMALL, grid={"noise": ["rademacher", "student"]}, claims=["noise_event"], replicates=2000
    )
    assert result.summary["verdict"].to_pylist() == ["holds", "inapplicable"]


def test_kappa_is_computed_once_and_only_when_needed(monkeypatch):
    calls, bracket = [], restricted_eigenvalue.bracket
    monkeypatch.setattr(restricted_eigenvalue, "bracket", Counting(bracket, calls))
    keys = {"parameters": {"n": 77, "p": 20}, "grid": {"sigma": [1, 2], "signal": [1, 3]}, "out": "run"}
    assert "kappa_lower" not in mc.run("lasso", claims=CHEAP, replicates=10, **keys).cells.column_names
    assert not calls
    first = mc.run("lasso", replicates=10, **keys)
    error_bounds._bracket.cache_clear()
    assert mc.run("lasso", replicates=20, **keys).cells["kappa_lower"] == first.cells["kappa_lower"]
    assert len(calls) == 1


class Counting:
    def __init__(self, function, calls):
        self.__wrapped__, self.calls = function, calls

    def __call__(self, *arguments):
        self.calls.append(arguments)
        return self.__wrapped__(*arguments)


@pytest.mark.parametrize("experiment", ["lasso", "lasso_inference"])
def test_bits_survive_extension_in_the_middle_of_a_block(experiment):
    keys = {"parameters": SMALL | {"lam_factor": 0.5}, "claims": CHEAP if experiment == "lasso" else None}
    mc.run(experiment, replicates=77, out="run", threads=3, **keys)
    assert_same_bits(
        mc.run(experiment, replicates=700, out="run", threads=2, **keys),
        mc.run(experiment, replicates=700, threads=1, **keys),
    )


def test_inference_agrees_with_its_twin():
    parameters = {"n": 40, "p": 12, "design": "ar1", "signal": 0.4, "lam": 0.25, "sigma": 0.8}
    for replay in replays("lasso_inference", 25, **parameters):
        x, y, beta, found = replay.data["X"], replay.data["y"], replay.data["beta"], replay.outcomes
        coef = fit(x, y, 0.25)
        chosen, signs = np.flatnonzero(coef), np.sign(coef[coef != 0])
        contrasts = np.linalg.pinv(x[:, chosen])
        sd = 0.8 * np.linalg.norm(contrasts[0])
        estimate, target = contrasts[0] @ y / sd, contrasts[0] @ x @ beta / sd
        # The selection event as a polyhedron A y ≤ b, along the contrast.
        a, b = -signs[:, None] * contrasts, -40 * 0.25 * signs * (contrasts @ contrasts.T @ signs)
        slopes = a @ contrasts[0] * 0.64 / sd
        limits = estimate + (b - a @ y) / slopes
        chance = naive.survival(
            estimate, target, limits[slopes < 0].max(initial=-np.inf), limits[slopes > 0].min(initial=np.inf)
        )
        assert (found["target"], found["naive_error"]) == pytest.approx((chosen[0], abs(estimate - target)))
        assert found["polyhedral_pivot"] == pytest.approx(abs(2 * chance - 1), abs=1e-7)
        chosen = np.flatnonzero(fit(x[:20], y[:20], 0.25 * np.sqrt(2)))
        assert found["split_selected"] == (chosen.size > 0)
        if chosen.size:
            contrast = np.linalg.pinv(x[20:, chosen])[0]
            errors = np.abs(contrast @ y[20:] - [contrast @ x[20:] @ beta, beta[chosen[0]]]) / (
                0.8 * np.linalg.norm(contrast)
            )
            assert [found["split_error"], found["split_full_error"]] == pytest.approx(errors)


@pytest.mark.parametrize(("signal", "fallacy"), [(0.05, "naive"), (0.25, "split_full")])
def test_valid_intervals_cover_where_the_fallacies_do_not(signal, fallacy):
    result = run_cell("lasso_inference", 300_000, n=60, p=20, design="ar1", signal=signal, lam_factor=0.9)
    found = rows(result)
    for claim in ("split", "polyhedral"):
        assert_rate(found[claim], 0.95)
        assert 0 < found[claim]["replicates"] < 300_000
    assert found[fallacy]["verdict"] == "violated"
    assert set(result.replicates()["status"].to_pylist()) == {"ok"}
