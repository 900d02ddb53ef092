"""Statements that Numba cannot type, written as simpler ones that do the same."""

import ast
import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from mcverify.model.compiling.hoisting import effects
from mcverify.model.compiling.hoisting.known import Known

_MOST_TURNS = 16


def _assignment(target: ast.expr, value: ast.expr, place: ast.stmt) -> ast.stmt:
    return ast.fix_missing_locations(ast.copy_location(ast.Assign([target], value), place))


def without_star(statement: ast.Assign, read: frozenset[str]) -> list[ast.stmt] | None:
    """`first, *_ = results` takes items by position, if nothing reads the rest."""
    match statement.targets:
        case [ast.Tuple([*firsts, ast.Starred(ast.Name(rest))])] if rest not in read:
            whole = f"_whole_{statement.lineno}_{statement.col_offset}_"
            items = [
                ast.Subscript(ast.Name(whole, ast.Load()), ast.Constant(at), ast.Load()) for at in range(len(firsts))
            ]
            pairs = zip([ast.Name(whole, ast.Store()), *firsts], [statement.value, *items], strict=True)
            return [_assignment(target, value, statement) for target, value in pairs]
    return None


def _is_numeric(item: object) -> bool:
    if isinstance(item, tuple | list):
        return all(map(_is_numeric, item))
    return isinstance(item, int | float | np.generic | np.ndarray)


def _jumps(statements: list[ast.stmt]) -> bool:
    """Whether they break out of, or continue, the loop that holds them."""
    for statement in statements:
        inner = [] if isinstance(statement, ast.For | ast.While) else getattr(statement, "body", [])
        if isinstance(statement, ast.Break | ast.Continue) or _jumps(inner + getattr(statement, "orelse", [])):
            return True
    return False


def turns_of(loop: ast.For, iterable: Any, known: Known, is_peeled: bool) -> list[ast.stmt] | None:
    """A loop over a known iterable, with some of its turns written out.

    All are, if the items are functions or texts, which are then known in each turn. If `is_peeled`, the first turn over
    a range is, so that a variable may start as a number and go on as an array.
    """
    if (
        loop.orelse
        or _jumps(loop.body)
        or effects.nodes_in(loop, ast.FunctionDef)
        or not isinstance(iterable, Iterable)
    ):
        return None
    if isinstance(iterable, list) and effects.root_of(loop.iter) in effects.changed_in(loop):  # it may grow as it goes
        return None
    if isinstance(iterable, range):
        if not is_peeled or not iterable:
            return None
        rest = ast.For(loop.target, known.holding(iterable[1:], loop), loop.body, [])
        rest.is_peeled = True  # type: ignore[attr-defined]
        return [
            _assignment(loop.target, known.holding(iterable[0], loop), loop),
            *loop.body,
            ast.copy_location(rest, loop),
        ]
    items = list(itertools.islice(iterable, _MOST_TURNS + 1))
    if len(items) > _MOST_TURNS or all(map(_is_numeric, items)):
        return None
    return [turn for item in items for turn in (_assignment(loop.target, known.holding(item, loop), loop), *loop.body)]
