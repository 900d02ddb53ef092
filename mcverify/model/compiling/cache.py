"""Finds a function's machine code in memory or on disk, by a key that covers all that the compiler would read."""

import functools
import hashlib
import sys
import threading
import types
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np

from mcverify.kernels.compiler import code_store, machine_code
from mcverify.kernels.compiler.cache import digest_of_all
from mcverify.kernels.compiler.machine_code import LinkError, MachineCode
from mcverify.model.compiling.frames import Returns
from mcverify.model.compiling.obstacles import CannotCompile
from mcverify.model.compiling.references import Function, Place, instructions_of, references, users_function
from mcverify.model.libraries import array_content, is_installed

Driver = Callable[
    [Any], Callable[..., int]
]  # makes a loop of int64s around `evaluate`: see kernels.random.replicate_loop

_MOST_IN_MEMORY = 64
_recent: OrderedDict[str, MachineCode | CannotCompile] = OrderedDict()
_lock = threading.RLock()


@functools.cache
def _compiler_digest() -> str:
    folders = Path(__file__).parent, Path(__file__).parent.with_name("comparisons")  # which lays out data for the code
    sources = b"".join(path.read_bytes() for folder in folders for path in sorted(folder.rglob("*.py")))
    versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__, _version_of("scipy")
    return repr((hashlib.sha256(sources).hexdigest(), digest_of_all(), versions, machine_code.processor()))


def _version_of(module: str) -> str:
    return str(getattr(__import__(module.partition(".")[0]), "__version__", ""))


class _Description:
    """Of everything that is frozen into machine code."""

    def __init__(self, home: str) -> None:
        self.home = home
        self.functions: dict[Function, int] = {}

    def of(self, item: Any, text: str, place: Place) -> object:
        if item is None or item is ... or type(item) in (bool, int, float, complex, str):
            return repr(item)
        if type(item) is np.ndarray or isinstance(item, np.generic):
            return hashlib.sha256(repr(array_content(np.asarray(item))).encode()).hexdigest()
        if isinstance(item, tuple):
            return getattr(item, "_fields", ()), [self.of(member, text, place) for member in item]
        if isinstance(item, type) and issubclass(item, tuple | BaseException):
            return item.__name__, getattr(item, "_fields", ())
        if function := users_function(item, self.home):
            return self.of_function(function)
        if isinstance(item, np.dtype | np.ufunc):
            return repr(item)
        owner = getattr(item, "__self__", None)
        if isinstance(owner, np.ufunc) or type(owner).__module__.startswith("scipy.stats"):
            return repr(owner) if isinstance(owner, np.ufunc) else type(owner).__name__, item.__name__
        if type(item).__module__.startswith("numpy.lib") or type(item).__name__.endswith("_gen"):  # np.r_, stats.t
            return type(item).__name__
        module = item.__name__ if isinstance(item, types.ModuleType) else getattr(item, "__module__", None)
        name = getattr(item, "__qualname__", getattr(item, "__name__", None))
        is_bound = owner is not None and not isinstance(owner, types.ModuleType)
        if isinstance(module, str) and name and is_installed(module) and not is_bound:
            return module, name, _version_of(module)
        raise CannotCompile(place, f"`{text}` cannot be compiled")

    def of_function(self, function: Function) -> object:
        if function in self.functions:
            return self.functions[function]
        self.functions[function] = len(self.functions)
        code = function.__code__
        defaults = function.__defaults__, tuple((function.__kwdefaults__ or {}).items())
        found = [self.of(item.values[-1], item.text.strip("` "), item.place) for item in references(function)]
        found.append(self.of(defaults, f"a default of {code.co_name}", Place.start_of(function)))
        return instructions_of(code), found


def _keys(function: Function, slots: tuple[Any, ...], returns: Returns, driver: Driver, home: str) -> tuple[str, str]:
    """For the code, and for the reason that there is none, which names a line."""
    description, code = _Description(home), function.__code__
    arguments = description.of(slots, f"an argument of {code.co_name}", Place.start_of(function))
    parts = description.of_function(function), arguments, returns, driver.__module__, driver.__qualname__
    key = hashlib.sha256(repr((parts, _compiler_digest())).encode()).hexdigest()
    places = [(item.__code__.co_filename, list(item.__code__.co_lines())) for item in description.functions]
    return key, hashlib.sha256(repr((key, places)).encode()).hexdigest()


def _stored(key: str) -> Any:
    found = _recent.get(key) or code_store.load(key)
    if isinstance(found, MachineCode) and key not in _recent:
        try:
            found.find_symbols()
        except LinkError:
            return None
    return found


class Codes:
    """The machine code of one run. It travels to workers, which compile only if their processor is another."""

    def __init__(self, home: str) -> None:
        self.home = home
        self._by_key: dict[str, MachineCode] = {}
        self._by_function: dict[object, MachineCode] = {}

    def __getstate__(self) -> dict[str, object]:
        portable = {key: code for key, code in self._by_key.items() if code.is_portable}
        return {"home": self.home, "_by_key": portable, "_by_function": {}}

    def of(self, function: Function, slots: tuple[Any, ...], returns: Returns, driver: Driver) -> MachineCode:
        """Raises CannotCompile."""
        with _lock:
            request = function, repr(slots), returns, driver
            if request not in self._by_function:
                self._by_function[request] = self._find(function, slots, returns, driver)
            return self._by_function[request]

    def _find(self, function: Function, slots: tuple[Any, ...], returns: Returns, driver: Driver) -> MachineCode:
        key, key_of_failure = _keys(function, slots, returns, driver, self.home)
        found = self._by_key.get(key) or _stored(key) or _stored(key_of_failure)
        if found is None:
            from mcverify.model.compiling.compiler import compile_loop  # slow to import, and a warm start needs none

            try:
                found = compile_loop(function, slots, returns, driver, self.home)
            except CannotCompile as obstacle:
                found = CannotCompile(*obstacle.args)  # with no traceback to keep the compiler's objects alive
                if isinstance(obstacle.__cause__, numba.NumbaError):  # and not a passing fault of the machine
                    code_store.save(key_of_failure, found)
            if isinstance(found, MachineCode) and found.is_portable:
                code_store.save(key, found)
        _recent[key_of_failure if isinstance(found, CannotCompile) else key] = found
        if len(_recent) > _MOST_IN_MEMORY:
            _recent.popitem(last=False)
        if isinstance(found, CannotCompile):
            raise CannotCompile(*found.args)
        self._by_key[key] = found
        return found
