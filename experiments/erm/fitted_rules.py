"""Why M rules fitted on the evaluation sample are not a class of M rules."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

import mcverify as mc
from mcverify.experiments.common import UNIT, Size, hoeffding_radius
from mcverify.experiments.erm.infinite_class import Cut, Flip
from mcverify.kernels.models import erm_class
from mcverify.kernels.models import erm_fitted as kernel


class Parameters(mc.Parameters):
    fitted_on: Literal["evaluation", "independent"] = Field("evaluation", description="the sample that fits the rules")
    n: Size = Field(200, description="the size of each sample")
    M: int = Field(100, ge=1, le=10**5, description="rules: histograms with 1 to M bins")
    cut: Cut = 0.5
    flip: Flip = 0.3
    alpha: mc.Level = Field(0.05, description="the failure probability")


class FittedRules(mc.Simulation):
    """M histogram classifiers of a noisy threshold are fitted on one sample, and scored on it or on another."""

    row_order = kernel.ROWS
    read_only_for: ClassVar = {"alpha": ()}

    def __init__(self, cell: mc.Cell) -> None:
        super().__init__(cell)
        p = cell.parameters
        self.model = erm_class.Model(erm_class.THRESHOLD, p.n, 1, p.cut, p.flip)
        self.training_key = cell.key if p.fitted_on == "evaluation" else mc.stream_key(int(cell.key), "training")

    def fill(self, first: int, count: int, out: np.ndarray) -> None:
        rules, rooms = self.cell.parameters.M, (erm_class.new_room(self.model.n), erm_class.new_room(self.model.n))
        kernel.simulate(self.cell.key, self.training_key, first, count, self.model, rules, rooms, out)

    def data(self, replicate: int) -> dict[str, np.ndarray]:
        room = erm_class.new_room(self.model.n)
        x, y = erm_class.sample(self.cell.key, replicate, self.model, room)
        x_train, y_train = erm_class.sample(self.training_key, replicate, self.model, room)
        return {"x": x[:, 0], "y": y, "x_train": x_train[:, 0], "y_train": y_train}

    @staticmethod
    def memory(parameters: Parameters) -> float:
        return 96.0 * parameters.n


erm_fitted = mc.Experiment(
    "erm_fitted",
    Parameters,
    FittedRules,
    {
        "deviation": mc.Outcome("max |R̂ − R| over the M rules", UNIT),
        "excess_risk": mc.Outcome("the chosen rule's risk less the best of the M", UNIT),
        "optimism": mc.Outcome("R − R̂ of the chosen rule", (-1.0, 1.0)),
        "winner": mc.Outcome("the chosen rule, counted from 0"),
    },
    replicates=50_000,
)


@erm_fitted.claim
def uniform_deviation(fitted_on: str, n: int, M: int, alpha: float) -> mc.Claim:
    """M rules fitted elsewhere all have |R̂ − R| ≤ √(log(2M / alpha) / 2n), with probability at least 1 − alpha."""
    assumes = {"rules that are fixed before the evaluation sample is seen": fitted_on == "independent"}
    return mc.probability("deviation", at_most=hoeffding_radius(n, M, alpha), failure=alpha, assumes=assumes)


@erm_fitted.claim
def fitted_as_fixed(n: int, M: int, alpha: float) -> mc.Claim:
    """The same bound holds wherever the M rules were fitted."""
    return mc.probability("deviation", at_most=hoeffding_radius(n, M, alpha), failure=alpha, fallacy=True)
