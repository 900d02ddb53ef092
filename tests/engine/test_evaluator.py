"""One evaluator takes new cells while it lives, and simulates nothing twice."""

import gc
import weakref
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_same_bits, invoke
from models import drawing, uniforms

import mcverify as mc
from mcverify.engine import watchdog
from mcverify.engine.evaluator import open_evaluators
from mcverify.engine.options import Options
from mcverify.engine.worker import Worker
from mcverify.study.discovery import Source
from mcverify.study.plan import make_plan


@pytest.fixture
def computed(monkeypatch):
    """How many replicates each job of a run has tallied."""
    counts, run = [], Worker._run

    def counting(self, job, deadline):
        done = run(self, job, deadline)
        counts.append(done.stop - job.start if job.probes else 0)
        return done

    monkeypatch.setattr(Worker, "_run", counting)
    return counts


@pytest.mark.parametrize("out", [None, Path("run")])
def test_cells_that_come_one_by_one_give_the_bits_of_a_grid(out):
    experiment, bounds = uniforms(), {"mine": {"outcome": "u", "at_most": 0.6}}
    plan = make_plan(Source("uniforms", {"experiment": experiment, "bounds": bounds}, Path()))
    with open_evaluators([(plan, out)], Options()) as (evaluator,):
        for replicates in (7, 300):
            for tag in range(40):
                (record,) = evaluator.evaluate([plan.setting_for({"tag": tag})], replicates)
                assert record.done() == replicates
        result = evaluator.finish()
    assert_same_bits(
        mc.load(out) if out else result, mc.run(experiment, bounds=bounds, grid={"tag": range(40)}, replicates=300)
    )


def test_values_of_alpha_share_one_simulation(computed):
    keys = {"claims": ["naive", "bonferroni", "conditional"], "replicates": 5000}
    together = mc.run("selection", grid={"alpha": [0.01, 0.05, 0.2]}, **keys)
    assert sum(computed) == 5000
    alone = mc.run("selection", parameters={"alpha": 0.2}, **keys)
    assert together.summary["estimate"][6:] == alone.summary["estimate"]
    assert together.replicates(alone.cells["cell"][0].as_py()) == alone.replicates()


def test_an_outcome_that_reads_alpha_is_computed_for_each():
    names = list(mc.run("selection", replicates=1).manifest.outcomes)
    for name in names:
        keys = {"claims": [], "outcomes": [name], "replicates": 20}
        together = mc.run("selection", grid={"alpha": [0.05, 0.3]}, **keys)
        assert together.outcomes[1:] == mc.run("selection", parameters={"alpha": 0.3}, **keys).outcomes, name


def test_cells_that_share_a_simulation_may_have_got_unequally_far():
    keys = {"claims": ["naive"], "keep": 2500}
    mc.run("selection", out="run", grid={"alpha": [0.01]}, replicates=3000, **keys)
    mc.run("selection", out="run", grid={"alpha": [0.1]}, replicates=777, **keys)
    grid = {"alpha": [0.01, 0.1, 0.2]}
    assert_same_bits(*(mc.run("selection", out=out, grid=grid, replicates=4000, **keys) for out in ("run", None)))


def test_common_draws_give_every_cell_the_same_streams():
    experiment = drawing("shifted", lambda u, parameters: u[0] + parameters.tag, {"x": mc.Outcome()})
    common, apart = (
        mc.run(experiment, grid={"tag": [1, 2]}, common_draws=is_common, out=f"{is_common}")
        for is_common in (True, False)
    )
    assert np.diff(common.outcomes["mean"]) == pytest.approx(1, abs=1e-12)
    assert np.diff(apart.outcomes["mean"]) != pytest.approx(1, abs=1e-5)
    with pytest.raises(mc.InputError, match="common_draws is true"):
        mc.run(experiment, out="True")


MODEL = """
import mcverify as mc

@mc.experiment(compile=False)
def model(rng, n: int = 1) -> float:
    x = rng.normal()
    return {}
"""


def test_code_that_always_fails_stops_early_and_leaves_the_folder_free():
    Path("model.py").write_text(MODEL.format("x.meen()"))
    stopped = invoke("run", "model.py:model", "--replicates", "1e9", "--set", "n=1,2,3", "--threads", 1)
    assert stopped.exit_code == 2 and "meen" in stopped.stderr and "line 7" in stopped.stderr
    Path("model.py").write_text(MODEL.format("x"))
    assert invoke("run", "model.py:model", "--replicates", 100, "--threads", 1).exit_code == 0


def test_one_cell_that_always_fails_stops_nothing_but_fails_a_strict_run():
    Path("model.py").write_text(MODEL.format("x * (1 // (n - 1))"))
    Path("study.toml").write_text(
        'experiment = "model.py:model"\ngrid.n = [1, 2]\nbounds.b = {outcome = "value", at_most = 9}'
    )
    assert invoke("run", "study.toml", "--replicates", 300, "--threads", 1, "--strict").exit_code == 1
    assert mc.load("results/study").summary["failed"].to_pylist() == [300, 0]


def test_watching_for_endless_replicates_keeps_no_data_alive():
    def look_while_holding_rows():
        rows = np.zeros(1)
        watchdog.local_places()
        return weakref.ref(rows)

    gc.disable()
    try:
        assert look_while_holding_rows()() is None
    finally:
        gc.enable()
