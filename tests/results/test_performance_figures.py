"""Figures and tables of a comparison whose methods have known bias, coverage and power."""

import functools
import re
from pathlib import Path

import numpy as np
import pytest
from matplotlib import colors, pyplot
from scipy import stats

import mcverify as mc
from mcverify.results.report import style

Z = stats.norm.ppf(0.95)
SETTINGS = [(n, mu) for n in (1, 4) for mu in (0, 0.5, 1)]


@mc.comparison(truth="mu", level=0.9, compile=False)
def sample(rng, n: int = 1, mu: float = 0.0):
    return mu + rng.normal() / np.sqrt(n)


@sample.method
def exact(data, n):
    return mc.Estimate(data, se=1 / np.sqrt(n))


@sample.method
def shifted(data, n):
    return mc.Estimate(data + 1 / np.sqrt(n), lower=data + (1 - Z) / np.sqrt(n), upper=np.inf)


@sample.method
def bare(data, mu):
    if data > mu + 2:
        raise ValueError("<b>diverged")
    return mc.Estimate(data)


@sample.claim
def valid():
    return mc.probability("covers", level=0.9)


@functools.cache
def result():
    cells = [{"n": n, "mu": mu} for n, mu in SETTINGS if (n, mu) != (4, 0.5)]
    return mc.run(sample, cells=cells, replicates=1000, threads=1, labels={"mu": r"$\mu$"})


@pytest.fixture(autouse=True)
def _figures_are_closed():
    yield
    pyplot.close("all")


def axes(kind, **choices):
    return result().plot(kind, **choices).axes[0]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_a_zip_plot_changes_colour_at_the_coverage():
    panels = axes("zip", where={"n": 4, "mu": 1}).child_axes
    assert [panel.get_title().split()[0] for panel in panels] == ["exact", "shifted"]
    for panel, coverage in zip(panels, (0.9, stats.norm.cdf(Z - 1)), strict=True):
        (intervals,) = panel.collections
        misses = [colors.to_hex(colour).upper() == style.COLOURS[1] for colour in intervals.get_colors()]
        assert misses == sorted(misses) == [not low <= 0 <= high for (low, _), (high, _) in intervals.get_segments()]
        assert 1 - np.mean(misses) == pytest.approx(coverage, abs=0.04)
        assert panel.lines[1].get_ydata()[0] == 90


def test_a_lollipop_has_a_stem_from_the_nominal_coverage():
    ax = axes("lollipop", measure="coverage", where={"n": 1})
    assert legend(ax) == ["exact", "shifted", "bare (no estimate)", "nominal"]
    assert [label.get_text() for label in ax.get_yticklabels()] == [r"$\mu$ = 0", r"$\mu$ = 0.5", r"$\mu$ = 1"]
    stems = np.array(ax.collections[1].get_segments())[:, :, 0]
    assert stems == pytest.approx(np.tile([0.9, stats.norm.cdf(Z - 1)], (3, 1)), abs=0.04)


def test_a_nested_loop_of_paired_differences():
    ax = axes("nested_loop", measure="bias_difference", reference="exact", method=["shifted"])
    assert ax.get_ylabel() == "bias difference against exact"
    assert ax.lines[0].get_ydata()[::2] == pytest.approx([1, 1, 1, 0.5, np.nan, 0.5], nan_ok=True)
    with pytest.raises(mc.InputError, match="needs a reference"):
        axes("nested_loop", measure="bias_difference")


def test_power_is_drawn_along_the_effect():
    ax = axes("power", method="exact")
    assert (ax.get_xlabel(), legend(ax)) == (r"$\mu$", ["n = 1", "n = 4", "nominal size"])
    effects, powers = next(line for line in ax.lines if line.get_linestyle() == "-").get_xydata().T
    assert powers == pytest.approx(stats.norm.sf(Z - effects) + stats.norm.sf(Z + effects), abs=0.04)
    assert ax.lines[-1].get_ydata() == pytest.approx(0.1)


def test_the_report_of_a_comparison():
    page = result().report("out").read_text()
    kinds = {path.stem.split("-")[0] for path in Path("out/figures").iterdir()}
    assert kinds == {"coverage", "lollipop", "nested_loop", "power", "zip", "distribution"}
    failed = sum(result().methods["failed"].to_pylist())
    assert f"bare failed in {failed} replicates of 3 cells: ValueError: &lt;b&gt;diverged" in page
    assert f"Some methods failed (bare in {failed} replicates)" in page
    assert r"{n} & {$\mu$} & {exact} & {shifted} & {bare}" in Path("out/tables/measures.tex").read_text()
    estimates = Path("out/tables/estimates.md").read_text()
    assert re.search(r"\| 4 \| 1 \| shifted \| 0\.7\d\d \(0\.01\d\) † \| ≥ 0\.9 \|", estimates)
    assert re.search(r"\| 1 \| 0 \| bare \| 1,000 \| [123]\d \| 0 \|", Path("out/tables/methods.md").read_text())
