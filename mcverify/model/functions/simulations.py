"""A user's function of one replicate, as a simulation."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from mcverify.errors import describe_exception
from mcverify.kernels.random.rng import GENERATOR_NAME, Rng
from mcverify.model.experiment import Cell, Raised, Simulation
from mcverify.model.functions.cells import Cells
from mcverify.model.functions.first_checks import Sentinels
from mcverify.model.functions.runner import Runner

if TYPE_CHECKING:
    from mcverify.kernels.rare.tape import Tape
    from mcverify.model.functions.steering import SteeredProgram


class FunctionSimulation(Simulation):
    """Each run has a subclass of its own, which `FunctionExperiment.ready` makes."""

    generator_name = GENERATOR_NAME
    can_be_steered = True
    cells: ClassVar[Cells]
    runner: ClassVar[Runner]
    file: ClassVar[str]  # kept apart, since sending a function to a worker may drop its file's name

    def __init__(self, cell: Cell) -> None:
        super().__init__(cell)
        self.program = self.runner.program(self.cells.case(cell.parameters))
        self._sentinels = Sentinels(self.runner.name, self.program, cell.key)

    @classmethod
    def lengths(cls, parameters: Any) -> dict[str, int]:
        return cls.cells.lengths(parameters)

    def describe(self, error: Exception) -> str:
        return describe_exception(error, self.cells.function.__code__.co_filename, self.file)

    def fill(self, first: int, count: int, out: np.ndarray) -> Raised | None:
        raised: list[Raised] = []

        def on_failure(replicate: int, error: Exception) -> None:
            if not raised or replicate < raised[0][0]:
                raised[:] = [(replicate, self.describe(error))]

        self.program.fill(self.cell.key, first, count, out, on_failure)
        if self.program.compiled is None:  # machine code can change no global
            self._sentinels.after(first, count, out)
        return raised[0] if raised else None

    def data(self, replicate: int) -> dict[str, np.ndarray]:
        return self.program.trace(Rng(self.cell.key, replicate))

    @functools.cached_property
    def _steered_program(self) -> "SteeredProgram":
        from mcverify.model.functions.steering import SteeredProgram  # which a plain run need not wait to import

        return SteeredProgram(self.runner, self.program, self.describe)

    def steered(self, tape: "Tape", out: np.ndarray) -> Callable[[], Raised | None]:
        return self._steered_program.filler(tape, out)

    def steered_data(self, tape: "Tape") -> dict[str, np.ndarray]:
        return self._steered_program.trace(tape)
