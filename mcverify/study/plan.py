"""A study, checked and expanded into cells, before any work is done."""

import functools
import inspect
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pydantic

from mcverify.errors import InputError, brief, unknown
from mcverify.evidence.summary import FIXED_COLUMNS
from mcverify.inputs.tables import Table
from mcverify.model.experiment import Experiment
from mcverify.model.identity import Identity
from mcverify.model.parameters import (
    NoDraws,
    Parameters,
    canonical,
    digest,
    field_for,
    numeric_fields,
    stream_key,
    validated,
)
from mcverify.study.discovery import Source, find_experiment
from mcverify.study.formulas import Formula, UndefinedError
from mcverify.study.schema import FormulaClaim, Study
from mcverify.util.limits import require_memory


class Setting(NamedTuple):
    parameters: Parameters
    key: np.uint64


@dataclass
class Plan:
    name: str
    study: Study
    experiment: Experiment
    fingerprint: Identity
    reference: str
    model: type[Parameters]  # the experiment's parameters, and those that only claims and formulas read
    claims: list[str]
    bounds: dict[str, FormulaClaim]
    outcomes: list[str]
    folder: Path
    settings: dict[str, Setting] = field(default_factory=dict)
    cell_of: list[str] = field(default_factory=list)  # for each of the study's settings; equal ones share a cell
    tables: list[Table] = field(default_factory=list)
    memory: float = 0.0  # of the largest cell
    _read: dict[Any, Any] = field(default_factory=dict)

    def parameters_for(self, given: dict[str, Any]) -> Parameters:
        values = _with_formulas_evaluated(given, self.model)
        parameters = validated(self.model, values, "parameter", folder=self.folder, tables=self._read)
        for formula in _formulas(given, self.model).values():
            for name in (formula.names - given.keys()) & self.model.model_fields.keys():
                if getattr(parameters, name) != self.model.model_fields[name].default:
                    raise InputError(f"{formula.place} uses {name}, which other parameters set: give {name} too")
        return parameters

    @property
    def replicates(self) -> int:
        return self.study.replicates or self.experiment.replicates


def make_plan(source: Source) -> Plan:
    study = validated(Study, source.keys, "key")
    experiment, reference = find_experiment(study.experiment, source.folder)
    fingerprint = experiment.identity()
    bounds = {name: FormulaClaim(name, bound, experiment.outcomes) for name, bound in study.bounds.items()}
    given = list(study.settings())
    model = _model(experiment, bounds, given)
    _check_names(study, experiment, bounds, model)
    is_default = study.claims is None and study.outcomes is None
    outcomes = [name for name, outcome in experiment.outcomes.items() if not outcome.costly]
    claims = list(experiment.claims) if study.claims is None else [c for c in study.claims if c not in bounds]
    plan = Plan(
        source.name, study, experiment, fingerprint, reference, model, list(dict.fromkeys(claims)), bounds,
        outcomes if is_default else study.outcomes or [], source.folder,
    )  # fmt: skip
    if not (plan.claims or plan.bounds or plan.outcomes):
        raise InputError("there is nothing to compute: name a claim or an outcome")
    _add_cells(plan, given)
    return plan


def describe(values: dict[str, Any]) -> str:
    return ", ".join(f"{name} = {brief(value)}" for name, value in values.items())


def _check_names(study: Study, experiment: Experiment, bounds: dict[str, FormulaClaim], model: Any) -> None:
    for name in sorted(FIXED_COLUMNS & {*model.model_fields, *experiment.constants}):
        raise InputError(f"a parameter cannot be called {name!r}, which is a column of the results: rename it")
    for name in sorted({"cell", "replicate", "status"} & experiment.outcomes.keys()):
        raise InputError(f"an outcome cannot be called {name!r}, which is a column of the results: rename it")
    for name in bounds.keys() & experiment.claims.keys():
        raise InputError(f"[bounds.{name}]: {experiment.name} has a claim of that name; choose another")
    claims = [*experiment.claims, *bounds]
    for claim in [*(study.claims or []), *(bound.follows for bound in study.bounds.values())]:
        if claim is not None and claim not in claims:
            raise unknown("claim", claim, claims)
    named = [name for bound in study.bounds.values() for name in (bound.outcome, bound.given)]
    for outcome in [*(study.outcomes or []), *named]:
        if outcome is not None and outcome not in experiment.outcomes:
            raise unknown("outcome", outcome, experiment.outcomes)
    for bound in bounds.values():
        for formula in bound.formulas.values():
            formula.require_names({*model.model_fields, *experiment.constants})


@functools.lru_cache(maxsize=1024)
def _parameter_formula(name: str, text: str) -> Formula:
    return Formula(text, f"parameter {name}")


def _formulas(given: dict[str, Any], model: type[Parameters]) -> dict[str, Formula]:
    numeric = numeric_fields(model)
    return {k: _parameter_formula(k, v) for k, v in given.items() if isinstance(v, str) and k in numeric}


def _model(experiment: Experiment, bounds: dict[str, FormulaClaim], given: list[dict[str, Any]]) -> type[Parameters]:
    base, extra = experiment.parameters, experiment.claim_parameters()
    used = set().union(*(bound.arguments for bound in bounds.values()))
    used.update(name for cell in given for formula in _formulas(cell, base).values() for name in formula.names)
    for name in {name: 0 for cell in given for name in cell}:
        if name in used and name not in {*base.model_fields, *extra, *experiment.constants}:
            extra[name] = inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None)
    if not extra:
        return base
    fields: dict[str, Any] = {name: field_for(argument, NoDraws) for name, argument in extra.items()}
    return pydantic.create_model(base.__name__, __base__=base, **fields)


def _with_formulas_evaluated(given: dict[str, Any], model: type[Parameters]) -> dict[str, Any]:
    pending = _formulas(given, model)
    if not pending:
        return given
    values, defaults = dict(given), {name: spec.default for name, spec in model.model_fields.items()}
    while pending:
        ready = [name for name, formula in pending.items() if not formula.names & pending.keys()]
        if not ready:
            raise InputError(f"the formulas for {', '.join(pending)} depend on themselves")
        for name in ready:
            formula = pending.pop(name)
            formula.require_names(set(defaults))
            try:
                values[name] = canonical(formula.evaluate(defaults | values))
            except UndefinedError as error:
                raise InputError(str(error)) from None
    return values


def identify(experiment: Experiment, parameters: Parameters, seed: int) -> tuple[str, np.uint64]:
    """A cell's name and its streams' key. Defaults are left out, so a new parameter changes neither."""
    defaults, drawn = _fields(type(parameters))
    values = {name: canonical(value) for name, value in vars(parameters).items()}
    changed = {name: value for name, value in values.items() if value != defaults[name]}
    key = stream_key(seed, experiment.name, {name: changed[name] for name in changed.keys() & drawn})
    return digest(changed).hex()[:12], key


@functools.lru_cache(maxsize=64)
def _fields(model: type[Parameters]) -> tuple[dict[str, Any], set[str]]:
    fields = model.model_fields
    defaults = {name: canonical(spec.default) for name, spec in fields.items()}
    return defaults, {name for name, spec in fields.items() if NoDraws not in spec.metadata}


def _add_cells(plan: Plan, given: list[dict[str, Any]]) -> None:
    simulation = plan.experiment.simulation
    for values in given:
        parameters = plan.parameters_for(values)
        if (memory := simulation.memory(parameters)) > plan.memory:
            require_memory(memory, f"the cell with {describe(values) or 'the defaults'}")
            plan.memory = memory
        name, key = identify(plan.experiment, parameters, plan.study.seed)
        plan.settings.setdefault(name, Setting(parameters, key))
        plan.cell_of.append(name)
    cells = [vars(setting.parameters) for setting in plan.settings.values()]
    plan.tables = list({v.label: v for cell in cells for v in cell.values() if isinstance(v, Table)}.values())
    for name in sorted({name for values in given for name, value in values.items() if value is not None}):
        if all(cell[name] is None for cell in cells):
            warnings.warn(f"{name} has no effect with these other parameters", stacklevel=2)
