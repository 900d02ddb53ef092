"""Rewrites an expression for one cell: the parts that are the same in every replicate are computed now."""

import ast
import contextlib
import copy
import inspect
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from mcverify.model.compiling.hoisting import effects, iterating, mutables
from mcverify.model.compiling.hoisting.covariances import with_factor
from mcverify.model.compiling.hoisting.known import Known
from mcverify.model.compiling.hoisting.lifting import CannotLift, Lifter, Use
from mcverify.model.compiling.obstacles import CannotCompile
from mcverify.model.compiling.references import ABSENT, Function, compilable, is_named_tuple, users_function

_OPTIONS = {"axis", "axes", "ndmin"}  # whole numbers that decide a type
_EAGER = (sum, max, min, sorted, list, np.fromiter)  # these read all of a generator
_SEEING_ROWS = (sum, max, min, sorted, list, tuple, reversed, zip, enumerate)  # a list of lists is no matrix to these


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
    def __init__(self, known: Known, specialise_helper: SpecialiseHelper, is_cautious: bool) -> None:
        self.known, self.specialise_helper, self.is_cautious = known, specialise_helper, is_cautious
        self.lifter = Lifter(is_changing=lambda value: bool(self.sharing(value)))
        self.captured: set[str] = set()  # the variables that an inner function reads as it runs
        self._targets: dict[ast.expr, ast.expr] = {}  # what gets the items of each iterable

    def sharing(self, value: object) -> list[str]:
        """The known variables through which this value could be changed."""
        return [name for name, held in self.known.variables().items() if mutables.shows_changes_to(value, held)]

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
            self.captured |= (effects.loaded(scope) | effects.assigned_outside(scope)) & self.known.locals
        self.known.varying |= hidden
        try:
            yield
        finally:
            self.known.varying -= hidden

    def rewrite(self, node: Any, use: Use = Use.READ) -> Any:
        if node is None or _is_literal(node):
            return node
        value = self.value_of(node)
        if node in self._targets:
            use = iterating.use_of(node, value, self._targets[node], self.known)
        result = self._in_parts(node, use) if value is ABSENT else self.lifted(node, value, use)
        return ast.copy_location(result, node)

    def iterated(self, loop: ast.For | ast.comprehension) -> Any:
        self._targets.update(iterating.sources_of(loop.iter, loop.target, self.known))
        return self.rewrite(loop.iter, Use.NUMBERS)

    def parameters(self, arguments: ast.arguments) -> ast.arguments:
        """Of an inner function, with no annotations."""
        twin = copy.deepcopy(arguments)
        for argument in effects.nodes_in(twin, ast.arg):
            argument.annotation = None
        twin.defaults = list(map(self._default, arguments.defaults))
        twin.kw_defaults = [default and self._default(default) for default in arguments.kw_defaults]
        return twin

    def _default(self, node: ast.expr) -> Any:
        """Numba computes a default again at each call, so it must be a value that nothing changes."""
        value = self.value_of(node)
        if value is ABSENT or mutables.holds_containers(value):
            reason = "the default of an inner function must be a number or an array that depends only on the parameters"
            raise CannotCompile(self.known.place_of(node), reason, "Pass it in each call.")
        self.captured.update(self.sharing(value))
        return self.rewrite(node)

    def changes_a_global(self, node: ast.AST) -> CannotCompile:
        cure = "Make the array or the list inside the function, or take a copy of it."
        return CannotCompile(self.known.place_of(node), "compiled code cannot change a global", cure)

    def lifted(self, node: ast.expr, value: Any, use: Use) -> Any:
        root = effects.root_of(node)
        if use is Use.KEPT:
            if names := self.sharing(value):
                raise Varies(*names)
            is_named_global = root and root not in self.known.locals and isinstance(node, ast.Name | ast.Attribute)
            if is_named_global or self.known.is_global(value):
                if mutables.holds_containers(value) and self._is_changed_through(node, root):
                    raise self.changes_a_global(node)
                use = Use.READ  # an array is then read-only, so that no change is lost
        try:
            return self.lifter.lift(value, use, _text(node))
        except CannotLift:
            return self._in_parts(node, use)

    def _is_changed_through(self, node: ast.expr, root: str | None) -> bool:
        """Whether it, or a variable that gets it or its items, is changed."""
        assignments = effects.nodes_in(self.known.definition, ast.Assign)
        targets = [item for item in assignments if node in ast.walk(item.value)]
        names = frozenset([root]).union(*map(effects.bound, [*targets, self._targets.get(node, node)]))
        return not names.isdisjoint(self.known.changed)

    def _name(self, node: ast.Name) -> ast.expr:
        if not isinstance(node.ctx, ast.Load) or node.id in self.known.varying:
            return node
        if node.id in self.known.locals:
            raise Varies(node.id)
        place = self.known.place_of(node)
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
            case ast.Subscript():
                return self._subscript(node, use)
            case ast.Attribute(value, name, context):
                return ast.Attribute(
                    self.rewrite(value, inherited if name in effects.VIEWING else Use.READ), name, context
                )
            case ast.BinOp(left, ast.Div() as operator, right):
                return ast.BinOp(self._real(left), operator, self._real(right))
            case ast.BinOp(left, operator, right) if ast.List in (type(left), type(right)):  # it shares their items
                left, right = (self.rewrite(x, inherited if type(x) is ast.List else Use.READ) for x in (left, right))
                return ast.BinOp(left, operator, right)
            case ast.Lambda(arguments, body):
                arguments = self.parameters(arguments)
                with self.inside(node):
                    return ast.Lambda(arguments, self.rewrite(body, inherited))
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
                first = self.iterated(generators[0])
                with self.inside(node):
                    iterables = [first, *map(self.iterated, generators[1:])]
                    loops = [
                        ast.comprehension(loop.target, iterable, list(map(self.rewrite, loop.ifs)), 0)
                        for loop, iterable in zip(generators, iterables, strict=True)
                    ]
                    return type(node)(self.rewrite(item, Use.KEPT), loops)
        is_container = isinstance(node, ast.Tuple | ast.List | ast.Dict | ast.Starred | ast.BoolOp)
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

    def _subscript(self, node: ast.Subscript, use: Use) -> ast.expr:
        is_kept = not isinstance(node.ctx, ast.Load) or (use is Use.KEPT and not self._picks_an_item(node))
        # Lists of lists are read as an array, but what the subscript gives may have to be a list again.
        depth = 0 if is_kept or use is Use.NUMBERS else self._depth_of_lists(node)
        read = Use.READ if isinstance(node.slice, ast.Slice) or depth > 1 else Use.NUMBERS
        item = ast.Subscript(self.rewrite(node.value, Use.KEPT if is_kept else read), self._index(node.slice), node.ctx)
        return self.lifter.call(list, item) if depth == 1 and read is Use.NUMBERS and use is not Use.ITEMS else item

    def _depth_of_lists(self, node: ast.expr) -> int:
        """1 for a list of numbers, 2 for a list of those, and so on, where it is or lies in a known list."""
        value, depth = self.value_of(node), 0
        if value is ABSENT and isinstance(node, ast.Subscript):
            return self._depth_of_lists(node.value) - (not isinstance(node.slice, ast.Slice))
        while isinstance(value, list) and value:
            value, depth = value[0], depth + 1
        return depth

    def _index(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Tuple):
            return ast.copy_location(
                ast.Tuple([self.rewrite(item, Use.NUMBERS) for item in node.elts], ast.Load()), node
            )
        return self.rewrite(node, Use.NUMBERS)

    def _picks_an_item(self, node: ast.Subscript) -> bool:
        container = self.known.named_by(node.value)
        parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        indices = [slice(None) if isinstance(part, ast.Slice) else self.value_of(part) for part in parts]
        if any(isinstance(index, slice | tuple | types.NoneType | types.EllipsisType) for index in indices):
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
        if callee is enumerate and [name for name, _ in keywords] == ["start"]:  # which Numba takes only by position
            return self._call(ast.copy_location(ast.Call(node.func, [*node.args, keywords[0][1]], []), node), inherited)
        if isinstance(callee, types.MethodType) and users_function(callee.__func__, self.known.home):
            method, instance = (self.known.holding(item, node) for item in (callee.__func__, callee.__self__))
            unbound = ast.copy_location(ast.Call(method, [instance, *node.args], node.keywords), node)
            if call := self._call_to_own(unbound, callee.__func__, keywords):
                return call
        helper = users_function(callee, self.known.home)
        if (helper or is_named_tuple(callee)) and (call := self._call_to_own(node, helper or callee, keywords)):
            return call
        is_viewing = effects.name_of(node.func) in effects.VIEWING
        is_library = not helper and (callee is not ABSENT or is_method)
        stores = is_method and bool(changed) and changed[-1] not in node.args

        def argument(item: ast.expr, name: str | None = None) -> Any:
            if isinstance(item, ast.GeneratorExp) and (items := self._as_list(item, callee)):
                return items
            if item in changed or stores or not is_library or (is_viewing and inherited is Use.KEPT):
                return self.rewrite(item, Use.KEPT)
            is_option = name in _OPTIONS or (name and isinstance(self.known.named_by(item), bool))
            sees_rows = any(callee is function for function in _SEEING_ROWS)
            return self.rewrite(item, Use.OPTION if is_option else Use.ITEMS if sees_rows else Use.NUMBERS)

        owner = getattr(callee, "__self__", None)
        if isinstance(node.func, ast.Attribute) and (callee is ABSENT or isinstance(owner, np.ndarray | list | dict)):
            use = Use.KEPT if node.func.value in changed else inherited if is_viewing else Use.READ
            function: ast.expr = ast.Attribute(self.rewrite(node.func.value, use), node.func.attr, ast.Load())
        elif mutables.is_frozen_law(owner):
            return self._call_to_law(node, callee, argument)
        elif callee is np.array and self.is_cautious:  # Numba fills one straight from a comprehension, but of numbers
            function = self.lifter.constant(_array_of_rows, _text(node.func))
        else:
            function = self.rewrite(node.func) if callee is ABSENT else self.lifted(node.func, callee, Use.READ)
        named = [ast.keyword(name, argument(item, name)) for name, item in keywords]
        return ast.Call(ast.copy_location(function, node.func), list(map(argument, node.args)), named)

    def _call_to_law(self, node: ast.Call, method: Any, argument: Callable[[ast.expr], Any]) -> ast.expr:
        """`stats.t(5).cdf(x)` is `stats.t.cdf(x, df=5)`."""
        text, positional, named = _text(node.func), node.args, [(item.arg, item.value) for item in node.keywords]
        if method.__name__ == "rvs":  # whose first arguments would be taken for the law's
            positional, named = positional[2:], [*zip(("size", "random_state"), positional, strict=False), *named]
        try:
            law, parameters = _thawed(method.__self__)
            shapes = [ast.keyword(name, self.lifter.lift(item, Use.NUMBERS, text)) for name, item in parameters.items()]
        except CannotLift:
            raise CannotCompile(self.known.place_of(node), f"`{text}` cannot be compiled") from None
        function = self.lifter.constant(getattr(law, method.__name__), text)
        arguments = list(map(argument, positional))
        return ast.Call(function, arguments, [ast.keyword(name, argument(item)) for name, item in named] + shapes)

    def _as_list(self, generator: ast.GeneratorExp, callee: object) -> ast.expr | None:
        """The items that the callee reads, if that is known."""
        items = ast.copy_location(ast.ListComp(generator.elt, generator.generators), generator)
        may_stop = callee is any or callee is all
        if not may_stop or not iterating.has_effects(generator, self.known):
            is_read = may_stop or any(callee is function for function in _EAGER)
            return self.rewrite(items, Use.ITEMS) if is_read else None
        if effects.loaded(generator.generators[0].iter) & effects.own_names(generator):
            return None
        return iterating.until_decided(self._in_parts(items, Use.READ), callee is any, self.lifter)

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
            raise CannotCompile(self.known.place_of(node), f"`{text}`: {error}", "Mend the call.") from None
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
                handed_over = [fixed.pop(name) for name in set(changed.names)]
                if any(mutables.holds_containers(value) and self.known.is_global(value) for value in handed_over):
                    raise self.changes_a_global(node) from None
        if residual is None:
            return None
        arguments = [self.rewrite(given[name], Use.KEPT) for name in varying]
        arguments += map(self.lifter.argument, residual.values)
        return ast.Call(self.lifter.constant(residual.function, text), arguments, [])


@compilable
def _array_of_rows(values: Any, dtype: Any = None) -> Any:
    return np.array(values, dtype)


def _thawed(frozen: Any) -> tuple[Any, dict[str, Any]]:
    """A frozen law's family, and its parameters by name."""
    import scipy.stats

    if type(frozen).__name__ == "multivariate_normal_frozen":
        return scipy.stats.multivariate_normal, {"mean": frozen.mean, "cov": frozen.cov}
    if not hasattr(frozen, "dist"):
        raise CannotLift
    law = getattr(scipy.stats, frozen.dist.name, None)
    if type(law) is not type(frozen.dist):
        raise CannotLift
    names = [*(getattr(law, "shapes", None) or "").replace(",", " ").split(), "loc", "scale"]
    return law, dict(zip(names, frozen.args, strict=False)) | frozen.kwds


def _is_literal(node: ast.AST) -> bool:
    if isinstance(node, ast.Tuple):
        return isinstance(node.ctx, ast.Load) and all(map(_is_literal, node.elts))
    return isinstance(node.operand if isinstance(node, ast.UnaryOp) else node, ast.Constant)


def _text(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_text(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else "(...)"
