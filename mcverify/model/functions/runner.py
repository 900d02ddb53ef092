"""Turns any function of the user's into programs: compiled if it can be, and plain Python if not."""

import functools
import inspect
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from mcverify.errors import InputError
from mcverify.kernels.random import replicate_loop
from mcverify.model.compiling import jitted
from mcverify.model.compiling.cache import Codes, Driver
from mcverify.model.compiling.frames import Frame, Returns
from mcverify.model.compiling.obstacles import CannotCompile
from mcverify.model.compiling.references import Function, Sources, is_jitted, reached
from mcverify.model.compiling.specialiser import AlwaysRaises, Specialiser
from mcverify.model.functions import randomness
from mcverify.model.functions.first_checks import FirstChecks
from mcverify.model.functions.program import Compiled, Program

COMPILED, PYTHON = "compiled", "python"  # the modes
_DRIVERS = {1: replicate_loop.with_one_generator, 2: replicate_loop.with_two_generators}


class PlainPythonWarning(UserWarning):
    """A function is not compiled, and so runs more slowly than it could."""


class Case(NamedTuple):
    """What one cell gives a function: its arguments after the generators, and the lengths of its array outcomes."""

    arguments: Mapping[str, Any]
    lengths: Mapping[str, int]


def inspect_code(functions: Iterable[object], module: str | None) -> None:
    """Call this before anything runs the user's functions, in each run. `module` is the one that defines them."""
    starts, home = list(functions), module or "__main__"
    randomness.refuse_other_generators(starts, home)
    jitted.refresh(starts, home)


class Runner:
    """One function, for one run: make another when globals may have changed. It can be sent to a worker.

    The function takes `generators` generators, one or two, and then named arguments of any kind. `compile` is as for
    `mc.experiment`. `subject` is the user's function that messages name, if `function` is one of ours around it.
    """

    def __init__(
        self,
        function: Function,
        returns: Returns,
        compile: bool | None = None,
        generators: int = 1,
        subject: Function | None = None,
    ) -> None:
        self.function, self.returns, self.compile, self.generators = function, returns, compile, generators
        self.subject = subject or function
        self.home = str(self.subject.__module__ or "__main__")
        self.mode = PYTHON if compile is False else COMPILED
        self.is_compiled = self.mode == COMPILED
        self.notice = ""
        self._sources, self._codes = Sources(), Codes(self.home)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name not in ("_specialiser", "_pure")}

    @functools.cached_property
    def _specialiser(self) -> Specialiser:
        return Specialiser(self._sources, self.home)

    @functools.cached_property
    def _pure(self) -> Function:
        return jitted.in_pure_python(self.function, self.home)

    def ready(self, cases: Sequence[Case], mode: str | None = None, is_checked: bool = False) -> None:
        """Compile for these cells, make the first checks, and settle `mode`, `is_compiled` and `notice`.

        `mode` is that of a run that is being resumed. It stays, though the code may then have to run as Python.
        """
        if mode == PYTHON:
            self.mode, self.is_compiled = PYTHON, False
        starts = [self.function, self.subject, *(value for case in cases[:1] for value in case.arguments.values())]
        for item in reached(starts, self.home):  # so that a worker has them all
            self._sources.of(item.py_func if is_jitted(item) else item)
        obstacle = None
        try:
            programs = [self._program(case) for case in cases]
        except CannotCompile as found:
            obstacle, self.is_compiled = found, False
            programs = [self._program(case) for case in cases]
        if not is_checked:
            held = randomness.held_generators(starts, self.home)
            checks = FirstChecks(self.subject, held, self.generators)
            checks.run(_each_code_first(programs))
            obstacle = obstacle or checks.difference
            if checks.left_to_python == checks.successes > 2 and obstacle is None:
                self.notice = (
                    f"{self.subject.__name__} is compiled, but leaves most replicates to Python, which is slower. The "
                    "usual causes are a whole number beyond 64 bits, a negative power of one, and a division by zero: "
                    "write 1.0 * n for n, and test for zero."
                )
        if obstacle is not None:
            if self.compile:
                raise self._refusal(obstacle) from None
            self.mode, self.is_compiled = mode or PYTHON, False
            self.notice = (
                f"{self.subject.__name__} runs as plain Python, which is slower, because it cannot be compiled.\n"
                f"{obstacle}\nTo run it as it is without this notice, give its decorator compile=False."
            )

    def give_notice(self) -> None:
        if self.notice:
            warnings.warn_explicit(self.notice, PlainPythonWarning, "mcverify", 0)

    def program(self, case: Case) -> Program:
        """The function in one cell. One that takes a branch which `ready` did not see may be compiled now."""
        try:
            return self._program(case)
        except CannotCompile as obstacle:
            if self.compile:
                raise self._refusal(obstacle) from None
            return Program(self.function, case.arguments, self.returns, case.lengths)

    def machine_code(self, case: Case, driver: Driver) -> Compiled:
        """Any loop around the function, as in kernels.random.replicate_loop. Raises CannotCompile or AlwaysRaises."""
        names = list(inspect.signature(self.function, follow_wrapped=False).parameters)
        residual = self._specialiser.residual(self.function, case.arguments, names[: self.generators])
        function, values = residual or (self.function, [case.arguments[name] for name in names[self.generators :]])
        frame = Frame(values, [case.lengths[name] for name in self.returns.names if name in case.lengths])
        return Compiled(self._codes.of(function, frame.slots, self.returns, driver), frame)

    def _program(self, case: Case) -> Program:
        if not self.is_compiled:
            return Program(self.function, case.arguments, self.returns, case.lengths)
        try:
            compiled = self.machine_code(case, _DRIVERS[self.generators])
        except AlwaysRaises:
            compiled = None
        return Program(self._pure, case.arguments, self.returns, case.lengths, compiled)

    def _refusal(self, obstacle: CannotCompile) -> InputError:
        return InputError(
            f"{self.subject.__name__} cannot be compiled.\n{obstacle}\nWithout compile=True it runs as plain Python."
        )


def _each_code_first(programs: Sequence[Program]) -> list[Program]:
    """There may be no time for all, so one of each machine code comes before the others."""
    firsts = list({id(program.compiled and program.compiled.code): program for program in programs[::-1]}.values())
    return firsts + [program for program in programs if program not in firsts]
