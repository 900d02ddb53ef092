"""Helpers that the user has compiled with Numba, which freezes the globals that they read and checks no index."""

import types
from typing import Any

from mcverify.errors import InputError
from mcverify.model.compiling.references import (
    Function,
    enclosing_variables,
    is_jitted,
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
        for reference in references(item.py_func if is_jitted(item) else item):
            ufunc = reference.values[-1]
            inner: Any = getattr(getattr(ufunc, "_dispatcher", None), "py_func", None)  # of numba.vectorize
            if users_function(inner, home) and vars(ufunc).setdefault(_MADE_FROM, digest_of(inner)) != digest_of(inner):
                raise InputError(
                    f"Numba compiled {reference.text} before a global that it reads was changed, and keeps the old "
                    "value: run its definition again, or pass the value as an argument"
                )


def in_pure_python(function: Function, home: str) -> Function:
    """A twin of the function that calls each compiled helper's Python instead."""
    if not any(map(is_jitted, reached([function], home))):
        return function
    twins: dict[Function, Function] = {}

    def replaced(holder: Any, names: list[str]) -> Any:
        if not names:
            return twin_of(users_function(holder, home) or holder)
        if not isinstance(holder, types.ModuleType):
            return holder
        module = types.ModuleType(holder.__name__)
        vars(module).update(vars(holder) | {names[0]: replaced(getattr(holder, names[0]), names[1:])})
        return module

    def twin_of(original: Function) -> Function:
        if original not in twins:
            code, scope, enclosing = original.__code__, dict(original.__globals__), enclosing_variables(original)
            cells = {name: types.CellType(enclosing.get(name)) for name in code.co_freevars}
            twin = twins[original] = Function(code, scope, None, original.__defaults__, tuple(cells.values()))
            twin.__kwdefaults__ = original.__kwdefaults__
            for reference in references(original):
                if users_function(reference.values[-1], home):
                    root, *names = reference.text.split(".")
                    if root in cells:
                        cells[root].cell_contents = replaced(cells[root].cell_contents, names)
                    else:
                        scope[root] = replaced(scope[root], names)
        return twins[original]

    return twin_of(function)
