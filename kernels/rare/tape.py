"""The latent normals of several evaluations of a function, a row for each, which its `rng` reads from left to right.

An evaluation that outruns its row goes on in a stream of its own, which its tag names. Tags are drawn afresh for each
proposal, so those further latents need not be remembered: redrawing them is a move that keeps their law.
"""

import numpy as np

from mcverify.kernels.compiler.jit import Array, shared_inline
from mcverify.kernels.random import buffered
from mcverify.kernels.random.draws import NORMAL

MEMO_ENTRIES, MEMO_WIDTH = 1024, 16
# What follows the buffered state: three numbers, the memo of quantiles.py, and then the tags, counts and latents.
_LANE, _LANES, _WIDTH = range(buffered.SIZE, buffered.SIZE + 3)
MEMO = _WIDTH + 1
_TAGS = MEMO + MEMO_ENTRIES * MEMO_WIDTH


class Tape:
    """`latents` has a row for each lane. `used` is how many each lane's last evaluation read."""

    def __init__(self, lanes: int, width: int) -> None:
        start = _TAGS + 2 * lanes
        self.state = buffered.new_state(0, 0, spare=start + lanes * width - buffered.SIZE)
        self.state[_LANE:start] = 0
        self.state[_LANES], self.state[_WIDTH] = lanes, width
        self.address: int = self.state.ctypes.data
        self.lanes, self.width = lanes, width
        self.tags, self.used = self.state[_TAGS:start].reshape(2, lanes)
        self.latents: Array = self.state[start : start + lanes * width].view(np.float64).reshape(lanes, width)

    @property
    def lane(self) -> int:
        """The one that was begun last."""
        return int(self.state[_LANE])


@shared_inline
def begin(address: int, lane: int) -> None:
    state = buffered.integers_at(address)
    lanes, width = state[_LANES], state[_WIDTH]
    state[_LANE] = lane
    buffered.restart(address, state[_TAGS + lane], 0)
    buffered.serve(address, NORMAL, _TAGS + 2 * lanes + lane * width, width)


@shared_inline
def finish(address: int) -> None:
    state = buffered.integers_at(address)
    state[_TAGS + state[_LANES] + state[_LANE]] = state[_WIDTH] + buffered.drawn_past_served(address, NORMAL)
