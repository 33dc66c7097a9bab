"""What a solver of least squares returns, and the check that it is the minimum."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fastnp._regression.covariance import Covariance
from fastnp._regression.losses.squared import SquaredLoss
from fastnp._regression.sufficient import sum_of_squares
from fastnp._types import Floats

# Below this share of the squares that it is a difference of, a sum of squares has lost digits.
_CANCELLED = 1e-4
# The normal equations hold to this backward error, and the objective to this share of y'Wy.
_BACKWARD_ERROR, _OBJECTIVE_ERROR = 1e-9, 1e-6
# A coefficient whose penalty has this many times the data's curvature is held as by a constraint.
_RIGID = 1e16


@dataclass(eq=False)
class Solution:
    """The minimum of the sum of squares plus penalties, in working units."""

    coef: Floats
    covariance: Covariance  # FF' = (Φ'WΦ + Σ λP)⁻¹
    df: float  # the trace of the hat matrix
    squares: float  # the weighted sum of squared residuals
    penalty: float  # Σ λ c'Pc
    nullity: int  # the number of directions that no penalty holds
    prior: Callable[[], Floats] | None = None  # makes rows whose cross-products are F'(Σ λP)F
    aliased: Sequence[Floats] = ()  # directions left out, as earlier ones make them redundant
    strengths: Sequence[float] = ()  # one for each penalty of the model


@np.errstate(all="ignore")  # a huge strength overflows, and is rigid
def certify(loss: SquaredLoss, solution: Solution, *, smooth: bool) -> bool:
    """Whether `solution` is no worse than a constant and, if `smooth`, solves the normal equations.

    The solvers under shapes and absolute penalties prove their own conditions. A sum of squares
    that lost digits to cancellation is first replaced by that of the data's own residuals.
    """
    reduced, coef = loss.reduced, solution.coef
    curvature = reduced.design.column_squares()
    if not solution.squares > _CANCELLED * (reduced.total + curvature.dot(coef * coef)):
        solution.squares = sum_of_squares(loss.residuals(coef), loss.weights)
    least = reduced.total
    if loss.constant is not None:
        least -= loss.constant.dot(reduced.score(np.zeros(coef.size))) ** 2 / loss.size
    objective = solution.squares + (solution.penalty if smooth else 0.0)
    if not objective <= least + _OBJECTIVE_ERROR * reduced.total:
        return False
    return not smooth or _is_stationary(loss, solution, curvature)


def _is_stationary(loss: SquaredLoss, solution: Solution, data_curvature: Floats) -> bool:
    """Whether Φ'W(y - Φc) = Σ λPc, once each column is allowed an error in its last digits."""
    coef = solution.coef
    gradient, curvature = loss.reduced.score(coef), data_curvature.copy()
    for block, strength in zip(loss.penalties, solution.strengths, strict=True):
        if strength:
            rows, capped = block.rows, min(strength, 1e200)
            gradient[block.place] -= capped * rows.transposed_times(rows.times(coef[block.place]))
            curvature[block.place] += capped * rows.column_squares()
    lengths = np.sqrt(curvature)
    errors = _BACKWARD_ERROR * lengths + loss.basis.rounding(np.sqrt(data_curvature))
    errors *= math.sqrt(loss.reduced.total + curvature.dot(coef * coef))
    # A curve is held only to the rounding of its largest coefficient, as beside an outlier of x.
    errors += lengths * (math.ulp(np.abs(coef).max()) * math.sqrt(loss.size))
    exempt = curvature > _RIGID * data_curvature
    for direction in solution.aliased:
        exempt[np.flatnonzero(direction)[-1]] = True
    return bool((exempt | (np.abs(gradient) <= errors)).all())
