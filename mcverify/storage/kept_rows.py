"""The raw rows that a run keeps. On disk, each file's footer says which replicates it holds."""

import json
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mcverify.errors import InputError
from mcverify.evidence.records import KeptBlock, Record
from mcverify.model.layout import Method
from mcverify.util import files, spans
from mcverify.util.spans import Spans

Owner = tuple[str, Method | None]  # a cell, and a method if there are any

_FOOTER = b"mcverify"
_FILE_VALUES = 1 << 21
_REWRITE_GROWTH = 32  # the last file is rewritten once it would grow by one part in this many
_ALWAYS_PRESENT = ("cell", "replicate", "status")
_STATUSES = pa.array(["ok", "failed"])


class _Contents(NamedTuple):
    held: dict[Owner, Spans]
    size: int  # in values

    def to_json(self) -> str:
        held = [(cell, *span, method) for (cell, method), found in self.held.items() for span in found]
        return json.dumps({"spans": held, "values": self.size})

    @classmethod
    def from_json(cls, text: bytes) -> "_Contents":
        footer = json.loads(text)
        pieces = [
            ((cell, Method(*rest[0]) if rest and rest[0] else None), spans.span(start, stop))
            for cell, start, stop, *rest in footer["spans"]
        ]
        return cls(_joined(pieces), footer.get("values", _FILE_VALUES))


def _joined(pieces: Iterable[tuple[Owner, Spans]]) -> dict[Owner, Spans]:
    held: dict[Owner, Spans] = {}
    for owner, found in pieces:
        held[owner] = spans.union(held[owner], found) if owner in held else found
    return held


def schema_for(order: Iterable[str], records: Iterable[Record]) -> pa.Schema:
    """The columns that hold these cells' rows, with the outcomes in this order. An array is a list."""
    kinds: dict[str, pa.DataType] = {}
    head = [("cell", pa.string()), ("replicate", pa.int64()), ("status", pa.string())]
    has_methods = False
    for record in records:
        has_methods |= bool(record.methods)
        for name in record.ranges.keys() - kinds.keys():
            kinds[name] = pa.list_(pa.float64()) if name in record.lengths else pa.float64()
    if has_methods:
        head.insert(2, ("method", pa.string()))
    return pa.schema([*head, *((name, kinds[name]) for name in order if name in kinds)])


class KeptRows:
    """Rows in memory, or passing through it on the way to `folder`."""

    def __init__(self, folder: Path | None) -> None:
        self.folder, self.schema = folder, pa.schema([])
        self.damaged: list[Path] = []
        self.waiting: list[tuple[Record, KeptBlock]] = []
        self._waiting_values = 0
        self._files: dict[Path, _Contents] = {}
        self._writing: deque[Future[None]] = deque()
        for path in files.numbered(folder) if folder else []:
            try:
                self._files[path] = _Contents.from_json(pq.read_metadata(path).metadata[_FOOTER])
            except files.DAMAGE:
                self.damaged.append(path)
        self.held = self._all_held()

    def _all_held(self) -> dict[Owner, Spans]:
        stored = [piece for contents in self._files.values() for piece in contents.held.items()]
        return _joined([*stored, *_pieces(self.waiting)])

    def contents(self) -> dict[Path, dict[Owner, Spans]]:
        return {path: contents.held for path, contents in self._files.items()}

    def _read(self, path: Path, columns: list[str] | None = None) -> pa.Table:
        table = files.read_parquet(path, columns)
        if len(table) != sum(map(spans.size, self._files[path].held.values())):
            raise ValueError("rows are missing")
        return table

    def find_damage(self) -> None:
        """Read every file against its checksums. The rows of a damaged one count as not kept."""
        for path in list(self._files):
            try:
                self._read(path)
            except files.DAMAGE:
                self.damaged.append(path)
                del self._files[path]
        self.held = self._all_held()

    def conform(self, schema: pa.Schema, is_current: Callable[[Owner], bool]) -> None:
        """Give every file these columns. Rows that are damaged or not current go, to be computed again."""
        self.finish_writing()
        self.schema = schema
        for path in self.damaged:
            path.unlink()
        self.damaged = []
        self.waiting = [(record, block) for record, block in self.waiting if is_current((record.id, block.method))]
        for path, contents in list(self._files.items()):
            held = {owner: found for owner, found in contents.held.items() if is_current(owner)}
            if not held:
                path.unlink()
                del self._files[path]
            elif held != contents.held or pq.read_schema(path).names != schema.names:
                table = _rows_of(self._read(path), held)
                self._write(path, with_columns(table, schema), contents._replace(held=held))
        self.held = self._all_held()

    def add(self, record: Record, block: KeptBlock) -> None:
        owner = (record.id, block.method)
        self.held[owner] = spans.union(self.held.get(owner, ()), spans.span(block.start, block.stop))
        self.waiting.append((record, block))
        self._waiting_values += block.values.size

    def is_full(self) -> bool:
        return self._waiting_values >= _FILE_VALUES

    def is_worth_writing(self) -> bool:
        """Rows that are lost are computed again, so a few do not justify rewriting many."""
        last = self._open_file()
        return last is None or self._waiting_values * _REWRITE_GROWTH >= self._files[last].size

    def _take_waiting(self) -> tuple[list[tuple[Record, KeptBlock]], _Contents]:
        """An interruption may then lose these rows for a while, but never write them twice."""
        waiting, size = self.waiting, self._waiting_values
        self.waiting, self._waiting_values = [], 0
        return waiting, _Contents(_joined(_pieces(waiting)), size)

    def start_writing(self, writers: int) -> None:
        """Give the waiting rows a file of their own, on another thread. One thread cannot keep up with the kernels."""
        (waiting, contents), path, schema = self._take_waiting(), self._next_path(), self.schema
        thread = ThreadPoolExecutor(1, "mcverify writer")
        self._writing.append(thread.submit(lambda: _write_file(path, _table(waiting, schema), contents)))
        thread.shutdown(wait=False)
        self._files[path] = contents
        while len(self._writing) >= writers:
            self._writing.popleft().result()

    def finish_writing(self) -> None:
        writing, self._writing = self._writing, deque()
        wait(writing)
        for future in writing:
            future.result()

    def flush(self) -> None:
        self.finish_writing()
        if self.folder is not None and self.waiting:
            waiting, contents = self._take_waiting()
            self._append(_table(waiting, self.schema), contents)

    def _next_path(self) -> Path:
        assert self.folder is not None
        return files.next_part(self.folder, max(self._files, default=None))

    def copy_from(self, other: "KeptRows") -> None:
        for path, contents in other._files.items():
            self._append(other.checked(path), contents)
        self.held = self._all_held()

    def _open_file(self) -> Path | None:
        """The last file, if it still has room."""
        last = max(self._files, default=None)
        return last if last and self._files[last].size < _FILE_VALUES // 2 else None

    def _append(self, table: pa.Table, contents: _Contents) -> None:
        last = self._open_file()
        if last is None or contents.size >= _FILE_VALUES // 2:
            self._write(self._next_path(), table, contents)
            return
        both = pa.concat_tables(with_columns(part, self.schema) for part in (self.checked(last), table))
        held = _joined([*self._files[last].held.items(), *contents.held.items()])
        self._write(last, both, _Contents(held, self._files[last].size + contents.size))

    def _write(self, path: Path, table: pa.Table, contents: _Contents) -> None:
        _write_file(path, table, contents)
        self._files[path] = contents

    def checked(self, path: Path, columns: list[str] | None = None) -> pa.Table:
        try:
            return self._read(path, columns)
        except files.DAMAGE:
            raise damage_error(path) from None

    def tables(self, cell: str | None) -> Iterator[pa.Table]:
        """The rows of one cell, or of all, in pieces and in no order."""
        if self.damaged:
            raise damage_error(self.damaged[0])
        for path, contents in self._files.items():
            if cell is None:
                yield self.checked(path)
            elif held := {owner: found for owner, found in contents.held.items() if owner[0] == cell}:
                yield _rows_of(self.checked(path), held)
        if waiting := [(record, block) for record, block in self.waiting if cell in (None, record.id)]:
            yield _table(waiting, self.schema)


def _write_file(path: Path, table: pa.Table, contents: _Contents) -> None:
    # Random doubles neither repeat nor compress, and trying costs more than writing them.
    table = _marked_as_whole(table)
    with (
        files.replacing(path, durable=False) as file,
        pq.ParquetWriter(
            file,
            table.schema,
            compression="none",
            use_dictionary=[name for name in table.column_names if _repeats(table[name])],
            write_statistics=False,
            write_page_checksum=True,
            store_schema=False,
            write_batch_size=1 << 16,
        ) as writer,
    ):
        writer.write_table(table)
        writer.add_key_value_metadata({_FOOTER: contents.to_json()})


def _marked_as_whole(table: pa.Table) -> pa.Table:
    """A column that can have no nulls is quicker to write, by a quarter."""
    schema = pa.schema(field.with_nullable(field.name not in _ALWAYS_PRESENT) for field in table.schema)
    return pa.Table.from_arrays(table.columns, schema=schema)


def _repeats(column: pa.ChunkedArray) -> bool:
    """Whether it starts with few distinct values, as a label, a flag or a constant does."""
    return not pa.types.is_list(column.type) and len(column[:256].unique()) <= 32


def damage_error(path: Path) -> InputError:
    return InputError(f"{path} is damaged: run the study into the same folder to compute it again")


def with_columns(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """The table with plain types, and nulls for the outcomes that it lacks."""
    columns = [
        table[field.name].cast(field.type) if field.name in table.column_names else pa.nulls(len(table), field.type)
        for field in schema
    ]
    return pa.table(columns, schema)


def _pieces(blocks: list[tuple[Record, KeptBlock]]) -> list[tuple[Owner, Spans]]:
    return [((record.id, block.method), spans.span(block.start, block.stop)) for record, block in blocks]


def _rows_of(table: pa.Table, held: Mapping[Owner, Spans]) -> pa.Table:
    keys, wanted = table["cell"], [cell for cell, _ in held]
    if any(method for _, method in held):
        keys = pc.binary_join_element_wise(table["cell"], table["method"], "")
        wanted = [cell + method.name for cell, method in held if method]
    return table.filter(pc.is_in(keys, pa.array(wanted)))


def _table(waiting: list[tuple[Record, KeptBlock]], schema: pa.Schema) -> pa.Table:
    shapes: dict[object, list[tuple[Record, KeptBlock]]] = {}
    for record, block in waiting:
        shapes.setdefault((block.outcomes, *record.lengths.values()), []).append((record, block))
    parts = [_table_of_one_shape(blocks) for blocks in shapes.values()]
    if len(parts) == 1 and parts[0].column_names == schema.names:
        return parts[0]
    return pa.concat_tables(with_columns(part, schema) for part in parts)


def _labels(names: list[str], counts: list[int]) -> pa.Array:
    codes = {name: code for code, name in enumerate(dict.fromkeys(names))}
    repeated = np.repeat(np.array([codes[name] for name in names], np.int32), counts)
    return pa.DictionaryArray.from_arrays(repeated, list(codes), safe=False)


def _table_of_one_shape(waiting: list[tuple[Record, KeptBlock]]) -> pa.Table:
    record, first = waiting[0]
    values, counts = np.hstack([block.values for _, block in waiting]), [b.stop - b.start for _, b in waiting]
    edges = np.cumsum([record.lengths.get(name, 1) for name in first.outcomes])
    rows = dict(zip(first.outcomes, np.split(values, edges[:-1]), strict=True))
    failed = np.zeros(values.shape[1], bool)
    for name, own in rows.items():
        missing = np.isnan(own)
        if name in record.premises:
            missing &= rows[record.premises[name]] != 0
        failed |= missing.any(axis=0)
    columns = {
        "cell": _labels([record.id for record, _ in waiting], counts),
        "replicate": np.concatenate([np.arange(block.start, block.stop) for _, block in waiting]),
    }
    if first.method:
        columns["method"] = _labels([block.method.name for _, block in waiting if block.method], counts)
    columns["status"] = pa.DictionaryArray.from_arrays(failed.view(np.int8), _STATUSES, safe=False)
    for name, own in rows.items():
        if name in record.lengths:
            columns[name] = pa.ListArray.from_arrays(np.arange(0, own.size + 1, len(own)), own.T.ravel())
        else:
            columns[name] = own[0]
    return pa.table(columns)
