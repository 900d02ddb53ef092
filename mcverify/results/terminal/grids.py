"""A table of finished entries, before it is set for a terminal, a page or a paper."""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from mcverify.results.terminal.entries import LIMITS_NOTE, is_limit


class Entry(NamedTuple):
    value: str
    mark: str = ""


class Grid(NamedTuple):
    name: str
    caption: str
    settings: Sequence[str] = ()  # the first columns
    header: Sequence[str] = ()  # the others
    rows: Sequence[tuple[list[str], list[Entry]]] = ()
    spans: Sequence[str] = ()  # if columns come in sets, the name of each one's set
    has_panels: bool = False  # whether LaTeX gathers the rows under the values of the last setting
    labels: Mapping[str, str] = {}  # what LaTeX shows for a name

    def sets(self) -> list[tuple[str, list[int]]]:
        """Each set's name and columns. Without sets, each column stands alone."""
        if not self.spans:
            return [("", [j]) for j in range(len(self.header))]
        return [(name, list(js)) for name, js in itertools.groupby(range(len(self.spans)), self.spans.__getitem__)]

    def with_limits_explained(self) -> "Grid":
        has_limits = any(is_limit(entry.value) for _, entries in self.rows for entry in entries)
        return self._replace(caption=f"{self.caption} {LIMITS_NOTE}") if has_limits else self
