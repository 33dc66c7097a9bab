"""Least squares under absolute penalties, bounds or shapes, from the normal equations."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import scipy

from fastnp._core.errors import ConvergenceError
from fastnp._programs.aliasing import sparse_factor
from fastnp._programs.exactness import nudged, zeros_at
from fastnp._programs.penalties import in_working_units, minimise_penalised
from fastnp._programs.program import Term
from fastnp._programs.quadratic import solve_quadratic
from fastnp._programs.rows import NO_ROWS, Optimum, Rows, Subproblem, constraints, stack
from fastnp._types import Floats, Matrix

# Added to a unit diagonal: just enough to outweigh the rounding in a singular Gram matrix.
_RIDGE = 1e-14
# A column with less of the data than this share of its neighbours is scaled as they are.
_NEARLY_EMPTY = 1e-4


@np.errstate(all="ignore")  # what overflows cannot be certified, and is refused then
def solve_least_squares(
    gram: Matrix, moment: Floats, penalties: Sequence[Term], shape: Matrix | None = None
) -> tuple[Floats, Floats]:
    """Minimise c'Gc - 2 moment'c + penalties, subject to `shape @ c >= 0`, to a certified gap.

    Returns c, and each penalty's strength: as given or, for a bound, that with the same optimum.
    Strengths that are arrays pose one problem for each entry, and these are solved side by side.
    """
    gram = scipy.sparse.csr_array(gram)
    users = [scipy.sparse.csr_array(term.rows) for term in penalties]
    users += [] if shape is None else [scipy.sparse.csr_array(shape)]
    factor = _column_factors(gram, users)
    unit = float(np.abs(moment * factor).max()) or 1.0
    working = [(rows, (rows * factor).tocsr(), np.zeros(rows.shape[0])) for rows in users]
    stacked = np.broadcast_shapes(*(np.shape(term.strength) for term in penalties))
    curves = np.arange(math.prod(stacked))
    terms = [
        in_working_units(term, block[1:], np.full(curves.size, term.strength), unit, unit)
        for term, block in zip(penalties, working, strict=False)
    ]
    squares = _root(gram * factor * factor[:, None])

    def solver(others: Rows, start: Floats) -> Optimum:
        linear = np.zeros_like(start)
        linear[:, : factor.size] = 2 * moment * factor / unit
        rows = stack([others, squares.repeated(curves, start.shape[1])]).around(start)
        proof = solve_quadratic(Subproblem(rows, linear, start, curves >= 0, joint=False))
        if not proof.holds.all():
            raise ConvergenceError(
                "the optimum could not be certified; use fewer basis functions or rescale x"
            )
        multipliers = proof.point.multipliers[: others.size]
        return Optimum(
            start + proof.point.step, multipliers, np.empty(0), 1.0, float(proof.gap.max())
        )

    shaped = NO_ROWS if shape is None else constraints(working[-1][1])[0]
    start = np.zeros((curves.size, factor.size))
    optimum, strengths = minimise_penalised(solver, terms, shaped, np.ones(curves.size), start)
    soft = [term.squared for term in penalties] + [False]
    sharp = [block for block, squared in zip(working, soft, strict=False) if not squared]
    coef = np.where(zeros_at(sharp, optimum.coef, factor.size), 0.0, optimum.coef * factor * unit)
    coef = nudged(coef, factor * unit, shape, None, None)
    strengths = strengths.T / [term.exchange_rate for term in terms]
    return coef.reshape(*stacked, -1), strengths.reshape(*stacked, len(terms))


def _column_factors(gram: scipy.sparse.csr_array, users: list[scipy.sparse.csr_array]) -> Floats:
    """Scales that give the Gram matrix a unit diagonal, but for columns with almost no data."""
    sizes = np.sqrt(gram.diagonal())
    for rows in users:
        # Rows that sum to zero are differences, so the columns that they join have one unit.
        joined = rows[np.diff(rows.indptr) > 1].indices
        if joined.size and np.abs(rows.sum(axis=1)).max() < 1e-9 * abs(rows).max():
            sizes[joined] = np.maximum(sizes[joined], _NEARLY_EMPTY**0.5 * sizes[joined].max())
    return 1 / np.where(sizes > 0, sizes, sizes.max() or 1.0)


def _root(gram: scipy.sparse.csr_array) -> Rows:
    """Rows whose cost is c'Gc."""
    factors = sparse_factor(gram, _RIDGE * np.sqrt(gram.shape[0]))
    upper = scipy.sparse.csr_array(factors.U)
    rows, sizes = constraints(upper[:, factors.perm_c])
    return rows.squared(sizes**2 / np.abs(upper.diagonal()))
