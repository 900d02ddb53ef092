"""The laws of vectors, and random samples and orders."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from mcverify.kernels.random import filling, joint
from mcverify.kernels.random.draws import NORMAL
from mcverify.kernels.random.generator.operations import Operations, Shape, Size, Values, shape_of
from mcverify.kernels.random.generator.univariate import is_outside

FACTORED = "given as a factor"  # the `method` of a call whose covariance the compiler has already factored
_LENIENT = 0.05  # the tolerance of check_valid="ignore", on the scale of correlations


class Vectors(Operations):
    def multivariate_normal(
        self,
        mean: Values,
        cov: Values,
        size: Size = None,
        check_valid: str = "warn",
        tol: float = 1e-8,
        *,
        method: str = "svd",
    ) -> Values:
        """Where NumPy warns of `cov`, and draws from another law, this raises. Every `method` gives the same draws."""
        if check_valid not in ("warn", "raise", "ignore") or method not in ("svd", "eigh", "cholesky", FACTORED):
            raise ValueError("check_valid must be warn, raise or ignore, and method svd, eigh or cholesky")
        mean, cov = self._vector(mean, "mean"), self._array(cov, float)
        if len(shape_of(cov)) != 2:
            raise ValueError("cov must have two dimensions")
        (d,) = mean.shape
        self._refuse((cov.shape[0] != d) | (cov.shape[1] != d), "cov must have a row and a column for each mean")
        shape, mean, cov = self._align(size, (mean, 1), (cov, 2))
        # Unchecked, the factor of a matrix that is no covariance could have any variances at all.
        tolerance = _LENIENT if check_valid == "ignore" else self._array(tol, float)
        factor = cov if method == FACTORED else self._factor(cov, tolerance)
        return self._mixed(self._standard(NORMAL, (*shape, d)), factor, mean)

    def _factor(self, cov: Values, tolerance: Values) -> Values:
        factor, d = self._empty(cov.shape, float), cov.shape[-1]
        stack = (math.prod(cov.shape[:-2]), d, d)
        matrices, work = self._reshaped(self._copy(cov, cov.shape, float), stack), self._empty((d,), float)
        is_valid = self._run(joint.factorise, matrices, tolerance, work, self._reshaped(factor, stack))
        self._require(is_valid, "cov must be symmetric and positive semidefinite, to within tol")
        return factor

    def dirichlet(self, alpha: Values, size: Size = None) -> Values:
        shape, alpha = self._align(size, (self._vector(alpha, "alpha"), 1))
        self._refuse(alpha < 0, "alpha must be at least 0")
        shape = (*shape, alpha.shape[-1])
        values = self._copy(alpha, shape, float)
        self._run(joint.dirichlet, self.address, shape[-1], self._reshaped(values, (math.prod(shape),)))
        return values

    def _counts(self, kernel: Any, shape: Shape, totals: Values, weights: Values, complaint: str) -> Values:
        out = self._empty((math.prod(shape), weights.shape[-1]), int)
        rows = self._rows(totals, shape, 0, float), self._rows(weights, shape, 1, float)
        self._require(self._run(kernel, self.address, *rows, out), complaint)
        return self._reshaped(out, (*shape, weights.shape[-1]))

    def multinomial(self, n: Values, pvals: Values, size: Size = None) -> Values:
        pvals = self._array(pvals, float)
        if not shape_of(pvals):
            raise ValueError("pvals must have at least one dimension")
        shape, n, pvals = self._align(size, (self._array(n, int), 0), (pvals, 1))
        self._refuse(is_outside(n, 0, 2**52), "n must lie in [0, 2⁵²]")
        self._refuse(pvals.shape[-1] == 0, "pvals must not be empty")
        self._refuse(is_outside(pvals, 0.0, 1.0), "pvals must lie in [0, 1]")
        return self._counts(joint.multinomial, shape, n, pvals, "the sum of pvals[:-1] must be at most 1")

    def multivariate_hypergeometric(
        self, colors: Values, nsample: Values, size: Size = None, method: str = "marginals"
    ) -> Values:
        if method not in ("marginals", "count"):
            raise ValueError("method must be marginals or count")
        colors, nsample = self._vector(colors, "colors", int), self._array(nsample, int)
        shape, nsample, colors = self._align(size, (nsample, 0), (colors, 1))
        self._refuse(colors < 0, "colors must be at least 0")
        self._refuse(nsample < 0, "nsample must be at least 0")
        complaint = "the sum of colors must be at least nsample, and below 10⁹"
        return self._counts(joint.multivariate_hypergeometric, shape, nsample, colors, complaint)


class Samples(Operations):
    def _orders(self, population: Values, rows: Values, count: Values) -> Values:
        """A matrix with a sample without replacement in each row."""
        out = self._empty((rows, count), int)
        room = self._as(self._apply(np.minimum, population, joint.SPARSE * count), int)
        self._run(joint.distinct, self.address, population, self._empty((room,), int), out)
        return out

    def _positions(self, population: Values, samples: Shape, shape: Shape, replace: Values, p: Values) -> Values:
        """Independent samples of one shape. `p` is checked, and has one row or one for each sample."""
        rows, count = math.prod(samples), math.prod(shape)
        self._refuse((population < 1) & (count > 0), "there is nothing to choose from")
        replace = self._as(replace, bool)
        self._require(replace | (count <= population), "a sample without replacement cannot exceed its population")
        if p is not None:
            self._refuse(p.shape[-1] != population, "p must have a probability for each member")
            self._refuse(is_outside(p, 0.0, math.inf), "p must be at least 0")
            out, tree = self._empty((rows, count), int), self._empty((4 * population + 2,), float)
            is_valid = self._run(joint.weighted, self.address, self._rows(p, samples, 1, float), replace, tree, out)
            self._require(is_valid, "p must sum to 1, and be above 0 for enough members to fill the sample")
            return self._reshaped(out, (*samples, *shape))
        if not shape:
            return self._sample(filling.INTEGERS, samples, 0, population - 1)
        return self._either(
            replace,
            (*samples, *shape),
            lambda: self._sample(filling.INTEGERS, (*samples, *shape), 0, population - 1),
            lambda: self._reshaped(self._orders(population, rows, count), (*samples, *shape)),
        )

    def _population(self, members: Values, axis: int) -> tuple[Values, Values, int]:
        """Its array, or None for a whole number; its size; and the axis from 0."""
        if self._is_whole(members):
            return None, self._array(members, int), 0
        array = self._array(members)
        if not shape_of(array):
            raise ValueError("the population must be a whole number or a sequence")
        axis = normalize_axis_index(axis, len(array.shape))
        return array, array.shape[axis], axis

    def choice(
        self, a: Values, size: Size = None, replace: bool = True, p: Values = None, axis: int = 0, shuffle: bool = True
    ) -> Values:
        array, population, axis = self._population(a, axis)
        if p is None:
            (samples,) = self._align(None)
        else:
            samples, p = self._align(None, (self._vector(p, "p"), 1))
        positions = self._positions(population, samples, self._shape(size), replace, p)
        return positions if array is None else self._take(array, positions, axis)

    def permutation(self, x: Values, axis: int = 0) -> Values:
        array, population, axis = self._population(x, axis)
        (samples,) = self._align(None)
        population = self._as(self._apply(np.maximum, population, 0), int)
        order = self._reshaped(self._orders(population, math.prod(samples), population), (*samples, population))
        return order if array is None else self._take(array, order, axis)

    def permuted(self, x: Values, *, axis: int | None = None, out: Values = None) -> Values:
        array = self._array(x)
        shape = shape_of(array)
        samples, array = self._align(None, (array, len(shape)))
        lines, axis = ((math.prod(shape),), 0) if axis is None else (shape, normalize_axis_index(axis, len(shape)))
        rows = math.prod((*samples, *lines[:axis], *lines[axis + 1 :]))
        orders = self._orders(lines[axis], rows, lines[axis])
        whole = self._reshaped(self._copy(array, (*samples, *shape), None), (*samples, *lines))
        values = self._reshaped(self._reordered(whole, orders, len(samples) + axis), (*samples, *shape))
        return values if out is None else self._into(out, values)

    def shuffle(self, x: Values, axis: int = 0) -> None:
        if self._is_whole(x):
            raise TypeError("shuffle needs an array or a list")
        self._into(x, Samples.permutation(self, x, axis))
