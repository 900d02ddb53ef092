"""What travels between a pool and its workers in other processes.

A parcel is something large or slow to pickle: the user's code, a table, the class of the parameters. Each goes to a
worker once, and a chunk's jobs name it by its key.
"""

import io
import pickle
import sys
import threading
import types
import uuid
from collections.abc import Hashable
from typing import Any, NamedTuple

from mcverify.engine.backends import by_value
from mcverify.engine.backends.pool import Chunk
from mcverify.engine.worker import Done, Worker, single_threaded_blas
from mcverify.inputs.tables import Table
from mcverify.model.libraries import is_installed


class Order(NamedTuple):
    """A chunk on its way to a worker."""

    worker: str  # the key of that parcel
    jobs: bytes
    budget: float


class Outbox:
    """A pool's parcels."""

    def __init__(self, worker: Worker) -> None:
        self.parcels: dict[str, bytes] = {}
        self._keys: dict[Hashable, str | None] = {}
        self._worker = self._add(worker)

    def order(self, chunk: Chunk, budget: float) -> tuple[Order, list[str]]:
        """The order, and the keys of the parcels that a worker needs for it."""
        stream = io.BytesIO()
        pickler = _JobPickler(stream, self)
        pickler.dump(chunk)
        return Order(self._worker, stream.getvalue(), budget), [self._worker, *pickler.needed]

    def key_of(self, item: Table | type | types.FunctionType) -> str | None:
        """None for a class or a function that a worker can import."""
        if item not in self._keys:
            self._keys[item] = self._add(item) if isinstance(item, Table) or not _is_importable(item) else None
        return self._keys[item]

    def _add(self, item: object) -> str:
        key = f"mcverify-{uuid.uuid4().hex}"
        self.parcels[key] = by_value.dumps(item)
        return key


def _is_importable(item: type | types.FunctionType) -> bool:
    return is_installed(item.__module__) and getattr(sys.modules.get(item.__module__), item.__name__, None) is item


class _JobPickler(pickle.Pickler):
    def __init__(self, stream: io.BytesIO, outbox: Outbox) -> None:
        super().__init__(stream, pickle.HIGHEST_PROTOCOL)
        self.outbox = outbox
        self.needed: list[str] = []

    def reducer_override(self, item: object) -> Any:
        if isinstance(item, (Table, type, types.FunctionType)) and (key := self.outbox.key_of(item)):
            self.needed.append(key)
            return _opened, (key,)
        return NotImplemented


def with_jobs(chunk: Chunk, results: list[Done]) -> list[Done]:
    """The results of `carry_out`, whole again."""
    return [done._replace(job=job) for job, done in zip(chunk, results, strict=True)]


# The rest runs in a worker's process.

_inbox: dict[str, Any] = {}  # a parcel stays pickled until it is first needed, so that a fault is a chunk's
_opening = threading.RLock()
_AT_START = frozenset(sys.modules)


def deliver(key: str, parcel: bytes) -> None:
    _inbox[key] = parcel


def discard(key: str) -> None:
    _inbox.pop(key, None)


def forget_all() -> bool:
    """Returns whether nothing of the user's is left. A module that was imported from its file could go stale."""
    _inbox.clear()
    by_value.forget_modules()
    imported = [name for name, module in list(sys.modules.items()) if getattr(module, "__file__", None)]
    return all(is_installed(name) for name in imported if name not in _AT_START)


def _opened(key: str) -> Any:
    with _opening:
        if isinstance(_inbox[key], bytes):
            _inbox[key] = pickle.loads(_inbox[key])
            single_threaded_blas()  # for good: the process's threads share the setting
        return _inbox[key]


def carry_out(order: Order) -> list[Done]:
    """The results go back without their jobs, which the pool still has."""
    results = _opened(order.worker).run(pickle.loads(order.jobs), order.budget)
    return [done._replace(job=None) for done in results]
