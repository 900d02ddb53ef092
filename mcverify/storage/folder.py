"""A run's folder: its lock, its manifest and plan, and the tables that users read."""

import contextlib
import json
from collections.abc import Collection, Iterable
from pathlib import Path

import filelock
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mcverify.errors import InputError, RunError, option
from mcverify.evidence.records import Record
from mcverify.evidence.summary import Tables
from mcverify.inputs.tables import Table, digest_of_values
from mcverify.storage.checkpoints import Checkpoints
from mcverify.storage.comparison_tables import MARK, ComparisonTables
from mcverify.storage.manifest import FORMAT_VERSION, Manifest, Run
from mcverify.storage.migration import upgraded_plan
from mcverify.storage.report_files import remove_reports_of
from mcverify.util import files

MANIFEST = "run.json"
_RESULTS = ("summary.parquet", "outcomes.parquet", "cells.parquet")
_COMPARISON_RESULTS = tuple(f"{name}.parquet" for name in ComparisonTables._fields)
_TABLE_COPIES = "[0-9a-f]" * 32 + ".npy"


def _foreign_error(path: Path) -> InputError:
    return InputError(f"{path} is not from a run, and would be lost: move it, or choose another {option('out')}")


def refuse_foreign_table(path: Path, columns: Collection[str]) -> None:
    """Only a Parquet file that has these columns is taken for one of ours, which may be replaced."""
    with contextlib.suppress(*files.DAMAGE):
        if not path.exists() or set(columns) <= set(pq.read_schema(path).names):
            return
    raise _foreign_error(path)


class Store:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.state = path / "state"
        self.replicates = path / "replicates"
        self.plan = self.state / "plan.parquet"
        self.checkpoints = Checkpoints(self.state / "tallies")
        self._lock: filelock.BaseFileLock | None = None

    def holds_a_run(self) -> bool:
        return (self.path / MANIFEST).is_file()

    def holds_work(self) -> bool:
        """A run that stopped before it stored anything need not stand in the way of another."""
        has_parts = bool(files.numbered(self.checkpoints.folder) or files.numbered(self.replicates))
        return has_parts or any((self.path / name).exists() for name in _RESULTS)

    def lock(self) -> None:
        """Create the folder and keep other runs out of it. The system frees the lock if this process dies."""
        if self._lock is None:
            try:
                self.path.mkdir(parents=True, exist_ok=True)
                lock = filelock.FileLock(self.path / ".lock", timeout=0)
                lock.acquire()
            except filelock.Timeout:
                advice = f"wait for it, or choose another {option('out')}"
                raise InputError(f"{self.path} is in use by another run: {advice}") from None
            except OSError as error:
                advice = f"choose another {option('out')}"
                raise InputError(f"cannot write to {self.path}: {error.strerror}; {advice}") from None
            self._lock = lock

    def unlock(self) -> None:
        if self._lock is not None:
            self._lock.release()
            self._lock = None

    def refuse_foreign_files(self) -> None:
        """Refuse a folder where a run would replace or remove something of the user's."""
        if not (self.path / MANIFEST).exists():
            # An interrupted start may have left some state, but never results.
            found = [self.path / name for name in (*_RESULTS, self.replicates.name) if (self.path / name).exists()]
            if (self.plan.exists() or files.numbered(self.checkpoints.folder)) and not self._has_our_plan():
                found.append(self.state)
        elif self._has_our_manifest() or (self._has_our_plan() and not self._is_json(self.path / MANIFEST)):
            found = [self.path / name for name in _RESULTS if self._is_another_table(self.path / name)]
        else:
            found = [self.path / MANIFEST]
        if found:
            raise _foreign_error(found[0])

    def require_room_for(self, manifest: Manifest) -> None:
        """A comparison has tables of its own, whose names are free for the user's files beside any other run."""
        if manifest.comparison is not None:
            ours = self._comparison_files()
            taken = [path for name in _COMPARISON_RESULTS if (path := self.path / name).exists() and path not in ours]
            if taken:
                raise _foreign_error(taken[0])

    def _comparison_files(self) -> list[Path]:
        """Beside a comparison's manifest, one that cannot be read is ours too, and was damaged."""

        def is_ours(path: Path) -> bool:
            with contextlib.suppress(*files.DAMAGE):
                return MARK in (pq.read_schema(path).metadata or {})
            with contextlib.suppress(InputError):
                return self.read_manifest().comparison is not None
            return False

        return [path for name in _COMPARISON_RESULTS if (path := self.path / name).is_file() and is_ours(path)]

    def _has_our_manifest(self) -> bool:
        with contextlib.suppress(*files.DAMAGE):
            fields = json.loads((self.path / MANIFEST).read_bytes())
            return "format" in fields and "mcverify" in fields["versions"]
        return False

    def _has_our_plan(self) -> bool:
        with contextlib.suppress(*files.DAMAGE):
            return all("claims" in json.loads(text) for text in files.read_parquet(self.plan)["cell"].to_pylist())
        return False

    @staticmethod
    def _is_json(path: Path) -> bool:
        with contextlib.suppress(*files.DAMAGE):
            return bool(json.loads(path.read_bytes()))
        return False

    @staticmethod
    def _is_another_table(path: Path) -> bool:
        """Beside our manifest, a table that cannot be read is one of ours that was damaged."""
        with contextlib.suppress(*files.DAMAGE):
            return not {"cell", "replicates"} <= set(pq.read_schema(path).names)
        return False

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
            texts = files.read_parquet(self.plan)["cell"].to_pylist()
            records = [Record.from_plan(upgraded_plan(json.loads(text), manifest)) for text in texts]
        except files.DAMAGE:
            advice = f"{option('overwrite', True)} starts the run again"
            raise InputError(f"{self.plan} is missing or damaged: {advice}") from None
        run = Run(manifest, {record.id: record for record in records})
        self.checkpoints.read_into(run.records)
        return run

    def read_results(self) -> Tables:
        try:
            return Tables(*(files.read_parquet(self.path / name) for name in _RESULTS))
        except files.DAMAGE:
            raise InputError(f"a table in {self.path} is damaged: run the study there again to rebuild it") from None

    def read_comparison(self) -> ComparisonTables | None:
        """None if one of them is missing or damaged, or has been replaced. The rest of the folder gives them again."""
        with contextlib.suppress(*files.DAMAGE):
            tables = [files.read_parquet(self.path / name) for name in _COMPARISON_RESULTS]
            if all(MARK in (table.schema.metadata or {}) for table in tables):
                return ComparisonTables(*tables)
        return None

    def read_table(self, label: str, digest: str) -> Table:
        values = self._copy_of(digest)
        if values is None:
            raise InputError(
                f"{self._table_path(digest)}, the run's copy of {label}, is missing or damaged: "
                "run the study that reads that table into the same folder to mend it"
            )
        return Table(values, digest, label)

    def _copy_of(self, digest: str) -> np.ndarray | None:
        """None if it is missing or damaged."""
        with contextlib.suppress(*files.DAMAGE, EOFError):
            values = np.asarray(np.load(self._table_path(digest), allow_pickle=False))
            return values if digest_of_values(values) == digest else None
        return None

    def mark_unfinished(self) -> None:
        """Before anything else changes, so that a new plan never passes as finished, nor old measures as its own."""
        for path in self._comparison_files():
            path.unlink()
        with contextlib.suppress(InputError):
            manifest = self.read_manifest()
            manifest.finished = False
            self.write_manifest(manifest)

    def clear(self) -> None:
        """Remove a run and nothing else. The manifest goes last, so no leftover can join another study."""
        remove_reports_of(self.path)
        self.mark_unfinished()
        try:
            for path in [*(self.path / name for name in _RESULTS), *files.numbered(self.replicates)]:
                path.unlink(missing_ok=True)
            for path in [*files.numbered(self.checkpoints.folder), *self.state.glob(f"tables/{_TABLE_COPIES}")]:
                path.unlink()
            with contextlib.suppress(OSError):
                self.replicates.rmdir()
            (self.path / MANIFEST).unlink(missing_ok=True)
        except OSError as error:
            raise RunError(f"cannot clear {self.path}: {error.strerror}") from error
        self.checkpoints = Checkpoints(self.checkpoints.folder)

    def write_manifest(self, manifest: Manifest) -> None:
        with files.replacing(self.path / MANIFEST) as file:
            file.write(manifest.to_json().encode())

    def write_plan(self, run: Run) -> None:
        table = pa.table({"cell": [record.plan_json() for record in run.records.values()]})
        files.write_parquet(table, self.plan, compression="zstd", use_dictionary=False, write_statistics=False)

    def write_tables(self, tables: Iterable[Table]) -> None:
        """Copies of the user's tables, so that a replicate can be replayed from the folder alone."""
        for table in tables:
            if self._copy_of(table.digest) is None:
                with files.replacing(self._table_path(table.digest)) as file:
                    np.save(file, table.values, allow_pickle=False)

    def _has_results(self, results: Tables) -> bool:
        with contextlib.suppress(InputError):
            stored = self.read_results()
            return bool(stored.summary.equals(results.summary) and stored.outcomes.equals(results.outcomes))
        return False

    def finish(self, run: Run, results: Tables, comparison: ComparisonTables | None) -> None:
        if not self._has_results(results):
            remove_reports_of(self.path)
        for name, table in zip(_RESULTS, results, strict=True):
            files.write_parquet(table, self.path / name)
        for name, table in zip(_COMPARISON_RESULTS, comparison or (), strict=False):
            files.write_parquet(table, self.path / name)
        self.write_manifest(run.manifest)

    def _table_path(self, digest: str) -> Path:
        return self.state / "tables" / f"{digest}.npy"
