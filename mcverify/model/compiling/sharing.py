"""The machine code that writes a comparison's data to columns, and that gives each method a copy of its own."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numba import types
from numba.np import numpy_support

from mcverify.kernels.library.emitting.arrays import Array, contiguous, copied
from mcverify.kernels.library.emitting.values import (
    NotCovered,
    NumbaType,
    Operand,
    Pointer,
    Value,
    as_operand,
    as_value,
    call,
    each,
    when,
)
from mcverify.kernels.library.language.numbers import leave_to_python_unless
from mcverify.kernels.library.language.operations import Operation
from mcverify.kernels.random.replicate_loop import over_replicates
from mcverify.model.comparisons import forms
from mcverify.model.comparisons.forms import Form, Group, Leaf
from mcverify.model.comparisons.samples import CAPACITY, ENTRY, FRAME, HEAD, INDEX, IS_FULL, ORIGIN, USED, VALUES
from mcverify.model.compiling.entry import array_at, pointer_at


def _dtype(leaf: Leaf) -> NumbaType:
    return numpy_support.from_dtype(np.dtype(leaf.dtype))


class _Column:
    """One leaf, at the replicate whose outcomes are at this address."""

    def __init__(self, words: Pointer, number: int, leaf: Leaf, address: Value) -> None:
        self.leaf, self.entry = leaf, words + (HEAD + ENTRY * number)
        self.values = pointer_at(self.entry[VALUES], _dtype(leaf))
        self.index = pointer_at(self.entry[INDEX], types.int64) + ((address - words[ORIGIN]) >> 3) * (1 + leaf.ndim)

    def write(self, array: Array) -> None:
        self.index[0] = start = self.entry[USED]
        for axis in range(self.leaf.ndim):
            self.index[1 + axis] = array.shape[axis]
        for item in each(array.size):
            self.values[start + item] = array.data[item]
        self.entry[USED] = start + array.size

    def read(self) -> Operand:
        leave_to_python_unless(self.index[0] >= 0)
        values = self.values + self.index[0]
        if self.leaf.ndim == 0:
            return values[0]
        return copied(array_at(values, [self.index[1 + axis] for axis in range(self.leaf.ndim)]))


def _columns(words: Pointer, form: Form, address: Value) -> list[_Column]:
    return [_Column(words, number, leaf, address) for number, leaf in enumerate(forms.leaves_of(form))]


def _arrays(form: Form, data: Operand) -> Iterator[Array]:
    if isinstance(form, Group) and isinstance(data, tuple) and len(data) == len(form.members):
        for member, item in zip(form.members, data, strict=True):
            yield from _arrays(member, item)
        return
    value = as_value(data)
    if isinstance(form, Group) or value.ndim != form.ndim or not isinstance(value.dtype, types.Number | types.Boolean):
        raise NotCovered("the data must be the same kinds of arrays and numbers in every replicate")
    if isinstance(value.dtype, types.Float) and form.dtype != "float64":
        raise NotCovered("the data hold a whole number in some replicates and a real one in others: write 0.0 for 0")
    yield contiguous(value, _dtype(form))


def writing(evaluate: Any, form: Form) -> Callable[..., int]:
    """A loop around the function that draws. It takes the columns' directory in place of a frame."""

    def draw(directory: Value, generators: Value, address: Value, stride: Value) -> None:
        words = pointer_at(directory, types.int64)
        arrays = list(_arrays(form, as_operand(call(evaluate, words[FRAME], generators, address, stride))))
        pairs = list(zip(_columns(words, form, address), arrays, strict=True))
        is_full = sum(column.entry[USED] + array.size > column.entry[CAPACITY] for column, array in pairs) > 0
        with when(is_full):
            words[IS_FULL] = 1
        leave_to_python_unless(~is_full)
        for column, array in pairs:
            column.write(array)

    return over_replicates(Operation(f"<draw {evaluate.name}>", draw))


def reading(evaluate: Any, form: Form, takes_rng: bool) -> Callable[..., int]:
    """A loop around a method, which is given the data and then `rng`. It too takes the directory."""

    def apply(directory: Value, generators: Value, address: Value, stride: Value) -> None:
        words = pointer_at(directory, types.int64)
        data = forms.assembled(form, (column.read() for column in _columns(words, form, address)))
        given = (data, *as_operand(generators)) if takes_rng else (data,)
        call(evaluate, words[FRAME], given, address, stride)

    return over_replicates(Operation(f"<apply {evaluate.name}>", apply))
