"""An experiment's function in each cell: its arguments, and its arrays' lengths."""

import threading
import time
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from mcverify.errors import InputError, describe_exception
from mcverify.kernels.random.rng import Rng
from mcverify.model.compiling.frames import Returns
from mcverify.model.compiling.references import Function
from mcverify.model.functions import randomness
from mcverify.model.functions.arguments import Arguments, Preparation
from mcverify.model.functions.program import WrongOutcomes, outcomes_in
from mcverify.model.functions.runner import Case
from mcverify.model.functions.signatures import named_arguments
from mcverify.model.parameters import canonical

_MOST_TRIES, _MOST_SECONDS = 1000, 5.0  # to find a replicate that does not raise


class Cells:
    """For one run. `are_arrays` says of each outcome whether it is an array, or None until a replicate shows it."""

    def __init__(self, function: Function, prepare: Function | None, are_arrays: Mapping[str, bool | None]) -> None:
        self.function, self.prepare, self.are_arrays = function, prepare, dict(are_arrays)
        preparations = [Preparation(prepare, function)] if prepare else []
        self.arguments = Arguments(function.__name__, named_arguments(function, 1), preparations).of
        self._lengths: dict[str, dict[str, int]] = {}
        self._lock = threading.RLock()

    def returns(self) -> Returns:
        """Once some cell's lengths are known."""
        return Returns(tuple(self.are_arrays), tuple(map(bool, self.are_arrays.values())))

    def case(self, parameters: Any) -> Case:
        return Case(self.arguments(parameters), self.lengths(parameters))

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
