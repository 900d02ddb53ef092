"""What each cell gives a user's function: its parameters, what `prepare` makes of them, and its arrays' lengths."""

import inspect
import threading
import time
import warnings
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from mcverify.errors import InputError, brief, describe_exception, unknown
from mcverify.inputs.tables import Table
from mcverify.kernels.random.rng import Rng
from mcverify.model.compiling.frames import Returns
from mcverify.model.compiling.references import Function
from mcverify.model.functions import randomness
from mcverify.model.functions.program import WrongOutcomes, outcomes_in
from mcverify.model.functions.runner import Case
from mcverify.model.functions.signatures import named_arguments
from mcverify.model.parameters import canonical

_MOST_BYTES = 1 << 28  # of prepared arrays that are kept
_MOST_TRIES, _MOST_SECONDS = 1000, 5.0  # to find a replicate that does not raise


def _read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view


def arguments_from(parameters: Any, names: Iterable[str]) -> dict[str, Any]:
    """Lists and tables become arrays, which are read-only since every replicate shares them."""
    arguments = {name: getattr(parameters, name) for name in names}
    for name, value in arguments.items():
        if isinstance(value, Table | tuple):
            arguments[name] = _read_only(value.values if isinstance(value, Table) else np.array(value))
    return arguments


class Cells:
    """For one run. `are_arrays` says of each outcome whether it is an array, or None until a replicate shows it."""

    def __init__(self, function: Function, prepare: Function | None, are_arrays: Mapping[str, bool | None]) -> None:
        self.function, self.prepare, self.are_arrays = function, prepare, dict(are_arrays)
        self._defaults = {name: item.default for name, item in named_arguments(function, 1).items()}
        self._inputs = list(named_arguments(prepare)) if prepare else []
        self._prepared: OrderedDict[str, dict[str, Any]] = OrderedDict()
        self._lengths: dict[str, dict[str, int]] = {}
        self._lock = threading.RLock()

    def returns(self) -> Returns:
        """Once some cell's lengths are known."""
        return Returns(tuple(self.are_arrays), tuple(map(bool, self.are_arrays.values())))

    def case(self, parameters: Any) -> Case:
        return Case(self.arguments(parameters), self.lengths(parameters))

    def arguments(self, parameters: Any) -> dict[str, Any]:
        given = arguments_from(parameters, self._defaults.keys() & type(parameters).model_fields.keys())
        arguments = self._defaults | given | self._prepared_for(parameters)
        if missing := [name for name, value in arguments.items() if value is inspect.Parameter.empty]:
            raise InputError(f"{self.function.__name__} takes {missing[0]!r}, which its `prepare` function must return")
        return arguments

    def _prepared_for(self, parameters: Any) -> dict[str, Any]:
        if self.prepare is None:
            return {}
        key = repr([canonical(getattr(parameters, name)) for name in self._inputs])
        with self._lock:
            if key not in self._prepared:
                self._prepared[key] = self._run_prepare(self.prepare, parameters)
                sizes = [getattr(value, "nbytes", 0) for values in self._prepared.values() for value in values.values()]
                if sum(sizes) > _MOST_BYTES or len(self._prepared) > 1024:
                    for old in list(self._prepared)[: len(self._prepared) // 2]:
                        del self._prepared[old]
            return self._prepared[key]

    def _run_prepare(self, prepare: Function, parameters: Any) -> dict[str, Any]:
        try:
            values = prepare(**arguments_from(parameters, self._inputs))
        except MemoryError:
            raise
        except (Exception, SystemExit) as error:
            inputs = ", ".join(f"{name} = {brief(getattr(parameters, name))}" for name in self._inputs)
            reason = describe_exception(error, prepare.__code__.co_filename)
            raise InputError(f"{prepare.__name__}({inputs}) failed: {reason}") from None
        if not isinstance(values, Mapping):
            raise InputError(
                f"{prepare.__name__} must return a dict, whose keys are arguments of {self.function.__name__}"
            )
        if strangers := [name for name in values if name not in self._defaults]:
            raise unknown(
                f"argument of {self.function.__name__}, returned by {prepare.__name__},", strangers[0], self._defaults
            )
        return {name: _read_only(value) if isinstance(value, np.ndarray) else value for name, value in values.items()}

    def lengths(self, parameters: Any) -> dict[str, int]:
        if all(is_array is False for is_array in self.are_arrays.values()):
            return {}
        key = repr([canonical(getattr(parameters, name)) for name in type(parameters).model_fields])
        with self._lock:
            if key not in self._lengths:
                self._lengths[key] = self._measure(self.arguments(parameters))
            return self._lengths[key]

    def _measure(self, arguments: dict[str, Any]) -> dict[str, int]:
        """From the first replicate that succeeds, of streams that no run uses."""
        names, deadline = tuple(self.are_arrays), time.perf_counter() + _MOST_SECONDS
        for replicate in range(_MOST_TRIES if any(self.are_arrays.values()) else 10):
            try:
                with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"), randomness.globals_seeded(1):
                    values = outcomes_in(self.function(Rng(np.uint64(0), replicate), **arguments), names)
                return self._lengths_of(dict(zip(names, map(np.shape, values), strict=True)))
            except (MemoryError, InputError):
                raise
            except (Exception, SystemExit) as error:
                failure = error
            if isinstance(failure, WrongOutcomes | SystemExit) or time.perf_counter() > deadline:
                break
        if any(self.are_arrays.values()):
            reason = describe_exception(failure, self.function.__code__.co_filename)
            raise InputError(f"{self.function.__name__} fails in every replicate that was tried: {reason}")
        self.are_arrays = dict.fromkeys(names, False)
        return {}

    def _lengths_of(self, shapes: dict[str, tuple[int, ...]]) -> dict[str, int]:
        for name, shape in shapes.items():
            if self.are_arrays[name] is None:
                self.are_arrays[name] = len(shape) > 0
            if self.are_arrays[name] and (len(shape) != 1 or shape == (0,)):
                raise InputError(
                    f"the outcome {name} of {self.function.__name__} has the shape {shape}. "
                    "An array outcome must have one dimension, and at least one value"
                )
        return {name: shape[0] for name, shape in shapes.items() if self.are_arrays[name]}
