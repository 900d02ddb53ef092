"""The claims that a study file states, each in a [bounds.NAME] table."""

import math
from collections.abc import Callable, Collection, Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from mcverify.errors import InputError, unknown
from mcverify.model import claims
from mcverify.model.formulas import Formula, UndefinedError

_SIDES = ("at_most", "at_least", "equals")
_POSITION = "index"  # in a bound on an array


class Bound(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    outcome: str
    at_most: float | str | list[float] | None = None
    at_least: float | str | list[float] | None = None
    equals: float | str | list[float] | None = None
    level: float | str | None = None
    failure: float | str | None = None
    exact: bool = False
    always: bool = False
    tolerance: float = 0.0
    variance: bool = False
    divided_by: str | None = None
    sd_at_most: float | str | None = None
    given: str | None = None
    follows: str | None = None
    statement: str = ""
    label: str = ""
    fallacy: bool = False

    @property
    def is_probability(self) -> bool:
        return self.level is not None or self.failure is not None

    @model_validator(mode="after")
    def _one_kind(self) -> "Bound":
        kinds = [key for key in ("level", "failure", "divided_by") if getattr(self, key) is not None]
        kinds += [key for key in ("always", "variance") if getattr(self, key)]
        if len(kinds) > 1:
            raise ValueError(f"give `{kinds[0]}` or `{kinds[1]}`, not both")
        if self.equals is not None and (self.always or self.is_probability):
            raise ValueError("`equals` is for a mean; for an exact probability, give `level` and exact = true")
        if self.sd_at_most is not None and (self.always or self.is_probability):
            raise ValueError("`sd_at_most` is for a mean, a variance or a ratio")
        if self.exact and not self.is_probability:
            raise ValueError("`exact` needs a `level`; for an exact mean, give `equals`")
        if self.tolerance and not self.always:
            raise ValueError("`tolerance` needs always = true")
        return self

    def in_words(self) -> str:
        sides = [(side, value) for side in _SIDES if (value := getattr(self, side)) is not None]
        words = {"at_most": "is at most", "at_least": "is at least", "equals": "equals"}
        limit = " ".join(f"{words[side]} {value}" for side, value in sides) or "is true"
        if self.is_probability:
            level = self.level if self.failure is None else f"1 − ({self.failure})"
            return f"With probability {'exactly' if self.exact else 'at least'} {level}, {self.outcome} {limit}."
        if self.always:
            return f"In every replicate, {self.outcome} {limit}."
        if self.divided_by is not None:
            return f"The mean of {self.outcome} over the mean of {self.divided_by} {limit}."
        return f"The {'variance' if self.variance else 'mean'} of {self.outcome} {limit}."


class FormulaClaim:
    """Makes a bound's claim in each cell."""

    def __init__(self, name: str, bound: Bound, outcomes: Collection[str]) -> None:
        self.bound, self.outcomes = bound, set(outcomes)
        self.statement = bound.statement or bound.in_words()
        self.terms = bound.model_dump(include={*_SIDES, "level", "failure", "sd_at_most"}, exclude_none=True)
        self.formulas = {
            key: Formula(text, f"[bounds.{name}] {key}")
            for key, text in self.terms.items()
            if isinstance(text, str) and not (key in _SIDES and text in outcomes)
        }
        operands = bound.model_dump(include={"outcome", "divided_by", "given"}, exclude_none=True)
        self.operands = [
            Formula(text, f"[bounds.{name}] {key}") for key, text in operands.items() if text not in outcomes
        ]
        self.arguments = set().union(*(formula.names for formula in (*self.formulas.values(), *self.operands)))
        self.is_defined_somewhere = False
        self.last_failure = ""

    def require_names(self, known: set[str]) -> None:
        for key, formula in self.formulas.items():
            formula.require_names(known | self.outcomes | {_POSITION} if key in _SIDES else known)
        for formula in self.operands:
            if formula.text in formula.names:
                raise unknown("outcome", formula.text, sorted(self.outcomes))
            formula.require_names(known | self.outcomes)

    def __call__(self, value_of: Callable[[str], Any], known: set[str], lengths: Mapping[str, int]) -> claims.Claim:
        terms, bound = dict(self.terms), self.bound
        context = bound.model_dump(include={"given", "follows", "fallacy", "label"})
        context["statement"] = self.statement
        for key, formula in self.formulas.items():
            if (formula.names - known) & self.outcomes:
                continue  # it stays text, and is computed in each replicate
            values = {name: value_of(name) for name in formula.names & known}
            try:
                if _POSITION in formula.names - known:
                    terms[key] = self._curve(formula, values, lengths)
                else:
                    terms[key] = formula.evaluate(values)
            except UndefinedError as error:
                terms[key] = math.inf if key == "sd_at_most" else math.nan
                context["vacuous"] = self.last_failure = str(error)
        self.is_defined_somewhere |= "vacuous" not in context
        if bound.always:
            return claims.always(bound.outcome, **terms, tolerance=bound.tolerance, **context)
        if bound.is_probability:
            return claims.probability(bound.outcome, **terms, exact=bound.exact, **context)
        if bound.divided_by is not None:
            return claims.ratio(bound.outcome, bound.divided_by, **terms, **context)
        return (claims.variance if bound.variance else claims.mean)(bound.outcome, **terms, **context)

    def _curve(self, formula: Formula, values: dict[str, Any], lengths: Mapping[str, int]) -> list[float]:
        arrays = [name for name in (self.bound.outcome, *sorted(self.arguments)) if name in lengths]
        if not arrays:
            raise InputError(f"{formula.place}: {_POSITION} is a position in an array, and this outcome is a number")
        curve = []
        for position in range(lengths[arrays[0]]):
            try:
                curve.append(formula.evaluate(values | {_POSITION: position}))
            except UndefinedError:
                curve.append(math.nan)  # that row alone is vacuous
        return curve
