"""The figure that a search or a certificate leaves in its folder. A mark in its metadata tells it from a user's."""

import os
from collections.abc import Mapping
from pathlib import Path

from mcverify.errors import InputError, option
from mcverify.util import files

FORMATS = ("png", "pdf")
MARK = "Drawn by mcverify"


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
