"""Factors the covariance of `rng.multivariate_normal` once for a cell, where every replicate has the same one."""

import ast
from collections.abc import Callable
from typing import Any

import numpy as np

from mcverify.kernels.random.generator.multivariate import FACTORED
from mcverify.kernels.random.rng import Rng

_NAMES = ("mean", "cov", "size")


def with_factor(node: ast.Call, value_of: Callable[[ast.expr], Any], holding: Callable[..., ast.expr]) -> ast.Call:
    """A call that draws the same values from the factor, or else the call as it is."""
    given = dict(zip(_NAMES, node.args, strict=False)) | {keyword.arg: keyword.value for keyword in node.keywords}
    is_plain = len(given) == len(node.args) + len(node.keywords) and not any(
        isinstance(a, ast.Starred) for a in node.args
    )
    if not is_plain or not given.keys() >= {"mean", "cov"}:
        return node
    options = {str(name): value_of(item) for name, item in given.items() if name not in _NAMES}
    if options.get("method") == FACTORED or not all(isinstance(option, str | float) for option in options.values()):
        return node
    try:
        cov, rng = np.asarray(value_of(given["cov"]), float), Rng()
        rng.multivariate_normal(np.zeros(len(cov)), cov, **options)
    except (TypeError, ValueError):  # it varies, or each replicate is to raise this error
        return node
    given["cov"] = holding(rng.last_factor, node)
    keywords = [ast.keyword(name, item) for name, item in given.items() if name in _NAMES]
    call = ast.Call(node.func, [], [*keywords, ast.keyword("method", ast.Constant(FACTORED))])
    return ast.fix_missing_locations(ast.copy_location(call, node))
