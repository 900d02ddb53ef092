"""What a search or a certificate leaves in its folder: a table with its words, and a figure."""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from mcverify.errors import InputError, option
from mcverify.util import files

FORMATS = ("png", "pdf")
MARK = "Drawn by mcverify"  # in a figure's metadata, which tells it from a user's
_VERBS, _WORDS = ("search", "certify"), b"mcverify.words"


def write_finding(folder: Path, verb: str, table: pa.Table, words: str) -> None:
    files.write_parquet(table.replace_schema_metadata({_WORDS: words}), folder / f"{verb}.parquet")


def findings_in(folder: Path) -> list[str]:
    """Each in words."""
    found = []
    for verb in _VERBS:
        with contextlib.suppress(*files.DAMAGE):
            found.append(pq.read_schema(folder / f"{verb}.parquet").metadata[_WORDS].decode())
    return found


def _is_ours(path: Path) -> bool:
    try:
        return not path.is_symlink() and MARK.encode() in path.read_bytes()
    except OSError:
        return False


def refuse_foreign_figure(folder: Path, name: str) -> None:
    for kind in FORMATS:
        path = folder / f"{name}.{kind}"
        if os.path.lexists(path) and not _is_ours(path):
            raise InputError(
                f"{path} was not drawn by mcverify, and would be lost: move it, or choose another {option('out')}"
            )


def remove_figure(folder: Path, name: str) -> None:
    for kind in FORMATS:
        if _is_ours(path := folder / f"{name}.{kind}"):
            path.unlink()


def write_figure(folder: Path, name: str, contents: Mapping[str, bytes]) -> None:
    """`contents` has the figure in each format."""
    refuse_foreign_figure(folder, name)
    for kind, content in contents.items():
        with files.replacing(folder / f"{name}.{kind}", durable=False) as file:
            file.write(content)
