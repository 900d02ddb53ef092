"""Reads stretches of a run's kept rows in the order of the replicates, with only a few files in memory."""

import bisect
from collections import OrderedDict, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mcverify.model.layout import Method
from mcverify.storage.kept_rows import KeptRows, Owner
from mcverify.util import spans
from mcverify.util.spans import Spans

_MOST_BYTES = 1 << 27  # of the files that stay open


class _Stretch(NamedTuple):
    """Consecutive replicates of one method in one cell."""

    start: int
    values: np.ndarray  # a row for each outcome


_Stretches = dict[tuple[str, str], list[_Stretch]]  # by the names of the cell and the method, and in order


class RowReader:
    """For a comparison, whose outcomes are all numbers."""

    def __init__(self, kept: KeptRows, outcomes: Sequence[str]) -> None:
        self._kept, self._outcomes = kept, list(outcomes)
        self._homes: dict[Owner, list[tuple[Path, Spans]]] = defaultdict(list)
        for path, held in kept.contents().items():
            for owner, found in held.items():
                self._homes[owner].append((path, found))
        self._open: OrderedDict[Path, tuple[_Stretches, int]] = OrderedDict()
        self._waiting: dict[Owner, list[_Stretch]] = defaultdict(list)
        for record, block in sorted(kept.waiting, key=lambda pair: pair[1].start):
            self._waiting[record.id, block.method].append(_Stretch(block.start, block.values))
        self._rows = [kept.waiting[0][1].outcomes.index(name) for name in outcomes] if kept.waiting else []

    def values(self, cell: str, method: Method, start: int, stop: int) -> np.ndarray:
        """A row for each outcome and a column for each replicate, with NaN for one that is not kept."""
        out = np.full((len(self._outcomes), stop - start), np.nan)
        _copy(self._waiting[cell, method], self._rows, start, out)
        for path, found in self._homes[cell, method]:
            if spans.intersection(found, spans.span(start, stop)):
                _copy(self._stretches_in(path)[cell, method.name], range(len(out)), start, out)
        return out

    def _stretches_in(self, path: Path) -> _Stretches:
        if path not in self._open:
            while sum(size for _, size in self._open.values()) > _MOST_BYTES:
                self._open.popitem(last=False)
            table = self._kept.checked(path, ["cell", "method", "replicate", *self._outcomes])
            self._open[path] = _stretches(table, self._outcomes), table.nbytes
        self._open.move_to_end(path)
        return self._open[path][0]


def _copy(stretches: list[_Stretch], rows: Sequence[int], start: int, out: np.ndarray) -> None:
    stop = start + out.shape[1]
    low, high = (bisect.bisect_left(stretches, edge, key=lambda stretch: stretch.start) for edge in (start, stop))
    for first, values in stretches[max(low - 1, 0) : high]:
        begin, end = max(first, start), min(first + values.shape[1], stop)
        if begin < end:
            out[:, begin - start : end - start] = values[rows, begin - first : end - first]


def _stretches(table: pa.Table, outcomes: list[str]) -> _Stretches:
    cells, methods = (table[name].dictionary_encode().combine_chunks() for name in ("cell", "method"))
    replicates = table["replicate"].to_numpy()
    is_break = (np.diff(replicates) != 1) | (np.diff(cells.indices) != 0) | (np.diff(methods.indices) != 0)
    starts = [0, *(np.flatnonzero(is_break) + 1).tolist()]
    values = np.array([table[name].to_numpy() for name in outcomes])
    found: _Stretches = defaultdict(list)
    for start, stop in zip(starts, [*starts[1:], len(table)], strict=True):
        stretch = _Stretch(int(replicates[start]), values[:, start:stop])
        found[cells[start].as_py(), methods[start].as_py()].append(stretch)
    return {owner: sorted(own, key=lambda stretch: stretch.start) for owner, own in found.items()}
