"""Markov chains on a function's latent normals, for several runs in step."""

import math
from collections.abc import Callable

import numpy as np

from mcverify.evidence.accumulator import Accumulator
from mcverify.evidence.rare.runs import Stage, Target
from mcverify.kernels.numerics.scratch import aligned_rows
from mcverify.kernels.rare import moves
from mcverify.kernels.rare.tape import Tape
from mcverify.kernels.reduce.counting import OTHER
from mcverify.model.experiment import Raised, Simulation
from mcverify.model.layout import Layout
from mcverify.model.parameters import stream_key
from mcverify.util import interruption


class Subject:
    """One target in one cell: what a pilot or a run simulates."""

    def __init__(self, simulation: Simulation, layout: Layout, target: Target) -> None:
        self.simulation, self.layout, self.target = simulation, layout, target

    def key(self, purpose: str) -> np.uint64:
        """Of streams that no plain replicate reads."""
        event = self.target.event
        return stream_key(int(self.simulation.cell.key), purpose, event.outcome, event.position)


class Scorer:
    """Evaluates the function on each lane of a tape."""

    def __init__(self, subject: Subject, lanes: int, width: int, is_ratio: bool) -> None:
        self.simulation, self.is_ratio = subject.simulation, is_ratio
        self.tape, self.scores = Tape(lanes, width), np.empty(lanes)
        self.raised: Raised | None = None  # the first lane that raised an exception in the last evaluation
        self._accumulator = Accumulator([subject.target.event], subject.layout)
        self._event, self._limits = self._accumulator.events[0], self._accumulator.limits[0]
        self.columns = aligned_rows(self._accumulator.rows, lanes)
        self._fill = subject.simulation.steered(self.tape, self.columns[: subject.layout.size])

    def evaluate(self) -> np.ndarray:
        self.raised = self._fill()
        self._accumulator.derive(self.columns, self.tape.lanes, 0)
        moves.score(self.columns, self._event, self._limits, self.is_ratio, self.scores)
        return self.scores

    def bounds(self) -> np.ndarray:
        """The last values of a bound that is an outcome."""
        return self.columns[self._event[OTHER], : self.tape.lanes]


class Chains:
    """No value of a run depends on which other runs are computed with it."""

    def __init__(self, scorer: Scorer, key: np.uint64, first: int, runs: int) -> None:
        self.scorer, self.key, self.first = scorer, key, first
        lanes, width = scorer.tape.latents.shape
        self.shape = runs, lanes // runs
        self.states, self.scores = np.zeros((lanes, width)), np.empty(lanes)
        self.failed, self.seen = np.zeros(runs, np.int64), np.zeros(runs, np.int64)
        self.raised: Raised | None = None  # the first run that raised an exception, and its first message
        self.turn = 0
        self.watch: Callable[[Scorer], None] | None = None  # is shown each set of proposals
        self._kept, self._kept_scores = np.empty((lanes, width)), np.empty(lanes)
        self._chances, self._work = np.empty(self.shape), np.empty(2 * self.shape[1] * width)
        self._by_run = self.states.reshape(runs, -1), scorer.tape.latents.reshape(runs, -1)
        self._tags = scorer.tape.tags.view(np.float64).reshape(self.shape)

    def move(self, level: float, step: float = 1.0, redrawn: int = 0) -> int:
        """One Metropolis step of each chain. Returns how many moved. With a level of −∞, all do."""
        scorer = self.scorer
        self.turn += 1
        moves.propose(self.key, self.first, self.turn, step, redrawn, *self._by_run, self._tags, self._work)
        proposed = scorer.evaluate()
        if scorer.raised:
            run = self.first + scorer.raised[0] // self.shape[1]
            if self.raised is None or run < self.raised[0]:
                self.raised = run, scorer.raised[1]
        if self.watch:
            self.watch(scorer)
        if self.turn % 16 == 0:
            interruption.check()
        level = math.nan if level == -math.inf else level
        return moves.accept(level, proposed, scorer.tape.latents, self.scores, self.states, self.failed)

    def advance(self, stage: Stage, position: int) -> bool:
        """Make the move that this position in a chain has. Returns whether it redrew some latents."""
        redraws = int((position + 1) * stage.share) > int(position * stage.share)
        self.move(stage.level, stage.step, stage.redrawn if redraws else 0)
        return redraws

    def collect(self, level: float) -> None:
        """Count the present states that are above the next level, in `seen`, and keep a sample of them."""
        moves.draw_chances(self.key, self.first, self.turn, self._chances)
        moves.collect(level, self.scores, self.states, self._chances, self.seen, self._kept, self._kept_scores)

    def resample(self) -> None:
        """Start each chain from a state that was collected, each of which is as likely as any other."""
        chains = self.shape[1]
        self.turn += 1
        moves.draw_chances(self.key, self.first, self.turn, self._chances)
        for run in np.flatnonzero(self.seen):
            held = min(int(self.seen[run]), chains)
            slots = run * chains + (np.arange(chains) + int(self._chances[run, 0] * held)) % held
            lanes = slice(run * chains, (run + 1) * chains)
            self.states[lanes], self.scores[lanes] = self._kept[slots], self._kept_scores[slots]
        self.seen[:] = 0
