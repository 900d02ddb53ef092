"""One search: trials of a claim, steered towards where it fares worst."""

from typing import Any

import numpy as np

from mcverify.engine.ranges.trials import Reader, Trial, Trials
from mcverify.errors import InputError
from mcverify.evidence.ranges.scores import NO_SCORE, Goal, Score, score_of
from mcverify.evidence.records import Record
from mcverify.model.parameters import stream_key
from mcverify.study.plan import describe
from mcverify.study.ranges import Box, Values


def _failures(record: Record) -> int:
    return max(record.values(series).failed for series in record.outcome_series)


class Search:
    """`others` are the parameters that stay fixed. A setting that the experiment refuses is left out."""

    def __init__(self, trials: Trials, box: Box, others: Values, goal: Goal) -> None:
        self.box, self.others, self.goal = box, others, goal
        self.tried: list[dict[str, Any]] = []
        self.refusals: list[str] = []
        self._trials, self._step = trials, 0
        self._reader = Reader(goal, lambda record: (*score_of(record, goal), _failures(record)))

    def worst_values(self, budget: int) -> Values:
        from mcverify.engine.ranges.climbing import highest_point  # SciPy's statistics take a second to import

        point = highest_point(self._score, self.box, budget, int(stream_key(self._trials.plan.study.seed, "search")))
        if point is not None:
            return self.box.values_at(point)
        if not self.tried:
            raise InputError(self.refusals[0])
        # The claim says nothing anywhere. One setting's verdict will say why.
        return {name: self.tried[len(self.tried) // 2][name] for name in self.box.names}

    def _score(self, points: np.ndarray, replicates: int) -> np.ndarray:
        settings = [self.box.numbers_at(point) for point in points]
        distinct = {numbers: self.box.values_from(numbers) for numbers in settings}
        trials = [Trial(self.others | values, replicates, ("search", self._step)) for values in distinct.values()]
        badness = dict.fromkeys(distinct, NO_SCORE.badness)
        for (numbers, values), read in zip(distinct.items(), self._trials.measure(trials, self._reader), strict=True):
            if isinstance(read, InputError):
                self.refusals.append(f"{describe(values)} was refused: {read}")
                continue
            score, failed = Score(*read[:-1]), int(read[-1])
            badness[numbers] = score.badness
            rough = {"claimed": score.claimed, "rough_estimate": score.estimate}
            self.tried.append(
                {**values, "search_step": self._step, "replicates": replicates, "failed": failed, **rough}
            )
        self._step += 1
        return np.array([badness[numbers] for numbers in settings])
