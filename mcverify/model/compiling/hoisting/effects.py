"""What a piece of syntax reads, binds and changes, and which calls give the same result every time."""

import ast
import functools
import random
from collections.abc import Iterator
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
    "T", "array_split", "as_strided", "asanyarray", "asarray", "ascontiguousarray", "atleast_1d", "atleast_2d",
    "broadcast_to", "diag", "diagonal", "enumerate", "expand_dims", "flat", "flip", "fliplr", "flipud", "hsplit", "mT",
    "moveaxis", "ravel", "real", "reshape", "reversed", "rot90", "sliding_window_view", "split", "squeeze", "swapaxes",
    "transpose", "view", "vsplit", "zip",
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


def assigned_outside(function: ast.AST) -> frozenset[str]:
    """The names that it, or a function in it, declares `nonlocal`."""
    return frozenset(name for item in nodes_in(function, ast.Nonlocal) for name in item.names)


def _own_statements(node: ast.AST) -> Iterator[ast.AST]:
    """Without those of inner functions."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr | ast.FunctionDef):
            yield from (child, *_own_statements(child))


def own_names(node: ast.AST) -> frozenset[str]:
    """The variables of a function or a comprehension, which hide those outside it."""
    if isinstance(node, _COMPREHENSIONS):
        return frozenset().union(*(bound(generator.target) for generator in node.generators))
    if isinstance(node, ast.Lambda):
        return frozenset(parameters_of(node.args))
    if isinstance(node, ast.FunctionDef):
        declared = (item for item in _own_statements(node) if isinstance(item, ast.Nonlocal | ast.Global))
        outer = {name for item in declared for name in item.names}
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
            return assigned_outside(node) | {name}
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


def is_unseeded(call: ast.Call) -> bool:
    """Whether it makes a generator that gives other numbers each time."""
    return name_of(call.func) in ("default_rng", "RandomState", "Random") and not call.args and not call.keywords


def changed_by(call: ast.Call, is_method: bool) -> list[ast.expr]:
    """The expressions whose objects a library's call changes."""
    changed = [keyword.value for keyword in call.keywords if keyword.arg == "out"]
    if is_method and isinstance(call.func, ast.Attribute) and call.func.attr in CHANGING_METHODS:
        return [*changed, call.func.value]
    is_in_place = name_of(call.func) == "nan_to_num" and any(keyword.arg == "copy" for keyword in call.keywords)
    return changed + call.args[:1] if is_in_place or name_of(call.func) in CHANGING_FUNCTIONS else changed


@functools.lru_cache(maxsize=1 << 10)
def changed_in(definition: ast.AST) -> dict[str, int]:
    """The variables whose objects it plainly changes, and the last line on which it does."""
    changed = [
        node for node in nodes_in(definition, ast.Subscript, ast.Attribute) if not isinstance(node.ctx, ast.Load)
    ]
    changed += [update.target for update in nodes_in(definition, ast.AugAssign)]
    for call in nodes_in(definition, ast.Call):
        changed += changed_by(call, is_method=True) + changed_by(call, is_method=False)
    return {name: node.lineno for node in sorted(changed, key=lambda node: node.lineno) if (name := root_of(node))}
