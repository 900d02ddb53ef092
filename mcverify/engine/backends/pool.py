"""What every back end offers: it takes chunks of jobs, and gives back what was done."""

import abc
import weakref
from collections.abc import Sequence

from mcverify.engine.worker import Done, Job
from mcverify.model.parameters import column_value
from mcverify.util import formatting
from mcverify.util.position import Place

Chunk = list[Job]

open_pools: "weakref.WeakSet[Pool]" = weakref.WeakSet()


class Pool(abc.ABC):
    """One thread submits to it and receives from it. It takes jobs of any cell for as long as it is open."""

    def __init__(self, workers: int, chunk_seconds: float) -> None:
        self.workers = workers
        self.chunk_seconds = chunk_seconds
        self.in_flight: list[Chunk] = []  # submitted, and not yet received
        open_pools.add(self)

    @property
    def budget(self) -> float:
        """Seconds a chunk may take: longer with many workers, since one thread merges for all."""
        return min(self.chunk_seconds + 0.005 * self.workers, 1.0)

    def submit(self, chunk: Chunk) -> None:
        self.in_flight.append(chunk)
        self._start(chunk)

    def receive(self, timeout: float) -> list[Done]:
        """What one chunk got done, or nothing if none ends in time. Raises what its worker raised."""
        finished = self._finished(timeout)
        if finished is None:
            return []
        chunk, results = finished
        self.in_flight = [other for other in self.in_flight if other is not chunk]
        return results

    def close(self) -> None:
        """Drop the work in flight, and let the workers go."""
        open_pools.discard(self)
        self._stop()

    def remote_places(self) -> Sequence[Place]:
        """The replicates that are being computed outside this process. Any thread may ask."""
        return ()

    def setting_at(self, place: Place) -> str:
        """The parameters of the cell, in brackets, if it is one of those in flight."""
        job = next((job for chunk in self.in_flight for job in chunk if job.name.startswith(place.cell)), None)
        values = [] if job is None else [(name, column_value(value)) for name, value in job.cell.parameters]
        words = ", ".join(f"{name} = {formatting.setting(value)}" for name, value in values if value is not None)
        return f" ({words})" if words else ""

    @abc.abstractmethod
    def _start(self, chunk: Chunk) -> None: ...

    @abc.abstractmethod
    def _finished(self, timeout: float) -> tuple[Chunk, list[Done]] | None: ...

    @abc.abstractmethod
    def _stop(self) -> None: ...
