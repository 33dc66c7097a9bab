"""What a solver of least squares returns, and the check that it is the minimum."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fastnp._core.design import NormalEquations
from fastnp._regression.covariance import Covariance
from fastnp._regression.losses.squared import SquaredLoss
from fastnp._regression.terms.term import PenaltyBlock
from fastnp._types import Floats

if TYPE_CHECKING:
    from fastnp._regression.selection.serial import SerialNoise
    from fastnp._regression.selection.spread import Spread

# Below this share of the squares that it is a difference of, a sum of squares has lost digits.
_CANCELLED = 1e-4
# The normal equations hold to this backward error, and the objective to this share of y'Wy.
BACKWARD_ERROR, _OBJECTIVE_ERROR = 1e-9, 1e-6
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
    serial: tuple[SerialNoise, PenaltyBlock] | None = None  # correlated noise, and along which term
    spread: Spread | None = None  # of the noise, if it changes along a lone default spline


@np.errstate(all="ignore")  # a huge strength overflows, and is rigid
def certify(loss: SquaredLoss, solution: Solution, *, smooth: bool) -> bool:
    """Whether `solution` is no worse than a constant and, if `smooth`, solves the normal equations.

    The solvers under shapes and absolute penalties prove their own conditions. A sum of squares
    that lost digits to cancellation is first replaced by that of the data's own residuals.
    """
    coef, total = solution.coef, loss.reduced.total
    data = loss.reduced.normal_equations(coef)
    if not solution.squares > _CANCELLED * (total + data.diagonal.dot(coef * coef)):
        solution.squares = loss.residual_squares(coef)
    explained = 0.0 if loss.constant is None else loss.constant.dot(data.right) ** 2 / loss.size
    objective = solution.squares + (solution.penalty if smooth else 0.0)
    if not objective <= total - explained + _OBJECTIVE_ERROR * total:
        return False
    return not smooth or _is_stationary(loss, solution, data)


def _is_stationary(loss: SquaredLoss, solution: Solution, data: NormalEquations) -> bool:
    """Whether Φ'W(y - Φc) = Σ λPc, once each column is allowed an error in its last digits."""
    coef, total = solution.coef, loss.reduced.total
    gradient, curvature = data.right - data.left, data.diagonal.copy()
    for block, strength in zip(loss.penalties, solution.strengths, strict=True):
        if strength:
            strength = min(strength, 1e200)  # rigid already, and short of overflow
            prior = block.rows.normal_equations(coef[block.place], np.zeros(block.rows.shape[0]))
            gradient[block.place] -= strength * prior.left
            curvature[block.place] += strength * prior.diagonal
    magnitude = math.sqrt(total + curvature.dot(coef * coef))
    unmet = ~(np.abs(gradient) <= BACKWARD_ERROR * magnitude * np.sqrt(curvature))
    if not np.count_nonzero(unmet):
        return True
    # What is left may be owed to the data's own rounding, or to that of the largest coefficient,
    # as beside an outlier of x. Rigid and aliased coefficients have no equation of their own.
    errors = magnitude * loss.basis.rounding(np.sqrt(data.diagonal))
    errors += np.sqrt(curvature * loss.size) * math.ulp(np.abs(coef).max())
    unmet &= ~(np.abs(gradient) <= errors) & (curvature <= _RIGID * data.diagonal)
    for direction in solution.aliased:
        unmet[np.flatnonzero(direction)[-1]] = False
    return not unmet.any()
