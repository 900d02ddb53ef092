"""Eigenvalues of a small symmetric matrix: Householder's tridiagonal form, then bisection on eight values at once."""

import math

from mcverify.kernels.library.emitting.symbols import Native, Reals, Truth, Whole
from mcverify.kernels.library.emitting.values import (
    Operand,
    Pointer,
    Variable,
    each,
    instruction,
    larger,
    select,
    smaller,
    sqrt,
    when,
)
from mcverify.kernels.library.native.vectors import (
    WIDTH,
    Register,
    Vector,
    fma,
    greatest,
    load,
    positions,
    repeated,
    store,
    whole_vectors,
)

SPARE_ROWS = 4  # that the workspace has, after the padded rows of the matrix
_HALVINGS = 54
_WEAKEST_LINK = 1e-14  # of a squared entry beside the diagonal, in a matrix of norm 1
_SAFE_STEPS = 16  # for which Sturm's sequence cannot underflow, given that
_EXPONENT = 0x7FF << 52


def _reflect(matrix: Pointer, stride: Operand, count: Operand, normal: Pointer, image: Pointer) -> Operand:
    """Reflect the leading block so that the row below it keeps only its last entry, whose square is returned."""
    row, squares = matrix + count * stride, Register(0.0)
    for at in each(0, count, WIDTH):
        items = (positions() < count - at).choose(load(row + at), 0.0)
        squares.value = fma(items, items, squares.value)
    square = squares.value.folded().first
    shift = instruction("copysign", sqrt(square), row[count - 1])
    weight = select(square > 0, 1.0 / (square + shift * row[count - 1]), 0.0)
    for at in each(0, count, WIDTH):
        items = (positions() < count - at).choose(load(row + at), 0.0)
        store(normal + at, positions().equals(count - 1 - at).choose(items + shift, items))
    overlap = Register(0.0)
    for at in each(0, count, WIDTH):
        sums = [Register(0.0), Register(0.0)]
        for index in each(0, count, 2):  # the normal is 0 at the row below, which an odd count reaches
            for offset, total in enumerate(sums):
                total.value = fma(load(matrix + ((index + offset) * stride + at)), normal[index + offset], total.value)
        product = (positions() < count - at).choose((sums[0].value + sums[1].value) * weight, 0.0)
        store(image + at, product)
        overlap.value = fma(product, load(normal + at), overlap.value)
    correction = -0.5 * weight * overlap.value.folded().first
    for at in each(0, count, WIDTH):
        store(image + at, fma(load(normal + at), correction, load(image + at)))
    for at in each(0, count, WIDTH):
        normals, images = load(normal + at), load(image + at)
        for index in each(count):
            target = matrix + (index * stride + at)
            store(target, fma(normals, -image[index], fma(images, -normal[index], load(target))))
    return square


def _count_below(points: Vector, diagonal: Pointer, links: Pointer, size: Operand) -> Vector:
    """The changes of sign in Sturm's sequence of determinants, which needs no division."""
    before, current, changes = Register(0.0), Register(1.0), Register(0)
    for start in each(0, size, _SAFE_STEPS):
        exponent = greatest(abs(before.value), abs(current.value)).reinterpreted() & _EXPONENT
        scale = (repeated(_EXPONENT - (1 << 52)) - exponent).reinterpreted()
        before.value, current.value = before.value * scale, current.value * scale
        for index in each(start, smaller(start + _SAFE_STEPS, size)):
            following = fma(repeated(diagonal[index]) - points, current.value, before.value * links[index])
            changes.value += ((following.reinterpreted() ^ current.value.reinterpreted()) < 0).counted()
            before.value, current.value = current.value, following
    return changes.value


@Native
def symmetric(work: Reals, size: Whole, first: Whole, out: Reals) -> Truth:
    """The ascending eigenvalues from position `first`, of the matrix whose lower triangle is in the workspace.

    Their error is a rounding of the largest. Returns false if the matrix falls into blocks, or is of extreme size.
    """
    stride = whole_vectors(size)
    diagonal, links, normal, image = (work + (size + number) * stride for number in range(SPARE_ROWS))
    for row in each(size):
        for column in each(row):
            work[column * stride + row] = work[row * stride + column]
    for done in each(size - 2):
        links[size - 1 - done] = _reflect(work, stride, size - 1 - done, normal, image)
    links[0], links[1] = 0.0, work[stride] * work[stride]
    widest, strongest, weakest, total = Variable(0.0), Variable(0.0), Variable(math.inf), Variable(0.0)
    for index in each(size):
        diagonal[index] = work[index * (stride + 1)]
        widest.value = larger(widest.value, abs(diagonal[index]))
        strongest.value = larger(strongest.value, links[index])
        weakest.value = select(index > 0, smaller(weakest.value, links[index]), weakest.value)
        total.value += abs(diagonal[index]) + links[index]
    norm = widest.value + 2 * sqrt(strongest.value)
    is_sound = (weakest.value > _WEAKEST_LINK * norm * norm) & (norm > 1e-100) & (total.value < 1e100)
    with when(is_sound):
        for index in each(size):
            diagonal[index] /= norm
            links[index] /= -norm * norm
        for start in each(first, size, WIDTH):
            points, step = Register(0.0), Variable(0.5)
            for _ in each(_HALVINGS):
                is_above = _count_below(points.value, diagonal, links, size) > positions() + start
                points.value += is_above.choose(repeated(-step.value), step.value)
                step.value *= 0.5
            store(out + start, points.value * norm, size - start)
    return is_sound
