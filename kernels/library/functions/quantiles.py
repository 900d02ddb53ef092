"""Medians and quantiles, by each of NumPy's thirteen methods, with its arithmetic so that ties fall the same way."""

import functools
import math
from collections.abc import Callable

from numba import types

from mcverify.kernels.library.emitting.arguments import chosen
from mcverify.kernels.library.emitting.arrays import Array, as_reals, empty, flattened, unwrapped, workspace
from mcverify.kernels.library.emitting.lanes import Lanes
from mcverify.kernels.library.emitting.stubs import replaces
from mcverify.kernels.library.emitting.values import (
    Operand,
    cast,
    ceil,
    each,
    floor,
    instruction,
    larger,
    require,
    select,
    smaller,
    when,
)
from mcverify.kernels.library.functions.ordering import sorted_rows
from mcverify.kernels.library.functions.reductions import is_real
from mcverify.kernels.library.native import selection

Place = Callable[[Operand, Operand], Operand]  # of the number of values and the level
Blend = Callable[[Operand, Operand, Operand], Operand]


def _closest_observation(count: Operand, level: Operand) -> Operand:
    place = count * level - 1 - 0.5
    return select((place == floor(place)) & (place % 2 == 1), place, floor(place) + 1)


def _averaged_inverted_cdf(count: Operand, level: Operand) -> Operand:
    place = count * level - 1
    return select(place == floor(place), place + 0.5, ceil(place))


def _plotting_position(alpha: float, beta: float) -> Place:
    return lambda count, level: count * level + (alpha + level * (1 - alpha - beta)) - 1


# The place of a quantile among the sorted values, from 0.
_OBSERVED: dict[str, Place] = {
    "lower": lambda count, level: floor((count - 1) * level),
    "higher": lambda count, level: ceil((count - 1) * level),
    "nearest": lambda count, level: instruction("rint", (count - 1) * level),
    "inverted_cdf": lambda count, level: ceil(count * level - 1),
    "closest_observation": _closest_observation,
}
_INTERPOLATED: dict[str, Place] = {
    "linear": lambda count, level: (count - 1) * level,
    "midpoint": lambda count, level: 0.5 * (floor((count - 1) * level) + ceil((count - 1) * level)),
    "averaged_inverted_cdf": _averaged_inverted_cdf,
    "interpolated_inverted_cdf": _plotting_position(0, 1),
    "hazen": _plotting_position(0.5, 0.5),
    "weibull": _plotting_position(0, 0),
    "median_unbiased": _plotting_position(1 / 3, 1 / 3),
    "normal_unbiased": _plotting_position(3 / 8, 3 / 8),
}


def _interpolated(below: Operand, above: Operand, share: Operand) -> Operand:
    return select(share >= 0.5, above - (above - below) * (1 - share), below + (above - below) * share)


def _middle(below: Operand, above: Operand, share: Operand) -> Operand:
    return select(share == 0, below, (below + above) / 2)


def _at_levels(lanes: Lanes, levels: Array, out: Array, omits_nan: bool, place_of: Place, blend: Blend | None) -> None:
    """Fill `out`, of shape (levels, lanes), from the two sorted values on either side of each level's place."""
    rows = lanes.rows() if is_real(lanes.values) else sorted_rows(lanes.rows())
    ranks, found = empty([levels.size, 2], types.intp), empty([levels.size, 2], rows.dtype)
    work = workspace(selection.room(lanes.length))
    for row in each(lanes.count):
        count = selection.count_known(rows[row].data, lanes.length) if is_real(rows) else lanes.length
        is_defined = (count > 0) & ((count == lanes.length) | omits_nan)
        with when(is_defined):
            for index in each(levels.size):
                below = cast(floor(place_of(count, levels[index])), types.intp)
                for side in (0, 1):
                    ranks[index, side] = smaller(larger(below + side, 0), count - 1)
                    if not is_real(rows):
                        found[index, side] = rows[row, ranks[index, side]]
            if is_real(rows):
                selection.ranked_pairs(rows[row].data, lanes.length, ranks.data, levels.size, found.data, work)
        for index in each(levels.size):
            place = place_of(count, levels[index])
            value = blend(found[index, 0], found[index, 1], place - floor(place)) if blend else found[index, 0]
            out.data[index * lanes.count + row] = select(is_defined, value, math.nan) if is_real(rows) else value


def _quantile(
    scale: float,
    omits_nan: bool,
    a: Operand,
    q: Operand,
    axis: Operand = None,
    *,
    method: Operand = "linear",
    keepdims: Operand = False,
) -> Operand:
    places = _INTERPOLATED | _OBSERVED
    blend = None if chosen(method, "method", places) in _OBSERVED else _interpolated
    lanes, q = Lanes(a, axis, types.float64 if blend else None), as_reals(q)
    levels, out = flattened(q / scale), empty([*q.shape, *lanes.reduced_shape(keepdims)], lanes.values.dtype)
    if not (omits_nan and is_real(out)):
        require(lanes.length > 0, "an empty array has no quantiles", IndexError)
    for index in each(levels.size):
        require((levels[index] >= 0) & (levels[index] <= 1), f"quantiles must be in the range [0, {scale:g}]")
    _at_levels(lanes, levels, out, omits_nan, places[method], blend)
    return unwrapped(out)


def _median(omits_nan: bool, a: Operand, axis: Operand = None, *, keepdims: Operand = False) -> Operand:
    lanes = Lanes(a, axis, types.float64)
    out = lanes.reduced(keepdims)
    _at_levels(lanes, flattened(0.5), out, omits_nan, _INTERPOLATED["linear"], _middle)
    return unwrapped(out)


quantile = replaces("numpy.quantile")(functools.partial(_quantile, 1.0, False))
percentile = replaces("numpy.percentile")(functools.partial(_quantile, 100.0, False))
median = replaces("numpy.median")(functools.partial(_median, False))
replaces("numpy.nanquantile")(functools.partial(_quantile, 1.0, True))
replaces("numpy.nanpercentile")(functools.partial(_quantile, 100.0, True))
replaces("numpy.nanmedian")(functools.partial(_median, True))
