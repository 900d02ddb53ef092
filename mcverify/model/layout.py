"""Where each number of a replicate lies in the block that a simulation fills."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple


class Method(NamedTuple):
    """One of the methods that an experiment compares. Edited code makes it another method."""

    name: str
    digest: str


class Layout:
    """Maps outcomes' names, positions in arrays, and methods to rows.

    A number takes one row, and an array as many consecutive rows as it has positions. Each method has such a set of
    rows, one set after another.
    """

    def __init__(self, outcomes: Sequence[str], lengths: Mapping[str, int], methods: Sequence[Method] = ()) -> None:
        self.lengths = dict(lengths)
        self._starts: dict[str, int] = {}
        width = 0
        for name in outcomes:
            self._starts[name] = width
            width += self.lengths.get(name, 1)
        self._offsets = {method: place * width for place, method in enumerate(methods or [None])}
        self.size = width * len(self._offsets)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Layout) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return self.size

    def __contains__(self, outcome: str) -> bool:
        return outcome in self._starts

    def row(self, outcome: str, position: int | None = None, method: Method | None = None) -> int:
        """An outcome that is one number has that value at every position."""
        start = self._offsets[method] + self._starts[outcome]
        return start + position if position is not None and outcome in self.lengths else start

    def rows(self, outcomes: Iterable[str], method: Method | None = None) -> list[int]:
        """Every row of these outcomes, in their order."""
        return [self.row(name, at, method) for name in outcomes for at in range(self.lengths.get(name, 1))]

    def mask(self, outcomes: Sequence[str], methods: Iterable[Method | None]) -> tuple[bool, ...]:
        """For each row, whether it belongs to one of these outcomes of one of these methods."""
        chosen = {row for method in methods for row in self.rows(outcomes, method)}
        return tuple(row in chosen for row in range(self.size))
