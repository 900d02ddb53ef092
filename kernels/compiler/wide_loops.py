"""A Numba pipeline that asks LLVM for full-width vectors, four at a time.

Philox and the polynomials are long chains of dependent instructions. Left alone, LLVM runs one
vector through each chain and the processor waits; four side by side take a third less time.
"""

from typing import Any

from llvmlite import ir
from numba.core import ir as numba_ir
from numba.core.compiler import DefaultPassBuilder
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering

from mcverify.kernels.compiler.linking import HelperCompiler

_INTERLEAVE = 4


class _HintingLower(Lower):
    def pre_lower(self) -> None:
        super().pre_lower()
        # llvmlite's own `add` refuses attributes that carry a value.
        set.add(self.function.attributes, '"prefer-vector-width"="512"')

    def post_block(self, block: Any) -> None:
        super().post_block(block)
        jump = block.terminator
        if isinstance(jump, numba_ir.Jump) and self.blkmap[jump.target].is_terminated:  # a loop's back edge
            hint = self.module.add_metadata(["llvm.loop.interleave.count", ir.IntType(32)(_INTERLEAVE)])
            loop = ir.MDValue(self.module, [], name=str(len(self.module.metadata)))
            loop.operands = (loop, hint)  # LLVM wants a loop's node to refer to itself
            self.builder.block.terminator.set_metadata("llvm.loop", loop)


@register_pass(mutates_CFG=True, analysis_only=False)
class _HintingLowering(NativeLowering):
    _name = "mcverify_wide_loops"
    lowering_class = _HintingLower


class WideLoops(HelperCompiler):
    def define_pipelines(self) -> list[Any]:
        manager = DefaultPassBuilder.define_nopython_pipeline(self.state)
        manager.passes = [(_HintingLowering if step is NativeLowering else step, name) for step, name in manager.passes]
        manager.finalize()
        return [manager]
