"""All that is known about a run: enough to judge its claims without the code that made it."""

import json
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from pydantic_core import to_json

from mcverify.evidence.tallies import NO_EVENTS, NO_SERIES, Event, Probe, Series, Tally, probes_of
from mcverify.model.claims import Claim
from mcverify.model.experiment import Raised, Range
from mcverify.util import spans
from mcverify.util.spans import Spans

FORMAT_VERSION = 1


@dataclass
class Manifest:
    """What holds for the whole run. It is run.json."""

    name: str
    experiment: str
    reference: str  # finds the experiment again, if it came from a package or a file
    description: str
    seed: int
    delta: float
    study: dict[str, Any]  # as last given
    outcomes: dict[str, str]  # every outcome of the experiment, in order, with its description
    versions: dict[str, str]
    generator: str = "Philox4x32-10"
    featured: list[str] = field(default_factory=list)
    fingerprint: str = ""
    tables: dict[str, str] = field(default_factory=dict)  # the digest of each table, by its label
    table_shapes: dict[str, str] = field(default_factory=dict)  # what was read of each, in words
    devices: list[str] = field(default_factory=list)
    shard: list[int] | None = None
    until_decided: bool = False
    finished: bool = False
    format: int = FORMAT_VERSION

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=1, ensure_ascii=False)


class KeptBlock(NamedTuple):
    """The outcomes of consecutive replicates whose rows are kept."""

    start: int
    values: np.ndarray  # (wanted outcomes, replicates)


@dataclass
class Record:
    """One cell."""

    id: str
    parameters: dict[str, Any]
    constants: dict[str, Any] = field(default_factory=dict)
    ranges: dict[str, Range] = field(default_factory=dict)  # of each outcome that is computed
    premises: dict[str, str] = field(default_factory=dict)  # of those that are not always defined
    claims: dict[str, Claim] = field(default_factory=dict)
    replicates: int = 0  # the whole study's number for this cell
    assigned: Spans = ()  # those that are this run's to compute: all, unless it is a shard
    keep: int = 0
    tallies: dict[Probe, Tally] = field(default_factory=dict)
    seconds: float = 0.0
    raised: Raised | None = None

    def series(self, outcome: str) -> Series:
        return Series(outcome, self.premises.get(outcome))

    @cached_property
    def probes(self) -> tuple[Probe, ...]:
        """Not to be read before the claims and outcomes are final."""
        found: list[Probe | None] = [self.series(outcome) for outcome in self.ranges]
        for claim in self.claims.values():
            found += probes_of(claim)
        return tuple(filter(None, dict.fromkeys(found)))

    def tally(self, probe: Probe) -> Tally:
        return self.tallies.get(probe, NO_EVENTS if isinstance(probe, Event) else NO_SERIES)

    def absorb(self, tallies: dict[Probe, Tally], seconds: float, raised: Raised | None) -> None:
        if self.tallies:
            tallies = {p: self.tallies[p].merge(new) if p in self.tallies else new for p, new in tallies.items()}
        self.tallies.update(tallies)
        self.seconds += seconds
        self.raised = min(filter(None, (self.raised, raised)), default=None)

    def reached(self) -> int:
        """One past the highest replicate that any tally has seen."""
        return max((spans.end(tally.covered) for tally in self.tallies.values()), default=0)

    def done(self) -> int:
        """The replicates that every tally has seen."""
        return min(map(spans.size, {self.tally(probe).covered for probe in self.probes}), default=0)

    def columns(self) -> dict[str, Any]:
        """The parameters, with derived defaults filled in."""
        return {name: self.constants.get(name, value) for name, value in self.parameters.items()}

    def plan_json(self) -> str:
        return to_json({name: getattr(self, name) for name in _PLANNED}).decode()

    @classmethod
    def from_plan_json(cls, text: str) -> "Record":
        record = cls(**json.loads(text))
        record.ranges = {name: (low, high) for name, (low, high) in record.ranges.items()}
        record.claims = {name: Claim.from_json(list(fields)) for name, fields in record.claims.items()}
        record.assigned = spans.from_lists(record.assigned)
        return record


_PLANNED = ("id", "parameters", "constants", "ranges", "premises", "claims", "replicates", "assigned", "keep")


@dataclass
class Run:
    manifest: Manifest
    records: dict[str, Record]

    def computed_outcomes(self) -> list[str]:
        found = {name for record in self.records.values() for name in record.ranges}
        return [name for name in self.manifest.outcomes if name in found]

    def delta_per_row(self) -> float:
        return self.manifest.delta / max(1, sum(len(record.claims) for record in self.records.values()))
