import json
import os
import random
import resource
import signal
import subprocess
import time
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest
from helpers import COMMAND, assert_same_bits, invoke, shell
from models import uniforms

import mcverify as mc

KEYS = {"grid": {"m": [2, 5]}, "claims": ["naive", "conditional"], "keep": 3000}
LONG = [
    "run",
    "selection",
    "--set",
    "m=4,40",
    "--claims",
    "naive,hybrid",
    "--replicates",
    "4e7",
    "--keep",
    "3e5",
    "--out",
    "run",
]


def run(out=None, replicates=5000, **keys):
    return mc.run("selection", out=out, replicates=replicates, **KEYS | keys)


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("threads", [2, 7])
def test_the_thread_count_changes_no_bit(threads):
    assert_same_bits(run(threads=1, replicates=700_001), run(threads=threads, replicates=700_001))


def test_extending_gives_the_bits_of_one_run():
    run("run", 1001, grid={"m": [2]}, claims=["naive"], keep=10)
    run("run", 2500, grid={"m": [2.0]}, claims=["naive"], keep=500)
    assert_same_bits(run("run"), run())
    assert_same_bits(mc.load("run"), run())


def test_asking_for_less_deletes_nothing():
    whole = run("run")
    assert_same_bits(run("run", 10, grid={"m": [5]}, claims=["naive"], keep=0), run())
    assert whole.cells == mc.load("run").cells


def test_a_new_outcome_leaves_the_rows_of_other_cells_readable():
    run("run")
    run("run", grid={"m": [5]}, outcomes=["bias"])
    frame = pd.read_parquet("run/replicates")
    assert frame.groupby("cell")["bias"].count().sort_values().tolist() == [0, 3000]
    assert_same_bits(run("run", outcomes=["bias"]), run(outcomes=["bias"]))


def test_an_edited_claim_is_tallied_afresh():
    for limit in (2, 3):
        bounds = {"mine": {"outcome": "error", "at_most": limit, "level": 0.9}}
        assert_same_bits(run("run", bounds=bounds), run(bounds=bounds))


def test_cells_are_keyed_by_value():
    def errors(**keys):
        return (
            mc.run("selection", claims=["naive"], replicates=50, **keys)
            .replicates()
            .to_pandas()
            .groupby("cell")["error"]
            .agg(list)
            .to_dict()
        )

    assert errors(grid={"m": [3, 10]}) == errors(grid={"m": [10.0, 3, 3]}, parameters={"theta": [0, 0]})
    assert list(errors().values()) == list(errors(parameters={"alpha": 0.1}).values())
    assert list(errors().values()) != list(errors(seed=2).values())


def test_results_are_never_mixed():
    run("run")
    before = snapshot("run")
    with pytest.raises(mc.InputError, match=r"seed is 1, not 2.*overwrite=True"):
        run("run", seed=2)
    with pytest.raises(mc.InputError, match="experiment is selection"):
        mc.run(uniforms(), out="run")
    assert snapshot("run") == before
    Path("run/notes.txt").write_text("mine")
    assert_same_bits(run("run", seed=2, overwrite=True, keep=5), run(seed=2, keep=5))
    assert Path("run/notes.txt").read_text() == "mine"


def test_files_that_are_not_ours_are_left_alone():
    Path("summary.parquet").write_text("precious")
    with pytest.raises(mc.InputError, match="not from a run"):
        run(".", overwrite=True)
    assert os.listdir() == ["summary.parquet"]


def test_without_a_folder_nothing_is_written():
    assert len(run().replicates()) == 6000
    assert not os.listdir()


def test_the_files_are_plain_parquet():
    result = run("run", keep="all")
    assert pd.read_parquet("run/summary.parquet")["theta"][0].tolist() == [0]
    assert pq.read_table("run/replicates").schema.types[:3] == ["string", "int64", "string"]
    assert pq.read_table("run/replicates").num_rows == 10_000
    assert "naive" in repr(result) and "<table>" in result._repr_html_()


def test_a_newer_format_is_refused():
    run("run")
    manifest = json.loads(Path("run/run.json").read_text())
    Path("run/run.json").write_text(json.dumps(manifest | {"format": 3}))
    with pytest.raises(mc.InputError, match="newer mcverify"):
        mc.load("run")


@pytest.mark.parametrize("pattern", ["state/tallies/*", "replicates/*", "summary.parquet"])
def test_a_truncated_file_is_computed_again(pattern):
    run("run")
    victim = next(Path("run").glob(pattern))
    victim.write_bytes(victim.read_bytes()[:300])
    with pytest.raises(mc.InputError, match="damaged"):
        assert mc.load("run").state and mc.load("run").replicates()
    assert_same_bits(run("run"), run())
    assert pq.read_table("run/replicates").num_rows == 6000


@pytest.fixture(scope="module")
def uninterrupted():
    return mc.run("selection", grid={"m": [4, 40]}, claims=["naive", "hybrid"], replicates=4e7, keep=300_000)


def started(*words, **options):
    """A run in a process of its own, once it has begun to store."""
    process = subprocess.Popen([*COMMAND, *words], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)
    while not Path("run/run.json").exists() and process.poll() is None:
        time.sleep(0.01)
    return process


def wait_for_a_checkpoint(process):
    while not any(Path("run/state/tallies").glob("part*")) and process.poll() is None:
        time.sleep(0.01)


def test_kill_9_at_random_moments(uninterrupted):
    generator = random.Random(1)
    for attempt in range(4):
        process = started(*LONG)
        wait_for_a_checkpoint(process) if attempt == 1 else time.sleep(generator.uniform(0, 3) * bool(attempt))
        process.kill()
        process.communicate()
        assert all(pq.read_table(path).num_rows for path in Path("run").rglob("*.parquet"))
        assert ("Unfinished" in invoke("show", "run").stdout) or attempt > 1
    assert invoke(*LONG).exit_code == 0
    assert_same_bits(mc.load("run"), uninterrupted)


def test_ctrl_c_says_how_to_resume_and_a_second_run_is_turned_away(uninterrupted):
    process = started(
        *LONG,
        "--overwrite",
        "--threads",
        "1",
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    second = invoke(*LONG)
    assert (second.exit_code, "in use by another run" in second.stderr) == (2, True)
    wait_for_a_checkpoint(process)
    process.send_signal(signal.SIGINT)
    message = process.communicate()[1]
    assert process.returncode == 130
    assert f"mcverify {' '.join(LONG)} --threads 1\n" in message
    assert invoke(*LONG).exit_code == 0
    assert_same_bits(mc.load("run"), uninterrupted)


def test_a_full_disk(uninterrupted):
    stopped = shell(*LONG, cwd=".", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000)))
    assert stopped.returncode == 3
    assert "cannot write" in stopped.stderr and "To resume" in stopped.stderr and "Traceback" not in stopped.stderr
    assert not list(Path("run").rglob("*.partial"))
    assert invoke(*LONG).exit_code == 0
    assert_same_bits(mc.load("run"), uninterrupted)


def test_a_folder_that_cannot_be_written():
    Path("file").write_text("")
    for out in ("file/run", "/proc/run"):  # unlike a folder's permissions, these stop root too
        refused = invoke("run", "selection", "--out", out)
        assert (refused.exit_code, "cannot write to" in refused.stderr) == (2, True)


def test_tallies_that_have_lost_their_manifest_join_no_other_run():
    for replicates in (100, 200):
        run("run", replicates, keep=0)
    for path in Path("run").glob("*.*"):
        path.unlink()
    run("run", seed=2)
    assert_same_bits(run("run", seed=2), run(seed=2))


@pytest.mark.parametrize("name", ["state/tables/mine.npy", "state/tallies/mine.csv"])
def test_clearing_a_folder_leaves_a_users_files(name):
    mine = Path("run", name)
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    run("run")
    run("run", overwrite=True)
    assert mine.read_text() == "mine"


@pytest.mark.parametrize("name", ["state/plan.parquet", "state/tallies/part-0.parquet"])
def test_a_users_file_with_the_name_of_ours_is_not_replaced(name):
    mine = Path("run", name)
    mine.parent.mkdir(parents=True)
    pd.DataFrame({"mine": [1]}).to_parquet(mine)
    with pytest.raises(mc.InputError, match="not from a run"):
        run("run")
    assert pd.read_parquet(mine)["mine"].tolist() == [1]
