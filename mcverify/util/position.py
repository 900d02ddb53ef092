"""Which replicate each thread is computing, so that one which crashes or never ends can be named."""

import contextlib
import threading
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import numpy as np

FIRST, COUNT, REPLICATE = range(3)
SIZE = 128  # bytes: those three numbers, and then the cell's name
_NAME_START = 24


class Place(NamedTuple):
    cell: str
    first: int
    size: int

    def __str__(self) -> str:
        last = self.first + self.size - 1
        replicates = f"replicate {last}" if self.size == 1 else f"one of the replicates {self.first} to {last}"
        return f"{replicates} of cell {self.cell}" if self.cell else replicates


class Position:
    """Its memory may be shared with another process, which can still read it after this one has died.

    Within a block, a Python loop stores each replicate's index in `numbers[REPLICATE]`. A compiled loop has a place of
    its own for that, and sets `counter` to a view of it.
    """

    def __init__(self, memory: memoryview) -> None:
        self.numbers = memory[:_NAME_START].cast("q")
        self.name = memory[_NAME_START:]
        self.counter: np.ndarray | None = None
        self.thread = threading.get_ident()

    def place(self) -> Place | None:
        first, count, replicate = self.numbers
        if count == 0:
            return None
        if (counter := self.counter) is not None:
            replicate = int(counter[0])
        cell = bytes(self.name).rstrip(b"\0").decode(errors="replace")
        return Place(cell, replicate, 1) if first <= replicate < first + count else Place(cell, first, count)


_own = threading.local()
_all: weakref.WeakValueDictionary[int, Position] = weakref.WeakValueDictionary()


def keep_in(memory: memoryview) -> None:
    """Keep this thread's position in these SIZE bytes."""
    _own.position = _all[threading.get_ident()] = Position(memory)


def current() -> Position:
    if not hasattr(_own, "position"):
        keep_in(memoryview(bytearray(SIZE)))
    found: Position = _own.position
    return found


def of_all_threads() -> list[Position]:
    return [position for reference in _all.valuerefs() if (position := reference())]


@contextlib.contextmanager
def at(cell: str, first: int, count: int) -> Iterator[None]:
    """This thread is computing a block of replicates."""
    position = current()
    position.name[:] = cell.encode()[: len(position.name)].ljust(len(position.name), b"\0")
    position.numbers[FIRST], position.numbers[REPLICATE], position.numbers[COUNT] = first, -1, count
    try:
        yield
    finally:
        position.numbers[COUNT], position.counter = 0, None
