"""The procedures of Benjamini and Hochberg, and of Holm."""

from typing import Annotated, NamedTuple

import numpy as np
from scipy import stats

import mcverify as mc
from mcverify.experiments.classics.laws import Count, Rate


class Errors(NamedTuple):
    false_share: Annotated[
        float, mc.Outcome("the share of Benjamini and Hochberg's discoveries that are false", (0, 1))
    ]
    holm_errs: bool


@mc.experiment(replicates=3_000_000)
def many_tests(rng: mc.Rng, m: Count = 10, nulls: Count = 7, shift: float = 2.5, q: Rate = 0.2) -> Errors:
    """m independent one-sided z tests at level q, of which the first `nulls` test a true hypothesis."""
    is_null = np.arange(m) < nulls
    p_values = stats.norm.sf(rng.normal(size=m) + shift * ~is_null)
    ordered = np.sort(p_values)
    step_up = np.where(ordered <= q * np.arange(1, m + 1) / m, ordered, -1.0).max()
    step_down = np.where(ordered > q / np.arange(m, 0, -1), ordered, 2.0).min()
    discovered = p_values <= step_up
    return Errors((discovered & is_null).sum() / max(discovered.sum(), 1), (p_values[is_null] < step_down).any())


@many_tests.claim
def benjamini_hochberg(m: int, nulls: int, q: float) -> mc.Claim:
    """The false discovery rate is exactly q · nulls / m."""
    return mc.mean("false_share", equals=q * min(nulls, m) / m)


@many_tests.claim
def holm(q: float) -> mc.Claim:
    """Holm's procedure rejects a true hypothesis with probability at most q."""
    return mc.mean("holm_errs", at_most=q)
