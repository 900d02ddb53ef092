"""What a certificate would cost, from a few settings. In many dimensions it is beyond any budget."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.stats import qmc

from mcverify.engine.ranges.tiling import NEAR, POSSIBLE, Tile, Tiling

_FEW_TILES = 2000  # of a side of 0.1 standard errors; a box with no more is not worth a forecast
_POINTS = 32
_REPLICATES = 4096
_REACHES = 2.0 ** np.arange(-10, 2.5, 0.5)  # of the tiles that are considered, in standard errors along each side
_EVIDENCE = 25  # about log(1/δ) for one tile of many
_OVERHEAD = 2000  # replicates that take as long as setting up a tile


class Cost(NamedTuple):
    tiles: float
    replicates: float


def forecast(tiling: Tiling, budget: int) -> Cost | None:
    """The least that would show the claim, or else limit its failure to twice the truth. None for a small box.

    A setting that it tries may refute the claim, which the tiling then knows.
    """
    geometry, (whole,) = tiling.geometry, tiling.tiles
    low, high = geometry.standardised(whole.low), geometry.standardised(whole.high)
    size = min(_REPLICATES, budget // (4 * _POINTS))
    if np.log(np.maximum((high - low) / 0.1, 1)).sum() < math.log(_FEW_TILES) or size == 0:
        return None
    halves = np.minimum(_REACHES[:, None], (high - low) / 2)
    with np.errstate(over="ignore"):
        counts = np.prod((high - low) / 2 / halves, axis=1)
    spread = qmc.Sobol(len(low), rng=0).random(_POINTS)
    spread[:3] = [[0.001], [0.5], [0.999]]  # equal coordinates are often the worst case
    points, margins = [], []
    for middle in low + (high - low) * spread:
        near = tiling.tile(
            geometry.natural(middle - (high - low) / 2000), geometry.natural(middle + (high - low) / 2000)
        )
        points.append(Tile(near.centre, near.centre, near.centre))
        lows, highs = geometry.natural(middle - halves), geometry.natural(middle + halves)
        margins.append(tuple(geometry.margin(lows, np.tile(near.centre, (len(halves), 1)), highs).tolist()))
    tiling.count([(point, size) for point in points], margins)
    distances = np.linalg.norm(halves, axis=1)
    costs = [_least_cost(point, counts, distances, tiling.claim.failure[0]) for point in points]
    return Cost(*np.mean(costs, axis=0).tolist())


def _least_cost(point: Tile, counts: np.ndarray, distances: np.ndarray, allowed: float) -> tuple[float, float]:
    """If all the box were like this point, with the best size of tile."""
    rates = point.counts.max(axis=0) / point.replicates
    target = min(max(allowed, 2 * rates[POSSIBLE], 1 / point.replicates), 1.0)
    near, most = rates[NEAR:], special.ndtr(special.ndtri(target) - distances)
    with np.errstate(all="ignore"):
        divergence = special.rel_entr(near, most) + special.rel_entr(1 - near, 1 - most)
        sizes = np.where(near < most, np.maximum(_EVIDENCE / divergence, 100), np.inf)
        sizes[0] = min(sizes[0], 1e9)  # the narrowest tile stands in where none would do
        best = int(np.argmin(counts * (sizes + _OVERHEAD)))
        return counts[best], counts[best] * sizes[best]
