"""A run's three tables."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Collection, Iterable
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mcverify.evidence.intervals import row_share
from mcverify.evidence.kinds.rare import RareCheck
from mcverify.evidence.probes import Series
from mcverify.evidence.records import Record
from mcverify.evidence.tallies import order_at
from mcverify.evidence.verdicts import Judgement
from mcverify.model.claims import Claim

QUANTILES = {"q01": 0.01, "q05": 0.05, "q25": 0.25, "q50": 0.5, "q75": 0.75, "q95": 0.95, "q99": 0.99}

_JUDGEMENT = [field.name for field in dataclasses.fields(Judgement)]
_SUMMARY = ["claim", "method", "index", *_JUDGEMENT]
_OUTCOMES = ["outcome", "method", "index", "replicates", "failed", "mean", "mcse", "sd", "min", "max", *QUANTILES]
_CELLS = ["replicates", "seconds"]
_TYPES = {
    **dict.fromkeys(("claim", "outcome", "method", "kind", "verdict", "interval_kind", "note"), pa.string()),
    **dict.fromkeys(("index", "replicates", "failed", "witness", "evaluations"), pa.int64()),
    "fallacy": pa.bool_(),
}
RARE_COLUMNS = _JUDGEMENT[_JUDGEMENT.index("claimed_failure") :]
_OPTIONAL = frozenset({"method", "index", *RARE_COLUMNS})  # only a run with methods, arrays or rare rows has these
FIXED_COLUMNS = frozenset({"cell", "replicate", "status", *_SUMMARY, *_OUTCOMES, *_CELLS}) - _OPTIONAL


class Tables(NamedTuple):
    summary: pa.Table
    outcomes: pa.Table
    cells: pa.Table


def delta_per_row(records: Iterable[Record], delta: float) -> float:
    return row_share(delta, sum(len(record.checks) for record in records))


def cell_columns(records: Iterable[Record]) -> dict[str, pa.Array]:
    """The name and the parameters of each cell."""
    return _ragged([{"cell": record.id, **record.columns()} for record in records])


def tabulate(records: Collection[Record], delta: float) -> Tables:
    share = delta_per_row(records, delta)
    keys = cell_columns(records)
    constants = _ragged([{k: v for k, v in r.constants.items() if k not in r.parameters} for r in records])
    unused = set(_OPTIONAL)
    if any(record.methods for record in records):
        unused.remove("method")
    if any(record.lengths for record in records):
        unused.remove("index")
    if any(record.rare_checks for record in records):
        unused.difference_update(RARE_COLUMNS)
    outcomes = [[_outcome_row(record, series) for series in record.outcome_series] for record in records]
    return Tables(
        summary=_table(keys, _SUMMARY, [_summary_rows(record, share) for record in records], unused),
        outcomes=_table(keys, _OUTCOMES, outcomes, unused),
        cells=_table(keys | constants, _CELLS, [[(record.done(), record.seconds)] for record in records], unused),
    )


def _place(subject: Claim | Series) -> tuple[str | None, int | None]:
    return subject.method.name if subject.method else None, subject.position


_fields_of = attrgetter(*_JUDGEMENT)


def _summary_rows(record: Record, delta: float) -> list[tuple[Any, ...]]:
    rows, rare_places = [], itertools.count()
    for name, check in record.checks:
        judgement = check.judge(record, delta)
        if record.is_retired(check.claim.method):
            judgement.remark("this method is no longer in the code")
        if isinstance(check, RareCheck):
            place = next(rare_places)
            if judgement.witness is not None:
                judgement.witness = record.replicate_of_run(place, judgement.witness)
        rows.append((name, *_place(check.claim), *_fields_of(judgement)))
    return rows


@functools.lru_cache(maxsize=256)
def _orders(count: int) -> list[int]:
    return [order_at(level, count) for level in QUANTILES.values()]


def _outcome_row(record: Record, series: Series) -> tuple[Any, ...]:
    values = record.values(series)
    count, mean, squares = values.moments()
    row: list[Any] = [series.outcome, *_place(series), count + values.failed, values.failed]
    if count:
        sd = math.sqrt(squares / (count - 1)) if count > 1 else math.nan
        row += [mean, sd / math.sqrt(count), sd, values.low, values.high]
        if series.has_sketch:
            row += values.order_statistics(*_orders(count))
    return *row, *[None] * (len(_OUTCOMES) - len(row))


def _ragged(rows: list[dict[str, Any]]) -> dict[str, pa.Array]:
    """Columns from rows that need not have the same keys."""
    return {name: column_of([row.get(name) for row in rows]) for name in {name: 0 for row in rows for name in row}}


def column_of(values: list[Any]) -> pa.Array:
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # an untyped parameter that is text here and a number there
        return pa.array([None if value is None else str(value) for value in values])


def _table(
    keys: dict[str, pa.Array], names: list[str], groups: list[list[tuple[Any, ...]]], unused: set[str]
) -> pa.Table:
    """`groups` has each cell's rows. A number that is undefined is null, never NaN."""
    owner = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    columns = list(zip(*(row for group in groups for row in group), strict=True)) or [()] * len(names)
    fixed = {
        name: pa.array(column, _TYPES.get(name, pa.float64()), from_pandas=True)
        for name, column in zip(names, columns, strict=True)
        if name not in unused
    }
    return pa.table({name: pc.take(column, owner) for name, column in keys.items()} | fixed)
