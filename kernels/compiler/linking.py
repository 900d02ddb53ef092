"""Keeps LLVM from doing the same work twice.

Numba makes machine code for every function, then copies it into each caller and makes it again. Here a kernel's
machine code is made once and called by name, and a helper's is made only as a part of its callers.
"""

import copy
import functools
import hashlib
import types
from typing import Any

import llvmlite.binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Reference:
    """What a caller links in place of a kernel: no code, and an order to load the kernel before a cached caller."""

    def __init__(self, kernel: Any, arguments: tuple[Any, ...]) -> None:
        self._reload_init = {functools.partial(_load, kernel, arguments)}

    def _ensure_finalized(self) -> None:
        pass

    def _get_module_for_linking(self) -> Any:
        return llvm.parse_assembly("")


def _load(kernel: Any, arguments: tuple[Any, ...]) -> None:
    kernel.compile(arguments)


def call_by_name(kernel: Any, compiled: Any) -> None:
    """Have compiled callers reach this version of a kernel through a symbol that is the same in every process."""
    arguments, description = tuple(compiled.signature.args), copy.copy(compiled.fndesc)
    version = hashlib.sha256(repr(compiled.signature).encode()).hexdigest()[:16]
    description.mangled_name = f"{kernel.__module__}.{kernel.__name__}.{version}"
    llvm.add_symbol(description.mangled_name, compiled.library.get_pointer_to_function(compiled.fndesc.mangled_name))
    kernel.targetctx.remove_user_function(compiled.entry_point)
    kernel.targetctx.insert_user_function(compiled.entry_point, description, [_Reference(kernel, arguments)])


class _KernelLibrary(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """Numba builds a pipeline for each function that is merely declared, too."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                manager, builder = self._codegen._function_pass_manager()
                manager.run(function, builder)


class _HelperLibrary(_KernelLibrary):
    """Optimised, but never made into machine code by itself."""

    codegen = types.SimpleNamespace(set_env=lambda name, environment: None)  # there is no code to give it to

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class _PartLibrary(_HelperLibrary):
    """Only tidied. It is optimised once, within the kernel, and not again in each helper on the way there."""

    def _optimize_final_module(self) -> None:
        pass


class KernelCompiler(Compiler):
    library_class = _KernelLibrary

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library_class(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class HelperCompiler(KernelCompiler):
    """The pipeline of a function that only compiled code calls, and whose loops must not depend on its caller."""

    library_class = _HelperLibrary


class PartCompiler(KernelCompiler):
    """The pipeline of any other function that only compiled code calls."""

    library_class = _PartLibrary
