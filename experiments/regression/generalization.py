"""Test error against training error, for least squares."""

import math

import numpy as np
from pydantic import Field, model_validator
from scipy.special import stdtr

import mcverify as mc
from mcverify.experiments.common import NON_NEGATIVE, UNIT, Scale
from mcverify.experiments.regression.random_design import RECONSTRUCTION, Validation, add_constants, named, vc_factor
from mcverify.kernels.models import generalization as kernel
from mcverify.kernels.regression import training

_PILOT_FLOPS = 2e10
_PILOT_ERRORS = 5.0  # standard errors on each side of a pilot's estimate


class Parameters(Validation):
    nu: float = Field(1.5, gt=1, le=2, description="the moment of the loss that the heavy-tail bounds use")
    clip: Scale | None = Field(None, description="B, where the bounded claims clip the loss; unset, 9 sigma²")
    slack: float = Field(0.0, description="the ς of cv_bernstein")
    distance: Scale = Field(0.1, description="d: how far the fixed rival of truth_is_best is from beta")

    @model_validator(mode="after")
    def _can_be_fitted(self) -> "Parameters":
        self.require_least_squares(self.fewest_training_rows())
        return self

    def loss_limit(self) -> float:
        return self.clip or 9 * self.sigma**2

    def training_sizes(self) -> np.ndarray:
        return self.n - np.diff(self.n * np.arange(self.folds + 1) // self.folds) if self.folds else np.array([self.n])

    def model(self) -> kernel.Model:
        n_s, miss, nu, clip = self.sizes()[1], 1 - self.confidence, self.nu, self.loss_limit()
        tau = self.moment(2 * nu) ** (1 / nu)
        return kernel.Model(
            self.population(), self.n, self.n_test, self.folds or 1, clip, self.distance, self.factor(),
            light=self.light_tail_term(),
            light_repaired=math.sqrt(self.loss_variance() / (n_s * miss)),
            heavy=(2 / miss) ** (1 / nu) * tau / n_s ** (1 - 1 / nu),
            bounded=clip / n_s * math.log(math.sqrt(2 / miss)),
            bounded_repaired=clip * math.sqrt(math.log(1 / miss) / (2 * n_s)),
        )  # fmt: skip


class Generalization(mc.Simulation):
    __doc__ = (
        "Least squares on n_t rows, tested on n_s or averaged over folds: a paper's bounds, in our reconstruction."
        + RECONSTRUCTION
    )

    row_order = kernel.ROWS

    def __init__(self, cell: mc.Cell) -> None:
        super().__init__(cell)
        self.model = cell.parameters.model()

    def fill(self, first: int, count: int, out: np.ndarray) -> None:
        p = self.cell.parameters
        samples, tests = p.room(training.batch_size(p.n + p.n_test, p.p))
        kernel.simulate(self.cell.key, first, count, self.model, self.wanted, samples, tests, out)

    def data(self, replicate: int) -> dict[str, np.ndarray]:
        sample, test = self.cell.parameters.room()
        kernel.draw(self.cell.key, replicate, 1, training.TRAIN, self.model, sample, test)
        scores = kernel.fold_scores(self.model, sample, test)
        errors = {"train_errors": scores[kernel.TRAIN], "test_errors": scores[kernel.TEST]}
        return (
            named(sample)
            | (named(test, "_test") if self.model.folds == 1 else {})
            | {"beta": self.model.population.beta}
            | errors
        )

    @staticmethod
    def memory(parameters: Parameters) -> float:
        return 16.0 * (parameters.n + parameters.n_test + 2 * parameters.p) * (parameters.p + 2)

    @staticmethod
    def ranges(parameters: Parameters) -> dict[str, tuple[float, float]]:
        return {"clipped_test_error": (0.0, parameters.loss_limit())}


generalization = mc.Experiment(
    "generalization",
    Parameters,
    Generalization,
    {
        "train_error": mc.Outcome("the mean squared error on the training rows", NON_NEGATIVE),
        "test_error": mc.Outcome("the same on the test rows", NON_NEGATIVE),
        "risk": mc.Outcome("the same on a new row, exactly", NON_NEGATIVE),
        "l2_error": mc.Outcome("‖b − beta‖₂", NON_NEGATIVE),
        "squared_l2_error": mc.Outcome("‖b − beta‖₂²", NON_NEGATIVE),
        "gr2": mc.Outcome("training R² × test R² †"),
        "truth_wins": mc.Outcome("whether beta beats its fixed rival on the first test rows", UNIT),
        "clipped_test_error": mc.Outcome("the test error with each loss clipped at B"),
        "clipped_gap": mc.Outcome("test − c · train on the clipped loss"),
        "vc_limit": mc.Outcome("c · train", NON_NEGATIVE),
        "light_limit": mc.Outcome("c · train + the light-tail ς", NON_NEGATIVE),
        "light_repaired_limit": mc.Outcome("c · train + Chebyshev's ς", NON_NEGATIVE),
        "heavy_limit": mc.Outcome("c · train + the heavy-tail ς", NON_NEGATIVE),
        "bounded_limit": mc.Outcome("c · clipped train + the bounded ς", NON_NEGATIVE),
        "bounded_repaired_limit": mc.Outcome("c · clipped train + Hoeffding's ς", NON_NEGATIVE),
        "has_gaps": mc.Outcome("whether T_q = test_q − c · train_q is defined: there are folds, and c", UNIT),
        "variance_of_mean": mc.Outcome(
            "unbiased for var(mean T_q), with a second sample", NON_NEGATIVE, given="has_gaps"
        ),
        "variance_if_independent": mc.Outcome("unbiased for var(T_q) / K", NON_NEGATIVE, given="has_gaps"),
    },
    replicates=200_000,
)
add_constants(generalization)


@generalization.constant("clip")
def _clip(parameters: Parameters) -> float:
    return parameters.loss_limit()


def _corollary_objective(parameters: Parameters, folds: int) -> float:
    n_s, sigma = parameters.n / folds, parameters.sigma
    factor = vc_factor(parameters.n - n_s, parameters.dimension())
    return sigma**2 * factor + 2 * sigma**4 / (math.sqrt(1 - parameters.confidence) * n_s)


@generalization.constant("best_folds", costly=True)
def _best_folds(parameters: Parameters) -> int | None:
    """Corollary 1's K. It depends on the units of y, so it is no advice."""
    least, best = math.inf, None
    if not parameters.folds or math.isinf(vc_factor(parameters.n, parameters.dimension())):
        return None
    for folds in range(2, parameters.n + 1):
        objective = _corollary_objective(parameters, folds)
        if objective > least:
            break
        least, best = objective, folds if objective < math.inf else None
    return best


@generalization.constant("gap_mean_lower", "gap_mean_upper", "gap_variance_lower", "gap_variance_upper", costly=True)
def _gap_moments(parameters: Parameters, seed: int) -> tuple[float | None, ...]:
    """E T_q and var T_q have no closed form: estimate them on streams of their own."""
    p = parameters
    if not p.folds or p.vacuity():
        return (None,) * 4
    count = int(np.clip(_PILOT_FLOPS / (p.n * (p.p + 10) * (p.p + 4 * p.folds + 40) + p.folds * p.p**3), 200, 20_000))
    key = mc.stream_key(seed, "pilot", p.n, p.p, p.folds, p.rho, p.sigma, p.noise, p.df)
    gaps, ends = kernel.clipped_gaps(key, count, p.model(), *p.room()), []
    for terms in (gaps.mean(axis=1), np.square(gaps - gaps.mean()).mean(axis=1)):
        radius = _PILOT_ERRORS * terms.std(ddof=1) / math.sqrt(count)
        ends += [terms.mean() - radius, terms.mean() + radius]
    return tuple(ends)


def _bound(
    p: Parameters, outcome: str, limit: str, level: float, assumes: dict[str, bool], follows: str | None = "vc_bound"
) -> mc.Claim:
    return mc.probability(outcome, at_most=limit, level=level, assumes=assumes, vacuous=p.vacuity(), follows=follows)


def _one_split(p: Parameters) -> dict[str, bool]:
    return {"one split, not folds": not p.folds}


def _folds(p: Parameters) -> dict[str, bool]:
    return {"folds": bool(p.folds)}


def _heavy_moment(p: Parameters) -> dict[str, bool]:
    return {f"a loss with a moment of order nu = {p.nu:g}": p.has_moment(2 * p.nu)}


def _gaussian(p: Parameters) -> dict[str, bool]:
    return {"Gaussian noise": p.noise == "gaussian"}


@generalization.claim
def vc_bound(parameters: Parameters, n: int) -> mc.Claim:
    """Lemma 1: risk ≤ c · train with probability at least 1 − 1/n_t."""
    return _bound(parameters, "risk", "vc_limit", 1 - 1 / n, _one_split(parameters), follows=None)


@generalization.claim
def light_tail(parameters: Parameters) -> mc.Claim:
    """Theorem 1 and Lemma 2: test ≤ c · train + var(loss) / (n_s √(1 − ϖ)) with probability at least ϖ(1 − 1/n_t)."""
    assumes = _one_split(parameters) | parameters.fourth_moment()
    return _bound(parameters, "test_error", "light_limit", parameters.level(), assumes)


@generalization.claim
def light_tail_repaired(parameters: Parameters) -> mc.Claim:
    """The same with Chebyshev's term, √(var(loss) / (n_s (1 − ϖ)))."""
    assumes = _one_split(parameters) | parameters.fourth_moment()
    return _bound(parameters, "test_error", "light_repaired_limit", parameters.level(), assumes)


@generalization.claim
def heavy_tail(parameters: Parameters) -> mc.Claim:
    """Theorem 1: the same with 2^(1/ν) τ · risk / ((1 − ϖ)^(1/ν) n_s^(1 − 1/ν)), where
    τ = (E loss^ν)^(1/ν) / E loss."""
    assumes = _one_split(parameters) | _heavy_moment(parameters)
    return _bound(parameters, "test_error", "heavy_limit", parameters.level(), assumes)


@generalization.claim
def bounded(parameters: Parameters) -> mc.Claim:
    """Theorem 1: the same for a loss clipped at B, with (B / n_s) ln √(2 / (1 − ϖ)) †."""
    return _bound(parameters, "clipped_test_error", "bounded_limit", parameters.level(), _one_split(parameters))


@generalization.claim
def bounded_repaired(parameters: Parameters) -> mc.Claim:
    """The same with Hoeffding's term, B √(ln(1 / (1 − ϖ)) / 2n_s)."""
    return _bound(
        parameters, "clipped_test_error", "bounded_repaired_limit", parameters.level(), _one_split(parameters)
    )


@generalization.claim
def cv_light_tail(parameters: Parameters) -> mc.Claim:
    """Lemma 2: light_tail holds for fold averages with probability at least ϖ(1 − 1/K)."""
    assumes = _folds(parameters) | parameters.fourth_moment()
    return _bound(parameters, "test_error", "light_limit", parameters.level(), assumes, follows=None)


@generalization.claim
def independent_folds(parameters: Parameters) -> mc.Claim:
    """The step in Theorem 2's proof: var(mean T_q) = var(T_q) / K, where T_q = test_q − c · train_q."""
    return mc.mean(
        "variance_of_mean",
        equals="variance_if_independent",
        finite_variance=parameters.has_moment(8) and parameters.fewest_training_rows() > parameters.p + 7,
        fallacy=True,
        assumes=_folds(parameters) | parameters.fourth_moment(),
        vacuous=parameters.vacuity(),
    )


@generalization.claim
def cv_bernstein(
    parameters: Parameters,
    gap_mean_lower: float,
    gap_mean_upper: float,
    gap_variance_lower: float,
    gap_variance_upper: float,
) -> mc.Claim:
    """Theorem 2: on the clipped loss, mean T_q ≤ ς with probability at least
    1 − 2 exp(−t² / 2 / (var T / K + Bt / 3K)), where t = ς − E T."""
    p = parameters

    def level(t: float, variance: float) -> float:
        spread = (max(variance, 0.0) + p.loss_limit() * t / 3) / (p.folds or 1)
        return 1 - 2 * math.exp(-t * t / 2 / spread) if t > 0 else -1.0

    levels, vacuous = (math.nan, math.nan), p.vacuity()
    if p.folds and not vacuous:
        levels = (
            level(p.slack - gap_mean_upper, gap_variance_upper),
            level(p.slack - gap_mean_lower, gap_variance_lower),
        )
        vacuous = "t = ς − E T is not above 0" if p.slack <= gap_mean_lower else ""
    return mc.probability(
        "clipped_gap",
        at_most=p.slack,
        level=levels,
        follows="independent_folds",
        assumes=_folds(p),
        vacuous=vacuous,
        estimated=True,
    )


@generalization.claim
def cv_heavy_tail(parameters: Parameters, confidence: float, folds: int | None) -> mc.Claim:
    """Theorem 2: heavy_tail holds for fold averages with probability at least ϖ − K/n_t."""
    level = max(0.0, confidence - (folds or 1) / parameters.sizes()[0])
    return _bound(parameters, "test_error", "heavy_limit", level, _folds(parameters) | _heavy_moment(parameters), None)


@generalization.claim
def cv_expected_bound(parameters: Parameters, folds: int | None, best_folds: int | None) -> mc.Claim:
    """Corollary 1: the mean test error is at most σ²c + 2σ⁴ / (√(1 − ϖ) · n/K), which its best K minimises."""
    return mc.mean(
        "test_error",
        at_most=_corollary_objective(parameters, folds) if folds else math.nan,
        finite_variance=parameters.fewest_training_rows() > parameters.p + 3,
        assumes=_folds(parameters) | _gaussian(parameters),
        vacuous=parameters.vacuity(),
    )


@generalization.claim
def train_mean(parameters: Parameters, p: int, sigma: float) -> mc.Claim:
    """E train = σ²(n_t − p) / n_t."""
    expected = sigma**2 * float(np.mean(1 - p / parameters.training_sizes()))
    return mc.mean("train_error", equals=expected, assumes=_gaussian(parameters))


def _inverse_wishart_mean(parameters: Parameters, outcome: str, offset: float, weight: float) -> mc.Claim:
    """A mean of the form σ²(offset + weight / (n_t − p − 1))."""
    freedom = parameters.training_sizes() - parameters.p - 1
    expected = parameters.sigma**2 * (offset + weight * float(np.mean(1 / freedom))) if freedom.min() > 0 else math.inf
    return mc.mean(outcome, equals=expected, finite_variance=freedom.min() > 2, assumes=_gaussian(parameters))


@generalization.claim
def test_mean(parameters: Parameters, p: int) -> mc.Claim:
    """E test = σ²(n_t − 1) / (n_t − p − 1)."""
    return _inverse_wishart_mean(parameters, "test_error", 1.0, p)


@generalization.claim
def l2_mean(parameters: Parameters) -> mc.Claim:
    """E‖b − beta‖² = σ² tr(Σ⁻¹) / (n_t − p − 1)."""
    return _inverse_wishart_mean(parameters, "squared_l2_error", 0.0, parameters.precision_trace())


@generalization.claim
def truth_is_best(parameters: Parameters, distance: float, sigma: float) -> mc.Claim:
    """Proposition 1: beta has a lower test error than a fixed b at distance d, with probability exactly
    P(t(n_s) > −d√n_s / 2σ), which tends to 1."""
    n_s = math.floor(parameters.sizes()[1])
    failure = float(stdtr(n_s, -distance * math.sqrt(n_s) / (2 * sigma)))
    return mc.probability("truth_wins", failure=failure, exact=True, assumes=_gaussian(parameters))
