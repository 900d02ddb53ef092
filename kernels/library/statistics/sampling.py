"""`rvs` of the laws in scipy.stats, which makes the same calls to the generator as SciPy does."""

import functools

from numba import types

from mcverify.kernels.library.emitting.arrays import converted, elementwise
from mcverify.kernels.library.emitting.stubs import supplies
from mcverify.kernels.library.emitting.values import NotCovered, Operand, Value, attribute, call, require
from mcverify.kernels.library.functions.elementary import exp
from mcverify.kernels.library.statistics.distributions import freeze, thawed
from mcverify.kernels.library.statistics.laws import LAWS

_SAMPLERS = {
    "norm": "standard_normal", "lognorm": "standard_normal", "t": "standard_t", "cauchy": "uniform",
    "laplace": "laplace", "logistic": "logistic", "uniform": "uniform", "expon": "standard_exponential",
    "gamma": "standard_gamma", "chi2": "chisquare", "f": "f", "beta": "beta", "binom": "binomial", "poisson": "poisson",
}  # fmt: skip


@supplies(".rvs")
def draw(frozen: Operand, size: Operand = None, random_state: Operand = None) -> Operand:
    name, (loc, scale, *shapes) = thawed(frozen)
    if not isinstance(random_state, Value) or isinstance(random_state.type, types.Number):
        raise NotCovered("it needs `random_state=rng`")
    parameters = (loc, scale, *shapes)
    if any(parameter.ndim for parameter in parameters):
        raise NotCovered("its parameters must be numbers; the methods of rng take arrays")
    require((scale > 0) & LAWS[name].is_valid(*shapes), "Domain error in arguments")
    arguments = [] if name == "lognorm" else shapes
    if name == "binom":
        arguments = [converted(shapes[0], types.intp), shapes[1]]
    values = call(attribute(random_state, _SAMPLERS[name]), *arguments, **({} if size is None else {"size": size}))
    if name == "lognorm":
        values = exp(shapes[0] * values)
    if name == "cauchy":
        values = elementwise(LAWS[name].ppf, values)
    return converted(values + loc, types.intp) if LAWS[name].is_discrete else values * scale + loc


def _draw_from(
    name: str, *positional: Operand, size: Operand = None, random_state: Operand = None, **keywords: Operand
) -> Operand:
    return draw(freeze(name, *positional, **keywords), size, random_state)


for _name in LAWS:
    supplies(f"scipy.stats.{_name}.rvs")(functools.partial(_draw_from, _name))
