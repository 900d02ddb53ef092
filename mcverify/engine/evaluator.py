"""Carries one study from its plan to its result."""

import contextlib
import itertools
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mcverify.engine.backends.choice import open_pool
from mcverify.engine.backends.devices import worker_for
from mcverify.engine.backends.pool import Pool
from mcverify.engine.progress import Progress
from mcverify.engine.scheduler import Scheduler
from mcverify.engine.spot_check import is_reproduced, is_upgraded
from mcverify.engine.worker import Done, Job
from mcverify.errors import InputError, RunError
from mcverify.evidence.records import Manifest, Record, Run
from mcverify.evidence.summary import tabulate
from mcverify.evidence.verdicts import is_settled, judge
from mcverify.model.experiment import Cell, Experiment
from mcverify.model.layout import Layout
from mcverify.results.result import Result
from mcverify.storage import compatibility
from mcverify.storage.folder import Store
from mcverify.storage.kept_rows import KeptRows
from mcverify.study.cell_records import resolve
from mcverify.study.plan import Plan
from mcverify.util import spans
from mcverify.util.limits import MAX_REPLICATES, checked_threads, memory_limit, require_memory
from mcverify.util.spans import Spans

_CHECKPOINT_SECONDS = 1.5
_FIRST_LOOK = 128  # replicates; with `until_decided`, cells are judged here and at each doubling
_SKETCH_BYTES = 16 * 4096  # typical of a continuous outcome


@dataclass
class Options:
    """How a study is run. None of it changes a number, though the last two choose which are computed."""

    threads: Any = None
    overwrite: bool = False
    device: str = "cpu"
    client: Any = None
    progress: bool = False
    shard: Any = None
    until_decided: bool = False

    def __post_init__(self) -> None:
        self.threads, self.shard = checked_threads(self.threads), compatibility.parse_shard(self.shard)
        if self.shard and self.until_decided:
            raise InputError("--until-decided cannot go with --shard: one shard does not see all the evidence")


class Execution:
    """Creating one checks everything and writes nothing; `run` does the work."""

    def __init__(self, plan: Plan, out: Path | None, options: Options, cleanup: contextlib.ExitStack) -> None:
        self.plan, self.options = plan, options
        self.store = Store(out) if out else None
        self.worker_class = worker_for(options.device, plan.experiment, is_remote=options.client is not None)
        manifest = compatibility.manifest_for(plan, options.shard, options.until_decided)
        manifest.devices = [options.device]
        stored: dict[str, Record] = {}
        self.found_a_run = False
        if self.store:
            cleanup.callback(self.store.unlock)
            self.found_a_run = self.store.holds_a_run()
            if not self.found_a_run:
                self.store.refuse_foreign_files()
            else:
                self.store.lock()
                if not options.overwrite:
                    stored = _joined(self.store, manifest, plan.experiment)
        self.records = resolve(plan, stored)
        self.state = Run(manifest, stored | self.records)
        for record in self.records.values():
            compatibility.assign(record, plan.replicates, options.shard)
        self._check_memory()
        self.changed: dict[str, Record] = {}
        self.last_checkpoint = time.monotonic()

    def _check_memory(self) -> None:
        cells, columns, study = len(self.records), len(self.state.computed_outcomes()), self.plan.study
        sketches = cells * columns * min(16 * self.plan.replicates, _SKETCH_BYTES)
        require_memory(sketches, f"tallying {columns} outcomes in each of {cells:,} cells")
        if self.store is None:
            rows = cells * min(self.plan.replicates, MAX_REPLICATES if study.keep == "all" else study.keep)
            require_memory(8 * rows * columns, f"keeping {rows:,} rows with no `out` folder")

    def run(self, progress: Progress) -> Result:
        with contextlib.closing(self._pool()) as pool:
            self._begin()
            scheduler = Scheduler(pool)
            try:
                for records in self._rounds():
                    covered = self.kept.covered()
                    jobs = [
                        job
                        for record in records
                        for job in missing_jobs(record, covered.get(record.id, ()), self.cells[record.id], self.layout)
                    ]
                    progress.expect(self.plan.name, sum(job.stop - job.start for job in jobs))
                    scheduler.run(jobs, lambda done: self._absorb(done, progress), self._tick)
            except BaseException:
                with contextlib.suppress(RunError):
                    self._checkpoint()
                raise
        self._checkpoint()
        self.state.manifest.finished = True
        tables = tabulate(self.state)
        if self.store:
            if self.options.until_decided:
                self.store.write_plan(self.state)
            self.store.finish(self.state, tables)
        return Result(
            self.state.manifest, self.store.path if self.store else None, tables, self.state, self.kept, self.plan
        )

    def _begin(self) -> None:
        store, keep = self.store, self.plan.study.keep
        if store:
            store.lock()
            if store.holds_a_run() != self.found_a_run:
                raise InputError(f"another run has just written to {store.path}: run again to resume it")
            if self.options.overwrite or not self.found_a_run:  # tallies with no manifest are of no known study
                store.clear()
        self.kept = KeptRows(store.replicates if store else None)
        covered = self.kept.covered()
        for record in self.records.values():
            record.keep = max(MAX_REPLICATES if keep == "all" else keep, spans.end(covered.get(record.id, ())))
        if store:
            store.write_tables(self.plan.tables)
            store.begin(self.state)
            self.kept.widen(self.state.computed_outcomes(), set(self.records))

    def _pool(self) -> Pool:
        experiment, options, computed = self.plan.experiment, self.options, self.state.computed_outcomes()
        wanted = tuple(name in computed for name in experiment.outcomes)
        seed = self.plan.study.seed
        self.layout = Layout(list(experiment.outcomes), {})
        self.cells = {cell: Cell(s.parameters, s.key, seed, wanted) for cell, s in self.plan.settings.items()}
        simulation = experiment.ready(list(self.cells.values()), None)
        for cell in self.cells.values():
            simulation.check(cell.parameters)
        affordable = max(1, int(memory_limit() / max(self.plan.memory, 1)))
        threads = 1 if options.device == "cuda" else min(options.threads, affordable)
        worker = self.worker_class(simulation, min(2 * threads, affordable))
        return open_pool(worker, threads, options.client)

    def _rounds(self) -> Iterator[list[Record]]:
        """The cells to work on, each with its replicates assigned.

        Looks come at fixed counts and never on a clock, so threads and interruptions change nothing.
        """
        records = list(self.records.values())
        if not self.options.until_decided:
            yield records
            return
        look, delta = _FIRST_LOOK, self.state.delta_per_row()
        limits = {record.id: record.replicates for record in records}
        while records:
            due = [record for record in records if record.reached() <= look]
            for record in due:
                compatibility.assign(record, min(look, limits[record.id]), None)
            yield due
            over = {r.id for r in due if r.replicates == limits[r.id] or _is_decided(r, delta)}
            records, look = [record for record in records if record.id not in over], 2 * look

    def _absorb(self, done: Done, progress: Progress) -> None:
        record = self.changed[done.job.name] = self.records[done.job.name]
        record.absorb(done.tallies, done.seconds, done.raised)
        self.kept.add(record, done.rows)
        progress.advance(done.stop - done.job.start)

    def _tick(self) -> None:
        if time.monotonic() > self.last_checkpoint + _CHECKPOINT_SECONDS:
            self._checkpoint()

    def _checkpoint(self) -> None:
        if self.store:
            self.store.log.write(self.changed.values())
            self.kept.flush()
        self.changed, self.last_checkpoint = {}, time.monotonic()


def missing_jobs(record: Record, kept: Spans, cell: Cell, layout: Layout) -> list[Job]:
    """The jobs that bring each of a cell's tallies, and its kept rows, up to what is assigned."""
    keep = spans.difference(spans.intersection(record.assigned, spans.span(0, record.keep)), kept)
    probes = record.probes
    if not record.tallies:
        return [Job(record.id, cell, layout, start, stop, probes, keep) for start, stop in record.assigned]
    missing = {probe: spans.difference(record.assigned, record.tally(probe).covered) for probe in probes}
    edges = sorted({edge for gaps in (keep, *missing.values()) for gap in gaps for edge in gap})
    jobs = []
    for piece in itertools.pairwise(edges):
        needed = tuple(probe for probe in probes if spans.intersection(missing[probe], (piece,)))
        if needed or spans.intersection(keep, (piece,)):
            jobs.append(Job(record.id, cell, layout, *piece, needed, keep))
    return jobs


def _joined(store: Store, manifest: Manifest, experiment: Experiment) -> dict[str, Record]:
    """The stored cells, if this run may add to them."""
    old, records = store.read_manifest(), None
    if old.fingerprint != manifest.fingerprint and is_upgraded(old, experiment):
        records = store.read().records
        if all(is_reproduced(store, old, record, experiment) for record in records.values()):
            old.fingerprint = manifest.fingerprint
    compatibility.join_manifests(old, manifest, store.path)
    return store.read().records if records is None else records


def _is_decided(record: Record, delta: float) -> bool:
    claims = record.claims.values()
    return bool(claims) and all(is_settled(claim, judge(claim, record, delta)) for claim in claims)
