"""The record of which files a report wrote, so that only those are ever replaced or removed.

A file is ours if the record lists it with its present content. One that the user has edited has become theirs.
"""

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from mcverify.errors import InputError, RunError, option
from mcverify.storage.older_reports import unrecorded_files
from mcverify.util import files

RECORD = ".mcverify-report.json"
_OUR_NAMES = re.compile(r"report\.html|figures/[\w-]+\.(png|pdf)|tables/[\w-]+\.(tex|md)", re.ASCII)
_HERE = "."


class _Written(NamedTuple):
    source: str | None  # the folder of the results, from the report's
    digests: dict[str, list[str]]  # a file has two while it is being replaced


def write_report_files(folder: Path, contents: Mapping[str, bytes], source: Path | None) -> None:
    """Put a report in place of the last one, or refuse before anything is written."""
    old, digests = _read(folder), {name: _digest(content) for name, content in contents.items()}
    for name, digest in digests.items():
        path = folder / name
        if os.path.lexists(path.parent) and not path.parent.is_dir():
            raise InputError(f"{path.parent} is not a folder: move it, or choose another {option('out')}")
        if os.path.lexists(path) and not _has_content(path, [digest, *old.digests.get(name, [])]):
            raise InputError(
                f"{path} was not written by a report, or has been edited since, and would be lost: "
                f"move it, or choose another {option('out')}"
            )
    place = None if source is None else os.path.relpath(source.resolve(), folder.resolve())
    new = {name: [digest] for name, digest in digests.items()}
    both = {name: [*old.digests.get(name, []), *new.get(name, [])] for name in old.digests | new}
    _write(folder, _Written(place, both))  # first, so that an interruption leaves no file unclaimed
    _remove(folder, {name: found for name, found in old.digests.items() if name not in new})
    for name, content in contents.items():
        with files.replacing(folder / name, durable=False) as file:
            file.write(content)
    _write(folder, _Written(place, new))


def remove_reports_of(run: Path) -> None:
    """Remove the reports that a change to this run makes stale: its own, and that of its folder of studies."""
    run = run.resolve()
    for folder in (run, run.parent):
        written = _read(folder)
        is_of_parent = written.source == _HERE and not (folder / "run.json").exists()
        if written.source == os.path.relpath(run, folder) or is_of_parent:
            _remove(folder, written.digests)
            (folder / RECORD).unlink(missing_ok=True)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _has_content(path: Path, digests: list[str]) -> bool:
    try:
        return path.is_file() and not path.is_symlink() and _digest(path.read_bytes()) in digests
    except OSError:
        return False


def _read(folder: Path) -> _Written:
    try:
        written = _Written(**json.loads((folder / RECORD).read_bytes()))
        return written._replace(digests={n: list(d) for n, d in written.digests.items() if _OUR_NAMES.fullmatch(n)})
    except (OSError, ValueError, TypeError, AttributeError):
        contents, is_of_studies = unrecorded_files(folder)
    is_here = bool(contents) and is_of_studies != (folder / "run.json").exists()
    return _Written(_HERE if is_here else None, {name: [_digest(content)] for name, content in contents.items()})


def _write(folder: Path, written: _Written) -> None:
    with files.replacing(folder / RECORD) as file:
        file.write(json.dumps(written._asdict(), indent=1).encode())


def _remove(folder: Path, digests: Mapping[str, list[str]]) -> None:
    ours = [folder / name for name, found in digests.items() if _has_content(folder / name, found)]
    try:
        for path in sorted(ours, key=lambda path: path.parent == folder):  # the page vouches for older reports' files
            path.unlink()
    except OSError as error:
        raise RunError(f"cannot remove the old report's {error.filename}: {error.strerror}") from error
    for subfolder in {path.parent for path in ours} - {folder}:
        with contextlib.suppress(OSError):
            subfolder.rmdir()
