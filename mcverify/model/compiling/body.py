"""A function's statements in Numba's intermediate form, and the means to read and edit them."""

import collections
from collections.abc import Callable, Iterator
from typing import Any

from numba.core import ir, ir_utils

from mcverify.model.compiling.references import ABSENT, attribute_of


class Body:
    def __init__(self, function: Any) -> None:
        self.function = function
        self.definitions = ir_utils.build_definitions(function.blocks)
        self.scope = next(iter(function.blocks.values())).scope

    def edit(self, rewrite: Callable[[Any], Iterator[Any]]) -> None:
        """Replace each statement by those that `rewrite` yields."""
        for block in self.function.blocks.values():
            block.body = [new for statement in block.body for new in rewrite(statement)]
        self.function._definitions = self.definitions = ir_utils.build_definitions(self.function.blocks)

    def source_of(self, variable: Any) -> Any:
        """The one expression that gives a variable its value, through any copies."""
        for _ in self.definitions:
            found = self.definitions.get(variable.name, ())
            if len(found) != 1 or not isinstance(found[0], ir.Var):
                return found[0] if len(found) == 1 else None
            variable = found[0]
        return None

    def object_of(self, variable: Any) -> Any:
        source = self.source_of(variable)
        if isinstance(source, ir.Global | ir.FreeVar):
            return source.value
        return attribute_of(self.object_of(source.value), source.attr) if is_expression(source, "getattr") else ABSENT

    def text_of(self, variable: Any) -> str:
        source = self.source_of(variable)
        return (
            f"{self.text_of(source.value)}.{source.attr}"
            if is_expression(source, "getattr")
            else source.name.strip("` ")
        )

    def assignment(self, value: Any, place: Any) -> Any:
        return ir.Assign(value, self.scope.redefine("$added", place), place)

    def calling(self, callee: Any, arguments: Any, place: Any, target: Any = None, **options: Any) -> Iterator[Any]:
        yield (held := self.assignment(ir.Global("operation", callee, place), place))
        call = ir.Expr.call(held.target, list(arguments), options.pop("kws", ()), place, **options)
        yield ir.Assign(call, target, place) if target else self.assignment(call, place)

    def uses(self) -> collections.Counter[str]:
        statements = (statement for block in self.function.blocks.values() for statement in block.body)
        return collections.Counter(variable.name for statement in statements for variable in read_by(statement))


def is_expression(expression: Any, *kinds: str) -> bool:
    return isinstance(expression, ir.Expr) and expression.op in kinds


def assigned_by(statement: Any) -> Any:
    return statement.value if isinstance(statement, ir.Assign) else None


def read_by(statement: Any) -> list[Any]:
    if not isinstance(statement, ir.Assign):
        return list(statement.list_vars())
    value = statement.value
    return [value] if isinstance(value, ir.Var) else list(value.list_vars()) if isinstance(value, ir.Inst) else []
