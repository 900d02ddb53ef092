"""The three kinds of claim, as they stand in one cell."""

import math
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, TypedDict, Unpack

from mcverify.errors import InputError, brief, unknown

Bracket = tuple[float, float]
Bound = float | Bracket | str
Side = Literal["at_most", "at_least", "equals"]

_SIGNS = {"at_most": "≤", "at_least": "≥", "equals": "="}


class Claim(NamedTuple):
    """Made by `probability`, `mean` or `always`. A plain number is a bracket with equal ends."""

    kind: Literal["probability", "mean", "always"]
    outcome: str
    side: Side
    bound: Bracket | str | None  # None: the outcome is itself the event
    level: Bracket = (1.0, 1.0)
    exact: bool = False
    tolerance: float = 0.0
    finite_variance: bool = True
    given: str | None = None
    statement: str = ""
    follows: str | None = None
    unmet: tuple[str, ...] = ()
    vacuous: str = ""
    fallacy: bool = False

    @property
    def ends(self) -> Bracket:
        """The strict and the lenient end of a numerical bound."""
        if self.bound is None:
            return 1.0, 1.0
        if isinstance(self.bound, str):
            return 0.0, 0.0
        return (self.bound[1], self.bound[0]) if self.side == "at_least" else self.bound

    @property
    def outcomes(self) -> list[str]:
        return [name for name in (self.outcome, self.bound, self.given) if isinstance(name, str)]

    def symbols(self) -> str:
        """The claim as a formula, with this cell's numbers."""
        sign, given = _SIGNS[self.side], f" | {self.given}" if self.given else ""
        bound = "" if self.bound is None else self.bound if isinstance(self.bound, str) else _text(self.bound)
        if self.kind == "mean":
            return f"E[{self.outcome}{given}] {sign} " + (f"E[{bound}]" if isinstance(self.bound, str) else bound)
        event = f"{self.outcome} {sign} {bound}" if bound else self.outcome
        if self.kind == "always":
            return f"always {event}{given}"
        return f"P({event}{given}) {'=' if self.exact else '≥'} {_text(self.level)}"

    @classmethod
    def from_json(cls, fields: list[Any]) -> "Claim":
        return cls._make(tuple(field) if isinstance(field, list) else field for field in fields)


class Context(TypedDict, total=False):
    """What any claim may also carry."""

    given: str | None  # the outcome that is the premise: only replicates where it is not 0 count
    statement: str  # in words; by default the docstring of the function that makes the claim
    follows: str | None  # the claim that is the step before this one in the proof
    assumes: Mapping[str, bool]  # each assumption, and whether this cell meets it
    vacuous: str  # why the bound says nothing in this cell, if it does not
    fallacy: bool  # known to be false in general


def probability(
    outcome: str,
    *,
    at_most: Bound | None = None,
    at_least: Bound | None = None,
    level: float | Bracket,
    exact: bool = False,
    **context: Unpack[Context],
) -> Claim:
    """The outcome is within the bound with probability at least `level`, or exactly that.

    A bound is a number, another outcome's name, or a (low, high) bracket on a number that is not known
    exactly. With no bound, the outcome is itself the event.
    """
    levels = _bracket("level", level)
    if levels[0] > 1.0 + 1e-12:
        raise InputError(f"level = {levels[0]:g} is above 1: give a probability, such as 0.95")
    side, bound = _one_bound(at_most, at_least, None)
    capped = (min(levels[0], 1.0), min(levels[1], 1.0))
    return Claim("probability", outcome, side, bound, capped, bool(exact), **_fields(context))


def mean(
    outcome: str,
    *,
    at_most: Bound | None = None,
    at_least: Bound | None = None,
    equals: Bound | None = None,
    finite_variance: bool = True,
    **context: Unpack[Context],
) -> Claim:
    """The outcome's mean is within the bound. Without a finite variance it stays `undecided`."""
    side, bound = _one_bound(at_most, at_least, equals)
    if bound is None:
        raise InputError("a claim about a mean needs one of at_most, at_least and equals")
    exact, finite = side == "equals", bool(finite_variance)
    return Claim("mean", outcome, side, bound, exact=exact, finite_variance=finite, **_fields(context))


def always(
    outcome: str,
    *,
    at_most: Bound | None = None,
    at_least: Bound | None = None,
    tolerance: float = 0.0,
    **context: Unpack[Context],
) -> Claim:
    """The outcome is within the bound in every replicate, give or take an absolute `tolerance`."""
    if not 0.0 <= tolerance < math.inf:
        raise InputError(f"tolerance = {tolerance} must be finite and at least 0")
    side, bound = _one_bound(at_most, at_least, None)
    return Claim("always", outcome, side, bound, tolerance=float(tolerance), **_fields(context))


def _one_bound(
    at_most: Bound | None, at_least: Bound | None, equals: Bound | None
) -> tuple[Side, Bracket | str | None]:
    sides: dict[Side, Bound | None] = {"at_most": at_most, "at_least": at_least, "equals": equals}
    given = [(side, bound) for side, bound in sides.items() if bound is not None]
    if len(given) > 1:
        raise InputError(f"give one bound, not both {given[0][0]} and {given[1][0]}")
    if not given:
        return "at_least", None
    side, bound = given[0]
    return side, bound if isinstance(bound, str) else _bracket(side, bound)


def _bracket(name: str, value: float | Bracket) -> Bracket:
    try:
        low, high = value if isinstance(value, tuple | list) else (value, value)
        low, high = float(low), float(high)
    except (TypeError, ValueError):
        raise InputError(f"{name} = {brief(value)} must be a number or a (low, high) pair") from None
    if low > high:
        raise InputError(f"{name} = {value} must have its low end first")
    return low, high


def _fields(context: Context) -> dict[str, Any]:
    for name in context.keys() - Context.__annotations__.keys():
        raise unknown("argument", name, [*Context.__annotations__, *_SIGNS, "level", "exact"])
    fields: dict[str, Any] = dict(context)
    fields["unmet"] = tuple(name for name, met in fields.pop("assumes", {}).items() if not met)
    fields["fallacy"] = bool(fields.get("fallacy"))
    return fields


def _text(bracket: Bracket) -> str:
    low, high = bracket
    return f"[{low:.6g}, {high:.6g}]" if low < high else f"{low:.6g}"
