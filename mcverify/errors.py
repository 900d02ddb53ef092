"""The errors that users see, and help with spelling."""

import contextlib
import contextvars
import difflib
import reprlib
import traceback
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

on_command_line = contextvars.ContextVar("on_command_line", default=False)
_FLAGS = {"client": "scheduler"}  # where the flag is not the keyword


class InputError(ValueError):
    """The request cannot be carried out as given. Nothing was written."""

    @staticmethod
    def unknown(kind: str, name: object, known: Iterable[str]) -> "InputError":
        """For experiments' validators: the error for a misspelt name."""
        return unknown(kind, name, known)


class RunError(RuntimeError):
    """A run stopped part-way. What was stored is sound, and the same request resumes it."""


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """An error that names the nearest valid spelling, or else the choices."""
    choices = list(known)
    by_case = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(name)[:80].lower(), by_case, n=1, cutoff=0.5)
    if nearest:
        advice = f"did you mean {by_case[nearest[0]]!r}?"
    else:
        advice = "choose from " + ", ".join(choices[:40]) if choices else "there are none"
    return InputError(f"unknown {kind} {brief(name)}: {advice}")


def brief(value: Any) -> str:
    """A value as it fits in a message."""
    shortener = reprlib.Repr()
    shortener.maxstring = 120
    return shortener.repr(value)


def describe_exception(error: BaseException, file: str, shown_as: str = "") -> str:
    """The exception, at the last line that it passed in the user's file."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    place = f" ({Path(shown_as or file).name}, line {frames[-1].lineno})" if frames else ""
    kind = "" if isinstance(error, InputError) else type(error).__name__
    return ": ".join(filter(None, [kind, str(error)])) + place


def option(keyword: str, value: object = None) -> str:
    """An option as this user writes it: `until_decided=True` in Python, and `--until-decided` in a shell."""
    if not on_command_line.get():
        return keyword if value is None else f"{keyword}={value!r}"
    flag = "--" + _FLAGS.get(keyword, keyword).replace("_", "-")
    return flag if value is None or value is True else f"{flag} {value}"


@contextlib.contextmanager
def naming(study: str | None) -> Iterator[None]:
    """Say which of several studies an error is about."""
    try:
        yield
    except InputError as error:
        if study is None:
            raise
        raise InputError(f"{study}: {error}") from None
