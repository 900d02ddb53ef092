"""The files that a user's code opens for reading. An edit to one rare record would pass a spot check."""

import contextlib
import functools
import hashlib
import os
import sys
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from mcverify.model.libraries import is_installed

_CODE = (".py", ".pyc", ".so", ".pyd")  # the user's code is identified by its meaning, and a library's by its version
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/", sys.prefix + os.sep, sys.base_prefix + os.sep)

_watching = threading.local()


def _is_for_the_user() -> bool:
    """Whether the user's code made the call, itself or through a library, and not by importing something."""
    frame: Any = sys._getframe(2)
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        if module.startswith(("mcverify.", "importlib.", "numba.")):
            return False
        if not is_installed(module):
            return True
        frame = frame.f_back
    return False


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or (opened := getattr(_watching, "opened", None)) is None or isinstance(arguments[0], int):
        return
    path = os.path.abspath(os.fsdecode(arguments[0]))
    if not path.endswith(_CODE) and not path.startswith(_SYSTEM) and _is_for_the_user():
        opened[path] = opened.get(path, False) or bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))


@functools.cache
def _listen() -> None:
    sys.addaudithook(_on_event)  # for good: Python cannot remove one


@contextlib.contextmanager
def noting_reads(paths: set[str]) -> Iterator[None]:
    """Add the files that the user's code reads meanwhile on this thread. One that it also writes is not its data."""
    _listen()
    opened: dict[str, bool] = {}
    before, _watching.opened = getattr(_watching, "opened", None), opened
    try:
        yield
    finally:
        _watching.opened = before
        paths.update(path for path, is_written in opened.items() if not is_written)


def digests_of(paths: Iterable[str]) -> dict[str, str]:
    """Of those that exist here."""
    digests = {}
    for path in sorted(paths):
        if os.path.isfile(path):
            with contextlib.suppress(OSError), Path(path).open("rb") as file:
                digests[path] = hashlib.file_digest(file, "sha256").hexdigest()[:32]
    return digests
