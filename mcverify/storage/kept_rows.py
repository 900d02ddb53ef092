"""The raw rows that a run keeps. On disk, each file's footer says which replicates it holds."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mcverify.errors import InputError
from mcverify.evidence.records import KeptBlock, Record
from mcverify.util import files, spans
from mcverify.util.spans import Spans

_FOOTER = b"mcverify"
_FILE_VALUES = 1 << 21
_STATUSES = pa.array(["ok", "failed"])


def schema(outcomes: list[str]) -> pa.Schema:
    head = [("cell", pa.string()), ("replicate", pa.int64()), ("status", pa.string())]
    return pa.schema([*head, *((name, pa.float64()) for name in outcomes)])


class KeptRows:
    """Rows in memory, or passing through it on the way to `folder`."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self.waiting: list[tuple[Record, KeptBlock]] = []
        self.waiting_values = 0
        self.footers: dict[Path, dict[str, Any]] = {}
        self.damaged: list[Path] = []
        self.last: Path | None = None
        for path in files.numbered(folder) if folder else []:
            self.last = path
            try:
                self.footers[path] = json.loads(pq.read_metadata(path).metadata[_FOOTER])
            except files.DAMAGE:
                self.damaged.append(path)

    def covered(self) -> dict[str, Spans]:
        pieces: dict[str, list[tuple[int, int]]] = {}
        for footer in self.footers.values():
            for cell, start, stop in footer["spans"]:
                pieces.setdefault(cell, []).append((start, stop))
        for record, rows in self.waiting:
            pieces.setdefault(record.id, []).append((rows.start, rows.start + rows.values.shape[1]))
        return {cell: spans.union(tuple(found), ()) for cell, found in pieces.items()}

    def widen(self, outcomes: list[str], renewed: set[str]) -> None:
        """Give every file these columns. Rows of `renewed` cells that lack one go, to be computed again."""
        for path in self.damaged:
            path.unlink()
        self.damaged = []
        for path, footer in list(self.footers.items()):
            stale = set() if footer["computed"] == outcomes else renewed & {cell for cell, *_ in footer["spans"]}
            if stale or footer["columns"] != outcomes:
                table = files.read_parquet(path)
                table = table.filter(pc.invert(pc.is_in(table["cell"], pa.array(stale, pa.string()))))
                remaining = [entry for entry in footer["spans"] if entry[0] not in stale]
                if remaining:
                    self._write(path, with_columns(table, outcomes), footer | {"spans": remaining, "columns": outcomes})
                else:
                    path.unlink()
                    del self.footers[path]

    def add(self, record: Record, blocks: list[KeptBlock]) -> None:
        self.waiting += [(record, rows) for rows in blocks]
        self.waiting_values += sum(rows.values.size for rows in blocks)
        if self.waiting_values >= _FILE_VALUES:
            self.flush()

    def flush(self) -> None:
        if self.folder is not None and self.waiting:
            # Emptied first: an interruption may lose these rows for a while, but never write them twice.
            waiting, self.waiting, self.waiting_values = self.waiting, [], 0
            outcomes = list(waiting[0][0].ranges)
            held = [(record.id, rows.start, rows.start + rows.values.shape[1]) for record, rows in waiting]
            self.append(_table(waiting), {"spans": held, "computed": outcomes, "columns": outcomes})

    def append(self, table: pa.Table, footer: dict[str, Any]) -> None:
        assert self.folder is not None
        self.last = files.next_part(self.folder, self.last)
        self._write(self.last, table, footer)

    def _write(self, path: Path, table: pa.Table, footer: dict[str, Any]) -> None:
        # Random doubles neither repeat nor compress, and trying costs more than writing them.
        options = {"compression": "none", "use_dictionary": ["cell", "status"], "write_statistics": False}
        with (
            files.replacing(path, durable=False) as file,
            pq.ParquetWriter(file, table.schema, store_schema=False, write_batch_size=1 << 16, **options) as writer,
        ):
            writer.write_table(table)
            writer.add_key_value_metadata({_FOOTER: json.dumps(footer)})
        self.footers[path] = footer

    def tables(self, cell: str | None) -> Iterator[pa.Table]:
        for path in self.damaged:
            raise InputError(f"{path} is damaged: run the study into the same folder to compute it again")
        for path, footer in self.footers.items():
            if cell is None or any(entry[0] == cell for entry in footer["spans"]):
                table = files.read_parquet(path)
                yield table if cell is None else table.filter(pc.equal(table["cell"], cell))
        if waiting := [(record, rows) for record, rows in self.waiting if cell in (None, record.id)]:
            yield _table(waiting)


def with_columns(table: pa.Table, outcomes: list[str]) -> pa.Table:
    """The table with plain types, and nulls for the outcomes that it lacks."""
    wanted = schema(outcomes)
    columns = [
        table[field.name].cast(field.type) if field.name in table.column_names else pa.nulls(len(table), field.type)
        for field in wanted
    ]
    return pa.table(columns, wanted)


def _table(waiting: list[tuple[Record, KeptBlock]]) -> pa.Table:
    record = waiting[0][0]
    values = np.concatenate([rows.values for _, rows in waiting], axis=1)
    columns = dict(zip(record.ranges, values, strict=True))
    failed = np.zeros(values.shape[1], bool)
    for name, column in columns.items():
        missing = np.isnan(column)
        failed |= missing & (columns[record.premises[name]] != 0) if name in record.premises else missing
    cells = {cell: code for code, cell in enumerate(dict.fromkeys(record.id for record, _ in waiting))}
    lengths = [rows.values.shape[1] for _, rows in waiting]
    codes = np.repeat(np.array([cells[record.id] for record, _ in waiting], np.int32), lengths)
    replicates = [
        np.arange(rows.start, rows.start + length) for (_, rows), length in zip(waiting, lengths, strict=True)
    ]
    head = {
        "cell": pa.DictionaryArray.from_arrays(codes, list(cells), safe=False),
        "replicate": np.concatenate(replicates),
        "status": pa.DictionaryArray.from_arrays(failed.view(np.int8), _STATUSES, safe=False),
    }
    return pa.table(head | columns)
