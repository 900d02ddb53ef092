"""Rewrites an expression for one cell: the parts that are the same in every replicate are computed now."""

import ast
import contextlib
import copy
import inspect
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from mcverify.model.compiling.hoisting import effects
from mcverify.model.compiling.hoisting.covariances import with_factor
from mcverify.model.compiling.hoisting.known import Known
from mcverify.model.compiling.hoisting.lifting import CannotLift, Lifter, Use
from mcverify.model.compiling.obstacles import CannotCompile
from mcverify.model.compiling.references import ABSENT, Function, Place, users_function

_OPTIONS = {"axis", "axes", "ndmin"}  # whole numbers that decide a type
_EAGER = (sum, max, min, sorted, list, np.fromiter)  # these read all of a generator


class Residual(NamedTuple):
    """What is left of a function for each replicate to do. It takes the arguments that vary, and then `values`."""

    function: Function
    values: list[Any]


# Takes a helper, its known arguments, and the names of the others. Gives None if it has no source.
SpecialiseHelper = Callable[[Function, Mapping[str, Any], list[str]], Residual | None]


class Varies(Exception):
    """These variables must be held by compiled code after all: it may change them, or cannot be given their values."""

    def __init__(self, *names: str) -> None:
        self.names = names


class Expressions:
    def __init__(self, known: Known, specialise_helper: SpecialiseHelper) -> None:
        self.known, self.specialise_helper = known, specialise_helper
        self.lifter = Lifter(is_changing=lambda value: bool(self.sharing(value)))
        self.captured: set[str] = set()  # the variables that an inner function reads as it runs

    def sharing(self, value: object) -> list[str]:
        """The known variables through which this value could be changed."""
        return [name for name, held in self.known.variables().items() if effects.shows_changes_to(value, held)]

    def value_of(self, node: ast.expr) -> Any:
        """ABSENT if it varies, or if it raises: it may lie in a branch that is never taken."""
        if isinstance(node, ast.Slice | ast.Starred | ast.Lambda) or not self.known.decides(node):
            return ABSENT
        if not isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
            return ABSENT
        try:
            return self.known.value_of(node)
        except MemoryError:
            raise
        except Exception:
            return ABSENT

    @contextlib.contextmanager
    def inside(self, scope: ast.AST) -> Iterator[None]:
        """Within a comprehension or an inner function."""
        hidden = effects.own_names(scope) - self.known.varying
        if isinstance(scope, ast.Lambda | ast.FunctionDef):
            self.captured |= effects.loaded(scope) & self.known.locals
        self.known.varying |= hidden
        try:
            yield
        finally:
            self.known.varying -= hidden

    def rewrite(self, node: Any, use: Use = Use.READ) -> Any:
        if node is None or _is_literal(node):
            return node
        value = self.value_of(node)
        result = self._in_parts(node, use) if value is ABSENT else self.lifted(node, value, use)
        return ast.copy_location(result, node)

    def lifted(self, node: ast.expr, value: Any, use: Use) -> Any:
        root = effects.root_of(node)
        if use is Use.KEPT:
            if names := self.sharing(value):
                raise Varies(*names)
            if root is not None and root not in self.known.locals and isinstance(node, ast.Name | ast.Attribute):
                use = Use.READ  # a global is never changed, so it needs no copy
        try:
            return self.lifter.lift(value, use, _text(node))
        except CannotLift:
            return self._in_parts(node, use)

    def _name(self, node: ast.Name) -> ast.expr:
        if not isinstance(node.ctx, ast.Load) or node.id in self.known.varying:
            return node
        if node.id in self.known.locals:
            raise Varies(node.id)
        place = Place(self.known.file, node.lineno)
        if not self.known.has(node.id):
            raise CannotCompile(place, f"`{node.id}` is not defined", "Define it, or import it.")
        kind = type(self.known.value_of(node)).__name__
        cure = "Take the numbers or NumPy arrays that you need from it, in a statement that uses no random numbers."
        raise CannotCompile(place, f"compiled code cannot use `{node.id}`, which is of the type {kind}", cure)

    def _in_parts(self, node: Any, use: Use) -> Any:
        inherited = Use.KEPT if use is Use.KEPT else Use.READ
        match node:
            case ast.Name():
                return self._name(node)
            case ast.Call():
                return self._call(node, inherited)
            case ast.Subscript(value, index, context):
                is_kept = not isinstance(context, ast.Load) or (use is Use.KEPT and not self._picks_an_item(node))
                read = Use.READ if isinstance(index, ast.Slice) else Use.NUMBERS  # a slice of a list is a list
                container = self.rewrite(value, Use.KEPT if is_kept else read)
                return ast.Subscript(container, self._index(index), context)
            case ast.Attribute(value, name, context):
                return ast.Attribute(
                    self.rewrite(value, inherited if name in effects.VIEWING else Use.READ), name, context
                )
            case ast.BinOp(left, ast.Div() as operator, right):
                return ast.BinOp(self._real(left), operator, self._real(right))
            case ast.IfExp(test, body, otherwise):
                if isinstance(choice := self.value_of(test), bool | np.bool_):
                    return self.rewrite(body if choice else otherwise, use)
                return ast.IfExp(self.rewrite(test), self.rewrite(body, inherited), self.rewrite(otherwise, inherited))
            case ast.BoolOp(operator, [first, *rest]) if isinstance(choice := self.value_of(first), bool | np.bool_):
                if choice == isinstance(operator, ast.Or):
                    return ast.Constant(bool(choice))
                return self.rewrite(ast.copy_location(ast.BoolOp(operator, rest), node) if rest[1:] else rest[0], use)
            case ast.NamedExpr(target, value):
                return ast.NamedExpr(target, self.rewrite(value, Use.KEPT))
            case ast.ListComp(item, generators) | ast.GeneratorExp(item, generators):
                first = self.rewrite(generators[0].iter, Use.NUMBERS)
                with self.inside(node):
                    iterables = [first, *(self.rewrite(loop.iter, Use.NUMBERS) for loop in generators[1:])]
                    loops = [
                        ast.comprehension(loop.target, iterable, list(map(self.rewrite, loop.ifs)), 0)
                        for loop, iterable in zip(generators, iterables, strict=True)
                    ]
                    return type(node)(self.rewrite(item, Use.KEPT), loops)
        is_container = isinstance(node, ast.Tuple | ast.List | ast.Dict | ast.Starred | ast.BoolOp | ast.Lambda)
        with self.inside(node):
            return self._children(node, inherited if is_container else Use.READ)

    def _children(self, node: Any, use: Use) -> Any:
        def child(item: object) -> object:
            if isinstance(item, list):
                return list(map(child, item))
            if isinstance(item, ast.comprehension):
                return self._children(item, Use.READ)
            return self.rewrite(item, use) if isinstance(item, ast.expr) else item

        twin = copy.copy(node)
        for name, value in ast.iter_fields(node):
            setattr(twin, name, child(value))
        return twin

    def _real(self, node: ast.expr) -> Any:
        """An operand of a division, where a whole number of any size is as good as a real one."""
        value: Any = ABSENT if _is_literal(node) else self.value_of(node)
        if value is ABSENT:
            return node if _is_literal(node) else ast.copy_location(self._in_parts(node, Use.READ), node)
        is_huge = type(value) is int and 63 <= value.bit_length() < 1024
        return ast.copy_location(self.lifted(node, float(value) if is_huge else value, Use.READ), node)

    def _index(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Tuple):
            return ast.copy_location(
                ast.Tuple([self.rewrite(item, Use.NUMBERS) for item in node.elts], ast.Load()), node
            )
        return self.rewrite(node, Use.NUMBERS)

    def _picks_an_item(self, node: ast.Subscript) -> bool:
        container = self.known.named_by(node.value)
        parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        if any(isinstance(part, ast.Slice) or getattr(part, "value", 0) in (None, ...) for part in parts):
            return False
        if isinstance(container, list):
            return all(isinstance(item, int | float) for item in container)
        return isinstance(container, np.ndarray) and container.ndim == len(parts)

    def _keywords(self, node: ast.Call) -> Iterator[tuple[str | None, ast.expr]]:
        """With `**known` spelled out."""
        for keyword in node.keywords:
            mapping = self.value_of(keyword.value) if keyword.arg is None else ABSENT
            if not isinstance(mapping, Mapping):
                yield keyword.arg, keyword.value
                continue
            for name in mapping:
                item = ast.Subscript(keyword.value, ast.Constant(name), ast.Load())
                yield name, ast.fix_missing_locations(ast.copy_location(item, keyword.value))

    def _call(self, node: ast.Call, inherited: Use) -> ast.expr:
        if effects.name_of(node.func) == "multivariate_normal" and self.value_of(node.func) is ABSENT:
            node = with_factor(node, self.value_of, self.known.holding)
        is_method = isinstance(node.func, ast.Attribute) and self.known.is_method(node)
        changed = effects.changed_by(node, is_method)
        callee = ABSENT if is_method and changed else self.value_of(node.func)
        keywords = list(self._keywords(node))
        if isinstance(callee, types.MethodType) and users_function(callee.__func__, self.known.home):
            method, instance = (self.known.holding(item, node) for item in (callee.__func__, callee.__self__))
            unbound = ast.copy_location(ast.Call(method, [instance, *node.args], node.keywords), node)
            if call := self._call_to_own(unbound, callee.__func__, keywords):
                return call
        helper = users_function(callee, self.known.home)
        is_record = isinstance(callee, type) and issubclass(callee, tuple) and hasattr(callee, "_fields")
        if (helper or is_record) and (call := self._call_to_own(node, helper or callee, keywords)):
            return call
        is_viewing = effects.name_of(node.func) in effects.VIEWING
        is_library = not helper and (callee is not ABSENT or is_method)
        stores = is_method and bool(changed) and changed[-1] not in node.args

        def argument(item: ast.expr, name: str | None = None) -> Any:
            if isinstance(item, ast.GeneratorExp) and self._reads_all_of(callee, item):
                item = ast.copy_location(ast.ListComp(item.elt, item.generators), item)
            if item in changed or stores or not is_library or (is_viewing and inherited is Use.KEPT):
                return self.rewrite(item, Use.KEPT)
            is_option = name in _OPTIONS or (name and isinstance(self.known.named_by(item), bool))
            return self.rewrite(item, Use.OPTION if is_option else Use.NUMBERS)

        owner = getattr(callee, "__self__", None)
        if isinstance(node.func, ast.Attribute) and (callee is ABSENT or isinstance(owner, np.ndarray | list | dict)):
            use = Use.KEPT if node.func.value in changed else inherited if is_viewing else Use.READ
            function: ast.expr = ast.Attribute(self.rewrite(node.func.value, use), node.func.attr, ast.Load())
        elif type(owner).__name__.endswith("_frozen"):  # stats.t(5).cdf(x) is stats.t.cdf(x, 5)
            return self._call_to_law(node, owner, argument)
        else:
            function = self.rewrite(node.func) if callee is ABSENT else self.lifted(node.func, callee, Use.READ)
        named = [ast.keyword(name, argument(item, name)) for name, item in keywords]
        return ast.Call(ast.copy_location(function, node.func), list(map(argument, node.args)), named)

    def _call_to_law(self, node: ast.Call, frozen: Any, argument: Callable[[ast.expr], Any]) -> ast.expr:
        import scipy.stats

        text, law = _text(node.func), getattr(scipy.stats, frozen.dist.name, frozen.dist)
        try:
            shapes = [self.lifter.lift(value, Use.NUMBERS, text) for value in frozen.args]
            named = [ast.keyword(name, self.lifter.lift(item, Use.NUMBERS, text)) for name, item in frozen.kwds.items()]
        except CannotLift:
            raise CannotCompile(Place(self.known.file, node.lineno), f"`{text}` cannot be compiled") from None
        named += [ast.keyword(keyword.arg, argument(keyword.value)) for keyword in node.keywords]
        law = law if type(law) is type(frozen.dist) else frozen.dist
        method = self.lifter.constant(getattr(law, effects.name_of(node.func)), text)
        return ast.Call(method, [*map(argument, node.args), *shapes], named)

    def _reads_all_of(self, callee: object, generator: ast.GeneratorExp) -> bool:
        """`any` and `all` may stop early, which matters only if an item makes a call that draws."""
        if any(callee is function for function in _EAGER):
            return True
        calls = effects.nodes_in(generator, ast.Call)
        return (callee is any or callee is all) and all(effects.is_pure(self.known.named_by(c.func)) for c in calls)

    def _call_to_own(self, node: ast.Call, callee: Any, keywords: list[tuple[Any, ast.expr]]) -> ast.expr | None:
        """A helper is itself specialised, to the arguments that are known. A named tuple gets its defaults."""
        signature, text = inspect.signature(callee, follow_wrapped=False), _text(node.func)
        if any(isinstance(item, ast.Starred) for item in node.args) or any(name is None for name, _ in keywords):
            return None
        if any(item.kind in (item.VAR_POSITIONAL, item.VAR_KEYWORD) for item in signature.parameters.values()):
            return None
        try:
            given = signature.bind(*node.args, **dict(keywords)).arguments
        except TypeError as error:
            raise CannotCompile(Place(self.known.file, node.lineno), f"`{text}`: {error}", "Mend the call.") from None
        # The arguments stay in the order in which they are written, since each may draw.
        written = [*node.args, *(item for _, item in keywords)]
        names = sorted(given, key=lambda name: written.index(given[name]))
        defaults = {name: item.default for name, item in signature.parameters.items() if name not in given}
        if isinstance(callee, type):
            try:
                named = [ast.keyword(name, self.lifter.lift(item, Use.KEPT, text)) for name, item in defaults.items()]
            except CannotLift:
                return None
            named = [ast.keyword(name, self.rewrite(given[name], Use.KEPT)) for name in names] + named
            return ast.Call(self.lifter.constant(callee, text), [], named)
        values = {name: self.value_of(given[name]) for name in names}
        fixed = defaults | {name: value for name, value in values.items() if value is not ABSENT}
        while True:
            varying = [name for name in names if name not in fixed]
            try:
                residual = self.specialise_helper(callee, fixed, varying)
                break
            except Varies as changed:
                if not set(changed.names) <= given.keys() & fixed.keys():
                    return None
                fixed = {name: value for name, value in fixed.items() if name not in changed.names}
        if residual is None:
            return None
        arguments = [self.rewrite(given[name], Use.KEPT) for name in varying]
        arguments += map(self.lifter.argument, residual.values)
        return ast.Call(self.lifter.constant(residual.function, text), arguments, [])


def _is_literal(node: ast.AST) -> bool:
    if isinstance(node, ast.Tuple):
        return isinstance(node.ctx, ast.Load) and all(map(_is_literal, node.elts))
    return isinstance(node.operand if isinstance(node, ast.UnaryOp) else node, ast.Constant)


def _text(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_text(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else "(...)"
