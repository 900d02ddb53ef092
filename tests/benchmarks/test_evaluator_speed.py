"""Cells that come one by one, cells that share a simulation, and long arrays."""

import time
from pathlib import Path

import numpy as np
import pytest
from models import Parameters, Uniforms, uniforms

import mcverify as mc
from mcverify.engine.evaluator import open_evaluators
from mcverify.engine.options import Options
from mcverify.kernels.random import draws
from mcverify.study.discovery import Source
from mcverify.study.plan import make_plan


class OnProcesses(Uniforms):
    holds_gil = True


@pytest.mark.parametrize("out", [None, Path("run")])
@pytest.mark.parametrize("pool", ["threads", "processes"])
def test_one_tiny_cell_at_a_time(race, pool, out):
    experiment = (
        uniforms() if pool == "threads" else mc.Experiment("uniforms", Parameters, OnProcesses, uniforms().outcomes)
    )
    keys = {"experiment": experiment, "claims": [], "bounds": {"mine": {"outcome": "u", "at_most": 0.9, "level": 0.8}}}

    def run(count):
        plan = make_plan(Source("tiny", keys, Path()))
        with open_evaluators([(plan, out)], Options(threads=2, overwrite=True)) as (evaluator,):
            evaluator.evaluate([plan.setting_for({"tag": -1})], 10**6)  # every worker starts
            start = time.perf_counter()
            for tag in range(count):
                evaluator.evaluate([plan.setting_for({"tag": tag})], 10)
            evaluator.finish()
            return time.perf_counter() - start

    race(
        f"an evaluation of 1000, on {pool}", "stored" if out else "in memory", run, count=1000, rounds=2, own_clock=True
    )


@pytest.mark.parametrize("values", [1, 20])
@pytest.mark.parametrize(("name", "claims"), [("selection", ["naive", "bonferroni"]), ("erm_class", ["vc", "dkw"])])
def test_many_values_of_alpha(race, name, claims, values):
    def run(count):
        mc.run(name, claims=claims, grid={"alpha": np.linspace(0.01, 0.2, values)}, replicates=count, threads=1)

    race(f"{name}, values of alpha", "mcverify" if values == 1 else "20 values", run, seconds=0.5, rounds=2)


class Walk(mc.Simulation):
    grain = 64

    def fill(self, first, count, out):
        steps = np.empty((count, 1000))
        draws.fill_rows(draws.NORMAL, self.cell.key, first, 0, 0, 1000, steps.reshape(-1))
        path = steps.cumsum(axis=1)
        out[0, :count] = path[:, -1]
        if self.cell.wanted[1]:
            out[1:, :count] = path.T

    @classmethod
    def lengths(cls, parameters):
        return {"path": 1000}


@pytest.mark.parametrize("outcome", ["end", "path"])
def test_a_thousand_positions(race, outcome):
    walk = mc.Experiment("walk", mc.Parameters, Walk, {"end": mc.Outcome(), "path": mc.Outcome()})
    bounds = {"mine": {"outcome": outcome, "at_most": 100, "level": 0.9}}

    def run(count):
        mc.run(walk, claims=[], bounds=bounds, replicates=count, threads=1)

    race("a walk of 1000 steps", "mcverify" if outcome == "end" else "a claim at each", run, count=200_000, rounds=1)


@pytest.mark.parametrize("number", [20, 200])
def test_many_outcomes(race, number):
    class Normals(mc.Simulation):
        grain = 64

        def fill(self, first, count, out):
            values = np.empty((count, number))
            draws.fill_rows(draws.NORMAL, self.cell.key, first, 0, 0, number, values.reshape(-1))
            out[:, :count] = values.T

    normals = mc.Experiment("normals", mc.Parameters, Normals, {f"x{i}": mc.Outcome() for i in range(number)})

    def run(count):
        mc.run(normals, replicates=count, threads=1)

    race("normal outcomes", "mcverify" if number == 20 else "200 of them", run, count=300_000, rounds=1)
