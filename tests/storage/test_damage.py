"""Nothing of the user's is replaced, damage is noticed and mended, and an interrupted job can be finished."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import assert_same_bits, invoke
from models import uniforms

import mcverify as mc
from mcverify.engine.evaluator import Evaluator
from mcverify.storage import recorder
from mcverify.storage.folder import Store


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize("manifest", ['{"name": "my run", "format": 1}', "[1, 2]", "not JSON"])
def test_overwrite_spares_a_users_own_manifest_and_summary(manifest):
    Path("run.json").write_text(manifest)
    pd.DataFrame({"mine": [1]}).to_parquet("summary.parquet")
    before = contents()
    with pytest.raises(mc.InputError, match=r"run\.json is not from a run"):
        mc.run(uniforms(), out=".", overwrite=True)
    assert contents() == before


def test_a_users_table_inside_a_run_is_spared():
    mc.run(uniforms(), out="run")
    pd.DataFrame({"mine": [1]}).to_parquet("run/summary.parquet")
    with pytest.raises(mc.InputError, match=r"summary\.parquet is not from a run"):
        mc.run(uniforms(), out="run", overwrite=True)


@pytest.mark.parametrize(
    "command", [["solve", "selection", "--claim", "naive", "--for", "m", "--between", 1, 2], ["bench"]]
)
def test_other_commands_spare_a_users_table_of_their_name(command):
    pd.DataFrame({"mine": [1]}).to_parquet(f"{command[0]}.parquet")
    before = contents()
    assert invoke(*command, "--out", ".").exit_code == 2
    assert contents() == before


def test_a_damaged_manifest_can_be_overwritten():
    mc.run(uniforms(), out="run")
    Path("run/run.json").write_bytes(Path("run/run.json").read_bytes()[:100])
    with pytest.raises(mc.InputError, match="damaged"):
        mc.run(uniforms(), out="run")
    assert_same_bits(mc.run(uniforms(), out="run", overwrite=True), mc.run(uniforms()))


def zero_the_middle(pattern, size=4096):
    (path,) = Path("run").glob(pattern)
    content = bytearray(path.read_bytes())
    content[len(content) // 2 : len(content) // 2 + size] = bytes(size)
    path.write_bytes(content)


@pytest.mark.parametrize("pattern", ["replicates/*", "state/tallies/*"])
def test_zeroed_bytes_are_noticed_and_mended(pattern):
    mc.run(uniforms(), out="run", replicates=20_000, keep="all")
    zero_the_middle(pattern)
    with pytest.raises(mc.InputError, match="damaged"):
        mc.load("run").replicates()
    assert_same_bits(
        mc.run(uniforms(), out="run", replicates=20_000), mc.run(uniforms(), replicates=20_000, keep="all")
    )


def test_a_damaged_copy_of_a_table_is_noticed_and_mended():
    np.save("losses.npy", np.random.default_rng(1).random((2000, 3)))
    keys = {"out": "run", "parameters": {"losses": "losses.npy"}, "replicates": 10, "claims": ["uniform_deviation"]}
    row = mc.run("erm_finite", **keys).replicates().to_pylist()[3]
    zero_the_middle("state/tables/*")
    with pytest.raises(mc.InputError, match=r"copy of losses\.npy, is missing or damaged"):
        mc.replay("run", replicate=3)
    mc.run("erm_finite", **keys)
    assert mc.replay("run", replicate=3).outcomes["deviation"] == row["deviation"]


def stop_once(monkeypatch, owner, name, at_call=1):
    original, calls = getattr(owner, name), []

    def stopping(*arguments):
        calls.append(arguments)
        if len(calls) == at_call:
            raise mc.RunError("stopped")
        return original(*arguments)

    monkeypatch.setattr(owner, name, stopping)


def resumed(monkeypatch, *words):
    """Run a command that will be stopped, and then the one that it prints."""
    monkeypatch.setattr(sys, "argv", ["mcverify", *words])
    stopped = invoke(*words)
    assert stopped.exit_code == 3
    again = stopped.stderr.split("To resume:")[1].split()[1:]
    assert invoke(*again).exit_code == 0
    return again


def two_studies():
    Path("studies").mkdir()
    for name in ("a", "b"):
        Path("studies", f"{name}.toml").write_text('experiment = "selection"\nreplicates = 100\nclaims = ["naive"]')


@pytest.mark.parametrize(
    ("owner", "step", "is_still_overwriting"), [(Store, "clear", True), (Evaluator, "finish", False)]
)
def test_an_interrupted_overwrite_of_a_folder_is_finished_by_the_printed_command(
    monkeypatch, owner, step, is_still_overwriting
):
    two_studies()
    mc.run("studies", out="run")
    stop_once(monkeypatch, owner, step, at_call=2 if is_still_overwriting else 1)
    assert (
        "--overwrite" in resumed(monkeypatch, "run", "studies", "--out", "run", "--seed", "2", "--overwrite")
    ) == is_still_overwriting
    assert mc.load("run").summary == mc.run("studies", seed=2).summary


@pytest.mark.parametrize("at_call", [1, 2])
def test_an_interrupted_merge_is_finished_by_the_printed_command(monkeypatch, at_call):
    two_studies()
    for index in (1, 2):
        mc.run("studies", out=f"part{index}", shard=(index, 2))
    stop_once(monkeypatch, Store, "finish", at_call)
    resumed(monkeypatch, "merge", "part1", "part2", "--out", "whole")
    assert mc.load("whole").summary == mc.run("studies").summary


def test_a_billion_missing_shards_are_counted_and_not_listed():
    mc.run(uniforms(), out="part", shard=(1, 10**9))
    with pytest.raises(mc.InputError, match="and 999,999,949 more"):
        mc.merge(["part"], "whole")


def test_a_long_run_leaves_few_files(monkeypatch):
    monkeypatch.setattr(recorder, "_CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(recorder, "_CHECKPOINT_SHARE", 1e9)
    keys = {"grid": {"tag": range(150)}, "replicates": 64, "keep": "all", "threads": 1}
    monkeypatch.setattr("mcverify.engine.worker.Worker.chunk_seconds", -0.00499)
    mc.run(uniforms(), out="run", **keys)
    checkpoints = sorted(Path("run/state/tallies").iterdir())
    assert int(checkpoints[-1].stem.removeprefix("part-")) > 100
    assert len(checkpoints) <= 10 and len(list(Path("run/replicates").iterdir())) == 1
    assert_same_bits(mc.load("run"), mc.run(uniforms(), **keys))
    assert json.loads(Path("run/run.json").read_bytes())["finished"]
