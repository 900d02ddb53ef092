"""Each feature from start to end, as a command and as a Python call, at a usual size and at ten times that."""

import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from helpers import ROOT, shell

import mcverify as mc

MODELS = Path(__file__).with_name("feature_models.py")
TRIAL = f"{ROOT / 'examples' / 'small_trial.py'}:small_trial"


def model(name):
    return f"{MODELS}:{name}"


def running(study, replicates=None, rare=False, **grid):
    """The words of the command, and the call."""
    words = ["run", study, "--out", "run", "--overwrite", *["--rare"] * rare]
    words += ["--replicates", replicates] if replicates else []
    for name, values in grid.items():
        words += ["--set", f"{name}={','.join(map(str, values))}"]
    return words, lambda: mc.run(study, replicates=replicates, rare=rare, grid=grid, out="run", overwrite=True)


def over_a_range(verb, replicates, nominal):
    words = [verb, model("plus_four"), "--claim", "covers", "--over", "p=0..1", "--set", f"nominal={nominal}"]
    keys = {"over": {"p": (0, 1)}, "parameters": {"nominal": nominal}, "replicates": replicates}
    words += ["--replicates", replicates, "--out", "run", "--overwrite"]
    return words, lambda: getattr(mc, verb)(model("plus_four"), "covers", out="run", overwrite=True, **keys)


def after(run, words, call):
    run[1]()
    return words, call


def compared(scale):
    return running(model("contaminated"), 2000, n=range(10, 10 + 20 * scale))


def measuring_a_file(scale):
    rows, rng = 300_000 * scale, np.random.default_rng(1)
    columns = {"method": np.resize(["a", "b", "c"], rows), "b": rng.normal(size=rows), "se": rng.random(rows) + 0.5}
    pyarrow.csv.write_csv(pa.table(columns), "estimates.csv")
    words = ["measures", "estimates.csv", "--estimate", "b", "--se", "se", "--truth", 0, "--by", "method"]
    return words, lambda: mc.measures("estimates.csv", estimate="b", se="se", truth=0, by="method")


def merging(scale):
    shards = [f"part{index}" for index in range(1, 5 * scale + 1)]
    for index, shard in enumerate(shards, 1):
        mc.run(model("contaminated"), replicates=20_000 * scale, shard=(index, len(shards)), out=shard)
    return ["merge", *shards, "--out", "run", "--overwrite"], lambda: mc.merge(shards, "run", overwrite=True)


def resuming(scale):
    words, _ = run = compared(scale)
    grid = {"n": range(10, 10 + 20 * scale)}
    words = [word for word in words if word != "--overwrite"]
    return after(run, words, lambda: mc.run(model("contaminated"), replicates=2000, grid=grid, out="run"))


def reporting(run):
    return after(run, ["report", "run"], lambda: mc.load("run").report())


FEATURES = {
    "a compiled function": lambda scale: running(model("trimmed"), 10**6 * scale),
    "its grid": lambda scale: running(model("trimmed"), 1000, n=range(10, 10 + 100 * scale)),
    "one that often raises": lambda scale: running(model("rejected"), 10**6 * scale),
    "plain Python": lambda scale: running(model("in_python"), 5000 * scale),
    "batches": lambda scale: running(model("in_batches"), 10**6 * scale),
    "a curve": lambda scale: running(model("running_mean"), 10**5, steps=[1000 * scale]),
    "a comparison": lambda scale: running(model("contaminated"), 10**5 * scale),
    "its cells": compared,
    "small_trial": lambda scale: running(TRIAL, 10**5 * scale),
    "a far tail": lambda scale: running(model("uniform_sum"), rare=True, n=[30 * scale]),
    "a search": lambda scale: over_a_range("search", 3 * 10**7 * scale, 0.9),
    "a certificate": lambda scale: over_a_range("certify", 10**9, 0.9 if scale == 1 else 0.915),
    "measures of a run": lambda scale: after(
        running(model("contaminated"), 10**5 * scale),
        ["measures", "run", "--reference", "middle"],
        lambda: mc.load("run").measures("middle"),
    ),
    "measures of a file": measuring_a_file,
    "a merge": merging,
    "resuming a finished run": resuming,
    "showing it": lambda scale: after(compared(scale), ["show", "run"], lambda: str(mc.load("run"))),
    "a comparison's report": lambda scale: reporting(compared(scale)),
    "a curve's report": lambda scale: reporting(running(model("running_mean"), 1000, steps=[1000 * scale])),
}


@pytest.mark.parametrize("side", ["Python", "command"])
@pytest.mark.parametrize("scale", [1, 10])
@pytest.mark.parametrize("feature", FEATURES)
def test_feature(race, feature, scale, side):
    words, call = FEATURES[feature](scale)
    work = call if side == "Python" else lambda: shell(*words, cwd=".", check=True)
    race(feature, f"{side} × {scale}", lambda _: work(), count=1, rounds=1)
    shutil.rmtree("run", ignore_errors=True)
