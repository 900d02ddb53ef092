import os
from pathlib import Path

import pytest
from helpers import assert_same_bits, invoke

import mcverify as mc

KEYS = {"grid": {"n": [20, 200]}, "claims": ["uniform_deviation", "decomposition"], "replicates": 10_001, "keep": 7000}


def shard(index, count=3, **keys):
    mc.run("erm_finite", shard=(index, count), out=f"part{index}", **KEYS | keys)
    return f"part{index}"


@pytest.mark.parametrize("replicates", [2, 10_001])
def test_merged_shards_equal_one_run(replicates):
    parts = [shard(index, replicates=replicates) for index in (3, 1, 2)]
    assert invoke("merge", *parts, parts[0], "--out", "whole").exit_code == 0
    assert_same_bits(mc.load("whole"), mc.run("erm_finite", **KEYS | {"replicates": replicates}))
    assert_same_bits(*(mc.run("erm_finite", out=out, **KEYS | {"replicates": 20_000}) for out in ("whole", None)))


def test_shards_can_be_extended():
    for replicates in (1000, 10_001):
        parts = [shard(index, replicates=replicates) for index in (1, 2, 3)]
    assert_same_bits(mc.merge(parts, "whole"), mc.run("erm_finite", **KEYS))
    with pytest.raises(mc.InputError, match="overlap"):
        mc.merge([*parts[:2], shard(3, overwrite=True)], "other")


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"seed": 2}, "seed"),
        ({"replicates": 50}, "replicates"),
        ({"grid": {"n": [20]}}, "cells"),
        ({"claims": ["kl"]}, "claims"),
        ({"count": 4}, "shard of 3"),
    ],
)
def test_different_studies_are_refused(keys, reason):
    with pytest.raises(mc.InputError, match=f"different studies.*{reason}"):
        mc.merge([shard(1), shard(2, **keys)], "whole")
    assert not Path("whole").exists()


def test_missing_shards_are_named():
    assert "missing shards 1/4, 3/4" in invoke("merge", shard(2, 4), shard(4, 4), "--out", "whole").stderr


def test_a_folder_of_studies_in_shards():
    os.mkdir("studies")
    for name in ("selection", "erm_finite"):
        Path(f"studies/{name}.toml").write_text(f'experiment = "{name}"\nreplicates = 999')
    for index in (1, 2):
        assert invoke("run", "studies", "--shard", f"{index}/2").exit_code == 0
    assert mc.merge(Path("results").iterdir(), "whole").summary == mc.run("studies").summary
