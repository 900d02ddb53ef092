"""Reads an experiment's parameters and outcomes from its function."""

import dataclasses
import dis
import inspect
import types
import typing
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pydantic

from mcverify.errors import InputError
from mcverify.model.compiling.references import Function, is_jitted, is_named_tuple, reached, references
from mcverify.model.experiment import Outcome
from mcverify.model.parameters import NoDraws, Parameters, arguments_of, field_for

_RESERVED = ("seed", "parameters")
_ARRAYS = (np.ndarray, list, Sequence)
_EMPTY = inspect.Parameter.empty


def named_arguments(function: Function, skipped: int = 0) -> dict[str, inspect.Parameter]:
    """After the first `skipped`."""
    arguments = list(arguments_of(function).values())
    kinds = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
    if len(arguments) < skipped or any(argument.kind not in kinds for argument in arguments[skipped:]):
        wanted = "rng and then named parameters, as in f(rng, n=100)" if skipped else "named parameters, as in f(n=100)"
        raise InputError(f"{function.__name__} must take {wanted}")
    return {argument.name: argument for argument in arguments[skipped:]}


def unread_arguments(function: Function) -> set[str]:
    """Those that the body never mentions. They are there for claims."""
    code = function.__code__
    if hasattr(function, "__wrapped__") or {"locals", "vars", "eval", "exec"} & set(code.co_names):
        return set()
    steps = [step.argval for step in dis.get_instructions(code) if "FAST" in step.opname]
    read = {name for names in steps for name in (names if isinstance(names, tuple) else [names])}
    return set(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]) - read - set(code.co_cellvars)


def _texts(constants: tuple[object, ...]) -> Iterator[str]:
    for item in constants:
        if isinstance(item, str):
            yield item
        elif isinstance(item, tuple | types.CodeType):
            yield from _texts(item if isinstance(item, tuple) else item.co_consts)


def spelled_in(prepare: Function) -> set[str]:
    """The strings in its code, among which are the keys that it returns."""
    functions = [item for item in reached([prepare], prepare.__module__ or "__main__") if not is_jitted(item)]
    return {text for function in functions for text in _texts(function.__code__.co_consts)}


def prepared_names(prepare: Function, arguments: Mapping[str, inspect.Parameter]) -> set[str]:
    """The arguments that `prepare` fills, which must be known before it runs: those that its code spells out."""
    others = arguments.keys() - named_arguments(prepare).keys()
    return others & spelled_in(prepare) or {name for name in others if arguments[name].default is _EMPTY}


def merged(
    ours: Mapping[str, inspect.Parameter], theirs: Mapping[str, inspect.Parameter], owner: str
) -> dict[str, Any]:
    """The arguments of two functions. A type or a default may be given in either."""
    found = dict(ours)
    for name, argument in theirs.items():
        first = found.get(name, argument)
        has_two = first.default is not _EMPTY and argument.default is not _EMPTY
        if has_two and not np.array_equal(first.default, argument.default):
            raise InputError(f"{owner} gives {name!r} two defaults: give it one")
        found[name] = first.replace(
            default=argument.default if first.default is _EMPTY else first.default,
            annotation=argument.annotation if first.annotation is _EMPTY else first.annotation,
        )
    return found


def parameters_of(function: Function, prepare: Function | None) -> tuple[dict[str, inspect.Parameter], set[str]]:
    """Those of a function that takes `rng` first, and of its preparation; and then the ones that neither reads."""
    arguments, unread = named_arguments(function, 1), unread_arguments(function)
    if prepare is None:
        return arguments, unread
    inputs, prepared = named_arguments(prepare), prepared_names(prepare, arguments)
    own = {name: argument for name, argument in arguments.items() if name not in prepared}
    return merged(own, inputs, function.__name__), unread - inputs.keys()


def parameters_model(owner: str, arguments: Mapping[str, inspect.Parameter], unread: set[str]) -> type[Parameters]:
    for name in _RESERVED:
        if name in arguments:
            raise InputError(f"a parameter cannot be called {name!r}, which is a key of the study: rename it")
    fields: dict[str, Any] = {
        name: field_for(argument, NoDraws) if name in unread else field_for(argument)
        for name, argument in arguments.items()
    }
    if "header" in fields:  # a table's reader needs it first
        fields = {"header": fields["header"]} | fields
    try:
        return pydantic.create_model("Parameters", __base__=Parameters, **fields)
    except (NameError, TypeError) as error:
        raise InputError(f"the parameters of {owner} cannot be used: {error}") from None


def _returned_type(function: Function) -> Any:
    """The return annotation or, without one, the only named tuple that the function mentions."""
    annotation = inspect.signature(function).return_annotation
    inner = inspect.unwrap(function)
    if isinstance(annotation, str):
        try:
            annotation = eval(annotation, inner.__globals__, dict(inspect.getclosurevars(inner).nonlocals))
        except (NameError, AttributeError):
            annotation = _EMPTY
    if annotation is not _EMPTY and annotation is not Any:
        return annotation
    mentioned = {reference.values[-1] for reference in references(inner) if is_named_tuple(reference.values[-1])}
    if len(mentioned) > 1:
        raise InputError(
            f"{function.__name__} must say what it returns: write def {function.__name__}(rng, ...) -> ThatClass"
        )
    return mentioned.pop() if mentioned else _EMPTY


def outcomes_of(function: Function) -> tuple[dict[str, Outcome], dict[str, bool | None]]:
    """Each outcome, and whether it is an array: None if its type is not given."""
    kind = _returned_type(function)
    hints = {"value": kind}
    if is_named_tuple(kind):
        declared = typing.get_type_hints(kind, function.__globals__, include_extras=True)
        hints = {name: declared.get(name, _EMPTY) for name in kind._fields}
    elif (typing.get_origin(kind) or kind) in (tuple, dict):
        raise InputError(
            f"to return several outcomes from {function.__name__}, define a NamedTuple of them and return that"
        )
    found = {name: _outcome(name, hint) for name, hint in hints.items()}
    return {name: pair[0] for name, pair in found.items()}, {name: pair[1] for name, pair in found.items()}


def _outcome(name: str, hint: Any) -> tuple[Outcome, bool | None]:
    kind, *marks = typing.get_args(hint) if typing.get_origin(hint) is typing.Annotated else (hint,)
    origin = typing.get_origin(kind) or kind
    if origin in (tuple, str, complex, dict):
        raise InputError(f"the outcome {name} must be a real number or a one-dimensional array of them")
    is_array = origin in _ARRAYS or getattr(origin, "__name__", "") == "NDArray"
    item = kind
    while is_array and typing.get_args(item):
        item = typing.get_args(item)[-1]
    usual = Outcome(range=(0.0, 1.0)) if item in (bool, np.bool_) else Outcome()
    outcome = next((mark for mark in marks if isinstance(mark, Outcome)), usual)
    if outcome.range == Outcome().range:
        outcome = dataclasses.replace(outcome, range=usual.range)
    return outcome, None if kind in (_EMPTY, Any) else is_array
