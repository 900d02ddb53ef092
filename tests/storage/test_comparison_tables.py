"""A comparison in its folder: resumed, extended, sharded, merged and edited."""

import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import assert_same_bits, invoke

import mcverify as mc
from mcverify.storage import kept_rows, row_reader
from mcverify.storage.report_files import write_report_files

MODEL = """
import os
import warnings
import numpy as np
import mcverify as mc

@mc.comparison(truth="mu", compile=False)
def sample(rng, n: int = 4, mu: float = 0.5):
    return rng.normal(mu, size=n)

@sample.method
def mean(data, n):
    with open(os.environ["CALLS"], "a") as calls:
        calls.write(".")
    if data[0] > 2:
        warnings.warn(f"{data[0]} is high")
    return mc.Estimate(data.mean(), se=data.std(ddof=1) / n**0.5, df=n - 1)
"""
NOISY = """
@sample.method
def noisy(data, rng, noise: float = 0.1):
    if data[1] < -1:
        raise ValueError("low")
    return mc.Estimate(np.median(data) + noise * rng.normal(), se=0.5)
"""
CLAIM = """
@sample.claim
def spread():
    return mc.variance("error", at_most=1)
"""
KEYS = {"grid": {"n": [4, 6]}, "replicates": 301, "threads": 1}


@pytest.fixture(autouse=True)
def _calls_are_counted(monkeypatch, tmp_path):
    monkeypatch.setenv("CALLS", str(tmp_path / "calls"))


def run(text=MODEL + NOISY, **keys):
    Path("model.py").write_text(text)
    Path("calls").write_text("")
    return mc.run("model.py:sample", **KEYS | keys)


def assert_same_comparison(left, right):
    assert_same_bits(left, right)
    assert left.measures() == right.measures() and left.measures("mean") == right.measures("mean")
    assert left.messages == right.messages
    assert left.methods.drop_columns("seconds_per_replicate") == right.methods.drop_columns("seconds_per_replicate")
    if left.path:
        assert pq.read_table(left.path / "measures.parquet") == right.measures()


def test_a_run_that_is_extended_sharded_or_spread_over_processes_has_the_same_bits(monkeypatch):
    monkeypatch.setattr(kept_rows, "_FILE_VALUES", 3000)
    monkeypatch.setattr(row_reader, "_MOST_BYTES", 0)
    whole = run(MODEL + NOISY + CLAIM, keep=0)
    assert len(whole.replicates()) == 4 * 301 and len(whole.messages) == 4
    run(out="run", replicates=7)
    run(out="run", replicates=150, grid={"n": [4]})
    assert_same_comparison(run(MODEL + NOISY + CLAIM, out="run"), whole)
    assert len(list(Path("run/replicates").iterdir())) > 3
    for index in (1, 2, 3):
        run(MODEL + NOISY + CLAIM, out=f"part{index}", shard=(index, 3))
    assert_same_comparison(mc.merge(["part3", "part1", "part2"], "merged"), whole)
    assert_same_comparison(run(MODEL + NOISY + CLAIM, threads=2), whole)


def test_a_method_that_is_added_or_edited_runs_alone():
    keys = {"replicates": 1000}
    first = run(MODEL, out="run", **keys)
    for text in (NOISY, NOISY.replace("= 0.1", "= 0.3"), NOISY.replace("< -1", "< -9")):
        result = run(MODEL + text, out="run", **keys)
        assert len(Path("calls").read_text()) < 300  # the first checks and the spot check
        assert result.methods["seconds_per_replicate"][0] == first.methods["seconds_per_replicate"][0]
        assert_same_comparison(result, run(MODEL + text, **keys))
    assert "low" not in str(result)


def test_an_edited_default_reaches_a_cell_that_is_no_longer_listed():
    edited = MODEL + NOISY.replace("= 0.1", "= 0.3")
    run(out="run")
    assert_same_comparison(run(edited, out="run", grid={"n": [6]}), run(edited))


def test_a_method_that_is_removed_keeps_its_results():
    before = run(out="run").measures().to_pandas().query("method == 'noisy'")
    result = run(MODEL + CLAIM, out="run", replicates=400)
    after = result.measures().to_pandas().query("method == 'noisy'")
    assert after[["estimate", "missing"]].equals(before[["estimate", "missing"]])
    assert result.methods["replicates"].to_pylist() == [400, 301] * 2
    assert mc.load("run").cells["replicates"].to_pylist() == [400, 400]
    assert "mean.estimate" in mc.replay("run", result.cells["cell"][0].as_py(), 399).outcomes


@pytest.mark.parametrize("edit", [("size=n", "size=n + 1"), ('"mu"', '"2 * mu"'), ("False", "False, level=0.9")])
def test_other_data_or_another_truth_are_another_run(edit):
    run(out="run")
    with pytest.raises(mc.InputError, match="holds another run"):
        run((MODEL + NOISY).replace(*edit), out="run")


def test_a_replay_has_the_stored_bits_and_refuses_an_edited_method():
    result = run(out="run", grid={})
    replayed = mc.replay("run", replicate=300)
    for row in result.estimates().to_pylist()[300::301]:
        assert [replayed.outcomes[f"{row['method']}.{name}"] for name in ("estimate", "lower")] == [
            row["estimate"],
            row["lower"],
        ]
    assert replayed.data["data"].mean() == replayed.outcomes["mean.estimate"]
    Path("model.py").write_text(MODEL + NOISY.replace("0.5", "0.6"))
    with pytest.raises(mc.InputError, match="the method noisy has been edited"):
        mc.replay("run")


def test_a_runs_measures_are_those_of_its_rows_as_a_file():
    result = run(out="run", grid={})
    columns = {name: name for name in ("estimate", "truth", "se", "lower", "upper", "replicate")}
    of_file = mc.measures(result.estimates(), by="method", reference="mean", **columns)
    assert mc.measures("run", reference="mean").select(of_file.column_names) == of_file
    printed = invoke("measures", "run", "--reference", "mean", "--measures", "bias,mse_difference", "--out", "m.tex")
    assert printed.stdout.split()[:3] == ["measure", "mean", "noisy"] and "coverage" not in printed.stdout
    assert r"mse\_difference" in Path("m.tex").read_text()
    for words, message in [
        (["run", "--level", "0.9"], "the methods were run at level 0.95"),
        (["run", "--estimate", "b"], "--estimate is for a table of estimates"),
        (["run", "--reference", "meen"], "did you mean 'mean'"),
        (["."], "give the folder of one of run"),
        (["run/measures.parquet"], "give --estimate and --truth"),
    ]:
        refused = invoke("measures", *words)
        assert refused.exit_code == 2 and message in refused.stderr


def test_the_tables_are_never_stale(monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    run(out="run")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("mcverify.storage.recorder.comparison_tables", stop)
        run(out="run", replicates=400)
    assert not Path("run/measures.parquet").exists()
    assert set(mc.load("run").measures(measures="bias").to_pandas().eval("replicates + missing")) == {400}
    whole = run(out="run", replicates=400)
    Path("run/measures.parquet").write_bytes(b"PAR1")
    assert mc.load("run").measures() == whole.measures()
    shutil.rmtree("run/replicates")
    with pytest.raises(mc.InputError, match="lacks rows of the method mean"):
        mc.load("run").measures()
    assert_same_comparison(run(out="run", replicates=400), whole)
    mc.run("selection", replicates=10, out="run", overwrite=True)
    assert sorted(path.name for path in Path("run").glob("m*")) == []


def test_a_new_reference_renews_the_measures_and_removes_the_report():
    run(out="run", grid={}, replicates=20)
    write_report_files(Path("run"), {"report.html": b"old"}, Path("run"))
    result = run((MODEL + NOISY).replace("False", 'False, reference="noisy"'), out="run", grid={}, replicates=20)
    assert pq.read_table("run/measures.parquet") == result.measures("noisy") and not Path("run/report.html").exists()


def test_a_users_own_file_of_measures_is_kept():
    mc.run("selection", replicates=10, out="run")
    pq.write_table(pa.table({"mine": [1]}), "run/measures.parquet")
    mc.run("selection", replicates=20, out="run", overwrite=True)
    with pytest.raises(mc.InputError, match=r"measures\.parquet is not from a run"):
        run(out="run", overwrite=True)
    assert pq.read_table("run/measures.parquet").column_names == ["mine"]
    assert mc.load("run").cells["replicates"].to_pylist() == [20]
