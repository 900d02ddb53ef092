"""The one function that turns replicates into tallies, on a thread, a process or a cluster's worker."""

import functools
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg  # noqa: F401  (Numba calls this copy of BLAS, which must be loaded to be limited)
import threadpoolctl

from mcverify.evidence.accumulator import Accumulator
from mcverify.evidence.probes import Probe, Series
from mcverify.evidence.rare.runs import Order, Runs
from mcverify.evidence.records import KeptBlock
from mcverify.evidence.tallies import Tally
from mcverify.kernels.numerics.scratch import aligned_rows
from mcverify.model.comparisons.logs import Log
from mcverify.model.experiment import Cell, Raised, Simulation
from mcverify.model.layout import Layout, Method
from mcverify.util import position, spans
from mcverify.util.spans import Spans

_BLOCK_SECONDS = 0.03
_CAUTION = 256  # a new cell's first block allows for replicates this many times slower than the last cell's
_CACHED_VALUES = 1 << 17
_CACHED_SKETCHES = 32
_MOST_VALUES = 1 << 22  # in a block


class Job(NamedTuple):
    name: str  # its first word names the cell. Jobs of one name have the same cell and layout
    cell: Cell
    layout: Layout
    start: int
    stop: int
    probes: tuple[Probe, ...]
    keep: Spans  # the replicates whose rows are wanted
    outcomes: tuple[str, ...]  # that those rows hold
    methods: tuple[Method | None, ...]  # that are to run
    order: Order | None = None  # in rare mode

    @property
    def patience(self) -> float:
        """How many times the usual time a chunk may take. Each tally costs time to collect and to merge."""
        sketches = sum(isinstance(probe, Series) and probe.has_sketch for probe in self.probes)
        return min(max(1.0, sketches / 10, len(self.probes) / 200), 30.0)


class Done(NamedTuple):
    job: Job
    stop: int  # how far it got
    tallies: dict[Probe, Tally]
    rows: list[KeptBlock]
    seconds: float
    raised: Raised | None
    logs: dict[Method, Log]
    grain: int = 1  # a smaller job would take as long
    runs: Runs | None = None  # if the job had an order


class Blocks(NamedTuple):
    """Where one job's replicates are computed and counted."""

    fill: Callable[[int, int, Any], Raised | None]
    columns: Any
    capacity: int
    grain: int
    accumulator: Accumulator
    fetch: Callable[[list[int], int, int], np.ndarray]  # a copy of these rows, for some of the block's replicates
    logs: dict[Method, Log]  # that `fill` adds to


def _block_length(rows: int, sketches: int) -> int:
    """A block should stay in the cache, but not at the price of short rows, each of which costs time to start on.

    Starting on a row is dearest where its sketch must come back from memory, as it must if there are many.
    """
    bits, shortest = (rows - 1).bit_length(), 1 << 14 if sketches > _CACHED_SKETCHES else 512
    return min(max(_CACHED_VALUES >> bits, min(shortest, _MOST_VALUES >> bits), 16), 1 << 15)


@functools.cache
def _blas() -> threadpoolctl.ThreadpoolController:
    return threadpoolctl.ThreadpoolController()


def single_threaded_blas() -> Any:
    """A context manager. More BLAS threads would give other bits, and compete with ours."""
    return _blas().limit(limits=1)


class Worker:
    """Holds the set-up of the cells that are being worked on."""

    chunk_seconds = 0.1

    def __init__(self, simulation: type[Simulation], slots: int) -> None:
        self.simulation, self.slots = simulation, slots
        self._ready: OrderedDict[str, Simulation] = OrderedDict()
        self._steps: dict[str, int] = {}  # the size of block that suits each cell
        self._latest_step = 1
        self._lock = threading.Lock()
        # The memory of sketches is used again: the system takes longer to give it than we take to fill it.
        self._spare_pools: list[np.ndarray] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.simulation, self.slots)

    def run(self, jobs: list[Job], budget: float) -> list[Done]:
        """Work through the jobs for about `budget` seconds. No result depends on where that stops."""
        began, results = time.perf_counter(), list[Done]()
        for job in jobs:
            if results and time.perf_counter() > began + budget:
                results.append(Done(job, job.start, {}, [], 0.0, None, {}))
            else:
                results.append(self._run(job, began + budget * job.patience))
        return results

    def _set_up(self, job: Job) -> Simulation:
        cell = job.name
        with self._lock:
            if cell not in self._ready:
                if len(self._ready) >= self.slots:
                    self._ready.popitem(last=False)
                self._ready[cell] = self.simulation(job.cell)
            self._ready.move_to_end(cell)
            return self._ready[cell]

    def blocks(self, simulation: Simulation, job: Job) -> Blocks:
        with self._lock:
            spare = self._spare_pools.pop() if self._spare_pools else None
        accumulator = Accumulator(job.probes, job.layout, spare)
        used_rows = simulation.wanted.bit_count() + accumulator.rows - job.layout.size
        capacity = min(
            job.stop - job.start, max(_block_length(used_rows, accumulator.tables.sketches), simulation.grain)
        )
        columns, logs = aligned_rows(accumulator.rows, capacity), dict[Method, Log]()

        def fill(first: int, count: int, out: np.ndarray) -> Raised | None:
            return simulation.fill_and_log(first, count, out[: job.layout.size], logs)  # the rows below are derived

        def fetch(rows: list[int], start: int, stop: int) -> np.ndarray:
            return columns[rows, start:stop]

        return Blocks(fill, columns, capacity, simulation.grain, accumulator, fetch, logs)

    def _run(self, job: Job, deadline: float) -> Done:
        began = time.perf_counter()
        blocks = self.blocks(self._set_up(job), job)
        if blocks.accumulator.has_pairs and job.start % 2:
            blocks.fill(job.start - 1, 1, blocks.columns)
            blocks.accumulator.derive(blocks.columns, 1, job.start - 1)
            blocks.logs.clear()
        at, step, rows, raised = (
            job.start,
            self._steps.get(job.name) or max(blocks.grain, self._latest_step // _CAUTION),
            [],
            None,
        )
        now = time.perf_counter()
        while at < job.stop and (at == job.start or now < deadline):
            count = min(job.stop - at, step - at % step, blocks.capacity)
            with position.at(job.name.partition(" ")[0], at, count):
                raised_here = blocks.fill(at, count, blocks.columns)
            filling = time.perf_counter() - now  # smaller blocks would not make the tallies any quicker
            raised = raised or raised_here
            blocks.accumulator.add(blocks.columns, count, at)
            for start, stop in spans.intersection(job.keep, spans.span(at, at + count)):
                for method in job.methods:
                    values = blocks.fetch(job.layout.rows(job.outcomes, method), start - at, stop - at)
                    rows.append(KeptBlock(start, method, job.outcomes, values))
            at, before, now = at + count, now, time.perf_counter()
            seconds = now - before if blocks.accumulator.waits_for_a_device else filling
            affordable = min(int(count * _BLOCK_SECONDS / max(seconds, 1e-9)), 32 * step, 1 << 30)
            if affordable > step or seconds > _BLOCK_SECONDS:
                step = self._latest_step = self._steps[job.name] = max(
                    blocks.grain, 1 << max(affordable.bit_length() - 1, 0)
                )
        tallies = blocks.accumulator.collect(spans.span(job.start, at))
        self._spare_pools[self.slots :] = [blocks.accumulator.pool]
        return Done(job, at, tallies, rows, time.perf_counter() - began, raised, blocks.logs, blocks.grain)
