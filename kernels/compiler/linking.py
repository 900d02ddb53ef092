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


class _HelperLibrary(JITCodeLibrary):
    """Optimised, but never made into machine code by itself."""

    codegen = types.SimpleNamespace(set_env=lambda name, environment: None)  # there is no code to give it to

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class HelperCompiler(Compiler):
    """The pipeline of a function that only compiled code calls."""

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _HelperLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
