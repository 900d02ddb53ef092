"""What each cell gives a user's function: its parameters, and what `prepare` makes of them."""

import inspect
import threading
from collections import OrderedDict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from mcverify.errors import InputError, brief, describe_exception, unknown
from mcverify.inputs.tables import Table
from mcverify.model.compiling.references import Function
from mcverify.model.functions.signatures import named_arguments
from mcverify.model.parameters import canonical

Signature = Mapping[str, inspect.Parameter]

_MOST_BYTES = 1 << 28  # of prepared arrays that are kept
_EMPTY = inspect.Parameter.empty


def _read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view


def arguments_from(parameters: Any, names: Iterable[str]) -> dict[str, Any]:
    """Lists and tables become arrays, which are read-only since every replicate shares them."""
    arguments = {name: getattr(parameters, name) for name in names}
    for name, value in arguments.items():
        if isinstance(value, Table | tuple):
            arguments[name] = _read_only(value.values if isinstance(value, Table) else np.array(value))
    return arguments


class Preparation:
    """A `prepare` function, with what it has returned. If it serves one function alone, that is the `taker`."""

    def __init__(self, prepare: Function, taker: Function | None = None) -> None:
        self._prepare, self._taker, self._inputs = prepare, taker, list(named_arguments(prepare))
        self._prepared: OrderedDict[str, dict[str, Any]] = OrderedDict()
        self._lock = threading.RLock()

    def values(self, parameters: Any) -> dict[str, Any]:
        key = repr([canonical(getattr(parameters, name)) for name in self._inputs])
        with self._lock:
            if key not in self._prepared:
                self._prepared[key] = self._run(parameters)
                sizes = [getattr(value, "nbytes", 0) for values in self._prepared.values() for value in values.values()]
                if sum(sizes) > _MOST_BYTES or len(self._prepared) > 1024:
                    for old in list(self._prepared)[: len(self._prepared) // 2]:
                        del self._prepared[old]
            return self._prepared[key]

    def _run(self, parameters: Any) -> dict[str, Any]:
        prepare = self._prepare
        try:
            values = prepare(**arguments_from(parameters, self._inputs))
        except MemoryError:
            raise
        except (Exception, SystemExit) as error:
            inputs = ", ".join(f"{name} = {brief(getattr(parameters, name))}" for name in self._inputs)
            reason = describe_exception(error, prepare.__code__.co_filename)
            raise InputError(f"{prepare.__name__}({inputs}) failed: {reason}") from None
        taker = self._taker.__name__ if self._taker else "the functions that it serves"
        if not isinstance(values, Mapping):
            raise InputError(f"{prepare.__name__} must return a dict, whose keys are arguments of {taker}")
        known = list(inspect.signature(self._taker).parameters)[1:] if self._taker else values
        if strangers := [name for name in values if name not in known]:
            raise unknown(f"argument of {taker}, returned by {prepare.__name__},", strangers[0], known)
        return {name: _read_only(value) if isinstance(value, np.ndarray) else value for name, value in values.items()}


class Arguments:
    """Each comes from a preparation, or else from the parameters, or else is the function's default.

    `optional` are the parameters that only methods have. One of those that is None leaves each method its own default.
    """

    def __init__(
        self, owner: str, signature: Signature, preparations: Sequence[Preparation], optional: Collection[str] = ()
    ) -> None:
        self._owner, self._preparations, self._optional = owner, preparations, set(optional)
        self._defaults = {name: argument.default for name, argument in signature.items()}

    def of(self, parameters: Any) -> dict[str, Any]:
        given = arguments_from(parameters, self._defaults.keys() & type(parameters).model_fields.keys())
        found = self._defaults | {name: v for name, v in given.items() if v is not None or name not in self._optional}
        for preparation in self._preparations:
            found |= {name: value for name, value in preparation.values(parameters).items() if name in found}
        if missing := [name for name, value in found.items() if value is _EMPTY]:
            cure = "give that parameter, or else its `prepare` function must return it"
            raise InputError(f"{self._owner} takes {missing[0]!r}, which has no value: {cure}")
        return found
