"""`mc.merge`: shards into the run that they are parts of."""

import contextlib
import dataclasses
import itertools
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from mcverify.engine import spot_check
from mcverify.errors import InputError, option
from mcverify.evidence.records import Record
from mcverify.results.result import Result, Results, load
from mcverify.storage import compatibility
from mcverify.storage.comparison_tables import comparison_tables
from mcverify.storage.folder import Store
from mcverify.storage.kept_rows import KeptRows, schema_for
from mcverify.storage.manifest import FORMAT_VERSION, Run
from mcverify.util import spans

_MOST_LISTED = 50


class Shard(NamedTuple):
    store: Store
    run: Run
    kept: KeptRows


def merge(folders: Iterable[str | Path], out: str | Path, *, overwrite: bool = False) -> Result | Results:
    """Join every shard of a study, or of a folder of studies, into the run that they are parts of.

    Parameters
    ----------
    folders
        The folder of each shard. They are left as they are.
    out
        The folder that gets the whole run. If a merge of these shards was interrupted there, it is finished.
    overwrite
        Delete another run that is in that folder.

    Returns
    -------
    Result or Results

    Examples
    --------
    >>> import mcverify as mc
    >>> parts = [mc.run("selection", replicates=1000, shard=f"{i}/2", out=f"part{i}") for i in (1, 2)]
    >>> merge(["part1", "part2"], "whole").cells["replicates"].to_pylist()
    [1000]
    """
    out = Path(out)
    with contextlib.ExitStack() as cleanup:
        joined = []
        for name, members in _shards_by_study([Path(folder) for folder in folders], out).items():
            shards, target = _checked_shards(members), Store(out / name)
            run = _joined(shards, target.path)
            cleanup.callback(target.unlock)
            target.refuse_foreign_files()
            target.require_room_for(run.manifest)
            if target.holds_a_run() and not overwrite and not _is_this_merge(target, run):
                raise InputError(
                    f"{target.path} already holds a run: "
                    f"choose another {option('out')}, or pass {option('overwrite', True)}"
                )
            joined.append((target, shards, run))
        for target, _, _ in joined:
            target.lock()
        for target, shards, run in joined:
            _write(target, shards, run)
    return load(out)


def _shards_by_study(paths: list[Path], out: Path) -> dict[str, list[Path]]:
    """The shards of a single study have the key ""."""
    studies: dict[str, list[Path]] = {}
    for path in paths:
        if out.resolve() == path.resolve():
            raise InputError(f"{out} is one of the shards: choose another {option('out')}")
        inside = [folder for folder in sorted(path.glob("*")) if Store(folder).holds_a_run()]
        if not Store(path).holds_a_run() and not inside:
            raise InputError(f"{path} holds no run")
        for folder in [path] if Store(path).holds_a_run() else inside:
            studies.setdefault("" if folder == path else folder.name, []).append(folder)
    if not studies or ("" in studies and len(studies) > 1):
        raise InputError("give the folders of all the shards of one study, or of one folder of studies")
    return studies


def _is_this_merge(target: Store, run: Run) -> bool:
    """If so, the folder holds nothing that the shards do not."""
    stored = target.read_manifest()
    is_same = stored.merged_from == run.manifest.merged_from and not compatibility.conflict(stored, run.manifest)
    return is_same and stored.study == run.manifest.study


def _checked_shards(paths: list[Path]) -> list[Shard]:
    """One of each, in order. A shard that is named twice counts once."""
    shards: dict[int, Shard] = {}
    for path in paths:
        store = Store(path)
        shard = Shard(store, store.read(), KeptRows(store.replicates))
        manifest = shard.run.manifest
        if manifest.shard is None:
            raise InputError(f"{path} is not a shard")
        if manifest.format < FORMAT_VERSION:
            raise InputError(
                f"{path} was stored by mcverify {manifest.versions['mcverify']}: merge it with that release"
            )
        index, count = manifest.shard
        first = next(iter(shards.values()), None)
        if first and (reason := _difference(first.run, shard.run)):
            raise InputError(f"{first.store.path} and {path} are of different studies: {reason}")
        shard.kept.find_damage()
        if not manifest.finished or store.checkpoints.damaged or shard.kept.damaged:
            raise InputError(f"{path}, shard {index}/{count}, is unfinished or damaged: run it again to resume it")
        shards.setdefault(index, shard)
    if lacking := count - len(shards):
        missing = (f"{index}/{count}" for index in range(1, count + 1) if index not in shards)
        listing = ", ".join(itertools.islice(missing, _MOST_LISTED))
        if lacking > _MOST_LISTED:
            listing += f" and {lacking - _MOST_LISTED:,} more"
        raise InputError(f"missing {'shard' if lacking == 1 else 'shards'} {listing}")
    return [shards[index] for index in sorted(shards)]


def _difference(first: Run, other: Run) -> str:
    if reason := compatibility.conflict(first.manifest, other.manifest):
        return reason
    counts = [(run.manifest.shard or [0, 0])[1] for run in (first, other)]
    if counts[0] != counts[1]:
        return f"one is a shard of {counts[0]}, and the other of {counts[1]}"
    if first.manifest.delta != other.manifest.delta or first.records.keys() != other.records.keys():
        return "their cells or their delta differ"
    if first.manifest.study.get("runs") != other.manifest.study.get("runs"):
        return "their runs differ"
    both = dataclasses.replace(other.manifest, earlier_versions=[])
    both.add_history(first.manifest)
    for cell, record in first.records.items():
        twin = other.records[cell]
        if (record.replicates, record.keep) != (twin.replicates, twin.keep):
            return "their replicates or their keep differ"
        if record.methods != twin.methods:
            return "their methods differ"
        if repr((record.claims, list(record.ranges))) != repr((twin.claims, list(twin.ranges))):  # NaN is not NaN
            return "their claims or outcomes differ"
        for method in record.samples.keys() & twin.samples.keys():
            ours, theirs = record.samples[method], twin.samples[method]
            is_comparable = (ours.start, ours.outcomes) == (theirs.start, theirs.outcomes)
            if is_comparable and (reason := spot_check.difference(record, ours, theirs, both)):
                return reason
        if any(runs.route != twin.rare_runs.get(target, runs).route for target, runs in record.rare_runs.items()):
            return f"the pilots of cell {cell} chose different levels: run all shards on one kind of processor"
    return ""


def _joined(shards: list[Shard], folder: Path) -> Run:
    def from_folder(path: Path) -> str:
        return os.path.relpath(path.resolve(), folder.resolve())

    first = shards[0].run.manifest
    manifest = dataclasses.replace(
        first,
        shard=None,
        finished=False,
        earlier_versions=[],
        source=first.source and from_folder(shards[0].store.path.resolve() / first.source),
        merged_from=[from_folder(shard.store.path) for shard in shards],
    )
    for shard in shards:
        manifest.add_history(shard.run.manifest)
    records = {}
    for cell, model in shards[0].run.records.items():
        record: Record = dataclasses.replace(
            model, assigned=(), tallies={}, rare_runs={}, seconds=0.0, raised=None, samples={}, logs={}
        )
        for part in (shard.run.records[cell] for shard in shards):
            if spans.intersection(record.assigned, part.assigned):
                raise InputError("the shards overlap, since they were extended in different steps: run them afresh")
            record.assigned = spans.union(record.assigned, part.assigned)
            record.absorb(part.tallies, part.seconds, part.raised)
            record.absorb_logs(part.logs)
            for sample in part.samples.values():
                record.add_to_sample(sample)
            for target, runs in part.rare_runs.items():
                record.rare_runs[target] = record.rare_runs.get(target, runs).joined(runs)
        records[cell] = record
    return Run(manifest, records)


def _write(target: Store, shards: list[Shard], run: Run) -> None:
    tables = [shards[0].store.read_table(label, digest) for label, digest in run.manifest.tables.items()]
    target.clear()
    target.write_tables(tables)
    target.write_plan(run)
    target.write_manifest(run.manifest)
    target.checkpoints.write(run.records, run.records)
    kept = KeptRows(target.replicates)
    kept.schema = schema_for(run.manifest.outcomes, run.records.values())
    for shard in shards:
        kept.copy_from(shard.kept)
    run.manifest.finished = True
    target.finish(run, run.tables(), comparison_tables(run, kept))
