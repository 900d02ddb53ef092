"""Parameter types and formulas that several experiments share."""

import functools
import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Annotated, Any

import numpy as np
from pydantic import Field

import mcverify as mc

Size = Annotated[int, Field(ge=1, le=2**31 - 64)]
Correlation = Annotated[float, Field(ge=0, lt=1)]
Share = Annotated[float, Field(gt=0, lt=1)]
Scale = Annotated[float, Field(ge=1e-30, le=1e30)]
Header = Annotated[
    bool | None, mc.NoDraws, Field(description="whether the file's first row holds names; unset, it is detected")
]

NON_NEGATIVE = (0.0, math.inf)
UNIT = (0.0, 1.0)


@functools.lru_cache(maxsize=1024)
def critical_value(alpha: float) -> float:
    """z with P(|Z| > z) = alpha."""
    return -NormalDist().inv_cdf(alpha / 2)


def hoeffding_radius(n: int, rules: int, alpha: float) -> float:
    return math.sqrt(math.log(2 * rules / alpha) / (2 * n))


def level_or_failure(level: float, failure: float) -> dict[str, Any]:
    """The keyword of `mc.probability` that keeps the digits of whichever is near 0."""
    return {"level": level} if level < failure else {"failure": failure}


def without_trailing_zeros(values: Sequence[float], name: str, limit: int, limit_name: str) -> tuple[float, ...]:
    """The one form of a list that is padded with zeros."""
    length = max((position + 1 for position, value in enumerate(values) if value), default=1)
    if length > limit:
        raise ValueError(f"{name} has {length} values, more than {limit_name} = {limit}")
    if max(map(abs, values)) > 1e30:
        raise ValueError(f"{name} must be at most 1e30 in size")
    return tuple(values[:length])


def padded(values: Sequence[float], length: int) -> np.ndarray:
    vector = np.zeros(length)
    vector[: len(values)] = values
    return vector
