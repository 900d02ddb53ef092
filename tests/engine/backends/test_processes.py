import importlib
import multiprocessing
import os
import sys
import threading

import awkward_model
import numba
import numpy as np
import pytest
from helpers import assert_same_bits, outcomes

import mcverify as mc
from mcverify.engine.backends import by_value

SHIFT = 0.0


def test_caches_locks_and_late_imports_reach_two_processes():
    name = awkward_model.write()
    result = mc.run(name, replicates=300, threads=2)
    assert outcomes(result)["known"]["mean"] == awkward_model.KNOWN
    assert_same_bits(result, mc.run(name, replicates=300, threads=1))


def test_what_cannot_be_sent_is_refused_with_the_cure():
    with open(os.devnull, "wb") as stream, pytest.raises(mc.InputError, match=r"cannot be sent.*threads=1"):
        by_value.dumps(lambda: (stream, threading.current_thread()))


def process_and_value(function):
    experiment = mc.experiment(function, compile=False)
    values = mc.run(experiment, replicates=50, threads=2).replicates()["value"].to_pylist()
    return {int(value[0]) for value in values}, {value[1] for value in values}


@numba.njit
def shifted(x):
    return x + SHIFT


def test_the_next_run_takes_the_same_processes_and_the_code_as_it_now_is(monkeypatch):
    def function(rng) -> np.ndarray:
        return np.array([os.getpid(), shifted(0.0), rng.random()])

    monkeypatch.setitem(globals(), "SHIFT", 1.0)
    first, values = process_and_value(function)
    assert values == {1.0} and os.getpid() not in first
    ours = {process.pid for process in multiprocessing.active_children()}
    monkeypatch.setitem(globals(), "SHIFT", 2.0)
    second, values = process_and_value(function)
    assert values == {2.0} and second <= ours
    monkeypatch.setenv("A_NEW_VARIABLE", "1")
    assert not process_and_value(function)[0] & ours


def test_a_process_that_has_imported_a_file_of_the_users_is_not_used_again(tmp_path, monkeypatch):
    def function(rng) -> np.ndarray:
        return np.array([os.getpid(), importlib.import_module("edited_helper").VALUE, rng.random()])

    monkeypatch.syspath_prepend(tmp_path)
    for value in (1.0, 22.0):
        (tmp_path / "edited_helper.py").write_text(f"VALUE = {value}")
        monkeypatch.delitem(sys.modules, "edited_helper", raising=False)
        assert process_and_value(function)[1] == {value}
