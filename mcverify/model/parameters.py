"""Parameters: their validation, and the hashes that name a cell and key its streams."""

import functools
import hashlib
import inspect
import json
import re
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
import pydantic
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from mcverify.errors import InputError, brief, unknown
from mcverify.inputs.tables import Table
from mcverify.model.declarations import Declaration

Model = TypeVar("Model", bound=BaseModel)
_as_json = json.JSONEncoder(sort_keys=True).encode


class NoDraws:
    """Marks a parameter that leaves the random draws alone: `Annotated[float, NoDraws]`."""


def plain(value: Any) -> Any:
    """NumPy's scalars and vectors, ranges and tuples as Python's numbers and lists."""
    if isinstance(value, np.generic) or getattr(value, "ndim", None) == 1:
        return value.tolist()
    return list(value) if isinstance(value, range | tuple) else value


def _as_sequence(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Vector = Annotated[tuple[float, ...], BeforeValidator(_as_sequence), Field(min_length=1)]
IntegerVector = Annotated[tuple[int, ...], BeforeValidator(_as_sequence), Field(min_length=1)]
Number = int | float
Level = Annotated[float, Field(ge=1e-15, lt=1), NoDraws]


class Parameters(BaseModel):
    """The base of an experiment's parameters.

    A validator should bring equivalent settings to one form, and set a parameter that the others make
    irrelevant to None, since a cell is known by the values that come out.
    """

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, protected_namespaces=(), defer_build=True)


def arguments_of(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function, eval_str=True).parameters
    except NameError:  # a postponed annotation that names a local class
        return inspect.signature(function).parameters


def field_for(argument: inspect.Parameter, *marks: Any) -> tuple[Any, Any]:
    """A function's argument as pydantic's (type, default). With no annotation, the default gives the type."""
    kind, default = argument.annotation, plain(argument.default)
    if kind is argument.empty or isinstance(kind, str):
        kind = type(default) if isinstance(default, bool | int | float | str | list) else Number
    if typing.get_origin(kind) is Annotated and any(isinstance(mark, Declaration) for mark in kind.__metadata__):
        kind, marks = kind.__origin__, (*kind.__metadata__, *marks)
    if kind in (list, tuple, np.ndarray) or typing.get_origin(kind) in (list, tuple, np.ndarray, Sequence):
        kind = IntegerVector if typing.get_args(kind)[:1] == (int,) else Vector
    if default is None:
        kind = kind | None
    limits = [Field(ge=-(2**63), lt=2**63)] if kind is int else []
    field = Field(... if default is argument.empty else default, validate_default=True)
    return Annotated[kind, *limits, *marks, None], field


def leaf_types(annotation: Any) -> set[Any]:
    """The types in a union, with their annotations and arguments removed."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        return leaf_types(arguments[0])
    if origin is Literal:
        return {type(argument) for argument in arguments}
    if origin in (tuple, list):
        return {origin}
    return set().union(*map(leaf_types, arguments)) if arguments else {annotation}


@functools.cache
def numeric_fields(model: type[BaseModel]) -> frozenset[str]:
    """The fields where text can only be a formula, and true or false only a mistake."""
    kinds = {name: leaf_types(field.annotation) for name, field in model.model_fields.items()}
    return frozenset(name for name, found in kinds.items() if found & {int, float} and not found & {str, bool})


def validated(model: type[Model], values: Mapping[str, Any], noun: str, **context: Any) -> Model:
    """An instance of the model, or one InputError that names the key and the mend."""
    for name in numeric_fields(model) & values.keys():
        if isinstance(values[name], bool):
            raise InputError(f"{noun} {name} = {values[name]}: should be a number")
    try:
        return model.model_validate(values, context=context)
    except pydantic.ValidationError as problems:
        errors = problems.errors()
        error = next((error for error in errors if error["type"] == "extra_forbidden"), errors[0])
    name = str(error["loc"][0]) if error["loc"] else ""
    if error["type"] == "extra_forbidden":
        raise unknown(noun, name, model.model_fields)
    if error["type"] == "missing":
        raise InputError(f"{noun} {name!r} is missing, and has no default")
    if isinstance(cause := error.get("ctx", {}).get("error"), ValueError):
        raise InputError(f"{noun} {name}: {cause}" if name else str(cause))
    if error["type"] == "literal_error" and isinstance(error["input"], str):
        raise unknown(name, error["input"], re.findall(r"'([^']*)'", error["ctx"]["expected"]))
    advice = error["msg"].removeprefix("Input ")
    if isinstance(error["input"], list) and name in numeric_fields(model) and noun == "parameter":
        advice += "; to try several values, put them under [grid]"
    if error["type"] == "int_from_float" and noun == "parameter":
        advice = f"should be a whole number; if it need not be, declare it in the function as `{name}: float`"
    raise InputError(f"{noun} {name} = {brief(values.get(name, error['input']))}: {advice}")


def canonical(value: Any) -> Any:
    """One form for values that are equal: 200.0 is 200, and a table is its content."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, tuple | list):
        return list(map(canonical, value))
    return {"table": value.digest} if isinstance(value, Table) else value


def column_value(value: Any) -> Any:
    """A parameter as its column holds it."""
    return value.label if isinstance(value, Table) else list(value) if isinstance(value, tuple) else value


def digest(*labels: Any) -> bytes:
    return hashlib.sha256(_as_json(canonical(labels)).encode()).digest()


def stream_key(*labels: Any) -> np.uint64:
    """A key for random streams, for something that several cells are to share, such as a design.

    Parameters
    ----------
    *labels
        Numbers, strings and lists. The key depends on their values alone.

    Returns
    -------
    numpy.uint64

    Examples
    --------
    >>> bool(stream_key(1, "design", 200) == stream_key(1, "design", 200.0))
    True
    """
    return np.uint64(int.from_bytes(digest(*labels)[:8], "little"))
