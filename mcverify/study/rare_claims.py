"""Which claims rare mode can estimate, and what their bounds promise at other depths."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from mcverify.errors import InputError, option
from mcverify.model.claims import Claim, Estimator
from mcverify.model.parameters import NoDraws, Parameters
from mcverify.study.plan import Plan

_SUGGESTED_BELOW = 1e-3  # a claimed failure probability, for which a plain run may point to rare mode
_RAREST_FLAG = 1e-4  # plain samples can still judge an outcome that is only true or false
_PROMISED_POINTS = 40

Restate = Callable[[Parameters], Claim]  # the same claim at other parameters


def with_estimator(plan: Plan, name: str, claim: Claim, parameters: Parameters, is_rare: bool) -> Claim:
    if claim.kind != "probability" or not (is_rare or claim.failure[0] < _SUGGESTED_BELOW):
        return claim
    estimator = _estimator(plan, name, claim, parameters)
    if estimator and claim.bound is None and claim.failure[0] < _RAREST_FLAG:
        if not is_rare:
            return claim
        raise InputError(
            f"the claim {name}: {claim.outcome} is only true or false, so {option('rare', True)} cannot tell how near "
            "a sample is to failing. Return the number that you compare, and give its bound as at_most or at_least"
        )
    return claim._replace(estimator=estimator, is_rare=is_rare)


def _estimator(plan: Plan, name: str, claim: Claim, parameters: Parameters) -> Estimator | None:
    simulation = plan.experiment.simulation
    if simulation.can_be_steered:
        return "splitting"
    served = simulation.union_claims(parameters)
    is_served = claim.outcome in served.values() if name in plan.bounds else name in served
    is_one_number = isinstance(claim.bound, tuple) and claim.bound[0] == claim.bound[1] >= 0
    return "union" if is_served and is_one_number and claim.side == "at_most" and claim.given is None else None


def with_promise(plan: Plan, claim: Claim, parameters: Parameters, restate: Restate) -> Claim:
    """Sweep the parameter that moves both the bound and its failure probability, and that no draw depends on."""
    if not isinstance(claim.bound, tuple) or claim.curve is not None:
        return claim
    for name, field in type(parameters).model_fields.items():
        value = getattr(parameters, name)
        is_unread = name not in plan.experiment.parameters.model_fields or NoDraws in field.metadata
        if is_unread and type(value) in (int, float) and value and math.isfinite(value):
            variants = (parameters.model_copy(update={name: other}) for other in _sweep(value, claim.failure[0]))
            points = {(claim.ends[1], claim.failure[0]), *_promises(claim, variants, restate)}
            bounds, failures = zip(*sorted(points), strict=True)
            if min(len(set(bounds)), len(set(failures))) > _PROMISED_POINTS // 4:
                return claim._replace(promised_by=name, promised_bounds=bounds, promised_failures=failures)
    return claim


def _sweep(value: float, failure: float) -> list[float]:
    """The parameter may be a failure probability, a level, or a distance."""
    shares = np.linspace(0.01, 1.3, _PROMISED_POINTS)
    if 0 < value < 1 and failure > 0:
        if abs(math.log(value / failure)) < 0.3 * -math.log(failure):
            return list(map(float, value**shares))
        if abs(math.log((1 - value) / failure)) < 0.3 * -math.log(failure):
            return list(map(float, 1 - (1 - value) ** shares))
    return list(map(float, value * shares))


def _promises(claim: Claim, variants: Iterator[Parameters], restate: Restate) -> Iterator[tuple[float, float]]:
    for parameters in variants:
        try:
            other = restate(parameters)
        except InputError:  # the claim need not be defined there
            continue
        is_same_event = (other.kind, other.operands, other.side) == (claim.kind, claim.operands, claim.side)
        if is_same_event and not other.unmet and math.isfinite(other.ends[1]) and 0 < other.failure[0] < 1:
            yield other.ends[1], other.failure[0]
