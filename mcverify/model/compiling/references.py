"""What a function's code refers to outside itself, and which of that is the user's own code."""

import ast
import contextlib
import dis
import functools
import hashlib
import types
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from mcverify.model import reading
from mcverify.model.libraries import is_installed
from mcverify.model.reading import builtins_of

Function = types.FunctionType
ABSENT = object()


class Place(NamedTuple):
    file: str
    line: int

    @classmethod
    def start_of(cls, function: Function) -> "Place":
        return cls(function.__code__.co_filename, function.__code__.co_firstlineno)


class Reference(NamedTuple):
    """A global or an enclosing function's variable, with the attributes that are taken from it."""

    text: str  # such as stats.norm.sf
    values: tuple[Any, ...]  # of stats, stats.norm and stats.norm.sf
    place: Place


def is_data(value: object) -> bool:
    """Whether compiled code holds it as a value, and takes its attributes as it runs."""
    return isinstance(value, int | float | complex | str | tuple) or (
        hasattr(type(value), "__array_interface__") and not isinstance(value, type)
    )


def attribute_of(value: object, name: str) -> object:
    """The attribute, if it is fixed before the function runs."""
    if value is ABSENT or (is_data(value) and name not in getattr(value, "_fields", ())):
        return ABSENT
    try:
        return getattr(value, name)
    except Exception:  # it fails in the same way when the function runs
        return ABSENT


def enclosing_variables(function: Function) -> dict[str, Any]:
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not yet assigned
            found[name] = cell.cell_contents
    return found


@functools.lru_cache(maxsize=1024)
def _chains(code: types.CodeType, address: int) -> list[tuple[bool, int, list[str]]]:
    """For each: whether it starts at a global, its line, and its names."""
    chains: list[tuple[bool, int, list[str]]] = []
    is_open = False
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
            line = step.positions.lineno if step.positions else None
            chains.append((step.opname == "LOAD_GLOBAL", line or code.co_firstlineno, [step.argval]))
            is_open = True
        elif is_open and step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            chains[-1][2].append(step.argval)
        elif step.opname != "EXTENDED_ARG":
            is_open = False
    nested = [item for item in code.co_consts if isinstance(item, types.CodeType)]
    return chains + [chain for item in nested for chain in _chains(item, id(item))]


def references(function: Function) -> Iterator[Reference]:
    code, enclosing = function.__code__, enclosing_variables(function)
    for is_global, line, names in _chains(code, id(code)):
        builtin = builtins_of(function).get(names[0], ABSENT)
        values = [function.__globals__.get(names[0], builtin) if is_global else enclosing.get(names[0], ABSENT)]
        for name in names[1:]:
            values.append(attribute_of(values[-1], name))
        if found := tuple(value for value in values if value is not ABSENT):
            yield Reference(".".join(names[: len(found)]), found, Place(code.co_filename, line))


def is_jitted(item: object) -> bool:
    return type(item).__module__.startswith("numba") and hasattr(item, "py_func")


def python_of(item: Any) -> Any:
    return item.py_func if is_jitted(item) else item


def is_named_tuple(item: object) -> bool:
    return isinstance(item, type) and issubclass(item, tuple) and hasattr(item, "_fields")


def users_function(item: Any, home: str) -> Function | None:
    """The Python function behind a helper of the user's, which may be wrapped by Numba.

    `home` is the experiment's module, whose package is the user's even if it is installed.
    """
    function = python_of(item)
    if not isinstance(function, Function):
        return None
    module = str(function.__globals__.get("__name__", "__main__"))
    is_at_home = module.partition(".")[0] == home.partition(".")[0] != "mcverify"
    is_at_home |= module.startswith("mcverify.experiments.")  # some are written just as a user's are
    return function if is_at_home or not is_installed(module) or vars(function).get("is_compilable") else None


def compilable(function: Any) -> Any:
    """Marks a function of ours that is to be compiled like a user's, with the helpers that it is given."""
    function.is_compilable = True
    return function


def reached(starts: Iterable[object], home: str) -> list[Any]:
    """The user's functions that these lead to, each after those that it calls."""
    found: list[Any] = []
    seen: set[int] = set()

    def visit(item: Any) -> None:
        if id(item) in seen:
            return
        seen.add(id(item))
        if isinstance(item, list | tuple | dict) and len(item) <= 1000:
            for member in item.values() if isinstance(item, dict) else item:
                visit(member)
        elif function := users_function(item, home):
            for reference in references(function):
                visit(reference.values[-1])
            found.append(item)

    kept = list(starts)  # so that no id is used twice
    for start in kept:
        visit(start)
    return found


class Sources:
    """Functions' syntax trees. They travel with an experiment, since a worker may not have its files."""

    def __init__(self) -> None:
        self._found: dict[tuple[str, int, str], tuple[reading.Definition | None, str]] = {}

    def of(self, function: Function) -> tuple[ast.FunctionDef | None, str]:
        """The definition, if the source can be found, and the file's name."""
        code = function.__code__
        key = _name_of(code, id(code))
        if key not in self._found:
            self._found[key] = _as_statement(reading.read(code).definition), code.co_filename
        return self._found[key]  # type: ignore[return-value]


def _as_statement(definition: reading.Definition | None) -> Any:
    if not isinstance(definition, ast.Lambda):
        return definition if isinstance(definition, ast.FunctionDef) else None
    body: list[ast.stmt] = [ast.copy_location(ast.Return(definition.body), definition.body)]
    return ast.copy_location(ast.FunctionDef("anonymous", definition.args, body, []), definition)


def instructions_of(code: types.CodeType) -> tuple[object, ...]:
    """All that decides what the code does, without its place in a file."""
    constants = [
        instructions_of(item)
        if isinstance(item, types.CodeType)
        else sorted(map(repr, item))
        if isinstance(item, frozenset)
        else repr(item)
        for item in code.co_consts
    ]
    names = code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars
    return code.co_code, code.co_exceptiontable, constants, names, code.co_argcount, code.co_kwonlyargcount


@functools.lru_cache(maxsize=1024)
def _name_of(code: types.CodeType, address: int) -> tuple[str, int, str]:
    return code.co_qualname, code.co_firstlineno, hashlib.sha256(repr(instructions_of(code)).encode()).hexdigest()
