import json
import os
import signal
import threading
import time
from pathlib import Path

import awkward_model
import pytest
import tails
from helpers import assert_same_bits, invoke, outcomes
from models import uniforms

import mcverify as mc

distributed = pytest.importorskip("distributed")

LOOPBACK = {
    "host": "127.0.0.1",
    "dashboard_address": None,
    "worker_dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
}

MODEL = """
import mcverify as mc

@mc.experiment
def resampled(rng, table: mc.Table) -> float:
    return table[rng.integers(len(table)), 0] + rng.normal()
"""

BATCHED = """
from typing import NamedTuple

import numpy as np
from scipy import stats

import mcverify as mc

class Walk(NamedTuple):
    covers: bool
    start: np.ndarray

@mc.experiment(batch=True)
def walk(rng, scale, n: int = 5) -> Walk:
    theta = rng.normal(0, scale)
    x = rng.normal(mc.each(theta), size=n)
    return Walk(stats.ttest_1samp(x, theta[:, None], axis=1).pvalue > 0.1, x[:, :3].cumsum(axis=1))

@walk.prepare
def spread(variance: float = 4.0):
    return {"scale": variance**0.5}

@walk.claim
def exact():
    return mc.probability("covers", level=0.9, exact=True)

@walk.claim
def variances(variance):
    return mc.variance("start", equals=variance * np.arange(1, 4) ** 2 + np.arange(1, 4))
"""


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def test_a_cluster_compares_methods_as_one_process_does(client):
    @mc.comparison(truth=0, compile=False)
    def sample(rng):
        return rng.normal(size=3)

    @sample.method
    def shaky(data, rng):
        return 1 / int(data[0]) + rng.normal()

    remote, local = mc.run(sample, client=client), mc.run(sample, threads=1)
    assert_same_bits(remote, local)
    assert remote.measures() == local.measures() and remote.messages == local.messages and len(local.messages) == 1


def test_a_cluster_gives_the_local_far_tail(client):
    keys = {
        "rare": True,
        "parameters": {"n": 4},
        "bounds": {"tail": {"outcome": "value", "at_most": 4, "failure": 1e-4}},
    }
    assert mc.run(tails.normal_mean, client=client, **keys).summary == mc.run(tails.normal_mean, **keys).summary


def test_a_cluster_gives_the_local_search_and_certificate(client):
    keys = {"over": {"risks": (0.1, 0.9)}, "parameters": {"n": 20}, "replicates": 20_000}
    there, here = (
        mc.search("erm_finite", "uniform_deviation", client=c, **keys) for c in (client.scheduler.address, None)
    )
    assert (there.trials, there.table) == (here.trials, here.table)
    there, here = (mc.certify("erm_finite", "uniform_deviation", client=c, **keys) for c in (client, None))
    assert (there.tiles, there.table) == (here.tiles, here.table)


def test_a_cluster_gives_the_local_bits_and_resumes_a_local_run(client):
    keys = {"grid": {"n": [20, 200]}, "claims": ["uniform_deviation", "decomposition"]}
    mc.run("erm_finite", replicates=1234, out="run", **keys)
    assert_same_bits(
        mc.run("erm_finite", replicates=3e6, out="run", client=client, **keys),
        mc.run("erm_finite", replicates=3e6, **keys),
    )


def test_a_users_code_and_data_reach_the_workers(client):
    Path("model.py").write_text(MODEL)
    Path("table.csv").write_text("x\n1\n5\n")
    words = ["run", "model.py:resampled", "--set", "table=table.csv"]
    assert (
        invoke(*words, "--scheduler", client.scheduler.address, "--out", "far").exit_code
        == invoke(*words, "--out", "near").exit_code
        == 0
    )
    assert_same_bits(mc.load("far"), mc.load("near"))


def test_caches_locks_and_late_imports_reach_the_workers(client):
    name = awkward_model.write()
    result = mc.run(name, replicates=300, client=client)
    assert outcomes(result)["known"]["mean"] == awkward_model.KNOWN
    assert_same_bits(result, mc.run(name, replicates=300, threads=1))


def test_a_scheduler_file_that_comes_late_and_a_cluster_with_no_workers(monkeypatch):
    """As under Slurm, where the three programs start together. Each step waits for the run to say what it lacks."""
    from mcverify.engine.backends import dask

    said = []
    with distributed.LocalCluster(n_workers=0, processes=False, protocol="tcp", **LOOPBACK) as cluster:

        def help_out(message):
            said.append(message)
            if len(said) == 1:
                Path("scheduler.json").write_text(json.dumps({"address": cluster.scheduler_address}))
            else:
                cluster.scale(1)

        monkeypatch.setattr(dask, "say", help_out)
        assert_same_bits(mc.run(uniforms(), client=Path("scheduler.json")), mc.run(uniforms()))
    assert "to write scheduler.json" in said[0]
    assert "has no workers" in said[1]


def test_a_file_that_no_scheduler_wrote_is_refused():
    Path("scheduler.json").write_text("[]")
    with pytest.raises(mc.InputError, match="not a file that `dask scheduler"):
        mc.run(uniforms(), client="scheduler.json")


def test_a_killed_worker_loses_nothing(client):
    keys = {"parameters": {"pause": 1e-3}, "replicates": 6000, "keep": "all"}
    victim, before = next(iter(client.run(os.getpid).values())), set(client.nthreads())
    threading.Timer(1.5, os.kill, (victim, signal.SIGKILL)).start()
    assert_same_bits(mc.run(uniforms(), client=client, **keys), mc.run(uniforms(), threads=8, **keys))
    while set(client.nthreads()) >= before:
        time.sleep(0.1)
    client.wait_for_workers(2)


def test_a_worker_with_another_version_is_refused(client):
    def pretend(version):
        import mcverify.engine.backends.dask

        mcverify.engine.backends.dask.__version__ = version

    client.run(pretend, "0.0.1", workers=list(client.nthreads())[:1])
    with pytest.raises(mc.InputError, match=r"has 0\.0\.1"):
        mc.run("selection", client=client, out="run")
    client.run(pretend, mc.__version__)
    assert not Path("run").exists()


def test_a_batch_function_gives_the_local_bits_and_resumes_a_local_run(client):
    Path("batched.py").write_text(BATCHED)
    keys = {"grid": {"n": [5, 300]}, "keep": "all"}
    mc.run("batched.py:walk", replicates=1234, out="run", threads=1, **keys)  # which ends inside a batch
    remote = mc.run("batched.py:walk", replicates=20_000, out="run", client=client, **keys)
    assert_same_bits(remote, mc.run("batched.py:walk", replicates=20_000, threads=1, **keys))
    assert remote.manifest.mode == "batch"
    estimates, errors = (remote.summary[name].to_numpy() for name in ("estimate", "mcse"))
    assert (abs(estimates - [0.9, 5, 18, 39] * 2) < 4 * errors).all()


def test_a_batch_function_from_a_notebook_is_steered_and_fails_as_it_does_here(client):
    @mc.experiment(batch=True)
    def mean(rng, n: int = 4, limit: float = 99.0) -> float:
        x = rng.normal(size=n)
        if x.max() > limit:
            raise ValueError("too large")
        return x.mean(axis=1)

    keys = {"rare": True, "bounds": {"tail": {"outcome": "value", "at_most": 2, "failure": 1e-4}}}
    assert mc.run(mean, client=client, **keys).summary == mc.run(mean, threads=1, **keys).summary
    keys = {"parameters": {"limit": 4.6}, "replicates": 500_000}
    remote = mc.run(mean, client=client, **keys)
    assert_same_bits(remote, mc.run(mean, threads=1, **keys))
    assert "fails its whole batch" in str(remote)
