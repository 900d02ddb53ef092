"""Arithmetic formulas that users write as text."""

import ast
import math
import operator
from collections.abc import Callable, Collection, Mapping
from statistics import NormalDist
from typing import Any

from simpleeval import SimpleEval

from mcverify.errors import InputError, brief, unknown
from mcverify.model.outcome_formulas import COMBINING, ELEMENTWISE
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


def _names_in(tree: ast.expr) -> set[str]:
    nodes = list(ast.walk(tree))
    called = [node.func for node in nodes if isinstance(node, ast.Call)]
    return {node.id for node in nodes if isinstance(node, ast.Name) and node not in called}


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
        self.names = _names_in(self._tree)
        self._evaluator = SimpleEval(operators=_OPERATORS, functions=FUNCTIONS)

    def _check(self, node: ast.AST) -> None:
        if isinstance(node, ast.BitXor):
            raise InputError(f"{self.place}: write a power with **, not ^")
        if isinstance(node, ast.BoolOp | ast.BitAnd | ast.BitOr | ast.Not):
            raise InputError(f"{self.place}: write (a) * (b) for `and`, max(a, b) for `or`, and 1 - (a) for `not`")
        if isinstance(node, ast.Call) and not (isinstance(node.func, ast.Name) and node.func.id in FUNCTIONS):
            raise InputError(f"{self.place}: {unknown('function', ast.unparse(node.func), FUNCTIONS)}")
        is_number = isinstance(node, ast.Constant) and type(node.value) in (int, float)
        if not (is_number or isinstance(node, _NODES) or type(node) in _OPERATORS):
            raise InputError(f"{self.place}: a formula holds only numbers, names, arithmetic and functions")

    def require_names(self, known: set[str]) -> None:
        if strange := self.names - known - CONSTANTS.keys():
            raise InputError(f"{self.place}: {unknown('name', min(strange), sorted(known | CONSTANTS.keys()))}")

    def evaluate(self, values: Mapping[str, Any]) -> float:
        return self._evaluate(self._tree, values)

    def of_outcomes_alone(self, outcomes: Collection[str], values: Mapping[str, Any]) -> str:
        """The formula with each part that holds no outcome replaced by its value."""

        def folded(node: ast.expr) -> ast.expr:
            if not _names_in(node) & set(outcomes):
                value = self._evaluate(node, values)
                return ast.Constant(value) if value >= 0 else ast.UnaryOp(ast.USub(), ast.Constant(-value))
            match node:
                case ast.Name():
                    return node
                case ast.UnaryOp(sign, operand):
                    return ast.UnaryOp(sign, folded(operand))
                case ast.BinOp(left, sign, right):
                    return ast.BinOp(folded(left), sign, folded(right))
                case ast.Compare(first, signs, rest):
                    return ast.Compare(folded(first), signs, list(map(folded, rest)))
                case ast.IfExp(test, chosen, otherwise):
                    return ast.IfExp(folded(test), folded(chosen), folded(otherwise))
                case ast.Call(ast.Name(name), parts) if name in (ELEMENTWISE if len(parts) == 1 else COMBINING):
                    return ast.Call(node.func, list(map(folded, parts)), [])
            raise InputError(
                f"{self.place}: {ast.unparse(node)} cannot be computed from outcomes, since a formula works on one "
                "number of each at a time; return it from the function as an outcome of its own"
            )

        return ast.unparse(folded(self._tree))

    def _evaluate(self, node: ast.expr, values: Mapping[str, Any]) -> float:
        self._evaluator.names = {**CONSTANTS, **values}
        try:
            result = float(self._evaluator.eval(self.text, previously_parsed=node))
        except (ArithmeticError, ValueError, TypeError, IndexError) as error:
            raise UndefinedError(f"{self.place} has no value: {error}") from None
        if math.isnan(result):
            raise UndefinedError(f"{self.place} has no value")
        return result
