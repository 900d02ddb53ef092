"""Multilevel splitting with fixed levels, in the waste-free form: every state of every chain counts.

At each level a run multiplies its estimate by the share of its states that pass the next, and starts new chains from
those. Since the pilot has fixed the levels and the moves, the estimate is unbiased however badly the chains mix.
"""

import math
from collections.abc import Callable

import numpy as np

from mcverify.engine.rare.chains import Chains, Scorer, Subject
from mcverify.evidence.rare.runs import CHAINS, FAILED, LENIENT, REACHED, STRICT, TOTALS, Route, Runs
from mcverify.kernels.rare import moves


def run_group(subject: Subject, route: Route, group: int, watch: Callable[[Scorer], None] | None = None) -> Runs:
    """The runs that are computed together."""
    count, first = route.together, group * route.together
    chains = Chains(Scorer(subject, count * CHAINS, route.width, route.is_ratio), subject.key("runs"), first, count)
    chains.watch = watch
    marks = np.array([*subject.target.thresholds(route.is_ratio), *route.marks])
    chances, reached = np.zeros((count, marks.size)), np.ones(count)
    next_levels = [*(stage.level for stage in route.stages[1:]), math.inf]
    for stage, next_level in zip(route.stages, next_levels, strict=True):
        history = np.empty((stage.length, count, CHAINS))
        for position, scores in enumerate(history.reshape(stage.length, -1)):
            chains.advance(stage, position)
            scores[:] = chains.scores
            if next_level < math.inf:
                chains.collect(next_level)
        # Only in the first stage can a sample miss the premise. It then counts neither way.
        weight = reached / np.maximum((history != moves.UNMET).sum(axis=(0, 2)), 1)
        own = np.flatnonzero((stage.level <= marks) & (marks < next_level))
        above = np.zeros((count, own.size), np.int64)
        moves.count_above(marks[own], history, above)
        chances[:, own] = weight[:, None] * above
        if next_level < math.inf:
            reached = weight * chains.seen
            chains.resample()
    totals = np.zeros((count, TOTALS))
    totals[:, [LENIENT, STRICT]], totals[:, REACHED], totals[:, FAILED] = chances[:, :2], reached, chains.failed
    curves = chances[: max(route.recording - first, 0), 2:]
    return Runs(route, 0, np.arange(first, first + count), totals, curves, chains.raised)
