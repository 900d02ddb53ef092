"""Chunks on a Dask cluster. Workers get the study once, and need no shared disk."""

import contextlib
import functools
import time
import uuid
import warnings
from collections.abc import Iterator
from typing import Any

from mcverify.engine.backends import local
from mcverify.engine.worker import Done, Job
from mcverify.errors import InputError, RunError
from mcverify.kernels.compiler.cache import digest_of_all
from mcverify.version import __version__

try:
    import distributed
except ImportError:
    raise InputError('a cluster needs the dask extra: in a clone, pip install ".[dask]"') from None

_CONNECT_SECONDS = 10
_CLUSTER_ERRORS = (distributed.KilledWorker, distributed.comm.CommClosedError, distributed.CancelledError)


@contextlib.contextmanager
def connect(address: str) -> Iterator[Any]:
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}: {error}") from None
    with client:
        yield client


def release() -> str:
    return f"{__version__} (kernels {digest_of_all()})"


def _release_checker() -> Any:
    """A function for workers. It is local, so it travels by value and runs where mcverify is old or absent."""
    expected = release()

    def complaint() -> str:
        try:
            from mcverify.engine.backends.dask import release as their_release

            found = their_release()
        except ImportError:
            found = "no usable version"
        return "" if found == expected else f"has {found} of mcverify, and this machine has version {expected}"

    return complaint


class _Study(distributed.WorkerPlugin):
    """The scheduler hands this to every worker, those that join later too."""

    def __init__(self, token: str, payload: bytes) -> None:
        self.name, self.payload = token, payload

    def setup(self, worker: Any) -> None:
        local.install(self.name, self.payload)

    def teardown(self, worker: Any) -> None:
        local.uninstall(self.name)


def _run_chunk(complaint: Any, token: str, jobs: list[Job], budget: float) -> list[Done]:
    if reason := complaint():
        raise RunError(f"a worker that joined {reason}")
    return local.run_installed(token, jobs, budget)


class ClusterPool(local.Pool):
    chunk_seconds = 0.8  # a task costs milliseconds to schedule and to send back

    def __init__(self, client: Any, payload: bytes) -> None:
        self.client, self.complaint = client, _release_checker()
        for address, reason in client.run(self.complaint).items():
            if reason:
                raise InputError(f"the worker at {address} {reason}: install the same on all")
        self.token = f"mcverify-{uuid.uuid4().hex}"
        self.futures: set[Any] = set()
        self._count_workers()
        with warnings.catch_warnings(action="ignore"):  # of a large message, which is sent only once
            client.register_plugin(_Study(self.token, payload))

    def _count_workers(self) -> None:
        self.workers, self.counted = max(1, sum(self.client.nthreads().values())), time.monotonic()

    def submit(self, jobs: list[Job]) -> Any:
        if time.monotonic() > self.counted + 2:  # a batch system adds workers as it finds room
            self._count_workers()
        # Dask searches lists and tuples for tasks, so the jobs go inside one opaque callable.
        future = self.client.submit(
            functools.partial(_run_chunk, self.complaint, self.token, jobs, self.budget), pure=False
        )
        self.futures.add(future)
        return future

    def result(self, future: Any) -> list[Done]:
        self.futures.discard(future)
        try:
            return future.result()
        except _CLUSTER_ERRORS as error:
            raise RunError(f"the cluster could not finish a chunk: {error}") from None

    def close(self) -> None:
        with contextlib.suppress(OSError, RuntimeError, *_CLUSTER_ERRORS):
            if self.client.status == "running":
                self.client.cancel(list(self.futures))
                self.client.unregister_worker_plugin(self.token)
