"""Whether a claim can be certified over a box, and the numbers that its declarations have in a cell."""

import itertools
import math
import typing
from collections.abc import Iterator
from numbers import Real
from typing import Any

from mcverify.errors import InputError, brief, unknown
from mcverify.evidence.ranges.bounds import Law
from mcverify.evidence.records import Record
from mcverify.model.claims import Claim
from mcverify.model.declarations import Declaration, NormalMean
from mcverify.model.formulas import Formula, UndefinedError
from mcverify.model.parameters import Parameters
from mcverify.study.plan import Plan, describe
from mcverify.study.ranges import Box, Coordinate

_INSTEAD = "search can still look for a counterexample"


def require_certifiable(name: str, record: Record, plan: Plan, box: Box) -> None:
    claim = record.claims[name]
    if record.methods:
        raise InputError(
            f"certify takes an experiment, not a comparison: write one method as an experiment; {_INSTEAD}"
        )
    if claim.kind != "probability":
        raise InputError(
            f"certify takes claims about a probability, and {name} is of the kind {claim.kind}; {_INSTEAD}"
        )
    if claim.given is not None:
        raise InputError(f"certify takes claims with no premise, and {name} is given {claim.given}; {_INSTEAD}")
    if read := set(box.names) & _names_read(name, plan):
        raise _reads_the_range(name, min(read))
    if claim.estimated:
        raise InputError(f"the bound or the level of {name} is itself an estimate, so no certificate is possible")
    for _, check in record.checks:
        judgement = check.judge(record, plan.study.delta)
        if judgement.verdict in ("inapplicable", "vacuous"):
            raise InputError(f"{name} is {judgement.verdict}, so there is nothing to certify: {judgement.note}")


def require_the_same_claim(name: str, record: Record, reference: Record, box: Box) -> None:
    """A claim may reach a parameter in ways that its arguments do not show."""
    if _substance(record.claims[name]) != _substance(reference.claims[name]) or record.lengths != reference.lengths:
        raise _reads_the_range(name, " or ".join(box.names))
    for other, value in reference.parameters.items():
        if other not in box.names and record.parameters[other] != value:
            place = describe({name: record.parameters[name] for name in box.names})
            raise InputError(
                f"{other} changes within the range (it is {brief(record.parameters[other])} at {place}), and certify "
                "needs the other parameters to stay fixed: compute it inside the function"
            )


def _substance(claim: Claim) -> str:
    return repr(claim._replace(statement="", label=""))  # as text, since a curve's bound is NaN


def _reads_the_range(claim: str, parameter: str) -> InputError:
    return InputError(
        f"the bound or the level of {claim} reads {parameter}, and certify needs both to be the same over the whole "
        f"range. Return the distance past the bound as an outcome, and declare its slope; {_INSTEAD}"
    )


def _names_read(claim: str, plan: Plan) -> set[str]:
    """By the claim, or by the constants that it reads."""
    rule = plan.bounds[claim] if claim in plan.bounds else plan.experiment.claims[claim]
    names, pending = set(), list(rule.arguments)
    while pending:
        if (name := pending.pop()) not in names:
            names.add(name)
            pending += plan.experiment.constants[name].arguments if name in plan.experiment.constants else ()
    return names


def _marks(annotation: Any) -> Iterator[Any]:
    yield annotation
    for argument in typing.get_args(annotation):
        yield from _marks(argument)


def declaration_of(name: str, plan: Plan) -> Declaration:
    spec = plan.model.model_fields[name]
    found = [mark for mark in (*spec.metadata, *_marks(spec.annotation)) if isinstance(mark, Declaration)]
    if len(found) != 1:
        raise InputError(
            f"certify must be told, once, how {name} enters the experiment: declare it as "
            f'Annotated[float, mc.NormalMean(draws="n", sd=1.0)] or Annotated[float, mc.BernoulliRate(draws="n")]; '
            f"{_INSTEAD}"
        )
    return found[0]


class Declared:
    """The declarations of the box's parameters, for one claim and one setting of the other parameters."""

    def __init__(self, plan: Plan, box: Box, record: Record, parameters: Parameters, is_tested: bool) -> None:
        self._plan, self._box, self._parameters = plan, box, parameters
        ((self._claim_name, self._claim),) = record.claims.items()
        self._known = {**record.constants, **vars(parameters)}
        self._operands = {operand: record.outcomes_in(operand) for operand in self._claim.operands}
        self.outcomes = list(dict.fromkeys(itertools.chain(*self._operands.values())))
        # A flag has no slope. Where the function is tested, that is tested too, whatever its other outcomes have.
        self._has_no_slope = is_tested and self._claim.bound is None
        self.slopes: dict[str, dict[str, float]] = {}  # for each parameter, that of each outcome
        self.laws = [
            self._law(name, [column for column, coordinate in enumerate(box.free) if coordinate.name == name])
            for name in dict.fromkeys(coordinate.name for coordinate in box.free)
        ]

    def _number(self, name: str, key: str, term: Any, least: float, most: float = math.inf) -> float:
        place = f"the declaration of {name}: {key}"
        if isinstance(term, str):
            formula = Formula(term, place)
            formula.require_names(set(self._known))
            if varying := formula.names & set(self._box.names):
                raise InputError(f"{formula.place} reads {min(varying)}, which varies: give its value at the worst")
            try:
                term = formula.evaluate(self._known)
            except UndefinedError as error:
                raise InputError(str(error)) from None
        if not isinstance(term, Real) or not least <= float(term) <= most:
            raise InputError(f"{place} = {brief(term)} must be a number from {least:g} to {most:g}")
        return float(term)

    def _law(self, name: str, columns: list[int]) -> Law:
        declared, first = declaration_of(name, self._plan), self._box.free[columns[0]]
        own = [coordinate for coordinate in self._box.coordinates if coordinate.name == name]
        _require_an_interval(own, is_rate=not isinstance(declared, NormalMean))
        term = declared.draws(self._parameters, self.outcomes) if callable(declared.draws) else declared.draws
        draws, slope = self._number(name, "draws", term, 1e-300, 1e15), self._slope(name, declared)
        size = len(own) if declared.size is None else int(self._number(name, "size", declared.size, len(own), 1e15))
        if not isinstance(declared, NormalMean):
            return Law(name, columns, False, math.ceil(draws * (size if len(own) == 1 else 1) * (1 - 1e-14)), slope)
        sd = self._number(name, "sd", declared.sd, 1e-100, 1e100)
        correlation = self._number(name, "correlation", declared.correlation, 0, 1 - 1e-12)
        if first.position is None:  # every position moves together
            return Law(name, columns, True, draws * size / (1 + (size - 1) * correlation), slope, sd)
        return Law(name, columns, True, draws, slope, sd, correlation, size)

    def _slope(self, name: str, declared: Declaration) -> float:
        """That of the outcome and that of its bound, together."""
        given = declared.slope
        terms = dict(given) if isinstance(given, typing.Mapping) else dict.fromkeys(self.outcomes, given)
        if strange := terms.keys() - self._plan.experiment.outcomes.keys():
            error = unknown("outcome", min(strange), self._plan.experiment.outcomes)
            raise InputError(f"the declaration of {name}: slope has an {error}")
        slopes = self.slopes[name] = {
            outcome: 0.0 if self._has_no_slope else self._number(name, "slope", terms.get(outcome, 0.0), 0)
            for outcome in self.outcomes
        }
        for operand, outcomes in self._operands.items():
            steepest = max(outcomes, key=slopes.__getitem__)
            if slopes[steepest] == math.inf or (slopes[steepest] and self._claim.bound is None):
                raise InputError(
                    f"{steepest} reads {name} and has no slope, so {self._claim_name} cannot be certified; {_INSTEAD}"
                )
            if slopes[steepest] and operand != steepest:
                raise InputError(
                    f"{steepest} has a slope in {name}, but that of the formula {operand} is not known: "
                    "return the formula's value as an outcome, and declare its slope"
                )
        return sum(slopes.get(operand, 0.0) for operand in self._claim.operands)


def _require_an_interval(coordinates: list[Coordinate], is_rate: bool) -> None:
    for coordinate in coordinates:
        if coordinate.is_whole or coordinate.is_weight:
            raise InputError(
                f"certify takes ranges of real numbers, and {coordinate.name} is not one: "
                "give whole numbers in a grid, and search the weights of a law"
            )
        if is_rate and not 0 <= coordinate.low <= coordinate.high <= 1:
            raise InputError(f"{coordinate.name} is declared as a rate, so its range must lie between 0 and 1")
