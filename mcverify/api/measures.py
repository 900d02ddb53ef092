"""`mc.measures`: bias, coverage and the like, with Monte Carlo errors, from a comparison or any table of estimates."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mcverify.errors import InputError, option, unknown
from mcverify.evidence.measure_table import COLUMNS, Measured, Reading, chosen_measures, tabulate_measures
from mcverify.evidence.measures import NEEDS, PAIRED, Estimates, Measure, measures_of
from mcverify.inputs.estimates import EstimatesTable, Group, Labels, aligned_rows
from mcverify.inputs.options import checked_options
from mcverify.inputs.sources import read_sheet
from mcverify.results.report.exports import check_destination, write_measures
from mcverify.results.result import Result, Results, load
from mcverify.storage.folder import Store

Columns = str | Sequence[str | None] | None


class _Method(NamedTuple):
    """One group of rows, in one column of estimates."""

    group: Group
    columns: Estimates  # of the whole table

    def at(self, rows: np.ndarray) -> Estimates:
        return Estimates(*(np.where(rows < 0, np.nan, np.asarray(column)[rows]) for column in self.columns))


def measures(
    table: object,
    *,
    estimate: str | Sequence[str] | None = None,
    truth: float | str | Sequence[float | str] | None = None,
    se: Columns = None,
    df: float | Columns = None,
    lower: Columns = None,
    upper: Columns = None,
    p_value: Columns = None,
    by: str | Sequence[str] = (),
    level: float | None = None,
    null: float | None = None,
    reference: object = None,
    replicate: str | None = None,
    measures: str | Sequence[str] | None = None,
    out: str | Path | None = None,
    header: bool = True,
    separator: str | None = None,
    decimal: str | None = None,
    skip: int = 0,
    sheet: str | int | None = None,
) -> pa.Table:
    """Measure the performance of methods from their estimates in the replicates of a simulation.

    With e = estimate − truth over R replicates, `bias` is the mean of e, `empirical_se` its SD, `mse` the mean of e²,
    and `coverage` the share of intervals that hold the truth. docs/measures.md defines all the measures. A value that
    is missing or infinite leaves its row out of the measures that need it.

    Parameters
    ----------
    table : a path, a data frame or an Arrow table, with a row for each replicate of each group; or the result or
        the folder of a comparison, which takes only `reference`, `measures` and `out`
    estimate : the column of estimates, or several, each of which is then a method
    truth : a number or a column, or one for each column of estimates
    se, lower, upper, p_value : a column for each column of estimates, with None for a method that has none
    df : the degrees of freedom of a t interval, as a number or a column, or one for each column of estimates
    by : the columns whose values make the groups
    level : of the intervals made from `se`, by default 0.95; a p-value of at most 1 − level rejects
    null : without p-values, `power` is the share of intervals that exclude this, by default 0
    reference : the method that the others are compared with, as "CC" or "method=CC"
    replicate : the column that pairs the methods' rows
    measures : the names of those that are wanted; by default, all that the columns allow
    out : a .parquet, .csv, .tsv, .tex or .md file to write
    header, separator, decimal, skip, sheet : how to read a file, where its content leaves a doubt

    Returns
    -------
    pyarrow.Table
        A row for each group and measure: the labels, `measure`, `estimate`, `mcse`, `replicates` and `missing`.
        `schema.metadata[b"notes"]` says what was read, and why any measure is left out.

    Examples
    --------
    >>> found = measures({"b": [0.4, 0.5, 0.9]}, estimate="b", truth=0.5, measures="bias")
    >>> round(found["estimate"][0].as_py(), 3)
    0.1
    """
    if out is not None:
        check_destination(Path(out), table)
    options = {"header": header, "separator": separator, "decimal": decimal, "skip": skip, "sheet": sheet}
    given = {"truth": truth, "se": se, "df": df, "lower": lower, "upper": upper, "p_value": p_value}
    if (run := _run_in(table, must_compare=estimate is not None)) is not None:
        for_files = {"estimate": estimate, **given, "by": by or None, "replicate": replicate}
        for_files |= options | {"header": None if header else False, "skip": skip or None}
        _refuse_for_a_run(run, for_files, {"level": level, "null": null})
        return _written(run.measures(None if reference is None else str(reference), measures=measures), out)
    if estimate is None:
        raise InputError(f"give {option('estimate')} and {option('truth')}, or else the folder of a comparison")
    level, null = 0.95 if level is None else level, null or 0.0
    if not 0 < level < 1:
        raise InputError(f"{option('level', level)} must lie between 0 and 1, as 0.95 does")
    if not math.isfinite(null):
        raise InputError(f"{option('null', null)} must be a finite number")
    wanted = chosen_measures(measures, _lacking(se, lower, p_value, reference))
    source = EstimatesTable(read_sheet(table, checked_options(options)))
    columns = _columns(source, estimate, **given)
    by_columns = [source.column(name) for name in source.names(by) if name]
    keys = {source.sheet.name(column): source.sheet.labels(column) for column in by_columns}
    kinds = {name: labels.type for name, labels in keys.items()}
    if clashes := [name for name in keys if name in COLUMNS]:
        raise InputError(f"a group column cannot be called {clashes[0]!r}, which is a column of the results: rename it")
    groups, is_wide = source.groups(list(keys.values())), len(columns) > 1
    if is_wide:
        kinds[next(name for name in ("method", "estimator", "estimate column") if name not in keys)] = pa.string()
    methods = {
        (*group.labels, name) if is_wide else group.labels: _Method(group, found)
        for group in groups
        for name, found in columns.items()
    }
    names, notes = list(kinds), []
    position, baseline = _reference(names, list(methods), reference) if reference is not None else (None, None)
    found: dict[Labels, list[Measure]] = {}
    comparisons = _comparisons(methods, position, baseline)
    pairing = source.column(replicate) if replicate is not None else _found_pairing(source, methods, comparisons)
    codes = None if pairing is None else source.codes(pairing)
    for partner, members in comparisons:
        rows = aligned_rows((methods[labels].group for labels in members), None if partner is None else codes)
        batch = {labels: methods[labels].at(own) for labels, own in zip(members, rows, strict=True)}
        found |= measures_of([batch].__iter__, reference=partner, level=level, null=null)
    shape = source.sheet.describe(sum(len(group.rows) for group in groups), sorted(source.used))
    notes.append(f"Read {source.sheet.source}: {shape}.")
    if reference is not None:
        how = "in order" if pairing is None else f"by {source.sheet.name(pairing)}"
        notes.append(f"Comparisons are with {baseline}, on rows paired {how}.")
    method_column = _method_column(names, is_wide) if position is None else names[position]
    measured = [Measured(labels, len(method.group.rows), found[labels]) for labels, method in methods.items()]
    return _written(tabulate_measures(kinds, measured, wanted, Reading(method_column, tuple(notes), level)), out)


def _written(result: pa.Table, out: str | Path | None) -> pa.Table:
    if out is not None:
        write_measures(result, Path(out))
    return result


def _run_in(table: object, must_compare: bool) -> Result | None:
    """The run that `table` is, or whose folder it names. The kept rows of other runs can be read as a file."""
    if isinstance(table, str | Path) and Path(table).expanduser().is_dir():
        if must_compare and not Store(Path(table).expanduser()).holds_a_run():
            return None
        table = load(Path(table).expanduser())
    if isinstance(table, Results):
        raise InputError(f"this is a folder of studies: give the folder of one of {', '.join(table)}")
    if isinstance(table, Result) and (table.manifest.comparison or not must_compare):
        return table
    return None


def _refuse_for_a_run(run: Result, for_files: Mapping[str, object], terms: Mapping[str, float | None]) -> None:
    if names := [name for name, value in for_files.items() if value is not None]:
        raise InputError(f"{option(names[0])} is for a table of estimates, and a run knows its own: leave it out")
    stored: Mapping[str, object] = run.manifest.comparison or {}
    for name, value in terms.items():
        if value is not None and stored.get(name, value) != value:
            raise InputError(
                f"{option(name, value)}: the methods were run at {name} {stored[name]}. "
                f"For another, write @mc.comparison(..., {name}={value}) and run that into another folder"
            )


def _lacking(se: Columns, lower: Columns, p_value: Columns, reference: object) -> dict[str, str]:
    """The options that each impossible measure needs."""
    limits = f"{option('lower')} and {option('upper')}"
    cures = {}
    if se is None:
        cures[NEEDS["model_se"]] = option("se")
    if se is None and lower is None:
        cures[NEEDS["coverage"]] = f"{option('se')}, or {limits}"
    if se is None and lower is None and p_value is None:
        cures[NEEDS["power"]] = f"{option('p_value')}, {option('se')}, or {limits}"
    lacking = {name: cures[need] for name, need in NEEDS.items() if need in cures}
    return lacking | dict.fromkeys(PAIRED if reference is None else (), option("reference"))


def _columns(source: EstimatesTable, estimate: str | Sequence[str], **given: object) -> dict[str, Estimates]:
    """The numbers that go with each column of estimates."""
    estimates = [name for name in source.names(estimate) if name]
    if not estimates or len({source.column(name) for name in estimates}) < len(estimates):
        raise InputError(f"{option('estimate')} must name one column or more, each once")
    names: dict[str, list[str | None]] = {}
    for key, value in given.items():
        items = value if isinstance(value, list | tuple) else [] if value is None else [value]
        names[key] = source.names([None if item is None else str(item) for item in items]) or [None] * len(estimates)
        if key in ("truth", "df") and len(names[key]) == 1:
            names[key] *= len(estimates)
        if len(names[key]) != len(estimates):
            raise InputError(
                f"{option(key)} has {len(names[key])} entries, and {option('estimate')} has {len(estimates)}: give one "
                "for each column of estimates, with an empty one for a method that has none. Numbers take a point"
            )
    return {
        source.sheet.name(source.column(name)): _estimates(source, name, {key: names[key][j] for key in names})
        for j, name in enumerate(estimates)
    }


def _estimates(source: EstimatesTable, estimate: str, names: dict[str, str | None]) -> Estimates:
    if (names["lower"] is None) != (names["upper"] is None):
        raise InputError(f"give both {option('lower')} and {option('upper')}, or neither")
    if names["truth"] is None or names["truth"] == "nan":
        raise InputError(f"{option('truth')} must be a number or a column")
    truth, df = source.number_or_column(names["truth"]), source.number_or_column(names["df"])
    se, lower, upper, p_value = (source.numbers(names[key]) for key in ("se", "lower", "upper", "p_value"))
    source.refuse(np.isinf(truth), names["truth"], "is not a possible truth")
    source.refuse(df <= 0, names["df"], "is not a possible number of degrees of freedom")
    source.refuse(se < 0, names["se"], "is not a possible standard error: mend it, or leave the cell empty")
    source.refuse((p_value < 0) | (p_value > 1), names["p_value"], "is not a possible p-value")
    source.refuse(lower > upper, names["lower"], "is a lower limit above the upper")
    return Estimates(source.numbers(estimate), truth, se=se, df=df, lower=lower, upper=upper, p_value=p_value)


def _reference(names: list[str], methods: list[Labels], reference: object) -> tuple[int, object]:
    """The position among the labels of the one that names methods, and the reference's value there."""
    if not names:
        raise InputError(f"{option('reference')} needs methods: name their column with {option('by')}")
    column, _, rest = str(reference).partition("=")
    named = [position for position, name in enumerate(names) if name.lower() == column.strip().lower()]
    values = list(dict.fromkeys(pair for labels in methods for pair in enumerate(labels) if pair[1] is not None))
    matches = [(position, value) for position, value in values if _is_called(value, str(reference))]
    matches = matches or [(j, value) for j, value in values if j in named and _is_called(value, rest.strip())]
    if not matches:
        raise unknown("reference", reference, sorted({str(value) for _, value in values}))
    if len(matches) > 1:
        raise InputError(f"more than one column has the value {reference}: write {names[matches[0][0]]}={reference}")
    return matches[0]


def _is_called(label: object, text: str) -> bool:
    if isinstance(label, str | bool):
        return str(label).casefold() == text.casefold()
    try:
        return label == float(text)
    except ValueError:
        return False


def _comparisons(
    methods: dict[Labels, _Method], position: int | None, baseline: object
) -> list[tuple[Labels | None, list[Labels]]]:
    """Each reference, with the methods that share its other labels. A method that has none stands alone."""
    shared: dict[Labels, list[Labels]] = defaultdict(list)
    alone: list[tuple[Labels | None, list[Labels]]] = []
    for labels in methods:
        partner = None if position is None else (*labels[:position], baseline, *labels[position + 1 :])
        if partner is not None and partner in methods:
            shared[partner].append(labels)
        else:
            alone.append((None, [labels]))
    return [*shared.items(), *alone]


def _found_pairing(
    source: EstimatesTable, methods: dict[Labels, _Method], comparisons: list[tuple[Labels | None, list[Labels]]]
) -> int | None:
    pairs = [
        (methods[labels].group, methods[partner].group)
        for partner, members in comparisons
        for labels in members
        if partner is not None and methods[labels].group is not methods[partner].group
    ]
    column = source.replicate_column(pairs) if pairs else None
    if column is not None:
        source.used.add(column)
    return column


def _method_column(names: list[str], is_wide: bool) -> str | None:
    """The label whose values stand side by side."""
    usual = [name for name in names if name.lower() in ("method", "model", "estimator")]
    if usual and not is_wide:
        return usual[0]
    return names[-1] if names else None
