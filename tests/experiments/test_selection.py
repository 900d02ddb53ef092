import naive
import numpy as np
import pytest
from helpers import assert_mean, assert_rate, outcomes, replays, rows, run_cell
from scipy import integrate, special, stats

import mcverify as mc
from mcverify.experiments.selection.winner_intervals import sidak_value
from mcverify.experiments.selection.winners_law import exact_coverage

Z = stats.norm.isf(0.025)


def test_the_exact_values():
    found = rows(run_cell("selection", 4_000_000))
    for claim, row in found.items():
        assert_rate(row, {"naive": 0.5987369, "naive_exact": 0.5987369, "bonferroni": 0.9511101}.get(claim, 0.95))
    assert found["bonferroni"]["bound"] == pytest.approx(2.8070338)
    assert found["sidak"]["bound"] == pytest.approx(2.7996252)
    assert found["naive"]["quantile"] == pytest.approx(2.7996252, rel=2e-3)
    assert found["naive"]["verdict"] == "violated"
    assert {found[claim]["verdict"] for claim in ("fixed", "naive_exact", "fresh_copy", "split", "conditional")} == {
        "matches"
    }


@pytest.mark.parametrize(
    ("theta", "m", "exact"),
    [((0.0,), 2, 0.9025), ((3.0,), 10, 0.8728714), ((1e-9,), 10, 0.5987369), ((40.0,), 5, 0.95), ((2.0,), 1, 0.95)],
)
def test_the_integral(theta, m, exact):
    assert exact_coverage(theta, m, Z) == pytest.approx(exact, abs=1e-7)


@pytest.mark.parametrize("alpha", [0.05, 1e-9, 1e-15])
@pytest.mark.parametrize(("theta", "m"), [([3], 10), ([6], 10**6), ([6], 2 * 10**9), (np.linspace(0.1, 3, 70), 71)])
def test_the_integral_keeps_its_digits_at_any_level(theta, m, alpha):
    means, counts = np.append(theta, 0), np.append(np.ones(len(theta)), m - len(theta))
    radius = stats.norm.isf(alpha / 2)

    def density_of_a_miss(u):
        logs = np.log1p(-special.ndtr(means - u) - special.ndtr(-means - u))
        errors = np.abs([u - means, u + means])
        return counts @ (np.exp(counts @ logs - logs - errors**2 / 2) * (errors > radius)).sum(axis=0)

    jumps = np.abs([*(means + radius), *(means - radius)])
    exact = integrate.quad(density_of_a_miss, 0, 20, points=jumps, epsabs=0, limit=999)[0] / np.sqrt(2 * np.pi)
    claims = run_cell("selection", 1, ["naive_exact"], theta=theta, m=m, alpha=alpha).record(None).claims
    assert claims["naive_exact"].failure[0] == pytest.approx(exact, rel=1e-7, abs=0)


@pytest.mark.parametrize(
    "parameters",
    [
        {"theta": [1, -2, 0.5], "m": 7},
        {"theta": 0.7, "m": 3},
        {"theta": np.linspace(-2, 2, 60), "m": 100},
        {"theta": np.linspace(-2, 1, 400), "m": 500},
        {"theta": [-0.5] * 40 + [1] * 30, "m": 71},
        {"theta": [6], "m": 2 * 10**9},
    ],
)
def test_exact_claims_away_from_the_null(parameters):
    for row in rows(
        run_cell("selection", 1_000_000, ["naive_exact", "conditional", "split", "fresh_copy", "fixed"], **parameters)
    ).values():
        assert_rate(row, row["claimed"])


def test_correlation_and_the_one_sided_rule():
    result = run_cell("selection", 2_000_000, rho=0.5, rule="max", m=4)
    found = rows(result)
    for claim in ("fixed", "fresh_copy", "split"):
        assert_rate(found[claim], 0.95)
    assert {found[claim]["verdict"] for claim in ("conditional", "hybrid", "naive_exact")} == {"inapplicable"}
    expected_maximum = integrate.quad(lambda x: 4 * x * stats.norm.pdf(x) * stats.norm.cdf(x) ** 3, -9, 9)[0]
    assert_mean(outcomes(result)["bias"], np.sqrt(0.5) * expected_maximum)


SETTINGS = [
    {"m": 1},
    {"m": 9},
    {"m": 5, "theta": [2, -3]},
    {"m": 6, "rule": "max", "rho": 0.4, "share": 0.3},
    {"m": 70, "theta": [0.5] * 30 + [0, 1] + [-0.5] * 30, "rho": 0.5},
    {"m": 150, "theta": np.sin(np.arange(140.0)), "rho": 0.2},
    {"m": 150, "theta": np.cos(np.arange(150.0)) - 1, "rule": "max"},
]


@pytest.mark.parametrize("parameters", SETTINGS[1:])
def test_has_the_law_of_drawing_every_coordinate(parameters):
    count, m, rho = 40_000, parameters["m"], parameters.get("rho", 0)
    names = ["winner", "bias", "fixed_error"]
    ours = mc.run(
        "selection", parameters=parameters, claims=[], outcomes=names, replicates=count, keep="all"
    ).replicates()
    generator, theta = np.random.default_rng(1), np.zeros(m)
    theta[: len(parameters.get("theta", []))] = parameters.get("theta", [])
    noise = np.sqrt(1 - rho) * generator.normal(size=(count, m)) + np.sqrt(rho) * generator.normal(size=(count, 1))
    winner = (theta + noise if "rule" in parameters else np.abs(theta + noise)).argmax(axis=1)
    bias, fixed = noise[np.arange(count), winner], np.abs(noise[:, 0])
    found = {name: ours[name].to_numpy() for name in names}
    for mine, literal in [
        (found["winner"], winner),
        (found["bias"], bias),
        (found["bias"] + theta[found["winner"].astype(int)], bias + theta[winner]),
        (np.abs(found["bias"]) - found["fixed_error"], np.abs(bias) - fixed),
    ]:
        assert stats.ks_2samp(mine, literal, method="asymp").pvalue > 1e-4


@pytest.mark.parametrize("rule", ["abs", "max"])
def test_a_replay_fills_in_independent_normals(rule):
    theta = np.linspace(-1, 2, 20_000)
    (replay,) = replays("selection", 1, ["winner"], [], m=200_000, theta=theta, rule=rule)
    noise = replay.data["z"] - replay.data["theta"]
    assert stats.kstest(noise, "norm").pvalue > 1e-3
    for values in (noise, np.abs(noise)):
        assert abs(np.corrcoef(values[1:], values[:-1])[0, 1]) < 4 / np.sqrt(noise.size)
    assert replay.outcomes["winner"] == np.argmax(np.abs(replay.data["z"]) if rule == "abs" else replay.data["z"])


@pytest.mark.parametrize("parameters", SETTINGS)
def test_agrees_with_its_twin(parameters):
    for replay in replays("selection", 30, **parameters):
        z, theta, is_absolute = replay.data["z"], replay.data["theta"], "rule" not in parameters
        score = np.abs if is_absolute else np.positive
        j, k = np.argmax(score(z)), np.argmax(score(replay.data["z_select"]))
        sign, second = np.sign(z[j]) if is_absolute else 1, np.sort([0, *score(z)] if is_absolute else z)[-2]
        chances = [
            naive.survival(sign * z[j], sign * theta[j], second, np.inf, is_absolute, w)
            for w in (np.inf, sidak_value(z.size, 0.005))
        ]
        expected = {
            "winner": j, "bias": z[j] - theta[j], "error": abs(z[j] - theta[j]), "fixed_error": abs(z[0] - theta[0]),
            "fresh_error": abs(replay.data["w"][j] - theta[j]), "split_error": abs(replay.data["z_estimate"][k] - theta[k]),
            "conditional_pivot": abs(2 * chances[0] - 1), "hybrid_pivot": abs(2 * chances[1] - 1),
        }  # fmt: skip
        assert {name: replay.outcomes[name] for name in expected} == pytest.approx(expected, abs=1e-9)


def test_lengths():
    found = outcomes(
        run_cell("selection", 2000, [], ["conditional_length", "hybrid_length", "split_length"], theta=[30])
    )
    assert found["conditional_length"]["q50"] == pytest.approx(2 * Z, rel=1e-6)
    assert found["hybrid_length"]["q50"] == pytest.approx(9.998111 - 6.001889, rel=1e-6)
    assert found["split_length"]["max"] == pytest.approx(2 * Z * np.sqrt(2))


@pytest.mark.parametrize("parameters", SETTINGS)
def test_the_choice_of_outcomes_changes_no_value(parameters):
    few, every = (
        run_cell("selection", 3000, claims, **parameters).replicates()["error"] for claims in (["naive"], None)
    )
    assert few == every
