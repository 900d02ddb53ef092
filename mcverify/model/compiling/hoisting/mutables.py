"""The parts of a value that can be changed, which values share them, and the means to keep them as they are."""

import collections
import contextlib
import dis
import functools
import itertools
import operator
import types
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from mcverify.model.compiling.hoisting.effects import STATEFUL
from mcverify.model.compiling.references import enclosing_variables
from mcverify.model.libraries import is_installed

_CONTAINERS = (list, set, dict, collections.deque)
_COLLECTIONS, _PROTECTABLE = (*_CONTAINERS, tuple), (*_CONTAINERS, np.ndarray)
_CHANGEABLE, _FIXED = (*_PROTECTABLE, types.CellType, *STATEFUL), (int, float, str)


def is_users_object(value: object) -> bool:
    return hasattr(value, "__dict__") and not callable(value) and not is_installed(type(value).__module__)


def is_frozen_law(value: object) -> bool:
    return type(value).__name__.endswith("_frozen")


def _assigns_outside(function: types.FunctionType) -> bool:
    """Whether it keeps a state with `nonlocal`."""
    outer = function.__code__.co_freevars
    steps = dis.get_instructions(function) if outer else ()
    return any(step.opname == "STORE_DEREF" and step.argval in outer for step in steps)


def _members(value: Any) -> Iterable[object]:
    if isinstance(value, _COLLECTIONS):
        return value.values() if isinstance(value, dict) else value
    if isinstance(value, types.FunctionType):
        if is_installed(str(value.__module__)):
            return ()
        return (value.__closure__ or ()) if _assigns_outside(value) else enclosing_variables(value).values()
    if isinstance(value, types.MethodType | types.BuiltinMethodType):
        return [value.__self__]
    if isinstance(value, functools.partial):
        return [value.func, *value.args, *value.keywords.values()]
    if is_frozen_law(value):
        return [member for member in vars(value).values() if isinstance(member, np.ndarray | tuple | dict)]
    return [vars(value)] if isinstance(value, types.SimpleNamespace) or is_users_object(value) else ()


def _parts(value: object, depth: int = 5) -> Iterator[object]:
    if type(value) is not tuple and isinstance(value, _CHANGEABLE):
        yield value
    for member in _members(value) if depth else ():
        if not isinstance(member, _FIXED):
            yield from _parts(member, depth - 1)


def parts_of(value: object) -> list[Any]:
    """Those that can be changed."""
    return [part for part in _parts(value) if not isinstance(part, np.ndarray) or part.flags.writeable]


def holds_containers(value: object) -> bool:
    """Compiled code cannot be given a read-only list, as it can an array."""
    return any(isinstance(part, _CONTAINERS) for part in _parts(value))


def holds_a_state(value: object) -> bool:
    """A generator, an iterator or a closure's counter, which `unchanged` cannot protect."""
    return not all(isinstance(part, _PROTECTABLE) for part in _parts(value))


def _overlap(first: object, second: object) -> bool:
    are_arrays = isinstance(first, np.ndarray) and isinstance(second, np.ndarray)
    return first is second or (are_arrays and np.may_share_memory(first, second))


def shows_changes_to(value: object, other: object) -> bool:
    """Whether the value holds, or is a view of, something in the other that can be changed."""
    changeable = parts_of(other)
    return any(_overlap(ours, theirs) for ours in (_parts(value) if changeable else ()) for theirs in changeable)


def are_entangled(values: Iterable[object]) -> bool:
    return any(shows_changes_to(*pair) for pair in itertools.permutations(values, 2))


def _contents(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else list(container)


def _put_back(container: Any, contents: list[Any]) -> bool:
    """Returns whether it had changed."""
    now = _contents(container)
    if len(now) == len(contents) and all(map(operator.is_, now, contents)):
        return False
    container.clear()
    if isinstance(container, dict):
        for key, item in zip(contents, contents[len(contents) // 2 :], strict=False):
            container[key] = item
    else:
        (container.update if isinstance(container, set) else container.extend)(contents)
    return True


@contextlib.contextmanager
def unchanged(values: Iterable[object]) -> Iterator[None]:
    """Code that tries to change an array or a container in these values raises ValueError, and leaves it as it was."""
    parts = [part for value in values for part in parts_of(value)]
    arrays = [part for part in parts if isinstance(part, np.ndarray)]
    containers = [(part, _contents(part)) for part in parts if isinstance(part, _CONTAINERS)]
    for array in arrays:
        array.flags.writeable = False
    try:
        yield
    finally:
        for array in sorted(arrays, key=lambda array: array.base is not None):  # a view needs its base to be writable
            with contextlib.suppress(ValueError):  # another thread is protecting that base
                array.flags.writeable = True
        were_changed = list(itertools.starmap(_put_back, containers))
    if any(were_changed):
        raise ValueError("a value that must stay as it is was changed")
