import naive
import numpy as np
import pytest
from helpers import assert_mean, assert_rate, outcomes, replays, rows, run_cell
from scipy import stats
from sklearn.linear_model import Ridge, lars_path

import mcverify as mc
from mcverify.experiments.noise import Noise


def loss(x, y, coef):
    return np.square(y - x @ coef)


@pytest.mark.parametrize(
    "parameters",
    [{"p": 3, "rho": 0.5}, {"p": 4, "folds": 7, "noise": "laplace", "sigma": 2, "clip": 3}, {"p": 55, "h": 2}],
)
def test_generalization_agrees_with_its_twin(parameters):
    folds, sigma, rho = parameters.get("folds"), parameters.get("sigma", 1), parameters.get("rho", 0)
    n_s = 80 / folds if folds else 30
    c, clip = naive.vc_factor(80 - n_s * bool(folds), parameters.get("h", parameters["p"])), parameters.get("clip", 9)
    noise = stats.laplace(scale=sigma / np.sqrt(2)) if folds else stats.norm()
    variance, tau = noise.moment(4) - sigma**4, noise.expect(lambda e: abs(e) ** 3) ** (2 / 3) / sigma**2
    for replay in replays("generalization", 4, n=80, n_test=30, **parameters):
        scores = []
        for x, y, x_test, y_test in naive.splits(replay.data, folds):
            coef = np.linalg.lstsq(x, y)[0]
            error, losses = coef - replay.data["beta"], (loss(x, y, coef), loss(x_test, y_test, coef))
            risk = sigma**2 + error @ ((1 - rho) * np.eye(error.size) + rho) @ error
            scores.append(
                [*map(np.mean, losses), *(np.minimum(part, clip).mean() for part in losses), risk, error @ error]
            )
        train, test, clipped_train, clipped_test, risk, squares = np.mean(scores, axis=0)
        expected = {
            "train_error": train, "test_error": test, "risk": risk, "squared_l2_error": squares, "vc_limit": c * train,
            "clipped_gap": clipped_test - c * clipped_train, "light_limit": c * train + variance / (n_s * np.sqrt(0.05)),
            "light_repaired_limit": c * train + np.sqrt(variance / (n_s * 0.05)),
            "heavy_limit": c * train + 2 ** (2 / 3) * tau * risk / (0.05 ** (2 / 3) * n_s ** (1 / 3)),
            "bounded_limit": c * clipped_train + clip / n_s * np.log(np.sqrt(40)),
            "bounded_repaired_limit": c * clipped_train + clip * np.sqrt(np.log(20) / (2 * n_s)),
        }  # fmt: skip
        assert {name: replay.outcomes[name] for name in expected} == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("df", [4.5, 300, 1e12, 1e15, 1e300])
def test_students_moments_keep_their_digits_near_the_normal_limit(df):
    noise = Noise(noise="student", df=df)
    assert [noise.moment(2), noise.moment(4)] == pytest.approx([1, 3 + 6 / (df - 4)], rel=1e-12)
    third = stats.t(min(df, 1e7), scale=np.sqrt(1 - 2 / df)).expect(lambda e: abs(e) ** 3)
    assert noise.moment(3) == pytest.approx(third, rel=1e-5)


def test_the_truth_loses_with_a_tiny_probability_that_is_not_rounded_to_0():
    claims = run_cell("generalization", 1, ["truth_is_best"], distance=2).record(None).claims
    assert claims["truth_is_best"].failure[0] == pytest.approx(stats.t(250).sf(np.sqrt(250)), rel=1e-9, abs=0)


def test_the_exact_laws():
    result = mc.run(
        "generalization",
        parameters={"n": 30, "n_test": 12, "p": 4, "rho": 0.6, "sigma": 2, "distance": 1},
        replicates=400_000,
        keep=100_000,
    )
    train, test, risk = (result.replicates()[name].to_numpy() for name in ("train_error", "test_error", "risk"))
    for values, law in [
        (30 * train / 4, stats.chi2(26)),
        (4 / risk, stats.beta(13.5, 2)),
        (12 * test / risk, stats.chi2(12)),
    ]:
        assert stats.kstest(values, law.cdf).pvalue > 1e-3
    found = rows(result)
    trace = np.trace(np.linalg.inv(0.4 * np.eye(4) + 0.6))
    for claim, exact in {"train_mean": 4 * 26 / 30, "test_mean": 4 * 29 / 25, "l2_mean": 4 * trace / 25}.items():
        assert found[claim]["claimed"] == pytest.approx(exact)
        assert abs(found[claim]["estimate"] - exact) < 4.5 * found[claim]["mcse"]
    assert_rate(found["truth_is_best"], stats.t.sf(-np.sqrt(12) / 4, 12))
    assert found["truth_is_best"]["verdict"] == "matches"


@pytest.mark.parametrize(
    ("sigma", "exact", "verdict"), [(0.1, 0.668990, "violated"), (1, 0.846578, "violated"), (5, 1.0, "holds")]
)
def test_the_light_tail_term_depends_on_the_units(sigma, exact, verdict):
    found = rows(
        run_cell(
            "generalization", 10_000, ["light_tail", "light_tail_repaired"], n=10_000, n_test=100, p=2, sigma=sigma
        )
    )
    assert_rate(found["light_tail"], exact)
    assert (found["light_tail"]["verdict"], found["light_tail_repaired"]["verdict"]) == (verdict, "holds")


def test_lemma_one_fails_in_one_dimension():
    row = rows(run_cell("generalization", 100_000, ["vc_bound"], n=1000, n_test=1, p=1))["vc_bound"]
    assert_rate(row, 1 - 0.002718)
    assert row["verdict"] == "violated"


@pytest.mark.parametrize(
    ("parameters", "claim", "verdict"),
    [
        ({"p": 200}, "vc_bound", "vacuous"), ({"h": 5000}, "light_tail", "vacuous"), ({"n": 11}, "test_mean", "vacuous"),
        ({"n": 13}, "test_mean", "undecided"), ({"noise": "student", "df": 4}, "light_tail", "inapplicable"),
        ({"noise": "student", "df": 3}, "heavy_tail", "inapplicable"), ({"folds": 5, "slack": -5}, "cv_bernstein", "vacuous"),
        ({"folds": 250}, "cv_heavy_tail", "vacuous"), ({"folds": 5}, "vc_bound", "inapplicable"),
    ],
)  # fmt: skip
def test_settings_where_a_claim_says_nothing(parameters, claim, verdict):
    result = run_cell("generalization", 50, [claim], ["variance_of_mean", "heavy_limit", "clipped_gap"], **parameters)
    assert rows(result)[claim]["verdict"] == verdict
    assert "nan" not in repr([table.to_pylist() for table in (result.summary, result.outcomes, result.cells)])
    assert not any(result.outcomes["failed"].to_pylist())


def test_folds_are_not_independent():
    result = run_cell("generalization", 60_000, ["independent_folds"], ["test_error", "vc_limit"], n=100, p=2, folds=5)
    kept = mc.run(
        "generalization",
        parameters={"n": 100, "p": 2, "folds": 5},
        claims=["cv_light_tail", "vc_bound"],
        replicates=200_000,
        keep="all",
        seed=2,
    ).replicates()
    assert_mean(
        outcomes(result)["variance_of_mean"], np.var(kept["test_error"].to_numpy() - kept["vc_limit"].to_numpy())
    )
    assert rows(result)["independent_folds"]["verdict"] == "appears_violated"


def test_wald_intervals_lose_coverage_as_the_theory_says():
    found, generator = rows(run_cell("wald", 300_000, n=20, p=10, rho=0.5)), np.random.default_rng(1)
    radii = 1.959964 * np.sqrt(generator.chisquare(10, 10**7) * generator.chisquare(11, 10**7)) / 20
    assert_rate(found["fixed_dimension"], np.mean(2 * stats.norm.cdf(radii) - 1))
    assert_rate(found["t_interval"], 0.95)


def candidates(x, y, lams, penalty, steps):
    if penalty == "ridge":
        path = [Ridge(len(y) * lam, fit_intercept=False).fit(x, y).coef_ for lam in lams]
    else:
        knots, _, coefs = lars_path(x, y, method="lasso", max_iter=2000)
        path = list(np.array([np.interp(-lams, -knots, row) for row in coefs]).T)
    baseline = naive.forward_selection(x, y, steps) if steps else np.linalg.lstsq(x, y)[0]
    return np.array(path + [baseline] * (not steps)), baseline


@pytest.mark.parametrize("penalty", ["lasso", "ridge"])
@pytest.mark.parametrize(
    ("p", "folds", "steps"), [(8, None, None), (8, 3, None), (90, None, 4), (90, 4, 3), (12, 2, 5), (2000, 3, 2)]
)
def test_penalized_agrees_with_its_twin(penalty, p, folds, steps):
    parameters = {"n": 60, "n_test": 40, "p": p, "folds": folds, "penalty": penalty, "lambdas": 12, "sigma": 3}
    parameters |= {"baseline": "forward", "steps": steps} if steps else {}
    n_s = 60 / folds if folds else 40
    c, light = naive.vc_factor(60 - n_s * bool(folds), steps or p), 2 * 81 / (n_s * np.sqrt(0.05))
    for replay in replays("penalized", 3, **parameters):
        data, splits = replay.data, naive.splits(replay.data, folds)
        lams = np.abs(data["y"] @ data["X"]).max() / 60 * np.geomspace(1, 0.001, 12)
        fits = [candidates(x, y, lams, penalty, steps) for x, y, *_ in splits]
        errors = [
            [loss(*split[2:], coef).mean() for coef in path] for split, (path, _) in zip(splits, fits, strict=True)
        ]
        best, terms = np.argmin(np.sum(errors, axis=0)), []
        for (x, y, x_test, y_test), (path, b) in zip(splits, fits, strict=True):
            gap, used = b - path[best], x_test[:, (b != 0) | (np.abs(path[best]) > 1e-12)]
            holder = 4 * np.abs((y_test - x_test @ b) @ x_test).max() * np.abs(b).sum() / len(y_test)
            slack = c * loss(x, y, b).mean() - loss(x_test, y_test, b).mean()
            curvatures = [
                np.linalg.eigvalsh(z.T @ z / len(z))[0] if z.shape[1] <= len(z) else 0 for z in (x_test, used)
            ]
            terms.append(
                [np.square(x_test @ gap).mean(), gap @ gap, holder, slack, np.abs(path[best]).sum(), *curvatures]
            )
        prediction, squares, holder, slack, norm = np.mean(terms, axis=0)[:5]
        numerator = np.sqrt(slack + holder + light) if folds else np.sqrt([abs(slack), holder, light]).sum()
        limits = [numerator / np.sqrt(rho) if rho else np.inf for rho in np.min(terms, axis=0)[5:]]
        path, baseline = candidates(data["X"], data["y"], lams, penalty, steps)
        fitted = [
            1 - loss(data[x], data[y], path[best]).sum() / np.square(data[y]).sum()
            for x, y in (("X", "y"), ("X_test", "y_test"))
        ]
        expected = {
            "lam": [*lams, 0][best], "coef_2": path[best][1], "baseline_coef_6": baseline[5], "gr2": np.prod(fitted),
            "baseline_test_error": loss(data["X_test"], data["y_test"], baseline).mean(), "at_grid_edge": best == 11,
            "path_distance": np.linalg.norm(path - data["beta"], axis=1).min(), "prediction_gap": prediction,
            "coefficient_gap": np.sqrt(squares), "holder_term": holder, "prediction_limit": slack + holder + light,
            "l1_norm": norm, "coefficient_limit": limits[0], "restricted_limit": limits[1],
        }  # fmt: skip
        assert {name: replay.outcomes[name] for name in expected} == pytest.approx(
            {k: float(v) for k, v in expected.items()}, rel=1e-6, abs=1e-7
        )


def test_the_papers_setting():
    result = run_cell("penalized", 300)
    found = outcomes(result)
    assert found["gr2"]["mean"] == pytest.approx(0.9988, abs=2e-4)
    assert found["baseline_gr2"]["mean"] == pytest.approx(0.997, abs=6e-4)
    assert found["at_grid_edge"]["mean"] == pytest.approx(0.45, abs=0.13)
    assert [row["verdict"] for row in rows(result).values()] == ["holds"] * 3 + ["vacuous"] * 2 + ["inapplicable"]
