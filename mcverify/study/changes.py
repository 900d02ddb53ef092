"""A study's keys, with those that the caller gives in their place."""

import os
from pathlib import Path
from typing import Any

from mcverify.errors import InputError, unknown
from mcverify.study.discovery import Source, find_experiment
from mcverify.study.schema import Study, override

_OPTIONS = ("out", "threads", "overwrite", "until_decided", "device", "client", "shard", "progress")


def with_changes(sources: list[Source], changes: dict[str, Any]) -> list[Source]:
    """In a folder of studies, a parameter is changed in those whose experiment has it."""
    changes = {key: value for key, value in changes.items() if value is not None}
    if strange := changes.keys() - Study.model_fields.keys():
        key = min(strange)
        if key in set().union(*map(_parameter_names, sources)):
            raise InputError(f"{key} is a parameter: pass parameters={{{key!r}: ...}} or grid={{{key!r}: [...]}}")
        raise unknown("key", key, [*Study.model_fields, *_OPTIONS])
    tables = {key: changes[key] for key in ("parameters", "grid") if isinstance(changes.get(key), dict)}
    known = [_parameter_names(source) for source in sources] if tables and len(sources) > 1 else []
    changed = []
    for position, source in enumerate(sources):
        foreign = set().union(*known) - known[position] if known else set()
        own = {key: {k: v for k, v in table.items() if k not in foreign} for key, table in tables.items()}
        changed.append(source._replace(keys=override(source.keys, changes | _anchored(own, source.folder))))
    return changed


def _anchored(tables: dict[str, dict[str, Any]], folder: Path) -> dict[str, Any]:
    """A file named by the caller is found from the working folder, not from the study file's."""

    def anchor(value: Any) -> Any:
        if isinstance(value, list):
            return [anchor(item) for item in value]
        if isinstance(value, dict) and "file" in value:
            return value | {"file": anchor(value["file"])}
        is_path = isinstance(value, Path) or (isinstance(value, str) and "." in value and os.path.isfile(value))
        return os.path.abspath(value) if is_path else value

    if folder.resolve() == Path.cwd():
        return tables
    return {key: {name: anchor(value) for name, value in table.items()} for key, table in tables.items()}


def _parameter_names(source: Source) -> set[str]:
    experiment, _ = find_experiment(source.keys.get("experiment"), source.folder)
    return {*experiment.parameters.model_fields, *experiment.claim_parameters()}
