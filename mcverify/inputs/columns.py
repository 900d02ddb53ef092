"""A table's columns as they were found, and their reading as numbers or as labels."""

import contextlib
import unicodedata
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from mcverify.errors import InputError, brief

MISSING = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "."]
TRUTH = {"true": "1", "false": "0"}


@dataclass(frozen=True)
class Sheet:
    """Named columns as they were found: text is made numeric only when a number is asked for."""

    source: str
    columns: pa.Table
    lines: np.ndarray | None = None  # each row's line in a text file
    decimal_comma: bool = False

    def place(self, row: int, column: int) -> str:
        line = "" if self.lines is None else f" (line {self.lines[row]})"
        name = self.columns.column_names[column]
        return f"{self.source}, row {row + 1}{line}, column {column + 1} ({brief(name)})"

    def numbers(self, column: int) -> np.ndarray:
        """One column as float64, with NaN where a cell is missing."""
        cells = self.columns.column(column)
        if not _is_numeric(cells.type):
            cells = self._numerals(cells.cast(pa.string()), column)
        return np.asarray(cells.cast(pa.float64(), safe=False).to_numpy())

    def labels(self, column: int) -> pa.Array:
        """One column as names of groups: numbers if all are, or else trimmed text."""
        cells = self.columns.column(column).combine_chunks()
        if _is_numeric(cells.type):
            return cells
        words = pc.utf8_trim_whitespace(cells.cast(pa.string()))
        numerals = pc.replace_substring(words, ",", ".") if self.decimal_comma else words
        for kind in (pa.int64(), pa.float64()) if self.lines is not None else ():
            with contextlib.suppress(pa.ArrowInvalid):
                if not pc.any(pc.match_substring_regex(words, r"^0\d|^[a-zA-Z]")).as_py():  # 007 and "inf" are names
                    return numerals.cast(kind)
        spellings: dict[str, str] = {}
        for word in words.unique().drop_null().to_pylist():
            folded = unicodedata.normalize("NFKC", word).casefold().rstrip(".")
            if spellings.setdefault(folded, word) != word:
                raise InputError(
                    f"{self.place(pc.index(words, word).as_py(), column)}: {word!a} may be {spellings[folded]!a} "
                    "spelt another way. Make the two the same, or more different"
                )
        return words

    def _numerals(self, original: pa.ChunkedArray, column: int) -> pa.ChunkedArray:
        cells = original
        if self.decimal_comma:
            self._refuse(pc.match_substring_regex(cells, r"\d\.\d"), column, "has a point where others have commas")
            cells = pc.replace_substring(cells, ",", ".")
        try:
            return cells.cast(pa.float64())
        except pa.ArrowInvalid:
            cells = pc.replace_substring(pc.utf8_trim_whitespace(cells), "−", "-")
        cells = pc.if_else(pc.is_in(cells, pa.array(MISSING)), None, cells)
        for word, numeral in TRUTH.items():
            cells = pc.if_else(pc.equal(pc.utf8_lower(cells), word), numeral, cells)
        numeric = pc.match_substring_regex(cells, r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf)$", ignore_case=True)
        self._refuse(pc.invert(numeric), column, "is not a number")
        return cells

    def _refuse(self, is_bad: pa.ChunkedArray, column: int, reason: str) -> None:
        row = pc.index(is_bad, True).as_py()
        if row >= 0:
            raise InputError(f"{self.place(row, column)}: {brief(self.columns[column][row].as_py())} {reason}")


def _is_numeric(kind: pa.DataType) -> bool:
    return any(test(kind) for test in (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean))
