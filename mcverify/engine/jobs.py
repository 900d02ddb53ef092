"""Which replicates each cell is to have, and the jobs that compute those that it lacks."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from mcverify.engine.worker import Job, Worker
from mcverify.evidence.probes import Probe
from mcverify.evidence.records import KeptBlock, Record
from mcverify.model.experiment import Cell, Experiment, Simulation
from mcverify.model.layout import Layout, Method
from mcverify.model.parameters import canonical
from mcverify.storage.kept_rows import Owner
from mcverify.study.plan import Setting
from mcverify.util import spans
from mcverify.util.spans import Spans


def assign(record: Record, setting: Setting, replicates: int, shard: list[int] | None) -> None:
    """Set what the cell is to have. Asking for fewer replicates than it has takes none away."""
    if shard is None:
        record.replicates = max(replicates, record.reached())
        record.assigned = spans.span(0, record.replicates)
    elif replicates > record.replicates:
        # The parts rotate with the streams, which evens out cells that have fewer replicates than there are shards.
        index, count = shard
        part, start, more = (index - 1 + int(setting.key)) % count, record.replicates, replicates - record.replicates
        share = spans.span(start + more * part // count, start + more * (part + 1) // count)
        record.assigned, record.replicates = spans.union(record.assigned, share), replicates


def rows_to_keep(record: Record, method: Method | None, held: Mapping[Owner, Spans]) -> Spans:
    """The replicates whose rows the cell should hold, and does not."""
    wanted = spans.intersection(record.assigned, spans.span(0, record.keep))
    return spans.difference(wanted, held.get((record.id, method), ()))


class JobMaker:
    """Makes the jobs of one experiment. Cells that differ only in what claims read share theirs."""

    def __init__(self, experiment: Experiment, simulation: type[Simulation], seed: int) -> None:
        self.experiment, self.simulation, self.seed = experiment, simulation, seed
        self.methods = simulation.methods or experiment.methods()
        self.method_keys: tuple[Method | None, ...] = self.methods or (None,)  # as in `Record`
        self._shapes = functools.lru_cache(maxsize=256)(self._shape)
        self._read = functools.lru_cache(maxsize=256)(self._parameters_read)

    def _shape(
        self, lengths: tuple[tuple[str, int], ...], outcomes: tuple[str, ...], methods: tuple[Method | None, ...]
    ) -> tuple[Layout, tuple[bool, ...]]:
        layout = Layout(self.simulation.row_order or list(self.experiment.outcomes), dict(lengths), self.methods)
        return layout, layout.mask(outcomes, methods)

    def _parameters_read(self, outcomes: tuple[str, ...]) -> list[str]:
        unread = {name for name, readers in self.simulation.read_only_for.items() if not set(readers) & set(outcomes)}
        return [name for name in self.experiment.parameters.model_fields if name not in unread]

    def job(
        self, name: str, setting: Setting, outcomes: tuple[str, ...], methods: tuple[Method | None, ...], span: Spans
    ) -> Job:
        """A job that counts nothing yet, and returns the rows of all these replicates."""
        lengths = self.simulation.lengths(setting.parameters)
        layout, wanted = self._shapes(tuple(lengths.items()), outcomes, methods)
        return Job(
            name=f"{name} {hash(wanted)}",
            cell=Cell(setting.parameters, setting.key, self.seed, wanted),
            layout=layout,
            start=span[0][0],
            stop=span[0][1],
            probes=(),
            keep=span,
            outcomes=outcomes,
            methods=methods,
        )

    def rows_now(
        self, setting: Setting, outcomes: tuple[str, ...], method: Method | None, span: Spans, seconds: float
    ) -> KeptBlock:
        """Computed on this thread: the first of these replicates, and as many more as the time allows."""
        job = self.job(setting.name, setting, outcomes, (method,), span)
        (done,) = Worker(self.simulation, slots=1).run([job], seconds)
        return done.rows[0]._replace(values=np.hstack([block.values for block in done.rows]))

    def groups(self, records: Iterable[Record], settings: Mapping[str, Setting]) -> list[list[Record]]:
        """The cells, by the simulation that they need."""
        found: dict[object, list[Record]] = {}
        for record in records:
            setting, outcomes = settings[record.id], tuple(record.ranges)
            read = [canonical(getattr(setting.parameters, name)) for name in self._read(outcomes)]
            found.setdefault((setting.key, outcomes, repr(read)), []).append(record)
        return list(found.values())

    def missing(self, group: Sequence[Record], setting: Setting, held: Mapping[Owner, Spans]) -> Iterator[Job]:
        """The jobs that bring these cells' tallies and kept rows up to what is assigned.

        Over the span of one job, each cell's tally of each probe is either complete or empty.
        """
        live = self.method_keys
        gaps: dict[Spans, list[Probe]] = {}
        rows: list[tuple[Method | None, Spans]] = []
        keep: Spans = ()
        for record in group:
            probes = [probe for probe in record.probes if probe.method in live]
            if record.tallies:
                for probe in probes:
                    gaps.setdefault(spans.difference(record.assigned, record.covered(probe)), []).append(probe)
            else:
                gaps.setdefault(record.assigned, []).extend(probes)
            for method in live:
                if method in record.method_keys:
                    rows.append((method, rows_to_keep(record, method, held)))
                    keep = spans.union(keep, rows[-1][1])
        edges = {edge for found in (keep, *gaps, *[r.assigned for r in group]) for gap in found for edge in gap}
        for start, stop in itertools.pairwise(sorted(edges)):
            probes = [probe for gap, lacking in gaps.items() if spans.contains(gap, start) for probe in lacking]
            needed = {probe.method for probe in probes}
            needed.update([method for method, found in rows if spans.contains(found, start)])
            if needed:
                methods = tuple([method for method in live if method in needed])
                job = self.job(group[0].id, setting, tuple(group[0].ranges), methods, ((start, stop),))
                yield job._replace(probes=tuple(dict.fromkeys(probes)), keep=spans.union(keep, _sampled(group)))


def _sampled(group: Sequence[Record]) -> Spans:
    """The replicates that a spot check may later compare."""
    record = group[0]
    start = record.assigned[0][0] if record.assigned else 0
    return spans.span(start, start + record.sample_size())
