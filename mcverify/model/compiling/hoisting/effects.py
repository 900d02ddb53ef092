"""What a piece of syntax reads, binds and changes, and which calls give the same result every time."""

import ast
import contextlib
import functools
import random
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

# Methods that change their object, and functions that change their first argument.
CHANGING_METHODS = frozenset({
    "add", "append", "appendleft", "clear", "discard", "extend", "fill", "insert", "partition", "pop", "popitem",
    "popleft", "put", "remove", "resize", "reverse", "setdefault", "setflags", "sort", "update",
})  # fmt: skip
CHANGING_FUNCTIONS = frozenset({
    "at", "copyto", "fill_diagonal", "place", "put", "put_along_axis", "putmask", "shuffle",
})  # fmt: skip
# Functions, methods and attributes whose result may share memory with what they are given.
VIEWING = frozenset({
    "T", "array_split", "asarray", "ascontiguousarray", "atleast_1d", "atleast_2d", "diagonal", "enumerate",
    "expand_dims", "flat", "flip", "mT", "moveaxis", "ravel", "real", "reshape", "split", "squeeze", "swapaxes",
    "transpose", "view", "zip",
})  # fmt: skip
_PURE_PACKAGES = {"builtins", "collections", "fractions", "functools", "itertools", "math", "mcverify", "numpy"}
_PURE_PACKAGES |= {"operator", "scipy", "statistics"}
_IMPURE = {"breakpoint", "eval", "exec", "globals", "id", "input", "locals", "next", "open", "print", "rvs", "setattr"}
_IMPURE |= {"save", "savetxt", "savez", "seterr", "super", "vars"}
_COMPREHENSIONS = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
STATEFUL = (np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random, Iterator)


def is_pure(callee: Any) -> bool:
    """Whether a library's function or method gives the same result each time, and changes only its arguments."""
    owner = getattr(callee, "__self__", None)
    if isinstance(owner, STATEFUL) or getattr(callee, "__name__", "") in _IMPURE:
        return False
    module = getattr(callee, "__module__", None) or type(callee if owner is None else owner).__module__
    return module.partition(".")[0].lstrip("_") in _PURE_PACKAGES


def parameters_of(arguments: ast.arguments) -> list[str]:
    every = [*arguments.posonlyargs, *arguments.args, arguments.vararg, *arguments.kwonlyargs, arguments.kwarg]
    return [argument.arg for argument in every if argument]


def own_names(node: ast.AST) -> frozenset[str]:
    """The variables of a function or a comprehension, which hide those outside it."""
    if isinstance(node, _COMPREHENSIONS):
        return frozenset().union(*(bound(generator.target) for generator in node.generators))
    if isinstance(node, ast.Lambda):
        return frozenset(parameters_of(node.args))
    if isinstance(node, ast.FunctionDef):
        outer = {name for item in ast.walk(node) if isinstance(item, ast.Nonlocal | ast.Global) for name in item.names}
        return frozenset(parameters_of(node.args)).union(*map(bound, node.body)) - outer
    return frozenset()


@functools.lru_cache(maxsize=1 << 14)
def loaded(node: ast.AST) -> frozenset[str]:
    if isinstance(node, ast.Name):
        return frozenset([node.id] if isinstance(node.ctx, ast.Load) else [])
    names = frozenset[str]().union(*map(loaded, ast.iter_child_nodes(node))) - own_names(node)
    if isinstance(node, _COMPREHENSIONS):
        return names | loaded(node.generators[0].iter)
    return names | bound(node.target) if isinstance(node, ast.AugAssign) else names


@functools.lru_cache(maxsize=1 << 14)
def bound(node: ast.AST) -> frozenset[str]:
    match node:
        case ast.Name(name, ast.Store() | ast.Del()):
            return frozenset([name])
        case ast.alias(name, alias):
            return frozenset([alias or name.partition(".")[0]])
        case ast.FunctionDef(name) | ast.ClassDef(name):
            outer = [item.names for item in ast.walk(node) if isinstance(item, ast.Nonlocal)]
            return frozenset([name]).union(*outer)
        case ast.Lambda():
            return frozenset()
    return frozenset[str]().union(*map(bound, ast.iter_child_nodes(node))) - own_names(node)


@functools.lru_cache(maxsize=1 << 14)
def nodes_in(node: ast.AST, *kinds: type) -> tuple[Any, ...]:
    return tuple(item for item in ast.walk(node) if isinstance(item, kinds))


def root_of(node: ast.AST) -> str | None:
    """The `a` of `a.b[i].c`."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None


def name_of(callee: ast.expr) -> str:
    return callee.attr if isinstance(callee, ast.Attribute) else getattr(callee, "id", "")


def changed_by(call: ast.Call, is_method: bool) -> list[ast.expr]:
    """The expressions whose objects a library's call changes."""
    changed = [keyword.value for keyword in call.keywords if keyword.arg == "out"]
    if is_method and isinstance(call.func, ast.Attribute) and call.func.attr in CHANGING_METHODS:
        return [*changed, call.func.value]
    return changed + call.args[:1] if name_of(call.func) in CHANGING_FUNCTIONS else changed


def _parts(value: object, depth: int = 3) -> Iterator[object]:
    """The arrays, lists, sets and dictionaries in a value."""
    if isinstance(value, np.ndarray | list | set | dict):
        yield value
    if depth and isinstance(value, list | set | dict | tuple):
        members = value.values() if isinstance(value, dict) else value
        for member in members:
            if not isinstance(member, int | float):
                yield from _parts(member, depth - 1)


def mutable_parts(value: object) -> list[Any]:
    return [part for part in _parts(value) if not isinstance(part, np.ndarray) or part.flags.writeable]


def shows_changes_to(value: object, other: object) -> bool:
    """Whether the value holds, or is a view of, something in the other that can be changed."""
    changeable = mutable_parts(other)
    return any(
        ours is theirs
        or (isinstance(ours, np.ndarray) and isinstance(theirs, np.ndarray) and np.may_share_memory(ours, theirs))
        for ours in (_parts(value) if changeable else ())
        for theirs in changeable
    )


@contextlib.contextmanager
def read_only(values: Iterable[object]) -> Iterator[None]:
    """Within this, a change to one of the arrays in these values raises an exception."""
    arrays = [part for value in values for part in mutable_parts(value) if isinstance(part, np.ndarray)]
    for array in arrays:
        array.flags.writeable = False
    try:
        yield
    finally:
        for array in sorted(arrays, key=lambda array: array.base is not None):  # a view needs its base to be writable
            array.flags.writeable = True
