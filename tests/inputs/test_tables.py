import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import mcverify as mc

VALUES = np.array([[0.25, 1, 0.5], [0, 0.125, 1], [1, 0.75, 0], [0.5, 0.5, 0.375]])
FRAME = pd.DataFrame(VALUES, columns=["first rule", "b", "c"])
CSV = FRAME.to_csv(index=False)
R_CSV = '"a","b","c"\n' + "".join(f'"{i + 1}",{",".join(map(str, row))}\n' for i, row in enumerate(VALUES))


def read(source, **parameters):
    result = mc.run("erm_finite", parameters={"losses": source, **parameters}, claims=["kl"], replicates=5)
    return result.plan.tables[0].values


def saved(content, name="table.csv"):
    Path(name).write_bytes(content.encode())
    return name


@pytest.mark.parametrize(
    "content",
    [
        CSV, FRAME.to_csv(), FRAME.to_csv(index=False, header=False), FRAME.to_csv(sep="\t"), "\ufeff" + CSV,
        FRAME.to_csv(sep=";", decimal=","), FRAME.to_csv(sep=";", decimal=",", index=False, header=False),
        FRAME.to_csv(decimal=",", index=False), FRAME.to_csv(quoting=1), pd.DataFrame(VALUES).to_csv(),
        CSV.replace("\n", "\r\n"), CSV.replace("\n", ",\n"), CSV.replace("\n", "\n\n,,\n"), CSV.replace(",", ", "),
        "Losses of 2026\n\n" + CSV, "Losses,,\n" + CSV, "sep=;\n" + CSV.replace(",", ";"),
        R_CSV, '"",' + R_CSV, R_CSV.replace(",", " "), FRAME.rename(index=lambda i: f"row {i}").to_csv(),
    ],
)  # fmt: skip
def test_text_as_people_save_it(content):
    assert np.array_equal(read(saved(content)), VALUES)


def test_other_sources():
    np.save("table.npy", VALUES)
    np.savetxt("table.txt", VALUES)
    FRAME.iloc[::-1].set_axis([5, 9, 2, 7]).iloc[::-1].to_parquet("table.parquet")
    for source in (
        "table.npy",
        Path("table.txt"),
        "table.parquet",
        VALUES,
        VALUES.tolist(),
        FRAME,
        pa.table(FRAME),
        FRAME.astype(object),
    ):
        assert np.array_equal(read(source), VALUES)
    assert read(saved("a,b\nTRUE,false\n")).tolist() == [[1, 0]]


def test_a_first_row_that_counts_up_is_asked_about():
    name = saved("0,1\n1,0\n0,0\n")
    with pytest.raises(mc.InputError, match="header = true or header = false"):
        read(name)
    assert (len(read(name, header=True)), len(read(name, header=False))) == (2, 3)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CSV.replace("0.125", ""), r"row 2 \(line 3\), column 2 \('b'\) is empty"),
        (CSV.replace("0.125", "NA"), "row 2.*column 2"),
        (CSV.replace("0.125", "x"), "row 2.*column 2.*'x' is not a number"),
        (CSV.replace("0.125", "inf"), "row 2.*column 2.*infinite"),
        (CSV.replace("0.125,", ""), "row 2.*has 2 cells"),
        ("0.5,oops,1\n1,0,1\n", "row 1.*column 2"),
        ("0.5,,1\n1,0,1\n", "row 1.*column 2"),
        (",0.5,1\n1,0,1\n", "row 1.*column 1"),
        ("0.5\n1,0,1\n0,0,1\n", "row 1.*has 1 cells"),
        ("a;b\n0,5;1.234\n", "has a point"),
        ("a,b\n", "no data"),
        ("", "no data"),
    ],
)
def test_a_bad_cell_is_refused_by_row_and_column(content, message):
    with pytest.raises(mc.InputError, match=message):
        read(saved(content))


def test_a_file_counts_by_its_content():
    def run(name):
        return mc.run("erm_finite", parameters={"losses": name}, replicates=100, out="run")

    first = run(saved(CSV))
    assert run(shutil.copy("table.csv", "copy.csv")).outcomes["mean"] == first.outcomes["mean"]
    with pytest.raises(mc.InputError, match=r"data in table\.csv has changed"):
        run(saved(CSV.replace("0.125", "0.126")))
    Path("copy.csv").unlink()
    assert mc.replay("run", replicate=7).outcomes["deviation"] == first.replicates()["deviation"][7].as_py()


def test_a_design_is_found_beside_its_study_file():
    Path("folder").mkdir()
    saved("u;v\n1,5;0\n-1,5;0\n", "folder/x.csv")
    saved('experiment = "lasso"\nreplicates = 10\n[parameters]\ndesign = "x.csv"\ns = 1', "folder/study.toml")
    assert mc.replay(mc.run("folder/study.toml")).data["X"].tolist() == [[1, 0], [-1, 0]]
