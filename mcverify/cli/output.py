"""What a command prints, and the status with which it ends."""

import contextlib
import shlex
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import typer

from mcverify.cli import signals
from mcverify.errors import InputError, RunError, on_command_line
from mcverify.util.formatting import printable

if TYPE_CHECKING:
    from rich.console import RenderableType

    from mcverify.engine.options import Options
    from mcverify.results.result import Result, Results

VIOLATED, BAD_INPUT, STOPPED, INTERRUPTED = 1, 2, 3, 130


class Resumption:
    """Says how to go on after a stop."""

    def __init__(self, is_possible: bool) -> None:
        self.is_possible = is_possible
        self._options: Options | None = None

    def options(
        self, threads: int | None, overwrite: bool, device: str, scheduler: str | None, **more: Any
    ) -> "Options":
        """How the command is to run. They are kept, since they say when the old run has gone."""
        from mcverify.engine.options import Options

        self._options = Options(threads, overwrite, device, scheduler, progress=True, **more)
        return self._options

    def __str__(self) -> str:
        if not self.is_possible:
            return ""
        # Until the old run has gone, a command without --overwrite would be refused, or would resume the wrong run.
        has_cleared = self._options is not None and not self._options.overwrite
        words = [word for word in sys.argv[1:] if not (has_cleared and word == "--overwrite")]
        return f" What was done is saved. To resume:\n  {shlex.join(['mcverify', *words])}"


@contextlib.contextmanager
def reporting(is_resumable: bool = False) -> Iterator[Resumption]:
    """Turn each way of stopping into one message and its exit status."""
    signals.farewell = resumption = Resumption(is_resumable)
    token = on_command_line.set(True)
    try:
        yield resumption
    except InputError as error:
        say(f"error: {error}")
        raise typer.Exit(BAD_INPUT) from None
    except (RunError, MemoryError) as error:
        say(f"error: {str(error) or 'out of memory'}.{resumption}")
        raise typer.Exit(STOPPED) from None
    except KeyboardInterrupt:
        signals.exit_now(f"Interrupted.{resumption}", INTERRUPTED)
    finally:
        on_command_line.reset(token)


def say(message: object) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def display(content: "RenderableType") -> None:
    from mcverify.results.terminal.text import terminal

    terminal().print(content)


def display_in_full(results: "Result | Results") -> None:
    from mcverify.results.result import Results
    from mcverify.results.terminal.overview import overview
    from mcverify.results.terminal.studies import in_full

    display(in_full(results) if isinstance(results, Results) else overview(results))


def display_briefly(results: "Result | Results", folder: object) -> None:
    """A folder of studies gets a line for each."""
    from mcverify.results.result import Results
    from mcverify.results.terminal.studies import at_a_glance

    if isinstance(results, Results):
        display(at_a_glance(results))
        print(printable(f"Saved in {folder}. To see every row: mcverify show {shlex.quote(str(folder))}"))
    else:
        display_in_full(results)
        print(printable(f"Saved in {folder}."))
