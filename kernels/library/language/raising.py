"""A user's own `raise`, which fails a replicate without ending the loop or asking Python.

Compiled functions return a status, which is 1 for any exception. Such a `raise` returns 1 plus its number.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from mcverify.kernels.compiler import allocator
from mcverify.kernels.library.emitting.values import Pointer, Value, call, emit, site, when
from mcverify.kernels.library.language.operations import Operation

_STATUS = ir.IntType(32)


def _raise(number: Value) -> None:
    convention, builder = site().context.call_conv, site().builder
    with builder.if_then(cgutils.true_bit):  # the block that follows a return must still be there to write to
        convention.set_static_user_exc(builder, ValueError)  # for a handler that Numba has compiled itself
        builder.ret(builder.trunc((number + 1).llvm, _STATUS))


RAISE = Operation("<own raise>", _raise)


def _status_of(operation: Any, arguments: tuple[Value, ...]) -> Any:
    """Runs it as a function of its own, so that an exception returns to here."""
    context, builder, kinds = site().context, site().builder, [argument.type for argument in arguments]
    convention, module = context.call_conv, builder.module
    function = ir.Function(module, convention.get_function_type(types.none, kinds), module.get_unique_name("attempt"))
    function.linkage = "internal"
    function.attributes.add("alwaysinline")
    inner = ir.IRBuilder(function.append_basic_block())
    given = convention.decode_arguments(inner, kinds, function)
    emit(context, inner, lambda *values: call(operation, *values), kinds, given)
    convention.return_native_none(inner)
    return convention.call_function(builder, function, types.none, kinds, [item.llvm for item in arguments])[0]


def catching(operation: Any) -> Operation:
    """attempt(marks, place, *arguments) puts the number of the `raise` that stops the operation in marks[place]."""

    def attempt(marks: Value, place: Value, *arguments: Value) -> None:
        context, builder = site().context, site().builder
        status = _status_of(operation, arguments)
        with builder.if_then(status.is_error, likely=False):
            number = Value(types.int64, builder.sext(status.code, cgutils.intp_t)) - 1
            with when((number < 1) | (marks == 0)):
                context.call_conv.return_status_propagate(builder, status)
            release = ir.FunctionType(cgutils.intp_t, [])
            builder.call(cgutils.get_or_insert_function(builder.module, release, allocator.RELEASE), [])
            words = Pointer(types.CPointer(types.int64), builder.inttoptr(marks.llvm, cgutils.intp_t.as_pointer()))
            words[place] = number

    return Operation(f"<attempt {operation.name}>", attempt)
