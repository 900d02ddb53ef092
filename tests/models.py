"""Experiments whose truth is known. They run on the block interface, which is quick to set up."""

import time

import numpy as np

import mcverify as mc
from mcverify.kernels.random import draws


class Parameters(mc.Parameters):
    tag: int = 0
    failing: float = 0.0
    pause: float = 0.0


class Uniforms(mc.Simulation):
    """A uniform number and some functions of it."""

    grain = 64

    def fill(self, first, count, out):
        pairs = np.empty((count, 2))
        draws.fill_rows(draws.UNIFORM, self.cell.key, first, 0, 0, 2, pairs.reshape(-1))
        u, v = pairs.T
        u = np.where(v < self.cell.parameters.failing, np.nan, u)
        out[:, :count] = u, u, u < 0.25, u**2, u**-0.8, 0 * u, v
        time.sleep(self.cell.parameters.pause * count)


def uniforms():
    outcomes = {"u": mc.Outcome(range=(0, 1)), "free": mc.Outcome(), "low": mc.Outcome(range=(0, 1))}
    outcomes |= {
        "square": mc.Outcome(range=(0, 1)),
        "heavy": mc.Outcome(),
        "zero": mc.Outcome(),
        "v": mc.Outcome(costly=True),
    }
    return mc.Experiment("uniforms", Parameters, Uniforms, outcomes, replicates=1000)


def claiming(claim):
    experiment = uniforms()

    @experiment.claim
    def it():
        return claim

    return experiment


def drawing(name, draw, outcomes, **attributes):
    """An experiment whose outcomes are `draw(u, parameters)`, for an array u of uniforms with a column for each replicate."""

    class Drawn(mc.Simulation):
        grain = 64

        def fill(self, first, count, out):
            u = np.empty((count, 8))
            draws.fill_rows(draws.UNIFORM, self.cell.key, first, 0, 0, 8, u.reshape(-1))
            out[:, :count] = draw(u.T, self.cell.parameters)

    for attribute, value in attributes.items():
        setattr(Drawn, attribute, value)
    return mc.Experiment(name, Parameters, Drawn, outcomes, replicates=1000)


def judge(draw, claim, replicates, seed=1, until_decided=False, **ranges):
    """The summary's row for one claim about outcomes with these ranges."""
    experiment = drawing("drawn", lambda u, _: draw(u), {name: mc.Outcome(range=ends) for name, ends in ranges.items()})
    experiment.claim(lambda: claim)
    result = mc.run(experiment, replicates=replicates, seed=seed, until_decided=until_decided, keep=0, threads=1)
    return result.summary.to_pylist()[0]
