"""The band of the covariance of one group's spline, and its values and errors at any points."""

from __future__ import annotations

import math

import numpy as np

from fastnp._loops.compiler.build import as_helper, helper, lean, loop
from fastnp._loops.groups.spline_fit import DEGREE, STEPS, Fit, Problem
from fastnp._loops.groups.tables import dot, shift_and_scale, subtract
from fastnp._loops.linear_algebra.banded_cholesky import NULLITY, WIDTH
from fastnp._loops.splines.values import spline_values
from fastnp._types import Floats, Ints

# The lines of `curves`, along which each group has a stretch: knots, coefficients, and the
# covariances of each coefficient with itself and the next three.
KNOTS, COEF, BAND, LINES = 0, 1, 2, 2 + WIDTH
# The lines of `facts`, which have an entry for each group. The last two are the rates at which the
# curve may stray below and above the data.
SIZE, RESIDUAL_DF, FACTOR, STRENGTH, DF, SIGMA, RATES, FACTS = *range(7), 8

_spline_values = as_helper(spline_values)


@lean()
def model_band(fit: Fit, variance: float, curves: Floats, start: int) -> None:
    """That of the inverse curvature, times the noise's `variance`."""
    size = len(fit.whole)
    for j in range(size):
        for step in range(min(WIDTH, size - j)):
            total = 0.0
            for k in range(WIDTH):
                total += fit.windows[j * WIDTH, k] * fit.windows[j * WIDTH + step, k]
            for k in range(NULLITY):
                total += fit.whole[j, k] * fit.whole[j + step, k]
            curves[BAND + step, start + j] = variance * total


@helper()
def sandwich_band(
    problem: Problem, fit: Fit, variances: Floats, bias: float, curves: Floats, start: int
) -> None:
    """That of A⁻¹(M + S)A⁻¹, for noise with `variances` by piece, and S the penalty × `bias`."""
    (values, first, _, _), (penalty, penalty_first, null, _) = problem.data, problem.prior
    size, count = len(null), first.size + penalty_first.size
    moves = np.zeros((size + NULLITY, count))  # of u and a, by each row of the data and the penalty
    for row in range(first.size):
        root = math.sqrt(variances[first[row]])
        for j in range(WIDTH):
            moves[first[row] + j, row] = root * values[row, j]
            for k in range(NULLITY):
                moves[size + k, row] += root * values[row, j] * null[first[row] + j, k]
    for row in range(penalty_first.size):
        for j in range(WIDTH):
            moves[penalty_first[row] + j, first.size + row] = math.sqrt(bias) * penalty[row, j]
    for turn in range(2 * len(moves)):  # down R', and back up R
        down = turn < len(moves)
        j = turn if down else 2 * len(moves) - 1 - turn
        inverse = 1 / (fit.band[j, 0] if j < size else fit.border[j, j - size])
        if down:
            shift_and_scale(moves, j, 0.0, inverse, count)
        for step in range(1, WIDTH + NULLITY):
            other = j + step if step < WIDTH else size + step - WIDTH
            if other > j and (other < size or step >= WIDTH):
                entry = fit.band[j, step] if step < WIDTH else fit.border[j, step - WIDTH]
                subtract(moves, other if down else j, entry, j if down else other, count)
        if not down:
            shift_and_scale(moves, j, 0.0, inverse, count)
    for j in range(size - 1, -1, -1):
        for k in range(NULLITY):
            subtract(moves, j, -null[j, k], size + k, count)
        for step in range(min(WIDTH, size - j)):
            curves[BAND + step, start + j] = dot(moves, j, j + step, count)


@loop(writes="out")
def curve_answers(
    part: int,
    start: int,
    stop: int,
    groups: Ints,
    points: Floats,
    starts: Ints,
    curves: Floats,
    facts: Floats,
    errors: bool,
    out: Floats,
) -> None:
    """`out[i, m]` is the curve of `groups[i]` at `points[i, m]`, or else its standard error."""
    count = points.shape[1]
    own, values, first = np.empty(count), np.empty((count, WIDTH)), np.empty(count, np.int64)
    for i in range(start, stop):
        group = groups[i]
        place, size, factor = starts[group], np.int64(facts[SIZE, group]), facts[FACTOR, group]
        if not size:
            continue
        for m in range(count):
            own[m], first[m] = points[i, m], 0
        knots, zero = curves[KNOTS, place : place + size + WIDTH], np.int64(0)
        _spline_values(zero, zero, count, knots, STEPS, own, factor, zero, values, first)
        for m in range(count):
            total, column = 0.0, place + first[m]
            for j in range(WIDTH):
                weight = curves[BAND if errors else COEF, column + j]
                if errors:
                    weight *= values[m, j]
                    for step in range(1, WIDTH - j):
                        weight += 2 * values[m, j + step] * curves[BAND + step, column + j]
                total += values[m, j] * weight
            if errors:
                below, above = knots[DEGREE] - own[m] * factor, own[m] * factor - knots[size]
                rate = facts[RATES + (above > 0), group]
                total = math.sqrt(total + rate**2 * max(below, above, 0.0) ** 3 / 3)
            out[i, m] = total
