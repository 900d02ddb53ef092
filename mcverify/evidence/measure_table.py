"""The table of measures: a row for each group and measure, and notes on what is left out."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from mcverify.errors import InputError, unknown
from mcverify.evidence.measures import NEEDS, Measure
from mcverify.util import formatting

COLUMNS = {
    "measure": pa.string(),
    "estimate": pa.float64(),
    "mcse": pa.float64(),
    "replicates": pa.int64(),
    "missing": pa.int64(),
}
_NO_PARTNER = "the reference method has no rows with these labels"


class Measured(NamedTuple):
    """One method in one setting."""

    labels: tuple[object, ...]
    replicates: int  # with those that are missing
    measures: list[Measure]


class Choice(NamedTuple):
    names: list[str]
    notes: list[str]  # on the others


class Reading(NamedTuple):
    """What a table's metadata tell its reader."""

    method_column: str | None = None  # the label whose values stand side by side
    notes: tuple[str, ...] = ()
    level: float = 0.95  # of the intervals

    @classmethod
    def of(cls, table: pa.Table) -> "Reading":
        metadata = table.schema.metadata or {}
        usual = b"method" if "method" in table.column_names else b""
        notes = metadata.get(b"notes", b"").decode().splitlines()
        level = float(metadata.get(b"level", cls().level))
        return cls(metadata.get(b"method_column", usual).decode() or None, tuple(notes), level)


def retirement(methods: Sequence[str]) -> str:
    """A sentence on the methods that have left the code; empty if there are none."""
    names = ", ".join(methods)
    return f"No longer in the code, with only the results that were stored before: {names}." if names else ""


def chosen_measures(asked: str | Sequence[str] | None, lacking: Mapping[str, str]) -> Choice:
    """Those asked for, or else all but the `lacking`, which maps a measure to what it would need."""
    if asked is None:
        by_need = defaultdict(list)
        for name, need in lacking.items():
            by_need[need].append(name)
        notes = [f"For {', '.join(names)}, give {need}." for need, names in by_need.items()]
        return Choice([name for name in NEEDS if name not in lacking], notes)
    words = ",".join([asked] if isinstance(asked, str) else asked).split(",")
    names = list(dict.fromkeys(word.strip().lower() for word in words))
    for name in names:
        if name not in NEEDS:
            raise unknown("measure", name, NEEDS)
        if name in lacking:
            raise InputError(f"the measure {name} needs {lacking[name]}")
    return Choice(names, [])


def tabulate_measures(
    kinds: Mapping[str, pa.DataType], groups: Sequence[Measured], choice: Choice, reading: Reading
) -> pa.Table:
    """`kinds` names the groups' labels. A measure that a group cannot have is null, and a note says why."""
    rows = []
    gaps: dict[str, dict[str, list[Measured]]] = defaultdict(lambda: defaultdict(list))
    for group in groups:
        found = {measure.name: measure for measure in group.measures}
        for name in choice.names:
            measure = found.get(name, Measure(name, math.nan, math.nan, 0, _NO_PARTNER))
            counts = measure.replicates, group.replicates - measure.replicates
            rows.append((*group.labels, name, measure.estimate, measure.mcse, *counts))
            if measure.reason:
                gaps[measure.reason][name].append(group)
    notes = [*reading.notes, *choice.notes]
    for reason, by_measure in gaps.items():
        affected = list({id(group): group.labels for found in by_measure.values() for group in found}.values())
        notes.append(f"No {', '.join(by_measure)}{_whose(list(kinds), affected, len(groups))}: {reason}.")
    fields = {**kinds, **COLUMNS}
    columns = list(zip(*rows, strict=True)) or [()] * len(fields)
    arrays = [pa.array(values, kind, from_pandas=True) for values, kind in zip(columns, fields.values(), strict=True)]
    text = "\n".join(formatting.printable(note).replace("\n", " ") for note in notes)
    metadata = {"method_column": reading.method_column or "", "notes": text, "level": repr(float(reading.level))}
    return pa.table(arrays, names=list(fields), metadata=metadata)


def _whose(names: list[str], affected: list[tuple[object, ...]], groups: int) -> str:
    if len(affected) == groups:
        return ""
    first = ", ".join(f"{name} = {formatting.setting(value)}" for name, value in zip(names, affected[0], strict=True))
    return f" for {first}" + (f" and {formatting.count(len(affected) - 1, 'other group')}" if affected[1:] else "")
