import json
import shutil
from pathlib import Path

import pytest
from helpers import ROOT, invoke
from models import uniforms

import mcverify as mc
from mcverify.storage.report_files import RECORD, remove_reports_of, write_report_files
from mcverify.util import files

RUN = Path("run")
FIRST = {"report.html": b"first", "figures/a.png": b"a", "figures/b.png": b"b", "tables/estimates.tex": b"1"}
SECOND = {"report.html": b"second", "figures/a.png": b"A"}


def contents(folder=RUN):
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name not in (RECORD, "run.json"))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def saved(name, content=b"mine"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content)


@pytest.mark.parametrize("name", ["report.html", "tables/outcomes.tex"])
def test_a_users_file_is_never_replaced(name):
    mc.run(uniforms(), outcomes=["u"], replicates=64, out=RUN)
    saved(RUN / name)
    before, answer = contents(), invoke("report", RUN)
    assert (answer.exit_code, contents()) == (2, before)
    assert "choose another --out" in " ".join(answer.stderr.split())


def test_a_new_report_leaves_nothing_stale_and_keeps_what_is_the_users():
    write_report_files(RUN, FIRST, RUN)
    saved("run/figures/mine.png")
    saved("run/tables/estimates.tex", b"edited")
    write_report_files(RUN, SECOND, RUN)
    assert contents() == SECOND | {"figures/mine.png": b"mine", "tables/estimates.tex": b"edited"}
    with pytest.raises(mc.InputError, match=r"estimates\.tex was not written by a report, or has been edited"):
        write_report_files(RUN, FIRST, RUN)


def test_an_interrupted_report_can_be_written_again(monkeypatch):
    write_report_files(RUN, FIRST, RUN)
    replacing = files.replacing

    def interrupted(path, **options):
        if path.name == "a.png":
            raise KeyboardInterrupt
        return replacing(path, **options)

    with monkeypatch.context() as patch:
        patch.setattr(files, "replacing", interrupted)
        with pytest.raises(KeyboardInterrupt):
            write_report_files(RUN, SECOND, RUN)
    write_report_files(RUN, {"report.html": b"third"}, RUN)
    assert contents() == {"report.html": b"third"}


def test_only_the_reports_of_a_changed_run_are_removed():
    saved("all/run/run.json")
    write_report_files(Path("all"), SECOND, Path("all"))
    write_report_files(Path("all/run"), FIRST, Path("all/run"))
    write_report_files(Path("all/other"), SECOND, Path("elsewhere"))
    remove_reports_of(Path("all/run"))
    remove_reports_of(Path("all/other"))
    assert contents(Path("all")) == {f"other/{name}": content for name, content in SECOND.items()}


def test_a_record_reaches_no_file_outside_the_report():
    write_report_files(RUN, FIRST, RUN)
    saved("thesis.tex", b"1")
    record = json.loads((RUN / RECORD).read_text())
    record["digests"]["../thesis.tex"] = record["digests"]["tables/estimates.tex"]
    (RUN / RECORD).write_text(json.dumps(record))
    remove_reports_of(RUN)
    assert contents(Path()) == {"thesis.tex": b"1"}


def test_a_report_from_before_the_record_is_recognised():
    shutil.copytree(ROOT / "tests/data/report-0.3.0", RUN)
    edited = (RUN / "tables/outcomes.tex").read_bytes().replace(b"value", b"heads")
    saved("run/tables/outcomes.tex", edited)
    write_report_files(RUN, SECOND, RUN)
    assert contents() == SECOND | {"tables/outcomes.tex": edited}


def test_overwriting_a_run_removes_its_report():
    mc.run(uniforms(), outcomes=["u"], replicates=64, out=RUN).report()
    saved("run/figures/mine.png")
    mc.run(uniforms(), outcomes=["low"], replicates=64, out=RUN, overwrite=True)
    assert [name for name in contents() if not name.endswith((".parquet", ".lock"))] == ["figures/mine.png"]
