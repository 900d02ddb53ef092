"""`batch=True`: a function of the user's that computes many replicates at once, in plain NumPy."""

import contextlib
import functools
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from mcverify.errors import InputError, describe_exception
from mcverify.kernels.random.batched import BatchRng, RowByRow
from mcverify.kernels.random.generator.methods import METHODS
from mcverify.model.compiling.references import Function
from mcverify.model.experiment import Cell, Raised
from mcverify.model.functions import randomness
from mcverify.model.functions.cells import Cells
from mcverify.model.functions.program import WrongOutcomes, exit_error, outcomes_in
from mcverify.model.functions.recheck import MixedReplicates, Recheck
from mcverify.model.functions.runner import Case
from mcverify.model.functions.simulations import FunctionSimulation
from mcverify.model.functions.tracing import tracing
from mcverify.util import position

if TYPE_CHECKING:
    from mcverify.kernels.rare.tape import Tape

BatchCall = Callable[[BatchRng], Sequence[np.ndarray]]  # gives each outcome, with the replicates on its first axis

MODE = "batch"
ADVICE = (
    "With batch=True, a method of `rng` takes the arguments of one replicate, and adds a first axis of replicates. "
    "Mark an argument that already has that axis, as in rng.normal(mc.each(theta), size=n)."
)
FEW = 3  # the rows of a trial. No batch has this size

# These decide a run's numbers: to change one, raise the revision "batches".
_VALUES_IN_AN_ARRAY = 1 << 18  # enough to hide SciPy's overhead, and few enough to stay in the cache
_DRAWS_IN_A_BATCH = 1 << 21  # so that a long loop of small draws takes a moment
_LEAST_FOR_LOOPS = 256
_SMALLEST, _LARGEST = 2, 1 << 15

_MOST_TRIES, _MOST_SECONDS = 100, 5.0  # to find a trial that does not raise


class Trial(NamedTuple):
    """What a small batch shows of a function in one cell."""

    shapes: list[tuple[int, ...]]  # of one replicate's outcomes
    widths: dict[str, int]  # the values that one replicate has in each local array with an axis of replicates
    draws: list[int]  # for one replicate, in each call
    derived: int  # the values that one replicate has in the largest array that was computed from draws

    @property
    def width(self) -> int:
        return max(
            [1, self.derived, *self.draws, *self.widths.values(), *(int(np.prod(shape)) for shape in self.shapes)]
        )

    @property
    def batch_size(self) -> int:
        """A power of two, which depends only on the code and the cell."""
        for_time = max(_DRAWS_IN_A_BATCH // max(sum(self.draws), 1), _LEAST_FOR_LOOPS)
        size = min(_VALUES_IN_AN_ARRAY // self.width, for_time, _LARGEST)
        return 1 << (max(size, _SMALLEST).bit_length() - 1)


class _MeasuringRng(BatchRng):
    """Its draws, and the arrays that NumPy makes from them, note their sizes: a temporary may be the largest array."""

    def __init__(self, first: int) -> None:
        super().__init__(FEW, first=first)
        self.sizes = sizes = {0}

        class Measured(np.ndarray):
            def __array_finalize__(self, parent: object) -> None:
                sizes.add(self.size)

        def draw(method: Callable[..., np.ndarray], *arguments: Any, **keywords: Any) -> np.ndarray:
            return method(*arguments, **keywords).view(Measured)

        for name in METHODS.keys() - {"shuffle"}:
            setattr(self, name, functools.partial(draw, getattr(self, name)))


def trial_of(function: Function, call: BatchCall) -> Trial:
    """From the first small batch that succeeds, of streams that no run uses. `call` runs `function`."""
    deadline = time.perf_counter() + _MOST_SECONDS
    for first in range(_MOST_TRIES):
        rng = _MeasuringRng(first)
        try:
            with randomness.quietly(), tracing(function, rng) as trace:
                outcomes = call(rng)
        except (MemoryError, InputError):
            raise
        except (Exception, SystemExit) as error:
            failure = error
        else:
            widths = {name: array.size // FEW for name, array in trace.arrays().items() if array.shape[:1] == (FEW,)}
            return Trial(
                shapes=[values.shape[1:] for values in outcomes],
                widths=widths,
                draws=[array.size // FEW for _, array in trace.draws],
                derived=max(rng.sizes) // FEW,
            )
        if isinstance(failure, WrongOutcomes | SystemExit) or time.perf_counter() > deadline:
            break
    reason = describe_exception(failure, function.__code__.co_filename)
    raise InputError(f"{function.__name__} fails on a batch of {FEW} replicates: {reason}\n{ADVICE}")


def outcomes_of_batch(
    function: Function, arguments: Mapping[str, Any], names: tuple[str, ...], rng: BatchRng
) -> list[np.ndarray]:
    outcomes = list(map(np.asarray, outcomes_in(function(rng, **arguments), names)))
    for name, values in zip(names, outcomes, strict=True):
        if values.dtype.kind not in "biuf":
            raise WrongOutcomes(f"the outcome {name} must be an array of real numbers, not of {values.dtype}")
        if values.shape[:1] != (rng.replicates,) or values.ndim > 2:
            raise WrongOutcomes(
                f"the outcome {name} has the shape {values.shape}, and must have a number or a row for each of the "
                f"{rng.replicates} replicates. Reduce along the other axes only, as in x.mean(axis=1)"
            )
    return outcomes


def one_replicate(rng: np.random.Generator, function: Function, arguments: Mapping[str, Any], names: Any) -> Any:
    """A batch function as an ordinary one, for what works replicate by replicate. It is slow."""
    batch = RowByRow(lambda index, call: rng, count=1, copies=FEW)
    return tuple(values[0] for values in outcomes_of_batch(function, arguments, names, batch))


class BatchCells(Cells):
    """A type says nothing here of which outcomes are curves, since every outcome is an array. A trial shows it."""

    def __init__(self, function: Function, prepare: Function | None, are_arrays: Mapping[str, bool | None]) -> None:
        super().__init__(function, prepare, dict.fromkeys(are_arrays))

    def call(self, arguments: Mapping[str, Any]) -> BatchCall:
        return functools.partial(outcomes_of_batch, self.function, arguments, tuple(self.are_arrays))

    def case(self, parameters: Any) -> Case:
        """For `one_replicate`."""
        arguments = {
            "function": self.function,
            "arguments": self.arguments(parameters),
            "names": tuple(self.are_arrays),
        }
        return Case(arguments, self.lengths(parameters))

    def _measure(self, arguments: dict[str, Any]) -> dict[str, int]:
        shapes = trial_of(self.function, self.call(arguments)).shapes
        return self._lengths_of(dict(zip(self.are_arrays, shapes, strict=True)))


@functools.cache
def _keep_freed_memory() -> None:
    """glibc hands large arrays back to the system, and faults them in again, until it has once freed a larger one."""
    np.empty(30 << 20, np.uint8)


class BatchSimulation(FunctionSimulation):
    """Batch k holds replicates k × grain and on. It is computed whole, however few of those are asked for."""

    cells: ClassVar[BatchCells]

    def __init__(self, cell: Cell) -> None:
        super().__init__(cell)
        self._call = self.cells.call(self.cells.arguments(cell.parameters))
        self._trial = trial_of(self.cells.function, self._call)
        self.grain = self._trial.batch_size
        self._checked_call = functools.partial(Recheck(self.cells.function).checked, self._call, arrays_in=list)
        _keep_freed_memory()

    def fill(self, first: int, count: int, out: np.ndarray) -> Raised | None:
        rng, raised = BatchRng(self.grain, self.cell.key), None
        for start in range(first - first % self.grain, first + count, self.grain):
            low, high = max(start, first), min(start + self.grain, first + count)
            columns = out[:, low - first : high - first]
            rng.restart(start)
            try:
                self._store(self._checked_call(rng), slice(low - start, high - start), columns)
            except (MemoryError, MixedReplicates):  # no fault of the replicates
                raise
            except SystemExit as error:
                raise exit_error(low, error) from None
            except Exception as error:
                columns[:] = np.nan
                raised = raised or (low, f"{self.describe(error)}, which fails its whole batch of {self.grain}")
        return raised

    def _store(self, outcomes: Sequence[np.ndarray], wanted: slice, columns: np.ndarray) -> None:
        row = 0
        for name, values in zip(self.cells.are_arrays, outcomes, strict=True):
            length = self.program.lengths.get(name)
            if values.shape[1:] != (() if length is None else (length,)):
                raise WrongOutcomes(f"the shape of the outcome {name} may depend only on the parameters")
            columns[row : row + (length or 1)] = values[wanted].T
            row += length or 1

    def data(self, replicate: int) -> dict[str, np.ndarray]:
        row = replicate % self.grain
        return self._data_of(BatchRng(self.grain, self.cell.key, replicate - row), row)

    def steered(self, tape: "Tape", out: np.ndarray) -> Callable[[], Raised | None]:
        from mcverify.kernels.rare.batched import SteeredBatchRng  # which a plain run need not wait to import

        rng, lane_by_lane, progress = SteeredBatchRng(tape), super().steered(tape, out), position.current().numbers

        def fill() -> Raised | None:
            rng.rewind()
            progress[position.REPLICATE] += 1
            try:
                self._store(self._checked_call(rng), slice(None), out[:, : tape.lanes])
            except (MemoryError, MixedReplicates):
                raise
            except (Exception, SystemExit):  # one lane's exception must not hold back the other chains
                return lane_by_lane()
            tape.used[:] = rng.used
            return None

        return fill

    def steered_data(self, tape: "Tape") -> dict[str, np.ndarray]:
        from mcverify.kernels.rare.batched import SteeredBatchRng

        return self._data_of(SteeredBatchRng(tape), 0)

    def _data_of(self, rng: BatchRng, row: int) -> dict[str, np.ndarray]:
        # The replay's outcomes carry an exception's message; the data up to that point is the clue.
        with np.errstate(all="ignore"), tracing(self.cells.function, rng) as trace, contextlib.suppress(Exception):
            self._call(rng)
        found = {
            name: array[row] if name in self._trial.widths and array.shape[:1] == (rng.replicates,) else array
            for name, array in trace.arrays().items()
        }
        return found | trace.drawn(row)
