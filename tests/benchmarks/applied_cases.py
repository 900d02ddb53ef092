"""More experiments with their twins, from applied statistics. Importing this adds them to the natural cases."""

import numpy as np
from benchmarks.natural_cases import twin_of
from scipy import special, stats


def welch_test(rng, n=15, shift=0.5, alpha=0.05) -> bool:
    first, second = rng.normal(size=n), rng.normal(shift, 2.0, size=n)
    a, b = first.var(ddof=1) / n, second.var(ddof=1) / n
    freedom = (a + b) ** 2 / (a**2 / (n - 1) + b**2 / (n - 1))
    return 2 * stats.t.sf(abs(first.mean() - second.mean()) / np.sqrt(a + b), freedom) < alpha


@twin_of(welch_test, 2000)
def _(rng, count, n=15):
    first, second = rng.standard_normal((count, n)), rng.normal(0.5, 2.0, (count, n))
    a, b = first.var(axis=1, ddof=1) / n, second.var(axis=1, ddof=1) / n
    statistic = np.abs(first.mean(axis=1) - second.mean(axis=1)) / np.sqrt(a + b)
    return special.stdtr((n - 1) * (a + b) ** 2 / (a * a + b * b), -statistic) < 0.025


def permutation_test(rng, n=12, shuffles=199) -> bool:
    pooled = np.concatenate([rng.normal(size=n), rng.normal(0.8, 1.0, size=n)])
    observed = abs(pooled[:n].mean() - pooled[n:].mean())
    beyond = 0
    for _ in range(shuffles):
        mixed = rng.permutation(pooled)
        beyond += abs(mixed[:n].mean() - mixed[n:].mean()) >= observed
    return (1 + beyond) / (1 + shuffles) <= 0.05


@twin_of(permutation_test, 20)
def _(rng, count, n=12, shuffles=199):
    pooled, signs = rng.standard_normal((count, 2 * n)) + np.repeat([0, 0.8], n), np.repeat([1.0, -1.0], n)
    mixed = rng.permuted(np.broadcast_to(pooled[:, None], (count, shuffles, 2 * n)), axis=2)
    return (1 + (np.abs(mixed @ signs) >= np.abs(pooled @ signs)[:, None]).sum(axis=1)) / (1 + shuffles) <= 0.05


def autoregression(rng, length=200, phi=0.9) -> float:
    noise = rng.normal(size=length)
    x = np.zeros(length)
    for t in range(1, length):
        x[t] = phi * x[t - 1] + noise[t]
    return np.sum(x[1:] * x[:-1]) / np.sum(x[:-1] ** 2)


@twin_of(autoregression, 1000)
def _(rng, count, length=200, phi=0.9):
    x = rng.standard_normal((length, count))
    x[0] = 0
    for t in range(1, length):
        x[t] += phi * x[t - 1]
    return np.einsum("tr,tr->r", x[1:], x[:-1]) / np.einsum("tr,tr->r", x[:-1], x[:-1])


def kaplan_meier(rng, n=100, horizon=1.0) -> float:
    death, loss = rng.exponential(size=n), rng.uniform(0, 3, size=n)
    time = np.minimum(death, loss)
    order = np.argsort(time)
    died = (death <= loss)[order]
    factors = 1 - died / np.arange(n, 0, -1)
    return np.prod(factors[time[order] <= horizon])


@twin_of(kaplan_meier, 300)
def _(rng, count, n=100):
    death, loss = rng.standard_exponential((count, n)), 3 * rng.random((count, n))
    order = np.argsort(np.minimum(death, loss))
    died = np.take_along_axis(death <= np.minimum(loss, 1.0), order, axis=1)
    return (1 - died / np.arange(n, 0, -1)).prod(axis=1)


def random_effects(rng, studies=10, spread=0.3) -> bool:
    variances = rng.uniform(0.02, 0.3, size=studies)
    effects = rng.normal(0.5, np.sqrt(variances + spread**2))
    weights = 1 / variances
    q = np.sum(weights * (effects - np.average(effects, weights=weights)) ** 2)
    between = max(0, (q - (studies - 1)) / (weights.sum() - (weights**2).sum() / weights.sum()))
    weights = 1 / (variances + between)
    return abs(np.sum(weights * effects) / weights.sum() - 0.5) <= stats.norm.ppf(0.975) / np.sqrt(weights.sum())


@twin_of(random_effects, 4000)
def _(rng, count, studies=10, spread=0.3):
    variances = rng.uniform(0.02, 0.3, (studies, count))
    errors, weights = rng.standard_normal((studies, count)) * np.sqrt(variances + spread**2), 1 / variances
    total = weights.sum(axis=0)
    q = (weights * (errors - (weights * errors).sum(axis=0) / total) ** 2).sum(axis=0)
    weights = 1 / (variances + np.maximum(0, (q - (studies - 1)) / (total - (weights**2).sum(axis=0) / total)))
    return np.abs((weights * errors).sum(axis=0)) <= special.ndtri(0.975) * np.sqrt(weights.sum(axis=0))


def sandwich_interval(rng, n=60) -> bool:
    x = np.column_stack([np.ones(n), rng.normal(size=(n, 2))])
    y = x @ np.array([1.0, 2.0, 0.0]) + np.abs(x[:, 1]) * rng.normal(size=n)
    bread = np.linalg.inv(x.T @ x)
    fit = bread @ x.T @ y
    residuals = y - x @ fit
    covariance = bread @ (x.T @ (x * residuals[:, None] ** 2)) @ bread
    return abs(fit[1] - 2) <= 1.96 * np.sqrt(covariance[1, 1])


@twin_of(sandwich_interval, 300)
def _(rng, count, n=60):
    x = np.ones((count, 3, n))
    x[:, 1:] = rng.standard_normal((count, 2, n))
    noise = np.abs(x[:, 1]) * rng.standard_normal((count, n))
    weights = np.linalg.inv(x @ x.mT) @ x
    error = weights @ noise[..., None]
    residuals = noise - (error.mT @ x)[:, 0]
    return np.abs(error[:, 1, 0]) <= 1.96 * np.sqrt(((weights[:, 1] * residuals) ** 2).sum(axis=1))


def kernel_density(rng, n=100, bandwidth=0.4) -> float:
    grid = np.linspace(-3, 3, 61)
    x = rng.normal(size=n)
    estimate = np.exp(-0.5 * ((grid[:, None] - x) / bandwidth) ** 2).mean(axis=1) / (bandwidth * np.sqrt(2 * np.pi))
    return np.mean((estimate - stats.norm.pdf(grid)) ** 2)


@twin_of(kernel_density, 8)
def _(rng, count, n=100, bandwidth=0.4):
    grid, scale = np.linspace(-3, 3, 61), bandwidth * np.sqrt(2)
    terms = grid[:, None] / scale - rng.standard_normal((count, 1, n)) / scale
    np.exp(np.negative(np.square(terms, out=terms), out=terms), out=terms)
    estimate = terms.mean(axis=2) / bandwidth
    return ((estimate - np.exp(-(grid**2) / 2)) ** 2).mean(axis=1) / (2 * np.pi)


def bandit_regret(rng, horizon=500, means: list[float] = (0.5, 0.4, 0.3)) -> float:
    arms = len(means)
    pulls, wins = np.zeros(arms), np.zeros(arms)
    for t in range(horizon):
        arm = t if t < arms else np.argmax(wins / pulls + np.sqrt(2 * np.log(t) / pulls))
        pulls[arm] += 1
        wins[arm] += rng.random() < means[arm]
    return pulls @ (means.max() - means)


@twin_of(bandit_regret, 2000)
def _(rng, count, horizon=500):
    means, starts = np.array([0.5, 0.4, 0.3]), 3 * np.arange(count)
    pulls, wins = np.ones((count, 3)), 1.0 * (rng.random((count, 3)) < means)
    for t in range(3, horizon):
        arm = np.argmax(wins / pulls + np.sqrt(2 * np.log(t) / pulls), axis=1)
        pulls.ravel()[starts + arm] += 1
        wins.ravel()[starts + arm] += rng.random(count) < means[arm]
    return pulls @ (means.max() - means)


def goodness_of_fit(rng, n=100, classes=6) -> bool:
    counts = np.bincount(rng.integers(classes, size=n), minlength=classes)
    expected = n / classes
    return np.sum((counts - expected) ** 2 / expected) > stats.chi2.ppf(0.95, classes - 1)


@twin_of(goodness_of_fit, 500)
def _(rng, count, n=100, classes=6):
    places = rng.integers(classes, size=(count, n)) + classes * np.arange(count)[:, None]
    counts = np.bincount(places.ravel(), minlength=count * classes).reshape(count, classes)
    return ((counts - n / classes) ** 2).sum(axis=1) > special.chdtri(classes - 1, 0.05) * n / classes


def median_of_means(rng, blocks=10, size=20) -> float:
    x = rng.standard_t(3, size=blocks * size)
    return abs(np.median(x.reshape(blocks, size).mean(axis=1)))


@twin_of(median_of_means, 300)
def _(rng, count, blocks=10, size=20):
    return np.abs(np.median(rng.standard_t(3, (count, blocks, size)).mean(axis=2), axis=1))


def propensity_weighting(rng, n=200) -> float:
    x = rng.normal(size=n)
    propensity = 1 / (1 + np.exp(-x))
    treated = rng.random(n) < propensity
    y = x + treated + rng.normal(size=n)
    return np.sum(y[treated] / propensity[treated]) / n - np.sum(y[~treated] / (1 - propensity[~treated])) / n


@twin_of(propensity_weighting, 100)
def _(rng, count, n=200):
    x = rng.standard_normal((count, n))
    propensity = 1 / (1 + np.exp(-x))
    treated = rng.random((count, n)) < propensity
    return ((x + treated + rng.standard_normal((count, n))) / (propensity - ~treated)).mean(axis=1)


def mixture_em(rng, n=100, steps=20) -> float:
    x = np.where(rng.random(n) < 0.3, rng.normal(2.0, 1.0, n), rng.normal(size=n))
    weight, centre = 0.5, 1.0
    for _ in range(steps):
        own = weight * stats.norm.pdf(x, centre)
        share = own / (own + (1 - weight) * stats.norm.pdf(x))
        weight, centre = share.mean(), np.sum(share * x) / share.sum()
    return centre


@twin_of(mixture_em, 200)
def _(rng, count, n=100, steps=20):
    x = rng.standard_normal((count, n)) + 2.0 * (rng.random((count, n)) < 0.3)
    weight, centre, null = np.full((count, 1), 0.5), np.ones((count, 1)), np.exp(-0.5 * x * x)
    for _ in range(steps):
        own = weight * np.exp(-0.5 * (x - centre) ** 2)
        share = own / (own + (1 - weight) * null)
        weight = share.mean(axis=1, keepdims=True)
        centre = (share * x).mean(axis=1, keepdims=True) / weight
    return centre[:, 0]


def boundary_crossing(rng, horizon=1000, alpha=0.05, rho=10.0) -> bool:
    t = np.arange(1, horizon + 1)
    boundary = np.sqrt((t + rho) * np.log((t + rho) / (rho * alpha**2)))
    return np.any(np.abs(np.cumsum(rng.normal(size=horizon))) >= boundary)


@twin_of(boundary_crossing, 50)
def _(rng, count, horizon=1000, alpha=0.05, rho=10.0):
    t = np.arange(1, horizon + 1) + rho
    walks = rng.standard_normal((count, horizon)).cumsum(axis=1)
    return (np.abs(walks, out=walks) >= np.sqrt(t * np.log(t / (rho * alpha**2)))).any(axis=1)


def rank_correlation(rng, n=30, rho=0.5) -> float:
    pairs = rng.multivariate_normal([0, 0], [[1, rho], [rho, 1]], size=n)
    return np.corrcoef(pairs[:, 0].argsort().argsort(), pairs[:, 1].argsort().argsort())[0, 1]


@twin_of(rank_correlation, 1000)
def _(rng, count, n=30, rho=0.5):
    x, noise = rng.standard_normal((2, count, n))
    gaps = x.argsort().argsort() - (rho * x + np.sqrt(1 - rho**2) * noise).argsort().argsort()
    return 1 - 6 * np.einsum("rj,rj->r", gaps, gaps) / (n * (n * n - 1))
