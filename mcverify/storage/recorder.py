"""Keeps a run's folder in step with the run, in an order that any interruption leaves sound."""

import contextlib
import time
from collections.abc import Iterable
from pathlib import Path

from mcverify.errors import InputError, RunError
from mcverify.evidence.records import KeptBlock, Record
from mcverify.evidence.summary import Tables
from mcverify.inputs.tables import Table
from mcverify.storage.comparison_tables import ComparisonTables, comparison_tables
from mcverify.storage.folder import Store
from mcverify.storage.kept_rows import KeptRows, Owner, schema_for
from mcverify.storage.manifest import Run
from mcverify.storage.report_files import remove_reports_of

_CHECKPOINT_SECONDS = 1.5
_MOST_WRITERS = 6  # threads, which are enough for most disks
_CHECKPOINT_SHARE = 0.1  # the most of the time that checkpoints may take


class Recorder:
    """With no folder it only holds the kept rows. Nothing is written before `begin`."""

    def __init__(self, folder: Path | None, overwrite: bool, cores: int) -> None:
        self._writers = 1 if cores == 1 else min(cores + 1, _MOST_WRITERS)
        self.store = Store(folder) if folder else None
        self.kept = KeptRows(None)
        self.stored: Run | None = None  # what the folder holds, unless that is to be replaced
        self.comparison: ComparisonTables | None = None  # as `finish` wrote them
        self._overwrite, self._found_a_run = overwrite, False
        self._changed: dict[str, None] = {}
        self._is_plan_changed = False
        self._next_checkpoint = 0.0

    def open(self) -> None:
        """Look at the folder, and keep other runs out of it if it holds one."""
        if self.store is None:
            return
        self.store.refuse_foreign_files()
        self._found_a_run = self.store.holds_a_run()
        if self._found_a_run:
            self.store.lock()
            if not self._overwrite and self.store.holds_work():
                self.stored = self.store.read()

    def begin(self, run: Run, tables: Iterable[Table], renewed: set[str]) -> None:
        self.run, store = run, self.store
        if store:
            store.lock()
            if store.holds_a_run() != self._found_a_run:
                raise InputError(f"another run has just written to {store.path}: run again to resume it")
            store.require_room_for(run.manifest)
            if self.stored is None:
                store.clear()
            else:
                store.mark_unfinished()
                if self.stored.manifest.comparison != run.manifest.comparison:
                    remove_reports_of(store.path)  # their differences are from another reference
            self.kept = KeptRows(store.replicates)
            self.kept.find_damage()
        self.conform_rows(renewed)
        if store:
            store.write_tables(tables)
            store.write_plan(run)
            store.write_manifest(run.manifest)
        self._next_checkpoint = time.monotonic() + _CHECKPOINT_SECONDS

    def conform_rows(self, renewed: set[str]) -> None:
        """Drop the rows of edited methods, and of the `renewed` cells, which are to have more outcomes."""
        records = self.run.records

        def is_current(owner: Owner) -> bool:
            cell, method = owner
            return cell in records and cell not in renewed and method in records[cell].method_keys

        self.kept.conform(schema_for(self.run.manifest.outcomes, records.values()), is_current)

    def add_tables(self, tables: list[Table]) -> None:
        if self.store and tables:
            self.store.write_tables(tables)
            self.store.write_manifest(self.run.manifest)

    def note_plan(self) -> None:
        self._is_plan_changed = True

    def note_tallies(self, record: Record) -> None:
        self._changed[record.id] = None

    def keep(self, record: Record, block: KeptBlock) -> None:
        self.kept.add(record, block)
        if self.store and self.kept.is_full():
            self._write_plan()
            self.kept.start_writing(self._writers)

    def checkpoint_if_due(self) -> None:
        if (now := time.monotonic()) > self._next_checkpoint:
            self.checkpoint(flushes_rows=self.kept.is_worth_writing())
            spent = time.monotonic() - now
            self._next_checkpoint = now + max(spent + _CHECKPOINT_SECONDS, spent / _CHECKPOINT_SHARE)

    def checkpoint(self, flushes_rows: bool = True) -> None:
        if self.store:
            self._write_plan()
            self.store.checkpoints.write(self._changed, self.run.records)
            if flushes_rows:
                self.kept.flush()
        self._changed = {}

    def _write_plan(self) -> None:
        if self.store and self._is_plan_changed:
            self.store.write_plan(self.run)
            self._is_plan_changed = False

    def finish(self) -> Tables:
        self.checkpoint()
        self.run.manifest.finished = True
        tables = self.run.tables()
        if self.store:
            self.comparison = comparison_tables(self.run, self.kept)
            self.store.finish(self.run, tables, self.comparison)
        return tables

    def close(self) -> None:
        with contextlib.suppress(RunError):  # the run has ended for that reason, or another
            self.kept.finish_writing()
        if self.store:
            self.store.unlock()
