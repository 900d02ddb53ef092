"""With independent Bernoulli losses, the deviation is large only if some rule's count is in a tail of its law."""

from typing import NamedTuple

import numpy as np
from scipy.special import betainc, betaincc

from mcverify.experiments.unions import Sample


def _at_most(k: np.ndarray, n: int, p: np.ndarray) -> np.ndarray:
    return np.where(k >= 0, betaincc(np.maximum(k + 1, 1), np.maximum(n - k, 1), p), 0.0)


def _at_least(k: np.ndarray, n: int, p: np.ndarray) -> np.ndarray:
    return np.where(k <= n, betainc(np.maximum(k, 1), np.maximum(n - k + 1, 1), p), 0.0)


class Tails(NamedTuple):
    """For each law, the least and the greatest count within a radius, and the chances of falling outside them."""

    low: np.ndarray
    high: np.ndarray
    below: np.ndarray
    above: np.ndarray


def tails_beyond(n: int, risks: np.ndarray, centres: np.ndarray, radius: float) -> Tails:
    low, high = np.ceil(centres - n * radius), np.floor(centres + n * radius)
    return Tails(low, high, _at_most(low - 1, n, risks), _at_least(high + 1, n, risks))


class BinomialTails:
    """The events that a rule's |R̂ − R| is above the threshold, for the first `rules` of them."""

    largest = 1.0

    def __init__(self, n: int, risks: np.ndarray, centres: np.ndarray, rules: int) -> None:
        self.n, self.risks, self.centres, self.rules, self.size = n, risks, centres[:rules], rules, 4 * rules
        self._laws, self._firsts, self._law_of = np.unique(risks[:rules], return_index=True, return_inverse=True)

    def _tails(self, threshold: float) -> Tails:
        found = tails_beyond(self.n, self._laws, self.centres[self._firsts], threshold)
        return Tails(*(values[self._law_of] for values in found))

    def ceiling(self, threshold: float) -> float:
        tails = self._tails(threshold)
        return float(tails.below.sum() + tails.above.sum())

    def sample(self, rng: np.random.Generator, threshold: float, count: int) -> Sample:
        n, tails = self.n, self._tails(threshold)
        chances = np.concatenate([tails.below, tails.above])
        events = rng.choice(chances.size, count, p=chances / chances.sum())
        rules, is_above, masses = events % self.rules, events >= self.rules, rng.random(count) * chances[events]
        counts = rng.binomial(n, self.risks[: self.rules], size=(count, self.rules))
        for side, inner, outer in ((is_above, tails.high + 1, n), (~is_above, tails.low - 1, 0)):
            counts[side, rules[side]] = self._inverse(self.risks[rules[side]], masses[side], inner[rules[side]], outer)

        def data(position: int) -> dict[str, np.ndarray]:
            others = rng.binomial(n, self.risks[self.rules :])  # which no event reads
            return {"risks": self.risks, "empirical_risks": np.concatenate([counts[position], others]) / n}

        return Sample(
            np.abs(counts - self.centres).max(axis=1) / n,
            np.count_nonzero((counts < tails.low) | (counts > tails.high), axis=1),
            data,
        )

    def _inverse(self, risks: np.ndarray, masses: np.ndarray, inner: np.ndarray, end: int) -> np.ndarray:
        """The count farthest from `inner`, towards 0 or n, whose tail has at least each mass."""
        tail, outer = (_at_least, end + 1.0) if end else (_at_most, -1.0)
        beyond = np.full(inner.shape, outer)
        while (np.abs(beyond - inner) > 1).any():
            middle = inner + np.trunc((beyond - inner) / 2)
            pairs, places = np.unique(middle + 1j * risks, return_inverse=True)  # few differ, and a tail is slow
            has_mass = (tail(pairs.real, self.n, pairs.imag)[places] >= masses) | (middle == inner)
            inner, beyond = np.where(has_mass, middle, inner), np.where(has_mass, beyond, middle)
        return inner
