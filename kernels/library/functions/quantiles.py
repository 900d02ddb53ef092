"""Medians and quantiles, by each of NumPy's thirteen methods, with its arithmetic so that ties fall the same way."""

import functools
import math
from collections.abc import Callable

from numba import types

from mcverify.kernels.library.emitting.arrays import Array, as_reals, empty, flattened, unwrapped
from mcverify.kernels.library.emitting.lanes import Lanes
from mcverify.kernels.library.emitting.stubs import replaces
from mcverify.kernels.library.emitting.values import (
    Operand,
    Variable,
    cast,
    each,
    instruction,
    larger,
    require,
    select,
    smaller,
    when,
)
from mcverify.kernels.library.functions.ordering import chosen, insertion_point, sorted_rows
from mcverify.kernels.library.functions.reductions import is_real


def _floor(number: Operand) -> Operand:
    return instruction("floor", number)


def _ceil(number: Operand) -> Operand:
    return instruction("ceil", number)


def _closest_observation(count: Operand, level: Operand) -> Operand:
    place = count * level - 1 - 0.5
    return select((place == _floor(place)) & (place % 2 == 1), place, _floor(place) + 1)


def _averaged_inverted_cdf(count: Operand, level: Operand) -> Operand:
    place = count * level - 1
    return select(place == _floor(place), place + 0.5, _ceil(place))


def _plotting_position(alpha: float, beta: float) -> Callable[[Operand, Operand], Operand]:
    return lambda count, level: count * level + (alpha + level * (1 - alpha - beta)) - 1


# The place of a quantile among the sorted values, from 0.
_OBSERVED: dict[str, Callable[[Operand, Operand], Operand]] = {
    "lower": lambda count, level: _floor((count - 1) * level),
    "higher": lambda count, level: _ceil((count - 1) * level),
    "nearest": lambda count, level: instruction("rint", (count - 1) * level),
    "inverted_cdf": lambda count, level: _ceil(count * level - 1),
    "closest_observation": _closest_observation,
}
_INTERPOLATED: dict[str, Callable[[Operand, Operand], Operand]] = {
    "linear": lambda count, level: (count - 1) * level,
    "midpoint": lambda count, level: 0.5 * (_floor((count - 1) * level) + _ceil((count - 1) * level)),
    "averaged_inverted_cdf": _averaged_inverted_cdf,
    "interpolated_inverted_cdf": _plotting_position(0, 1),
    "hazen": _plotting_position(0.5, 0.5),
    "weibull": _plotting_position(0, 0),
    "median_unbiased": _plotting_position(1 / 3, 1 / 3),
    "normal_unbiased": _plotting_position(3 / 8, 3 / 8),
}


def _quantile_of_sorted(values: Array, count: Operand, level: Operand, method: str) -> Operand:
    def at(place: Operand) -> Operand:
        return values[smaller(larger(cast(place, types.intp), 0), count - 1)]

    if method in _OBSERVED:
        return at(_OBSERVED[method](count, level))
    place = _INTERPOLATED[method](count, level)
    below, above, share = at(_floor(place)), at(_floor(place) + 1), place - _floor(place)
    return select(share >= 0.5, above - (above - below) * (1 - share), below + (above - below) * share)


def _usable(values: Array, omits_nan: bool) -> Operand:
    """How many of these sorted values count: none, if there is a NaN that is not to be omitted."""
    if omits_nan:
        return insertion_point(values, cast(math.nan, types.float64), "left")
    count = Variable(values.size)
    with when(values.size > 0):
        last = values[values.size - 1]
        count.value = select(last == last, values.size, 0)
    return count.value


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
    method = chosen(method, "method", (*_INTERPOLATED, *_OBSERVED))
    lanes, q = Lanes(a, axis, None if method in _OBSERVED else types.float64), as_reals(q)
    rows, levels = sorted_rows(lanes.rows()), flattened(q)
    out = empty([*q.shape, *lanes.reduced_shape(keepdims)], rows.dtype)
    if not (omits_nan and is_real(rows)):
        require(lanes.length > 0, "an empty array has no quantiles", IndexError)
    for index in each(levels.size):
        level = levels[index] / scale
        require((level >= 0) & (level <= 1), f"quantiles must be in the range [0, {scale:g}]")
        for row in each(lanes.count):
            count, place = _usable(rows[row], omits_nan), out.data + (index * lanes.count + row)
            if is_real(rows):
                place[0] = math.nan
            with when(count > 0):
                place[0] = _quantile_of_sorted(rows[row], count, level, method)
    return unwrapped(out)


def _median(omits_nan: bool, a: Operand, axis: Operand = None, *, keepdims: Operand = False) -> Operand:
    lanes = Lanes(a, axis, types.float64)
    rows, out = sorted_rows(lanes.rows()), lanes.reduced(keepdims)
    for row in each(lanes.count):
        count = _usable(rows[row], omits_nan)
        out.data[row] = math.nan
        with when(count > 0):
            below, above = rows[row, (count - 1) >> 1], rows[row, count >> 1]
            out.data[row] = select(count & 1, above, (below + above) / 2)
    return unwrapped(out)


quantile = replaces("numpy.quantile")(functools.partial(_quantile, 1.0, False))
percentile = replaces("numpy.percentile")(functools.partial(_quantile, 100.0, False))
median = replaces("numpy.median")(functools.partial(_median, False))
replaces("numpy.nanquantile")(functools.partial(_quantile, 1.0, True))
replaces("numpy.nanpercentile")(functools.partial(_quantile, 100.0, True))
replaces("numpy.nanmedian")(functools.partial(_median, True))
