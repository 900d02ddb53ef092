"""A folder never shows what an earlier version of the code, the claims or the data would have said."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_same_bits, invoke
from models import drawing, uniforms

import mcverify as mc

MODEL = """
import functools
import numpy as np
import mcverify as mc

{cache}
def shift():
    return float(np.loadtxt("shift.txt"))

@mc.experiment(compile=False)
def model(rng) -> float:
    return rng.normal() + shift()
"""


def run_model(**keys):
    return mc.run("model.py:model", **{"out": "run", "replicates": 50, "threads": 1} | keys)


@pytest.mark.parametrize("cache", ["", "@functools.cache"])
def test_a_file_that_the_code_reads_may_not_change(cache):
    Path("model.py").write_text(MODEL.format(cache=cache))
    Path("shift.txt").write_text("0")
    run_model()
    run_model(out="part1", shard="1/2")
    Path("shift.txt").write_text("100")
    for replicates in (50, 100):
        with pytest.raises(mc.InputError, match=r"shift\.txt, a file that the code reads, has changed"):
            run_model(replicates=replicates)
    with pytest.raises(mc.InputError, match="would differ"):
        mc.replay("run")
    run_model(out="part2", shard="2/2")
    with pytest.raises(mc.InputError, match="has changed"):
        mc.merge(["part1", "part2"], "whole")
    Path("shift.txt").write_text("0")
    assert_same_bits(run_model(replicates=100), run_model(replicates=100, out=None))


def test_one_edited_record_among_many_is_noticed():
    Path("model.py").write_text(
        MODEL.format(cache="").replace('float(np.loadtxt("shift.txt"))', 'np.load("population.npy")[0]')
    )
    np.save("population.npy", np.zeros(5000))
    run_model()
    np.save("population.npy", np.arange(5000) // 4999.0)
    with pytest.raises(mc.InputError, match=r"population\.npy, a file that the code reads, has changed"):
        run_model()


def test_a_file_that_python_does_not_open_is_left_to_the_spot_check():
    Path("model.py").write_text(
        "import os\n" + MODEL.format(cache="").replace('float(np.loadtxt("shift.txt"))', 'os.stat("shift.txt").st_size')
    )
    Path("shift.txt").write_text("0")
    run_model()
    run_model(out="part1", shard="1/2")
    Path("shift.txt").write_text("100")
    run_model(out="part2", shard="2/2")
    for attempt in (run_model, lambda: mc.replay("run"), lambda: mc.merge(["part1", "part2"], "whole")):
        with pytest.raises(mc.InputError, match=r"replicate 0 .* has changed.*a file that the code reads"):
            attempt()


def test_a_log_that_the_code_writes_is_not_its_data():
    logging = 'Path("log.txt").write_text(str(time.time())) * 0.0 * len(Path("log.txt").read_text())'
    Path("model.py").write_text(
        "import time\nfrom pathlib import Path\n"
        + MODEL.format(cache="").replace('float(np.loadtxt("shift.txt"))', logging)
    )
    run_model()
    assert run_model(replicates=100).manifest.files == {}


def test_a_claim_that_has_gone_is_marked_and_fails_no_strict_run():
    for name, limit, status in (("false", 0.1, 1), ("true", 9, 0)):
        Path("study.toml").write_text(
            f'experiment = "selection"\nclaims = []\nbounds.{name} = {{outcome = "error", at_most = {limit}, level = 0.5}}'
        )
        ran = invoke("run", "study.toml", "--replicates", 1000, "--strict")
        assert ran.exit_code == status
    assert "violated" in ran.stdout and "this claim is no longer in the code or the study" in ran.stdout


def with_limit(limit):
    experiment = uniforms()

    @experiment.claim
    def small(alpha: float = limit):
        return mc.probability("u", at_most=limit, failure=alpha)

    return experiment


def test_an_edited_claim_is_restated_in_cells_that_are_no_longer_listed():
    mc.run(with_limit(0.9), out="run", grid={"tag": [25, 100]})
    edited = mc.run(with_limit(0.3), out="run", grid={"tag": [400]})
    assert_same_bits(edited, mc.run(with_limit(0.3), grid={"tag": [25, 100, 400]}))
    assert edited.summary["alpha"].to_pylist() == edited.summary["bound"].to_pylist() == [0.3] * 3


def test_an_edited_bound_is_restated_too_and_a_removed_one_is_kept():
    def bounds(**limits):
        return {name: {"outcome": "u", "at_most": limit} for name, limit in limits.items()}

    mc.run(uniforms(), out="run", grid={"tag": [1]}, bounds=bounds(edited=0.9, removed=0.8))
    summary = mc.run(uniforms(), out="run", grid={"tag": [2]}, bounds=bounds(edited=0.1)).summary
    assert summary.select(["tag", "claim", "bound"]).to_pydict() == {
        "tag": [1, 1, 2],
        "claim": ["edited", "removed", "edited"],
        "bound": [0.1, 0.8, 0.1],
    }


def test_a_costly_constant_is_read_back_until_its_code_changes(capsys):
    def with_constant(value):
        experiment = uniforms()

        @experiment.constant("limit", costly=True)
        def limit():
            print("computed")
            return value

        @experiment.claim
        def small(limit):
            return mc.mean("u", at_most=limit)

        return experiment

    verdicts = [mc.run(with_constant(value), out="run").summary["verdict"][0].as_py() for value in (0.9, 0.9, 0.1)]
    assert verdicts == ["holds", "holds", "violated"]
    assert capsys.readouterr().out.count("computed") == 2


def test_a_second_study_file_of_the_same_name_is_told_whose_folder_it_is():
    for paper, m in (("paper1", 2), ("paper2", 3)):
        Path(paper).mkdir()
        Path(paper, "study.toml").write_text(f'experiment = "selection"\nreplicates = 100\nparameters.m = {m}')
    assert invoke("run", "paper1/study.toml").exit_code == 0
    refused = invoke("run", "paper2/study.toml")
    assert refused.exit_code == 2 and str(Path("paper1/study.toml")) in refused.stderr and "--out" in refused.stderr
    Path("paper1").rename("moved")
    assert invoke("run", "moved/study.toml").exit_code == 0


def as_if_stored_under_another_numpy():
    manifest = json.loads(Path("run/run.json").read_bytes())
    manifest["versions"]["numpy"] = "2.0.0"
    Path("run/run.json").write_text(json.dumps(manifest))


def test_another_version_of_a_library_is_checked_and_recorded():
    mc.run(uniforms(), out="run")
    as_if_stored_under_another_numpy()
    manifest = mc.run(uniforms(), out="run", replicates=2000).manifest
    assert [versions["numpy"] for versions in (*manifest.earlier_versions, manifest.versions)] == [
        "2.0.0",
        np.__version__,
    ]


def test_a_library_that_changes_the_numbers_is_named():
    experiment = drawing("dependent", lambda u, _: u[0] + np.geterr().get("under").count("o"), {"x": mc.Outcome()})
    mc.run(experiment, out="run")
    as_if_stored_under_another_numpy()
    with np.errstate(under="warn"), pytest.raises(mc.InputError, match=r"numpy 2\.0\.0 → "):
        mc.run(experiment, out="run")


def test_a_report_lasts_exactly_as_long_as_its_results():
    keys = {"out": "run", "claims": [], "outcomes": ["u"]}
    page = mc.run(uniforms(), **keys).report()
    mc.run(uniforms(), **keys)
    assert page.exists()
    mc.run(uniforms(), replicates=2000, **keys)
    assert not page.exists() and not list(Path("run").glob("figures/*"))
