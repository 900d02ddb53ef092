"""Einstein sums, as a chain of products of two factors."""

from typing import NamedTuple

from mcverify.kernels.library.emitting.arrays import Array, as_array, contiguous, converted, empty, product, unwrapped
from mcverify.kernels.library.emitting.stubs import supplies
from mcverify.kernels.library.emitting.values import NotCovered, Operand, common_type, each, require
from mcverify.kernels.library.functions.reductions import total
from mcverify.kernels.library.linear.products import multiply_into


class _Factor(NamedTuple):
    array: Operand
    letters: str

    def lengths(self, letters: str) -> list[Operand]:
        return [self.array.shape[self.letters.index(letter)] for letter in letters]

    def arranged(self, letters: str) -> Operand:
        return self.array.transposed([self.letters.index(letter) for letter in letters]) if letters else self.array

    def grouped(self, *groups: str) -> Array:
        """With one axis for each group of letters."""
        array, shape = self.arranged("".join(groups)), [product(self.lengths(group)) for group in groups]
        if any(len(group) > 1 for group in groups) or array.is_contiguous:
            return contiguous(array).view(shape)
        steps = iter(array.steps)
        view: Array = array.view(shape, [next(steps) if group else 0 for group in groups])
        return view


def _among(letters: str, wanted: str, without: str = "") -> str:
    return "".join(letter for letter in letters if letter in wanted and letter not in without)


def _simplified(factor: _Factor, needed: str) -> _Factor:
    """Take the diagonal of each repeated letter, and sum over those that nothing else needs."""
    array, letters = factor.array, "".join(dict.fromkeys(factor.letters))
    if letters != factor.letters:
        pairs = list(zip(factor.letters, array.steps, strict=True))
        steps = [sum(step for other, step in pairs if other == letter) for letter in letters]
        array = array.view(factor.lengths(letters), steps)
    if summed := tuple(axis for axis, letter in enumerate(letters) if letter not in needed):
        array = converted(total(array, summed), array.dtype)
    return _Factor(array, _among(letters, needed))


def _contracted(left: _Factor, right: _Factor, needed: str) -> _Factor:
    left, right = _simplified(left, needed + right.letters), _simplified(right, needed + left.letters)
    if not (left.letters and right.letters):
        return _Factor(left.array * right.array, left.letters + right.letters)
    shared = _among(left.letters, right.letters)
    stack, summed = _among(shared, needed), _among(shared, shared, without=needed)
    rows, columns = _among(left.letters, needed, without=shared), _among(right.letters, needed, without=shared)
    first = left.grouped(stack, *filter(None, [rows]), summed)
    second = right.grouped(stack, summed, *filter(None, [columns]))
    out = empty([*left.lengths(stack + rows), *right.lengths(columns)], first.dtype)
    shape = [*first.shape[1:-1], *second.shape[2:]]
    for index in each(first.shape[0]):
        multiply_into(first[index], second[index], out.view(shape, offset=index * product(shape)))
    return _Factor(unwrapped(out), stack + rows + columns)


@supplies("numpy.einsum")
def einsum(subscripts: Operand, *operands: Operand, optimize: Operand = False) -> Operand:
    if not isinstance(subscripts, str) or "." in subscripts:
        raise NotCovered("the subscripts must be written in the call, with a letter for every axis")
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    terms, arrays = inputs.split(","), list(map(as_array, operands))
    if not arrow:
        output = "".join(sorted(letter for letter in "".join(terms) if inputs.count(letter) == 1))
    is_sound = len(set(output)) == len(output) and set(output) <= set(inputs) and "".join(terms).isalpha()
    if not is_sound or list(map(len, terms)) != [array.ndim for array in arrays]:
        raise NotCovered("the subscripts do not fit the arrays")
    kind = common_type(*arrays)
    lengths: dict[str, Operand] = {}
    factors = [_Factor(converted(array, kind), term) for array, term in zip(arrays, terms, strict=True)]
    for factor in factors:
        for letter, length in zip(factor.letters, factor.array.shape, strict=True):
            require(lengths.setdefault(letter, length) == length, f"einsum: the axes named {letter} differ in length")
    result = factors[0]
    for number in range(1, len(factors)):
        result = _contracted(result, factors[number], output + "".join(terms[number + 1 :]))
    return _simplified(result, output).arranged(output)
