"""The duality gap that proves a point optimal, whichever method found it."""

from __future__ import annotations

import sys
from typing import NamedTuple

import numpy as np

from fastnp._loops.programs import gap as compiled
from fastnp._programs.rows import ROUNDING, Point, Subproblem, coef_scale, pooled
from fastnp._types import Bools, Floats

# The relative gap allowed to each of the few sources of one; 1e-9 is promised for their sum.
TOLERANCE = 1e-10


class Proof(NamedTuple):
    """A point, and how near optimal it is for each curve's part."""

    point: Point
    gap: Floats  # absolute
    dual_infeasibility: Floats  # relative to the total size of the multipliers
    holds: Bools


def prove(problem: Subproblem, step: Floats, multipliers: Floats) -> Proof:
    """How near optimal the step is, by the evidence of multipliers that lie within their bounds."""
    rows, linear, origin, _, joint = problem
    residuals, infeasibility = np.empty(rows.size), linear.copy()
    sums = np.zeros((compiled.SUMS, len(origin)))
    sums[compiled.COUNT] = pooled(np.abs(linear).sum(axis=1), joint)
    parts = np.zeros_like(rows.curve) if joint else rows.curve
    point = origin.ravel(), step.ravel(), multipliers
    totals = residuals, infeasibility.ravel(), sums
    compiled.measure_gap(rows.compressed, rows[3:8], parts, point, ROUNDING, totals)
    mass, gap, objective, _ = sums[:, :1].repeat(len(origin), axis=1) if joint else sums
    gap, infeasibility = np.maximum(gap - sys.float_info.epsilon, 0), np.abs(infeasibility)
    if rows.scale.max(initial=1) > 1:  # outliers of x balance each other only to their rounding
        outlying = np.where(rows.scale > 1, np.abs(multipliers), 0.0)
        sizes = rows._replace(entries=np.abs(rows.entries))
        allowed = ROUNDING * sizes.dual_infeasibility(outlying, np.zeros_like(linear))
        infeasibility = np.maximum(infeasibility - allowed, 0)
    relative = pooled(infeasibility.sum(axis=1), joint) / mass
    # Outliers in y swell the objective, and must not loosen the proof.
    objective = np.minimum(objective, mass * coef_scale(origin + step))
    holds = (gap <= TOLERANCE * objective) & (relative <= TOLERANCE)
    return Proof(Point(step, multipliers, residuals), gap, relative, holds)
