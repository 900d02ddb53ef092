import re
import shutil
import subprocess
from pathlib import Path

import pytest
from helpers import invoke
from matplotlib import pyplot
from models import uniforms

import mcverify as mc
from mcverify.results.report.slack import steps_in
from mcverify.results.report.view import View
from mcverify.util import formatting

NASTY = "<script>$x_1^{%&\\input|[red]\x1b[31m α雪"


def test_the_slack_of_the_textbook_proof():
    view = View(mc.run("erm_finite", replicates=200_000))
    factors = {step.claim: str(step.probability) for step in steps_in(view, view.cell(None))}
    assert (factors["single_rule"], factors["uniform_deviation"]) == ("12.5", "1.002")


def test_a_report_from_saved_results():
    mc.run(
        "erm_finite",
        grid={"n": [100, 400, 1600], "M": [8, 100]},
        claims=["single_rule", "uniform_deviation", "selected_as_fixed"],
        replicates=20_000,
        out="run",
    )
    assert invoke("report", "run").exit_code == 0
    page = Path("run/report.html").read_text()
    assert not re.search(r'(src|href)="(?!data:|#)', page)
    assert page.index('verdict violated">violated') < page.index('verdict holds">holds')
    assert "20,000 replicates each, from seed 1" in page
    for suffix in ("pdf", "png"):
        assert {path.name.split("-")[0] for path in Path("run/figures").glob(f"*.{suffix}")} == {
            "coverage",
            "bound",
            "tightness",
            "slack",
            "distribution",
        }
    assert re.search(r"\| 100 \| 8 \| 0\.99\d+ \(0\.000\d\d\)", Path("run/tables/estimates.md").read_text())


def test_plot_draws_on_the_axes_that_it_is_given():
    result, ax = mc.run("erm_class", grid={"n": [100, 400, 1600]}, replicates=5000), pyplot.subplots()[1]
    assert result.plot("bound", claim="dkw", ax=ax) is ax.figure
    assert re.search(r"rate −0\.(49|50|51), bound's −0\.50", ax.get_legend().get_texts()[0].get_text())
    assert result.plot().axes[0].get_ylabel() == "coverage"
    with pytest.raises(mc.InputError, match="two parameters"):
        result.plot("tightness")


@pytest.mark.parametrize(
    ("experiment", "keys"),
    [
        (
            "selection",
            {
                "cells": [{"theta": [1, 2]}, {"rule": "max"}, {"m": 1}],
                "claims": ["naive", "conditional"],
                "replicates": 1,
            },
        ),
        (
            "erm_class",
            {"cells": [{"n": 5, "flip": 0}, {"n": 50, "flip": 0}, {"n": 900, "flip": 0}, {"n": 50}], "claims": ["vc"]},
        ),
        ("erm_class", {"parameters": {"rules": "memoriser"}, "claims": ["vc"]}),
        ("penalized", {"parameters": {"p": 12, "n": 40}, "replicates": 20}),
        (uniforms(), {"grid": {"failing": [0, 0.5, 1]}, "outcomes": ["u"]}),
        (
            uniforms(),
            {
                "grid": {"tag": range(60), "failing": [i / 20 for i in range(10)]},
                "outcomes": [],
                "bounds": {"b": {"outcome": "u", "at_most": 0.9, "level": 0.5}},
            },
        ),
    ],
)
def test_awkward_studies_get_a_page(experiment, keys):
    assert "Methods" in mc.run(experiment, **{"replicates": 100} | keys).report("out").read_text()
    names = {path.name.split("-")[0] for path in Path("out/figures").iterdir()}
    assert names >= {"boxes", "histogram"} if experiment == "penalized" else names


def test_users_text_stays_text():
    bounds = {
        NASTY: {"outcome": "u", "at_most": 0.5, "level": 0.9, "statement": NASTY},
        "../up": {"outcome": "u", "at_most": 0.4},
    }
    result = mc.run(uniforms(), bounds=bounds, grid={"tag": [1, 2, 3]}, out="run")
    page, shown = result.report().read_text(), invoke("show", "run").stdout
    assert "<script>" not in page + result._repr_html_() + Path("run/tables/estimates.md").read_text()
    assert "\x1b" not in page + shown
    assert "[red]\\x1b[31m α雪" in shown
    assert (
        r"{$<$script$>$\$x\_1\textasciicircum{}\{\%\&\textbackslash{}input"
        in Path("run/tables/estimates.tex").read_text()
    )
    if shutil.which("pdflatex"):
        inputs = "".join(rf"\input{{{path}}}" for path in Path("run/tables").glob("*.tex"))
        Path("paper.tex").write_text(
            rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{inputs}\end{{document}}"
        )
        subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], check=True, capture_output=True)


@pytest.mark.parametrize(
    ("value", "error", "shown"),
    [
        (0.598737, 0.00049, "0.59874 (0.00049)"),
        (1234.5, 99.6, "1230 (100)"),
        (-1e-5, 0.01, "0.000 (0.010)"),
        (1.0, 0.0, "1 (0)"),
        (1.23456e-9, 2e-12, "1.2346e-09 (2.0e-12)"),
    ],
)
def test_estimates_are_rounded_to_their_error(value, error, shown):
    assert formatting.with_error(value, error) == shown
