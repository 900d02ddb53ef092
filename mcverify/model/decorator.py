"""`@mc.experiment`: a function of one replicate, as an experiment on the block interface."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast, overload

from mcverify.errors import InputError
from mcverify.kernels import revisions
from mcverify.kernels.random.batched import BatchRng, RowByRow
from mcverify.model.compiling.references import Function
from mcverify.model.experiment import Experiment, InPython, Simulation
from mcverify.model.functions import batch as batches
from mcverify.model.functions import randomness, signatures
from mcverify.model.functions.cells import Cells
from mcverify.model.functions.mixing import refuse_mixing
from mcverify.model.functions.program import outcomes_in
from mcverify.model.functions.runner import Memory, Runner, inspect_code, some_of
from mcverify.model.functions.simulations import FunctionSimulation
from mcverify.model.identity import Identity, identify
from mcverify.model.parameters import Parameters

Replicate = Callable[..., Any]
Preparation = TypeVar("Preparation", bound=Callable[..., dict[str, Any]])

PYTHON_REPLICATES = 2000  # of a cell, by default, where the function is not compiled


class FunctionExperiment(Experiment):
    _cells_class, _simulation_class = Cells, FunctionSimulation
    _parts: tuple[str, ...] = revisions.FUNCTIONS

    def __init__(self, function: Any, compile: bool | None, replicates: int | None) -> None:
        self.function, self.compile = getattr(function, "py_func", function), compile
        if not inspect.isfunction(self.function):
            raise InputError(
                f"mc.experiment takes a function that is defined with `def`, not {type(function).__name__}"
            )
        self.preparation: Any = None
        outcomes, self._are_arrays = signatures.outcomes_of(self.function)
        self._memory = Memory()
        usual = PYTHON_REPLICATES if compile is False else 100_000
        self._digest = ""  # of the code and data from which `simulation.cells` has been filled
        super().__init__(self.function.__name__, *self._interface(), outcomes, replicates or usual)

    def __call__(self, rng: Any, *arguments: Any, **keywords: Any) -> Any:
        """The function itself, in plain Python: try it with numpy.random.default_rng()."""
        return self.function(rng, *arguments, **keywords)

    def prepare(self, function: Preparation) -> Preparation:
        """Register a plain Python function that runs once for each cell.

        Parameters
        ----------
        function
            Its arguments are parameters, which it may add to the experiment's. It returns a dict, whose values are
            passed to the experiment's arguments of those names.

        Returns
        -------
        The function, unchanged.

        Examples
        --------
        >>> @correlated.prepare
        ... def factor(d: int, rho: float = 0.5):
        ...     return {"root": np.linalg.cholesky(rho + (1 - rho) * np.eye(d))}
        """
        self.preparation = function
        self.parameters, self.simulation = self._interface()
        return function

    def _interface(self) -> tuple[type[Parameters], type[FunctionSimulation]]:
        function = self.function
        arguments, unread = signatures.parameters_of(function, self.preparation)
        members = {
            "__doc__": function.__doc__,
            "__module__": function.__module__,
            "file": function.__code__.co_filename,
            "cells": self._cells_class(function, self.preparation, self._are_arrays),
            "read_only_for": dict.fromkeys(unread & arguments.keys(), ()),
        }
        simulation = type(function.__name__, (self._simulation_class,), members)
        return signatures.parameters_model(function.__name__, arguments, unread), simulation

    def in_python(self, parameters: Parameters) -> InPython:
        arguments, names = self.simulation.cells.arguments(parameters), tuple(self.outcomes)  # type: ignore[attr-defined]
        return lambda rng: dict(zip(names, outcomes_in(self.function(rng, **arguments), names), strict=True))

    def identity(self) -> Identity:
        code = [self.function, self.parameters, list(self.outcomes), *filter(None, [self.preparation])]
        return identify(code, self.function.__module__ or "__main__", self._parts)

    def reset(self, identity: Identity) -> None:
        inspect_code([self.function, self.preparation], self.function.__module__)
        if self.preparation is not None:
            randomness.refuse_unseeded_generator(self.preparation)
        self._digest = identity.digest
        self.simulation = self._subclass(cells=self._cells_class(self.function, self.preparation, self._are_arrays))

    def _subclass(self, **members: object) -> type[FunctionSimulation]:
        kept = {name: getattr(self.simulation, name) for name in ("__doc__", "__module__", "file", "read_only_for")}
        return type(self.name, (self._simulation_class,), kept | members)

    def ready(self, cells: Sequence[Parameters], mode: str | None) -> type[Simulation]:
        if (identity := self.identity()).digest != self._digest:
            self.reset(identity)
        source: Cells = self.simulation.cells  # type: ignore[attr-defined]
        chosen = some_of(cells)
        cases = list(map(source.case, chosen))
        runner = self._runner(source)
        self._memory.ready(runner, cases, mode, (self._digest, chosen))
        return self._subclass(cells=source, runner=runner, mode=runner.mode, holds_gil=not runner.is_compiled)

    def _runner(self, cells: Cells) -> Runner:
        return Runner(self.function, cells.returns(), self.compile)


class BatchExperiment(FunctionExperiment):
    _cells_class, _simulation_class = batches.BatchCells, batches.BatchSimulation
    _parts = (*revisions.FUNCTIONS, "batches")

    def __init__(self, function: Any, replicates: int | None) -> None:
        super().__init__(function, compile=None, replicates=replicates)
        self._unmixed: set[str] = set()  # the code and cells that have passed the check

    def __call__(self, rng: Any, *arguments: Any, **keywords: Any) -> Any:
        """The function itself. Given an ordinary generator, it computes a batch of three replicates."""
        batch = rng if isinstance(rng, BatchRng) else RowByRow(lambda index, call: rng, batches.FEW)
        return self.function(batch, *arguments, **keywords)

    def in_python(self, parameters: Parameters) -> InPython:
        arguments, names = self.simulation.cells.arguments(parameters), tuple(self.outcomes)  # type: ignore[attr-defined]
        return lambda rng: dict(zip(names, batches.one_replicate(rng, self.function, arguments, names), strict=True))

    def _runner(self, cells: Cells) -> Runner:
        return Runner(cast(Function, batches.one_replicate), cells.returns(), compile=False, subject=self.function)

    def ready(self, cells: Sequence[Parameters], mode: str | None) -> type[Simulation]:
        simulation: Any = super().ready(cells, mode)
        chosen = some_of(cells)
        if (request := repr((self._digest, chosen))) not in self._unmixed:
            calls = (simulation.cells.call(simulation.cells.arguments(parameters)) for parameters in chosen)
            refuse_mixing(self.function, calls, list(self.outcomes))
            self._unmixed.add(request)
        simulation.mode = batches.MODE
        return cast(type[Simulation], simulation)


@overload
def experiment(
    function: Replicate, /, *, compile: bool | None = None, batch: bool = False, replicates: int | None = None
) -> FunctionExperiment: ...
@overload
def experiment(
    *, compile: bool | None = None, batch: bool = False, replicates: int | None = None
) -> Callable[[Replicate], FunctionExperiment]: ...
def experiment(
    function: Replicate | None = None,
    /,
    *,
    compile: bool | None = None,
    batch: bool = False,
    replicates: int | None = None,
) -> Any:
    """Make an experiment of a function that computes one replicate.

    Parameters
    ----------
    function
        It takes a random generator and then named parameters. It returns a number, a one-dimensional array, or a
        NamedTuple of those.
    compile
        By default the function is compiled if it can be. If it cannot, it runs as plain Python, and a notice gives the
        line that stands in the way. True makes that an error, and False runs it as plain Python from the start.
    batch
        The function computes many replicates at once, in plain NumPy. Each method of `rng` adds a first axis of
        replicates to its draws, and each outcome has that axis too.
    replicates
        The number of replicates of each cell, for studies that give none.

    Returns
    -------
    The experiment, which `mc.run` takes. Its decorators `claim` and `prepare` add to it.

    Examples
    --------
    >>> @mc.experiment
    ... def largest(rng: mc.Rng, n: int = 10) -> float:
    ...     return rng.normal(size=n).max()
    """
    if compile and batch:
        raise InputError("a function with batch=True runs as plain NumPy: leave out compile=True")
    if function is None:
        return lambda function: experiment(function, compile=compile, batch=batch, replicates=replicates)
    return BatchExperiment(function, replicates) if batch else FunctionExperiment(function, compile, replicates)
