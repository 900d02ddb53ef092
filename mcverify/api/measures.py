"""`mc.measures`: bias, coverage and the like, with Monte Carlo errors, from any table of estimates."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from mcverify.errors import InputError, unknown
from mcverify.inputs.columns import Sheet
from mcverify.inputs.tables import read_sheet
from mcverify.util import files

Measure = tuple[str, float, float, int]  # its name, estimate and MCSE, and the rows that it rests on
_FIXED = ("measure", "estimate", "mcse", "replicates", "missing")
_FORMULA_STARTS = r"^[=@+\-\t\r]"


class Rows(NamedTuple):
    """One group's columns. What the table lacks is None."""

    estimate: np.ndarray
    truth: np.ndarray
    se: np.ndarray | None
    lower: np.ndarray | None
    upper: np.ndarray | None

    def take(self, rows: np.ndarray) -> "Rows":
        return Rows(self.estimate[rows], self.truth[rows], *(None if c is None else c[rows] for c in self[2:]))


def measures(
    table: Any,
    *,
    estimate: str,
    truth: float | str,
    se: str | None = None,
    lower: str | None = None,
    upper: str | None = None,
    by: str | Sequence[str] = (),
    level: float = 0.95,
    null: float = 0.0,
    reference: Any = None,
    replicate: str | None = None,
    out: str | Path | None = None,
) -> pa.Table:
    """One row for each group and measure, from a file, a data frame or an Arrow table.

    `truth` is a number or a column. Intervals are `lower` to `upper`, or else estimate ± z·se at `level`;
    `power` is the share that exclude `null`. `reference` names a method, that is a value of one `by` column
    ("CC" or "method=CC"), for relative precision; rows are paired by the `replicate` column, or in order.
    A row with a missing estimate, truth, se or limit is left out, and counted in `missing`.
    """
    if (lower is None) != (upper is None):
        raise InputError("give both lower and upper, or neither")
    if not 0 < level < 1:
        raise InputError(f"level = {level} must lie between 0 and 1")
    sheet = read_sheet(table, header=True)
    rows = _read_rows(sheet, estimate, truth, se, lower, upper)
    names = [part.strip() for name in ([by] if isinstance(by, str) else by) for part in _split(sheet, name)]
    keys = {sheet.columns.column_names[_find(sheet, name)]: sheet.labels(_find(sheet, name)) for name in names}
    for name in keys.keys() & set(_FIXED):
        raise InputError(f"a group column cannot be called {name!r}, which is a column of the results: rename it")
    groups = _groups(keys, len(rows.estimate))
    partners = _partners(keys, groups, reference)
    pairing = (
        None if replicate is None else np.array(sheet.labels(_find(sheet, replicate)).cast(pa.string()).fill_null(""))
    )
    is_complete = np.logical_and.reduce([~np.isnan(column) for column in rows if column is not None])
    found = []
    with np.errstate(all="ignore"):
        for key, members in groups.items():
            values = list(_group_measures(rows.take(members[is_complete[members]]), level, null))
            if key in partners:
                mine, theirs = _paired(members, groups[partners[key]], pairing, is_complete)
                values.append(
                    _relative_precision((rows.estimate - rows.truth)[mine], (rows.estimate - rows.truth)[theirs])
                )
            found += [(members[0], *value, len(members) - value[3]) for value in values]
    first_rows, *columns = zip(*found, strict=True)
    fixed = {name: pa.array(np.array(c), from_pandas=True) for name, c in zip(_FIXED, columns, strict=True)}
    result = pa.table({name: column.take(np.array(first_rows)) for name, column in keys.items()} | fixed)
    if out is not None:
        _write(result, Path(out), table)
    return result


def _split(sheet: Sheet, names: str) -> list[str]:
    return [names] if names in sheet.columns.column_names else names.split(",")


def _find(sheet: Sheet, name: str) -> int:
    names = sheet.columns.column_names
    matches = [j for j, other in enumerate(names) if other == name]
    matches = matches or [j for j, other in enumerate(names) if other.strip().lower() == name.strip().lower()]
    if len(matches) != 1:
        raise (
            InputError(f"{sheet.source} has {len(matches)} columns called {name!r}")
            if matches
            else unknown("column", name, names)
        )
    return matches[0]


def _read_rows(sheet: Sheet, estimate: str, truth: float | str, *optional: str | None) -> Rows:
    def numbers(name: str) -> np.ndarray:
        values = sheet.numbers(_find(sheet, name))
        is_se, is_limit = name == optional[0], name in optional[1:]
        for row in np.flatnonzero(np.isinf(values) & (not is_limit) | (values < 0) & is_se)[:1]:
            raise InputError(f"{sheet.place(row, _find(sheet, name))}: {values[row]} is not a possible value")
        return values

    try:
        is_column = truth in sheet.columns.column_names
        truths = numbers(str(truth)) if is_column else np.full(len(sheet.columns), float(truth))
    except InputError:
        raise
    except ValueError:
        truths = numbers(str(truth))
    rows = Rows(numbers(estimate), truths, *(None if name is None else numbers(name) for name in optional))
    if rows.lower is not None and rows.upper is not None:
        for row in np.flatnonzero(rows.lower > rows.upper)[:1]:
            raise InputError(f"{sheet.place(row, _find(sheet, optional[1] or ''))}: the lower limit is above the upper")
    return rows


def _groups(keys: dict[str, pa.Array], count: int) -> dict[tuple[Any, ...], np.ndarray]:
    """Each group's rows, in order of first appearance."""
    if not keys:
        return {(): np.arange(count)}
    table = pa.table([*keys.values(), np.arange(count)], names=[*map(str, range(len(keys))), "row"])
    grouped = table.group_by(table.column_names[:-1], use_threads=False).aggregate([("row", "list")])
    labels = zip(*(grouped[name].to_pylist() for name in table.column_names[:-1]), strict=True)
    members = [rows.values.to_numpy() for rows in grouped["row_list"]]
    return dict(sorted(zip(labels, members, strict=True), key=lambda group: group[1][0]))


def _partners(keys: dict[str, pa.Array], groups: dict[tuple[Any, ...], Any], reference: Any) -> dict[Any, Any]:
    """For each group, the one with the reference method and the same other labels."""
    if reference is None:
        return {}
    options = {(position, key[position]) for key in groups for position in range(len(keys))}
    names = list(keys)
    matches = [(j, value) for j, value in options if str(reference) in (str(value), f"{names[j]}={value}")]
    if not matches:
        raise unknown("reference", reference, sorted({str(value) for _, value in options}))
    if len(matches) > 1:
        raise InputError(f"more than one column has the value {reference}: write it as COLUMN={reference}")
    position, value = matches[0]
    partners = {key: (*key[:position], value, *key[position + 1 :]) for key in groups}
    return {key: partner for key, partner in partners.items() if partner in groups}


def _paired(
    mine: np.ndarray, theirs: np.ndarray, pairing: np.ndarray | None, is_complete: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    if pairing is not None:
        if any(len(set(pairing[rows])) < len(rows) for rows in (mine, theirs)):
            raise InputError("the replicate column repeats a value within a group: add the missing column to `by`")
        _, left, right = np.intersect1d(pairing[mine], pairing[theirs], return_indices=True)
        mine, theirs = mine[left], theirs[right]
    elif len(mine) != len(theirs):
        raise InputError("the groups differ in size, so rows cannot be paired in order: name the replicate column")
    both = is_complete[mine] & is_complete[theirs]
    return mine[both], theirs[both]


def _sd(values: np.ndarray) -> Any:
    return values.std(ddof=1) if len(values) > 1 else np.float64(np.nan)


def _mean(name: str, values: np.ndarray) -> Measure:
    return name, values.sum() / np.float64(len(values)), _sd(values) / np.sqrt(len(values)), len(values)


def _rate(name: str, events: np.ndarray) -> Measure:
    rate = events.sum() / np.float64(len(events))
    return name, rate, np.sqrt(rate * (1 - rate) / len(events)), len(events)


def _root(name: str, squares: np.ndarray) -> Measure:
    _, mean, error, count = _mean(name, squares)
    return name, np.sqrt(mean), error and error / (2 * np.sqrt(mean)), count


def _group_measures(rows: Rows, level: float, null: float) -> Iterator[Measure]:
    """Spread is that of estimate − truth, so that a truth which varies by row does not count as noise."""
    errors, count = rows.estimate - rows.truth, len(rows.estimate)
    spread, relative_error_of_spread = _sd(errors), 1 / np.sqrt(np.float64(2 * (count - 1)))
    yield _mean("bias", errors)
    yield _mean("relative_bias", 100 * errors / np.where(rows.truth == 0, np.nan, rows.truth))
    yield "empirical_se", spread, spread * relative_error_of_spread, count
    yield _mean("mse", errors**2)
    yield _root("rmse", errors**2)
    lower, upper, z, se = rows.lower, rows.upper, NormalDist().inv_cdf(0.5 + level / 2), rows.se
    if se is not None:
        _, model, model_error, _ = measure = _root("model_se", se**2)
        yield measure
        ratio = 100 * model / spread if spread else math.nan
        yield ("relative_error", ratio - 100, ratio * np.hypot(model_error / model, relative_error_of_spread), count)
        if lower is None:
            lower, upper = rows.estimate - z * se, rows.estimate + z * se
    if lower is not None and upper is not None:
        yield _rate("coverage", (lower <= rows.truth) & (rows.truth <= upper))
        yield _mean("width", upper - lower)
        yield _rate("power", (lower > null) | (upper < null))


def _relative_precision(mine: np.ndarray, reference: np.ndarray) -> Measure:
    count, ratio = len(mine), (_sd(reference) / _sd(mine)) ** 2
    if count < 2 or np.array_equal(mine, reference):
        return "relative_precision", 100 * (ratio - 1), 0 * ratio, count
    unshared = max(0.0, 1 - np.corrcoef(mine, reference)[0, 1] ** 2)
    return "relative_precision", 100 * (ratio - 1), 200 * ratio * np.sqrt(unshared / (count - 1)), count


def _write(result: pa.Table, path: Path, source: Any) -> None:
    if isinstance(source, str | Path) and path.exists() and path.samefile(source):
        raise InputError(f"{path} is the table of estimates: choose another --out")
    if path.suffix.lower() not in (".parquet", ".csv", ".tsv"):
        raise InputError(f"{path}: the output must end in .parquet, .csv or .tsv")
    if path.suffix.lower() == ".parquet":
        return files.write_parquet(result, path)

    def as_text(column: Any) -> Any:  # a leading apostrophe keeps a spreadsheet from running a label as a formula
        return (
            pc.replace_substring_regex(column, _FORMULA_STARTS, r"'\0") if pa.types.is_string(column.type) else column
        )

    safe = pa.table(list(map(as_text, result.columns)), names=as_text(pa.array(result.column_names)).to_pylist())
    with files.replacing(path) as file:
        pyarrow.csv.write_csv(
            safe, file, pyarrow.csv.WriteOptions(delimiter="\t" if path.suffix.lower() == ".tsv" else ",")
        )
