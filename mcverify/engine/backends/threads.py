"""Chunks in this process."""

import queue
import threading
import time

from mcverify.engine.backends.pool import Chunk, Pool
from mcverify.engine.worker import Done, Worker

_PARTING_SECONDS = 1.0  # for chunks that are under way when the pool closes


class ThreadPool(Pool):
    """For code that releases the GIL. Python would wait at exit for an executor's threads, even for an endless one."""

    def __init__(self, worker: Worker, threads: int) -> None:
        super().__init__(threads, worker.chunk_seconds)
        self._worker = worker
        self._waiting: queue.SimpleQueue[Chunk | None] = queue.SimpleQueue()
        self._ended: queue.SimpleQueue[tuple[Chunk, list[Done] | BaseException]] = queue.SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._is_open = True

    def _start(self, chunk: Chunk) -> None:
        self._waiting.put(chunk)
        if len(self._threads) < min(self.workers, len(self.in_flight)):
            thread = threading.Thread(target=self._serve, name="mcverify", daemon=True)
            thread.start()
            self._threads.append(thread)

    def _serve(self) -> None:
        while (chunk := self._waiting.get()) is not None and self._is_open:
            try:
                self._ended.put((chunk, self._worker.run(chunk, self.budget)))
            except BaseException as error:
                self._ended.put((chunk, error))

    def _finished(self, timeout: float) -> tuple[Chunk, list[Done]] | None:
        try:
            chunk, outcome = self._ended.get(timeout=timeout)
        except queue.Empty:
            return None
        if isinstance(outcome, BaseException):
            raise outcome
        return chunk, outcome

    def _stop(self) -> None:
        self._is_open = False
        for _ in range(self.workers):
            self._waiting.put(None)
        deadline = time.monotonic() + _PARTING_SECONDS
        for thread in self._threads:
            thread.join(max(0.0, deadline - time.monotonic()))


class CallersThread(Pool):
    """For plain Python on one core. Ctrl-C and a debugger then reach the user's function itself."""

    def __init__(self, worker: Worker) -> None:
        super().__init__(1, worker.chunk_seconds)
        self._worker = worker

    def _start(self, chunk: Chunk) -> None:
        """It runs when its result is asked for."""

    def _finished(self, timeout: float) -> tuple[Chunk, list[Done]]:
        return self.in_flight[0], self._worker.run(self.in_flight[0], self.budget)

    def _stop(self) -> None:
        """Nothing is under way."""
