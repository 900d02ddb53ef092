"""Empirical risk minimisation over infinite classes."""

import math
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

import mcverify as mc
from mcverify.experiments.common import NON_NEGATIVE, UNIT, Size, hoeffding_radius
from mcverify.kernels.models import erm_class as kernel

Cut = Annotated[float, Field(ge=0, le=1, description="the label is 1 where the first coordinate is at least this")]
Flip = Annotated[float, Field(ge=0, le=0.5, description="the chance that a label is flipped")]


class Parameters(mc.Parameters):
    rules: Literal["threshold", "interval", "stump", "memoriser"] = Field("threshold", description="the class")
    n: Size = Field(200, description="sample size")
    d: int = Field(1, ge=1, le=10**6, description="dimensions; only stumps look past the first")
    cut: Cut = 0.5
    flip: Flip = 0.1
    alpha: mc.Level = Field(0.05, description="the failure probability")


class InfiniteClass(mc.Simulation):
    """x is uniform on the unit cube and y is a noisy threshold of x_1. ERM and the supremum are exact."""

    row_order = kernel.ROWS
    read_only_for: ClassVar = {"alpha": ()}

    def __init__(self, cell: mc.Cell) -> None:
        super().__init__(cell)
        p = cell.parameters
        self.model = kernel.Model(kernel.RULES.index(p.rules), p.n, p.d, p.cut, p.flip)
        self.grain = max(1, 10**5 // (p.n * p.d))

    def fill(self, first: int, count: int, out: np.ndarray) -> None:
        kernel.simulate(self.cell.key, first, count, self.model, kernel.new_room(self.model.n), out)

    def data(self, replicate: int) -> dict[str, np.ndarray]:
        x, y = kernel.sample(self.cell.key, replicate, self.model, kernel.new_room(self.model.n))
        return {"x": x, "y": y}

    @staticmethod
    def memory(parameters: Parameters) -> float:
        return 48.0 * parameters.n


erm_class = mc.Experiment(
    "erm_class",
    Parameters,
    InfiniteClass,
    {
        "deviation": mc.Outcome("sup |R̂ − R| over the class", UNIT),
        "excess_risk": mc.Outcome("the fitted rule's risk less the best in the class", UNIT),
        "optimism": mc.Outcome("R − R̂ of the fitted rule", (-1.0, 1.0)),
        "winner": mc.Outcome("the fitted threshold, the interval's left end, or the points memorised", NON_NEGATIVE),
        "chosen_deviation": mc.Outcome("|R̂ − R| of the fitted rule", UNIT),
        "decomposition_bound": mc.Outcome("2 · deviation", (0.0, 2.0)),
        "train_error": mc.Outcome("R̂ of the fitted rule", UNIT),
        "risk": mc.Outcome("R of the fitted rule", UNIT),
    },
    replicates=1_000_000,
)


def log_growth(rules: str, points: int, d: int) -> float:
    """The logarithm of the most labellings that the class gives these points."""
    labellings = {"threshold": points + 1, "interval": points * (points + 1) / 2 + 1, "stump": 2 * d * points}
    return math.log(labellings[rules]) if rules in labellings else points * math.log(2)


@erm_class.claim
def vc(rules: str, n: int, d: int, alpha: float) -> mc.Claim:
    """The deviation is at most √(8 log(4Π(2n) / alpha) / n), with Π the growth function, with probability at
    least 1 − alpha."""
    bound = math.sqrt(8 * (log_growth(rules, 2 * n, d) + math.log(4 / alpha)) / n)
    return mc.probability("deviation", at_most=bound, failure=alpha)


@erm_class.claim
def dkw(rules: str, n: int, cut: float, flip: float, alpha: float) -> mc.Claim:
    """For thresholds, the deviation is at most √(log(2 / alpha) / 2n) when every label is 1, and twice that
    otherwise, with probability at least 1 − alpha."""
    bound = hoeffding_radius(n, 1, alpha) * (1 if cut == flip == 0 else 2)
    return mc.probability("deviation", at_most=bound, failure=alpha, assumes={"thresholds": rules == "threshold"})


@erm_class.claim
def decomposition() -> mc.Claim:
    """The excess risk is always at most twice the deviation."""
    return mc.always("excess_risk", at_most="decomposition_bound", tolerance=1e-12)


@erm_class.claim
def fitted_as_fixed(n: int, alpha: float) -> mc.Claim:
    """The rule fitted on this sample obeys the radius for one fixed rule, with probability at least 1 − alpha."""
    return mc.probability("chosen_deviation", at_most=hoeffding_radius(n, 1, alpha), failure=alpha, fallacy=True)
