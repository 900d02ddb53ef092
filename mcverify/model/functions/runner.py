"""Turns any function of the user's into programs: compiled if it can be, and plain Python if not."""

import functools
import inspect
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mcverify.errors import InputError
from mcverify.kernels.random.replicate_loop import over_replicates
from mcverify.model.compiling import jitted
from mcverify.model.compiling.cache import Codes, Driver
from mcverify.model.compiling.frames import Frame, Returns
from mcverify.model.compiling.hoisting.specialiser import AlwaysRaises, Specialiser
from mcverify.model.compiling.obstacles import CURED_BY_REWRITING, CannotCompile
from mcverify.model.compiling.references import Function, Place, Sources, python_of, reached
from mcverify.model.functions import randomness
from mcverify.model.functions.first_checks import FirstChecks
from mcverify.model.functions.program import Compiled, Program
from mcverify.model.parameters import Parameters

COMPILED, PYTHON = "compiled", "python"  # the modes
_MOST_CELLS_READIED = 32
_SIMPLE = (bool, int, float, str, type(None))  # whose `repr` says all


class PlainPythonWarning(UserWarning):
    """A function is not compiled, and so runs more slowly than it could."""


@dataclass(frozen=True)
class Case:
    """What one cell gives a function: its arguments after the generator, and the lengths of its array outcomes."""

    arguments: Mapping[str, Any]
    lengths: Mapping[str, int]


def inspect_code(functions: Iterable[object], module: str | None) -> None:
    """Call this before anything runs the user's functions, in each run. `module` is the one that defines them."""
    starts, home = list(functions), module or "__main__"
    randomness.refuse_other_generators(starts, home)
    jitted.refresh(starts, home)


class Runner:
    """One function, for one run: make another when globals may have changed. It can be sent to a worker.

    The function takes a generator, and then named arguments of any kind. `compile` is as for `mc.experiment`.
    `subject` is the user's function that messages name, if `function` is one of ours around it.
    """

    must_draw = True

    def __init__(
        self, function: Function, returns: Returns, compile: bool | None = None, subject: Function | None = None
    ) -> None:
        self.function, self.returns, self.compile = function, returns, compile
        self.subject = subject or function
        self.name = self.subject.__name__
        self.varying = list(inspect.signature(function, follow_wrapped=False).parameters)[:1]
        self.home = str(self.subject.__module__ or "__main__")
        self.mode = PYTHON if compile is False else COMPILED
        self.is_compiled = self.mode == COMPILED
        self.notice = ""
        self._sources, self._codes = Sources(), Codes(self.home)
        self._latest: tuple[object, Compiled] | None = None

    def __getstate__(self) -> dict[str, object]:
        kept = {name: value for name, value in vars(self).items() if name not in ("_specialisers", "in_pure_python")}
        return kept | {"_latest": None}

    @functools.cached_property
    def _specialisers(self) -> list[Specialiser]:
        return [Specialiser(self._sources, self.home, is_cautious) for is_cautious in (False, True)]

    @functools.cached_property
    def in_pure_python(self) -> Function:
        return jitted.in_pure_python(self.function, self.home)

    def stay_plain(self) -> None:
        self.mode, self.is_compiled = PYTHON, False

    def ready(self, cases: Sequence[Case], mode: str | None = None, is_checked: bool = False) -> None:
        """Compile for these cells, make the first checks, and settle `mode`, `is_compiled` and `notice`.

        `mode` is that of a run that is being resumed. It stays, though the code may then have to run as Python.
        """
        if mode == PYTHON:
            self.stay_plain()
        starts = [self.function, self.subject, *(value for case in cases[:1] for value in case.arguments.values())]
        for item in reached(starts, self.home):  # so that a worker has them all
            self._sources.of(python_of(item))
        obstacle = None
        try:
            programs = [self._program(case) for case in cases]
        except CannotCompile as found:
            obstacle, self.is_compiled = found, False
            programs = [self._program(case) for case in cases]
        if not is_checked:
            held = randomness.held_generators(starts, self.home)
            checks = FirstChecks(self.subject, held, self.must_draw)
            checks.run(_each_code_first(programs))
            obstacle = obstacle or checks.difference
            if checks.left_to_python == checks.successes > 2 and obstacle is None:
                self.notice = (
                    f"{self.name} is compiled, but leaves most replicates to Python, which is slower. The "
                    "usual causes are a whole number beyond 64 bits, a negative power of one, a division by zero, and "
                    "arithmetic on single truths: write 1.0 * n for n, test for zero, and write int(flag) or not flag."
                )
        if obstacle is not None:
            if self.compile:
                raise self._refusal(obstacle) from None
            self.mode, self.is_compiled = mode or PYTHON, False
            self.notice = (
                f"{self.name} runs as plain Python, which is slower, because it cannot be compiled.\n"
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
            return self.plain_program(case)

    def machine_code(self, case: Case, driver: Driver) -> Compiled:
        """Any loop around the function, as in kernels.random.replicate_loop. Raises CannotCompile or AlwaysRaises."""
        if not all(type(value) in _SIMPLE for value in case.arguments.values()):
            return self._specialised(case, driver)
        # One cell after another often gives the same arguments, as when a method reads no parameter.
        request, latest = (repr(case.arguments), case.lengths, driver), self._latest
        if latest is None or latest[0] != request:
            latest = self._latest = request, self._specialised(case, driver)
        return latest[1]

    def _specialised(self, case: Case, driver: Driver) -> Compiled:
        usual, cautious = self._specialisers
        try:
            return self._machine_code(case, driver, usual)
        except CannotCompile as obstacle:
            if obstacle.cure not in CURED_BY_REWRITING:
                raise
            return self._machine_code(case, driver, cautious)

    def _machine_code(self, case: Case, driver: Driver, specialiser: Specialiser) -> Compiled:
        names = list(inspect.signature(self.function, follow_wrapped=False).parameters)
        residual, errors = specialiser.residual(self.function, case.arguments, self.varying)
        if residual is None and names[: len(self.varying)] != self.varying:
            start = Place.start_of(self.function)
            raise CannotCompile(start, "its source cannot be found", f"Put {', '.join(self.varying)} first.")
        function, values = residual or (self.function, [case.arguments[name] for name in names[len(self.varying) :]])
        frame = Frame(values, [case.lengths[name] for name in self.returns.names if name in case.lengths])
        return Compiled(self._codes.of(function, frame.slots, self.returns, driver), frame, errors)

    def _program(self, case: Case) -> Program:
        return self.compiled_program(case) if self.is_compiled else self.plain_program(case)

    def plain_program(self, case: Case) -> Program:
        return Program(self.function, case.arguments, self.returns, case.lengths)

    def compiled_program(self, case: Case) -> Program:
        try:
            compiled = self.machine_code(case, over_replicates)
        except AlwaysRaises:
            compiled = None
        return Program(self.in_pure_python, case.arguments, self.returns, case.lengths, compiled)

    def _refusal(self, obstacle: CannotCompile) -> InputError:
        return InputError(f"{self.name} cannot be compiled.\n{obstacle}\nWithout compile=True it runs as plain Python.")


class Memory:
    """What one experiment's earlier runs in this process have checked, and the notices that they gave."""

    def __init__(self) -> None:
        self._checked: set[str] = set()
        self._noticed: set[str] = set()

    def ready(self, runner: Runner, cases: Sequence[Case], mode: str | None, subject: object) -> None:
        """`subject` tells the code and the cells from others."""
        request, was_compiled = repr((subject, mode == PYTHON, runner.is_compiled)), runner.is_compiled
        runner.ready(cases, mode, is_checked=request in self._checked)
        if runner.is_compiled or not was_compiled:
            self._checked.add(request)
        if runner.notice not in self._noticed:
            runner.give_notice()
            self._noticed.add(runner.notice)


def some_of(cells: Sequence[Parameters]) -> list[Parameters]:
    """Those that are readied. A large grid's other cells are set up as they are reached."""
    return list(cells[:: 1 + (len(cells) - 1) // _MOST_CELLS_READIED or 1])


def _each_code_first(programs: Sequence[Program]) -> list[Program]:
    """There may be no time for all, so one of each machine code comes before the others."""
    firsts = list({id(program.compiled and program.compiled.code): program for program in programs[::-1]}.values())
    return firsts + [program for program in programs if program not in firsts]
