"""What a cell gives each function of a comparison, and the true value in that cell."""

import inspect
import math
import numbers
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from mcverify.errors import InputError, brief
from mcverify.model.formulas import Formula, UndefinedError
from mcverify.model.functions.arguments import Preparation, Signature, arguments_from
from mcverify.model.parameters import Number, plain

_EMPTY = inspect.Parameter.empty


def _can_be_set(argument: inspect.Parameter) -> bool:
    """A default such as a function or a model is the method's own affair."""
    default = plain(argument.default)
    items = default if isinstance(default, list) and default else [default]
    return default is _EMPTY or isinstance(default, str | None) or all(isinstance(item, int | float) for item in items)


def parameters_of_methods(signatures: Iterable[Signature], taken: set[str]) -> dict[str, inspect.Parameter]:
    """The arguments that the data do not have."""
    by_name: dict[str, list[inspect.Parameter]] = {}
    for signature in signatures:
        for name, argument in signature.items():
            if name not in taken and _can_be_set(argument):
                by_name.setdefault(name, []).append(argument)
    return {name: _joined(arguments) for name, arguments in by_name.items()}


def _joined(arguments: list[inspect.Parameter]) -> inspect.Parameter:
    defaults = [plain(argument.default) for argument in arguments if argument.default is not _EMPTY]
    kind: Any = next((argument.annotation for argument in arguments if argument.annotation is not _EMPTY), _EMPTY)
    if all(default == defaults[0] for default in defaults):
        return arguments[0].replace(default=next(iter(defaults), _EMPTY), annotation=kind)
    if kind is _EMPTY:
        kinds = {type(default) for default in defaults if default is not None}
        kind = kinds.pop() if len(kinds) == 1 else Number
    return arguments[0].replace(default=None, annotation=kind)


def truth_formula(truth: object) -> Formula:
    if isinstance(truth, str):
        return Formula(truth, "truth")
    if isinstance(truth, numbers.Real) and math.isfinite(truth):
        return Formula(repr(float(truth)), "truth")
    raise InputError(
        f"truth = {brief(truth)} must be a finite number, a parameter's name or a formula, as in "
        '@mc.comparison(truth="effect"). To compute it in Python, name a value that `prepare` returns'
    )


class Truth(NamedTuple):
    """A formula of the data's parameters, and of what `prepare` returns."""

    text: str
    parameters: list[str]
    preparations: Sequence[Preparation]

    def of(self, parameters: Any) -> float:
        values = arguments_from(parameters, self.parameters)
        for preparation in self.preparations:
            values |= preparation.values(parameters)
        formula = Formula(self.text, "truth")
        formula.require_names(set(values))
        used = ", ".join(f"{name} = {brief(plain(values[name]))}" for name in sorted(formula.names & values.keys()))
        place = f", where {used}" if used else ""
        try:
            value = formula.evaluate(values)
        except UndefinedError as error:
            raise InputError(f"{error}{place}") from None
        if math.isinf(value):
            raise InputError(f"{formula.place} is infinite{place}")
        return value
