"""The rows on the curve of a small programme, by Barrodale and Roberts's (1973) descent.

A tableau has a line for each row of the basis, which holds the change in the curve when that row's
fit rises by 1 and the others' stay. Then come the residuals and the weights.

Two perturbations remove all ties (Charnes, 1952). y is jittered, so that no step has length zero.
A last row of slight weight lies far below, so that of several optima the lowest there is chosen.
"""

from __future__ import annotations

import math

import numpy as np

from fastnp._loops.compiler.build import lean
from fastnp._loops.groups.tables import extremes, shift_and_scale, subtract, weighted_select
from fastnp._loops.programs.sweep import row_noise
from fastnp._types import Floats, Ints

# In units where y varies by about 1 and weights average 1: far above rounding, far below the data.
_JITTER, TILT = 1e-11, 1e-6
_FEASIBLE = 1e-11  # a multiplier may lie this far outside its bounds
_MOST_STEPS_EACH = 50  # for each coefficient; about four are usual


@lean()
def begin(table: Floats, count: int, tableau: Floats, basis: Ints) -> None:
    """Start from coefficients of zero, with no row in the basis."""
    size = len(basis)
    for j in range(size + 2):
        for i in range(count):
            tableau[j, i] = table[j, i]
    for j in range(size):
        low, high = extremes(table, j, count)
        # No whole numbers combine these shares to zero, so no edge of a grid's polytope is level.
        tableau[j, count], basis[j] = low + (high - low) * 2 / (j + math.pi), -1
    for i in range(count):
        tableau[size, i] += _JITTER * row_noise(float(i))


@lean()
def descend(tableau: Floats, count: int, level: float, basis: Ints, scratch: Floats) -> bool:
    """Exchange rows of the basis until it is optimal. The last line of `scratch` gets multipliers.

    They balance the last row too, which has the multiplier -`TILT`.
    """
    size, scores = len(basis), len(scratch) - 1
    for _ in range(_MOST_STEPS_EACH * size):
        for i in range(count):
            scratch[scores, i] = tableau[size + 1, i] * (level - (tableau[size, i] < 0))
        scratch[scores, count] = -TILT
        leaving, steepest, pull = -1, 0.0, 0.0
        for j in range(size):
            force, squares = _force(tableau, j, scratch, count + 1)
            if basis[j] < 0:
                leaving, pull = j, force
                break
            scratch[0, j] = force
            excess = max(-force, force - tableau[size + 1, basis[j]])
            if excess > _FEASIBLE and excess * excess > steepest * squares:
                leaving, steepest, pull = j, excess * excess / squares, force
        if leaving < 0:
            for j in range(size):
                scratch[scores, basis[j]] -= scratch[0, j]
            return True
        entering = _line_search(tableau, count, leaving, pull, scratch)
        if entering < 0:
            return False
        _pivot(tableau, count, leaving, entering)
        basis[leaving] = entering
    return False


@lean(reorder=True)
def _force(tableau: Floats, line: int, scratch: Floats, count: int) -> tuple[float, float]:
    """How fast the loss falls along a line, and the line's squared length."""
    force, squares, scores = 0.0, 0.0, len(scratch) - 1
    for i in range(count):
        force += tableau[line, i] * scratch[scores, i]
        squares += tableau[line, i] * tableau[line, i]
    return force, squares


@lean()
def _line_search(tableau: Floats, count: int, line: int, force: float, scratch: Floats) -> int:
    """The row at which the loss stops falling: a weighted quantile of those that it meets."""
    residuals, side = len(tableau) - 2, math.copysign(1.0, force)
    for i in range(count):
        change, residual = side * tableau[line, i], tableau[residuals, i]
        meets = (change != 0) & ((change < 0) == (residual < 0))
        scratch[2, i] = residual / change if meets else -1.0
    met = np.uint64(0)
    for i in range(count):
        step = scratch[2, i]
        scratch[0, met], scratch[1, met] = step, abs(tableau[line, i]) * tableau[residuals + 1, i]
        met += np.uint64(step >= 0)
    step = weighted_select(scratch, np.int64(met), abs(force))  # type: ignore[arg-type]
    for i in range(count):
        if scratch[2, i] == step:
            return i
    return -1


@lean()
def _pivot(tableau: Floats, count: int, line: int, row: int) -> None:
    shift_and_scale(tableau, line, 0.0, 1 / tableau[line, row], count + 1)
    tableau[line, row] = 1.0
    for other in range(len(tableau) - 1):
        if other != line:
            subtract(tableau, other, tableau[other, row], line, count + 1)
