from typing import NamedTuple

import numpy as np

import mcverify as mc
from mcverify.kernels.random import draws


def test_buffering_never_changes_a_value():
    @mc.experiment
    def last_of_many(rng) -> float:
        count = int(3000 * rng.random() ** 6)
        rng.normal(size=count)
        return rng.normal()

    result = mc.run(last_of_many, replicates=4000, keep="all")
    key = next(iter(result.plan.settings.values())).key
    for replicate, value in enumerate(result.replicates()["value"].to_pylist()):
        count = int(3000 * draws.draw(draws.UNIFORM, key, replicate, draws.BITS, 1)[0] ** 6)
        assert value == draws.draw(draws.NORMAL, key, replicate, draws.NORMAL, count + 1)[-1]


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
        ("uniform", draws.UNIFORM, draws.BITS, lambda u: u < 0.03),
        ("normal", draws.NORMAL, draws.NORMAL, lambda z: z > 2),
        ("exponential", draws.EXPONENTIAL, draws.EXPONENTIAL, lambda e: e > 3.5),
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
        for law, source in ((draws.UNIFORM, draws.BITS), (draws.NORMAL, draws.NORMAL))
    )
    expected = np.where(uniforms < 0.05, np.where(normals < 0, np.nan, normals), 0.0)
    np.testing.assert_array_equal(result.replicates()["value"], expected)
