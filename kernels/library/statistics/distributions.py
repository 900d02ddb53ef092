"""The methods of scipy.stats' laws: location and scale, the ends of the support, and NaN for invalid parameters."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import NamedTuple

from numba import types

from mcverify.kernels.library.emitting.arrays import as_reals, elementwise
from mcverify.kernels.library.emitting.stubs import supplies
from mcverify.kernels.library.emitting.symbols import special
from mcverify.kernels.library.emitting.values import (
    NotCovered,
    Operand,
    Value,
    as_value,
    either,
    floor,
    require,
    select,
)
from mcverify.kernels.library.functions.elementary import exp, log, ndtr, ndtri
from mcverify.kernels.library.functions.reductions import any_true
from mcverify.kernels.library.statistics.laws import LAWS, LOG_ROOT_TWO_PI, Law


def _tail(is_upper: bool, law: Law, x: Operand, loc: Operand, scale: Operand, *shapes: Operand) -> Operand:
    point = floor(x - loc) if law.is_discrete else (x - loc) / scale
    inside = (law.sf if is_upper else law.cdf)(point, *shapes)
    is_below = point < law.low if law.is_discrete else point <= law.low
    return select(is_below, float(is_upper), select(point >= law.high(*shapes), float(not is_upper), inside))


def _quantile(is_upper: bool, law: Law, q: Operand, loc: Operand, scale: Operand, *shapes: Operand) -> Operand:
    ends = law.low - law.is_discrete, law.high(*shapes)
    outside = select(q == 0, ends[is_upper], select(q == 1, ends[not is_upper], math.nan))
    return (
        either((q > 0) & (q < 1), lambda: (law.isf if is_upper else law.ppf)(q, *shapes), lambda: outside) * scale + loc
    )


def _density(is_log: bool, law: Law, x: Operand, loc: Operand, scale: Operand, *shapes: Operand) -> Operand:
    point = (x - loc) / scale
    is_outside = (point < law.low) | (point > law.high(*shapes)) | (law.is_discrete & (point != floor(point)))
    if is_log:
        return select(is_outside, -math.inf, law.log_density(point, *shapes) - log(scale))
    inside = law.density(point, *shapes) if law.density else exp(law.log_density(point, *shapes))
    return select(is_outside, 0.0, inside / scale)


_METHODS = {
    "cdf": functools.partial(_tail, False),
    "sf": functools.partial(_tail, True),
    "ppf": functools.partial(_quantile, False),
    "isf": functools.partial(_quantile, True),
    "pdf": functools.partial(_density, False),
    "logpdf": functools.partial(_density, True),
    "pmf": functools.partial(_density, False),
    "logpmf": functools.partial(_density, True),
}
# The normal law needs no care at its ends, so whole arrays go through the vector loops.
_OF_NORMAL: dict[str, Callable[..., Operand]] = {
    "cdf": lambda x, loc, scale: ndtr(elementwise(lambda x, loc, scale: (x - loc) / scale, x, loc, scale)),
    "sf": lambda x, loc, scale: ndtr(elementwise(lambda x, loc, scale: (loc - x) / scale, x, loc, scale)),
    "ppf": lambda q, loc, scale: elementwise(lambda z, loc, scale: loc + z * scale, ndtri(q), loc, scale),
    "isf": lambda q, loc, scale: elementwise(lambda z, loc, scale: loc - z * scale, ndtri(q), loc, scale),
    "logcdf": lambda x, loc, scale: elementwise(functools.partial(special, "log_ndtr"), (x - loc) / scale),
    "logsf": lambda x, loc, scale: elementwise(functools.partial(special, "log_ndtr"), (loc - x) / scale),
    "logpdf": lambda x, loc, scale: elementwise(_normal_log_density, x, loc, scale, log(scale) + LOG_ROOT_TWO_PI),
    "pdf": lambda x, loc, scale: exp(_OF_NORMAL["logpdf"](x, loc, scale)),
}


def _normal_log_density(x: Operand, loc: Operand, scale: Operand, constant: Operand) -> Operand:
    point = (x - loc) / scale
    return -0.5 * point * point - constant


class Frozen(NamedTuple):
    """A law with its parameters, as `stats.t(5)` gives."""

    number: Operand  # the law's place in the table, as a constant that is part of the type
    parameters: tuple[Operand, ...]  # the location, the scale, and then the shapes


def freeze(name: str, *positional: Operand, **keywords: Operand) -> Frozen:
    law = LAWS[name]
    defaults = (
        dict.fromkeys(law.shapes, inspect.Parameter.empty) | {"loc": 0.0} | ({} if law.is_discrete else {"scale": 1.0})
    )
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    signature = inspect.Signature([inspect.Parameter(key, kind, default=item) for key, item in defaults.items()])
    try:
        given = {"scale": 1.0} | defaults | signature.bind(*positional, **keywords).arguments
    except TypeError as error:
        raise NotCovered(str(error)) from None
    return Frozen(list(LAWS).index(name), tuple(as_reals(given[key]) for key in ("loc", "scale", *law.shapes)))


def _frozen_value(name: str, *positional: Operand, **keywords: Operand) -> Value:
    frozen = freeze(name, *positional, **keywords)
    value = as_value(frozen)
    return Value(types.NamedTuple((types.literal(frozen.number), value.type[1]), Frozen), value.llvm)


def thawed(frozen: Operand) -> tuple[str, tuple[Operand, ...]]:
    if not (isinstance(frozen, Frozen) and isinstance(frozen.number, int)):
        raise NotCovered("it is a method of the laws in scipy.stats")
    return list(LAWS)[frozen.number], frozen.parameters


def evaluate(method: str, frozen: Operand, x: Operand) -> Operand:
    name, (loc, scale, *shapes) = thawed(frozen)
    law, x = LAWS[name], as_reals(x)
    if method not in _methods_of(law):
        raise NotCovered(f"stats.{name} has no {method}")
    if method == "interval":
        require(~any_true((x < 0) | (x > 1)), "confidence must be between 0 and 1 inclusive")
        return evaluate("ppf", frozen, (1.0 - x) / 2), evaluate("ppf", frozen, (1.0 + x) / 2)
    if name == "norm" and method in _OF_NORMAL:
        return _OF_NORMAL[method](x, loc, elementwise(lambda item: select(item > 0, item, math.nan), scale))

    def at(point: Operand, loc: Operand, scale: Operand, *shapes: Operand) -> Operand:
        is_valid = (scale > 0) & (point == point) & (loc == loc) & law.is_valid(*shapes)
        return select(is_valid, _METHODS[method](law, point, loc, scale, *shapes), math.nan)

    return elementwise(at, x, loc, scale, *shapes, dtype=types.float64)


def _methods_of(law: Law) -> list[str]:
    methods = _OF_NORMAL if law is LAWS["norm"] else _METHODS
    return [method for method in (*methods, "interval") if not method.endswith("pdf" if law.is_discrete else "pmf")]


def call_method(name: str, method: str, /, *positional: Operand, **keywords: Operand) -> Operand:
    """Such as stats.t.sf(x, df), whose first argument may be given by its name."""
    first = {"ppf": "q", "isf": "q", "interval": "confidence"}.get(method, "k" if LAWS[name].is_discrete else "x")
    if not positional and first not in keywords:
        raise NotCovered(f"missing a required argument: {first!r}")
    x, *parameters = positional or [keywords.pop(first)]
    return evaluate(method, freeze(name, *parameters, **keywords), x)


for _name, _law in LAWS.items():
    supplies(f"scipy.stats.{_name}")(functools.partial(_frozen_value, _name))
    for _method in _methods_of(_law):
        supplies(f"scipy.stats.{_name}.{_method}")(functools.partial(call_method, _name, _method))
for _method in (*_METHODS | _OF_NORMAL, "interval"):
    supplies(f".{_method}")(functools.partial(evaluate, _method))
