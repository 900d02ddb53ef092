"""The data of consecutive replicates, which are drawn once and then given to each method."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from mcverify.model.comparisons import forms
from mcverify.model.comparisons.forms import Form

# Machine code finds the columns through a directory of 64-bit words: these, and then the next for each leaf.
FRAME, ORIGIN, IS_FULL, HEAD = range(4)
VALUES, INDEX, CAPACITY, USED, ENTRY = range(5)

_OBJECT_BYTES = 1 << 14  # allowed for what cannot be measured


class Columns:
    """For each leaf of the data, all the replicates' values end to end, and an index of their starts and shapes."""

    def __init__(self, form: Form, replicates: range, sizes: list[int]) -> None:
        self.form, self.leaves, self.first, count = form, forms.leaves_of(form), replicates.start, len(replicates)
        self.values = [np.empty(count * size, leaf.dtype) for leaf, size in zip(self.leaves, sizes, strict=True)]
        self.indices = [np.full((count, 1 + leaf.ndim), -1, np.int64) for leaf in self.leaves]  # −1 if absent
        self.directory = np.zeros(HEAD + ENTRY * len(self.leaves), np.int64)
        self._entries = self.directory[HEAD:].reshape(-1, ENTRY)
        self._entries[:, INDEX] = [index.ctypes.data for index in self.indices]
        self._note_values()

    def _note_values(self) -> None:
        self._entries[:, VALUES] = [values.ctypes.data for values in self.values]
        self._entries[:, CAPACITY] = [values.size for values in self.values]

    def grow(self) -> None:
        self.values = [np.concatenate([values, np.empty(values.size + 1, values.dtype)]) for values in self.values]
        self.directory[IS_FULL] = False
        self._note_values()

    def put(self, replicate: int, data: Any) -> None:
        """Data of another form are left out."""
        for leaf, part in enumerate(forms.parts_of(self.form, data) or ()):
            start = int(self._entries[leaf, USED])
            while start + part.size > self.values[leaf].size:
                self.grow()
            self.values[leaf][start : start + part.size] = part.ravel()
            self.indices[leaf][replicate - self.first] = start, *part.shape
            self._entries[leaf, USED] += part.size

    def put_all(self, arrays: list[np.ndarray]) -> None:
        """Each leaf's values, with a leading axis of replicates."""
        for leaf, array in enumerate(arrays):
            self.values[leaf] = array.ravel()
            self.indices[leaf][:, 0] = np.arange(len(array)) * math.prod(array.shape[1:])
            self.indices[leaf][:, 1:] = array.shape[1:]
        self._note_values()

    def _parts(self, place: int) -> Iterator[Any]:
        for leaf, values, index in zip(self.leaves, self.values, self.indices, strict=True):
            start, *shape = index[place].tolist()
            if shape:
                yield values[start : start + math.prod(shape)].reshape(shape).copy()
            else:
                yield values.item(start) if leaf.is_builtin else values[start]

    def one(self, replicate: int) -> Any:
        return forms.assembled(self.form, self._parts(replicate - self.first))


class Sample:
    """A replicate's data are a Python object, or are in the columns, or both. One that is in neither has failed."""

    def __init__(self, replicates: range, empty_columns: Callable[[range], Columns]) -> None:
        self.replicates, self._empty_columns = replicates, empty_columns
        self._objects: dict[int, Any] = {}
        self._columns: Columns | None = None

    def add(self, replicate: int, data: Any) -> None:
        self._objects[replicate] = data
        if self._columns:
            self._columns.put(replicate, data)

    def columns(self) -> Columns:
        """With every replicate whose data have the cell's usual form."""
        if self._columns is None:
            self._columns = self._empty_columns(self.replicates)
            for replicate, data in self._objects.items():
                self._columns.put(replicate, data)
        return self._columns

    def has_data(self, replicates: range) -> np.ndarray:
        found = self._columns.indices[0][:, 0] >= 0 if self._columns else np.zeros(len(self.replicates), bool)
        found[np.fromiter(self._objects, int) - self.replicates.start] = True
        return found[replicates.start - self.replicates.start : replicates.stop - self.replicates.start]

    def one(self, replicate: int) -> Any:
        """A copy, which its taker may change."""
        if replicate in self._objects:
            return forms.copy_of(self._objects[replicate])
        return self.columns().one(replicate)

    def size(self) -> float:
        """Roughly, the bytes of one replicate."""
        if self._columns and len(self._objects) < len(self.replicates):
            return sum(array.nbytes for array in (*self._columns.values, *self._columns.indices)) / len(self.replicates)
        arrays = forms.named_arrays(next(iter(self._objects.values()), None)).values()
        return _OBJECT_BYTES + sum(array.nbytes for array in arrays)
