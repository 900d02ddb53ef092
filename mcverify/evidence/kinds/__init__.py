"""A class for each kind of claim, with what it watches and how it is judged."""

from mcverify.evidence.kinds.base import Check, Evidence
from mcverify.evidence.kinds.events import AlwaysCheck, ProbabilityCheck
from mcverify.evidence.kinds.moments import MeanCheck, RatioCheck, VarianceCheck
from mcverify.evidence.kinds.rare import RareCheck
from mcverify.model.claims import Claim, Kind

__all__ = ["Check", "Evidence", "check_of"]

_CHECKS: dict[Kind, type[Check]] = {
    "probability": ProbabilityCheck,
    "always": AlwaysCheck,
    "mean": MeanCheck,
    "variance": VarianceCheck,
    "ratio": RatioCheck,
}


def check_of(claim: Claim, has_sketch: bool = True) -> Check:
    if claim.is_rare and claim.estimator:
        return RareCheck(claim, has_sketch)
    return _CHECKS[claim.kind](claim, has_sketch)
