"""One step of Markov chains on latent normals. Each run has a group of consecutive lanes, and streams of its own."""

import math

import numpy as np
from numba import int64

from mcverify.kernels.compiler.jit import Array, Word, brief_routine, shared_routine
from mcverify.kernels.numerics.elementary import fma
from mcverify.kernels.numerics.linear import copy
from mcverify.kernels.random.draws import BITS, NORMAL, UNIFORM, fill
from mcverify.kernels.reduce import counting
from mcverify.kernels.reduce.counting import FAILED, MARGIN, MET, NONE, OTHER, ROW, SIGN

UNMET = -np.inf  # the score where a claim's premise is not met. That of a failed evaluation is NaN
_LOWEST = float(np.finfo(np.float64).min)
_TAGS, _CHANCES, _NOISE, _PLACES = range(4)  # the substreams of one turn
SUBSTREAMS = 4


@shared_routine
def propose(
    key: Word, first: int, turn: int, step: float, redrawn: int, current: Array, out: Array, tags: Array, work: Array
) -> None:
    """Move every latent to √(1 − step²)·z + step·ξ, or else redraw some at random. Both keep the normal law.

    The arrays have a row for each run, from `first` on. `work` has room for twice the latents that a run redraws.
    """
    runs, chains = tags.shape
    width, kept = out.shape[1] // chains, math.sqrt(1.0 - step * step)
    for run in range(runs):
        old, new, substream = current[run], out[run], SUBSTREAMS * turn
        fill(BITS, key, first + run, substream + _TAGS, tags[run])
        if redrawn == 0:
            fill(NORMAL, key, first + run, substream + _NOISE, new)
            for i in range(new.size):
                new[i] = fma(kept, old[i], step * new[i])
            continue
        noise, places = work[: chains * redrawn], work[chains * redrawn : 2 * chains * redrawn]
        fill(NORMAL, key, first + run, substream + _NOISE, noise)
        fill(UNIFORM, key, first + run, substream + _PLACES, places)
        copy(old, new)
        for chain in range(chains):
            for i in range(chain * redrawn, (chain + 1) * redrawn):
                new[np.uint64(chain * width + int64(places[np.uint64(i)] * width))] = noise[np.uint64(i)]


@brief_routine
def draw_chances(key: Word, first: int, turn: int, out: Array) -> None:
    for run in range(len(out)):
        fill(UNIFORM, key, first + run, SUBSTREAMS * turn + _CHANCES, out[run])


@brief_routine
def score(columns: Array, event: Array, limits: Array, is_ratio: bool, out: Array) -> None:
    """The outcome, with the sign that makes failure large. Against another outcome, their ratio or their difference."""
    for lane in range(out.size):
        state = counting.event_state_at(columns, lane, event, limits)
        value = limits[SIGN] * columns[event[ROW], lane]
        if event[OTHER] != NONE:
            bound, margin = columns[event[OTHER], lane], counting.margin_of(state)
            if not is_ratio:
                value = margin
            elif 0.0 < bound < np.inf:
                value /= bound
            else:
                value = np.inf if state[MARGIN] > 0.0 else _LOWEST
        out[lane] = np.nan if state[FAILED] else max(value, _LOWEST) if state[MET] else UNMET


@shared_routine
def accept(level: float, proposed: Array, proposals: Array, scores: Array, current: Array, failed: Array) -> int:
    """Move the chains whose proposals are above the level, or all if that is NaN. Returns how many moved."""
    moved, chains = 0, scores.size // failed.size
    for lane in range(scores.size):
        if proposed[lane] != proposed[lane]:
            failed[lane // chains] += 1
        if proposed[lane] > level or level != level:
            copy(proposals[lane], current[lane])
            scores[lane], moved = proposed[lane], moved + 1
    return moved


@brief_routine
def collect(
    level: float, scores: Array, current: Array, chances: Array, seen: Array, kept: Array, kept_scores: Array
) -> None:
    """Keep, for each run, a simple random sample of all its states so far that are above the level."""
    runs, chains = chances.shape
    for run in range(runs):
        for chain in range(chains):
            lane = run * chains + chain
            if scores[lane] > level:
                slot = seen[run] if seen[run] < chains else int64(chances[run, chain] * (seen[run] + 1))
                seen[run] += 1
                if slot < chains:
                    copy(current[lane], kept[run * chains + slot])
                    kept_scores[run * chains + slot] = scores[lane]


@shared_routine
def count_above(marks: Array, history: Array, out: Array) -> None:
    """out[run, mark] from scores by turn, run and chain."""
    for turn in range(history.shape[0]):
        for run in range(history.shape[1]):
            scores = history[turn, run]
            for mark in range(marks.size):
                count, level = 0, marks[mark]
                for chain in range(scores.size):
                    count += scores[chain] > level
                out[run, mark] += count
