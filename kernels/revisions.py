"""A revision number for each part of our code that decides a run's numbers.

A run stores the numbers of the parts that it uses, and is extended only while they stay the same. So raise a part's
number whenever any of its values changes, however rarely; to move it, rename it or speed it up, raise nothing.
Then run `python tests/known_answers.py`, which renews the answers that the tests hold each revision to.
"""

from collections.abc import Iterable

REVISIONS = {
    "streams": 1,  # Philox's counters and keys
    "generator": 1,  # the seeding of NumPy's generator, for code that takes `rng.bit_generator`
    "samplers": 3,  # the methods of mc.Rng
    "batches": 2,  # the sizes of batches, and how one reads the streams
    "numpy": 2,  # our compiled versions of NumPy's and SciPy's functions
    "draws": 1,  # mcverify.kernels.draws
    "lasso_solvers": 3,
    "rare": 3,  # rare mode's laws, pilots and runs
    # The built-in experiments.
    "selection": 3,
    "erm_finite": 2,
    "erm_class": 1,
    "erm_fitted": 1,
    "lasso": 3,
    "lasso_inference": 3,
    "wald": 2,
    "generalization": 3,
    "penalized": 3,
    "classics": 2,  # and the others that are written as functions
}

FUNCTIONS = ("streams", "generator", "samplers", "numpy")  # the parts that any function of a user's may use

RARE = ("rare", "streams", "samplers")

_BUILT_IN = ("streams", "draws")
_PARTS_BY_PACKAGE = {
    "kernels.random.draws": _BUILT_IN,
    "kernels.regression.lasso": ("lasso_solvers",),
    "experiments.selection": ("selection", *_BUILT_IN),
    "experiments.erm.finite_class": ("erm_finite", *_BUILT_IN),
    "experiments.erm.infinite_class": ("erm_class", *_BUILT_IN),
    "experiments.erm.fitted_rules": ("erm_fitted", *_BUILT_IN),
    "experiments.lasso.error_bounds": ("lasso", "lasso_solvers", *_BUILT_IN),
    "experiments.lasso.inference": ("lasso_inference", "lasso_solvers", *_BUILT_IN),
    "experiments.regression.wald": ("wald", *_BUILT_IN),
    "experiments.regression.generalization": ("generalization", *_BUILT_IN),
    "experiments.classics": ("classics",),
    "experiments.erm.covering": ("classics",),
    "experiments.regression.ridge": ("classics",),
    "experiments.regression.heavy_folds": ("classics",),
    "experiments.regression.penalized": ("penalized", "lasso_solvers", *_BUILT_IN),
}


def parts_behind(module: str) -> set[str]:
    """The parts that decide the values of what one of our modules defines."""
    name = module.removeprefix("mcverify.") + "."
    return {part for package, parts in _PARTS_BY_PACKAGE.items() if name.startswith(package + ".") for part in parts}


def revisions_of(parts: Iterable[str]) -> dict[str, int]:
    return {part: REVISIONS[part] for part in sorted(parts)}
