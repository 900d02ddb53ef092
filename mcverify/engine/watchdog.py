"""Names a replicate that is taking far too long, while it runs."""

import sys
import threading
import time
import traceback
from collections.abc import Callable

from mcverify.engine.backends.pool import open_pools
from mcverify.util import position
from mcverify.util.position import Place

PATIENCE_SECONDS = 5.0
_BLOCK_PATIENCE = 6  # times as long, where only the block of replicates is known
_COMPILERS = ("numba.", "mcverify.kernels.compiler.jit", "mcverify.model.compiling")


def local_places() -> list[Place]:
    """The replicates that this process's threads are computing. A thread that is compiling has not begun."""
    frames, places = sys._current_frames(), []
    for running in position.of_all_threads():
        if (place := running.place()) and running.thread in frames:
            modules = [frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(frames[running.thread])]
            if not any(str(module).startswith(_COMPILERS) for module in modules):
                places.append(place)
    frames.clear()  # it holds this very frame: a cycle, which would keep the data of every thread alive
    return places


class Watchdog:
    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._patience = PATIENCE_SECONDS
        self._seen_since: dict[Place, float] = {}
        self._named: Place | None = None
        self._is_stopped = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._watch, name="mcverify watchdog", daemon=True).start()

    def stop(self) -> None:
        self._is_stopped.set()

    def _watch(self) -> None:
        while not self._is_stopped.wait(PATIENCE_SECONDS / 10):
            pools = list(open_pools)
            places = [*local_places(), *(place for pool in pools for place in pool.remote_places())]
            if (slow := self._overdue(places, time.monotonic())) and not self._is_stopped.is_set():
                setting = max((pool.setting_at(slow) for pool in pools), default="")
                seconds = time.monotonic() - self._seen_since[slow]
                self._say(f"{slow}{setting} is still running after {seconds:.0f} s. If it never ends, press Ctrl-C")

    def _overdue(self, places: list[Place], now: float) -> Place | None:
        """One at a time. If that one ends after all, replicates are just slow, and the next must take far longer."""
        if self._named is not None and self._named not in places:
            self._patience, self._named = 4 * (now - self._seen_since[self._named]), None
        self._seen_since = {place: self._seen_since.get(place, now) for place in places}
        if self._named is None:
            for place, since in self._seen_since.items():
                if now - since > self._patience * (1 if place.size == 1 else _BLOCK_PATIENCE):
                    self._named = place
                    return place
        return None
