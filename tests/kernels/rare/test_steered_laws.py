"""A steered rng gives every law, and keeps its digits in both tails."""

import itertools
import math

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from known_answers import JOINT_SAMPLERS, SAMPLERS
from scipy import special, stats

import mcverify as mc
from mcverify.kernels.random.generator.methods import METHODS
from mcverify.kernels.rare import tape as tapes
from mcverify.kernels.rare.batched import SteeredBatchRng
from mcverify.kernels.rare.generator import CannotSteer, SteeredRng
from mcverify.kernels.rare.tape import Tape

LATENTS = np.linspace(-8.2, 8.2, 57)  # to 1e-16 on each side


def rng_on(latents, tag=1):
    tape = Tape(1, len(latents))
    tape.latents[0], tape.tags[0] = latents, tag
    tapes.begin(tape.address, 0)
    return SteeredRng(tape)


def drawn(method, arguments, latents=LATENTS):
    """As one array, which must agree with arrays of parameters, and with draws one by one."""
    together = getattr(rng_on(latents), method)(*arguments, size=len(latents))
    apart = getattr(rng_on(latents), method)(*(np.full(len(latents), value) for value in arguments), size=len(latents))
    one_by_one = getattr(rng_on(latents), method)
    for other in (apart, [one_by_one(*arguments) for _ in latents]):
        np.testing.assert_allclose(other, together, rtol=1e-7, atol=1e-13)
    return together


def tails(law, values, latents):
    return np.where(latents > 0, law.sf(values), law.cdf(values))


CONTINUOUS = [
    ("normal", (1, 2), stats.norm(1, 2)),
    ("lognormal", (0.5, 2), stats.lognorm(2, scale=math.exp(0.5))),
    ("exponential", (3,), stats.expon(scale=3)),
    ("laplace", (1, 2), stats.laplace(1, 2)),
    ("logistic", (1, 2), stats.logistic(1, 2)),
    ("standard_cauchy", (), stats.cauchy()),
    ("rayleigh", (2,), stats.rayleigh(scale=2)),
    ("pareto", (2,), stats.lomax(2)),
    ("weibull", (0.7,), stats.weibull_min(0.7)),
    ("chisquare", (1,), stats.chi2(1)),
    ("chisquare", (50,), stats.chi2(50)),
    *(("gamma", (shape, 2), stats.gamma(shape, scale=2)) for shape in (0.06, math.pi, 7e4)),
]


@pytest.mark.parametrize(("method", "arguments", "law"), CONTINUOUS)
def test_a_continuous_law_has_the_latents_tails(method, arguments, law):
    np.testing.assert_allclose(tails(law, drawn(method, arguments), LATENTS), special.ndtr(-abs(LATENTS)), rtol=1e-6)


def test_laws_that_fall_as_the_latent_rises_or_that_end_at_one():
    np.testing.assert_allclose(tails(stats.gumbel_r(1, 2), drawn("gumbel", (1, 2)), -LATENTS), special.ndtr(-abs(LATENTS)), rtol=1e-9)  # fmt: skip
    uniforms = drawn("random", (), np.append(LATENTS, [-50, 50]))
    np.testing.assert_allclose(uniforms[:-2], special.ndtr(LATENTS), rtol=1e-12)
    assert 0 < uniforms.min() < uniforms.max() < 1


def test_a_vast_shape_keeps_its_tails():
    mpmath.mp.dps, shape, latents = 30, 3e6, np.array([-7.0, 7.0])
    low, high = (mpmath.mpf(value) for value in drawn("standard_gamma", (shape,), latents))

    def density(x):
        return mpmath.exp((shape - 1) * mpmath.log(x) - x - mpmath.loggamma(shape))

    for ends in ([low - 8000, low], [high, high + 8000]):
        assert float(mpmath.quad(density, ends)) == pytest.approx(special.ndtr(-7), rel=1e-4, abs=0)


@pytest.mark.parametrize("kappa", [0.0, 0.3, 5.0, 400.0])
def test_von_mises_angles(kappa):
    latents = np.array([-7.0, -3.0, -0.2, 1.0, 4.0, 7.0] if kappa > 100 else [-4.0, -0.2, 1.0, 3.0])
    mpmath.mp.dps = 20
    for angle, latent in zip(drawn("vonmises", (0.0, kappa), latents), latents, strict=True):
        mass = mpmath.quad(lambda t: mpmath.exp(kappa * mpmath.cos(t)), [abs(angle), (9 * abs(angle) + math.pi) / 10, mpmath.pi])  # fmt: skip
        assert float(mass / (2 * mpmath.pi * mpmath.besseli(0, kappa))) == pytest.approx(special.ndtr(-abs(latent)), rel=2e-5, abs=0)  # fmt: skip
        assert angle * latent > 0


def assert_inverts(counts, below, above, latents):
    """Each count is the one whose share of the probability holds its latent's."""
    chances, is_high = special.ndtr(-abs(latents)), latents > 0
    outer = np.where(is_high, above(counts), below(counts - 1))
    inner = np.where(is_high, above(counts - 1), below(counts))
    assert (outer <= chances * (1 + 1e-6)).all() and (chances <= inner * (1 + 1e-6)).all()


DISCRETE = [
    *(("binomial", (n, p), stats.binom(n, p)) for n, p in [(1, 0.3), (1, 1e-13), (200, 0.5), (1000, 1e-4), (10**9, 0.97), (5, 0), (5, 1)]),
    *(("binomial", (n, 0.3), stats.binom(int(n), 0.3)) for n in (0.5, 1.5, 10.9)),
    *(("zipf", (a,), stats.randint(1, 2)) for a in (1025, 1e200, math.inf)),
    *(("poisson", (mean,), stats.poisson(mean)) for mean in (0, 1e-9, 3.3, 4000)),
    ("geometric", (0.01,), stats.geom(0.01)),
    ("hypergeometric", (70, 120, 150), stats.hypergeom(190, 70, 150)),
    ("hypergeometric", (7000, 1200, 500), stats.hypergeom(8200, 7000, 500)),
    ("integers", (-3, 8), stats.randint(-3, 8)),
]  # fmt: skip


@pytest.mark.parametrize(("method", "arguments", "law"), DISCRETE)
def test_a_discrete_law_has_the_latents_tails(method, arguments, law):
    assert_inverts(drawn(method, arguments), law.cdf, law.sf, LATENTS)


def test_zipf_and_a_vast_poisson_mean():
    def above(k):
        return special.zeta(2.5, k + 1.0) / special.zeta(2.5)

    assert_inverts(drawn("zipf", (2.5,)), lambda k: np.where(k > 0, 1 - above(k), 0), above, LATENTS)
    expected = 1e10 + 1e5 * LATENTS + (LATENTS**2 - 1) / 6
    assert np.abs(drawn("poisson", (1e10,)) - expected).max() < 0.51


@settings(max_examples=40)
@given(st.integers(0, 3000), st.floats(1e-9, 1), st.lists(st.floats(-8, 8), min_size=1, max_size=8))
def test_any_binomial_is_inverted(n, p, latents):
    law, latents = stats.binom(n, p), np.array(latents)
    assert_inverts(rng_on(latents).binomial(n, p, size=latents.size), law.cdf, law.sf, latents)


COMPOUND = [
    ("beta", (0.5, 3), stats.beta(0.5, 3)), ("standard_t", (2.5,), stats.t(2.5)), ("f", (3, 9), stats.f(3, 9)),
    ("noncentral_chisquare", (0.5, 2), stats.ncx2(0.5, 2)), ("noncentral_f", (3, 9, 2), stats.ncf(3, 9, 2)),
    ("triangular", (0, 1, 4), stats.triang(0.25, scale=4)), ("wald", (2, 3), stats.invgauss(2 / 3, scale=3)),
    ("power", (2.5,), stats.powerlaw(2.5)), ("uniform", (-1, 3), stats.uniform(-1, 4)),
    ("negative_binomial", (3, 0.4), stats.nbinom(3, 0.4)), ("logseries", (0.8,), stats.logser(0.8)),
]  # fmt: skip


def assert_frequencies(values, chances):
    """`chances` has the probability of each row that can occur."""
    rows, counts = np.unique(np.array(values), axis=0, return_counts=True)
    seen = dict(zip(map(tuple, rows.tolist()), counts, strict=True))
    assert seen.keys() <= chances.keys()
    expected = len(values) * np.array(list(chances.values()))
    assert stats.chisquare([seen.get(row, 0) for row in chances], expected).pvalue > 1e-4


@pytest.mark.parametrize(("method", "arguments", "law"), COMPOUND)
def test_a_law_of_several_latents(method, arguments, law):
    values = getattr(rng_on([]), method)(*arguments, size=40_000)
    edges = np.unique(law.ppf(np.linspace(0.05, 0.95, 10)))
    chances = np.diff([0, *law.cdf(edges), 1])
    assert_frequencies(np.searchsorted(edges, values)[:, None], {(i,): p for i, p in enumerate(chances)})


def test_joint_laws():
    rng, p = rng_on([]), np.array([0.2, 0.5, 0.3])
    splits = [row for row in itertools.product(range(5), repeat=3) if sum(row) == 4]
    assert_frequencies(rng.multinomial(4, p, 20_000), {row: stats.multinomial.pmf(row, 4, p) for row in splits})
    urn = {row: stats.multivariate_hypergeom.pmf(row, [5, 4, 7], 4) for row in splits}
    assert_frequencies(rng.multivariate_hypergeometric([5, 4, 7], 4, 20_000), urn)
    assert stats.kstest(rng.dirichlet([0.05, 1, 4], 20_000)[:, 1], stats.beta(1, 4.05).cdf).pvalue > 1e-4
    assert_frequencies(rng.permuted(np.tile(np.arange(4), (20_000, 1)), axis=1), dict.fromkeys(itertools.permutations(range(4)), 1 / 24))  # fmt: skip
    assert_frequencies(rng.choice(3, (20_000, 1), p=p), {(i,): p[i] for i in range(3)})
    pairs = {(i, j): p[i] * p[j] / (1 - p[i]) for i, j in itertools.permutations(range(3), 2)}
    assert_frequencies([rng.choice(3, 2, False, p) for _ in range(3000)], pairs)
    sparse = dict.fromkeys(itertools.permutations(range(17), 2), 1 / (17 * 16))
    assert_frequencies([rng.choice(17, 2, False) for _ in range(4000)], sparse)


def test_a_vast_range_has_every_digit():
    values = rng_on([]).integers(-(2**63), 2**63 - 1, size=20_000, endpoint=True)
    for shift in (0, 9, 20, 30, 61):
        assert_frequencies(((values >> shift) & 7)[:, None], {(i,): 1 / 8 for i in range(8)})


def test_no_method_draws_behind_the_latents():
    draws = {name: lambda rng, name=name: getattr(rng, name)(*SAMPLERS[name][-1], size=3) for name in SAMPLERS}
    assert draws.keys() | JOINT_SAMPLERS.keys() == METHODS.keys()
    latents = np.random.default_rng(1).normal(size=4000)
    for name, draw in (draws | JOINT_SAMPLERS).items():
        assert np.array_equal(draw(rng_on(latents, tag=1)), draw(rng_on(latents, tag=2))), name


def test_a_batch_gives_each_lane_its_own_draws():
    def draws(rng, mark):
        theta = rng.standard_gamma(2.0)
        return [
            theta, rng.normal(mark(theta), 2, size=(2, 3)), rng.poisson(mark(theta), 4), rng.beta(2, 3, 2), rng.integers(9, size=3),
            rng.permutation(5), rng.choice(3, 2, p=[0.2, 0.3, 0.5]), rng.multinomial(9, [0.5, 0.5]), rng.dirichlet([1, 2]),
        ]  # fmt: skip

    tape = Tape(3, 9)  # the rest come from the tags' streams
    tape.latents[:], tape.tags[:] = np.random.default_rng(1).normal(size=(3, 9)), [5, -6, 7]
    together = draws(SteeredBatchRng(tape), mc.each)
    for lane in range(3):
        tapes.begin(tape.address, lane)
        for rows, own in zip(together, draws(SteeredRng(tape), lambda values: values), strict=True):
            np.testing.assert_allclose(rows[lane], own, rtol=1e-12)


def test_draws_past_the_row_come_from_the_tags_stream_and_are_counted():
    first, second = rng_on([0.5, -1.0], tag=1), rng_on([0.5, -1.0], tag=2)
    values, others = first.normal(size=300), [second.normal() for _ in range(3)]
    assert list(values[:2]) == others[:2] == [0.5, -1.0] and values[2] != others[2]
    short = rng_on([0.5, -1.0])
    short.random()
    for rng, count in ((first, 300), (second, 3), (short, 1)):
        tapes.finish(rng.address)
        assert rng.tape.used[0] == count


@pytest.mark.parametrize("way", [lambda rng: rng.bit_generator, lambda rng: rng.spawn(1), lambda rng: rng.bytes(4)])
def test_ways_round_the_methods_are_refused(way):
    with pytest.raises(CannotSteer):
        way(rng_on([]))


def test_scipy_draws_through_the_latents():
    assert stats.gamma(3).rvs(2, random_state=rng_on([7.0, 0.0])) == pytest.approx(stats.gamma(3).isf([special.ndtr(-7), 0.5]))  # fmt: skip
