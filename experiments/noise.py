"""The noise in a regression: its parameters and its moments."""

import math
from typing import Literal

from pydantic import Field, model_validator
from scipy.special import poch

import mcverify as mc
from mcverify.experiments.common import Scale
from mcverify.kernels.random.draws import NOISES

_DEFAULT_DF = 5.0


class Noise(mc.Parameters):
    noise: Literal["gaussian", "rademacher", "laplace", "student"] = Field("gaussian", description="its law")
    sigma: Scale = Field(1.0, description="the noise's SD")
    df: float | None = Field(None, gt=2, description="degrees of freedom of Student's noise; unset, 5")

    @model_validator(mode="after")
    def _df_for_student_only(self) -> "Noise":
        self.df = (self.df or _DEFAULT_DF) if self.noise == "student" else None
        return self

    def noise_code(self) -> tuple[int, float]:
        return NOISES.index(self.noise), self.df or 0.0

    def has_moment(self, order: float) -> bool:
        return self.df is None or order < self.df

    def moment(self, order: float) -> float:
        """E|noise / sigma|^order."""
        normal = 2 ** (order / 2) * math.gamma((order + 1) / 2) / math.sqrt(math.pi)
        if self.df is None:
            return {"gaussian": normal, "laplace": math.gamma(order + 1) / 2 ** (order / 2)}.get(self.noise, 1.0)
        if not self.has_moment(order):
            return math.inf
        half = min(self.df, 1e30) / 2  # beyond that the power could overflow, and the law is normal to the last digit
        return normal * math.pow(half - 1, order / 2) * float(poch(half, -order / 2))
