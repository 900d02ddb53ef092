"""What every kind of claim shares."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar, Protocol

from mcverify.evidence.probes import Event, Probe, Series
from mcverify.evidence.rare.runs import Runs, Target
from mcverify.evidence.tallies import EventTally, SeriesTally
from mcverify.evidence.verdicts import APPARENT, RETIRED, Judgement
from mcverify.model.claims import Bracket, Claim
from mcverify.model.experiment import Range

_SIGNS = {"at_most": "≤", "at_least": "≥", "equals": "="}


class Evidence(Protocol):
    """What is known of one cell."""

    rare_runs: dict[Target, Runs]

    def values(self, series: Series) -> SeriesTally: ...

    def counts(self, event: Event) -> EventTally: ...

    def range_of(self, operand: str) -> Range:
        """From the declared ranges that no replicate has contradicted."""

    def lack(self, claim: Claim) -> str:
        """What a claim is about, if the method that it is judged for never gives that."""

    def broken_ranges(self, claim: Claim) -> dict[str, Range]:
        """The declared ranges that one has, among this claim's outcomes."""


class Check(ABC):
    """A claim about one number in one cell. It gives one row of the summary."""

    is_rate: ClassVar[bool]  # whether the estimate is a probability
    measure: ClassVar[str]  # what the bound limits, in a word

    def __init__(self, claim: Claim, has_sketch: bool) -> None:
        self.claim, self.has_sketch = claim, has_sketch

    @abstractmethod
    def probes(self) -> list[Probe]: ...

    @abstractmethod
    def symbols(self) -> str:
        """The claim as a formula, with this cell's numbers."""

    @abstractmethod
    def _weigh(self, judgement: Judgement, evidence: Evidence, delta: float) -> None:
        """Fill in the estimate, its interval and the verdict that they give."""

    @abstractmethod
    def _possible(self, evidence: Evidence) -> Range:
        """The range of what the bound limits."""

    def judge(self, evidence: Evidence, delta: float) -> Judgement:
        """`delta` is this row's share of the study's."""
        claim = self.claim
        judgement = Judgement(claim.kind, fallacy=claim.fallacy)
        if isinstance(claim.bound, tuple):
            judgement.bound = claim.ends[1]
        self._weigh(judgement, evidence, delta)
        if claim.estimated:
            judgement.withdraw_guarantee("the bound or the level is itself an estimate; an exact one would settle it")
        if claim.unmet:
            judgement.verdict, judgement.note = "inapplicable", "assumes " + "; ".join(claim.unmet)
        elif lack := evidence.lack(claim):
            judgement.verdict, judgement.note, judgement.failed = "inapplicable", f"the method gives no {lack}", 0
            judgement.replicates = 0
        elif reason := self._vacuity(evidence):
            judgement.verdict, judgement.note = "vacuous", reason
        for name, (low, high) in evidence.broken_ranges(claim).items():
            judgement.remark(f"{name} left its declared range [{low:g}, {high:g}]")
        if judgement.failed:
            judgement.remark(f"{judgement.failed:,} failed")
        if claim.is_retired:
            judgement.remark(RETIRED)
        return judgement

    def is_settled(self, judgement: Judgement) -> bool:
        """Whether more replicates have nothing left to decide."""
        if judgement.verdict == "matches":
            return self.claim.exact  # an inequality may yet be false by less than the tolerance
        return judgement.verdict not in ("undecided", *APPARENT.values())

    def _vacuity(self, evidence: Evidence) -> str:
        claim = self.claim
        strict, lenient = claim.ends
        if claim.vacuous:
            return claim.vacuous
        if math.isnan(strict) or math.isnan(lenient) or any(map(math.isnan, claim.level)):
            return "the bound is undefined"
        if claim.level[1] < 0 or (claim.level[1] == 0 and not claim.exact):
            return f"the level, {claim.level[1]:.3g}, is not above 0"
        if math.isinf(strict):
            return "the bound is infinite"
        if isinstance(claim.bound, tuple) and not claim.exact:
            low, high = self._possible(evidence)
            if claim.side == "at_most" and strict >= high:
                return f"{self._subject()} never exceeds {high:g}"
            if claim.side == "at_least" and strict <= low:
                return f"{self._subject()} is never below {low:g}"
        return ""

    def _subject(self) -> str:
        return self.claim.outcome

    def _series(self, outcome: str) -> Series:
        claim = self.claim
        return Series(outcome, claim.given, position=claim.position, method=claim.method, has_sketch=self.has_sketch)

    def _no_evidence(self, judgement: Judgement) -> None:
        is_unmet = self.claim.given and not judgement.failed
        judgement.remark("no replicate met the premise" if is_unmet else "no evidence")

    def _premise_symbols(self) -> str:
        return f" | {self.claim.given}" if self.claim.given else ""

    def _bound_symbols(self, other_form: str) -> str:
        """The sign and the bound. `other_form` is the form of a bound that is an outcome."""
        claim = self.claim
        if claim.bound is None:
            return ""
        if isinstance(claim.bound, str):
            return f" {_SIGNS[claim.side]} {other_form.format(claim.bound)}"
        return f" {_SIGNS[claim.side]} {'a curve' if claim.curve else bracket_symbols(claim.bound)}"


def bracket_symbols(bracket: Bracket) -> str:
    low, high = bracket
    return f"[{low:.6g}, {high:.6g}]" if low < high else f"{low:.6g}"


def tightness_of(value: float | None, bound: float | None) -> float | None:
    return value / bound if value is not None and bound and math.isfinite(bound) else None
