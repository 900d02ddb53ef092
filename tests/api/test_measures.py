from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import invoke

import mcverify as mc

COLUMNS = {"estimate": "b", "se": "se", "truth": 0.5}


def estimates(seed=1, size=400):
    generator = np.random.default_rng(seed)
    shared = generator.standard_normal(size)
    methods = [
        pd.DataFrame(
            {
                "run": range(size),
                "method": name,
                "b": 0.52 + sd * (0.8 * shared + 0.6 * generator.standard_normal(size)),
            }
        )
        for name, sd in (("old", 0.25), ("new", 0.2))
    ]
    return pd.concat(methods).assign(se=0.2 * np.sqrt(generator.chisquare(30, 2 * size) / 30))


def by_measure(table, method="new"):
    return table.to_pandas().query("method == @method").set_index("measure")


def test_each_measure():
    frame = estimates()
    found, (old, new) = (
        by_measure(mc.measures(frame, by="method", reference="old", **COLUMNS)),
        (frame.iloc[:400], frame.iloc[400:]),
    )
    error, model = new.b - 0.5, np.sqrt((new.se**2).mean())
    expected = {
        "bias": error.mean(), "relative_bias": 200 * error.mean(), "empirical_se": new.b.std(), "mse": (error**2).mean(),
        "rmse": np.sqrt((error**2).mean()), "model_se": model, "relative_error": 100 * (model / new.b.std() - 1),
        "coverage": (error.abs() <= 1.959964 * new.se).mean(), "width": 2 * 1.959964 * new.se.mean(),
        "power": (new.b.abs() > 1.959964 * new.se).mean(), "relative_precision": 100 * (old.b.var() / new.b.var() - 1),
    }  # fmt: skip
    assert found["estimate"].to_dict() == pytest.approx(expected)


def test_each_mcse_is_the_spread_over_repeated_studies():
    studies = pd.concat([estimates(seed).assign(study=seed) for seed in range(600)])
    found = by_measure(mc.measures(studies, by=["study", "method"], reference="method=old", **COLUMNS)).groupby(
        "measure"
    )
    assert (found["mcse"].mean() / found["estimate"].std()).to_list() == pytest.approx([1] * 11, abs=0.1)


def test_missing_rows_are_counted_and_pairs_stay_together():
    frame = estimates().reset_index(drop=True)
    frame.loc[[3, 405], "b"], frame.loc[409, "se"] = np.nan, np.nan
    found = by_measure(mc.measures(frame, by="method", reference="old", **COLUMNS))
    assert found.loc[["bias", "relative_precision"], ["replicates", "missing"]].to_numpy().tolist() == [
        [398, 2],
        [397, 3],
    ]
    shuffled = by_measure(
        mc.measures(
            frame.dropna().sample(frac=1, random_state=1), by="method", reference="old", replicate="run", **COLUMNS
        )
    )
    assert shuffled["mcse"].to_dict() == pytest.approx(found["mcse"].to_dict())


def test_limits_and_a_column_of_truths():
    frame = pd.DataFrame({"b": [1.0, 2, 3], "t": [1.0, 2, 9], "lo": [0.5, -1, 2], "hi": [2.0, 3, 4], "method": "new"})
    found = by_measure(mc.measures(frame, estimate="b", truth="t", lower="lo", upper="hi", by="method"))["estimate"]
    assert found[["bias", "coverage", "width", "power"]].to_list() == pytest.approx([-2, 2 / 3, 2.5, 2 / 3])


def test_from_a_spreadsheet_to_a_spreadsheet():
    frame = estimates().replace({"method": {"old": "=1+1"}})
    Path("saved.csv").write_text("My study\n\n" + frame.rename(columns=str.upper).to_csv(sep=";", decimal=","))
    words = ["measures", "saved.csv", "--estimate", "b", "--se", "se", "--truth", "0.5", "--by", "method"]
    assert "coverage" in invoke(*words, "--out", "out.csv").stdout
    written = pd.read_csv("out.csv")
    assert written["estimate"].to_list() == pytest.approx(
        mc.measures(frame, by="method", **COLUMNS)["estimate"].to_pylist()
    )
    assert set(written["METHOD"]) == {"'=1+1", "new"}
    assert "is the table of estimates" in invoke(*words, "--out", "saved.csv").stderr
    assert "did you mean 'METHOD'" in invoke(*words[:-1], "methd").stderr


def test_labels_that_differ_only_in_case_are_asked_about():
    frame = estimates().reset_index(drop=True)
    frame.loc[5, "method"] = "OLD"
    with pytest.raises(mc.InputError, match=r"row 6.*'OLD' may be 'old'"):
        mc.measures(frame, by="method", **COLUMNS)
