"""Compiles an expression through the library's stubs, to compare it with the same expression in Python.

The names in an expression say what they hold: see `examples`.
"""

import ast
import contextlib
import functools
import warnings

import numba
import numpy as np
import scipy.linalg
import scipy.signal
from scipy import special, stats
from scipy.spatial import distance

from mcverify.kernels.library import catalogue

MODULES = {
    "np": np,
    "special": special,
    "stats": stats,
    "linalg": scipy.linalg,
    "signal": scipy.signal,
    "distance": distance,
}
ERRORS = (ValueError, IndexError, ZeroDivisionError, np.linalg.LinAlgError)
LENGTHS = [0, 1, 2, 3, 5, 8, 9, 17, 33, 70]


def examples(seed):
    """Inputs of random lengths, which in turn are plain, tied, or hold NaN and infinities."""
    rng = np.random.default_rng(seed)
    n, d = (int(rng.choice(lengths)) for lengths in (LENGTHS, LENGTHS[:-2]))

    def reals(*shape):
        values = rng.normal(size=shape)
        if seed % 4 in (1, 3):
            values = np.round(2 * values)
        if seed % 4 == 3 and values.size:
            values.flat[rng.integers(values.size, size=2)] = rng.choice([np.nan, np.inf, -np.inf], size=2)
        return values

    tall = rng.normal(size=(n + d + 2, d))
    return {
        "n": n, "d": d, "k": int(rng.integers(-3, 6)), "s": float(rng.normal()), "q": float(rng.choice([0, 0.1, 0.25, 0.5, rng.random(), 1])),
        "x": reals(n), "y": reals(n), "w": reals(d), "u": rng.random(n), "i": rng.integers(-3, 6, size=n), "j": rng.integers(0, 4, size=d), "b": rng.random(n) < 0.5,
        "X": reals(n, d), "Y": reals(n, d), "A": reals(d, d), "I": rng.integers(-3, 6, size=(n, d)), "B": rng.random((n, d)) < 0.5, "T": reals(3, n, d),
        "D": tall, "z": rng.normal(size=len(tall)), "S": tall.T @ tall, "G": rng.normal(size=(d, d)), "g": rng.normal(size=d),
    }  # fmt: skip


class _Routing(ast.NodeTransformer):
    def __init__(self):
        self.scope, self.stubs = dict(MODULES), set()

    def _call(self, stub, arguments, keywords=()):
        self.stubs.add(stub.name)
        name = f"stub{len(self.scope)}"
        self.scope[name] = stub
        return ast.Call(ast.Name(name), arguments, list(keywords))

    def _stub_for(self, node):
        if any(isinstance(part, ast.Call) for part in ast.walk(node)):
            return None
        try:
            return catalogue.replacement_for(eval(ast.unparse(node), dict(MODULES)))
        except NameError:
            return None

    def visit_Call(self, node):
        stub = self._stub_for(node.func)
        self.generic_visit(node)
        if stub:
            return self._call(stub, node.args, node.keywords)
        if isinstance(node.func, ast.Attribute) and ast.unparse(node.func.value) not in MODULES:
            stub = catalogue.method_replacement(node.func.attr)
        return self._call(stub, [node.func.value, *node.args], node.keywords) if stub else node

    def visit_Attribute(self, node):
        stub = self._stub_for(node)
        return self._call(stub, []).func if stub else self.generic_visit(node)

    def visit_BinOp(self, node):
        self.generic_visit(node)
        is_product = isinstance(node.op, ast.MatMult)
        return self._call(catalogue.operator_replacement("@"), [node.left, node.right]) if is_product else node

    def visit_Subscript(self, node):
        stub = self._stub_for(node.value)
        self.generic_visit(node)
        return self._call(stub, [node.slice]) if stub else node


def routed(expression):
    routing = _Routing()
    return ast.unparse(routing.visit(ast.parse(expression))), routing


@functools.cache
def compiled(expression):
    """A function of the expression's names, which it takes as keywords."""
    text, routing = routed(expression)
    return numba.njit(
        eval(f"lambda {', '.join(names_in(expression))}: {text}", routing.scope),
        error_model="numpy",
        no_cfunc_wrapper=True,
    )


def names_in(expression):
    return sorted(
        {node.id for node in ast.walk(ast.parse(expression)) if isinstance(node, ast.Name) and len(node.id) == 1}
    )


def assert_same(found, wanted, tolerance):
    if isinstance(wanted, tuple | list):
        for position, parts in enumerate(zip(found, wanted, strict=True)):
            try:
                assert_same(*parts, tolerance)
            except AssertionError as error:
                error.add_note(f"in item {position}")
                raise
        return
    found, wanted = np.asarray(found), np.asarray(wanted)
    assert (found.shape, found.dtype.kind) == (wanted.shape, wanted.dtype.kind)
    np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=tolerance)


def compare(expression, inputs, tolerance=1e-12):
    """Whether Python gave a value. If it raised an exception, compiled code must raise one too."""

    def copies():
        return {name: np.copy(inputs[name]) if np.ndim(inputs[name]) else inputs[name] for name in names_in(expression)}

    try:
        with warnings.catch_warnings(action="ignore"):
            wanted = eval(expression, MODULES | copies())
    except ERRORS:
        try:
            compiled(expression)(**copies())
        except ERRORS:
            return False
        raise AssertionError("only Python raised an exception") from None
    assert_same(compiled(expression)(**copies()), wanted, tolerance)
    return True


EXAMPLES = [examples(seed) for seed in range(40)]


def check(expression, tolerance=1e-12, where="True"):
    """On inputs for which `where` is false, compiled code may also raise, which leaves a replicate to Python."""
    given = 0
    for seed, inputs in enumerate(EXAMPLES):
        may_raise = () if eval(where, MODULES | inputs) else ERRORS
        try:
            with contextlib.suppress(*may_raise):
                given += compare(expression, inputs, tolerance)
        except Exception as error:
            error.add_note(f"seed {seed}, n = {inputs['n']}, d = {inputs['d']}, k = {inputs['k']}")
            raise
    assert given >= 3
