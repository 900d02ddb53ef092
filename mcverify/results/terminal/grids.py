"""A table of finished entries, before it is set for a terminal, a page or a paper."""

import math
from typing import NamedTuple

from mcverify.util import formatting

LIMITS_NOTE = "> and < give a one-sided 95% limit where every replicate, or none, had the event."
_LIMIT_ERROR = 0.05


class Entry(NamedTuple):
    value: str
    mark: str = ""


class Grid(NamedTuple):
    name: str
    caption: str
    settings: list[str]  # the first columns
    header: list[str]  # the others
    rows: list[tuple[list[str], list[Entry]]]


def rate(estimate: float | None, mcse: float | None, replicates: int) -> str:
    """A share of replicates as "estimate (MCSE)". One of 0 or 1 has no MCSE, so it is shown as an exact limit."""
    if estimate not in (0, 1) or not replicates:
        return formatting.with_error(estimate, mcse)
    limit = -math.expm1(math.log(_LIMIT_ERROR) / replicates)
    places = 1 - math.floor(math.log10(limit))
    limit = math.ceil(limit * 10**places) / 10**places  # outwards, so that it stays a limit
    return f"> {1 - limit:.{places}f}" if estimate else f"< {limit:.2g}"


def has_limits(grid: Grid) -> bool:
    return any(entry.value.startswith(("<", ">")) for _, entries in grid.rows for entry in entries)
