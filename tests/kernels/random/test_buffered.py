from typing import NamedTuple

import numpy as np
from scipy import stats

import mcverify as mc
from mcverify.kernels.random import buffered, draws


def test_buffering_never_changes_a_value():
    @mc.experiment
    def last_of_many(rng) -> float:
        count = int(3000 * rng.random() ** 6)
        rng.normal(size=count)
        return rng.normal()

    result = mc.run(last_of_many, replicates=4000, keep="all")
    key = next(iter(result.plan.settings.values())).key
    for replicate, value in enumerate(result.replicates()["value"].to_pylist()):
        count = int(3000 * draws.draw(draws.UNIFORM, key, replicate, 0, 1)[0] ** 6)
        assert value == mc.Rng(key, replicate).normal(size=count + 1)[-1]


def test_a_long_stream_is_philox_and_then_eight_of_numpys_sfc64():
    key, steps = np.uint64(9), 700
    seeds = draws.draw(draws.BITS, key, 4, buffered.SOURCES, 24).view(np.uint64).reshape(3, 8)
    words = np.empty((steps, 8), np.uint64)
    for chain in range(8):
        generator = np.random.SFC64()
        state = np.append(seeds[:, chain], np.uint64(buffered.HEAD // 8))
        generator.state = generator.state | {"state": {"state": state}}
        words[:, chain] = generator.random_raw(steps)
    head, rng = draws.draw(draws.UNIFORM, key, 4, 0, buffered.HEAD), mc.Rng(key, 4)
    found = np.concatenate([rng.random(size) for size in (3, 200, 100, 1, 5000, 552)])
    np.testing.assert_array_equal(found, np.append(head, ((words >> 12) + 0.5) / 2**52))


def test_long_streams_are_independent_of_each_other_and_of_their_past():
    size = 1 << 16
    streams = [stats.norm.ppf(mc.Rng(1, 0).random(size)), stats.norm.isf(np.exp(-mc.Rng(1, 0).exponential(size=size)))]
    streams += [mc.Rng(key, replicate).normal(size=size) for key, replicate in ((1, 0), (1, 1), (2, 0))]
    for series in (np.array(streams), (np.array(streams) ** 2 - 1) / 2**0.5):
        spectra = np.fft.rfft(series)
        correlations = np.fft.irfft(spectra[:, None] * spectra.conj()) / size  # of each pair, at every lag
        correlations[range(5), range(5), 0] = 0
        assert np.abs(correlations).max() < 6 / size**0.5


def test_replicates_that_seldom_draw_twice_from_a_source():
    class Firsts(NamedTuple):
        uniform: float
        normal: float
        exponential: float

    @mc.experiment
    def seldom_twice(rng) -> Firsts:
        u, z, e = rng.random(), rng.normal(), rng.exponential()
        return Firsts(
            rng.random() if u < 0.03 else u, rng.normal() if z > 2 else z, rng.exponential() if e > 3.5 else e
        )

    result = mc.run(seldom_twice, replicates=5000, keep="all")
    key = next(iter(result.plan.settings.values())).key
    for name, law, source, is_redrawn in [
        ("uniform", draws.UNIFORM, 0, lambda u: u < 0.03),
        ("normal", draws.NORMAL, 1, lambda z: z > 2),
        ("exponential", draws.EXPONENTIAL, 2, lambda e: e > 3.5),
    ]:
        first, second = np.transpose([draws.draw(law, key, replicate, source, 2) for replicate in range(5000)])
        np.testing.assert_array_equal(result.replicates()[name], np.where(is_redrawn(first), second, first))


def test_a_replicate_that_raises_leaves_no_draws_to_the_next():
    @mc.experiment
    def fragile(rng) -> float:
        if rng.random() < 0.05:
            first = rng.normal()
            if first < 0:
                raise ValueError("negative")
            return first
        return 0.0

    result = mc.run(fragile, replicates=5000, keep="all")
    key = next(iter(result.plan.settings.values())).key
    uniforms, normals = (
        np.array([draws.draw(law, key, replicate, source, 1)[0] for replicate in range(5000)])
        for law, source in ((draws.UNIFORM, 0), (draws.NORMAL, 1))
    )
    expected = np.where(uniforms < 0.05, np.where(normals < 0, np.nan, normals), 0.0)
    np.testing.assert_array_equal(result.replicates()["value"], expected)
