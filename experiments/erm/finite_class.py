"""Empirical risk minimisation over a finite class."""

import functools
import math
from collections.abc import Callable, Collection
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, model_validator
from scipy.special import log1p

import mcverify as mc
from mcverify.experiments.common import NON_NEGATIVE, UNIT, Header, Size, hoeffding_radius, level_or_failure
from mcverify.experiments.erm.binomial_tails import BinomialTails, tails_beyond
from mcverify.experiments.unions import MOST_EVENTS
from mcverify.kernels.models import erm_finite as kernel
from mcverify.kernels.random import alias, resampling

_ALIAS_ENTRIES = 1 << 24  # past this, tables take longer to build and to read than rejection does

_BOUNDED = "losses in [0, 1]"
_DISTANCES = ("deviation", "first_deviation", "chosen_deviation")


def _draws_of_each_rule(parameters: "Parameters", outcomes: Collection[str]) -> float:
    if parameters.loss != "bernoulli":
        raise mc.InputError('risks can be certified only for independent Bernoulli losses: set loss = "bernoulli"')
    return parameters.n


_SLOPES: dict[str, float | str] = {
    "deviation": 1,
    "first_deviation": 1,
    "excess_risk": 2,
    "decomposition_bound": 2,
    # With eta above 0 the choice of rule reads the risks, and jumps.
    "winner": "inf if eta else 0",
    "optimism": "inf if eta else 1",
    "chosen_deviation": "inf if eta else 1",
    "kl_divergence": math.inf,
    "bernstein_ratio": math.inf,
    "empirical_bernstein_ratio": "3 * (n - 1) / (7 * log(4 * M / alpha))",  # one over the least radius
    "rademacher_bound": 0,
}
Risks = Annotated[float | mc.Vector | None, mc.BernoulliRate(_draws_of_each_rule, size="M", slope=_SLOPES)]


class Parameters(mc.Parameters):
    n: Size = Field(200, description="sample size")
    M: Size = Field(8, description="rules; a list of risks or a table sets it")
    risks: Risks = Field((0.5,), description="the true risks: one number for all, or a list")
    loss: Literal["bernoulli", "chi2"] | None = Field("bernoulli", description="chi2 is risk × χ²₁, unbounded")
    header: Header = None
    losses: mc.Table | None = Field(
        None, description="a table: a row for each member of a population, a column for each rule"
    )
    eta: float = Field(0.0, ge=0, description="the algorithm returns the riskiest rule within eta of the least")
    alpha: mc.Level = Field(0.05, description="the failure probability")

    @model_validator(mode="after")
    def _one_source_of_losses(self) -> "Parameters":
        given = {name for name in self.model_fields_set if getattr(self, name) is not None}
        if self.losses is not None:
            if clash := given & {"risks", "loss"}:
                raise ValueError(f"a table of losses leaves no room for {clash.pop()}: give one or the other")
            self.risks = self.loss = None
            rules, source = self.losses.values.shape[1], "the table"
        elif self.risks is None or self.loss is None:
            raise ValueError("risks and loss need values, unless there is a table of losses")
        else:
            risks = self.risks if isinstance(self.risks, tuple) else (self.risks,)
            if min(risks) < 0 or max(risks) > (1 if self.loss == "bernoulli" else 1e30):
                raise ValueError("risks must lie in [0, 1] for a Bernoulli loss, and in [0, 1e30] for chi2")
            is_list = isinstance(self.risks, tuple) and "risks" in given and (len(risks) > 1 or "M" not in given)
            rules, source = len(risks) if is_list else self.M, "risks"
            self.risks = risks[:1] if min(risks) == max(risks) else risks
        if "M" in given and rules != self.M:
            raise ValueError(f"M = {self.M}, but {source} has {rules} rules: leave M out")
        self.M = rules
        return self

    def is_bounded(self) -> bool:
        if self.losses is None:
            return self.loss == "bernoulli"
        return _population(self.losses).is_bounded


class _Population:
    def __init__(self, values: np.ndarray) -> None:
        by_rule = np.ascontiguousarray(values.T)  # NumPy sums pairwise only along the last axis
        self.risks, self.variances = by_rule.mean(axis=1), by_rule.var(axis=1)
        self.low, self.high = float(values.min()), float(values.max())
        self.is_bounded = self.low >= 0 and self.high <= 1
        self.is_binary = self.is_bounded and bool(((values == 0) | (values == 1)).all())
        self.losses = values.astype(np.uint8) if self.is_binary else values  # an eighth of the memory traffic
        self.panels = functools.cache(self._panels)

    @functools.cached_property
    def with_squares(self) -> np.ndarray:
        return np.hstack([self.losses, self.losses**2])

    def _panels(self, has_squares: bool) -> np.ndarray:
        return resampling.in_panels(self.with_squares if has_squares else self.losses)


@functools.lru_cache(maxsize=4)
def _population(table: mc.Table) -> _Population:
    return _Population(table.values)


class FiniteClass(mc.Simulation):
    """M fixed rules are scored on n draws, and the one with the least empirical risk is chosen."""

    row_order = kernel.ROWS
    read_only_for: ClassVar = {"alpha": ("bernstein_ratio", "empirical_bernstein_ratio", "rademacher_bound")}

    def __init__(self, cell: mc.Cell) -> None:
        super().__init__(cell)
        p = cell.parameters
        laws, tables, lowest = np.zeros(0, np.int64), np.zeros((0, 2), np.uint64), np.zeros(0)
        self.losses: np.ndarray = np.zeros((0, 0))
        tie = 0.0
        if p.losses is not None:
            population = _population(p.losses)
            source, risks, variances, self.losses = (
                kernel.SAMPLED,
                population.risks,
                population.variances,
                population.losses,
            )
            if self.wanted & kernel.NEEDS_SQUARES and not population.is_binary:
                self.losses = population.with_squares
            self.sampler = resampling.sampler_for(p.n, len(self.losses))
            self.panels = population.panels(self.losses is not population.losses) if p.n <= len(self.losses) else None
            tie = 0.0 if population.is_binary else 1e-13 * p.n * max(-population.low, population.high)
        else:
            risks = np.array(p.risks) if len(p.risks) > 1 else np.full(p.M, p.risks[0])
            source, variances = kernel.CHI_SQUARE, 2 * risks**2
            if p.loss == "bernoulli":
                source, variances = kernel.BINOMIAL, risks * (1 - risks)
                distinct = np.array(sorted(set(p.risks)))
                if distinct.size * (size := alias.table_size(p.n, distinct)) <= _ALIAS_ENTRIES:
                    source, laws = kernel.ALIAS, np.searchsorted(distinct, risks)
                    tables, lowest = alias.binomial_tables(p.n, distinct, size)
        self.model = kernel.Model(
            source=source,
            n=p.n,
            eta=p.eta,
            alpha=p.alpha,
            tie=tie,
            best_risk=float(risks.min()),
            risks=risks,
            centres=_centres(p.n, risks),
            variances=variances,
            laws=laws,
            tables=tables,
            lowest=lowest,
            squares_offset=self.losses.shape[1] - risks.size,
        )
        self.grain = 1024 if p.M < 250_000 else 128
        if source == kernel.SAMPLED:
            self.grain = resampling.batch_size(p.n, self.losses)

    def fill(self, first: int, count: int, out: np.ndarray) -> None:
        key, model = self.cell.key, self.model
        if model.source != kernel.SAMPLED:
            return kernel.simulate(key, first, count, model, self.wanted, self.losses, out, 0)
        for at in range(0, count, self.grain):
            size = min(self.grain, count - at)
            totals = resampling.sample_totals(key, first + at, size, self.sampler, self.losses, self.panels)
            kernel.simulate(key, first + at, size, model, self.wanted, totals, out, at)

    def on_gpu(self) -> Callable[[int, int, Any], None]:
        from mcverify.kernels.cuda.erm_finite import launcher

        return launcher(self.cell.key, self.model, self.wanted, self.losses)

    def data(self, replicate: int) -> dict[str, np.ndarray]:
        n, risks = self.model.n, self.model.risks
        if self.model.source != kernel.SAMPLED:
            return {
                "risks": risks,
                "empirical_risks": kernel.independent_totals(self.cell.key, replicate, self.model) / n,
            }
        members = resampling.members(self.cell.key, replicate, self.sampler)
        losses = self.losses[members, : risks.size].astype(float)
        return {"risks": risks, "empirical_risks": losses.mean(axis=0), "members": members, "losses": losses}

    @staticmethod
    def union_claims(parameters: Parameters) -> dict[str, str]:
        has_union = parameters.loss == "bernoulli" and parameters.M <= MOST_EVENTS
        return {"single_rule": "first_deviation", "uniform_deviation": "deviation"} if has_union else {}

    def union(self, outcome: str) -> BinomialTails:
        model = self.model
        return BinomialTails(model.n, model.risks, model.centres, model.risks.size if outcome == "deviation" else 1)

    @staticmethod
    def memory(parameters: Parameters) -> float:
        return 64.0 * parameters.M + (0 if parameters.losses is None else 6 * parameters.losses.values.nbytes)

    @staticmethod
    def ranges(parameters: Parameters) -> dict[str, tuple[float, float]]:
        ranges = {"winner": (0.0, parameters.M - 1.0)}
        if parameters.loss == "chi2":
            risks = np.array(parameters.risks)
            spread = {"excess_risk": (0.0, max(1.0, float(np.ptp(risks))))}
            return ranges | spread | dict.fromkeys(_DISTANCES, NON_NEGATIVE) | {"optimism": (-math.inf, math.inf)}
        if parameters.losses is not None and not parameters.is_bounded():
            population = _population(parameters.losses)
            width = max(1.0, population.high - population.low)
            return ranges | dict.fromkeys((*_DISTANCES, "excess_risk"), (0.0, width)) | {"optimism": (-width, width)}
        return ranges


def _centres(n: int, risks: np.ndarray) -> np.ndarray:
    centres, whole = n * risks, np.rint(n * risks)
    return np.where(np.abs(centres - whole) <= 1e-15 * np.abs(centres), whole, centres)


erm_finite = mc.Experiment(
    "erm_finite",
    Parameters,
    FiniteClass,
    {
        "deviation": mc.Outcome("max |R̂ − R| over the rules", UNIT),
        "excess_risk": mc.Outcome("the chosen rule's risk less the best rule's", UNIT),
        "optimism": mc.Outcome("R − R̂ of the chosen rule", (-1.0, 1.0)),
        "winner": mc.Outcome("the chosen rule, counted from 0"),
        "first_deviation": mc.Outcome("|R̂ − R| of the first rule", UNIT),
        "chosen_deviation": mc.Outcome("|R̂ − R| of the chosen rule", UNIT),
        "decomposition_bound": mc.Outcome("2 · deviation + eta", NON_NEGATIVE),
        "kl_divergence": mc.Outcome("the largest kl(R̂ ‖ R)", NON_NEGATIVE),
        "bernstein_ratio": mc.Outcome("the largest |R̂ − R| over its Bernstein radius", NON_NEGATIVE),
        "empirical_bernstein_ratio": mc.Outcome("the same with the sample variance", NON_NEGATIVE),
        "rademacher_bound": mc.Outcome("this sample's Rademacher bound on the deviation", NON_NEGATIVE),
    },
    replicates=5_000_000,
)


@erm_finite.constant("epsilon")
def _epsilon(n: int, M: int, alpha: float) -> float:
    return hoeffding_radius(n, M, alpha)


@functools.lru_cache(maxsize=16)
def _chances_outside(n: int, risks: tuple[float, ...], radius: float) -> np.ndarray:
    """P(|B − n·risk| > n·radius) for B binomial, counting ties as the verdicts do."""
    p = np.array(risks)
    tails = tails_beyond(n, p, _centres(n, p), radius * (1 + 1e-12))
    return np.asarray(np.minimum(tails.below + tails.above, 1.0))


def _exact(outcome: str, parameters: Parameters, epsilon: float, rules: int) -> mc.Claim:
    risks, log_level = parameters.risks, math.nan
    if parameters.loss == "bernoulli" and isinstance(risks, tuple):
        outside = _chances_outside(parameters.n, risks, epsilon)[:rules]
        log_level = float(log1p(-outside).sum()) * (rules // outside.size)  # one risk may stand for every rule
    assumes = {"independent Bernoulli losses": parameters.loss == "bernoulli"}
    chance = level_or_failure(math.exp(log_level), abs(math.expm1(log_level)))
    return mc.probability(outcome, at_most=epsilon, exact=True, assumes=assumes, **chance)


@erm_finite.claim
def single_rule(parameters: Parameters, epsilon: float, M: int, alpha: float) -> mc.Claim:
    """Hoeffding's step alone: the first rule's |R̂ − R| ≤ epsilon with probability at least 1 − alpha / M."""
    assumes = {_BOUNDED: parameters.is_bounded()}
    return mc.probability("first_deviation", at_most=epsilon, failure=alpha / M, assumes=assumes)


@erm_finite.claim
def uniform_deviation(parameters: Parameters, epsilon: float, alpha: float) -> mc.Claim:
    """Every rule's |R̂ − R| ≤ epsilon = √(log(2M / alpha) / 2n), with probability at least 1 − alpha."""
    assumes = {_BOUNDED: parameters.is_bounded()}
    return mc.probability("deviation", at_most=epsilon, failure=alpha, follows="single_rule", assumes=assumes)


@erm_finite.claim
def decomposition(parameters: Parameters) -> mc.Claim:
    """The excess risk is always at most twice the deviation, plus eta."""
    size = FiniteClass.ranges(parameters).get("excess_risk", UNIT)[1]
    if parameters.losses is not None:  # rounding grows with the losses' size, however close together they are
        population = _population(parameters.losses)
        size = max(size, -population.low, population.high)
    return mc.always("excess_risk", at_most="decomposition_bound", tolerance=1e-12 * size)


@erm_finite.claim
def excess_risk(parameters: Parameters, epsilon: float, eta: float, alpha: float) -> mc.Claim:
    """The excess risk is at most 2 · epsilon + eta with probability at least 1 − alpha."""
    assumes = {_BOUNDED: parameters.is_bounded()}
    bound = 2 * epsilon + eta
    return mc.probability("excess_risk", at_most=bound, failure=alpha, follows="uniform_deviation", assumes=assumes)


@erm_finite.claim
def single_rule_exact(parameters: Parameters, epsilon: float) -> mc.Claim:
    """The first rule is within epsilon with exactly the binomial probability."""
    return _exact("first_deviation", parameters, epsilon, 1)


@erm_finite.claim
def deviation_exact(parameters: Parameters, epsilon: float, M: int) -> mc.Claim:
    """The deviation is within epsilon with exactly the product of the rules' binomial probabilities."""
    return _exact("deviation", parameters, epsilon, M)


@erm_finite.claim
def selected_as_fixed(parameters: Parameters, n: int, alpha: float) -> mc.Claim:
    """The chosen rule obeys the one-rule radius √(log(2 / alpha) / 2n), with probability at least 1 − alpha."""
    radius, assumes = hoeffding_radius(n, 1, alpha), {_BOUNDED: parameters.is_bounded()}
    return mc.probability("chosen_deviation", at_most=radius, failure=alpha, fallacy=True, assumes=assumes)


@erm_finite.claim
def kl(parameters: Parameters, n: int, M: int, alpha: float) -> mc.Claim:
    """Every rule has kl(R̂ ‖ R) ≤ log(2M / alpha) / n, with probability at least 1 − alpha."""
    bound, assumes = math.log(2 * M / alpha) / n, {_BOUNDED: parameters.is_bounded()}
    return mc.probability("kl_divergence", at_most=bound, failure=alpha, assumes=assumes)


@erm_finite.claim
def bernstein(parameters: Parameters, alpha: float) -> mc.Claim:
    """Every rule has |R̂ − R| ≤ √(2VL / n) + L / 3n, with V its variance and L = log(2M / alpha), with
    probability at least 1 − alpha."""
    return mc.probability("bernstein_ratio", at_most=1.0, failure=alpha, assumes={_BOUNDED: parameters.is_bounded()})


@erm_finite.claim
def empirical_bernstein(parameters: Parameters, n: int, alpha: float) -> mc.Claim:
    """Every rule has |R̂ − R| ≤ √(2V̂L / n) + 7L / 3(n − 1), with V̂ its sample variance and
    L = log(4M / alpha), with probability at least 1 − alpha."""
    least_radius = 7 * math.log(4 * parameters.M / alpha) / (3 * (n - 1)) if n > 1 else math.inf
    return mc.probability(
        "empirical_bernstein_ratio",
        at_most=1.0,
        failure=alpha,
        assumes={_BOUNDED: parameters.is_bounded()},
        vacuous="every radius is at least 1" if least_radius >= 1 else "",
    )


@erm_finite.claim
def rademacher(parameters: Parameters, n: int, alpha: float) -> mc.Claim:
    """The deviation is at most 2r√(2 log M) / n + 3√(log(4 / alpha) / 2n), with r the largest norm of a rule's
    losses (Massart's bound on the empirical Rademacher complexity), with probability at least 1 − alpha."""
    return mc.probability(
        "deviation",
        at_most="rademacher_bound",
        failure=alpha,
        assumes={_BOUNDED: parameters.is_bounded()},
        vacuous="the bound is at least 1" if 3 * hoeffding_radius(n, 2, alpha) >= 1 else "",
    )
