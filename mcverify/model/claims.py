"""Claims, as data: what is said about the outcomes of one cell."""

import itertools
import math
import operator
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypedDict, Unpack

import numpy as np

from mcverify.errors import InputError, brief, unknown
from mcverify.model.layout import Method

Bracket = tuple[float, float]
Bound = float | Sequence[float] | np.ndarray | str
Side = Literal["at_most", "at_least", "equals"]
Kind = Literal["probability", "always", "mean", "variance", "ratio"]
Estimator = Literal["splitting", "union"]


class Claim(NamedTuple):
    """Made by `probability`, `always`, `mean`, `variance` or `ratio`. A plain number is a bracket with equal ends."""

    kind: Kind
    outcome: str  # a name, or a formula of outcomes
    side: Side
    bound: Bracket | str | None  # None: the outcome is itself the event
    level: Bracket = (1.0, 1.0)
    failure: Bracket = (0.0, 0.0)  # 1 − level, free of the rounding near 1
    exact: bool = False
    tolerance: float = 0.0
    finite_variance: bool = True
    sd_at_most: float = math.inf
    bottom: str | None = None  # of a ratio
    given: str | None = None
    statement: str = ""
    label: str = ""
    follows: str | None = None
    unmet: tuple[str, ...] = ()
    vacuous: str = ""
    fallacy: bool = False
    estimated: bool = False
    is_retired: bool = False  # it has left the code or the study, and a stored run keeps it as it last stood
    curve: tuple[float, ...] | None = None  # the bound at each position of an array
    position: int | None = None
    method: Method | None = None
    is_rare: bool = False  # whether its study is in rare mode
    estimator: Estimator | None = None  # that rare mode has for it
    promised_by: str = ""  # a parameter that gives the same claim at these other depths, for the figure of its tail
    promised_bounds: tuple[float, ...] = ()
    promised_failures: tuple[float, ...] = ()

    @property
    def ends(self) -> Bracket:
        """The strict and the lenient end of a numerical bound."""
        if self.bound is None:
            return 1.0, 1.0
        if isinstance(self.bound, str):
            return 0.0, 0.0
        return (self.bound[1], self.bound[0]) if self.side == "at_least" else self.bound

    @property
    def other(self) -> str | None:
        """The outcome that is the bound, if one is."""
        return self.bound if isinstance(self.bound, str) else None

    @property
    def operands(self) -> list[str]:
        """Each outcome, or formula of outcomes, that the claim reads."""
        return [name for name in (self.outcome, self.bottom, self.other, self.given) if name is not None]

    def at(self, position: int | None, method: Method | None) -> "Claim":
        """The claim about one position of an array, and one method."""
        if position is None and method is None:
            return self
        bound = self.bound if self.curve is None or position is None else (self.curve[position],) * 2
        return self._replace(bound=bound, curve=None, position=position, method=method)

    def to_json(self) -> dict[str, Any]:
        """The fields that differ from their defaults."""
        return dict(itertools.compress(zip(self._fields, self, strict=True), map(operator.ne, self, _USUAL)))

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Claim":
        values: dict[str, Any] = {name: tuple(v) if isinstance(v, list) else v for name, v in fields.items()}
        return cls(**values)


_USUAL = [Claim._field_defaults.get(name, ...) for name in Claim._fields]


class Context(TypedDict, total=False):
    """What any claim may also carry."""

    given: str | None  # the outcome that is the premise: only replicates where it is not 0 count
    statement: str  # in words; by default the docstring of the function that makes the claim
    label: str  # for figures and LaTeX; it may hold mathematics between dollar signs
    follows: str | None  # the claim that is the step before this one in the proof
    assumes: Mapping[str, bool]  # each assumption, and whether this cell meets it
    vacuous: str  # why the bound says nothing in this cell, if it does not
    fallacy: bool  # known to be false in general
    estimated: bool  # the bound or the level comes from another simulation, so no verdict is guaranteed


def probability(
    outcome: str,
    *,
    at_most: Bound | None = None,
    at_least: Bound | None = None,
    level: float | Bracket | None = None,
    failure: float | Bracket | None = None,
    exact: bool = False,
    **context: Unpack[Context],
) -> Claim:
    """Claim that P(outcome is within the bound) ≥ level.

    Parameters
    ----------
    outcome
        An outcome's name, or a formula of outcomes. With no bound it must be true or false, and is itself the event.
    at_most, at_least
        A number, another outcome's name, a (low, high) bracket on a number that is not known exactly, or an array
        with a bound for each position of an outcome that is an array.
    level, failure
        The least probability of the event, or the greatest probability that it fails. Give one of them. `failure`
        keeps its digits where 1 − failure would round to 1.
    exact
        Claim that the probability equals the level.

    Returns
    -------
    Claim

    Examples
    --------
    >>> probability("error", at_most=0.1, failure=0.05).level
    (0.95, 0.95)
    """
    if (level is None) == (failure is None):
        raise InputError("a claim about a probability needs either level or failure, which is 1 − level")
    if failure is None:
        low, high = _bracket("level", level)
        if low > 1.0 + 1e-12:
            raise InputError(f"level = {low:g} is above 1: give a probability, such as 0.95")
        levels = (min(low, 1.0), min(high, 1.0))
        failures = (1.0 - levels[1], 1.0 - levels[0])
    else:
        failures = _bracket("failure", failure)
        if failures[0] < 0:
            raise InputError(f"failure = {failures[0]:g} is below 0: give a probability, such as 0.05")
        levels = (1.0 - failures[1], 1.0 - failures[0])
    fields = _bound_fields(at_most, at_least, None) | _context_fields(context)
    return Claim("probability", outcome, level=levels, failure=failures, exact=bool(exact), **fields)


def always(
    outcome: str,
    *,
    at_most: Bound | None = None,
    at_least: Bound | None = None,
    tolerance: float = 0.0,
    **context: Unpack[Context],
) -> Claim:
    """Claim that the outcome is within the bound in every replicate.

    Parameters
    ----------
    outcome, at_most, at_least
        As for `probability`.
    tolerance
        How far past the bound a value may be, in the outcome's own units.

    Returns
    -------
    Claim

    Examples
    --------
    >>> always("excess", at_most="twice_deviation").other
    'twice_deviation'
    """
    if not 0.0 <= tolerance < math.inf:
        raise InputError(f"tolerance = {tolerance} must be finite and at least 0")
    fields = _bound_fields(at_most, at_least, None) | _context_fields(context)
    return Claim("always", outcome, tolerance=float(tolerance), **fields)


def mean(
    outcome: str,
    *,
    at_most: Bound | None = None,
    at_least: Bound | None = None,
    equals: Bound | None = None,
    sd_at_most: float = math.inf,
    finite_variance: bool = True,
    **context: Unpack[Context],
) -> Claim:
    """Claim that E[outcome] is at most, at least, or equal to a bound.

    Parameters
    ----------
    outcome, at_most, at_least, equals
        As for `probability`. A bound that names an outcome stands for that outcome's mean.
    sd_at_most
        A known limit on the outcome's standard deviation, which makes the interval valid in finite samples. Against
        another outcome, it limits the standard deviation of their difference.
    finite_variance
        False rules out an asymptotic interval.

    Returns
    -------
    Claim

    Examples
    --------
    >>> mean("estimate", equals=0.0, sd_at_most=1.0).exact
    True
    """
    fields = _bound_fields(at_most, at_least, equals) | _context_fields(context)
    if fields["bound"] is None:
        raise InputError("a claim about a mean, a variance or a ratio needs one of at_most, at_least and equals")
    largest_sd = _bracket("sd_at_most", sd_at_most)[1]
    if not largest_sd > 0:
        raise InputError(f"sd_at_most = {largest_sd:g} must be above 0")
    exact = fields["side"] == "equals"
    return Claim("mean", outcome, exact=exact, sd_at_most=largest_sd, finite_variance=bool(finite_variance), **fields)


class MeanKeywords(Context, total=False):
    at_most: Bound | None
    at_least: Bound | None
    equals: Bound | None
    sd_at_most: float
    finite_variance: bool


def variance(outcome: str, **keywords: Unpack[MeanKeywords]) -> Claim:
    """Claim that Var[outcome] is at most, at least, or equal to a bound.

    Parameters
    ----------
    outcome, **keywords
        As for `mean`. A bound that names an outcome stands for that outcome's mean.

    Returns
    -------
    Claim

    Examples
    --------
    >>> variance("estimate", at_most=0.25).kind
    'variance'
    """
    return mean(outcome, **keywords)._replace(kind="variance")


def ratio(top: str, bottom: str, **keywords: Unpack[MeanKeywords]) -> Claim:
    """Claim that E[top] / E[bottom] is at most, at least, or equal to a number.

    Parameters
    ----------
    top, bottom
        Outcomes' names, or formulas of outcomes.
    **keywords
        As for `mean`. `sd_at_most` limits the standard deviation of each of the two.

    Returns
    -------
    Claim

    Examples
    --------
    >>> ratio("false_discoveries", "discoveries", at_most=0.1).bottom
    'discoveries'
    """
    claim = mean(top, **keywords)
    if claim.other is not None:
        raise InputError(f"the bound on a ratio must be a number, not the outcome {brief(claim.other)}")
    return claim._replace(kind="ratio", bottom=bottom)


def _bound_fields(at_most: Bound | None, at_least: Bound | None, equals: Bound | None) -> dict[str, Any]:
    sides = {"at_most": at_most, "at_least": at_least, "equals": equals}
    given = [(side, bound) for side, bound in sides.items() if bound is not None]
    if len(given) > 1:
        raise InputError(f"give one bound, not both {given[0][0]} and {given[1][0]}")
    if not given:
        return {"side": "at_least", "bound": None}
    side, bound = given[0]
    if isinstance(bound, str):
        return {"side": side, "bound": bound}
    if isinstance(bound, float | int) or not hasattr(bound, "__len__") or getattr(bound, "ndim", 1) == 0:
        return {"side": side, "bound": _bracket(side, bound)}
    # Whether two numbers are a bracket or a curve depends on the outcome, which only the cell knows.
    try:
        curve = tuple(map(float, bound))
    except (TypeError, ValueError):
        raise InputError(f"{side} = {brief(bound)} must be a number, a (low, high) pair or a 1-D array") from None
    return {"side": side, "bound": curve if len(curve) == 2 else (math.nan, math.nan), "curve": curve}


def _bracket(name: str, value: Any) -> Bracket:
    try:
        low, high = value if isinstance(value, tuple | list) else (value, value)
        low, high = float(low), float(high)
    except (TypeError, ValueError):
        raise InputError(f"{name} = {brief(value)} must be a number or a (low, high) pair") from None
    if low > high:
        raise InputError(f"{name} = {value} must have its low end first")
    return low, high


def _context_fields(context: Context) -> dict[str, Any]:
    if strange := context.keys() - Context.__annotations__.keys():
        raise unknown("argument", min(strange), [*MeanKeywords.__annotations__, "level", "failure", "exact"])
    fields: dict[str, Any] = dict(context)
    fields["unmet"] = tuple(name for name, is_met in fields.pop("assumes", {}).items() if not is_met)
    fields["fallacy"], fields["estimated"] = bool(fields.get("fallacy")), bool(fields.get("estimated"))
    return fields
