"""The optimum under squared penalties, which need be no vertex.

HiGHS's quadratic solver can stall or report a wrong optimum when badly scaled, so the interior
point is followed to its end. Its normal equations add every row into one matrix, where the heaviest
can drown the others. If the proof fails, a slower one takes over, which loses no row: it solves the
corrected seminormal equations (Björck, 1987) for each of Mehrotra's steps.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from fastnp._loops.programs import normal
from fastnp._programs.certificate import Proof, prove
from fastnp._programs.interior import arrange, interior_point
from fastnp._programs.rows import ROUNDING, Subproblem, coef_scale
from fastnp._types import Floats

_ACCURACY = 1e-14  # of the quick path
_MOST_STEPS, _CORRECTIONS = 100, 4
_TO_BOUNDARY = 0.995
# Keep the equations regular where rows repeat, and where they leave a coefficient free. Both are
# relative to the size of the multipliers, and damp the steps without moving the optimum.
_LEAST_VARIANCE, _RIDGE = 1e-24, 1e-14
_NO_BOUND = 1e30
# A step this many times the residuals and the coefficients shows that there is no optimum.
_UNBOUNDED = 1e15


def solve_quadratic(problem: Subproblem) -> Proof:
    """The optimum of every part, with its proof."""
    point, _ = interior_point(problem, _ACCURACY, cold=True)
    step, multipliers = point.step, _onto_bounds(problem, point.multipliers)
    proof = prove(problem, step, multipliers)
    if proof.holds.all():
        return proof
    curves = np.arange(len(step))
    for first, stop in problem.parts().tolist():
        if not proof.holds[first:stop].all():
            part, places = problem.only((curves >= first) & (curves < stop))
            for trial, unclipped in _central_path(part):
                found = prove(part, trial, _onto_bounds(part, unclipped))
                if found.holds.all():
                    step[first:stop] = trial[first:stop]
                    multipliers[places] = found.point.multipliers
                    break
    return prove(problem, step, multipliers)


def _onto_bounds(problem: Subproblem, multipliers: Floats) -> Floats:
    """A multiplier that rounding keeps off its bound would cost that times a wild residual."""
    lower, upper, inner = problem.rows.lower, problem.rows.upper, 1 - ROUNDING
    multipliers = np.where(multipliers > inner * upper, upper, multipliers)
    return np.where(multipliers < inner * lower, lower, multipliers)


def _central_path(problem: Subproblem) -> Iterator[tuple[Floats, Floats]]:
    """The step and the multipliers after each iteration of the slower interior point."""
    rows, arranged = problem.rows, arrange(problem)
    # Each finite bound has a multiplier's slack, and a price: that side's part of the residual.
    bounds = np.array([rows.lower, rows.upper])
    sides, owners = np.nonzero(np.abs(bounds) < _NO_BOUND)
    signs, inset = 1 - 2 * sides, np.minimum((rows.upper - rows.lower) / 2, rows.scale)
    step = np.zeros_like(problem.origin)
    multipliers = np.clip(0, rows.lower + inset, rows.upper - inset)
    slack, scale = signs * (multipliers[owners] - bounds[sides, owners]), rows.scale[owners]
    price = (1 + scale * np.abs(rows.response[owners])) / np.maximum(slack, scale)
    farthest = _UNBOUNDED * np.abs(rows.response).max(initial=coef_scale(problem.origin).max())

    for _ in range(_MOST_STEPS):
        variances = rows.regularisation + np.bincount(owners, price / slack, rows.size)
        mass = np.abs(multipliers / rows.scale).sum() or 1.0
        weights = 1 / (variances + _LEAST_VARIANCE / rows.scale**2 / min(mass, 1))
        ridge = _RIDGE * min(mass, rows.size) / coef_scale(problem.origin + step).max()
        factor, roots = np.zeros(arranged.cells), np.sqrt(weights[arranged.order])
        normal.factorise_by_rotations(arranged.layout, roots, ridge, factor)
        misfit = rows.around(step).response - rows.regularisation * multipliers
        infeasibility = rows.dual_infeasibility(multipliers, problem.linear)
        target = np.zeros(slack.size)
        for _ in range(2):  # predict, then correct
            change = weights * (misfit + np.bincount(owners, signs * target / slack, rows.size))
            direction, solved = np.zeros_like(step), np.empty(step.size)
            for _ in range(_CORRECTIONS):
                left = rows.dual_infeasibility(change, infeasibility) - ridge * direction
                solved[arranged.position] = left.ravel()
                normal.solve_factorised(arranged.layout, factor, solved)
                correction = solved[arranged.position].reshape(step.shape)
                direction += correction
                change -= weights * rows.times(correction)[0]
            to_slack = signs * change[owners]
            to_price = (target - price * to_slack) / slack - price
            falls = np.append(-to_slack / slack, -to_price / price)
            length = _TO_BOUNDARY / falls.max(initial=_TO_BOUNDARY)
            before, after = slack @ price, (slack + length * to_slack) @ (price + length * to_price)
            target = before / slack.size * (after / before) ** 3 - to_slack * to_price
        slack, price = slack + length * to_slack, price + length * to_price
        step, multipliers = step + length * direction, multipliers + length * change
        if not np.abs(step).max() < farthest:  # NaN too
            return
        yield step, multipliers
