"""Arrays that are described item by item, and computed only when, and if, they must be."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from mcverify.kernels.library.emitting.arrays import Array
from mcverify.kernels.library.emitting.values import NotCovered, NumbaType, Operand, Value, cast
from mcverify.kernels.library.language import loops


class Pending(NamedTuple):
    """An array that is not yet computed: `function` of one item of each operand."""

    function: Callable[..., Operand]
    operands: Sequence["Pending | Value"]
    dtype: NumbaType
    ndim: int

    def arrays(self) -> Iterator[Array]:
        for operand in self.operands:
            if isinstance(operand, Pending):
                yield from operand.arrays()
            elif isinstance(operand, Array):
                yield operand

    def item(self, items: Iterator[Value]) -> Operand:
        """Takes one item for each of `arrays`."""
        values = [
            operand.item(items) if isinstance(operand, Pending) else next(items) if operand.ndim else operand
            for operand in self.operands
        ]
        return cast(self.function(*values), self.dtype)


def as_it_is(item: Operand) -> Operand:
    return item


def pending(operand: Pending | Value) -> Pending:
    if isinstance(operand, Pending):
        return operand
    return Pending(as_it_is, [operand], operand.dtype, operand.ndim)


def computed(operand: Pending | Value) -> Operand:
    if not isinstance(operand, Pending):
        return operand
    if operand.ndim == 0:
        return operand.item(iter(()))
    arrays = list(operand.arrays())
    out = loops.new_result(operand.dtype, arrays)
    loops.fill(out, arrays, operand.item)
    return out


def require_writable(array: Array) -> None:
    if not array.type.mutable:
        raise NotCovered("the array is read-only, since every replicate shares it: change a copy")


def assign(out: Array, source: Pending | Value) -> None:
    """out[...] = source, which may read the memory of `out`."""
    source = pending(source)
    require_writable(out)
    if source.ndim > out.ndim:
        raise NotCovered("the value has more dimensions than its place")
    arrays = [array if array is out else loops.apart_from(out, array) for array in source.arrays()]
    loops.fill(out, arrays, source.item)
