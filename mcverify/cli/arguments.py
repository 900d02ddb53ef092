"""The arguments that several commands take, and how their text becomes values."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

import typer

from mcverify.errors import InputError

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
ClaimName = Annotated[str, typer.Option(metavar="NAME", help="A claim of the experiment, or a bound of the study.")]
Strict = Annotated[
    bool, typer.Option("--strict", help="Exit 1 if a claim that is not a known fallacy is, or appears, violated.")
]
Replicates = Annotated[str | None, typer.Option(metavar="COUNT", help="For each cell; 1e6 is allowed.")]
Seed = Annotated[int | None, typer.Option(help="Replaces the study's.")]
Threads = Annotated[int | None, typer.Option(help="By default, all cores.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Delete the run that is in the folder first.")]
Device = Annotated[str, typer.Option(help="cpu or cuda.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask cluster, or its scheduler file.")]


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


def changes(settings: list[str] | None, **keys: Any) -> dict[str, Any]:
    grid = {}
    for setting in settings or []:
        name, _, text = setting.partition("=")
        if not name.strip() or not text.strip():
            raise InputError(f"--set {setting}: write NAME=VALUE, or NAME=VALUE,VALUE for several cells")
        if name.strip() in grid:
            raise InputError(f"--set {name.strip()} is given twice: for several cells, write NAME=VALUE,VALUE")
        grid[name.strip()] = _values(text)
    if misplaced := grid.keys() & {"replicates", "seed"}:
        raise InputError(f"{min(misplaced)} is not a parameter: use --{min(misplaced)}")
    return {key: value for key, value in keys.items() if value is not None} | ({"grid": grid} if grid else {})


def names(text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]
