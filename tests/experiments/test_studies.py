import pyarrow.parquet as pq
import pytest
from helpers import invoke
from known_answers import BUILT_INS

import mcverify as mc


@pytest.fixture(scope="module")
def textbook():
    return mc.run("textbook").summary.to_pandas()


def test_the_textbook_study(textbook):
    assert textbook.query("verdict == 'violated'")["fallacy"].all()
    assert (
        textbook.query("fallacy")
        .groupby(["study", "claim"])["verdict"]
        .agg(lambda v: "violated" in set(v))
        .drop("unidentified")
        .all()
    )
    first = textbook.groupby(["study", "claim"]).first()
    assert first.loc[("selection", "naive"), "estimate"] == pytest.approx(0.5987, abs=0.002)
    assert first.loc[("erm", "uniform_deviation"), "bound"] == pytest.approx(0.12009, abs=5e-6)
    assert first.loc[("unidentified", "l2_bound"), "verdict"] == "vacuous"
    sizes = textbook.query("study == 'sufficient_sizes'")
    assert (sizes["n"].unique().tolist(), set(sizes["verdict"])) == ([289, 1154, 415], {"holds"})


def test_wald_intervals_lose_coverage_in_the_tightness_study():
    results = mc.run("tightness", replicates=2000)
    coverage = results["wald"].summary.to_pandas().query("claim == 'fixed_dimension'")["estimate"]
    assert coverage.is_monotonic_decreasing
    assert results.summary.to_pandas().query("verdict == 'violated'")["fallacy"].all()


def test_every_claim_of_the_paper_says_something_in_the_gem_study():
    results = mc.run("gem", replicates=40)
    summary = results.summary.to_pandas()
    assert set(summary.query("verdict not in ('vacuous', 'inapplicable')")["claim"]) == set(summary["claim"])
    assert len(set(summary["claim"])) == 22
    errors = results["consistency"].outcomes.to_pandas().query("outcome == 'l2_error' and penalty == 'lasso'")["mean"]
    assert errors.is_monotonic_decreasing
    assert "reconstruction" in invoke("list").stdout and "†" in invoke("list", "generalization").stdout


def test_bench_stores_a_rate_for_each_experiment():
    assert invoke("bench", "--seconds", 0.01, "--threads", 1).exit_code == 0
    table = pq.read_table("results/bench/bench.parquet").to_pandas()
    assert table.query("replicates_per_second > 0")["experiment"].tolist() == sorted(BUILT_INS)
