"""The sizes past which a table is refused before it is read."""

from mcverify.errors import InputError
from mcverify.util.limits import memory_limit, require_memory

BYTES_PER_BYTE = 5  # of memory, to read a file
MAX_UNPACKED_BYTES = 500_000_000  # a few seconds of unpacking, at the most


def unpacked_limit() -> int:
    """The most that is taken from a source whose size is known only once it has been read."""
    return min(MAX_UNPACKED_BYTES, memory_limit() // BYTES_PER_BYTE)


def require_unpacked_size(source: str, size: int) -> None:
    if size > unpacked_limit():
        raise InputError(
            f"{source} unpacks to more than the limit of {unpacked_limit() / 1e6:,.0f} MB: "
            "give it as a plain CSV or Parquet file"
        )


def require_cells(source: str, rows: int, columns: int) -> None:
    require_memory(24 * rows * columns, f"{source}, of {rows:,} rows × {columns:,} columns,")
