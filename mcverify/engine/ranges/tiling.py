"""Covers a box with tiles, each simulated at its centre, until the limits on all of them settle the claim.

A tile's replicates are its own, and its counts get a confidence sequence, so it may be looked at and added to
freely. The n-th tile to be made spends the n-th part of δ, which covers all of them however many there come to be.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtri

from mcverify.engine.ranges.trials import Reader, Trial, Trials
from mcverify.errors import InputError
from mcverify.evidence.intervals import rate_interval, row_share
from mcverify.evidence.kinds.events import EventCheck
from mcverify.evidence.ranges.bounds import Geometry
from mcverify.evidence.records import Record
from mcverify.model.claims import Claim
from mcverify.study.ranges import Box, Values
from mcverify.util.limits import MAX_CELLS

MAX_TILES = MAX_CELLS
_FIRST_REACH = 1.0  # from a first tile's centre to its corners, in standard errors
_FIRST_MISSES = 50  # that a new tile would see if the claim were exact
_FEWEST_REPLICATES = 100
_SUSPICIOUS = 1.5  # standard errors by which an estimate is on the wrong side of the claim
_NARROWEST = 1e-9  # side that is split, in standard errors
# The columns of a tile's counts. Misses of further margins may follow.
CERTAIN, POSSIBLE, NEAR = range(3)


@dataclass(eq=False)
class Tile:
    """Its rates are those of the claim's failure."""

    low: np.ndarray
    high: np.ndarray
    centre: np.ndarray
    greatest: float = 1.0  # limit on the rate anywhere in it
    number: int = 0  # from 1, once it is simulated
    replicates: int = 0
    batches: int = 0
    # For each row of the claim: its misses; those and the failed replicates; and those and the near misses.
    counts: np.ndarray = field(default_factory=lambda: np.zeros((1, 3), np.int64))
    least: float = 0.0  # limit on the rate at the centre
    most: float = 1.0  # limit on the rate of near misses at the centre
    is_too_wide: bool = False
    next_step: int = 0  # the replicates that it gets next or, if it is split, that each half gets

    @property
    def estimate(self) -> float:
        return self.counts[:, CERTAIN].max() / self.replicates if self.replicates else math.nan


def _misses(record: Record, verify: Callable[[Record], None]) -> list[float]:
    """For each row: the certain misses, and then the possible ones of the claim and of each stricter form."""
    verify(record)
    rows: dict[int | None, list[float]] = {}
    for _, check in record.checks:
        assert isinstance(check, EventCheck) and check.event is not None
        counts = record.counts(check.event)
        row = rows.setdefault(check.claim.position, [counts.met - counts.failed - counts.lenient])
        row.append(counts.met - counts.strict)
    return [count for row in rows.values() for count in row]


def _probit(rates: np.ndarray | float) -> np.ndarray:
    return np.asarray(ndtri(np.clip(rates, 1e-300, 1 - 1e-15)))


class Tiling:
    """`others` are the parameters that stay fixed. `verify` raises if a trial's record is not what was assumed."""

    def __init__(
        self,
        trials: Trials,
        box: Box,
        others: Values,
        *,
        claim: Claim,
        geometry: Geometry,
        delta: float,
        group: int,
        verify: Callable[[Record], None],
    ) -> None:
        self.box, self.others, self.claim, self.geometry = box, others, claim, geometry
        self._trials, self._delta, self._group = trials, delta, group
        self._reader = Reader("misses", functools.partial(_misses, verify=verify))
        self.tiles = [self.tile(*np.array([(c.low, c.high) for c in box.free]).T)]
        self.refuting: Tile | None = None
        self.spent = self.made = 0

    @property
    def verdict(self) -> str:
        if self.refuting:
            return "violated"
        return "holds" if self.weakest.greatest <= self.claim.failure[0] and not self.claim.exact else "undecided"

    @property
    def weakest(self) -> Tile:
        return max(self.tiles, key=lambda tile: tile.greatest)

    def tile(self, low: np.ndarray, high: np.ndarray, greatest: float = 1.0) -> Tile:
        """Its centre has no more digits than its width calls for."""
        middle = self.geometry.natural((self.geometry.standardised(low) + self.geometry.standardised(high)) / 2)
        rooms = np.minimum(middle - low, high - middle)
        places = [2 - math.floor(math.log10(room)) if room > 0 else 17 for room in rooms]
        return Tile(low, high, np.clip(list(map(round, middle.tolist(), places)), low, high) + 0.0, greatest)

    def refine(self, budget: int) -> None:
        """Work on the tiles with the worst limits, until there is a verdict or `budget` replicates are spent."""
        allowed = self.claim.failure[0]
        self._lay_first_tiles(budget - self.spent)
        while self.verdict == "undecided" and self.spent < budget:
            worst = self.weakest.greatest
            chosen = [tile for tile in self.tiles if tile.greatest >= min((worst + allowed) / 2, worst)]
            can_split = self.made + 2 * sum(tile.is_too_wide for tile in chosen) <= MAX_TILES
            pieces = {tile: self._halves(tile) if tile.is_too_wide and can_split else [tile] for tile in chosen}
            steps = [(piece, tile.next_step) for tile in chosen for piece in pieces[tile]]
            if sum(size for _, size in steps) > budget - self.spent:
                share = (budget - self.spent) / sum(tile.next_step for tile in chosen)
                self._sample([(tile, int(share * tile.next_step)) for tile in chosen])
                return
            self.tiles = [piece for tile in self.tiles for piece in pieces.get(tile, [tile])]
            self._sample(steps)
            self._pursue_suspect(budget)

    def _pursue_suspect(self, budget: int) -> None:
        """A refutation needs one centre alone, which is far cheaper than narrowing every tile until it shows."""
        allowed = self.claim.failure[1]

        def suspicion(tile: Tile) -> float:
            return (tile.estimate - allowed) * math.sqrt(tile.replicates / max(allowed * (1 - allowed), 1e-300))

        tile, most = max(self.tiles, key=suspicion), self.spent // 2
        while not self.refuting and suspicion(tile) > _SUSPICIOUS and tile.replicates <= most and self.spent < budget:
            self._sample([(tile, min(tile.replicates, budget - self.spent))])

    def _sides(self, tile: Tile) -> np.ndarray:
        return np.asarray(self.geometry.standardised(tile.high) - self.geometry.standardised(tile.low))

    def _halves(self, tile: Tile) -> list[Tile]:
        is_cut = np.arange(len(tile.low)) == np.argmax(self._sides(tile))
        return [
            self.tile(tile.low, np.where(is_cut, tile.centre, tile.high), tile.greatest),
            self.tile(np.where(is_cut, tile.centre, tile.low), tile.high, tile.greatest),
        ]

    def _lay_first_tiles(self, budget: int) -> None:
        most = min(budget // (4 * _FEWEST_REPLICATES), MAX_TILES // 8)
        while 2 * len(self.tiles) <= most and np.linalg.norm(self._sides(self.tiles[0])) > 2 * _FIRST_REACH:
            self.tiles = [half for tile in self.tiles for half in self._halves(tile)]
        wanted = max(_FIRST_MISSES / (self.claim.failure[0] or 1e-3), _FEWEST_REPLICATES)
        size = max(int(min(wanted, budget / 4 / len(self.tiles))), 1)
        self._sample([(tile, size) for tile in self.tiles])

    def count(self, steps: Sequence[tuple[Tile, int]], margins: Sequence[tuple[float, ...]]) -> None:
        """Give each tile more replicates, and limit the rates at its centre. Each has one margin or more."""
        trials = []
        for (tile, size), own in zip(steps, margins, strict=True):
            if not tile.number:
                tile.number = self.made = self.made + 1
            values = self.others | self.box.values_from(tile.centre.tolist())
            streams = ("certify", self._group, tile.number, tile.batches)
            trials.append(Trial(values, size, streams, own))
        for (tile, size), trial, read in zip(steps, trials, self._trials.measure(trials, self._reader), strict=True):
            if isinstance(read, InputError):
                raise read
            counts = np.array(read, np.int64).reshape(-1, 2 + len(trial.margins))
            tile.counts = tile.counts + counts if tile.batches else counts
            tile.replicates, tile.batches, self.spent = tile.replicates + size, tile.batches + 1, self.spent + size
            self._limit(tile)
        refuting = [tile for tile, _ in steps if self._refutes(tile)]
        self.refuting = max(refuting, key=lambda tile: abs(tile.estimate - self.claim.failure[0]), default=None)

    def _limit(self, tile: Tile) -> None:
        """The upper limit need hold only for the row whose true rate is the greatest, and the lower for every row."""
        delta, centre, rows = row_share(self._delta, tile.number) / 2, self.claim.failure[0], len(tile.counts)
        certain, near = int(tile.counts[:, CERTAIN].max()), set(tile.counts[:, NEAR].tolist())
        tile.least = max(tile.least, rate_interval(certain, tile.replicates, delta / rows, centre)[0])
        tile.most = min(tile.most, max(rate_interval(count, tile.replicates, delta, centre)[1] for count in near))

    def _refutes(self, tile: Tile) -> bool:
        low, high = self.claim.failure
        return tile.least > high or (self.claim.exact and tile.most < low)

    def _sample(self, steps: Sequence[tuple[Tile, int]]) -> None:
        steps = [(tile, size) for tile, size in steps if size]
        if not steps:
            return
        tiles = [tile for tile, _ in steps]
        shape = [np.array([getattr(tile, part) for tile in tiles]) for part in ("low", "centre", "high")]
        self.count(steps, [(margin,) for margin in self.geometry.margin(*shape).tolist()])
        counts = np.array([tile.counts.max(axis=0) for tile in tiles])
        rates = (counts + 0.5) / np.array([[tile.replicates + 1] for tile in tiles])
        limits = self.geometry.greatest_rate(np.array([tile.most for tile in tiles]), *shape)
        # On the probit scale, what the width and the sampling error each add to the limit, and the room for both.
        widened = _probit(self.geometry.greatest_rate(rates[:, NEAR], *shape))
        width = widened - _probit(rates[:, POSSIBLE])
        error = _probit(np.array([tile.most for tile in tiles])) - _probit(rates[:, NEAR])
        room = _probit(self.claim.failure[0]) - _probit(rates[:, POSSIBLE])
        # Halving the width costs 2^d times the tiles, and halving the error 4 times the replicates.
        balance = max(len(self.box.free) / 2, 1.0)
        is_too_wide = (width > balance * error) & (width > room * balance / (1 + balance))
        # A tile at most doubles its replicates, and gets fewer where those should do.
        needed = (error / np.maximum(room - width, 1e-9)) ** 2
        growths = np.where(is_too_wide, 1.0, np.clip(1.2 * needed - 1, 0.25, 1.0))
        for tile, limit, flag, growth in zip(tiles, limits.tolist(), is_too_wide, growths.tolist(), strict=True):
            tile.greatest = min(tile.greatest, limit)
            tile.is_too_wide = bool(flag and self._sides(tile).max() > _NARROWEST)
            tile.next_step = math.ceil(growth * tile.replicates)
