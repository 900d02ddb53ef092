"""Draws served one at a time from buffers that are filled by vector loops.

A replicate reads three substreams: raw words, normals and exponentials. The first draws of several
replicates are made together, as many as recent ones used; a replicate that wants more gets them by
itself. A draw's value depends only on its position, so none of this guessing can change a result.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from mcverify.kernels.compiler.jit import Array, Word, address_of, brief_routine, callback, inline, shared_inline
from mcverify.kernels.numerics.elementary import as_bits
from mcverify.kernels.numerics.linear import copy
from mcverify.kernels.numerics.scratch import aligned_rows
from mcverify.kernels.random import chains
from mcverify.kernels.random.draws import BITS, UNIFORM, fill_firsts, fill_rows
from mcverify.kernels.random.streams import uniform

SOURCES = 3  # source s has the law BITS + s, which is BITS, NORMAL or EXPONENTIAL, and reads substream s
_AREA = 2048
HEAD = 256  # a source's draws that come straight from Philox. Starting the chains costs as much as a hundred

# A state is an array of int64: these entries, then one of each of the next for every source, then the buffers.
KEY, _SEEN, HAS_SPILLED, REPLICATE = range(4)
# A source's unread draws lie from _CURSOR to _END. Each replicate has _WIDTH of them made ahead, and *spills* if it
# wants more: replicate _FETCHED_FOR has had _FETCHED in all. Since _SINCE replicates were _SEEN, _SPILLS of them have
# spilled and used _SPILLED_DRAWS together, whose mean becomes _USUAL when the width is next chosen.
_CURSOR, _END, _WIDTH, _FETCHED, _FETCHED_FOR, _SPILLS, _SPILLED_DRAWS, _SINCE, _USUAL = range(4, 40, 4)
_PREFETCH, _REFILL = 40, 41  # addresses: linking these in would triple the time to compile a user's function
_CHAINS = 43
_HEADER = _CHAINS + SOURCES * chains.STATE_WORDS
SIZE = _HEADER + 2 * SOURCES * _AREA


def _view(kind: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(kind)(context, builder)
        length, item = (context.get_constant(types.intp, value) for value in (1 << 59, 8))  # spare room has no limit
        data = builder.inttoptr(arguments[0], array.data.type)
        context.populate_array(array, data=data, shape=[length], strides=[item], itemsize=item, meminfo=None)
        return array._getvalue()

    return kind(types.int64), generate


@intrinsic
def integers_at(typing_context: Any, address: Any) -> Any:
    return _view(types.int64[::1])


@intrinsic
def floats_at(typing_context: Any, address: Any) -> Any:
    return _view(types.float64[::1])


@intrinsic
def _call(typing_context: Any, function: Any, a: Any, b: Any, c: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(64), [ir.IntType(64)] * 3)
        return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), arguments[1:])

    return types.int64(*[types.int64] * 4), generate


@intrinsic
def _rarely(typing_context: Any, condition: Any) -> Any:
    """Tells LLVM to keep registers for the other path."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        flag = ir.IntType(1)
        expect = cgutils.get_or_insert_function(builder.module, ir.FunctionType(flag, [flag, flag]), "llvm.expect.i1")
        return builder.call(expect, [arguments[0], flag(0)])

    return types.boolean(types.boolean), generate


def new_state(key: Word, replicate: int, spare: int = 0) -> Array:
    """Functions here take a state's address, so that handing it around counts no references. Keep it alive.

    The `spare` entries from SIZE on are the caller's.
    """
    # What every replicate writes, from REPLICATE to the ends, fills one cache line.
    state = aligned_rows(1, SIZE + spare + 8)[0, 8 - REPLICATE :].view(np.int64)
    state[:_HEADER] = 0
    state[_FETCHED_FOR : _FETCHED_FOR + SOURCES] = -1
    state[KEY], state[REPLICATE] = np.uint64(key).view(np.int64), replicate
    state[_PREFETCH], state[_REFILL] = address_of(_prefetch), address_of(_refill)
    return state


@inline
def _shared_area(source: int) -> int:
    return _HEADER + 2 * source * _AREA


@inline
def prefetch(address: int, first: int, remaining: int) -> int:
    """Draw ahead for some replicates from `first` on, and return for how many."""
    return _call(integers_at(address)[_PREFETCH], address, first, remaining)


@callback
def _prefetch(address: int, first: int, remaining: int) -> int:
    state, widest = integers_at(address), 1
    for source in range(SOURCES):
        state[_CURSOR + source] = state[_END + source]  # a replicate that raised an exception never finished
        spills = state[_SPILLS + source]
        if spills > 0 and 8 * spills >= state[_SEEN] - state[_SINCE + source]:
            usual = state[_USUAL + source] = (state[_SPILLED_DRAWS + source] + spills - 1) // spills
            state[_WIDTH + source] = 1 if usual == 1 else usual + usual % 2 if usual <= HEAD else 0
            state[_SPILLS + source] = state[_SPILLED_DRAWS + source] = 0
            state[_SINCE + source] = state[_SEEN]
        widest = max(widest, state[_WIDTH + source])
    lanes = min(remaining, _AREA // widest, 1 + 4 * state[_SEEN])
    for source in range(SOURCES):
        width, start = state[_WIDTH + source], _shared_area(source)
        area = floats_at(address)[start : start + lanes * width]
        if width == 1:
            fill_firsts(BITS + source, np.uint64(state[KEY]), first, source, area)
        else:
            fill_rows(BITS + source, np.uint64(state[KEY]), first, source, 0, width, area)
    state[_SEEN] += lanes
    return lanes


@inline
def widths_of(address: int) -> tuple[int, int, int]:
    """How many draws of each source `prefetch` made for a replicate."""
    state = integers_at(address)
    return state[_WIDTH], state[_WIDTH + 1], state[_WIDTH + 2]


@inline
def begin(address: int, replicate: int, lane: int, widths: tuple[int, int, int]) -> None:
    state = integers_at(address)
    state[REPLICATE] = replicate
    for source in range(SOURCES):
        if widths[source]:  # the others stay empty
            start = _shared_area(source) + lane * widths[source]
            state[_CURSOR + source], state[_END + source] = start, start + widths[source]


@inline
def finish(address: int) -> None:
    """Note how much a replicate used of each source that ran out, and drop the rest."""
    state = integers_at(address)
    if _rarely(state[HAS_SPILLED] != 0):
        state[HAS_SPILLED] = False
        for source in range(SOURCES):
            if state[_FETCHED_FOR + source] == state[REPLICATE]:
                state[_SPILLS + source] += 1
                unused = state[_END + source] - state[_CURSOR + source]
                state[_SPILLED_DRAWS + source] += state[_FETCHED + source] - unused
                state[_CURSOR + source] = state[_END + source]


@callback
def _refill(address: int, source: int, asked: int) -> int:
    """Fetch more of this replicate's draws, and return the new cursor."""
    state, start = integers_at(address), _shared_area(source) + _AREA
    is_first = state[_FETCHED_FOR + source] != state[REPLICATE]
    fetched = state[_WIDTH + source] if is_first else state[_FETCHED + source]
    skipped = fetched % 2  # draws come in pairs
    fetched -= skipped
    expected = state[_USUAL + source] - fetched
    size = min(_AREA, max(asked, expected if expected > 0 else fetched // 4))
    size += -size % chains.GROUP
    law, key, floats = BITS + source, np.uint64(state[KEY]), floats_at(address)
    if fetched < HEAD:
        size = min(size, HEAD - fetched)
        fill_rows(law, key, state[REPLICATE], source, fetched, 1 << 33, floats[start : start + size])
    else:
        own = _CHAINS + source * chains.STATE_WORDS
        chain_states = floats[own : own + chains.STATE_WORDS]
        if fetched == HEAD:
            fill_rows(BITS, key, state[REPLICATE], SOURCES + source, 0, 1 << 33, chain_states)
        chains.fill(law, chain_states, fetched, floats[start : start + size])
    state[_FETCHED + source], state[_FETCHED_FOR + source] = fetched + size, state[REPLICATE]
    state[_END + source], state[HAS_SPILLED] = start + size, True
    return start + skipped


@inline
def _source_of(law: int) -> int:
    """UNIFORM is made from BITS."""
    return 0 if law == UNIFORM else law - BITS


@inline
def _next_draw(address: int, source: int) -> float:
    state = integers_at(address)
    cursor = state[_CURSOR + source]
    if _rarely(cursor == state[_END + source]):
        cursor = _call(state[_REFILL], address, source, 1)
    state[_CURSOR + source] = cursor + 1
    return floats_at(address)[np.uint64(cursor)]


@shared_inline
def next_variate(address: int, law: int) -> float:
    """One standard draw."""
    draw = _next_draw(address, _source_of(law))
    return uniform(as_bits(draw)) if law == UNIFORM else draw


@brief_routine
def next_variates(address: int, law: int, loc: float, scale: float, out: Array) -> None:
    """loc + scale × the values of that many calls to `next_variate`. BITS are left as they are."""
    state, done, source = integers_at(address), 0, _source_of(law)
    while done < out.size:
        cursor = state[_CURSOR + source]
        if cursor == state[_END + source]:
            cursor = _call(state[_REFILL], address, source, out.size - done)
        count = min(out.size - done, state[_END + source] - cursor)
        draws, part = floats_at(address)[cursor:], out[done : done + count]
        if law == BITS:
            copy(draws, part)
        elif law == UNIFORM:
            for i in range(part.size):
                part[i] = loc + scale * uniform(as_bits(draws[i]))
        else:
            for i in range(part.size):
                part[i] = loc + scale * draws[i]
        state[_CURSOR + source], done = cursor + count, done + count


@brief_routine
def restart(address: int, key: int, replicate: int) -> None:
    """Go to the start of any replicate, in a state that does not prefetch. The key is given as an int64."""
    state = integers_at(address)
    state[KEY], state[REPLICATE], state[HAS_SPILLED] = key, replicate, False
    for source in range(SOURCES):
        state[_CURSOR + source], state[_FETCHED_FOR + source] = state[_END + source], -1


@inline
def serve(address: int, law: int, start: int, count: int) -> None:
    """Have a law's source give the values at these entries of the state next, and only then go on to its stream."""
    state, source = integers_at(address), _source_of(law)
    state[_CURSOR + source], state[_END + source] = start, start + count


@inline
def drawn_past_served(address: int, law: int) -> int:
    """Since `restart` and `serve`. It is negative while some that were served are left."""
    state, source = integers_at(address), _source_of(law)
    fetched = state[_FETCHED + source] if state[_FETCHED_FOR + source] == state[REPLICATE] else 0
    return fetched - (state[_END + source] - state[_CURSOR + source])


def copy_progress(source: Array, target: Array) -> None:
    """Make a state go on as another would, which may come from another process."""
    target[:_PREFETCH], target[_CHAINS:] = source[:_PREFETCH], source[_CHAINS:]
