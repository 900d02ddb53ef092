"""`mc.run`: from a request to results."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from mcverify.engine.evaluator import open_evaluators
from mcverify.engine.options import Options
from mcverify.engine.policies import run_in_full, run_until_decided
from mcverify.errors import naming
from mcverify.model.experiment import Experiment
from mcverify.results.result import Result, Results
from mcverify.study.changes import with_changes
from mcverify.study.discovery import find_studies, stop_if_loading
from mcverify.study.plan import make_plan

if TYPE_CHECKING:
    from distributed import Client


@overload
def run(study: Experiment, **keywords: Any) -> Result: ...


@overload
def run(study: str | Path, **keywords: Any) -> Result | Results: ...


def run(
    study: Experiment | str | Path,
    *,
    out: str | Path | None = None,
    threads: int | None = None,
    overwrite: bool = False,
    until_decided: bool = False,
    device: str = "cpu",
    client: "Client | str | Path | None" = None,
    shard: str | tuple[int, int] | None = None,
    progress: bool = False,
    **keys: Any,
) -> Result | Results:
    """Run a study, or resume or extend one, and judge its claims.

    Parameters
    ----------
    study
        An experiment, an experiment's name, a bundled study, a study file, or a folder of study files.
    out
        The folder that gets the results. Without it nothing is written. If it holds this run, the run goes on.
    threads
        How many cores to use; by default, all. No number depends on it.
    overwrite
        Delete the run that is in the folder first.
    until_decided
        Leave each cell once its verdicts are settled.
    device
        "cpu" or "cuda".
    client
        A Dask client, a scheduler's address, or a scheduler file.
    shard
        "3/8" computes the third of eight parts, which `merge` joins.
    progress
        Show how far the run has got.
    **keys
        The keys of a study file, which replace the file's own. `parameters` sets a value for each name, `grid` a
        list of values, and `cells` is a list of settings. `replicates` is the number for each cell, and `seed` picks
        the random streams. `claims` and `outcomes` choose what is checked and computed, and `bounds` adds claims.
        `delta` limits the chance that any guaranteed verdict is wrong. `keep` is how many raw rows each cell stores.
        `common_draws` gives all cells the same streams, and `labels` names things in figures and LaTeX.
        `rare=True` estimates tiny failure probabilities by steering the draws. Each probability claim then gets runs
        until its relative standard error is `precision` or it has spent `evaluations`, or a fixed number of `runs`.

    Returns
    -------
    Result or Results
        `Results`, a mapping from each study's name to its `Result`, if `study` is a folder.

    Examples
    --------
    >>> result = run("selection", claims=["naive", "bonferroni"], replicates=10_000)
    >>> result.summary["verdict"].to_pylist()[0]
    'violated'
    """
    options = Options(
        threads=threads,
        overwrite=overwrite,
        device=device,
        client=client,
        progress=progress,
        shard=shard,
        until_decided=until_decided,
    )
    return run_with(study, out, options, keys)


def run_with(
    study: Experiment | str | Path, out: str | Path | None, options: Options, keys: dict[str, Any]
) -> Result | Results:
    stop_if_loading()
    sources, is_folder = find_studies(study)
    studies = []
    for source in with_changes(sources, keys):
        with naming(source.name if is_folder else None):
            studies.append(
                (
                    make_plan(source, allows_rare=True),
                    None if out is None else Path(out, source.name if is_folder else ""),
                )
            )
    policy = run_until_decided if options.until_decided else run_in_full
    results = {}
    with open_evaluators(studies, options) as evaluators:
        for evaluator in evaluators:
            with naming(evaluator.plan.name if is_folder else None):
                if evaluator.plan.study.rare:
                    from mcverify.engine.rare.policy import run_rare_rows  # which a plain run need not wait to import

                    run_rare_rows(evaluator)
                policy(evaluator)
                results[evaluator.plan.name] = evaluator.finish()
    return Results(results, None if out is None else Path(out)) if is_folder else results[sources[0].name]
