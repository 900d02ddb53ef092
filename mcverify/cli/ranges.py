"""`mcverify search` and `mcverify certify`: a claim over a whole range of settings."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

import mcverify as mc
from mcverify.cli.arguments import (
    ClaimName,
    Device,
    Overwrite,
    Scheduler,
    Seed,
    Settings,
    Strict,
    Study,
    Threads,
    changes,
)
from mcverify.cli.output import VIOLATED, reporting
from mcverify.errors import InputError
from mcverify.util.formatting import printable

Ranges = Annotated[
    list[str],
    typer.Option(
        metavar="NAME=RANGE",
        help="p=0..1 for a number; theta=[0..3,0..1] or theta=[0..3]*10 for a vector; w=simplex(4) for weights.",
    ),
]
Budget = Annotated[str | None, typer.Option(metavar="COUNT", help="The total budget; 1e8 is allowed.")]
Shard = Annotated[str | None, typer.Option(hidden=True)]  # taken only to say why it cannot be

_MOST_REPEATS = 1000  # beyond any box that is allowed, so that the usual error is given


def _range(text: str) -> tuple[float, float]:
    low, high = text.split("..")
    return float(low), float(high)


def _over(words: list[str]) -> dict[str, Any]:
    over: dict[str, Any] = {}
    for word in words:
        name, _, text = "".join(word.split()).partition("=")
        if name in over:
            raise InputError(f"--over {name} is given twice: keep one, or write a vector as {name}=[0..1,0..1]")
        if weights := re.fullmatch(r"simplex\((\d{1,9})\)", text):
            over[name] = mc.simplex(int(weights[1]))
            continue
        vector = re.fullmatch(r"\[(.*)\](?:\*(\d+))?", text)
        try:
            if vector:
                over[name] = [*map(_range, vector[1].split(","))] * min(int(vector[2] or 1), _MOST_REPEATS)
            else:
                over[name] = _range(text)
        except ValueError:
            raise InputError(
                f"--over {word}: write NAME=LOW..HIGH, NAME=[LOW..HIGH,LOW..HIGH] for a vector, or NAME=simplex(K)"
            ) from None
    return over


def _usual_folder(study: str, verb: str) -> Path:
    from mcverify.study.discovery import study_name

    return Path("results", f"{study_name(study)}.{verb}")


def search(
    study: Study,
    claim: ClaimName,
    over: Ranges,
    maximize: Annotated[
        str, typer.Option(help="violation, or tightness to find the constant that the bound needs.")
    ] = "violation",
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="By default, results/NAME.search.")] = None,
    settings: Settings = None,
    replicates: Budget = None,
    seed: Seed = None,
    threads: Threads = None,
    strict: Strict = False,
    overwrite: Overwrite = False,
    device: Device = "cpu",
    scheduler: Scheduler = None,
    shard: Shard = None,
) -> None:
    """Look for a counterexample to a claim in a range of settings."""
    with reporting(is_resumable=True) as resumption:
        from mcverify.api.search import search_with
        from mcverify.results.terminal.overview import alarms

        keys, out = changes(settings, replicates=replicates, seed=seed), out or _usual_folder(study, "search")
        options = resumption.options(threads, overwrite, device, scheduler, shard=shard)
        found = search_with(study, claim, _over(over), maximize, out, options, keys)
        print(found)
        print(printable(f"Saved in {out}, with the landscape in search.png."))
    if strict and any(row["claim"] == claim for row in alarms(found.result)):
        raise typer.Exit(VIOLATED)


def certify(
    study: Study,
    claim: ClaimName,
    over: Ranges,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="By default, results/NAME.certify.")] = None,
    settings: Settings = None,
    replicates: Budget = None,
    seed: Seed = None,
    threads: Threads = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 unless the claim holds.")] = False,
    overwrite: Overwrite = False,
    device: Device = "cpu",
    scheduler: Scheduler = None,
    shard: Shard = None,
) -> None:
    """Show that a claim holds for all normal means or Bernoulli rates in a range."""
    with reporting(is_resumable=True) as resumption:
        from mcverify.api.certify import certify_with

        keys, out = changes(settings, replicates=replicates, seed=seed), out or _usual_folder(study, "certify")
        options = resumption.options(threads, overwrite, device, scheduler, shard=shard)
        proof = certify_with(study, claim, _over(over), out, options, keys)
        print(proof)
        print(printable(f"Saved in {out}, with the envelope in certify.png."))
    if strict and proof.verdict != "holds":
        raise typer.Exit(VIOLATED)
