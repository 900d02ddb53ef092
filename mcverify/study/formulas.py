"""Arithmetic formulas in study files."""

import ast
import math
import operator
from collections.abc import Callable, Mapping
from statistics import NormalDist
from typing import Any

from simpleeval import SimpleEval

from mcverify.errors import InputError, brief, unknown
from mcverify.util.limits import MAX_FORMULA_LENGTH

CONSTANTS = {"pi": math.pi, "e": math.e, "inf": math.inf}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(math, name) for name in ("sqrt", "exp", "log", "log2", "log10", "log1p", "lgamma")},
    **{function.__name__: function for function in (abs, min, max, sum, len)},
    "ln": math.log,
    "ceil": lambda x: float(math.ceil(x)),
    "floor": lambda x: float(math.floor(x)),
    "round": lambda x: float(round(x)),
    "normal_cdf": lambda x: 0.5 * math.erfc(-x / math.sqrt(2)),
    "normal_quantile": NormalDist().inv_cdf,
}


def _on_floats(function: Any) -> Callable[..., Any]:
    """Floats overflow at once, where integers and lists would grow without limit."""
    return lambda *operands: function(*map(float, operands))


_OPERATORS = {
    node: _on_floats(function)
    for node, function in {
        ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
        ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.Pow: math.pow, ast.USub: operator.neg,
        ast.UAdd: operator.pos, ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt,
        ast.GtE: operator.ge, ast.Eq: operator.eq, ast.NotEq: operator.ne,
    }.items()
}  # fmt: skip
_NODES = (ast.BinOp, ast.UnaryOp, ast.Call, ast.Name, ast.Load, ast.IfExp, ast.Compare, ast.Subscript)
_MAX_NODES = 300  # keeps evaluation well inside Python's recursion limit


class UndefinedError(ArithmeticError):
    """A formula has no value at these arguments."""


class Formula:
    def __init__(self, text: str, place: str) -> None:
        self.text, self.place = " ".join(text.split()), f"{place} = {brief(text)}"
        if len(text) > MAX_FORMULA_LENGTH:
            raise InputError(f"{self.place}: a formula has at most {MAX_FORMULA_LENGTH} characters")
        try:
            self._tree = ast.parse(self.text, mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise InputError(f"{self.place} is not a formula: {getattr(error, 'msg', 'it is too deep')}") from None
        nodes = list(ast.walk(self._tree))
        if sum(isinstance(node, ast.expr) for node in nodes) > _MAX_NODES:
            raise InputError(f"{self.place}: a formula has at most {_MAX_NODES} terms")
        for node in nodes:
            self._check(node)
        called = [node.func for node in nodes if isinstance(node, ast.Call)]
        self.names = {node.id for node in nodes if isinstance(node, ast.Name) and node not in called}
        self._evaluator = SimpleEval(operators=_OPERATORS, functions=FUNCTIONS)

    def _check(self, node: ast.AST) -> None:
        if isinstance(node, ast.BitXor):
            raise InputError(f"{self.place}: write a power with **, not ^")
        if isinstance(node, ast.Call) and not (isinstance(node.func, ast.Name) and node.func.id in FUNCTIONS):
            raise InputError(f"{self.place}: {unknown('function', ast.unparse(node.func), FUNCTIONS)}")
        is_number = isinstance(node, ast.Constant) and type(node.value) in (int, float)
        if not (is_number or isinstance(node, _NODES) or type(node) in _OPERATORS):
            raise InputError(f"{self.place}: a formula holds only numbers, names, arithmetic and functions")

    def require_names(self, known: set[str]) -> None:
        for name in sorted(self.names - known - CONSTANTS.keys()):
            raise InputError(f"{self.place}: {unknown('name', name, sorted(known | CONSTANTS.keys()))}")

    def evaluate(self, values: Mapping[str, Any]) -> float:
        self._evaluator.names = {**CONSTANTS, **values}
        try:
            result = float(self._evaluator.eval(self.text, previously_parsed=self._tree))
        except (ArithmeticError, ValueError, TypeError, IndexError) as error:
            raise UndefinedError(f"{self.place} has no value: {error}") from None
        if math.isnan(result):
            raise UndefinedError(f"{self.place} has no value")
        return result
