"""A `raise` in compiled code fails its replicate as it does in Python, though Python is not asked."""

from pathlib import Path

import psutil
import pytest
from helpers import assert_same_bits

import mcverify as mc
from mcverify.model.functions.program import Program
from mcverify.study.discovery import find_experiment

CHECKS = """
class Diverged(RuntimeError):
    pass


def checked(x, limit):
    if x > limit:
        raise Diverged(f"beyond {limit}")
    return x
"""
MODEL = """
import numpy as np
from checks import checked

import mcverify as mc


def fit(x, limit):
    assert x[0] < 1.5, "too far out"
    if x[1] > 1.5:
        raise FloatingPointError
    return checked(x[2], limit) + checked(x[3], 2 * limit)


def plainly(rng, limit: float = 1.0):
    return fit(rng.normal(size=4), limit)


def forgivingly(rng, limit: float = 1.0):
    x = rng.normal(size=4)
    try:
        return fit(x, limit)
    except AssertionError:
        return -99.0


def with_the_value(rng, limit: float = 1.0):
    x = rng.normal(size=4)
    if x[0] > 1:
        raise ValueError(f"{x[0]:.3f} is too large")
    return fit(x, limit)


def with_an_array_alive(rng):
    x = np.zeros(2000) + rng.random()
    if x[0] < 0.5:
        raise ValueError("low")
    return x.sum()


def drawn(rng):
    x = rng.normal(size=5)
    if x[4] > 1.5:
        raise ValueError("no data")
    return x


def compared(compile):
    comparison = mc.comparison(truth=0, compile=compile)(drawn)
    comparison.method(lambda x: fit(x, 1.0), name="fitted", compile=compile)
    comparison.method(lambda x: x[0], name="first", compile=compile)
    return comparison


anchor = mc.experiment(plainly)
"""


@pytest.fixture
def model():
    Path("checks.py").write_text(CHECKS)
    Path("model.py").write_text(MODEL)
    return find_experiment("model.py:anchor", Path())[0].function.__globals__


@pytest.fixture
def left_to_python(monkeypatch):
    """The replicates of `fill` that Python computes."""
    replicates, fill_one = [], Program.fill_one

    def counted(self, rng, replicate, *rest):
        replicates.append(replicate)
        fill_one(self, rng, replicate, *rest)

    monkeypatch.setattr(Program, "fill_one", counted)
    return replicates


@pytest.mark.parametrize(
    ("name", "needs_python"), [("plainly", False), ("forgivingly", True), ("with_the_value", True)]
)
def test_the_failures_and_their_messages_are_pythons(model, left_to_python, name, needs_python):
    keys = {"grid": {"limit": [0.5, 1.0]}, "replicates": 3000, "keep": "all", "threads": 1}
    compiled = mc.run(mc.experiment(model[name], compile=True), **keys)
    assert (max(left_to_python) > 200) == needs_python  # the first checks take the first few
    plain = mc.run(mc.experiment(model[name], compile=False), **keys)
    assert_same_bits(compiled, plain)
    assert min(compiled.outcomes["failed"].to_pylist()) > 600
    for cell, record in plain.state.records.items():
        assert compiled.state.records[cell].raised == record.raised
        for replicate in range(25):
            assert mc.replay(compiled, cell, replicate).error == mc.replay(plain, cell, replicate).error


def test_a_comparison_counts_each_message_as_python_does(model):
    compiled, plain = (mc.run(model["compared"](mode), replicates=3000, threads=1) for mode in (True, False))
    assert compiled.messages == plain.messages and len(plain.messages) == 5
    assert compiled.estimates() == plain.estimates()
    assert compiled.methods["failed"] == plain.methods["failed"]


def test_the_arrays_of_a_failed_replicate_are_freed(model):
    experiment = mc.experiment(model["with_an_array_alive"], compile=True)
    simulation = experiment.ready([experiment.parameters()], None)
    out, sizes = mc.kernels.numerics.scratch.aligned_rows(1, 100_000), []
    cell = simulation(mc.Cell(experiment.parameters(), mc.stream_key(1), 1, (True,)))
    with cell.program.compiled.code.borrowed() as loop:
        release = loop._release
        loop._release = lambda: sizes.append(psutil.Process().memory_info().rss) or release()
    before = psutil.Process().memory_info().rss
    cell.fill(0, 100_000, out)
    assert len(sizes) == 1 and sizes[0] - before < 50e6  # they would hold 800 MB by the end of the block
