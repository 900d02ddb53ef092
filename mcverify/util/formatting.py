"""Numbers and users' words as they are shown."""

import decimal
import math
from typing import Any


def printable(text: object) -> str:
    """Text with its control characters spelled out, so that it cannot steer a terminal."""
    if str(text).isprintable():
        return str(text)
    return "".join(c if c.isprintable() or c == "\n" else c.encode("unicode_escape").decode() for c in str(text))


def number(value: float | None, digits: int = 4) -> str:
    if value is None or math.isnan(value):
        return ""
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e9 else f"{value:.{digits}g}"


def level(value: float | None) -> str:
    """A probability, with enough digits to tell it from 1."""
    near_one = value is not None and 0.5 < value < 1
    return number(value, min(15, 3 + math.ceil(-math.log10(1 - value))) if value and near_one else 4)


def towards(value: float, direction: int, digits: int = 4) -> str:
    """A limit, rounded up if `direction` is 1 and down if it is −1, so that it stays a limit."""
    context = decimal.Context(digits, decimal.ROUND_CEILING if direction > 0 else decimal.ROUND_FLOOR)
    return f"{float(context.create_decimal(repr(value))):.{digits}g}"


def with_error(value: float | None, error: float | None) -> str:
    """ "estimate (MCSE)", rounded to the error's second digit."""
    if value is None:
        return ""
    if not error or not math.isfinite(error) or not math.isfinite(value):
        return number(value) + (" (0)" if error == 0 else "")
    places = 1 - math.floor(math.log10(float(f"{error:.1e}")))
    if places > 8 or abs(value) >= 1e9:
        digits = math.floor(math.log10(abs(value) or error)) + places
        return f"{value:.{min(max(digits, 0), 15)}e} ({error:.1e})"
    return f"{round(value, places) + 0.0:.{max(places, 0)}f} ({round(error, places):.{max(places, 0)}f})"


def setting(value: Any) -> str:
    """A parameter's value, short enough for a label."""
    if isinstance(value, list | tuple):
        items = [setting(item) for item in (value if len(value) <= 4 else (*value[:2], "…", value[-1]))]
        return f"[{', '.join(items)}]"
    if isinstance(value, float):
        return f"{value:.6g}"
    return "–" if value is None else printable(value).replace("\n", " ")


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}" + ("" if amount == 1 else "s")
