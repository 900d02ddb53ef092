"""What each figure draws, read back from its artists."""

import functools

import numpy as np
import pytest
from matplotlib import pyplot
from scipy import stats
from walks import walks

import mcverify as mc

SETTINGS = [(sigma, drift) for sigma in (0.5, 1, 2) for drift in (0, 0.1, 0.3)]


@functools.cache
def grid():
    """A factorial grid with one hole."""
    cells = [{"sigma": sigma, "drift": drift} for sigma, drift in SETTINGS if (sigma, drift) != (1, 0.1)]
    return mc.run(walks(), cells=cells, parameters={"steps": 4}, outcomes=["end", "size", "rejects"])


@functools.cache
def long_walk():
    return mc.run(walks(), parameters={"steps": 120})


@pytest.fixture(autouse=True)
def _figures_are_closed():
    yield
    pyplot.close("all")


def axes(result, kind=None, **choices):
    return result.plot(kind, **choices).axes[0]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def lines(ax, style):
    return [line.get_xydata() for line in ax.lines if line.get_linestyle() == style]


def summary(result, claim):
    return result.summary.to_pandas().query("claim == @claim")


def test_a_curve_has_its_band_and_its_bound():
    ax, rows = axes(long_walk(), "curve", claim="pointwise"), summary(long_walk(), "pointwise")
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("t", "coverage")
    assert lines(ax, "-")[0].tolist() == rows[["index", "estimate"]].to_numpy().tolist()
    assert set(lines(ax, "--")[0][:, 1]) == {0.95}
    assert set(ax.collections[0].get_paths()[0].vertices[:, 1]) == {*rows.lower, *rows.upper}


def test_a_curve_shows_where_it_is_violated_and_where_it_is_not_guaranteed():
    ax, rows = axes(long_walk(), "bounded_peak"), summary(long_walk(), "bounded_peak")
    assert ax.get_title("left") == r"$\mathbb{E}\max_s|S_s|$"
    assert lines(ax, "--")[0][:, 1] == pytest.approx(0.8 * np.sqrt(120))
    marks = dict(zip(legend(ax), ax.get_legend().legend_handles, strict=True))
    assert marks["open: not guaranteed"].get_markerfacecolor() == "white"
    (strip,) = (line for line in ax.lines if line.get_marker() == "|" and line.get_color() == "black")
    assert strip.get_xdata().tolist() == rows.query("verdict == 'violated'")["index"].tolist()


def test_a_mean_against_another_outcome_is_labelled_as_their_difference():
    ax = axes(grid(), "bound", claim="below_size", where={"drift": 0})
    assert (ax.get_xlabel(), ax.get_ylabel()) == (r"$\sigma$", "mean of end − size")
    assert lines(ax, "-")[0][:, 1] == pytest.approx(-np.sqrt(2 / np.pi) * np.array([0.5, 1, 2]), rel=0.1)
    assert axes(mc.run(walks(), claims=["below_size"]), "bound").get_xlabel() == "mean of end − size"


def test_a_quantile_beyond_the_sample_has_no_point():
    ax = axes(grid(), "bound", claim="tail", where={"drift": 0})
    assert np.isnan(lines(ax, "-")[0][:, 1]).tolist() == [True, False, False]
    assert lines(ax, "--")[0][:, 1].tolist() == [3, 3, 3]


def test_small_failure_probabilities_get_a_log_axis():
    ax = axes(grid(), "coverage", claim="tail", where={"drift": 0})
    assert (ax.get_yscale(), ax.get_ylabel()) == ("log", "failure probability")
    assert lines(ax, "--")[0][:, 1] == pytest.approx(np.exp([-18, -4.5, -1.125]))
    assert lines(ax, "-")[0][2, 1] == pytest.approx(stats.norm.sf(1.5), rel=0.3)
    assert ax.get_ylim()[0] < np.exp(-18)
    assert "upper limit; none seen" in legend(ax)
    assert axes(grid(), "coverage", claim="tail", scale="linear").get_ylabel() == "coverage"


def test_a_nested_loop_leaves_a_gap_for_a_hole():
    ax = axes(grid(), "nested_loop", outcome=["end", "size"])
    expected = [np.nan if setting == (1, 0.1) else 2 * setting[1] for setting in SETTINGS]
    assert lines(ax, "-")[0][::2, 1] == pytest.approx(expected, abs=0.15, nan_ok=True)
    assert [text.get_text() for text in ax.texts] == [r"$\sigma$: 0.5, 1, 2", "drift: 0, 0.1, 0.3"]
    steps = [stats.rankdata(patch.get_data().values, "dense").tolist() for patch in ax.patches]
    assert steps == [[1, 1, 1, 2, 2, 2, 3, 3, 3], [1, 2, 3] * 3]
    assert legend(ax) == ["end", "size"]
    assert axes(grid(), "nested_loop", outcome="end", order=["drift"]).texts[0].get_text().startswith("drift")


def test_power_of_a_plain_experiment():
    ax = axes(grid(), "power", x="drift")
    assert legend(ax) == [r"$\sigma$ = 0.5", r"$\sigma$ = 1", r"$\sigma$ = 2"]
    drifts, powers = lines(ax, "-")[2].T
    assert powers == pytest.approx(stats.norm.sf(1.645, 2 * drifts, 2), abs=0.04)


def test_several_outcomes_share_one_pair_of_axes():
    assert legend(axes(long_walk(), "curve", outcome=["path", "peak"])) == ["$S_t$", "peak"]
    assert legend(axes(grid(), "mean", outcome=["end", "size"], x="drift"))[:3] == ["end", "size", r"$\sigma$ = 0.5"]
    assert legend(axes(grid(), "distribution", outcome=["end", "size"]))[:2] == ["end", "size"]


@pytest.mark.parametrize(("result", "sd"), [(grid, 1.0), (long_walk, 2.0)])
def test_the_distribution_at_one_position(result, sd):
    shares, edges, _ = axes(result(), "distribution", outcome="path", index=3).patches[0].get_data()
    assert np.sqrt(shares @ ((edges[1:] + edges[:-1]) / 2) ** 2) == pytest.approx(sd, rel=0.08)


def test_boxes_of_an_array():
    ax = axes(grid(), "boxes", outcome="path", where={"sigma": 2, "drift": 0})
    heights = [np.ptp(patch.get_path().vertices[:, 1]) for patch in ax.patches]
    assert heights == pytest.approx(2 * 1.349 * np.sqrt([1, 2, 3, 4]), rel=0.1)


@pytest.mark.parametrize(
    ("kind", "choices", "message"),
    [
        ("zip", {}, "needs a comparison"), ("lollipop", {"measure": "bias"}, "name an outcome"),
        ("curve", {"outcome": "end"}, "is an array"), ("nested_loop", {"outcome": "path"}, "index="),
        ("mean", {"where": {"sigma": 3}}, "unknown value of sigma"), ("mean", {"index": 4}, "has 4 positions"),
        ("coverage", {"claim": "spread"}, "not about a probability"), ("mean", {"colour": "red"}, "not colour"),
        ("mean", {"method": "plain"}, "unknown method"),
    ],
)  # fmt: skip
def test_a_figure_that_cannot_be_drawn_says_why(kind, choices, message):
    with pytest.raises(mc.InputError, match=message):
        grid().plot(kind, **choices)
