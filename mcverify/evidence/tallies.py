"""What is counted for a claim or an outcome, and how two counts become one."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mcverify.kernels.reduce import counting, moments, sketch
from mcverify.model.claims import Claim
from mcverify.model.layout import Layout
from mcverify.util import spans
from mcverify.util.spans import Spans


class Series(NamedTuple):
    """An outcome, or its ratio to or difference from another, where a premise is met."""

    outcome: str
    given: str | None = None
    other: str | None = None
    operation: int = 0


class Event(NamedTuple):
    """An outcome's being within a bound, where a premise is met."""

    outcome: str
    given: str | None
    other: str | None
    sign: float  # 1 for an upper bound
    strict: float
    lenient: float
    tolerance: float


Probe = Series | Event


class SeriesTally(NamedTuple):
    covered: Spans
    failed: int
    low: float
    high: float
    nodes: np.ndarray
    values: np.ndarray
    counts: np.ndarray

    def merge(self, other: "SeriesTally") -> "SeriesTally":
        return SeriesTally(
            spans.union(self.covered, other.covered),
            self.failed + other.failed,
            min(self.low, other.low),
            max(self.high, other.high),
            moments.merge_nodes(self.nodes, other.nodes),
            *sketch.merge_sketches(self.values, self.counts, other.values, other.counts),
        )

    def size(self) -> int:
        """The replicates that have a value."""
        return int(moments.total(self.nodes)[0])

    def moments(self) -> tuple[int, float, float]:
        """The count, the mean and the sum of squared deviations."""
        count, mean, squares = moments.total(self.nodes)
        if math.isinf(self.low) or math.isinf(self.high):
            infinite = sum(end for end in (self.low, self.high) if math.isinf(end))
            return int(count), infinite, math.nan
        return int(count), mean, squares

    def order_statistics(self, *orders: int) -> list[float]:
        return sketch.order_statistics(self.values, self.counts, np.array(orders)).tolist()


class EventTally(NamedTuple):
    covered: Spans
    failed: int
    met: int  # replicates that met the premise, failed ones among them
    strict: int  # within the bound's strict end
    lenient: int
    margin: int  # the rank of the worst replicate's distance past the bound
    witness: int

    def merge(self, other: "EventTally") -> "EventTally":
        state = np.array(self[1:])
        counting.merge_events(state, np.array([other[1:]]))
        return EventTally(spans.union(self.covered, other.covered), *state.tolist())


Tally = Any  # a SeriesTally for a Series, an EventTally for an Event
NO_SERIES = SeriesTally((), 0, math.inf, -math.inf, np.empty((0, 5)), np.empty(0), np.empty(0, np.int64))
NO_EVENTS = EventTally((), *counting.EMPTY_EVENT.tolist())


class ClaimProbes(NamedTuple):
    event: Event | None  # None for a mean, or a bound that is undefined
    series: Series  # of the outcome; for a mean against another outcome, of their difference
    ratio: Series | None  # to a bound that is another outcome


@functools.lru_cache(maxsize=1024)
def probes_of(claim: Claim) -> ClaimProbes:
    other = claim.bound if isinstance(claim.bound, str) else None
    if claim.kind == "mean":
        return ClaimProbes(None, Series(claim.outcome, claim.given, other, counting.DIFFERENCE if other else 0), None)
    strict, lenient = claim.ends
    sign = 1.0 if claim.side == "at_most" else -1.0
    event = Event(claim.outcome, claim.given, other, sign, strict, lenient, claim.tolerance)
    return ClaimProbes(
        None if math.isnan(strict) or math.isnan(lenient) else event,
        Series(claim.outcome, claim.given),
        Series(claim.outcome, claim.given, other, counting.RATIO) if other else None,
    )


@functools.lru_cache(maxsize=64)
def _layout(
    probes: tuple[Probe, ...], outcomes: tuple[str, ...]
) -> tuple[list[Probe], np.ndarray, np.ndarray, np.ndarray]:
    """The probes with the series first; then the series, the events and their limits as the kernel reads them."""
    rows: dict[str | None, int] = {None: counting.NONE, **{name: row for row, name in enumerate(outcomes)}}
    series = [probe for probe in probes if isinstance(probe, Series)]
    events = [probe for probe in probes if isinstance(probe, Event)]
    ordered: list[Probe] = [*series, *events]
    places = [(rows[p.outcome], rows[p.other], rows[p.given], getattr(p, "operation", 0)) for p in ordered]
    table = np.array(places, np.int64).reshape(-1, 4)
    return ordered, table[: len(series)], table[len(series) :], np.array([e[3:] for e in events]).reshape(-1, 4)


class Accumulator:
    """Tallies consecutive blocks of one cell."""

    def __init__(self, probes: Sequence[Probe], layout: Layout) -> None:
        self.probes, self.series, self.events, self.limits = _layout(tuple(probes), tuple(layout._starts))
        series, events = self.series, self.events
        self.series_states = counting.EMPTY_SERIES[None].repeat(len(series), 0)
        self.event_states = counting.EMPTY_EVENT[None].repeat(len(events), 0)
        self.nodes = np.empty((len(series), moments.MAX_NODES, 5))
        self.offsets = np.zeros((len(series), sketch.PAGES), np.int32)
        self.pool = sketch.empty_pool(8 * len(series))

    def add(self, columns: Any, count: int, first: int) -> None:
        self.pool = counting.tally_block(
            columns, count, first, self.series, self.series_states, self.nodes, self.offsets, self.pool,
            self.events, self.limits, self.event_states,
        )  # fmt: skip

    def collect(self, covered: Spans) -> dict[Probe, Tally]:
        ranks = self.series_states[:, counting.LOW : counting.HIGH + 1]
        extremes, values, counts, starts = sketch.collect(self.offsets, self.pool, np.ascontiguousarray(ranks))
        nodes = self.nodes[:, : self.series_states[:, counting.NODES].max(initial=0)].copy()
        parts = zip(
            self.series_states.tolist(), extremes.tolist(), nodes, itertools.pairwise(starts.tolist()), strict=True
        )
        tallies: list[Tally] = [
            SeriesTally(covered, failed, low, high, own[:used], values[start:stop], counts[start:stop])
            for (failed, _, _, used), (low, high), own, (start, stop) in parts
        ]
        tallies += [EventTally(covered, *state) for state in self.event_states.tolist()]
        return dict(zip(self.probes, tallies, strict=True))
