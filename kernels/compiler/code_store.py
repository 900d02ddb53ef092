"""Keeps compiled code on disk, under a key that covers all that it was made from, so an entry is never out of date."""

import contextlib
import hashlib
import os
import pickle
import uuid
from pathlib import Path
from typing import Any

from numba.core import config
from numba.misc.appdirs import user_cache_dir

_MOST_ENTRIES = 2000
_CHECKSUM_BYTES = 32


def folder() -> Path:
    return Path(os.environ.get("MCVERIFY_CACHE_DIR") or config.CACHE_DIR or user_cache_dir("mcverify")) / "functions"


def load(key: str) -> Any:
    """What was saved under this key, or None if that is missing or damaged."""
    path = folder() / f"{key}.code"
    try:
        content = path.read_bytes()
    except OSError:
        return None
    if hashlib.sha256(content[_CHECKSUM_BYTES:]).digest() != content[:_CHECKSUM_BYTES]:
        return None
    with contextlib.suppress(OSError):
        path.touch()  # those that were used last are kept longest
    return pickle.loads(content[_CHECKSUM_BYTES:])


def save(key: str, item: Any) -> None:
    content, draft = pickle.dumps(item), folder() / f"{uuid.uuid4().hex}.draft"
    with contextlib.suppress(OSError):  # a full or read-only disk costs a compilation, not the run
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        draft.write_bytes(hashlib.sha256(content).digest() + content)
        draft.replace(folder() / f"{key}.code")
        entries = list(folder().iterdir())
        if len(entries) > _MOST_ENTRIES:
            for path in sorted(entries, key=os.path.getmtime)[: _MOST_ENTRIES // 2]:
                path.unlink()
