"""The loop that runs a user's compiled function once for each replicate."""

from typing import Any

import numba
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from mcverify.kernels.compiler.jit import Array
from mcverify.kernels.random import buffered
from mcverify.kernels.random.generator.compiled import rng_at


@intrinsic
def _store(typing_context: Any, out: Any, column: Any, outcomes: Any) -> Any:
    """out[:, column] = outcomes, which may be a tuple of mixed types or one number."""
    kinds = list(outcomes) if isinstance(outcomes, types.BaseTuple) else [outcomes]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(out)(context, builder, arguments[0])
        for row, kind in enumerate(kinds):
            value = builder.extract_value(arguments[2], row) if isinstance(outcomes, types.BaseTuple) else arguments[2]
            indices = [context.get_constant(types.intp, row), arguments[1]]
            place = cgutils.get_item_pointer(context, builder, out, array, indices)
            builder.store(context.cast(builder, value, kind, types.float64), place)
        return context.get_dummy_value()

    return types.none(out, types.intp, outcomes), generate


def replicate_loop(function: Any) -> Any:
    """A compiled loop that calls function(rng, *arguments) for columns start to stop of `out`."""

    def loop(address: int, arguments: tuple[Any, ...], first: int, start: int, stop: int, out: Array) -> None:
        rng = rng_at(address)
        while start < stop:
            lanes = buffered.prefetch(address, first + start, stop - start)
            widths = buffered.widths_of(address)
            for lane in range(lanes):
                buffered.begin(address, first + start + lane, lane, widths)
                _store(out, start + lane, function(rng, *arguments))
                buffered.finish(address)
            start += lanes

    return numba.njit(loop, nogil=True, no_cfunc_wrapper=True)
