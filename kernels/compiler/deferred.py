"""Puts off LLVM's work on the parts of a function until the whole is known.

Numba optimises each small function and makes machine code of it, then does both again inside every caller. A part
that Python cannot call needs neither, and that is most of the time that a compilation takes.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

from llvmlite import binding as llvm
from numba.core import cgutils
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.targetconfig import ConfigStack

_WRAPPERS = ("_ZN7cpython", "cfunc.")


class DeferredLibrary(JITCodeLibrary):
    """Holds a function as it was lowered. If other code needs it, it becomes just what Numba would have made."""

    def __init__(self, codegen: Any, name: str) -> None:
        super().__init__(codegen, name)
        self.lowered: list[str] = []
        self.callees: list[Any] = []
        self._environments: dict[str, Any] = {}
        # The order of a sum that may be reassociated must not depend on who compiled it first.
        flags = ConfigStack.top_or_none()
        self._can_wait = flags is not None and not flags.fastmath

    @property
    def is_waiting(self) -> bool:
        return self._can_wait and not self._finalized

    @property
    def codegen(self) -> Any:
        return _WaitingCodegen(self) if self.is_waiting else self._codegen

    def add_ir_module(self, ir_module: Any) -> None:
        if any(function.name.startswith(_WRAPPERS) for function in ir_module.functions):
            self._stop_waiting()
        if self.is_waiting:
            self.lowered.append(cgutils.normalize_ir_text(str(ir_module)))
        else:
            super().add_ir_module(ir_module)

    def add_linking_library(self, library: Any) -> None:
        if self.is_waiting:
            self.callees.append(library)
        else:
            super().add_linking_library(library)

    def finalize(self) -> None:
        if not self.is_waiting:
            super().finalize()
            for name, environment in self._environments.items():
                self._codegen.set_env(name, environment)

    def get_pointer_to_function(self, name: str) -> int:
        if self.is_waiting and name.startswith(_WRAPPERS):
            return 0
        return int(super().get_pointer_to_function(name))

    def get_function(self, name: str) -> Any:
        self._stop_waiting()
        return super().get_function(name)

    def _stop_waiting(self) -> None:
        if self.is_waiting:
            self._can_wait = False
            for text in self.lowered:
                self.add_llvm_module(llvm.parse_assembly(text))
            for library in self.callees:
                self.add_linking_library(library)

    def _ensure_finalized(self) -> None:
        with global_compiler_lock:
            self._stop_waiting()
            super()._ensure_finalized()


class _WaitingCodegen:
    def __init__(self, library: DeferredLibrary) -> None:
        self._library = library

    def set_env(self, name: str, environment: Any) -> None:
        self._library._environments[name] = environment

    def __getattr__(self, name: str) -> Any:
        return getattr(self._library._codegen, name)


@contextlib.contextmanager
def deferring() -> Iterator[None]:
    """Within this, Numba makes deferred libraries. Other threads wait for its lock, so it makes them only for us."""
    with global_compiler_lock:
        cpu_target.target_context.refresh()
        codegen = cpu_target.target_context.codegen()
        usual, codegen._library_class = codegen._library_class, DeferredLibrary
        try:
            yield
        finally:
            codegen._library_class = usual


def parts_of(library: Any) -> tuple[list[str], list[Any]]:
    """All that a function is made of: the text of the parts that are waiting, and the libraries that are finished."""
    texts, finished, reached = [], [], [library]
    for part in reached:  # grows while it is walked
        if getattr(part, "is_waiting", False):
            texts += part.lowered
            reached += [callee for callee in dict.fromkeys(part.callees) if callee not in reached]
        else:
            finished.append(part)
    return texts, finished
