"""Chunks on this machine's other processes, for code that holds the GIL.

Each process has a pipe of its own, where an executor has one queue for all and two threads to serve it. So an answer
takes a tenth of the time, a process gets each parcel once, and the pool knows what a process was doing when it died.
"""

import contextlib
import mmap
import multiprocessing
import multiprocessing.connection
import multiprocessing.resource_tracker
import os
import pickle
import signal
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from multiprocessing.process import BaseProcess

import loky.backend
import loky.backend.resource_tracker

from mcverify.engine.backends import child
from mcverify.engine.backends.parcels import Outbox, with_jobs
from mcverify.engine.backends.pool import Chunk, Pool
from mcverify.engine.worker import Done, Worker
from mcverify.errors import RunError
from mcverify.util import position
from mcverify.util.position import Place

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class WorkerDied(RunError):
    """A worker's process ended in the middle of a chunk."""


def started(function: Callable[..., None], *arguments: object) -> BaseProcess:
    """Unlike multiprocessing's, loky's processes do not run the user's script again."""
    context = loky.backend.get_context("loky")
    process: BaseProcess = context.Process(target=function, args=arguments, daemon=True, env=_ONE_THREAD)
    process.start()
    return process


class _Process:
    def __init__(self) -> None:
        with tempfile.NamedTemporaryFile(prefix="mcverify-", delete=False) as file:
            file.truncate(position.SIZE)
            self.position = position.Position(memoryview(mmap.mmap(file.fileno(), position.SIZE)))
        self.position_file = file.name
        self.chunk: Chunk | None = None
        self.delivered: set[str] = set()
        self.connection, their_connection = multiprocessing.Pipe()
        their_lifeline, self.lifeline = multiprocessing.Pipe(duplex=False)
        with their_connection, their_lifeline:
            self.process = started(child.serve, their_connection, their_lifeline, file.name)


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


class ProcessPool(Pool):
    """The processes start with the first job. Each has one chunk at a time, so none waits behind a slow one."""

    def __init__(self, worker: Worker, processes: int) -> None:
        self._outbox = Outbox(worker)
        self._processes: list[_Process] = []
        self._waiting: deque[Chunk] = deque()
        super().__init__(processes, worker.chunk_seconds)

    def _start(self, chunk: Chunk) -> None:
        if not self._processes:
            with ctrl_c_held_back():
                self._processes.extend(_Process() for _ in range(self.workers))
        self._waiting.append(chunk)
        if idle := next((process for process in self._processes if process.chunk is None), None):
            self._give_next(idle)

    def _give_next(self, process: _Process) -> None:
        process.chunk = self._waiting.popleft() if self._waiting else None
        if process.chunk is not None:
            order, keys = self._outbox.order(process.chunk, self.budget)
            parcels = {key: self._outbox.parcels[key] for key in keys if key not in process.delivered}
            process.delivered.update(keys)
            with contextlib.suppress(OSError):  # it has died, which waiting for its answer will show
                process.connection.send_bytes(pickle.dumps((parcels, order), pickle.HIGHEST_PROTOCOL))

    def _finished(self, timeout: float) -> tuple[Chunk, list[Done]] | None:
        busy = {process.connection: (process, process.chunk) for process in self._processes if process.chunk}
        ready = multiprocessing.connection.wait(busy, timeout)
        if not ready:
            for process, _ in busy.values():
                if not process.process.is_alive():  # a process of its own making may hold its pipe open
                    raise self._death_of(process)
            return None
        # Each in turn, so that a quick worker cannot keep the others waiting.
        process, chunk = next(pair for connection, pair in busy.items() if connection in ready)
        self._processes.remove(process)
        self._processes.append(process)
        try:
            reply = process.connection.recv_bytes()
        except (EOFError, OSError):
            raise self._death_of(process) from None
        self._give_next(process)
        outcome = pickle.loads(reply)
        if isinstance(outcome, BaseException):
            raise outcome
        return chunk, with_jobs(chunk, outcome)

    def _death_of(self, process: _Process) -> WorkerDied:
        process.process.join(5)
        status, place = process.process.exitcode or 0, process.position.place()
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        if cause == "Killed":
            cause = "killed, as one is when memory runs out"
        doing = f" in {place}{self.setting_at(place)}" if place else ""
        return WorkerDied(f"a worker process died{doing}: {cause}")

    def remote_places(self) -> list[Place]:
        return [place for process in list(self._processes) if (place := process.position.place())]

    def _stop(self) -> None:
        processes, self._processes = self._processes, []
        for process in processes:
            process.process.terminate()
            process.lifeline.close()
            process.connection.close()
        for process in processes:
            process.process.join(1)
            with contextlib.suppress(OSError):
                os.remove(process.position_file)
