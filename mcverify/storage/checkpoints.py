"""Tallies on disk. Each checkpoint is a file of the cells that changed; a cell's newest entry is its state."""

import functools
import itertools
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pydantic_core import to_json

from mcverify.evidence.probes import Event, Probe, Series, probe_from_json
from mcverify.evidence.rare.runs import runs_from
from mcverify.evidence.records import KeptBlock, Record
from mcverify.evidence.tallies import NO_EVENTS, NO_SERIES, EventTally, SeriesTally, Tally
from mcverify.model.comparisons.logs import Log
from mcverify.model.layout import Method
from mcverify.util import files, spans

_COUNTS = ("met", "strict", "lenient", "margin", "witness")
_ARRAYS = ("nodes", "values", "counts")
_FEW_FILES = 6
_RUNS_KEY = "runs "  # starts the entry in the column of probes for a row that holds runs of rare mode


class _SampleKey(NamedTuple):
    """Stands in the column of probes for a row that holds a cell's sample."""

    sample: tuple[str, ...]  # its outcomes
    method: Method | None


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.homes: dict[str, Path] = {}  # the file that holds each cell's state
        self.parts: list[Path] = []
        self.damaged: list[Path] = []

    def read_into(self, records: dict[str, Record]) -> None:
        """A damaged file's work counts as not done."""
        self.parts, self.homes, self.damaged = files.numbered(self.folder), {}, []
        for path in reversed(self.parts):
            try:
                states = _decode(files.read_parquet(path))
            except FileNotFoundError:  # a run in progress has just replaced it
                return self.read_into(records)
            except files.DAMAGE:
                self.damaged.append(path)
                continue
            for cell in (states.keys() & records.keys()) - self.homes.keys():
                record, state, self.homes[cell] = records[cell], states[cell], path
                record.tallies, record.samples, record.rare_runs = state.tallies, state.samples, state.rare_runs
                record.seconds, record.raised, record.logs = state.seconds, state.raised, state.logs

    def write(self, changed: Iterable[str], records: Mapping[str, Record]) -> None:
        """Store the cells that have changed, and remove the files that then hold no cell's state."""
        cells = [cell for cell in self._with_small_files(list(changed)) if cell in records and records[cell].has_work]
        if cells:
            path = files.next_part(self.folder, self.parts[-1] if self.parts else None)
            table = _encode([records[cell] for cell in cells])
            files.write_parquet(
                table, path, compression="none", use_dictionary=["cell", "probe"], write_statistics=False
            )
            self.parts.append(path)
            self.homes |= dict.fromkeys(cells, path)
        self.homes = {cell: path for cell, path in self.homes.items() if cell in records}
        live = set(self.homes.values())
        for path in self.parts:
            if path not in live:
                path.unlink(missing_ok=True)
        self.parts = [path for path in self.parts if path in live]

    def _with_small_files(self, changed: list[str]) -> list[str]:
        """Add the cells of each file that is not much larger than the new one, so that the files stay few."""
        if len(self.parts) < _FEW_FILES or not changed:
            return changed
        size, absorbed = len(changed), set()
        for path, count in reversed(Counter(self.homes.values()).most_common()):
            if count > 2 * size:
                break
            size += count
            absorbed.add(path)
        return list(dict.fromkeys([*changed, *(cell for cell, path in self.homes.items() if path in absorbed)]))


@functools.lru_cache(maxsize=1 << 14)
def _key_text(key: Probe | _SampleKey) -> str:
    return to_json(key._asdict()).decode()


@functools.lru_cache(maxsize=1 << 14)
def _key_from(text: str) -> Probe | _SampleKey:
    fields = json.loads(text)
    if "sample" in fields:
        return _SampleKey(tuple(fields["sample"]), fields["method"] and Method(*fields["method"]))
    return probe_from_json(fields)


def _lists(arrays: list[np.ndarray]) -> pa.Array:
    offsets = np.cumsum([0, *map(attrgetter("size"), arrays)])
    return pa.LargeListArray.from_arrays(offsets, np.concatenate(arrays, axis=None))


def _repeated(values: list[Any], kind: pa.DataType) -> pa.Array:
    """A column of few distinct values, each converted once."""
    codes = {value: code for code, value in enumerate(dict.fromkeys(values))}
    return pa.array(list(codes), kind).take(np.array([codes[value] for value in values]))


def _logs_text(record: Record) -> str | None:
    return json.dumps([(method, log.to_json()) for method, log in record.logs.items()]) if record.logs else None


def _encode(records: list[Record]) -> pa.Table:
    keys: list[str] = []
    tallies: list[Tally] = []
    for record in records:
        keys += map(_key_text, record.tallies)
        tallies += record.tallies.values()
        for sample in record.samples.values():
            keys.append(_key_text(_SampleKey(sample.outcomes, sample.method)))
            tallies.append(NO_SERIES._replace(covered=spans.span(sample.start, sample.stop), values=sample.values))
        for target, runs in record.rare_runs.items():
            keys.append(_RUNS_KEY + runs.heading(target))
            tallies.append(NO_SERIES._replace(nodes=runs.totals, values=runs.curves, counts=runs.numbers))
    owners = np.repeat(np.arange(len(records)), [len(r.tallies) + len(r.samples) + len(r.rare_runs) for r in records])
    is_first = np.diff(owners, prepend=-1) > 0
    series = [tally if type(tally) is SeriesTally else NO_SERIES for tally in tallies]
    events = [tally if type(tally) is EventTally else NO_EVENTS for tally in tallies]

    def column(rows: list[Any], name: str) -> list[Any]:
        return list(map(attrgetter(name), rows))

    return pa.table(
        {
            "cell": pa.array([record.id for record in records]).take(owners),
            "seconds": pa.array([record.seconds for record in records]).take(owners),
            "raised": pa.array([r.raised and json.dumps(r.raised) for r in records], pa.string()).take(owners),
            "logs": pa.array(map(_logs_text, records), pa.string()).take(pa.array(owners, mask=~is_first)),
            "probe": keys,
            "covered": _repeated(column(tallies, "covered"), pa.list_(pa.list_(pa.int64()))),
            "failed": pa.array(column(tallies, "failed"), pa.int64()),
            **{name: pa.array(column(events, name), pa.int64()) for name in _COUNTS},
            **{name: pa.array(column(series, name), pa.float64()) for name in ("low", "high")},
            **{name: _lists(column(series, name)) for name in _ARRAYS},
        }
    )


def _arrays(column: pa.ChunkedArray) -> list[np.ndarray]:
    lists = column.combine_chunks()
    flat, offsets = np.array(lists.values), lists.offsets.to_pylist()
    return [flat[start:stop] for start, stop in itertools.pairwise(offsets)]


def _decode(table: pa.Table) -> dict[str, Record]:
    """Each cell's state, in a record that has no plan."""

    def rows(*names: str) -> Iterator[tuple[Any, ...]]:
        return zip(*(table[name].to_pylist() for name in names), strict=True)

    states: dict[str, Record] = {}
    arrays = zip(*(_arrays(table[name]) for name in _ARRAYS), strict=True)
    heads = rows("cell", "seconds", "raised", "probe", "covered", "failed", "low", "high")
    for head, event, (nodes, values, counts) in zip(heads, rows(*_COUNTS), arrays, strict=True):
        cell, seconds, raised, text, covered, failed, low, high = head
        if cell not in states:
            states[cell] = Record(cell, {}, seconds=seconds, raised=raised and tuple(json.loads(raised)))
        if text.startswith(_RUNS_KEY):
            target, runs = runs_from(text.removeprefix(_RUNS_KEY), totals=nodes, curves=values, numbers=counts)
            states[cell].rare_runs[target] = runs
            continue
        state, key, covered = states[cell], _key_from(text), spans.from_lists(covered)
        if isinstance(key, Event):
            state.tallies[key] = EventTally(covered, failed, *event)
        elif isinstance(key, Series):
            state.tallies[key] = SeriesTally(covered, failed, low, high, nodes.reshape(-1, 5), values, counts)
        else:
            block = values.reshape(-1, spans.size(covered))
            state.samples[key.method] = KeptBlock(covered[0][0], key.method, key.sample, block)
    if "logs" in table.column_names:
        for row in table.select(["cell", "logs"]).drop_null().to_pylist():
            states[row["cell"]].logs = {Method(*method): Log.from_json(log) for method, log in json.loads(row["logs"])}
    return states
