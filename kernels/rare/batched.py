"""The steered `rng` of a function that computes many replicates at once: a replicate for each lane of a tape."""

import math

import numpy as np

from mcverify.kernels.random.batched import BatchRng
from mcverify.kernels.random.generator.operations import Shape, Values
from mcverify.kernels.random.rng import Rng
from mcverify.kernels.rare.generator import ByInversion
from mcverify.kernels.rare.tape import Tape


class _Columns(BatchRng):
    """Its normals are the tape's next columns."""

    def __init__(self, tape: Tape) -> None:
        super().__init__(tape.lanes)
        self.tape, self.address = tape, tape.address
        self.rewind()

    def rewind(self) -> None:
        self.used, self._rows_so_far = 0, self.tape.latents

    def _standard(self, law: int, shape: Shape, loc: Values = 0.0, scale: Values = 1.0) -> Values:
        tape, start = self.tape, self.used
        self.used += math.prod(shape) // tape.lanes
        if self.used > self._rows_so_far.shape[1]:
            beyond, rng = np.empty((tape.lanes, 2 * (self.used - tape.width))), Rng()
            for tag, row in zip(tape.tags.view(np.uint64), beyond, strict=True):
                rng.restart(0, tag)
                rng.standard_normal(out=row)
            self._rows_so_far = np.hstack([tape.latents, beyond])
        normals = self._rows_so_far[:, start : self.used].copy().reshape(shape)
        is_standard = isinstance(loc, float) and isinstance(scale, float) and (loc, scale) == (0.0, 1.0)
        return normals if is_standard else loc + scale * normals


class SteeredBatchRng(ByInversion, _Columns):
    """Each lane gets the draws that a `SteeredRng` would give it."""
