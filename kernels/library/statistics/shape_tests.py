"""The tests of scipy.stats for normality, and for equal variances."""

from mcverify.kernels.library.emitting.arguments import chosen, of_dimensions
from mcverify.kernels.library.emitting.arrays import as_reals
from mcverify.kernels.library.emitting.stubs import supplies
from mcverify.kernels.library.emitting.values import Operand
from mcverify.kernels.library.functions.elementary import exp, log
from mcverify.kernels.library.functions.quantiles import median
from mcverify.kernels.library.functions.reductions import maximum, mean, var
from mcverify.kernels.library.statistics.distributions import call_method
from mcverify.kernels.library.statistics.normal_tests import Significance, f_oneway, groups_of
from mcverify.kernels.library.statistics.summaries import kurtosis, skew


@supplies("scipy.stats.levene")
def levene(*samples: Operand, center: Operand = "median") -> Significance:
    middle = median if chosen(center, "center", ("median", "mean")) == "median" else mean
    return f_oneway(*(abs(group - middle(group)) for group in groups_of(samples)))


@supplies("scipy.stats.bartlett")
def bartlett(*samples: Operand) -> Significance:
    groups = [(group.size - 1.0, var(group, ddof=1)) for group in groups_of(samples)]
    freedom, count = sum(df for df, _ in groups), len(groups) - 1
    pooled = sum(df * variance for df, variance in groups) / freedom
    correction = 1 + (sum(1 / df for df, _ in groups) - 1 / freedom) / (3 * count)
    statistic = maximum(sum(df * log(pooled / variance) for df, variance in groups) / correction, 0.0)
    return Significance(statistic, call_method("chi2", "sf", statistic, count))


@supplies("scipy.stats.jarque_bera")
def jarque_bera(x: Operand) -> Significance:
    values = as_reals(of_dimensions(x, 1))
    statistic = values.size / 6 * (skew(values) ** 2 + kurtosis(values) ** 2 / 4)
    return Significance(statistic, exp(-statistic / 2))
