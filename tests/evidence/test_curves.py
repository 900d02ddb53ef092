"""Outcomes that are arrays, and claims at each of their positions."""

import numpy as np
import pytest
from helpers import assert_same_bits
from models import drawing
from scipy import stats

import mcverify as mc


def sums():
    """The running sums of `tag` uniforms, and the last of them."""

    def draw(u, parameters):
        path = u[: parameters.tag].cumsum(axis=0)
        return np.vstack([path, path[-1]])

    outcomes = {"path": mc.Outcome(range=(0, 8), axis="t"), "end": mc.Outcome(range=(0, 8))}
    return drawing("sums", draw, outcomes, lengths=staticmethod(lambda parameters: {"path": parameters.tag}))


def run(bound, **keys):
    return mc.run(sums(), **{"parameters": {"tag": 5}, "replicates": 20_000, "bounds": {"mine": bound}} | keys)


def test_each_position_has_its_row_and_its_exact_law():
    result = run({"outcome": "path", "at_most": 1.2, "level": 0.4})
    exact = stats.irwinhall(np.arange(1, 6)).cdf(1.2)
    summary = result.summary.to_pydict()
    assert summary["index"] == [0, 1, 2, 3, 4]
    assert summary["verdict"] == ["holds", "holds", "violated", "violated", "violated"]
    assert (summary["lower"] <= exact).all() and (exact <= summary["upper"]).all()
    assert result.outcomes["index"].to_pylist() == [0, 1, 2, 3, 4, None]
    np.testing.assert_allclose(result.outcomes["mean"], [0.5, 1, 1.5, 2, 2.5, 2.5], atol=0.02)
    assert "mine[4]" in repr(result) and "the worst of 5 positions: 3 violated, 2 holds" in repr(result)


@pytest.mark.parametrize("curve", [[0.6, 1.1, 1.6, 1.9, 2.6], "(index + 1) / 2 + (0.1 if index != 3 else -0.1)"])
def test_a_bound_may_be_a_curve(curve):
    summary = run({"outcome": "path", "at_most": curve}).summary
    assert summary["verdict"].to_pylist() == ["holds", "holds", "holds", "violated", "holds"]
    assert summary["bound"].to_pylist() == pytest.approx([0.6, 1.1, 1.6, 1.9, 2.6])


def test_two_numbers_are_a_curve_for_an_array_of_two():
    assert run({"outcome": "path", "at_most": [0.9, 0.8]}, parameters={"tag": 2}).summary["verdict"].to_pylist() == [
        "holds",
        "violated",
    ]


def test_a_curve_of_the_wrong_length_is_refused():
    with pytest.raises(mc.InputError, match="3 values, but path has 5"):
        run({"outcome": "path", "at_most": [1, 2, 3]})


def test_an_array_is_compared_with_a_number_at_every_position():
    assert set(run({"outcome": "path", "at_most": "end", "always": True}).summary["verdict"].to_pylist()) == {"holds"}
    assert run({"outcome": "path / end", "equals": "(index + 1) / 5"}).summary["estimate"].to_pylist() == pytest.approx(
        [0.2, 0.4, 0.6, 0.8, 1], abs=0.004
    )


def test_curves_of_several_lengths_resume_shard_and_replay():
    bound, keys = (
        {"outcome": "path", "variance": True, "at_most": 1},
        {"parameters": {}, "grid": {"tag": [2, 7]}, "keep": 900},
    )
    whole = run(bound, replicates=3001, **keys)
    run(bound, replicates=777, out="run", **keys)
    assert_same_bits(run(bound, replicates=3001, out="run", **keys), whole)
    assert_same_bits(mc.load("run"), whole)
    for index in (1, 2, 3):
        run(bound, replicates=3001, out=f"part{index}", shard=(index, 3), **keys)
    assert_same_bits(mc.merge(["part1", "part2", "part3"], "merged"), whole)
    row = whole.replicates().to_pylist()[-1]
    assert mc.replay(whole, row["cell"], row["replicate"]).outcomes["path"].tolist() == row["path"]
    assert len(row["path"]) == 7
    assert mc.replay(whole, whole.summary["cell"][0], whole.summary["index"][1]).replicate == 1
