"""What a user may say about a file, where its content leaves a doubt."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral

from mcverify.errors import InputError, brief, on_command_line, option, unknown

KEYS = ("columns", "header", "separator", "decimal", "skip", "sheet")
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class ReadOptions:
    """How to read a table. What is None is found from the content."""

    columns: tuple[str | int, ...] | None = None  # names, or numbers from 1
    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    skip: int = 0  # lines above the table
    sheet: str | int | None = None  # a name, or a number from 1
    parameter_file: str | None = field(default=None, compare=False)  # set if the table is a parameter's value

    def spelling(self, key: str, value: object) -> str:
        """How this user would give one more option."""
        if self.parameter_file is None:
            return option(key, repr(value) if on_command_line.get() and not str(value).isalnum() else value)
        if not on_command_line.get():
            return repr({"file": self.parameter_file, key: value})
        file, setting = (json.dumps(item, ensure_ascii=False) for item in (self.parameter_file, value))
        return f"{{file = {file}, {key} = {setting}}}"


def checked_options(given: Mapping[str, object], parameter_file: str | None = None) -> ReadOptions:
    for key in given:
        if key not in KEYS:
            raise unknown("option of a table", key, KEYS)
    columns, header, separator, decimal, skip, sheet = (given.get(key) for key in KEYS)
    if header is not None and not isinstance(header, bool):
        raise InputError(f"header = {brief(header)}: give true or false")
    if separator is not None:
        separator = _SEPARATOR_NAMES.get(str(separator).lower(), str(separator))
        if len(separator) != 1 or not separator.isascii() or separator.isalnum() or separator in '"\r\n\0.':
            raise InputError(f'separator = {brief(separator)}: give one mark, such as ";", or "tab" or "space"')
    if decimal is not None and decimal not in (".", ","):
        raise InputError(f'decimal = {brief(decimal)}: give "." or ","')
    if skip is not None and (isinstance(skip, bool) or not isinstance(skip, Integral) or not 0 <= int(skip) < 2**30):
        raise InputError(f"skip = {brief(skip)}: give the number of lines above the table")
    if columns is not None:
        items = columns if isinstance(columns, list | tuple | range) else [columns]
        columns = tuple(_name_or_number("columns", item) for item in items)
        if not columns:
            raise InputError("columns is empty: name at least one, or leave it out to read all")
    return ReadOptions(
        columns=columns,
        header=header,
        separator=separator,
        decimal=None if decimal is None else str(decimal),
        skip=0 if skip is None else int(skip),
        sheet=None if sheet is None else _name_or_number("sheet", sheet),
        parameter_file=parameter_file,
    )


def _name_or_number(key: str, value: object) -> str | int:
    if isinstance(value, str):
        return value
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"{key} = {brief(value)}: give a name, or a number counted from 1")
    return int(value)
