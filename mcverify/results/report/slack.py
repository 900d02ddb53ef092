"""What each step of a proof gives away."""

import math
from typing import NamedTuple

from mcverify.evidence.kinds.events import ProbabilityCheck
from mcverify.results.report.quantities import failure_of
from mcverify.results.report.view import METHOD, Row, View, is_judged


class Factor(NamedTuple):
    value: float
    lower: float
    upper: float
    is_floor: bool = False  # no failure was seen, so the factor is only known to be at least this

    def __str__(self) -> str:
        is_precise = self.upper - self.lower < 0.002 and 0.9 < self.value < 1.1
        number = f"{self.value:,.0f}" if self.value >= 1000 else f"{self.value:.{4 if is_precise else 3}g}"
        return f"≥ {number}" if self.is_floor else number


class Step(NamedTuple):
    claim: str
    row: Row
    probability: Factor | None  # the claimed failure probability over the true one, less the earlier steps' part
    size: Factor | None  # the bound over the quantile


def _failure_factor(view: View, row: Row, rows: list[Row]) -> Factor | None:
    """An exact claim on the same event, unless it is violated, gives the truth without Monte Carlo error."""
    check = view.check(row)
    allowed = check.claim.failure[0]
    if not isinstance(check, ProbabilityCheck) or row["estimate"] is None or not 0 < allowed < 1:
        return None
    for other in rows:
        rival = view.check(other)
        is_trusted = rival.claim.exact and other["verdict"] in ("matches", "undecided") and not rival.claim.estimated
        is_same = isinstance(rival, ProbabilityCheck) and rival.event == check.event
        if is_trusted and is_same and other is not row and rival.claim.failure[0] > 0:
            factor = allowed / rival.claim.failure[0]
            return Factor(factor, factor, factor)
    _, least, most = failure_of(row)
    lower, upper = (allowed / end if end else math.inf for end in (most, least))
    return Factor(row["failure_ratio"], lower, upper) if row["failure_ratio"] else Factor(lower, lower, math.inf, True)


def _size_factor(view: View, row: Row) -> Factor | None:
    tightness, quantile = row["tightness"], row["quantile"]
    if not tightness or not 0 < tightness < math.inf:
        return None
    ends = [row["quantile_upper"], row["quantile_lower"]]
    has_interval = row["bound"] is not None and quantile and all(end and 0 < end < math.inf for end in ends)
    values = [1 / tightness, *(row["bound"] / end if has_interval else 1 / tightness for end in ends)]
    return (
        Factor(*values) if view.claim(row).side != "at_least" else Factor(1 / values[0], 1 / values[2], 1 / values[1])
    )


def steps_in(view: View, cell: str) -> list[Step]:
    """The claims of this cell that are part of a proof and say something, each after the one that it follows.

    They are taken for the first method, and at an array's last position.
    """
    methods = (None, *view.methods[:1])
    every = list({row["claim"]: row for row in view.rows_in(cell) if row[METHOD] in methods}.values())
    rows = {row["claim"]: row for row in every if is_judged(row)}
    before = {name: view.claim(row).follows for name, row in rows.items()}
    totals = {name: _failure_factor(view, row, every) for name, row in rows.items()}
    steps = []
    for name, row in rows.items():
        ancestors: list[str] = []
        while (earlier := before[(ancestors or [name])[-1]]) in rows and earlier not in (name, *ancestors):
            ancestors.append(str(earlier))
        if ancestors or name in before.values():
            own, spent = totals[name], next((f for a in ancestors if (f := totals[a])), None)
            if own and spent:
                is_known = not spent.is_floor
                ends = own.lower / spent.upper, own.upper / spent.lower
                own = (
                    Factor(ends[0] if own.is_floor else own.value / spent.value, *ends, own.is_floor)
                    if is_known
                    else None
                )
            steps.append((len(ancestors), Step(name, row, own, _size_factor(view, row))))
    return [step for _, step in sorted(steps, key=lambda pair: pair[0])]
