"""Compiles a user's function, with the helpers that it calls, into self-contained machine code."""

import warnings
from collections.abc import Callable
from typing import Any

import numba
from numba.core import ir, untyped_passes
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.registry import CPUDispatcher

from mcverify.kernels.compiler import machine_code
from mcverify.kernels.compiler.deferred import deferring
from mcverify.model.comparisons.estimates import Estimate
from mcverify.model.compiling import entry, passes
from mcverify.model.compiling.body import Body
from mcverify.model.compiling.estimates import IN_ONE_TYPE
from mcverify.model.compiling.frames import Returns
from mcverify.model.compiling.obstacles import CannotCompile, obstacle_in
from mcverify.model.compiling.references import Function, Place, references, users_function

# Each is spelled out, because a function would otherwise inherit its caller's.
_OPTIONS = {
    "nopython": True, "error_model": "python", "fastmath": False, "forceinline": False, "_nrt": True,
    "no_cpython_wrapper": True, "no_cfunc_wrapper": True,
}  # fmt: skip


class _Compilation:
    def __init__(self, function: Function, returns: Returns, home: str) -> None:
        self.function, self.returns, self.home = function, returns, home
        self.helpers: dict[Function, Any] = {}
        self.obstacles: list[CannotCompile] = []  # Numba wraps an exception in its own
        self._pipeline = type("Pipeline", (_Pipeline,), {"compilation": self})

    def helper_for(self, item: object) -> Any:
        """A helper that the user compiled is compiled again: it would have old globals, and unchecked indices."""
        function = users_function(item, self.home)
        if function is None:
            return None
        if function not in self.helpers:
            options = _OPTIONS | {"boundscheck": True}
            self.helpers[function] = _Helper(function, targetoptions=options, pipeline_class=self._pipeline)
        return self.helpers[function]


class _Helper(CPUDispatcher):
    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        # Numba would compile the function afresh for each constant integer that a caller passes.
        plain = [
            kind if isinstance(kind, numba.types.StringLiteral) else numba.types.unliteral(kind) for kind in arguments
        ]
        return super().get_call_template(tuple(plain), keywords)


@register_pass(mutates_CFG=False, analysis_only=False)
class _Rewrite(FunctionPass):
    _name = "mcverify_rewrite"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        compilation, body = state.pipeline.compilation, Body(state.func_ir)
        try:
            passes.require_assignment(body)
            passes.number_raises(body)
            passes.store_outputs(body)
            passes.route_calls(body)
            passes.operate_as_numpy(body)
            passes.fuse_operators(body)
            passes.fix_objects(body, compilation.helper_for)
        except CannotCompile as obstacle:
            compilation.obstacles.append(obstacle)
            raise numba.TypingError(obstacle.reason) from None
        if state.func_id.func is compilation.function:
            passes.convert_returns(body, entry.conversion(compilation.returns))
        elif _returns_estimates(state):
            passes.convert_returns(body, IN_ONE_TYPE)
        return True


def _returns_estimates(state: Any) -> bool:
    """Whether a helper may do so in several places, with different fields."""
    exits = [block for block in state.func_ir.blocks.values() if isinstance(block.terminator, ir.Return)]
    return len(exits) > 1 and any(item.values[-1] is Estimate for item in references(state.func_id.func))


class _Pipeline(CompilerBase):
    """Numba's, with our pass in place of the one that would compile an inner function without checks."""

    def define_pipelines(self) -> list[Any]:
        manager = DefaultPassBuilder.define_nopython_pipeline(self.state)
        replaced = untyped_passes.MakeFunctionToJitFunction
        manager.passes = [(_Rewrite if step is replaced else step, name) for step, name in manager.passes]
        manager.finalize()
        return [manager]


def compile_loop(
    function: Function, slots: tuple[Any, ...], returns: Returns, driver: Callable[[Any], Any], home: str
) -> machine_code.MachineCode:
    """The machine code of the loop that `driver` makes around the function. Raises CannotCompile."""
    compilation = _Compilation(function, returns, home)
    start = Place.start_of(function)
    try:
        with deferring(), warnings.catch_warnings(action="ignore"):
            loop = driver(entry.evaluation(compilation.helper_for(function), slots, returns, compilation.helper_for))
            compiled = CPUDispatcher(loop, targetoptions=_OPTIONS | {"boundscheck": False})
            signature = (numba.int64,) * loop.__code__.co_argcount
            compiled.compile(signature)
            return machine_code.link(compiled.overloads[signature])
    except MemoryError:
        raise
    except Exception as error:
        files = {helper.__code__.co_filename for helper in compilation.helpers}
        raise next(iter(compilation.obstacles), obstacle_in(error, files, start)) from error
