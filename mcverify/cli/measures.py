"""`mcverify measures`: the performance of methods, from a comparison's folder or a table of estimates."""

from pathlib import Path
from typing import Annotated

import typer
from typer.models import OptionInfo

import mcverify as mc
from mcverify.cli.output import display


def _columns(help_text: str) -> OptionInfo:
    option: OptionInfo = typer.Option(metavar="COLS", help=help_text)
    return option


def measures(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="DIR_OR_FILE",
            help="A comparison's folder; or text, a workbook or Parquet, with a row for each replicate.",
        ),
    ],
    estimate: Annotated[
        list[str] | None, _columns("The estimates. Several columns, with commas between, are methods.")
    ] = None,
    truth: Annotated[list[str] | None, typer.Option(metavar="VALUE_OR_COL", help="The true value.")] = None,
    se: Annotated[list[str] | None, _columns("Standard errors: a column for each column of estimates.")] = None,
    df: Annotated[
        list[str] | None, typer.Option(metavar="VALUE_OR_COL", help="Degrees of freedom, for t intervals from --se.")
    ] = None,
    lower: Annotated[list[str] | None, _columns("The intervals' lower limits.")] = None,
    upper: Annotated[list[str] | None, _columns("Their upper limits.")] = None,
    p_value: Annotated[list[str] | None, _columns("Power is the share of these that are at most 1 - level.")] = None,
    by: Annotated[list[str] | None, _columns("The columns that make groups, separated by commas.")] = None,
    level: Annotated[
        float | None, typer.Option(help="Of the intervals made from --se, and of the tests.", show_default="0.95")
    ] = None,
    null: Annotated[
        float | None,
        typer.Option(help="Without p-values, power is the share of intervals that omit this.", show_default="0"),
    ] = None,
    reference: Annotated[
        str | None, typer.Option(metavar="METHOD", help="The method that the others are compared with.")
    ] = None,
    replicate: Annotated[str | None, typer.Option(metavar="COL", help="Pairs the methods' rows.")] = None,
    chosen: Annotated[
        list[str] | None, typer.Option("--measures", metavar="NAMES", help="Only these, separated by commas.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help=".parquet, .csv, .tsv, .tex or .md.")] = None,
    header: Annotated[bool, typer.Option(help="With no header, columns are named by number, from 1.")] = True,
    separator: Annotated[str | None, typer.Option(metavar="MARK", help="Between cells; also tab or space.")] = None,
    decimal: Annotated[str | None, typer.Option(metavar="MARK", help="The decimal mark: a point or a comma.")] = None,
    skip: Annotated[int, typer.Option(metavar="COUNT", help="Lines above the table.")] = 0,
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="A workbook's sheet, by name or number.")] = None,
) -> None:
    """Bias, coverage and so on, with Monte Carlo errors, from a comparison or a table of estimates."""
    from mcverify.results.terminal.measures import measures_overview

    found = mc.measures(
        file, estimate=estimate, truth=truth, se=se, df=df, lower=lower, upper=upper, p_value=p_value, by=by or (),
        level=level, null=null, reference=reference, replicate=replicate, measures=chosen, out=out, header=header,
        separator=separator, decimal=decimal, skip=skip, sheet=sheet,
    )  # fmt: skip
    display(measures_overview(found))
