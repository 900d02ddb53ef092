"""Results, as `mc.run` returns them and `mc.load` opens them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mcverify.errors import InputError, unknown
from mcverify.evidence.records import Record
from mcverify.evidence.summary import Tables
from mcverify.storage.comparison_tables import ComparisonTables, StoredEstimates, messages_table, methods_table
from mcverify.storage.folder import Store
from mcverify.storage.kept_rows import KeptRows, damage_error, schema_for, with_columns
from mcverify.storage.manifest import Manifest, Run
from mcverify.storage.migration import summary_to_show

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from mcverify.study.plan import Plan


class _Reportable:
    path: Path | None

    def report(self, out: str | Path | None = None) -> Path:
        """Write a page of verdicts, with its figures and its LaTeX and Markdown tables as files beside it.

        Parameters
        ----------
        out
            The folder that gets report.html, figures/ and tables/. By default it is the run's own.

        Returns
        -------
        pathlib.Path
            The page.

        Examples
        --------
        >>> mc.run("selection", claims=["naive"], replicates=1000).report("paper").name
        'report.html'
        """
        from mcverify.results.report.page import write_report

        if out is None and self.path is None:
            raise InputError("this result has no folder: say where the report goes, with report(out)")
        return write_report(self, Path(out or self.path or ""))


class Result(_Reportable):
    """One study's results, as `run` returns them and `load` opens them. Printing it shows the verdicts.

    Attributes
    ----------
    summary : pyarrow.Table
        A row for each claim in each cell, with its verdict.
    outcomes : pyarrow.Table
        A row for each outcome in each cell, with its mean, spread and quantiles.
    cells : pyarrow.Table
        A row for each cell, with its parameters and constants.
    path : pathlib.Path or None
        The run's folder, if it has one.

    Examples
    --------
    >>> result = mc.run("selection", claims=["naive"], replicates=10_000)
    >>> result.summary.select(["claim", "verdict"]).to_pylist()
    [{'claim': 'naive', 'verdict': 'violated'}]
    """

    def __init__(
        self,
        manifest: Manifest,
        path: Path | None,
        tables: Tables,
        state: Run | None = None,
        kept: KeptRows | None = None,
        plan: "Plan | None" = None,
        comparison: ComparisonTables | None = None,
    ) -> None:
        self.manifest, self.path, self.plan = manifest, path and path.absolute(), plan
        self.summary, self.outcomes, self.cells = tables
        self._state, self._kept, self._comparison = state, kept, comparison
        self._measures: dict[str | None, pa.Table] = {None: comparison.measures} if comparison else {}  # by reference

    @cached_property
    def shown(self) -> pa.Table:
        """The summary for display. That of an older release has its asymptotic rows marked as not guaranteed."""
        return summary_to_show(self.summary, self.manifest)

    @property
    def state(self) -> Run:
        """Each cell's claims and tallies."""
        if self._state is None:
            assert self.path is not None
            store = Store(self.path)
            state = store.read()
            if store.checkpoints.damaged:
                raise damage_error(store.checkpoints.damaged[0])
            self._state = state
        return self._state

    def record(self, cell: str | None) -> Record:
        """A cell by its name or the start of it. A study of one cell needs none."""
        records = self.state.records
        found = [name for name in records if name.startswith(str(cell) if cell is not None else "")]
        if len(found) > 1:
            raise InputError(f"say which cell: {', '.join(found[:10])}{', …' if len(found) > 10 else ''}")
        if not found:
            raise unknown("cell", cell, records)
        return records[found[0]]

    def _rows(self) -> KeptRows:
        kept = KeptRows(Store(self.path).replicates) if self.path else self._kept
        assert kept is not None
        return kept

    def replicates(self, cell: str | None = None) -> pa.Table:
        """The outcomes of single replicates, as far as the study's `keep` stored them.

        Parameters
        ----------
        cell
            A cell's name, or the start of it. By default, every cell.

        Returns
        -------
        pyarrow.Table
            A row for each replicate, in order: `cell`, `replicate`, `status` and the outcomes.

        Examples
        --------
        >>> len(mc.run("selection", replicates=500, keep=20).replicates())
        20
        """
        schema = schema_for(self.manifest.outcomes, self.state.records.values())
        parts = [with_columns(table, schema) for table in self._rows().tables(cell and self.record(cell).id)]
        if not parts:
            return schema.empty_table()
        table = pa.concat_tables(parts)
        order = [table["replicate"], pc.index_in(table["cell"], self.cells["cell"])]
        if "method" in schema.names:
            order.insert(0, pc.index_in(table["method"], self.outcomes["method"].unique()))
        return table.take(np.lexsort([column.to_numpy() for column in order]))

    def _compared(self) -> Run:
        if self.manifest.comparison is None:
            raise InputError(
                f"{self.manifest.experiment} compares no methods: write it with @mc.comparison, "
                "or give mc.measures a table of its estimates"
            )
        return self.state

    def measures(self, reference: str | None = None, *, measures: str | Sequence[str] | None = None) -> pa.Table:
        """The performance of a comparison's methods, from all its replicates. docs/measures.md defines the measures.

        Parameters
        ----------
        reference
            The method that the others are compared with, in paired differences; by default, the comparison's own.
        measures
            The names of those that are wanted; by default, all.

        Returns
        -------
        pyarrow.Table
            A row for each cell, method and measure: `cell`, the parameters, `method`, `measure`, `estimate`, `mcse`,
            `replicates` and `missing`. `schema.metadata[b"notes"]` says why any measure is null.

        Examples
        --------
        >>> import mcverify as mc
        >>> sample = mc.comparison(truth=0, compile=False)(lambda rng: rng.normal(size=9))
        >>> _ = sample.method(lambda data: mc.Estimate(data.mean(), se=1 / 3), name="mean")
        >>> mc.run(sample).measures(measures="model_se")["estimate"].to_numpy().round(3)
        array([0.333])
        """
        if measures is not None:
            return StoredEstimates(self._compared(), self._rows()).measures(reference, measures)
        if reference not in self._measures:
            self._measures[reference] = StoredEstimates(self._compared(), self._rows()).measures(reference)
        return self._measures[reference]

    def estimates(self, cell: str | None = None) -> pa.Table:
        """What each method of a comparison gave in every replicate of one cell.

        Parameters
        ----------
        cell
            The cell's name, or the start of it. A study of one cell needs none.

        Returns
        -------
        pyarrow.Table
            `method`, `replicate`, `estimate`, `truth`, `se`, `df`, `lower`, `upper` and `p_value`, with nulls for what
            a method did not give. Where it gave no limits, they are those made from its standard error.

        Examples
        --------
        >>> import mcverify as mc
        >>> sample = mc.comparison(truth=0, compile=False)(lambda rng: rng.normal(size=9))
        >>> _ = sample.method(lambda data: mc.Estimate(data.mean()), name="mean")
        >>> len(mc.run(sample, replicates=50).estimates())
        50
        """
        return StoredEstimates(self._compared(), self._rows()).of_cell(self.record(cell))

    @cached_property
    def methods(self) -> pa.Table:
        """For each cell and method of a comparison: `replicates`, `failed`, `warned` and `seconds_per_replicate`."""
        return self._comparison.methods if self._comparison else methods_table(self._compared())

    @cached_property
    def retired_methods(self) -> list[str]:
        """Those of a comparison that have left its code, and have only the results that were stored before."""
        return self.state.retired_methods() if self.manifest.comparison else []

    @cached_property
    def messages(self) -> pa.Table:
        """Each error and warning of a comparison, with how many `replicates` had it, and a `witness` to replay."""
        return self._comparison.messages if self._comparison else messages_table(self._compared())

    def plot(self, kind: str | None = None, *, ax: "Axes | None" = None, **choices: Any) -> "Figure":
        """Draw one figure. docs/reports.md describes each kind.

        Parameters
        ----------
        kind
            coverage, bound, tightness, mean, curve, tail, distribution, slack, boxes, histogram, lollipop,
            nested_loop, power or zip. A claim's or an outcome's name gives its usual figure.
        ax
            The axes to draw on; by default, those of a new figure.
        **choices
            `claim`, `outcome`, `measure`, `reference`, `x`, `y`, `order` and `scale` choose what a figure shows.
            `cell`, `where`, `method` and `index` narrow any figure to a part of the results.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> import mcverify as mc
        >>> result = mc.run("erm_finite", grid={"n": [100, 400, 1600]}, replicates=1000)
        >>> result.plot("bound", claim="single_rule").axes[0].get_xlabel()
        'n'
        """
        from mcverify.results.report.figures import plot

        return plot(self, kind, ax, **choices)

    def __repr__(self) -> str:
        from mcverify.results.terminal.overview import overview
        from mcverify.results.terminal.text import as_text

        return as_text(overview(self))

    def _repr_html_(self) -> str:
        from mcverify.results.terminal.notebook import as_html
        from mcverify.results.terminal.overview import overview

        return as_html(overview(self))


class Results(Mapping[str, Result], _Reportable):
    """The results of a folder of studies, by name. Its tables stack theirs, with a `study` column."""

    def __init__(self, results: dict[str, Result], path: Path | None) -> None:
        self._results, self.path = results, path and path.absolute()

    def __getitem__(self, name: str) -> Result:
        return self._results[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    def _stacked(self, attribute: str) -> pa.Table:
        """A parameter that is of one kind in one study, and of another in the next, becomes text."""
        tables = [getattr(result, attribute) for result in self.values()]
        fields = defaultdict(set)
        for field in (field for table in tables for field in table.schema):
            fields[field.name].add(field)
        mixed = {name for name, found in fields.items() if not _can_share_a_column(found)}
        parts = []
        for study, table in zip(self, tables, strict=True):
            columns = {"study": pa.repeat(study, len(table))}
            for name, column in zip(table.column_names, table.columns, strict=True):
                columns["study_parameter" if name == "study" else name] = (
                    as_strings(column) if name in mixed else column
                )
            parts.append(pa.table(columns))
        return pa.concat_tables(parts, promote_options="permissive")

    summary = cached_property(lambda self: self._stacked("summary"))
    outcomes = cached_property(lambda self: self._stacked("outcomes"))
    cells = cached_property(lambda self: self._stacked("cells"))

    def __repr__(self) -> str:
        from mcverify.results.terminal.studies import in_full
        from mcverify.results.terminal.text import as_text

        return as_text(in_full(self))

    def _repr_html_(self) -> str:
        from mcverify.results.terminal.notebook import as_html
        from mcverify.results.terminal.studies import in_full

        return as_html(in_full(self))


def _can_share_a_column(fields: set[pa.Field]) -> bool:
    try:
        pa.unify_schemas([pa.schema([field]) for field in fields], promote_options="permissive")
    except pa.ArrowException:
        return False
    return True


def as_strings(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    return pa.array([None if value is None else str(value) for value in column.to_pylist()], pa.string())


def studies_of(results: Result | Results) -> list[Result]:
    return list(results.values()) if isinstance(results, Results) else [results]


def _load_run(store: Store) -> Result:
    manifest = store.read_manifest()
    if manifest.finished:
        comparison = store.read_comparison() if manifest.comparison else None
        return Result(manifest, store.path, store.read_results(), comparison=comparison)
    state = store.read()
    return Result(manifest, store.path, state.tables(), state)


def load(path: str | Path) -> Result | Results:
    """Open stored results. A run that is unfinished shows what it has.

    Parameters
    ----------
    path
        A run's folder, or a folder of runs.

    Returns
    -------
    Result or Results
        `Results`, a mapping from each study's name to its `Result`, for a folder of runs.

    Examples
    --------
    >>> import mcverify as mc
    >>> _ = mc.run("selection", replicates=1000, out="first")
    >>> load("first").cells["replicates"].to_pylist()
    [1000]
    """
    store = Store(Path(path))
    if store.holds_a_run():
        return _load_run(store)
    inside = sorted(store.path.iterdir()) if store.path.is_dir() else []
    runs = {folder.name: _load_run(Store(folder)) for folder in inside if Store(folder).holds_a_run()}
    if not runs:
        raise InputError(f"{path} holds no run" if store.path.exists() else f"{path} does not exist")
    return Results(runs, store.path)
