"""Chunks on a GPU. The chunk function is the CPU's; the columns and the tallies live on the device."""

from typing import Any

import numpy as np
from numba import cuda

from mcverify.engine.worker import Blocks, Job, Worker
from mcverify.evidence.accumulator import Accumulator
from mcverify.evidence.probes import Probe
from mcverify.evidence.tallies import Tally
from mcverify.kernels.cuda import events as gpu_events
from mcverify.kernels.cuda import moments as gpu_moments
from mcverify.kernels.cuda.launch import affordable_lanes
from mcverify.kernels.cuda.sketch import DeviceSketch
from mcverify.kernels.reduce import counting, moments, sketch
from mcverify.model.experiment import Simulation
from mcverify.model.layout import Layout
from mcverify.util.spans import Spans

_MOST_REPLICATES = 1 << 26
_NODES = 1 << 16


class GpuWorker(Worker):
    """For one thread. Device memory is costly to allocate, so it is kept from one job to the next."""

    chunk_seconds = 0.5

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.current: tuple[Simulation, Any] | None = None
        self.columns: Any = None
        self.size_asked = 0
        self.sketches: list[Any] = []

    def blocks(self, simulation: Simulation, job: Job) -> Blocks:
        if self.current is None or self.current[0] is not simulation:
            self.current = None  # frees the last cell's arrays first
            self.current = simulation, simulation.on_gpu()
        size = min(_MOST_REPLICATES, 1 << max(8, (job.stop - job.start - 1).bit_length()))
        if size > self.size_asked:
            self.columns, self.size_asked = None, size
            self.columns = cuda.device_array((job.layout.size, affordable_lanes(8 * job.layout.size, size)))
        columns = self.columns

        def fetch(rows: list[int], start: int, stop: int) -> np.ndarray:
            return np.array([columns[row, start:stop].copy_to_host() for row in rows])

        accumulator = GpuAccumulator(job.probes, job.layout, self.sketches)
        return Blocks(self.current[1], columns, columns.shape[1], 1 << 18, accumulator, fetch, logs={})


class GpuAccumulator(Accumulator):
    waits_for_a_device = True

    def __init__(self, probes: Any, layout: Layout, sketches: list[Any]) -> None:
        super().__init__(probes, layout)
        self.sketches = sketches
        sketches += [DeviceSketch() for _ in range(len(self.series) - len(sketches))]
        self.partial_events = cuda.to_device(self.event_states[:, None].repeat(gpu_events.BLOCKS, 1))
        self.states = cuda.to_device(self.series_states)
        self.new_nodes, self.most_new_nodes = cuda.device_array((len(self.series), _NODES, 5)), 0
        self.event_tables = cuda.to_device(self.events), cuda.to_device(self.limits)
        self.targets = [
            (tuple(series), sketches[i], self.states[i], self.new_nodes[i])
            for i, series in enumerate(self.series.tolist())
        ]
        self.marks = [cuda.event(), cuda.event()]

    def add(self, columns: Any, count: int, first: int) -> None:
        new_nodes = gpu_moments.stretches_in(first, count) + moments.MAX_NODES
        if self.most_new_nodes + new_nodes > _NODES:
            self._fetch_nodes()
        self.most_new_nodes += new_nodes
        for series, table, state, nodes in self.targets:
            table.add(columns, count, series, state)
            gpu_moments.add(columns, count, first, series, state, nodes)
        if len(self.events):
            gpu_events.add(columns, count, first, *self.event_tables, self.partial_events)
        # The caller sizes its blocks by the clock, so it must wait; but only for the block before, or the GPU would.
        self.marks.reverse()
        self.marks[0].record()
        self.marks[1].synchronize()

    def _fetch_nodes(self) -> None:
        states = self.states.copy_to_host()
        for i, used in enumerate(states[:, counting.NODES].tolist()):
            new = self.new_nodes[i, :used].copy_to_host()
            merged = moments.merge_nodes(
                self.nodes[i, : self.series_states[i, counting.NODES]], new[np.argsort(new[:, moments.START])]
            )
            self.nodes[i, : len(merged)], self.series_states[i] = merged, (*states[i, : counting.NODES], len(merged))
        states[:, counting.NODES], self.most_new_nodes = 0, 0
        self.states.copy_to_device(states)

    def collect(self, covered: Spans) -> dict[Probe, Tally]:
        self._fetch_nodes()
        pool = [sketch.empty_pool(0)]
        for offsets, table in zip(self.offsets, self.sketches, strict=False):
            for page, buckets in table.take().items():
                offsets[page] = sum(map(len, pool))
                pool.append(buckets.ravel())
        self.pool = np.concatenate(pool)
        self.pool[0] = self.pool.size
        for state, partials in zip(self.event_states, self.partial_events.copy_to_host(), strict=True):
            counting.merge_events(state, partials)
        return super().collect(covered)
