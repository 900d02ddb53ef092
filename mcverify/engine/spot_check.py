"""Computing part of a stored run again, which shows whether new code still gives its numbers."""

import math

import numpy as np

from mcverify.engine.worker import Job, Worker
from mcverify.evidence.records import Manifest, Record
from mcverify.kernels.reduce.moments import SIZE, START
from mcverify.model.experiment import Cell, Experiment
from mcverify.model.layout import Layout
from mcverify.model.parameters import validated
from mcverify.storage.compatibility import version_changes
from mcverify.storage.folder import Store
from mcverify.study.plan import Setting, identify

_SAMPLE = 64  # replicates of each cell, at the least


def stored_setting(store: Store, manifest: Manifest, record: Record, experiment: Experiment) -> Setting:
    tables = manifest.tables
    values = {name: value for name, value in record.parameters.items() if name in experiment.parameters.model_fields}
    values |= {name: store.read_table(tables[v]) for name, v in values.items() if isinstance(v, str) and v in tables}
    parameters = validated(experiment.parameters, values, "parameter")
    return Setting(parameters, identify(experiment, parameters, manifest.seed)[1])


def is_upgraded(manifest: Manifest, experiment: Experiment) -> bool:
    """Whether a built-in experiment's code differs from a run's because mcverify or Python does.

    A user's code never qualifies: an edit that came with the upgrade might change only rare replicates.
    """
    is_built_in = experiment.simulation.__module__.startswith("mcverify.experiments.")
    is_same = (manifest.experiment, list(manifest.outcomes)) == (experiment.name, list(experiment.outcomes))
    return is_built_in and is_same and bool(version_changes(manifest))


def is_reproduced(store: Store, manifest: Manifest, record: Record, experiment: Experiment) -> bool:
    """Whether the shortest stretches whose moments are stored have the same ones now, up to rounding."""
    setting = stored_setting(store, manifest, record, experiment)
    wanted = tuple(name in record.ranges for name in experiment.outcomes)
    cell = Cell(setting.parameters, setting.key, manifest.seed, wanted)
    worker = Worker(experiment.simulation, 1)
    stretches: dict[tuple[int, int], dict[str, np.ndarray]] = {}
    for outcome in record.ranges:
        left = _SAMPLE
        for node in sorted(record.tally(record.series(outcome)).nodes, key=lambda node: node[SIZE]):
            if left > 0:
                stretches.setdefault((int(node[START]), int(node[START] + node[SIZE])), {})[outcome] = node
            left -= node[SIZE]
    for (start, stop), nodes in stretches.items():
        probes = tuple(map(record.series, nodes))
        (done,) = worker.run(
            [Job(record.id, cell, Layout(list(experiment.outcomes), {}), start, stop, probes, ())], math.inf
        )
        found = [done.tallies[probe].nodes[0] for probe in probes]
        if not np.allclose(found, list(nodes.values()), rtol=1e-7, atol=1e-12, equal_nan=True):
            return False
    return True
