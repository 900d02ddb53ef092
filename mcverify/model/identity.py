"""When two experiments are the same: revision numbers for our code, and a hash of what the user's means.

The hash covers the user's functions, as `reading` reads them, and all of the user's code and data that they reach.
Libraries count by name. A variable that those functions write to, such as a cache, counts by the statement that gives
it its first value, so that running a function never changes its hash.
"""

import contextlib
import dataclasses
import enum
import functools
import hashlib
import inspect
import os
import sys
import types
from collections.abc import Callable, Iterable, Iterator, MutableMapping, MutableSequence, MutableSet
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel

from mcverify.kernels import revisions
from mcverify.model.libraries import array_content, content, is_installed, name_in_library, public_name
from mcverify.model.parameters import leaf_types
from mcverify.model.reading import Chain, Reading, first_value, read

_NUMBERS = {type(None), bool, int, float, complex}
_CONTAINERS = (MutableMapping, MutableSequence, MutableSet, np.ndarray)
_CHANGING = {"add", "append", "appendleft", "clear", "discard", "extend", "fill", "insert", "move_to_end", "pop"}
_CHANGING |= {"popitem", "popleft", "remove", "setdefault", "sort", "update"}
_FITTING = {"fit", "fit_predict", "fit_transform", "partial_fit", "set_params"}
_CONSTRUCTORS = ("__init__", "__post_init__", "__new__")
_NUMBA_SETTINGS = ("fastmath", "error_model", "parallel", "boundscheck")
_DEEPEST = 120  # objects inside objects: Python's stack ends not far beyond
_ABSENT = object()

Slot = tuple[int | str, str]  # a variable: the id of what holds it, or the class whose instances do, and its name


class Identity(NamedTuple):
    digest: str  # of the user's code and data; empty for a built-in experiment
    revisions: dict[str, int]  # of the parts of our code that it uses


def identify(subject: object, home: str | None, parts: Iterable[str] = ()) -> Identity:
    """The identity of a function or a class, or of a list of those and of data.

    `home` is the module that defines it, whose package counts as the user's even if it is installed. `parts` are those
    of `kernels.revisions` that it uses without naming them, as a compiled function does the samplers.
    """
    home = home or "__main__"  # a function made by `exec` has none
    if home.startswith("mcverify."):
        return Identity("", revisions.revisions_of({*parts, *revisions.parts_behind(home)}))
    walk = _Walk(home, state=set())
    digest = walk.digest(subject)
    if state := walk.written():
        walk = _Walk(home, state)
        digest = walk.digest(subject)
    return Identity(digest[:32], revisions.revisions_of({*parts, *walk.parts}))


def digest_of(function: Callable[..., object]) -> str:
    """A hash of one function, of all of the user's that it reaches, and of the revisions of ours that it does."""
    found = identify(function, getattr(function, "__module__", None) or "__main__")
    return hashlib.sha256(repr((found.digest, found.revisions)).encode()).hexdigest()[:32]


def _is_dunder(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def _type_names(annotation: object) -> list[str]:
    """A parameter's type decides what the function is given for 3: a whole number, a real one or an array."""
    return sorted(getattr(kind, "__name__", "") for kind in leaf_types(annotation))


def _module_of(item: object) -> str:
    if isinstance(item, types.ModuleType):
        return item.__name__
    if isinstance(item, types.FunctionType):  # a decorator may have copied another function's `__module__`
        return str(item.__globals__.get("__name__", "__main__"))
    return str(getattr(item, "__module__", ""))


def _own_variables(function: types.FunctionType) -> dict[str, tuple[object, object]]:
    """What holds each default and each variable of an enclosing function, and its value."""
    code = function.__code__
    defaults = dict(zip(code.co_varnames[: code.co_argcount][::-1], (function.__defaults__ or ())[::-1], strict=False))
    found: dict[str, tuple[object, object]] = {
        name: (function, value) for name, value in (defaults | (function.__kwdefaults__ or {})).items()
    }
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not yet assigned
            found[name] = cell, cell.cell_contents
    return found


class _Walk:
    """Gives each object a hash of its own, made of those of its parts."""

    def __init__(self, home: str, state: set[Slot]) -> None:
        self.package = home.partition(".")[0]
        self.folder = os.path.dirname(os.path.abspath(getattr(sys.modules.get(home), "__file__", None) or "-"))
        self.state = state
        self.parts: set[str] = set()
        self.mentioned: set[str] = set()
        self.writes: list[tuple[str | None, Slot]] = []  # each with the method that must be called for it to happen
        self.known: dict[int, tuple[object, str]] = {}  # holds each object, so that its id is not used again
        self.depth = 0

    def written(self) -> set[Slot]:
        return {slot for method, slot in self.writes if method is None or method in self.mentioned}

    def is_users(self, item: object) -> bool:
        module = _module_of(item)
        return not is_installed(module) or module.partition(".")[0] == self.package

    def digest(self, item: Any) -> str:
        if type(item) in _NUMBERS:
            return hex(item) if type(item) is int else repr(item)
        if type(item) is str:  # a study may move, with the files beside it
            return ascii(item.removeprefix(self.folder))
        if type(item) is bytes:
            return hashlib.sha256(item).hexdigest()
        if (id(item), "") in self.state or self.depth > _DEEPEST:
            return "state"
        if id(item) not in self.known:
            self.known[id(item)] = item, f"enclosing {self.depth}"
            self.depth += 1
            text = ",".join(map(self.digest, self.describe(item)))
            self.depth -= 1
            self.known[id(item)] = item, hashlib.sha256(text.encode()).hexdigest()
        return self.known[id(item)][1]

    def describe(self, item: Any) -> Iterable[object]:
        kind = type(item)
        if kind in (tuple, list):
            return kind.__name__, *item
        if kind is dict or kind is types.MappingProxyType:
            return "dict", *item.keys(), *item.values()
        if isinstance(item, set | frozenset):
            return "set", *sorted(map(self.digest, item))
        if kind is np.ndarray or isinstance(item, np.generic):
            return kind.__name__, array_content(np.asarray(item))
        if isinstance(item, PurePath):
            return "path", str(item)
        if isinstance(item, types.ModuleType):
            return self.describe_module(item) if self.is_users(item) else [public_name(item.__name__, "")]
        if isinstance(item, type):
            return self.describe_class(item)
        if kind is types.FunctionType and self.is_users(item):
            return self.describe_function(item)
        if callable(item) and (name := name_in_library(item)):
            return self.describe_name(item, name)
        if kind is types.FunctionType:
            return self.describe_wrapper(item)
        return self.describe_object(item)

    def describe_name(self, item: object, name: str) -> list[str]:
        if not name.startswith("mcverify."):
            return [name]
        self.parts |= revisions.parts_behind(_module_of(item))
        return ["mcverify", name.rpartition(".")[2]]  # our modules may move

    def describe_wrapper(self, function: types.FunctionType) -> Iterable[object]:
        """A function that a library made, perhaps around one of the user's."""
        values = [value for _, value in _own_variables(function).values()]
        if not hasattr(function, "__wrapped__"):
            return function.__name__, *values
        settings = [value for value in values if type(value) in (bool, int, float, str)]
        return function.__wrapped__, getattr(function, "registry", None), *settings

    def describe_object(self, item: Any) -> Iterable[object]:
        if isinstance(item, types.MethodType):
            self.mentioned.add(item.__name__)
            return item.__func__, item.__self__
        if isinstance(item, property):
            return "property", item.fget
        if isinstance(item, functools.cached_property):
            return "property", item.func
        if isinstance(item, functools.partial | functools.partialmethod):
            return "partial", item.func, item.args, sorted(item.keywords.items())
        if isinstance(item, enum.Enum):
            return type(item), item.name, item.value
        if _module_of(type(item)).startswith("numba") and hasattr(item, "py_func"):
            signatures = [] if item._can_compile else list(map(str, item.nopython_signatures))
            settings = [item.targetoptions.get(name) for name in _NUMBA_SETTINGS]
            return "numba", item.py_func, signatures, settings, sorted(map(str, item.locals.items()))
        if _module_of(type(item)).startswith("mcverify.") and callable(item):  # an experiment that another one calls
            return "experiment", getattr(item, "function", None)
        if (found := content(item)) is not NotImplemented:
            return type(item), found
        if inspect.getattr_static(item, "__wrapped__", None) is not None and not self.is_users(type(item)):
            return [item.__wrapped__]  # a cache, a static method or a ufunc
        return type(item), *self.pickled_state(item)

    def pickled_state(self, item: object) -> Iterable[object]:
        try:
            reduced = item.__reduce_ex__(4)
        except Exception:  # a lock, an open file: nothing in it decides the numbers
            return ()
        if isinstance(reduced, str):
            return [reduced]
        _, arguments, state, members, pairs = (*reduced, None, None, None)[:5]
        states = state if isinstance(state, tuple) else [state]
        if isinstance(item, BaseModel):
            states = [vars(item)]
        attributes = [self.attributes(item, part) if isinstance(part, dict) else part for part in states]
        return arguments, attributes, list(members or ()), list(pairs or ())

    def attributes(self, item: object, values: dict[str, object]) -> list[tuple[str, object]]:
        holders = [id(item), *(kind.__qualname__ for kind in type(item).__mro__)]
        is_library = is_installed(type(item).__module__) and not isinstance(item, types.SimpleNamespace)

        def counts(name: str) -> bool:
            is_cache = isinstance(getattr(type(item), name, None), functools.cached_property)
            is_cache = is_cache or (is_library and name.startswith("_") and "cache" in name)
            is_written = any((holder, name) in self.state for holder in holders)
            return not (is_cache or is_written or name in ("__doc__", "__module__", "__annotations__"))

        return [(name, values[name]) for name in sorted(values, key=str) if not isinstance(name, str) or counts(name)]

    def describe_class(self, kind: type) -> Iterator[object]:
        if issubclass(kind, BaseModel):  # a function's parameters are a class that we make
            for name, field in kind.model_fields.items():
                yield name, _type_names(field.annotation), field.default, field.default_factory
        if not self.is_users(kind):
            yield from self.describe_name(kind, public_name(kind.__module__, kind.__qualname__))
            yield from (base for base in kind.__mro__ if self.is_users(base))  # a jitclass wraps the user's
            return
        yield kind.__bases__
        if issubclass(kind, tuple):
            yield getattr(kind, "_fields", None), kind.__new__.__defaults__ if hasattr(kind, "_fields") else None
        if dataclasses.is_dataclass(kind):
            yield [(field.name, field.default, field.default_factory) for field in dataclasses.fields(kind)]
        for name, member in sorted(vars(kind).items()):
            is_state = (id(kind), name) in self.state or (kind.__qualname__, name) in self.state
            if not is_state and self.is_written_by_user(kind, name, member):
                yield name, member

    def is_written_by_user(self, kind: type, name: str, member: object) -> bool:
        """Python and libraries add members to a class, which differ from one version to the next."""
        function = member.__func__ if isinstance(member, staticmethod | classmethod) else member
        if isinstance(function, types.FunctionType):
            function = inspect.unwrap(function)
            is_generated = "__create_fn__" in getattr(function, "__code__", _own_variables.__code__).co_qualname
            is_generated = is_generated or _module_of(function).startswith("namedtuple_")
            return not is_generated and not name.startswith("__annotate") and self.is_users(function)
        if issubclass(kind, tuple | enum.Enum) and name.startswith("_"):
            return False
        is_field = inspect.ismemberdescriptor(member) or name in getattr(kind, "_fields", ())
        return not (is_field or _is_dunder(name) or name in ("_abc_impl", "model_config", "model_fields"))

    def describe_module(self, module: types.ModuleType) -> Iterator[object]:
        """All of a module, for code that may take any member from it, as `getattr` does."""
        is_home = module.__name__ in (self.package, "__main__")
        return self.describe_namespace(vars(module), with_data=not is_home)

    def describe_namespace(self, namespace: dict[str, object], with_data: bool) -> Iterator[object]:
        """A script's variables come and go as it runs, so only its functions and classes can be counted."""
        for name, member in sorted(namespace.items()):
            is_code = callable(member) and self.is_users(getattr(member, "func", member))
            is_counted = (is_code or with_data) and not _is_dunder(name) and (id(namespace), name) not in self.state
            if is_counted and not self.drives_a_study(member):
                yield name, member

    def drives_a_study(self, item: object) -> bool:
        """Whether it is a claim, or a function such as `main` that starts runs."""
        if not isinstance(item, types.FunctionType) or not self.is_users(item):
            return False
        reading = read(item.__code__)
        ends = [value for chain in reading.chains for _, _, value in self.follow(item, reading, chain)]
        return any(_module_of(end).startswith(("mcverify.api", "mcverify.model.claims")) for end in ends)

    def describe_function(self, function: types.FunctionType) -> Iterator[object]:
        reading = read(function.__code__)
        self.note_writes(function, reading)
        yield from self.describe_reading(function, reading)
        yield [(name, value) for name, (holder, value) in _own_variables(function).items() if holder is function]
        yield self.attributes(function, {name: v for name, v in vars(function).items() if not _is_dunder(name)})
        if reading.looks_up_globals:
            yield from self.describe_namespace(function.__globals__, with_data=False)

    def describe_reading(self, function: types.FunctionType, reading: Reading) -> Iterator[object]:
        yield reading.digest
        for chain in sorted(reading.chains):
            self.mentioned.update(chain)
            for holder, name, value in self.follow(function, reading, chain):
                if (id(holder), name) not in self.state and (id(value), "") not in self.state:
                    if value is not _ABSENT:
                        yield chain, value
                elif holder is function.__globals__ and reading.module:
                    yield from self.describe_reading(function, first_value(reading, name))

    def follow(
        self, function: types.FunctionType, reading: Reading, chain: Chain, through_objects: bool = False
    ) -> Iterator[tuple[object, str, object]]:
        """The holder, name and value of what a chain reaches, going through the user's modules and ours."""
        root, *rest = chain
        starts: list[tuple[object, object, list[str]]] = []
        if root in (own := _own_variables(function)):
            starts.append((*own[root], rest))
        if root in reading.global_names and not _is_dunder(root):
            starts.append((function.__globals__, function.__globals__.get(root, _ABSENT), rest))
        for statement, path in reading.imports.get(root, ()):
            if statement.level or not is_installed(statement.module) or statement.module.startswith("mcverify"):
                with contextlib.suppress(ImportError):  # it fails in the same way when the function runs
                    starts.append((None, statement.load(function), [*path, *rest]))
        for holder, value, attributes in starts:
            name = root
            for attribute in attributes:
                is_ours = _module_of(value).startswith("mcverify")
                if isinstance(value, types.ModuleType) and (is_ours or self.is_users(value)):
                    holder, name, value = vars(value), attribute, getattr(value, attribute, _ABSENT)
                elif through_objects:
                    holder, name, value = value, attribute, inspect.getattr_static(value, attribute, _ABSENT)
                else:
                    break
            yield holder, name, value

    def note_writes(self, function: types.FunctionType, reading: Reading) -> None:
        code = function.__code__
        owner = code.co_qualname.rpartition(".")[0]
        is_method = bool(owner) and not owner.endswith("<locals>") and code.co_argcount > 0
        method = code.co_name if is_method and not _is_dunder(code.co_name) else None
        calls = {(chain[:-1], chain[-1]) for chain in reading.chains if chain[1:] and chain[-1] in _CHANGING | _FITTING}
        for chain, call in calls | {(chain, "") for chain in reading.written}:
            if is_method and chain[0] == code.co_varnames[0]:
                if chain[1:] and code.co_name not in _CONSTRUCTORS:
                    self.writes.append((method, (owner, chain[1])))
                continue
            for holder, name, value in self.follow(function, reading, chain, through_objects=True):
                is_changed = isinstance(value, _CONTAINERS) or (call in _FITTING and hasattr(value, "get_params"))
                if is_changed:
                    self.writes.append((method, (id(value), "")))
                if is_changed or not call:
                    self.writes.append((method, (id(holder), name)))
