"""Machine code is reused, in this process and in the next, and never after what it was made from has changed."""

import pickle
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from helpers import outcomes

import mcverify as mc
from mcverify.kernels.compiler import code_store
from mcverify.model.compiling import cache, compiler

SHIFT = 0.0
WEIGHTS = np.ones(2)

SCRIPT = """
import sys
import mcverify as mc
import my_helpers

@mc.experiment(compile=True)
def model(rng) -> float:
    return my_helpers.moved(rng.random())

print(int(mc.run(model, replicates=5).outcomes["min"][0].as_py()), "mcverify.model.compiling.compiler" in sys.modules)
"""


@pytest.fixture
def compilations(monkeypatch, tmp_path):
    """With empty caches, lists each function that is compiled."""
    names, compile_loop = [], compiler.compile_loop
    monkeypatch.setattr(code_store, "folder", lambda: tmp_path / "code")
    monkeypatch.setattr(cache, "_recent", type(cache._recent)())
    monkeypatch.setattr(compiler, "compile_loop", lambda f, *rest: names.append(f.__name__) or compile_loop(f, *rest))
    return names


def least(experiment, **keywords):
    return int(outcomes(mc.run(experiment, replicates=10, threads=1, **keywords))["value"]["min"])


def test_changed_globals_give_new_numbers_without_compiling(monkeypatch, compilations):
    @mc.experiment
    def shifted(rng, n=1) -> float:
        return SHIFT + WEIGHTS[rng.integers(2)] + rng.random(n).mean()

    assert least(shifted, out="run") == 1
    monkeypatch.setitem(globals(), "SHIFT", 5.0)
    monkeypatch.setitem(globals(), "WEIGHTS", np.full(3, 10.0))
    assert least(shifted, parameters={"n": 4}) == 15
    with pytest.raises(mc.InputError, match="has changed"):
        least(shifted, out="run")
    assert compilations == ["shifted"]

    cache._recent.clear()
    (entry,) = code_store.folder().iterdir()
    entry.write_bytes(entry.read_bytes()[:-500] + bytes(500))
    assert (least(shifted), len(compilations)) == (15, 2)


def test_a_function_without_source_is_compiled_with_its_globals_as_they_are(compilations):
    scope = {"np": np, "LEVELS": np.array([1.0, 2.0])}
    exec("def model(rng, how='a', k=2) -> float: return np.sum(LEVELS[: k + (how == 'b')]) + rng.random()", scope)
    experiment = mc.experiment(compile=True)(scope["model"])
    assert least(experiment) == least(experiment) == 3
    scope["LEVELS"][0] = 5
    assert (least(experiment), len(compilations)) == (7, 2)


@numba.njit
def jitted_shift(x, at):
    return x[at] + SHIFT


@pytest.mark.parametrize("compile", [True, False])
def test_the_users_own_jitted_helper_sees_a_changed_global(monkeypatch, compile):
    @mc.experiment(compile=compile)
    def model(rng) -> float:
        return jitted_shift(rng.random(2), rng.integers(2))

    assert least(model) == 0
    monkeypatch.setitem(globals(), "SHIFT", 3.0)
    assert least(model) == 3


def test_the_users_own_jitted_helper_has_its_indices_checked():
    @mc.experiment
    def model(rng) -> float:
        return jitted_shift(rng.random(2), rng.integers(4))

    result = mc.run(model, replicates=1000, threads=1)
    assert outcomes(result)["value"]["failed"] == pytest.approx(500, abs=70)
    assert "IndexError" in repr(result)


def test_a_worker_gets_the_machine_code(compilations):
    from mcverify.engine.backends import by_value

    @mc.experiment
    def model(rng, n=3) -> float:
        return stats_of(rng.random(n))

    def stats_of(x):
        return x.sum() * np.arange(4).sum()

    cell = mc.Cell(model.parameters(), np.uint64(1), 0, (True,))
    simulation, here, there = model.ready([cell.parameters], None), np.empty((1, 9)), np.empty((1, 9))
    simulation(cell).fill(0, 9, here)
    cache._recent.clear()
    next(code_store.folder().iterdir()).unlink()
    sent = pickle.loads(by_value.dumps(simulation))(cell)
    sent.fill(0, 9, there)
    assert sent.program.compiled and len(compilations) == 1
    np.testing.assert_array_equal(here, there)


def test_the_next_process_compiles_only_after_an_edit():
    def run(shift):
        Path("my_helpers.py").write_text(f"def moved(x):\n    return x + {shift}\n")
        command = [sys.executable, "-B", "model.py"]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()

    Path("model.py").write_text(SCRIPT)
    assert [run(1), run(1), run(2)] == [["1", "True"], ["1", "False"], ["2", "True"]]
