"""From a cell's setting to its record: constants are derived, and claims get their numbers."""

import functools
import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from mcverify.errors import InputError, brief, describe_exception, unknown
from mcverify.evidence.records import Record
from mcverify.inputs.tables import Table
from mcverify.model.claims import Claim
from mcverify.model.experiment import Experiment, Range, Rule
from mcverify.model.formulas import Formula, UndefinedError
from mcverify.model.outcome_formulas import outcomes_behind
from mcverify.model.parameters import Parameters, canonical, column_value, plain, validated
from mcverify.study.plan import Plan, Setting, describe, refuse_reserved_names
from mcverify.study.rare_claims import with_estimator, with_promise
from mcverify.util.limits import MAX_REPLICATES

_formula = functools.lru_cache(maxsize=1024)(Formula)


class Scope:
    """Finds by name what claims, formulas and constants ask for in one cell."""

    def __init__(self, experiment: Experiment, parameters: Parameters, seed: int, stored: dict[str, Any]) -> None:
        self.rules = experiment.constants
        self.values = {**vars(parameters), "parameters": parameters, "seed": seed}
        self.known = {*vars(parameters), *self.rules}  # the names that a formula may use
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


def statement_of(rule: Rule) -> str:
    return " ".join((inspect.getdoc(rule.function) or "").split())


def stored_setting(
    record: Record, model: type[Parameters], experiment: Experiment, table_of: Callable[[str], Table | None]
) -> Setting:
    """A stored cell's setting. A parameter that only claims read, and that was left to its default, follows it."""
    fixed = {} if record.methods else experiment.parameters.model_fields  # a method's default may be edited too
    names = [name for name in model.model_fields if name in fixed or name in record.explicit]
    values = {name: record.parameters[name] for name in names if name in record.parameters}
    values |= {name: table for name, v in values.items() if isinstance(v, str) and (table := table_of(v))}
    if any(spec.is_required() and name not in values for name, spec in model.model_fields.items()):
        model = experiment.parameters
        values = {name: value for name, value in values.items() if name in model.model_fields}
    return Setting(record.id, validated(model, values, "parameter"), np.uint64(record.key), record.explicit)


class RecordMaker:
    """Makes the records of one plan's cells. Each takes over all that is still true of a stored one."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.experiment = plan, plan.experiment
        self.statements = {name: statement_of(rule) for name, rule in self.experiment.claims.items()}
        self.constants_digest, self.methods = self.experiment.constants_digest(), self.experiment.methods()
        self._premise_of = functools.lru_cache(maxsize=256)(self._premise)
        self._declared = functools.lru_cache(maxsize=256)(self._outcomes_for)
        if self.methods:
            refuse_reserved_names(
                "a parameter", plan.model.model_fields, ["method", "measure", "missing", "warned", "message"]
            )

    def planned(self, setting: Setting, old: Record | None) -> Record:
        """The cell with all that the study asks for."""
        record = self._record(setting, old, [*self.plan.claims, *self.plan.bounds], self.plan.outcomes)
        keep = self.plan.study.keep
        record.keep = max(record.keep, MAX_REPLICATES if keep == "all" or self.methods else keep)
        return record

    def restated(self, setting: Setting, old: Record) -> Record:
        """A stored cell that the study no longer lists, with each of its claims as it now stands."""
        return self._record(setting, old, [], [])

    def require_defined_bounds(self) -> None:
        undefined = [bound for bound in self.plan.bounds.values() if not bound.is_defined_somewhere]
        if undefined:
            raise InputError(f"{undefined[0].last_failure} (in every cell)")

    def _record(self, setting: Setting, old: Record | None, claims: list[str], outcomes: list[str]) -> Record:
        experiment = self.experiment
        parameters = {name: column_value(value) for name, value in vars(setting.parameters).items()}
        record = Record(setting.name, parameters, key=int(setting.key), explicit=setting.explicit, methods=self.methods)
        record.has_sketches = self.plan.has_sketches
        if old:
            self._carry_over(old, record, setting)
        scope = Scope(experiment, setting.parameters, self.plan.study.seed, record.constants)
        for name, rule in experiment.constants.items():
            if not rule.costly:
                scope(name)
        lengths = experiment.simulation.lengths(setting.parameters)
        for name in dict.fromkeys([*(old.claims if old else ()), *claims]):
            if name in claims or self._can_state(name, scope):
                # A claim that the study no longer lists stays in the mode that it had.
                is_rare = self.plan.study.rare if name in claims or old is None else old.claims[name].is_rare
                record.claims[name] = self._claim_in_mode(name, scope, lengths, is_rare)
            elif name in experiment.claims or name in self.plan.bounds:  # it now needs a parameter that the cell lacks
                record.claims.pop(name, None)
            elif name in record.claims:
                record.claims[name] = record.claims[name]._replace(is_retired=True)
        order = dict.fromkeys([*(name for name in experiment.claims if name in record.claims), *record.claims])
        record.claims = {name: record.claims[name] for name in order}
        record.constants = {name: scope.constants[name] for name in experiment.constants if name in scope.constants}
        record.constants_digest = self.constants_digest
        self._declare_outcomes(record, setting, [*outcomes, *(old.ranges if old else ())], lengths)
        if record.tallies:
            record.tallies = {probe: record.tallies[probe] for probe in record.probes if probe in record.tallies}
        if record.rare_runs and record.rare_checks:
            targets = {check.target for _, check in record.rare_checks}
            record.rare_runs = {target: runs for target, runs in record.rare_runs.items() if target in targets}
        return record

    def _carry_over(self, old: Record, record: Record, setting: Setting) -> None:
        # A method that has left the code keeps its results. An edited one starts again.
        live = {method.name for method in self.methods}
        record.retired = [method.name for method in old.methods if method.name not in live]
        record.methods += tuple(filter(record.is_retired, old.methods))
        record.samples = {method: sample for method, sample in old.samples.items() if method in record.method_keys}
        record.tallies, record.seconds, record.raised = old.tallies, old.seconds, old.raised
        record.logs = {method: log for method, log in old.logs.items() if method in record.methods}
        if not set(old.methods) <= set(record.methods):
            record.raised = None  # it may have come from the code that was edited
        record.assigned, record.replicates, record.rare_runs = old.assigned, old.replicates, old.rare_runs
        record.keep = min(old.keep, old.reached())
        # A cell keeps its name when the default of a claim's own parameter is edited, but not what was derived from it.
        values = {name: value for name, value in vars(setting.parameters).items() if not isinstance(value, Table)}
        if all(canonical(old.parameters.get(name, value)) == canonical(value) for name, value in values.items()):
            record.claims = dict(old.claims)
            if old.constants_digest == self.constants_digest:
                record.constants = old.constants
        record.parameters = old.parameters | record.parameters

    def _can_state(self, name: str, scope: Scope) -> bool:
        if name in self.plan.bounds:
            return self.plan.bounds[name].arguments & self.plan.model.model_fields.keys() <= scope.known
        rule = self.experiment.claims.get(name)
        return rule is not None and set(rule.arguments) <= scope.known | scope.values.keys()

    def _claim_in_mode(self, name: str, scope: Scope, lengths: Mapping[str, int], is_rare: bool) -> Claim:
        def restate(parameters: Parameters) -> Claim:
            return self._claim(name, Scope(self.experiment, parameters, self.plan.study.seed, scope.constants), lengths)

        parameters = scope.values["parameters"]
        claim = with_estimator(self.plan, name, self._claim(name, scope, lengths), parameters, is_rare)
        return with_promise(self.plan, claim, parameters, restate) if claim.is_rare and claim.estimator else claim

    def _claim(self, name: str, scope: Scope, lengths: Mapping[str, int]) -> Claim:
        if name in self.plan.bounds:
            claim = self.plan.bounds[name](scope, scope.known, lengths)
        else:
            claim = scope.apply(self.experiment.claims[name])
        if not isinstance(claim, Claim):
            raise InputError(f"the claim {name} must return mc.probability(...), mc.mean(...) or mc.always(...)")
        try:
            claim = self._with_outcomes_alone(claim, scope)
            if lengths or claim.curve is not None:
                claim = _with_its_shape(claim, self._lengths_in(claim, lengths))
        except (InputError, UndefinedError) as error:
            raise InputError(f"the claim {name}: {error}") from None
        if claim.given is None and (premise := self._premise_of(claim.outcome, claim.bottom)):
            claim = claim._replace(given=premise)
        return claim if claim.statement else claim._replace(statement=self.statements[name])

    def _with_outcomes_alone(self, claim: Claim, scope: Scope) -> Claim:
        """The claim with this cell's numbers in place of the parameters in its formulas."""
        outcomes = self.experiment.outcomes
        operands = {"outcome": claim.outcome, "bottom": claim.bottom, "bound": claim.other, "given": claim.given}
        for field, text in operands.items():
            if text is None and field != "outcome":
                continue
            if not isinstance(text, str):
                raise InputError(f"{field} = {brief(text)} must be the name of an outcome, in quotes")
            if text in outcomes:
                continue
            if text.isidentifier():
                raise unknown("outcome", text, outcomes)
            formula = _formula(text, field)
            formula.require_names(scope.known | outcomes.keys())
            if both := formula.names & scope.known & outcomes.keys():
                raise InputError(f"{formula.place}: {min(both)} is both an outcome and a parameter; rename one")
            if not formula.names & outcomes.keys():
                raise InputError(f"{formula.place} holds no outcome")
            values = {name: scope(name) for name in formula.names & scope.known}
            folded: dict[str, Any] = {field: formula.of_outcomes_alone(outcomes, values)}
            claim = claim._replace(**folded)
        return claim

    def _lengths_in(self, claim: Claim, lengths: Mapping[str, int]) -> dict[str, int]:
        names = outcomes_behind(claim.operands, self.experiment.outcomes)
        return {name: lengths[name] for name in names if name in lengths}

    def _premise(self, outcome: str, bottom: str | None) -> str | None:
        """A claim about outcomes that are not always defined is about the replicates where they are."""
        if self.methods:  # a method that gives an interval only at times has failed at the others
            return None
        declared = self.experiment.outcomes
        names = outcomes_behind(filter(None, (outcome, bottom)), declared)
        premises = list(dict.fromkeys(given for name in names if (given := declared[name].given)))
        if len(premises) > 1:
            return " * ".join(f"({premise} != 0)" for premise in premises)
        return premises[0] if premises else None

    def _outcomes_for(self, operands: frozenset[str]) -> tuple[dict[str, Range], dict[str, str]]:
        """The range of each outcome that must be computed for these, and the premises of those that have one."""
        declared = self.experiment.outcomes
        needed = set(outcomes_behind(operands, declared))
        if self.methods:
            needed.update(name for name, outcome in declared.items() if not outcome.costly)
        premises = {name: given for name in declared if name in needed and (given := declared[name].given)}
        needed.update(premises.values())
        return {name: outcome.range for name, outcome in declared.items() if name in needed}, premises

    def _declare_outcomes(self, record: Record, setting: Setting, asked: list[str], lengths: Mapping[str, int]) -> None:
        operands = frozenset(asked).union(*[claim.operands for claim in record.claims.values()])
        record.ranges, record.premises = self._declared(operands)
        if special := self.experiment.simulation.ranges(setting.parameters):
            record.ranges = {name: special.get(name, usual) for name, usual in record.ranges.items()}
        record.untallied = list(self.experiment.untallied)
        if lengths:
            record.lengths = {name: length for name, length in lengths.items() if name in record.ranges}
        if record.lengths:
            refuse_reserved_names("a parameter", record.parameters, ["index"])


def _with_its_shape(claim: Claim, found: dict[str, int]) -> Claim:
    """`found` has the lengths of its arrays. Two numbers are a curve for an array of two, and otherwise a bracket."""
    if len(set(found.values())) > 1:
        raise InputError(f"its arrays differ in length ({describe(found)})")
    if claim.curve is None:
        return claim
    length = next(iter(found.values()), None)
    if len(claim.curve) == length:
        return claim._replace(bound=(math.nan, math.nan))
    if len(claim.curve) != 2:
        shape = "is one number" if length is None else f"has {length}"
        raise InputError(f"{claim.side} has {len(claim.curve)} values, but {claim.outcome} {shape}")
    if claim.curve[0] > claim.curve[1]:
        raise InputError(f"{claim.side} = {claim.curve} must have its low end first")
    return claim._replace(curve=None)
