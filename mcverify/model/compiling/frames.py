"""How a cell's numbers and arrays reach machine code: as a run of 64-bit words."""

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


class Slot(NamedTuple):
    """The type of an argument that is read from the frame. Any other argument is a constant of the code."""

    dtype: str
    ndim: int = 0


class Returns(NamedTuple):
    """The outcomes that a function returns, and for each whether it is an array."""

    names: tuple[str, ...]
    are_arrays: tuple[bool, ...]
    # In a comparison, "data" are handed to the loop as they are, and a method gives an "estimate".
    kind: str = "outcomes"


class Frame:
    """The words of each array outcome's length, and then of each argument: a number, or an address and a shape."""

    def __init__(self, values: Sequence[Any], lengths: Sequence[int]) -> None:
        self._arrays: list[np.ndarray] = []  # kept alive
        self._words = list(lengths)
        self.slots = tuple(map(self._add, values))
        self.words = np.array(self._words, np.int64)
        self.address = self.words.ctypes.data

    def _add(self, value: Any) -> Any:
        if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
            value = value.item()
        if type(value) is np.ndarray and value.dtype.kind in "biufc":
            self._arrays.append(array := np.require(value, value.dtype.newbyteorder("="), ["C", "A"]))
            self._words += [array.ctypes.data, *array.shape]
            return Slot(array.dtype.name, array.ndim)
        if type(value) is float:
            self._words += struct.unpack("q", struct.pack("d", value))
            return Slot("float64")
        if type(value) in (bool, int) and -(2**63) <= value < 2**63:
            self._words.append(int(value))
            return Slot("int64" if type(value) is int else "bool")
        return tuple(map(self._add, value)) if type(value) is tuple else value
