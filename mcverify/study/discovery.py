"""From a name, a file or a folder to experiments and studies."""

import contextvars
import functools
import os
import sys
from importlib import metadata, resources
from pathlib import Path
from typing import Any, NamedTuple

from mcverify.errors import InputError, describe_exception, unknown
from mcverify.model.experiment import Experiment
from mcverify.study.model_files import ModelPackage
from mcverify.study.schema import read_study


class Source(NamedTuple):
    """A study before it is checked."""

    name: str
    keys: dict[str, Any]
    folder: Path  # where its relative paths start
    file: Path | None = None  # if it is a file of the user's


class _ScriptRuns(BaseException):
    """A file that was opened for its experiments has gone on to start a run of its own."""


_loading = contextvars.ContextVar("loading", default=False)


def stop_if_loading() -> None:
    if _loading.get():
        raise _ScriptRuns


@functools.cache
def _entry_points(group: str) -> dict[str, metadata.EntryPoint]:
    return {point.name: point for point in metadata.entry_points(group=group)}


def experiment_names() -> list[str]:
    return sorted(_entry_points("mcverify.experiments"))


def bundled_studies() -> dict[str, Path]:
    """Each folder of studies that a package ships, and each study in it as FOLDER/NAME."""
    found: dict[str, Path] = {}
    for point in _entry_points("mcverify.studies").values():
        for file in sorted(Path(str(resources.files(point.value))).glob("*/*.toml")):
            found |= {file.parent.name: file.parent, f"{file.parent.name}/{file.stem}": file}
    return found


def find_experiment(reference: Any, folder: Path) -> tuple[Experiment, str]:
    """The experiment, and a reference that finds it again from any folder."""
    if isinstance(reference, Experiment):
        return reference, _reference_to(reference)
    if not isinstance(reference, str):
        raise InputError(f"{reference!r} is not an experiment: decorate the function with @mc.experiment")
    file, _, name = reference.rpartition(":")
    if file.endswith(".py"):
        path = (folder / file).resolve()
        found = _experiments_in(path)
        if name not in found:
            raise InputError(f"{file}: {unknown('experiment', name, found)}")
        return found[name], f"{path}:{name}"
    if reference.endswith(".py"):
        raise InputError(f"name the experiment too, as in {reference}:NAME")
    if reference not in experiment_names():
        raise unknown("experiment", reference, experiment_names())
    return _entry_points("mcverify.experiments")[reference].load(), reference


def _reference_to(experiment: Experiment) -> str:
    point = _entry_points("mcverify.experiments").get(experiment.name)
    module = experiment.simulation.__module__
    if point is not None and point.module == module:
        return experiment.name
    file = getattr(sys.modules.get(module), "__file__", None)
    return f"{Path(file).resolve()}:{experiment.name}" if file else ""


def _experiments_in(path: Path) -> dict[str, Experiment]:
    if not path.is_file():
        raise InputError(f"cannot read {path}: no such file")
    package, token = ModelPackage(path), _loading.set(True)
    try:
        package.load()
    except _ScriptRuns:
        pass
    except Exception as error:
        raise InputError(describe_exception(error, str(path))) from None
    finally:
        _loading.reset(token)
    found = {name: item for name, item in vars(package.model).items() if isinstance(item, Experiment)}
    return {item.name: item for item in found.values()} | found


def _locate(target: str | Path) -> tuple[str, Path | None]:
    """The target's name, and its file or folder unless it is an experiment."""
    text, path = str(target), Path(target)
    if isinstance(target, str) and not os.path.isfile(text):
        if text in experiment_names() or ".py:" in text:
            return text.rpartition(":")[2], None
        if text in bundled_studies() and not any(path.glob("*.toml")):
            return text, bundled_studies()[text]
    if text.endswith(".py"):
        raise InputError(f"name the experiment too, as in {text}:NAME")
    if not os.path.exists(text):
        nearby = [str(file) for file in path.parent.glob("*.toml")] if os.path.isdir(path.parent) else []
        raise unknown("study or experiment", text, [*experiment_names(), *bundled_studies(), *nearby])
    return path.resolve().name if path.is_dir() else path.stem, path


def study_name(target: str | Path) -> str:
    return _locate(target)[0]


def find_studies(target: Any) -> tuple[list[Source], bool]:
    """The target's studies, and whether it is a folder of them."""
    name, path = _locate(target) if isinstance(target, str | Path) else (getattr(target, "name", ""), None)
    if path is None:
        return [Source(name, {"experiment": target}, Path())], False
    is_bundled = path in bundled_studies().values()
    if not path.is_dir():
        return [Source(name, read_study(path), path.parent, None if is_bundled else path)], False
    files = [file for file in sorted(path.glob("*.toml")) if file.name != "pyproject.toml"]
    if not files:
        raise InputError(f"the folder {path} holds no study (.toml) files")
    return [Source(file.stem, read_study(file), path, None if is_bundled else file) for file in files], True
