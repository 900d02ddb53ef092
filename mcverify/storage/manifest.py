"""run.json: what holds for a whole run."""

import functools
import json
import os
import platform
from dataclasses import asdict, dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

from mcverify.evidence.records import Record
from mcverify.evidence.summary import Tables, tabulate
from mcverify.model.experiment import Simulation, Terms
from mcverify.model.parameters import plain
from mcverify.study.plan import Plan
from mcverify.version import __version__

FORMAT_VERSION = 2


@dataclass
class Manifest:
    name: str
    experiment: str
    reference: str  # finds the experiment again, if it came from a package or a file
    description: str
    seed: int
    delta: float
    study: dict[str, Any]  # as last given
    outcomes: dict[str, str]  # every outcome of the experiment, in order, with its description
    versions: dict[str, str]
    earlier_versions: list[dict[str, str]] = field(default_factory=list)  # under which some replicates were computed
    source: str = ""  # the study's file or else the user's model file, from the run's folder
    generator: str = "Philox4x32-10"
    mode: str = ""
    common_draws: bool = False
    comparison: Terms | None = None  # if the run compares methods
    featured: list[str] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)  # of parameters, outcomes and claims
    axes: dict[str, str] = field(default_factory=dict)  # what the positions of each array stand for
    fingerprint: str = ""  # of the user's code and the data that it reaches
    revisions: dict[str, int] = field(default_factory=dict)  # of our own code
    tables: dict[str, str] = field(default_factory=dict)  # the digest of each table, by its label
    files: dict[str, str] = field(default_factory=dict)  # the digest of each file that the code itself reads
    table_shapes: dict[str, str] = field(default_factory=dict)  # what was read of each, in words
    devices: list[str] = field(default_factory=list)
    shard: list[int] | None = None
    merged_from: list[str] = field(default_factory=list)  # the shards' folders, until the merged run is changed
    until_decided: bool = False
    finished: bool = False
    format: int = FORMAT_VERSION

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=1, ensure_ascii=False)

    def add_history(self, other: "Manifest") -> None:
        """Record the versions and devices under which another part of this run was computed."""
        for used in (*other.earlier_versions, other.versions):
            if used != self.versions and used not in self.earlier_versions:
                self.earlier_versions.append(used)
        self.files = other.files | self.files
        self.devices = sorted({*self.devices, *other.devices})
        self.tables, self.table_shapes = other.tables | self.tables, other.table_shapes | self.table_shapes

    def has_one_environment(self) -> bool:
        return not self.earlier_versions and len(self.devices) == 1

    def record_code(self, simulation: type[Simulation]) -> None:
        self.generator, self.mode = simulation.generator_name, simulation.mode


@dataclass
class Run:
    manifest: Manifest
    records: dict[str, Record]

    def retired_methods(self) -> list[str]:
        return list(dict.fromkeys(name for record in self.records.values() for name in record.retired))

    def tables(self) -> Tables:
        return tabulate(self.records.values(), self.manifest.delta)


@functools.cache
def versions() -> dict[str, str]:
    from llvmlite.binding import get_host_cpu_name

    libraries = {name: metadata.version(name) for name in ("numba", "numpy", "scipy", "pyarrow")}
    machine = {"machine": platform.machine(), "processor": get_host_cpu_name()}
    return {"mcverify": __version__, "python": platform.python_version(), **libraries, **machine}


def manifest_for(plan: Plan, folder: Path | None, device: str, shard: list[int] | None) -> Manifest:
    study, experiment = plan.study, plan.experiment
    keys = study.model_dump(exclude={"experiment", "parameters", "grid", "cells"}, exclude_defaults=True)
    keys["experiment"] = plan.reference or experiment.name
    if not study.rare:
        keys["replicates"] = plan.replicates
    keys |= {name: _storable(getattr(study, name)) for name in ("parameters", "grid", "cells") if getattr(study, name)}
    labels = {name: spec.title for name, spec in plan.model.model_fields.items() if spec.title}
    labels |= {name: outcome.label for name, outcome in experiment.outcomes.items() if outcome.label}
    return Manifest(
        name=plan.name,
        experiment=experiment.name,
        reference=plan.reference,
        description=f"{study.description}\n\n{experiment.description}".strip(),
        seed=study.seed,
        delta=study.delta,
        study=keys,
        outcomes={name: outcome.description for name, outcome in experiment.outcomes.items()},
        versions=dict(versions()),
        source=os.path.relpath(plan.file.resolve(), folder.resolve()) if plan.file and folder else "",
        common_draws=study.common_draws,
        comparison=experiment.terms,
        featured=[name for name, outcome in experiment.outcomes.items() if outcome.featured],
        labels=labels | study.labels,
        axes={name: outcome.axis for name, outcome in experiment.outcomes.items() if outcome.axis},
        fingerprint=plan.identity.digest,
        revisions=plan.identity.revisions,
        tables={table.label: table.digest for table in plan.tables},
        table_shapes={table.label: table.description for table in plan.tables},
        devices=[device],
        shard=shard,
    )


def _storable(value: Any) -> Any:
    value = plain(value)
    if isinstance(value, dict):
        return {str(key): _storable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_storable(item) for item in value]
    if value is None or isinstance(value, int | float | str):
        return value
    return str(value) if isinstance(value, Path) else f"<{type(value).__name__}>"
