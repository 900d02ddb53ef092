"""Work that depends only on the parameters is done once, and what is left computes the same."""

import dis
import itertools
import math
from typing import NamedTuple

import numpy as np
import pytest
from both_ways import share_compiled
from scipy import stats

from mcverify.kernels.random.rng import Rng
from mcverify.model.compiling.hoisting.specialiser import Specialiser
from mcverify.model.compiling.references import Sources

TABLE = {"wide": 3.0, "narrow": 0.5}
GRID = np.linspace(0, 1, 4)


class Pair(NamedTuple):
    first: float
    second: float = 2.0


def scaled(x, how="wide", *, shift=0):
    if how == "none":
        return x
    return x * TABLE[how] + shift


def overwrite(array, value):
    array[0] += value
    return array


def factorial(k):
    return 1 if k < 2 else k * factorial(k - 1)


def set_up_with_loops(rng, n):
    cov = np.full((n, n), 0.3)
    np.fill_diagonal(cov, 1)
    for i in range(n):
        cov[i, i] += i
    return np.linalg.cholesky(cov) @ rng.normal(size=n)


def accumulator(rng, n):
    total = np.zeros(n)
    before = total + rng.random()
    for _ in range(3):
        total += rng.normal(size=n)
    return total + before


def changed_after_use(rng, n):
    mean = np.zeros(n)
    first = rng.normal(mean)
    mean[0] = 100
    return first + rng.normal(mean)


def changed_through_a_view(rng, n):
    table = np.ones((n, n))
    row, twin = table[0], table.T
    row[1] = rng.random()
    return twin[1] + table[0]


def changed_by_a_helper(rng, n):
    start = np.arange(n) * 1.0
    overwrite(start, rng.random())
    for _ in range(2):
        overwrite(start, 1.0)
    return start + overwrite(np.ones(n), rng.random())


def changed_in_a_loop(rng, n):
    counts, sizes, found = np.zeros(n), [1.0, 2.0, 3.0], 0.0
    for _ in range(3):
        found += overwrite(counts, 1.0)[0] * rng.random() + overwrite(sizes, 2.0)[0]
    return counts + found


def sliced_list(rng, n):
    sizes, cut = [1.0, 2.0, 3.0, 4.0], rng.integers(n)
    return np.array(sizes[:cut] + sizes[cut + 1 :])


def shuffled(rng, n):
    cards, kept = np.arange(n), []
    rng.shuffle(cards)
    weights = [1.0, 2.0]
    weights.append(rng.random())
    while len(kept) < n:
        kept.append(weights[rng.integers(3)])
    return cards + np.array(kept)


def assigned_in_a_branch(rng, n):
    scale, count = 1.0, 0
    if rng.random() < 0.5:
        scale = 2.0
    for i in range(n):
        count += i * (rng.random() < 0.5)
    i = 7
    return np.array([scale, count, i, sum(i * rng.random() for i in range(n))])


def inner_functions(rng, n):
    shift = 1.0

    def moved(x: np.ndarray, by=n):
        return x + shift + by

    first = moved(rng.random(n))
    shift = 5.0
    return first + moved(rng.random(n))


def options_and_defaults(rng, n):
    import math as maths

    if rng.random() > 2:
        raise ValueError(f"n is {n:.2f}")
    law, how = stats.t(n, scale=2), "narrow" if n > 2 else "none"
    pair = Pair(rng.random())
    x = scaled(rng.normal(size=n), how, shift=maths.comb(n, 2)) + scaled(rng.random(n))
    with np.errstate(divide="ignore"):
        return law.cdf(x) + pair.second * pair.first + factorial(int(rng.integers(5))) + GRID[rng.integers(4)]


def a_branch_that_is_never_taken(rng, n):
    x = rng.random(n)
    if x[0] > 2:
        x = x / math.log(n - n)
    return x / (n * 10**30)


def seeded_design(rng, n):
    generator = np.random.default_rng(3)
    design = generator.normal(size=n)
    design += generator.normal(size=n)
    return design + rng.random()


class Model:
    scale = 2.0

    def draw(self, rng, n):
        return self.scale * rng.normal(size=n)


MODEL = Model()


def everyday_python(rng, n):
    x, found = MODEL.draw(rng, n), 0.0
    for name, summary in {"mean": np.mean, "median": np.median}.items():
        found += summary(x) * len(name)
    fit, *_ = np.linalg.lstsq(np.eye(n), x)
    return fit + found + sum(x[i] * x[j] for i, j in itertools.combinations(range(n), 2))


def grows_into_an_array(rng, n):
    total = 0
    for turn in range(n):
        total += turn * rng.random(n)
    return total


FUNCTIONS = [
    set_up_with_loops, accumulator, changed_after_use, changed_through_a_view, changed_by_a_helper, shuffled,
    assigned_in_a_branch, inner_functions, options_and_defaults, a_branch_that_is_never_taken, seeded_design,
    everyday_python, grows_into_an_array, changed_in_a_loop, sliced_list,
]  # fmt: skip


def residual_of(function, specialiser=None, **arguments):
    return (specialiser or Specialiser(Sources(), __name__)).residual(function, arguments, ["rng"])[0]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_what_is_left_computes_the_same_in_every_replicate(function):
    residual = residual_of(function, n=3)
    for replicate in range(6):
        found = residual.function(Rng(1, replicate), *residual.values)
        np.testing.assert_allclose(found, function(Rng(1, replicate), 3), rtol=1e-14)


def test_what_is_left_compiles():
    def all_of_them(rng, n=3):
        changing = (changed_by_a_helper(rng, n), changed_through_a_view(rng, n), shuffled(rng, n), accumulator(rng, n))
        others = (assigned_in_a_branch(rng, n), inner_functions(rng, n), options_and_defaults(rng, n))
        return np.concatenate((np.concatenate(changing), np.concatenate(others), seeded_design(rng, n)))

    assert share_compiled(all_of_them, 20) == 1


def rows_from_comprehensions(rng, n):
    x = rng.normal(size=(n, 2))
    means = np.array([x[j:].mean(axis=0) for j in range(n)])
    products = np.array([[a * b for a in x[:, 0]] for b in x[:, 1]])
    first, second = (np.array([rng.integers(3, size=2) for _ in range(k)], dtype=float) for k in (1, 2))
    for look, mean in enumerate(means[:, 0], start=1):
        products[0, 0] += look * mean
    return np.array([products.sum(), (first @ second).sum()])


def tenths_reach_one(rng, n):
    """Added in order, ten tenths fall short of 1. In pairs, as np.sum adds them, they do not."""
    weights = np.full(10, 0.1) * (rng.random(10) < 1 - n / 100)
    return np.array([sum(weights) >= 1, np.sum(weights) >= 1])


@pytest.mark.parametrize("function", [everyday_python, grows_into_an_array, rows_from_comprehensions, tenths_reach_one])
def test_what_numba_alone_refuses(function):
    assert share_compiled(function, 5, n=3) == 1


def test_set_up_leaves_the_replicate_and_cells_share_the_rest():
    specialiser = Specialiser(Sources(), __name__)
    small, large = (residual_of(set_up_with_loops, specialiser, n=n) for n in (2, 9))
    assert small.function is large.function
    assert [np.shape(value) for value in large.values] == [(9, 9), ()]
    assert not any(step.opname == "FOR_ITER" for step in dis.get_instructions(large.function))
