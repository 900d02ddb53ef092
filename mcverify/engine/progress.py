"""What a user sees, and can do, while a run lasts."""

import contextlib
import sys
from types import TracebackType
from typing import TYPE_CHECKING, Self

from mcverify.engine.watchdog import Watchdog
from mcverify.kernels.compiler import cache
from mcverify.util import interruption
from mcverify.util.formatting import printable

if TYPE_CHECKING:
    import rich.progress

_COMPILING = "compiling (first run only)"


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


class Progress:
    """Counts replicates. On a terminal it draws a bar; in a log it writes a line for each study.

    Shown or not, it names a replicate that does not end, and makes sure that Ctrl-C stops the run.
    """

    def __init__(self, is_shown: bool) -> None:
        self.is_shown = is_shown
        self.name = self.unit = ""
        self.total = 0
        self._has_compiled = False
        self._bar: rich.progress.Progress | None = None
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> Self:
        if self.is_shown:
            self._bar = _bar_if_on_a_terminal()
        if self._bar:
            self._task = self._bar.add_task("preparing", total=None, unit="")
            self._cleanup.enter_context(self._bar)
        if self.is_shown:
            self._cleanup.enter_context(cache.on_miss(self._note_compiling))
        watchdog = Watchdog(say)
        watchdog.start()
        self._cleanup.callback(watchdog.stop)
        self._cleanup.enter_context(interruption.reliable())
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._cleanup.__exit__(kind, error, trace)

    def expect(self, name: str, replicates: int, unit: str = "replicates") -> None:
        """A study, or another round of it, is about to run. Rare mode counts other things than replicates."""
        is_another_study, is_new = name != self.name, (name, unit) != (self.name, self.unit)
        self.name, self.unit = name, unit
        self.total = replicates if is_new else self.total + replicates
        if self._bar:
            if is_new:
                self._bar.reset(self._task)
            self._bar.update(self._task, description=printable(name), total=self.total, unit=unit)
        elif self.is_shown and is_another_study:
            say(f"running {name}")

    def advance(self, replicates: int) -> None:
        if self._bar:
            self._bar.update(self._task, advance=replicates, description=printable(self.name))

    def _note_compiling(self) -> None:
        if self._bar:
            self._bar.update(self._task, description=_COMPILING)
        elif not self._has_compiled:
            say(_COMPILING)
        self._has_compiled = True


def _bar_if_on_a_terminal() -> "rich.progress.Progress | None":
    from rich import console, progress

    terminal = console.Console(stderr=True)
    if not terminal.is_terminal and not terminal.is_jupyter:
        return None
    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TextColumn("{task.completed:,.0f} {task.fields[unit]}"),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
        console=terminal,
        transient=True,
        refresh_per_second=4,
    )
