"""`mcverify bench`: this machine's speed on each installed kernel, at its defaults."""

import contextlib
import platform
import re
import time
from pathlib import Path
from typing import Any

import pyarrow as pa
from rich.console import Group, RenderableType

from mcverify.api.run import run
from mcverify.model.decorator import FunctionExperiment
from mcverify.model.experiment import Experiment
from mcverify.results.terminal import text
from mcverify.storage.folder import refuse_foreign_table
from mcverify.study.discovery import experiment_names, find_experiment
from mcverify.util import files
from mcverify.util.limits import checked_threads
from mcverify.version import __version__

FILE = "bench.parquet"


def processor() -> str:
    with contextlib.suppress(OSError, IndexError):
        return str(re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0])
    return platform.processor() or platform.machine()


def measure(out: Path, threads: int | None, device: str, seconds: float) -> pa.Table:
    """End to end, for each experiment's first outcome, with compilation left out."""
    refuse_foreign_table(out / FILE, ["experiment", "replicates_per_second"])
    counts = [1] if device == "cuda" else sorted({1, checked_threads(threads)})
    rows = []
    for name in experiment_names():
        experiment = find_experiment(name, Path())[0]
        has_defaults = not any(field.is_required() for field in experiment.parameters.model_fields.values())
        is_kernel = not isinstance(experiment, FunctionExperiment)
        if has_defaults and is_kernel and (device != "cuda" or experiment.simulation.has_gpu_kernel()):
            for count in counts:
                rate = _rate(experiment, seconds, threads=count, device=device)
                rows.append({"experiment": name, "device": device, "threads": count, "replicates_per_second": rate})
    table = pa.Table.from_pylist([row | {"processor": processor(), "version": __version__} for row in rows])
    files.write_parquet(table, out / FILE)
    return table


def _rate(experiment: Experiment, seconds: float, **options: Any) -> float:
    def timed(replicates: int) -> float:
        start = time.perf_counter()
        run(experiment, replicates=replicates, claims=[], outcomes=list(experiment.outcomes)[:1], keep=0, **options)
        return time.perf_counter() - start

    timed(replicates := 64)
    while (elapsed := timed(replicates)) < seconds:
        replicates = int(replicates * min(30.0, 1.3 * seconds / elapsed))
    return replicates / elapsed


def as_table(table: pa.Table) -> RenderableType:
    header = ["experiment", "device", "threads", "replicates a second"]
    rows = [
        [r["experiment"], r["device"], r["threads"], f"{r['replicates_per_second']:,.0f}"] for r in table.to_pylist()
    ]
    return Group(text.line(processor(), "bold"), text.table(header, rows, header[2:]))
