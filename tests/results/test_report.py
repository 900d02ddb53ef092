import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from helpers import ROOT, invoke
from matplotlib import pyplot
from models import uniforms
from walks import walks

import mcverify as mc
from mcverify.results.report import mathematics, style, typesetting
from mcverify.results.report.page import methods
from mcverify.results.report.slack import steps_in
from mcverify.results.report.view import View
from mcverify.results.terminal.grids import Entry, Grid
from mcverify.util import formatting

NASTY = "<script>$x_1^{%&\\input|[red]\x1b[31m α雪"


def test_the_slack_of_the_textbook_proof():
    view = View(mc.run("erm_finite", replicates=200_000))
    factors = {step.claim: str(step.probability) for step in steps_in(view, view.first_cell)}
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
    ("experiment", "keys", "kinds"),
    [
        ("selection", {"cells": [{"theta": [1, 2]}, {"rule": "max"}, {"m": 1}], "claims": ["naive", "conditional"], "replicates": 1}, {"coverage", "distribution"}),
        ("erm_class", {"cells": [{"n": 5, "flip": 0}, {"n": 50, "flip": 0}, {"n": 900, "flip": 0}, {"n": 50}], "claims": ["vc"]}, {"coverage", "distribution"}),
        ("erm_class", {"parameters": {"rules": "memoriser"}, "claims": ["vc"]}, {"distribution"}),
        ("penalized", {"parameters": {"p": 12, "n": 40}, "replicates": 20}, {"boxes", "histogram"}),
        (uniforms(), {"grid": {"failing": [0, 0.5, 1]}, "outcomes": ["u"]}, {"distribution", "mean"}),
        (uniforms(), {"grid": {"tag": range(60), "failing": [i / 20 for i in range(10)]}, "outcomes": [], "bounds": {"b": {"outcome": "u", "at_most": 0.9, "level": 0.5}}}, {"coverage", "bound", "tightness", "distribution"}),
    ],
)  # fmt: skip
def test_awkward_studies_get_their_figures(experiment, keys, kinds):
    page = mc.run(experiment, **{"replicates": 100} | keys).report("out").read_text()
    paths = list(Path("out/figures").glob("*.png"))
    assert {path.stem.split("-")[0] for path in paths} >= kinds
    assert page.count("<figure>") == len(paths)


def test_a_report_of_curves():
    result = mc.run(walks(), grid={"sigma": [0.4, 1]}, claims=["bounded_peak", "tail"], outcomes=["rejects"], out="run")
    page = result.report().read_text()
    assert page.count("At t = 11, the worst of:") == 2
    apparent = result.summary["interval_kind"].to_pylist().count("asymptotic")
    assert f"For {26 - apparent} of the 26 checks" in page
    assert f"For the other {apparent}, the intervals are only asymptotic" in page
    assert Path("run/figures/curve-bounded_peak.pdf").exists()
    curves, numbers = (Path(f"run/tables/estimates{name}.tex").read_text() for name in ("-by-index", ""))
    assert r"\multicolumn{2}{c}{$\mathbb{E}\max_s|S_s|$}" in curves
    assert r"{$\sigma$} & {t} & {estimate} & {claimed} \\" in curves
    assert re.search(
        r"\{1\} & \{0\} & 0\.[78]\d+ \(0\.01\d\)\\rlap\{\\textsuperscript\{h\}\} & \$\\le\$ 2\.771", curves
    )
    assert "h appears to hold. A verdict that only appears so is not guaranteed." in curves
    # 0.05^(1/2000) is 0.998503, and exp(−4.5 / 0.16) is 6.1e-13.
    assert r"$>$ 0.9985\rlap{\textsuperscript{?}} & $\ge$ 1 $-$ $6.1\times10^{-13}$ & 3 \\" in numbers
    assert "| 0.4 | " in (outcomes := Path("run/tables/outcomes.md").read_text())
    assert "| < 0.0015 |" in outcomes
    assert re.search(r"1 − 6\.1e-13 +> 0\.9985", repr(result))


def test_an_older_runs_asymptotic_rows_do_not_borrow_delta():
    result = mc.load(ROOT / "tests/data/0.3.0/lottery")
    assert "holds" in result.summary["verdict"].to_pylist()
    page = result.report("out").read_text()
    assert 'appears_to_hold">appears_to_hold' in page
    assert "no verdict on them is guaranteed" in page
    assert "h appears to hold" in Path("out/tables/estimates.md").read_text()
    alone = View(mc.run(walks(), claims=["below_size"]))
    assert "delta" not in methods(alone)


def test_a_notebook_shows_one_real_table():
    shown = mc.run(walks(), grid={"sigma": [1, 2]}, claims=["tail", "spread"])._repr_html_()
    (table,) = ElementTree.fromstring(shown).iter("table")
    rows = [["".join(cell.itertext()) for cell in row] for row in table.iter("tr")]
    assert [row[0] for row in rows] == ["claim", "sigma = 1", "tail", "spread", "sigma = 2", "tail", "spread"]
    assert rows[3][1:3] == ["violated", "0.5"]


@pytest.mark.parametrize(
    "label",
    [r"$\input{secret}$", r"$\write18{x}$", "$a^^5cinput$", "$a%$", r"$\frac{1}$", "$x$ and $", "$}{$", "$a&b$", "$$", "\ue000\\input{x}\ue001"],
)  # fmt: skip
def test_a_label_that_is_not_plain_mathematics_stays_text(label):
    assert not any(is_formula for _, is_formula in mathematics.pieces(mathematics.marked(label)))
    table = typesetting.latex(
        Grid("t", "", header=["a"], rows=[([], [Entry("1")])], labels={"a": mathematics.marked(label)})
    )
    header = table.split("\\toprule\n")[1].split(" \\\\\n")[0]
    assert set(re.findall(r"\\[a-z]+", header)) <= {r"\textbackslash", r"\textasciicircum"}
    assert not re.search(r"(?<!\\)[$%&^]", header)
    assert not re.search(r"(?<!\\)\$", style.words(mathematics.marked(label)))


def test_users_text_stays_text():
    bounds = {
        NASTY: {"outcome": "u", "at_most": 0.5, "level": 0.9, "statement": NASTY},
        "../up": {"outcome": "u", "at_most": 0.4},
    }
    labels = {"tag": r"<script> $\hat\theta_\min$ in 100%", "u": NASTY}
    result = mc.run(uniforms(), bounds=bounds, grid={"tag": [1, 2, 3]}, labels=labels, outcomes=["u"], out="run")
    page, shown = result.report().read_text(), invoke("show", "run").stdout
    assert "<script>" not in page + result._repr_html_() + Path("run/tables/estimates.md").read_text()
    assert "\x1b" not in page + shown
    assert "[red]\\x1b[31m α雪" in shown
    assert (
        r"{$<$script$>$\$x\_1\textasciicircum{}\{\%\&\textbackslash{}input"
        in Path("run/tables/estimates.tex").read_text()
    )
    assert r"{$<$script$>$ $\hat\theta_{\min}$ in 100\%}" in Path("run/tables/estimates.tex").read_text()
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
