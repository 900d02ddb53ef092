"""The objects that a user's compiled code calls in place of operators, subscripts and Python's own functions."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from numba import types

from mcverify.kernels.library.emitting.stubs import Stub
from mcverify.kernels.library.emitting.usage import Items
from mcverify.kernels.library.emitting.values import NotCovered, Operand, Value, call, cast, real
from mcverify.kernels.library.language import formulas, indexing, numbers
from mcverify.kernels.library.language.formulas import Formula
from mcverify.kernels.library.language.pending import computed

_ROUNDINGS: dict[Any, str] = {int: "trunc", round: "rint", math.trunc: "trunc", math.floor: "floor", math.ceil: "ceil"}


class Operation(Stub):
    """A stub that never gives way to Numba's version, which would skip a check. Its name must determine it."""

    def __init__(self, name: str, version: Callable[..., Operand]) -> None:
        self.name, self.version, self.__name__ = name, version, "operation"

    def ours(self, positional: Sequence[Value], keywords: dict[str, Value], read: Items = None) -> Operand:
        if keywords:
            raise NotCovered(f"it does not take `{min(keywords)}`")
        return self.version(*positional)

    def routes(self) -> list[Callable[..., Operand]]:
        return [self.ours]


@functools.cache
def value_of(formula: Formula) -> Operation:
    return Operation(f"<{formula}>", lambda *values: numbers.settled(computed(formulas.evaluate(formula, values))))


@functools.cache
def in_place(formula: Formula) -> Operation:
    return Operation(f"<in place {formula}>", lambda *values: formulas.in_place(formula, values))


@functools.cache
def store(formula: Formula | int) -> Operation:
    """container[index] = formula, whose arguments are numbered from those two."""

    def write(*values: Value) -> None:
        indexing.write(values[0], values[1], formulas.evaluate(formula, values))

    return Operation(f"<store {formula}>", write)


def _contains(container: Value, item: Value) -> Operand:
    """Numba would round the item to the type of a set's members."""
    held = getattr(container.type, "key_type", None) or getattr(container.type, "dtype", None)
    if isinstance(container.type, types.Set | types.DictType) and numbers.is_number(item) and item.dtype != held:
        numbers.leave_to_python_unless(cast(item, held) == item)
    return call(operator.contains, container, item)


CONTAINS = Operation("<contains>", _contains)
SUBSCRIPT = Operation("<subscript>", indexing.read)
REQUIRE = Operation("<require>", numbers.leave_to_python_unless)


def _rounded(function: Callable[..., Any], *values: Value) -> Operand:
    if len(values) == 1:
        return numbers.to_whole(_ROUNDINGS[function], values[0])
    if function is round and [value.dtype for value in values] == [types.float64, types.int64] and not values[0].ndim:
        return numbers.to_decimals(*values)
    return call(function, *values)


def _as_float(*values: Value) -> Operand:
    """Numba's takes no truth, as in float(x > 0)."""
    return real(values[0]) if len(values) == 1 and values[0].type == types.boolean else call(float, *values)


@functools.cache
def checked_version(function: Callable[..., Any]) -> Operation | None:
    """For the functions that raise in Python where Numba's return nonsense, or take less."""
    if function is float:
        return Operation("<float>", _as_float)
    if function in _ROUNDINGS:
        return Operation(f"<{function.__name__}>", functools.partial(_rounded, function))
    if function in (math.factorial, math.perm, math.comb):
        version = functools.partial(numbers.arrangements, is_ordered=function is not math.comb)
        return Operation(f"<math.{function.__name__}>", version)
    if getattr(function, "__module__", None) == "math":
        return Operation(f"<math.{function.__name__}>", functools.partial(numbers.from_math, function))
    return None
