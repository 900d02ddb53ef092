"""Pickles the user's own code whole, as it is in memory: a worker may have neither its files nor their history.

cloudpickle does most of it. Added here are caches and locks, modules that a function imports when it runs, and one
namespace for each module, which its functions share as they do at home.
"""

import builtins
import contextlib
import functools
import importlib.machinery
import io
import marshal
import pickle
import sys
import threading
import types
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import cloudpickle
import numpy as np
from numba.core.dispatcher import Dispatcher

from mcverify.errors import InputError, option
from mcverify.model.libraries import PRIVATE_PACKAGE, is_installed, name_in_library
from mcverify.model.reading import Import, read

Reduction = tuple[Any, ...]  # as `object.__reduce__` returns

_LOCKS = {type(threading.Lock()): "Lock", type(threading.RLock()): "RLock"}
_CACHE = functools._lru_cache_wrapper
_ATTRIBUTES = ("__name__", "__qualname__", "__module__", "__doc__", "__defaults__", "__kwdefaults__", "__dict__")


def dumps(item: object) -> bytes:
    stream = io.BytesIO()
    with contextlib.ExitStack() as cleanup:
        try:
            _Pickler(stream, cleanup).dump(item)
        except (TypeError, AttributeError, pickle.PicklingError) as error:
            raise InputError(
                f"the experiment uses something that cannot be sent to another process: {error}. "
                f"Make it inside the function, or run here with {option('threads', 1)}"
            ) from None
    return stream.getvalue()


class _Twin(types.ModuleType):
    """In a worker, one of the user's modules. Its functions' imports get the modules that were sent with them."""

    __slots__ = ("_imports",)

    def __init__(self, name: str, file: str | None) -> None:
        super().__init__(PRIVATE_PACKAGE + "main" if name == "__main__" else name)
        self._imports: dict[Import, types.ModuleType] = {}
        vars(self).update(__file__=file, __builtins__=vars(builtins) | {"__import__": self._import})
        if isinstance(sys.modules.get(self.__name__, self), _Twin):
            sys.modules[self.__name__] = self

    def _import(
        self,
        name: str,
        scope: Mapping[str, object] | None = None,
        local_scope: Mapping[str, object] | None = None,
        members: Sequence[str] | None = (),
        level: int = 0,
    ) -> types.ModuleType:
        statement = Import(name, level, tuple(members or ())[:1])
        return self._imports.get(statement) or builtins.__import__(name, scope, local_scope, members or (), level)


def forget_modules() -> None:
    for name in [name for name, module in sys.modules.items() if isinstance(module, _Twin)]:
        del sys.modules[name]


class _Namespace:
    """Stands for a module's variables, and arrives as a module that is still empty."""

    def __init__(self, variables: dict[str, Any]) -> None:
        self.variables = variables

    def __reduce__(self) -> Reduction:
        return _Twin, (self.variables.get("__name__", "__main__"), self.variables.get("__file__"))


class _Pickler(cloudpickle.Pickler):
    def __init__(self, stream: io.BytesIO, cleanup: contextlib.ExitStack) -> None:
        super().__init__(stream)
        self._cleanup = cleanup
        self._namespaces: dict[int, _Namespace] = {}
        self._boxes: dict[int, _Box] = {}

    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, types.FunctionType):
            if not is_installed(item.__globals__.get("__name__")):
                return self._function(item)
            if hasattr(item, "dispatch") and hasattr(item, "registry") and not name_in_library(item):
                registry = dict(item.registry)
                return functools.singledispatch, (registry[object],), registry, None, None, _register
            self._send_by_value(item.__module__)  # a library's decorator gives its wrapper the user's module
        elif isinstance(item, type):
            self._send_by_value(item.__module__)
        elif isinstance(item, types.ModuleType) and not is_installed(item.__name__) and _is_python(item):
            members = {name: value for name, value in vars(item).items() if not name.startswith("__")}
            return _same, (self._namespace(vars(item)),), members, None, None, _fill_module
        elif isinstance(item, _CACHE) and not name_in_library(item):
            return _cached, (item.__wrapped__, item.cache_parameters())
        elif isinstance(item, Dispatcher) and not name_in_library(item):
            # Under its own uuid, a worker that served an earlier run would find it, with that run's globals.
            return _rebuilt, (type(item), item._reduce_states() | {"uuid": uuid.uuid4().hex})
        elif type(item) in _LOCKS:
            return _new_lock, (_LOCKS[type(item)],)
        elif type(item) is np.vectorize:  # once called, it holds a ufunc that has no name
            return object.__new__, (np.vectorize,), vars(item) | {"_ufunc": {}}
        return super().reducer_override(item)

    def _send_by_value(self, name: str | None) -> None:
        module = sys.modules.get(name or "")
        is_own = module is not None and not is_installed(name) and _is_python(module)
        if is_own and name not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(module)
            self._cleanup.callback(cloudpickle.unregister_pickle_by_value, module)

    def _namespace(self, variables: dict[str, Any]) -> _Namespace:
        return self._namespaces.setdefault(id(variables), _Namespace(variables))

    def _function(self, function: types.FunctionType) -> Reduction:
        reading, variables = read(function.__code__), function.__globals__
        names = {name for name in reading.global_names if not name.startswith("__") or not name.endswith("__")}
        if reading.looks_up_globals:
            names |= {
                name for name, value in variables.items() if isinstance(value, types.FunctionType | type | _CACHE)
            }
        imports = {}
        for statement in {statement for ways in reading.imports.values() for statement, _ in ways}:
            if statement.level or not is_installed(statement.module):
                with contextlib.suppress(ImportError):  # it fails in the same way when the function runs
                    imports[statement] = statement.load(function)
        cells = function.__closure__ or ()
        values = {}
        for index, cell in enumerate(cells):
            with contextlib.suppress(ValueError):  # not yet assigned
                values[index] = cell.cell_contents
        namespace = self._namespace(variables)
        attributes = {name: getattr(function, name) for name in _ATTRIBUTES}
        state = namespace, {name: variables[name] for name in names & variables.keys()}, imports, values, attributes
        boxes = tuple(self._boxes.setdefault(id(cell), _Box()) for cell in cells)
        return _empty_function, (marshal.dumps(function.__code__), namespace, boxes), state, None, None, _fill_function


class _Box:
    """Stands for a variable of an enclosing function, which several functions may share, and arrives empty."""

    def __reduce__(self) -> Reduction:
        return _empty_cell, ()


def _is_python(module: types.ModuleType) -> bool:
    return not isinstance(getattr(module, "__loader__", None), importlib.machinery.ExtensionFileLoader)


# A function or a module is made empty and filled afterwards, since what it holds may refer back to it.


def _same(module: _Twin) -> _Twin:
    return module


def _fill_module(module: _Twin, members: dict[str, object]) -> None:
    vars(module).update(members)


def _empty_cell() -> types.CellType:
    return types.CellType()


def _empty_function(code: bytes, module: _Twin, cells: tuple[types.CellType, ...]) -> types.FunctionType:
    return types.FunctionType(marshal.loads(code), vars(module), closure=cells)


def _fill_function(function: types.FunctionType, state: tuple[Any, ...]) -> None:
    module, variables, imports, values, attributes = state
    vars(module).update(variables)
    module._imports.update(imports)
    for index, cell in enumerate(function.__closure__ or ()):
        if index in values:
            cell.cell_contents = values[index]
    for name, value in attributes.items():
        setattr(function, name, value)


def _rebuilt(kind: type[Dispatcher], states: dict[str, Any]) -> Dispatcher:
    return kind._rebuild(**states)


def _new_lock(kind: str) -> object:
    return getattr(threading, kind)()


def _cached(function: Callable[..., object], settings: dict[str, Any]) -> object:
    return functools.lru_cache(**settings)(function)


def _register(dispatcher: Any, registry: dict[type, Callable[..., object]]) -> None:
    for kind, function in registry.items():
        dispatcher.register(kind, function)
