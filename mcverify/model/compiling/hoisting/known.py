"""The values that a function's variables have in every replicate of a cell, and the code that only they enter."""

import ast
import functools
import types
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from mcverify.model.compiling.hoisting import effects, mutables
from mcverify.model.compiling.references import ABSENT, Function, Place, enclosing_variables, users_function
from mcverify.model.reading import builtins_of

_NEVER_KNOWN = ast.Return, ast.Yield, ast.YieldFrom, ast.Await, ast.NamedExpr, ast.FunctionDef, ast.ClassDef
_NEVER_KNOWN += ast.Global, ast.Nonlocal, ast.Try, ast.With  # type: ignore[assignment]


@functools.lru_cache(maxsize=1 << 14)
def _code(node: Any, file: str) -> types.CodeType:
    if isinstance(node, ast.expr):
        return compile(ast.Expression(node), file, "eval", dont_inherit=True)
    return compile(ast.Module([node], []), file, "exec", dont_inherit=True)


def _can_be_protected(value: object) -> bool:
    return not mutables.is_users_object(value) and not mutables.holds_a_state(value)


class Known:
    """One function's variables, at the statement that has been reached."""

    def __init__(self, function: Function, definition: ast.FunctionDef, file: str, home: str) -> None:
        self.definition, self.file, self.home = definition, file, home
        self.changed = effects.changed_in(definition)
        self.locals = effects.own_names(definition)
        visible = function.__globals__ | enclosing_variables(function)
        self.scope = {name: value for name, value in visible.items() if name not in self.locals}
        self.varying: set[str] = set()  # the variables that compiled code holds
        self.borrowed: dict[str, object] = {}  # the arguments that the caller knows
        self._builtins = builtins_of(function)

    def place_of(self, node: Any) -> Place:
        return Place(self.file, node.lineno)

    def variables(self) -> dict[str, Any]:
        return {name: self.scope[name] for name in sorted(self.locals) if name in self.scope}

    def forget(self, name: str) -> None:
        self.scope.pop(name, None)
        self.varying.add(name)

    def holding(self, value: object, place: ast.AST) -> ast.expr:
        """A new name for a value."""
        name = "_held_"
        while name in self.scope:
            name += "_"
        self.scope[name] = value
        return ast.copy_location(ast.Name(name, ast.Load()), place)

    def has(self, name: str) -> bool:
        if name in self.varying:
            return False
        return name in self.scope or (name not in self.locals and name in self._builtins)

    def _variables_in(self, node: ast.AST) -> list[Any]:
        return [self.scope[name] for name in effects.loaded(node) & self.locals if name in self.scope]

    def value_of(self, node: ast.expr) -> Any:
        """Raises if a call in it changes a variable, since that must then happen each time."""
        code = _code(node, self.file)
        if protected := self._variables_in(node) if effects.nodes_in(node, ast.Call) else []:
            with mutables.unchanged(protected):
                value = eval(code, self.scope)
            if not mutables.shows_changes_to(value, protected):  # a view that was taken just now is read-only
                return value
        return eval(code, self.scope)

    def execute(self, statement: ast.stmt, protected: Iterable[object]) -> None:
        with mutables.unchanged([*self.borrowed.values(), *protected]):
            exec(_code(statement, self.file), self.scope)
        self.varying -= effects.bound(statement)

    def named_by(self, node: ast.expr) -> Any:
        """What a name, or a chain of attributes, stands for."""
        if isinstance(node, ast.Attribute):
            owner = self.named_by(node.value)
            return ABSENT if owner is ABSENT else getattr(owner, node.attr, ABSENT)
        return self.value_of(node) if isinstance(node, ast.Name) and self.has(node.id) else ABSENT

    def is_method(self, call: ast.Call) -> bool:
        return isinstance(call.func, ast.Attribute) and not isinstance(self.named_by(call.func.value), types.ModuleType)

    def _may_be_called(self, call: ast.Call, is_own: Callable[[ast.expr], bool]) -> bool:
        if effects.is_unseeded(call) or not all(map(is_own, effects.changed_by(call, self.is_method(call)))):
            return False
        callee = self.named_by(call.func)
        if callee is ABSENT:  # a method of what another call returns
            return effects.name_of(call.func) != "rvs"
        if isinstance(getattr(callee, "__self__", None), effects.STATEFUL):
            return is_own(call.func)
        is_record = isinstance(callee, type) and issubclass(callee, tuple)
        cached = callee.__wrapped__ if hasattr(callee, "cache_info") else getattr(callee, "__func__", callee)
        return is_record or effects.is_pure(callee) or users_function(cached, self.home) is not None

    def _shown_to_helpers(self, node: ast.AST) -> list[Any]:
        """The values of the function's variables in an expression that calls a helper, which might change them."""
        callees = [self.named_by(call.func) for call in effects.nodes_in(node, ast.Call)]
        if not any(users_function(getattr(callee, "__func__", callee), self.home) for callee in callees):
            return []
        return self._variables_in(node)

    def decides(self, node: ast.expr) -> bool:
        """Whether the expression has one value, however often it is evaluated."""
        names = effects.loaded(node)
        if not all(map(self.has, names)) or effects.nodes_in(node, *_NEVER_KNOWN):
            return False
        if any(isinstance(self.scope.get(name), effects.STATEFUL) for name in names):
            return False
        if not all(map(_can_be_protected, self._shown_to_helpers(node))):
            return False
        calls = effects.nodes_in(node, ast.Call)
        if calls and any(map(mutables.holds_a_state, self._variables_in(node))):
            return False
        return all(self._may_be_called(call, lambda _: False) for call in calls)

    def is_global(self, value: object) -> bool:
        """Whether it shares something that can be changed with a global that the function reads."""
        names = effects.loaded(self.definition) & self.scope.keys()
        return any(mutables.shows_changes_to(value, self.scope[name]) for name in names - self.locals)

    def _is_borrowed(self, value: object) -> bool:
        """Whether it is an argument of the caller's, or a part or a view of one."""
        lent = list(self.borrowed.values())
        if isinstance(value, np.ndarray):
            return any(value is item for item in lent) or mutables.shows_changes_to(value, lent)
        return any(value is part for item in lent for part in (item, *mutables.parts_of(item)))

    def can_execute(self, statement: ast.stmt) -> bool:
        """Whether a statement that runs once in each replicate does the same in all, and only to the function's own."""
        bound = effects.bound(statement)
        is_loop = isinstance(statement, ast.For | ast.While)
        if effects.nodes_in(statement, *_NEVER_KNOWN) or (is_loop and bound & self.varying):
            return False
        if not all(self.has(name) or (is_loop and name in bound) for name in effects.loaded(statement)):
            return False
        if isinstance(getattr(statement, "value", None), ast.Lambda):  # it would see later values of the variables
            return False

        def is_own(node: ast.expr) -> bool:
            root = effects.root_of(node)
            return root in self.locals and not self._is_borrowed(self.scope.get(root or "", ABSENT))

        changed = [
            node
            for node in effects.nodes_in(statement, ast.Subscript, ast.Attribute)
            if not isinstance(node.ctx, ast.Load)
        ]
        for update in effects.nodes_in(statement, ast.AugAssign):
            if not isinstance(self.scope.get(effects.root_of(update.target) or "", 0), int | float | str | tuple):
                changed.append(update.target)
        lent = [value for value in self._shown_to_helpers(statement) if self._is_borrowed(value)]
        calls = effects.nodes_in(statement, ast.Call)
        if not all(map(_can_be_protected, lent)):
            return False
        return all(map(is_own, changed)) and all(self._may_be_called(call, is_own) for call in calls)
