"""A row's numbers as every table shows them."""

import math
from typing import Any

from mcverify.evidence.measures import RATES
from mcverify.results.result import Result
from mcverify.util import formatting

RATE_KINDS = ("probability", "always")  # of claims whose estimate is a probability
PERCENTAGES = ("relative_bias", "relative_error", "relative_precision")  # of the measures
LIMITS_NOTE = "> and < give a one-sided 95% limit where every replicate, or none, had the event."
_LIMIT_ERROR = 0.05
_TINY_FAILURE = 1e-6  # below it, a level has too many nines to count


def rate_limit(replicates: int) -> float:
    """The most that the rate of an event can be, if no replicate had it."""
    return -math.expm1(math.log(_LIMIT_ERROR) / replicates)


def rate(share: float | None, mcse: float | None, replicates: int) -> str:
    """A share of replicates as "estimate (MCSE)". One of 0 or 1 has no MCSE, so it is shown as an exact limit."""
    if share not in (0, 1) or not replicates:
        return formatting.with_error(share, mcse)
    limit = rate_limit(replicates)
    places = 1 - math.floor(math.log10(limit))
    limit = math.ceil(limit * 10**places) / 10**places  # outwards, so that it stays a limit
    return f"> {1 - limit:.{places}f}" if share else f"< {limit:.2g}"


def is_limit(entry: str) -> bool:
    return entry.startswith(("< ", "> "))


def is_rate(result: Result, cell: str, outcome: str) -> bool:
    """Whether the outcome lies between 0 and 1, so that a mean of 0 or of 1 has an exact limit."""
    return result.state.records[cell].range_of(outcome) == (0, 1)


def is_rare(row: dict[str, Any]) -> bool:
    """Whether a row of the summary was estimated in rare mode."""
    return row.get("claimed_failure") is not None and "failure_mcse" in row


def estimate(result: Result, row: dict[str, Any]) -> str:
    """Of a row of the summary."""
    if is_rare(row):
        if row["failure"] is None:
            return "out of reach" if row["replicates"] else ""
        if row["failure"] == 0:
            return "no failure seen" if row["failure_upper"] else "1"
        return f"1 − {formatting.with_error(row['failure'], row['failure_mcse'])}"
    is_share = row["kind"] in RATE_KINDS
    if row["kind"] == "mean" and row["estimate"] in (0, 1):
        claim = result.state.records[row["cell"]].claims[row["claim"]]
        is_share = claim.other is None and is_rate(result, row["cell"], claim.outcome)
    if is_share:
        return rate(row["estimate"], row["mcse"], row["replicates"] - row["failed"])
    return formatting.with_error(row["estimate"], row["mcse"])


def claimed(result: Result, row: dict[str, Any]) -> str:
    if row["kind"] not in RATE_KINDS:
        return formatting.beside(formatting.number(row["claimed"]), row["claimed"], row["mcse"])
    if row["kind"] == "probability" and (is_rare(row) or (row["claimed"] or 0) > 1 - _TINY_FAILURE):
        failure = result.state.records[row["cell"]].claims[row["claim"]].failure[0]
        return f"1 − {formatting.beside(f'{failure:.3g}', failure, row['mcse'])}" if failure else "1"
    return formatting.beside(formatting.level(row["claimed"]), row["claimed"], row["mcse"])


def interval(row: dict[str, Any]) -> str:
    """Of a row of the summary. In rare mode it is of the failure probability, since the other is 1 to many digits."""
    if row["lower"] is None:
        return ""
    if is_rare(row):
        return f"1 − ({formatting.interval(row['failure_lower'], row['failure_upper'])})"
    return formatting.interval(row["lower"], row["upper"])


def measure(row: dict[str, Any]) -> str:
    """Of a row of the measures."""
    if row["measure"] in RATES:
        return rate(row["estimate"], row["mcse"], row["replicates"])
    return formatting.with_error(row["estimate"], row["mcse"])


def mean(result: Result, row: dict[str, Any]) -> str:
    """Of a row of the outcomes."""
    if row["mean"] in (0, 1) and is_rate(result, row["cell"], row["outcome"]):
        return rate(row["mean"], row["mcse"], row["replicates"] - row["failed"])
    return formatting.with_error(row["mean"], row["mcse"])
