"""report.html, and the files beside it."""

import base64
import io
import re
import warnings
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure

from mcverify.evidence.kinds import check_of
from mcverify.evidence.verdicts import VERDICTS
from mcverify.results.report import figures, style, typesetting, wide_tables
from mcverify.results.report.slack import steps_in
from mcverify.results.report.view import Row, View
from mcverify.results.result import Result, Results, studies_of
from mcverify.results.terminal import overview
from mcverify.storage.report_files import write_report_files
from mcverify.util import formatting
from mcverify.util.limits import rare_collections

_MOST_VERDICTS, _MOST_TABLE_ROWS = 1000, 200  # on the page; the files have all


class _Files:
    """A report's files, under names that are safe and distinct whatever users have called their claims."""

    def __init__(self) -> None:
        self.contents, self.taken = dict[str, bytes](), set[str]()

    def name(self, *parts: str) -> str:
        name = re.sub(r"[^A-Za-z0-9_-]+", "_", "-".join(filter(None, parts)))[:100]
        while name.lower() in self.taken:
            name += "_"
        self.taken.add(name.lower())
        return name


@rare_collections()
def write_report(results: Any, folder: Path) -> Path:
    views, output = [View(result) for result in studies_of(results)], _Files()
    is_folder = isinstance(results, Results)
    rows = [(view, row) for view in views for claim in view.claims.values() for row in claim]
    rows.sort(key=lambda pair: (VERDICTS.index(pair[1]["verdict"]), pair[1]["fallacy"]))
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mcverify.results.report", "."),
        autoescape=True,
        finalize=_visible,
        trim_blocks=True,
    )
    page = environment.get_template("report.html").render(
        title=(results.path or folder).name if is_folder else results.manifest.name,
        is_folder=is_folder,
        counts={verdict: n for verdict in VERDICTS if (n := sum(row["verdict"] == verdict for _, row in rows))},
        verdicts=[_verdict(view, row) for view, row in rows[:_MOST_VERDICTS]],
        hidden=len(rows) - _MOST_VERDICTS,
        studies=[_study(view, output, view.result.manifest.name * is_folder) for view in views],
        most_rows=_MOST_TABLE_ROWS,
    )
    write_report_files(folder, output.contents | {"report.html": page.encode()}, results.path)
    return folder / "report.html"


def _visible(value: Any) -> Any:
    return formatting.printable(value) if type(value) is str else value


def _verdict(view: View, row: Row) -> dict[str, Any]:
    claim, show = view.claim(row), formatting.number if row["kind"] == "mean" else formatting.level
    has_witness = row["verdict"] == "violated" and row["witness"] is not None
    return {
        "row": row,
        "study": view.result.manifest.name,
        "settings": view.label(row["cell"]),
        "statement": claim.statement,
        "symbols": check_of(claim).symbols(),
        "estimate": formatting.with_error(row["estimate"], row["mcse"]),
        "interval": f"{show(row['lower'])} to {show(row['upper'])}" if row["lower"] is not None else "",
        "tightness": formatting.number(row["tightness"], 3),
        "failure_ratio": formatting.number(row["failure_ratio"], 3),
        "replay": has_witness and overview.replay_command(view.result, row["cell"], row["witness"]),
    }


def _study(view: View, output: _Files, prefix: str) -> dict[str, Any]:
    result, tables, drawn = view.result, list(wide_tables.wide_tables(view)), []
    for kind, options in figures.choices(view):
        figure, caption = figures.draw(view, kind, None, Figure, **options)
        name, images = output.name(prefix, kind, *options.values()), _images(figure)
        for suffix, content in images.items():
            output.contents[f"figures/{name}.{suffix}"] = content
        steps = steps_in(view, options["cell"]) if kind == "slack" else []
        costs = [f"{step.claim} costs a factor of {step.probability}" for step in steps if step.probability]
        caption += f" In failure probability, {'; '.join(costs)}." * bool(costs)
        drawn.append({"name": name, "caption": caption, "png": base64.b64encode(images["png"]).decode()})
    for table in tables:
        name = output.name(prefix, table.name)
        output.contents[f"tables/{name}.tex"] = typesetting.latex(table).encode()
        output.contents[f"tables/{name}.md"] = typesetting.markdown(table).encode()
    failures = [
        (view.label(cell) or cell, count, result.state.records[cell].raised)
        for cell, count in overview.failure_counts(result).items()
    ]
    return {
        "manifest": result.manifest,
        "paragraphs": result.manifest.description.split("\n\n"),
        "shared": overview.shared_settings(result),
        "figures": drawn,
        "tables": tables,
        "failures": failures,
        "methods": methods(result),
    }


def _images(figure: Figure) -> dict[str, bytes]:
    images = {}
    with matplotlib.rc_context(style.RC), warnings.catch_warnings(action="ignore", category=UserWarning):
        for suffix, metadata in (("png", {"Software": None}), ("pdf", {"CreationDate": None})):
            figure.savefig(buffer := io.BytesIO(), format=suffix, metadata=metadata)
            figure.set_layout_engine("none")  # once is enough, and it is half the time
            images[suffix] = buffer.getvalue()
    return images


def methods(result: Result) -> str:
    manifest, versions = result.manifest, result.manifest.versions
    kinds = set(result.summary["interval_kind"].to_pylist())
    failed = sum(overview.failure_counts(result).values())
    devices = ["CUDA GPU" if device == "cuda" else "CPU" for device in manifest.devices]
    sentences = [
        f"We simulated {formatting.count(len(result.cells), 'setting')} of the {manifest.experiment} model with "
        f"{overview.replicate_counts(result)} replicates each, from seed {manifest.seed}.",
        "A setting was stopped once its verdicts were settled." * manifest.until_decided,
        f"Random numbers came from {manifest.generator}, with a separate stream for each replicate.",
        (
            f"Verdicts rest on confidence sequences that hold for all {len(result.summary):,} comparisons at once, and "
            f"at any stopping time, with probability at least 1 − delta, where delta = {manifest.delta:g}."
        )
        * bool(len(result.summary)),
        "For means of unbounded outcomes that guarantee is asymptotic." * ("asymptotic" in kinds),
        f"{formatting.count(failed, 'replicate')} failed, and each verdict stands whichever way they are counted."
        if failed
        else "No replicate failed.",
        f"We used mcverify {versions['mcverify']} (Python {versions['python']}, Numba {versions['numba']}, NumPy "
        f"{versions['numpy']}, SciPy {versions['scipy']}) on a {' and a '.join(devices)}.",
    ]
    return " ".join(filter(None, sentences))
