"""What a method returns, and the outcomes that follow from it."""

import math
from typing import Any, NamedTuple

import numpy as np

from mcverify.model.comparisons.critical_values import critical_values, size_of_test
from mcverify.model.comparisons.logs import ERROR, Log, Origin
from mcverify.model.comparisons.outcomes import OUTCOMES
from mcverify.model.experiment import Terms
from mcverify.model.functions.program import WrongOutcomes


class Estimate(NamedTuple):
    """What a method makes of one replicate's data. Leave out what the method does not give; NaN is a failure.

    The interval runs from `lower` to `upper` if either is given. Otherwise it is estimate ± t × se, where t is the
    quantile of Student's law for the comparison's level. The method rejects if `p_value` is at most 1 − level or,
    without one, if the interval excludes the comparison's null value.

    Parameters
    ----------
    estimate
        Of the comparison's truth.
    se
        Its standard error.
    df
        The degrees of freedom of Student's law. Without them the law is normal.
    lower, upper
        The limits of an interval. One alone makes it one-sided.
    p_value
        Of a test of the null value.

    Examples
    --------
    >>> Estimate(0.4, se=0.1, df=18).df
    18
    """

    estimate: Any
    se: Any = None
    df: Any = None
    lower: Any = None
    upper: Any = None
    p_value: Any = None


# A method writes these rows, with `has_interval` for its own limits alone. `complete` fills in the others.
STATED = (*Estimate._fields, "has_se", "has_interval", "has_p_value")
ROWS = (*STATED, *(name for name in OUTCOMES if name not in STATED))
INVALID = Origin(ERROR)  # of the messages about values that cannot be right
IN_PLACE_OF_NONE = Estimate(math.nan, se=math.nan, df=math.inf, lower=-math.inf, upper=math.inf, p_value=math.nan)
_PLAIN_NUMBERS = frozenset({float, int, np.float64})


def flags_of(estimate: Estimate) -> tuple[bool, bool, bool]:
    has_limits = estimate.lower is not None or estimate.upper is not None
    return estimate.se is not None, has_limits, estimate.p_value is not None


def as_estimate(returned: object) -> Estimate:
    """A number alone is an estimate with nothing else."""
    if isinstance(returned, Estimate):
        return returned
    if isinstance(returned, float | int | np.number | np.ndarray):
        return Estimate(returned)
    found = "nothing" if returned is None else f"a {type(returned).__name__}"
    raise WrongOutcomes(f"a method must return mc.Estimate(estimate, se=...), and this one returned {found}")


def stated_by(returned: object) -> list[float]:
    """The values of the rows in STATED."""
    estimate = as_estimate(returned)
    values = [*IN_PLACE_OF_NONE, *flags_of(estimate)]
    for position, value in enumerate(estimate):
        if value is not None:
            values[position] = value if type(value) in _PLAIN_NUMBERS else _number(Estimate._fields[position], value)
    return values


def _number(name: str, value: object) -> float:
    array = np.asarray(value)
    if array.size != 1 or array.dtype.kind not in "biuf":
        found = f"an array of the shape {array.shape}" if array.size != 1 else f"of the type {type(value).__name__}"
        raise WrongOutcomes(f"`{name}` of mc.Estimate must be one real number, and this is {found}")
    return float(array.item())


def complete(block: np.ndarray, has_raised: np.ndarray, truth: float, terms: Terms, first: int, log: Log) -> None:
    """Fill a method's ROWS from those in STATED. A value that cannot be right fails, with all that rests on it."""
    estimate, se, df, lower, upper, p_value, has_se, has_interval, has_p_value = block[: len(STATED)]
    rows = dict(zip(ROWS, block, strict=True))
    has_failed = has_raised.copy()

    def refuse(is_wrong: np.ndarray, text: str, *spoilt: np.ndarray) -> None:
        if is_wrong.any():
            for row in spoilt:
                row[..., is_wrong] = np.nan
            if (wrong := np.flatnonzero(is_wrong & ~has_failed)).size:
                log.note(INVALID, [text], first + int(wrong[0]), wrong.size)
                has_failed[wrong] = True

    with np.errstate(all="ignore"):
        rows["truth"][:] = truth
        is_lost = has_raised | ~np.isfinite(estimate)
        refuse(is_lost, "the estimate is NaN or infinite", block)
        has_limits = has_interval == 1
        refuse((has_se == 1) & ~((se >= 0) & (se < np.inf)), "the standard error is NaN, infinite or negative", se)
        refuse(~(df > 0), "the degrees of freedom are NaN or not positive", se, df)
        is_interval = (lower <= upper) & (lower < np.inf) & (upper > -np.inf)
        refuse(~is_interval, "a limit is NaN, or the lower is above the upper", lower, upper)
        refuse((has_p_value == 1) & ~((p_value >= 0) & (p_value <= 1)), "the p-value is not between 0 and 1", p_value)
        if not has_limits.all():
            radius = critical_values(terms["level"], df) * se
            np.copyto(lower, estimate - radius, where=~has_limits)
            np.copyto(upper, estimate + radius, where=~has_limits)
        np.maximum(has_interval, has_se, out=has_interval)
        np.maximum(has_interval, has_p_value, out=rows["has_test"])
        rows["error"][:], rows["width"][:] = estimate - truth, upper - lower
        rows["covers"][:] = (lower <= truth) & (truth <= upper)
        rows["rejects"][:] = (terms["null"] < lower) | (upper < terms["null"])
        rows["covers"][np.isnan(lower)] = rows["rejects"][np.isnan(lower)] = np.nan
        if has_p_value.any():
            is_small = np.where(np.isnan(p_value), np.nan, p_value <= size_of_test(terms["level"]))
            np.copyto(rows["rejects"], is_small, where=has_p_value == 1)
    log.failed += int(has_failed.sum())
