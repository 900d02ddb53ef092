"""Where chunks run on this machine: threads, or processes for code that holds the GIL."""

import contextlib
import pickle
import sys
import threading
from collections.abc import Iterable
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from typing import Any

from mcverify.engine.worker import Done, Job, Worker, single_threaded_blas
from mcverify.errors import InputError, RunError

_installed: dict[str, Any] = {}  # in a worker process: each run's Worker, pickled until it is first used
_unpacking = threading.Lock()


class Pool:
    """Runs chunks on threads. The kernels release the GIL."""

    chunk_seconds = Worker.chunk_seconds

    def __init__(self, worker: Worker, workers: int) -> None:
        self.worker, self.workers, self.chunk_seconds = worker, workers, worker.chunk_seconds
        self.executor: Any = ThreadPoolExecutor(workers, "mcverify")

    @property
    def budget(self) -> float:
        """Seconds a chunk may take: longer with many workers, since one thread merges for all."""
        return min(self.chunk_seconds + 0.005 * self.workers, 1.0)

    def submit(self, jobs: list[Job]) -> Any:
        return self.executor.submit(self.worker.run, jobs, self.budget)

    def result(self, future: Any) -> list[Done]:
        return future.result()

    def close(self) -> None:
        self.executor.shutdown(wait=False, cancel_futures=True)


class ProcessPool(Pool):
    def __init__(self, payload: bytes, workers: int) -> None:
        import loky

        self.workers = workers
        one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
        self.executor = loky.ProcessPoolExecutor(
            workers, initializer=_start_process, initargs=(payload,), env=one_thread
        )

    def submit(self, jobs: list[Job]) -> Any:
        return self.executor.submit(run_installed, "", jobs, self.budget)

    def result(self, future: Any) -> list[Done]:
        try:
            return future.result()
        except BrokenExecutor:
            raise RunError("a worker process died, as one does when memory runs out") from None

    def close(self) -> None:
        self.executor.shutdown(kill_workers=True)


def _start_process(payload: bytes) -> None:
    import os
    import signal

    import psutil

    def exit_with(parent: psutil.Process) -> None:
        parent.wait()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=exit_with, args=(psutil.Process().parent(),), daemon=True).start()
    install("", payload)


def pack(worker: Worker, local_modules: Iterable[str]) -> bytes:
    """The worker with its data, and with the user's own modules by value: another machine cannot import them."""
    import cloudpickle

    registered = cloudpickle.list_registry_pickle_by_value()
    with contextlib.ExitStack() as stack:
        for name in (set(local_modules) & sys.modules.keys()) - registered - {"__main__"}:
            cloudpickle.register_pickle_by_value(sys.modules[name])
            stack.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        try:
            return bytes(cloudpickle.dumps(worker))
        except (TypeError, pickle.PicklingError) as error:
            raise InputError(f"the experiment uses something that cannot be sent to another process: {error}") from None


def install(token: str, payload: bytes) -> None:
    _installed[token] = payload


def uninstall(token: str) -> None:
    _installed.pop(token, None)


def run_installed(token: str, jobs: list[Job], budget: float) -> list[Done]:
    with _unpacking:
        if isinstance(_installed[token], bytes):
            _installed[token] = pickle.loads(_installed[token])
            single_threaded_blas()  # for good: the process's threads share the setting
    results: list[Done] = _installed[token].run(jobs, budget)
    return results
