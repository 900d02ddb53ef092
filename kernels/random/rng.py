"""`mc.Rng`: NumPy's Generator interface on the counter-based streams, for compiled experiments."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types
from numba.extending import models, overload, overload_method, register_model, typeof_impl

from mcverify.kernels.compiler.jit import Array
from mcverify.kernels.random import buffered, samplers

# Inlined, so that a sampler's set-up is hoisted out of the user's loop; and one version serves every caller.
_OVERLOAD: dict[str, Any] = {"strict": False, "jit_options": {"forceinline": True, "boundscheck": False}}


@functools.cache
def _compiled(select: Callable[..., Any], kinds: tuple[Any, ...]) -> Any:
    return numba.njit(select(*kinds))


def _by_type(select: Callable[..., Any]) -> Any:
    """A function whose body `select` picks from the types of its arguments. Python can call it too."""

    def function(*arguments: Any) -> Any:
        return _compiled(select, tuple(map(numba.typeof, arguments)))(*arguments)

    overload(function, **_OVERLOAD)(select)
    return function


def _is_none(kind: Any) -> bool:
    return kind is None or isinstance(kind, types.NoneType | types.Omitted)


@_by_type
def _sample(sampler: Any, address: Any, a: Any, b: Any, size: Any) -> Any:
    are_numbers = all(isinstance(kind, types.Number | types.Boolean) for kind in (a, b))
    one = sampler.dispatcher
    dtype = np.int64 if one in (samplers.integers, samplers.binomial, samplers.poisson) else np.float64
    if are_numbers and _is_none(size):
        return lambda sampler, address, a, b, size: one(address, a, b)
    source, transform = samplers.ELEMENTWISE.get(one, (-1, one))

    def elementwise(sampler: Any, address: Any, a: Any, b: Any, size: Any) -> Array:
        out = np.empty(size)
        flat = out.reshape(out.size)
        buffered.next_draws(address, source, flat)
        for i in range(flat.size):
            flat[i] = transform(flat[i], a, b)
        return out

    def one_by_one(sampler: Any, address: Any, a: Any, b: Any, size: Any) -> Array:
        out = np.empty(size, dtype)
        flat = out.reshape(out.size)
        for i in range(flat.size):
            flat[i] = one(address, a, b)
        return out

    def broadcast(sampler: Any, address: Any, a: Any, b: Any, size: Any) -> Array:
        first, second = np.asarray(a), np.asarray(b)
        out = np.empty(_or_else(size, np.broadcast_shapes(first.shape, second.shape)), dtype)
        flat, firsts, seconds = out.reshape(out.size), _spread(first, out.shape), _spread(second, out.shape)
        for i in range(flat.size):
            flat[i] = one(address, firsts[i], seconds[i])
        return out

    return broadcast if not are_numbers else elementwise if one in samplers.ELEMENTWISE else one_by_one


@numba.njit
def _spread(values: Array, shape: tuple[int, ...]) -> Array:
    return np.broadcast_to(values, shape).flatten()


@_by_type
def _or_else(value: Any, default: Any) -> Any:
    return (lambda value, default: default) if _is_none(value) else (lambda value, default: value)


@_by_type
def _lowest(low: Any, high: Any) -> Any:
    return (lambda low, high: 0) if _is_none(high) else (lambda low, high: low)


@_by_type
def _count(population: Any) -> Any:
    if isinstance(population, types.Integer):
        return lambda population: population
    return lambda population: len(population)


@_by_type
def _members(population: Any, positions: Any) -> Any:
    if isinstance(population, types.Integer):
        return lambda population, positions: positions
    return lambda population, positions: np.asarray(population)[positions]


@_by_type
def _positions(address: Any, population: Any, size: Any, replace: Any, p: Any) -> Any:
    if _is_none(size) and _is_none(p):
        return lambda address, population, size, replace, p: samplers.integers(address, 0, population - 1)
    if _is_none(size):
        return lambda address, population, size, replace, p: _positions(address, population, 1, True, p)[0]
    if isinstance(size, types.BaseTuple):
        return lambda address, population, size, replace, p: _positions(
            address, population, np.empty(size, np.bool_).size, replace, p
        ).reshape(size)
    if _is_none(p):
        return lambda address, population, size, replace, p: samplers.choose(address, population, size, replace)
    return lambda address, population, size, replace, p: samplers.choose_weighted(
        address, population, size, replace, np.asarray(p).astype(np.float64)
    )


@_by_type
def _shuffle(address: Any, x: Any) -> Any:
    def by_rows(address: Any, x: Any) -> None:
        x[:] = x[samplers.choose(address, len(x), len(x), False)]

    return by_rows if x.ndim > 1 else lambda address, x: samplers.shuffle(address, x, len(x))


class Rng(NamedTuple):
    """One replicate's random numbers. Methods have the names and arguments of numpy.random.Generator's."""

    address: int

    def random(self, size: Any = None) -> Any:
        return _sample(samplers.uniform, self.address, 0.0, 1.0, size)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        return _sample(samplers.uniform, self.address, low, high, size)

    def integers(self, low: Any, high: Any = None, size: Any = None, endpoint: bool = False) -> Any:
        return _sample(samplers.integers, self.address, _lowest(low, high), _or_else(high, low) - (not endpoint), size)

    def standard_normal(self, size: Any = None) -> Any:
        return _sample(samplers.normal, self.address, 0.0, 1.0, size)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return _sample(samplers.normal, self.address, loc, scale, size)

    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
        return _sample(samplers.lognormal, self.address, mean, sigma, size)

    def standard_exponential(self, size: Any = None) -> Any:
        return _sample(samplers.exponential, self.address, 0.0, 1.0, size)

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        return _sample(samplers.exponential, self.address, 0.0, scale, size)

    def standard_gamma(self, shape: Any, size: Any = None) -> Any:
        return _sample(samplers.gamma, self.address, shape, 1.0, size)

    def gamma(self, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
        return _sample(samplers.gamma, self.address, shape, scale, size)

    def beta(self, a: Any, b: Any, size: Any = None) -> Any:
        return _sample(samplers.beta, self.address, a, b, size)

    def chisquare(self, df: Any, size: Any = None) -> Any:
        return _sample(samplers.chisquare, self.address, df, 0.0, size)

    def standard_t(self, df: Any, size: Any = None) -> Any:
        return _sample(samplers.student, self.address, df, 0.0, size)

    def standard_cauchy(self, size: Any = None) -> Any:
        return _sample(samplers.cauchy, self.address, 0.0, 0.0, size)

    def laplace(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return _sample(samplers.laplace, self.address, loc, scale, size)

    def pareto(self, a: Any, size: Any = None) -> Any:
        """As NumPy's: the Lomax law, which starts at 0."""
        return _sample(samplers.pareto, self.address, a, 0.0, size)

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        return _sample(samplers.binomial, self.address, n, p, size)

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        return _sample(samplers.poisson, self.address, lam, 0.0, size)

    def permutation(self, x: Any) -> Any:
        return _members(x, samplers.choose(self.address, _count(x), _count(x), False))

    def shuffle(self, x: Any) -> None:
        _shuffle(self.address, x)

    def choice(self, a: Any, size: Any = None, replace: bool = True, p: Any = None) -> Any:
        return _members(a, _positions(self.address, _count(a), size, replace, p))


METHODS = {name: member for name, member in vars(Rng).items() if inspect.isfunction(member) and name[0] != "_"}


class _RngType(types.NamedUniTuple):
    """A type of its own, so that these methods do not hide other named tuples' fields."""


register_model(_RngType)(models.UniTupleModel)
typeof_impl.register(Rng, lambda value, context: _RngType(types.int64, 1, Rng))


def _register(name: str, method: Callable[..., Any]) -> None:
    def select(self: Any, *arguments: Any, **keywords: Any) -> Any:
        return method

    select.__signature__ = inspect.signature(method)  # type: ignore[attr-defined]
    overload_method(_RngType, name, **_OVERLOAD)(select)


for _name, _method in METHODS.items():
    _register(_name, _method)
