"""Distances between points, as scipy.spatial.distance gives them."""

from numba import types

from mcverify.kernels.library.emitting.arguments import chosen, of_dimensions
from mcverify.kernels.library.emitting.arrays import Array, contiguous, full
from mcverify.kernels.library.emitting.stubs import supplies
from mcverify.kernels.library.emitting.values import Operand, Pointer, Variable, cast, each, larger, require, sqrt
from mcverify.kernels.library.linear.matrices import as_matrix

_METRICS = {
    "euclidean": lambda total, gap: total + gap * gap,
    "sqeuclidean": lambda total, gap: total + gap * gap,
    "cityblock": lambda total, gap: total + abs(gap),
    "chebyshev": lambda total, gap: larger(total, abs(gap)),
}


def _distances_from(point: Array, coordinates: Array, first: Operand, metric: str, out: Pointer) -> None:
    """To the points from `first` on, which are the columns of `coordinates`. The results start as zeros."""
    count = coordinates.shape[1] - first
    for axis in each(point.size):
        origin, others = point[axis], coordinates[axis].data + first
        for index in each(count):
            out[index] = _METRICS[metric](out[index], origin - others[index])
    if metric == "euclidean":
        for index in each(count):
            out[index] = sqrt(out[index])


@supplies("scipy.spatial.distance.cdist")
def cdist(XA: Operand, XB: Operand, metric: Operand = "euclidean") -> Array:
    points, coordinates, metric = as_matrix(XA), contiguous(as_matrix(XB).T), chosen(metric, "metric", _METRICS)
    require(points.shape[1] == coordinates.shape[0], "XA and XB must have the same number of columns")
    out = full([points.shape[0], coordinates.shape[1]], 0.0)
    for row in each(points.shape[0]):
        _distances_from(points[row], coordinates, 0, metric, out[row].data)
    return out


@supplies("scipy.spatial.distance.pdist")
def pdist(X: Operand, metric: Operand = "euclidean") -> Array:
    points, metric, filled = as_matrix(X), chosen(metric, "metric", _METRICS), Variable(0)
    count, coordinates = points.shape[0], contiguous(points.T)
    out = full([(count * (count - 1)) >> 1], 0.0)
    for row in each(count):
        _distances_from(points[row], coordinates, row + 1, metric, out.data + filled.value)
        filled.value += count - row - 1
    return out


@supplies("scipy.spatial.distance.squareform")
def squareform(X: Operand) -> Array:
    distances, used = of_dimensions(X, 1), Variable(0)
    count = cast(sqrt(2 * distances.size), types.intp) + 1
    require(count * (count - 1) == 2 * distances.size, "there must be one distance for each pair of points")
    out = full([count, count], 0, distances.dtype)
    for row in each(count):
        for column in each(row + 1, count):
            out[row, column] = out[column, row] = distances[used.value]
            used.value += 1
    return out
