"""What this machine allows, and the sizes past which a request is refused."""

import contextlib
import functools
import gc
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

from mcverify.errors import InputError

MAX_CELLS = 100_000
MAX_REPLICATES = 10**15  # counts stay exact in float64
MAX_STUDY_BYTES = 10_000_000
MAX_FORMULA_LENGTH = 1000
MAX_THREADS = 4096


@functools.cache
def memory_limit() -> int:
    """Three quarters of what the machine, its container and `ulimit -v` allow."""
    limits = [psutil.virtual_memory().total]
    with contextlib.suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    if hasattr(psutil, "RLIMIT_AS") and (cap := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) > 0:
        limits.append(cap)
    return 3 * min(limits) // 4


def require_memory(size: float, purpose: str) -> None:
    if size > memory_limit():
        raise InputError(
            f"{purpose} needs about {size / 1e9:,.1f} GB of memory, "
            f"and the limit here is {memory_limit() / 1e9:,.1f} GB"
        )


@contextlib.contextmanager
def rare_collections() -> Iterator[None]:
    """A large grid is millions of small objects that stay alive, which the collector would keep rescanning."""
    thresholds = gc.get_threshold()
    gc.set_threshold(max(thresholds[0], 100_000))
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def checked_threads(threads: Any) -> int:
    if threads is None:
        return usable_cores()
    if not hasattr(threads, "__index__") or not 1 <= threads <= MAX_THREADS:
        raise InputError(f"threads = {threads!r}: give a whole number from 1 to {MAX_THREADS}")
    return int(threads)
