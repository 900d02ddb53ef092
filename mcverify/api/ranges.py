"""What `search` and `certify` share: one claim of one study, a box of settings, and a folder."""

import contextlib
import dataclasses
import json
import shlex
from collections.abc import Iterator
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from mcverify.engine.options import Options
from mcverify.engine.ranges.trials import Trials, open_trials
from mcverify.errors import InputError, option, unknown
from mcverify.evidence.records import Record
from mcverify.evidence.summary import column_of
from mcverify.model.experiment import Experiment
from mcverify.model.parameters import column_value, plain, validated
from mcverify.storage.findings import refuse_foreign_figure, remove_figure
from mcverify.storage.folder import refuse_foreign_table
from mcverify.study.cell_records import RecordMaker
from mcverify.study.changes import with_changes
from mcverify.study.discovery import Source, find_experiment, find_studies, stop_if_loading
from mcverify.study.plan import Plan, make_plan
from mcverify.study.ranges import Box, Over, Values
from mcverify.study.schema import Study

FIRST_REPLICATES = 48  # of a few cells. They show that the code runs, and later that it has not changed
_FIRST_CELLS, _FIRST_TRIES = 3, 30
_FLAGLESS_KEYS = ("bounds", "common_draws", "delta")  # of a study, which `mcverify run` cannot be given


class Request:
    """Checked before anything is written. `groups` has each setting of the parameters that are not in the box."""

    def __init__(
        self, verb: str, study: Experiment | str | Path, claim: str, over: Over, options: Options, keys: dict[str, Any]
    ) -> None:
        stop_if_loading()
        if options.part:
            raise InputError(f"{verb} cannot go with {option('shard')}: each step depends on all the evidence so far")
        sources, is_folder = find_studies(study)
        if is_folder:
            raise InputError(f"{verb} takes one study, not a folder: choose from {', '.join(s.name for s in sources)}")
        self.verb, self.study, self.claim, self.options = verb, study, claim, options
        self.keys = {key: value for key, value in keys.items() if value is not None}
        if self.keys.get("claims", claim) not in (claim, [claim], (claim,)):
            raise InputError(f"{verb} takes one claim, which is its second argument: leave out claims")
        (self.source,) = with_changes(sources, keys)
        checked = validated(Study, self.source.keys, "key")
        experiment, _ = find_experiment(checked.experiment, self.source.folder)
        if not isinstance(claim, str) or claim not in (*experiment.claims, *checked.bounds):
            raise unknown("claim", claim, [*experiment.claims, *checked.bounds])
        self.box = Box(over, experiment)
        self._given = [name for key in ("parameters", "grid") for name in self.keys.get(key, ())]
        if twice := set(self._given) & set(self.box.names):
            raise InputError(f"{min(twice)} has both a value and a range: keep one")
        self.budget = checked.replicates if "replicates" in self.keys else None  # a study's own is for one cell
        self.groups = self._distinct_groups(checked)
        self.labels = [
            name
            for name in dict.fromkeys(name for group in self.groups for name in group)
            if len({repr(group.get(name)) for group in self.groups}) > 1
        ]
        self.first_values, self.plan = self._first_plan()

    def _distinct_groups(self, study: Study) -> list[Values]:
        others = ({k: v for k, v in given.items() if k not in self.box.names} for given in study.settings())
        return list({repr(sorted(group.items())): group for group in others}.values())

    def plan_for(self, cells: list[Values], **keys: Any) -> Plan:
        """The study with these cells and this claim alone."""
        own = {key: value for key, value in self.source.keys.items() if key != "grid"}
        own["parameters"] = {k: v for k, v in own.get("parameters", {}).items() if k not in self.box.names}
        own |= {"cells": cells, "claims": [self.claim], "outcomes": self.keys.get("outcomes", []), **keys}
        plan = make_plan(Source(self.source.name, own, self.source.folder, self.source.file))
        plan.bounds = {name: bound for name, bound in plan.bounds.items() if name == self.claim}
        return plan

    def _first_plan(self) -> tuple[Values, Plan]:
        """A plan of a few settings, and the first of them. A rule such as k ≤ n may exclude much of the box."""
        points = np.random.default_rng(0).random((_FIRST_TRIES, len(self.box.free)))
        points[:_FIRST_CELLS] = np.array([[0.4], [0.05], [0.85]]) + 0.1 * points[:_FIRST_CELLS]
        keys: dict[str, Any] = {"replicates": FIRST_REPLICATES // _FIRST_CELLS, "keep": 0, "outcomes": []}
        accepted, errors = [], []
        for point in points:
            values = self.groups[0] | self.box.values_at(point)
            try:
                plan = self.plan_for([values], **keys)
                RecordMaker(plan).planned(plan.setting_for(values), None)
                accepted.append(values)
            except InputError as error:
                errors.append(error)
            if len(accepted) == _FIRST_CELLS:
                break
        if not accepted:
            raise errors[0]
        return accepted[0], self.plan_for(accepted, **keys)

    def require_budget(self, least: int) -> None:
        """`least` is for each group."""
        if self.budget is not None and self.budget < least * len(self.groups):
            raise InputError(
                f"{option('replicates', self.budget)} is the total budget of {self.verb}: "
                f"give at least {least * len(self.groups):,}"
            )

    def record_at(self, values: Values) -> Record:
        """A setting's parameters and claim, with nothing simulated."""
        return RecordMaker(self.plan).planned(self.plan.setting_for(values), None)

    @contextlib.contextmanager
    def trials(self, out: Path | None, tables: dict[str, list[str]]) -> Iterator[Trials]:
        """`tables` has the files that will be written, each with columns by which an earlier one is known."""
        if out:
            refuse_foreign_figure(out, self.verb)
            for name, columns in tables.items():
                refuse_foreign_table(out / name, columns)
        # Opening replaces an address with a client that ends with these trials.
        options = dataclasses.replace(self.options, until_decided=False)
        with open_trials(self.plan, out and out / "state" / self.verb, options) as trials:
            if out:  # they would outlive the trials that they came from
                remove_figure(out, self.verb)
                for name in tables:
                    (out / name).unlink(missing_ok=True)
            yield trials

    def label_columns(self, group: Values) -> dict[str, Any]:
        """The parameters that tell the groups apart, as the tables hold them."""
        return {
            name: plain(group.get(name)) if _is_plain(group.get(name)) else self._column(group, name)
            for name in self.labels
        }

    def _column(self, group: Values, name: str) -> Any:
        found = self.plan.parameters_for(self.first_values | group)
        return column_value(getattr(found, name))

    def command(self, values: Values, replicates: int) -> str:
        """Runs the claim at one setting: in a shell where that is possible, and otherwise in Python."""
        study, seed = self.study, self.keys.get("seed")
        file_own = self.source.keys.get("parameters", {}).keys() - {*self._given, *self.box.names, *self.labels}
        values = {name: value for name, value in values.items() if name not in file_own and value is not None}
        target = str(study) if isinstance(study, str | Path) else _shortened(self.plan.reference)
        flagless = {key: self.keys[key] for key in _FLAGLESS_KEYS if key in self.keys}
        if target and not flagless and all(map(_is_plain, values.values())):
            words = ["mcverify", "run", target, "--claims", self.claim]
            for name, value in values.items():
                words += ["--set", f"{name}={_as_flag(value)}"]
            return shlex.join(
                [*words, "--replicates", str(replicates), *([] if seed is None else ["--seed", str(seed)])]
            )
        shown = {name: value if _is_plain(value) else _Omitted() for name, value in values.items()}
        keys = {"claims": [self.claim], "parameters": shown, "replicates": replicates, "seed": seed, **flagless}
        arguments = [f"{key}={value!r}" for key, value in keys.items() if value is not None]
        return f"mc.run({repr(str(study)) if isinstance(study, str | Path) else study.name}, {', '.join(arguments)})"


class _Omitted:
    def __repr__(self) -> str:
        return "..."


def _is_plain(value: Any) -> bool:
    return value is None or isinstance(value, Real | str) or (isinstance(value, list) and all(map(_is_plain, value)))


def _as_flag(value: Any) -> str:
    is_word = isinstance(value, str) and value.isidentifier() and value not in ("true", "false", "inf", "nan")
    return value if is_word else json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def _shortened(reference: str) -> str:
    """A file's experiment, from the working folder."""
    file, _, name = reference.rpartition(":")
    if file and Path(file).is_relative_to(Path.cwd()):
        return f"{Path(file).relative_to(Path.cwd())}:{name}"
    return reference


def table_of(rows: list[dict[str, Any]], types: dict[str, pa.DataType]) -> pa.Table:
    """`types` has the columns that are not parameters. A number that is undefined is null."""
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    return pa.table(
        {
            name: pa.array(v, types[name], from_pandas=True) if name in types else column_of(v)
            for name, v in columns.items()
        }
    )
