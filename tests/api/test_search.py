import shlex
from pathlib import Path

import matplotlib.pyplot as plt
import pyarrow.parquet as pq
import pytest
import range_models
from helpers import assert_rate, invoke
from range_models import LEAST_COVERAGE, exact_coverage, proportion, three_points
from scipy import stats

import mcverify as mc
from mcverify.engine.evaluator import Evaluator
from mcverify.experiments.selection.winners_law import exact_coverage as winners_coverage

MODEL = f"{range_models.__file__}:proportion"
UNIT = {"p": (0, 1)}


def test_wilsons_least_coverage():
    found = mc.search(proportion, "wilson", over=UNIT, parameters={"n": 10}, replicates=1_000_000)
    exact = exact_coverage("wilson", 10, found.parameters["p"])
    assert exact < LEAST_COVERAGE["wilson", 10] + 0.003
    (row,) = found.result.summary.to_pylist()
    assert (found.verdict, row["n"], row["p"]) == ("violated", 10, found.parameters["p"])
    assert_rate(row, exact)
    assert sum(found.trials["replicates"].to_pylist()) + row["replicates"] <= 1_000_000
    assert "verdict" not in found.trials.column_names
    assert f"p = {found.parameters['p']}: violated" in repr(found)


def test_the_naive_intervals_worst_means():
    found = mc.search("selection", "naive", over={"theta": [(-1, 4)] * 3}, parameters={"m": 3}, replicates=3_000_000)
    assert winners_coverage(tuple(found.parameters["theta"]), 3, range_models.Z) < 0.95**3 + 0.003
    assert found.verdict == "violated"
    assert len(found.plot().axes) == 2
    plt.close()


def test_a_true_claim_is_not_refuted_by_luck():
    """Every setting is exactly on the line, so the winner's own trials overstate its failures."""
    keys = {"parameters": {"m": 2}, "replicates": 2000, "delta": 0.2}
    found = [mc.search("selection", "fixed", over={"rho": (0, 0.9)}, seed=seed, **keys) for seed in range(12)]
    assert "violated" not in [one.verdict for one in found]
    assert "does not show that fixed holds everywhere" in repr(found[0])
    rows = [one.table.to_pylist()[0] for one in found]
    pooled = {"estimate": sum(row["estimate"] for row in rows) / 12, "replicates": 12 * rows[0]["replicates"]}
    assert_rate(pooled, 0.95)


def test_whole_numbers_for_each_setting_of_the_others():
    found = mc.search(proportion, "wilson", over={"n": (5, 40)}, grid={"p": [0.01, 0.2]}, replicates=2_000_000)
    for row in found.table.to_pylist():
        least = min(exact_coverage("wilson", n, row["p"]) for n in range(5, 41))
        assert isinstance(row["n"], int) and exact_coverage("wilson", row["n"], row["p"]) < least + 0.002
    assert found.table["p"].to_pylist() == [0.01, 0.2]
    assert found.parameters == {"p": 0.01, "n": 17}


def test_the_weights_of_a_law_and_a_variance():
    """No law on 0, 1 and 2 has more variance than the one with half its weight at each end."""
    bounds = {"spread": {"outcome": "point", "variance": True, "at_most": 0.7}}
    found = mc.search(
        three_points, "spread", over={"weights": mc.simplex(3)}, bounds=bounds, replicates=20_000, threads=1
    )
    assert found.parameters["weights"] == pytest.approx([0.5, 0, 0.5], abs=0.08)
    assert found.verdict == "violated"
    again = eval(found.command, {"mc": mc, "three_points": three_points})
    assert again.summary == found.result.summary


def test_the_constant_that_a_bound_needs():
    """The 95% point of the winner's error is greatest where the means are 0."""
    keys = {"parameters": {"m": 4}, "replicates": 1_000_000, "maximize": "tightness"}
    found = mc.search("selection", "bonferroni", over={"theta": (-1, 3)}, **keys)
    needed = stats.norm.isf((1 - 0.95**0.25) / 2) / stats.norm.isf(0.05 / 8)
    assert needed - 0.012 < found.constant < needed
    assert "must be multiplied by at least 0.9" in repr(found)


def test_the_constant_of_a_mean_is_guaranteed_only_with_a_declaration():
    bound = {"outcome": "error", "at_most": "1 / sqrt(n)"}
    keys = {"parameters": {"n": 4}, "replicates": 100_000, "maximize": "tightness"}
    sure = mc.search(proportion, "size", over=UNIT, bounds={"size": bound | {"sd_at_most": 0.25}}, **keys)
    loose = mc.search(proportion, "size", over=UNIT, bounds={"size": bound}, **keys)
    needed = max(stats.binom(4, p / 100).expect(lambda x, p=p: abs(x / 4 - p / 100)) for p in (20, 40)) * 2
    assert needed - 0.025 < sure.constant < needed
    assert loose.constant is None and "appears to need a constant of at least 0." in repr(loose)


def test_an_always_claim_is_broken_where_misses_are_rare():
    bounds = {"few": {"outcome": "count", "always": True, "at_most": 11}}
    found = mc.search(proportion, "few", over={"p": (0, 0.1)}, bounds=bounds, replicates=50_000)
    assert found.verdict == "violated" and found.parameters["p"] > 0.09


def test_settings_that_the_experiment_refuses_are_left_out():
    found = mc.search("selection", "naive", over={"rho": (0, 1)}, replicates=20_000)
    assert found.parameters["rho"] < 0.3
    assert "rho = 1.0 was refused" in repr(found)


def test_replicates_that_fail_are_counted_and_do_not_attract_the_search():
    @mc.experiment(compile=False)
    def partly(rng, k: int = 1) -> float:
        return rng.choice(10, k, replace=False).sum()

    bounds = {"small": {"outcome": "value", "at_most": 40, "level": 0.5}}
    found = mc.search(partly, "small", over={"k": (1, 30)}, bounds=bounds, replicates=1500, threads=1)
    assert (found.parameters, found.verdict) == ({"k": 10}, "violated")
    assert f"{sum(found.trials['failed'].to_pylist())} replicates failed" in repr(found)


def test_a_comparison_is_attacked_at_its_worst_method():
    trial = mc.comparison(truth=0, compile=False)(lambda rng, n=5, step=1.0: rng.normal(0, step, n))
    trial.method(lambda data, step, n: mc.Estimate(data.mean(), se=step / n**0.5), name="knows_sd")
    trial.method(lambda data, n: mc.Estimate(data.mean(), se=1 / n**0.5), name="assumes_one")
    bounds = {"covering": {"outcome": "covers", "level": 0.95}}
    found = mc.search(trial, "covering", over={"step": (0.5, 3)}, bounds=bounds, replicates=4000, threads=1, out="out")
    assert found.verdict == "violated" and found.parameters["step"] > 2
    assert_rate(found.table.to_pylist()[0], 1 - 2 * stats.norm.sf(range_models.Z / found.parameters["step"]))


def test_an_interrupted_search_resumes_with_the_same_bits(monkeypatch):
    keys = {"over": {"p": (0, 1), "n": (5, 500)}, "replicates": 30_000}
    whole, evaluate, counts = mc.search(proportion, "wilson", threads=1, **keys), Evaluator.evaluate, []

    def counted(self, settings, replicates):
        if len(counts) == 6:
            counts.append(0)
            raise KeyboardInterrupt
        counts.append(len(settings))
        return evaluate(self, settings, replicates)

    monkeypatch.setattr(Evaluator, "evaluate", counted)
    with pytest.raises(KeyboardInterrupt):
        mc.search(proportion, "wilson", out="out", **keys)
    with pytest.raises(mc.InputError, match="holds no run"):
        mc.load("out")
    resumed = mc.search(proportion, "wilson", out="out", threads=2, **keys)
    assert sum(counts) == len(whole.trials) + 7  # no trial ran twice; each start has 3 first cells, and one a winner
    assert (resumed.trials, resumed.table) == (whole.trials, whole.table)
    assert pq.read_table("out/trials.parquet") == whole.trials
    assert mc.load("out/search").summary == whole.result.summary
    with pytest.raises(mc.InputError, match="the seed is 1, not 2"):
        mc.search(proportion, "wilson", out="out", seed=2, **keys)
    assert Path("out/search.png").exists()


def test_an_edited_claim_does_not_reuse_the_old_trials():
    def worst(side):
        bounds = {"b": {"outcome": "count", side: 25, "level": 0.9}}
        return mc.search(proportion, "b", over={"p": (0.4, 0.6)}, bounds=bounds, replicates=5000, out="out")

    assert worst("at_most").parameters["p"] > 0.57
    assert worst("at_least").parameters["p"] < 0.43


def test_the_command_prints_one_that_runs_the_cell():
    words = ["search", "selection", "--claim", "naive", "--over", "theta=[0..2]*2", "--set", "rule=max"]
    done = invoke(*words, "--replicates", "2e4", "--seed", 5, "--strict")
    assert done.exit_code == 0  # a known fallacy
    (command,) = [line for line in done.stdout.splitlines() if line.startswith("  mcverify run")]
    assert invoke(*shlex.split(command)[1:]).exit_code == 0
    assert mc.load("results/selection").summary == mc.load("results/selection.search/search").summary


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"shard": "1/2"}, "search cannot go with shard"),
        ({"claim": "wilsn"}, "did you mean 'wilson'"),
        ({"over": {"q": (0, 1)}}, "unknown parameter 'q'"),
        ({"over": {"p": (1, 0)}}, "the lower first"),
        ({"over": {"p": (0, float("inf"))}}, "two finite numbers"),
        ({"over": {"p": [0.1, 0.2, 0.3]}}, "is not a range for p"),
        ({"over": {"p": [(0, 1), (0, 1)]}}, "p is one number, not a vector"),
        ({"over": {"p": mc.simplex(3)}}, "p is one number, not a vector"),
        ({"over": {"n": (0.5, 3)}}, "n is a whole number"),
        ({"over": {"n": (0, 1)}}, "only 0 and 1 are in its range"),
        ({"over": {"p": (0.5, 0.5)}}, "each range is one point"),
        ({"over": {}}, "a range for each parameter"),
        ({"parameters": {"p": 0.5}}, "both a value and a range"),
        ({"replicates": 10}, "the total budget of search"),
        ({"maximize": "tight"}, "did you mean 'tightness'"),
        ({"maximize": "tightness"}, "has no bound"),
    ],
)
def test_bad_requests(keys, message):
    with pytest.raises(mc.InputError, match=message):
        mc.search(proportion, **{"claim": "wilson", "over": UNIT, "out": "out"} | keys)
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [(["--over", "p=0-1"], "write NAME=LOW..HIGH"), (["--over", "p=0..1", "--shard", "1/2"], "cannot go with --shard")],
)
def test_bad_commands(words, message):
    done = invoke("search", MODEL, "--claim", "wilson", *words)
    assert done.exit_code == 2 and message in done.stderr


@pytest.mark.parametrize("name", ["search.png", "trials.parquet"])
def test_a_users_file_is_not_replaced(name):
    Path(name).write_text("mine")
    with pytest.raises(mc.InputError, match="would be lost"):
        mc.search(proportion, "wilson", over=UNIT, out=".", overwrite=True)
    assert Path(name).read_text() == "mine"
