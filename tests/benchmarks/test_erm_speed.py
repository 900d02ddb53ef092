import numpy as np
import pytest

import mcverify as mc

SIDES = ["mcverify", "NumPy"]
FINITE = ["uniform_deviation", "excess_risk"]


def ours(experiment, claims, outcomes=None, **parameters):
    keys = {"parameters": parameters, "claims": claims, "outcomes": outcomes, "threads": 1}
    return lambda count: mc.run(experiment, replicates=count, **keys)


def in_blocks(step, values_a_replicate):
    block, generator = max(1, 50_000 // values_a_replicate), np.random.Generator(np.random.SFC64(1))
    return lambda count: [step(generator, min(block, count - done)) for done in range(0, count, block)]


def scored(empirical, risks):
    deviation, excess = np.abs(empirical - risks).max(axis=1), risks[empirical.argmin(axis=1)] - risks.min()
    return np.count_nonzero(deviation <= 0.1), np.count_nonzero(excess <= 0.2)


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize(("n", "rules"), [(200, 8), (1154, 100), (415, 23), (10**6, 50), (200, 100_000)])
def test_bernoulli(race, n, rules, side):
    risks = np.full(rules, 0.5)
    peer = in_blocks(lambda g, size: scored(g.binomial(n, 0.5, (size, rules)) / n, risks), rules)
    race(
        f"erm_finite, n = {n}, M = {rules}", side, peer if side == "NumPy" else ours("erm_finite", FINITE, n=n, M=rules)
    )


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize(("n", "rules"), [(500, 40), (10**6, 3000), (200, 100_000)])
def test_distinct_risks(race, n, rules, side):
    """The last two have too many laws for alias tables."""
    risks = np.linspace(0.2, 0.5, rules)
    peer = in_blocks(lambda g, size: scored(g.binomial(n, risks[:, None], (rules, size)).T / n, risks), rules)
    function = peer if side == "NumPy" else ours("erm_finite", FINITE, n=n, risks=risks)
    race(f"erm_finite, n = {n}, {rules} risks", side, function, seconds=1.0)


@pytest.mark.parametrize("side", SIDES)
def test_chi_square(race, side):
    risks = np.full(8, 0.5)
    peer = in_blocks(lambda g, size: scored(g.chisquare(200, (size, 8)) / 400, risks), 8)
    race("erm_finite, chi2", side, peer if side == "NumPy" else ours("erm_finite", FINITE, loss="chi2"))


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize(("shape", "is_binary"), [((1000, 8), False), ((100_000, 200), False), ((100_000, 200), True)])
def test_table(race, shape, is_binary, side):
    losses = np.random.default_rng(1).random(shape)
    losses = (losses < 0.3).astype(np.uint8) if is_binary else losses
    risks = losses.mean(axis=0)
    peer = in_blocks(
        lambda g, size: scored(losses.take(g.integers(shape[0], size=(200, size)), 0).sum(0) / 200, risks),
        200 * shape[1],
    )
    work = f"erm_finite, {shape[0]} × {shape[1]} {'0-1 ' * is_binary}table"
    race(work, side, peer if side == "NumPy" else ours("erm_finite", FINITE, losses=losses), seconds=2, rounds=2)


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("n", [15_000, 10**6])
def test_a_sample_far_larger_than_its_table(race, n, side):
    losses, chances = np.random.default_rng(1).random((500, 20)), np.full(500, 1 / 500)
    peer = in_blocks(lambda g, size: scored(g.multinomial(n, chances, size) @ losses / n, losses.mean(axis=0)), 500)
    function = peer if side == "NumPy" else ours("erm_finite", FINITE, n=n, losses=losses)
    race(f"erm_finite, 500 × 20 table, n = {n}", side, function)


def sorted_walk(generator, size, n):
    """Sorted points, and the 1s less the 0s up to each."""
    x = np.sort(generator.random((size, n)), axis=1)
    y = (x >= 0.5) ^ (generator.random((size, n)) < 0.1)
    return x, y, np.cumsum(2 * y.view(np.int8) - 1, axis=1, dtype=np.int32)


def thresholds(generator, size, n):
    """ERM alone: the supremum is left out, in NumPy's favour."""
    x, _, walk = sorted_walk(generator, size, n)
    return np.abs(x[np.arange(size), walk.argmin(axis=1)] - 0.5).sum()


def intervals(generator, size, n):
    _, _, walk = sorted_walk(generator, size, n)
    return (walk - np.minimum.accumulate(walk, axis=1)).argmax(axis=1)


def stumps(generator, size, n, d=5):
    _, y, walk = sorted_walk(generator, size, n)
    best = np.abs(walk).max(axis=1)
    for _ in range(d - 1):
        labels = np.take_along_axis(y, generator.random((size, n)).argsort(axis=1), axis=1)
        best = np.maximum(best, np.abs(np.cumsum(2 * labels.view(np.int8) - 1, axis=1, dtype=np.int32)).max(axis=1))
    return best


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize(
    ("rules", "n"),
    [
        ("threshold", 200),
        ("threshold", 2000),
        ("threshold", 57),
        ("threshold", 10**6),
        ("interval", 200),
        ("stump", 200),
    ],
)
def test_infinite_classes(race, rules, n, side):
    step = {"threshold": thresholds, "interval": intervals, "stump": stumps}[rules]
    function = ours("erm_class", ["vc"], ["excess_risk"], rules=rules, n=n, d=5 if rules == "stump" else 1)
    race(
        f"erm_class, {rules}, n = {n}",
        side,
        in_blocks(lambda g, size: step(g, size, n), n) if side == "NumPy" else function,
    )


def histograms(generator, size, n=200, rules=100):
    x = generator.random((size, n))
    signs, errors = 2.0 * ((x >= 0.5) ^ (generator.random((size, n)) < 0.3)) - 1, []
    for bins in range(1, rules + 1):
        cells = (x * bins).astype(np.intp) + bins * np.arange(size)[:, None]
        votes = np.bincount(cells.ravel(), signs.ravel(), bins * size).reshape(size, bins)
        gains = np.diff(0.4 * np.abs(np.arange(bins + 1) / bins - 0.5))
        errors.append(np.maximum(votes, 0).sum(axis=1) / n - (votes > 0) @ gains)
    return np.max(errors, axis=0)


@pytest.mark.parametrize("side", SIDES)
def test_fitted_rules(race, side):
    race("erm_fitted", side, in_blocks(histograms, 200) if side == "NumPy" else ours("erm_fitted", ["fitted_as_fixed"]))
