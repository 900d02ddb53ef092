"""The decorators that compile kernels and their parts."""

import contextlib
import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.extending import intrinsic

from mcverify.kernels.compiler.cache import KernelCache
from mcverify.kernels.compiler.linking import HelperCompiler, KernelCompiler, PartCompiler, call_by_name
from mcverify.kernels.compiler.wide_loops import WideLoops

Function = TypeVar("Function", bound=Callable[..., Any])
Array = np.ndarray[Any, Any]
Word = Any  # a numpy.uint64; adding a plain int to one makes a float in Numba

# Each is spelled out, because a callee would otherwise inherit its caller's.
_COMMON: dict[str, Any] = {
    "nopython": True, "error_model": "numpy", "fastmath": False, "forceinline": False, "boundscheck": False,
    "no_cfunc_wrapper": True,
}  # fmt: skip


class _Compiled(CPUDispatcher):
    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        # Numba would compile the function afresh for each constant integer that a caller passes.
        return super().get_call_template(tuple(map(numba.types.unliteral, arguments)), keywords)

    def __reduce__(self) -> str:
        return str(self.__name__)  # a worker imports it, with its cache, and does not compile a copy

    def add_overload(self, compiled: Any) -> None:
        if not self.targetoptions["_nrt"] and _holds_an_array(compiled.signature.return_type):
            raise TypeError(f"{self.__name__} counts no references, so its caller would free the array that it returns")
        super().add_overload(compiled)


class _Kernel(_Compiled):
    @global_compiler_lock
    def compile(self, signature: Any) -> Any:
        if signature in self.overloads or not isinstance(self._cache, KernelCache):
            return super().compile(signature)
        with self._cache.turn_to_compile(signature, self.targetctx.codegen()):
            return super().compile(signature)

    def add_overload(self, compiled: Any) -> None:
        super().add_overload(compiled)
        is_importable = getattr(sys.modules[self.__module__], self.__name__, None) is self
        if is_importable and not self.targetoptions["forceinline"]:
            call_by_name(self, compiled)


class _Helper(_Compiled):
    """Has no entry from Python until one is wanted: making them would double the time to compile."""

    @functools.cached_property
    def _entry(self) -> Any:
        return numba.njit(lambda *arguments: self(*arguments))

    def __call__(self, *arguments: Any) -> Any:
        return self._entry(*arguments)


def _holds_an_array(kind: Any) -> bool:
    return isinstance(kind, numba.types.Array) or any(map(_holds_an_array, getattr(kind, "types", ())))


def _helper(function: Function, pipeline: type = PartCompiler, **options: Any) -> Function:
    # Without the runtime there is no reference counting, so slicing an array in a hot loop is free.
    options = _COMMON | {"_nrt": False, "no_cpython_wrapper": True} | options
    return cast(Function, _Helper(function, targetoptions=options, pipeline_class=pipeline))


def kernel(function: Function, **options: Any) -> Function:
    """Compile an entry point: it may allocate, releases the GIL, and is cached on disk.

    Compiled code calls it and takes no copy, so it adds nothing to the time that its callers take to compile.
    """
    options = _COMMON | {"nogil": True, "_nrt": True} | options
    dispatcher = _Kernel(function, targetoptions=options, pipeline_class=KernelCompiler)
    with contextlib.suppress(RuntimeError):  # no cache folder is writable, or the sources are being edited
        dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def brief_kernel(function: Function) -> Function:
    """A kernel that keeps the GIL: handing it to another thread and back would take longer than the work."""
    return kernel(function, nogil=False)


def callback(function: Function) -> Function:
    """A kernel of int64s that is called through its address, so that its code is not linked into the caller."""
    return kernel(function, no_cfunc_wrapper=False)


@functools.cache
def address_of(function: Any) -> int:
    signature = (numba.int64,) * function.py_func.__code__.co_argcount
    function.compile(signature)
    compiled = function.overloads[signature]
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_cfunc_wrapper_name))


def subkernel(function: Function) -> Function:
    """Compile a part of a kernel. It may allocate."""
    return _helper(function, _nrt=True)


def routine(function: Function) -> Function:
    """Compile a helper that allocates nothing, so the GPU can run it too. It must not return an array."""
    return _helper(function)


def shared_routine(function: Function) -> Function:
    """A routine that is large, or has many callers: like a kernel it is cached on disk, and called without a copy."""
    return kernel(function, _nrt=False)


def brief_routine(function: Function) -> Function:
    """A shared routine that keeps the GIL, so that Python's threads take turns in it."""
    return kernel(function, _nrt=False, nogil=False)


def shared_inline(function: Function) -> Function:
    """A brief routine that is pasted into its callers from the cache, so that its set-up can leave their loops."""
    return kernel(function, _nrt=False, nogil=False, forceinline=True)


def inline(function: Function) -> Function:
    """A routine that is pasted into its caller, so that the caller's loop vectorises."""
    return _helper(function, forceinline=True)


def by_device(kind: Callable[..., Any], on_cpu: Function, on_gpu: Callable[..., Any]) -> Function:
    """A routine with two bodies that give the same values."""
    both: Any = kind(on_cpu)
    both.py_func = on_gpu  # which numba-cuda compiles
    return cast(Function, both)


@intrinsic
def _keep_out_of_line(typing_context: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.function.attributes.update(("noinline", "cold"))
        return context.get_dummy_value()

    return numba.types.none(), generate


def with_shortcut(shortcut: Callable[..., float], rarely_fails: bool = False) -> Callable[[Function], Function]:
    """An inline routine that, on a CPU, first tries a quicker way to the same value: NaN if that cannot tell.

    If it rarely fails, the full way stays a call: LLVM would hoist its set-up to where every caller pays for it.
    """

    def decorate(function: Function) -> Function:
        in_full = inline(function)

        def apart(*arguments: float) -> float:
            _keep_out_of_line()
            return float(in_full(*arguments))

        fallback = routine(apart) if rarely_fails else in_full

        def either(*arguments: float) -> float:
            value = shortcut(*arguments)
            return value if value == value else fallback(*arguments)

        return cast(Function, by_device(inline, either, function))

    return decorate


def without_shortcut(function: Function) -> Function:
    """The plain body of a routine that has two."""
    return inline(cast(Any, function).py_func)


def wide(function: Function) -> Function:
    """A routine made of simple loops over a tile, which get the widest vectors there are."""
    return _helper(function, WideLoops)


def reduction(function: Function) -> Function:
    """An inline routine whose sum may be reordered, which lets it vectorise. NaN stays NaN."""
    return _helper(function, HelperCompiler, forceinline=True, fastmath={"reassoc", "contract"})
