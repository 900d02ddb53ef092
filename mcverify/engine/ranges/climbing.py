"""Finds the highest point of a noisy function on a box, within a budget of replicates.

Candidates are spread over the box and raced. CMA-ES climbs from the best few, and the climbers are raced in turn.
Only ranks are used, so jumps do no harm. Points that are compared with each other always share their draws.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import cmaes
import numpy as np
from scipy.stats import qmc

from mcverify.study.ranges import Box

# Gives the score of each point of the unit cube from this many replicates, with draws that are new to this call.
Scorer = Callable[[np.ndarray, int], np.ndarray]

_KEPT = 3  # a race keeps one point in this many, after each round
_NEAREST = 1e-6  # of the candidates that crowd towards a face, as a share of the range
_FINAL_SHARE = 0.2
_POLISHING_STEPS, _POLISHING_POINTS = 8, 8


class Effort(NamedTuple):
    """How the budget is spread. It depends on the budget and the dimension alone, and never on a clock."""

    candidates: int
    exploring_share: float
    polishing_share: float
    climbers: int
    population: int
    generations: int  # of each stage, after which half of the climbers stop

    @classmethod
    def for_budget(cls, budget: int, dimension: int) -> "Effort":
        is_low = dimension <= 2
        richness = min((budget / 3e7) ** 0.25, 1.0)
        candidates = 2 ** round(math.log2(max(1024 * richness**1.5, 16)))
        climbers = 2 ** max(round(math.log2((8 if is_low else 2) * richness)), 0)
        population = 8 + 2 * math.floor(2 * math.log(dimension))
        generations = math.ceil((2 + 2.5 * min(dimension, 40)) * max(richness, 0.25) ** 0.5)
        return cls(
            candidates=candidates,
            exploring_share=0.35 if is_low else 0.1,
            polishing_share=0.2 if is_low else 0.0,
            climbers=climbers,
            population=population,
            generations=generations if is_low else 2 * generations,
        )


def highest_point(score: Scorer, box: Box, budget: int, seed: int) -> np.ndarray | None:
    """None if no point has a score."""
    effort, rng = Effort.for_budget(budget, len(box.free)), np.random.default_rng(seed)
    if box.size() <= effort.candidates:
        ranked = _race(score, box.every_point(), budget, survivors=1)
        return ranked[0] if len(ranked) else None
    candidates = _distinct(_candidates(len(box.free), effort.candidates, rng), box)
    exploring = int(budget * effort.exploring_share)
    ranked = _race(score, candidates, exploring, survivors=2 * effort.climbers)
    if not len(ranked):
        return None
    climbers = [
        cmaes.CMA(start, step, seed=int(rng.integers(2**31)), population_size=effort.population)
        for start, step in _starts(ranked, candidates, effort.climbers)
    ]
    final, polishing = int(budget * _FINAL_SHARE), int(budget * effort.polishing_share)
    reached, tried = _climb(score, climbers, effort, budget - exploring - final - polishing)
    finalists = _race(score, _distinct(np.vstack([reached, ranked[: effort.climbers]]), box), final, survivors=1)
    best = finalists[0] if len(finalists) else ranked[0]
    if polishing < _POLISHING_STEPS * (_POLISHING_POINTS + 1):
        return best
    return _polish(score, best, _spacing(best, np.vstack([candidates, tried]), effort.population), polishing, rng)


def _candidates(dimension: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Even ones; a quarter as many that crowd geometrically towards the faces; and some on the main diagonal."""
    even = qmc.Sobol(dimension, rng=rng).random(count)
    spread = qmc.Sobol(dimension, rng=rng).random(count // 4)
    distances = 0.5 * _NEAREST ** np.abs(2 * spread - 1) ** 1.5
    crowded = np.where(spread < 0.5, distances, 1 - distances)
    if dimension > 1:  # some of their coordinates stay even, or all would be near corners
        crowded = np.where(
            rng.random(crowded.shape) < rng.random((len(crowded), 1)) ** 0.5, crowded, even[: count // 4]
        )
    diagonal = np.repeat(np.linspace(0, 1, 3 if dimension == 1 else 2 * max(count // 64, 1) + 1)[:, None], dimension, 1)
    return np.vstack([diagonal, even, crowded])


def _distinct(points: np.ndarray, box: Box) -> np.ndarray:
    first: dict[tuple[float, ...], np.ndarray] = {}
    for point in points:
        first.setdefault(box.numbers_at(point), point)
    return np.array(list(first.values()))


def _race(score: Scorer, points: np.ndarray, budget: int, survivors: int) -> np.ndarray:
    """Successive halving, with an equal budget for each round. Returns the points that have a score, best first."""
    sizes = [len(points)]
    while sizes[-1] > _KEPT * survivors:
        sizes.append(math.ceil(sizes[-1] / _KEPT))
    order, totals = np.arange(len(points)), np.zeros(len(points))
    for size in sizes:
        alive, replicates = order[:size], max(budget // len(sizes) // size, 1)
        with np.errstate(invalid="ignore", over="ignore"):
            totals[alive] += replicates * score(points[alive], replicates)
        order[:size] = alive[np.argsort(-totals[alive], kind="stable")]
        order = order[totals[order] > -np.inf]
        if not len(order):
            break
    return points[order]


def _spacing(point: np.ndarray, others: np.ndarray, neighbours: int) -> float:
    """A step along each axis that reaches this many of the other points."""
    distances = np.sort(np.linalg.norm(others - point, axis=1)) / math.sqrt(len(point))
    return float(np.clip(distances[min(neighbours, len(distances) - 1)], 1e-12, 0.25))


def _starts(ranked: np.ndarray, candidates: np.ndarray, count: int) -> list[tuple[np.ndarray, float]]:
    """The best points that are not each other's neighbours, each with a first step that reaches its own."""
    starts: list[tuple[np.ndarray, float]] = []
    dimension = candidates.shape[1]
    for point in ranked:
        if len(starts) == count:
            break
        step = _spacing(point, candidates, 3)
        if all(np.linalg.norm(point - other) / math.sqrt(dimension) > reach for other, reach in starts):
            starts.append((point.copy(), step))
    return starts


def _climb(score: Scorer, climbers: list[cmaes.CMA], effort: Effort, budget: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the last centre of each climber with the best points of its last generation, and all that were tried."""
    stages = len(climbers).bit_length()
    # Later generations compare closer points, and so get more replicates.
    shares = np.geomspace(1, 4, stages * effort.generations)
    budgets = (budget * shares / shares.sum()).reshape(stages, effort.generations)
    reached, tried = [], []
    for stage_budgets in budgets:
        for generation_budget in stage_budgets:
            points = np.clip([[climber.ask() for _ in range(effort.population)] for climber in climbers], 0, 1)
            replicates = max(int(generation_budget) // (len(climbers) * effort.population), 1)
            tried.append(points.reshape(-1, points.shape[2]))
            scores = score(tried[-1], replicates).reshape(points.shape[:2])
            for climber, own_points, own_scores in zip(climbers, points, scores, strict=True):
                climber.tell(list(zip(own_points, -own_scores, strict=True)))
        best = np.argsort(-scores, axis=1, kind="stable")[:, :2]
        standing = np.argsort(-np.take_along_axis(scores, best, axis=1)[:, 1], kind="stable")
        going_on = len(climbers) // 2
        for place in standing[going_on:]:
            reached += [np.clip(climbers[place].mean, 0, 1), *points[place, best[place, : 1 if going_on else 2]]]
        climbers = [climbers[place] for place in standing[:going_on]]
    return np.array(reached[::-1]), np.vstack(tried)


def _polish(score: Scorer, best: np.ndarray, reach: float, budget: int, rng: np.random.Generator) -> np.ndarray:
    """A worst case is often at the brink of a jump, from which CMA-ES keeps its distance. This closes in on it."""
    design = qmc.Sobol(len(best), rng=rng)
    for _ in range(_POLISHING_STEPS):
        points = np.vstack([best, np.clip(best + reach * (2 * design.random(_POLISHING_POINTS) - 1), 0, 1)])
        best = points[np.argmax(score(points, budget // _POLISHING_STEPS // len(points)))]
        reach *= 1.5 if np.abs(best - points[0]).max() > 0.75 * reach else 0.4
    return best
