"""Splits a function into the work that depends only on a cell's parameters, done once in Python, and the rest.

The statements are followed in order. One that reads only known values is executed. Any other is rewritten for
compiled code, with the known values that it reads as extra arguments.
"""

import ast
import copy
import functools
import types
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from mcverify.model.compiling.hoisting import effects, mutables, reshaping, unrolling
from mcverify.model.compiling.hoisting.expressions import Expressions, Residual, Varies
from mcverify.model.compiling.hoisting.known import Known
from mcverify.model.compiling.hoisting.lifting import CannotLift, Lifter, Use
from mcverify.model.compiling.hoisting.raises import OwnRaise, Raises
from mcverify.model.compiling.obstacles import CannotCompile
from mcverify.model.compiling.references import ABSENT, Function, Place, Sources, compilable, users_function


class AlwaysRaises(Exception):
    """Every replicate of this cell raises an exception, so there is nothing to compile."""


class _StartAgain(Exception):
    """These variables should never have been known."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names


class Specialiser:
    """Serves all the cells of a run. Those that leave the same code get the same function.

    If it `is_cautious`, its code is longer or slower, but Numba can more often tell the types in it.
    """

    def __init__(self, sources: Sources, home: str, is_cautious: bool = False) -> None:
        self.sources, self.home, self.is_cautious = sources, home, is_cautious
        self._functions: dict[object, Function] = {}

    def residual(
        self, function: Function, fixed: Mapping[str, Any], varying: list[str]
    ) -> tuple[Residual | None, list[Exception]]:
        """None if the function has no source. With it come the exceptions that its `OwnRaise`s stand for."""
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            raises = Raises(self.sources.of(function)[1])
            residual = self.of_helper(function, fixed, varying, (), raises)
            if raises.errors and raises.may_be_caught:
                raises = Raises(raises.file, is_wanted=False)
                residual = self.of_helper(function, fixed, varying, (), raises)
            return residual, raises.errors

    def of_helper(
        self,
        function: Function,
        fixed: Mapping[str, Any],
        varying: list[str],
        callers: tuple[Function, ...],
        raises: Raises,
    ) -> Residual | None:
        definition, file = self.sources.of(function)
        if definition is None or function in callers or effects.nodes_in(definition, ast.Yield, ast.YieldFrom):
            return None
        if call := reshaping.doubtful_in(definition):
            reason = "this may give a view or a copy, and one of the two arrays is then changed"
            raise CannotCompile(
                Place(file, call.lineno), reason, "Take a `.copy()`, or change the array by its own indices."
            )
        never_known: set[str] = set()
        while True:
            known = Known(function, definition, file, self.home)
            known.varying |= set(varying)
            known.scope |= fixed
            known.borrowed = dict(fixed)
            walk = _Walk(self, known, never_known, (*callers, function), raises)
            try:
                body = walk.body(definition)
                break
            except _StartAgain as again:
                never_known |= set(again.names)
        lifter = walk.expressions.lifter
        names = [*varying, *map(Lifter.argument_name, range(len(lifter.values)))]
        arguments = ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])
        rewritten = ast.copy_location(ast.FunctionDef(definition.name, arguments, body, []), definition)
        residual = self._function(rewritten, file, lifter.constants)
        vars(residual).setdefault("changes_nothing", self._changes_nothing(definition, lifter.constants.values()))
        return Residual(residual, lifter.values)

    def _changes_nothing(self, definition: ast.FunctionDef, constants: Iterable[object]) -> bool:
        """If so, a formula in its caller may be put off until after the call."""
        is_called_for_effect = any(isinstance(item.value, ast.Call) for item in effects.nodes_in(definition, ast.Expr))
        helpers = [item for item in constants if users_function(item, self.home)]
        are_harmless = all(getattr(helper, "changes_nothing", False) for helper in helpers)
        return are_harmless and not is_called_for_effect and not effects.changed_in(definition)

    def _function(self, definition: ast.FunctionDef, file: str, constants: dict[str, Any]) -> Function:
        identities = [value if isinstance(value, types.MethodType) else id(value) for value in constants.values()]
        key = file, definition.lineno, ast.dump(definition), *identities
        if key not in self._functions:
            for node in ast.walk(definition):  # parts of different lines have been put together
                node.col_offset, node.end_col_offset = 0, 0  # type: ignore[attr-defined]
                node.end_lineno = getattr(node, "lineno", None)  # type: ignore[attr-defined]
            scope = {**constants, "__name__": __name__}
            exec(compile(ast.fix_missing_locations(ast.Module([definition], [])), file, "exec"), scope)
            self._functions[key] = compilable(scope[definition.name])
        return self._functions[key]


class _Walk:
    def __init__(
        self, owner: Specialiser, known: Known, never_known: set[str], callers: tuple[Function, ...], raises: Raises
    ) -> None:
        self.known, self.never_known, self.is_helper = known, never_known, len(callers) > 1
        of_helper = functools.partial(owner.of_helper, callers=callers, raises=raises)
        self.expressions = Expressions(known, of_helper, owner.is_cautious)
        self.raises = raises
        self.written: list[ast.stmt] = []
        self.peels, self.read = owner.is_cautious, frozenset[str]()

    def body(self, definition: ast.FunctionDef) -> list[ast.stmt]:
        self.read = frozenset[str]().union(*map(effects.loaded, definition.body))
        for name in sorted(self.never_known):
            if name in self.known.scope:
                self._hand_over(name, definition)
            self.known.forget(name)
        if not self._follow(definition.body):
            self.written.append(ast.Return(None))
        nodes = (node for statement in reversed(self.written) for node in ast.walk(statement))
        if not self.is_helper and not any(isinstance(node, ast.Return) for node in nodes):
            raise AlwaysRaises
        return self.written

    def _unwrapped(self, statement: ast.stmt) -> list[ast.stmt] | None:
        """The statements that stand for this one. A `try` needs no handlers: Python takes over what raises."""
        match statement:
            case ast.If(test, body, otherwise):
                choice = self.expressions.value_of(test)
                if choice is ABSENT or (isinstance(choice, np.ndarray) and choice.size != 1):
                    return None
                return body if choice else otherwise
            case ast.Try(body, _, otherwise, []):
                self.raises.may_be_caught = True
                return body + otherwise
            case ast.With([ast.withitem(ast.Call(function, [], options), None)], body):
                is_quiet = all(getattr(option.value, "value", None) in ("ignore", "warn") for option in options)
                return body if is_quiet and self.known.named_by(function) is np.errstate else None
            case ast.Assert() if not __debug__:
                return []
            case ast.Assert(test, message):
                error = ast.Call(ast.Name("AssertionError", ast.Load()), [message] if message else [], [])
                failure = ast.If(ast.UnaryOp(ast.Not(), test), [ast.Raise(error)], [])
                return [ast.fix_missing_locations(ast.copy_location(failure, statement))]
            case ast.Expr(ast.Call(function)) if self.known.named_by(function) is warnings.warn:
                return [ast.copy_location(ast.Raise(), statement)]
            case ast.AnnAssign(target, _, value):
                return [ast.copy_location(ast.Assign([target], value), statement)] if value else []
            case ast.Assign([ast.Tuple()] as targets, ast.GeneratorExp(item, loops)):  # unpacking reads it all
                items = ast.copy_location(ast.ListComp(item, loops), statement)
                return [ast.copy_location(ast.Assign(targets, items), statement)]
            case ast.Assign([ast.Tuple()]):
                inner = unrolling.without_star(statement, self.read)
                self.known.locals = self.known.locals.union(*map(effects.bound, inner or []))
                return inner
            case ast.Pass() | ast.Expr(ast.Constant()):
                return []
        return None

    def _follow(self, statements: list[ast.stmt]) -> bool:
        """For statements that each replicate runs once. Returns whether they end the function."""
        for statement in statements:
            if (inner := self._unwrapped(statement)) is not None:
                if self._follow(inner):
                    return True
                continue
            is_held = effects.bound(statement) & (self.never_known | (self.expressions.captured & self.known.varying))
            if not is_held and not isinstance(statement, ast.If | ast.Raise) and self.known.can_execute(statement):
                if self._executed(statement):
                    continue
                statement = ast.copy_location(ast.Raise(), statement)
            if isinstance(statement, ast.For) and (turns := self._turns_of(statement)):
                if self._follow(turns):
                    return True
                continue
            self._write(statement)
            if isinstance(statement, ast.Return | ast.Raise):
                return True
        return False

    def _turns_of(self, loop: ast.For) -> list[ast.stmt] | None:
        iterable = ABSENT if hasattr(loop, "is_peeled") else self.expressions.value_of(loop.iter)
        return None if iterable is ABSENT else unrolling.turns_of(loop, iterable, self.known, self.peels)

    def _executed(self, statement: ast.stmt) -> bool:
        """False if it raises. An inner function was given the values that its variables had, so those must stay."""
        captured = self.expressions.captured - self.never_known
        if names := effects.bound(statement) & captured:
            raise _StartAgain(sorted(names))
        kept = {name: value for name, value in self.known.variables().items() if name in captured}
        try:
            self.known.execute(statement, kept.values())
        except MemoryError:
            raise
        except Exception:
            read = [self.known.scope.get(name) for name in effects.loaded(statement)]
            if touched := [name for name, value in kept.items() if mutables.shows_changes_to(read, value)]:
                raise _StartAgain(touched) from None
            return False
        return True

    def _write(self, statement: ast.stmt) -> None:
        is_simple = isinstance(statement, ast.Assign) and not (
            effects.nodes_in(statement, ast.NamedExpr)
            or any(effects.loaded(target) & effects.bound(statement) for target in statement.targets)
        )
        bound, values = effects.bound(statement), self.expressions.lifter.values
        if names := bound & self.expressions.captured & self.known.scope.keys():
            raise _StartAgain(sorted(names))
        if not is_simple:  # it may read the old value, or leave it
            for name in sorted(bound):
                if name in self.known.scope and name in self.known.locals:
                    self._hand_over(name, statement)
            self.known.varying |= bound
        while True:
            count = len(values)
            try:
                self.written += self._rewritten([statement])
                break
            except Varies as varies:
                del values[count:]
                if varies.names[1:] or varies.names[0] not in self.known.scope:
                    self._give_up_on(varies.names, statement)
                self._hand_over(varies.names[0], statement)
        for name in bound:
            self.known.forget(name)

    def _give_up_on(self, names: Sequence[str], statement: ast.AST) -> None:
        if names[1:] and all(getattr(self.known.scope.get(name), "shape", None) == () for name in names):
            reason = f"`{names[0]}` and `{names[1]}` are one array of no dimensions"  # two numbers, to compiled code
            raise CannotCompile(self.known.place_of(statement), reason, "Use a number.")
        if given := [name for name in names if name in self.known.borrowed]:
            if self.is_helper:
                raise Varies(*given)
            kind = type(self.known.borrowed[given[0]]).__name__
            reason = f"compiled code cannot use `{given[0]}`, which is of the type {kind}"
            raise CannotCompile(self.known.place_of(statement), reason, "Pass numbers or NumPy arrays.")
        raise _StartAgain(names)

    def _hand_over(self, name: str, statement: ast.AST) -> None:
        """From here on, compiled code holds the variable."""
        value = self.known.scope[name]
        lent = [given for given, item in self.known.borrowed.items() if mutables.shows_changes_to(value, item)]
        if lent and self.is_helper:
            raise Varies(*lent)
        sharing = self.expressions.sharing(value)
        if sharing[1:] or (name in self.expressions.captured and name not in self.never_known):
            self._give_up_on(sharing or [name], statement)
        is_global = self.known.is_global(value)
        if is_global and name in self.known.changed and mutables.holds_containers(value):
            raise self.expressions.changes_a_global(statement)
        try:
            lifted = self.expressions.lifter.lift(value, Use.READ if is_global else Use.KEPT, name)
        except CannotLift:
            self._give_up_on([name], statement)
        self.written.append(ast.copy_location(ast.Assign([ast.Name(name, ast.Store())], lifted), statement))
        self.known.forget(name)

    def _rewritten(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        """For statements that compiled code runs."""
        rewritten: list[ast.stmt] = []
        for statement in statements:
            inner = self._unwrapped(statement)
            with self.raises.within(self.known.place_of(statement)):
                rewritten += self._rewritten(inner) if inner is not None else [self._statement(statement)]
        return rewritten

    def _exception(self, statement: ast.Raise) -> ast.expr:
        lifter, number = self.expressions.lifter, self.raises.number_of(statement, self.expressions.value_of)
        return lifter.constant(ValueError, "raise") if number is None else lifter.call(OwnRaise, ast.Constant(number))

    def _statement(self, statement: Any) -> ast.stmt:
        rewrite, twin = self.expressions.rewrite, copy.copy(statement)
        match statement:
            case ast.Raise():
                twin.exc, twin.cause = self._exception(statement), None
            case ast.Assign(targets, value):
                is_stored = all(isinstance(target, ast.Subscript) for target in targets)
                twin.value = rewrite(value, Use.READ if is_stored else Use.KEPT)
                twin.targets = list(map(rewrite, targets))
            case ast.AugAssign(target, _, value):
                use = Use.KEPT if isinstance(value, ast.List) else Use.READ  # a list that grows keeps the new items
                twin.target, twin.value = rewrite(target), rewrite(value, use)
            case ast.Return(value):
                twin.value = rewrite(value, Use.KEPT)
            case ast.Expr(value):
                twin.value = rewrite(value)
            case ast.For(target):
                twin.target, twin.iter = rewrite(target), self.expressions.iterated(statement)
            case ast.If(test) | ast.While(test):
                twin.test = rewrite(test)
            case ast.FunctionDef(decorator_list=[]):
                twin.args, twin.returns = self.expressions.parameters(statement.args), None
            case ast.Break() | ast.Continue() | ast.Delete():
                pass
            case ast.Nonlocal(names) if self.known.locals.issuperset(names):  # not a state that outlives the call
                pass
            case _:
                place, kind = self.known.place_of(statement), type(statement).__name__.lower()
                cure = "Write it with plain loops, conditions and arrays."
                raise CannotCompile(place, f"this kind of statement ({kind}) cannot be compiled", cure)
        if hasattr(statement, "body"):
            with self.expressions.inside(statement):
                twin.body = self._rewritten(statement.body) or [ast.Pass()]
        if hasattr(statement, "orelse"):
            twin.orelse = self._rewritten(statement.orelse)
        result: ast.stmt = twin
        return result
