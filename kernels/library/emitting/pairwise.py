"""The order in which NumPy adds floats. Every sum here keeps to it, so that sums which tie there tie here."""

from collections.abc import Callable

from numba import types

from mcverify.kernels.library.emitting.values import Operand, Variable, as_long_as, stack_slots, when

BLOCK = 128
LANES = 8


def pairwise_sum(length: Operand, sum_of_block: Callable[[Operand, Operand], Operand]) -> Operand:
    """A run is halved until it is a block, which sum_of_block(start, count) adds.

    A block is added in eight lanes, then neighbouring lanes are added in pairs, and then come the last few items.
    """
    left_sums, right_lengths = stack_slots(types.float64, 64), stack_slots(types.intp, 64)
    total, start, count, depth = Variable(0.0), Variable(0), Variable(length), Variable(0)
    for _ in as_long_as(lambda: start.value < length):
        for _ in as_long_as(lambda: count.value > BLOCK):
            half = (count.value >> 1) & -LANES
            depth.value += 1
            right_lengths[depth.value] = count.value - half
            count.value = half
        total.value = sum_of_block(start.value, count.value)
        start.value += count.value
        with when(depth.value > 0):
            right_lengths[0] = 1  # which stops the next loop
            for _ in as_long_as(lambda: right_lengths[depth.value] == 0):
                total.value += left_sums[depth.value]
                depth.value -= 1
            left_sums[depth.value], count.value = total.value, right_lengths[depth.value]
            right_lengths[depth.value] = 0
    return total.value
