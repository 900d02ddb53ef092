"""Loops over values that Python has computed, and generator expressions."""

import ast
from collections.abc import Iterator
from typing import Any

import numpy as np

from mcverify.kernels.random.generator.methods import METHODS
from mcverify.model.compiling.hoisting import effects, mutables
from mcverify.model.compiling.hoisting.known import Known
from mcverify.model.compiling.hoisting.lifting import Lifter, Use
from mcverify.model.compiling.references import ABSENT, users_function


def sources_of(iterable: ast.expr, target: ast.expr, known: Known) -> Iterator[tuple[ast.expr, ast.expr]]:
    """Each iterable with the target that gets its items, through `zip` and `enumerate`."""
    if isinstance(iterable, ast.Call) and isinstance(target, ast.Tuple):
        callee = known.named_by(iterable.func)
        if callee is zip or callee is enumerate:
            for pair in zip(iterable.args, target.elts[callee is enumerate :], strict=False):
                yield from sources_of(*pair, known)
            return
    yield iterable, target


def _read_as_numbers(node: ast.AST, known: Known, is_list: bool) -> list[ast.expr]:
    """The children for which an array does as well as a list or a tuple."""
    match node:
        case ast.Subscript(value, index, ast.Load()) if not isinstance(index, ast.Slice):
            return [value, *(index.elts if isinstance(index, ast.Tuple) else [index] if is_list else [])]
        case ast.For(iter=value) | ast.comprehension(iter=value) | ast.Assign([ast.Tuple()], value):
            return [value]
        case ast.Compare(_, [ast.In() | ast.NotIn()], containers):
            return containers
        case ast.Call(function, arguments) if not effects.changed_by(node, known.is_method(node)):
            callee = known.named_by(function)
            is_library = known.is_method(node) if callee is ABSENT else effects.is_pure(callee)
            return arguments if is_library and not users_function(callee, known.home) else []
    return []


def _is_only_read(name: str, known: Known, is_list: bool) -> bool:
    nodes = list(ast.walk(known.definition))
    harmless = {child for node in nodes for child in _read_as_numbers(node, known, is_list)}
    uses = [node for node in nodes if isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Load)]
    return harmless.issuperset(uses)


def use_of(iterable: ast.expr, value: Any, target: ast.expr, known: Known) -> Use:
    """A loop is quickest over a read-only array. Its rows serve only if they need not be the very lists or views."""
    inner = [part for part in mutables.parts_of(value) if part is not value]
    has_rows = value is ABSENT or any(isinstance(part, np.ndarray | list) for part in inner)
    has_rows |= isinstance(value, np.ndarray) and value.ndim > 1
    if has_rows and effects.bound(target) & known.changed.keys():
        return Use.KEPT
    if has_rows and any(known.changed.get(name, 0) > iterable.lineno for name in effects.loaded(iterable)):
        return Use.KEPT  # a row may outlive its turn
    has_lists = any(isinstance(part, list) for part in inner)
    may_hold_lists = has_lists or (value is ABSENT and isinstance(iterable, ast.Tuple | ast.List))
    if not (may_hold_lists or isinstance(value, Iterator)):
        return Use.NUMBERS
    if not isinstance(target, ast.Name) or _is_only_read(target.id, known, has_lists):
        return Use.NUMBERS
    return Use.KEPT if may_hold_lists else Use.ITEMS


def has_effects(generator: ast.GeneratorExp, known: Known) -> bool:
    """Whether computing an item may draw, or change something."""

    def is_harmless(call: ast.Call) -> bool:
        callee, name = known.named_by(call.func), effects.name_of(call.func)
        if callee is ABSENT:
            return known.is_method(call) and name not in {*METHODS, "rvs", *effects.CHANGING_METHODS}
        return effects.is_pure(callee) and not users_function(callee, known.home)

    return not all(map(is_harmless, effects.nodes_in(generator, ast.Call)))


def until_decided(items: ast.ListComp, is_any: bool, lifter: Lifter) -> ast.expr:
    """The items that `any` or `all` asks a generator for, as a list. Numba compiles no generator.

    For `any` it is `[flag[0] for flag in ([False],) for x in xs if not flag[0] for flag[0] in (bool(item),)]`.
    """

    def flag(context: ast.expr_context) -> ast.expr:
        return ast.Subscript(ast.Name("_is_decided_", ast.Load()), ast.Constant(0), context)

    def once(target: ast.expr, value: ast.expr) -> ast.comprehension:
        return ast.comprehension(target, ast.Tuple([value], ast.Load()), [], 0)

    is_open = ast.UnaryOp(ast.Not(), flag(ast.Load()))
    decides = lifter.call(bool, items.elt) if is_any else ast.UnaryOp(ast.Not(), items.elt)
    loops = [
        once(ast.Name("_is_decided_", ast.Store()), ast.List([ast.Constant(False)], ast.Load())),
        *(ast.comprehension(loop.target, loop.iter, [is_open, *loop.ifs], 0) for loop in items.generators),
        once(flag(ast.Store()), decides),
    ]
    return ast.copy_location(ast.ListComp(flag(ast.Load()) if is_any else is_open, loops), items)
