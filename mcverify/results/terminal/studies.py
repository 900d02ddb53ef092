"""A folder of studies: in full, or at a glance, with each one's verdicts and whatever needs a look."""

from typing import TYPE_CHECKING

from rich.console import Group, RenderableType

from mcverify.results.terminal import overview, settings, text
from mcverify.results.terminal.text import line
from mcverify.util import formatting

if TYPE_CHECKING:
    from mcverify.results.result import Results

_MOST_ALARMS = 20


def in_full(results: "Results") -> RenderableType:
    return Group(*(overview.overview(result, name) for name, result in results.items()))


def at_a_glance(results: "Results") -> RenderableType:
    studies, alarms, remarks = [], [], []
    for name, result in results.items():
        verdicts = overview.guarantee(result.shown, result.manifest.delta) or "no claims"
        studies.append([name, f"{len(result.cells):,}", overview.effort(result).removesuffix(" replicates"), verdicts])
        labels = settings.Labels(result)
        for row in overview.alarms(result):
            verdict = line(row["verdict"], overview.COLOURS[row["verdict"]])
            alarms.append([name, labels.of(row), overview.subject(row, "claim"), verdict])
        remarks += [line(f"{name}: {sentence}", "yellow") for sentence in overview.caveats(result)]
        if failed := sum(overview.failure_counts(result).values()):
            remarks.append(line(f"{name}: {formatting.count(failed, 'replicate')} failed.", "yellow"))
    parts: list[RenderableType] = [text.table(["study", "cells", "replicates", "verdicts"], studies, ["cells"]), ""]
    if alarms:
        parts += [
            line("These are not known fallacies:"),
            text.table(["study", "settings", "claim", "verdict"], alarms[:_MOST_ALARMS]),
        ]
        if len(alarms) > _MOST_ALARMS:
            parts.append(line(f"The first {_MOST_ALARMS} of {len(alarms):,}.", "dim"))
    else:
        parts.append(line("No claim is violated, known fallacies apart."))
    return Group(*parts, *remarks)
