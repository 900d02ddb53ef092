"""A table of estimates: its columns of numbers, its groups, and which rows are the same replicate."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mcverify.errors import InputError, on_command_line, option
from mcverify.inputs.cells import is_number
from mcverify.inputs.columns import Sheet

Labels = tuple[object, ...]
_REPLICATE_NAME = re.compile(
    r"(rep|replicate|replication|repetition|dataset|sim|simulation|run)([ _.]?(id|no|number))?"
)


class Group(NamedTuple):
    """The rows that share their labels."""

    labels: Labels
    rows: np.ndarray


class EstimatesTable:
    """Reads a sheet's columns by name, and remembers which were read."""

    def __init__(self, sheet: Sheet) -> None:
        self.sheet, self.used = sheet, set[int]()

    def names(self, given: str | Sequence[str | None] | None) -> list[str | None]:
        """Columns as a list, or in one text with commas between. An empty name leaves a gap in the list."""
        items = [] if given is None else [given] if isinstance(given, str | int) else list(given)
        found: list[str | None] = []
        for item in items:
            is_whole = not isinstance(item, str) or item.lower() in map(str.lower, self.sheet.names or [])
            parts = [item] if is_whole else [part.strip() for part in str(item).split(",")]
            found += [None if part in (None, "") else str(part) for part in parts]
        return found

    def column(self, name: str) -> int:
        self.used.add(column := self.sheet.find(name))
        heading = self.sheet.name(column)
        if self.sheet.line_of and heading != name and is_number(heading):  # a replicate would pass for the header
            no_header = "--no-header" if on_command_line.get() else "header=False"
            raise InputError(
                f"{self.sheet.source}: column {name} begins with the number {heading}. If that row is data, give "
                f"{no_header}; if it is the header, call the column {heading}"
            )
        return column

    def numbers(self, name: str | None) -> np.ndarray:
        if name is None:
            return np.broadcast_to(np.nan, self.sheet.cells.num_rows)
        return self.sheet.numbers(self.column(name))

    def number_or_column(self, name: str | None) -> np.ndarray:
        try:
            return np.broadcast_to(float(name or "nan"), self.sheet.cells.num_rows)
        except ValueError:
            return self.numbers(name)

    def refuse(self, is_bad: np.ndarray, name: str | None, reason: str) -> None:
        if not is_bad.any():
            return
        if self.sheet.names and name not in self.sheet.names and re.fullmatch(r"[-+\d.e]+|-?inf", str(name)):
            raise InputError(f"{name} {reason}")
        self.sheet.refuse(pa.chunked_array([is_bad]), self.column(str(name)), reason)

    def groups(self, keys: Sequence[pa.Array]) -> list[Group]:
        """In order of first appearance. An empty row is a missing estimate, unless it would need labels."""
        is_empty = self.sheet.empty_rows()
        if is_empty.all():
            raise InputError(f"{self.sheet.source} has no data")
        rows = np.flatnonzero(~is_empty)
        self.sheet.refuse_summary_row(rows[-1])
        if not keys:
            return [Group((), np.arange(len(is_empty)))]
        names = [str(position) for position in range(len(keys))]
        table = pa.table([*(key.take(rows) for key in keys), rows], names=[*names, "row"])
        grouped = table.group_by(names, use_threads=False).aggregate([("row", "list")])
        labels = zip(*(grouped[name].to_pylist() for name in names), strict=True)
        members = (found.values.to_numpy() for found in grouped["row_list"])
        return sorted(map(Group, labels, members), key=lambda group: group.rows[0])

    def replicate_column(self, pairs: Sequence[tuple[Group, Group]]) -> int | None:
        """The unused column that says that rows do not pair in order, if there is one."""
        unused = [column for column in range(self.sheet.cells.num_columns) if column not in self.used]
        is_named = {column: bool(_REPLICATE_NAME.fullmatch(self.sheet.name(column).lower())) for column in unused}
        for column in sorted(unused, key=lambda column: not is_named[column]):
            if pa.types.is_nested(self.sheet.cells[column].type):
                continue
            codes = self.codes(column)
            sides = [(codes[own.rows], codes[other.rows]) for own, other in pairs]
            differing = [pair for pair in sides if not np.array_equal(*pair)]
            if is_named[column] and not differing and all(_are_distinct(own) for own, _ in sides):
                return None
            if is_named[column] and any(_mostly_shared(*pair) for pair in differing):
                return column
            if any(_are_distinct(a) and _are_distinct(b) and _mostly_shared(a, b) for a, b in differing):
                name = self.sheet.name(column)
                raise InputError(
                    f"{self.sheet.source}: column {name} seems to number the replicates, and the methods have them in "
                    f"different orders. To pair rows by it, give {option('replicate', name)}; or else delete it"
                )
        return None

    def codes(self, column: int) -> np.ndarray:
        """A number for each distinct value. Rows that have no value get one each, so that they pair with nothing."""
        cells = self.sheet.cells[column].combine_chunks()
        if pa.types.is_string(cells.type):
            cells = pc.utf8_trim_whitespace(cells)
        cells = pc.if_else(pc.is_null(cells, nan_is_null=True), None, cells)
        codes = np.array(cells.dictionary_encode().indices.cast(pa.int64()).fill_null(-1))
        return np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)


def _are_distinct(codes: np.ndarray) -> bool:
    return len(np.unique(codes)) == len(codes)


def _mostly_shared(left: np.ndarray, right: np.ndarray) -> bool:
    return bool(2 * np.isin(left, right).sum() > min(len(left), len(right)))


def aligned_rows(groups: Iterable[Group], codes: np.ndarray | None) -> list[np.ndarray]:
    """Each group's row in every replicate, or −1 where it has none. Without codes, rows pair in order."""
    members = [group.rows for group in groups]
    if codes is None:
        if len({len(rows) for rows in members}) > 1:
            raise InputError(
                f"the groups differ in size, so rows cannot be paired in order: name the column that numbers the "
                f"replicates with {option('replicate')}"
            )
        return members
    if not all(_are_distinct(codes[rows]) for rows in members):
        raise InputError(f"the replicate column repeats a value within a group: add what varies to {option('by')}")
    replicates = np.unique(codes[np.concatenate(members)])
    aligned = [np.full(len(replicates), -1) for _ in members]
    for slots, rows in zip(aligned, members, strict=True):
        slots[np.searchsorted(replicates, codes[rows])] = rows
    return aligned
