"""A run's folder: its lock, its manifest and plan, and the tables that users read."""

import contextlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import pyarrow as pa

from mcverify.errors import InputError, RunError
from mcverify.evidence.records import FORMAT_VERSION, Manifest, Record, Run
from mcverify.evidence.summary import Tables
from mcverify.inputs.tables import Table
from mcverify.storage.checkpoints import TallyLog
from mcverify.util import files

MANIFEST = "run.json"
_RESULTS = ("summary.parquet", "outcomes.parquet", "cells.parquet")
_TABLE_COPIES = "[0-9a-f]" * 32 + ".npy"


class Store:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.state = path / "state"
        self.replicates = path / "replicates"
        self.plan = self.state / "plan.parquet"
        self.log = TallyLog(self.state / "tallies")
        self._lock: filelock.BaseFileLock | None = None

    def holds_a_run(self) -> bool:
        return (self.path / MANIFEST).is_file()

    def lock(self) -> None:
        """Create the folder and keep other runs out of it. The system frees the lock if this process dies."""
        if self._lock is None:
            try:
                self.path.mkdir(parents=True, exist_ok=True)
                lock = filelock.FileLock(self.path / ".lock", timeout=0)
                lock.acquire()
            except filelock.Timeout:
                raise InputError(
                    f"{self.path} is in use by another run: wait for it, or choose another --out"
                ) from None
            except OSError as error:
                raise InputError(f"cannot write to {self.path}: {error.strerror}; choose another --out") from None
            self._lock = lock

    def unlock(self) -> None:
        if self._lock is not None:
            self._lock.release()
            self._lock = None

    def refuse_foreign_files(self) -> None:
        """A folder with no manifest may hold what an interrupted start left, but nothing that would be lost."""
        for name in (*_RESULTS, self.replicates.name):
            if (self.path / name).exists():
                raise InputError(f"{self.path} holds a {name} that is not from a run: choose another --out")
        if self.plan.exists() or files.numbered(self.log.folder):
            try:
                self._read_plan()
            except files.DAMAGE:
                raise InputError(f"{self.state} holds files that are not from a run: choose another --out") from None

    def read_manifest(self) -> Manifest:
        try:
            fields = json.loads((self.path / MANIFEST).read_bytes())
            if fields["format"] <= FORMAT_VERSION:
                return Manifest(**fields)
        except files.DAMAGE as error:
            raise InputError(f"{self.path / MANIFEST} is not a run's manifest, or is damaged: {error}") from None
        raise InputError(f"{self.path} has format {fields['format']}, which needs a newer mcverify than this one")

    def read(self) -> Run:
        manifest = self.read_manifest()
        try:
            records = self._read_plan()
        except files.DAMAGE:
            raise InputError(f"{self.plan} is missing or damaged: --overwrite starts the run again") from None
        run = Run(manifest, {record.id: record for record in records})
        self.log.read_into(run.records)
        return run

    def read_results(self) -> Tables:
        try:
            return Tables(*(files.read_parquet(self.path / name) for name in _RESULTS))
        except files.DAMAGE:
            raise InputError(f"a table in {self.path} is damaged: run the study there again to rebuild it") from None

    def read_table(self, digest: str) -> np.ndarray:
        try:
            return np.asarray(np.load(self._table_path(digest), allow_pickle=False))
        except (*files.DAMAGE, EOFError):
            raise InputError(f"{self._table_path(digest)} is missing or damaged") from None

    def clear(self) -> None:
        """Remove a run and nothing else. The manifest goes last, so no leftover can join another study."""
        with contextlib.suppress(InputError):
            manifest = self.read_manifest()
            manifest.finished = False
            self.write_manifest(manifest)
        try:
            for path in [*(self.path / name for name in _RESULTS), *files.numbered(self.replicates)]:
                path.unlink(missing_ok=True)
            for path in [*files.numbered(self.log.folder), *self.state.glob(f"tables/{_TABLE_COPIES}")]:
                path.unlink()
            with contextlib.suppress(OSError):
                self.replicates.rmdir()
            (self.path / MANIFEST).unlink(missing_ok=True)
        except OSError as error:
            raise RunError(f"cannot clear {self.path}: {error.strerror}") from error
        self.log = TallyLog(self.log.folder)

    def write_manifest(self, manifest: Manifest) -> None:
        with files.replacing(self.path / MANIFEST) as file:
            file.write(manifest.to_json().encode())

    def write_plan(self, run: Run) -> None:
        table = pa.table({"cell": [record.plan_json() for record in run.records.values()]})
        options: dict[str, Any] = {"compression": "zstd", "use_dictionary": False, "write_statistics": False}
        files.write_parquet(table, self.plan, write_page_checksum=True, **options)

    def write_tables(self, tables: Iterable[Table]) -> None:
        """Copies of the user's tables, so that a replicate can be replayed from the folder alone."""
        for table in tables:
            if not self._table_path(table.digest).exists():
                with files.replacing(self._table_path(table.digest)) as file:
                    np.save(file, table.values, allow_pickle=False)

    def begin(self, run: Run) -> None:
        run.manifest.finished = False
        if self.holds_a_run():  # first, so that a new plan never passes as finished
            self.write_manifest(run.manifest)
        self.write_plan(run)
        self.write_manifest(run.manifest)

    def finish(self, run: Run, results: Tables) -> None:
        for name, table in zip(_RESULTS, results, strict=True):
            files.write_parquet(table, self.path / name)
        self.write_manifest(run.manifest)

    def _read_plan(self) -> list[Record]:
        return list(map(Record.from_plan_json, files.read_parquet(self.plan)["cell"].to_pylist()))

    def _table_path(self, digest: str) -> Path:
        return self.state / "tables" / f"{digest}.npy"
