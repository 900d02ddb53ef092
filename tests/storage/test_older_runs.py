"""Runs that older releases stored, whose kernels have since been rewritten."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, assert_same_bits
from models import counts, uniforms

import mcverify as mc
from mcverify.storage import compatibility

STUDIES = {
    "erm_class": {"grid": {"rules": ["threshold", "interval"]}, "parameters": {"n": 40}, "claims": ["vc"]},
    "lasso": {"parameters": {"n": 30, "p": 40}, "claims": ["noise_event"], "outcomes": ["l2_error"]},
}


def stored(name, release="0.1.0"):
    shutil.copytree(ROOT / "tests/data" / release / name, "run")
    return mc.load("run")


def edit_manifest(**changes):
    path = Path("run/run.json")
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))


@pytest.mark.parametrize("name", STUDIES)
def test_an_older_run_is_replayed_and_extended(name):
    row = stored(name).replicates().to_pylist()[-1]
    outcomes = mc.replay("run", row["cell"], row["replicate"]).outcomes
    assert outcomes == pytest.approx({outcome: row[outcome] for outcome in outcomes}, rel=1e-9)
    extended, fresh = (mc.run(name, out=out, replicates=1000, keep=5, **STUDIES[name]) for out in ("run", None))
    assert extended.summary["estimate"] == fresh.summary["estimate"]
    np.testing.assert_allclose(extended.outcomes["mean"], fresh.outcomes["mean"], rtol=1e-9)
    assert mc.load("run").manifest.fingerprint == fresh.manifest.fingerprint


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the stored fingerprint is of Python 3.11's bytecode")
def test_a_users_older_run_on_mc_rng_is_extended():
    assert stored("counts", "0.2.0").manifest.versions["mcverify"] == "0.2.0"
    experiment, keys = mc.experiment(counts), {"grid": {"lam": [3.0, 50.0]}, "replicates": 30_000}
    assert_same_bits(mc.run(experiment, out="run", **keys), mc.run(experiment, **keys))


def test_an_older_run_whose_numbers_differ_is_refused():
    cell = stored("erm_class").cells["cell"][0].as_py()
    edit_manifest(seed=2)
    with pytest.raises(mc.InputError, match=r"code.*has changed \(mcverify 0\.1\.0 → .*--overwrite"):
        mc.run("erm_class", out="run", seed=2, **STUDIES["erm_class"])
    with pytest.raises(mc.InputError, match="has changed"):
        mc.replay("run", cell)


def test_changed_code_in_one_release_is_refused_whatever_its_numbers():
    stored("erm_class")
    edit_manifest(versions=compatibility.versions())
    with pytest.raises(mc.InputError, match="has changed"):
        mc.run("erm_class", out="run", **STUDIES["erm_class"])


def test_after_another_python_only_a_built_in_experiment_resumes():
    older = {"versions": compatibility.versions() | {"python": "3.10.4"}, "fingerprint": "other bytecode"}
    mc.run("selection", out="run", replicates=1001)
    edit_manifest(**older)
    assert_same_bits(mc.run("selection", out="run", replicates=3000), mc.run("selection", replicates=3000))
    mc.run(uniforms(), out="run", replicates=100, overwrite=True)
    edit_manifest(**older)
    with pytest.raises(mc.InputError, match=r"has changed \(python 3\.10\.4"):
        mc.run(uniforms(), out="run", replicates=200)
