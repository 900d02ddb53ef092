"""Tells libraries from the user's own code, and says what counts in the objects that libraries make."""

import functools
import importlib.util
import itertools
import logging
import random
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

PRIVATE_PACKAGE = "_mcverify_"  # begins the name of the package that holds a model file and its helpers
# Their state moves whenever they are used.
_STATEFUL = (
    np.random.Generator,
    np.random.RandomState,
    np.random.BitGenerator,
    random.Random,
    logging.Logger,
    Iterator,
)
_LAW_SETTINGS = ("name", "a", "b", "xk", "pk", "_histogram")  # of scipy.stats; the rest is derived, or is documentation


def is_installed(module: str | None) -> bool:
    """Whether a module is Python's, ours, or lies where an installer has put distributions."""
    package = (module or "__main__").partition(".")[0]
    if package in sys.stdlib_module_names or package == "mcverify":
        return True
    if package in sys.modules:
        loaded = sys.modules[package]
        places = getattr(loaded, "__path__", None) or [getattr(loaded, "__file__", None)]
    else:
        spec = importlib.util.find_spec(package) if package else None
        places = (spec.submodule_search_locations or [spec.origin]) if spec else []
    return not package.startswith(("__main__", PRIVATE_PACKAGE)) and any(map(_lies_among_distributions, places))


@functools.cache
def _lies_among_distributions(place: str | None) -> bool:
    if not place:
        return False
    folder = Path(place).parent
    return folder.name.endswith("-packages") or any(folder.glob("*.dist-info"))


def public_name(module: str, name: str) -> str:
    """Without the private modules on the way, which libraries rearrange from one release to the next."""
    package, *inner = module.split(".")
    return ".".join([package.lstrip("_"), *itertools.takewhile(lambda part: not part.startswith("_"), inner), name])


def name_in_library(item: object) -> str | None:
    """The name of a function, class or callable object that a library exports, as SciPy does `norm`."""
    module, name = getattr(item, "__module__", None), getattr(item, "__qualname__", None)
    if isinstance(item, np.ufunc):
        return item.__name__
    if not isinstance(module, str) or module not in sys.modules or not is_installed(module):
        return None
    if isinstance(name, str) and vars(sys.modules[module]).get(name) is item:
        return public_name(module, name)
    names = [name for name, member in vars(sys.modules[module]).items() if member is item]
    return public_name(module, min(names)) if names else None


def _is_from(item: object, package: str, *class_names: str) -> bool:
    return any(kind.__name__ in class_names and kind.__module__.startswith(package) for kind in type(item).__mro__)


def array_content(array: np.ndarray) -> object:
    if array.dtype.char in "gG":  # long doubles have padding
        array = array.astype(complex)
    if array.dtype.kind in "OVT":  # their bytes hold addresses or padding
        return str(array.dtype), array.shape, array.tolist()
    return array.dtype.str, array.shape, array.tobytes()


def content(item: Any) -> object:
    """What decides an object's behaviour, without its caches and its generator's state. None if nothing does."""
    if isinstance(item, _STATEFUL):
        return None
    if _is_from(item, "pandas", "DataFrame"):
        return item.columns, item.index, [column.array for _, column in item.items()]
    if _is_from(item, "pandas", "Series"):
        return item.name, item.index, item.array
    if _is_from(item, "pandas", "Index"):
        return list(item.names), item.to_numpy()
    if _is_from(item, "pandas", "ExtensionArray"):
        return np.asarray(item), getattr(item, "categories", None)
    if hasattr(type(item), "__arrow_c_stream__"):
        import pyarrow as pa

        return pa.chunked_array(item).to_pylist()
    if _is_from(item, "scipy.sparse", "_spbase"):
        entries = item.tocoo(copy=True)
        entries.sum_duplicates()
        return entries.shape, entries.coords, entries.data
    if _is_from(item, "scipy.stats", "rv_generic") and is_installed(type(item).__module__):
        return [vars(item).get(name) for name in _LAW_SETTINGS]
    if isinstance(item, np.ma.MaskedArray):
        return item.data, np.ma.getmaskarray(item)
    if isinstance(item, np.ndarray):
        return np.asarray(item)
    if isinstance(item, np.vectorize):
        return item.pyfunc, item.otypes, item.excluded, item.signature
    return NotImplemented
