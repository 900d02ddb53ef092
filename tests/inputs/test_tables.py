import bz2
import gzip
import io
import shutil
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pydantic
import pytest
from helpers import invoke
from hypothesis import given, settings
from hypothesis import strategies as st

import mcverify as mc
from mcverify.inputs import sizes
from mcverify.model.parameters import validated

VALUES = np.array([[0.25, 1, 0.5], [0, 0.125, 1], [1, 0.75, 0], [0.5, 0.5, 0.375]])
FRAME = pd.DataFrame(VALUES, columns=["first rule", "b", "c"])
CSV = FRAME.to_csv(index=False)
R_CSV = '"a","b","c"\n' + "".join(f'"{i + 1}",{",".join(map(str, row))}\n' for i, row in enumerate(VALUES))


class WithATable(pydantic.BaseModel):
    header: bool | None = None
    table: mc.Table


def table(source, **options):
    return validated(WithATable, {"table": {"file": source, **options} if options else source}, "parameter").table


def read(source, **options):
    return table(source, **options).values


def saved(content, name="table.csv"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save("table.xlsx")
    return "table.xlsx"


@pytest.mark.parametrize(
    "content",
    [
        CSV, FRAME.to_csv(), FRAME.to_csv(index=False, header=False), FRAME.to_csv(sep="\t"), "\ufeff" + CSV,
        FRAME.to_csv(sep=";", decimal=","), FRAME.to_csv(sep=";", decimal=",", index=False, header=False),
        FRAME.to_csv(decimal=",", index=False), FRAME.to_csv(quoting=1), pd.DataFrame(VALUES).to_csv(),
        CSV.replace("\n", "\r\n"), CSV.replace("\n", ",\n"), CSV.replace("\n", "\n\n,,\n"), CSV.replace(",", ", "),
        "Losses of 2026\n\n" + CSV, "Losses,,\n" + CSV, "sep=;\n" + CSV.replace(",", ";"),
        R_CSV, '"",' + R_CSV, R_CSV.replace(",", " "), FRAME.rename(index=lambda i: f"row {i}").to_csv(),
        CSV.replace("\n", "\r"), CSV.rstrip(), CSV + "  \n\x1a", CSV.replace(",", "|"), "\n\n,,\n" + CSV,
        CSV.replace("first rule", '"first\nrule, in %"'), CSV.replace("first rule", '"first\r\nrule"').replace(",", ";"),
        CSV.replace("\n", ",\n").replace(",\n", "\n", 1), CSV.replace("\n", ",\n", 1), "," + CSV.replace("\n", "\n,"),
        "# Exported: 2026-02-10\n# Seed, size: 1, 4\n" + CSV, "Seed,42\nBy,me\n" + CSV, "Rules,Others,\n" + CSV,
        "Losses, by rule\n" + FRAME.to_csv(sep=";", decimal=","), "Losses\n" + FRAME.to_csv(index=False, header=False),
        "2026 losses\n" + CSV, FRAME.to_csv(sep="\t", decimal=",", index=False), CSV.replace("first rule", "None"),
    ],
)  # fmt: skip
def test_text_as_people_save_it(content):
    assert np.array_equal(read(saved(content)), VALUES)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize("name", ["°", "Größe ±", "€ “net”"])
def test_the_encodings_of_excel(name, encoding):
    content = CSV.replace("first rule", name).replace(",", "\t").encode(encoding)
    assert np.array_equal(read(saved(content), columns=[name, "B", 3]), VALUES)


@settings(max_examples=60)
@given(st.data())
def test_any_matrix_comes_back(data):
    shape = data.draw(st.integers(1, 5)), data.draw(st.integers(1, 4))
    cells = st.lists(st.floats(-1e9, 1e9), min_size=shape[0] * shape[1], max_size=shape[0] * shape[1])
    values = np.reshape(data.draw(cells), shape)
    separator, decimal = data.draw(st.sampled_from([",.", ";.", ";,", "\t.", "\t,", ",,"]))
    text = pd.DataFrame(values).add_prefix("x").to_csv(sep=separator, decimal=decimal, index=data.draw(st.booleans()))
    title = data.draw(st.sampled_from(["", "My losses\n\n"]))
    assert np.array_equal(read(saved(title + text), decimal=decimal), values)


def test_other_sources():
    np.save("table.npy", VALUES)
    np.savetxt("table.txt", VALUES)
    np.savetxt("named.txt", VALUES, header="a b c")
    np.savetxt("named.csv", VALUES, header="a,b,c", delimiter=",")
    FRAME.iloc[::-1].set_axis([5, 9, 2, 7]).iloc[::-1].to_parquet("table.parquet")
    FRAME.set_axis([5, 9, 2, 7]).rename_axis("id").to_parquet("indexed.parquet")
    FRAME.to_excel("saved.xlsx", startrow=2, startcol=1)
    Path("saved.xlsx").rename("book.XLSX")
    files = ["table.npy", Path("table.txt"), "named.txt", "named.csv", "table.parquet", "indexed.parquet", "book.XLSX"]
    files += [saved(gzip.compress(CSV.encode()), "table.csv.gz"), saved(bz2.compress(CSV.encode()), "TABLE.CSV.BZ2")]
    frames = [FRAME, pa.table(FRAME), FRAME.astype(object), FRAME.to_dict("list"), FRAME.to_records(index=False)]
    for source in (*files, VALUES, VALUES.tolist(), *frames):
        assert np.array_equal(read(source), VALUES), source
    assert read(saved("a,b\nTRUE,false\n")).tolist() == [[1, 0]]


def test_an_open_document_workbook():
    def row(cells):
        return f"<table:table-row>{''.join(map(cell, cells))}</table:table-row>"

    def cell(value):
        if isinstance(value, str):
            return f'<table:table-cell office:value-type="string"><text:p>{value}</text:p></table:table-cell>'
        return f'<table:table-cell office:value-type="float" office:value="{value}"/>'

    with zipfile.ZipFile("table.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        rows = "".join(map(row, ["abc", *VALUES]))
        book.writestr("content.xml", f'<office:document-content><table:table table:name="S">{rows}</table:table></office:document-content>')  # fmt: skip
    assert np.array_equal(read("table.ods"), VALUES)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("loss\n0.5\n1\n0.75\n", {}), ("0.5\n1\n\n0.75", {}), ('"mean loss, in %"\n0.5\n1\n0.75\n', {}),
        ("My title\n\nloss\n0.5\n1\n0.75\n", {}), ('loss\n"0,5"\n1\n"0,75"\n', {}), ("loss;\n0,5;\n1;\n0,75;\n", {}),
        (",loss\n0,0.5\n1,1\n2,0.75\n", {}), ('"loss"\n"1" 0.5\n"2" 1\n"3" 0.75\n', {}), ("loss\n0.5,\n1,\n0.75,\n", {}),
        ("loss\n0,5\n1\n0,75\n", {"decimal": ","}), ("0,5\n1,0\n0,75\n", {"decimal": ","}),
        ("My title\nloss\n0.5\n1\n0.75\n", {"skip": 1}), ("7\n0.5\n1\n0.75\n", {"header": True}),
        ("who,loss\nAl,0.5\nBo,1\nCy,0.75\n", {"columns": "LOSS"}), ("Al:0.5\nBo:1\nCy:0.75\n", {"separator": ":", "header": False, "columns": 2}),
    ],
)  # fmt: skip
def test_one_column(content, options):
    assert read(saved(content), **options).tolist() == [[0.5], [1], [0.75]]


def test_one_column_in_memory():
    for source in (VALUES[:, 0], FRAME["first rule"]):
        assert np.array_equal(read(source), VALUES[:, :1])


@pytest.mark.parametrize("content", ["loss\n0,5\n0,25\n0,75\n", "0,5\n0,25\n0,75\n", "loss\n1\n0\n1\n0,5\n1\n0\n"])
def test_a_comma_that_could_be_either_is_asked_about(content):
    with pytest.raises(mc.InputError, match=r"may be one number or two.*'decimal': ','.*'separator': ','"):
        read(saved(content))


def test_marks_between_thousands():
    assert read(saved("0,5\n0,25\n"), separator=",").tolist() == [[0, 5], [0, 25]]
    assert read(saved('a,b\n"1,234.5",0.5\n')).tolist() == [[1234.5, 0.5]]
    assert read(saved("a;b\n1.234,5;−1\xa0234,5\n")).tolist() == [[1234.5, -1234.5]]
    name = saved('a,b\n"1,234",2\n')
    assert (read(name, decimal=".")[0, 0], read(name, decimal=",")[0, 0]) == (1234, 1.234)
    with pytest.raises(mc.InputError, match="which the decimal mark is"):
        read(name)


def test_a_first_row_that_counts_up_is_asked_about():
    name = saved("0,1\n1,0\n0,0\n")
    with pytest.raises(mc.InputError, match="header = true or header = false"):
        read(name)
    assert (len(read(name, header=True)), len(read(name, header=False))) == (2, 3)
    result = mc.run("erm_finite", parameters={"losses": name}, grid={"header": [True, False]}, claims=["kl"], replicates=5)  # fmt: skip
    assert [len(table.values) for table in result.plan.tables] == [2, 3]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CSV.replace("0.125", ""), r"row 2 \(line 3\), column 2 \('b'\) is empty"),
        (CSV.replace("0.125", "NA"), "row 2.*column 2"),
        (CSV.replace("0.125", "x"), "row 2.*column 2.*'x' is not a number"),
        (CSV.replace("0.125", "inf"), "row 2.*column 2.*infinite"),
        (CSV.replace("0.125,", ""), "row 2.*has 2 cells"),
        ('Title\n\n"a\nb",c\n1,2\n\n \n3,x\n', r"row 2 \(line 8\), column 2"),
        ("0.5,oops,1\n1,0,1\n", "row 1.*column 2"),
        ("0.5,,1\n1,0,1\n", "row 1.*column 2"),
        (",0.5,1\n1,0,1\n", "row 1.*column 1"),
        ("0.5\n1,0,1\n0,0,1\n", "row 1.*has 1 cells"),
        ("NA,NA\n0.1,0.2\n", "row 1.*column 1 is empty or missing"),
        ("NA\n0.1\n", "row 1.*column 1 is empty or missing"),
        ("NA,,\n0.1,0.2,0.3\n", "row 1.*column 1"),
        ("#DIV/0!,#DIV/0!\n0.1,0.2\n", "row 1.*column 1.*not a number"),
        ("-,-\n0.1,0.2\n", "row 1.*column 1.*not a number"),
        ('b\n0.1\n""\n0.4\n', r"row 2 \(line 3\), column 1 \('b'\) is empty"),
        ("b\noops\n0.4\n", "row 1.*'oops' is not a number"),
        ("a,b\nx,y\n1,2\n", "row 1.*'x' is not a number.*'skip': 1"),
        ("a,b\nNA,NA\n1,2\n", "row 1.*column 1"),
        ("a,b\n0.5,1,0\n0.25,0,1\n", "header has 2 cells, and the rows have 3"),
        (",b\n0.5,1\n0.25,0\n", "may be data or a row label"),
        ("who,loss\nAl,0.5\nBo,1\n", r"'Al' is not a number.*'columns': \['loss'\]"),
        (",a\nx,1\ny,2\nTotal,3\n", "row 3.*row of totals"),
        ('a,note\n1,"open\n2,x\n3,y\n', "unclosed quote"),
        (CSV + "# the end\n", "line 6.*'# the end'"),
        ("a;b\n0,5;1.234\n", "has a point"),
        ("a,b\n", "no data"),
        ("a,b\n,\n", "no data"),
        ("", "no data"),
        (b"\x89PNG\0\0\x81", "is not text"),
    ],
)
def test_a_bad_cell_is_refused_by_row_and_column(content, message):
    with pytest.raises(mc.InputError, match=message):
        read(saved(content))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("x.dta", {}, "a Stata file.*export delimited"), ("x.RDS", {}, "an R data file.*write.csv"),
        ("x.xlsx", {}, "as a workbook"), ("x.csv.gz", {}, "cannot read"), ("x.parquet", {}, "cannot read"),
        ("x.csv", {"skipp": 1}, "did you mean 'skip'"), ("x.csv", {"skip": -1}, "number of lines"),
        ("x.csv", {"skip": 9}, "no data"), ("x.csv", {"sheet": "a"}, "no meaning"), ("x.csv", {"columns": [0]}, "from 1"),
        ("x.csv", {"columns": ["first"]}, "did you mean 'first rule'"), ("x.csv", {"separator": "::"}, "one mark"),
    ],
)  # fmt: skip
def test_a_bad_file_or_option_is_refused_with_the_cure(name, options, message):
    with pytest.raises(mc.InputError, match=message):
        read(saved(CSV, name), **options)


def test_a_masked_cell_is_missing():
    with pytest.raises(mc.InputError, match="row 2, column 2 is empty"):
        read(np.ma.masked_equal(VALUES, 0.125))


def test_workbooks():
    rows = [["Losses"], [], ["a", "b", "c"], *VALUES[:2].tolist(), [], *VALUES[2:].tolist()]
    assert np.array_equal(read(workbook(notes=[["Made in 2026"]], losses=rows)), VALUES)
    with pytest.raises(mc.InputError, match=r"row 2 \(line 3\), column 2 \('b'\) is empty"):
        read(workbook(only=[["a", "b"], [1, 2], [3]]))
    name = workbook(first=rows, Second=[["x", "y"], [1.234, "0,5"], [2, "#DIV/0!"]], third=[["x"], [1.234], ["0,5"]])
    with pytest.raises(mc.InputError, match=r"sheets 'first', 'Second', 'third'.*'sheet': 'first'"):
        read(name)
    with pytest.raises(mc.InputError, match=r"sheet 'Second', row 2 \(line 3\), column 2.*#DIV/0!"):
        read(name, sheet="second", decimal=",")
    assert read(name, sheet=4, decimal=",").tolist() == [[1.234], [0.5]]


def test_what_unpacks_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(sizes, "MAX_UNPACKED_BYTES", 2000)
    endless = gzip.compress(b"0\n" * 500_000) + b"damage that is never reached"
    for name in (saved(endless, "table.csv.gz"), workbook(only=VALUES.tolist())):
        with pytest.raises(mc.InputError, match="unpacks to more than the limit"):
            read(name)
    whole = io.BytesIO(gzip.compress(CSV.encode()))
    with pytest.raises(mc.InputError, match="cannot read"):
        read(saved(whole.read()[:-12], "cut.csv.gz"))


def test_the_shape_that_was_read_is_shown():
    saved("0.01,0.1,1.0\n0,1,0\n")
    mc.run("erm_finite", parameters={"losses": "table.csv"}, claims=["kl"], replicates=5, out="run")
    assert "Read table.csv: 2 rows × 3 columns; no header, so the first row is data." in invoke("show", "run").stdout
    assert table(saved("My losses\n;a;b\nx;0,5;1\n;;\ny;0;1\n")).description == (
        "2 rows × 2 columns (a, b); line 1 taken as a title ('My losses'); decimal commas; 1 empty row left out; "
        "column 1 not used"
    )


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


def test_options_reach_a_users_table_from_a_study_file_and_the_command_line():
    Path("folder").mkdir()
    saved("who;x;y\nAl;1,5;4\nBo;2,5;6\n", "folder/data.csv")
    saved("import mcverify as mc\n@mc.experiment(compile=False)\ndef total(rng, data: mc.Table) -> float:\n"
          "    return data.sum() + 1e-9 * rng.random()\n", "folder/model.py")  # fmt: skip
    saved('experiment = "model.py:total"\nreplicates = 3\n[parameters]\ndata = {file = "data.csv", columns = ["x"]}', "folder/s.toml")  # fmt: skip
    assert mc.run("folder/s.toml", threads=1).outcomes["mean"].to_pylist() == pytest.approx([4])
    tables = 'data={file="folder/data.csv", columns=[2, 3], decimal=","},{file="folder/data.csv", columns="y"}'
    assert invoke("run", "folder/s.toml", "--set", tables, "--threads", 1, "--out", "run").exit_code == 0
    result = mc.load("run")
    assert result.outcomes["mean"].to_pylist() == pytest.approx([14, 10])
    assert mc.replay("run", result.cells["cell"][1].as_py(), 0).outcomes["value"] == pytest.approx(10)
    assert 'columns = ["x", "y"]}' in invoke("run", "folder/s.toml", "--set", "data=folder/data.csv").stderr


def test_a_point_between_semicolons_may_mark_thousands():
    name = saved("a;b\n1.234;5\n13.100;7\n")
    with pytest.raises(mc.InputError, match=r"row 1.*'1\.234' may have a point for thousands"):
        read(name)
    assert (read(name, decimal=",")[1, 0], read(name, decimal=".")[1, 0]) == (13100, 13.1)
    assert read(saved("a;b\n" + "1.234;5\n" * 150 + "2.500;0.5\n"))[0, 0] == 1.234
