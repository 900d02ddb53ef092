"""A hash of some functions and of all the code and data that they reach.

Comments, docstrings, layout and unrelated code in the same file do not change it. Installed libraries
count by name alone.
"""

import dis
import functools
import hashlib
import sys
import types
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel

_OWN_MODULES = ("mcverify.kernels", "mcverify.experiments")
_COMPILER = "mcverify.kernels.compiler.jit"  # not followed: it reads its own path, which differs between installations
_WRAPPED = ("py_func", "_defn", "__func__", "fget", "__wrapped__")  # Numba, Python


class Identity(NamedTuple):
    digest: str
    revisions: dict[str, int]
    local_modules: frozenset[str]  # the user's own, which a remote worker cannot import


def fingerprint(subject: Any, home: str | None) -> Identity:
    """`home` is the module that defines the subject: its package is followed even if it is installed."""
    walk = _Walk((home or "__main__").partition(".")[0])
    walk.visit(subject)
    return Identity(walk.hash.hexdigest()[:32], {}, frozenset(walk.local_modules))


@functools.cache
def is_installed(module: str) -> bool:
    """Whether a module is Python's, ours, or lies where an installer has put distributions."""
    package = module.partition(".")[0]
    if package in (*sys.stdlib_module_names, "mcverify"):
        return True
    file = getattr(sys.modules.get(module), "__file__", None)
    if not file or package == "__main__":
        return False
    depth = module.count(".") + (Path(file).stem == "__init__")
    folders = Path(file).parents
    return depth < len(folders) and (
        folders[depth].name.endswith("-packages") or any(folders[depth].glob("*.dist-info"))
    )


def names_in(code: types.CodeType) -> list[str]:
    """The globals and attributes that a function, or one nested in it, mentions."""
    nested = [name for item in code.co_consts if isinstance(item, types.CodeType) for name in names_in(item)]
    return [*code.co_names, *nested]


@functools.lru_cache(maxsize=4096)
def _code_digest(code: types.CodeType) -> str:
    """Constants are taken where they are loaded, so that gaining a docstring does not renumber them."""
    walk = _Walk("")
    for step in dis.get_instructions(code):
        walk.visit((step.opname, _code_digest(step.argval) if isinstance(step.argval, types.CodeType) else step.argval))
    return walk.hash.hexdigest()


class _Walk:
    def __init__(self, package: str) -> None:
        self.package = package
        self.hash = hashlib.sha256()
        self.local_modules: set[str] = set()
        self.seen: dict[int, Any] = {}  # holds each object, so that its id is not used again

    def add(self, text: object) -> None:
        self.hash.update(f"{text!r};".encode())

    def follows(self, module: str | None) -> bool:
        if not is_installed(module := module or "__main__"):
            self.local_modules.add(module)
            return True
        package = module.partition(".")[0]
        if package == "mcverify":
            return module.startswith(_OWN_MODULES) and module != _COMPILER
        return package == self.package

    def visit(self, item: Any) -> None:
        if item is None or isinstance(item, bool | int | float | complex | str | bytes | np.generic):
            self.add(item)
        elif isinstance(item, tuple | frozenset | set):
            self.add(len(item))
            for member in item if isinstance(item, tuple) else sorted(item, key=repr):
                self.visit(member)
        elif id(item) in self.seen:
            self.add("again")
        else:
            self.seen[id(item)] = item
            self.visit_object(item)

    def visit_object(self, item: Any) -> None:
        if isinstance(item, list | dict):
            self.visit(tuple(item.items() if isinstance(item, dict) else item))
        elif type(item) is np.ndarray and item.dtype != object:
            self.add((item.shape, item.dtype.str))
            self.hash.update(item.tobytes())
        elif isinstance(item, types.ModuleType):
            self.add(item.__name__)
        elif isinstance(item, type | types.FunctionType) and not self.follows(item.__module__):
            self.add(item.__qualname__)
        elif isinstance(item, types.FunctionType):
            self.visit_function(item)
        elif isinstance(item, type):
            self.visit_class(item)
        elif wrapped := next((name for name in _WRAPPED if hasattr(item, name)), None):
            self.visit((getattr(item, wrapped), getattr(item, "__self__", None)))
        else:
            try:
                state = item.__reduce_ex__(4)
            except Exception:  # a lock, an open file: nothing in it decides the numbers
                state = type(item).__name__
            self.visit(
                state if isinstance(state, str) else tuple(list(x) if hasattr(x, "__next__") else x for x in state)
            )

    def visit_class(self, item: type) -> None:
        self.visit((item.__bases__, getattr(item, "_fields", None)))
        if issubclass(item, BaseModel):
            self.visit({name: field.default for name, field in item.model_fields.items()})
        for name, member in vars(item).items():
            is_internal = name.startswith(("__", "_abc", "model_")) and not isinstance(member, types.FunctionType)
            if not is_internal and not name.startswith("__annotate") and not issubclass(item, tuple):
                self.visit((name, member))

    def visit_function(self, function: types.FunctionType) -> None:
        self.add(_code_digest(function.__code__))
        self.visit((function.__defaults__, function.__kwdefaults__))
        names = names_in(function.__code__)
        reached = [function.__globals__[name] for name in names if name in function.__globals__]
        reached += [cell.cell_contents for cell in function.__closure__ or ()]
        for item in reached:  # grows while it is walked
            if isinstance(item, types.ModuleType) and self.follows(item.__name__):
                members = [vars(item)[name] for name in names if name in vars(item)]
                reached += [member for member in members if not any(member is known for known in reached)]
            self.visit(item)
