"""Quantile fits and their posterior, the slow and obvious way."""

import numpy as np
from scipy import optimize, sparse


def check_loss(residuals, level):
    return residuals * (level - (residuals < 0))


def least_objective(
    design, y, levels, *, weights=1.0, level_weights=1.0, absolute=None, positive=None, order=None
):
    """The least Σ_j level_weights[j] (Σ weights ρ_j + |absolute c_j|₁), from the primal programme.

    Each curve has `positive @ c_j >= 0`, and neighbours have `order @ (c_(j+1) - c_j) >= 0`.
    """
    levels = np.atleast_1d(levels)
    q, (n, p) = levels.size, design.shape
    absolute = np.empty((0, p)) if absolute is None else absolute
    rows = sparse.kron(sparse.eye_array(q), np.vstack([design, absolute]))
    free, each = np.ones(len(absolute)), np.broadcast_to(level_weights, q)
    above, below = (
        np.concatenate([each[j] * np.append(np.full(n, side[j]) * weights, free) for j in range(q)])
        for side in (levels, 1 - levels)
    )
    limits = [sparse.csr_array((1, q * p))]
    if positive is not None:
        limits.append(sparse.kron(sparse.eye_array(q), positive))
    if order is not None:
        limits.append(sparse.kron(sparse.csr_array(np.diff(np.eye(q), axis=0)), order))
    limits, slack = sparse.vstack(limits), sparse.eye_array(above.size)
    return optimize.linprog(
        np.concatenate([np.zeros(q * p), above, below]),
        A_ub=sparse.hstack([-limits, sparse.csr_array((limits.shape[0], 2 * above.size))]),
        b_ub=np.zeros(limits.shape[0]),
        A_eq=sparse.hstack([rows, slack, -slack]),
        b_eq=np.tile(np.append(y, 0 * free), q),
        bounds=[(None, None)] * (q * p) + [(0, None)] * (2 * above.size),
    ).fun


def posterior_by_quadrature(design, y, level, points, *, scale=None, weights=1.0, prior=None):
    """The posterior mass at each of `points` (m, p), which form an even grid.

    `prior` is a pair: the penalty at each point, and the power of 1/scale that normalises it.
    An unknown scale is integrated out exactly.
    """
    penalty, power = prior or (0.0, 0.0)
    energy = (check_loss(y - points @ design.T, level) * weights).sum(axis=1) + penalty
    size = np.broadcast_to(weights, y.shape).sum()
    log_mass = -energy / scale if scale else -(size + power) * np.log(energy)
    mass = np.exp(log_mass - log_mass.max())
    return mass / mass.sum()


def gibbs_in_numpy(design, y, level, start, n_chains, n_draws, warm_up, rng):
    """Kozumi and Kobayashi's sampler under a flat prior, vectorised over rows."""
    pull = (level - 0.5) * design.sum(axis=0)
    columns = np.ascontiguousarray(design.T)
    draws = np.empty((n_chains, warm_up + n_draws, len(start)))
    for chain in draws:
        coef = start
        for draw in chain:
            residuals = y - coef @ columns
            sizes = np.abs(residuals)
            scale = (sizes.sum() / 2 + (level - 0.5) * residuals.sum()) / rng.gamma(y.size)
            rate = 0.5 / scale
            weighted = columns * rng.wald(rate / np.maximum(sizes, 1e-8 * scale), rate**2)
            lower = np.linalg.cholesky(weighted @ design)
            half = np.linalg.solve(lower, weighted @ y + pull / scale)
            draw[:] = coef = np.linalg.solve(lower.T, half + rng.standard_normal(len(start)))
    return draws[:, warm_up:]
