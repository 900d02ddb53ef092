"""Replicates that crash or never end, and users who lose patience. Each test is a program of its own."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from helpers import COMMAND

pytestmark = pytest.mark.skipif(os.name != "posix", reason="they send signals")

BLOCKS = """
import ctypes, time
import mcverify as mc
from mcverify.engine import watchdog
from mcverify.util import position

watchdog.PATIENCE_SECONDS = 0.2

class Parameters(mc.Parameters):
    n: int = 7

def experiment(misbehave, holds):
    class Simulation(mc.Simulation):
        holds_gil = holds

        def fill(self, first, count, out):
            for replicate in range(first, first + count):
                position.current().numbers[position.REPLICATE] = replicate
                if replicate == 4321:
                    misbehave()
            out[:, :count] = 0.0

    return mc.Experiment("blocks", Parameters, Simulation, {"zero": mc.Outcome()}, replicates=5000)

def crash():
    ctypes.string_at(0)

def swallow_ctrl_c():
    try:
        time.sleep(1000)
    except:
        pass
    time.sleep(1000)

crash_in_a_process = experiment(crash, holds=True)
crash_in_a_thread = experiment(crash, holds=False)
"""

ENDLESS = """
import mcverify as mc
from mcverify.engine import watchdog

watchdog.PATIENCE_SECONDS = 0.2

@mc.experiment(compile={compile})
def endless(rng, n: int = 7) -> float:
    u = rng.random()
    while u < 1e-4:
        u *= rng.random()
    return u

mc.run(endless, replicates=10**6, threads=2)
"""


@contextlib.contextmanager
def started(*command):
    """In a group of its own, as a terminal's job is."""
    process = psutil.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    with process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def script(text):
    Path("script.py").write_text(text)
    return started(sys.executable, "script.py")


def assert_all_end(processes):
    def is_running(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    deadline = time.monotonic() + 60
    while any(map(is_running, processes)):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def press_ctrl_c(process):
    children = process.children(recursive=True)
    os.killpg(process.pid, signal.SIGINT)
    _, errors = process.communicate(timeout=60)
    assert process.returncode == -signal.SIGINT
    assert errors.rstrip().endswith("KeyboardInterrupt")
    assert_all_end(children)


@pytest.mark.parametrize("name", ["crash_in_a_process", "crash_in_a_thread"])
def test_a_segmentation_fault_is_status_3_and_names_the_replicate(name):
    Path("model.py").write_text(BLOCKS)
    with started(*COMMAND, "run", f"model.py:{name}", "--threads", "2") as process:
        _, errors = process.communicate(timeout=300)
    assert process.returncode == 3
    for words in ("replicate 4321 of cell", "Segmentation fault", "To resume"):
        assert words in errors
    assert "Traceback" not in errors


@pytest.mark.parametrize("compile", [True, False])
def test_an_endless_replicate_is_named_and_ctrl_c_stops_a_script(compile):
    with script(ENDLESS.format(compile=compile)) as process:
        line = process.stderr.readline()
        assert line.startswith("replicate ")
        assert "(n = 7) is still running" in line
        press_ctrl_c(process)


def test_a_bare_except_does_not_swallow_ctrl_c():
    with script(BLOCKS + "mc.run(experiment(swallow_ctrl_c, holds=True), threads=1)") as process:
        assert process.stderr.readline().startswith("replicate 4321 of cell")
        press_ctrl_c(process)


def test_kill_9_while_workers_start_leaves_no_orphan():
    with script(ENDLESS.format(compile=False)) as process:
        while len(children := process.children(recursive=True)) < 4:  # two workers and two trackers
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
        assert_all_end(children)
