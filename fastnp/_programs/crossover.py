"""The vertex of a linear programme, which is always HiGHS's to find.

Near the optimum, most multipliers are known. They are held, and HiGHS gets only the rows still in
doubt (Mehrotra and Ye, 1993). If the proof fails, it gets more rows, and the errors that are left,
magnified (iterative refinement: Gleixner, Steffy and Wolter, 2016).
"""

from __future__ import annotations

import itertools

import numpy as np

from fastnp._loops.programs.sweep import GOLDEN
from fastnp._programs import highs
from fastnp._programs.certificate import Proof, prove
from fastnp._programs.rows import Point, Subproblem, coef_scale, pooled
from fastnp._types import Floats, Ints

# A multiplier is undecided if it is this far from its bound, or this share of a narrower range, or
# if its row is this near the curve.
_UNDECIDED, _ON_CURVE = 3e-3, 1e-10
# Rows for each coefficient that HiGHS gets at first, beyond the undecided ones or in place of them.
_ROWS_EACH, _TIED_ROWS_EACH = 2, 4
_ROUNDS, _GROWTH = 5, 3
# Separate curves share a solve, up to this many rows.
_BATCH_ROWS = 1500
# HiGHS's tolerances are absolute, so it sees residuals in units of their mean size. In the least
# unit its tolerance is mere rounding. Refinement magnifies all errors further.
_LEAST_UNIT, _MAGNIFICATION = 1e-4, 1e3
# Curves that interpolate under a slight penalty have tiny multipliers, which are magnified too.
_LEAST_MASS = 1e-6
# HiGHS would lose the other rows in the rounding of a larger cost, or of a more distant bound.
_LARGEST_COST, _FARTHEST_BOUND = 1e9, 1e4


def solve_whole(problem: Subproblem) -> Proof:
    """Hand HiGHS every row."""
    step, multipliers = np.zeros_like(problem.origin), np.zeros(problem.rows.size)
    every = np.argsort(problem.rows.curve, kind="stable")
    for curves, places in _batches(problem, every, together=False):
        _move_to_vertex(problem, curves, places, step, multipliers, magnification=1.0)
    proof = prove(problem, step, multipliers)
    return proof if proof.holds.all() else crossover(problem, proof.point)


def crossover(problem: Subproblem, near: Point) -> Proof:
    """The optimal vertex, from a point that is `near` it."""
    rows, (count, width) = problem.rows, problem.origin.shape
    bounds = np.where(near.residuals < 0, rows.lower, rows.upper)
    slack, distances = np.abs(near.multipliers - bounds), np.abs(near.residuals)
    undecided = slack > _UNDECIDED * np.minimum(rows.upper - rows.lower, 1)
    undecided |= distances * rows.scale < _ON_CURVE
    # Ties leave thousands of rows undecided. Some of them fix the vertex, and the rest lie on it,
    # where any multiplier is optimal. So those are held where they are.
    held = np.where(undecided, near.multipliers.clip(rows.lower, rows.upper), bounds)
    # Rows on the curve are taken in a scattered order, since neighbours would fix it poorly.
    scatter = _ON_CURVE * (np.arange(rows.size) * GOLDEN % 1) / rows.scale
    certainty = (distances + scatter) / (slack + 1e-100)
    tied = np.bincount(rows.curve[undecided], minlength=count) > _TIED_ROWS_EACH * width
    wanted = np.where(tied, _TIED_ROWS_EACH, _ROWS_EACH) * width
    order = np.argsort(rows.curve.astype(np.min_scalar_type(count)), kind="stable")
    ends = [0, *np.bincount(rows.curve, minlength=count).cumsum().tolist()]

    step, multipliers, free = near.step.copy(), held.copy(), undecided & ~tied[rows.curve]
    pending, found = problem.active, np.zeros(count, dtype=bool)
    for turn in range(_ROUNDS):
        for curve in np.flatnonzero(pending).tolist():
            places, most = order[ends[curve] : ends[curve + 1]], wanted[curve]
            least = certainty[places].argpartition(most)[:most] if places.size > most else ...
            free[places[least]] = True
        chosen = order[(free & pending[rows.curve])[order]]
        for curves, places in _batches(problem, chosen, together=turn == 0):
            magnification = _MAGNIFICATION if found[curves].all() else 1.0
            found[curves] = _move_to_vertex(
                problem, curves, places, step, multipliers, magnification
            )
        proof = prove(problem, step, multipliers)
        pending = pending & ~(found & proof.holds)
        if not pending.any():
            break
        free |= ~undecided & ((proof.point.residuals < 0) != (near.residuals < 0))
        wanted *= _GROWTH
        # Too few rows, or nearly parallel ones, can put a vertex far away. It is no start.
        far = np.abs(step - near.step).max(axis=1) > coef_scale(problem.origin + near.step)
        far = pending & (pooled(far, problem.joint) > 0)
        step[far], found[far] = near.step[far], False
        np.copyto(multipliers, held, where=far[rows.curve])
    return proof._replace(holds=~pending)


def _batches(problem: Subproblem, chosen: Ints, together: bool) -> list[tuple[slice, Ints]]:
    """Ranges of curves that share a solve, each with its rows. `chosen` is in order of curve."""
    if problem.joint:
        return [(slice(0, len(problem.origin)), chosen)]
    counts = np.bincount(problem.rows.curve[chosen])
    curves, ends = np.flatnonzero(counts).tolist(), [0, *counts.cumsum().tolist()]
    batches = []
    for _, group in itertools.groupby(curves, lambda j: ends[j] // _BATCH_ROWS if together else j):
        members = list(group)
        batch = slice(members[0], members[-1] + 1)
        batches.append((batch, chosen[ends[batch.start] : ends[batch.stop]]))
    return batches


def _move_to_vertex(
    problem: Subproblem,
    curves: slice,
    free: Ints,
    step: Floats,
    multipliers: Floats,
    magnification: float,
) -> bool:
    """Move the `step` of these curves and the `free` multipliers, if HiGHS finds their optimum."""
    rows, before = problem.rows.take(free).around(step), multipliers[free]
    target = -problem.rows.dual_infeasibility(multipliers, problem.linear)[curves]
    unit = max(np.minimum(np.abs(rows.response), 1).mean(), _LEAST_UNIT) / magnification
    mass = np.abs(multipliers).sum()
    stretch = magnification / min(max(mass, _LEAST_MASS), 1) if mass else 1.0
    lower, upper = (rows.lower - before) * stretch, (rows.upper - before) * stretch
    farthest = _FARTHEST_BOUND * stretch * (problem.rows.size + mass) * rows.scale
    vertex = highs.solve(
        highs.LinearProgram(
            cost=(rows.response / unit).clip(-_LARGEST_COST, _LARGEST_COST),
            lower=np.where(lower < -farthest, -np.inf, lower),
            upper=np.where(upper > farthest, np.inf, upper),
            starts=rows.starts,
            rows=rows.columns.view(np.int32) - np.int32(curves.start * target.shape[1]),
            entries=rows.entries,
            target=target.ravel() * stretch,
        )
    )
    if vertex is None:
        return False
    step[curves] += vertex.coef.reshape(target.shape) * unit
    after = np.where(vertex.values >= upper, rows.upper, before + vertex.values / stretch)
    after = np.where(vertex.values <= lower, rows.lower, after)
    multipliers[free] = after.clip(rows.lower, rows.upper)
    return True
