"""A run is extended by the code that began it, and by no other."""

from pathlib import Path

import pytest
from helpers import assert_same_bits, shell

import mcverify as mc

MODEL = """
from typing import NamedTuple
import helpers_of_model as helpers
import mcverify as mc

class Design(NamedTuple):
    shift: float = 0.0

def difference(a, b):
    return a - b

@mc.experiment(compile=False)
def model(rng) -> float:
    from helpers_of_model import late
    return rng.normal() + difference(1, 2) + getattr(helpers, "by_name")() + late() + Design().shift
"""
HELPERS = "def by_name():\n    return 3\n\ndef late():\n    return 4\n"


def run(edit=("", ""), **keys):
    Path("model.py").write_text(MODEL.replace(*edit))
    Path("helpers_of_model.py").write_text(HELPERS.replace(*edit))
    return mc.run("model.py:model", threads=1, **keys)


@pytest.mark.parametrize(
    "edit",
    [
        ("difference(a, b)", "difference(b, a)"),
        ("return 3", "return 100"),
        ("return 4", "return 100"),
        ("= 0.0", "= 100.0"),
    ],
)
def test_an_edit_that_changes_the_meaning_is_refused(edit):
    before = run(out="run", replicates=20)
    for replicates in (20, 40):
        with pytest.raises(mc.InputError, match="changed"):
            run(edit, out="run", replicates=replicates)
    assert_same_bits(mc.load("run"), before)


def test_comments_and_docstrings_strand_nothing():
    run(out="run", replicates=20)
    reworded = (":\n    return", ':\n    """Words."""\n    # More words.\n    return')
    assert_same_bits(run(reworded, out="run", replicates=40), run(replicates=40))


def test_a_model_that_uses_scipys_laws_resumes_replays_and_merges_in_another_process():
    Path("model.py").write_text(
        "from scipy.stats import norm\nimport mcverify as mc\n\n"
        "@mc.experiment(compile=False)\ndef model(rng) -> float:\n    return norm.cdf(norm.rvs(random_state=rng))\n"
    )
    keys = {"threads": 1, "replicates": 20}
    shell(
        "run", "model.py:model", "--replicates", 20, "--shard", "1/2", "--threads", 1, "--out", "1", cwd=".", check=True
    )
    mc.run("model.py:model", shard="2/2", out="2", **keys)
    merged = mc.merge(["1", "2"], "whole")
    assert mc.replay("whole", replicate=3).outcomes["value"] == merged.replicates()["value"][3].as_py()
    keys["replicates"] = 40
    assert_same_bits(mc.run("model.py:model", out="whole", **keys), mc.run("model.py:model", **keys))
