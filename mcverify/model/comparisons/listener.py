"""Calls a user's function in Python, and counts the exceptions and the warnings of each replicate."""

import contextlib
import os
import sys
import threading
import time
import traceback
import types
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from mcverify.model.comparisons.logs import ERROR, WARNING, Log, Origin
from mcverify.model.functions.program import WrongOutcomes, exit_error
from mcverify.model.functions.recheck import MixedReplicates
from mcverify.util import position

FAILED: Any = object()
# Python's filters of warnings belong to the whole process, and libraries change them as they work.
FILTERS_LOCK = threading.RLock()

_LONGEST_TEXT = 300
# These speak of code and not of a replicate, and many come only once in a process, as a module is imported.
_IGNORED = (DeprecationWarning, PendingDeprecationWarning, ImportWarning, ResourceWarning)

_called: "weakref.WeakSet[Callable[..., Any]]" = weakref.WeakSet()  # in this process


def _text(message: object) -> str:
    words = " ".join(str(message).split()).encode(errors="backslashreplace").decode()
    return words if len(words) <= _LONGEST_TEXT else words[:_LONGEST_TEXT] + "…"


class Listener:
    """For one function of the user's. Only the replicates in `counted` reach the log."""

    def __init__(self, log: Log, function: Callable[..., Any], counted: range, is_of_data: bool = False) -> None:
        self.log, self.counted = log, counted
        self._function, self._file, self._is_of_data = function, function.__code__.co_filename, is_of_data
        self._heard: dict[Origin, set[str]] = {}

    @contextlib.contextmanager
    def listening(self, share: float = 1.0) -> Iterator[None]:
        """Every warning is heard, whatever filters the user has set, so that all workers count alike.

        `share` is the part of the time that goes on replicates which are counted.
        """
        with FILTERS_LOCK, warnings.catch_warnings(action="always"), np.errstate(all="warn", under="ignore"):
            for category in _IGNORED:
                warnings.simplefilter("ignore", category)
            warnings.showwarning = self._hear
            self._progress, self._began = position.current().numbers, time.perf_counter()
            self._is_first, self._share = self._function not in _called, share
            position.current().counter = None
            yield
            self.log.seconds += self._seconds()

    def _seconds(self) -> float:
        return self._share * (time.perf_counter() - self._began)

    def call(self, replicate: int, function: Callable[[int], Any]) -> Any:
        """function(replicate), or FAILED."""
        self._progress[position.REPLICATE] = replicate
        return self.call_for(range(replicate, replicate + 1), function)

    def call_for(self, replicates: range, function: Callable[[int], Any], only_if_quiet: bool = False) -> Any:
        """One call, with the first of these replicates, whose messages count for all of them.

        With `only_if_quiet`, any message makes it FAILED, and is not counted.
        """
        try:
            value = function(replicates.start)
        except (MemoryError, MixedReplicates):  # no fault of the replicate
            raise
        except SystemExit as error:
            raise exit_error(replicates.start, error) from None
        except Exception as error:
            self._heard[self._origin_of(error)], value = {_text(error)}, FAILED
        if self._heard and only_if_quiet:
            self._heard = {}
            return FAILED
        if self._heard and len(replicates) > 1:
            whole = f", somewhere in a batch of {len(replicates)}"
            self._heard = {origin: {text + whole for text in texts} for origin, texts in self._heard.items()}
        if self._heard or self._is_first:
            self._count(range(max(replicates.start, self.counted.start), min(replicates.stop, self.counted.stop)))
        return value

    def count_failures(self, replicates: np.ndarray, error: Exception) -> None:
        """Machine code has raised this in each of these replicates, which are in order."""
        counted = replicates[(replicates >= self.counted.start) & (replicates < self.counted.stop)]
        if counted.size:
            self.log.note(self._origin_of(error), [_text(error)], int(counted[0]), counted.size)

    def _origin_of(self, error: Exception) -> Origin:
        category = "" if isinstance(error, WrongOutcomes) else type(error).__name__
        place = self._place(reversed(list(traceback.walk_tb(error.__traceback__))))
        return Origin(ERROR, category, place, self._is_of_data)

    def _count(self, replicates: range) -> None:
        heard, self._heard = self._heard, {}
        if self._is_first:
            _called.add(self._function)
            self.log.first_calls += len(replicates)
            self.log.first_seconds += self._seconds()
            self._is_first = False
        if replicates:
            for origin, texts in heard.items():
                self.log.note(origin, texts, replicates.start, len(replicates))
            if not self._is_of_data and any(origin.kind == WARNING for origin in heard):
                self.log.warned += len(replicates)

    def _hear(self, message: Warning | str, category: type[Warning], *_: object, **__: object) -> None:
        place = self._place(traceback.walk_stack(sys._getframe()))
        self._heard.setdefault(Origin(WARNING, category.__name__, place, self._is_of_data), set()).add(_text(message))

    def _place(self, innermost_first: Iterable[tuple[types.FrameType, int]]) -> str:
        for frame, line in innermost_first:
            if frame.f_code.co_filename == self._file:
                return f"{os.path.basename(self._file)}, line {line}"
            if frame.f_code is Listener.call_for.__code__:
                break
        return ""
