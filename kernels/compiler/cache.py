"""A disk cache of compiled kernels that cannot go stale.

Numba's own key covers only the file that defines a function, so it misses an edit to a helper. Here an entry is
named by a hash of its module and of every kernel module that this one imports, directly or not.
"""

import contextlib
import functools
import hashlib
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys

_PACKAGE = "mcverify.kernels"
_ROOT = Path(__file__).parent.parent
_MODIFIED = {path: path.stat().st_mtime_ns for path in _ROOT.rglob("*.py")}
_LONGEST_WAIT = 60.0  # seconds, for another process that may have been suspended
# Parsing every module in full would add a tenth of a second to each start. A test compares the two readings.
_IMPORT = re.compile(r"^\s*from (mcverify\.kernels[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@functools.cache
def _file_of(module: str) -> Path:
    return _ROOT.joinpath(*module.removeprefix(_PACKAGE).split(".")).with_suffix(".py")


@functools.cache
def _source(module: str) -> str:
    return _file_of(module).read_text(encoding="utf-8")


@functools.cache
def imported_by(module: str) -> frozenset[str]:
    """The kernel modules that this one names in its import statements."""
    candidates = set()
    for origin, names in _IMPORT.findall(_source(module)):
        candidates |= {origin, *(f"{origin}.{name}" for name in re.findall(r"\w+", names))}
    return frozenset(name for name in candidates if _file_of(name).is_file())


@functools.cache
def _reached_from(module: str) -> list[str]:
    reached, pending = set(), [module]
    while pending:
        current = pending.pop()
        reached.add(current)
        pending += imported_by(current) - reached
    return sorted(reached)


@functools.cache
def digest_of(module: str) -> str:
    """A hash of a kernel module's source, and of all that it depends on."""
    return hashlib.sha256("".join(map(_source, _reached_from(module))).encode()).hexdigest()[:12]


@functools.cache
def _is_as_at_the_start(module: str) -> bool:
    """If not, a file may differ from the code that was imported from it."""
    return all(path.stat().st_mtime_ns == _MODIFIED.get(path) for path in map(_file_of, _reached_from(module)))


@functools.cache
def digest_of_all() -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(_ROOT.rglob("*.py")))).hexdigest()[:12]


@functools.cache
def _remove_old_entries(folder: str, module: str) -> None:
    """Those of this module's earlier sources, and those of modules beside it that no longer exist."""
    package, _, own_name = module.rpartition(".")
    for path in Path(folder).glob("*.nb[icl]"):  # indexes, code and locks
        name, digest, *_ = path.name.split(".")
        is_outdated = name == own_name and digest != digest_of(module)
        if is_outdated or not _file_of(f"{package}.{name}").is_file():
            path.unlink(missing_ok=True)


_listeners: list[Callable[[], None]] = []


@contextlib.contextmanager
def on_miss(listener: Callable[[], None]) -> Iterator[None]:
    """Have it called, on whichever thread needs a kernel, before one is compiled or waited for."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


def has_entries(kernel: Any) -> bool:
    """Whether it is cached for some types, or has no cache that could be filled."""
    cache = kernel._cache
    return not isinstance(cache, KernelCache) or any(Path(cache.cache_path).glob(f"{cache.stem}.*.nbi"))


class KernelCache(FunctionCache):
    """One index file for each version of the sources, signature and processor, so writers never collide."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._module = function.__module__
        digest = digest_of(self._module)  # read now, so that it describes the code that was imported
        self.stem = f"{self._module.rpartition('.')[2]}.{digest}.{function.__name__}"
        if not _is_as_at_the_start(self._module):
            raise RuntimeError(f"{self._module}, or a module that it imports, was edited while this process ran")

    def _select_file(self, signature: Any, codegen: Any) -> Path:
        """Returns its index's path."""
        variant = repr((self._impl.filename_base, signature, codegen.magic_tuple(), numba.__version__))
        stamp = hashlib.sha256(variant.encode()).hexdigest()[:16]
        name = f"{self.stem}.{stamp}"
        self._cache_file = IndexDataCacheFile(self._cache_path, name, stamp)
        return Path(self._cache_path, f"{name}.nbi")

    @contextlib.contextmanager
    def turn_to_compile(self, signature: Any, codegen: Any) -> Iterator[None]:
        """Waits for any other process that is compiling this entry, so that its work is not done again."""
        index = self._select_file(signature, codegen)
        with contextlib.ExitStack() as held:
            if not index.exists():
                for listener in list(_listeners):
                    listener()
                import filelock  # slow to import, and a warm start needs none

                with contextlib.suppress(OSError, NotImplementedError):  # the lock only saves time
                    held.enter_context(filelock.FileLock(index.with_suffix(".nbl"), timeout=_LONGEST_WAIT))
            yield

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        self._select_file(sig, target_context.codegen())
        # Numba would first import and register all that it can compile. Machine code needs only its runtime.
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        self._select_file(sig, data.codegen)
        with contextlib.suppress(OSError):  # a full disk costs a recompilation, not the run
            super().save_overload(sig, data)
            _remove_old_entries(self._cache_path, self._module)
