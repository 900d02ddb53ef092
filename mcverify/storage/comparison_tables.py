"""A comparison's own tables: the measures of all its replicates, each method's failures and time, and its messages."""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mcverify.errors import InputError, option, unknown
from mcverify.evidence import summary
from mcverify.evidence.measure_table import Measured, Reading, chosen_measures, retirement, tabulate_measures
from mcverify.evidence.measures import BLOCK, PAIRED, Estimates, measures_of
from mcverify.evidence.records import Record
from mcverify.model.comparisons.logs import Log, messages_in
from mcverify.model.layout import Method
from mcverify.storage.kept_rows import KeptRows, damage_error
from mcverify.storage.manifest import Run
from mcverify.storage.row_reader import RowReader
from mcverify.util import spans
from mcverify.util.spans import Spans

MARK = b"mcverify_comparison"  # in the metadata of each of these tables, so that a user's file is never taken for one

_METHODS = pa.schema(
    {
        "method": pa.string(),
        "replicates": pa.int64(),
        "failed": pa.int64(),
        "warned": pa.int64(),
        "seconds_per_replicate": pa.float64(),
    }
)
_MESSAGES = pa.schema(
    {
        "method": pa.string(),
        "kind": pa.string(),
        "message": pa.string(),
        "replicates": pa.int64(),
        "witness": pa.int64(),
    }
)


class ComparisonTables(NamedTuple):
    measures: pa.Table
    methods: pa.Table
    messages: pa.Table


def comparison_tables(run: Run, kept: KeptRows) -> ComparisonTables | None:
    """None unless the run compares methods."""
    if run.manifest.comparison is None:
        return None
    tables = StoredEstimates(run, kept).measures(), methods_table(run), messages_table(run)
    return ComparisonTables(
        *(table.replace_schema_metadata((table.schema.metadata or {}) | {MARK: b""}) for table in tables)
    )


def _by_cell(run: Run, schema: pa.Schema, groups: list[list[tuple[object, ...]]]) -> pa.Table:
    """`groups` has each cell's rows."""
    owners = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    rows = [dict(zip(schema.names, row, strict=True)) for group in groups for row in group]
    own = pa.Table.from_pylist(rows, schema)
    keys = {name: column.take(owners) for name, column in summary.cell_columns(run.records.values()).items()}
    return pa.table(keys | dict(zip(own.column_names, own.columns, strict=True)))


def methods_table(run: Run) -> pa.Table:
    def row(record: Record, method: Method) -> tuple[object, ...]:
        log = record.logs.get(method, Log())
        return method.name, log.replicates, log.failed, log.warned, log.seconds_per_replicate()

    return _by_cell(run, _METHODS, [[row(record, m) for m in record.methods] for record in run.records.values()])


def messages_table(run: Run) -> pa.Table:
    def rows(record: Record) -> list[tuple[object, ...]]:
        found = messages_in(record.logs)
        return [(name, m.origin.kind, str(m), m.replicates.size, m.replicates.first) for name, m in found]

    return _by_cell(run, _MESSAGES, [rows(record) for record in run.records.values()])


class StoredEstimates:
    """The rows of a comparison."""

    def __init__(self, run: Run, kept: KeptRows) -> None:
        assert run.manifest.comparison is not None
        if kept.damaged:
            raise damage_error(kept.damaged[0])
        self._run, self._kept, self._terms = run, kept, run.manifest.comparison
        self._reader = RowReader(kept, Estimates._fields)

    def _held(self, record: Record, method: Method) -> Spans:
        """Those that the run's other tables count too."""
        counted = record.covered(record.estimates_of(method))
        held = spans.intersection(counted, self._kept.held.get((record.id, method), ()))
        if held != counted and self._run.manifest.finished:
            raise InputError(
                f"{self._kept.folder} lacks rows of the method {method.name}: if the folder has been changed, load it "
                "again; otherwise run the study into it, to compute them again"
            )
        return held

    def _batches(self, record: Record) -> Iterator[dict[str, Estimates]]:
        held = functools.reduce(spans.union, (self._held(record, method) for method in record.methods))
        for start, stop in held:
            for first in range(start, stop, BLOCK):
                last = min(stop, first + BLOCK)
                yield {method.name: self._estimates(record, method, first, last) for method in record.methods}

    def _estimates(self, record: Record, method: Method, start: int, stop: int) -> Estimates:
        values = self._reader.values(record.id, method, start, stop)
        for first, last in spans.difference(spans.span(start, stop), self._held(record, method)):
            values[:, first - start : last - start] = np.nan
        return Estimates(*values)

    def of_cell(self, record: Record) -> pa.Table:
        """A row for each method and replicate."""
        numbers = dict.fromkeys(Estimates._fields, pa.float64())
        schema = pa.schema({"method": pa.string(), "replicate": pa.int64(), **numbers})
        parts = [schema.empty_table()]
        for method in record.methods:
            for start, stop in self._held(record, method):
                found = self._estimates(record, method, start, stop)
                found = found._replace(df=np.where(np.isinf(found.df), np.nan, found.df))
                values = (pa.array(row, from_pandas=True) for row in found)
                parts.append(pa.table([pa.repeat(method.name, stop - start), np.arange(start, stop), *values], schema))
        return pa.concat_tables(parts)

    def measures(self, reference: str | None = None, asked: str | Sequence[str] | None = None) -> pa.Table:
        terms, records = self._terms, self._run.records.values()
        reference = terms["reference"] if reference is None else reference
        names = dict.fromkeys(method.name for record in records for method in record.methods)
        if reference is not None and reference not in names:
            raise unknown("reference", reference, names)
        choice = chosen_measures(asked, dict.fromkeys(PAIRED if reference is None else (), option("reference")))
        keys = pa.table(summary.cell_columns(records))
        measured = []
        for record, labels in zip(records, keys.to_pylist(), strict=True):
            partner = reference if any(method.name == reference for method in record.methods) else None
            batches = functools.partial(self._batches, record)
            found = measures_of(batches, reference=partner, level=terms["level"], null=terms["null"])
            measured += [
                Measured((*labels.values(), method.name), size, found[method.name])
                for method in record.methods
                if (size := spans.size(self._held(record, method)))
            ]
        notes = [] if reference is None else [f"Comparisons are with {reference}, on the same data."]
        if retired := self._run.retired_methods():
            notes.append(retirement(retired))
        if not self._run.manifest.finished:
            notes.append("The run is unfinished: these are the measures of the replicates that it has stored.")
        if shard := self._run.manifest.shard:
            notes.append(f"These are the measures of shard {shard[0]} of {shard[1]} alone.")
        kinds = dict(zip(keys.column_names, keys.schema.types, strict=True)) | {"method": pa.string()}
        return tabulate_measures(kinds, measured, choice, Reading("method", tuple(notes), terms["level"]))
