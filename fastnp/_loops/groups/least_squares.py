"""Linear least squares in each of many groups, with White's (1980) sandwich."""

from __future__ import annotations

import math

import numpy as np

from fastnp._loops.compiler.build import lean, loop
from fastnp._loops.groups.tables import (
    GroupRows,
    cholesky,
    dot,
    load,
    new_table,
    orthonormalise,
    shift_and_scale,
    subtract,
    weighted_gram,
)
from fastnp._types import Floats, Ints

SAMPLING, FREQUENCY, PRECISION = range(3)
# The lines of `sums`: the effective number of observations, which is 0 for a group that is left
# out, the sum of squares under weights that add up to that, their unit, and the sum of their logs.
SIZE, SQUARES, WEIGHT_UNIT, LOG_WEIGHTS, SUMS = range(5)
# Residuals under this share of y's variation are mostly rounding.
_EXACT = 1e-8


@loop(writes="found")
def fit_lines(
    part: int,
    start: int,
    stop: int,
    ends: Ints,
    rows: GroupRows,
    weight_type: int,
    robust: bool,
    tolerance: float,
    found: tuple[Floats, Floats, Floats, Floats],
) -> None:
    """Fill in each group's centre, its coefficients about that, a root of their covariance, sums.

    The normal equations hold to the backward error `tolerance`.
    """
    (centres, coef, roots, sums), size = found, rows.x.shape[1] + 1
    table = new_table(rows, ends[start], ends[stop])
    work, combinations = np.empty_like(table), np.empty((size + 1, size + 1))
    meat = np.empty((size, size))
    for group in range(ends[start], ends[stop]):
        count = load(rows, group, table)
        if count <= size:
            continue
        height = table[size, 0]
        for j in range(1, size + 1):
            if j < size:
                centres[group, j - 1] = table[j, 0]
            shift_and_scale(table, j, table[j, 0], 1.0, count)
        observations = float(count)
        if rows.weights.size:
            observations = _weigh(table, count, weight_type, sums, group)
        for j in range(size + 1):
            for i in range(count):
                work[j, i] = table[j, i]
        if observations < size + 1 or not orthonormalise(work, size, count, combinations):
            continue
        squares = _certified_squares(table, count, combinations, tolerance)
        if not squares >= 0:
            continue

        unit = math.sqrt(squares / (observations - size))
        if robust:
            counted = weight_type == FREQUENCY
            for i in range(count):
                work[size, i] = table[size, i] ** 2 / (table[size + 1, i] if counted else 1.0)
            weighted_gram(work, size, count, meat)
            if not cholesky(meat):
                continue
            used = observations if counted else count
            unit = math.sqrt(used / (used - size))
        for j in range(size):
            coef[group, j] = -combinations[j, size]
            for k in range(size):
                entry = combinations[j, k]
                if robust:
                    entry = 0.0
                    for inner in range(k, size):
                        entry += combinations[j, inner] * meat[inner, k]
                roots[group, j, k] = unit * entry
        coef[group, 0] += height
        sums[SIZE, group], sums[SQUARES, group] = observations, squares


@lean()
def _weigh(table: Floats, count: int, weight_type: int, sums: Floats, group: int) -> float:
    """Multiply each row by the root of its weight, and give the effective number of rows."""
    weights = len(table) - 1
    observations = total = dot(table, 0, weights, count)
    if weight_type == SAMPLING:
        observations = total * total / dot(table, weights, weights, count)
    elif weight_type == PRECISION:
        observations = count
    sums[WEIGHT_UNIT, group] = unit = total / observations
    for i in range(count):
        weight = table[weights, i]
        if weight_type == FREQUENCY and weight != math.floor(weight):
            return 0.0
        if weight_type == PRECISION:
            sums[LOG_WEIGHTS, group] += math.log(weight / unit)
        table[0, i] = math.sqrt(weight / unit)
    for j in range(1, weights):
        for i in range(count):
            table[j, i] *= table[0, i]
    return observations


@lean()
def _certified_squares(table: Floats, count: int, combinations: Floats, tolerance: float) -> float:
    """Replace y by the residuals. Their sum of squares is NaN unless no column sees them."""
    size = len(combinations) - 1
    total = dot(table, size, size, count)
    for j in range(size):
        subtract(table, size, -combinations[j, size], j, count)
    for j in range(size):
        if not dot(table, j, size, count) ** 2 <= tolerance**2 * total * dot(table, j, j, count):
            return math.nan
    squares = dot(table, size, size, count)
    return squares if squares >= _EXACT**2 * total else math.nan
