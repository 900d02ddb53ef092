"""What every launch needs. In Numba's simulator a thread is a Python thread, so everything is smaller there."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import config, cuda

from mcverify.kernels.reduce.counting import NONE, OPERATION, OTHER, PREMISE, ROW

IS_SIMULATED = bool(config.ENABLE_CUDASIM)
THREADS = 4 if IS_SIMULATED else 256
Fill = Callable[[int, int, Any], None]


def shared(routine: Any) -> Callable[..., Any]:
    """A CPU routine for use in a CUDA kernel. A real GPU recompiles it; the simulator calls it as it is."""
    if not IS_SIMULATED:
        return routine

    def bare(value: Any) -> Any:
        if isinstance(value, tuple):
            return getattr(type(value), "_make", tuple)(map(bare, value))
        value = getattr(value, "_item", value)
        return getattr(value, "_ary", value)

    return lambda *arguments: routine(*bare(arguments))


def to_device(fields: Any) -> Any:
    """A named tuple with its arrays copied to the GPU."""
    return fields._make(cuda.to_device(x) if isinstance(x, np.ndarray) else x for x in fields)


def blocks_for(threads: int) -> int:
    """Kernels stride over their work, so a few waves of blocks are enough."""
    return min(-(-threads // THREADS), 2 if IS_SIMULATED else 1 << 15)


def affordable_lanes(bytes_a_lane: int, most: int) -> int:
    """A power of two whose arrays take at most a quarter of the free memory."""
    if IS_SIMULATED:
        return min(most, 512)
    room = cuda.current_context().get_memory_info().free // 4 // bytes_a_lane
    if room < 4:
        raise MemoryError("the GPU has too little free memory for this cell")
    return min(most, 1 << (int(room).bit_length() - 1))


@cuda.jit(device=True)
def layout(given: Any, is_plain: bool) -> tuple[int, int, int, int]:
    """A series or an event. For a plain column, constants let the compiler drop the other cases."""
    return (given[ROW], NONE, NONE, 0) if is_plain else (given[ROW], given[OTHER], given[PREMISE], given[OPERATION])


def with_few_registers(function: Any) -> Any:
    """cuda.jit for a kernel that mostly waits for memory, and so gains more from threads than from registers."""
    return cuda.jit(function, **({} if IS_SIMULATED else {"max_registers": 64}))
