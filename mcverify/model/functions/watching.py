"""Follows the user's code line by line, to find a line or to give up on a long replicate."""

import contextlib
import math
import sys
import time
import types
from collections.abc import Callable, Iterator
from typing import Any

from numba.core import event

from mcverify.model.libraries import is_installed
from mcverify.util import position


class Stop(BaseException):
    """Ends the user's function. No `except Exception` of the user's catches it."""


@contextlib.contextmanager
def watching_lines(watch: Callable[[types.FrameType], None]) -> Iterator[None]:
    """Calls `watch` before each line of the user's own code, and as each of its functions returns."""

    def in_frame(frame: types.FrameType, kind: str, value: object) -> Any:
        watch(frame)
        return in_frame

    own: dict[str | None, bool] = {}

    def on_call(frame: types.FrameType, kind: str, value: object) -> Any:
        module = frame.f_globals.get("__name__")
        if module not in own:
            own[module] = module is not None and not is_installed(module)  # libraries make code that has no module
        return in_frame if own[module] else None

    previous = sys.gettrace()
    sys.settrace(on_call)
    try:
        yield
    finally:
        sys.settrace(previous)


class Stopwatch:
    """While it limits the user's code, it leaves out the time that Numba takes over a sampler at its first use."""

    def __init__(self) -> None:
        self._began, self._compiling = time.perf_counter(), event.TimingListener()

    def seconds(self) -> float:
        return time.perf_counter() - self._began - (float(self._compiling.duration) if self._compiling.done else 0.0)

    @contextlib.contextmanager
    def limiting(self, replicate: int, seconds: float) -> Iterator[None]:
        """Raises Stop at the user's first line after that time. A line that never ends is named by the watchdog."""

        def stop_if_late(frame: types.FrameType) -> None:
            if self.seconds() > seconds:
                raise Stop

        with (
            event.install_listener("numba:compiler_lock", self._compiling),
            position.at("", replicate, 1),
            watching_lines(stop_if_late) if seconds < math.inf else contextlib.nullcontext(),
        ):
            yield
