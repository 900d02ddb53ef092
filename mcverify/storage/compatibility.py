"""What may join a stored run."""

from pathlib import Path

from mcverify.errors import InputError, option
from mcverify.model.data_files import digests_of
from mcverify.model.identity import Identity
from mcverify.storage.manifest import FORMAT_VERSION, Manifest


def _changed_file(before: dict[str, str], now: dict[str, str]) -> str:
    changed = [path for path, digest in now.items() if before.get(path, digest) != digest]
    return f"{changed[0]}, a file that the code reads, has changed" if changed else ""


def code_change(manifest: Manifest, identity: Identity) -> str:
    """Why this code would not give a run's numbers; empty if nothing says so."""
    if manifest.format < FORMAT_VERSION:
        return f"it was stored by mcverify {manifest.versions['mcverify']}, and only that release can add to it"
    if manifest.fingerprint != identity.digest:
        return "the simulation's code, or data that it reads, has changed"
    if reason := _changed_file(manifest.files, digests_of(manifest.files)):
        return reason
    for part, revision in identity.revisions.items():
        if (stored := manifest.revisions.get(part, revision)) != revision:
            return (
                f"a seed gives other numbers than in mcverify {manifest.versions['mcverify']}, which stored it "
                f"(revision {stored} of {part} has changed to {revision})"
            )
    return ""


def conflict(old: Manifest, new: Manifest) -> str:
    """Why the numbers of two runs must not be mixed; empty if they may."""
    if old.experiment != new.experiment:
        return f"the experiment is {old.experiment}, not {new.experiment}"
    if old.seed != new.seed:
        return f"the seed is {old.seed}, not {new.seed}"
    if old.common_draws != new.common_draws:
        return f"common_draws is {str(old.common_draws).lower()}"
    for label, digest in new.tables.items():
        if old.tables.get(label, digest) != digest:
            return f"the data in {label} has changed"
    if reason := _changed_file(old.files, new.files):
        return reason
    if new.mode and old.mode != new.mode:
        return f"its code ran in the mode {old.mode!r}, not {new.mode!r}"
    return code_change(old, Identity(new.fingerprint, new.revisions))


def _other_owner(old: Manifest, new: Manifest, folder: Path) -> str:
    """Two files of one name would share a default folder. A file that has moved, or been renamed, keeps its run."""
    owner, claimant = ((folder.resolve() / manifest.source).resolve() for manifest in (old, new))
    is_rival = old.name == new.name or owner.suffix == claimant.suffix
    if owner == claimant or not is_rival:
        return ""
    if owner.is_file():
        return f"it belongs to {owner}"
    if not old.source and claimant.suffix == ".toml" and old.name == new.name:
        return f"it belongs to {old.experiment} as run with no study file"
    return ""


def mixing_error(folder: Path, reason: str) -> InputError:
    return InputError(
        f"{folder} holds another run: {reason}. Results are never mixed: "
        f"choose another {option('out')}, or pass {option('overwrite', True)} to delete that run"
    )


def join_manifests(old: Manifest, new: Manifest, folder: Path) -> None:
    """Make `new` describe the folder, or refuse."""
    reason = _other_owner(old, new, folder) or conflict(old, new)
    if not reason and old.shard != new.shard:
        reason = "it is " + (f"shard {old.shard[0]}/{old.shard[1]}" if old.shard else "not a shard")
    if not reason and old.merged_from and not old.finished:
        reason = "it is a merge that was interrupted, which the same merge command finishes"
    if reason:
        raise mixing_error(folder, reason)
    new.add_history(old)
    new.source = new.source or old.source
