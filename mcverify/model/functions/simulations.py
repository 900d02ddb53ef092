"""Runs a user's function of one replicate, compiled or as it is."""

import functools
import sys
import types
import weakref
from typing import Any, ClassVar

import numba
import numpy as np

from mcverify.errors import InputError, describe_exception
from mcverify.inputs.tables import Table
from mcverify.kernels.random import buffered
from mcverify.kernels.random.generator.methods import METHODS
from mcverify.kernels.random.rng import Rng
from mcverify.model.compiling.compiler import compile_loop
from mcverify.model.experiment import Cell, Raised, Simulation
from mcverify.util import position

_CHECKED = 32  # each cell's first replicates run with bounds checks, which Numba otherwise leaves out


class FunctionSimulation(Simulation):
    function: ClassVar[Any]
    file: ClassVar[str]  # kept apart, since sending a function to a worker drops its file's name
    outcome_names: ClassVar[tuple[str, ...]]

    def __init__(self, cell: Cell) -> None:
        super().__init__(cell)
        self.arguments = self.arguments_for(cell.parameters)

    @classmethod
    def arguments_for(cls, parameters: Any) -> dict[str, Any]:
        """Arrays are read-only: every replicate shares them."""
        code = cls.function.__code__
        arguments = {
            name: getattr(parameters, name) for name in code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount]
        }
        for name, value in arguments.items():
            if isinstance(value, Table | tuple):
                arguments[name] = value.values.view() if isinstance(value, Table) else np.array(value)
                arguments[name].flags.writeable = False
        return arguments

    def describe(self, error: Exception) -> str:
        return describe_exception(error, self.function.__code__.co_filename, self.file)

    def trace(self, rng: Any) -> dict[str, np.ndarray]:
        """Run the function in Python. Returns its local arrays as it left them, and what it drew."""
        found: dict[str, Any] = {}
        drawn: dict[str, list[Any]] = {}
        methods = {method.__code__ for method in METHODS.values()}

        def watch(frame: types.FrameType, event: str, value: Any) -> None:
            if event == "return" and frame.f_code is self.function.__code__:
                found.update(frame.f_locals)
            elif event == "return" and frame.f_code in methods and value is not None:
                drawn.setdefault(f"rng.{frame.f_code.co_name}", []).append(np.array(value).ravel())

        previous = sys.getprofile()
        sys.setprofile(watch)
        try:
            with np.errstate(all="ignore"):
                self.function(rng, **self.arguments)
        except Exception:  # the replay's outcomes carry the message; the data up to that point is the clue
            pass
        finally:
            sys.setprofile(previous)
        numbers = {k: np.array(v) for k, v in found.items() if isinstance(v, np.ndarray | np.number | float)}
        return numbers | {name: np.concatenate(values) for name, values in drawn.items()}


class PythonSimulation(FunctionSimulation):
    holds_gil = True
    generator_name = "NumPy's PCG64DXSM"

    def generator(self, replicate: int) -> np.random.Generator:
        return np.random.Generator(
            np.random.PCG64DXSM(np.random.SeedSequence(int(self.cell.key), spawn_key=(replicate,)))
        )

    def fill(self, first: int, count: int, out: np.ndarray) -> Raised | None:
        raised, width = None, len(self.outcome_names)
        progress = position.current().numbers
        for i in range(count):
            progress[position.REPLICATE] = first + i
            try:
                values = self.function(self.generator(first + i), **self.arguments)
                size = len(values) if isinstance(values, tuple) else 1
                if size != width or getattr(values, "_fields", self.outcome_names) != self.outcome_names:
                    raise TypeError(f"the function must return its {width} outcome(s): {', '.join(self.outcome_names)}")
                out[:, i] = values
            except Exception as error:
                out[:, i], raised = np.nan, raised or (first + i, self.describe(error))
        return raised

    def data(self, replicate: int) -> dict[str, np.ndarray]:
        return self.trace(self.generator(replicate))


class CompiledSimulation(FunctionSimulation):
    @classmethod
    def forget_unless(cls, digest: str) -> None:
        """Numba freezes the globals that a function reads, so compiled code must go when one changes."""
        if _compiled.get(cls.function, ("",))[0] != digest:
            _compiled[cls.function] = (digest, {})

    @classmethod
    def loop(cls, is_checked: bool, argument_types: Any) -> Any:
        loops = _compiled.setdefault(cls.function, ("", {}))[1]
        key = (is_checked, argument_types)
        if key not in loops:
            loops[key] = compile_loop(cls.function, cls.outcome_names, *key)
        return loops[key]

    @classmethod
    def check(cls, parameters: Any) -> None:
        cls.loop(True, numba.typeof(tuple(cls.arguments_for(parameters).values())))

    @functools.cached_property
    def argument_types(self) -> Any:
        return numba.typeof(tuple(self.arguments.values()))

    def fill(self, first: int, count: int, out: np.ndarray) -> Raised | None:
        raised, done, arguments = None, 0, tuple(self.arguments.values())
        state = buffered.new_state(self.cell.key, first)
        position.current().counter = state[buffered.REPLICATE :]
        while done < count:
            is_checked = first + done < _CHECKED
            stop = min(count, _CHECKED - first) if is_checked else count
            loop = self.loop(is_checked, self.argument_types)
            try:
                loop(state.ctypes.data, arguments, first, done, stop, out)
                done = stop
            except Exception as error:
                replicate = int(state[buffered.REPLICATE])
                if isinstance(error, IndexError) and "out of bounds" in str(error):
                    raise InputError(self._out_of_bounds(replicate)) from None
                raised = raised or (replicate, self.describe(error))
                out[:, replicate - first], done = np.nan, replicate - first + 1
        return raised

    def _out_of_bounds(self, replicate: int) -> str:
        cause = "an index is out of bounds"
        try:
            self.function(Rng(self.cell.key, replicate), **self.arguments)
        except Exception as error:
            cause = self.describe(error)
        return f"{self.function.__name__}, replicate {replicate}: {cause}. Compiled code would read stray memory there"

    def data(self, replicate: int) -> dict[str, np.ndarray]:
        return self.trace(Rng(self.cell.key, replicate))


_compiled: "weakref.WeakKeyDictionary[Any, tuple[str, dict[Any, Any]]]" = weakref.WeakKeyDictionary()
