"""What rare mode estimates, what its pilot decides, and what its runs find. Each run is one unbiased estimate."""

import json
from typing import Literal, NamedTuple

import numpy as np

from mcverify.evidence.probes import Event, probe_from_json
from mcverify.kernels.reduce.counting import ROUNDING
from mcverify.model.claims import Estimator
from mcverify.model.experiment import Raised

CHAINS = 32  # in a run of splitting
LEAST_RUNS = 56
# What a run gives: the chance of passing each end of the bound, and of passing the last level; the sum of the squared
# weights of a union's samples; and the evaluations that failed.
LENIENT, STRICT, REACHED, SQUARES, FAILED = range(5)
TOTALS = 5

# Why a pilot stopped: it passed the bound, the score rose no further, failure is far rarer than claimed, or hardly
# any evaluation had a value that met the premise.
Ending = Literal["passed", "stalled", "deep", "barren"]


class Target(NamedTuple):
    """Claims with the same target share their runs."""

    event: Event
    failure: float  # as claimed, which says how deep the quantile lies
    estimator: Estimator

    def thresholds(self, is_ratio: bool) -> tuple[float, float]:
        """The scores past which the lenient and the strict end of the bound fail."""
        event = self.event
        if event.other is not None:
            return (event.sign + ROUNDING,) * 2 if is_ratio else (0.0, 0.0)
        lenient, strict = (event.sign * end + ROUNDING * abs(end) for end in (event.lenient, event.strict))
        return lenient, strict


class Stage(NamedTuple):
    """How the chains move among the samples whose score is above a level. The first stage draws plain samples."""

    level: float
    length: int  # of each chain
    step: float = 1.0  # of a move of all the latents
    redrawn: int = 1  # latents, in the other kind of move
    share: float = 0.0  # of the moves that are of that kind


class Route(NamedTuple):
    """What a pilot fixes, on streams of its own, before any run starts."""

    marks: tuple[float, ...]  # rising scores, at which the tail is recorded
    recording: int  # only the first runs record it, since that takes far more room than the rest
    together: int = 1  # runs that are computed at once
    ending: Ending = "passed"
    evaluations: int = 0  # the pilot's own, like the next two
    failed: int = 0
    raised: str = ""
    # Of splitting:
    stages: tuple[Stage, ...] = ()
    width: int = 0  # the latents that a chain remembers
    is_ratio: bool = False  # whether the score is the outcome over a bound that is another outcome
    top: float = 0.0  # the highest level that the pilot reached, and its estimate of the chance of getting there
    depth: float = 1.0
    # Of a union:
    samples: int = 0  # in a run at the bound, and then at each mark
    samples_at_marks: int = 0
    ceiling: float = 1.0  # the sum of the events' probabilities

    def thinned(self, halvings: int) -> "Route":
        """With runs that a small budget can pay for."""
        return self._replace(
            stages=tuple(stage._replace(length=max(stage.length >> halvings, 1)) for stage in self.stages),
            samples=self.samples and max(self.samples >> halvings, 1),
            samples_at_marks=self.samples_at_marks and max(self.samples_at_marks >> halvings, 1),
        )

    def cost(self, runs: int = 1) -> int:
        """The evaluations that so many runs take."""
        each = CHAINS * sum(stage.length for stage in self.stages) + self.samples
        return runs * each + min(runs, self.recording) * self.samples_at_marks * len(self.marks)


class Order(NamedTuple):
    """What a job is to do for a target: its pilot if there is no route yet, and otherwise groups of its runs."""

    target: Target
    route: Route | None = None


class Runs(NamedTuple):
    """Some of a target's runs, in the order of their numbers."""

    pilot: Route
    halvings: int
    numbers: np.ndarray
    totals: np.ndarray  # a row for each run
    curves: np.ndarray  # the chance of passing each mark, for those runs that record it
    raised: Raised | None = None

    @classmethod
    def none(cls, pilot: Route, halvings: int = 0) -> "Runs":
        return cls(pilot, halvings, np.empty(0, np.int64), np.empty((0, TOTALS)), np.empty((0, len(pilot.marks))))

    @property
    def route(self) -> Route:
        return self.pilot.thinned(self.halvings)

    @property
    def evaluations(self) -> int:
        return self.pilot.evaluations + self.route.cost(self.numbers.size)

    @property
    def failed(self) -> int:
        return self.pilot.failed + int(self.totals[:, FAILED].sum())

    def within(self, start: int, stop: int) -> "Runs":
        rows = slice(*np.searchsorted(self.numbers, [start, stop]))
        raised = self.raised if self.raised and self.raised[0] < stop else None
        return self._replace(
            numbers=self.numbers[rows], totals=self.totals[rows], curves=self.curves[rows], raised=raised
        )

    def joined(self, other: "Runs") -> "Runs":
        """A run that both have counts once."""
        numbers, rows = np.unique(np.concatenate([self.numbers, other.numbers]), return_index=True)
        recording = np.concatenate([runs.numbers[: len(runs.curves)] for runs in (self, other)])
        return self._replace(
            numbers=numbers,
            totals=np.concatenate([self.totals, other.totals])[rows],
            curves=np.concatenate([self.curves, other.curves])[np.unique(recording, return_index=True)[1]],
            raised=min(filter(None, (self.raised, other.raised)), default=None),
        )

    def heading(self, target: Target) -> str:
        """All but the arrays, as JSON."""
        route = self.pilot._asdict() | {"stages": [stage._asdict() for stage in self.pilot.stages]}
        aim = target._asdict() | {"event": target.event._asdict()}
        return json.dumps({"target": aim, "pilot": route, "halvings": self.halvings, "raised": self.raised})


def runs_from(text: str, totals: np.ndarray, curves: np.ndarray, numbers: np.ndarray) -> tuple[Target, Runs]:
    """From a heading and flat arrays."""
    heading = json.loads(text)
    aim, route, raised = heading["target"], heading["pilot"], heading["raised"]
    target = Target(**aim | {"event": probe_from_json(aim["event"])})
    pilot = Route(**route | {"marks": tuple(route["marks"]), "stages": tuple(Stage(**s) for s in route["stages"])})
    curves = curves.reshape(int(np.searchsorted(numbers, pilot.recording)), len(pilot.marks))
    return target, Runs(
        pilot, heading["halvings"], numbers, totals.reshape(-1, TOTALS), curves, raised and tuple(raised)
    )
