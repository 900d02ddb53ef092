"""Exponentials, logarithms and the normal law, eight values at a time.

Each formula covers ordinary arguments, and leaves the rest to the C library or SciPy. A single number takes the same
steps as an array, so values that tie in NumPy tie here too.
"""

import decimal
import functools
import math
import struct
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import NamedTuple

from mcverify.kernels.library.emitting.symbols import Native, Reals, Whole, pure_function, special
from mcverify.kernels.library.emitting.values import Operand, Pointer, Variable, call, each, instruction, when
from mcverify.kernels.library.native.vectors import WIDTH, Vector, fma, greatest, least, load, repeated, store

_LOG_2_HEAD = 372130559 / 2**29  # short enough for its multiples to be exact
_LOG_2_TAIL = -4.2009150726810846e-11
_ROUNDER = 1.5 * 2.0**52  # a sum with this is a whole number, held in the lowest bits
_DIGITS = decimal.Context(prec=40)
_STEPS = 128  # entries of a table, for each doubling
_ONE = 0x3FF << 52  # as bits
_LEAST_MANTISSA = _ONE - (75 << 45) - (1 << 44)  # about √½, with 1 in the middle of a step
_EXP = [1 / math.factorial(power) for power in range(2, 6)]
_LOG = [(-1) ** (power + 1) / power for power in range(2, 9)]
# Chebyshev fits, lowest power first: (x + 5)·Φ(−x)·exp(x²/2) in (x − 5)/(x + 5), for x up to 37,
# and Φ⁻¹(p)/(p − ½) in w − 3.125, for w = −log(4p(1 − p)) up to 6.25.
_MILLS = (
    0.769193049750063, -0.6653825028900568, 0.4953056159699747, -0.3135331566712932,
    0.16502036617047777, -0.06911863870660594, 0.020795066797928603, -0.002993376767241435,
    -0.0007978693774033481, 0.0005448990480840946, -5.937585892572356e-05, -4.9762786437151636e-05,
    1.668170759727367e-05, 3.981002742618882e-06, -2.7704036368754986e-06, -3.372205786846447e-07,
    4.346603635191588e-07, 4.3554157791382335e-08, -6.693118688613108e-08, -1.0595099071039325e-08,
    7.743504547003905e-09, 2.2610843363286293e-09,
)  # fmt: skip
_PROBIT = (
    4.677241420053186, 0.6792699174022778, -0.017065798354537514, -0.002095023138970764,
    0.0005281640990949132, -3.926570572865955e-05, -3.86213008102979e-06, 1.1977789738280351e-06,
    -8.222345771920401e-08, -1.1632361418234641e-08, 2.9732939407438165e-09, -1.531391677222886e-10,
    -3.670417501796957e-11, 7.440130809216707e-12, -2.296230119431586e-13, -1.1317209342491929e-13,
    1.8657458499696055e-14, -1.139351379435706e-16, -3.6817432283575694e-16, 4.405082983392989e-17,
    3.25275413180589e-18, -9.89837611118075e-19, -3.1494076975594577e-21, 9.166096396196052e-21,
)  # fmt: skip
# (Φ(x) − ½)/x in x², which gives Φ to within ROUGH_ERROR when x is clipped to ±4.
_ROUGH = (
    0.398832828, -0.0661409532, 0.00964154937, -0.00104124148,
    7.96009214e-05, -4.0134191e-06, 1.18060463e-07, -1.51983711e-09,
)  # fmt: skip
ROUGH_ERROR = 2e-4


def _polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    """Its even and odd halves run side by side."""
    square = x * x
    even, odd = (
        functools.reduce(lambda total, item: fma(total, square, item), half[-2::-1], x.like(half[-1]))
        for half in (coefficients[::2], coefficients[1::2])
    )
    return fma(odd, x, even)


@functools.cache
def _powers_of_two() -> tuple[list[float], list[float]]:
    """2^(j/128), and what its rounding lost."""
    exact = [_DIGITS.power(2, Decimal(step / _STEPS)) for step in range(_STEPS)]
    return list(map(float, exact)), [float(_DIGITS.subtract(power, Decimal(float(power)))) for power in exact]


@functools.cache
def _logarithms() -> tuple[list[float], list[float], list[float]]:
    """For each step of mantissas, a short number near its reciprocal, and minus the logarithm of that in two parts."""
    middles = [
        struct.unpack("d", struct.pack("q", _LEAST_MANTISSA + (2 * step + 1 << 44)))[0] for step in range(_STEPS)
    ]
    reciprocals = [round(256 / middle) / 256 for middle in middles]
    exact = [_DIGITS.minus(_DIGITS.ln(Decimal(reciprocal))) for reciprocal in reciprocals]
    heads = [round(float(item) * 2**29) / 2**29 for item in exact]
    return (
        reciprocals,
        heads,
        [float(_DIGITS.subtract(item, Decimal(head))) for item, head in zip(exact, heads, strict=True)],
    )


def _exp(x: Vector) -> Vector:
    shifted = fma(x, _STEPS / math.log(2), _ROUNDER)
    steps, bits = shifted - _ROUNDER, shifted.reinterpreted()
    rest = fma(steps, -_LOG_2_TAIL / _STEPS, fma(steps, -_LOG_2_HEAD / _STEPS, x))
    head, tail = (
        (bits & (_STEPS - 1)).looked_up(f"powers.{part}", table) for part, table in enumerate(_powers_of_two())
    )
    scale = (((bits & -_STEPS) << 45) + _ONE).reinterpreted()
    value = head + fma(head, fma(rest * rest, _polynomial(rest, _EXP), rest), tail)
    return (x < -746.0).choose(x.like(0.0), value * scale)


def _log(x: Vector, correction: Operand = 0.0) -> Vector:
    """The large terms are added without error, so the result is nearly always correctly rounded."""
    shifted = x.reinterpreted() + (_ONE - _LEAST_MANTISSA)
    exponent = ((shifted >> 52) | (0x433 << 52)).reinterpreted() - (2.0**52 + 1023)
    mantissa, step = ((shifted & (2**52 - 1)) + _LEAST_MANTISSA).reinterpreted(), (shifted >> 45) & (_STEPS - 1)
    reciprocal, head, tail = (step.looked_up(f"logarithms.{part}", table) for part, table in enumerate(_logarithms()))
    excess, head = fma(mantissa, reciprocal, -1.0), fma(exponent, _LOG_2_HEAD, head)
    total = head + excess
    lost = ((head - total) + excess) + (fma(exponent, _LOG_2_TAIL, correction) + tail)
    return total + fma(excess * excess, _polynomial(excess, _LOG), lost)


def _log1p(x: Vector) -> Vector:
    total = x + 1.0
    return _log(total, (x - (total - 1.0)) / total)


def _ndtr(x: Vector) -> Vector:
    size, square = abs(x), x * x
    reciprocal = x.like(1.0) / (size + 5.0)
    density = _exp(square * -0.5) * fma(fma(x, x, -square), -0.5, 1.0)
    tail = density * reciprocal * _polynomial((size - 5.0) * reciprocal, _MILLS)
    return x.equals(0.0).choose(x.like(0.5), (x < 0.0).choose(tail, -tail + 1.0))


def rough_ndtr(x: Vector) -> Vector:
    """For values that are not NaN."""
    clipped = least(greatest(x, x.like(-4.0)), x.like(4.0))
    return fma(clipped, _polynomial(clipped * clipped, _ROUGH), 0.5)


def _ndtri(p: Vector) -> Vector:
    return (p - 0.5) * _polynomial(-_log(p * 4.0 * (-p + 1.0)) - 3.125, _PROBIT)


class Formula(NamedTuple):
    name: str
    quick: Callable[[Vector], Vector]
    covers: Callable[[Vector], Vector]
    otherwise: Callable[[Operand], Operand]

    def of_number(self, number: Operand) -> Operand:
        def body(argument: Operand) -> Operand:
            vector = repeated(argument, width=1)
            result = Variable(self.quick(vector).first)
            with when(~self.covers(vector).all()):
                result.value = self.otherwise(argument)
            return result.value

        return pure_function(self.name, body, number)

    def fill(self, values: Pointer, count: Operand, out: Pointer) -> None:
        is_covered = Variable(True)
        pairs = count & -(2 * WIDTH)
        for start in each(0, pairs, 2 * WIDTH):  # two vectors side by side hide each other's waits
            items = load(values + start).shuffled(range(2 * WIDTH), load(values + (start + WIDTH)))
            results = self.quick(items)
            for half in (0, WIDTH):
                store(out + (start + half), results.shuffled(range(half, half + WIDTH)))
            is_covered.value &= self.covers(items).all()
        for start in each(pairs, count, WIDTH):
            items = load(values + start, count - start, 0.5)
            store(out + start, self.quick(items), count - start)
            is_covered.value &= self.covers(items).all()
        with when(~is_covered.value):
            for index in each(count):
                with when(~self.covers(repeated(values[index], width=1)).all()):
                    out[index] = self.otherwise(values[index])


EXP = Formula("exp", _exp, lambda x: (abs(x) < 700.0) | (x < -746.0), functools.partial(instruction, "exp"))
LOG = Formula("log", _log, lambda x: (x > 1e-300) & (x < 1e300), functools.partial(instruction, "log"))
LOG1P = Formula("log1p", _log1p, lambda x: (x > -1.0) & (x < 1e15), functools.partial(call, math.log1p))
EXPIT = Formula(
    "expit", lambda x: x.like(1.0) / (_exp(-x) + 1.0), lambda x: abs(x) < 700.0, functools.partial(special, "expit")
)
NDTR = Formula("ndtr", _ndtr, lambda x: abs(x) < 37.0, functools.partial(special, "ndtr"))
NDTRI = Formula("ndtri", _ndtri, lambda p: abs(p - 0.5) < 0.4995, functools.partial(special, "ndtri"))


@Native
def exp(values: Reals, count: Whole, out: Reals) -> None:
    EXP.fill(values, count, out)


@Native
def log(values: Reals, count: Whole, out: Reals) -> None:
    LOG.fill(values, count, out)


@Native
def log1p(values: Reals, count: Whole, out: Reals) -> None:
    LOG1P.fill(values, count, out)


@Native
def expit(values: Reals, count: Whole, out: Reals) -> None:
    EXPIT.fill(values, count, out)


@Native
def ndtr(values: Reals, count: Whole, out: Reals) -> None:
    NDTR.fill(values, count, out)


@Native
def ndtri(values: Reals, count: Whole, out: Reals) -> None:
    NDTRI.fill(values, count, out)
