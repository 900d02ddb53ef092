import itertools
import math
import shlex
from pathlib import Path
from typing import Annotated

import matplotlib.pyplot as plt
import numpy as np
import pyarrow.parquet as pq
import pytest
from helpers import ROOT, invoke
from range_models import proportion
from scipy import stats

import mcverify as mc
from mcverify.engine.evaluator import Evaluator
from mcverify.experiments.selection.winners_law import exact_coverage
from mcverify.study.discovery import find_experiment


class ZTestParameters(mc.Parameters):
    mu: Annotated[float, mc.NormalMean(draws="n", sd=2.0)] = 0.0
    n: int = 100
    failing: float = 0.0


class ZTest(mc.Simulation):
    """The z statistic at two looks, of which the first has half the data. It needs no compiling."""

    grain = 4096

    def fill(self, first, count, out):
        p, stream = self.cell.parameters, np.random.Philox(int(self.cell.key)).advance(first)
        uniforms = np.random.Generator(stream).random((count, 4)).T
        halves = stats.norm._ppf(uniforms[:2]) + p.mu * math.sqrt(p.n / 2) / 2
        out[0, :count] = np.where(uniforms[2] < p.failing, np.nan, halves.sum(axis=0) / math.sqrt(2))
        out[1:3, :count] = halves[0], out[0, :count]

    @classmethod
    def lengths(cls, parameters):
        return {"looks": 2}


z_test = mc.Experiment("z_test", ZTestParameters, ZTest, {"z": mc.Outcome(), "looks": mc.Outcome()})


@z_test.claim
def type_one(alpha=0.025):
    return mc.probability("z", at_most=2.0, failure=alpha)


SIZE = stats.norm.sf(2.0)  # 0.02275
NULL = {"mu": (-1, 0)}


def assert_never_crossed(proof, name, exact):
    """The tiles cover the range, and the exact probability is above each one's limit throughout it."""
    tiles = proof.tiles.sort_by(f"{name}_low").to_pydict()
    low, high = np.array(tiles[f"{name}_low"]), np.array(tiles[f"{name}_high"])
    assert (low[0], high[-1]) == proof.box.free[0][2:4] and (low[1:] == high[:-1]).all()
    assert (exact(np.linspace(low, high, 9)) >= tiles["lower"]).all()
    assert proof.worst == min(tiles["lower"])


def test_a_test_keeps_its_level_over_the_null():
    proof = mc.certify(z_test, "type_one", over=NULL)
    assert proof.verdict == "holds" and 0.975 <= proof.worst <= 1 - SIZE
    assert_never_crossed(proof, "mu", lambda mu: stats.norm.cdf(2 - 5 * mu))
    widths = np.subtract(proof.tiles["mu_high"], proof.tiles["mu_low"])
    assert widths.max() > 10 * widths.min() and len(widths) < 20
    assert "taken on trust" in repr(proof)


def test_a_claim_that_is_exact_on_the_boundary_gets_the_limit_that_was_reached():
    proof = mc.certify(z_test, "type_one", over=NULL, parameters={"alpha": SIZE}, replicates=2_000_000)
    assert proof.verdict == "undecided" and SIZE < 1 - proof.worst < SIZE + 0.0025
    assert proof.parameters["mu"] > -0.01 and "may be exact there" in repr(proof)
    assert 1_900_000 < proof.table["replicates"][0].as_py() <= 2_000_000


def test_wrong_verdicts_stay_within_delta():
    """One claim is true by a hair, and the other false by a hair, at the end of the range."""
    keys = {
        "over": {"mu": (-0.1, 0)},
        "delta": 0.2,
        "replicates": 40_000,
        "grid": {"alpha": [SIZE * 1.001, SIZE * 0.999]},
    }
    wrong = 0
    for seed in range(25):
        proof = mc.certify(z_test, "type_one", seed=seed, threads=1, **keys)
        true, false = proof.table["verdict"].to_pylist()
        is_crossed = (stats.norm.cdf(2 - 5 * proof.tiles["mu_high"].to_numpy()) < proof.tiles["lower"].to_numpy()).any()
        wrong += true == "violated" or false == "holds" or is_crossed
    assert wrong <= 1  # the union over tiles leaves far less than the 5 that delta allows


def test_draws_from_a_key_that_cells_share_are_never_counted_twice():
    drawn = []

    class Shared(ZTest):
        def __init__(self, cell):
            super().__init__(cell._replace(key=mc.stream_key(cell.seed, "shared")))

        def fill(self, first, count, out):
            super().fill(first, count, out)
            drawn.append(range(first, first + count))

    shared = mc.Experiment("shared", ZTestParameters, Shared, z_test.outcomes)
    shared.claim(type_one)
    proof = mc.certify(shared, "type_one", over=NULL, threads=1)
    assert proof.verdict == "holds"
    assert_never_crossed(proof, "mu", lambda mu: stats.norm.cdf(2 - 5 * mu))
    blocks = sorted(drawn, key=lambda block: block.start)
    assert all(earlier.stop <= later.start for earlier, later in itertools.pairwise(blocks))


def test_each_setting_of_the_other_parameters_gets_a_verdict():
    proof = mc.certify(z_test, "type_one", over=NULL, grid={"alpha": [0.05, 0.01]})
    assert proof.table["verdict"].to_pylist() == ["holds", "violated"] and proof.verdict == "violated"
    assert proof.parameters["alpha"] == 0.01 and stats.norm.sf(2 - 5 * proof.parameters["mu"]) > 0.01


def test_every_position_of_an_array_is_certified():
    def verdict(curve):
        bounds = {"band": {"outcome": "looks", "at_most": curve, "failure": 0.05}}
        return mc.certify(z_test, "band", over=NULL, bounds=bounds).verdict

    assert [verdict("2 + index"), verdict("1.3 + index"), verdict("2.3 - index")] == ["holds", "violated", "violated"]


def test_failed_replicates_block_holds_and_do_not_refute():
    proof = mc.certify(z_test, "type_one", over=NULL, parameters={"failing": 0.05}, replicates=200_000)
    assert proof.verdict == "undecided" and proof.worst < 0.95 and "count as misses" in repr(proof)


def test_an_outcome_with_a_slope():
    """The error's law jumps with p, which no bound on an event of the data alone could follow."""

    def exact(p):
        counts = np.arange(21).reshape(-1, 1, 1)
        return (stats.binom.pmf(counts, 20, p) * (np.abs(counts / 20 - p) <= 0.26)).sum(axis=0)

    def certify(level):
        bounds = {"near": {"outcome": "error", "at_most": 0.26, "level": level}}
        return mc.certify(proportion, "near", over={"p": (0, 1)}, parameters={"n": 20}, bounds=bounds)

    holding, failing = certify(0.96), certify(0.982)
    assert (holding.verdict, failing.verdict) == ("holds", "violated")
    assert_never_crossed(holding, "p", exact)
    assert_never_crossed(failing, "p", exact)
    assert exact(failing.parameters["p"]) < 0.982


def type_one_error(rate, boundary):
    """Of the group-sequential example, by following the law of both arms' counts."""
    going, total = np.ones((1, 1)), 0.0
    for n in (25, 50, 75):
        step = stats.binom._pmf(np.subtract.outer(np.arange(n + 1), np.arange(n - 24)).clip(0, 25), 25, rate)
        step = np.triu(np.tril(step), -25)
        going, (treated, controls) = step @ going @ step.T, np.indices((n + 1, n + 1))
        pooled = (treated + controls) / (2 * n)
        z = (treated - controls) / np.sqrt(np.maximum(2 * n * pooled * (1 - pooled), 1e-9))
        rejects = z >= boundary * math.sqrt(75 / n)
        total, going = total + going[rejects].sum(), np.where(rejects | (z < -1), 0, going)
    return total


def test_the_group_sequential_example():
    model = f"{ROOT}/examples/group_sequential.py:group_sequential"
    proof = mc.certify(model, "type_one", over={"rate": (0, 1)}, parameters={"boundary": 2.5})
    assert proof.verdict == "holds" and "passed a test" in repr(proof)
    for tile in proof.tiles.to_pylist()[::3]:
        assert all(1 - type_one_error(tile[end], 2.5) >= tile["lower"] for end in ("rate_low", "rate_high"))
        exact = type_one_error(tile["rate"], 2.5)
        assert abs(1 - tile["estimate"] - exact) <= 4.5 * math.sqrt(exact / tile["replicates"]) + 1e-3
    assert type_one_error(0.12, 2.004) > 0.026  # as its description says


def test_selection_over_two_means():
    proof = mc.certify(
        "selection", "bonferroni", over={"theta": [(0, 3), (0, 3)]}, parameters={"m": 2, "rule": "abs"}, replicates=3e6
    )
    radius = stats.norm.isf(0.05 / 4)
    assert proof.verdict == "undecided" and 0.88 < proof.worst < 0.975**2
    tiles = proof.tiles.to_pylist()
    assert sum(np.prod(np.subtract(tile["theta_high"], tile["theta_low"])) for tile in tiles) == pytest.approx(9)
    for tile in tiles[:: len(tiles) // 20]:
        assert exact_coverage(tuple(tile["theta_low"]), 2, radius) >= tile["lower"]
    assert len(proof.plot().axes) == 2
    plt.close()


def test_erm_over_all_common_risks():
    def exact(risk):
        inside = stats.binom.cdf(np.floor(50 * (risk + radius)), 50, risk)
        return (inside - stats.binom.cdf(np.ceil(50 * (risk - radius)) - 1, 50, risk)) ** 4

    radius = math.sqrt(math.log(8 / 0.05) / 100)
    proof = mc.certify("erm_finite", "uniform_deviation", over={"risks": (0, 1)}, parameters={"n": 50, "M": 4})
    assert proof.verdict == "holds"
    assert_never_crossed(proof, "risks", exact)


@pytest.mark.parametrize(("name", "parameter"), [("selection", "theta"), ("erm_finite", "risks")])
def test_every_built_in_outcome_has_its_slope_declared(name, parameter):
    experiment, _ = find_experiment(name, Path())
    (declared,) = experiment.parameters.model_fields[parameter].metadata
    assert declared.slope.keys() == experiment.outcomes.keys()


def test_many_dimensions_get_a_forecast_or_a_counterexample():
    over = {"theta": [(0, 3)] * 10}
    proof = mc.certify("selection", "bonferroni", over=over)
    assert proof.verdict == "undecided" and proof.worst == 0
    assert "would take about" in repr(proof) and proof.table["replicates"][0].as_py() < 200_000
    assert mc.certify("selection", "naive", over=over).verdict == "violated"


def test_a_larger_budget_goes_on_from_the_stored_work(monkeypatch):
    keys, evaluate, spent = {"over": NULL, "parameters": {"alpha": 0.027}}, Evaluator.evaluate, []

    def counted(self, settings, replicates):
        spent.append(np.sum(replicates))
        return evaluate(self, settings, replicates)

    whole = mc.certify(z_test, "type_one", threads=1, **keys)
    needed = whole.table["replicates"][0].as_py()
    assert mc.certify(z_test, "type_one", out="out", replicates=needed // 2, **keys).verdict == "undecided"
    monkeypatch.setattr(Evaluator, "evaluate", counted)
    resumed = mc.certify(z_test, "type_one", out="out", threads=2, **keys)
    assert (resumed.tiles, resumed.table) == (whole.tiles, whole.table)
    assert sum(spent) < 0.7 * needed
    assert pq.read_table("out/tiles.parquet") == whole.tiles and Path("out/certify.pdf").exists()


def test_the_command_prints_one_that_runs_the_counterexample():
    done = invoke("certify", "selection", "--claim", "naive", "--over", "theta=0..1", "--strict")
    assert done.exit_code == 1 and "naive over theta in [0, 1]: violated" in done.stdout
    assert done.stdout.startswith(invoke("show", "results/selection.certify").stdout)
    (command,) = [line for line in done.stdout.splitlines() if line.startswith("    mcverify run")]
    assert "violated" in invoke(*shlex.split(command)[1:]).stdout


def test_a_level_of_one_is_not_promised_to_a_larger_budget():
    proof = mc.certify("selection", over={"theta": (0, 0.1)}, replicates=5000, **bound(at_most=9, level=1))
    assert proof.verdict == "undecided" and "No sample can show a level of 1" in repr(proof)


def bound(**keys):
    return {"claim": "b", "bounds": {"b": {"outcome": "error", "at_most": 3, "level": 0.9} | keys}}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"shard": "1/2"}, "certify cannot go with shard"),
        ({"claims": ["sidak"]}, "takes one claim"),
        ({"over": {"rho": (0, 0.5)}}, "must be told, once, how rho enters"),
        ({"over": {"theta": mc.simplex(2)}}, "ranges of real numbers"),
        ({"claim": "naive_exact"}, "the level of naive_exact reads theta"),
        ({"claim": "conditional"}, "conditional_pivot reads theta and has no slope"),
        ({"claim": "conditional", "parameters": {"rho": 0.5}}, "conditional is inapplicable"),
        ({"parameters": {"rho": "theta / 2"}}, "rho changes within the range"),
        (bound(level=None), "is of the kind mean"),
        (bound(given="winner"), "no premise"),
        (bound(at_most="3 + theta[0]"), "reads theta"),
        (bound(outcome="error * error"), "slope in theta, but that of the formula"),
        (bound(at_most="split_error"), "a sample of its own"),
        ({"study": "erm_finite", "claim": "uniform_deviation", "over": {"risks": (0, 2)}}, "between 0 and 1"),
        ({"study": "erm_finite", **bound(outcome="deviation"), "over": {"risks": (0, 1)}, "parameters": {"loss": "chi2"}}, "Bernoulli losses"),
        ({"study": "erm_finite", "claim": "selected_as_fixed", "over": {"risks": (0, 1)}, "parameters": {"eta": 0.1}}, "has no slope"),
        ({"study": proportion, "claim": "wilson", "over": {"p": (0, 1)}}, "slope of wilson in p"),
        ({"study": proportion, "claim": "wilson", "over": {"p": (0, 1.5)}}, "between 0 and 1"),
    ],
)  # fmt: skip
def test_bad_requests(keys, message):
    with pytest.raises(mc.InputError, match=message):
        mc.certify(**{"study": "selection", "claim": "bonferroni", "over": {"theta": (0, 1)}, "out": "out"} | keys)
    assert not Path("out").exists()
