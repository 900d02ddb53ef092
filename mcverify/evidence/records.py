"""All that is known about a cell: enough to judge its claims without the code that made it."""

import functools
import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from pydantic_core import to_json

from mcverify.evidence.kinds import Check, check_of
from mcverify.evidence.kinds.rare import RareCheck
from mcverify.evidence.probes import Event, Probe, Series
from mcverify.evidence.rare.runs import Runs, Target
from mcverify.evidence.tallies import NO_EVENTS, NO_SERIES, EventTally, SeriesTally, Tally, merged
from mcverify.kernels.reduce.counting import ROUNDING
from mcverify.model import outcome_formulas
from mcverify.model.claims import Claim
from mcverify.model.comparisons.logs import Log
from mcverify.model.comparisons.outcomes import MISSING_PARTS
from mcverify.model.experiment import Raised, Range
from mcverify.model.layout import Method
from mcverify.util import spans
from mcverify.util.spans import Spans

MOST_SKETCHED_POSITIONS = 100  # a longer array gets no quantiles, whose sketches would cost more than all the rest
_SAMPLE_VALUES = 1024

_check_of = functools.lru_cache(maxsize=4096)(check_of)  # cells often make the very same claim


class KeptBlock(NamedTuple):
    """The values of consecutive replicates, with a row for each outcome, or for each position of an array."""

    start: int
    method: Method | None
    outcomes: tuple[str, ...]
    values: np.ndarray

    @property
    def stop(self) -> int:
        return self.start + int(self.values.shape[1])


@dataclass
class Record:
    """One cell."""

    id: str
    parameters: dict[str, Any]
    key: int = 0  # of its random streams
    explicit: list[str] = field(default_factory=list)  # the parameters that differed from their defaults
    constants: dict[str, Any] = field(default_factory=dict)
    constants_digest: str = ""  # of the code that derived the costly ones
    ranges: dict[str, Range] = field(default_factory=dict)  # of each outcome that is computed
    premises: dict[str, str] = field(default_factory=dict)  # of those that are not always defined
    lengths: dict[str, int] = field(default_factory=dict)  # of those that are arrays
    untallied: list[str] = field(default_factory=list)  # those that are only kept
    methods: tuple[Method, ...] = ()
    retired: list[str] = field(default_factory=list)  # those that have left the code, and keep their results
    claims: dict[str, Claim] = field(default_factory=dict)
    replicates: int = 0  # the whole study's number for this cell
    assigned: Spans = ()  # those that are this run's to compute: all, unless it is a shard
    keep: int = 0
    has_sketches: bool = True  # False for trials, whose quantiles nobody reads
    tallies: dict[Probe, Tally] = field(default_factory=dict)
    rare_runs: dict[Target, Runs] = field(default_factory=dict)
    seconds: float = 0.0
    raised: Raised | None = None
    samples: dict[Method | None, KeptBlock] = field(default_factory=dict)  # a few replicates, for spot checks
    logs: dict[Method, Log] = field(default_factory=dict)  # of the replicates that the tallies of estimates cover

    @property
    def method_keys(self) -> tuple[Method | None, ...]:
        """An experiment that compares no methods has the one key None."""
        return self.methods or (None,)

    def outcomes_in(self, *operands: str) -> list[str]:
        return outcome_formulas.outcomes_behind(operands, self.ranges)

    def length_of(self, claim: Claim) -> int | None:
        """None unless the claim is about an array."""
        if not self.lengths:
            return None
        return next((self.lengths[name] for name in self.outcomes_in(*claim.operands) if name in self.lengths), None)

    def series(self, outcome: str, position: int | None = None, method: Method | None = None) -> Series:
        has_sketch = _is_sketched(self.has_sketches, self.lengths.get(outcome))
        return Series(outcome, self.premises.get(outcome), position=position, method=method, has_sketch=has_sketch)

    def estimates_of(self, method: Method) -> Series:
        return self.series("estimate", method=method)

    @functools.cached_property
    def outcome_series(self) -> list[Series]:
        """One for each row of outcomes.parquet. It and the next two are not to be read until the plan is final."""
        found, methods = [], self.method_keys
        for name in self.ranges:
            if name not in self.untallied:
                found += _series_of(name, self.premises.get(name), self.lengths.get(name), methods, self.has_sketches)
        return found

    @functools.cached_property
    def checks(self) -> list[tuple[str, Check]]:
        """Each row of summary.parquet, with its claim's name."""
        found, methods = [], self.method_keys
        for name, claim in self.claims.items():
            length = self.length_of(claim)
            has_sketch = _is_sketched(self.has_sketches, length)
            for method, position in itertools.product(methods, _positions(length)):
                found.append((name, _check_of(claim.at(position, method), has_sketch)))
        return found

    @property
    def rare_checks(self) -> list[tuple[str, RareCheck]]:
        return [(name, check) for name, check in self.checks if isinstance(check, RareCheck)]

    def replicate_of_run(self, place: int, run: int) -> int:
        """For a replay, the runs of the rare rows are numbered after the plain replicates, each row's in turn."""
        return self.replicates + run * len(self.rare_checks) + place

    @property
    def has_work(self) -> bool:
        return bool(self.tallies or self.rare_runs)

    @functools.cached_property
    def probes(self) -> tuple[Probe, ...]:
        watched = [probe for _, check in self.checks for probe in check.probes()]
        return tuple(dict.fromkeys([*self.outcome_series, *watched]))

    def values(self, series: Series) -> SeriesTally:
        tally = self.tallies.get(series)
        return tally if isinstance(tally, SeriesTally) else NO_SERIES

    def counts(self, event: Event) -> EventTally:
        tally = self.tallies.get(event)
        return tally if isinstance(tally, EventTally) else NO_EVENTS

    def covered(self, probe: Probe) -> Spans:
        tally = self.tallies.get(probe)
        return tally.covered if tally else ()

    @functools.cached_property
    def _contradicted(self) -> frozenset[str]:
        """The outcomes that have left their declared ranges."""
        series = self.outcome_series
        return frozenset(s.outcome for s in series if not _is_within(self.values(s), self.ranges[s.outcome]))

    def range_of(self, operand: str) -> Range:
        if operand in self.ranges:
            return outcome_formulas.EVERYTHING if operand in self._contradicted else self.ranges[operand]
        return outcome_formulas.range_of(operand, {name: self.range_of(name) for name in self.outcomes_in(operand)})

    def lack(self, claim: Claim) -> str:
        if claim.method is None:
            return ""
        estimates = self.values(self.estimates_of(claim.method))
        for name in self.outcomes_in(*claim.operands):
            if name in self.premises and name not in self.untallied and estimates.size():
                values = self.values(self.series(name, method=claim.method))
                if not values.size() and values.failed == estimates.failed:
                    return MISSING_PARTS[self.premises[name]]
        return ""

    def broken_ranges(self, claim: Claim) -> dict[str, Range]:
        if not self._contradicted:
            return {}
        return {name: self.ranges[name] for name in self.outcomes_in(*claim.operands) if name in self._contradicted}

    def absorb(self, tallies: Mapping[Probe, Tally], seconds: float, raised: Raised | None) -> None:
        """Add the tallies of replicates that these probes have not seen."""
        if self.tallies:
            tallies = {p: merged(self.tallies[p], new) if p in self.tallies else new for p, new in tallies.items()}
        self.tallies.update(tallies)
        self.seconds += seconds
        self.raised = min(filter(None, (self.raised, raised)), default=None)
        vars(self).pop("_contradicted", None)

    def absorb_logs(self, logs: Mapping[Method, Log]) -> None:
        for method, log in logs.items():
            self.logs.setdefault(method, Log()).absorb(log)

    def numbers_per_replicate(self) -> int:
        """For one method. An array has a number at each position."""
        return len(self.ranges) - len(self.lengths) + sum(self.lengths.values())

    def sample_size(self) -> int:
        """How many replicates a spot check may compare."""
        return max(4, _SAMPLE_VALUES // self.numbers_per_replicate())

    def add_to_sample(self, block: KeptBlock) -> None:
        """The sample is the earliest run of consecutive replicates that has been seen."""
        sample, size = self.samples.get(block.method), self.sample_size()
        if sample is None or block.start < sample.start or (block.start == sample.start and block.stop >= sample.stop):
            self.samples[block.method] = block._replace(values=block.values[:, :size].copy())
        elif block.start == sample.stop < sample.start + size and block.outcomes == sample.outcomes:
            more = block.values[:, : sample.start + size - sample.stop]
            self.samples[block.method] = sample._replace(values=np.hstack([sample.values, more]))

    def reached(self) -> int:
        """One past the highest replicate that any tally has seen."""
        return max((spans.end(tally.covered) for tally in self.tallies.values()), default=0)

    def done(self) -> int:
        """The replicates that every tally has seen, but for those that can see no more."""
        probes = [probe for probe in self.probes if not self.is_retired(probe.method)] if self.retired else self.probes
        return min(map(spans.size, set(map(self.covered, probes))), default=0)

    def is_retired(self, method: Method | None) -> bool:
        return method is not None and method.name in self.retired

    def columns(self) -> dict[str, Any]:
        """The parameters, with derived defaults filled in."""
        return {name: self.constants.get(name, value) for name, value in self.parameters.items()}

    def plan_json(self) -> str:
        claims = {name: claim.to_json() for name, claim in self.claims.items()}
        return to_json({name: getattr(self, name) for name in _PLANNED} | {"claims": claims}).decode()

    @classmethod
    def from_plan(cls, fields: dict[str, Any]) -> "Record":
        record = cls(**fields)
        record.ranges = {name: (low, high) for name, (low, high) in record.ranges.items()}
        record.methods = tuple(Method(*method) for method in record.methods)
        record.claims = {name: Claim.from_json(claim) for name, claim in fields["claims"].items()}
        record.assigned = spans.from_lists(record.assigned)
        return record


_PLANNED = (
    "id", "parameters", "key", "explicit", "constants", "constants_digest", "ranges", "premises", "lengths", "methods",
    "replicates", "assigned", "keep", "untallied", "retired",
)  # fmt: skip


def _is_sketched(has_sketches: bool, length: int | None) -> bool:
    return has_sketches and (length is None or length <= MOST_SKETCHED_POSITIONS)


@functools.lru_cache(maxsize=256)
def _series_of(
    outcome: str, premise: str | None, length: int | None, methods: tuple[Method | None, ...], has_sketches: bool
) -> list[Series]:
    has_sketch = _is_sketched(has_sketches, length)
    return [
        Series(outcome, premise, position=position, method=method, has_sketch=has_sketch)
        for method in methods
        for position in _positions(length)
    ]


def _positions(length: int | None) -> range | tuple[None]:
    return (None,) if length is None else range(length)


def _is_within(values: SeriesTally, limits: Range) -> bool:
    if limits[0] <= values.low and values.high <= limits[1]:
        return True
    slack = ROUNDING * max((abs(end) for end in (*limits, values.low, values.high) if math.isfinite(end)), default=0.0)
    return limits[0] - slack <= values.low and values.high <= limits[1] + slack
