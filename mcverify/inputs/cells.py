"""What one cell of text may be: a number, a mark for a missing value, or a name."""

import re

MISSING = ["", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", "missing", "."]  # in lower case
TRUTH = {"true": "1", "false": "0"}
_NUMBER = re.compile(r"[-+−]?((\d[\d.,\xa0\u202f]*|[.,]\d+)(e[-+]?\d+)?|inf(inity)?)|true|false", re.IGNORECASE)
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]")


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING or _SPREADSHEET_ERROR.fullmatch(cell) is not None


def is_name(cell: str) -> bool:
    return not is_number(cell) and not is_missing(cell) and any(character.isalpha() for character in cell)
