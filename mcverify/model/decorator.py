"""`@mc.experiment`: a function of one replicate, as an experiment on the block interface."""

import inspect
import typing
from collections.abc import Callable, Sequence
from typing import Any, overload

import numpy as np
import pydantic

from mcverify.errors import InputError
from mcverify.kernels import revisions
from mcverify.model.experiment import Cell, Experiment, Outcome, Simulation
from mcverify.model.functions.simulations import CompiledSimulation, PythonSimulation
from mcverify.model.identity import Identity, identify, names_in
from mcverify.model.parameters import Parameters, arguments_of, field_for

Replicate = Callable[..., Any]


class FunctionExperiment(Experiment):
    def __init__(self, function: Replicate, is_compiled: bool, replicates: int | None) -> None:
        self.function = function = getattr(function, "py_func", function)
        outcomes = _outcomes(function)
        members = {"function": staticmethod(function), "outcome_names": tuple(outcomes)}
        members |= {
            "file": function.__code__.co_filename,
            "__doc__": function.__doc__,
            "__module__": function.__module__,
        }
        simulation = type(function.__name__, (CompiledSimulation if is_compiled else PythonSimulation,), members)
        usual = 100_000 if is_compiled else 2000
        super().__init__(function.__name__, _parameters(function), simulation, outcomes, replicates or usual)

    def __call__(self, rng: Any, *arguments: Any, **keywords: Any) -> Any:
        """The function itself, in plain Python: try it with numpy.random.default_rng()."""
        return self.function(rng, *arguments, **keywords)

    def identity(self) -> Identity:
        parts = revisions.PLAIN if self.simulation.holds_gil else revisions.COMPILED
        return identify([self.function, self.parameters, list(self.outcomes)], self.function.__module__, parts)

    def ready(self, cells: Sequence[Cell], mode: str | None) -> type[Simulation]:
        if issubclass(self.simulation, CompiledSimulation):
            self.simulation.forget_unless(self.identity().digest)
        return self.simulation


@overload
def experiment(function: Replicate, /) -> FunctionExperiment: ...
@overload
def experiment(*, compile: bool = True, replicates: int | None = None) -> Callable[[Replicate], FunctionExperiment]: ...
def experiment(function: Replicate | None = None, /, *, compile: bool = True, replicates: int | None = None) -> Any:
    """Make an experiment of function(rng, parameter=default, ...), which returns a NamedTuple of numbers.

    Numba compiles it. With compile=False it may be any Python, and `rng` is a numpy.random.Generator.
    `replicates` is the default for studies that give none.
    """
    if function is None:
        return lambda function: FunctionExperiment(function, compile, replicates)
    return FunctionExperiment(function, compile, replicates)


def _parameters(function: Replicate) -> type[Parameters]:
    arguments = list(arguments_of(function).values())
    if not arguments or any(a.kind in (a.VAR_POSITIONAL, a.VAR_KEYWORD) for a in arguments):
        raise InputError(f"{function.__name__} must take rng and then named parameters, as in f(rng, n=100)")
    for name in {"seed", "parameters"} & {argument.name for argument in arguments[1:]}:
        raise InputError(f"a parameter cannot be called {name!r}, which is a key of the study: rename it")
    fields: dict[str, Any] = {argument.name: field_for(argument) for argument in arguments[1:]}
    if "header" in fields:  # a table's reader needs it first
        fields = {"header": fields["header"]} | fields
    try:
        return pydantic.create_model("Parameters", __base__=Parameters, **fields)
    except (NameError, TypeError) as error:
        raise InputError(f"the parameters of {function.__name__} cannot be used: {error}") from None


def _is_named_tuple(item: Any) -> bool:
    return isinstance(item, type) and issubclass(item, tuple) and hasattr(item, "_fields")


def _outcome_type(function: Replicate) -> Any:
    """The return annotation or, without one, the only named tuple that the function mentions."""
    annotation = inspect.signature(function).return_annotation
    visible = function.__globals__ | dict(inspect.getclosurevars(function).nonlocals)
    if isinstance(annotation, str):
        annotation = visible.get(annotation, {"float": float, "int": int, "bool": bool}.get(annotation))
    if _is_named_tuple(annotation) or annotation in (float, int, bool):
        return annotation
    names = (*names_in(function.__code__), *function.__code__.co_freevars)
    mentioned = {visible[name] for name in names if _is_named_tuple(visible.get(name))}
    if len(mentioned) != 1:
        raise InputError(
            f"{function.__name__} must say what it returns: define a NamedTuple of its outcomes, "
            f"and write def {function.__name__}(rng, ...) -> ThatClass"
        )
    return mentioned.pop()


def _outcomes(function: Replicate) -> dict[str, Outcome]:
    kind = _outcome_type(function)
    if not _is_named_tuple(kind):
        return {"value": _outcome("value", kind)}
    hints = typing.get_type_hints(kind, function.__globals__, include_extras=True)
    return {name: _outcome(name, hints.get(name, float)) for name in kind._fields}


def _outcome(name: str, hint: Any) -> Outcome:
    kind, *marks = typing.get_args(hint) if typing.get_origin(hint) is typing.Annotated else (hint,)
    if (typing.get_origin(kind) or kind) in (np.ndarray, list, tuple, str, complex):
        raise InputError(f"the outcome {name} must be one number: give each value a field of its own")
    usual = Outcome(range=(0.0, 1.0)) if kind in (bool, np.bool_) else Outcome()
    return next((mark for mark in marks if isinstance(mark, Outcome)), usual)
