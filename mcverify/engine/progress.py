"""The progress bar."""

import sys
from typing import Any

from mcverify.util.formatting import printable


class Progress:
    """Counts replicates. On a terminal it draws a bar; in a log it writes a line for each study."""

    def __init__(self, is_shown: bool) -> None:
        self.is_shown, self.name, self.total = is_shown, "", 0
        self.bar: Any = None
        self.task: Any = None

    def __enter__(self) -> "Progress":
        if self.is_shown:
            from rich import console, progress

            terminal = console.Console(stderr=True)
            if terminal.is_terminal or terminal.is_jupyter:
                self.bar = progress.Progress(
                    progress.TextColumn("{task.description}", markup=False),
                    progress.BarColumn(),
                    progress.TextColumn("{task.completed:,.0f} replicates"),
                    progress.TimeElapsedColumn(),
                    progress.TimeRemainingColumn(),
                    console=terminal,
                    transient=True,
                    refresh_per_second=4,
                )
                self.task = self.bar.add_task("preparing", total=None)
                self.bar.start()
        return self

    def __exit__(self, *details: object) -> None:
        if self.bar:
            self.bar.stop()

    def expect(self, name: str, replicates: int) -> None:
        """A study, or another round of it, is about to run."""
        is_new = name != self.name
        self.name, self.total = name, replicates + (0 if is_new else self.total)
        if self.bar:
            if is_new:
                self.bar.reset(self.task)
            self.bar.update(self.task, description=printable(name), total=self.total)
        elif self.is_shown and is_new:
            print(f"running {printable(name)}", file=sys.stderr, flush=True)

    def advance(self, replicates: int) -> None:
        if self.bar:
            self.bar.advance(self.task, replicates)
