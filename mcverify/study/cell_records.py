"""From a plan to its cells' records: constants are derived, and claims get their numbers."""

import inspect
from typing import Any

from mcverify.errors import InputError, describe_exception, unknown
from mcverify.evidence.records import Record
from mcverify.model.claims import Claim
from mcverify.model.experiment import Experiment, Rule
from mcverify.model.parameters import Parameters, column_value, plain
from mcverify.study.plan import Plan, describe


class Scope:
    """Finds by name what claims, formulas and constants ask for in one cell."""

    def __init__(self, experiment: Experiment, parameters: Parameters, seed: int, stored: dict[str, Any]) -> None:
        self.rules = experiment.constants
        self.values = {**vars(parameters), "parameters": parameters, "seed": seed}
        self.constants = {name: v for name, v in stored.items() if name in self.rules and self.rules[name].costly}

    def __call__(self, name: str) -> Any:
        if name not in self.rules:
            return self.values[name]
        if name not in self.constants:
            rule = self.rules[name]
            results = self.apply(rule)
            results = results if len(rule.yields) > 1 else [results]
            self.constants.update(zip(rule.yields, map(plain, results), strict=True))
        return self.constants[name]

    def apply(self, rule: Rule) -> Any:
        arguments = {name: self(name) for name in rule.arguments}
        try:
            return rule.function(**arguments)
        except Exception as error:
            cause = describe_exception(error, rule.function.__code__.co_filename)
            raise InputError(f"{rule.function.__name__}({describe(arguments)}) failed: {cause}") from error


def resolve(plan: Plan, stored: dict[str, Record]) -> dict[str, Record]:
    """A record for each of the plan's cells. It takes over all that a stored one held."""
    experiment = plan.experiment
    statements = {name: statement_of(experiment.claims[name]) for name in plan.claims}
    known = {*plan.model.model_fields, *experiment.constants}
    cheap = [name for name, rule in experiment.constants.items() if not rule.costly]
    records = {}
    for cell, setting in plan.settings.items():
        parameters = {name: column_value(value) for name, value in vars(setting.parameters).items()}
        record = records[cell] = _carried_over(stored.get(cell), Record(cell, parameters))
        scope = Scope(experiment, setting.parameters, plan.study.seed, record.constants)
        for name in cheap:
            scope(name)
        for name, bound in plan.bounds.items():
            record.claims[name] = _checked(name, bound(scope, known), experiment)
        for name in plan.claims:
            claim = _checked(name, scope.apply(experiment.claims[name]), experiment)
            record.claims[name] = claim if claim.statement else claim._replace(statement=statements[name])
        record.constants = {name: scope.constants[name] for name in experiment.constants if name in scope.constants}
        order = dict.fromkeys([*(name for name in experiment.claims if name in record.claims), *record.claims])
        record.claims = {name: record.claims[name] for name in order}
    for bound in plan.bounds.values():
        if not bound.defined_somewhere:
            raise InputError(f"{bound.last_failure} (in every cell)")
    _declare_outcomes(plan, records, stored)
    return records


def statement_of(rule: Rule) -> str:
    return " ".join((inspect.getdoc(rule.function) or "").split())


def _carried_over(old: Record | None, new: Record) -> Record:
    if old is None:
        return new
    new.tallies, new.seconds, new.raised = old.tallies, old.seconds, old.raised
    new.assigned, new.replicates, new.constants = old.assigned, old.replicates, old.constants
    # A cell keeps its name when the default of a claim's own parameter is edited, but not its old claims.
    numbers = {name: value for name, value in new.parameters.items() if isinstance(value, int | float)}
    if all(old.parameters.get(name, value) == value for name, value in numbers.items()):
        new.claims = dict(old.claims)
        new.parameters = old.parameters | new.parameters
    return new


def _checked(name: str, claim: Any, experiment: Experiment) -> Claim:
    if not isinstance(claim, Claim):
        raise InputError(f"the claim {name} must return mc.probability(...), mc.mean(...) or mc.always(...)")
    for outcome in claim.outcomes:
        if outcome not in experiment.outcomes:
            raise InputError(f"the claim {name}: {unknown('outcome', outcome, experiment.outcomes)}")
    premise = experiment.outcomes[claim.outcome].given
    return claim._replace(given=premise) if premise and claim.given is None else claim


def _declare_outcomes(plan: Plan, records: dict[str, Record], stored: dict[str, Record]) -> None:
    """Every cell computes the same outcomes, so that the kept rows are one table."""
    declared = plan.experiment.outcomes
    needed = {*plan.outcomes, *(name for record in stored.values() for name in record.ranges)}
    needed.update(name for r in records.values() for claim in r.claims.values() for name in claim.outcomes)
    premises = {name: given for name in declared if name in needed and (given := declared[name].given)}
    ranges = {name: declared[name].range for name in declared if name in needed or name in premises.values()}
    for cell, record in records.items():
        special = plan.experiment.simulation.ranges(plan.settings[cell].parameters)
        record.ranges = {name: special.get(name, usual) for name, usual in ranges.items()} if special else ranges
        record.premises = premises
        if record.tallies:
            record.tallies = {probe: record.tallies[probe] for probe in record.probes if probe in record.tallies}
