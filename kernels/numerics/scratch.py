"""Working memory for vector loops, aligned to cache lines."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from mcverify.kernels.compiler.jit import Array, brief_kernel, inline

TILE = 1024  # lanes that go through a vector loop at once
VECTOR = 32  # lanes in one turn of such a loop; fewer are done one by one, at eight times the cost


@inline
def whole_vectors(lanes: int) -> int:
    return (lanes + VECTOR - 1) // VECTOR * VECTOR


@intrinsic
def stack_tile(typing_context: Any) -> Any:
    """An array of TILE float64s that lives until the calling function returns."""
    kind = types.float64[::1]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = cgutils.alloca_once(builder, ir.DoubleType(), size=TILE, zfill=False)
        pointer.align = 64
        array = context.make_array(kind)(context, builder)
        length, item = (context.get_constant(types.intp, value) for value in (TILE, 8))
        context.populate_array(array, data=pointer, shape=[length], strides=[item], itemsize=item, meminfo=None)
        return array._getvalue()

    return kind(), generate


@intrinsic
def prefetch(typing_context: Any, address: Any) -> Any:
    """Start loading the cache line at this address."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.inttoptr(arguments[0], pointer), word(0), word(2), word(1)])
        return context.get_dummy_value()

    return types.none(types.int64), generate


@brief_kernel
def aligned_rows(rows: int, length: int) -> Array:
    """An uninitialised matrix whose rows start on cache lines and hold at least `length` values."""
    stride = (length + 7) // 8 * 8 + 8  # the extra line keeps the rows out of each other's cache sets
    memory = np.empty(rows * stride + 8)
    skip = (-np.int64(memory.ctypes.data) % 64) // 8
    return memory[skip : skip + rows * stride].reshape(rows, stride)
