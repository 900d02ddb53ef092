"""Numba kernels: arrays in, arrays out."""

import importlib
from typing import TYPE_CHECKING, Any

__all__ = ["draws", "lasso_path", "solve_lasso"]

if TYPE_CHECKING:
    from mcverify.kernels.random import draws
    from mcverify.kernels.regression.lasso.public import lasso_path, solve_lasso
else:

    def __getattr__(name: str) -> Any:  # on first use, so that other experiments do not load the solvers
        if name == "draws":
            return importlib.import_module("mcverify.kernels.random.draws")
        if name in __all__:
            return getattr(importlib.import_module("mcverify.kernels.regression.lasso.public"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
