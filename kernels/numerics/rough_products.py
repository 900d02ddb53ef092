"""Products of vectors with a matrix in 16-bit integers, and a rigorous bound on their error.

A processor multiplies four times as many of these as of float64s. The sums are exact, so they do not depend on the
machine or on the shape of a block. Each vector is scaled to a norm of at most NORM and rounded, which moves it by at
most √n/2. So by Cauchy and Schwarz no sum overflows, and `relative_error` holds.
"""

import math
from typing import Any

import llvmlite.binding
import numpy as np
from llvmlite import ir
from numba import config, int32, types
from numba.core import cgutils
from numba.extending import intrinsic

from mcverify.kernels.compiler.jit import Array, inline, routine
from mcverify.kernels.numerics.elementary import as_bits, fma
from mcverify.kernels.numerics.linear import dot

NORM = 32767.0
_FEATURES = llvmlite.binding.get_host_cpu_features().flatten() if config.CPU_FEATURES is None else config.CPU_FEATURES
PANEL = 32 if "+avx512bw" in _FEATURES else 16  # columns: two of the processor's vectors
GROUP = 4  # vectors that share a pass over a panel


def relative_error(n: int) -> float:
    """A product is out by less than this times the norms of the vector and of the longest column."""
    rounding = math.sqrt(n) / (2.0 * NORM)
    return 1.001 * rounding * (2.0 + rounding)


def pack(matrix: Array) -> tuple[Array, float]:
    """The matrix as panels of columns, in which two rows share each 32 bits; and what an integer's 1 stands for."""
    n, p = matrix.shape
    unit = math.sqrt(np.einsum("ij,ij->j", matrix, matrix).max()) / NORM or 1.0
    rounded = np.zeros((n + n % 2, p + -p % PANEL), np.int16)
    rounded[:n, :p] = np.rint(matrix / unit)
    panels = rounded.reshape(len(rounded) // 2, 2, -1, PANEL).transpose(2, 0, 3, 1)
    return np.ascontiguousarray(panels).reshape(len(panels), -1), unit


@inline
def round_vector(values: Array, out: Array) -> float:
    """Into int16s. Returns what an integer's 1 stands for."""
    unit = math.sqrt(dot(values, values)) / NORM
    inverse = 1.0 / unit if unit > 0.0 else 0.0
    for i in range(values.size):
        out[i] = int32(as_bits(fma(values[i], inverse, 1.5 * 2.0**52)))  # the sum's lowest bits are the nearest integer
    return unit


@intrinsic
def _multiply_group(typing_context: Any, vectors: Any, panel: Any, out: Any) -> Any:
    """out[:GROUP, :PANEL] = vectors[:GROUP] · panel, in the form from which LLVM makes one instruction of two terms."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        rows, columns, target = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args, arguments, strict=True)
        )
        word, index = ir.IntType(32), context.get_value_type(types.intp)
        narrow, sums = ir.VectorType(ir.IntType(16), 2 * PANEL), ir.VectorType(word, PANEL)

        def row_of(array: Any, row: int, kind: ir.Type) -> Any:
            offset = builder.mul(builder.extract_value(array.strides, 0), index(row))
            return builder.bitcast(
                builder.gep(builder.bitcast(array.data, cgutils.voidptr_t), [offset]), kind.as_pointer()
            )

        def picked(vector: Any, lanes: list[int]) -> Any:
            return builder.shuffle_vector(vector, vector, ir.Constant(sums, lanes))

        def widened(vector: Any) -> Any:
            return builder.sext(vector, ir.VectorType(word, 2 * PANEL))

        totals = [cgutils.alloca_once_value(builder, sums(None)) for _ in range(GROUP)]
        with cgutils.for_range(builder, builder.udiv(columns.nitems, index(2 * PANEL))) as loop:
            entries = builder.load(
                builder.gep(builder.bitcast(columns.data, narrow.as_pointer()), [loop.index]), align=2
            )
            for row, total in enumerate(totals):
                pair = builder.load(builder.gep(row_of(rows, row, word), [loop.index]), align=2)
                repeated = picked(builder.insert_element(sums(None), pair, word(0)), [0] * PANEL)
                terms = builder.mul(widened(entries), widened(builder.bitcast(repeated, narrow)))
                even, odd = (picked(terms, list(range(start, 2 * PANEL, 2))) for start in (0, 1))
                builder.store(builder.add(builder.load(total), builder.add(even, odd)), total)
        for row, total in enumerate(totals):
            builder.store(builder.load(total), row_of(target, row, sums), align=4)
        return context.get_dummy_value()

    return types.none(vectors, panel, out), generate


@routine
def multiply(vectors: Array, panels: Array, out: Array) -> None:
    """Into int32s. `vectors` has whole groups of rows and an even length, and `out` whole panels of columns."""
    for panel in range(len(panels)):
        for row in range(0, len(vectors), GROUP):
            _multiply_group(vectors[row:], panels[panel], out[row:, panel * PANEL :])
