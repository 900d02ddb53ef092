"""The density of the multivariate normal law."""

from mcverify.kernels.library.emitting.arguments import of_dimensions
from mcverify.kernels.library.emitting.arrays import as_reals
from mcverify.kernels.library.emitting.stubs import supplies
from mcverify.kernels.library.emitting.values import Operand, require
from mcverify.kernels.library.functions.elementary import exp, log
from mcverify.kernels.library.functions.reductions import amax, amin, total
from mcverify.kernels.library.functions.views import diagonal
from mcverify.kernels.library.linear.matrices import require_finite
from mcverify.kernels.library.linear.solving import cholesky, solve_triangular
from mcverify.kernels.library.statistics.laws import LOG_ROOT_TWO_PI


@supplies("scipy.stats.multivariate_normal.logpdf")
def logpdf(x: Operand, mean: Operand, cov: Operand) -> Operand:
    points, center = as_reals(of_dimensions(x, 1, 2)), of_dimensions(mean, 1)
    factor = cholesky(require_finite(of_dimensions(cov, 2)))
    roots = diagonal(factor)
    require((center.size == roots.size) & (points.shape[-1] == roots.size), "x, mean and cov differ in dimension")
    require(amin(roots) > 1e-4 * amax(roots), "the covariance is nearly singular")
    if points.ndim == 2:
        require(points.shape[0] != 1, "the density at one point is a number, not an array")
    scores = solve_triangular(factor, (points - center).T, lower=True, check_finite=False)
    return -0.5 * total(scores * scores, 0) - (total(log(roots)) + roots.size * LOG_ROOT_TWO_PI)


@supplies("scipy.stats.multivariate_normal.pdf")
def pdf(x: Operand, mean: Operand, cov: Operand) -> Operand:
    return exp(logpdf(x, mean, cov))
