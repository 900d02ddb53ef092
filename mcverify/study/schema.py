"""Study files: their keys, and the grid of cells."""

import itertools
import math
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from mcverify.errors import InputError, brief, option
from mcverify.model.parameters import plain, validated
from mcverify.study.bounds import Bound
from mcverify.util.limits import MAX_CELLS, MAX_REPLICATES, MAX_STUDY_BYTES


def _count(value: Any) -> Any:
    """A count as people write it in text: 1e6, 1_000_000 or 1,000,000."""
    if not isinstance(value, str):
        return plain(value)
    digits = value.replace("_", "")
    if all(len(group) == 3 for group in digits.split(",")[1:]):
        digits = digits.replace(",", "")
    try:
        return int(digits) if digits.isdecimal() else float(digits)
    except ValueError:
        return value


MOST_RUNS = 1_000_000  # of one row in rare mode
_RARE_KEYS = ("precision", "evaluations", "runs")

Count = Annotated[int, BeforeValidator(_count), Field(ge=0, le=MAX_REPLICATES)]
Names = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


class Study(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    experiment: Any
    description: str = ""
    replicates: Annotated[Count, Field(ge=1)] | None = None
    seed: Annotated[int, BeforeValidator(_count), Field(ge=0, lt=2**256)] = 1
    claims: Names | None = None
    outcomes: Names | None = None
    keep: Count | Literal["all"] = 1000
    delta: float = Field(0.001, ge=1e-100, lt=1)
    common_draws: bool = False
    rare: bool = False
    precision: float = Field(0.05, gt=0, le=1)
    evaluations: Annotated[Count, Field(ge=1)] = 10**9
    runs: Annotated[int, BeforeValidator(_count), Field(ge=1, le=MOST_RUNS)] | None = None
    labels: dict[str, str] = {}
    parameters: dict[str, Any] = {}
    grid: dict[str, Any] = {}
    cells: list[dict[str, Any]] | None = Field(None, min_length=1)
    bounds: dict[str, Bound] = {}

    @field_validator("bounds", mode="before")
    @classmethod
    def _each_bound(cls, tables: Any) -> Any:
        if not isinstance(tables, dict) or not all(isinstance(table, dict) for table in tables.values()):
            raise ValueError("each bound is a table with a name, as in [bounds.my_guess]")
        return {name: validated(Bound, table, f"[bounds.{name}] key") for name, table in tables.items()}

    @field_validator("grid")
    @classmethod
    def _axes(cls, grid: dict[str, Any]) -> dict[str, Any]:
        for name, values in grid.items():
            if isinstance(values, str | dict) or not hasattr(values, "__len__") or len(values) == 0:
                raise ValueError(f"{name} = {brief(values)} must be a list of one or more values")
        return grid

    @model_validator(mode="after")
    def _cells_are_well_defined(self) -> "Study":
        listed = {name for cell in self.cells or [] for name in cell}
        if set_twice := self.grid.keys() & (listed | self.parameters.keys()):
            name = min(set_twice)
            other = "[[cells]]" if name in listed else "[parameters]"
            raise ValueError(f"{name} is set in both [grid] and {other}: keep one")
        count = math.prod(map(len, self.grid.values())) * len(self.cells or [{}])
        if count > MAX_CELLS:
            raise ValueError(f"the grid has {count:,} cells, and the limit is {MAX_CELLS:,} cells")
        return self

    @model_validator(mode="after")
    def _has_one_way_to_stop(self) -> "Study":
        given = [key for key in _RARE_KEYS if key in self.model_fields_set and getattr(self, key) is not None]
        if given and "rare" not in self.model_fields_set:
            raise ValueError(f"{option(given[0])} is for rare mode: add {option('rare', True)}")
        if self.runs and len(given) > 1:
            raise ValueError(f"{option('runs')} fixes the number of runs, so it cannot go with {option(given[0])}")
        return self

    def settings(self) -> Iterator[dict[str, Any]]:
        """Each cell's parameters as they were given. A listed cell overrides [parameters]."""
        for cell in self.cells or [{}]:
            for values in itertools.product(*self.grid.values()):
                given = {**self.parameters, **cell, **dict(zip(self.grid, values, strict=True))}
                yield {name: plain(value) for name, value in given.items()}


def read_study(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_STUDY_BYTES:
            raise InputError(f"{path} is larger than the limit for a study file, {MAX_STUDY_BYTES // 10**6} MB")
        text = path.read_text(encoding="utf-8-sig")
        return tomllib.loads(text)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        advice = '; use straight quotes (")' if set("“”‘’") & set(text) else ""
        raise InputError(f"{path} is not valid TOML: {error}{advice}") from None


def override(keys: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """A study's keys with some replaced. A parameter that is given anew leaves its old place."""
    tables = {key: changes[key] for key in ("parameters", "grid") if isinstance(changes.get(key), Mapping)}
    moved = {name for table in tables.values() for name in table}

    def without_moved(table: Any) -> Any:
        return {name: v for name, v in table.items() if name not in moved} if isinstance(table, dict) else table

    merged = {key: without_moved(value) if key in ("parameters", "grid") else value for key, value in keys.items()}
    for key in _RARE_KEYS:  # a fixed number of runs and a rule for stopping replace each other
        if any(other in changes and (other == "runs") != (key == "runs") for other in _RARE_KEYS):
            merged.pop(key, None)
    if isinstance(keys.get("cells"), list):
        merged["cells"] = [without_moved(cell) for cell in keys["cells"]]
    for key, value in changes.items():
        is_table = key in ("parameters", "grid", "bounds") and isinstance(merged.get(key), dict)
        merged[key] = {**merged[key], **value} if is_table and isinstance(value, Mapping) else value
    return merged
