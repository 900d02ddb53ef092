"""Finds code whose result turns on whether `reshape` or `ravel` gives a view or a copy.

NumPy decides that by an array's order in memory, which compiled code does not always keep.
"""

import ast
import functools

from mcverify.model.compiling.hoisting import effects

_IN_C_ORDER = frozenset({"arange", "copy", "empty", "eye", "full", "identity", "linspace", "ones", "zeros"})


def _reshaped(call: ast.Call) -> ast.expr | None:
    if effects.name_of(call.func) not in ("ravel", "reshape"):
        return None
    is_function = not isinstance(call.func, ast.Attribute) or effects.name_of(call.func.value) in ("np", "numpy")
    return next(iter(call.args), None) if is_function else call.func.value  # type: ignore[attr-defined]


def _assignments(definition: ast.FunctionDef) -> list[tuple[str, ast.expr]]:
    found = effects.nodes_in(definition, ast.Assign)
    return [(target.id, item.value) for item in found for target in item.targets if isinstance(target, ast.Name)]


def _is_made_in_c_order(name: str, definition: ast.FunctionDef) -> bool:
    """By np.zeros and its like, or by a draw."""

    def is_fresh(value: ast.expr) -> bool:
        if not isinstance(value, ast.Call) or any(keyword.arg == "order" for keyword in value.keywords):
            return False
        is_draw = isinstance(value.func, ast.Attribute) and effects.name_of(value.func.value) == "rng"
        is_copy_function = effects.name_of(value.func) == "copy" and value.args  # np.copy keeps the order
        return (is_draw and "permut" not in effects.name_of(value.func)) or (
            effects.name_of(value.func) in _IN_C_ORDER and not is_copy_function
        )

    values = [value for target, value in _assignments(definition) if target == name]
    return bool(values) and name not in effects.parameters_of(definition.args) and all(map(is_fresh, values))


def _is_read_after(name: str, call: ast.Call, definition: ast.FunctionDef) -> bool:
    loops = [
        loop for loop in effects.nodes_in(definition, ast.For, ast.While) if call in effects.nodes_in(loop, ast.Call)
    ]
    if name in effects.parameters_of(definition.args) or any(name not in effects.bound(loop) for loop in loops):
        return True
    return any(node.id == name and node.lineno > call.lineno for node in effects.nodes_in(definition, ast.Name))


@functools.lru_cache(maxsize=1 << 10)
def doubtful_in(definition: ast.FunctionDef) -> ast.Call | None:
    """A call after which one of the two arrays is changed, and the other is read."""
    changed = effects.changed_in(definition)
    stores = [node.value for node in effects.nodes_in(definition, ast.Subscript) if isinstance(node.ctx, ast.Store)]
    for call in effects.nodes_in(definition, ast.Call):
        source = _reshaped(call)
        name = source and effects.root_of(source)
        if not name or _is_made_in_c_order(name, definition):
            continue
        results = {target for target, value in _assignments(definition) if value is call}
        if name in results and name not in effects.parameters_of(definition.args):  # no other name is left
            continue
        is_result_changed = call in stores or any(changed.get(result, 0) > call.lineno for result in results)
        is_source_changed = bool(results - {name}) and changed.get(name, 0) > call.lineno
        if is_source_changed or (is_result_changed and _is_read_after(name, call, definition)):
            return call
    return None
