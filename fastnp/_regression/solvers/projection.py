"""A shape under quadratic penalties, as the nearest point of a cone.

With (Φ'WΦ + λP)⁻¹ = FF' and c = Fz, the objective is |z - F'Φ'Wy|² but for a constant. However
stiff the penalty or unequal the weights, that is a plain distance, whose dual is the non-negative
least squares of Lawson and Hanson (1974).
"""

from __future__ import annotations

import numpy as np
import scipy

from fastnp._core.errors import ConvergenceError
from fastnp._programs.rows import ROUNDING
from fastnp._regression.solvers.solution import Solution
from fastnp._regression.sufficient import Reduced
from fastnp._types import Floats, Matrix

# Rows of the shape times squared coefficients: under half a second, as it cannot be interrupted.
_MOST_WORK = 3e7
_STEPS_EACH = 10
_SLACK = 1e-11


def project(reduced: Reduced, unshaped: Solution, shape: Matrix) -> Floats:
    """The minimum under `shape @ c >= 0`. What cannot be proved raises `ConvergenceError`."""
    if unshaped.aliased or shape.shape[0] * unshaped.coef.size**2 > _MOST_WORK:
        raise ConvergenceError("the coefficients are too many to project, or are not determined")
    root = unshaped.covariance.root
    start = reduced.y @ reduced.design.times(root)
    normals = shape @ root
    # Convexity asks nothing of a straight line, whatever rounding says.
    normals[np.abs(normals) <= ROUNDING * (abs(shape) @ np.abs(root))] = 0.0
    lengths = np.hypot.reduce(normals, axis=1, keepdims=True)
    normals /= np.where(lengths > 0, lengths, 1.0)
    try:
        multipliers = scipy.optimize.nnls(normals.T, -start, maxiter=_STEPS_EACH * len(normals))[0]
    except RuntimeError as error:
        raise ConvergenceError("the projection did not end") from error
    nearest = start + multipliers @ normals
    margins, length = normals @ nearest, np.linalg.norm(start)
    coef = root @ nearest
    feasible = margins.min() >= -_SLACK * length and (shape @ coef).min() >= -_SLACK
    if not (feasible and multipliers @ np.abs(margins) <= _SLACK * length**2):
        raise ConvergenceError("the projection could not be certified")
    return coef
