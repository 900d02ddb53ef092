import contextlib
import math
import os
import resource
from pathlib import Path

import pytest
from helpers import invoke, rows, shell
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import mcverify as mc
from mcverify.model.formulas import Formula, UndefinedError
from mcverify.study.cell_records import RecordMaker
from mcverify.study.discovery import Source
from mcverify.study.plan import make_plan

ERM = 'experiment = "erm_finite"\n'
BOUND = ERM + '[bounds.mine]\noutcome = "deviation"\nlevel = 0.9\n'
CLEAN = ERM + 'replicates = 2000\nclaims = ["kl"]\n[grid]\nn = [50, 200]\n'


@pytest.mark.parametrize(
    ("study", "message"),
    [
        ('experiment = "selektion"', "did you mean 'selection'"),
        ("replicates = 5", "'experiment' is missing"),
        (ERM + "replicate = 5", "did you mean 'replicates'"),
        (ERM + "replicates = 0", "replicates = 0"),
        (ERM + "replicates = 1.5", "replicates = 1.5"),
        (ERM + "replicates = true", "should be a number"),
        (ERM + "replicates = 1e30", "replicates"),
        (ERM + "delta = 2", "delta = 2"),
        (ERM + 'keep = "most"', "keep = 'most'"),
        (ERM + 'claims = ["uniform_deviaton"]', "did you mean 'uniform_deviation'"),
        (ERM + 'outcomes = ["exces_risk"]', "did you mean 'excess_risk'"),
        (ERM + "claims = []", "nothing to compute"),
        (ERM + "[parameters]\nm = 3", "did you mean 'M'"),
        (ERM + "[parameters]\nalpha = 1.5", "alpha = 1.5: should be less than 1"),
        (ERM + "[parameters]\nalpha = nan", "alpha = nan"),
        (ERM + "[parameters]\nn = [50, 200]", "put them under [grid]"),
        (ERM + '[parameters]\nloss = "chi"', "did you mean 'chi2'"),
        (ERM + "[parameters]\nrisks = [0.1, 0.2]\nM = 3", "risks has 2 rules"),
        (ERM + "[parameters]\nrisks = 1.2", "risks must lie in [0, 1]"),
        (ERM + '[parameters]\nlosses = "none.csv"', "cannot read"),
        (ERM + '[parameters]\nn = "n + 1"', "depend on themselves"),
        (ERM + '[parameters]\nn = "10 * M"\nrisks = [0.1, 0.2]', "give M too"),
        (ERM + "[parameters]\nn = 5\n[grid]\nn = [5]", "both [grid] and [parameters]"),
        (ERM + "[grid]\nn = []", "one or more values"),
        (ERM + "[grid]\nn = 5", "must be a list"),
        (
            ERM + "[grid]\n" + "".join(f"{name} = {list(range(1, 101))}\n" for name in ("n", "M", "eta")),
            "1,000,000 cells",
        ),
        (ERM + "[grid\n", "not valid TOML"),
        ("experiment = “selection”", "straight quotes"),
        (BOUND + 'at_most = "sqr(n)"', "did you mean 'sqrt'"),
        (BOUND + 'at_most = "1 / alpa"', "did you mean 'alpha'"),
        (BOUND + 'at_most = "n^2"', "**"),
        (BOUND + 'at_most = "9**9**9**9"', "every cell"),
        (BOUND + 'at_most = "log(-n)"', "every cell"),
        (BOUND + 'at_most = "n.real"', "only numbers"),
        (BOUND + 'at_most = "open(1)"', "unknown function"),
        (BOUND + f'at_most = "{"(" * 400}1{")" * 400}"', "not a formula"),
        (BOUND + "at_most = 1\nat_least = 0", "one bound"),
        (BOUND + "atmost = 1", "did you mean 'at_most'"),
        (BOUND.replace("0.9", "95") + "at_most = 1", "above 1"),
        ('experiment = "lasso"\n[parameters]\nn = 1e6\np = 1e6', "memory"),
        ('experiment = "lasso"\n[parameters]\ndesign = "gausian"', "did you mean 'gaussian'"),
        ('experiment = "lasso"\n[parameters]\ndesign = "orthogonal"', "p ≤ n"),
        ('experiment = "selection"\n[parameters]\nm = 2\ntheta = [1, 2, 3]', "more than m = 2"),
        ('experiment = "generalization"\n[parameters]\np = 250', "fewer columns"),
        ('experiment = "penalized"\n[parameters]\nfolds = 251', "more than the n = 250 rows"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(study, message):
    Path("study.toml").write_text(study)
    refused = invoke("run", "study.toml")
    assert refused.exit_code == 2
    assert message in refused.stderr
    assert refused.stderr.count("\n") == 1
    assert os.listdir() == ["study.toml"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run textbok", "did you mean 'textbook'"), ("run selection --set m", "NAME=VALUE"), ("run selection --threads 0", "threads"),
        ("run selection --shard 0/2", "I from 1"), ("run selection --shard 1/2 --until-decided", "cannot go with"),
        ("run selection --device gpu", "unknown device"), ("run wald --device cuda", "no GPU kernel"),
        ("run textbook --set alfa=0.1", "did you mean 'alpha'"), ("show nowhere", "does not exist"), ("report .", "holds no run"),
        ("list laso", "did you mean 'lasso'"), ("solve selection --claim naive --for m --between 9 2", "the lower first"),
    ],
)  # fmt: skip
def test_bad_commands(words, message):
    refused = invoke(*words.split())
    assert (refused.exit_code, os.listdir()) == (2, [])
    assert message in refused.stderr


@pytest.mark.parametrize(
    "words",
    [
        "run lasso --set n=30000 --set p=30000", "run selection --set m=2e9 --set theta=1", "run erm_class --set n=2e9",
        "solve selection --claim naive --for m --between 1 1e12",
    ],
)  # fmt: skip
def test_sizes_are_refused_under_a_cap_on_memory_and_time(words):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (3 * 2**30,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    refused = shell(*words.split(), cwd=".", preexec_fn=cap, env={"OPENBLAS_NUM_THREADS": "1"})
    assert (refused.returncode, os.listdir()) == (2, [])
    assert "memory" in refused.stderr or "cells" in refused.stderr


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        CLEAN.replace("2000", "2e3"),
        CLEAN.replace("2000", '"2,000"'),
        CLEAN.replace("50,", "5e1,"),
        "# A title\n\n" + CLEAN,
    ],
)
def test_study_files_as_people_save_them(saved):
    Path("clean.toml").write_text(CLEAN)
    Path("saved.toml").write_bytes(saved.encode())
    assert mc.run("saved.toml").summary == mc.run("clean.toml").summary


def test_grids_cells_and_set():
    Path("study.toml").write_text(CLEAN + "[parameters]\nM = 3\n[[cells]]\neta = 0.1\n[[cells]]\nM = 4")
    assert mc.run("study.toml").cells.select(["n", "M", "eta"]).to_pydict() == {
        "n": [50, 200] * 2,
        "M": [3, 3, 4, 4],
        "eta": [0.1, 0.1, 0, 0],
    }
    assert (
        invoke(
            "run", "study.toml", "--set", "n=7", "--set", "M=2", "--set", "risks=[0.1,0.2],0.3", "--replicates", "1e2"
        ).exit_code
        == 0
    )
    assert mc.load("results/study").cells.select(["n", "risks", "replicates"]).to_pydict() == {
        "n": [7] * 4,
        "risks": [[0.1, 0.2], [0.3]] * 2,
        "replicates": [100] * 4,
    }


def test_a_formula_that_fails_in_some_cells_is_vacuous_there():
    bounds = {"mine": {"outcome": "deviation", "at_most": "scale * epsilon * sqrt(log(n / 100))", "level": "1 - alpha"}}
    result = mc.run(
        "erm_finite", claims=[], bounds=bounds, grid={"n": [50, 400]}, parameters={"scale": 2}, replicates=5000
    )
    assert result.summary["verdict"].to_pylist() == ["vacuous", "holds"]
    assert rows(result)["mine"]["bound"] == pytest.approx(2 * math.sqrt(math.log(320) / 800 * math.log(4)))


def test_strict_fails_only_on_a_claim_that_is_not_a_known_fallacy():
    Path("study.toml").write_text(BOUND + "at_most = 0.01")
    assert [
        invoke("run", study, "--replicates", 1000, *flags).exit_code
        for study, *flags in (["study.toml"], ["study.toml", "--strict"], ["selection", "--strict"])
    ] == [0, 1, 0]


def joined(parts):
    return (
        st.tuples(parts, st.sampled_from("+-*/"), parts).map(lambda p: f"({p[0]} {p[1]} {p[2]})")
        | parts.map("sqrt({})".format)
        | parts.map("log({})".format)
    )


@given(st.recursive(st.sampled_from(["n", "alpha", "2.0", "0.0", "1e300"]), joined, max_leaves=12))
def test_formulas_agree_with_python(text):
    try:
        expected = eval(text, {"sqrt": math.sqrt, "log": math.log, "n": 200.0, "alpha": 0.05})
    except (ArithmeticError, ValueError):
        expected = math.nan
    with pytest.raises(UndefinedError) if math.isnan(expected) else contextlib.nullcontext():
        assert Formula(text, "it").evaluate({"n": 200, "alpha": 0.05}) == expected


TOKENS = [
    "n",
    "theta",
    "9",
    "1e999",
    "9" * 400,
    "**",
    "*",
    "-",
    "(",
    ")",
    "[",
    "]",
    ",",
    "max",
    "len",
    "round",
    " if ",
    " else ",
    "<",
    "'a'",
    ".",
    ":",
    "\0",
    "=",
]


@settings(max_examples=1500)
@given(st.lists(st.sampled_from(TOKENS), max_size=9).map("".join) | st.text(max_size=12))
def test_any_text_is_a_number_or_a_clear_error(text):
    with contextlib.suppress(mc.InputError, UndefinedError):
        formula = Formula(text, "it")
        formula.require_names({"n", "theta"})
        assert isinstance(formula.evaluate({"n": 3, "theta": (1.0, 2.0)}), float)


SCALARS = (
    st.integers(-2, 40)
    | st.floats()
    | st.booleans()
    | st.sampled_from(["", "all", "n", "1e3", "student", "ar1", "chi2", 10**30])
)
VALUES = (
    SCALARS | st.lists(SCALARS, max_size=3) | st.dictionaries(st.sampled_from(["outcome", "n"]), SCALARS, max_size=1)
)
NAMES = st.sampled_from(
    [
        "n",
        "p",
        "m",
        "M",
        "s",
        "alpha",
        "theta",
        "risks",
        "beta",
        "noise",
        "df",
        "design",
        "folds",
        "rho",
        "lam",
        "sigma",
        "h",
        "steps",
        "loss",
        "losses",
        "eta",
        "cut",
    ]
)


@settings(max_examples=1500, suppress_health_check=list(HealthCheck))
@given(
    st.sampled_from(["selection", "erm_finite", "erm_class", "lasso_inference", "wald", "penalized"]),
    st.dictionaries(NAMES, VALUES, max_size=2),
    st.dictionaries(
        st.sampled_from(["replicates", "seed", "claims", "keep", "delta", "grid", "cells", "bounds", "experiment"]),
        VALUES,
        max_size=1,
    ),
)
@pytest.mark.filterwarnings("ignore:.*has no effect")
def test_any_study_is_planned_or_gets_a_clear_error(experiment, parameters, keys):
    try:
        plan = make_plan(Source("study", {"experiment": experiment, "parameters": parameters} | keys, Path()))
    except mc.InputError as error:
        assert str(error)
    else:
        records = [RecordMaker(plan).planned(setting, None) for setting in plan.settings.values()]
        assert all(record.claims for record in records) or keys.get("claims") == []
