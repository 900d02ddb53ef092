"""What is watched in each replicate. Claims that watch the same thing share one tally of it."""

from typing import Any, NamedTuple

from mcverify.model.layout import Method


class Series(NamedTuple):
    """An outcome, or its ratio to or difference from another, where a premise is met."""

    outcome: str
    given: str | None = None
    other: str | None = None
    operation: int = 0
    position: int | None = None
    method: Method | None = None
    is_paired: bool = False  # the outcome is replaced by half its squared change from replicate 2k to 2k + 1
    has_sketch: bool = True


class Event(NamedTuple):
    """An outcome's being within a bound, where a premise is met."""

    outcome: str
    given: str | None
    other: str | None
    sign: float  # 1 for an upper bound
    strict: float
    lenient: float
    tolerance: float
    position: int | None = None
    method: Method | None = None


Probe = Series | Event


def probe_from_json(fields: dict[str, Any]) -> Probe:
    if fields.get("method"):
        fields = fields | {"method": Method(*fields["method"])}
    return Event(**fields) if "sign" in fields else Series(**fields)
