"""The loops that run a user's compiled function once for each replicate."""

from collections.abc import Callable
from typing import Any

from mcverify.kernels.random import buffered
from mcverify.kernels.random.generator.compiled import rng_at

# evaluate(frame, generators, address, stride) calls the function, and writes its outcomes `stride` bytes apart.
Evaluate = Callable[[int, tuple[Any, ...], int, int], None]


def _loop(evaluate: Evaluate, has_second: bool) -> Callable[..., int]:
    def loop(frame: int, state: int, second: int, first: int, stop: int, out: int, stride: int) -> int:
        while first < stop:
            lanes = buffered.prefetch(state, first, stop - first)
            widths = second_widths = buffered.widths_of(state)
            if has_second:
                lanes = buffered.prefetch(second, first, lanes)
                second_widths = buffered.widths_of(second)
            for lane in range(lanes):
                buffered.begin(state, first + lane, lane, widths)
                if has_second:
                    buffered.begin(second, first + lane, lane, second_widths)
                    evaluate(frame, (rng_at(state), rng_at(second)), out + 8 * lane, stride)
                    buffered.finish(second)
                else:
                    evaluate(frame, (rng_at(state),), out + 8 * lane, stride)
                buffered.finish(state)
            first, out = first + lanes, out + 8 * lanes
        return 0

    return loop


def with_one_generator(evaluate: Evaluate) -> Callable[..., int]:
    return _loop(evaluate, has_second=False)


def with_two_generators(evaluate: Evaluate) -> Callable[..., int]:
    return _loop(evaluate, has_second=True)
