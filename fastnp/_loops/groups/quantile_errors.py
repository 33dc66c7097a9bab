"""Powell's (1991) sandwich for each of many small quantile lines, on orthonormal columns.

The density is that of `_regression/losses/sparsity.py`, for rows of equal weight.
"""

from __future__ import annotations

import math

import numpy as np

from fastnp._loops.compiler.build import lean, loop
from fastnp._loops.groups.tables import (
    GroupRows,
    cholesky,
    dot,
    extremes,
    load,
    new_table,
    orthonormalise,
    shift_and_scale,
    subtract,
    weighted_gram,
    weighted_select,
)
from fastnp._loops.programs import sparsity
from fastnp._types import Bools, Floats

# The lines of `work` after the orthonormal columns. `_OFF` is 1 for a row off the curve, or else 0.
_SIZES, _OFF, _LEVERAGE, _LOGS, _SPREAD, _DENSITY = range(-6, 0)
_ROUNDING = 2.0**-46  # of a residual, as a share of its terms


@loop(writes="solved roots")
def sandwiches(
    rows: GroupRows,
    first: int,
    levels: tuple[Floats, Floats],
    rare_ties: float,
    centres: Floats,
    coef: Floats,
    solved: Bools,
    roots: Floats,
) -> None:
    """Roots of the covariances of `coef`. `levels` holds the levels and their z-scores.

    A group is no longer `solved` if its residuals are near rounding, or its ties are not rare.
    """
    size = rows.x.shape[1] + 1
    table = new_table(rows, first, first + len(solved))
    work, pairs = np.empty((size + 6, table.shape[1])), np.empty((2, table.shape[1]))
    whitener, curvature = np.empty((size, size)), np.empty((size, size))
    for group in range(len(solved)):
        if not solved[group]:
            continue
        count = load(rows, first + group, table)
        for j in range(size):
            shift_and_scale(table, j, centres[group, j - 1] if j else 0.0, 1.0, count)
            for i in range(count):
                work[j, i] = table[j, i]
        solved[group] = count > size and orthonormalise(work, size, count, whitener)
        for q in range(coef.shape[1]):
            if not solved[group]:
                break
            level = levels[0][q]
            unit = _typical_size(table, count, coef[group, q], work, pairs)
            if not unit > 0:
                solved[group] = False
                break
            _local_spread(work, count)
            width, observations = _density(work, count, level, levels[1][q], pairs)
            weighted_gram(work, _DENSITY, count, curvature)
            ties = _chance_of_ties(table, work, count, width, sparsity.ZERO_SHARE * unit, pairs)
            solved[group] = ties < rare_ties and cholesky(curvature)
            scale = unit * math.sqrt(level * (1 - level)) * (1 + sparsity.WIDENING / observations)
            _times_inverse(whitener, curvature, scale, roots[group, q])


@lean()
def _typical_size(table: Floats, count: int, coef: Floats, work: Floats, pairs: Floats) -> float:
    """The median size of the residuals off the curve, and their sizes in that unit."""
    size = len(coef)
    low, high = extremes(table, size, count)
    terms = abs(coef[0])
    for i in range(count):
        work[_SIZES, i] = table[size, i] - coef[0]
    for j in range(1, size):
        least, most = extremes(table, j, count)
        terms += abs(coef[j]) * (most - least)
        for i in range(count):
            work[_SIZES, i] -= coef[j] * table[j, i]
    zero = rounding = _ROUNDING * terms
    unit, known = math.nan, -1.0
    for _ in range(2):
        for i in range(count):
            work[_SIZES, i] = abs(work[_SIZES, i])
            work[_OFF, i] = work[_SIZES, i] > zero
        off = dot(work, _OFF, _OFF, count)
        if off != known:
            unit, known = _size_at(work, count, 0.5, pairs), off
        zero = sparsity.ZERO_SHARE * unit
    if not (zero > rounding and unit > sparsity.ROUNDING * (high - low)):
        return math.nan
    for i in range(count):
        work[_SIZES, i] *= work[_OFF, i] / unit
    return unit


@lean()
def _size_at(work: Floats, count: int, level: float, pairs: Floats) -> float:
    """A quantile of the sizes off the curve, between the two nearest in rank."""
    off = dot(work, _OFF, _OFF, count)
    rank = count - off + level * (off - 1)
    for i in range(count):
        pairs[0, i], pairs[1, i] = work[_SIZES, i], 1.0
    lower = weighted_select(pairs, count, math.floor(rank) + 1.0)
    upper, through = np.inf, 0
    for i in range(count):
        through += work[_SIZES, i] <= lower
        upper = min(upper, work[_SIZES, i] if work[_SIZES, i] > lower else np.inf)
    if through > math.floor(rank) + 1 or through == count:
        return lower
    return lower + (upper - lower) * (rank - math.floor(rank))


@lean()
def _local_spread(work: Floats, count: int) -> None:
    """Each row's leverage and spread, from log |residual| regressed on the columns."""
    size, off = len(work) + _SIZES, dot(work, _OFF, _OFF, count)
    for i in range(count):
        work[_LOGS, i] = math.log(
            min(work[_SIZES, i], 1 / sparsity.ZERO_SHARE) + sparsity.LOG_OFFSET
        )
    mean = dot(work, _LOGS, _OFF, count) / off
    for i in range(count):
        work[_LOGS, i] = (work[_LOGS, i] - mean) * work[_OFF, i]
        work[_LEVERAGE, i] = work[_SPREAD, i] = 0.0
    explained = 0.0
    for j in range(size):
        projection = dot(work, j, _LOGS, count)
        explained += projection * projection
        subtract(work, _SPREAD, -projection, j, count)
        for i in range(count):
            work[_LEVERAGE, i] += work[j, i] * work[j, i]
    scatter = max(dot(work, _LOGS, _LOGS, count) - explained, 0.0) / max(off - size, 1.0)
    differ, kept = sparsity.shrinkage(explained, scatter, float(size), True)
    if not differ:
        work[_SPREAD, :count] = sparsity.without_offset(math.exp(mean))
        return
    low, high = extremes(work, _LOGS, count)
    for i in range(count):
        fitted = min(max(work[_SPREAD, i], low), high)
        work[_SPREAD, i] = sparsity.row_spread(mean, fitted, scatter * work[_LEVERAGE, i], kept)


@lean()
def _density(
    work: Floats, count: int, level: float, score: float, pairs: Floats
) -> tuple[float, float]:
    """Each row's density; the window's half-width, and the observations that it rests on."""
    size, off, rows = len(work) + _SIZES, dot(work, _OFF, _OFF, count), float(count)
    for i in range(count):
        work[_SIZES, i] /= work[_SPREAD, i]
    share = sparsity.window_share(score, rows)
    quantile = _size_at(work, count, share, pairs)
    width, window_rows, observations = sparsity.window(quantile, share, rows, level)
    counted, total = 1 - size / max(rows - off, size), 0.0
    for i in range(count):
        kernel = max(width - work[_SIZES, i], 0.0) * (1 / width**2)
        work[_DENSITY, i] = kernel = kernel * (1.0 if work[_OFF, i] else counted)
        total += kernel
    pooled = min(total / (off + counted * (rows - off)), sparsity.MOST_BORROWED)
    for i in range(count):
        own = sparsity.own_share(work[_LEVERAGE, i], rows, window_rows)
        borrowed = pooled * (1 - own * (1.0 if work[_OFF, i] else counted))
        work[_DENSITY, i] = (work[_DENSITY, i] * own + borrowed) / work[_SPREAD, i]
    return width, observations


@lean()
def _chance_of_ties(
    table: Floats, work: Floats, count: int, width: float, zero: float, pairs: Floats
) -> float:
    """How often two rows in the window have the same y, or all but."""
    near, tied = 0, 0
    for i in range(count):
        pairs[0, np.uint64(near)] = table[len(table) - 2, i]
        near += work[_SIZES, i] < width
    for i in range(near):
        for k in range(i):
            tied += abs(pairs[0, i] - pairs[0, k]) <= zero
    return 2 * tied / max(near * (near - 1), 1)


@lean()
def _times_inverse(rows: Floats, factor: Floats, scale: float, out: Floats) -> None:
    """`scale` × `rows` @ (LL')⁻¹, for L the lower half of `factor`."""
    size = len(factor)
    for row in range(size):
        for j in range(size):
            rest = scale * rows[row, j]
            for k in range(j):
                rest -= factor[j, k] * out[row, k]
            out[row, j] = rest / factor[j, j]
        for j in range(size - 1, -1, -1):
            rest = out[row, j]
            for k in range(j + 1, size):
                rest -= factor[k, j] * out[row, k]
            out[row, j] = rest / factor[j, j]
