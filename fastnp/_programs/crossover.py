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
from fastnp._programs.certificate import TOLERANCE, Proof, prove
from fastnp._programs.rows import ROUNDING, Point, Rows, Subproblem, coef_scale
from fastnp._types import Bools, Floats, Ints

# A multiplier is undecided if it is this far from its bound, or this share of a narrower range, or
# if its row is this near the curve.
_UNDECIDED, _ON_CURVE = 3e-3, 1e-10
# Rows for each coefficient that HiGHS gets at first, beyond the undecided ones or in place of them.
_ROWS_EACH, _TIED_ROWS_EACH = 2, 6
_ROUNDS, _GROWTH = 5, 3
# Too few rows, or nearly parallel ones, can put a vertex so far off that rounding spoils it. No
# move is longer than this many long steps.
_LONGEST_MOVE = 100.0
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
    search = _Vertices(problem, np.zeros_like(problem.origin), np.zeros(problem.rows.size))
    every = np.argsort(problem.rows.curve, kind="stable")
    for curves, places in _batches(problem, every, together=False):
        search.move(curves, places, longest=np.inf)
    proof = prove(problem, search.step, search.multipliers)
    if search.found[problem.active].all() and proof.holds.all():
        return proof
    return crossover(problem, proof.point)


def crossover(problem: Subproblem, near: Point) -> Proof:
    """The optimal vertex, from a point that is `near` it."""
    rows, (count, width) = problem.rows, problem.origin.shape
    undecided, multipliers, certainty = _classify(rows, near)
    # Ties leave thousands of rows undecided. Some of them fix the vertex, and the rest lie on it,
    # where any multiplier is optimal. So those are held where they are.
    tied = np.bincount(rows.curve[undecided], minlength=count) > _TIED_ROWS_EACH * width
    free, wanted = (
        undecided & ~tied[rows.curve],
        np.where(tied, _TIED_ROWS_EACH, _ROWS_EACH) * width,
    )
    order = np.argsort(rows.curve.astype(np.min_scalar_type(count)), kind="stable")
    ends = [0, *np.bincount(rows.curve, minlength=count).cumsum().tolist()]

    search, pending = _Vertices(problem, near.step.copy(), multipliers), problem.active
    for turn in range(_ROUNDS):
        for curve in np.flatnonzero(pending).tolist():
            places, most = order[ends[curve] : ends[curve + 1]], wanted[curve]
            least = certainty[places].argpartition(most)[:most] if places.size > most else ...
            free[places[least]] = True
        chosen = order[(free & pending[rows.curve])[order]]
        for curves, places in _batches(problem, chosen, together=turn == 0):
            search.move(curves, places, _LONGEST_MOVE, boxed=turn > 0)
        proof = prove(problem, search.step, search.multipliers)
        pending = pending & ~(search.found & proof.holds)
        if not pending.any():
            break
        # Rows on the wrong side for their multiplier come first, and the least certain of them.
        residuals = proof.point.residuals * rows.scale
        wrong = np.where(residuals > 0, rows.upper, rows.lower) != search.multipliers
        wrong &= (np.abs(residuals) > ROUNDING) & ~free & (certainty >= 0)
        certainty[wrong] = -1 / certainty[wrong]
        wanted *= _GROWTH
    return proof._replace(holds=~pending)


def _classify(rows: Rows, near: Point) -> tuple[Bools, Floats, Floats]:
    """Which rows are undecided, the multipliers to hold, and how certain each row's side is."""
    bounds = np.where(near.residuals < 0, rows.lower, rows.upper)
    slack, distances = np.abs(near.multipliers - bounds), np.abs(near.residuals)
    on_curve = _ON_CURVE / rows.scale
    undecided = slack > _UNDECIDED * np.minimum(rows.upper - rows.lower, 1)
    undecided |= distances < on_curve
    held = np.where(
        undecided, np.minimum(np.maximum(near.multipliers, rows.lower), rows.upper), bounds
    )
    # Rows on the curve are taken in a scattered order, since neighbours would fix it poorly.
    turns = np.arange(rows.size) * GOLDEN
    return undecided, held, (distances + on_curve * (turns - np.floor(turns))) / (slack + 1e-100)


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


class _Vertices:
    """A point that HiGHS moves, and the curves whose last move `found` a vertex."""

    def __init__(self, problem: Subproblem, step: Floats, multipliers: Floats) -> None:
        self._problem, self.step, self.multipliers = problem, step, multipliers
        self.found = np.zeros(len(step), dtype=bool)
        rows = problem.rows
        self._masses = np.bincount(rows.curve, np.abs(multipliers) / rows.scale, len(step))

    def move(self, curves: slice, free: Ints, longest: float, boxed: bool = False) -> None:
        """Move these curves and the `free` multipliers to their optimum, with the rest held.

        A move of more than `longest` long steps is refused. If `boxed`, HiGHS chooses among equal
        optima one that is within a single long step.
        """
        rows, before = self._problem.rows.take(free).around(self.step), self.multipliers[free]
        program, unit, stretch = self._magnified(curves, rows, before)
        long_step = coef_scale((self._problem.origin + self.step)[curves]).max()
        vertex = highs.solve(_in_a_box(program, long_step / unit) if boxed else program)
        self.found[curves] = False
        if vertex is None or np.abs(vertex.coef).max() * unit > longest * long_step:
            return
        changes, on_box = vertex.values[: rows.size], vertex.values[rows.size :]
        if on_box.sum() > TOLERANCE * stretch:  # only the box holds it back
            return
        self.found[curves] = True
        self.step[curves] += vertex.coef.reshape(-1, self.step.shape[1]) * unit
        after = np.where(changes < program.upper, before + changes / stretch, rows.upper)
        after = np.where(changes > program.lower, after, rows.lower)
        self.multipliers[free] = np.minimum(np.maximum(after, rows.lower), rows.upper)

    def _magnified(
        self, curves: slice, rows: Rows, before: Floats
    ) -> tuple[highs.LinearProgram, float, float]:
        """The programme for changes in the multipliers, its unit of residual, and their stretch."""
        problem, masses = self._problem, self._masses[curves]
        refining = self.found[curves].all()
        magnification = _MAGNIFICATION if refining else 1.0
        sizes = 1 / rows.scale + rows.times(problem.origin + self.step)[1]
        unit = max(np.minimum(np.abs(rows.response), 1).sum(), _LEAST_UNIT * sizes.sum())
        unit, mass = unit / rows.size / magnification, masses.sum()
        stretch = magnification / min(max(mass, _LEAST_MASS), 1) if mass else 1.0

        target = -problem.rows.dual_infeasibility(self.multipliers, problem.linear)[curves]
        if not refining:  # a few of the tied rows may be unable to remove what the proof allows
            target[np.abs(target).sum(axis=1) < TOLERANCE / 2 * masses] = 0
        lower, upper = (rows.lower - before) * stretch, (rows.upper - before) * stretch
        farthest = _FARTHEST_BOUND * stretch * (problem.rows.size + mass) * rows.scale
        program = highs.LinearProgram(
            cost=np.minimum(np.maximum(rows.response / unit, -_LARGEST_COST), _LARGEST_COST),
            lower=np.where(lower < -farthest, -np.inf, lower),
            upper=np.where(upper > farthest, np.inf, upper),
            starts=rows.starts,
            rows=rows.columns.view(np.int32) - np.int32(curves.start * target.shape[1]),
            entries=rows.entries,
            target=target.ravel() * stretch,
        )
        return program, unit, stretch


def _in_a_box(program: highs.LinearProgram, radius: float) -> highs.LinearProgram:
    """The programme with two constraints on each coefficient, which keep it within the radius."""
    size = program.target.size
    return program.extended(np.tile(np.arange(size), 2), np.repeat([1.0, -1.0], size), -radius)
