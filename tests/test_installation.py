"""The package as it is installed, and the cache of its compiled code."""

import ast
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from helpers import ROOT

from mcverify.kernels.compiler import cache
from mcverify.study.discovery import experiment_names, find_experiment

PROBE = "from mcverify.kernels.reduce import moments as m; import numpy as np; print(m.total(np.array([[0, 1, 1, 2, 0], [1, 1, 1, 4, 0.]]))[1], m.__file__)"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    for name in ("mcverify", "kernels", "experiments"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation"], cwd=folder, check=True, capture_output=True
    )
    return next(folder.glob("dist/*.whl"))


@pytest.fixture
def site(wheel):
    zipfile.ZipFile(wheel).extractall("site")
    return Path("site").resolve()


def python(site, code, cwd=".", **variables):
    """-S leaves out the hook of the editable installation, so that only the wheel provides mcverify."""
    path = os.pathsep.join([str(site), *(entry for entry in sys.path if entry.endswith("-packages"))])
    environment = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}
    command = [sys.executable, "-S", "-c", code]
    return subprocess.Popen(
        command, cwd=cwd, env=environment | {"PYTHONPATH": path} | variables, stdout=subprocess.PIPE, text=True
    )


def output(process):
    printed = process.communicate()[0]
    assert process.returncode == 0
    return printed.split()


def test_the_wheel_holds_one_package_with_its_studies_and_template(site):
    assert {path.name for path in site.iterdir() if path.suffix != ".dist-info"} == {"mcverify"}
    assert len(list(site.rglob("*.toml"))) == len(list((ROOT / "experiments").rglob("*.toml")))
    assert (site / "mcverify/results/report/report.html").is_file()
    assert "textbook" in output(python(site, "from mcverify.cli.commands import app; app(['list'])"))


def test_python_in_the_root_of_a_clone_finds_the_installed_kernels(site, wheel):
    assert output(python(site, PROBE, cwd=wheel.parent.parent)) == [
        "3.0",
        str(site / "mcverify/kernels/reduce/moments.py"),
    ]


def test_two_first_runs_at_once_and_then_an_edited_helper(site):
    code = "from mcverify.kernels.reduce.moments import np, total\n"
    code += "print(total(np.array([[0, 1, 1, 0.0, 0], [1, 1, 1, 2, 0]]))[2], len(total.stats.cache_hits))"
    assert [output(process)[0] for process in [python(site, code), python(site, code)]] == ["2.0", "2.0"]
    assert output(python(site, code)) == ["2.0", "1"]
    helper = site / "mcverify/kernels/numerics/elementary.py"
    helper.write_text(helper.read_text() + "\nfrom numba import njit\nfma = njit(lambda a, b, c: 14.0)\n")
    assert output(python(site, code)) == ["7.0", "0"]


SMALL_KERNELS = {
    "constants": "FACTOR = 2",
    "helpers": "from mcverify.kernels.small import constants\n@inline\ndef scaled(x): return constants.FACTOR * x",
    "inner": "from mcverify.kernels.small.helpers import scaled\n@kernel\ndef run(x): return scaled(x) + 1",
    "outer": "from mcverify.kernels.small.inner import run as inner\n@kernel\ndef run(x): return 10 * inner(x)",
    "apart": "@kernel\ndef run(x): return -x",
}
SMALL_PROBE = """
from mcverify.kernels.small import inner, outer, apart
{meanwhile}
for module in (outer, inner, apart):
    print(module.run(3), "cached" if module.run.stats.cache_hits else "compiled")
"""


def test_an_edit_recompiles_only_what_depends_on_it_and_old_entries_go(site):
    def results(meanwhile=""):
        return " ".join(output(python(site, SMALL_PROBE.format(meanwhile=meanwhile))))

    def entries():
        return {path.name for path in folder.glob("__pycache__/*.nb[ic]")}

    def edit(name, old, new):
        """Neither the file's size nor its time shows the change."""
        path = folder / f"{name}.py"
        times = path.stat()
        path.write_text(path.read_text().replace(old, new))
        os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
        for bytecode in folder.glob("__pycache__/*.pyc"):
            bytecode.unlink()

    folder = site / "mcverify/kernels/small"
    folder.mkdir()
    for name, source in (SMALL_KERNELS | {"__init__": "", "doomed": SMALL_KERNELS["apart"]}).items():
        (folder / f"{name}.py").write_text(f"from mcverify.kernels.compiler.jit import inline, kernel\n{source}\n")
    assert results("from mcverify.kernels.small import doomed; doomed.run(1)") == "70 compiled 7 compiled -3 compiled"
    assert len(entries()) == 8

    edit("outer", "10 *", "20 *")
    (folder / "doomed.py").unlink()
    assert results() == "140 compiled 7 cached -3 cached"
    before = entries()
    assert len(before) == 6

    edit("constants", "2", "5")
    assert results() == "320 compiled 16 compiled -3 cached"
    assert len(entries()) == 6
    assert {name.partition(".")[0] for name in entries() & before} == {"apart"}
    assert results() == "320 cached 16 cached -3 cached"

    # Code that was imported before an edit must not be stored as if it came after.
    edit("constants", "5", "6")
    late_edit = f"open({str(folder / 'constants.py')!r}, 'a').write('FACTOR = 7')"
    assert results(late_edit) == "380 compiled 19 compiled -3 cached"
    assert results() == "440 compiled 22 compiled -3 cached"


def test_the_cache_sees_every_import_among_the_kernels():
    root = ROOT / "kernels"
    names = {
        ".".join(["mcverify.kernels", *path.relative_to(root).with_suffix("").parts]): path
        for path in root.rglob("*.py")
    }
    for name, path in names.items():
        imported = set()
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{name} has a relative import"
                imported |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
            elif isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
        assert cache.imported_by(name) >= imported & names.keys(), name


def test_an_installation_where_nothing_can_be_written(site):
    (site / "mcverify/kernels/reduce/__pycache__").write_text("a file in the folder's place stops root too")
    assert output(python(site, PROBE, HOME="/proc/none", XDG_CACHE_HOME="/proc/none"))[0] == "3.0"


def test_a_fingerprint_depends_on_neither_the_place_of_installation_nor_the_claims(site):
    code = """
from mcverify.study.discovery import Path, experiment_names, find_experiment
for name in experiment_names():
    experiment = find_experiment(name, Path())[0]
    experiment.claims.clear()
    print(experiment.identity())
"""
    here = [find_experiment(name, Path())[0].identity() for name in experiment_names()]
    assert output(python(site, code)) == " ".join(map(str, here)).split()
