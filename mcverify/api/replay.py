"""`mc.replay`: one replicate again, with its data."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from mcverify.engine.jobs import JobMaker
from mcverify.engine.spot_check import spot_check
from mcverify.engine.worker import single_threaded_blas
from mcverify.errors import InputError, option
from mcverify.evidence.rare.runs import Runs, Target
from mcverify.evidence.records import Record
from mcverify.inputs.tables import Table
from mcverify.kernels.numerics.scratch import aligned_rows
from mcverify.model.comparisons.logs import Log, messages_in
from mcverify.model.experiment import Experiment, Simulation
from mcverify.model.layout import Layout, Method
from mcverify.results.result import Result, Results, load
from mcverify.storage.compatibility import code_change
from mcverify.storage.folder import Store
from mcverify.study.cell_records import stored_setting
from mcverify.study.discovery import find_experiment, stop_if_loading
from mcverify.study.plan import Setting
from mcverify.util import files, spans
from mcverify.util.formatting import printable


@dataclass(frozen=True)
class Replay:
    """One replicate: its `outcomes` by name, and the arrays behind them in `data`."""

    cell: str
    replicate: int
    parameters: dict[str, Any]
    outcomes: dict[str, float | np.ndarray]  # in a comparison, each name is METHOD.OUTCOME
    data: dict[str, np.ndarray]
    error: str | None  # the exception that the replicate raised
    messages: tuple[str, ...] = ()  # in a comparison, each error and warning, with the method that gave it

    def save(self, path: str | Path) -> None:
        """Write the arrays as a .npz file."""
        arrays: dict[str, Any] = {name: array for name, array in self.data.items() if array.dtype != object}
        with files.replacing(Path(path)) as file:
            np.savez(file, **arrays)

    def __repr__(self) -> str:
        lines = [f"cell {self.cell}, replicate {self.replicate}"]
        lines += self.messages
        if self.error and not self.messages:
            lines.append(f"raised {self.error}")
        lines.append("")
        for name, value in self.outcomes.items():
            lines.append(f"{name} = {_abridged(value) if isinstance(value, np.ndarray) else repr(value)}")
        lines.append("")
        for name, array in self.data.items():
            shape = f" {' × '.join(map(str, array.shape))}" if array.size > 1 else ""
            lines += [f"{name}{shape}:", _abridged(array)]
        return printable("\n".join(lines))


def _abridged(array: np.ndarray) -> str:
    return np.array2string(array, threshold=40, precision=6, max_line_width=100)


def replay(
    run: Result | Results | str | Path,
    cell: str | None = None,
    replicate: int | None = None,
    *,
    experiment: Experiment | str | None = None,
) -> Replay:
    """Compute one replicate of a run again, with the same bits as before.

    Parameters
    ----------
    run
        A result, or its folder.
    cell
        The cell's name, or the start of it. A study of one cell needs none.
    replicate
        Its number, counted from 0, which is the default. In rare mode, the `witness` of a row gives a sample that
        fails its claim, and the default is the first such row's.
    experiment
        Needed only for one that was defined in a notebook, or whose file has moved.

    Returns
    -------
    Replay

    Examples
    --------
    >>> import mcverify as mc
    >>> replay(mc.run("selection", replicates=100), replicate=7).data["z"].shape
    (10,)
    """
    stop_if_loading()
    cell = cell.as_py() if isinstance(cell, pa.Scalar) else cell
    replicate = replicate.as_py() if isinstance(replicate, pa.Scalar) else replicate
    result = _study_holding(load(run) if isinstance(run, str | Path) else run, cell)
    record, manifest = result.record(cell), result.manifest
    replicate = _first_rare_witness(result, record) if replicate is None else replicate
    rare_run = _rare_run(record, replicate)
    model = _experiment(result, experiment)
    setting, replicate = _setting(result, record, model), int(replicate)
    with single_threaded_blas():
        maker = JobMaker(model, model.ready([setting.parameters], manifest.mode), manifest.seed)
        if reason := spot_check(maker, [record], {record.id: setting}, manifest, [record.id]):
            raise _would_differ(result, reason)
        methods = tuple(method for method in record.method_keys if method in maker.method_keys)
        if edited := {m.name for m in maker.methods} & {m.name for m in record.methods if m not in methods}:
            raise _would_differ(result, f"the method {min(edited)} has been edited. Run the study again first")
        job = maker.job(record.id, setting, tuple(record.ranges), methods, spans.span(replicate, replicate + 1))
        simulation, out = maker.simulation(job.cell), aligned_rows(job.layout.size, 1)
        logs: dict[Method, Log] = {}
        if rare_run is None:
            raised, data = simulation.fill_and_log(replicate, 1, out, logs), simulation.data(replicate)
        else:
            raised, data = None, _fill_failing_sample(result, simulation, job.layout, rare_run, out)
    outcomes: dict[str, float | np.ndarray] = {}
    for method in methods:
        hidden: set[str] = set()
        if method:  # what it does not give, and the flags that say so
            hidden = {name for name, flag in record.premises.items() if out[job.layout.row(flag, None, method), 0] == 0}
            hidden.update(record.premises.values())
        elif rare_run and rare_run.target.estimator == "union":  # which computes no other outcome
            hidden = record.ranges.keys() - {rare_run.target.event.outcome}
        for name in (name for name in record.ranges if name not in hidden):
            values = out[job.layout.rows([name], method), 0]
            outcomes[f"{method.name}.{name}" if method else name] = values if name in record.lengths else values.item()
    copies = {name: np.array(array) for name, array in data.items()}  # the originals may be a cached design
    messages = tuple(f"{message.headline(name)}: {message}" for name, message in messages_in(logs))
    return Replay(record.id, replicate, record.columns(), outcomes, copies, raised[1] if raised else None, messages)


class _RareRun(NamedTuple):
    target: Target
    stored: Runs  # only this one


def _first_rare_witness(result: Result, record: Record) -> int:
    for place, (_, check) in enumerate(record.rare_checks):
        if (run := check.judge(record, result.manifest.delta).witness) is not None:
            return record.replicate_of_run(place, run)
    return 0


def _rare_run(record: Record, replicate: int) -> _RareRun | None:
    """The run of rare mode that has this number, or None if a plain replicate has."""
    is_number, checks = hasattr(replicate, "__index__"), record.rare_checks
    if is_number and 0 <= replicate < record.replicates:
        return None
    if not checks:
        raise InputError(f"replicate {replicate!r} is not in the run, which has 0 to {record.replicates - 1}")
    if is_number and replicate >= 0:
        run, place = divmod(int(replicate) - record.replicates, len(checks))
        target = checks[place][1].target
        if target in record.rare_runs and run in record.rare_runs[target].numbers:
            return _RareRun(target, record.rare_runs[target].within(run, run + 1))
    raise InputError(f"replicate {replicate!r} is not in the run: give the witness of one of its rows")


def _fill_failing_sample(
    result: Result, simulation: Simulation, layout: Layout, run: _RareRun, out: np.ndarray
) -> dict[str, np.ndarray]:
    """Returns its data."""
    from mcverify.engine.rare.chains import Subject  # which a plain replay need not wait to import
    from mcverify.engine.rare.replay import failing_sample

    number = int(run.stored.numbers[0])
    sample = failing_sample(Subject(simulation, layout, run.target), run.stored.route, number)
    if not np.allclose(sample.runs.totals, run.stored.totals, rtol=1e-7, atol=0):
        raise _would_differ(result, f"run {number} of rare mode now gives another estimate")
    out[:, 0] = sample.column
    return sample.data


def _study_holding(results: Result | Results, cell: str | None) -> Result:
    if isinstance(results, Result):
        return results
    found = [name for name, r in results.items() if any(c.startswith(cell or "") for c in r.cells["cell"].to_pylist())]
    if len(found) != 1:
        raise InputError(f"this folder holds several studies: replay from one of {', '.join(found or results)}")
    return results[found[0]]


def _would_differ(result: Result, reason: str) -> InputError:
    return InputError(f"a replay of {result.manifest.experiment} would differ from the run: {reason}")


def _experiment(result: Result, given: Experiment | str | None) -> Experiment:
    manifest = result.manifest
    source = given or (result.plan and result.plan.experiment) or manifest.reference
    if not source:
        raise InputError(f"{manifest.experiment} was not defined in a file: give it with {option('experiment')}")
    experiment = find_experiment(source, Path())[0]
    if experiment.name != manifest.experiment:
        raise InputError(f"the run is of {manifest.experiment}, not {experiment.name}")
    if reason := code_change(manifest, experiment.identity()):
        raise _would_differ(result, reason)
    return experiment


def _setting(result: Result, record: Record, experiment: Experiment) -> Setting:
    if result.plan and record.id in result.plan.settings:
        return result.plan.settings[record.id]

    def table_of(label: str) -> Table | None:
        digest = result.manifest.tables.get(label)
        if digest and result.path:
            return Store(result.path).read_table(label, digest)
        return next((table for table in result.plan.tables if table.label == label), None) if result.plan else None

    return stored_setting(record, experiment.parameters, experiment, table_of)
