"""Each case is a model, and edits that must change its digest."""

import linecache
import os
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT

import mcverify as mc
from mcverify.model.identity import digest_of
from mcverify.study.discovery import experiment_names, find_experiment

HEAD = """import collections, dataclasses, enum, functools, logging, sys, threading
from pathlib import Path
from typing import NamedTuple
import numba, numpy as np, pandas as pd, scipy.sparse, scipy.stats
from scipy.stats import norm
import mcverify as mc
"""
HELPERS = "SHIFT = 1\ndef one(): return SHIFT\ndef two(): return 2\n"

# The definitions, the value that the experiment returns, and the edits.
CASES = {
    "order": ("def h(a, b): return a - b", "h(1, 2)", [("h(a, b)", "h(b, a)"), ("a, b)", "a, /, b)")]),
    "defaults": ("K = 3\ndef h(a=K, *, b=4): return a - b", "h()", [("K = 3", "K = 5"), ("b=4", "b=6")]),
    "own_signature": ("", "n", [("n: int = 3", "n: float = 3"), ("n: int = 3", "n: int = 4")]),
    "named_tuple": ("class P(NamedTuple):\n a: int = 1\n b: int = 2\n def m(self): return self.a * 7", "P().m()", [("= 1", "= 5"), ("* 7", "* 8"), ("a: int = 1\n b: int = 2", "b: int = 1\n a: int = 2")]),
    "old_named_tuple": ("P = collections.namedtuple('P', 'a b', defaults=[1, 2])", "P().a", [("[1, 2]", "[5, 2]")]),
    "dataclass": ("@dataclasses.dataclass(frozen=True)\nclass P:\n a: float = 1.5\n b: list = dataclasses.field(default_factory=lambda: [7])\nQ = P(b=[9])", "P().a + Q.b[0]", [("1.5", "2.5"), ("[7]", "[8]"), ("[9]", "[4]")]),
    "classes": ("class A:\n k = 2\n @property\n def p(self): return 11\n @staticmethod\n def s(): return 12\nclass B(A):\n __slots__ = ()\n def __call__(self): return super().p + self.k + 13", "B()()", [("k = 2", "k = 3"), ("11", "0"), ("12", "0"), ("13", "0")]),
    "enum": ("class E(enum.IntEnum):\n A = 1\n B = 2", "E.A + E['B']", [("A = 1", "A = 3"), ("B = 2", "B = 4")]),
    "closure": ("def make(k):\n return lambda: k\nh = make(5)", "h()", [("make(5)", "make(6)")]),
    "lambdas": ("a, b = lambda: 5, lambda: (lambda: 6)\nT = {'x': a, 'y': b()}", "T['x']() + T['y']()", [("5", "7"), ("6", "7"), ("'x': a, 'y'", "'y': a, 'x'")]),
    "decorated": ("def d(f):\n @functools.wraps(f)\n def w(): return f() + 5\n return w\n@d\n@np.errstate(all='ignore')\ndef h(): return 6", "h()", [("+ 5", "+ 7"), ("return 6", "return 7"), ("@d\n", "")]),
    "cached": ("K = 5\n@functools.cache\ndef h(n): return K if n < 1 else h(n - 1)", "h(3)", [("K = 5", "K = 6")]),
    "dispatch": ("@functools.singledispatch\ndef h(x): return 5\n@h.register(int)\ndef _(x): return 6", "h(1)", [("return 6", "return 7")]),
    "jitted": ("K = 5\n@numba.njit\ndef h(): return K\n@numba.vectorize\ndef v(x): return x + 6", "h() + v(1.0)", [("K = 5", "K = 6"), ("+ 6", "+ 7"), ("@numba.njit", "@numba.njit(fastmath=True)")]),
    "vectorized": ("h = np.vectorize(lambda x: x + 5)", "h([1.0])[0]", [("+ 5", "+ 6")]),
    "partial": ("def g(a, b): return a - b\nh = functools.partial(g, 5, b=6)", "h()", [("g, 5", "g, 7"), ("b=6", "b=7"), ("a - b", "a + b")]),
    "helper": ("import helpers", "helpers.one()", [("SHIFT = 1", "SHIFT = 2")]),
    "getattr": ("import helpers", "getattr(helpers, 'two')()", [("return 2", "return 3"), ("SHIFT = 1", "SHIFT = 2")]),
    "globals": ("def h(): return 5", "globals()['h']() + getattr(sys.modules[__name__], 'h')()", [("return 5", "return 6")]),
    "inner_import": ("def h():\n import helpers as x\n from helpers import two\n return x.one() + two()", "h()", [("SHIFT = 1", "SHIFT = 2"), ("return 2", "return 3")]),
    "arrays": ("A = np.arange(6.0).reshape(2, 3)\nS = scipy.sparse.eye(3).tocsr() * 5\nW = {'u', 'v', 'w', 8}", "A[0, 1] + S.sum() + len(W)", [("(2, 3)", "(3, 2)"), ("6.0", "6"), ("* 5", "* 4"), ("'w'", "'z'")]),
    "frame": ("D = pd.DataFrame({'a': [1.5, 2], 'b': ['x', 'y']}, index=[7, 8])", "D['a'].sum() + D.loc[8, 'a']", [("1.5", "2.5"), ("'y'", "'z'"), ("[7, 8]", "[8, 7]"), ("'b':", "'c':")]),
    "laws": ("L = scipy.stats.t(5, scale=2)\nM = scipy.stats.multivariate_normal([0, 0], [[4, 0], [0, 1]])\nN = scipy.stats.Normal(mu=7)", "L.rvs() + L.var() + norm.rvs() + M.rvs()[0] + M.pdf([0, 0]) + N.mean()", [("t(5", "t(6"), ("stats.t(", "stats.chi2("), ("scale=2", "scale=3"), ("[4, 0]", "[3, 0]"), ("mu=7", "mu=8"), ("import norm", "import logistic as norm")]),
    "library_names": ("from numpy import sin as h\nfrom scipy.special import gamma", "h(1.0) + (gamma is None)", [("sin as", "cos as"), ("scipy.special", "scipy.stats")]),
    "memo": ("K = 5\nMEMO = {0: K}\nSEEN = []\ncalls = 0\ndef h(n, memo={}):\n global calls\n calls += 1\n SEEN.append(n)\n memo[n] = MEMO[n] = MEMO[0]\n return MEMO[n]", "h(1)", [("K = 5", "K = 6"), ("{0: K}", "{0: -K}")]),
    "own_cache": ("def remembered(f):\n seen = {}\n def w(n): return seen.setdefault(n, f(n))\n return w\n@remembered\ndef h(n): return 5", "h(1)", [("return 5", "return 6")]),
    "instance": ("class A:\n def __init__(self): self.seen = {}\n def fit(self, k):\n  self.k = k\n  return self\n @functools.cached_property\n def c(self): return 6\n def get(self):\n  self.seen[1] = self.c\n  return self.k\nX = A().fit(5)", "X.get()", [("fit(5)", "fit(4)"), ("return 6", "return 7")]),
    "plumbing": ("G, LOCK, LOG = np.random.default_rng(), threading.Lock(), logging.getLogger(__name__)\nF = Path(__file__).parent / 'a.csv'", "G.random() + len([LOCK, LOG, F])", [("a.csv", "b.csv")]),
    "syntax": ("def h(w=4):\n match w:\n  case 1 | [_, *_]: pass\n return len(f'{w!r:>{w}}é' 'b') + sum([i for i in {1, 2}])", "h()", [("!r", "!s"), ("{1, 2}", "{1, 3}")]),
}  # fmt: skip


def model(definitions, value):
    return (
        f"{HEAD}{definitions}\n@mc.experiment(compile=False)\ndef f(rng, n: int = 3) -> float:\n    return {value}\n"
        "@f.claim\ndef small(): return mc.mean('value', at_most=10)\n"
    )


def load(text, helpers=HELPERS, folder="."):
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "model.py").write_text(text, encoding="utf-8")
    Path(folder, "helpers.py").write_text(helpers)
    return find_experiment("model.py:f", Path(folder))[0]


@pytest.mark.parametrize("case", CASES)
def test_a_digest_follows_the_meaning_and_nothing_else(case):
    definitions, value, edits = CASES[case]
    text = model(definitions, value)
    experiment = load(text)
    digest = experiment.identity().digest
    experiment(None)
    assert experiment.identity().digest == digest
    reworded = "# A comment.\n\n" + text.replace(f"    return {value}", f'    """Words."""\n    return (\n{value}\n)')
    reworded = reworded.replace("at_most=10", "at_most=20") + "n = value = 'unrelated'\n"
    assert load(reworded, "# A comment.\n" + HELPERS, "moved").identity().digest == digest
    for old, new in edits:
        assert old in text + HELPERS
        assert load(text.replace(old, new), HELPERS.replace(old, new)).identity().digest != digest, old


def test_a_digest_is_the_same_for_a_script_and_for_any_hash_seed():
    digests = []
    for case, (definitions, value, _) in CASES.items():
        digests.append(load(model(definitions, value), folder=case).identity().digest)
    script = f"""import os, runpy, sys
for case in {list(CASES)}:
    sys.modules.pop("helpers", None)
    sys.path.insert(0, case)
    with open(case + "/model.py", "a") as file:
        file.write("print(f.identity().digest)")
    runpy.run_path(os.path.abspath(case + "/model.py"), run_name="__main__")
"""
    done = subprocess.run([sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": "7"}, capture_output=True)
    assert dict(zip(CASES, done.stdout.decode().split(), strict=False)) == dict(zip(CASES, digests, strict=True)), (
        done.stderr
    )


def test_a_file_that_is_edited_after_its_import_is_not_believed():
    def imported(text, later):
        path, scope = Path(f"m{len(os.listdir())}.py").resolve(), {}
        path.write_text(later)
        exec(compile(text, str(path), "exec"), scope)
        return digest_of(scope["h"])

    old, new = "def h(x):\n    return x + 1\n", "def h(x):\n    return x + 2\n"
    assert imported(old, "# Moved down.\n" + old) == imported(old, old)
    assert imported(old, new) != imported(new, new)
    assert imported(old, "") != imported(new, "")
    assert imported(old, "") == imported(old, "def h(")


def test_a_notebooks_function_has_the_digest_of_a_files(monkeypatch):
    statements = ["import math\n", "def h(x):\n    return math.sin(x)\n"]
    monkeypatch.setitem(linecache.cache, "<cell>", (0, None, "".join(statements).splitlines(True), "<cell>"))
    cell, file = {}, {}
    exec(compile(statements[0], "<cell>", "exec"), cell)
    exec(compile("\n" + statements[1], "<cell>", "exec"), cell)
    Path("m.py").write_text("".join(statements))
    exec(compile("".join(statements), str(Path("m.py").resolve()), "exec"), file)
    assert digest_of(cell["h"]) == digest_of(file["h"])


def test_a_function_with_no_source_is_followed_and_may_keep_a_cache():
    scope = {}
    exec("K, MEMO = 1, {}\ndef g(): return K\ndef h(x):\n    MEMO[x] = g()\n    return MEMO[x]", scope)
    before = digest_of(scope["h"])
    scope["h"](1)
    assert digest_of(scope["h"]) == before
    scope["K"] = 2
    assert digest_of(scope["h"]) != before


def test_our_code_counts_by_the_revisions_of_the_parts_that_are_used():
    for name in experiment_names():
        identity = find_experiment(name, Path())[0].identity()
        assert (
            identity.digest == "" and "streams" in identity.revisions and {name, "classics"} & set(identity.revisions)
        )
    assert set(load(model("", "0")).identity().revisions) == {"streams", "generator", "samplers", "numpy"}
    for definitions, value in [
        ("from mcverify.kernels import solve_lasso", "solve_lasso"),
        ("", "mc.kernels.lasso_path"),
    ]:
        assert "lasso_solvers" in load(model(definitions, value)).identity().revisions


def test_each_model_has_its_own_helpers_and_sees_them_edited():
    text = model(
        "from helpers import one\ndef h():\n import helpers\n return helpers.one()",
        "10 * one() + h() + 0 * rng.random()",
    )
    for shift in (1, 2):
        load(text, HELPERS.replace("= 1", f"= {shift}"), f"paper{shift}")
        Path(f"{shift}.toml").write_text(f'experiment = "paper{shift}/model.py:f"')

    def means():
        return [mc.run(".", replicates=2, threads=1)[name].outcomes["mean"][0].as_py() for name in "12"]

    assert means() == [11, 22]
    Path("paper1/helpers.py").write_text(HELPERS.replace("= 1", "= 3"))
    assert means() == [33, 22]
    assert sys.modules["helpers"].ROOT == ROOT  # that of the tests
