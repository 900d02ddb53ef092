"""The pilot of splitting. It climbs on streams of its own, and fixes the levels, the moves and the chains' lengths.

Nothing that it decides can bias a run. It decides only how soon the runs agree.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from mcverify.engine.rare.chains import Chains, Scorer, Subject
from mcverify.errors import InputError, option
from mcverify.evidence.rare.runs import CHAINS, Ending, Route, Stage
from mcverify.kernels.rare.moves import UNMET

_LANES = 256
_WIDEST = 1 << 16  # latents that a chain remembers
_LATENTS_TOGETHER = 1 << 10  # in one chain of each of the runs that are computed at once
_SHORTEST_LOOK, _LONGEST_LOOK = 16, 256  # moves, from which a level is chosen
_FEWEST_VALID = 100  # samples of the first stage
_ACCEPTANCE = 0.35
_SHARES = (1 / 16, 1 / 2, 7 / 8)  # of the moves, that may redraw
_RUN_VARIANCE = 0.14  # relative. The least number of runs then gives a precision of 5%
_SHORTEST_CHAIN, _LONGEST_CHAIN = 16, 4096
_MARK_SHARES = 0.82 ** np.arange(0.1, 20)
_TIE = 1e-13  # scores this close, relatively, are one value
_FLOOR = 1e-12  # of the claimed failure probability: the pilot goes no deeper
_DEEPEST, _DEEPEST_QUANTILE = 1e-280, 1e-40
_RECORDING = 1024
_MOST_STAGES = 500


class _Look(NamedTuple):
    """What the pilot saw of one stage."""

    stage: Stage
    depth: float  # the chance of being above its level
    marks: list[float]
    variance: float  # of the share that passes the next level: relative, and for one sample
    memory: float  # moves, after which a chain has forgotten where it was


class _TooNarrow(Exception):
    """The function draws more than the chains remember."""


def find_route(subject: Subject) -> Route:
    width, is_ratio = _first_look(subject)
    spent = _LANES
    while True:
        pilot = _Pilot(subject, width, is_ratio)
        try:
            route = pilot.climb()
        except _TooNarrow:
            width, spent = min(2 * width, _WIDEST), spent + pilot.evaluations
        else:
            return route._replace(evaluations=spent + pilot.evaluations)


def _first_look(subject: Subject) -> tuple[int, bool]:
    """How many latents to remember, and whether a bound that is an outcome gives the score a scale."""
    scorer = Scorer(subject, _LANES, 1, is_ratio=False)
    Chains(scorer, subject.key("first look"), 0, 1).move(-math.inf)
    used = scorer.tape.used
    if np.median(used) > _WIDEST:
        raise InputError(
            f"{option('rare', True)} steers at most {_WIDEST:,} draws of a replicate, and this one makes "
            f"{int(np.median(used)):,}: draw a sum or a mean from its own law, or use a smaller size"
        )
    width = used.max() if used.min() == used.max() else 2 * np.quantile(used, 0.95)
    is_ratio = subject.target.event.other is not None and not (scorer.bounds()[scorer.scores > UNMET] <= 0).any()
    return int(np.clip(width, 1, _WIDEST)), is_ratio


def _just_above(scores: np.ndarray) -> np.ndarray:
    return scores + _TIE * np.abs(scores)


def _next_level(ordered: np.ndarray) -> tuple[float, float] | None:
    """The level that buys depth most cheaply, and the share above it: a fifth, where there are no ties."""
    levels = _just_above(ordered[np.isfinite(ordered)])
    shares = 1 - np.searchsorted(ordered, levels, "right") / ordered.size
    levels, shares = levels[shares > 0], shares[shares > 0]
    if not levels.size:
        return None
    best = np.argmin((1 - shares) / (shares * np.log(shares) ** 2))
    return float(levels[best]), float(shares[best])


def _marks_among(ordered: np.ndarray) -> list[float]:
    """A value that many samples share gets a mark on each side, so that a quantile can be that very value."""
    values = np.unique(ordered[((1 - _MARK_SHARES) * ordered.size).astype(int)])
    values = values[np.abs(values) < 1e300]
    below, above = values - 100 * _TIE * np.abs(values) - 1e-300, _just_above(values)
    beyond = [ordered.size - np.searchsorted(ordered, side, "right") for side in (below, above)]
    return np.union1d(above, below[beyond[1] < 0.97 * beyond[0]]).tolist()


class _Pilot:
    def __init__(self, subject: Subject, width: int, is_ratio: bool) -> None:
        self.subject, self.width = subject, width
        self.scorer = Scorer(subject, _LANES, width, is_ratio)
        self.chains = Chains(self.scorer, subject.key("pilot"), 0, 1)
        self.looks: list[_Look] = []
        self.top, self.depth, self.checks = 0.0, 1.0, 0
        self._redrawn = float(width)

    @property
    def evaluations(self) -> int:
        return _LANES * (self.chains.turn + self.checks)

    def climb(self) -> Route:
        ending = self._climb()
        looks, claimed = self.looks, self.subject.target.failure
        if ending == "deep":  # the runs need only show that failure is far rarer than claimed
            looks = [look for look in looks if look.depth > 1e-2 * claimed]
        # A discrete score's level is itself the mark just above one of its values.
        marks = [mark for look, after in itertools.pairwise(looks) for mark in look.marks if mark <= after.stage.level]
        together = 1 if self.subject.simulation.mode == "python" else _LATENTS_TOGETHER // self.width
        return Route(
            marks=tuple(sorted({*marks, *(mark for look in looks[-1:] for mark in look.marks)})),
            recording=_RECORDING,
            ending=ending,
            together=1 << (min(max(together, 1), 8).bit_length() - 1),
            failed=int(self.chains.failed[0]),
            raised=self.chains.raised[1] if self.chains.raised else "",
            stages=_with_lengths(looks),
            width=self.width,
            is_ratio=self.scorer.is_ratio,
            top=self.top,
            depth=self.depth,
        )

    def _climb(self) -> Ending:
        threshold, claimed = self.subject.target.thresholds(self.scorer.is_ratio)[0], self.subject.target.failure
        floor = max(_FLOOR * (claimed or 1e-16), _DEEPEST)
        stage, has_passed = Stage(-math.inf, 0), False
        while len(self.looks) < _MOST_STAGES:
            history, redraws = self._sample(stage)
            ordered = np.sort(history[history > UNMET])
            if ordered.size < _FEWEST_VALID:
                return "barren"
            self._require_steering()
            found, beyond = _next_level(ordered), float((ordered > threshold).mean())
            if found is None:
                self.top, has_passed = float(ordered[-1]), has_passed or beyond > 0
                if not has_passed or not self.looks:
                    self.looks.append(_Look(stage, self.depth, _marks_among(ordered), math.inf, 1.0))
                break
            (self.top, share), has_passed = found, has_passed or beyond >= found[1] / 2
            self.looks.append(_Look(stage, self.depth, _marks_among(ordered), *_noise(history > self.top)))
            if has_passed and (0.1 * self.depth <= claimed or claimed < _DEEPEST_QUANTILE):
                break
            self.depth *= share
            if not has_passed and self.depth < floor:
                return "deep"
            if not self._enter(stage, self.top):
                break
            redrawing = _share_of_redraws(stage, self.width, history > self.top, redraws)
            stage = self._tuned(stage._replace(level=self.top, share=redrawing))
        return "passed" if has_passed else "stalled"

    def _sample(self, stage: Stage) -> tuple[np.ndarray, np.ndarray]:
        """The scores after each move, and which moves redrew. It goes on until the chains have mixed."""
        history, redraws, overruns = list[np.ndarray](), list[bool](), list[np.ndarray]()
        length = _SHORTEST_LOOK
        while True:
            for position in range(len(history), length):
                redraws.append(self.chains.advance(stage, position))
                history.append(self.chains.scores.copy())
                overruns.append(self.scorer.tape.used[self.scorer.scores > stage.level] > self.width)
            if self.width < _WIDEST and np.concatenate([*overruns, [False]]).mean() > 0.02:
                raise _TooNarrow
            scores = np.array(history)
            ordered = np.sort(scores[scores > UNMET])
            found = _next_level(ordered) if ordered.size >= _FEWEST_VALID else None
            is_clear = found and found[1] * ordered.size >= 50 and 3 * _noise(scores > found[0])[1] <= length
            if is_clear or length == _LONGEST_LOOK:
                return scores, np.array(redraws)
            length *= 2

    def _enter(self, stage: Stage, level: float) -> bool:
        """Bring the chains above the next level. False if none gets there again."""
        for position in range(_LONGEST_LOOK):
            self.chains.advance(stage, position)
            self.chains.collect(level)
            if self.chains.seen[0] >= _LANES:
                break
        has_any = bool(self.chains.seen[0])
        self.chains.resample()
        return has_any

    def _tuned(self, stage: Stage) -> Stage:
        """With the sizes of the two moves adjusted until a third or so of each are accepted."""
        step = stage.step
        for attempt in range(60):
            excess = self.chains.move(stage.level, step) / _LANES - _ACCEPTANCE
            step = min(step * math.exp(2.5 * excess), 1.0)
            if attempt > 0 and (abs(excess) < 0.08 or step == 1.0):
                break
        for _ in range(20):
            excess = self.chains.move(stage.level, redrawn=round(self._redrawn)) / _LANES - _ACCEPTANCE
            self._redrawn = min(max(self._redrawn * math.exp(3 * excess), 1.0), self.width)
            if abs(excess) < 0.08 or self._redrawn in (1, self.width):
                break
        return stage._replace(step=step, redrawn=round(self._redrawn))

    def _require_steering(self) -> None:
        """The same latents must give the same score again, also among other lanes."""
        tape, half = self.scorer.tape, _LANES // 2
        tape.latents[:] = self.chains.states
        before = self.scorer.evaluate()[:half].copy()
        tape.latents[half:], tape.tags[half:] = tape.latents[:half], tape.tags[:half]
        again, self.checks = self.scorer.evaluate()[:half], self.checks + 2
        rounding = 1e-9 * np.abs(before).max(where=np.abs(before) < 1e300, initial=0.0)
        if not np.isclose(again, before, rtol=1e-7, atol=rounding, equal_nan=True).all():
            raise InputError(
                f"{option('rare', True)} cannot steer this function, since the same draws from rng gave another "
                f"{self.subject.target.event.outcome}. Take every random number from the methods of rng, and keep "
                "nothing from one replicate to another"
            )


def _noise(passes: np.ndarray) -> tuple[float, float]:
    """From whether each state passes a level: the relative variance of the share, and the chains' memory."""
    share = passes.mean()
    spread = max(len(passes) * passes.mean(axis=0).var(), share * (1 - share))
    return float(spread / share**2), float(spread / (share * (1 - share)))


def _share_of_redraws(stage: Stage, width: int, passes: np.ndarray, redraws: np.ndarray) -> float:
    """Steps mix a smooth score best. A rough one, such as a count of coins, allows only tiny steps, which cancel."""
    if not redraws.any():
        return _SHARES[0]
    crossings = np.diff(passes, axis=0).mean(axis=1)
    by_redrawing, by_stepping = crossings[redraws[1:]].mean(), crossings[~redraws[1:]].mean()
    is_rough = stage.redrawn / width > 2 * stage.step**2  # the two are alike for a smooth score
    if not is_rough or by_redrawing < 0.5 * by_stepping:
        return _SHARES[0]
    return _SHARES[2] if by_redrawing > 0.8 * by_stepping else _SHARES[1]


def _with_lengths(looks: list[_Look]) -> tuple[Stage, ...]:
    """Neyman's allocation of a run's evaluations among its stages. Nothing is known of one where the score stalled."""
    total = sum(math.sqrt(look.variance) for look in looks if look.variance < math.inf)
    stages = []
    for look in looks:
        length = math.sqrt(look.variance) * total / (CHAINS * _RUN_VARIANCE) if look.variance < math.inf else 256
        length = min(max(length, 4 * look.memory, _SHORTEST_CHAIN), _LONGEST_CHAIN)
        stages.append(look.stage._replace(length=math.ceil(length)))
    return tuple(stages)
