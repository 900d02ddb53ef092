"""Tallies on disk. Each checkpoint is a file of the cells that changed; a cell's newest entry is its state."""

import functools
import itertools
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic_core import to_json

from mcverify.evidence.records import Record
from mcverify.evidence.tallies import NO_EVENTS, NO_SERIES, Event, EventTally, Probe, Series, SeriesTally
from mcverify.util import files, spans

_COUNTS = ("met", "strict", "lenient", "margin", "witness")
_ARRAYS = ("nodes", "values", "counts")


class TallyLog:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.homes: dict[str, Path] = {}  # the file that holds each cell's state
        self.parts: list[Path] = []
        self.damaged: list[Path] = []

    def read_into(self, records: dict[str, Record]) -> None:
        """A damaged file's work counts as not done."""
        self.parts = files.numbered(self.folder)
        for path in reversed(self.parts):
            try:
                states = _decode(files.read_parquet(path))
            except FileNotFoundError:  # a run in progress has just replaced it
                return self.read_into(records)
            except files.DAMAGE:
                self.damaged.append(path)
                continue
            for cell in (states.keys() & records.keys()) - self.homes.keys():
                record, self.homes[cell] = records[cell], path
                record.tallies, record.seconds, record.raised = states[cell]

    def write(self, records: Iterable[Record]) -> None:
        changed = [record for record in records if record.tallies]
        if changed:
            path = files.next_part(self.folder, self.parts[-1] if self.parts else None)
            options: dict[str, Any] = {
                "compression": "none",
                "use_dictionary": ["cell", "probe"],
                "write_statistics": False,
            }
            files.write_parquet(_encode(changed), path, write_page_checksum=True, **options)
            self.parts.append(path)
            self.homes |= {record.id: path for record in changed}
        live = Counter(self.homes.values())
        for path in self.parts:
            if not live[path]:
                path.unlink(missing_ok=True)
        self.parts = [path for path in self.parts if live[path]]


@functools.lru_cache(maxsize=4096)
def _probe_text(probe: Probe) -> str:
    return to_json(probe._asdict()).decode()


@functools.lru_cache(maxsize=4096)
def _probe_from(text: str) -> Probe:
    fields = json.loads(text)
    return Event(**fields) if "sign" in fields else Series(**fields)


def _lists(arrays: list[np.ndarray]) -> pa.Array:
    offsets = np.cumsum([0, *(array.size for array in arrays)])
    return pa.LargeListArray.from_arrays(offsets, np.concatenate(arrays, axis=None))


def _repeated(values: list[Any], kind: pa.DataType) -> pa.Array:
    """A column of few distinct values, each converted once."""
    codes = {value: code for code, value in enumerate(dict.fromkeys(values))}
    return pa.array(list(codes), kind).take(np.array([codes[value] for value in values]))


def _encode(records: list[Record]) -> pa.Table:
    tallies = [tally for record in records for tally in record.tallies.values()]
    owners = np.repeat(np.arange(len(records)), [len(record.tallies) for record in records])
    series = [tally if type(tally) is SeriesTally else NO_SERIES for tally in tallies]
    events = [tally if type(tally) is EventTally else NO_EVENTS for tally in tallies]

    def column(tallies: list[Any], name: str) -> list[Any]:
        return list(map(attrgetter(name), tallies))

    return pa.table(
        {
            "cell": pa.array([record.id for record in records]).take(owners),
            "seconds": pa.array([record.seconds for record in records]).take(owners),
            "raised": pa.array([r.raised and json.dumps(r.raised) for r in records], pa.string()).take(owners),
            "probe": [_probe_text(probe) for record in records for probe in record.tallies],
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


def _decode(table: pa.Table) -> dict[str, Any]:
    def rows(*names: str) -> Iterator[tuple[Any, ...]]:
        return zip(*(table[name].to_pylist() for name in names), strict=True)

    states: dict[str, Any] = {}
    arrays = zip(*(_arrays(table[name]) for name in _ARRAYS), strict=True)
    heads = rows("cell", "seconds", "raised", "probe", "covered", "failed", "low", "high")
    for head, event, (nodes, values, counts) in zip(heads, rows(*_COUNTS), arrays, strict=True):
        cell, seconds, raised, text, covered, failed, low, high = head
        if cell not in states:
            states[cell] = {}, seconds, raised and tuple(json.loads(raised))
        probe, covered = _probe_from(text), spans.from_lists(covered)
        if isinstance(probe, Event):
            states[cell][0][probe] = EventTally(covered, failed, *event)
        else:
            states[cell][0][probe] = SeriesTally(covered, failed, low, high, nodes.reshape(-1, 5), values, counts)
    return states
