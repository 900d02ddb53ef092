"""The command line. Each command imports what it needs when it runs, so that --help is quick."""

import atexit
import gc
import sys
import warnings
from pathlib import Path
from typing import Annotated

import typer

import mcverify as mc
from mcverify.cli import signals
from mcverify.cli.arguments import (
    ClaimName,
    Device,
    Folder,
    Overwrite,
    Replicates,
    Scheduler,
    Seed,
    Settings,
    Strict,
    Study,
    Threads,
    changes,
    names,
)
from mcverify.cli.measures import measures
from mcverify.cli.output import (
    INTERRUPTED,
    STOPPED,
    VIOLATED,
    display,
    display_briefly,
    display_in_full,
    reporting,
    say,
)
from mcverify.cli.ranges import certify, search
from mcverify.util.formatting import printable

app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"mcverify {mc.__version__}")
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Check statistical bounds by Monte Carlo, with a stated error rate."""


@app.command()
def run(
    study: Study,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="By default, results/NAME.")] = None,
    settings: Settings = None,
    replicates: Replicates = None,
    seed: Seed = None,
    claims: Annotated[str | None, typer.Option(metavar="NAMES", help="Check only these, separated by commas.")] = None,
    outcomes: Annotated[str | None, typer.Option(metavar="NAMES", help="Compute these too.")] = None,
    keep: Annotated[str | None, typer.Option(metavar="COUNT", help="Raw rows to store for each cell, or all.")] = None,
    rare: Annotated[
        bool, typer.Option("--rare", help="Steer the draws, to estimate tiny failure probabilities.")
    ] = False,
    precision: Annotated[float | None, typer.Option(help="With --rare, the relative standard error; 0.05.")] = None,
    evaluations: Annotated[str | None, typer.Option(metavar="COUNT", help="With --rare, a row's budget; 1e9.")] = None,
    runs: Annotated[str | None, typer.Option(metavar="COUNT", help="With --rare, a fixed number for each row.")] = None,
    threads: Threads = None,
    until_decided: Annotated[
        bool, typer.Option("--until-decided", help="Stop each cell once its verdicts are settled.")
    ] = False,
    strict: Strict = False,
    overwrite: Overwrite = False,
    device: Device = "cpu",
    scheduler: Scheduler = None,
    shard: Annotated[str | None, typer.Option(metavar="I/N", help="Do the I-th of N parts, from 1.")] = None,
) -> None:
    """Run a study, or resume or extend it, and print its verdicts."""
    with reporting(is_resumable=True) as resumption:
        from mcverify.api.run import run_with
        from mcverify.results.result import studies_of
        from mcverify.results.terminal.overview import alarms
        from mcverify.study.discovery import study_name

        keys = changes(
            settings, replicates=replicates, seed=seed, claims=names(claims), outcomes=names(outcomes), keep=keep
        )
        keys |= changes(None, rare=rare or None, precision=precision, evaluations=evaluations, runs=runs)
        out = out or Path("results", study_name(study) + (f".shard-{shard.replace('/', '-of-')}" if shard else ""))
        options = resumption.options(threads, overwrite, device, scheduler, shard=shard, until_decided=until_decided)
        results = run_with(study, out, options, keys)
        display_briefly(results, out)
    if strict and any(map(alarms, studies_of(results))):
        raise typer.Exit(VIOLATED)


@app.command("list")
def list_command(name: Annotated[str | None, typer.Argument(metavar="[NAME]")] = None) -> None:
    """List the experiments and bundled studies, or describe one."""
    with reporting():
        from mcverify.cli import catalogue

        display(catalogue.describe(name) if name else catalogue.everything())


@app.command()
def show(folder: Folder) -> None:
    """Print a run's verdicts, or how far it has got."""
    with reporting():
        from mcverify.storage.findings import findings_in

        findings = findings_in(folder)
        if findings:
            print(printable("\n\n".join(findings)))
        if not findings or (folder / "run.json").exists():
            display_in_full(mc.load(folder))


@app.command()
def replay(
    folder: Folder,
    replicate: Annotated[
        int | None, typer.Option(metavar="R", help="Counted from 0. In rare mode, by default a failing sample.")
    ] = None,
    cell: Annotated[
        str | None, typer.Option(metavar="ID", help="From the cell column, or its start. One cell needs none.")
    ] = None,
    experiment: Annotated[str | None, typer.Option(metavar="FILE:NAME", help="If its file has moved.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the arrays as .npz.")] = None,
) -> None:
    """Compute one replicate again, and print its outcomes and data."""
    with reporting():
        found = mc.replay(folder, cell, replicate, experiment=experiment)
        print(found)
        if out:
            found.save(out)


@app.command()
def solve(
    study: Study,
    claim: ClaimName,
    between: Annotated[tuple[float, float], typer.Option(metavar="LO HI", help="Both ends are tried.")],
    parameter: Annotated[str, typer.Option("--for", metavar="NAME", help="The parameter to vary.")] = "n",
    step: Annotated[float | None, typer.Option(help="Between values; by default 1.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Gets solve.parquet, and the run in solve/.")] = None,
    settings: Settings = None,
    replicates: Annotated[str | None, typer.Option(metavar="COUNT", help="The most for one value.")] = None,
    seed: Seed = None,
    threads: Threads = None,
    overwrite: Overwrite = False,
    device: Device = "cpu",
    scheduler: Scheduler = None,
) -> None:
    """Find the sample size that a claim really needs."""
    with reporting(is_resumable=out is not None) as resumption:
        from mcverify.api.solve import solve_with

        keys = changes(settings, replicates=replicates, seed=seed)
        options = resumption.options(threads, overwrite, device, scheduler)
        print(solve_with(study, claim, parameter, between, step, out, options, keys))


app.command()(search)
app.command()(certify)
app.command()(reporting()(measures))


@app.command()
def report(
    folder: Folder,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="By default, the run's folder.")] = None,
) -> None:
    """Write report.html, figures/ and tables/ from saved results."""
    with reporting():
        print(printable(f"Wrote {mc.load(folder).report(out)}"))


@app.command()
def merge(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Every shard's folder.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets the whole run.")],
    overwrite: Overwrite = False,
) -> None:
    """Join shards into the run that they are parts of."""
    with reporting(is_resumable=True):
        display_briefly(mc.merge(folders, out, overwrite=overwrite), out)


@app.command()
def bench(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets bench.parquet.")] = Path("results/bench"),
    threads: Threads = None,
    device: Device = "cpu",
    seconds: Annotated[float, typer.Option(min=0.001, max=3600, help="To time each kernel for.")] = 0.5,
) -> None:
    """Measure this machine's replicates per second for each kernel."""
    with reporting():
        from mcverify.cli import benchmark

        display(benchmark.as_table(benchmark.measure(out, threads, device, seconds)))
        print(printable(f"Saved in {out / benchmark.FILE}."))


def main() -> None:
    warnings.showwarning = lambda message, *details, **more: say(f"warning: {message}")
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    signals.insist_on_ctrl_c(INTERRUPTED)
    signals.report_crashes(STOPPED)
    # The libraries are a million objects that live to the end. Scanning them, as they load and at exit, is wasted.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    app(prog_name="mcverify")
