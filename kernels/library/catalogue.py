"""Finds the stub that compiled code should call in place of a NumPy or SciPy object."""

import functools
import importlib
import pkgutil
import sys
from typing import Any

from mcverify.kernels.library import functions, linear, statistics
from mcverify.kernels.library.emitting.stubs import STUBS, Stub
from mcverify.kernels.library.functions import ordering, python_builtins, quantiles, reductions, ufuncs  # noqa: F401 - each adds its stubs to the table

_MODULES = (
    "scipy.spatial.distance",
    "builtins",
    "operator",
    "numpy",
    "scipy.linalg",
    "scipy.signal",
    "scipy.special",
    "scipy.stats",
)
_OPERATORS = {"@": "operator.matmul"}

for _package in (functions, linear, statistics):
    for _module in pkgutil.iter_modules(_package.__path__, f"{_package.__name__}."):
        importlib.import_module(_module.name)  # which adds its stubs to the table


@functools.cache
def _stubs_of(module: str) -> dict[Any, Stub]:
    return {stub.original: stub for name, stub in STUBS.items() if name.startswith(f"{module}.")}


def replacement_for(original: object) -> Stub | None:
    """The stub for a function, a bound method such as `stats.norm.sf`, or `np.r_`."""
    try:
        hash(original)
    except TypeError:
        return None
    # An object cannot come from a module that nobody has imported, and scipy.stats is slow to import.
    tables = (_stubs_of(module) for module in _MODULES if module in sys.modules)
    return next((table[original] for table in tables if original in table), None)


def method_replacement(name: str) -> Stub | None:
    """The stub for `receiver.name(...)`, which takes the receiver first. Any that is not an array keeps its own."""
    return STUBS.get(f".{name}")


def operator_replacement(symbol: str) -> Stub | None:
    return STUBS.get(_OPERATORS.get(symbol, ""))
