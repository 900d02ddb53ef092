"""Decides, for the data and for each method, whether it is compiled, and makes its program for each cell."""

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from mcverify.model.comparisons.batches import BatchDataProgram, BatchMethodProgram
from mcverify.model.comparisons.estimates import STATED
from mcverify.model.comparisons.forms import Form
from mcverify.model.comparisons.programs import DATA, ESTIMATE, DataProgram, MethodProgram
from mcverify.model.compiling.hoisting.specialiser import AlwaysRaises
from mcverify.model.compiling.obstacles import CannotCompile
from mcverify.model.compiling.references import Function, Place
from mcverify.model.functions import batch
from mcverify.model.functions.mixing import refuse_mixing
from mcverify.model.functions.program import Compiled
from mcverify.model.functions.runner import Case, Runner


@dataclasses.dataclass(frozen=True)
class MethodCase(Case):
    source: DataProgram


@dataclasses.dataclass(frozen=True)
class _Driver:
    """Makes the loop around the function that draws or, if `takes_rng` is given, around a method."""

    form: Form
    takes_rng: bool | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "__qualname__", repr(self))  # by which its machine code is stored

    def __call__(self, evaluate: Any) -> Callable[..., int]:
        from mcverify.model.compiling import sharing  # slow to import, and a warm start needs none

        if self.takes_rng is None:
            return sharing.writing(evaluate, self.form)
        return sharing.reading(evaluate, self.form, self.takes_rng)


def _machine_code(runner: Runner, case: Case, source: DataProgram, takes_rng: bool | None) -> Compiled | None:
    """None if every replicate raises an exception."""
    form, _, obstacle = source.outline
    if obstacle:
        code = source.function.__code__
        raise CannotCompile(
            Place(code.co_filename, code.co_firstlineno),
            f"compiled code cannot pass on {obstacle} as data",
            "Return numbers and NumPy arrays of float64, integers or booleans, alone or in a tuple or NamedTuple.",
        )
    with contextlib.suppress(AlwaysRaises):
        return form and runner.machine_code(case, _Driver(form, takes_rng))
    return None


class DataRunner(Runner):
    def __init__(self, function: Function, compile: bool | None) -> None:
        super().__init__(function, DATA, compile)

    def plain_program(self, case: Case) -> DataProgram:
        return DataProgram(self.function, case.arguments)

    def compiled_program(self, case: Case) -> DataProgram:
        program = DataProgram(self.in_pure_python, case.arguments)
        program.compiled = _machine_code(self, case, program, takes_rng=None)
        return program


class MethodRunner(Runner):
    must_draw = False

    def __init__(self, function: Function, name: str, varying: Sequence[str], compile: bool | None) -> None:
        super().__init__(function, ESTIMATE, compile)
        self.name, self.varying = name, list(varying)

    def plain_program(self, case: Case) -> MethodProgram:
        assert isinstance(case, MethodCase)
        return MethodProgram(self.function, case.arguments, self.varying, case.source)

    def compiled_program(self, case: Case) -> MethodProgram:
        assert isinstance(case, MethodCase)
        program = MethodProgram(self.in_pure_python, case.arguments, self.varying, case.source)
        program.compiled = _machine_code(self, case, case.source, takes_rng=program.takes_rng)
        return program


class BatchDataRunner(DataRunner):
    def __init__(self, function: Function) -> None:
        super().__init__(function, compile=False)

    def plain_program(self, case: Case) -> BatchDataProgram:
        return BatchDataProgram(self.function, case.arguments)

    def ready(self, cases: Sequence[Case], mode: str | None = None, is_checked: bool = False) -> None:
        super().ready(cases, mode, is_checked)
        self.mode = batch.MODE
        if not is_checked:
            refuse_mixing(self.function, (self.plain_program(case).outcomes for case in cases), ["a value of the data"])


class BatchMethodRunner(MethodRunner):
    def __init__(self, function: Function, name: str, varying: Sequence[str]) -> None:
        super().__init__(function, name, varying, compile=False)

    def plain_program(self, case: Case) -> BatchMethodProgram:
        assert isinstance(case, MethodCase)
        return BatchMethodProgram(self.function, case.arguments, self.varying, case.source)

    def ready(self, cases: Sequence[Case], mode: str | None = None, is_checked: bool = False) -> None:
        super().ready(cases, mode, is_checked)
        self.mode = batch.MODE
        if not is_checked:
            refuse_mixing(self.function, (self.plain_program(case).outcomes for case in cases), STATED)
