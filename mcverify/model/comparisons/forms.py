"""What one replicate's data are made of. They may be any object; those made of arrays and numbers can be compiled."""

import copy
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mcverify.model.functions.program import WrongOutcomes

_NUMBERS = frozenset({bool, int, float, np.bool_, np.int64, np.float64})
_UNCHANGING = _NUMBERS | {str, type(None)}
_MOST_MEMBERS = 32  # of a tuple that compiled code takes


class Leaf(NamedTuple):
    """An array, or with no dimensions a number."""

    dtype: str
    ndim: int
    is_builtin: bool = False  # whether a number is Python's, and not NumPy's


class Group(NamedTuple):
    """A tuple, or a named one."""

    kind: type
    members: tuple["Form", ...]

    def __repr__(self) -> str:
        return f"{self.kind.__name__}{getattr(self.kind, '_fields', '')}{self.members}"


Form = Leaf | Group


def _is_record(data: object) -> bool:
    return isinstance(data, tuple) and hasattr(data, "_fields") and not hasattr(data, "__dict__")


_like: Callable[[type, Iterable[Any]], Any] = tuple.__new__  # a tuple of this class, named or not


def form_of(data: Any) -> Form | None:
    """None for data that compiled code cannot hold."""
    if type(data) is tuple or _is_record(data):
        members = [form for member in data[:_MOST_MEMBERS] if (form := form_of(member))]
        return Group(type(data), tuple(members)) if 0 < len(members) == len(data) else None
    if type(data) in _NUMBERS:
        dtype = np.asarray(data).dtype
        return Leaf(dtype.name, 0, not isinstance(data, np.generic)) if dtype.kind in "bif" else None
    is_array = type(data) is np.ndarray and data.ndim > 0
    if is_array and (data.dtype.kind in "biu" or data.dtype == np.float64):
        return Leaf(data.dtype.name, data.ndim)
    return None


def obstacle_in(data: Any) -> str:
    """What gives the data no form, in words."""
    if (type(data) is tuple or _is_record(data)) and (parts := [part for part in data if form_of(part) is None]):
        return obstacle_in(parts[0])
    if type(data) is np.ndarray:
        return f"an array of {data.dtype}" if data.ndim else "an array of no dimensions"
    return f"a tuple of {len(data)} items" if type(data) is tuple else f"an object of the type {type(data).__name__}"


def leaves_of(form: Form) -> list[Leaf]:
    return [form] if isinstance(form, Leaf) else [leaf for member in form.members for leaf in leaves_of(member)]


def parts_of(form: Form, data: Any) -> list[Any] | None:
    """The value of each leaf, if the data have this form."""
    if isinstance(form, Group):
        if not isinstance(data, tuple) or type(data) is not form.kind or len(data) != len(form.members):
            return None
        found = [parts_of(member, item) for member, item in zip(form.members, data, strict=True)]
        return None if None in found else [part for parts in found for part in parts or ()]
    if type(data) is np.ndarray:
        return [data] if data.ndim == form.ndim > 0 and data.dtype == form.dtype else None
    return [np.asarray(data)] if (own := form_of(data)) and own[:2] == form[:2] else None


def assembled(form: Form, parts: Iterator[Any]) -> Any:
    if isinstance(form, Leaf):
        return next(parts)
    return _like(form.kind, [assembled(member, parts) for member in form.members])


def copy_of(data: Any) -> Any:
    """One that shares nothing which a method could change."""
    kind = type(data)
    if kind is np.ndarray and not data.dtype.hasobject:
        return data.copy("K")
    if kind in _UNCHANGING:
        return data
    if kind is tuple or _is_record(data):
        return _like(kind, map(copy_of, data))
    if kind is dict:
        return {name: copy_of(member) for name, member in data.items()}
    return copy.deepcopy(data)


def mapped(function: Callable[..., Any], *alike: Any) -> Any:
    """Data like the first, each of whose arrays and numbers is the function of those in its place."""
    first = alike[0]
    if type(first) is tuple or _is_record(first):
        return _like(type(first), [mapped(function, *members) for members in zip(*alike, strict=True)])
    if type(first) is dict:
        return {name: mapped(function, *(data[name] for data in alike)) for name in first}
    if not isinstance(first, np.ndarray | np.generic | int | float):
        raise WrongOutcomes(
            f"batch=True needs arrays and numbers, or tuples or dicts of those, not {type(first).__name__}"
        )
    return function(*alike)


def arrays_in(data: Any) -> list[np.ndarray]:
    found: list[np.ndarray] = []
    mapped(lambda part: found.append(np.asarray(part)), data)
    return found


def rows_of(batch: Any, rows: int | np.ndarray) -> Any:
    """A copy of one replicate's data, or of several."""
    return mapped(lambda array: array.take(rows, axis=0) if array.flags.c_contiguous else array[rows].copy(), batch)


def joined(join: Callable[[Sequence[Any]], np.ndarray], pieces: Sequence[Any]) -> Any:
    try:
        return mapped(lambda *parts: join(parts), *pieces)
    except (ValueError, KeyError):
        raise WrongOutcomes("a method with batch=True needs data that have one shape in all replicates") from None


def stacked(replicates: Sequence[Any]) -> Any:
    """With a first axis of replicates."""
    return joined(np.array, replicates)


def named_arrays(data: Any, name: str = "") -> dict[str, np.ndarray]:
    """The arrays and numbers within the data, under the names of their fields, keys or columns."""
    members: Mapping[Any, Any]
    if isinstance(data, tuple) and hasattr(data, "_fields"):
        members = dict(zip(data._fields, data, strict=True))
    elif isinstance(data, Mapping):
        members = data
    elif dataclasses.is_dataclass(data):
        members = {field.name: getattr(data, field.name) for field in dataclasses.fields(data)}
    elif hasattr(data, "columns") and hasattr(data, "__getitem__"):
        members = {column: data[column] for column in getattr(data, "column_names", data.columns)}
    elif isinstance(data, tuple) or (isinstance(data, list) and not all(type(item) in _UNCHANGING for item in data)):
        members = {f"{'' if name else 'data'}[{place}]": member for place, member in enumerate(data)}
    elif hasattr(data, "__array__") or isinstance(data, list | int | float):
        return {name or "data": np.asarray(data)}
    else:
        return {}
    found: dict[str, np.ndarray] = {}
    for key, member in members.items():
        found |= named_arrays(member, f"{name}{key}" if not name or str(key).startswith("[") else f"{name}.{key}")
    return found


def checksum(data: Any) -> float:
    """A number that changes with any of the data's, and by little if they only round differently."""
    total = 0.0
    for array in named_arrays(data).values():
        if array.dtype.kind in "biuf":
            values = np.nan_to_num(np.arcsinh(array.astype(float).ravel()), nan=1.5, posinf=2.5, neginf=-3.5)
            total = 0.75 * total + float(values @ np.cos(np.arange(values.size)))
    return total
