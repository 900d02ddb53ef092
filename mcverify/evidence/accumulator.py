"""From blocks of outcomes to the tally of each probe."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mcverify.evidence.probes import Event, Probe, Series
from mcverify.evidence.tallies import EventTally, SeriesTally, Tally
from mcverify.kernels.reduce import counting, moments, sketch
from mcverify.model import outcome_formulas
from mcverify.model.layout import Layout
from mcverify.util.spans import Spans


class _FormulaRow(NamedTuple):
    formula: str
    inputs: tuple[int, ...]  # the row of each of its outcomes


class _PairRows(NamedTuple):
    """Two rows: half the squared change within a pair of replicates, and whether the pair counts."""

    outcome: int
    premise: int


class _Tables:
    """Probes as the kernel reads them, and the rows that must first be derived, below the simulation's own."""

    def __init__(self, probes: Sequence[Probe], layout: Layout) -> None:
        self.layout, self.rows = layout, layout.size
        self.derived: dict[_FormulaRow | _PairRows, int] = {}
        series = sorted((probe for probe in probes if isinstance(probe, Series)), key=lambda s: not s.has_sketch)
        events = [probe for probe in probes if isinstance(probe, Event)]
        events.sort(key=lambda event: (self._places(event), event.sign))  # neighbours on one row share some work
        self.probes: list[Probe] = [*series, *events]
        self.sketches = sum(probe.has_sketch for probe in series)
        self.series = np.array([(*self._places(s), s.operation) for s in series], np.int64).reshape(-1, 4)
        self.events = np.array([(*self._places(e), 0) for e in events], np.int64).reshape(-1, 4)
        self.limits = np.array([(e.sign, e.strict, e.lenient, e.tolerance) for e in events]).reshape(-1, 4)

    def _places(self, probe: Probe) -> tuple[int, int, int]:
        outcome, other, premise = (self._row(name, probe) for name in (probe.outcome, probe.other, probe.given))
        if isinstance(probe, Series) and probe.is_paired:
            outcome = self._derive(_PairRows(outcome, premise), rows=2)
            premise = outcome + 1
        return outcome, other, premise

    def _row(self, name: str | None, probe: Probe) -> int:
        if name is None:
            return counting.NONE
        if name in self.layout:
            return self.layout.row(name, probe.position, probe.method)
        inputs = tuple(self._row(outcome, probe) for outcome in outcome_formulas.outcomes_in(name))
        return self._derive(_FormulaRow(name, inputs), rows=1)

    def _derive(self, recipe: _FormulaRow | _PairRows, rows: int) -> int:
        if recipe not in self.derived:
            self.derived[recipe] = self.rows
            self.rows += rows
        return self.derived[recipe]


_tables_for = functools.lru_cache(maxsize=64)(_Tables)


def is_plain(probes: tuple[Probe, ...], layout: Layout) -> bool:
    """Whether the probes read only the simulation's own rows, and every series has a sketch."""
    tables = _tables_for(probes, layout)
    return not tables.derived and tables.sketches == len(tables.series)


def _emptied(spare: np.ndarray | None, pages: int) -> np.ndarray:
    pool = sketch.empty_pool(pages)
    if spare is None or spare.size < pool.size:
        return pool
    spare[0] = pool[0]  # where the first page will start
    return spare


class Accumulator:
    """Tallies consecutive blocks of one cell. A block needs `rows` rows, of which the simulation fills the first."""

    waits_for_a_device = False  # if so, filling a block only starts its work, and `add` waits for it

    def __init__(self, probes: Sequence[Probe], layout: Layout, spare_pool: np.ndarray | None = None) -> None:
        self.tables = tables = _tables_for(tuple(probes), layout)
        self.series, self.events, self.limits, self.rows = tables.series, tables.events, tables.limits, tables.rows
        self.has_pairs = any(isinstance(recipe, _PairRows) for recipe in tables.derived)
        self.series_states = counting.EMPTY_SERIES[None].repeat(len(self.series), 0)
        self.event_states = counting.EMPTY_EVENT[None].repeat(len(self.events), 0)
        self.nodes = np.empty((len(self.series), moments.MAX_NODES, 5))
        self.offsets = np.zeros((tables.sketches, sketch.PAGES), np.int32)
        self.pool = _emptied(spare_pool, 48 * tables.sketches)
        self._last = np.full(self.rows if self.has_pairs else 0, np.nan)  # the replicate before this block

    def add(self, columns: Any, count: int, first: int) -> None:
        self.derive(columns, count, first)
        self.pool = counting.tally_block(
            columns, count, first, self.series, self.series_states, self.nodes, self.offsets, self.pool,
            self.events, self.limits, self.event_states,
        )  # fmt: skip

    def derive(self, columns: np.ndarray, count: int, first: int) -> None:
        """Fill the derived rows. With pairs, this must have seen the replicate before an odd `first`."""
        for recipe, row in self.tables.derived.items():
            if isinstance(recipe, _PairRows):
                self._pair(columns[:, :count], first, recipe, row)
            else:
                names = outcome_formulas.outcomes_in(recipe.formula)
                inputs = {name: columns[source, :count] for name, source in zip(names, recipe.inputs, strict=True)}
                columns[row, :count] = outcome_formulas.values_of(recipe.formula, inputs)
        if self.has_pairs:
            self._last = columns[:, count - 1].copy()

    def _pair(self, columns: np.ndarray, first: int, recipe: _PairRows, row: int) -> None:
        seconds = slice(1 - first % 2, None, 2)

        def members(source: int) -> tuple[np.ndarray, np.ndarray]:
            before = np.concatenate([self._last[source : source + 1], columns[source, :-1]])
            return before[seconds], columns[source, seconds]

        columns[row : row + 2] = 0.0
        with np.errstate(all="ignore"):
            columns[row, seconds] = 0.5 * np.subtract(*members(recipe.outcome)) ** 2
        if recipe.premise == counting.NONE:
            columns[row + 1, seconds] = 1.0
        else:
            columns[row + 1, seconds] = np.multiply(*map(np.sign, members(recipe.premise)))

    def collect(self, covered: Spans) -> dict[Probe, Tally]:
        ranks = self.series_states[:, counting.LOW : counting.HIGH + 1]
        extremes, values, counts, starts = sketch.collect(self.offsets, self.pool, np.ascontiguousarray(ranks))
        states = self.series_states.tolist()
        nodes = self.nodes[:, : max([state[counting.NODES] for state in states], default=0)].copy()
        parts = zip(states, extremes.tolist(), nodes, itertools.pairwise(starts.tolist()), strict=True)
        tallies: list[Tally] = [
            SeriesTally(covered, failed, low, high, own[:used], values[start:stop], counts[start:stop])
            for (failed, _, _, used), (low, high), own, (start, stop) in parts
        ]
        tallies += [EventTally(covered, *state) for state in self.event_states.tolist()]
        return dict(zip(self.tables.probes, tallies, strict=True))
