import functools
import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcverify.evidence.accumulator import Accumulator
from mcverify.evidence.probes import Event, Series
from mcverify.kernels.reduce.counting import DIFFERENCE, RATIO
from mcverify.model.layout import Layout
from mcverify.util import spans

ROWS = ["x", "bound", "premise"]
PROBES = [
    Series("x"), Series("bound"), Series("x", "premise", "bound", RATIO), Series("x", None, "bound", DIFFERENCE),
    Event("x", None, None, 1.0, 0.5, 1.0, 0.0), Event("x", "premise", "bound", -1.0, 0.0, 0.0, 0.0),
]  # fmt: skip


def tallied(columns, start=0, stop=None, probes=PROBES):
    stop, accumulator = stop or columns.shape[1], Accumulator(probes, Layout(ROWS, {}))
    accumulator.add(np.ascontiguousarray(columns[:, start:stop]), stop - start, start)
    return accumulator.collect(spans.span(start, stop))


def sample(seed, size=9000):
    generator = np.random.default_rng(seed)
    x = np.where(generator.random(size) < 0.001, np.nan, generator.standard_t(3, size))
    return np.array([x, generator.exponential(size=size), generator.random(size) < 0.7])


@given(st.integers(0, 99), st.sets(st.integers(1, 8999), max_size=8), st.randoms())
def test_any_division_and_order_gives_the_same_bits(seed, cuts, random):
    columns, edges = sample(seed), [0, *sorted(cuts), 9000]
    pieces = [tallied(columns, start, stop) for start, stop in itertools.pairwise(edges)]
    random.shuffle(pieces)
    for probe, whole in tallied(columns).items():
        merged = functools.reduce(lambda a, b: a.merge(b), (piece[probe] for piece in pieces))
        assert all(np.array_equal(a, b) for a, b in zip(merged, whole, strict=True))


def test_agrees_with_numpy():
    x, bound, premise = columns = sample(0)
    found = list(map(tallied(columns).get, PROBES))
    for tally, values in zip(found, [x, bound, (x / bound)[premise > 0], x - bound], strict=False):
        present = np.sort(values[~np.isnan(values)])
        assert tally.moments() == pytest.approx((present.size, present.mean(), present.var() * present.size), rel=1e-12)
        assert (tally.failed, tally.low, tally.high) == (values.size - present.size, present[0], present[-1])
        orders = range(1, present.size + 1, 37)
        assert tally.order_statistics(*orders) == pytest.approx(present[::37], rel=1e-3)
    fixed, random = found[4:]
    assert fixed[1:5] == (np.isnan(x).sum(), x.size, (x <= 0.5).sum(), (x <= 1).sum())
    assert fixed.witness == np.nanargmax(x)
    assert (random.met, random.lenient) == (premise.sum(), ((x >= bound) & (premise > 0)).sum())
    assert random.witness == np.nanargmax(np.where(premise > 0, bound - x, -np.inf))


def test_quantiles_are_exact_on_a_lattice():
    values = np.sort(np.random.default_rng(1).integers(-900, 900, 5000)) / 200
    tally = tallied(values[None], probes=[Series("x")])[Series("x")]
    assert tally.order_statistics(*range(1, 5001)) == values.tolist()


def test_a_large_mean_does_not_swamp_the_variance():
    values = 1e12 + np.random.default_rng(1).standard_normal(5000)
    assert tallied(values[None], probes=[Series("x")])[Series("x")].moments()[2] == pytest.approx(
        5000 * (values - 1e12).var(), rel=1e-4
    )


def test_values_over_the_whole_range_of_floats():
    values = np.array([-np.inf, *-np.geomspace(1e300, 1e-300, 500), 0.0, *np.geomspace(1e-300, 1e300, 500), np.inf])
    assert tallied(values[None], probes=[Series("x")])[Series("x")].values.tolist() == values.tolist()


def test_a_tie_up_to_rounding_is_within_the_bound():
    event = Event("x", None, None, 1.0, 0.3, 0.3, 0.0)
    assert tallied(np.array([[0.1 + 0.2, 0.3 + 1e-11]]), probes=[event])[event].lenient == 1


@pytest.mark.parametrize(
    ("values", "bounds", "witness"),
    [
        ([np.nan, np.inf, np.inf], [1, np.inf, np.inf], 1),
        ([np.inf, 0, 3, 3], [np.inf, 1, 1, 1], 2),
        ([np.nan, np.nan], [1, 1], -1),
        ([*[0] * 3000, 1, 1], [2] * 3002, 3000),
    ],
)
def test_the_witness_is_the_first_of_the_worst_that_did_not_fail(values, bounds, witness):
    event = Event("x", None, "bound", 1.0, 0.0, 0.0, 0.0)
    assert tallied(np.array([values, bounds], float), probes=[event])[event].witness == witness


@given(st.lists(st.sampled_from([0.0, 1.0, np.nan]), min_size=1, max_size=40), st.sampled_from([0.0, 0.5, 1.0, 2.0]))
def test_flags_are_counted_like_any_other_values(pattern, stray):
    values = np.array([*pattern * 60, stray])
    tally = tallied(values[None], probes=[Series("x")])[Series("x")]
    assert np.array_equal((tally.values, tally.counts), np.unique(values[~np.isnan(values)], return_counts=True))


ODD = [np.nan, -np.inf, -1.0, 0.0, 0.5, 2.0, np.inf]


@given(
    st.lists(st.sampled_from(ODD), min_size=1, max_size=30),
    st.lists(st.tuples(st.sampled_from([1.0, -1.0]), st.sampled_from(ODD[1:])), min_size=1, max_size=4, unique=True),
)
def test_a_fixed_bound_is_counted_as_a_column_of_that_bound_would_be(pattern, bounds):
    values = np.repeat(pattern, 100)
    events = [Event("x", None, None, sign, bound, bound, 0.0) for sign, bound in bounds]
    fixed = tallied(values[None], probes=events)
    for event in events:
        twin = event._replace(other="bound")
        assert fixed[event] == tallied(np.array([values, np.full(values.size, event.strict)]), probes=[twin])[twin]
