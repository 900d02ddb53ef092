"""Changes to Numba's form of a function, which make it compute what its Python computes."""

import collections
import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numba.core import analysis, ir
from numba.core.registry import cpu_target

from mcverify.kernels.library import catalogue
from mcverify.kernels.library.emitting.stubs import Stub
from mcverify.kernels.library.language import formulas, numbers, operations, raising, totals
from mcverify.kernels.library.language.formulas import Formula
from mcverify.model.compiling.body import Body, assigned_by, is_expression, read_by
from mcverify.model.compiling.hoisting import effects
from mcverify.model.compiling.hoisting.raises import OwnRaise
from mcverify.model.compiling.obstacles import CannotCompile
from mcverify.model.compiling.references import ABSENT, Place, attribute_of, is_data

_GIVING_PYTHONS = (operator.not_, operator.is_, operator.is_not, operator.contains)
_GIVING_NUMPYS = {"sum", "mean", "var", "std", "max", "min", "median", "prod", "dot", "matmul", "norm", "quantile"}
_GIVING_NUMPYS |= {"exp", "log", "log1p", "cumsum", "zeros", "ones", "array", "sort", "diag", "bincount"}
_ON_TRUTHS = (operator.add, operator.mul)
_Tree = Any  # a variable, or (operation, *trees)


def _place(statement: Any) -> Place:
    return Place(statement.loc.filename, statement.loc.line)


def _hashable(item: object) -> object:
    return item if getattr(type(item), "__hash__", None) and not is_data(item) else None


def require_assignment(body: Body) -> None:
    """Numba reads a variable that was never assigned as 0."""
    blocks = body.function.blocks
    graph, defined = analysis.compute_cfg_from_blocks(blocks), analysis.compute_use_defs(blocks).defmap
    names = {name for names in defined.values() for name in names if not name.startswith("$")}
    sure = {label: set() if label == graph.entry_point() else set(names) for label in blocks}
    while True:
        before = dict(sure)
        for label in graph.nodes() - {graph.entry_point()}:
            sure[label] = names.intersection(*(sure[item] | defined[item] for item, _ in graph.predecessors(label)))
        if sure == before:
            break
    doubtful: dict[int, list[str]] = {}
    for label, block in blocks.items():
        for statement in block.body:
            is_saved = (
                isinstance(statement, ir.Assign) and isinstance(statement.value, ir.Var) and statement.target.is_temp
            )
            read = {variable.name for variable in read_by(statement)}
            doubtful[id(statement)] = [] if is_saved else sorted(read & names - sure[label])
            if isinstance(statement, ir.Assign):
                sure[label].add(statement.target.name)
    entry = blocks[graph.entry_point()]
    flags = {name: body.scope.redefine("is_assigned", entry.loc) for found in doubtful.values() for name in found}

    def rewrite(statement: Any) -> Iterator[Any]:
        for name in doubtful[id(statement)]:
            yield from body.calling(operations.REQUIRE, [flags[name]], statement.loc)
        yield statement
        if isinstance(statement, ir.Assign) and statement.target.name in flags:
            yield ir.Assign(ir.Const(True, statement.loc), flags[statement.target.name], statement.loc)

    body.edit(rewrite)
    entry.body[:0] = [ir.Assign(ir.Const(False, entry.loc), flag, entry.loc) for flag in flags.values()]


def _is_own_ufunc(callee: Any) -> bool:
    """Whether it is a node of a formula. The library's versions of other ufuncs are faster alone."""
    if _hashable(callee) in formulas.FUSED:
        return True
    return (
        isinstance(callee, np.ufunc)
        and callee.nout == 1
        and not catalogue.replacement_for(callee)
        and _is_typed(callee)
    )


def _is_typed(item: object) -> bool:
    try:
        cpu_target.typing_context.resolve_value_type(item)
    except Exception:
        return False
    return True


def _draws_an_array(body: Body, call: Any) -> bool:
    size = dict(call.kws).get("size")
    is_method = is_expression(body.source_of(call.func), "getattr")
    return is_method and size is not None and getattr(body.source_of(size), "value", 0) is not None


def _is_numpys(body: Body, variable: Any, seen: frozenset[str] = frozenset()) -> bool:
    """Whether it is sure to hold one of NumPy's arrays or numbers, and not a number of Python's."""
    if variable.name in seen:  # its other sources decide
        return True
    seen |= {variable.name}

    def gives_numpys(source: Any) -> bool:
        if isinstance(source, ir.Var):
            return _is_numpys(body, source, seen)
        if is_expression(source, "binop", "inplace_binop", "unary") and source.fn not in _GIVING_PYTHONS:
            return any(_is_numpys(body, operand, seen) for operand in source.list_vars())
        if is_expression(source, "static_getitem"):
            return _is_numpys(body, source.value, seen)
        callee = body.object_of(source.func) if is_expression(source, "call") else None
        if callee is operations.SUBSCRIPT or callee is abs:
            return _is_numpys(body, source.args[0], seen)
        if callee is ABSENT and _draws_an_array(body, source):
            return True
        if isinstance(callee, Stub) and not callee.name.startswith("builtins."):
            return callee.__name__ in _GIVING_NUMPYS
        return isinstance(callee, np.ufunc)

    return len(seen) < 12 and all(map(gives_numpys, body.definitions.get(variable.name) or [None]))


def _is_a_truth(body: Body, variable: Any) -> bool:
    """Whether it is sure to come from a comparison, or from a sum or a product of such."""
    source = body.source_of(variable)
    if is_expression(source, "binop") and source.fn in _ON_TRUTHS:
        return all(_is_a_truth(body, operand) for operand in source.list_vars())
    return is_expression(source, "binop") and source.fn in numbers.COMPARISONS


def operate_as_numpy(body: Body) -> None:
    """Where an operand is NumPy's, there is no need to ask Python what 1 / 0, ~True or True + True is."""

    def is_in_doubt(value: Any) -> bool:
        if is_expression(value, "binop") and value.fn in _ON_TRUTHS:
            return all(_is_a_truth(body, operand) for operand in value.list_vars())
        return is_expression(value, "binop", "unary") and value.fn in (operator.truediv, operator.invert)

    def rewrite(statement: Any) -> Iterator[Any]:
        value = assigned_by(statement)
        if is_in_doubt(value) and any(_is_numpys(body, operand) for operand in value.list_vars()):
            operands = [value.value] if value.op == "unary" else [value.lhs, value.rhs]
            yield from body.calling(formulas.UFUNCS[value.fn], operands, statement.loc, statement.target)
        else:
            yield statement

    body.edit(rewrite)


def _node_of(body: Body, expression: Any) -> tuple[Any, ...] | None:
    """(operation, *variables), if the expression can be part of a formula."""
    if is_expression(expression, "binop") and expression.fn in formulas.UFUNCS:
        return expression.fn, expression.lhs, expression.rhs
    if is_expression(expression, "unary") and expression.fn in formulas.UFUNCS:
        return expression.fn, expression.value
    if is_expression(expression, "call") and expression.vararg is None:
        callee, count, keywords = body.object_of(expression.func), len(expression.args), dict(expression.kws)
        if isinstance(callee, Stub) and totals.takes(callee, count, keywords):
            return callee, *expression.args, *keywords.values()
        if keywords:
            return None
        if callee is pow and count == 2:
            return operator.pow, *expression.args
        if _is_own_ufunc(callee) and count == getattr(callee, "nin", 3 if callee is np.where else 1):
            return callee, *expression.args
    return None


def _may_change_memory(body: Body, statement: Any) -> bool:
    if (
        not isinstance(statement, ir.Assign)
        or not statement.target.is_temp
        or is_expression(statement.value, "inplace_binop")
    ):
        return True
    if not is_expression(statement.value, "call"):
        return False
    callee, source = body.object_of(statement.value.func), body.source_of(statement.value.func)
    name = getattr(source, "attr", "") if callee is ABSENT else getattr(callee, "__name__", "")
    if name in effects.CHANGING_FUNCTIONS or "out" in dict(statement.value.kws):
        return True
    if callee is ABSENT or isinstance(callee, Stub):
        return not name or name in effects.CHANGING_METHODS
    if getattr(callee, "is_compilable", False):  # what hoisting left of a user's helper
        return not getattr(callee, "changes_nothing", False)
    return not effects.is_pure(callee)


def _formula(tree: _Tree, variables: list[Any]) -> Any:
    """Numbers the tree's variables, which are added to the list."""
    if isinstance(tree, tuple):
        return Formula(tree[0], tuple(_formula(part, variables) for part in tree[1:]))
    if tree.name not in (variable.name for variable in variables):
        variables.append(tree)
    return [variable.name for variable in variables].index(tree.name)


def _is_refined_by_stores(body: Body, container: Any) -> bool:
    """Numba learns the type of a new dictionary, or of np.array([...]), from what is stored in it."""
    source = body.source_of(container)
    maker = body.object_of(source.func) if is_expression(source, "call") else None
    return is_expression(source, "build_map") or maker is dict or getattr(maker, "__name__", "") == "empty_inferred"


def fuse_operators(body: Body) -> None:
    """Operators, ufuncs and stores become checked operations, each of as long a formula as can be put off."""
    uses, waiting = body.uses(), dict[str, _Tree]()
    statements: dict[str, Any] = {}

    def tree_of(variable: Any) -> _Tree:
        return waiting.pop(variable.name, variable)

    def written(name: str) -> Iterator[Any]:
        variables: list[Any] = []
        operation = operations.value_of(_formula(waiting.pop(name), variables))
        yield from body.calling(operation, variables, statements[name].loc, statements[name].target)

    def rewrite(statement: Any) -> Iterator[Any]:
        value, place, added = assigned_by(statement), statement.loc, [statement]
        if isinstance(statement, ir.Assign) and (node := _node_of(body, value)):
            name = statement.target.name
            tree = node[0], *map(tree_of, node[1:])
            if not statement.target.is_temp:
                for other in list(waiting):
                    yield from written(other)
            waiting[name], statements[name] = tree, statement
            if not statement.target.is_temp or uses[name] != 1:
                yield from written(name)
            return
        if is_expression(value, "inplace_binop") and value.immutable_fn in formulas.UFUNCS:
            variables = [value.lhs]
            operation = operations.in_place(_formula((value.immutable_fn, value.lhs, tree_of(value.rhs)), variables))
            added = list(body.calling(operation, variables, place, statement.target))
        elif isinstance(statement, ir.SetItem | ir.StaticSetItem) and not _is_refined_by_stores(body, statement.target):
            index = body.assignment(getattr(statement, "index_var", None) or statement.index, place)
            variables = [statement.target, index.target]
            operation = operations.store(_formula(tree_of(statement.value), variables))
            added = [index, *body.calling(operation, variables, place)]
        needed = {variable.name for item in added for variable in read_by(item)}
        for name in list(waiting):
            if name in needed or _may_change_memory(body, statement):
                yield from written(name)
        yield from added

    body.edit(rewrite)


def store_outputs(body: Body) -> None:
    """`ufunc(x, out=y)` is `y[...] = ufunc(x)`. Numba's own checks no shape."""

    def rewrite(statement: Any) -> Iterator[Any]:
        value, place = assigned_by(statement), statement.loc
        ufunc = body.object_of(value.func) if is_expression(value, "call") else None
        if not isinstance(ufunc, np.ufunc) or ufunc.nout != 1 or value.vararg is not None:
            yield statement
            return
        keywords = dict(value.kws)
        out = keywords.pop("out", value.args[-1] if len(value.args) > ufunc.nin else None)
        if out is None:
            yield statement
            return
        yield (everything := body.assignment(ir.Global("...", ..., place), place))
        yield (
            result := body.assignment(
                ir.Expr.call(value.func, value.args[: ufunc.nin], [*keywords.items()], place), place
            )
        )
        yield ir.SetItem(out, everything.target, result.target, place)
        yield ir.Assign(out, statement.target, place)

    body.edit(rewrite)


def route_calls(body: Body) -> None:
    """Calls and subscripts go to our library, but for the calls that are nodes of formulas."""

    def replacement(callee: Any) -> Any:
        if isinstance(callee, Stub):
            return callee
        checked = operations.checked_version(callee) if callable(_hashable(callee)) else None
        return checked or catalogue.replacement_for(callee)

    def call(statement: Any) -> Iterator[Any]:
        value, place = statement.value, statement.loc
        callee, source = body.object_of(value.func), body.source_of(value.func)
        options = {"kws": value.kws, "vararg": value.vararg}
        if (
            callee is ABSENT
            and is_expression(source, "getattr")
            and (method := catalogue.method_replacement(source.attr))
        ):
            yield from body.calling(method, [source.value, *value.args], place, statement.target, **options)
        elif callee is not ABSENT and (stub := replacement(callee)):
            yield from body.calling(stub, value.args, place, statement.target, **options)
        else:
            yield statement

    def rewrite(statement: Any) -> Iterator[Any]:
        value, place = assigned_by(statement), statement.loc
        if is_expression(value, "call") and not _node_of(body, value):
            yield from call(statement)
        elif is_expression(value, "getitem", "static_getitem"):
            stub = catalogue.replacement_for(_hashable(body.object_of(value.value)))
            if stub:
                index = value.index if value.op == "getitem" else value.index_var
                yield from body.calling(stub, [index], place, statement.target)
            elif value.op == "getitem":
                yield from body.calling(operations.SUBSCRIPT, [value.value, value.index], place, statement.target)
            else:
                yield statement
        elif (
            is_expression(value, "binop")
            and value.fn is operator.matmul
            and (stub := catalogue.operator_replacement("@"))
        ):
            yield from body.calling(stub, [value.lhs, value.rhs], place, statement.target)
        elif is_expression(value, "binop") and value.fn is operator.contains:
            yield from body.calling(operations.CONTAINS, [value.lhs, value.rhs], place, statement.target)
        elif is_expression(value, "getattr") and value.attr == "flat":  # Numba checks no index of it
            raise CannotCompile(_place(statement), "`.flat` cannot be compiled", "Write `.ravel()`.")
        else:
            yield statement

    body.edit(rewrite)
    _drop_unread(body)


def _drop_unread(body: Body) -> None:
    while True:
        uses, count = body.uses(), sum(len(block.body) for block in body.function.blocks.values())
        body.edit(functools.partial(_unless_unread, uses))
        if count == sum(len(block.body) for block in body.function.blocks.values()):
            break


def fix_objects(body: Body, helper_for: Callable[[Any], Any]) -> None:
    """Each chain of attributes from a global becomes the object at its end, or what stands in for that."""
    _drop_unread(body)

    def fix(statement: Any) -> Iterator[Any]:
        value = assigned_by(statement)
        item = ABSENT
        if isinstance(value, ir.Global | ir.FreeVar):
            item, text = value.value, value.name.strip("` ")
        elif is_expression(value, "getattr"):
            item = attribute_of(body.object_of(value.value), value.attr)
            text = "" if item is ABSENT else f"{body.text_of(value.value)}.{value.attr}"
        if item is ABSENT:
            yield statement
        else:
            stand_in = helper_for(item) or (None if _is_typed(item) else catalogue.replacement_for(item))
            yield ir.Assign(ir.Global(text, stand_in or item, statement.loc), statement.target, statement.loc)

    body.edit(fix)
    _drop_unread(body)
    for block in body.function.blocks.values():
        for statement in block.find_insts(ir.Assign):
            value = statement.value
            if isinstance(value, ir.Global) and (not _is_typed(value.value) or _draws_elsewhere(value.value)):
                raise CannotCompile(_place(statement), f"`{value.name}` cannot be compiled")


def _draws_elsewhere(item: object) -> bool:
    """Numba has its own versions of the global generators."""
    return isinstance(getattr(item, "__self__", item), effects.STATEFUL) or str(
        getattr(item, "__module__", "")
    ).startswith("numpy.random")


def _unless_unread(uses: collections.Counter[str], statement: Any) -> Iterator[Any]:
    is_unread = isinstance(statement, ir.Assign) and not uses[statement.target.name]
    if not (
        is_unread
        and (isinstance(statement.value, ir.Global | ir.FreeVar | ir.Var) or is_expression(statement.value, "getattr"))
    ):
        yield statement


def number_raises(body: Body) -> None:
    """The status says which of the user's own exceptions it is."""

    def rewrite(statement: Any) -> Iterator[Any]:
        if isinstance(statement, ir.StaticRaise) and statement.exc_class is OwnRaise:
            yield (number := body.assignment(ir.Const(statement.exc_args[0], statement.loc), statement.loc))
            yield from body.calling(raising.RAISE, [number.target], statement.loc)
            statement = ir.StaticRaise(ValueError, (), statement.loc)  # never reached, but a block must end
        yield statement

    body.edit(rewrite)


def convert_returns(body: Body, conversion: Stub) -> None:
    """Numba refuses a function that returns a whole number in one place where it returns a real one in another."""

    def rewrite(statement: Any) -> Iterator[Any]:
        if isinstance(statement, ir.Assign) and is_expression(statement.value, "cast"):
            *before, converted = body.calling(conversion, [statement.value.value], statement.loc)
            yield from (*before, converted)
            statement = ir.Assign(ir.Expr.cast(converted.target, statement.loc), statement.target, statement.loc)
        yield statement

    body.edit(rewrite)
