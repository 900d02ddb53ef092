"""An `rng` whose every draw is a function of latent normals, so that a small move of those makes a small change.

The methods, with their arguments and checks, are those of the plain `rng`. Only the samplers behind them differ.
"""

import math
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numba import types
from numba.extending import intrinsic, typeof_impl

from mcverify.kernels.random import filling, joint
from mcverify.kernels.random.draws import NORMAL
from mcverify.kernels.random.filling import Law
from mcverify.kernels.random.generator.compiled import RngType
from mcverify.kernels.random.generator.emitter import Emitter
from mcverify.kernels.random.generator.in_python import InPython, as_int64
from mcverify.kernels.random.generator.methods import METHODS, Methods
from mcverify.kernels.random.generator.operations import Shape, Size, Values
from mcverify.kernels.random.replicate_loop import Evaluate
from mcverify.kernels.rare import quantiles, samples, standard, tape

_COUNTS = {
    filling.BINOMIAL: quantiles.BINOMIAL,
    filling.POISSON: quantiles.POISSON,
    filling.HYPERGEOMETRIC: quantiles.HYPERGEOMETRIC,
    filling.ZIPF: quantiles.ZIPF,
}
_JOINT: dict[Callable[..., Any], Callable[..., Any]] = {
    joint.dirichlet: samples.dirichlet,
    joint.distinct: samples.distinct,
    joint.multinomial: samples.multinomial,
    joint.multivariate_hypergeometric: samples.multivariate_hypergeometric,
    joint.weighted: samples.weighted,
}


class ByInversion(Methods):
    """Goes before a class that carries out the operations, whose normals it takes for the latents."""

    def _latents(self, shape: Shape) -> Values:
        """A number, or a flat array that may be overwritten."""
        if not shape:
            return super()._standard(NORMAL, ())
        return self._reshaped(super()._standard(NORMAL, shape), (math.prod(shape),))

    def _shaped(self, flat: Values, shape: Shape) -> Values:
        return self._array(self._reshaped(flat, shape))

    def _standard(self, law: int, shape: Shape, loc: Values = 0.0, scale: Values = 1.0) -> Values:
        if law == NORMAL:
            return super()._standard(law, shape, loc, scale)
        values = self._latents(shape)
        if not shape:
            return loc + scale * self._run(standard.variate, law, values)
        self._run(standard.variates, law, values)
        return loc + scale * self._shaped(values, shape)

    def _quantile(self, law: int, shape: Shape, *parameters: Values) -> Values:
        values, padded = self._latents(shape), (*parameters, 0.0, 0.0)[:3]
        if not shape:
            numbers = (self._as(item, float) for item in padded)
            return self._run(quantiles.quantile, self.address, law, values, *numbers, False)
        self._run(quantiles.quantiles, self.address, law, *(self._rows(p, shape, 0, float) for p in padded), values)
        return self._shaped(values, shape)

    def _integers(self, shape: Shape, *ends: Values) -> Values:
        ends = tuple(as_int64(end) if type(end) is int else end for end in ends)
        if not shape:
            return self._run(samples.integer, self._latents(shape), *(self._as(end, int) for end in ends))
        out = self._empty((math.prod(shape),), int)
        self._run(samples.integers, self._latents(shape), *(self._rows(end, shape, 0, int) for end in ends), out)
        return self._shaped(out, shape)

    def _sample(self, law: Law, shape: Shape, *parameters: Values) -> Values:
        if law is filling.INTEGERS:
            return self._integers(shape, *parameters)
        if law is filling.GAMMA:
            return self._apply(np.exp, self._quantile(quantiles.LOG_GAMMA, shape, *parameters))
        if law is filling.BETA:
            first, second = (self._quantile(quantiles.LOG_GAMMA, shape, order) for order in parameters)
            return 1.0 / (1.0 + self._apply(np.exp, second - first))
        if law is filling.VONMISES:
            angle = parameters[0] + self._quantile(quantiles.VON_MISES, shape, parameters[1])
            return angle - 2.0 * math.pi * self._apply(np.rint, angle / (2.0 * math.pi))
        return self._as(self._quantile(_COUNTS[law], shape, *parameters), int)

    def _run(self, kernel: Callable[..., Any], *arguments: Any) -> Any:
        if kernel in _JOINT:
            return super()._run(_JOINT[kernel], self._latents((arguments[-1].size,)), *arguments)
        return super()._run(kernel, *arguments)

    # The plain formulas for these three lose a tail to rounding, or jump.

    def laplace(self, loc: Values = 0.0, scale: Values = 1.0, size: Size = None) -> Values:
        return self._standard(standard.LAPLACE, *self._located(size, loc, scale))

    def logistic(self, loc: Values = 0.0, scale: Values = 1.0, size: Size = None) -> Values:
        return self._standard(standard.LOGISTIC, *self._located(size, loc, scale))

    def standard_cauchy(self, size: Size = None) -> Values:
        return self._standard(standard.CAUCHY, *self._spread(size))


class CannotSteer(Exception):
    """The function asks `rng` for randomness that does not come from the latents."""


class NoBits(np.random.Generator):
    """Makes a steered `rng` one of NumPy's generators, for SciPy's sake, and refuses the ways round its methods."""

    def __init__(self) -> None:
        np.random.Generator.__init__(self, np.random.PCG64DXSM())  # with no seed, a way that is left cannot pass unseen

    def _refuse_bits(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise CannotSteer("it takes random bits or another generator from rng")

    bit_generator = _bit_generator = property(_refuse_bits)
    __reduce__ = _refuse_bits


for _name in {name for name in dir(np.random.Generator) if name[0] != "_"} - {*METHODS, "bit_generator"}:
    setattr(NoBits, _name, NoBits._refuse_bits)


class SteeredRng(ByInversion, InPython, NoBits):
    """Reads the lane of a tape that was begun last."""

    def __init__(self, source: tape.Tape) -> None:
        NoBits.__init__(self)
        self.tape, self.address = source, source.address


class _SteeredEmitter(ByInversion, Emitter):
    pass


STEERED = RngType("steered rng", _SteeredEmitter)
typeof_impl.register(SteeredRng, lambda value, context: STEERED)


@intrinsic
def _steered_at(typing_context: Any, address: Any) -> Any:
    return STEERED(types.int64), lambda context, builder, signature, arguments: arguments[0]


def on_a_tape(evaluate: Evaluate) -> Callable[..., int]:
    """The loop that runs a user's compiled function on some lanes of the tape at an address."""

    def loop(frame: int, address: int, first: int, stop: int, out: int, stride: int) -> int:
        for lane in range(first, stop):
            tape.begin(address, lane)
            evaluate(frame, (_steered_at(address),), out + 8 * lane, stride)
            tape.finish(address)
        return 0

    return loop
