"""Ville's inequality."""

from typing import Annotated

import numpy as np
from pydantic import Field

import mcverify as mc
from mcverify.experiments.classics.laws import JUST_BELOW, Count


@mc.experiment(replicates=1_000_000)
def fair_bets(rng: mc.Rng, bets: Count = 50, stake: Annotated[float, Field(gt=0, le=1)] = 0.5) -> float:
    """The greatest wealth of a gambler who starts with 1, and stakes a fixed share of it on each fair toss."""
    wins = rng.random(bets) < 0.5
    return max(1.0, np.cumprod(np.where(wins, 1 + stake, 1 - stake)).max())


@fair_bets.claim
def ville(alpha: mc.Level = 0.05) -> mc.Claim:
    """The wealth ever reaches 1 / alpha with probability at most alpha."""
    return mc.probability("value", at_most=JUST_BELOW / alpha, failure=alpha)
