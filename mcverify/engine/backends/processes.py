"""Chunks on this machine's other processes, for code that holds the GIL.

Each process has a pipe of its own, where an executor has one queue for all and two threads to serve it. So an answer
takes a tenth of the time, a process gets each parcel once, and the pool knows what a process was doing when it died.
"""

import contextlib
import multiprocessing.connection
import pickle
import signal
from collections import deque

from mcverify.engine.backends import workforce
from mcverify.engine.backends.parcels import Outbox, with_jobs
from mcverify.engine.backends.pool import Chunk, Pool
from mcverify.engine.backends.workforce import Process
from mcverify.engine.worker import Done, Worker
from mcverify.errors import RunError
from mcverify.util.position import Place


class WorkerDied(RunError):
    """A worker's process ended in the middle of a chunk."""


class ProcessPool(Pool):
    """The processes are hired with the first job. Each has one chunk at a time, so none waits behind a slow one."""

    def __init__(self, worker: Worker, processes: int) -> None:
        self._outbox = Outbox(worker)
        self._processes: list[Process] = []
        self._waiting: deque[Chunk] = deque()
        super().__init__(processes, worker.chunk_seconds)

    def _start(self, chunk: Chunk) -> None:
        if not self._processes:
            self._processes = workforce.hire(self.workers)
        self._waiting.append(chunk)
        if idle := next((process for process in self._processes if process.chunk is None), None):
            self._give_next(idle)

    def _give_next(self, process: Process) -> None:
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

    def _death_of(self, process: Process) -> WorkerDied:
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
        workforce.release(processes)
