import math

import numpy as np
import pytest
from helpers import rows
from models import claiming

import mcverify as mc


def judged(claim, replicates=200_000, **parameters):
    return rows(mc.run(claiming(claim), replicates=replicates, parameters=parameters))["it"]


@pytest.mark.parametrize(
    ("claim", "verdict"),
    [
        (mc.probability("u", at_most=0.6, level=0.5), "holds"),
        (mc.probability("u", at_least=0.6, level=0.5), "violated"),
        (mc.probability("u", at_most=0.5, level=0.5), "matches"),
        (mc.probability("u", at_most=0.6, level=0.5, exact=True), "violated"),
        (mc.probability("low", level=0.25, exact=True), "matches"),
        (mc.probability("u", at_most=0.999, level=0.999), "undecided"),
        (mc.probability("u", at_most=0.125, level=0.5, exact=True, given="low"), "matches"),
        (mc.probability("u", at_most=0.5, level=0.1, given="zero"), "undecided"),
        (mc.probability("u", at_most=(0.6, 0.9), level=0.5), "holds"),
        (mc.probability("u", at_most=(0.4, 0.9), level=0.5), "undecided"),
        (mc.probability("u", at_most=(0.4, math.inf), level=0.5), "undecided"),
        (mc.probability("u", at_most=(0.1, 0.4), level=0.5), "violated"),
        (mc.probability("u", at_least=(0.1, 0.4), level=0.5), "holds"),
        (mc.probability("u", at_most=0.5, level=(0.3, 0.7)), "undecided"),
        (mc.probability("u", at_most="v", level=0.5, exact=True), "matches"),
        (mc.probability("free", at_most=2, level=1, exact=True), "matches"),
        (mc.probability("free", at_most=2, level=0.9), "holds"),
        (mc.probability("u", at_most=2, level=0.9), "vacuous"),
        (mc.probability("free", at_most=math.inf, level=0.9), "vacuous"),
        (mc.probability("free", at_most=math.nan, level=0.9), "vacuous"),
        (mc.probability("u", at_most=0.5, level=-0.1), "vacuous"),
        (mc.probability("u", at_most=2, level=0.9, assumes={"a miracle": False}), "inapplicable"),
        (mc.always("square", at_most="u"), "holds"),
        (mc.always("u", at_most=0.9999), "violated"),
        (mc.always("u", at_most=0.9999, tolerance=0.001), "holds"),
        (mc.always("u", at_most=0.25, given="low"), "holds"),
        (mc.always("u", at_most=0.25, given="zero"), "undecided"),
        (mc.mean("u", at_most=0.51), "holds"),
        (mc.mean("u", at_least=0.51), "violated"),
        (mc.mean("u", equals=0.5), "matches"),
        (mc.mean("free", equals=0.5), "appears_to_match"),
        (mc.mean("free", equals=0.51), "appears_violated"),
        (mc.mean("free", at_most=0.51), "appears_to_hold"),
        (mc.mean("free", equals=0.51, sd_at_most=0.3), "violated"),
        (mc.mean("free", at_most=0.51, sd_at_most=0.3), "holds"),
        (mc.mean("free", at_most=0.51, sd_at_most=0.1), "appears_to_hold"),
        (mc.probability("u", at_most=0.6, failure=0.5), "holds"),
        (mc.probability("u", at_most=0.6, level=0.5, estimated=True), "appears_to_hold"),
        (mc.probability("free", at_most=2, failure=1e-17), "undecided"),
        (mc.probability("free", at_most=2, level=1 - 1e-17), "undecided"),
        (mc.probability("u", at_most=0.999, failure=1e-20), "violated"),
        (mc.variance("u", at_most=0.09), "holds"),
        (mc.variance("u", at_most=0.08), "violated"),
        (mc.variance("u", at_most=0.25), "vacuous"),
        (mc.variance("free", at_least=0.08), "holds"),
        (mc.variance("free", at_most=0.09), "appears_to_hold"),
        (mc.variance("u", at_most="square"), "holds"),
        (mc.ratio("square", "u", at_most=0.67), "holds"),
        (mc.ratio("square", "u", at_most=0.66), "violated"),
        (mc.ratio("square", "u", equals=2 / 3), "matches"),
        (mc.ratio("square", "free", at_most=0.67), "appears_to_hold"),
        (mc.ratio("u", "zero", at_most=1), "undecided"),
        (mc.mean("square - 2 * u / 3", at_most=0.005), "holds"),
        (mc.mean("free - u", at_most=1, sd_at_most=1), "holds"),
        (mc.always("u * u", at_most="square + 1e-9"), "holds"),
        (mc.probability("u < v", level=0.5, exact=True), "matches"),
        (mc.probability("u", at_most=0.25, level=0.5, exact=True, given="u < 0.5"), "matches"),
        (mc.mean("square", at_most="u"), "holds"),
        (mc.mean("zero", at_most=1), "undecided"),
        (mc.mean("heavy", at_most=100), "undecided"),
        (mc.mean("free", at_most=1, finite_variance=False), "undecided"),
        (mc.mean("u", at_most=1), "vacuous"),
    ],
)
def test_each_verdict(claim, verdict):
    assert judged(claim, 400_000)["verdict"] == verdict


def test_a_row():
    result = mc.run(claiming(mc.probability("u", at_most=0.99, level=0.9)), replicates=500_000, keep="all")
    row, values = rows(result)["it"], result.replicates()["u"].to_numpy()
    assert (row["estimate"], row["witness"]) == (np.mean(values <= 0.99), values.argmax())
    assert row["mcse"] == pytest.approx(math.sqrt(0.0099 / 500_000), rel=0.03)
    assert row["quantile"] == pytest.approx(np.quantile(values, 0.9), rel=1e-3)
    assert row["quantile_lower"] < 0.9 < row["quantile_upper"] < 0.91
    assert (row["tightness"], row["failure_ratio"]) == pytest.approx(
        (row["quantile"] / 0.99, 0.1 / (1 - row["estimate"]))
    )
    assert judged(mc.probability("u", at_least=0.05, level=0.9))["quantile"] == pytest.approx(0.1, rel=0.03)


def test_exactly_true_claims_are_violated_no_more_often_than_delta_as_a_study_is_extended():
    experiment, alarms = claiming(mc.probability("u", at_most=0.9, level=0.9, exact=True)), 0
    for seed in range(60):
        looks = [
            mc.run(experiment, grid={"tag": range(5)}, replicates=r, seed=seed, delta=0.2, keep=0)
            for r in (30, 300, 3000, 30_000)
        ]
        alarms += any("violated" in look.summary["verdict"].to_pylist() for look in looks)
    assert alarms <= 0.2 * 60


def test_a_slightly_false_claim_is_caught():
    assert judged(mc.probability("u", at_most=0.9495, level=0.95), 15_000_000)["verdict"] == "violated"


def test_delta_is_shared_among_the_rows():
    experiment = claiming(mc.probability("u", at_most=0.5, level=0.4))
    weight = lambda rows: 1 / math.log2(rows + 1) - 1 / math.log2(rows + 2)  # noqa: E731
    alone = mc.run(experiment, delta=1e-3 * weight(10) / weight(1)).summary
    among = mc.run(experiment, grid={"tag": range(10)}, delta=1e-3).summary
    assert alone["lower"][0].as_py() == pytest.approx(among["lower"][0].as_py(), rel=1e-12)


@pytest.mark.parametrize(
    ("claim", "verdict"),
    [
        (mc.probability("u", at_most=0.9, level=0.7), "holds"),
        (mc.probability("u", at_most=0.9, level=0.85), "undecided"),
        (mc.probability("u", at_most=0.8, level=0.81), "undecided"),
        (mc.probability("u", at_most=0.8, level=0.85), "violated"),
        (mc.always("square", at_most="u"), "undecided"),
        (mc.mean("u", at_most=0.57), "holds"),
        (mc.mean("u", at_most=0.54), "undecided"),
        (mc.mean("free", at_most=100), "undecided"),
    ],
)
def test_a_verdict_stands_only_if_the_failures_cannot_change_it(claim, verdict):
    row = judged(claim, failing=0.1)
    assert (row["verdict"], row["replicates"]) == (verdict, 200_000)
    assert row["failed"] == pytest.approx(20_000, rel=0.03)


def test_the_note_estimates_the_replicates_needed():
    claim = mc.probability("u", at_most=0.99, level=0.99, exact=True)
    needed = int(judged(claim, 50_000)["note"].split()[2].replace(",", ""))
    assert judged(claim, needed // 20)["verdict"] == "undecided"
    assert judged(claim, 3 * needed)["verdict"] == "matches"


def test_until_decided_spends_replicates_where_there_is_doubt():
    bounds = {"edge": {"outcome": "u", "at_most": "0.5 + tag / 1000", "level": 0.5}}
    keys = {
        "claims": [],
        "bounds": bounds,
        "grid": {"tag": [0, 10, 300]},
        "replicates": 1_000_000,
        "until_decided": True,
    }
    one, four = (mc.run(claiming(None), threads=threads, **keys) for threads in (1, 4))
    assert one.summary == four.summary
    assert one.summary["verdict"].to_pylist() == ["matches", "holds", "holds"]
    on_the_line, near, far = one.summary["replicates"].to_pylist()
    assert on_the_line == 1_000_000 > near > 10_000 > far
