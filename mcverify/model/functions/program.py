"""A user's function with one cell's arguments, which fills blocks of replicates as machine code or in Python."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from mcverify.errors import RunError
from mcverify.kernels.compiler.machine_code import MachineCode
from mcverify.kernels.random import buffered
from mcverify.kernels.random.rng import Rng
from mcverify.model.compiling.frames import Frame, Returns
from mcverify.model.functions.tracing import tracing
from mcverify.util import position

OnFailure = Callable[[int, Exception], None]  # is given a replicate, and the exception that it raised


class WrongOutcomes(TypeError):
    """A function returned something other than its outcomes."""


class Compiled(NamedTuple):
    code: MachineCode
    frame: Frame
    errors: list[Exception]  # that it raises itself. A replicate's mark is the number of its one, from 1, or else 0

    def failures(self, marks: np.ndarray) -> list[tuple[Exception, np.ndarray]]:
        """Each exception that occurred, with the places of its marks."""
        found = [(error, np.flatnonzero(marks == number)) for number, error in enumerate(self.errors, 1)]
        return [(error, places) for error, places in found if places.size]


NO_MARKS = np.zeros(0, np.int64)


def address_of_marks(marks: np.ndarray) -> int:
    return marks.ctypes.data if marks.size else 0


class Program:
    """`function(rng, **arguments)`, whose outcomes take consecutive rows of a block.

    Machine code raises wherever it cannot be sure of giving Python's result. Python then computes that replicate from
    the same draws, so its value or its exception is always Python's.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        arguments: Mapping[str, Any],
        returns: Returns,
        lengths: Mapping[str, int],
        compiled: Compiled | None = None,
    ) -> None:
        self.function, self.arguments, self.returns, self.compiled = function, dict(arguments), returns, compiled
        self.lengths = dict(lengths)
        self.rows = [name for name in returns.names for _ in range(lengths.get(name, 1))]  # each row's outcome

    def fill(self, key: np.uint64, first: int, count: int, out: np.ndarray, on_failure: OnFailure) -> None:
        """Write replicates first, first + 1, ... into out[:, :count].

        Of the replicates that machine code fails with one exception, `on_failure` gets only the earliest, and last.
        """
        if self.compiled is None:
            rng, progress = Rng(key), position.current().numbers
            for column in range(count):
                progress[position.REPLICATE] = first + column
                self.fill_one(rng, first + column, out[:, column], on_failure)
            return
        state, spare, done = buffered.new_state(key, first), None, 0
        marks = np.zeros(count if self.compiled.errors else 0, np.int64)
        position.current().counter = state[buffered.REPLICATE :]
        while (
            done := done + self.fill_compiled(state, first + done, count - done, out[:, done:], marks[done:])
        ) < count:
            spare = spare or Rng(key)
            with np.errstate(all="ignore"):
                self.fill_one(spare, first + done, out[:, done], on_failure)
            done += 1
        for error, places in self.compiled.failures(marks):
            out[:, places] = np.nan
            on_failure(first + int(places[0]), error)

    def fill_compiled(
        self, state: np.ndarray, first: int, count: int, out: np.ndarray, marks: np.ndarray = NO_MARKS
    ) -> int:
        """Returns how many were done before one was left to Python. Without `marks`, each that raises is."""
        assert self.compiled is not None
        if count == 0:
            return 0
        if out.shape[0] < len(self.rows) or out.shape[1] < count or not _has_dense_rows(out):
            raise ValueError("a block must have a row of adjacent 64-bit floats for each outcome")
        block = out.ctypes.data, out.strides[0], address_of_marks(marks)
        with self.compiled.code.borrowed() as loop:
            status = loop(self.compiled.frame.address, state.ctypes.data, first, first + count, *block)
        return count if status is not None else int(state[buffered.REPLICATE]) - first

    def fill_one(self, rng: Rng, replicate: int, column: np.ndarray, on_failure: OnFailure) -> None:
        """In Python."""
        rng.restart(replicate)
        self.evaluate(rng, replicate, column, on_failure)

    def evaluate(self, rng: Generator, replicate: int, column: np.ndarray, on_failure: OnFailure) -> None:
        """In Python, from where the generator stands."""
        try:
            self._store(self.function(rng, **self.arguments), column)
        except MemoryError:  # a fault of the machine, and not of the replicate
            raise
        except SystemExit as error:
            raise exit_error(replicate, error) from None
        except Exception as error:
            column[:] = np.nan
            on_failure(replicate, error)

    def _store(self, returned: Any, column: np.ndarray) -> None:
        values, row = outcomes_in(returned, self.returns.names), 0
        for name, value in zip(self.returns.names, values, strict=True):
            length = self.lengths.get(name)
            if length is None:
                column[row] = value if isinstance(value, float | int) else _number(name, value)
            elif (array := np.asarray(value)).shape == (length,):
                if array.dtype.kind == "c":  # NumPy would drop the imaginary parts
                    raise WrongOutcomes(f"the outcome {name} must be an array of real numbers, not of {array.dtype}")
                column[row : row + length] = array
            else:
                raise WrongOutcomes(
                    f"the outcome {name} has the shape {np.shape(value)} in this replicate, and {length} values in "
                    "others of its cell. Its length may depend only on the parameters"
                )
            row += length or 1

    def trace(self, rng: Generator) -> dict[str, np.ndarray]:
        """Run the function in Python. Returns its local arrays as it left them, and what it drew."""
        # The replay's outcomes carry an exception's message; the data up to that point is the clue.
        with np.errstate(all="ignore"), tracing(self.function, rng) as trace, contextlib.suppress(Exception):
            self.function(rng, **self.arguments)
        kinds = np.ndarray | np.number | float
        return {
            name: np.array(item) for name, item in trace.variables.items() if isinstance(item, kinds)
        } | trace.drawn()


def exit_error(replicate: int, error: SystemExit) -> RunError:
    return RunError(f"replicate {replicate} called sys.exit({error.code!r}). To fail one replicate, raise an exception")


def _has_dense_rows(out: np.ndarray) -> bool:
    return out.dtype == np.float64 and (out.strides[1] == 8 or out.shape[1] == 1)


def outcomes_in(returned: Any, names: tuple[str, ...]) -> tuple[Any, ...]:
    values = returned if isinstance(returned, tuple) else (returned,)
    if len(values) != len(names) or getattr(values, "_fields", names) != names:
        if len(names) == 1 and isinstance(returned, tuple | dict):
            raise WrongOutcomes("to return several outcomes, define a NamedTuple of them and return that")
        raise WrongOutcomes(f"the function must return its {len(names)} outcome(s): {', '.join(names)}")
    return values


def _number(name: str, value: Any) -> float:
    if isinstance(value, np.bool_ | np.integer | np.floating):
        return float(value)
    if np.ndim(value) or value is None or isinstance(value, str | dict) or np.iscomplexobj(value):
        if isinstance(value, dict):
            raise WrongOutcomes("to return several outcomes, define a NamedTuple of them and return that")
        advice = ". For an array, declare its type as np.ndarray" if np.ndim(value) == 1 else ""
        raise WrongOutcomes(f"the outcome {name} must be one real number, not {type(value).__name__}{advice}")
    return float(value)
