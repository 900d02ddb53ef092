"""An experiment's function in each cell: its arguments, and its arrays' lengths."""

import math
import threading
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
from mcverify.model.functions.watching import Stop, Stopwatch
from mcverify.model.parameters import canonical

_SECONDS_TO_GUESS = 3.0  # after which an outcome with no type is taken for a number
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
        names, watch, has_arrays = tuple(self.are_arrays), Stopwatch(), any(self.are_arrays.values())
        for replicate in range(_MOST_TRIES if has_arrays else 10):
            try:
                with randomness.quietly(), watch.limiting(replicate, math.inf if has_arrays else _SECONDS_TO_GUESS):
                    values = outcomes_in(self.function(Rng(np.uint64(0), replicate), **arguments), names)
                return self._lengths_of(dict(zip(names, map(np.shape, values), strict=True)))
            except Stop:
                break
            except (MemoryError, InputError):
                raise
            except (Exception, SystemExit) as error:
                failure = error
            if isinstance(failure, WrongOutcomes | SystemExit) or watch.seconds() > _MOST_SECONDS:
                break
        if has_arrays:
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
