"""Which parameters tell a study's cells apart, and how a cell is labelled."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from mcverify.util import formatting

if TYPE_CHECKING:
    from mcverify.results.result import Result


def parameter_names(result: "Result") -> list[str]:
    names: list[str] = result.summary.column_names
    return names[1 : names.index("claim")]


def varying(result: "Result") -> list[str]:
    """The parameters that tell the cells apart, without derived ones that only follow the others."""
    columns = {name: list(map(repr, result.cells[name].to_pylist())) for name in parameter_names(result)}
    study = result.manifest.study
    given = [*study.get("grid", {}), *(name for cell in study.get("cells", []) for name in cell)]
    chosen = [name for name in dict.fromkeys(given) if len(set(columns.get(name, ()))) > 1]
    for name in columns:
        distinct = [len(set(zip(*(columns[n] for n in names), strict=True))) for names in (chosen, [*chosen, name])]
        if distinct[1] > max(distinct[0], 1):
            chosen.append(name)
    return chosen


def telling(result: "Result") -> list[str]:
    """The parameters that label a cell: those that vary, and those that a formula makes vary with them."""
    names, formulas = varying(result), result.manifest.study.get("parameters", {})
    derived = [name for name in formulas if len(set(map(repr, result.cells[name].to_pylist()))) > 1]
    return list(dict.fromkeys(names + derived))


def label(row: dict[str, Any], names: Iterable[str]) -> str:
    return ", ".join(f"{name} = {formatting.setting(row[name])}" for name in names if row[name] is not None)


class Labels:
    """The parameters that label a result's cells, and their values as text. No two values have the same text."""

    def __init__(self, result: "Result") -> None:
        self.names, self._cells = telling(result), result.cells
        self._texts: dict[str, dict[str, str]] = {}

    def value(self, row: dict[str, Any], name: str) -> str:
        if name not in self._texts:
            self._texts[name] = formatting.told_apart(self._cells[name].to_pylist())
        return self._texts[name][repr(row[name])]

    def of(self, row: dict[str, Any]) -> str:
        return label({name: None if row[name] is None else self.value(row, name) for name in self.names}, self.names)


def shared_settings(result: "Result") -> str:
    first = result.cells.slice(0, 1).to_pylist()[0]
    same = [n for n in parameter_names(result) if all(v == first[n] for v in result.cells[n].to_pylist())]
    return label(first, same)
