"""Helpers that the user has compiled with Numba, which freezes the globals that they read and checks no index."""

import types
from collections.abc import Callable
from typing import Any

from mcverify.errors import InputError
from mcverify.model.compiling.references import (
    Function,
    Reference,
    enclosing_variables,
    is_jitted,
    python_of,
    reached,
    references,
    users_function,
)
from mcverify.model.identity import digest_of

_MADE_FROM = "_mcverify_digest"  # an attribute of a compiled helper: the hash of the code and data that it holds


def refresh(starts: list[Any], home: str) -> None:
    """Have Numba compile again each helper whose globals may have changed since it did."""
    for item in reached(starts, home):
        if is_jitted(item) and vars(item).get(_MADE_FROM) != (digest := digest_of(item.py_func)):
            item.recompile()
            vars(item)[_MADE_FROM] = digest
        for reference in references(python_of(item)):
            ufunc = reference.values[-1]
            inner: Any = getattr(getattr(ufunc, "_dispatcher", None), "py_func", None)  # of numba.vectorize
            if users_function(inner, home) and vars(ufunc).setdefault(_MADE_FROM, digest_of(inner)) != digest_of(inner):
                raise InputError(
                    f"Numba compiled {reference.text} before a global that it reads was changed, and keeps the old "
                    "value: run its definition again, or pass the value as an argument"
                )


def in_pure_python(function: Function, home: str) -> Function:
    """A twin of the function that calls each compiled helper's Python instead."""
    return twin_of(function, home) if any(map(is_jitted, reached([function], home))) else function


def twin_of(function: Function, home: str, in_helpers: Callable[[Reference], object] = lambda _: None) -> Function:
    """A copy of the function and of its helpers' Python. `in_helpers` may give a stand-in for what a helper names."""
    twins: dict[Function, Function] = {}

    def replaced(holder: Any, names: list[str], stand_in: object) -> Any:
        if not names:
            return stand_in
        if not isinstance(holder, types.ModuleType):
            return holder
        module = types.ModuleType(holder.__name__)
        vars(module).update(vars(holder) | {names[0]: replaced(getattr(holder, names[0]), names[1:], stand_in)})
        return module

    def copy_of(original: Function) -> Function:
        if original not in twins:
            code, scope, enclosing = original.__code__, dict(original.__globals__), enclosing_variables(original)
            cells = {name: types.CellType(enclosing.get(name)) for name in code.co_freevars}
            twin = twins[original] = Function(code, scope, None, original.__defaults__, tuple(cells.values()))
            twin.__kwdefaults__ = original.__kwdefaults__
            for reference in references(original):
                helper = users_function(reference.values[-1], home)
                stand_in = copy_of(helper) if helper else None if original is function else in_helpers(reference)
                root, *names = reference.text.split(".")
                if stand_in is not None and root in cells:
                    cells[root].cell_contents = replaced(cells[root].cell_contents, names, stand_in)
                elif stand_in is not None:
                    scope[root] = replaced(scope[root], names, stand_in)
        return twins[original]

    return copy_of(function)
