import re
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
        "mean": new.b.mean(), "bias_eliminated_coverage": ((new.b - new.b.mean()).abs() <= 1.959964 * new.se).mean(),
        "bias_difference": (new.b - old.b).mean(), "mse_difference": (error**2 - (old.b - 0.5) ** 2).mean(),
        "coverage_difference": (error.abs() <= 1.959964 * new.se).mean() - ((old.b - 0.5).abs() <= 1.959964 * old.se).mean(),
        "power_difference": (new.b.abs() > 1.959964 * new.se).mean() - (old.b.abs() > 1.959964 * old.se).mean(),
    }  # fmt: skip
    assert found["estimate"].to_dict() == pytest.approx(expected)


def test_each_mcse_is_the_spread_over_repeated_studies():
    studies = pd.concat([estimates(seed).assign(study=seed) for seed in range(600)])
    found = by_measure(mc.measures(studies, by=["study", "method"], reference="method=old", **COLUMNS)).groupby(
        "measure"
    )
    assert (found["mcse"].mean() / found["estimate"].std()).to_list() == pytest.approx([1] * 17, abs=0.1)


def test_missing_rows_are_counted_and_pairs_stay_together():
    frame = estimates().reset_index(drop=True)
    frame.loc[[3, 405], "b"], frame.loc[409, "se"] = np.nan, np.nan
    found = by_measure(mc.measures(frame, by="method", reference="old", **COLUMNS))
    counts = found.loc[["bias", "coverage", "relative_precision", "coverage_difference"], ["replicates", "missing"]]
    assert counts.to_numpy().tolist() == [[399, 1], [398, 2], [398, 2], [397, 3]]
    shuffled = by_measure(
        mc.measures(
            frame.dropna(subset="b").sample(frac=1, random_state=1),
            by="method",
            reference="old",
            replicate="run",
            **COLUMNS,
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


def notes(table):
    return table.schema.metadata[b"notes"].decode()


def saved(content):
    Path("saved.csv").write_text(content)
    return "saved.csv"


@pytest.mark.parametrize(
    ("content", "by", "missing"),
    [("b,se\n0.1,1\n,\n0.3,1\n", (), 1), ('b\n0.1\n""\n\n0.3\n', (), 1), ("m,b\nx,0.1\n,\nx,\nx,0.3\n,\n", "m", 1)],
)
def test_a_file_and_its_data_frame_have_the_same_missing_rows(content, by, missing):
    found = [
        mc.measures(t, estimate="b", truth=0, by=by, measures="bias")
        for t in (saved(content), pd.read_csv("saved.csv"))
    ]
    assert found[0].to_pylist() == found[1].to_pylist()
    assert found[0].select(["estimate", "replicates", "missing"]).to_pylist() == [
        {"estimate": 0.2, "replicates": 2, "missing": missing}
    ]


def test_labels_that_are_equal_only_as_numbers_are_two_groups():
    name = saved("version,n,b\n1.1,10,1\n1.10,10,2\n1.1,10,3\n1.10,10,4\n")
    found = mc.measures(name, estimate="b", truth=0, by="version,n", measures="mean", reference="1.10")
    assert found.select([0, 1, 3]).to_pydict() == {"version": ["1.1", "1.10"], "n": [10, 10], "estimate": [2, 3]}


def test_rows_in_different_orders_are_paired_by_their_replicate():
    frame = estimates()
    options = {"by": "method", "reference": "old", **COLUMNS}
    shuffled = frame.sample(frac=1, random_state=1)
    found = mc.measures(saved(shuffled.rename(columns={"run": "Replicate"}).to_csv(index=False)), **options)
    assert by_measure(found)["mcse"].to_dict() == pytest.approx(
        by_measure(mc.measures(frame, **options))["mcse"].to_dict()
    )
    assert "paired by Replicate" in notes(found)
    with pytest.raises(mc.InputError, match=r"different orders.*replicate='seed'"):
        mc.measures(shuffled.rename(columns={"run": "seed"}), **options)
    with pytest.raises(mc.InputError, match="repeats a value"):
        mc.measures(pd.concat([shuffled, shuffled]), **options)
    with pytest.raises(mc.InputError, match="differ in size"):
        mc.measures(frame.drop(columns="run").iloc[1:], **options)


def test_a_value_is_missing_only_for_the_measures_that_need_it():
    frame = estimates().reset_index(drop=True)
    frame.loc[:399, "se"], frame.loc[400, "se"] = np.nan, np.inf
    table = mc.measures(frame, by="method", **COLUMNS)
    old, new = by_measure(table, "old"), by_measure(table)
    assert old.loc["bias", "estimate"] == pytest.approx(frame.b[:400].mean() - 0.5)
    assert [found.loc[name, "missing"] for found in (old, new) for name in ("bias", "coverage")] == [0, 400, 0, 1]
    assert "No model_se, relative_error for method = old: no replicate has standard errors." in notes(table)


def test_several_columns_of_estimates_are_methods():
    frame = estimates().assign(df=5, p=lambda rows: np.exp(-8 * rows.b.abs()))
    long = mc.measures(frame, by="method", reference="old", df="df", p_value="p", **COLUMNS)
    wide = frame.pivot(index="run", columns="method")
    wide.columns = [method if name == "b" else f"{name}_{method}" for name, method in wide.columns]
    saved(wide.to_csv())
    words = "--estimate old,new --se se_old --se se_new --p-value p_old,p_new --df 5 --truth 0.5 --reference old"
    assert invoke("measures", "saved.csv", *words.split(), "--out", "out.parquet").exit_code == 0
    assert pd.read_parquet("out.parquet").equals(long.to_pandas())
    new = frame.iloc[400:]
    assert by_measure(long)["estimate"][["power", "width"]].to_list() == pytest.approx(
        [(new.p <= 0.05).mean(), 2 * 2.570582 * new.se.mean()]
    )
    with pytest.raises(mc.InputError, match="se has 1 entries, and estimate has 2"):
        mc.measures(wide, estimate=["old", "new"], se="se_old", truth=0.5)


def test_methods_stand_side_by_side_with_the_reasons_for_gaps():
    saved("n;method;b;se\n" + "".join(f"{n};{m};{b};9\n" for n in (5, 9) for m in ("a_1", "50%") for b in "123"))
    words = ["measures", "saved.csv", "--estimate", "b", "--truth", "0", "--by", "method,n"]
    shown = " ".join(invoke(*words).stdout.split())
    assert "n = 9 measure a_1 50%" in shown
    assert "bias 2.00 (0.58) 2.00 (0.58)" in shown
    assert "For model_se, relative_error, give --se." in shown
    assert "No relative_bias: it divides by the truth, which is 0." in shown
    assert "Read saved.csv: 12 rows × 3 columns (n, method, b); column se not used." in shown
    assert "coverage needs --se, or --lower and --upper" in invoke(*words, "--measures", "coverage").stderr
    assert "empirical_se" not in invoke(*words, "--se", "se", "--measures", "coverage,bias", "--out", "t.tex").stdout
    latex = Path("t.tex").read_text()
    assert r"{n} & {a\_1} & {50\%} \\" in latex
    assert r"{\emph{coverage}} \\" + "\n" + r"{5} & $>$ 0.36 & $>$ 0.36 \\" in latex  # 0.05^(1/3) is 0.368


def test_options_for_reading():
    saved("Run 1,of,3\n1:0,5\n2:1,5\n")
    words = ["--estimate", 2, "--truth", 1, "--no-header", "--skip", 1, "--separator", ":", "--decimal", ","]
    assert "bias 0.00 (0.50)" in " ".join(invoke("measures", "saved.csv", *words).stdout.split())


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("b,s\n1,-1\n", {"se": "s"}, r"row 1 \(line 2\), column 2.*standard error"),
        ("b,p\n1,5\n", {"p_value": "p"}, "not a possible p-value"),
        ("b,s\n1,1\n", {"se": "s", "df": 0}, "degrees of freedom"),
        ("b,l,u\n1,2,1\n", {"lower": "l", "upper": "u"}, "lower limit above the upper"),
        ("m,b\nx,1\nx,2\nTotal,3\n", {}, "row of totals"),
        ("b\n1\n", {"measures": "bais"}, "did you mean 'bias'"),
        ("b\n1\n", {"reference": "x"}, "needs methods"),
        ("b\n1\n", {"truth": float("inf")}, "not a possible truth"),
    ],
)
def test_bad_input(content, options, message):
    with pytest.raises(mc.InputError, match=message):
        mc.measures(saved(content), **{"estimate": "b", "truth": 0} | options)


def printed(*words):
    return " ".join(invoke("measures", "saved.csv", *words).stdout.split())


def test_a_label_with_a_point_for_thousands_is_not_a_small_number():
    found = mc.measures(saved("n;b\n1.000;0,5\n500;1,5\n"), estimate="b", truth=0, by="n", measures="mean")
    assert found["n"].to_pylist() == ["1.000", "500"]


def test_a_first_replicate_does_not_pass_for_the_header():
    name = saved("0.5,7\n1.5,8\n")
    with pytest.raises(mc.InputError, match=r"begins with the number 0\.5.*header=False"):
        mc.measures(name, estimate="1", truth=0)
    assert mc.measures(name, estimate="1", truth=0, header=False, measures="mean")["estimate"].to_pylist() == [1]


def test_a_group_column_may_be_called_cell():
    saved("cell,n,method,b\na,1,x,1\na,1,x,2\nb,1,x,8\nb,1,x,9\n")
    shown = printed("--estimate", "b", "--truth", 0, "--by", "cell,n,method", "--measures", "bias")
    assert re.search(r"cell = a .* bias 1\.50 .* cell = b .* bias 8\.50", shown)


def test_a_long_table_is_cut_between_settings():
    saved("method,n,b\n" + "".join(f"{m},{n},{b}\n" for m in "xy" for n in range(400) for b in (1, 2)))
    shown = printed("--estimate", "b", "--truth", 1, "--by", "method,n")
    assert shown.count("mean 1.50 (0.50) 1.50 (0.50)") == shown.count("n = ") == 167
    assert "the first 167 of 400 settings" in shown


@pytest.mark.parametrize("out", ["out.md", "out.tex"])
def test_a_typeset_table_names_its_reference_and_its_percentages(out):
    mc.measures(estimates(), by="method", reference="old", measures="relative_precision", out=out, **COLUMNS)
    assert re.search(r"In per cent: relative\\?_precision\..*Comparisons are with old", Path(out).read_text())
