"""Solve a quantile programme."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np
import scipy

from fastnp._core.errors import ConvergenceError
from fastnp._programs import highs
from fastnp._programs.program import QuantileProgram, Solution
from fastnp._types import Floats


def solve(program: QuantileProgram, start: Floats | None = None) -> Solution:
    """The certified optimum. `start` holds the coefficients `(q, p)` of a nearby one."""
    sparse = scipy.sparse
    design, y, taus = sparse.csr_array(program.design), program.y, program.quantiles
    if program.intercept:
        design = sparse.hstack([np.ones((y.size, 1)), design], format="csr")
    (n, p), q = design.shape, taus.size
    weights = np.ones(n) if program.weights is None else program.weights
    shares = np.ones(q) if program.quantile_weights is None else program.quantile_weights
    if any(term.squared or term.bound is not None for term in program.penalties):
        raise ConvergenceError("only L1 penalties with a strength can be solved")
    strengths = np.array([np.broadcast_to(t.strength, q) for t in program.penalties]).reshape(-1, q)
    each = sparse.eye_array(q)
    blocks = [
        (
            sparse.kron(each, design),
            np.kron(shares * (taus - 1), weights),
            np.kron(shares * taus, weights),
        )
    ]
    for term, strength in zip(program.penalties, strengths, strict=True):
        size = np.repeat(shares * strength, term.rows.shape[0])
        blocks.append((sparse.kron(each, term.rows), -size, size))
    if program.shape is not None:
        rows = sparse.kron(each, program.shape)
        blocks.append((rows, np.zeros(rows.shape[0]), np.full(rows.shape[0], np.inf)))
    ordering = program.ordering
    points = design if isinstance(ordering, str) else None if callable(ordering) else ordering
    scale = np.abs(y).max() or 1.0
    while True:
        if points is not None and q > 1:
            rows = sparse.kron(np.diff(np.eye(q), axis=0), points)
            blocks.append((rows, np.zeros(rows.shape[0]), np.full(rows.shape[0], np.inf)))
        rows = sparse.vstack([block[0] for block in blocks], format="csr")
        gain = np.zeros(rows.shape[0])
        gain[: n * q] = np.tile(y / scale, q)
        lower, upper = (np.concatenate([block[side] for block in blocks]) for side in (1, 2))
        vertex = highs.solve(
            highs.LinearProgram(
                gain, lower, upper, rows.indptr, rows.indices, rows.data, np.zeros(p * q)
            )
        )
        assert vertex is not None
        coef = vertex.coef.reshape(q, p) * scale
        if not callable(ordering) or (points := ordering(coef)).shape[0] == 0:
            break
    residuals = y - (design @ coef.T).T
    loss = (residuals * (taus[:, None] - (residuals < 0))) @ weights
    return Solution(coef, loss, 0.0, np.zeros(p, dtype=bool), strengths)


def solve_reweighted(
    program: QuantileProgram, solution: Solution, weights: Iterable[Floats]
) -> Iterator[Floats]:
    """The certified coefficients `(q, p)` with each of `weights` in place of the programme's."""
    for replacement in weights:
        yield solve(program._replace(weights=replacement), solution.coef).coef
