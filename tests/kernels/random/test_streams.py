import math

import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import mcverify as mc
from mcverify.kernels.numerics import elementary
from mcverify.kernels.random import draws, streams

KEY = np.uint64(0x1234_5678_9ABC_DEF0)
WORD = st.integers(0, 2**32 - 1)


def philox(counter, key):
    replicate = np.uint64(counter[2] | counter[3] << 32).view(np.int64)
    words = streams.words(np.uint64(key[0] | key[1] << 32), replicate, counter[1], counter[0])
    return [half for word in words for half in divmod(word, 2**32)]


@pytest.mark.parametrize(
    ("counter", "key", "expected"),
    [
        ([0] * 4, [0] * 2, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
        ([2**32 - 1] * 4, [2**32 - 1] * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
        (
            [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
            [0xA4093822, 0x299F31D0],
            [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
        ),
    ],
)
def test_philox_known_answers(counter, key, expected):
    assert philox(counter, key) == expected


@given(st.lists(WORD, min_size=4, max_size=4), st.lists(WORD, min_size=2, max_size=2))
def test_philox_agrees_with_its_twin(counter, key):
    assert philox(counter, key) == naive.philox(counter, key)


@given(st.floats(1e-300, 1e300), st.floats(-math.pi / 4, math.pi / 4), st.floats(-700, 700))
def test_polynomials_are_as_good_as_libm(positive, angle, power):
    assert elementary.log(positive) == pytest.approx(math.log(positive), rel=1e-15, abs=0)
    assert elementary.sin_cos(angle) == pytest.approx((math.sin(angle), math.cos(angle)), rel=1e-15, abs=0)
    assert elementary.exp(power) == pytest.approx(math.exp(power), rel=1e-13, abs=0)
    assert elementary.expm1(power) == pytest.approx(math.expm1(power), rel=1e-13, abs=0)
    assert elementary.log1p(angle) == pytest.approx(math.log1p(angle), rel=2e-15, abs=0)


@pytest.mark.parametrize("width", [2, 7, 200, 2048, 5001])
def test_a_draw_does_not_depend_on_how_it_is_batched(width):
    batch = np.empty((9, width))
    draws.fill_noise(draws.GAUSSIAN, 0.0, KEY, 2**40 - 4, 3, batch)
    for row, position in [(0, 0), (3, width - 1), (4, width // 2), (8, width - 1)]:
        assert batch[row, position] == streams.normal_at(KEY, 2**40 - 4 + row, 3, position)


@pytest.mark.parametrize(
    ("law", "exact"), [(draws.NORMAL, stats.norm), (draws.EXPONENTIAL, stats.expon), (draws.UNIFORM, stats.uniform)]
)
def test_laws(law, exact):
    assert stats.kstest(draws.draw(law, KEY, 0, 0, 2_000_000), exact.cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("noise", "exact"),
    [(draws.LAPLACE, stats.laplace(scale=0.5**0.5)), (draws.STUDENT, stats.t(3.5, scale=(1.5 / 3.5) ** 0.5))],
)
def test_noises_have_unit_variance(noise, exact):
    values = np.empty((1000, 1001))
    draws.fill_noise(noise, 3.5, KEY, 0, 0, values)
    assert stats.kstest(values.ravel(), exact.cdf).pvalue > 1e-3
    draws.fill_noise(draws.RADEMACHER, 0.0, KEY, 0, 0, values)
    assert set(np.unique(values)) == {-1, 1}
    assert abs(values.mean()) < 4.5e-3


def test_a_law_that_is_not_offered_is_refused_and_not_replaced():
    out = np.empty((2, 4))
    for noise, df, substream in [
        *((law, 5.0, 0) for law in (draws.NORMAL, draws.EXPONENTIAL, draws.UNIFORM, -1)),
        *((draws.STUDENT, df, 0) for df in (0.0, 2.0, math.inf, math.nan)),
        (draws.GAUSSIAN, 0.0, 2**32),
    ]:
        with pytest.raises(ValueError, match=r"noise|substream"):
            draws.fill_noise(noise, df, KEY, 0, substream, out)
    for law, substream in [*((noise, 0) for noise in range(len(draws.NOISES))), (draws.NORMAL, -1)]:
        with pytest.raises(ValueError, match=r"law|substream"):
            draws.draw(law, KEY, 0, substream, 4)


def test_far_tails_of_the_normal():
    edges, counts, total = np.array([3.5, 4, 4.5, 5, 5.5, np.inf]), np.zeros((2, 5)), 4 * 10**8
    for replicate in range(total // 10**6):
        values = draws.draw(draws.NORMAL, KEY, replicate, 0, 10**6)
        far = values[np.abs(values) > edges[0]]
        counts += [np.histogram(sign * far, edges)[0] for sign in (1, -1)]
    expected = -total * np.diff(stats.norm.sf(edges))
    assert stats.chi2.sf(((counts - expected) ** 2 / expected).sum(), counts.size) > 1e-3


def test_the_extreme_words_give_finite_draws():
    assert streams.exponential(np.uint64(0)) == pytest.approx(53 * math.log(2))
    assert 0 < streams.exponential(np.uint64(2**64 - 1)) < 2e-16


def assert_independent(a, b):
    table = np.histogram2d(stats.norm.cdf(a), stats.norm.cdf(b), 16, [[0, 1]] * 2)[0]
    assert stats.chisquare(table.ravel()).pvalue > 1e-4
    assert abs(np.corrcoef(a, b)[0, 1]) < 4.5 / math.sqrt(a.size)


def test_independence_between_draws_replicates_and_substreams():
    values, other = np.empty((400_000, 4)), np.empty((400_000, 4))
    draws.fill_noise(draws.GAUSSIAN, 0.0, KEY, 0, 0, values)
    draws.fill_noise(draws.GAUSSIAN, 0.0, KEY, 0, 1, other)
    for a, b in [
        (values[:, 0], values[:, 1]),
        (values[:, 0], values[:, 2]),
        (values[::2, 0], values[1::2, 0]),
        (values[:, 0], other[:, 0]),
    ]:
        assert_independent(a, b)


def test_independence_between_cells_and_seeds():
    def biases(seed):
        keys = {"claims": [], "outcomes": ["bias"], "keep": "all", "replicates": 200_000, "seed": seed}
        result = mc.run("selection", parameters={"m": 1}, grid={"theta": [0, 1e-9]}, **keys)
        return result.replicates()["bias"].to_numpy().reshape(2, -1)

    first, second = biases(1)
    assert_independent(first, second)
    assert_independent(first, biases(1 + 2**32)[0])
