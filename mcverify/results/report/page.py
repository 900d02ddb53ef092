"""report.html, and the files beside it."""

import base64
import io
import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from mcverify.evidence.measure_table import retirement
from mcverify.evidence.verdicts import ASYMPTOTIC, VERDICTS
from mcverify.results.report import figures, style, typesetting, wide_tables
from mcverify.results.report.slack import steps_in
from mcverify.results.report.view import INDEX, METHOD, Row, View
from mcverify.results.result import Results
from mcverify.results.terminal import entries, overview
from mcverify.results.terminal.comparisons import complaints
from mcverify.results.terminal.settings import shared_settings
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
    is_folder, output = isinstance(results, Results), _Files()
    # In a folder, runs go by the names of their own folders, since several may be of one study.
    views = {
        name: View(result) for name, result in (results if is_folder else {results.manifest.name: results}).items()
    }
    counts = Counter(row["verdict"] for view in views.values() for row in view.rows)
    rows = [(name, positions) for name, view in views.items() for positions in _by_array(view)]
    rows.sort(key=lambda pair: (VERDICTS.index(pair[1][0]["verdict"]), pair[1][0]["fallacy"]))
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mcverify.results.report", "."),
        autoescape=True,
        finalize=_visible,
        trim_blocks=True,
    )
    page = environment.get_template("report.html").render(
        title=(results.path or folder).name if is_folder else results.manifest.name,
        is_folder=is_folder,
        counts={verdict: counts[verdict] for verdict in VERDICTS if counts[verdict]},
        verdicts=[_verdict(name, views[name], positions) for name, positions in rows[:_MOST_VERDICTS]],
        hidden=len(rows) - _MOST_VERDICTS,
        studies=[_study(name, view, output, name if is_folder else "") for name, view in views.items()],
        most_rows=_MOST_TABLE_ROWS,
    )
    write_report_files(folder, output.contents | {"report.html": page.encode()}, results.path)
    return folder / "report.html"


def _visible(value: Any) -> Any:
    return formatting.printable(value) if type(value) is str else value


def _by_array(view: View) -> list[list[Row]]:
    """Each line of the list of verdicts: one row, or the positions of an array with the worst first."""
    lines = defaultdict(list)
    for rows in view.claims.values():
        for row in rows:
            lines[row["claim"], row["cell"], row[METHOD]].append(row)
    return [sorted(rows, key=overview.urgency) for rows in lines.values()]


def _verdict(study: str, view: View, positions: list[Row]) -> dict[str, Any]:
    row = positions[0]
    check, interval = view.check(row), entries.interval(row)
    has_witness = row["verdict"] == "violated" and row["witness"] is not None
    counts = Counter(position["verdict"] for position in positions)
    tally = ", ".join(f"{count:,} {verdict}" for verdict, count in counts.items())
    return {
        "row": row,
        "study": study,
        "settings": view.labels.of(row),
        "method": row[METHOD],
        "positions": "" if row[INDEX] is None else f"At {view.axis_of(row)} = {row[INDEX]}, the worst of: {tally}.",
        "statement": check.claim.statement,
        "symbols": check.symbols(),
        "estimate": entries.estimate(view.result, row),
        "interval": f"{interval}, asymptotic" if interval and row["interval_kind"] == ASYMPTOTIC else interval,
        "tightness": formatting.number(row["tightness"], 3),
        "failure_ratio": formatting.number(row["failure_ratio"], 3),
        "replay": has_witness and overview.replay_command(view.result, row["cell"], row["witness"]),
    }


def _study(study: str, view: View, output: _Files, prefix: str) -> dict[str, Any]:
    result, tables, drawn = view.result, list(wide_tables.wide_tables(view)), []
    for kind, options in figures.choices(view):
        figure, caption = figures.draw(view, kind, None, Figure, **options)
        words = [value for value in options.values() if isinstance(value, str)]
        name, images = output.name(prefix, kind, *words), _images(figure)
        for suffix, content in images.items():
            output.contents[f"figures/{name}.{suffix}"] = content
        steps = steps_in(view, options["cell"]) if kind == "slack" else []
        costs = [f"{step.claim} costs a factor of {step.probability}" for step in steps if step.probability]
        if costs:
            caption += f" In failure probability, {'; '.join(costs)}."
        drawn.append({"name": name, "caption": caption, "png": base64.b64encode(images["png"]).decode()})
    for table in tables:
        name = output.name(prefix, table.name)
        output.contents[f"tables/{name}.tex"] = typesetting.latex(table).encode()
        output.contents[f"tables/{name}.md"] = typesetting.markdown(table).encode()
    failures = [
        (view.labels.of(view.cells[cell]) or cell, count, view.record(cell).raised)
        for cell, count in overview.failure_counts(result).items()
    ]
    return {
        "name": study,
        "manifest": result.manifest,
        "retirement": retirement(result.retired_methods),
        "paragraphs": result.manifest.description.split("\n\n"),
        "shared": shared_settings(result),
        "figures": drawn,
        "tables": tables,
        "failures": [] if view.methods else failures,
        "complaints": [(c.words, overview.replay_command(result, c.cell, c.replicate)) for c in complaints(result)],
        "methods": methods(view),
    }


def _images(figure: Figure) -> dict[str, bytes]:
    images = {}
    with style.applied():
        for suffix, metadata in (("png", {"Software": None}), ("pdf", {"CreationDate": None})):
            figure.savefig(buffer := io.BytesIO(), format=suffix, metadata=metadata)
            figure.set_layout_engine("none")  # once is enough, and it is half the time
            images[suffix] = buffer.getvalue()
    return images


def methods(view: View) -> str:
    """A paragraph for a paper."""
    result, manifest = view.result, view.result.manifest
    sentences = [
        f"We simulated {formatting.count(len(view.cells), 'setting')} of the {manifest.experiment} model with "
        f"{overview.effort(result)} each, from seed {manifest.seed}."
    ]
    if view.methods:
        current = [method for method in view.methods if method not in result.retired_methods]
        sentences.append(f"The same data were analysed by each method ({', '.join(current)}).")
    if result.retired_methods:
        sentences.append(retirement(result.retired_methods))
    estimators = {check.claim.estimator for cell in view.cells for _, check in view.record(cell).rare_checks}
    if "splitting" in estimators:
        sentences.append("Small probabilities were estimated by multilevel splitting, with levels fixed by a pilot.")
    if "union" in estimators:
        sentences.append("Small probabilities were estimated by importance sampling from a union of events.")
    if manifest.until_decided:
        sentences.append("A setting was stopped once its verdicts were settled.")
    sentences.append(f"Random numbers came from {manifest.generator}, with a separate stream for each replicate.")
    if manifest.common_draws:
        sentences.append("All settings used the same streams.")
    sentences += _guarantee(view)
    sentences += _failures(view)
    devices = ["CUDA GPU" if device == "cuda" else "CPU" for device in manifest.devices]
    software = list(dict.fromkeys(map(_software, [*manifest.earlier_versions, manifest.versions])))
    sentences.append(f"We used {' and '.join(software)} on a {' and a '.join(devices)}.")
    return " ".join(sentences)


def _software(versions: dict[str, str]) -> str:
    libraries = ", ".join(f"{name} {versions[name.lower()]}" for name in ("Python", "Numba", "NumPy", "SciPy"))
    return f"mcverify {versions['mcverify']} ({libraries})"


def _failures(view: View) -> list[str]:
    if view.methods:
        counts = Counter[str]()
        for row in view.rows_from(view.result.methods):
            counts[row[METHOD]] += row["failed"]
        each = ", ".join(f"{method} in {formatting.count(count, 'replicate')}" for method, count in (+counts).items())
        sentences = (
            [f"Some methods failed ({each}); measures rest on the replicates that gave an answer."] if each else []
        )
    else:
        failed = sum(overview.failure_counts(view.result).values())
        sentences = [f"{formatting.count(failed, 'replicate')} failed."] if failed else []
    if sentences and view.rows:
        sentences.append("Each verdict stands whichever way the failures are counted.")
    return sentences or ["No replicate failed."]


def _guarantee(view: View) -> list[str]:
    """Delta is said only of the rows that have a share of it."""
    total, apparent = len(view.rows), sum(row["interval_kind"] == ASYMPTOTIC for row in view.rows)
    sentences = []
    if apparent < total:
        whose = f"For {total - apparent:,} of the {total:,} checks, verdicts" if apparent else "Verdicts"
        which = "those" if apparent else f"all {formatting.count(total, 'check')}"
        sentences.append(
            f"{whose} rest on confidence sequences that hold for {which} at once, and at any stopping time, with "
            f"probability at least 1 − delta, where delta = {view.result.manifest.delta:g}."
        )
    if apparent:
        whose = f"For the other {apparent:,}, the" if apparent < total else "The"
        sentences.append(f"{whose} intervals are only asymptotic, so no verdict on them is guaranteed.")
    return sentences
