"""A table's columns as they were found, and their reading as numbers or as labels."""

import contextlib
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mcverify.errors import InputError, brief, unknown
from mcverify.inputs.cells import MISSING, TRUTH
from mcverify.inputs.options import ReadOptions
from mcverify.util import formatting

_ROW_LABEL_NAMES = ("", "Unnamed: 0", "__index_level_0__")
_SUMMARY_WORDS = ("total", "totals", "grand total", "sum", "average", "mean")
_NUMERAL = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
_WITH_COMMA = r"^\s*[-+−]?[\d.\s\x{a0}\x{202f}]*,\d+([eE][-+]?\d+)?\s*$"
_THOUSANDS = r"^\s*[-+−]?[1-9]\d{0,2},\d{3}\s*$"  # 1,234 could be a thousand and more; 0,123 and 1,23 could not
_WITH_POINT = r"^\s*[-+−]?[\d.]*\.\d+([eE][-+]?\d+)?\s*$"
_THOUSANDS_BY_POINTS = r"^\s*[-+−]?[1-9]\d{0,2}(\.\d{3})+\s*$"


@dataclass(frozen=True)
class Sheet:
    """Columns as they were found: text is made numeric only when a number is asked for."""

    source: str
    cells: pa.Table
    options: ReadOptions
    names: list[str] | None  # None without a header
    line_of: Callable[[int], int] | None = None  # a row's line, in a text file or a workbook
    separator: str | None = None
    index: tuple[int, ...] = ()  # the columns that hold a data frame's index
    notes: tuple[str, ...] = ()  # on what was left out

    def __post_init__(self) -> None:
        if not self.cells.num_rows or not self.cells.num_columns:
            raise InputError(f"{self.source} has no data")

    def name(self, column: int) -> str:
        return self.names[column] if self.names and self.names[column] else str(column + 1)

    def find(self, key: str | int) -> int:
        """A column by its name, in any letter case, or by its number from 1."""
        names = self.names or []
        matches = [j for j, name in enumerate(names) if name == key]
        if not matches and isinstance(key, str):
            matches = [j for j, name in enumerate(names) if _folded(name) == _folded(key)]
        if len(matches) > 1:
            raise InputError(f"{self.source} has {len(matches)} columns called {key!r}: give the column's number")
        if matches:
            return matches[0]
        if str(key).isdecimal() and 1 <= int(key) <= self.cells.num_columns:
            return int(key) - 1
        known = [self.name(j) for j in range(self.cells.num_columns)]
        raise InputError(f"{self.source}: {unknown('column', key, known)}{self._if_header_is_lower()}")

    def place(self, row: int, column: int) -> str:
        line = "" if self.line_of is None else f" (line {self.line_of(row)})"
        name = f" ({brief(self.names[column])})" if self.names and self.names[column] else ""
        return f"{self.source}, row {row + 1}{line}, column {column + 1}{name}"

    def describe(self, rows: int, columns: list[int]) -> str:
        """The shape that was read, with all that was decided or left out on the way."""
        shape = f"{formatting.count(rows, 'row')} × {formatting.count(len(columns), 'column')}"
        if self.names:
            shape += f" ({self._listed(columns)})"
        remarks = [shape, *self.notes]
        if self.line_of and not self.names:
            remarks.append("no header, so the first row is data")
        if self.decimal_mark == ",":
            remarks.append("decimal commas")
        if rows < self.cells.num_rows:
            remarks.append(f"{formatting.count(self.cells.num_rows - rows, 'empty row')} left out")
        others = [j for j in sorted(set(range(self.cells.num_columns)) - set(columns)) if not self._is_unused(j)]
        if others:
            remarks.append(f"{'column' if len(others) == 1 else 'columns'} {self._listed(others)} not used")
        return "; ".join(remarks)

    def refuse(self, is_bad: pa.ChunkedArray, column: int, reason: str) -> None:
        row = pc.index(is_bad, True).as_py()
        if row >= 0:
            raise InputError(f"{self.place(row, column)}: {brief(self.cells[column][row].as_py())} {reason}")

    def empty_rows(self) -> np.ndarray:
        """Which rows have nothing in any cell. A quoted empty cell is something."""
        is_empty = np.ones(self.cells.num_rows, bool)
        for column in range(self.cells.num_columns):
            if not is_empty.any():
                break
            if column not in self.index:
                is_empty &= _is_blank(self.cells[column])
        return is_empty

    def data_columns(self) -> list[int]:
        """All but the row labels, and the columns with neither a name nor content that stray separators make."""
        columns = [j for j in range(self.cells.num_columns) if j not in self.index]
        columns = [j for j in columns if (self.names and self.names[j]) or not self._is_unused(j)]
        if len(columns) > 1 and self.names and self.names[columns[0]] in _ROW_LABEL_NAMES:
            is_fraction = pc.match_substring_regex(self.cells[columns[0]].cast(pa.string()), r"^\s*-?\d*[.,]\d+\s*$")
            choice = self.options.spelling("columns", [j + 1 for j in columns[1:4]])
            self.refuse(is_fraction, columns[0], f"may be data or a row label: name its column, or give {choice}")
            del columns[0]
        return columns

    def refuse_summary_row(self, row: int) -> None:
        """A last row of totals, labelled in a column that is not read as numbers, would pass for data."""
        for column, cells in enumerate(self.cells.columns):
            label = cells[row].as_py()
            if row > 1 and isinstance(label, str) and _folded(label).rstrip(":") in _SUMMARY_WORDS:
                is_same = pc.equal(cells.cast(pa.string()), label)
                if pc.sum(is_same).as_py() == 1:
                    self.refuse(is_same, column, "seems to mark a row of totals: delete the row, or change the word")

    def numbers(self, column: int) -> np.ndarray:
        """One column as float64, with NaN where a cell is missing."""
        cells = self.cells[column]
        if _is_numeric(cells.type):
            return np.asarray(cells.cast(pa.float64(), safe=False).to_numpy())
        text = self._text(column)
        if self._points_are_in_doubt:
            cure = f"Say which the decimal mark is, as in {self.options.spelling('decimal', '.')}"
            self.refuse(pc.match_substring_regex(text, _WITH_POINT), column, f"may have a point for thousands. {cure}")
        if self.decimal_mark == ".":
            with contextlib.suppress(pa.ArrowInvalid):  # most columns need no tidying
                return np.asarray(text.cast(pa.float64()).to_numpy())
        elif not pc.any(pc.match_substring(text, ".")).as_py():
            with contextlib.suppress(pa.ArrowInvalid):
                return np.asarray(pc.replace_substring(text, ",", ".").cast(pa.float64()).to_numpy())
        numerals = self._numerals(text, column)
        is_numeral = pc.match_substring_regex(numerals, _NUMERAL)
        if not pc.all(is_numeral, min_count=0).as_py():
            self.refuse(pc.invert(is_numeral), column, f"is not a number. {self._cure(is_numeral, column)}")
        return np.asarray(numerals.cast(pa.float64()).to_numpy())

    def labels(self, column: int) -> pa.Array:
        """One column as names of groups: numbers if all are and none would merge, or else trimmed text."""
        cells = self.cells[column].combine_chunks()
        if pa.types.is_dictionary(cells.type):
            cells = cells.dictionary_decode()
        if _is_numeric(cells.type):
            return pc.if_else(pc.is_null(cells, nan_is_null=True), None, cells)
        coded = self._text(column).combine_chunks().dictionary_encode()
        words = pc.utf8_trim_whitespace(coded.dictionary)
        words = pc.if_else(pc.equal(words, ""), None, words)
        # 007 and "inf" are names, and so is 1.000 where a point may not be the decimal mark.
        name = r"^0\d|^0[xX]|^\pL" + (r"|\." if self.decimal_mark == "," or self._points_are_in_doubt else "")
        if self.line_of is not None and not pc.any(pc.match_substring_regex(words, name)).as_py():
            for kind in (pa.int64(), pa.float64()):
                with contextlib.suppress(pa.ArrowInvalid):
                    numbers = pc.replace_substring(words, self.decimal_mark, ".").cast(kind)
                    if pc.count_distinct(numbers) == pc.count_distinct(words):  # 1.10 is a name beside 1.1
                        return numbers.take(coded.indices)
        labels = [word and unicodedata.normalize("NFC", word) for word in words.to_pylist()]
        spellings: dict[str, str] = {}
        for code, label in enumerate(labels):
            if label and (first := spellings.setdefault(_folded(label).rstrip("."), label)) != label:
                raise InputError(
                    f"{self.place(pc.index(coded.indices, code).as_py(), column)}: {label!a} may be {first!a} "
                    "spelt another way. Make the two the same, or more different"
                )
        return pa.array(labels, pa.string()).take(coded.indices)

    @cached_property
    def decimal_mark(self) -> str:
        if self.options.decimal or self.line_of is None:
            return self.options.decimal or "."
        for found in self._cells_with(b",", _WITH_COMMA):
            if self.separator == ";" or not pc.all(pc.match_substring_regex(found, _THOUSANDS)).as_py():
                return ","
        return "."

    @cached_property
    def _points_are_in_doubt(self) -> bool:
        """Spreadsheets put semicolons between cells where a point marks thousands, and no cell here says otherwise."""
        if self.separator != ";" or self.options.decimal or self.decimal_mark == ",":
            return False
        batches = self._cells_with(b".", _WITH_POINT)
        could_be = (pc.all(pc.match_substring_regex(found, _THOUSANDS_BY_POINTS)).as_py() for found in batches)
        return next(could_be, False) and all(could_be)

    def _cells_with(self, mark: bytes, pattern: str) -> Iterator[pa.ChunkedArray]:
        """The numerals with this mark in them, a batch at a time: the first rows nearly always settle a question."""
        for cells in self.cells.columns:
            if pa.types.is_string(cells.type) and any(_holds(chunk, mark) for chunk in cells.chunks):
                for part in (cells[:100], cells[100:]):
                    if len(found := part.filter(pc.match_substring_regex(part, pattern))):
                        yield found

    def _listed(self, columns: list[int]) -> str:
        names = [self.name(column) for column in columns]
        return ", ".join(names if len(names) <= 6 else [*names[:3], "…", names[-1]])

    def _text(self, column: int) -> pa.ChunkedArray:
        try:
            return self.cells[column].cast(pa.string())
        except pa.ArrowException:
            raise InputError(f"{self.place(0, column)} holds {self.cells[column].type}, not one number") from None

    def _numerals(self, text: pa.ChunkedArray, column: int) -> pa.ChunkedArray:
        """Text as Arrow reads numbers. Marks between thousands go only where the decimal mark is beyond doubt."""
        text = pc.replace_substring(pc.utf8_lower(pc.utf8_trim_whitespace(text)), "−", "-")
        text = pc.if_else(pc.is_in(text, pa.array(MISSING)), None, text)
        for word, numeral in TRUTH.items():
            text = pc.if_else(pc.equal(text, word), numeral, text)
        mark, other = (".", ",") if self.decimal_mark == "." else (",", ".")
        gap = rf"[ \x{{a0}}\x{{202f}}{other}]"
        fraction = rf"([{mark}]\d*)" + ("?" if self.options.decimal else "")
        is_grouped = pc.match_substring_regex(text, rf"^[-+]?[1-9]\d{{0,2}}({gap}\d{{3}})+{fraction}$")
        if pc.any(is_grouped).as_py():
            text = pc.if_else(is_grouped, pc.replace_substring_regex(text, gap, ""), text)
        if mark == ",":
            cure = f"use one decimal mark or, if points mark thousands, give {self.options.spelling('decimal', ',')}"
            has_point = pc.match_substring_regex(text, r"^[-+]?[\d.]*\.\d")
            self.refuse(has_point, column, f"has a point where others have commas: {cure}")
            text = pc.replace_substring(text, ",", ".")
        return text

    def _cure(self, is_numeral: pa.ChunkedArray, column: int) -> str:
        row = pc.index(is_numeral, False).as_py()
        if pc.match_substring_regex(self._text(column)[row], r"^\s*[-+−]?\d[\d,\s\x{a0}\x{202f}]*\d\s*$").as_py():
            return f"Say which the decimal mark is, as in {self.options.spelling('decimal', '.')}"
        if self.options.parameter_file is not None and not pc.any(is_numeral).as_py():
            others = [self.name(j) for j in self.data_columns() if j != column][:3]
            if others:
                return f"Choose the columns of numbers, as in {self.options.spelling('columns', others)}"
        return "Mend that cell, or delete its row" + (self._if_header_is_lower() if row == 0 else "")

    def _if_header_is_lower(self) -> str:
        if self.line_of is None or self.names is None:
            return ""
        first_row = [str(cell).strip() for cell in self.cells.slice(0, 1).to_pylist()[0].values() if cell]
        if not first_row or any(cell[-1:].isdigit() and not cell[0].isalpha() for cell in first_row):
            return ""
        line = self.line_of(0)
        return f". If the header is on line {line}, give {self.options.spelling('skip', line - 1)}"

    def _is_unused(self, column: int) -> bool:
        cells = self.cells[column]
        return self.line_of is not None and not str(cells[0].as_py() or "").strip() and _is_void(cells)


def _folded(word: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", word).casefold().split())


def _is_numeric(kind: pa.DataType) -> bool:
    return any(test(kind) for test in (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean))


def _is_blank(cells: pa.ChunkedArray) -> np.ndarray:
    is_blank = pc.is_null(cells, nan_is_null=True)
    if pa.types.is_string(cells.type):
        is_blank = pc.or_kleene(is_blank, pc.utf8_is_space(cells))
    return np.asarray(is_blank.to_numpy())


def _is_void(cells: pa.ChunkedArray) -> bool:
    """Whether every cell is empty, quoted or not."""
    return not pc.any(pc.not_equal(pc.utf8_trim_whitespace(cells.cast(pa.string())), "")).as_py()


def _holds(chunk: pa.StringArray, mark: bytes) -> bool:
    characters = chunk.buffers()[2]
    return characters is not None and mark in characters.to_pybytes()
