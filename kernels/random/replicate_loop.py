"""The loop that runs a user's compiled function once for each replicate."""

from collections.abc import Callable
from typing import Any

from mcverify.kernels.random import buffered
from mcverify.kernels.random.generator.compiled import rng_at

# evaluate(frame, (rng,), address, stride) calls the function, and writes its outcomes `stride` bytes apart.
Evaluate = Callable[[int, tuple[Any, ...], int, int], None]


def over_replicates(evaluate: Evaluate) -> Callable[..., int]:
    """`marks` is the address of a word for each replicate, for `catching`. With 0, every exception ends the loop."""
    from mcverify.kernels.library.language.raising import catching  # slow to import, and a warm start needs none

    attempt = catching(evaluate)

    def loop(frame: int, state: int, first: int, stop: int, out: int, stride: int, marks: int) -> int:
        done = 0
        while first + done < stop:
            lanes = buffered.prefetch(state, first + done, stop - first - done)
            widths = buffered.widths_of(state)
            for lane in range(lanes):
                buffered.begin(state, first + done + lane, lane, widths)
                attempt(marks, done + lane, frame, (rng_at(state),), out + 8 * (done + lane), stride)
                buffered.finish(state)
            done += lanes
        return 0

    return loop
