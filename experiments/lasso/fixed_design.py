"""Sparse regression on a fixed design: what `lasso` and `lasso_inference` share."""

import functools
import math
import os
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field, PlainValidator, ValidationInfo, model_validator

import mcverify as mc
from mcverify.experiments.common import Correlation, Header, Size, padded, without_trailing_zeros
from mcverify.experiments.noise import Noise
from mcverify.kernels.models import lasso as kernel
from mcverify.kernels.random import draws
from mcverify.kernels.regression.gram import Gram, correlate, new_gram
from mcverify.kernels.regression.lasso import noisy_fits

DESIGNS = ("gaussian", "ar1", "equicorrelated", "orthogonal")
_DEFAULT_RHO = 0.5


def _name_or_table(value: Any, info: ValidationInfo) -> Any:
    if not isinstance(value, str) or os.path.splitext(value)[1]:
        return mc.Table.from_parameter(value, info)
    if value not in DESIGNS:
        raise mc.InputError.unknown("design", value, DESIGNS)
    return value


class Design(NamedTuple):
    """All that X depends on."""

    kind: str | mc.Table
    n: int
    p: int
    rho: float | None
    seed: int


class Parameters(Noise):
    n: Size = Field(200, description="rows")
    p: Size = Field(500, description="columns")
    s: int = Field(3, ge=0, description="the first s coefficients are `signal`")
    signal: float | None = Field(2.0, ge=-1e30, le=1e30, description="their size")
    beta: mc.Vector | None = Field(None, description="the coefficients, padded with zeros, in place of s and signal")
    header: Header = None
    design: Annotated[str | mc.Table, PlainValidator(_name_or_table)] = Field(
        "gaussian", description=f"{', '.join(DESIGNS)}, or a table, which sets n and p"
    )
    rho: Correlation | None = Field(None, description="the correlation of ar1 and equicorrelated; unset, 0.5")
    lam_factor: float | None = Field(2.0, gt=0, le=1e30, description="lam is this times sigma √(2 log(2p / alpha) / n)")
    lam: float | None = Field(None, gt=0, le=1e60, description="the penalty, in place of lam_factor")
    alpha: mc.Level = Field(0.05, description="the failure probability")

    @model_validator(mode="after")
    def _settle(self) -> "Parameters":
        given = set(self.model_fields_set)
        if isinstance(self.design, mc.Table):
            for name, size in zip("np", self.design.values.shape, strict=True):
                if name in given and getattr(self, name) != size:
                    raise ValueError(f"{name} = {getattr(self, name)}, but the design has {size}: leave {name} out")
                setattr(self, name, size)
        if self.design == "orthogonal" and self.p > self.n:
            raise ValueError(f"an orthogonal design needs p ≤ n, but p = {self.p} and n = {self.n}")
        is_correlated = self.design in ("ar1", "equicorrelated")
        self.rho = (_DEFAULT_RHO if self.rho is None else self.rho) if is_correlated else None
        if self.beta is not None:
            self.beta, self.signal = without_trailing_zeros(self.beta, "beta", self.p, "p"), None
            self.s = sum(value != 0 for value in self.beta)
        elif self.signal is None or ("s" in given and self.s > self.p):
            raise ValueError(f"s = {self.s} needs a signal, and at least as many columns; p = {self.p}")
        else:
            self.s = min(self.s, self.p) if self.signal else 0
        if self.lam is not None:
            self.lam_factor = None
        elif self.lam_factor is None:
            raise ValueError("give lam or lam_factor")
        return self

    def noise_bound(self) -> float:
        """‖X'e/n‖∞ is below this with probability 1 − alpha, for sub-Gaussian noise."""
        return self.sigma * math.sqrt(2 * math.log(2 * self.p / self.alpha) / self.n)

    def penalty(self) -> float:
        return self.lam or (self.lam_factor or 0.0) * self.noise_bound()

    def support(self) -> tuple[int, ...]:
        return tuple(range(self.s)) if self.beta is None else tuple(j for j, value in enumerate(self.beta) if value)

    def coefficients(self) -> np.ndarray:
        return padded(self.beta or [self.signal or 0.0] * self.s, self.p)

    def design_for(self, seed: int) -> Design:
        return Design(self.design, self.n, self.p, self.rho, seed)

    def design_bytes(self) -> float:
        """X and its copies in the making, the Gram matrix at its fullest, and one thread's blocks."""
        return 8.0 * (4 * self.n * self.p + self.p**2 + 2 * min(self.n, self.p) ** 2) + 1024.0 * self.p


def _draw_design(design: Design) -> np.ndarray:
    kind, n, p, rho, _ = design
    key = mc.stream_key("design", *design)
    x = draws.draw(draws.NORMAL, key, 0, 0, n * p).reshape(n, p)
    if kind == "orthogonal":
        return np.linalg.qr(x)[0]
    if kind == "equicorrelated" and rho:
        x += math.sqrt(rho / (1 - rho)) * draws.draw(draws.NORMAL, key, 0, 1, n)[:, None]
    if kind == "ar1" and rho:
        for j in range(1, p):
            x[:, j] = rho * x[:, j - 1] + math.sqrt(1 - rho * rho) * x[:, j]
    return x


@functools.lru_cache(maxsize=2)
def gram_of(design: Design) -> Gram:
    """X, with each column that is not zero scaled to norm √n, and its Gram matrix."""
    if isinstance(design.kind, mc.Table):
        largest = np.abs(design.kind.values).max(axis=0)
        x = design.kind.values / np.where(largest > 0, largest, 1.0)  # so that squares cannot overflow
    else:
        x = _draw_design(design)
    norms = np.sqrt(np.einsum("ij,ij->j", x, x) / design.n)
    x /= np.where(norms > 0, norms, 1.0)
    return new_gram(np.ascontiguousarray(x), design.p)


@functools.lru_cache(maxsize=2)
def _columns_of(design: Design) -> noisy_fits.Columns:
    return noisy_fits.columns_of(gram_of(design).design)


def signal_of(x: np.ndarray, beta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """X·beta, and X'X·beta / n."""
    support = np.flatnonzero(beta)
    mean = np.einsum("ij,j->i", x[:, support], beta[support])
    return mean, correlate(x, mean) / len(x)


class FixedDesign(mc.Simulation):
    def __init__(self, cell: mc.Cell) -> None:
        super().__init__(cell)
        p: Parameters = cell.parameters
        self.gram, beta = gram_of(p.design_for(cell.seed)), p.coefficients()
        # With a large lam, the product with X for a whole block is the cost. With a small one, each solve is.
        self.grain = 128 if p.penalty() >= 0.5 * p.noise_bound() else 16
        self.mean, signal = signal_of(self.gram.design, beta)
        self.model = kernel.Model(*p.noise_code(), p.sigma, p.penalty(), beta, np.flatnonzero(beta), signal)

    @functools.cached_property
    def fits(self) -> noisy_fits.Fits:
        model, columns = self.model, _columns_of(self.cell.parameters.design_for(self.cell.seed))
        return noisy_fits.prepare(self.gram, columns, model.signal, model.support, model.sigma, model.lam)

    def data(self, replicate: int) -> dict[str, np.ndarray]:
        noise = np.empty((1, len(self.mean)))
        kernel.draw_noise(self.cell.key, replicate, self.model, noise)
        return self.data_with(self.model.sigma * noise[0])

    def data_with(self, noise: np.ndarray) -> dict[str, np.ndarray]:
        from mcverify.kernels import solve_lasso

        x, y = self.gram.design, self.mean + noise
        return {
            "X": x,
            "y": y,
            "beta": self.model.beta,
            "noise": noise,
            "coef": solve_lasso(x, y, self.model.lam).coef[0],
        }

    @staticmethod
    def memory(parameters: Parameters) -> float:
        return parameters.design_bytes()
