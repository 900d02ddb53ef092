"""Checks of the options, lengths and shapes that a function is given."""

from collections.abc import Collection

from numba import types

from mcverify.kernels.library.emitting.arrays import Array, as_array, converted
from mcverify.kernels.library.emitting.values import NotCovered, Operand, require


def refuse(**options: Operand) -> None:
    """For options that hold a place among the positional arguments, and that we do not have."""
    for name, option in options.items():
        if option is not None and option is not False:
            raise NotCovered(f"it does not take `{name}`")


def chosen(option: Operand, name: str, choices: Collection[str]) -> str:
    """An option that must be one of these strings, written in the call."""
    if not isinstance(option, str) or option not in choices:
        raise NotCovered(f"`{name}` must be written as one of {', '.join(map(repr, choices))}")
    return option


def wholes(operand: Operand) -> Operand:
    array = as_array(operand)
    if not isinstance(array.dtype, types.Integer):
        raise NotCovered("a length or a count must be a whole number")
    return converted(array, types.intp)


def whole(operand: Operand) -> Operand:
    number = wholes(operand)
    if number.ndim:
        raise NotCovered("a shape must be a whole number, or a tuple of them")
    return number


def as_shape(shape: Operand, least: int = 0) -> list[Operand]:
    lengths = [whole(length) for length in (shape if isinstance(shape, tuple) else (shape,))]
    if not lengths:
        raise NotCovered("an array must have at least one dimension")
    for length in lengths:
        require(length >= least, "negative dimensions are not allowed")
    return lengths


def of_dimensions(operand: Operand, *allowed: int) -> Array:
    array: Array = as_array(operand)
    if array.ndim not in allowed:
        raise NotCovered(f"it takes an array of {' or '.join(map(str, allowed))} dimensions, not {array.ndim}")
    return array


def writable(a: Operand) -> Array:
    if not (isinstance(a, Array) and a.type.mutable):
        raise NotCovered("it takes an array that may be written")
    return a
