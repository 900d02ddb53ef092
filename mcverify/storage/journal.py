"""The few numbers that were read from each finished trial, so that a search or a tiling resumes where it stopped."""

import contextlib
import time
from pathlib import Path

import pyarrow as pa

from mcverify.util import files

_FLUSH_SECONDS = 1.5


class Journal:
    """With no folder it remembers nothing. A damaged file's trials count as not done."""

    def __init__(self, folder: Path | None, is_resumed: bool) -> None:
        self._folder, self._last = folder, None
        self._stored: dict[str, list[float]] = {}
        self._new: dict[str, list[float]] = {}
        self._next_flush = time.monotonic() + _FLUSH_SECONDS
        for path in files.numbered(folder) if folder else []:
            self._last = path
            if not is_resumed:
                path.unlink()
                continue
            with contextlib.suppress(*files.DAMAGE):
                table = files.read_parquet(path)
                self._stored.update(zip(table["trial"].to_pylist(), table["numbers"].to_pylist(), strict=True))

    def find(self, trial: str) -> list[float] | None:
        return self._stored.get(trial)

    def add(self, trial: str, numbers: list[float]) -> None:
        if self._folder:
            self._new[trial] = numbers

    def flush_if_due(self) -> None:
        if time.monotonic() > self._next_flush:
            self.flush()

    def flush(self) -> None:
        if self._folder and self._new:
            numbers = pa.array(list(self._new.values()), pa.list_(pa.float64()))
            self._last = files.next_part(self._folder, self._last)
            files.write_parquet(pa.table({"trial": list(self._new), "numbers": numbers}), self._last)
            self._new = {}
        self._next_flush = time.monotonic() + _FLUSH_SECONDS
