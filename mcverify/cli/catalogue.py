"""What `mcverify list` prints."""

import re
from pathlib import Path

from rich.console import Group, RenderableType

from mcverify.errors import InputError
from mcverify.evidence.kinds import check_of
from mcverify.model.claims import Claim
from mcverify.model.comparisons.decorator import Comparison
from mcverify.model.experiment import Experiment
from mcverify.results.terminal.text import line, table
from mcverify.study.cell_records import Scope, statement_of
from mcverify.study.discovery import Source, bundled_studies, experiment_names, find_experiment, find_studies
from mcverify.study.plan import Plan, make_plan
from mcverify.util import formatting


def everything() -> RenderableType:
    experiments = [(name, _summary(find_experiment(name, Path())[0])) for name in experiment_names()]
    bundled = bundled_studies()
    folders = [
        (name, ", ".join(member.partition("/")[2] for member in bundled if member.startswith(f"{name}/")))
        for name, path in bundled.items()
        if path.is_dir()
    ]
    return Group(
        table(["experiment", "what it simulates"], experiments),
        "",
        table(["bundled study", "its parts, each of which runs alone as STUDY/PART"], folders),
        line("\n`mcverify list NAME` describes one; `mcverify run NAME` runs it.", "dim"),
    )


def _summary(experiment: Experiment) -> str:
    return " ".join(experiment.description.partition("\n\n")[0].split())


def describe(name: str) -> RenderableType:
    sources, is_folder = find_studies(name)
    if is_folder:
        rows = [(f"{name}/{s.name}", s.keys.get("experiment", ""), s.keys.get("description", "")) for s in sources]
        return table(["study", "experiment", "what it shows"], rows)
    (source,) = sources
    experiment = find_experiment(source.keys.get("experiment"), source.folder)[0]
    heading = [line(f"{source.name}: {source.keys['description']}\n", "bold")] if "description" in source.keys else []
    return Group(*heading, _experiment(experiment, source))


def _experiment(experiment: Experiment, source: Source) -> RenderableType:
    fields = experiment.parameters.model_fields
    parameters = [
        (name, _default(field.default, field.is_required()), (field.description or "") + _choices(field.annotation))
        for name, field in fields.items()
    ]
    parameters += [
        (name, _default(argument.default, argument.default is argument.empty), "read only by claims")
        for name, argument in experiment.claim_parameters().items()
    ]
    outcomes = [
        (name, f"{outcome.description} (computed only if asked for)" if outcome.costly else outcome.description)
        for name, outcome in experiment.outcomes.items()
        if name not in experiment.untallied
    ]
    methods = experiment.method_descriptions() if isinstance(experiment, Comparison) else {}
    paragraphs = (" ".join(paragraph.split()) for paragraph in experiment.description.split("\n\n"))
    return Group(
        line(f"{experiment.name} ({experiment.replicates:,} replicates a cell by default)", "bold"),
        *(line(f"{paragraph}\n") for paragraph in paragraphs),
        table(["parameter", "default", "meaning"], parameters),
        "",
        Group(table(["method", "meaning"], methods.items()), "") if methods else Group(),
        table(["outcome", "meaning"], outcomes),
        "",
        table(["claim", "statement"], _claims(experiment, source)),
    )


def _default(value: object, is_required: bool) -> str:
    return "required" if is_required else formatting.setting(value)


def _choices(annotation: object) -> str:
    words = re.findall(r"'(\w+)'", str(annotation)) if "Literal" in str(annotation) else []
    return f" ({', '.join(words)})" if words else ""


def _claims(experiment: Experiment, source: Source) -> list[tuple[str, str]]:
    """Each claim as it stands in the first cell, if that can be had without a costly constant."""
    try:
        plan: Plan | None = make_plan(source, allows_rare=True)
    except InputError:
        plan = None
    rows = []
    for name, rule in experiment.claims.items():
        claim: Claim | None = None
        if plan and not any(experiment.constants[a].costly for a in rule.arguments if a in experiment.constants):
            claim = Scope(experiment, next(iter(plan.settings.values())).parameters, 1, {}).apply(rule)
        words = (claim and claim.statement) or statement_of(rule) or (check_of(claim).symbols() if claim else "")
        rows.append((name, f"A fallacy: {words}" if claim and claim.fallacy else words))
    return rows + [(name, bound.statement) for name, bound in (plan.bounds if plan else {}).items()]
