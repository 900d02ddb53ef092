"""Nothing that is shown may pass for another number, another cell or another method."""

import io
import re
from pathlib import Path

import pandas as pd
import pytest
from helpers import invoke
from matplotlib import pyplot
from rich.console import Console
from walks import walks

import mcverify as mc
from mcverify.results.report import page, wide_tables
from mcverify.results.report.view import View
from mcverify.results.terminal import entries, overview, text
from mcverify.util import formatting


@pytest.fixture
def without_figures(monkeypatch):
    monkeypatch.setattr(page.figures, "choices", lambda view: [])


def compared(*methods):
    @mc.comparison(truth=1.0, compile=False)
    def shifted(rng, shift: list[float] = (0, 0, 0, 0, 0)):
        return 1 + shift[2] + rng.normal()

    @shifted.claim
    def valid():
        return mc.probability("covers", level=0.9)

    for method in methods:
        shifted.method(method)
    return shifted


def wide(data):
    return mc.Estimate(data, se=2.0)


def narrow(data):
    return mc.Estimate(data, se=0.1)


def patchy(data):
    return mc.Estimate(data, se=1.0 if data > 1 else None)


@pytest.mark.parametrize("headings", [(), ("n = 1", "n = 2")])
@pytest.mark.parametrize("width", [34, 60, 80, 200])
def test_a_narrow_terminal_cuts_no_number(width, headings):
    methods = [f"m{j}" for j in range(7)]
    rows = [[name, *(f"{j}.{i}20e-09 (8.4e-11)" for j in range(7))] for i, name in enumerate(("bias", "empirical_se"))]
    console = Console(file=io.StringIO(), width=width)
    console.print(text.table(["measure", *methods], rows, methods, headings))
    lines = console.file.getvalue().splitlines()
    for name, *numbers in rows:
        assert all(any(name[:9] in line and number in line for line in lines) for number in numbers)


def test_cells_that_would_look_alike_stay_apart():
    shifts = [[0.0, 0.0, 0.0, 0.0, 0.0], [0.0, 0.0, 50.0, 0.0, 0.0]]
    result = mc.run(compared(wide, narrow), grid={"shift": shifts}, replicates=100, threads=1)
    labels = ["[0, 0, 0, 0, 0]", "[0, 0, 50, 0, 0]"]
    assert all(f"shift = {label}" in repr(result) for label in labels)
    for grid in wide_tables.wide_tables(View(result)):
        assert sorted({settings[0] for settings, _ in grid.rows}) == labels
    assert len(result.plot("lollipop").axes[0].get_yticklabels()) == 2
    pyplot.close("all")
    mc.measures(result, measures="bias", out="bias.csv")
    assert pd.read_csv("bias.csv").groupby("shift")["estimate"].mean().round().to_list() == [0, 50]


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        ([0.9999999, 1.0, 1234567.0, 1 / 3], ["0.9999999", "1", "1234567", "0.333333"]),
        ([0.12345671, 0.12345672, 0.5], ["0.12345671", "0.12345672", "0.5"]),
        ([[0] * 50, [0, 0, 1, *[0] * 47]], ["[0, 0, …, 0] #1", "[0, 0, …, 0] #2"]),
    ],
)
def test_settings_are_told_apart(values, shown):
    assert list(formatting.told_apart(values).values()) == shown


def test_a_claimed_value_and_an_interval_have_the_digits_of_their_estimate():
    @mc.experiment(compile=False)
    def large(rng) -> float:
        return 1000.2 + 0.01 * rng.normal()

    @large.claim
    def below():
        return mc.mean("value", at_most=1000.3)

    result = mc.run(large, replicates=2000, threads=1)
    assert re.search(r" 1000\.3 +1000\.[12]\d+ ", repr(result))
    (row,) = result.summary.to_pylist()
    lower, upper = map(float, entries.interval(row).split(" to "))
    assert row["lower"] - 1e-4 <= lower <= row["lower"] < row["upper"] <= upper <= row["upper"] + 1e-4


def test_a_far_tail_keeps_its_interval():
    row = {"lower": 1.0, "upper": 1.0, "claimed_failure": 1e-18, "failure_mcse": 1e-21}
    assert entries.interval(row | {"failure_lower": 1.23456e-20, "failure_upper": 2e-20}) == "1 − (1.234e-20 to 2e-20)"


def test_a_coverage_that_rests_on_fewer_replicates_says_so():
    result = mc.run(compared(wide, patchy), replicates=200, threads=1)
    missing = result.estimates()["se"].null_count
    assert re.search(rf"\nmissing +0 +0 to {missing}\n", repr(result))


def test_a_removed_method_is_marked_and_raises_no_alarm(without_figures):
    assert overview.alarms(mc.run(compared(wide, narrow), replicates=200, threads=1, out="run"))
    mc.run(compared(wide), replicates=400, threads=1, out="run")
    result, note = mc.load("run"), "No longer in the code, with only the results that were stored before: narrow."
    assert not overview.alarms(result)
    assert note in repr(result)
    assert "narrow (removed)" in repr(result)
    assert note in invoke("measures", "run").stdout
    notes = {row["method"]: row["note"] for row in result.summary.to_pylist()}
    assert ["no longer in the code" in notes[method] for method in ("wide", "narrow")] == [False, True]
    assert f"each method (wide). {note}" in result.report().read_text()
    assert all(note in path.read_text() for path in Path("run/tables").iterdir())
    assert result.plot("lollipop").axes[0].get_legend().get_title().get_text() == "no longer in the code: narrow"
    pyplot.close("all")


def test_a_comparison_with_a_list_parameter_says_which_measure_it_lacks():
    @mc.comparison(truth="effect", compile=False)
    def weighted(rng, weights: tuple[float, ...] = (1.0, 2.0), effect: float = 0.0):
        return rng.normal(effect, weights)

    weighted.method(lambda data: data.mean(), name="average")
    result = mc.run(weighted, grid={"effect": [0, 1]}, replicates=20, threads=1)
    assert re.search(
        r"No relative_bias for .*effect = 0.*divides by the truth", result.measures().schema.metadata[b"notes"].decode()
    )


def test_runs_of_one_study_go_by_their_folders(without_figures):
    for name, sigma in (("calm", 1), ("wild", 2)):
        mc.run(walks(), parameters={"sigma": sigma}, claims=["spread"], replicates=100, out=f"runs/{name}")
    assert re.findall(r"(\w+) \(walks\): ", invoke("show", "runs").stdout) == ["calm", "wild"]
    assert "<b>wild</b>" in mc.load("runs").report().read_text()
    assert Path("runs/tables/calm-estimates.tex").exists()


def test_a_parameter_that_is_set_twice_is_refused():
    assert "--set n is given twice" in invoke("run", "erm_finite", "--set", "n=10", "--set", "n=20").stderr


def test_the_tables_of_a_folder_stack_whatever_its_parameters():
    @mc.experiment(compile=False)
    def scalar(rng, theta: float = 1.5, study: str = "pilot") -> float:
        return rng.random()

    @mc.experiment(compile=False)
    def vector(rng, theta: list[float] = (1.0, 2.0)) -> float:
        return rng.random()

    for name, experiment in (("a", scalar), ("b", vector)):
        mc.run(experiment, replicates=10, threads=1, out=f"runs/{name}")
    stacked = mc.load("runs").outcomes.select(["study", "theta", "study_parameter"]).to_pydict()
    assert stacked == {"study": ["a", "b"], "theta": ["1.5", "[1.0, 2.0]"], "study_parameter": ["pilot", None]}


def test_a_far_tail_that_was_never_reached_is_not_certain():
    row = {"claimed_failure": 1e-18, "failure": 0.0, "failure_mcse": 0.0}
    assert [entries.estimate(None, row | {"failure_upper": end}) for end in (1e-9, 0.0)] == ["no failure seen", "1"]
