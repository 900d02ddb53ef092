"""Writing files so that each is either whole or absent."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from mcverify.errors import RunError

DAMAGE = (OSError, pa.ArrowException, ValueError, KeyError, TypeError)  # what reading a broken file raises


@contextlib.contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[BinaryIO]:
    partial = path.with_name(f".{path.name}.partial")  # readers of a folder of Parquet skip dot files
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise RunError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def write_parquet(table: pa.Table, path: Path, durable: bool = True, **options: Any) -> None:
    with replacing(path, durable) as file:
        pq.write_table(table, file, write_page_checksum=True, **options)


def read_parquet(path: Path, columns: list[str] | None = None) -> pa.Table:
    with pq.ParquetFile(path, page_checksum_verification=True) as file:
        return file.read(columns)


def numbered(folder: Path) -> list[Path]:
    """A folder's part files, oldest first."""
    return sorted(folder.glob("part-[0-9]*.parquet"))


def next_part(folder: Path, after: Path | None) -> Path:
    return folder / f"part-{int(after.stem.removeprefix('part-')) + 1 if after else 0:08d}.parquet"
