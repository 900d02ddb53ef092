"""Runs the manual's examples, and compares what they print with what the pages show.

A block whose first line is a comment with a file's name is saved as that file. A `text` block shows what the block
before it prints; a line of "…" stands for any lines. With UPDATE_DOCS=1, the `text` blocks are rewritten.
"""

import contextlib
import csv
import doctest
import importlib
import io
import os
import re
import shlex
from pathlib import Path

import pytest
from helpers import ROOT, invoke

import mcverify as mc
from mcverify.study.discovery import experiment_names, find_experiment

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(python|toml|sh|text)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def printed_by(language, block, scope):
    if name := re.match(r"# (\S+\.(py|toml))\n", block):
        Path(name[1]).write_text(block, encoding="utf-8")
        return ""
    if language == "python":
        with contextlib.redirect_stdout(io.StringIO()) as output:
            exec(block, scope)
        return output.getvalue()
    printed = ""
    for line in block.replace("\\\n", "").splitlines():
        program, *words = shlex.split(line, comments=True)
        ran = invoke(*words)
        assert (program, ran.exit_code) == ("mcverify", 0), line + ran.stderr
        printed += ran.stdout
    return printed


def tidy(text):
    return "\n".join(line.rstrip() for line in text.strip("\n").splitlines()).rstrip() + "\n"


def shows(shown, printed):
    pieces = [re.escape(" ".join(piece.split())) for piece in re.split(r"^\s*…$", shown, flags=re.MULTILINE)]
    return re.fullmatch(".*".join(pieces), " ".join(printed.split())) is not None


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page(page):
    content, scope, printed = page.read_text(encoding="utf-8"), {"__name__": "page"}, ""
    for found in BLOCK.finditer(content):
        language, block = found.groups()
        if language != "text":
            printed = printed_by(language, block, scope)
        elif os.environ.get("UPDATE_DOCS") and not shows(block, printed):
            now = page.read_text(encoding="utf-8").replace(found[0], f"```text\n{tidy(printed)}```", 1)
            page.write_text(now, encoding="utf-8")
        else:
            assert shows(block, printed), f"the page shows\n{block}\nbut the example prints\n{printed}"
    for target in re.findall(r"\]\(([^)#:]+)[)#]", content):
        assert (page.parent / target).exists(), target


def test_output_is_compared_exactly_but_for_spaces_and_ellipses():
    assert shows("a  1\n…\nc 3\n", "a 1\nb 2\nc 3\n")
    assert not shows("a 1\nc 3\n", "a 1\nb 2\nc 3\n") and not shows("a 2\n…\n", "a 1\nb 2\n")


@pytest.mark.parametrize("name", mc.__all__)
def test_a_docstrings_example(name):
    subject = getattr(mc, name)
    module = importlib.import_module(getattr(subject, "__module__", "mcverify"))
    runner = doctest.DocTestRunner()
    for example in doctest.DocTestFinder().find(subject, name, globs=vars(module) | {"mc": mc}):
        runner.run(example)
    assert runner.failures == 0


def test_every_claim_is_documented():
    manual = "".join(
        page.read_text(encoding="utf-8")
        for page in PAGES
        if page.parent.name == "experiments" or page.stem == "classics"
    )
    for name in experiment_names():
        assert [claim for claim in find_experiment(name, Path())[0].claims if f"`{claim}`" not in manual] == []


def test_split_conformal():
    summary = mc.run(f"{ROOT}/examples/split_conformal.py:split_conformal", replicates=1500).summary.to_pylist()
    assert abs(summary[1]["estimate"] - 46 / 51) < 4.5 * summary[1]["mcse"]
    assert [row["verdict"] == "violated" for row in summary] == [False, False, True]


def test_benjamini_hochberg():
    summary = mc.run(f"{ROOT}/examples/benjamini_hochberg.py:benjamini_hochberg", replicates=1_500_000).summary
    assert summary["verdict"].to_pylist()[::2] == ["holds", "violated"]
    assert summary["estimate"][1].as_py() == pytest.approx(0.075, rel=0.006)


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert [name for name in mc.__all__ if not re.search(rf"(mcverify|mc)\.{name}\b", reference)] == []


def test_the_table_of_tightness_is_that_of_the_reference_results():
    with (ROOT / "results/reference/classics.csv").open(encoding="utf-8") as file:
        reference = [row for row in csv.DictReader(file) if row["estimate"]]
    known = {(row["claim"], "tightness", f"{float(row['tightness'] or 'nan'):.2f}") for row in reference}
    known |= {
        (row["claim"], "failures", f"{(1 - float(row['estimate'])) / (1 - float(row['claimed'])):.2f}")
        for row in reference
    }
    page = (ROOT / "docs/classics.md").read_text(encoding="utf-8")
    table = re.findall(r"^\| `(\w+)` \| (tightness|failures) \|.*?\| ([\d.]+) \|.*?\| ([\d.]+) \|$", page, re.MULTILINE)
    assert len(table) >= 18
    assert {(claim, measure, value) for claim, measure, *values in table for value in values} <= known
    assert sum(row["verdict"] == "undecided" for row in reference) <= len(reference) / 20
