"""A run's three tables."""

import dataclasses
import functools
import math
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mcverify.evidence.records import Record, Run
from mcverify.evidence.verdicts import Row, judge, order_at

QUANTILES = {"q01": 0.01, "q05": 0.05, "q25": 0.25, "q50": 0.5, "q75": 0.75, "q95": 0.95, "q99": 0.99}

_ROW_FIELDS = [field.name for field in dataclasses.fields(Row)]
_SUMMARY = ["claim", *_ROW_FIELDS]
_OUTCOMES = ["outcome", "replicates", "failed", "mean", "mcse", "sd", "min", "max", *QUANTILES]
_CELLS = ["replicates", "seconds"]
_TYPES = {
    **dict.fromkeys(("claim", "outcome", "kind", "verdict", "interval_kind", "note"), pa.string()),
    **dict.fromkeys(("replicates", "failed", "witness"), pa.int64()),
    "fallacy": pa.bool_(),
}
FIXED_COLUMNS = frozenset({"cell", "replicate", "status", *_SUMMARY, *_OUTCOMES, *_CELLS})


class Tables(NamedTuple):
    summary: pa.Table
    outcomes: pa.Table
    cells: pa.Table


def tabulate(run: Run) -> Tables:
    records, delta, fields = list(run.records.values()), run.delta_per_row(), attrgetter(*_ROW_FIELDS)
    keys = _ragged([{"cell": record.id, **record.columns()} for record in records])
    summary = [[(name, *fields(judge(claim, r, delta))) for name, claim in r.claims.items()] for r in records]
    outcomes = [[_outcome_row(r, name) for name in r.ranges] for r in records]
    constants = _ragged([{k: v for k, v in r.constants.items() if k not in r.parameters} for r in records])
    cells = [[(r.done(), r.seconds)] for r in records]
    return Tables(
        _table(keys, _SUMMARY, summary), _table(keys, _OUTCOMES, outcomes), _table(keys | constants, _CELLS, cells)
    )


@functools.lru_cache(maxsize=256)
def _orders(count: int) -> list[int]:
    return [order_at(level, count) for level in QUANTILES.values()]


def _outcome_row(record: Record, name: str) -> tuple[Any, ...]:
    values = record.tally(record.series(name))
    count, mean, squares = values.moments()
    head = (name, count + values.failed, values.failed)
    if count == 0:
        return *head, *[None] * (len(_OUTCOMES) - len(head))
    sd = math.sqrt(squares / (count - 1)) if count > 1 else None
    quantiles = values.order_statistics(*_orders(count))
    return *head, mean, sd and sd / math.sqrt(count), sd, values.low, values.high, *quantiles


def _ragged(rows: list[dict[str, Any]]) -> dict[str, pa.Array]:
    """Columns from rows that need not have the same keys."""
    return {name: _column([row.get(name) for row in rows]) for name in {name: 0 for row in rows for name in row}}


def _column(values: list[Any]) -> pa.Array:
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # an untyped parameter that is text here and a number there
        return pa.array([None if value is None else str(value) for value in values])


def _table(keys: dict[str, pa.Array], names: list[str], groups: list[list[tuple[Any, ...]]]) -> pa.Table:
    """`groups` has each cell's rows. A number that is undefined is null, never NaN."""
    owner = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    columns = list(zip(*(row for group in groups for row in group), strict=True)) or [()] * len(names)
    fixed = {
        name: pa.array(column, _TYPES.get(name, pa.float64()), from_pandas=True)
        for name, column in zip(names, columns, strict=True)
    }
    return pa.table({name: pc.take(column, owner) for name, column in keys.items()} | fixed)
