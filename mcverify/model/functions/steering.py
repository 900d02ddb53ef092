"""Runs a user's function on the lanes of a tape, for rare mode."""

import contextlib
from collections.abc import Callable

import numpy as np

from mcverify.errors import InputError, option
from mcverify.kernels.rare import tape as tapes
from mcverify.kernels.rare.generator import CannotSteer, SteeredRng, on_a_tape
from mcverify.kernels.rare.tape import Tape
from mcverify.model.compiling.hoisting.specialiser import AlwaysRaises
from mcverify.model.compiling.obstacles import CannotCompile
from mcverify.model.experiment import Raised
from mcverify.model.functions.program import Compiled, Program
from mcverify.model.functions.runner import Case, Runner
from mcverify.util import position


def refuse_if_unsteerable(error: Exception, description: str) -> None:
    if isinstance(error, CannotSteer):
        raise InputError(
            f"{option('rare', True)} cannot steer this function: {description.removeprefix('CannotSteer: ')}. Draw "
            "only with the methods of rng, such as rng.normal, and pass rng itself to whatever else draws"
        ) from None


class SteeredProgram:
    """As in a plain run, Python computes each lane that machine code leaves to it."""

    def __init__(self, runner: Runner, program: Program, describe: Callable[[Exception], str]) -> None:
        self.program, self.describe = program, describe
        self.compiled: Compiled | None = None
        if program.compiled is not None:
            with contextlib.suppress(CannotCompile, AlwaysRaises):
                self.compiled = runner.machine_code(Case(program.arguments, program.lengths), on_a_tape)

    def filler(self, tape: Tape, out: np.ndarray) -> Callable[[], Raised | None]:
        rng, block, progress = SteeredRng(tape), (out.ctypes.data, out.strides[0]), position.current().numbers

        def fill() -> Raised | None:
            raised: list[Raised] = []

            def on_failure(lane: int, error: Exception) -> None:
                if not raised or isinstance(error, CannotSteer):
                    raised.append((lane, self.describe(error)))
                    refuse_if_unsteerable(error, raised[-1][1])

            lane = 0
            progress[position.REPLICATE] += 1
            while (lane := self._fill_compiled(tape, lane, block)) < tape.lanes:
                progress[position.REPLICATE] += 1
                tapes.begin(tape.address, lane)
                with np.errstate(all="ignore") if self.compiled else contextlib.nullcontext():
                    self.program.evaluate(rng, lane, out[:, lane], on_failure)
                tapes.finish(tape.address)
                lane += 1
            return raised[0] if raised else None

        return fill

    def _fill_compiled(self, tape: Tape, first: int, block: tuple[int, int]) -> int:
        """Returns the first lane that is still to do."""
        if self.compiled is None or first == tape.lanes:
            return first
        code, frame, _ = self.compiled
        with code.borrowed() as loop:
            status = loop(frame.address, tape.address, first, tape.lanes, *block)
        return tape.lanes if status is not None else tape.lane

    def trace(self, tape: Tape) -> dict[str, np.ndarray]:
        tapes.begin(tape.address, 0)
        return self.program.trace(SteeredRng(tape))
