"""Which items of a returned tuple the caller reads, so that a costly one need not be computed."""

from typing import Any

from numba.core import ir

Items = frozenset[int | str] | None  # positions and field names; None if any item may be read


def _is_expression(statement: Any, *operations: str) -> bool:
    return isinstance(statement, ir.Assign) and getattr(statement.value, "op", None) in operations


def items_read(typing_context: Any, callee: Any) -> Items:
    """Over all calls to `callee` in the function being typed."""
    if not typing_context.callstack:
        return None
    inference = typing_context.callstack[0].typeinfer
    statements = [statement for block in inference.blocks.values() for statement in block.body]

    def readers(name: str) -> list[Any]:
        """The statements that use a variable, or a copy of it."""
        found = []
        for statement in statements:
            is_assignment = isinstance(statement, ir.Assign)
            if is_assignment and isinstance(statement.value, ir.Var):
                found += readers(statement.target.name) if statement.value.name == name else []
            elif is_assignment and not isinstance(statement.value, ir.Expr):
                continue
            elif any(used.name == name for used in (statement.value if is_assignment else statement).list_vars()):
                found.append(statement)
        return found

    pending = [
        reader
        for statement in statements
        if _is_expression(statement, "call") and inference.typevars[statement.value.func.name].type == callee
        for reader in readers(statement.target.name)
    ]
    if not pending:  # the call is made on the caller's behalf
        return None
    items = set()
    while pending:
        statement = pending.pop()
        if _is_expression(statement, "exhaust_iter"):
            pending += readers(statement.target.name)
        elif _is_expression(statement, "getattr"):
            items.add(statement.value.attr)
        elif _is_expression(statement, "static_getitem") and isinstance(statement.value.index, int):
            if readers(statement.target.name):
                items.add(statement.value.index)
        else:
            return None
    return frozenset(items)
