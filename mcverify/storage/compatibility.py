"""What may join a stored run, and which replicates a run is to have."""

import functools
import platform
from importlib import metadata
from pathlib import Path
from typing import Any

from mcverify.errors import InputError
from mcverify.evidence.records import Manifest, Record
from mcverify.model.parameters import plain
from mcverify.study.plan import Plan
from mcverify.util import spans
from mcverify.util.spans import Spans
from mcverify.version import __version__


@functools.cache
def versions() -> dict[str, str]:
    libraries = {name: metadata.version(name) for name in ("numba", "numpy", "scipy", "pyarrow")}
    return {"mcverify": __version__, "python": platform.python_version(), **libraries, "machine": platform.machine()}


def manifest_for(plan: Plan, shard: list[int] | None, until_decided: bool) -> Manifest:
    study, experiment = plan.study, plan.experiment
    keys = study.model_dump(exclude={"experiment", "parameters", "grid", "cells"}, exclude_defaults=True)
    keys |= {"experiment": plan.reference or experiment.name, "replicates": plan.replicates}
    keys |= {name: _storable(getattr(study, name)) for name in ("parameters", "grid", "cells") if getattr(study, name)}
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
        generator=experiment.simulation.generator_name,
        featured=[name for name, outcome in experiment.outcomes.items() if outcome.featured],
        fingerprint=plan.fingerprint.digest,
        tables={table.label: table.digest for table in plan.tables},
        table_shapes={table.label: table.description for table in plan.tables},
        shard=shard,
        until_decided=until_decided,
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


def version_changes(manifest: Manifest, now: dict[str, str] | None = None) -> list[str]:
    """Those since this run that can change a fingerprint. Python keeps its bytecode within a minor version."""
    before, now = manifest.versions, now or versions()
    is_changed = {
        "mcverify": before["mcverify"] != now["mcverify"],
        "python": before["python"].split(".")[:2] != now["python"].split(".")[:2],
    }
    return [f"{name} {before[name]} → {now[name]}" for name in is_changed if is_changed[name]]


def conflict(old: Manifest, new: Manifest) -> str:
    """Why the numbers of two runs must not be mixed; empty if they may."""
    if old.experiment != new.experiment:
        return f"the experiment is {old.experiment}, not {new.experiment}"
    if old.seed != new.seed:
        return f"the seed is {old.seed}, not {new.seed}"
    for label, digest in new.tables.items():
        if old.tables.get(label, digest) != digest:
            return f"the data in {label} has changed"
    if old.fingerprint != new.fingerprint:
        changed = version_changes(old, new.versions)
        return "the simulation's code, or data that it reads, has changed" + "".join(f" ({c})" for c in changed)
    return ""


def join_manifests(old: Manifest, new: Manifest, place: object) -> None:
    """Make `new` describe the folder, or refuse."""
    reason = conflict(old, new)
    if not reason and old.shard != new.shard:
        reason = "it is " + (f"shard {old.shard[0]}/{old.shard[1]}" if old.shard else "not a shard")
    if reason:
        raise InputError(
            f"{place} holds another run: {reason}. Results are never mixed: "
            "choose another --out, or pass --overwrite to delete that run"
        )
    new.tables, new.table_shapes = old.tables | new.tables, old.table_shapes | new.table_shapes
    new.devices = sorted({*old.devices, *new.devices})


def assign(record: Record, replicates: int, shard: list[int] | None) -> None:
    """Set what the cell is to have. Asking for fewer replicates than it has takes none away."""
    if shard is None:
        record.replicates = max(replicates, record.reached())
        record.assigned = spans.span(0, record.replicates)
    elif replicates > record.replicates:
        record.assigned = spans.union(record.assigned, _share(record.id, record.replicates, replicates, shard))
        record.replicates = replicates


def _share(cell: str, start: int, stop: int, shard: list[int]) -> Spans:
    """The parts rotate from cell to cell, which evens out cells with fewer replicates than shards."""
    index, count = shard
    part = (index - 1 + int(cell, 16)) % count
    return spans.span(start + (stop - start) * part // count, start + (stop - start) * (part + 1) // count)


def parse_shard(shard: Any) -> list[int] | None:
    if shard is None:
        return None
    try:
        index, count = map(int, shard.split("/") if isinstance(shard, str) else shard)
    except (TypeError, ValueError):
        index = count = 0
    if not 1 <= index <= count:
        raise InputError(f"--shard {shard}: give I/N with I from 1 to N, as in 3/8")
    return [index, count]
