"""Every format that a release has stored still opens, whole."""

import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from helpers import ROOT, invoke

import mcverify as mc

FORMAT_1 = ["0.1.0/erm_class", "0.1.0/lasso", "0.2.0/counts", "0.3.0/lottery", "format-1"]
FORMAT_2 = ["0.4.0/curve", "0.4.0/methods", "0.4.0/rare"]


def stored(name):
    shutil.copytree(ROOT / "tests/data" / name, "run")
    return mc.load("run")


@pytest.mark.parametrize("name", FORMAT_1 + FORMAT_2)
def test_the_tables_are_as_stored_and_the_tallies_still_give_them(name):
    result = stored(name)
    for table in ("summary", "outcomes", "cells"):
        assert getattr(result, table) == pq.read_table(f"run/{table}.parquet")
    order = [("cell", "ascending"), ("replicate", "ascending")]
    if Path("run/replicates").exists():
        tables = result.replicates(), pq.read_table("run/replicates")
        ours, plain = (repr(table.sort_by(order).to_pydict()) for table in tables)  # NaN is not NaN
        assert ours == plain
    else:
        assert name == "0.4.0/rare" and len(result.replicates()) == 0
    tallied = result.state.tables()
    assert tallied.outcomes == result.outcomes
    columns = ["cell", "claim", "replicates", "estimate", "witness"]
    assert tallied.summary.select(columns) == result.summary.select(columns)
    assert result.manifest.name in invoke("show", "run").stdout


def test_asymptotic_rows_of_the_first_format_are_shown_as_not_guaranteed():
    result = stored("0.3.0/lottery")
    assert result.summary["verdict"].to_pylist()[4:] == ["holds", "violated", "undecided", "holds"]
    assert result.shown["verdict"].to_pylist()[4:] == ["appears_to_hold", "appears_violated", "undecided", "holds"]
    assert result.summary["quantile"][2].is_valid and not result.shown["quantile"][2].is_valid
    assert "Not guaranteed: 2 appears_violated, 2 appears_to_hold" in invoke("show", "run").stdout
    assert "appears_violated" in result.report().read_text()


def test_a_stored_comparison_still_gives_its_measures():
    result = stored("0.4.0/methods")
    assert result.measures() == pq.read_table("run/measures.parquet")
    again = result.measures(measures="bias")
    assert again["estimate"].to_pylist() == [
        row["estimate"] for row in result.measures().to_pylist() if row["measure"] == "bias"
    ]


def test_a_built_in_run_of_the_first_format_reports():
    assert "uniform_deviation" in stored("format-1").report().read_text()


def test_the_first_format_is_not_added_to_and_is_left_as_it_was():
    cell = stored("0.1.0/erm_class").cells["cell"][0].as_py()
    before = {path: path.read_bytes() for path in Path("run").rglob("*.parquet")}
    with pytest.raises(mc.InputError, match=r"stored by mcverify 0\.1\.0.*overwrite=True"):
        mc.run("erm_class", out="run")
    with pytest.raises(mc.InputError, match=r"stored by mcverify 0\.1\.0"):
        mc.replay("run", cell)
    assert before == {path: path.read_bytes() for path in Path("run").rglob("*.parquet")}
    assert mc.run("erm_class", out="run", replicates=10, overwrite=True).manifest.format == 2
