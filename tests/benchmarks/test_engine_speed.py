"""Start-up, overhead, threads, a cluster, kept rows, memory and the report."""

import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import COMMAND, shell

import mcverify as mc

SCALING = {"selection": ["naive", "bonferroni"], "erm_finite": ["uniform_deviation"], "lasso": ["optimality"]}
GRID = {"m": range(1, 101), "theta": [[t] for t in np.linspace(0, 1, 100)]}


@pytest.mark.parametrize("words", ["--help", "list", "run selection --overwrite"])
def test_start_up(race, words):
    race("one command", words, lambda _: shell(*words.split(), cwd=".", check=True), count=1)


def test_first_run(race, tmp_path_factory):
    def run(_):
        cache = {"NUMBA_CACHE_DIR": str(tmp_path_factory.mktemp("cache"))}
        shell("run", "selection", "--overwrite", cwd=".", env=cache, check=True)

    race("one command", "run selection, compiling", run, count=1, rounds=1)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("name", SCALING)
def test_threads(race, name, threads):
    def run(count):
        mc.run(name, claims=SCALING[name], replicates=count, threads=threads)

    race(f"threads, {name}", "mcverify" if threads == 2 else "one thread", run, seconds=1)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_few_slow_replicates(race, threads):
    def run(count):
        mc.run(
            "penalized",
            parameters={"n": 500, "p": 2000, "sigma": 5, "folds": 10},
            claims=["beats_baseline"],
            replicates=count,
            threads=threads,
        )

    race("threads, four slow replicates", "mcverify" if threads == 2 else "one thread", run, count=4, rounds=2)


@pytest.mark.parametrize("side", ["mcverify", "Dask"])
def test_cluster(race, side):
    def run(count, client=None):
        mc.run("selection", claims=SCALING["selection"], replicates=count, threads=2, client=client)

    if side == "mcverify":
        return race("two cores", side, run, count=10**9, rounds=2)
    distributed = pytest.importorskip("distributed")
    with distributed.Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as client:
        race("two cores", side, lambda count: run(count, client), count=10**9, rounds=2)


@pytest.mark.parametrize("out", [None, "run"])
@pytest.mark.parametrize("claims", [["naive", "bonferroni"], None])
def test_tiny_cells(race, claims, out):
    def run(count):
        mc.run("selection", grid=GRID if count > 1 else {}, claims=claims, replicates=10, out=out, overwrite=True)

    race(
        f"a cell of 10,000, {'two' if claims else 'all'} claims",
        "stored" if out else "in memory",
        run,
        count=10_000,
        rounds=1,
    )


def test_a_report_on_ten_thousand_cells(race):
    mc.run("erm_finite", grid={"n": range(101, 201), "M": range(1, 101)}, replicates=100, out="run")
    race(
        "one command",
        "report on 10,000 cells",
        lambda _: shell("report", "run", cwd=".", check=True),
        count=1,
        rounds=1,
    )


@pytest.mark.parametrize("side", ["mcverify", "pyarrow"])
def test_keeping_every_row(race, side):
    block, outcomes = 1 << 20, ["error", "bias", "winner"]
    labels = {name: pa.DictionaryArray.from_arrays(np.zeros(block, np.int32), ["ok"]) for name in ("cell", "status")}
    table = pa.table(
        labels | {"replicate": np.arange(block)} | {name: np.random.default_rng(1).random(block) for name in outcomes}
    )

    def ours(count):
        mc.run("selection", claims=[], outcomes=outcomes, replicates=count, keep="all", out="run", overwrite=True)

    def alone(count):
        for part in range(count // block):
            pq.write_table(
                table, f"{part}.parquet", compression="none", use_dictionary=list(labels), write_statistics=False
            )

    race('keep = "all"', side, ours if side == "mcverify" else alone, count=20 * block, rounds=3)


@pytest.mark.parametrize(("replicates", "keep"), [("1e9", "1000"), ("1e8", "all")])
def test_memory(replicates, keep, capsys):
    words = ["run", "selection", "--claims", "naive,bonferroni", "--replicates", replicates, "--keep", keep]
    # In a fresh parent, since a child's peak starts at its parent's size.
    code = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True, stdout=s.DEVNULL)\n"
    code += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    peak = int(subprocess.check_output([sys.executable, "-c", code, *COMMAND, *words]))
    with capsys.disabled():
        print(f"\npeak memory at {replicates} replicates, keeping {keep}: {peak / 1000:.0f} MB")
