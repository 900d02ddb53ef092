"""The exceptions that a function raises by its own statements, with words that are the same in all of a cell.

Python need not compute such a replicate again to learn its message, which would take far longer than the rest.
"""

import ast
import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from mcverify.model.compiling.references import ABSENT, Place

_NEVER_A_FAILURE = (MemoryError, StopIteration)  # the run stops, or a loop does


class OwnRaise(Exception):
    """In what is left of a function, `raise OwnRaise(k)` stands for the kth of a cell's `Raises`, from 1."""


class Raises:
    """Those of one cell. `file` is the function's own, whose lines the messages name."""

    def __init__(self, file: str, is_wanted: bool = True) -> None:
        self.file, self.is_wanted = file, is_wanted
        self.may_be_caught = False  # if so, only Python can tell what follows
        self.errors: list[Exception] = []
        self._numbers: dict[object, int] = {}
        self._line = 0

    @contextlib.contextmanager
    def within(self, place: Place) -> Iterator[None]:
        """A statement, which may call a helper in another file."""
        before, self._line = self._line, place.line if place.file == self.file else self._line
        try:
            yield
        finally:
            self._line = before

    def number_of(self, statement: ast.Raise, value_of: Callable[[ast.expr], Any]) -> int | None:
        """None unless the exception is known now."""
        made = statement.exc
        if made is None or not self.is_wanted or not self._line:
            return None
        kind, *arguments = map(value_of, [made.func, *made.args] if isinstance(made, ast.Call) else [made])
        is_failure = isinstance(kind, type) and issubclass(kind, Exception) and not issubclass(kind, _NEVER_A_FAILURE)
        if not is_failure or getattr(made, "keywords", None) or any(argument is ABSENT for argument in arguments):
            return None
        try:
            error = kind(*arguments)
            key = kind, str(error), self._line
        except Exception:  # which is then what the replicate raises
            return None
        if key not in self._numbers:
            self.errors.append(_raised_at(error, Place(self.file, self._line)))
            self._numbers[key] = len(self.errors)
        return self._numbers[key]


def _raised_at(error: Exception, place: Place) -> Exception:
    """The exception with a traceback that ends at this line."""
    statement = ast.increment_lineno(ast.parse("raise error"), place.line - 1)
    with contextlib.suppress(Exception):
        exec(compile(statement, place.file, "exec"), {"error": error})
    return error
