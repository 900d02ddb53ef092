"""Gives each trial new draws, even those that a user's simulation takes from a key that cells share.

A trial has a key of its own, but a `Simulation` may ignore it. Every trial would then repeat the first one's draws,
and a certificate would count them many times. So a trial's key also chooses which replicates it computes.
"""

import copy
import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from mcverify.model.comparisons.decorator import Comparison
from mcverify.model.decorator import FunctionExperiment
from mcverify.model.experiment import Cell, Raised, Simulation
from mcverify.study.plan import Plan

_EARLIEST = 1 << 48  # far beyond any ordinary run, and within the limit on replicates
_STARTS, _SPACING = 1 << 29, 1 << 20


class _Elsewhere(Simulation):
    """Comes before the user's class among the bases."""

    def __init__(self, cell: Cell) -> None:
        super().__init__(cell)
        self._first_of_trial = _EARLIEST + int(cell.key) % _STARTS * _SPACING

    def fill(self, first: int, count: int, out: np.ndarray) -> Raised | None:
        raised = super().fill(self._first_of_trial + first, count, out)
        return (raised[0] - self._first_of_trial, raised[1]) if raised else None


class _ElsewhereOnGpu(_Elsewhere):
    def on_gpu(self) -> Callable[[int, int, Any], None]:
        fill = super().on_gpu()
        return lambda first, count, out: fill(self._first_of_trial + first, count, out)


def with_fresh_draws(plan: Plan) -> Plan:
    """Functions and built-in experiments need no change: they take every replicate's draws from the cell's key."""
    if not plan.identity.digest or isinstance(plan.experiment, FunctionExperiment | Comparison):
        return plan
    experiment, own = copy.copy(plan.experiment), plan.experiment.simulation
    bases = (_ElsewhereOnGpu if own.has_gpu_kernel() else _Elsewhere, own)
    experiment.simulation = type(own.__name__, bases, {"__module__": own.__module__})
    return dataclasses.replace(plan, experiment=experiment)
