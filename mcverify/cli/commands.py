"""The command line. Each command imports what it needs when it runs, so that --help is quick."""

import contextlib
import shlex
import sys
import tomllib
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

import mcverify as mc
from mcverify.cli import signals
from mcverify.cli.measures import measures
from mcverify.errors import InputError, RunError, on_command_line
from mcverify.util.formatting import printable

VIOLATED, BAD_INPUT, STOPPED, INTERRUPTED = 1, 2, 3, 130

app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)

Study = Annotated[
    str,
    typer.Argument(metavar="STUDY", help="A study file or folder, a bundled study, an experiment, or model.py:name."),
]
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A run's folder.")]
Settings = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="NAME=VALUES", help="Set a parameter: n=50,200 is two cells, theta=[3,0] one vector."
    ),
]
Replicates = Annotated[str | None, typer.Option(metavar="COUNT", help="For each cell; 1e6 is allowed.")]
Seed = Annotated[int | None, typer.Option(help="Replaces the study's.")]
Threads = Annotated[int | None, typer.Option(help="By default, all cores.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Delete the run that is in the folder first.")]
Device = Annotated[str, typer.Option(help="cpu or cuda.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask cluster, or its scheduler file.")]


@contextlib.contextmanager
def _reporting(is_resumable: bool = False) -> Iterator[None]:
    """Turn each way of stopping into one message and its exit status."""
    resume = f" What was done is saved. To resume:\n  {_resume_command()}" * is_resumable
    token = on_command_line.set(True)
    signals.farewell = resume
    try:
        yield
    except InputError as error:
        _say(f"error: {error}")
        raise typer.Exit(BAD_INPUT) from None
    except (RunError, MemoryError) as error:
        _say(f"error: {str(error) or 'out of memory'}.{resume}")
        raise typer.Exit(STOPPED) from None
    except KeyboardInterrupt:
        signals.exit_now(f"Interrupted.{resume}", INTERRUPTED)
    finally:
        on_command_line.reset(token)


def _resume_command() -> str:
    return shlex.join(["mcverify", *(word for word in sys.argv[1:] if word != "--overwrite")])


def _say(message: object) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def _print(content: Any) -> None:
    from mcverify.results.terminal.overview import terminal

    terminal().print(content)


def _show(results: Any) -> None:
    from mcverify.results.result import studies_of
    from mcverify.results.terminal.overview import overview

    for result in studies_of(results):
        _print(overview(result))


def _values(text: str) -> list[Any]:
    """Values as TOML has them, or else as bare words and formulas, split at commas outside brackets."""
    values, depth, start = [], 0, 0
    for position, character in enumerate(text + ","):
        depth += (character in "([{") - (character in ")]}")
        if character == "," and (depth <= 0 or position == len(text)):
            word, start = text[start:position].strip(), position + 1
            try:
                values.append(tomllib.loads(f"value = {word}")["value"])
            except (ValueError, RecursionError):
                values.append(word)
    return values


def _changes(settings: list[str] | None, **keys: Any) -> dict[str, Any]:
    grid = {}
    for setting in settings or []:
        name, _, text = setting.partition("=")
        if not name.strip() or not text.strip():
            raise InputError(f"--set {setting}: write NAME=VALUE, or NAME=VALUE,VALUE for several cells")
        grid[name.strip()] = _values(text)
    for key in grid.keys() & {"replicates", "seed"}:
        raise InputError(f"{key} is not a parameter: use --{key}")
    return {key: value for key, value in keys.items() if value is not None} | ({"grid": grid} if grid else {})


def _names(text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]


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
    threads: Threads = None,
    until_decided: Annotated[
        bool, typer.Option("--until-decided", help="Stop each cell once its verdicts are settled.")
    ] = False,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit 1 if a claim that is not a known fallacy is violated.")
    ] = False,
    overwrite: Overwrite = False,
    device: Device = "cpu",
    scheduler: Scheduler = None,
    shard: Annotated[str | None, typer.Option(metavar="I/N", help="Do the I-th of N parts, from 1.")] = None,
) -> None:
    """Run a study, or resume or extend it, and print its verdicts."""
    with _reporting(is_resumable=True):
        from mcverify.results.result import studies_of
        from mcverify.study.discovery import study_name

        keys = _changes(
            settings, replicates=replicates, seed=seed, claims=_names(claims), outcomes=_names(outcomes), keep=keep
        )
        out = out or Path("results", study_name(study) + (f".shard-{shard.replace('/', '-of-')}" if shard else ""))
        options: dict[str, Any] = {
            "threads": threads,
            "overwrite": overwrite,
            "until_decided": until_decided,
            "device": device,
        }
        results = mc.run(study, out=out, client=scheduler, shard=shard, progress=True, **options, **keys)
        _show(results)
        print(printable(f"Saved in {out}."))
    rows = (row for result in studies_of(results) for row in result.summary.select(["verdict", "fallacy"]).to_pylist())
    if strict and any(row["verdict"] == "violated" and not row["fallacy"] for row in rows):
        raise typer.Exit(VIOLATED)


@app.command("list")
def list_command(name: Annotated[str | None, typer.Argument(metavar="[NAME]")] = None) -> None:
    """List the experiments and bundled studies, or describe one."""
    with _reporting():
        from mcverify.cli import catalogue

        _print(catalogue.describe(name) if name else catalogue.everything())


@app.command()
def show(folder: Folder) -> None:
    """Print a run's verdicts, or how far it has got."""
    with _reporting():
        _show(mc.load(folder))


@app.command()
def replay(
    folder: Folder,
    replicate: Annotated[int, typer.Option(metavar="R", help="Counted from 0.")],
    cell: Annotated[
        str | None, typer.Option(metavar="ID", help="From the cell column, or its start. One cell needs none.")
    ] = None,
    experiment: Annotated[str | None, typer.Option(metavar="FILE:NAME", help="If its file has moved.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the arrays as .npz.")] = None,
) -> None:
    """Compute one replicate again, and print its outcomes and data."""
    with _reporting():
        found = mc.replay(folder, cell, replicate, experiment=experiment)
        print(found)
        if out:
            found.save(out)


@app.command()
def solve(
    study: Study,
    claim: Annotated[str, typer.Option(metavar="NAME", help="A claim of the experiment, or a bound of the study.")],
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
    with _reporting(is_resumable=out is not None):
        keys = _changes(settings, replicates=replicates, seed=seed, threads=threads, client=scheduler)
        print(
            mc.solve(
                study,
                claim,
                parameter,
                between,
                step=step,
                out=out,
                overwrite=overwrite,
                device=device,
                progress=True,
                **keys,
            )
        )


app.command()(_reporting()(measures))


@app.command()
def report(
    folder: Folder,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="By default, the run's folder.")] = None,
) -> None:
    """Write report.html, figures/ and tables/ from saved results."""
    with _reporting():
        print(printable(f"Wrote {mc.load(folder).report(out)}"))


@app.command()
def merge(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Every shard's folder.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets the whole run.")],
    overwrite: Overwrite = False,
) -> None:
    """Join shards into the run that they are parts of."""
    with _reporting():
        _show(mc.merge(folders, out, overwrite=overwrite))


@app.command()
def bench(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets bench.parquet.")] = Path("results/bench"),
    threads: Threads = None,
    device: Device = "cpu",
    seconds: Annotated[float, typer.Option(min=0.001, max=3600, help="To time each kernel for.")] = 0.5,
) -> None:
    """Measure this machine's replicates per second for each kernel."""
    with _reporting():
        from mcverify.cli import benchmark

        _print(benchmark.as_table(benchmark.measure(out, threads, device, seconds)))
        print(printable(f"Saved in {out / benchmark.FILE}."))


def main() -> None:
    warnings.showwarning = lambda message, *details, **more: _say(f"warning: {message}")
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    signals.insist_on_ctrl_c(INTERRUPTED)
    signals.report_crashes(STOPPED)
    app(prog_name="mcverify")
