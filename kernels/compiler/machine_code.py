"""A compiled function as self-contained machine code, which can be stored, sent, and loaded without compiling."""

import contextlib
import ctypes
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import binding as llvm
from numba.core import config
from numba.core.compiler_lock import global_compiler_lock
from numba.core.llvm_bindings import create_pass_builder
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from mcverify.kernels.compiler import allocator
from mcverify.kernels.compiler.deferred import parts_of

_ENTRY = "mcverify_entry"
_ADDRESS = "numba.dynamic.globals"  # begins the name of a variable that holds an address in this process


class LinkError(Exception):
    """The function needs something that only Numba's own loader provides."""


def processor() -> tuple[str, ...]:
    """What machine code made here needs."""
    return tuple(cpu_target.target_context.codegen().magic_tuple())


class Copy:
    """One loaded copy of some machine code, with memory of its own. Only one thread may use it at a time."""

    def __init__(self, code: "MachineCode") -> None:
        with global_compiler_lock:
            code.find_symbols()
            machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
            use_lmm = config.USE_LLVMLITE_MEMORY_MANAGER
            self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine, use_lmm=use_lmm)
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code.content))
            self._engine.finalize_object()
            kind = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p, *[ctypes.c_int64] * code.arity)
            self._entry = kind(self._engine.get_function_address(_ENTRY))
            self._release = ctypes.CFUNCTYPE(ctypes.c_int64)(self._engine.get_function_address(allocator.RELEASE))
        self._result, self._exception = (ctypes.c_int64 * 1)(), (ctypes.c_void_p * 1)()

    def __call__(self, *arguments: int) -> int | None:
        """The function's result, or None if it raised an exception. Either way it keeps no memory."""
        status = self._entry(self._result, self._exception, *arguments)
        if self._release():
            raise MemoryError("there is not enough memory for an array of the compiled function")
        return None if status else int(self._result[0])


class MachineCode:
    """A function from int64s to an int64, with everything that it calls but for some named C functions."""

    def __init__(
        self, content: bytes, arity: int, symbols: set[str], loaders: list[Callable[[], Any]], is_portable: bool
    ) -> None:
        self.content, self.arity, self.symbols, self.loaders = content, arity, symbols, loaders
        self.is_portable = is_portable  # false if it holds an address in this process
        self._idle: list[Copy] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.content, self.arity, self.symbols, self.loaders, self.is_portable)

    def find_symbols(self) -> None:
        """LLVM ends the process when a symbol is missing, so look first."""
        for load in self.loaders:
            load()
        cpu_target.target_context.refresh()  # Numba registers its C functions as it starts
        llvm.add_symbol(allocator.NUMBAS_FREE, llvm.address_of_symbol("NRT_MemInfo_call_dtor"))
        if missing := [name for name in self.symbols if not llvm.address_of_symbol(name)]:
            raise LinkError(f"it calls {min(missing)}, which cannot be found")

    @contextlib.contextmanager
    def borrowed(self) -> Iterator[Copy]:
        try:
            copy = self._idle.pop()
        except IndexError:
            copy = Copy(self)
        try:
            yield copy
        finally:
            self._idle.append(copy)


def link(compiled: Any) -> MachineCode:
    """The machine code of one of Numba's compile results, which was made while `deferring`."""
    texts, finished = parts_of(compiled.library)
    module = llvm.parse_assembly(texts[0])
    for text in texts[1:]:
        module.link_in(llvm.parse_assembly(text))
    module.get_function(compiled.fndesc.llvm_func_name).name = _ENTRY
    for library in finished:
        if library is not rtsys.library:
            module.link_in(library._get_module_for_linking(), preserve=True)

    _keep_only(module, {_ENTRY, "NRT_incref", "NRT_decref", "NRT_MemInfo_data_fast"})
    _prune_reference_counts(module)
    _link_text(module, allocator.RUNTIME)
    _keep_only(module, {_ENTRY, allocator.RELEASE})
    builder = create_pass_builder(_machine(), opt=3, loop_vectorize=True)
    builder.getModulePassManager().run(module, builder)

    needed = _undefined(module)
    if unknown := [name for name in needed if name.startswith("NRT_")]:
        raise LinkError(f"it manages memory through {min(unknown)}")
    loaders = {load for library in _libraries(compiled.library) for load in library._reload_init}
    holds_address = any(item.name.startswith(_ADDRESS) for item in module.global_variables)
    code = MachineCode(
        _machine().emit_object(module),
        len(compiled.signature.args),
        needed,
        list(loaders),
        is_portable=not holds_address,
    )
    code.find_symbols()
    return code


def _libraries(library: Any) -> set[Any]:
    reached, pending = set(), [library]
    while pending:
        current = pending.pop()
        reached.add(current)
        pending += set(getattr(current, "callees", ())) - reached
    return reached


def _machine() -> Any:
    return cpu_target.target_context.codegen()._tm


def _link_text(module: Any, text: str) -> None:
    part = llvm.parse_assembly(text)
    part.triple, part.data_layout = module.triple, module.data_layout
    module.link_in(part)


def _run(module: Any, *passes: str) -> None:
    manager = llvm.create_new_module_pass_manager()
    for name in passes:
        getattr(manager, f"add_{name}_pass")()
    manager.run(module, create_pass_builder(_machine()))


def _keep_only(module: Any, names: set[str]) -> None:
    """Hide all else that the module defines, and drop what is then unused."""
    for item in (*module.functions, *module.global_variables):
        if not item.is_declaration and not item.name.startswith(("llvm.", _ADDRESS)) and item.name not in names:
            item.linkage = "internal"
    _run(module, "global_dead_code_eliminate", "strip_dead_prototype")


def _prune_reference_counts(module: Any) -> None:
    """Numba's pass removes pairs that cancel, while they are still calls that it can recognise."""
    _run(module, "sroa", "simplify_cfg", "always_inliner", "sroa", "instruction_combine", "simplify_cfg", "refprune")


def _undefined(module: Any) -> set[str]:
    items = (*module.functions, *module.global_variables)
    return {item.name for item in items if item.is_declaration and not item.name.startswith("llvm.")}
