"""`mc.merge`: shards into the run that they are parts of."""

import contextlib
import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mcverify.errors import InputError
from mcverify.evidence.records import Record, Run
from mcverify.evidence.summary import tabulate
from mcverify.inputs.tables import Table
from mcverify.results.result import load
from mcverify.storage import compatibility
from mcverify.storage.folder import Store
from mcverify.storage.kept_rows import KeptRows
from mcverify.util import files, spans

Shard = tuple[Store, Run]


def merge(folders: Iterable[str | Path], out: str | Path, *, overwrite: bool = False) -> Any:
    """Join every shard of a study, or of a folder of studies, into `out`. The shards are left as they are."""
    paths, out = [Path(folder) for folder in folders], Path(out)
    studies: dict[str, list[Path]] = {}
    for path in paths:
        if out.resolve() == path.resolve():
            raise InputError(f"{out} is one of the shards: choose another --out")
        inside = [folder for folder in sorted(path.glob("*")) if Store(folder).holds_a_run()]
        if not Store(path).holds_a_run() and not inside:
            raise InputError(f"{path} holds no run")
        for folder in [path] if Store(path).holds_a_run() else inside:
            studies.setdefault("" if folder == path else folder.name, []).append(folder)
    if not studies or ("" in studies and len(studies) > 1):
        raise InputError("give the folders of all the shards of one study, or of one folder of studies")
    with contextlib.ExitStack() as cleanup:
        joined = []
        for name, members in studies.items():
            shards, target = _checked_shards(members), Store(out / name)
            cleanup.callback(target.unlock)
            if not target.holds_a_run():
                target.refuse_foreign_files()
            elif not overwrite:
                raise InputError(f"{target.path} already holds a run: choose another --out, or pass --overwrite")
            joined.append((target, shards, _joined(shards)))
        for target, shards, run in joined:
            _write(target, shards, run)
    return load(out)


def _checked_shards(paths: list[Path]) -> list[Shard]:
    """One of each, in order. A shard that is named twice counts once."""
    shards: dict[int, Shard] = {}
    for path in paths:
        store = Store(path)
        run = store.read()
        if run.manifest.shard is None:
            raise InputError(f"{path} is not a shard")
        index, count = run.manifest.shard
        for first_store, first in list(shards.values())[:1]:
            if reason := _difference(first, run):
                raise InputError(f"{first_store.path} and {path} are of different studies: {reason}")
        if not run.manifest.finished or store.log.damaged or KeptRows(store.replicates).damaged:
            raise InputError(f"{path}, shard {index}/{count}, is unfinished or damaged: run it again to resume it")
        shards.setdefault(index, (store, run))
    if missing := [f"{index}/{count}" for index in range(1, count + 1) if index not in shards]:
        listing = ", ".join(missing[:50]) + (f" and {len(missing) - 50} more" if len(missing) > 50 else "")
        raise InputError(f"missing shard{'s' * (len(missing) > 1)} {listing}")
    return [shards[index] for index in sorted(shards)]


def _difference(first: Run, other: Run) -> str:
    if reason := compatibility.conflict(first.manifest, other.manifest):
        return reason
    counts = [(run.manifest.shard or [0, 0])[1] for run in (first, other)]
    if counts[0] != counts[1]:
        return f"one is a shard of {counts[0]}, and the other of {counts[1]}"
    if first.manifest.delta != other.manifest.delta or first.records.keys() != other.records.keys():
        return "their cells or their delta differ"
    for cell, record in first.records.items():
        twin = other.records[cell]
        if (record.replicates, record.keep) != (twin.replicates, twin.keep):
            return "their replicates or their keep differ"
        if repr((record.claims, list(record.ranges))) != repr((twin.claims, list(twin.ranges))):  # NaN is not NaN
            return "their claims or outcomes differ"
    return ""


def _joined(shards: list[Shard]) -> Run:
    runs = [run for _, run in shards]
    devices = sorted({device for run in runs for device in run.manifest.devices})
    manifest, records = dataclasses.replace(runs[0].manifest, shard=None, devices=devices), {}
    for cell, first in runs[0].records.items():
        record: Record = dataclasses.replace(first, assigned=(), tallies={}, seconds=0.0, raised=None)
        for part in (run.records[cell] for run in runs):
            if spans.intersection(record.assigned, part.assigned):
                raise InputError("the shards overlap, since they were extended in different steps: run them afresh")
            record.assigned = spans.union(record.assigned, part.assigned)
            record.absorb(part.tallies, part.seconds, part.raised)
        records[cell] = record
    return Run(manifest, records)


def _write(target: Store, shards: list[Shard], run: Run) -> None:
    target.lock()
    target.clear()
    source = shards[0][0]
    target.write_tables(
        Table(source.read_table(digest), digest, label) for label, digest in run.manifest.tables.items()
    )
    target.begin(run)
    target.log.write(run.records.values())
    kept = KeptRows(target.replicates)
    for store, _ in shards:
        for path, footer in KeptRows(store.replicates).footers.items():
            kept.append(files.read_parquet(path), footer)
    run.manifest.finished = True
    target.finish(run, tabulate(run))
