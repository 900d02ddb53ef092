"""Compiles a user's function of one replicate, or says at which line Numba cannot."""

import dis
import itertools
import linecache
import os
import random
import re
import types
import warnings
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from mcverify.errors import InputError
from mcverify.kernels.random.replicate_loop import replicate_loop
from mcverify.kernels.random.rng import Rng
from mcverify.model.identity import is_installed, names_in

_ADVICE = "Rewrite that line in what Numba supports, or use @mc.experiment(compile=False) to run it as plain Python."


def _jitted(function: Callable[..., Any], is_checked: bool, done: dict[Any, Any]) -> Any:
    """The function compiled, with the plain Python helpers that it calls, unless those are a library's."""
    if function not in done:
        _refuse_global_generator(function)
        scope = dict(function.__globals__)
        cells = tuple(types.CellType(cell.cell_contents) for cell in function.__closure__ or ())
        twin = types.FunctionType(function.__code__, scope, function.__name__, function.__defaults__, cells)
        twin.__kwdefaults__ = function.__kwdefaults__
        done[function] = numba.njit(twin, boundscheck=is_checked, no_cfunc_wrapper=True)

        def helper(item: Any) -> Any:
            is_own = isinstance(item, types.FunctionType) and (
                item.__module__ == function.__module__ or not is_installed(item.__module__)
            )
            return _jitted(item, is_checked, done) if is_own else item

        scope |= {name: helper(scope[name]) for name in names_in(function.__code__) if name in scope}
        for cell in cells:
            cell.cell_contents = helper(cell.cell_contents)
    return done[function]


def _refuse_global_generator(function: Callable[..., Any]) -> None:
    steps = list(dis.get_instructions(function))
    for step, following in itertools.pairwise(steps):
        item = function.__globals__.get(step.argval) if step.opname == "LOAD_GLOBAL" else None
        name = getattr(item, "__name__", "") if isinstance(item, types.ModuleType) else ""
        is_bound = isinstance(getattr(item, "__self__", None), np.random.RandomState | random.Random)
        if is_bound or name in ("random", "numpy.random") or (name == "numpy" and following.argval == "random"):
            line = step.positions.lineno if step.positions else function.__code__.co_firstlineno
            raise InputError(
                f"{_quote(function.__code__.co_filename, line or 0)}\nThis draws from a global generator, so no "
                "replicate could be repeated: draw from rng."
            )


def _quote(file: str, line: int) -> str:
    return f"{file}, line {line}:\n    {linecache.getline(file, line).strip()}"


def compile_loop(function: Any, outcome_names: tuple[str, ...], is_checked: bool, argument_types: Any) -> Any:
    compiled_functions: dict[Any, Any] = {}
    compiled, signature = (_jitted(function, is_checked, compiled_functions), (numba.typeof(Rng(0)), *argument_types))
    try:
        with warnings.catch_warnings(action="ignore", category=numba.NumbaPerformanceWarning):
            compiled.compile(signature)
    except Exception as error:
        raise InputError(
            _explain(function, error, {item.__code__.co_filename for item in compiled_functions})
        ) from None
    returned = compiled.overloads[signature].signature.return_type
    kinds = list(returned) if isinstance(returned, numba.types.BaseTuple) else [returned]
    are_numbers = all(isinstance(kind, numba.types.Integer | numba.types.Float | numba.types.Boolean) for kind in kinds)
    if (
        not are_numbers
        or len(kinds) != len(outcome_names)
        or getattr(returned, "fields", outcome_names) != outcome_names
    ):
        raise InputError(
            f"{function.__name__} must return a number for each of {', '.join(outcome_names)}, not {returned}"
        )
    return replicate_loop(compiled)


def _explain(function: Any, error: Exception, files: set[str]) -> str:
    """Numba's reason, at the innermost line that is the user's."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    names = {os.path.basename(file): file for file in files}
    mentioned = re.findall(r'File "([^"]+)", line (\d+)|at (\S.*?) \((\d+)\)', text)
    places = [(os.path.basename(a or c), int(b or d)) for a, b, c, d in mentioned]
    own = [(names[file], line) for file, line in places if file in names]
    place = own[0] if own else (function.__code__.co_filename, function.__code__.co_firstlineno)
    lines = [line.strip() for line in text.splitlines() if line.strip() and not line.startswith("Failed in ")]
    reason = " ".join(lines[: 2 if lines[0].endswith(":") else 1]) if lines else type(error).__name__
    reason = re.sub(r"Function\(<(?:built-in )?function (\S+?)(?: at 0x\w+)?>\)", r"\1", reason)
    return f"Numba cannot compile {function.__name__}. {_quote(*place)}\n{reason[:400]}\n{_ADVICE}"
