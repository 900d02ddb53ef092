"""Why a function cannot be compiled, in its author's terms: the line, the construct, and what to write instead."""

import linecache
import os
import re
from collections.abc import Collection

from mcverify.model.compiling.references import Place

_USE_LISTED = "Write that step with the functions that docs/what-compiles.md lists, or with a loop"
_ONCE_A_CELL = "if it needs no random numbers, move it to @experiment.prepare"
_USUAL_CURE = f"{_USE_LISTED}; {_ONCE_A_CELL}."
_ONE_TYPE = "Give it one type throughout: start a sum of arrays from np.zeros(...), or use two names."
_OF_FIXED_LENGTH = "In place of a list that starts empty, fill a NumPy array of a fixed length."
CURED_BY_REWRITING = (_ONE_TYPE, _OF_FIXED_LENGTH)  # often, so these get a second attempt
_PLAIN_TYPES = [
    (r"Literal\[(\w+)\]\(.*?\)", r"\1"),
    (r"(?:readonly )?array\((\w+), (\d)d, \w\)", r"a \2-dimensional array of \1"),
    (r"(?:Function|library)\(<(?:built-in |class ')?(?:function )?([\w.]+)'?(?: at 0x\w+)?>\)", r"\1"),
    (r"<iv=.*?>", ""),
    (r"^<.*> does not compile here: ", ""),
]
_KNOWN = [
    (r"Cannot unify (.*) and (.*) for '([A-Za-z_]\w*)", r"`\3` is \1 in one place and \2 in another", _ONE_TYPE),
    (
        r"Can't unify return type",
        "it returns values of different kinds in different places",
        "Return the same kind of value everywhere, with np.nan for a failure.",
    ),
    (r"Unknown attribute '(\w+)' of type (.*)", r"`.\1` of \2 cannot be compiled", _USUAL_CURE),
    (r"Cannot infer the type of variable '(\w+)", r"the type of what `\1` holds cannot be told", _OF_FIXED_LENGTH),
    (
        r"Type of variable .* cannot be determined|[Uu]ndefined\b|Undecided type",
        "the type of a value here, such as a list's items, cannot be told",
        _OF_FIXED_LENGTH,
    ),
    (r"yield in a closure", "a generator expression cannot be compiled here", "Write it in square brackets."),
    (
        r"make_function|MakeFunctionLiteral",
        "a function that is defined here is passed as a value",
        "Define it with `def`, outside the experiment.",
    ),
    (
        r"unsupported opcode \((\w+)\)",
        r"this kind of statement (\1) cannot be compiled",
        "Write it with plain loops, conditions and arrays.",
    ),
]


class CannotCompile(Exception):
    def __init__(self, place: Place, reason: str, cure: str = _USUAL_CURE) -> None:
        super().__init__(place, reason, cure)
        self.place, self.reason, self.cure = place, reason, cure

    def __str__(self) -> str:
        return f"{quoted(self.place)}\n{self.reason[0].upper()}{self.reason[1:]}. {self.cure}"


def quoted(place: Place) -> str:
    text = linecache.getline(place.file, place.line).strip()
    return f"{place.file}, line {place.line}:" + (f"\n    {text}" if text else "")


def obstacle_in(error: Exception, files: Collection[str], default: Place) -> CannotCompile:
    """From one of Numba's errors, at the innermost line that is the user's."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    by_name = {os.path.basename(file): file for file in files}
    mentions = re.findall(r'File "([^"]+)", line (\d+)|at (\S.*?) \((\d+)\)', text)
    places = [(os.path.basename(file or other), int(line or other_line)) for file, line, other, other_line in mentions]
    place = next((Place(by_name[name], line) for name, line in places if name in by_name), default)
    lines = [line.strip() for line in text.splitlines() if line.strip() and "Failed in nopython" not in line]
    for pattern, replacement in _PLAIN_TYPES:
        lines = [re.sub(pattern, replacement, line) for line in lines]
    for pattern, reason, cure in _KNOWN:
        if match := re.search(pattern, " ".join(lines[:1])):
            return CannotCompile(place, match.expand(reason), cure)
    if lines and lines[0].startswith(("- Resolution failure", "Numba has no version")):
        return CannotCompile(place, "a function on this line cannot be compiled for the values that it is given")
    if not lines:
        cure = "One cause is a list that holds whole numbers at first, and reals later: write [1.0, 1.0] for [1, 1]."
        return CannotCompile(place, f"the compiler gives no reason ({type(error).__name__})", cure)
    reason = " ".join(lines[: 2 if lines[0].endswith(":") else 1])
    reason = re.sub(
        r"No implementation of function .* found for signature: >>> (\w+)\((.*)\)", r"`\1` does not take (\2)", reason
    )
    return CannotCompile(
        place, re.sub(r"^([\w.]+) does not compile", r"`\1` does not compile", reason)[:400].rstrip(".")
    )
