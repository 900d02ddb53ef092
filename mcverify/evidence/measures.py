"""Bias, coverage and the other measures of a method's performance, with their Monte Carlo errors.

Replicates arrive in batches, and only sums are kept. They are read twice: spread and bias-eliminated coverage are
taken about means that the first reading finds. Batches are cut again into blocks of one size, so the last bit of a
result does not depend on how the replicates were divided.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple, TypeVar

import numpy as np

from mcverify.evidence.moments import Moments
from mcverify.model.comparisons.critical_values import critical_values, size_of_test

BLOCK = 16_384
Method = TypeVar("Method", bound=Hashable)

_SE, _INTERVAL, _TEST = "standard errors", "limits or standard errors", "p-values, limits or standard errors"
# Each measure, in the order of the results, and what it needs beside estimates and the truth.
NEEDS = {
    **dict.fromkeys(("mean", "bias", "relative_bias", "empirical_se", "mse", "rmse"), ""),
    **dict.fromkeys(("model_se", "relative_error"), _SE),
    **dict.fromkeys(("coverage", "bias_eliminated_coverage", "width"), _INTERVAL),
    "power": _TEST,
    **dict.fromkeys(("relative_precision", "bias_difference", "mse_difference"), ""),
    "coverage_difference": _INTERVAL,
    "power_difference": _TEST,
}
PAIRED = ("relative_precision", "bias_difference", "mse_difference", "coverage_difference", "power_difference")
RATES = ("coverage", "bias_eliminated_coverage", "power")


class Estimates(NamedTuple):
    """One method's results in consecutive replicates. A missing value is NaN, and a number stands for every row."""

    estimate: np.ndarray
    truth: np.ndarray | float
    se: np.ndarray | float = np.nan
    df: np.ndarray | float = np.nan  # of Student's t; where it is missing, the law is normal
    lower: np.ndarray | float = np.nan
    upper: np.ndarray | float = np.nan
    p_value: np.ndarray | float = np.nan


class Measure(NamedTuple):
    name: str
    estimate: float  # NaN if there is none, and then `reason` says why
    mcse: float
    replicates: int  # that it rests on
    reason: str = ""


class _Supplies(NamedTuple):
    """What a method gives in at least one replicate. One that states limits is never judged on others."""

    estimates: bool = False
    limits: bool = False
    p_values: bool = False


class _Block(NamedTuple):
    """One method's replicates, with NaN for all that cannot be used."""

    estimate: np.ndarray
    truth: np.ndarray
    se: np.ndarray
    df: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    p_value: np.ndarray

    @classmethod
    def checked(cls, values: np.ndarray) -> "_Block":
        block = cls(*values)
        for column in (block.estimate, block.truth, block.se):
            column[np.isinf(column)] = np.nan
        block.se[(block.se < 0) | (block.df <= 0)] = np.nan
        block.p_value[(block.p_value < 0) | (block.p_value > 1)] = np.nan
        is_interval = block.lower <= block.upper
        block.lower[~is_interval] = block.upper[~is_interval] = np.nan
        return block

    @property
    def error(self) -> np.ndarray:
        return np.asarray(self.estimate - self.truth)

    def supplies(self) -> _Supplies:
        return _Supplies(*(not np.isnan(column).all() for column in (self.estimate, self.lower, self.p_value)))


class _Outcomes(NamedTuple):
    """What each replicate adds to the measures."""

    block: _Block
    covers: np.ndarray
    rejects: np.ndarray


Variables = dict[str, tuple[np.ndarray, ...]]
Sums = dict[str, Moments]


def measures_of(
    batches: Callable[[], Iterable[Mapping[Method, Estimates]]],
    *,
    reference: Method | None = None,
    level: float = 0.95,
    null: float = 0.0,
) -> dict[Method, list[Measure]]:
    """Every measure of every method, in the order of `NEEDS`; those in `PAIRED` only with a reference.

    `batches` is called twice, and gives the same replicates in the same order each time. Every batch holds the same
    methods, and row i of each is the same replicate.
    """
    supplies: dict[Method, _Supplies] = {}
    centres: dict[Method, Sums] = {}
    sums: dict[Method, Sums] = {}
    with np.errstate(all="ignore"):
        for blocks in _blocks(batches()):
            for method, block in blocks.items():
                supplies[method] = _Supplies(*map(max, supplies.get(method, _Supplies()), block.supplies()))
                partner = None if reference is None else blocks[reference]
                _add(centres.setdefault(method, {}), _uncentred(block, partner))
        for blocks in _blocks(batches()):
            outcomes = {method: _outcomes(block, supplies[method], level, null) for method, block in blocks.items()}
            for method, own in outcomes.items():
                variables = _variables(own, centres[method])
                if reference is not None:
                    variables |= _paired_variables(own, outcomes[reference], centres[method])
                _add(sums.setdefault(method, {}), variables)
        return {
            method: [_measure(name, found[name]) for name in NEEDS if name in found] for method, found in sums.items()
        }


def limits_of(estimates: Estimates, level: float) -> np.ndarray:
    """The lower and the upper limit in each replicate, as the measures take them."""
    block = _Block.checked(np.array(np.broadcast_arrays(*estimates), float))
    block = _outcomes(block, block.supplies(), level, null=0.0).block
    return np.array([block.lower, block.upper])


def _blocks(batches: Iterable[Mapping[Method, Estimates]]) -> Iterator[dict[Method, _Block]]:
    pieces: dict[Method, list[np.ndarray]] = {}
    held = 0

    def taken() -> dict[Method, _Block]:
        return {method: _Block.checked(np.hstack(pieces.pop(method))) for method in list(pieces)}

    for batch in batches:
        start, size = 0, max((len(columns.estimate) for columns in batch.values()), default=0)
        while start < size:
            stop = min(size, start + BLOCK - held)
            for method, columns in batch.items():
                piece = np.empty((len(columns), stop - start))
                for row, column in zip(piece, columns, strict=True):
                    row[:] = column[start:stop] if isinstance(column, np.ndarray) else column
                pieces.setdefault(method, []).append(piece)
            start, held = stop, (held + stop - start) % BLOCK
            if not held:
                yield taken()
    if held:
        yield taken()


def _add(sums: Sums, variables: Variables) -> None:
    for name, values in variables.items():
        moments = Moments.of(*values)
        sums[name] = sums[name].merge(moments) if name in sums else moments


def _uncentred(block: _Block, partner: _Block | None) -> Variables:
    """The errors, in just the rows that each measure of spread will use."""
    error = block.error
    variables: Variables = {"empirical_se": (error,), "relative_error": (error, block.se)}
    if partner is not None:
        variables["relative_precision"] = error, partner.error
    return variables


def _outcomes(block: _Block, supplies: _Supplies, level: float, null: float) -> _Outcomes:
    if supplies.estimates:  # then a replicate without one has failed, whatever else it gave
        has_failed = np.isnan(block.estimate)
        for column in (block.se, block.lower, block.upper, block.p_value):
            column[has_failed] = np.nan
    if not supplies.limits:
        radius = critical_values(level, block.df) * block.se
        block = block._replace(lower=block.estimate - radius, upper=block.estimate + radius)
    if supplies.p_values:
        rejects = np.where(np.isnan(block.p_value), np.nan, block.p_value <= size_of_test(level))
    else:
        rejects = 1 - _holds(block, null)
    return _Outcomes(block, _holds(block, block.truth), rejects)


def _holds(block: _Block, target: np.ndarray | float) -> np.ndarray:
    return np.where(np.isnan(block.lower) | np.isnan(target), np.nan, (block.lower <= target) & (target <= block.upper))


def _variables(own: _Outcomes, centres: Sums) -> Variables:
    """Spread is that of estimate − truth, so that a truth which varies by row does not count as noise."""
    block, error, bias = own.block, own.block.error, centres["empirical_se"].means[0]
    return {
        "mean": (block.estimate,),
        "bias": (error,),
        "relative_bias": (np.where((block.truth == 0) & (error == 0), np.inf, 100 * error / block.truth),),
        "empirical_se": ((error - bias) ** 2,),
        "mse": (error**2,),
        "rmse": (error**2,),
        "model_se": (block.se**2,),
        "relative_error": (block.se**2, (error - centres["relative_error"].means[0]) ** 2),
        "coverage": (own.covers,),
        "bias_eliminated_coverage": (_holds(block, block.truth + bias),),
        "width": (block.upper - block.lower,),
        "power": (own.rejects,),
    }


def _paired_variables(own: _Outcomes, partner: _Outcomes, centres: Sums) -> Variables:
    error, other, biases = own.block.error, partner.block.error, centres["relative_precision"].means
    return {
        "relative_precision": ((other - biases[1]) ** 2, (error - biases[0]) ** 2),
        "bias_difference": (error - other,),
        "mse_difference": (error**2 - other**2,),
        "coverage_difference": (own.covers - partner.covers,),
        "power_difference": (own.rejects - partner.rejects,),
    }


def _measure(name: str, moments: Moments) -> Measure:
    estimate, mcse = _estimate_and_error(name, moments)
    if np.isfinite(estimate):
        return Measure(name, float(estimate), float(mcse) if np.isfinite(mcse) else np.nan, moments.size)
    if name == "width" and estimate == np.inf:
        return Measure(name, np.inf, np.nan, moments.size)
    return Measure(name, np.nan, np.nan, moments.size, _reason(name, moments))


def _estimate_and_error(name: str, moments: Moments) -> tuple[float, float]:
    size, mean = np.float64(moments.size), moments.means[0]
    if name in RATES:
        return mean, np.sqrt(mean * (1 - mean) / size)
    if name in ("rmse", "model_se"):
        return np.sqrt(mean), moments.error_of(0.5 / np.sqrt(mean) if mean else 0.0)
    if name == "empirical_se":
        sd = np.sqrt(mean * size / (size - 1))
        # Var(s²) / σ⁴ = (kurtosis − 1) / R + 2 / (R (R − 1)), exactly.
        relative_error = np.hypot(moments.error_of(1 / mean), np.sqrt(2 / (size * (size - 1))))
        return sd, sd * relative_error / 2 if sd else 0.0
    if name not in ("relative_error", "relative_precision"):
        return mean, moments.error_of(1.0)
    top, bottom = moments.means
    ratio = top / bottom
    error = moments.error_of(1 / bottom, -ratio / bottom) if size > 2 else np.nan  # two squared deviations are equal
    if name == "relative_precision":
        return 100 * (ratio - 1), 100 * error
    root = np.sqrt(ratio * (size - 1) / size)
    return 100 * (root - 1), 100 * root * error / (2 * ratio)


def _reason(name: str, moments: Moments) -> str:
    if not moments.size:
        whose = " from both the method and the reference" if name in PAIRED else ""
        return f"no replicate has {NEEDS[name] or 'an estimate'}{whose}"
    if name == "relative_bias":
        return "it divides by the truth, which is 0"
    if moments.size == 1:
        return "it needs two replicates"
    return "the estimates do not vary" if moments.totals[-1] == 0 else "the values are too large"
