"""Formulas that hold only outcomes and numbers, such as "V - 0.1 * R": their values, and the range of those."""

import ast
import functools
import math
from collections.abc import Callable, Container, Iterable, Mapping
from typing import Any

import numpy as np

from mcverify.model.experiment import Range

EVERYTHING = (-math.inf, math.inf)


def _special(name: str) -> Callable[[Any], Any]:
    def apply(values: Any) -> Any:
        from scipy import special

        return getattr(special, name)(values)

    return apply


_RISING: dict[str, Callable[[Any], Any]] = {
    "sqrt": np.sqrt, "exp": np.exp, "log": np.log, "ln": np.log, "log2": np.log2, "log10": np.log10,
    "log1p": np.log1p, "ceil": np.ceil, "floor": np.floor, "round": np.rint,
    "normal_cdf": _special("ndtr"), "normal_quantile": _special("ndtri"),
}  # fmt: skip
_EXTREMES: dict[str, Callable[..., Any]] = {"min": np.minimum, "max": np.maximum}
ELEMENTWISE: dict[str, Callable[[Any], Any]] = _RISING | {"abs": np.abs, "lgamma": _special("gammaln")}
COMBINING = frozenset(_EXTREMES)
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide, ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod, ast.Pow: np.power, ast.USub: np.negative, ast.UAdd: np.positive, ast.Lt: np.less,
    ast.LtE: np.less_equal, ast.Gt: np.greater, ast.GtE: np.greater_equal, ast.Eq: np.equal, ast.NotEq: np.not_equal,
}  # fmt: skip


@functools.lru_cache(maxsize=4096)
def _tree(formula: str) -> ast.expr:
    return ast.parse(formula, mode="eval").body


@functools.lru_cache(maxsize=4096)
def outcomes_in(formula: str) -> tuple[str, ...]:
    nodes = list(ast.walk(_tree(formula)))
    called = [node.func for node in nodes if isinstance(node, ast.Call)]
    return tuple(dict.fromkeys(node.id for node in nodes if isinstance(node, ast.Name) and node not in called))


def outcomes_behind(operands: Iterable[str], declared: Container[str]) -> list[str]:
    """Each operand is a declared outcome, whose name need not be one of Python's, or else a formula."""
    return [name for operand in operands for name in ((operand,) if operand in declared else outcomes_in(operand))]


def values_of(formula: str, columns: Mapping[str, np.ndarray]) -> np.ndarray:
    """NaN where the formula has no value, and where any of its outcomes failed."""
    with np.errstate(all="ignore"):
        values = _value(_tree(formula), columns)
    has_failed = functools.reduce(np.logical_or, map(np.isnan, columns.values()))
    return np.where(has_failed, np.nan, values)


def _value(node: ast.expr, columns: Mapping[str, np.ndarray]) -> Any:
    match node:
        case ast.Name(name):
            return columns[name]
        case ast.Constant(int() | float() as number):
            return np.float64(number)
        case ast.UnaryOp(operator, operand):
            return _OPERATORS[type(operator)](_value(operand, columns))
        case ast.BinOp(left, operator, right):
            return _OPERATORS[type(operator)](_value(left, columns), _value(right, columns))
        case ast.Compare(first, operators, rest):
            sides = [_value(side, columns) for side in (first, *rest)]
            tests = [_OPERATORS[type(test)](a, b) for test, a, b in zip(operators, sides, sides[1:], strict=False)]
            is_undefined = functools.reduce(np.logical_or, map(np.isnan, sides))
            return np.where(is_undefined, np.nan, functools.reduce(np.logical_and, tests))
        case ast.IfExp(test, chosen, otherwise):
            condition = _value(test, columns)
            values = np.where(condition != 0, _value(chosen, columns), _value(otherwise, columns))
            return np.where(np.isnan(condition), np.nan, values)
        case ast.Call(ast.Name(name), arguments) if name in _EXTREMES:
            return functools.reduce(_EXTREMES[name], (_value(argument, columns) for argument in arguments))
        case ast.Call(ast.Name(name), [argument]):
            return ELEMENTWISE[name](_value(argument, columns))
    raise ValueError(f"{ast.unparse(node)} is not a formula of outcomes")


def range_of(formula: str, ranges: Mapping[str, Range]) -> Range:
    """Limits that the formula cannot pass while its outcomes keep to theirs."""
    with np.errstate(all="ignore"):
        return _range(_tree(formula), ranges)


def _range(node: ast.expr, ranges: Mapping[str, Range]) -> Range:
    match node:
        case ast.Name(name):
            return ranges[name]
        case ast.Constant(int() | float() as number):
            return float(number), float(number)
        case ast.UnaryOp(operator, operand):
            return _hull(_OPERATORS[type(operator)](_range(operand, ranges)))
        case ast.BinOp(left, operator, right):
            return _range_of_operation(operator, _range(left, ranges), _range(right, ranges))
        case ast.Compare():
            return 0.0, 1.0
        case ast.IfExp(_, chosen, otherwise):
            return _hull([*_range(chosen, ranges), *_range(otherwise, ranges)])
        case ast.Call(ast.Name(name), arguments) if name in _EXTREMES:
            return _hull(functools.reduce(_EXTREMES[name], (_range(argument, ranges) for argument in arguments)))
        case ast.Call(ast.Name("abs"), [argument]):
            return _magnitudes(_range(argument, ranges))
        case ast.Call(ast.Name("sqrt"), [argument]):
            return _hull(np.sqrt(np.maximum(_range(argument, ranges), 0.0)))
        case ast.Call(ast.Name(name), [argument]) if name in _RISING:
            return _hull(_RISING[name](_range(argument, ranges)))
    return EVERYTHING


def _range_of_operation(operator: ast.operator, left: Range, right: Range) -> Range:
    match operator:
        case ast.Add():
            return _hull(np.add(left, right))
        case ast.Sub():
            return _hull(np.subtract(left, right[::-1]))
        case ast.Mult():
            return product_of(left, right)
        case ast.Div():
            return quotient_of(left, right)
        case ast.Pow() if right[0] == right[1] and right[0] % 2 == 0:
            return _hull(np.power(_magnitudes(left), right[0]))
        case ast.Pow() if left[0] >= 0:
            return _hull(np.power.outer(np.abs(left), right))
    return EVERYTHING


def product_of(left: Range, right: Range) -> Range:
    return _hull([a * b if a and b else 0.0 for a in left for b in right])  # 0 times an end that is never reached


def quotient_of(top: Range, bottom: Range) -> Range:
    low, high = bottom
    if low > 0 or high < 0:
        return product_of(top, (1 / high, 1 / low))
    return EVERYTHING


def _magnitudes(limits: Range) -> Range:
    low, high = limits
    return max(low, -high, 0.0), max(-low, high)


def _hull(values: Any) -> Range:
    low, high = float(np.min(values)), float(np.max(values))
    return EVERYTHING if math.isnan(low) else (low, high)
