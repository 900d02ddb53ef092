"""Runs the lasso solver on a CPU, giving it the Gram rows and the room that it asks for."""

import numpy as np

from mcverify.kernels.compiler.jit import Array, kernel, subkernel
from mcverify.kernels.numerics.linear import copy
from mcverify.kernels.numerics.scratch import aligned_rows
from mcverify.kernels.regression.gram import ABSENT, Gram, new_gram, row_of
from mcverify.kernels.regression.lasso import coordinate_descent as solver
from mcverify.kernels.regression.lasso.coordinate_descent import Problem, Workspace

# The Gram matrix and the workspace, which may have moved; the KKT residual; and whether it converged.
Solved = tuple[Gram, Workspace, float, bool]


@kernel
def new_workspace(p: int, capacity: int) -> Workspace:
    capacity = min(p, capacity)
    return Workspace(
        gradient=aligned_rows(1, p)[0, :p],
        counters=np.zeros(4, np.int64),
        indices=np.empty((3, capacity), np.int64),
        vectors=aligned_rows(4, capacity),
        gram=aligned_rows(capacity, capacity),
        factor=aligned_rows(capacity, capacity),
    )


@subkernel
def _enlarged(old: Workspace) -> Workspace:
    new = new_workspace(old.gradient.size, 2 * old.indices.shape[1])
    copy(old.gradient, new.gradient)
    solver.copy_working_set(old, new)
    return new


@subkernel
def _with_rows(gram: Gram, members: Array) -> Gram:
    while True:
        for j in members:
            row_of(gram, j)
        missing = 0
        for j in members:
            missing += gram.slots[j] == ABSENT
        if not missing:
            return gram
        gram = new_gram(gram.design, 4 * len(gram.rows))


@kernel
def supply(gram: Gram, space: Workspace, status: int) -> tuple[Gram, Workspace]:
    """The room or the rows for want of which the solver stopped."""
    if status == solver.NEEDS_ROOM:
        return gram, _enlarged(space)
    return _with_rows(gram, space.indices[solver.MEMBERS, : space.counters[solver.WANTED_SIZE]]), space


@kernel
def solve(gram: Gram, correlations: Array, lam: float, is_exact: bool, space: Workspace) -> Solved:
    solver.start(correlations, space, is_exact)
    while True:
        problem = Problem(gram.rows, gram.slots, gram.largest_norm, len(gram.design), correlations, lam)
        status, residual, converged = solver.advance(problem, space, False, False)
        if status == solver.FINISHED:
            return gram, space, residual, converged
        gram, space = supply(gram, space, status)


@subkernel
def scatter(space: Workspace, scale: float, out: Array) -> None:
    """The solution as a vector of length p."""
    out[:] = 0.0
    for k in range(space.counters[solver.SIZE]):
        out[space.indices[solver.MEMBERS, k]] = scale * space.vectors[solver.COEFFICIENTS, k]
