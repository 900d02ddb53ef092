"""Numbers and users' words as they are shown."""

import decimal
import math
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

_LONGEST_SETTING = 60  # characters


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


def beside(text: str, value: float | None, error: float | None) -> str:
    """The text of a value that an estimate is read against, with more digits if its rounding would show."""
    if not value or not error or not math.isfinite(value + error):
        return text
    if abs(float(text.replace(",", "")) - value) <= error / 2:
        return text
    return f"{value:.{min(15, math.floor(math.log10(abs(value))) - math.floor(math.log10(error)) + 2)}g}"


def towards(value: float, direction: int, digits: int = 4) -> str:
    """A limit, rounded up if `direction` is 1 and down if it is −1, so that it stays a limit."""
    context = decimal.Context(digits, decimal.ROUND_CEILING if direction > 0 else decimal.ROUND_FLOOR)
    return f"{float(context.create_decimal(repr(value))):.{digits}g}"


def interval(lower: float, upper: float) -> str:
    """Rounded outwards, with enough digits to show its width."""
    size, width = max(abs(lower), abs(upper)), upper - lower
    digits = min(15, max(4, 2 + math.ceil(math.log10(size / width)))) if 0 < width < math.inf else 6
    return f"{towards(lower, -1, digits)} to {towards(upper, 1, digits)}"


def with_error(value: float | None, error: float | None) -> str:
    """As "estimate (MCSE)", rounded to the error's second digit."""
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
        text = f"{value:.6g}"
        return f"{value:.14g}" if float(text).is_integer() else text  # 0.9999999 is not 1
    return "–" if value is None else printable(value).replace("\n", " ")


def told_apart(values: Iterable[Any]) -> dict[str, str]:
    """The setting of each value, by its repr. Those that would look alike are given in full, or else numbered."""
    alike: dict[str, dict[str, Any]] = defaultdict(dict)
    for key, value in {repr(value): value for value in values}.items():
        alike[setting(value)][key] = value
    shown: dict[str, str] = {}
    for short, group in alike.items():
        texts = [short] if len(group) == 1 else list(map(_in_full, group.values()))
        if len(group) > 1 and (len(set(texts)) < len(texts) or max(map(len, texts)) > _LONGEST_SETTING):
            texts = [f"{short} #{position}" for position in range(1, len(group) + 1)]
        shown.update(zip(group, texts, strict=True))
    return shown


def _in_full(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_in_full, value))}]"
    return str(value).removesuffix(".0") if isinstance(value, float) else setting(value)


def extremes(counts: Collection[int]) -> str:
    """One count, or the least and the most of several."""
    return " to ".join(f"{count:,}" for count in sorted({min(counts), max(counts)}))


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}" + ("" if amount == 1 else "s")
