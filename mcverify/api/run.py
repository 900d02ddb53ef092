"""`mc.run`: from a request to results."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mcverify.engine.evaluator import Execution, Options
from mcverify.engine.progress import Progress
from mcverify.engine.worker import single_threaded_blas
from mcverify.errors import InputError, unknown
from mcverify.results.result import Results
from mcverify.study.discovery import Source, find_experiment, find_studies, stop_if_loading
from mcverify.study.plan import Plan, make_plan
from mcverify.study.schema import Study, override
from mcverify.util.limits import rare_collections

_OPTIONS = ("out", "threads", "overwrite", "until_decided", "device", "client", "shard", "progress")


def run(
    study: Any,
    *,
    out: str | Path | None = None,
    threads: int | None = None,
    overwrite: bool = False,
    until_decided: bool = False,
    device: str = "cpu",
    client: Any = None,
    shard: str | tuple[int, int] | None = None,
    progress: bool = False,
    **keys: Any,
) -> Any:
    """Run a study and return its Result, or Results for a folder of studies.

    `study` is an experiment, an experiment's name, a bundled study, a study file or a folder of them.
    `keys` are those of a study file (replicates, seed, claims, outcomes, keep, delta, parameters, grid,
    cells, bounds), and replace the file's. Without `out` nothing is written; with it, a run resumes.
    `client` is a Dask client, or a scheduler's address.
    """
    stop_if_loading()
    options = Options(threads, overwrite, device, client, progress, shard, until_decided)
    sources, is_folder = find_studies(study)
    plans = []
    for source in with_changes(sources, keys):
        with _naming(source.name if is_folder else None):
            plans.append(make_plan(source))
    return run_plans(plans, is_folder, out, options)


def run_plans(plans: list[Plan], is_folder: bool, out: str | Path | None, options: Options) -> Any:
    """Every plan is checked against its folder before any is run."""
    with (
        contextlib.ExitStack() as cleanup,
        single_threaded_blas(),
        rare_collections(),
        Progress(options.progress) as bar,
    ):
        if isinstance(options.client, str | os.PathLike):
            from mcverify.engine.backends.dask import connect

            options.client = cleanup.enter_context(connect(options.client))
        executions = {}
        for plan in plans:
            folder = None if out is None else Path(out, plan.name if is_folder else "")
            with _naming(plan.name if is_folder else None):
                executions[plan.name] = Execution(plan, folder, options, cleanup)
        results = {name: execution.run(bar) for name, execution in executions.items()}
    return Results(results, None if out is None else Path(out)) if is_folder else results[plans[0].name]


@contextlib.contextmanager
def _naming(study: str | None) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if study is None:
            raise
        raise InputError(f"{study}: {error}") from None


def with_changes(sources: list[Source], changes: dict[str, Any]) -> list[Source]:
    """In a folder of studies, a parameter is changed in those whose experiment has it."""
    changes = {key: value for key, value in changes.items() if value is not None}
    for key in changes.keys() - Study.model_fields.keys():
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
