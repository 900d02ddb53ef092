"""Holds one run open, with its pool and its folder, and computes the cells that it is given."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from mcverify.engine import guards, spot_check
from mcverify.engine.backends.choice import open_pool
from mcverify.engine.backends.compile_ahead import compiling_ahead
from mcverify.engine.backends.devices import worker_for
from mcverify.engine.jobs import JobMaker, assign, rows_to_keep
from mcverify.engine.options import Options
from mcverify.engine.progress import Progress
from mcverify.engine.scheduler import Scheduler
from mcverify.engine.worker import Done, Job, single_threaded_blas
from mcverify.errors import InputError, RunError, naming, option
from mcverify.evidence import summary
from mcverify.evidence.accumulator import is_plain
from mcverify.evidence.records import Record
from mcverify.inputs.tables import Table
from mcverify.model import data_files
from mcverify.model.experiment import Simulation
from mcverify.results.result import Result
from mcverify.storage import compatibility
from mcverify.storage.manifest import Run, manifest_for
from mcverify.storage.recorder import Recorder
from mcverify.study.cell_records import RecordMaker, stored_setting
from mcverify.study.plan import Plan, Setting
from mcverify.util import spans
from mcverify.util.limits import memory_limit, rare_collections


class Evaluator:
    """Made by `open_evaluators`. Call `evaluate` as often as needed, and then `finish`."""

    def __init__(self, plan: Plan, recorder: Recorder, options: Options, progress: Progress) -> None:
        """Checks the plan against its folder, and readies the code. It writes nothing."""
        self.plan, self.options, self._recorder, self.progress = plan, options, recorder, progress
        self._worker_class = worker_for(options.device, plan.experiment, is_remote=options.client is not None)
        self._folder, stored = recorder.store.path if recorder.store else None, recorder.stored
        self.run = Run(manifest_for(plan, self._folder, options.device, options.part), {})
        self.run.manifest.until_decided = options.until_decided
        if stored and self._folder:
            compatibility.join_manifests(stored.manifest, self.run.manifest, self._folder)
        self.settings: dict[str, Setting] = {}
        self._records = RecordMaker(plan)
        self._unlisted: dict[str, Record] = {}  # stored cells that have not been asked for
        self._renewed: set[str] = set()  # cells whose kept rows lack an outcome
        self._take_over(stored.records if stored else {})
        if plan.study.rare:
            from mcverify.engine.rare.worker import RareWorker  # which a plain run need not wait to import

            guards.require_rare_mode(plan, options, self.run.records.values())
            self._worker_class = RareWorker
        self._ready_code(stored.manifest.mode if stored else None)
        if stored:
            self._spot_check()
        self._scheduler: Scheduler | None = None
        self._sharing: dict[str, list[Record]] = {}  # the cells that each job serves, by its name
        self._can_succeed = False  # whether a replicate is known to
        if options.client is not None:
            self._open_scheduler()  # a cluster that cannot run the study says so now

    def evaluate(self, settings: Sequence[Setting], replicates: int | Sequence[int]) -> list[Record]:
        """Bring these cells up to this many replicates, or each to its own number. The plan need not list them."""
        self._admit([s for s in settings if s.name not in self.settings or s.name in self._unlisted])
        records = [self.run.records[setting.name] for setting in settings]
        counts = replicates if isinstance(replicates, Sequence) else [replicates] * len(settings)
        for record, setting, count in zip(records, settings, counts, strict=True):
            before = record.assigned
            assign(record, setting, count, self.options.part)
            if record.assigned != before:
                self._recorder.note_plan()
        self._complete(records)
        return records

    def admit(self, setting: Setting, revise: Callable[[Record], Record]) -> Record:
        """Take one cell ahead of `evaluate`, with its record as `revise` leaves it. A refused cell leaves no trace."""
        self.jobs.simulation.check(setting.parameters)
        self._admit([setting], revise)
        return self.run.records[setting.name]

    def release(self, names: Iterable[str]) -> None:
        """Forget cells whose tallies have been read, so that a long search stays small, in memory and on disk."""
        for name in names:
            del self.run.records[name], self.settings[name]
            self._recorder.note_plan()

    def checkpoint(self) -> None:
        self._recorder.checkpoint()

    @property
    def is_resumed(self) -> bool:
        return self._recorder.stored is not None

    @property
    def simulation(self) -> type[Simulation]:
        return self.jobs.simulation

    def delta_per_row(self) -> float:
        return summary.delta_per_row(self.run.records.values(), self.run.manifest.delta)

    def finish(self) -> Result:
        self._complete(self._unlisted.values())  # their claims may have been edited
        self._close_pool()
        tables = self._recorder.finish()
        kept, comparison = self._recorder.kept, self._recorder.comparison
        return Result(
            self.run.manifest, self._folder, tables, self.run, kept=kept, plan=self.plan, comparison=comparison
        )

    def _take_over(self, stored: Mapping[str, Record]) -> None:
        """Make the records of the stored cells, in their order, and then of the plan's new ones."""
        plan = self.plan
        for name in dict.fromkeys([*stored, *plan.settings]):
            old = stored.get(name)
            if name in plan.settings:
                setting = plan.settings[name]
                record = self._enter(self._records.planned(setting, old), setting, old)
                assign(record, setting, plan.replicates_for(record), self.options.part)
            elif old and (old.has_work or self.options.part):
                setting = stored_setting(old, plan.model, plan.experiment, self._table)
                record = self._unlisted[name] = self._enter(self._records.restated(setting, old), setting, old)
                assign(record, setting, old.reached(), self.options.part)
        self._records.require_defined_bounds()
        guards.require_room(self.run.records.values(), is_stored=self._folder is not None)

    def _enter(self, record: Record, setting: Setting, old: Record | None) -> Record:
        if old and record.ranges.keys() != old.ranges.keys():
            self._renewed.add(record.id)
        if record.tallies:
            guards.require_flags(record)
        self.settings[record.id], self.run.records[record.id] = setting, record
        return record

    def _table(self, label: str) -> Table | None:
        digest, store = self.run.manifest.tables.get(label), self._recorder.store
        if digest is None or store is None:
            return None
        return next((table for table in self.plan.tables if table.label == label), None) or store.read_table(
            label, digest
        )

    def _ready_code(self, mode: str | None) -> None:
        experiment, seed = self.plan.experiment, self.plan.study.seed
        cells = [setting.parameters for setting in self.settings.values()]
        with data_files.noting_reads(experiment.files_read) if self.plan.identity.digest else contextlib.nullcontext():
            simulation = experiment.ready(cells, mode)
        if self._folder:
            self.run.manifest.files |= data_files.digests_of(experiment.files_read)
        self.jobs = JobMaker(experiment, simulation, seed)
        self.run.manifest.record_code(simulation)
        for record in self.run.records.values():
            self._check_cell(record)

    def _check_cell(self, record: Record) -> None:
        setting = self.settings[record.id]
        self.jobs.simulation.check(setting.parameters)
        if self.options.device != "cpu":
            job = self.jobs.job(record.id, setting, tuple(record.ranges), record.method_keys, spans.span(0, 1))
            if not is_plain(record.probes, job.layout):
                raise InputError(
                    "a GPU does not tally variances, ratios, formulas of outcomes or long arrays: "
                    f"use {option('device', 'cpu')}"
                )

    def _spot_check(self) -> None:
        records = [record for record in self.run.records.values() if record.samples]
        growing = {record.id for record in records if record.done() < spans.size(record.assigned) or record.rare_runs}
        if reason := spot_check.spot_check(self.jobs, records, self.settings, self.run.manifest, growing):
            raise compatibility.mixing_error(self._folder or Path(), reason)

    def begin(self) -> None:
        self._recorder.begin(self.run, self.plan.tables, self._renewed)
        self._renewed = set()
        self._can_succeed = any(guards.has_a_value(record) for record in self.run.records.values() if record.tallies)

    def _admit(self, settings: list[Setting], revise: Callable[[Record], Record] | None = None) -> None:
        """Take cells that the plan does not list."""
        known, has_new_columns = self.run.manifest.tables, False
        for setting in settings:
            old = self._unlisted.pop(setting.name, None)
            record = self._records.planned(setting, old)
            record = self._enter(revise(record) if revise else record, setting, old)
            self._check_cell(record)
            has_new_columns |= not record.ranges.keys() <= set(self._recorder.kept.schema.names)
            tables = [table for table in setting.tables() if table.label not in known]
            known |= {table.label: table.digest for table in tables}
            self._recorder.add_tables(tables)
            self._recorder.note_plan()
        if has_new_columns or self._renewed:
            self._recorder.conform_rows(self._renewed)
            self._renewed = set()

    def _complete(self, records: Iterable[Record]) -> None:
        distinct = list({record.id: record for record in records}.values())
        if self.options.part:
            for record in spot_check.take_common_samples(self.jobs, distinct, self.settings):
                self._recorder.note_tallies(record)
        jobs: list[Job] = []
        self._sharing = {}
        for group in self.jobs.groups(distinct, self.settings):
            for job in self.jobs.missing(group, self.settings[group[0].id], self._recorder.kept.held):
                jobs.append(job)
                self._sharing[job.name] = group
        if jobs:
            self.progress.expect(self.plan.name, sum(job.stop - job.start for job in jobs))
            self.carry_out(jobs, self._absorb)

    def carry_out(self, jobs: Iterable[Job], absorb: Callable[[Done], None]) -> None:
        self._open_scheduler().run(jobs, absorb, self._tick)

    def note_runs(self, record: Record, has_a_value: bool) -> None:
        """The cell's `rare_runs` have changed."""
        self._can_succeed |= has_a_value
        self._recorder.note_tallies(record)

    def _open_scheduler(self) -> Scheduler:
        if self._scheduler is None:
            affordable = max(1, int(memory_limit() / max(self.plan.memory, 1)))
            threads = 1 if self.options.device == "cuda" else min(self.options.workers, affordable)
            worker = self._worker_class(self.jobs.simulation, min(2 * threads, affordable))
            assert not isinstance(self.options.client, str | Path)
            self._scheduler = Scheduler(open_pool(worker, threads, self.options.client))
        return self._scheduler

    def _absorb(self, done: Done) -> None:
        group, span = self._sharing[done.job.name], spans.span(done.job.start, done.stop)
        for record in group:
            if spans.intersection(record.assigned, span):
                self._absorb_into(record, done, done.seconds / len(group))
        self.progress.advance(done.stop - done.job.start)
        if not self._can_succeed:
            self._can_succeed = any(guards.has_a_value(record) or record.raised is None for record in group)
        if not self._can_succeed and guards.has_failed_throughout(group[0]):
            guards.require_a_success(self.jobs, group[0], self.run.records.values(), self.settings)
            self._can_succeed = True

    def _absorb_into(self, record: Record, done: Done, seconds: float) -> None:
        """The job may have counted for other cells too, and over replicates that this one has."""
        start, recorder = done.job.start, self._recorder
        lacking = {probe: done.tallies[probe] for probe in record.probes if probe in done.tallies}
        if record.tallies:
            lacking = {p: tally for p, tally in lacking.items() if not spans.contains(record.covered(p), start)}
        record.absorb(lacking, seconds, done.raised)
        if done.logs:
            record.absorb_logs({m: log for m, log in done.logs.items() if record.estimates_of(m) in lacking})
        recorder.note_tallies(record)
        for block in done.rows:
            record.add_to_sample(block)
            wanted = rows_to_keep(record, block.method, recorder.kept.held)
            for first, stop in spans.intersection(wanted, spans.span(block.start, block.stop)):
                values = block.values[:, first - block.start : stop - block.start]
                recorder.keep(record, block._replace(start=first, values=values))
        guards.require_flags(record)

    def _tick(self) -> None:
        if self._can_succeed:  # until then nothing is stored, so that mended code finds the folder free
            self._recorder.checkpoint_if_due()

    def _close_pool(self) -> None:
        if self._scheduler:
            self._scheduler.pool.close()
            self._scheduler = None

    def stop(self) -> None:
        """Save what was done, if the run has not finished."""
        try:
            if self._can_succeed and not self.run.manifest.finished:
                with contextlib.suppress(RunError):
                    self._recorder.checkpoint()
        finally:
            self._close_pool()


@contextlib.contextmanager
def open_evaluators(studies: Sequence[tuple[Plan, Path | None]], options: Options) -> Iterator[list[Evaluator]]:
    """An evaluator for each plan and folder. Every plan is checked against its folder before any folder changes."""
    with contextlib.ExitStack() as cleanup:
        cleanup.enter_context(single_threaded_blas())
        cleanup.enter_context(rare_collections())
        progress = cleanup.enter_context(Progress(options.progress))
        if isinstance(options.client, str | Path):
            from mcverify.engine.backends.dask import connect

            options.client = cleanup.enter_context(connect(options.client))
        if options.client is None and options.device == "cpu":
            cleanup.enter_context(compiling_ahead([plan for plan, _ in studies], options.workers))
        evaluators = []
        for plan, folder in studies:
            with naming(plan.name if len(studies) > 1 else None):
                recorder = Recorder(folder, options.overwrite, options.workers)
                cleanup.callback(recorder.close)
                recorder.open()
                evaluators.append(Evaluator(plan, recorder, options, progress))
                cleanup.callback(evaluators[-1].stop)
        for evaluator in evaluators:
            evaluator.begin()
        options.overwrite = False
        yield evaluators
