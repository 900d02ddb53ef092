"""Calls by name to machine code that lives elsewhere: our native loops, scipy.special and LAPACK.

Code that holds a name, and no address, can be cached on disk. `link` gives the name its address in each process.
"""

import functools
import importlib
import inspect
import pkgutil
from collections.abc import Callable
from types import FunctionType
from typing import Annotated, Any

import llvmlite.binding
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from mcverify.kernels.compiler.jit import kernel
from mcverify.kernels.library.emitting.values import Operand, Pointer, Value, as_value, cast, emit, site, stack_slots

PREFIX = "mcverify.library."
_SPECIAL, _LAPACK = "scipy.special.cython_special", "scipy.linalg.cython_lapack"
_PURE = ("readnone", "nounwind", "willreturn")  # LLVM may move such a call out of a loop, or drop one that is not used

# The types of a native loop's parameters.
Whole = Annotated[Operand, types.intp]
Real = Annotated[Operand, types.float64]
Truth = Annotated[Operand, types.boolean]
Wholes = Annotated[Pointer, types.CPointer(types.int64)]
Reals = Annotated[Pointer, types.CPointer(types.float64)]


@functools.cache
def link(symbol: str) -> int:
    """Make a symbol known to this process, and return its address."""
    module, _, name = symbol.removeprefix(PREFIX).rpartition(".")
    if module in (_SPECIAL, _LAPACK):
        address = get_cython_function_address(module, name)
    else:
        address = pkgutil.resolve_name(f"{module}:{name}").address()
    llvmlite.binding.add_symbol(symbol, address)
    return int(address)


@functools.cache
def _linker(symbol: str) -> Callable[[], int]:
    return functools.partial(link, symbol)


def _declared(module: str, name: str, prototype: ir.FunctionType) -> ir.Function:
    symbol = f"{PREFIX}{module}.{name}"
    link(symbol)
    site().context.active_code_library._reload_init.add(_linker(symbol))  # Numba runs these as it loads from disk
    return cgutils.get_or_insert_function(site().builder.module, prototype, symbol)


def _entry(arguments: tuple[Any, ...]) -> Any:
    return body(arguments)  # type: ignore[name-defined]  # noqa: F821 - each native loop's copy has its own


class Native:
    """Decorates a loop that is compiled once, at its first use. It cannot allocate, so it is given pointers."""

    def __init__(self, function: Callable[..., Operand]) -> None:
        self._function, signature = function, inspect.signature(function)
        self._kinds = [item.annotation.__metadata__[0] for item in signature.parameters.values()]
        self._returned = signature.return_annotation.__metadata__[0] if signature.return_annotation else types.none

    def address(self) -> int:
        function, kinds = self._function, self._kinds

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            result = emit(context, builder, function, kinds, cgutils.unpack_tuple(builder, arguments[0]))
            return context.cast(builder, result.llvm, result.type, self._returned)

        body = intrinsic(lambda typing_context, arguments: (self._returned(arguments), generate))
        # The copy bears the loop's name and file, by which the cache knows it.
        name = function.__name__
        code = _entry.__code__.replace(co_filename=function.__code__.co_filename, co_name=name, co_qualname=name)
        entry: Any = kernel(FunctionType(code, {"body": body, "__name__": function.__module__}), _nrt=False)
        signature = (types.Tuple(kinds),)
        entry.compile(signature)
        self._compiled = entry.overloads[signature]  # keeps the machine code alive
        return int(self._compiled.library.get_pointer_to_function(self._compiled.fndesc.llvm_func_name))

    def __call__(self, *operands: Operand) -> Operand:
        convention, builder = site().context.call_conv, site().builder
        arguments = as_value(tuple(cast(*pair) for pair in zip(operands, self._kinds, strict=True)))
        prototype = convention.get_function_type(self._returned, [arguments.type])
        callee = _declared(self._function.__module__, self._function.__name__, prototype)
        status, result = convention.call_function(builder, callee, self._returned, [arguments.type], [arguments.llvm])
        with builder.if_then(status.is_error, likely=False):
            convention.return_status_propagate(builder, status)
        return Value(self._returned, result)


def special(name: str, *operands: Operand) -> Operand:
    """A function of doubles from scipy.special."""
    wanted = f'"double ({"double, " * len(operands)}int __pyx_skip_dispatch)"'
    exported = importlib.import_module(_SPECIAL).__pyx_capi__
    variants = [prefix + name for prefix in ("", "__pyx_fuse_0", "__pyx_fuse_1", "__pyx_fuse_0_1")]
    matching = [variant for variant in variants if wanted in repr(exported.get(variant))]
    if not matching:
        raise NotImplementedError(f"scipy.special.{name} does not take {len(operands)} real numbers")
    prototype = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * len(operands) + [cgutils.int32_t])
    function = _declared(_SPECIAL, matching[0], prototype)
    set.update(function.attributes, _PURE)
    arguments = [cast(operand, types.float64).llvm for operand in operands]
    return Value(types.float64, site().builder.call(function, [*arguments, cgutils.int32_t(0)]))


def pure_function(name: str, formula: Callable[[Operand], Operand], argument: Operand) -> Operand:
    """A function of one double, written once in each module. Its calls can be merged, and moved out of loops."""
    prototype = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()])
    function = cgutils.get_or_insert_function(site().builder.module, prototype, PREFIX + name)
    if function.is_declaration:
        function.linkage = "internal"
        set.update(function.attributes, (*_PURE, "noinline"))
        builder = ir.IRBuilder(function.append_basic_block())
        builder.ret(emit(site().context, builder, formula, [types.float64], function.args).llvm)
    return Value(types.float64, site().builder.call(function, [cast(argument, types.float64).llvm]))


def lapack(name: str, *operands: Operand) -> Operand:
    """Call a LAPACK routine, which takes everything by reference, and return its last argument: the status."""

    def reference(operand: Operand) -> Pointer:
        if isinstance(operand, Pointer):
            return operand
        value = as_value(ord(operand) if isinstance(operand, str) else operand)
        kind = types.uint8 if isinstance(operand, str) else types.int32 if value.dtype == types.intp else types.float64
        slot = stack_slots(kind)
        slot[0] = value
        return slot

    builder, references = site().builder, [reference(operand) for operand in (*operands, 0)]
    function = _declared(_LAPACK, name, ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(references)))
    builder.call(function, [builder.bitcast(item.llvm, cgutils.voidptr_t) for item in references])
    return references[-1][0]
