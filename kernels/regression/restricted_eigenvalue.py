"""Brackets on the restricted eigenvalue κ and the compatibility constant φ².

Over the cone ‖v off S‖₁ ≤ 3‖v on S‖₁, with q = ‖Xv‖²/n: κ = min q/‖v‖₂² and φ² = min s·q/‖v on S‖₁².
Any cone vector gives upper ends. Lower ends come from certificates, which hold whether or not the
searches that found them converged. The work is matrix products and eigenproblems, so it is in NumPy.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np
import scipy.linalg

from mcverify.kernels.compiler.jit import Array, kernel

ZERO = 1e-10  # a cone vector with q/‖v‖² below this shows that κ is 0
_SEARCH_FLOPS = 1.5e11
_MAX_ITERATIONS, _MIN_ITERATIONS = 3000, 150
_MAX_RELAXATION_SIZE = 2000
_MAX_EIGEN_SIZE = 5000
_SUPPORT_WEIGHT = 0.1
_ADMM_STEPS, _ADMM_PENALTY, _OVERSHOOT = 15, 0.1, 1.6


class Bracket(NamedTuple):
    kappa_lower: float
    kappa_upper: float
    compatibility_lower: float
    compatibility_upper: float
    note: str


@kernel
def _shrink(values: Array, radii: Array, slope: float) -> Array:
    """Soft-threshold each row, in place, by the least θ ≥ 0 that brings its ℓ1 norm to radius + slope·θ."""
    thresholds = np.zeros(len(values))
    for r in range(len(values)):
        row, theta, count = values[r], 0.0, -1
        while True:  # Newton's method on a convex, piecewise linear function: it ends on the exact root
            total, previous, count = 0.0, count, 0
            for value in row:
                total, count = total + max(abs(value) - theta, 0.0), count + (abs(value) > theta)
            excess = total - radii[r] - slope * theta
            if excess <= 0.0 or count == previous:
                break
            theta += excess / (count + slope)
        for j in range(row.size):
            row[j] = math.copysign(max(abs(row[j]) - theta, 0.0), row[j])
        thresholds[r] = theta
    return thresholds


class _Cone:
    """The design with the support's columns first, and the best upper ends so far."""

    def __init__(self, design: Array, support: Array) -> None:
        n, p = design.shape
        self.s, self.kappa, self.compatibility = support.size, math.inf, math.inf
        self.a = design[:, np.concatenate([support, np.setdiff1d(np.arange(p), support)])] / math.sqrt(n)
        self.least, self.row_space, self.curvature = 0.0, None, float(np.square(self.a).sum())
        if min(n, p) <= _MAX_EIGEN_SIZE:
            values, vectors = np.linalg.eigh(self.a.T @ self.a if p <= n else self.a @ self.a.T)
            self.curvature, kept = max(values[-1], ZERO), values > 1e-13 * values[-1]
            if p <= n:  # a square root of the Gram matrix serves as well as the n rows
                self.a, self.row_space = np.sqrt(values.clip(0))[:, None] * vectors.T, vectors.T[kept]
                self.least = max(0.0, values[0] - 1e-13 * values[-1])
                self.offer(vectors.T[:1])
            else:
                self.row_space = (vectors[:, kept] / np.sqrt(values[kept])).T @ self.a

    def offer(self, vectors: Array) -> Array:
        """Lower the upper ends by those of these rows that are in the cone. Returns each one's q/‖v‖²."""
        on, off = np.abs(vectors[:, : self.s]).sum(1), np.abs(vectors[:, self.s :]).sum(1)
        inside, q = (off <= 3 * on * (1 + 1e-12)) & (on > 1e-6), np.square(vectors @ self.a.T).sum(1)
        quotients = np.where(inside, q / np.maximum(np.square(vectors).sum(1), 1e-300), np.inf)
        if inside.any():
            self.kappa = min(self.kappa, float(quotients.min()))
            self.compatibility = min(self.compatibility, self.s * float((q[inside] / on[inside] ** 2).min()))
        return quotients

    def simple_vectors(self) -> Array:
        """Each support column against its nearest other, and the support's own weakest direction."""
        s, p = self.s, self.a.shape[1]
        products = self.a[:, :s].T @ self.a
        vectors = np.eye(s + 1, p)
        vectors[s, s:], vectors[s, :s] = 0.0, np.linalg.eigh(products[:, :s])[1][:, 0]
        np.fill_diagonal(products, 0.0)
        nearest = np.abs(products).argmax(1)
        vectors[np.arange(s), nearest] -= products[np.arange(s), nearest]
        return vectors

    def is_degenerate(self) -> bool:
        return self.kappa <= ZERO


def _compatibility(cone: _Cone, signs: Array, iterations: int) -> tuple[float, Array]:
    """Minimise ‖Av‖² with g'v = 1 on S and ‖v‖₁ ≤ 3 off it, for each row g of signs, by accelerated descent.

    For w = Av, any such vector with those signs has ‖Av‖·‖w‖ ≥ min g_i a_i'w − 3 max |a_j'w|.
    Returns the least of these certificates, as a value of φ², and the minimisers.
    """
    s, a = cone.s, cone.a
    vectors = np.zeros((len(signs), a.shape[1]))
    vectors[:, :s] = signs / s
    certified, open_rows = np.zeros(len(signs)), np.arange(len(signs))
    current, ahead, age = vectors.copy(), vectors.copy(), np.zeros((len(signs), 1))
    for iteration in range(1, iterations + 1):
        moved = ahead - (ahead @ a.T) @ a / cone.curvature
        moved[:, :s] += signs * (1 - (signs * moved[:, :s]).sum(1, keepdims=True)) / s
        _shrink(moved[:, s:], np.full(len(signs), 3.0), 0.0)
        step = moved - current
        age = np.where(((ahead - moved) * step).sum(1, keepdims=True) > 0, 0, age + 1)  # restart on overshoot
        current, ahead = moved, moved + age / (age + 3) * step
        if iteration % 25 and iteration < iterations:
            continue
        vectors[open_rows], w = current, current @ a.T
        products, q = w @ a, np.square(w).sum(1)
        margin = (signs * products[:, :s]).min(1) - 3 * np.abs(products[:, s:]).max(1, initial=0.0) - 1e-13
        certified[open_rows] = np.maximum(certified[open_rows], s * margin.clip(0) ** 2 / np.maximum(q, 1e-300))
        cone.offer(current)
        if cone.row_space is not None and len(cone.row_space) < a.shape[1]:
            cone.offer(current - current @ cone.row_space.T @ cone.row_space)
        is_open = certified[open_rows] < 0.995 * cone.compatibility  # the others cannot hold the bracket open
        if cone.is_degenerate() or not is_open.any():
            break
        signs, current, ahead = signs[is_open], current[is_open], ahead[is_open]
        open_rows, age = open_rows[is_open], age[is_open]
    return float(certified.min()), vectors


def _search(cone: _Cone, starts: Array, iterations: int) -> None:
    """Projected gradient on q/‖v‖², each start keeping its signs on S."""
    s, a = cone.s, cone.a
    signs = np.where(starts[:, :s] < 0, -1.0, 1.0)
    current = ahead = starts / np.linalg.norm(starts, axis=1, keepdims=True)
    for iteration in range(1, iterations + 1):
        w = ahead @ a.T
        quotient = np.square(w).sum(1, keepdims=True) / np.square(ahead).sum(1, keepdims=True)
        moved = ahead - (w @ a - quotient * ahead) / cone.curvature
        moved[:, :s] += 3 * signs * _shrink(moved[:, s:], 3 * (signs * moved[:, :s]).sum(1), 9.0 * s)[:, None]
        moved /= np.linalg.norm(moved, axis=1, keepdims=True)
        current, ahead = moved, moved + 0.9 * (moved - current)
        if iteration % 20 == 0:
            cone.offer(current)


def _relaxation(cone: _Cone, n: int, compatibility: float) -> float:
    """κ ≥ λ_min(G + E) / (1 + τ(3 + ω)² s/φ²) for symmetric E with |E_ij| ≤ τ·weight_i·weight_j.

    ADMM on the dual, a sparse eigenvector problem, finds a good E. Single precision is enough for that,
    since the result is clipped to the box and its eigenvalue confirmed by Cholesky in double.
    """
    p, tau = cone.a.shape[1], 0.5 / math.sqrt(n)
    weights = np.where(np.arange(p) < cone.s, _SUPPORT_WEIGHT, 1.0)
    gram, box, penalty = cone.a.T @ cone.a, tau * np.outer(weights, weights), np.float32(_ADMM_PENALTY * p)
    small_gram, small_box = gram.astype(np.float32), box.astype(np.float32)
    shift, sparse = (
        np.clip(np.eye(p, dtype=np.float32) - small_gram, -small_box, small_box),
        np.zeros_like(small_gram),
    )
    for _ in range(_ADMM_STEPS):
        values, vectors = scipy.linalg.eigh(sparse - (small_gram + shift) / penalty, driver="evd", check_finite=False)
        level = np.max((np.cumsum(values[::-1]) - 1) / np.arange(1, p + 1))
        part = vectors[:, values > level] * np.sqrt(values[values > level] - level).astype(np.float32)
        total = _OVERSHOOT * (part @ part.T) + (1 - _OVERSHOOT) * sparse + shift / penalty
        shift = np.clip(penalty * total, -small_box, small_box)
        sparse = total - shift / penalty
    shifted = gram + np.clip((shift + shift.T) / 2, -box, box)
    least = float(scipy.linalg.eigvalsh(shifted, subset_by_index=(0, 0))[0]) - 1e-12 * p
    np.linalg.cholesky(shifted - least * np.eye(p))
    return max(least, 0.0) / (1 + tau * (3 + _SUPPORT_WEIGHT) ** 2 * cone.s / compatibility)


def bracket(design: Array, support: Array) -> Bracket:
    (n, p), s, notes = design.shape, support.size, []
    cone = _Cone(design, support)
    simple = cone.simple_vectors()
    cone.offer(simple)
    affordable = _SEARCH_FLOPS / (4 * cone.a.size + 400 * p)  # products of one vector with A and A'
    is_complete = s < 30 and 2 ** (s - 1) * _MIN_ITERATIONS <= affordable
    if is_complete:
        signs = np.array([(1.0, *rest) for rest in itertools.product((1.0, -1.0), repeat=s - 1)])
    else:
        signs = np.vstack(
            [
                np.where(simple[s, :s] < 0, -1.0, 1.0),
                np.where(scipy.linalg.hadamard(8)[:, np.arange(s) % 8] < 0, -1.0, 1.0),
            ]
        )
        notes.append(f"the certificates were skipped: s = {s} has too many sign patterns at this size")
    iterations = int(np.clip(affordable / len(signs), 25, _MAX_ITERATIONS))
    certified, minimisers = _compatibility(cone, signs, iterations)
    if not cone.is_degenerate():
        starts = np.vstack([minimisers, simple])
        _search(cone, starts[np.argsort(cone.offer(starts))[:16]], int(np.clip(affordable / 32, 20, 600)))
    if cone.is_degenerate():
        return Bracket(0.0, 0.0, 0.0, 0.0, "a vector in the cone has Xv = 0")
    compatibility = max(certified * is_complete, cone.least)
    kappa = max(compatibility / (10 * s), cone.least)
    if compatibility > 0 and kappa < 0.5 * cone.kappa:
        if p <= _MAX_RELAXATION_SIZE:
            kappa = max(kappa, _relaxation(cone, n, compatibility))
        else:
            notes.append(f"the semidefinite step was skipped: p is above {_MAX_RELAXATION_SIZE}")
    upper = cone.kappa, cone.compatibility
    return Bracket(min(kappa, upper[0]), upper[0], min(compatibility, upper[1]), upper[1], "; ".join(notes))
