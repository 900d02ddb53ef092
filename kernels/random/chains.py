"""The draws that follow a replicate's first few hundred, from a generator that is several times faster than Philox.

Eight SFC64 generators (Doty-Humphrey's, which NumPy has too) run side by side, and take turns to give a word. Philox
makes their states afresh for each replicate and source, so a draw depends only on its key, replicate and position.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from mcverify.kernels.compiler.jit import Array, routine, wide
from mcverify.kernels.numerics.elementary import as_bits
from mcverify.kernels.random.draws import EXPONENTIAL, NORMAL
from mcverify.kernels.random.streams import exponential, words_to_normals

CHAINS = 8
STATE_WORDS = 3 * CHAINS
GROUP = 64  # draws are made in whole groups. In a group of normals, word i pairs with word i + 32

_VECTOR = ir.VectorType(ir.IntType(64), CHAINS)


@intrinsic
def _advance(typing_context: Any, states: Any, position: Any, out: Any) -> Any:
    """Fill `out` with the words from this position on, where the states must stand. They stay in registers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def vector_at(array: Any, index: Any) -> Any:
            return builder.gep(builder.bitcast(array.data, _VECTOR.as_pointer()), [index], source_etype=_VECTOR)

        def repeated(number: int) -> Any:
            return _VECTOR([number] * CHAINS)

        source, target = (context.make_array(states)(context, builder, arguments[place]) for place in (0, 2))
        homes = [vector_at(source, cgutils.intp_t(word)) for word in range(3)]
        slots = [cgutils.alloca_once_value(builder, builder.load(home, align=8, typ=_VECTOR)) for home in homes]
        first_step, steps = (builder.udiv(count, cgutils.intp_t(CHAINS)) for count in (arguments[1], target.nitems))
        with cgutils.for_range(builder, steps) as loop:
            a, b, c = map(builder.load, slots)
            counter = builder.insert_element(repeated(0), builder.add(first_step, loop.index), cgutils.int32_t(0))
            counters = builder.shuffle_vector(counter, counter, ir.VectorType(cgutils.int32_t, CHAINS)(None))
            word = builder.add(builder.add(a, counters), b)
            rotated = builder.or_(builder.shl(c, repeated(24)), builder.lshr(c, repeated(40)))
            builder.store(builder.xor(b, builder.lshr(b, repeated(11))), slots[0])
            builder.store(builder.add(c, builder.shl(c, repeated(3))), slots[1])
            builder.store(builder.add(rotated, word), slots[2])
            builder.store(word, vector_at(target, loop.index), align=8)
        for slot, home in zip(slots, homes, strict=True):
            builder.store(builder.load(slot), home, align=8)
        return context.get_dummy_value()

    return types.none(states, types.int64, out), generate


@wide
def _to_exponentials(values: Array) -> None:
    for i in range(values.size):
        values[i] = exponential(as_bits(values[i]))


@routine
def fill(law: int, states: Array, position: int, out: Array) -> None:
    """Whole groups of draws, from this position on. BITS leaves the raw words in the floats' bits."""
    _advance(states, position, out)
    if law == EXPONENTIAL:
        _to_exponentials(out)
    elif law == NORMAL:
        for start in range(0, out.size, GROUP):
            words_to_normals(out[start : start + GROUP // 2], out[start + GROUP // 2 : start + GROUP])
