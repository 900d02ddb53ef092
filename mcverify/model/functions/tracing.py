"""Watches a user's function run in Python, to see its local variables and its draws."""

import contextlib
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from mcverify.kernels.random.generator.methods import METHODS


class Trace(NamedTuple):
    variables: dict[str, Any]  # the function's local ones, as it left them
    draws: list[tuple[str, np.ndarray]]  # each call's method, and what it returned

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: value for name, value in self.variables.items() if isinstance(value, np.ndarray)}

    def drawn(self, row: Any = ...) -> dict[str, np.ndarray]:
        """All that each method returned, or one row of it."""
        parts: dict[str, list[np.ndarray]] = {}
        for name, values in self.draws:
            parts.setdefault(f"rng.{name}", []).append(np.ravel(values[row]))
        return {name: np.concatenate(values) for name, values in parts.items()}


@contextlib.contextmanager
def tracing(function: Callable[..., Any], rng: object) -> Iterator[Trace]:
    trace = Trace({}, [])
    methods = {getattr(type(rng), name).__code__: name for name in METHODS}

    def watch(frame: types.FrameType, event: str, value: Any) -> None:
        if event == "return" and frame.f_code is function.__code__:
            trace.variables.update(frame.f_locals)
        elif event == "return" and frame.f_code in methods and value is not None:
            is_inner = frame.f_back is not None and frame.f_back.f_code in methods
            if not is_inner:
                trace.draws.append((methods[frame.f_code], np.array(value)))

    previous = sys.getprofile()
    sys.setprofile(watch)
    try:
        yield trace
    finally:
        sys.setprofile(previous)
