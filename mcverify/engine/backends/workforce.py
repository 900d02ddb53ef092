"""Starts worker processes, and keeps them for a while after a run: starting one takes longer than many runs do."""

import contextlib
import mmap
import multiprocessing
import multiprocessing.resource_tracker
import os
import pickle
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from multiprocessing.process import BaseProcess

import loky.backend
import loky.backend.resource_tracker

from mcverify.engine.backends import child
from mcverify.engine.backends.pool import Chunk
from mcverify.util import position

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_RESTING_SECONDS = 120


def started(function: Callable[..., None], *arguments: object) -> BaseProcess:
    """Unlike multiprocessing's, loky's processes do not run the user's script again."""
    context = loky.backend.get_context("loky")
    process: BaseProcess = context.Process(target=function, args=arguments, daemon=True, env=_ONE_THREAD)
    process.start()
    return process


@contextlib.contextmanager
def ctrl_c_held_back() -> Iterator[None]:
    """A process that starts meanwhile inherits this, so Ctrl-C cannot reach it before it ignores the signal."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    for tracker in (multiprocessing.resource_tracker, loky.backend.resource_tracker):
        tracker.ensure_running()  # starting one lets the signal through again
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _surroundings() -> object:
    """What a process inherits as it starts."""
    return os.getcwd(), list(sys.path), dict(os.environ)


class Process:
    def __init__(self) -> None:
        with tempfile.NamedTemporaryFile(prefix="mcverify-", delete=False) as file:
            file.truncate(position.SIZE)
            self.position = position.Position(memoryview(mmap.mmap(file.fileno(), position.SIZE)))
        self.position_file, self.surroundings = file.name, _surroundings()
        self.chunk: Chunk | None = None
        self.delivered: set[str] = set()
        self.connection, their_connection = multiprocessing.Pipe()
        their_lifeline, self.lifeline = multiprocessing.Pipe(duplex=False)
        with their_connection, their_lifeline:
            self.process = started(child.serve, their_connection, their_lifeline, file.name)

    def forgets_its_run(self) -> bool:
        """Whether it is then as good as a new one."""
        if self.chunk is None and self.delivered:  # one that has had no order may still be starting
            self.delivered = set()
            with contextlib.suppress(EOFError, OSError):
                self.connection.send_bytes(pickle.dumps(None))
                return self.connection.poll(1) and bool(pickle.loads(self.connection.recv_bytes()))
            return False
        return self.chunk is None


_resting: list[Process] = []
_lock = threading.Lock()
_alarm: threading.Timer | None = None


def _take_resting() -> list[Process]:
    with _lock:
        if _alarm:
            _alarm.cancel()
        taken, _resting[:] = list(_resting), []
    return taken


def hire(count: int) -> list[Process]:
    resting, surroundings = _take_resting(), _surroundings()
    fit = [item for item in resting if item.surroundings == surroundings and item.process.is_alive()][:count]
    _end([item for item in resting if item not in fit])
    with ctrl_c_held_back():
        return fit + [Process() for _ in range(count - len(fit))]


def release(processes: list[Process]) -> None:
    """One that is in the middle of a chunk ends now."""
    global _alarm
    fit: list[Process] = []
    try:
        fit = [item for item in processes if item.forgets_its_run()]
    finally:
        _end([item for item in processes if item not in fit])
    if fit:
        fit += _take_resting()
        with _lock:
            _resting.extend(fit)
            _alarm = threading.Timer(_RESTING_SECONDS, lambda: _end(_take_resting()))
            _alarm.daemon = True
            _alarm.start()


def _end(processes: list[Process]) -> None:
    for process in processes:
        process.process.terminate()
        process.lifeline.close()
        process.connection.close()
    for process in processes:
        process.process.join(1)
        with contextlib.suppress(OSError):
            os.remove(process.position_file)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_resting.clear)  # they are the parent's
