"""The few numbers that were read from each finished trial, so that a search or a tiling resumes where it stopped."""

import contextlib
import time
from pathlib import Path

import pyarrow as pa

from mcverify.util import files

_FLUSH_SECONDS = 1.5

Entries = dict[str, list[float]]  # by trial


class Journal:
    """With no folder it remembers nothing. A damaged file's trials count as not done."""

    def __init__(self, folder: Path | None, is_resumed: bool) -> None:
        self._folder = folder
        self._stored: Entries = {}
        self._new: Entries = {}
        self._sizes: dict[Path, int] = {}  # the trials in each file, from the oldest on
        self._next_flush = time.monotonic() + _FLUSH_SECONDS
        for path in files.numbered(folder) if folder else []:
            if is_resumed and (entries := _read(path)):
                self._stored |= entries
                self._sizes[path] = len(entries)
            else:
                path.unlink()

    def find(self, trial: str) -> list[float] | None:
        return self._stored.get(trial)

    def add(self, trial: str, numbers: list[float]) -> None:
        if self._folder:
            self._new[trial] = numbers

    def flush_if_due(self) -> None:
        if time.monotonic() > self._next_flush:
            self.flush()

    def flush(self) -> None:
        """The new file takes in those that are not twice its size, so their number grows as a logarithm."""
        if self._folder and self._new:
            entries, absorbed = self._new, []
            for path, size in reversed(self._sizes.items()):
                if size >= 2 * len(entries):
                    break
                entries = _read(path) | entries
                absorbed.append(path)
            newest = files.next_part(self._folder, max(self._sizes, default=None))
            numbers = pa.array(list(entries.values()), pa.list_(pa.float64()))
            files.write_parquet(pa.table({"trial": list(entries), "numbers": numbers}), newest)
            self._sizes[newest], self._new = len(entries), {}
            for path in absorbed:
                del self._sizes[path]
                path.unlink(missing_ok=True)
        self._next_flush = time.monotonic() + _FLUSH_SECONDS


def _read(path: Path) -> Entries:
    with contextlib.suppress(*files.DAMAGE):
        table = files.read_parquet(path)
        return dict(zip(table["trial"].to_pylist(), table["numbers"].to_pylist(), strict=True))
    return {}
