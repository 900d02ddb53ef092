"""Chunks on a Dask cluster. Workers get the user's code and tables once, and need no shared disk."""

import contextlib
import functools
import json
import os
import queue
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

from mcverify.engine.backends import parcels
from mcverify.engine.backends.pool import Chunk, Pool
from mcverify.engine.backends.processes import ProcessPool, WorkerDied
from mcverify.engine.progress import say
from mcverify.engine.watchdog import local_places
from mcverify.engine.worker import Done, Worker
from mcverify.errors import InputError, RunError, option
from mcverify.kernels.compiler.cache import digest_of_all
from mcverify.util.position import Place
from mcverify.version import __version__

try:
    import distributed
except ImportError:
    raise InputError('a cluster needs the dask extra: in a clone, pip install ".[dask]"') from None

_CONNECT_SECONDS = 10
_FILE_SECONDS = 300  # a scheduler that starts with the job may be slow to write its file to a shared disk
_RECOUNT_SECONDS = 2  # a batch system adds workers as it finds room
_AUTOPSY_SECONDS = 30
_CHUNK_SECONDS = 0.8  # a task costs milliseconds to schedule and to send back
_CLUSTER_ERRORS = (distributed.KilledWorker, distributed.comm.CommClosedError, distributed.CancelledError)


@contextlib.contextmanager
def connect(scheduler: str | os.PathLike[str]) -> Iterator[distributed.Client]:
    """`scheduler` is an address, or the file that `dask scheduler --scheduler-file` writes."""
    name = os.fspath(scheduler)
    is_file = "://" not in name and (name.endswith(".json") or os.path.isfile(name) or os.sep in name)
    address = _address_in(name) if is_file else name
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}: {error}") from None
    with client:
        yield client


def _address_in(file: str) -> str:
    """Dask would wait for the file in silence, and for ever."""
    if not _is_written(file):
        say(f"waiting for a Dask scheduler to write {file}")
    deadline = time.monotonic() + _FILE_SECONDS
    while not _is_written(file) and time.monotonic() < deadline:
        time.sleep(0.1)
    try:
        return str(json.loads(Path(file).read_bytes())["address"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{option('client', file)}: this is not a file that `dask scheduler --scheduler-file` wrote ({error})"
        ) from None


def _is_written(file: str) -> bool:
    return os.path.isfile(file) and os.path.getsize(file) > 0


def release() -> str:
    return f"{__version__} (kernels {digest_of_all()})"


def _release_checker() -> Callable[[], str]:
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


class _Parcel(distributed.WorkerPlugin):
    """The scheduler hands this to every worker, those that join later too."""

    def __init__(self, key: str, content: bytes) -> None:
        self.name = key
        self.content = content

    def setup(self, worker: distributed.Worker) -> None:
        parcels.deliver(self.name, self.content)

    def teardown(self, worker: distributed.Worker) -> None:
        parcels.discard(self.name)


def _run_chunk(complaint: Callable[[], str], order: parcels.Order) -> list[Done]:
    if reason := complaint():
        raise RunError(f"a worker that joined {reason}")
    return parcels.carry_out(order)


class ClusterPool(Pool):
    def __init__(self, worker: Worker, client: distributed.Client) -> None:
        self._worker = worker
        self._client = client
        self._complaint = _release_checker()
        for address, reason in client.run(self._complaint).items():
            if reason:
                raise InputError(f"the worker at {address} {reason}: install the same on all")
        self._outbox = parcels.Outbox(worker)
        self._delivered: set[str] = set()
        self._chunks: dict[distributed.Future, Chunk] = {}
        self._ended: queue.SimpleQueue[distributed.Future] = queue.SimpleQueue()
        self._is_deserted = False
        self._counted = self._heard = time.monotonic()
        super().__init__(max(1, sum(client.nthreads().values())), _CHUNK_SECONDS)

    def _count_workers(self) -> None:
        threads = sum(self._client.nthreads().values())
        if threads == 0 and not self._is_deserted:
            address = self._client.scheduler.address
            say(f"the Dask scheduler at {address} has no workers: waiting for `dask worker {address}`")
        self.workers, self._is_deserted, self._counted = max(1, threads), threads == 0, time.monotonic()

    def _start(self, chunk: Chunk) -> None:
        order, keys = self._outbox.order(chunk, self.budget)
        for key in set(keys) - self._delivered:
            self._delivered.add(key)
            with warnings.catch_warnings(action="ignore"):  # of a large message, which is sent only once
                self._client.register_plugin(_Parcel(key, self._outbox.parcels[key]))
        # Dask searches lists and tuples for tasks, so the order goes inside one opaque callable.
        future = self._client.submit(functools.partial(_run_chunk, self._complaint, order), pure=False)
        self._chunks[future] = chunk
        future.add_done_callback(self._ended.put)

    def _finished(self, timeout: float) -> tuple[Chunk, list[Done]] | None:
        try:
            if time.monotonic() > self._counted + _RECOUNT_SECONDS:
                self._count_workers()
            future = self._ended.get(timeout=timeout)
            chunk, self._heard = self._chunks.pop(future), time.monotonic()
            return chunk, parcels.with_jobs(chunk, future.result())
        except queue.Empty:
            return None
        except distributed.KilledWorker:
            raise RunError(f"each worker that took up one chunk died. {self._autopsy(chunk)}") from None
        except (OSError, *_CLUSTER_ERRORS) as error:
            raise RunError(f"the cluster could not finish a chunk: {error}") from None

    def _autopsy(self, chunk: Chunk) -> str:
        """Dask does not know what a dead worker was doing, so the chunk is tried on a process here, which does.

        A chunk that only waited on those workers may be blamed too, so others that are in flight are tried too.
        """
        with contextlib.closing(ProcessPool(self._worker, 1)) as pool:
            pool.chunk_seconds = self.budget
            for suspect in [chunk, *list(self._chunks.values())[:8]]:
                pool.submit(suspect)
            deadline = time.monotonic() + _AUTOPSY_SECONDS
            try:
                while pool.in_flight and time.monotonic() < deadline:
                    pool.receive(0.2)
            except WorkerDied as death:
                return f"When it was tried here, {death}"
        place = Place(chunk[0].name, chunk[0].start, chunk[0].stop - chunk[0].start)
        return f"It began with {place}{self.setting_at(place)}, and did no harm here: the workers may lack memory"

    def remote_places(self) -> list[Place]:
        if not self._chunks or time.monotonic() < self._heard + 2 * self.budget:
            return []
        try:
            answers = self._client.run(local_places, on_error="ignore", callback_timeout=2)
        except Exception:  # the scheduler or a worker does not answer, which the run itself will find
            return []
        return [place for places in answers.values() for place in places]

    def _stop(self) -> None:
        with contextlib.suppress(OSError, RuntimeError, *_CLUSTER_ERRORS):
            if self._client.status == "running":
                self._client.cancel(list(self._chunks))
                for key in self._delivered:
                    self._client.unregister_worker_plugin(key)
