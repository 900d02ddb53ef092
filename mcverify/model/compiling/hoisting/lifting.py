"""Brings values that Python has computed into the code that is to be compiled."""

import ast
import enum
import itertools
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from mcverify.model.compiling.hoisting import mutables

_LONGEST_TUPLE = 16  # each item of a tuple is an argument of its own
_COMBINATORIAL = (
    itertools.combinations,
    itertools.combinations_with_replacement,
    itertools.permutations,
    itertools.product,
)
_MOST_ROWS = 10**6  # of those


class Use(enum.Enum):
    """What is done with a value."""

    READ = enum.auto()
    NUMBERS = enum.auto()  # it is read as an array would be, so a list may become one
    ITEMS = enum.auto()  # the same for a list of numbers, but rows must stay lists or tuples
    OPTION = enum.auto()  # it may decide a type, as `keepdims` does, so it must be a constant
    KEPT = enum.auto()  # it gets a name, through which it may be changed


class CannotLift(Exception):
    """Compiled code has no such values."""


def _numbers(value: object) -> np.ndarray:
    try:
        array = np.asarray(value)
    except (ValueError, OverflowError):
        raise CannotLift from None
    if array.dtype.kind not in "biufc" or array.dtype.char in "egG" or not array.dtype.isnative:
        raise CannotLift
    return array


def _as_tuples(matrix: ast.expr, width: int) -> ast.expr:
    if width > _LONGEST_TUPLE:
        raise CannotLift
    items = [ast.Subscript(ast.Name("_row_", ast.Load()), ast.Constant(at), ast.Load()) for at in range(width)]
    loop = ast.comprehension(ast.Name("_row_", ast.Store()), matrix, [], 0)
    return ast.ListComp(ast.Tuple([*items], ast.Load()), [loop])


class Lifter:
    """Numbers and arrays become arguments, so that cells share their machine code. Other values become constants."""

    def __init__(self, is_changing: Callable[[object], bool]) -> None:
        self.values: list[Any] = []
        self.constants: dict[str, Any] = {}
        self._is_changing = is_changing

    @staticmethod
    def argument_name(position: int) -> str:
        return f"_known_{position}_"

    def argument(self, value: object) -> ast.expr:
        self.values.append(value)
        return ast.Name(self.argument_name(len(self.values) - 1), ast.Load())

    def constant(self, value: object, text: str) -> ast.expr:
        """Named by the user's own text, which messages then quote."""
        name = f"`{text}`"
        while self.constants.setdefault(name, value) is not value:
            name += " "
        return ast.Name(name, ast.Load())

    def call(self, function: Any, *arguments: ast.expr) -> ast.expr:
        return ast.Call(self.constant(function, function.__name__), list(arguments), [])

    def _array(self, value: object) -> ast.expr:
        array = _numbers(value)
        is_shared = array is value and self._is_changing(value)
        return self.argument(np.array(array, order="C", copy=True if is_shared else None))

    def lift(self, value: Any, use: Use, text: str) -> ast.expr:
        if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
            value = value.item()
        if value is None or value is ... or type(value) is str:
            return ast.Constant(value)
        if type(value) in (bool, int) and use is Use.OPTION:
            return ast.Constant(value)
        if type(value) in (bool, float) or (type(value) is int and -(2**63) <= value < 2**63):
            return self.argument(value)
        if type(value) is complex:
            return ast.Constant(value)
        if type(value) is np.ndarray:
            if use is Use.KEPT and value.flags.writeable:
                return ast.Call(ast.Attribute(self._array(value), "copy", ast.Load()), [], [])
            return self._array(value)
        if isinstance(value, tuple | list):
            return self._sequence(value, use, text)
        if isinstance(value, _COMBINATORIAL) and use in (Use.NUMBERS, Use.ITEMS):
            rows = list(itertools.islice(value, _MOST_ROWS))
            if len(rows) == _MOST_ROWS or len({type(item) for row in rows for item in row}) != 1:
                raise CannotLift
            return self._array(rows) if use is Use.NUMBERS else _as_tuples(self._array(rows), len(rows[0]))
        if isinstance(value, range | slice):
            ends = (value.start, value.stop) if value.step in (None, 1) else (value.start, value.stop, value.step)
            return self.call(type(value), *(self.lift(end, Use.READ, text) for end in ends))
        is_index_maker = type(value).__module__.startswith("numpy.lib")  # np.r_
        if callable(value) or is_index_maker or isinstance(value, types.ModuleType | np.dtype):
            return self.constant(value, text)
        raise CannotLift

    def _sequence(self, value: Any, use: Use, text: str) -> ast.expr:
        is_flat = len(value) > 0 and all(isinstance(item, int | float | np.number | np.bool_) for item in value)
        is_list = isinstance(value, list)
        is_table = is_list and len(value) > 0 and all(isinstance(item, list) for item in value)
        is_read_as_numbers = use in (Use.NUMBERS, Use.ITEMS)
        if is_read_as_numbers and is_flat and (is_list or len(value) > _LONGEST_TUPLE):
            return self._array(value)
        if use is Use.NUMBERS and is_table:
            return self._array(value)
        if is_list and is_flat:
            return self.call(list, self._array(value))
        if len(value) > _LONGEST_TUPLE or (use is Use.KEPT and mutables.are_entangled(value)):  # copies would not be
            raise CannotLift
        items = [self.lift(item, Use.READ if is_read_as_numbers else use, text) for item in value]
        if hasattr(value, "_fields"):
            return self.call(type(value), *items)
        return (ast.List if is_list else ast.Tuple)(items, ast.Load())
