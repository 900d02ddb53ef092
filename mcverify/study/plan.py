"""A study, checked and expanded into cells, before any work is done."""

import functools
import inspect
import warnings
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pydantic

from mcverify.errors import InputError, brief, unknown
from mcverify.evidence.records import Record
from mcverify.evidence.summary import FIXED_COLUMNS, RARE_COLUMNS
from mcverify.inputs.tables import Table
from mcverify.kernels.revisions import RARE, revisions_of
from mcverify.model.experiment import Experiment
from mcverify.model.formulas import Formula, UndefinedError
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
from mcverify.study.bounds import FormulaClaim
from mcverify.study.discovery import Source, find_experiment
from mcverify.study.schema import Study
from mcverify.util.limits import require_memory


class Setting(NamedTuple):
    """A cell's parameters, with the name and the random streams that go with them."""

    name: str
    parameters: Parameters
    key: np.uint64
    explicit: list[str]  # the parameters that differ from their defaults

    def tables(self) -> list[Table]:
        return [value for value in vars(self.parameters).values() if isinstance(value, Table)]


@dataclass
class Plan:
    name: str
    study: Study
    experiment: Experiment
    identity: Identity
    reference: str
    file: Path | None  # the user's study file, or else their model's
    folder: Path
    model: type[Parameters]  # the experiment's parameters, and those that only claims and formulas read
    claims: list[str]
    bounds: dict[str, FormulaClaim]
    outcomes: list[str]
    settings: dict[str, Setting] = field(default_factory=dict)
    cell_of: list[str] = field(default_factory=list)  # for each of the study's settings; equal ones share a cell
    memory: float = 0.0  # of the largest cell
    has_sketches: bool = True  # from which quantiles are read
    _read: dict[Any, Any] = field(default_factory=dict)

    @property
    def replicates(self) -> int:
        return self.study.replicates or self.experiment.replicates

    def replicates_for(self, record: Record) -> int:
        """A cell whose claims are all estimated in rare mode gets no plain replicates, unless they are asked for."""
        if not self.study.rare or self.study.replicates or self.study.outcomes:
            return self.replicates
        return self.replicates if len(record.rare_checks) < len(record.checks) else 0

    @functools.cached_property
    def tables(self) -> list[Table]:
        return list({table.label: table for setting in self.settings.values() for table in setting.tables()}.values())

    def parameters_for(self, given: dict[str, Any]) -> Parameters:
        values = _with_formulas_evaluated(given, self.model)
        parameters = validated(self.model, values, "parameter", folder=self.folder, tables=self._read)
        for formula in _formulas(given, self.model).values():
            for name in (formula.names - given.keys()) & self.model.model_fields.keys():
                if getattr(parameters, name) != self.model.model_fields[name].default:
                    raise InputError(f"{formula.place} uses {name}, which other parameters set: give {name} too")
        return parameters

    def setting_for(self, given: dict[str, Any]) -> Setting:
        """Defaults are left out of a cell's name and of its streams' key, so a new parameter changes neither."""
        parameters = self.parameters_for(given)
        if (memory := self.experiment.simulation.memory(parameters)) > self.memory:
            require_memory(memory, f"the cell with {describe(given) or 'the defaults'}")
            self.memory = memory
        defaults, drawn = _fields(self.model)
        values = {name: canonical(value) for name, value in vars(parameters).items()}
        changed = {name: value for name, value in values.items() if value != defaults[name]}
        keyed = {} if self.study.common_draws else {name: changed[name] for name in changed.keys() & drawn}
        key = stream_key(self.study.seed, self.experiment.name, keyed)
        return Setting(digest(changed).hex()[:12], parameters, key, list(changed))


def make_plan(source: Source, allows_rare: bool = False) -> Plan:
    study = validated(Study, source.keys, "key")
    if study.rare and not allows_rare:
        raise InputError("only `run` has a rare mode: leave out the key rare")
    experiment, reference = find_experiment(study.experiment, source.folder)
    identity = experiment.identity()
    experiment.reset(identity)
    if study.rare:
        identity = identity._replace(revisions=identity.revisions | revisions_of(RARE))
    bounds = {name: FormulaClaim(name, bound, experiment.outcomes) for name, bound in study.bounds.items()}
    given = list(study.settings())
    model = _model(experiment, bounds, given)
    _check_names(study, experiment, bounds, model)
    outcomes = study.outcomes or []
    if study.claims is None and study.outcomes is None:
        outcomes = [name for name, outcome in experiment.outcomes.items() if not outcome.costly]
    claims = list(experiment.claims) if study.claims is None else [c for c in study.claims if c not in bounds]
    model_file = reference.rpartition(":")[0]
    plan = Plan(
        name=source.name,
        study=study,
        experiment=experiment,
        identity=identity,
        reference=reference,
        file=source.file or (Path(model_file) if model_file and identity.digest else None),
        folder=source.folder,
        model=model,
        claims=list(dict.fromkeys(claims)),
        bounds=bounds,
        outcomes=outcomes,
    )
    if not (plan.claims or plan.bounds or plan.outcomes):
        raise InputError("there is nothing to compute: name a claim or an outcome")
    _add_cells(plan, given)
    return plan


def describe(values: dict[str, Any]) -> str:
    return ", ".join(f"{name} = {brief(value)}" for name, value in values.items())


def refuse_reserved_names(noun: str, names: Iterable[str], reserved: Iterable[str]) -> None:
    if taken := set(names) & set(reserved):
        raise InputError(f"{noun} cannot be called {min(taken)!r}, which is a column of the results: rename it")


def _require_known(noun: str, names: Iterable[str | None], known: Collection[str]) -> None:
    strange = next((name for name in names if name is not None and name not in known), None)
    if strange is not None:
        raise unknown(noun, strange, known)


def _check_names(
    study: Study, experiment: Experiment, bounds: dict[str, FormulaClaim], model: type[Parameters]
) -> None:
    known = {*model.model_fields, *experiment.constants}
    refuse_reserved_names("a parameter", known, FIXED_COLUMNS)
    if study.rare:
        refuse_reserved_names("in rare mode, a parameter", known, RARE_COLUMNS)
    refuse_reserved_names("an outcome", experiment.outcomes, ("cell", "replicate", "status"))
    if shared := bounds.keys() & experiment.claims.keys():
        raise InputError(f"[bounds.{min(shared)}]: {experiment.name} has a claim of that name; choose another")
    claims = [*experiment.claims, *bounds]
    _require_known("claim", [*(study.claims or []), *(bound.follows for bound in study.bounds.values())], claims)
    _require_known("outcome", study.outcomes or [], experiment.outcomes)
    _require_known("name under labels", study.labels, [*sorted(known), *experiment.outcomes, *claims])
    for bound in bounds.values():
        bound.require_names(known)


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


@functools.lru_cache(maxsize=64)
def _fields(model: type[Parameters]) -> tuple[dict[str, Any], set[str]]:
    fields = model.model_fields
    defaults = {name: canonical(spec.default) for name, spec in fields.items()}
    return defaults, {name for name, spec in fields.items() if NoDraws not in spec.metadata}


def _add_cells(plan: Plan, given: list[dict[str, Any]]) -> None:
    for values in given:
        setting = plan.setting_for(values)
        plan.settings.setdefault(setting.name, setting)
        plan.cell_of.append(setting.name)
    cells = [vars(setting.parameters) for setting in plan.settings.values()]
    for name in sorted({name for values in given for name, value in values.items() if value is not None}):
        if all(cell[name] is None for cell in cells):
            warnings.warn(f"{name} has no effect with these other parameters", stacklevel=2)
