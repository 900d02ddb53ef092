"""Which back end runs a study."""

from typing import TYPE_CHECKING

from mcverify.engine.backends.pool import Pool
from mcverify.engine.backends.threads import CallersThread, ThreadPool
from mcverify.engine.worker import Worker

if TYPE_CHECKING:
    import distributed


def open_pool(worker: Worker, threads: int, client: "distributed.Client | None" = None) -> Pool:
    """A cluster if there is one; otherwise threads, or processes for code that holds the GIL."""
    if client is not None:
        from mcverify.engine.backends.dask import ClusterPool

        return ClusterPool(worker, client)
    if not worker.simulation.holds_gil:
        return ThreadPool(worker, threads)
    if threads == 1:
        return CallersThread(worker)
    from mcverify.engine.backends.processes import ProcessPool

    return ProcessPool(worker, threads)
