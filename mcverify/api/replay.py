"""`mc.replay`: one replicate again, with its data."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mcverify.engine.spot_check import is_reproduced, is_upgraded, stored_setting
from mcverify.engine.worker import single_threaded_blas
from mcverify.errors import InputError
from mcverify.evidence.records import Record
from mcverify.kernels.numerics.scratch import aligned_rows
from mcverify.model.experiment import Cell, Experiment
from mcverify.results.result import Result, Results, load
from mcverify.storage.folder import Store
from mcverify.study.discovery import find_experiment, stop_if_loading
from mcverify.study.plan import Setting
from mcverify.util import files
from mcverify.util.formatting import printable


@dataclass(frozen=True)
class Replay:
    cell: str
    replicate: int
    parameters: dict[str, Any]
    outcomes: dict[str, float]
    data: dict[str, np.ndarray]
    error: str | None  # the exception that the replicate raised

    def save(self, path: str | Path) -> None:
        """Write the arrays as a .npz file."""
        arrays: dict[str, Any] = {name: array for name, array in self.data.items() if array.dtype != object}
        with files.replacing(Path(path)) as file:
            np.savez(file, **arrays)

    def __repr__(self) -> str:
        lines = [f"cell {self.cell}, replicate {self.replicate}", *([f"raised {self.error}"] if self.error else [])]
        lines += ["", *(f"{name} = {value!r}" for name, value in self.outcomes.items()), ""]
        for name, array in self.data.items():
            shape = f" {' × '.join(map(str, array.shape))}" * (array.size > 1)
            lines += [f"{name}{shape}:", np.array2string(array, threshold=40, precision=6, max_line_width=100)]
        return printable("\n".join(lines))


def replay(run: Any, cell: str | None = None, replicate: int = 0, *, experiment: Any = None) -> Replay:
    """Compute one replicate of a run, given as a Result or a folder, with the same bits as before.

    `experiment` is needed only for one that was defined in a notebook, or whose file has moved.
    """
    stop_if_loading()
    result = _study_holding(load(run) if isinstance(run, str | Path) else run, cell)
    record = result.record(cell)
    if not hasattr(replicate, "__index__") or not 0 <= replicate < record.replicates:
        raise InputError(f"replicate {replicate!r} is not in the run, which has 0 to {record.replicates - 1}")
    model = _experiment(result, record, experiment)
    setting, wanted = _setting(result, record, model), tuple(name in record.ranges for name in model.outcomes)
    with single_threaded_blas():
        ours = Cell(setting.parameters, setting.key, result.manifest.seed, wanted)
        simulation = model.ready([ours], None)(ours)
        out = aligned_rows(len(wanted), 1)
        raised, data = simulation.fill(int(replicate), 1, out), simulation.data(int(replicate))
    outcomes = {name: float(out[row, 0]) for row, name in enumerate(model.outcomes) if wanted[row]}
    copies = {name: np.array(array) for name, array in data.items()}  # the originals may be a cached design
    return Replay(record.id, int(replicate), record.columns(), outcomes, copies, raised[1] if raised else None)


def _study_holding(results: Any, cell: str | None) -> Result:
    if not isinstance(results, Results):
        return results
    found = [name for name, r in results.items() if any(c.startswith(cell or "") for c in r.cells["cell"].to_pylist())]
    if len(found) != 1:
        raise InputError(f"this folder holds several studies: replay from one of {', '.join(found or results)}")
    return results[found[0]]


def _experiment(result: Result, record: Record, given: Any) -> Experiment:
    manifest = result.manifest
    source = given or (result.plan and result.plan.experiment) or manifest.reference
    if not source:
        raise InputError(f"{manifest.experiment} was not defined in a file: pass it, as mc.replay(..., experiment=...)")
    experiment = find_experiment(source, Path())[0]
    digest = experiment.identity().digest
    is_same = (experiment.name, digest) == (manifest.experiment, manifest.fingerprint)
    if not is_same and result.path and is_upgraded(manifest, experiment):
        with single_threaded_blas():
            is_same = is_reproduced(Store(result.path), manifest, record, experiment)
    if not is_same:
        raise InputError(f"the code of {manifest.experiment} has changed since this run, so a replay would differ")
    return experiment


def _setting(result: Result, record: Record, experiment: Experiment) -> Setting:
    if result.plan and record.id in result.plan.settings:
        return result.plan.settings[record.id]
    assert result.path is not None
    return stored_setting(Store(result.path), result.manifest, record, experiment)
