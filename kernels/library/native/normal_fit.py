"""Kolmogorov's distance from the normal law. A rough cdf finds the few points at which it can be reached."""

from mcverify.kernels.library.emitting.symbols import Native, Real, Reals, Whole
from mcverify.kernels.library.emitting.values import Variable, each, larger, real, smaller, when
from mcverify.kernels.library.native.elementary import NDTR, ROUGH_ERROR, rough_ndtr
from mcverify.kernels.library.native.vectors import WIDTH, Register, greatest, load, positions, store


@Native
def two_sided_distance(scores: Reals, count: Whole, work: Reals) -> Real:
    """The scores are sorted, and none is NaN. The workspace holds whole vectors."""
    share, widest = 1.0 / real(count), Register(0.0)
    for index in range(WIDTH):
        work[index] = (index + 0.5) * share
    middles = Register(load(work))  # of the steps of the empirical cdf
    for start in each(0, count, WIDTH):
        gaps = abs(rough_ndtr(load(scores + start, count - start)) - middles.value)
        gaps = (positions() < count - start).choose(gaps, -1.0)
        store(work + start, gaps)
        widest.value, middles.value = greatest(widest.value, gaps), middles.value + WIDTH * share
    threshold, distance = widest.value.folded(greatest).first - 2 * ROUGH_ERROR, Variable(0.0)
    for start in each(0, count, WIDTH):
        with when(~(load(work + start) < threshold).all()):
            for index in each(start, smaller(start + WIDTH, count)):
                with when(work[index] >= threshold):
                    below = NDTR.of_number(scores[index]) - real(index) * share
                    distance.value = larger(distance.value, larger(below, share - below))
    return distance.value
