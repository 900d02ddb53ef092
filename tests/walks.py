"""A Gaussian random walk, whose laws are known at every step."""

import numpy as np
from pydantic import Field
from scipy.special import ndtri

import mcverify as mc
from mcverify.kernels.random import draws


class Parameters(mc.Parameters):
    steps: int = 12
    sigma: float = Field(1.0, title=r"$\sigma$")
    drift: float = 0.0
    method: str = "plain"  # a name that only a comparison reserves


class Walk(mc.Simulation):
    grain = 64

    @classmethod
    def lengths(cls, parameters):
        return {"path": parameters.steps, "peak": parameters.steps}

    def fill(self, first, count, out):
        p = self.cell.parameters
        uniforms = np.empty((count, p.steps))
        draws.fill_rows(draws.UNIFORM, self.cell.key, first, 0, 0, p.steps, uniforms.reshape(-1))
        path = np.cumsum(p.drift + p.sigma * ndtri(uniforms.T), axis=0)
        end = path[-1] / np.sqrt(p.steps)
        out[:, :count] = np.vstack([path, np.maximum.accumulate(abs(path)), end, abs(end), end > 1.645])


def walks():
    outcomes = {"path": mc.Outcome(axis="t", label="$S_t$"), "peak": mc.Outcome(axis="t", range=(0, np.inf))}
    outcomes |= {"end": mc.Outcome(), "size": mc.Outcome(range=(0, np.inf)), "rejects": mc.Outcome(range=(0, 1))}
    experiment = mc.Experiment("walks", Parameters, Walk, outcomes, replicates=2000)

    @experiment.claim
    def pointwise(steps, sigma):
        return mc.probability("path", at_most=1.7 * sigma * np.sqrt(np.arange(1, steps + 1)), level=0.95)

    @experiment.claim
    def bounded_peak(steps, sigma):
        return mc.mean("peak", at_most=np.full(steps, 0.8 * sigma * np.sqrt(steps)), label=r"$\mathbb{E}\max_s|S_s|$")

    @experiment.claim
    def below_size():
        return mc.mean("end", at_most="size")

    @experiment.claim
    def tail(sigma):
        return mc.probability("end", at_most=3.0, failure=float(np.exp(-4.5 / sigma**2)))

    @experiment.claim
    def spread(sigma):
        return mc.variance("end", at_most=0.5 * sigma**2)

    return experiment
