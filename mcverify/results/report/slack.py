"""What each step of a proof gives away."""

import math
from typing import NamedTuple

from mcverify.evidence.kinds import check_of
from mcverify.results.report.view import Row, View


class Factor(NamedTuple):
    value: float
    lower: float
    upper: float
    is_floor: bool = False  # no failure was seen, so the factor is only known to be at least this

    def __str__(self) -> str:
        is_precise = self.upper - self.lower < 0.002 and 0.9 < self.value < 1.1
        return "≥ " * self.is_floor + (
            f"{self.value:,.0f}" if self.value >= 1000 else f"{self.value:.{3 + is_precise}g}"
        )


class Step(NamedTuple):
    claim: str
    probability: Factor | None  # the claimed failure probability over the true one, less the earlier steps' part
    size: Factor | None  # the bound over the quantile


def _failure_factor(view: View, row: Row, rows: list[Row]) -> Factor | None:
    """An exact claim on the same event, unless it is violated, gives the truth without Monte Carlo error."""
    if row["kind"] != "probability" or row["estimate"] is None or not 0 < row["claimed"] < 1:
        return None
    allowed, event = 1 - row["claimed"], check_of(view.claim(row)).probes()[0]
    for other in rows:
        claim = view.claim(other)
        is_trusted = claim.exact and other["verdict"] in ("matches", "undecided") and other["claimed"] < 1
        if is_trusted and other is not row and check_of(claim).probes()[0] == event:
            return Factor(*[allowed / (1 - other["claimed"])] * 3)
    lower, upper = (allowed / (1 - row[end]) if row[end] < 1 else math.inf for end in ("lower", "upper"))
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
    """The claims of this cell that are part of a proof and say something, each after the one that it follows."""
    every = view.rows_in(cell)
    rows = {row["claim"]: row for row in every if row["verdict"] not in ("vacuous", "inapplicable")}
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
            steps.append((len(ancestors), Step(name, own, _size_factor(view, row))))
    return [step for _, step in sorted(steps, key=lambda pair: pair[0])]
