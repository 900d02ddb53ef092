"""How a parameter enters an experiment, which lets `certify` reason between the settings that it simulates."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

Term = float | str  # a number, or a formula of the other parameters
Draws = Term | Callable[[Any, Collection[str]], float]


@dataclass(frozen=True)
class Declaration:
    draws: Draws
    slope: Term | Mapping[str, Term] = field(default=0.0, kw_only=True, hash=False)
    size: Term | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class NormalMean(Declaration):
    """Declares that a parameter is the mean of normal draws: `mu: Annotated[float, mc.NormalMean(draws="n")]`.

    Each number may be a formula of the other parameters.

    Parameters
    ----------
    draws
        The most draws of one replicate that have this mean; for a vector, that each of its positions has. A mean of
        n draws, taken at once with the SD sd / √n, counts as n. It may be a function of the parameters and of the
        names of the outcomes that the claim reads.
    sd
        The standard deviation of one draw.
    slope
        For outcomes that also read the parameter, as an error does: the most that one moves, on the same data, when
        the parameter moves by 1 in the maximum norm. A dict gives each outcome its own, and 0 to those not listed.
    size
        Where the draws are vectors, their length. A parameter that is one number is then the mean of every position.
    correlation
        Between any two positions of such a vector.

    Returns
    -------
    NormalMean
        A mark for `typing.Annotated`.

    Examples
    --------
    >>> NormalMean(draws="2 * n", slope={"error": 1}).sd
    1.0
    """

    sd: Term = 1.0
    correlation: Term = field(default=0.0, kw_only=True)


@dataclass(frozen=True)
class BernoulliRate(Declaration):
    """Declares that a parameter is the rate of Bernoulli draws: `p: Annotated[float, mc.BernoulliRate(draws="n")]`.

    Parameters
    ----------
    draws
        The most trials of one replicate that have this rate: `rng.binomial(n, p)` counts as n. For a vector, it is
        the most for each position.
    slope, size
        As for `NormalMean`.

    Returns
    -------
    BernoulliRate
        A mark for `typing.Annotated`.

    Examples
    --------
    >>> BernoulliRate(draws="2 * n").slope
    0.0
    """
