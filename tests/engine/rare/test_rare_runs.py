"""Rare mode resumes, extends, shards, replays and reports like any other run."""

import math
from pathlib import Path

import numpy as np
import pytest
import tails
from helpers import invoke, rows
from scipy import stats

import mcverify as mc
from mcverify.engine.evaluator import Evaluator
from mcverify.engine.progress import Progress
from mcverify.engine.rare import policy

BOUNDS = {
    "above": {"outcome": "value", "at_most": "t", "failure": "exp(-t**2 / 2)"},
    "below": {"outcome": "value", "at_least": -3.0, "failure": 1e-4},
}


def run(**keywords):
    keys = {"rare": True, "threads": 1, "parameters": {"n": 4, "t": 4.0}, "bounds": BOUNDS}
    return mc.run(tails.normal_mean, **keys | keywords)


def test_threads_and_earlier_requests_change_nothing():
    whole = run(precision=0.03).summary
    assert min(whole["replicates"].to_pylist()) > 56
    run(evaluations=50_000, out="run")
    run(precision=0.2, out="run")
    assert run(precision=0.03, out="run", threads=2).summary == whole == mc.load("run").summary
    assert run(precision=0.2, out="run").summary == whole


def test_the_progress_bar_foresees_the_runs_that_a_fine_precision_needs(monkeypatch):
    expect, totals = Progress.expect, []

    def noted(progress, *arguments):
        expect(progress, *arguments)
        totals.extend([progress.total] if progress.unit == "evaluations" else [])

    monkeypatch.setattr(Progress, "expect", noted)
    run(precision=0.015)
    first, _, second, *_, spent = totals
    assert first < spent / 4 and second == pytest.approx(spent, rel=0.4)


def test_an_interrupted_run_resumes(monkeypatch):
    note, calls = Evaluator.note_runs, iter(range(3))

    def interrupt(*arguments, **keywords):
        note(*arguments, **keywords)
        if next(calls, None) is None:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Evaluator, "note_runs", interrupt)
        run(precision=0.03, out="run")
    part = mc.load("run")
    assert "Unfinished" in repr(part) and sum(part.summary["replicates"].to_pylist()) > 0
    assert run(precision=0.03, out="run").summary == run(precision=0.03).summary
    monkeypatch.setattr(Evaluator, "carry_out", None)  # nothing is left to compute
    assert run(precision=0.03, out="run").manifest.finished


def test_shards_merge_and_extend():
    for runs in (61, 100):
        for index in (1, 2, 3):
            run(runs=runs, shard=(index, 3), out=f"part{index}")
        merged = mc.merge(["part1", "part2", "part3"], "whole", overwrite=True)
        assert merged.summary == run(runs=runs).summary
        assert merged.summary["replicates"].to_pylist() == [runs, runs]
    assert mc.replay("whole", experiment=tails.normal_mean).outcomes["value"] > 4


def test_each_witness_replays_a_sample_that_fails_its_own_claim():
    bounds = BOUNDS | {"centred": {"outcome": "value", "equals": 0.0}}
    result = run(bounds=bounds, replicates=500)
    found = rows(result)
    assert found["centred"]["replicates"] == 500 and found["centred"]["claimed_failure"] is None
    above, below = (mc.replay(result, replicate=found[name]["witness"]) for name in BOUNDS)
    assert above.outcomes["value"] > 4 and below.outcomes["value"] < -3
    assert 2 * above.data["rng.normal"].mean() == pytest.approx(above.outcomes["value"])
    assert mc.replay(result, replicate=7).outcomes["value"] == result.replicates()["value"][7].as_py()
    with pytest.raises(mc.InputError, match="give the witness"):
        mc.replay(result, replicate=10**7)


def test_a_plain_run_suggests_rare_mode_and_its_folder_takes_it():
    keys = {"parameters": {"n": 4, "t": 6.0}, "out": "run"}
    plain = run(rare=False, replicates=1000, **keys)
    assert "--rare" in rows(plain)["above"]["note"] and "failure" not in plain.summary.column_names
    assert rows(run(**keys))["above"]["verdict"] == "appears_to_hold"
    assert run(rare=False, replicates=1000, **keys).summary == plain.summary
    built_in = rows(mc.run("selection", claims=["sidak", "fixed"], parameters={"alpha": 1e-9}, replicates=1000))
    assert "--rare" in built_in["sidak"]["note"] and "--rare" not in built_in["fixed"]["note"]


def test_until_decided_stops_at_a_guaranteed_verdict():
    found = rows(run(precision=0.02, until_decided=True))
    assert found["below"]["replicates"] == policy.LEAST_RUNS < found["above"]["replicates"]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"shard": "1/2"}, "fixed number of runs"),
        ({"runs": 60, "precision": 0.1}, "cannot go with precision"),
        ({"rare": None, "precision": 0.1}, "add rare=True"),
        ({"precision": 0}, "greater than 0"),
        ({"runs": 10**7}, "less than or equal"),
        ({"bounds": {}, "parameters": {}}, "needs a claim about a probability"),
        ({"parameters": {"n": 70_000, "t": 4.0}}, "at most 65,536 draws"),
    ],
)
def test_bad_requests(keywords, message):
    with pytest.raises(mc.InputError, match=message):
        run(**keywords)


def test_the_command_line():
    Path("deep.toml").write_text('experiment = "selection"\nclaims = ["bonferroni"]\nrare = true\nprecision = 0.1\n')
    shown = invoke("run", "deep.toml", "--set", "alpha=1e-12", "--runs", "60").output
    assert "60 runs in rare mode" in shown and "1 − 1e-12" in shown and "holds" in shown
    assert "error = 7." in invoke("replay", "results/deep").output
    assert "add --rare" in invoke("run", "selection", "--precision", "0.1").output
    assert (
        "only `run` has"
        in invoke("solve", "deep.toml", "--claim", "bonferroni", "--for", "m", "--between", 1, 9).output
    )


def test_one_run_draws_the_whole_tail_and_the_bounds():
    result = run(parameters={"n": 4}, grid={"t": [3.0, 6.0]}, bounds={"above": BOUNDS["above"]})
    simulated, promised, claimed = (line.get_xydata() for line in result.plot("tail").axes[0].lines)
    assert simulated[0, 1] > 0.9 and simulated[-1, 1] < 1e-9
    assert np.abs(np.log(simulated[:, 1] / stats.norm.sf(simulated[:, 0]))).max() < 0.25
    assert len(promised) > 30 and promised[:, 1] == pytest.approx(np.exp(-(promised[:, 0] ** 2) / 2), abs=0)
    assert claimed.tolist() == [[3, math.exp(-4.5)], [6, math.exp(-18)]]
    page = result.report("report")
    assert "multilevel splitting" in page.read_text() and Path("report/figures/tail-above.png").exists()
