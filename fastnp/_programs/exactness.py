"""What holds to rounding at an optimum, made to hold in floating point."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import scipy

from fastnp._programs.interior import interior_point
from fastnp._programs.rows import Subproblem, constraints, stack
from fastnp._types import Bools, Floats, Matrix

# A working residual under this is zero.
_ZERO = 1e-12
# The most that a nudge may add to a coefficient, relative to its unit.
_LONGEST_NUDGE = 1e-9
# Its direction costs this much for each row that fails to rise, and 1/2 for each coefficient this
# large. It needs no great accuracy.
_RISE_PRICE, _LONG_DIRECTION, _ROUGH = 1e6, 1e3, 1e-3


def zeros_at(
    blocks: Sequence[tuple[Matrix, scipy.sparse.csr_array, Floats]], working: Floats, columns: int
) -> Bools:
    """The coefficients that a row of their own holds at zero, as a lasso's rows do.

    Each block has the user's rows, and the working rows and responses that stand for them.
    """
    zeros = np.zeros((len(working), columns), dtype=bool)
    for users, matrix, response in blocks:
        users = scipy.sparse.csr_array(users)
        single = np.flatnonzero((np.diff(users.indptr) == 1) & (np.diff(matrix.indptr) > 0))
        if single.size:
            slack = np.abs((matrix @ working.T).T - response) - _ZERO * abs(matrix).sum(axis=1)
            zeros[:, users.indices[users.indptr[single]]] |= slack[:, single] <= 0
    return zeros


def nudged(
    coef: Floats, units: Floats, shape: Matrix | None, ordering: Matrix | None, level: Floats | None
) -> Floats:
    """`coef`, moved by a few roundings so that no row of `shape` or `ordering` is negative at all.

    `units` holds the size of a change that matters in each coefficient.
    """

    def shortfall(coef: Floats) -> float:
        margins = [] if shape is None else [shape @ coef.T, shape @ coef[0]]
        margins += [] if ordering is None else [ordering @ np.diff(coef, axis=0).T]
        return -min(float(margin.min(initial=0)) for margin in margins)

    if (shape is None and ordering is None) or shortfall(coef) == 0:
        return coef
    direction = np.zeros_like(coef)
    if shape is not None:
        direction += _inward(shape, units)
    if ordering is not None:
        upward = _inward(ordering, units) if level is None else level * units[level != 0].min()
        direction += np.outer(np.arange(len(coef)), upward)
    longest = np.abs(direction / units).max()
    for length in _LONGEST_NUDGE / max(longest, 1) * 0.25 ** np.arange(16)[::-1]:
        if shortfall(moved := coef + length * direction) == 0:
            return moved
    return coef  # the rows leave no room, as "increasing" and "decreasing" together do


def _inward(matrix: Matrix, units: Floats) -> Floats:
    """A short direction in which every row rises by about 1, if there is one."""
    rows = constraints(scipy.sparse.csr_array(matrix) * units)[0]
    rising = rows._replace(response=np.ones(rows.size), upper=np.full(rows.size, _RISE_PRICE))
    short = constraints(scipy.sparse.eye_array(units.size))[0].squared(0.5 / _LONG_DIRECTION**2)
    linear, origin = np.zeros((1, units.size)), np.full((1, units.size), _LONG_DIRECTION)
    problem = Subproblem(
        stack([rising, short]), linear, origin, np.ones(1, dtype=bool), joint=False
    )
    return interior_point(problem, _ROUGH, cold=True)[0].step[0] * units
