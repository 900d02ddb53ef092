import pickle
import re

import numba
import numpy as np
import pytest
from helpers import ROOT
from numba.core.errors import TypingError
from scipy import stats
from twins import compiled

from mcverify.kernels.library import catalogue
from mcverify.kernels.library.emitting.stubs import STUBS, Stub

IN_FULL = {"np": "numpy", "special": "scipy.special", "stats": "scipy.stats", "x": "", "law": ""}


def test_the_table_in_the_docs_is_the_catalogue():
    listed = {"operator.matmul"}
    for row in re.findall(r"^\|.*`.*", (ROOT / "docs/what-compiles.md").read_text(encoding="utf-8"), re.MULTILINE):
        prefixes, names = (re.findall(r"`(.*?)`", cell) for cell in row.split("|")[2:4])
        in_full = [re.sub(r"^\w+", lambda found: IN_FULL.get(found[0], found[0]), prefix) for prefix in prefixes]
        listed |= {f"{prefix}.{name}" for prefix in in_full for name in names}
    assert listed == set(STUBS)


def test_each_original_leads_to_its_stub_which_survives_pickling():
    for name, stub in STUBS.items():
        assert pickle.loads(pickle.dumps(stub)) is stub
        found = (
            catalogue.method_replacement(name[1:]) if name.startswith(".") else catalogue.replacement_for(stub.original)
        )
        assert found.version is stub.version, name


def test_other_objects_have_no_stub():
    assert [catalogue.replacement_for(item) for item in (np.fft.fft, stats.norm(1, 2).cdf, [1], np.ones(2))] == [
        None
    ] * 4


def test_other_code_compiles_as_it_did():
    compiled("np.r_[x, np.median(X, axis=0)]")(x=np.ones(2), X=np.eye(2))
    with pytest.raises(TypingError):
        numba.njit(lambda x: stats.norm.sf(x))(1.0)


def test_numba_takes_what_ours_does_not():
    assert compiled("np.sum(x)")(x=np.array([1j, 2])) == 2 + 1j


@pytest.mark.parametrize(("gives_way", "wanted"), [(True, 3.0), (False, -1.0)])
def test_a_supplied_function_gives_way_to_numba(monkeypatch, gives_way, wanted):
    name = "math.sqrt" if gives_way else "numpy.sqrt"
    monkeypatch.setitem(STUBS, name, None)  # so that it is removed afterwards
    stub = Stub(name, lambda x: -1.0, gives_way)
    assert numba.njit(lambda x: stub(x))(9.0) == wanted


@pytest.mark.parametrize(
    ("expression", "reason"),
    [
        ("np.quantile(x, 0.5, method='nearly')", "`method` must be written as one of 'linear'"),
        ("np.diff(x, axis=1)", "axis 1 is out of bounds"),
        ("np.einsum('ij,j', x, x)", "the subscripts do not fit the arrays"),
        ("stats.t.rvs(3)", "it needs `random_state=rng`"),
        ("stats.t.sf(x)", "missing a required argument: 'df'"),
    ],
)
def test_a_refusal_says_why(expression, reason):
    with pytest.raises(TypingError, match=re.escape(reason)):
        compiled(expression)(*[np.ones(3)] * compiled(expression).py_func.__code__.co_argcount)
