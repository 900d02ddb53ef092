"""Decides which coordinates are drawn one by one, and which as crowds. It affects the speed, and not the law."""

import itertools
from typing import NamedTuple

import numpy as np

from mcverify.kernels.models.winner_search import Field
from mcverify.kernels.numerics.normal_quantile import quantile_table

_FEWEST_SETTLED = 3  # equal means that are worth a crowd, if its top normal is sure to be its winner
_FEWEST_EQUAL = 14  # otherwise
_MOST_EQUAL_CROWDS = 6
_FEWEST_UNEQUAL = 56
_LEADERS, _GROWTH = (4, 8)  # of unequal means, the top few are loose, and the crowds grow by this factor


class Arrangement(NamedTuple):
    field: Field
    coordinates: np.ndarray  # at each place; a later place holds the coordinate of its own number


def arrange(theta: tuple[float, ...], m: int, rho: float, is_absolute: bool) -> Arrangement:
    """`theta` is padded to m by zeros, which cost nothing. Coordinate 0 is loose, or the first of its crowd."""
    has_zero_crowd = m - len(theta) + theta.count(0.0) >= _FEWEST_SETTLED
    listed = theta if has_zero_crowd else theta + (0.0,) * (m - len(theta))
    means = np.array((*listed, 0.0))  # the last stands for all later places
    is_zero = means[:-1] == 0 if has_zero_crowd else np.zeros(m, bool)
    loose, crowds = _grouped(means, (~is_zero).nonzero()[0], is_absolute)
    order = np.concatenate([loose, *crowds, is_zero.nonzero()[0], [len(listed)]])
    edges = [*itertools.accumulate(map(len, [loose, *crowds])), *([m] if has_zero_crowd else [])]
    field = Field(means[order], np.array(edges, np.int64), rho, is_absolute, quantile_table(is_absolute))
    return Arrangement(field, order[:-1])


def _grouped(means: np.ndarray, members: np.ndarray, is_absolute: bool) -> tuple[np.ndarray, list[np.ndarray]]:
    """The loose coordinates, and the crowds, with the likeliest to win first."""
    fewest_equal = _FEWEST_EQUAL if is_absolute else _FEWEST_SETTLED
    if len(members) < fewest_equal:
        return members, []
    own = means[members]
    if (own == own[0]).all():  # as when one number is given for all
        return members[:0], [members]
    merit = np.abs(means) if is_absolute else means
    values, counts = np.unique(own, return_counts=True)
    largest = np.argsort(-counts, kind="stable")[:_MOST_EQUAL_CROWDS]
    shared = values[largest[counts[largest] >= fewest_equal]]
    crowds = [members[own == value] for value in shared]
    rest = members[~np.isin(own, shared)]
    if len(rest) >= _FEWEST_UNEQUAL:
        ranked = rest[np.argsort(-merit[rest], kind="stable")]
        is_loose = (np.arange(len(ranked)) < _LEADERS) | (ranked == 0)
        rest, ranked = ranked[is_loose], ranked[~is_loose]
        is_negative = (means[ranked] < 0) & is_absolute
        for side in (ranked[~is_negative], ranked[is_negative]):
            cuts = _LEADERS * _GROWTH ** np.arange(1, 10)
            if len(side) >= _FEWEST_SETTLED:
                crowds += np.split(side, cuts[2 * cuts < len(side)])
            else:
                rest = np.append(rest, side)
    return rest, sorted(crowds, key=lambda crowd: -merit[crowd[0]])
