"""Newton steps between the pilot's optimum and the first sample, at one pass over the data each.

With many rows the loss is nearly quadratic about its optimum. A pass gives its slope exactly, and
its curvature is read once, from some rows near the curve. Nothing rests on these steps: where they
are not taken, or fail, the rounds of sampling have more left to do.
"""

from __future__ import annotations

import math

import numpy as np

from fastnp._core.standardisation import spread_rows
from fastnp._programs.interior import interior_point
from fastnp._programs.rows import Rows, Subproblem, constraints, stack
from fastnp._programs.screening import THIN_TAIL, Observations, Screen
from fastnp._types import Floats, Ints

_MOST_STEPS = 4
_MOST_COLUMNS = 200  # the curvature is a dense matrix
# The rows near a curve are twice its smaller tail, but no more than this share of them all.
_NEAR_SHARE = 0.4
# The curvature is read from this many near rows for each coefficient, or times √n if that is more.
_NEAR_EACH, _NEAR_ROOT = 40, 5
# How much of the curvature assumes that residuals are as dense at one x as at another.
_POOLED = 0.3
# Steps go on while each crosses at most this share of the rows that the one before did.
_PROGRESS = 0.7
# A step is solved to this accuracy, which is loose because the squares cost nothing at its start.
_ACCURACY = 1e3
_MEAN_ABSOLUTE = math.sqrt(2 / math.pi)  # of a standard normal


def approach(screen: Screen, data: Observations, others: Rows, coef: Floats, joint: bool) -> None:
    """Move `coef` until a sample can hold every row that is left to change sides."""
    (rows, columns), tail = data.design.shape, data.tails.min(axis=1)
    if screen.covers or screen.tied or columns > _MOST_COLUMNS or tail.min() < THIN_TAIL:
        return
    shares = np.minimum(2 * tail, _NEAR_SHARE)
    wanted = max(_NEAR_EACH * columns, _NEAR_ROOT * math.sqrt(rows)) / shares.min()
    places = spread_rows(rows, int(wanted))
    found = _curvature(data, places, coef[:, :columns], shares)
    if found is None:
        return
    curvature, density = found
    step, slope, crossed = np.zeros_like(coef), np.zeros_like(coef), np.full(len(coef), np.inf)
    for turn in range(_MOST_STEPS):
        before, slope = slope, screen.slope(coef)
        if turn:  # the last step shows how much too flat or too steep the curvature is
            ratio = ((before - slope) * step).sum(axis=1) / _energy(curvature, step)
            ratio = np.fmin(np.fmax(ratio, 0.5), 1e6)
            curvature, density = curvature * ratio[:, None, None], density * ratio
        step = _step(curvature, slope, others.around(coef), coef, joint)
        last, crossed = crossed, _MEAN_ABSOLUTE * np.sqrt(_energy(curvature, step) * density)
        if not crossed.sum() < _PROGRESS * last.sum():  # NaN too
            screen.expect(np.minimum(last, rows))
            return
        coef += step
        # A step errs by the noise in the curvature, and by that in the rows that it crosses.
        noise = crossed / (shares * places.size) + _MEAN_ABSOLUTE
        screen.expect(np.sqrt(columns * crossed * noise))
        if screen.covers:
            return


def _curvature(
    data: Observations, places: Ints, coef: Floats, shares: Floats
) -> tuple[Floats, Floats] | None:
    """Each curve's Hessian, and the density of its residuals over their cost. None if rows tie."""
    (rows, columns), design = data.design.shape, data.design.take(places)
    distances = np.abs(data.y[places] - design.times(coef.T).T)
    weights = data.weights[0, places] if len(data.weights) else 1.0
    curvature, density = np.empty((len(coef), columns, columns)), np.empty(len(coef))
    for curve, (distance, share) in enumerate(zip(distances, shares, strict=True)):
        rank = int(share * distance.size)
        width = np.partition(distance, rank)[rank]
        # Residuals that are spread smoothly put about a tenth of these rows in a tenth the width.
        if width < 1e-6 or np.count_nonzero(distance < width / 10) > rank / 4:
            return None
        counted = weights * ((1 - _POOLED) * (distance < width) + _POOLED * share)
        counted *= rows / places.size / (2 * width)
        curvature[curve], density[curve] = design.gram(counted), counted.sum()
        # One more row for each column keeps the step short in a column that few rows have.
        diagonal = curvature[curve].diagonal()
        curvature[curve] += np.diag(np.where(diagonal > 0, diagonal, density[curve]) / rank)
        if not (density[curve] > 0 and np.isfinite(curvature[curve]).all()):
            return None
    cost = np.ptp(data.sides, axis=1)
    return curvature * cost[:, None, None], density / cost


def _energy(curvature: Floats, step: Floats) -> Floats:
    step = step[:, : curvature.shape[1]]
    return np.einsum("qi,qij,qj->q", step, curvature, step)


def _step(curvature: Floats, slope: Floats, others: Rows, coef: Floats, joint: bool) -> Floats:
    """The step that minimises the quadratic model and the cost of the other rows."""
    if not others.size:
        return np.asarray(np.linalg.solve(curvature, slope[..., None])[..., 0], float)
    (count, width), columns = slope.shape, curvature.shape[1]
    roots, sizes = constraints(np.linalg.cholesky(curvature).mT.reshape(-1, columns))
    squares = roots.squared(sizes**2 / 2).moved_to(np.arange(count).repeat(columns), width)
    problem = Subproblem(stack([squares, others]), slope, coef, np.ones(count, dtype=bool), joint)
    return interior_point(problem, _ACCURACY, cold=True)[0].step
