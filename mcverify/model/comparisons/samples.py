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

_OBJECT_BYTES = 1 << 13  # allowed for what cannot be measured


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
            self.indices[leaf][replicate - self.first] = self._append(leaf, part), *part.shape

    def put_batch(self, replicates: range, batch: Any) -> None:
        if forms.parts_of(self.form, forms.rows_of(batch, 0)):
            for leaf, array in enumerate(forms.arrays_in(batch)):
                index = self.indices[leaf][replicates.start - self.first : replicates.stop - self.first]
                index[:, 0] = self._append(leaf, array) + np.arange(len(array)) * array[0].size
                index[:, 1:] = array.shape[1:]

    def _append(self, leaf: int, array: np.ndarray) -> int:
        """Returns where its values start."""
        start = int(self._entries[leaf, USED])
        while start + array.size > self.values[leaf].size:
            self.grow()
        self.values[leaf][start : start + array.size] = array.ravel()
        self._entries[leaf, USED] += array.size
        return start

    def stacked(self, replicates: np.ndarray) -> Any:
        """None unless they are all here, and all that are here have one shape."""
        arrays = []
        for values, index in zip(self.values, self.indices, strict=True):
            starts, shapes = index[replicates - self.first, 0], index[index[:, 0] >= 0, 1:]
            if starts.min() < 0 or (shapes != shapes[0]).any() or not (size := math.prod(shapes[0].tolist())):
                return None
            rows = values[: values.size - values.size % size].reshape(-1, *shapes[0])
            arrays.append(rows.take(starts // size, axis=0))
        return forms.assembled(self.form, iter(arrays))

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
    """A replicate's data are a Python object, a row of a batch, or in the columns. One that is in none has failed."""

    def __init__(self, replicates: range, empty_columns: Callable[[range], Columns]) -> None:
        self.replicates, self._empty_columns = replicates, empty_columns
        self._objects: dict[int, Any] = {}
        self._batches: dict[range, Any] = {}
        self._columns: Columns | None = None

    def add(self, replicate: int, data: Any) -> None:
        self._objects[replicate] = data
        if self._columns:
            self._columns.put(replicate, data)

    def add_batch(self, replicates: range, data: Any) -> None:
        self._batches[replicates] = data

    def columns(self) -> Columns:
        """With every replicate whose data have the cell's usual form."""
        if self._columns is None:
            self._columns = self._empty_columns(self.replicates)
            for replicate, data in self._objects.items():
                self._columns.put(replicate, data)
            for replicates, data in self._batches.items():
                self._columns.put_batch(replicates, data)
        return self._columns

    def has_data(self, replicates: range) -> np.ndarray:
        first = self.replicates.start
        found = self._columns.indices[0][:, 0] >= 0 if self._columns else np.zeros(len(self.replicates), bool)
        found[np.fromiter(self._objects, int) - first] = True
        for batch in self._batches:
            found[batch.start - first : batch.stop - first] = True
        return found[replicates.start - first : replicates.stop - first]

    def one(self, replicate: int) -> Any:
        """A copy, which its taker may change."""
        if replicate in self._objects:
            return forms.copy_of(self._objects[replicate])
        for batch, data in self._batches.items():
            if replicate in batch:
                return forms.rows_of(data, replicate - batch.start)
        return self.columns().one(replicate)

    def stacked(self, replicates: np.ndarray) -> Any:
        """A copy of these replicates, which are in order, along a first axis."""
        pieces = [
            forms.rows_of(data, rows - batch.start)
            for batch, data in self._batches.items()
            if (rows := replicates[(replicates >= batch.start) & (replicates < batch.stop)]).size
        ]
        if pieces:
            return forms.joined(np.concatenate, pieces) if pieces[1:] else pieces[0]
        found = self._columns.stacked(replicates) if self._columns else None
        return forms.stacked(list(map(self.one, replicates.tolist()))) if found is None else found

    def size(self) -> float:
        """Roughly, the bytes of one replicate; 0 if there is none to tell."""
        if self._batches:
            return sum(array[0].nbytes for array in forms.arrays_in(next(iter(self._batches.values())))) + 8
        if self._columns and len(self._objects) < len(self.replicates):
            return sum(array.nbytes for array in (*self._columns.values, *self._columns.indices)) / len(self.replicates)
        if not self._objects:
            return 0.0
        arrays = forms.named_arrays(next(iter(self._objects.values()))).values()
        return _OBJECT_BYTES + sum(array.nbytes for array in arrays)
