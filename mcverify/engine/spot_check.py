"""Computes a few stored replicates again. That catches what no hash can: a file that is read, or a library."""

import time
from collections.abc import Collection, Iterator, Mapping

import numpy as np

from mcverify.engine.jobs import JobMaker
from mcverify.evidence.records import KeptBlock, Record
from mcverify.storage.manifest import Manifest
from mcverify.study.plan import Setting
from mcverify.util import spans

_SECONDS = 0.5  # shared among the cells
_MOST_SECONDS = 2.0  # after which only cells that are to be added to are checked
_RELATIVE_ROUNDING = 1e-7
_ABSOLUTE_ROUNDING = 1e-12  # of a value that is 0 but for rounding, which another processor or library changes


def _in_bounded_time(records: Collection[Record], required: Collection[str]) -> Iterator[tuple[Record, float]]:
    """Cells with the seconds that each may take. A cell's name is a hash, so their order is a fair sample."""
    deadline = time.monotonic() + _MOST_SECONDS
    for record in sorted(records, key=lambda record: record.id):
        if record.id in required or time.monotonic() < deadline:
            yield record, _SECONDS / len(records)


def difference(record: Record, stored: KeptBlock, found: KeptBlock, manifest: Manifest) -> str:
    """How two blocks of the same replicates disagree beyond rounding; empty if they do not."""
    count = min(stored.stop, found.stop) - stored.start
    before, now = stored.values[:, :count], found.values[:, :count]
    if before.shape != now.shape:
        return f"in cell {record.id}, the length of an array has changed"
    size = np.abs(before).max(axis=1, where=np.isfinite(before), initial=0.0, keepdims=True)
    floor = _ABSOLUTE_ROUNDING * (size if manifest.has_one_environment() else np.maximum(size, 1.0))
    agrees = np.isclose(now, before, rtol=_RELATIVE_ROUNDING, atol=floor, equal_nan=True)
    if agrees.all():
        return ""
    column, row = np.argwhere(~agrees.T)[0]
    outcome = [name for name in stored.outcomes for _ in range(record.lengths.get(name, 1))][row]
    subject = f"{outcome} of {stored.method.name}" if stored.method else outcome
    return (
        f"replicate {stored.start + column} of cell {record.id} has changed: {subject} was {before[row, column]:.10g}, "
        f"and is now {now[row, column]:.10g}. {_likely_cause(manifest)}"
    )


def _likely_cause(manifest: Manifest) -> str:
    changes = [
        f"{name} {earlier[name]} → {version}"
        for earlier in manifest.earlier_versions[-1:]
        for name, version in manifest.versions.items()
        if earlier.get(name, version) != version
    ]
    if changes:
        return f"The likely cause is a change of version ({', '.join(changes)})"
    return "The likely cause is a change in a file that the code reads, or in a library that it calls"


def spot_check(
    maker: JobMaker,
    records: Collection[Record],
    settings: Mapping[str, Setting],
    manifest: Manifest,
    required: Collection[str],
) -> str:
    """The first difference between these cells' samples and what the code now gives; empty if there is none."""
    for record, seconds in _in_bounded_time(records, required):
        for method, sample in record.samples.items():
            if method in maker.method_keys:
                span = spans.span(sample.start, sample.stop)
                found = maker.rows_now(settings[record.id], sample.outcomes, method, span, seconds)
                if reason := difference(record, sample, found, manifest):
                    return reason
    return ""


def take_common_samples(maker: JobMaker, records: Collection[Record], settings: Mapping[str, Setting]) -> list[Record]:
    """Give a shard's cells their first replicates as samples, so that a merge can compare shards without the code."""
    sampled = []
    for record, seconds in _in_bounded_time([record for record in records if not record.samples], ()):
        first = spans.span(0, record.sample_size())
        for method in maker.method_keys:
            record.add_to_sample(maker.rows_now(settings[record.id], tuple(record.ranges), method, first, seconds))
        sampled.append(record)
    return sampled
