"""A failing sample from one run of rare mode."""

import math
from typing import NamedTuple

import numpy as np

from mcverify.engine.rare import splitting, unions
from mcverify.engine.rare.chains import Scorer, Subject
from mcverify.evidence.rare.runs import CHAINS, Route, Runs


class Sample(NamedTuple):
    column: np.ndarray  # the rows of the layout, NaN where they are not known
    data: dict[str, np.ndarray]
    runs: Runs  # the whole run again, to compare with what was stored


class _FirstFailure:
    """Watches one run's proposals for the first that fails, or else the one that comes nearest."""

    def __init__(self, lanes: slice, threshold: float) -> None:
        self.lanes, self.threshold = lanes, threshold
        self.score, self.latents, self.tag = -math.inf, np.empty(0), 0

    def __call__(self, scorer: Scorer) -> None:
        scores = np.nan_to_num(scorer.scores[self.lanes], nan=-math.inf, posinf=math.inf, neginf=-math.inf)
        if not self.latents.size or self.score <= min(self.threshold, scores.max()):
            lane = self.lanes.start + int(scores.argmax())
            self.score, self.latents, self.tag = scores.max(), scorer.tape.latents[lane].copy(), scorer.tape.tags[lane]


def failing_sample(subject: Subject, route: Route, run: int) -> Sample:
    """If the run saw no failure, the sample that came nearest to one."""
    if subject.target.estimator == "union":
        return _from_a_union(subject, route, run)
    group, place = divmod(run, route.together)
    found = _FirstFailure(slice(place * CHAINS, (place + 1) * CHAINS), subject.target.thresholds(route.is_ratio)[0])
    runs = splitting.run_group(subject, route, group, found).within(run, run + 1)
    scorer = Scorer(subject, route.together * CHAINS, route.width, route.is_ratio)
    scorer.tape.latents[:], scorer.tape.tags[:] = found.latents, found.tag
    scorer.evaluate()
    return Sample(scorer.columns[: subject.layout.size, 0], subject.simulation.steered_data(scorer.tape), runs)


def _from_a_union(subject: Subject, route: Route, run: int) -> Sample:
    column, data = np.full(subject.layout.size, np.nan), {}
    if route.ceiling > 0:
        sample = unions.sample_at_the_bound(subject, route, run)
        fails = sample.values > subject.target.thresholds(False)[0]
        position = int((fails if fails.any() else sample.values).argmax())
        column[subject.layout.row(subject.target.event.outcome)], data = sample.values[position], sample.data(position)
    return Sample(column, data, unions.run_group(subject, route, run))
