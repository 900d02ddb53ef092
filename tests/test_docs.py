"""Runs the examples. A block whose first line is a comment with a file's name is saved as that file."""

import re
import shlex
from pathlib import Path

import pytest
from helpers import ROOT, invoke

import mcverify as mc
from mcverify.study.discovery import experiment_names, find_experiment

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page(page):
    content, scope = page.read_text(encoding="utf-8"), {"__name__": "page"}
    for language, block in re.findall(r"^```(python|toml|sh)\n(.*?)^```", content, re.DOTALL | re.MULTILINE):
        if name := re.match(r"# (\S+\.(py|toml))\n", block):
            Path(name[1]).write_text(block, encoding="utf-8")
        elif language == "python":
            exec(block, scope)
        else:
            for line in block.splitlines():
                program, *words = shlex.split(line)
                assert (program, invoke(*words).exit_code) == ("mcverify", 0), line
    for target in re.findall(r"\]\(([^)#:]+)[)#]", content):
        assert (page.parent / target).exists(), target


def test_every_claim_is_documented():
    manual = "".join(page.read_text(encoding="utf-8") for page in (ROOT / "docs/experiments").iterdir())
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
