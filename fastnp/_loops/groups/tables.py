"""One group's rows as a small table, a column of the data to each line, and its QR factorisation.

The lines of a table are the constant, the columns of x, y and the weights. The factorisation is
modified Gram-Schmidt, which is stable for least squares (Björck, 1967).
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fastnp._loops.compiler.build import helper, lean
from fastnp._types import Floats, Ints

# No product of a few numbers within this factor of 1 leaves the range of floats.
_EXTREME = 1e50
# Weights that differ by more than this factor need care in every sum.
_UNEVEN = 1e4
# A column is plainly independent if the earlier ones leave this share of its length.
_LEAST_PIVOT = 1e-5
# If a column varies by this share of its size, its rounding is far under that pivot.
RESOLUTION = 1e-9


class GroupRows(NamedTuple):
    """The rows of every group, one group after another."""

    x: Floats  # (n, d)
    y: Floats
    weights: Floats  # empty if there are none
    offsets: Ints
    # For each column of x and then y, a share of its size that is far more than its rounding.
    resolution: Floats
    omit: bool  # whether rows with missing values are dropped
    most: int  # rows in a group that is loaded


@helper()
def new_table(rows: GroupRows, first: int, last: int) -> Floats:
    """Room for any of these groups, and for one more row."""
    longest = 0
    for group in range(first, last):
        count = rows.offsets[group + 1] - rows.offsets[group]
        if longest < count <= rows.most:
            longest = count
    return np.empty((rows.x.shape[1] + 3, longest + 1))


@lean()
def load(rows: GroupRows, group: int, table: Floats) -> int:
    """Copy a group's rows and count them. The count is 0 if they are out of the ordinary."""
    start, width = np.uint64(rows.offsets[group]), rows.x.shape[1]
    given, count = rows.offsets[group + 1] - rows.offsets[group], 0
    if given > rows.most:
        return 0
    for row in range(start, start + np.uint64(given)):
        place, y = np.uint64(count), rows.y[row]
        weight = rows.weights[row] if rows.weights.size else 1.0
        complete = (y == y) & (weight == weight)
        for j in range(width):
            table[j + 1, place] = value = rows.x[row, j]
            complete &= value == value
        table[0, place], table[width + 1, place], table[width + 2, place] = 1.0, y, weight
        if weight != 0 and not (complete or rows.omit):
            return 0
        count += complete & (weight != 0)
    for j in range(width + 1):
        low, high = extremes(table, j + 1, count)
        size = max(-low, high)
        varies = high - low > rows.resolution[j] * size
        if not (varies or (j == width and low == high)):
            return 0
        if size and not 1 / _EXTREME < size < _EXTREME:
            return 0
    if rows.weights.size:
        low, high = extremes(table, width + 2, count)
        if not 1 / _EXTREME < low <= high < min(_UNEVEN * low, _EXTREME):
            return 0
    return count


@lean(inline=True)
def extremes(table: Floats, line: int, count: int) -> tuple[float, float]:
    """The least and the greatest value in a line."""
    low, high = np.inf, -np.inf
    for i in range(count):
        low, high = min(low, table[line, i]), max(high, table[line, i])
    return low, high


@lean(reorder=True)
def dot(table: Floats, first: int, second: int, count: int) -> float:
    """The inner product of two lines."""
    total = 0.0
    for i in range(count):
        total += table[first, i] * table[second, i]
    return total


@lean(reorder=True)
def subtract(table: Floats, line: int, multiple: float, other: int, count: int) -> None:
    """Take a multiple of the `other` line from a `line`."""
    for i in range(count):
        table[line, i] -= multiple * table[other, i]


@lean(inline=True)
def shift_and_scale(table: Floats, line: int, centre: float, factor: float, count: int) -> None:
    """Replace a line by (line - centre) × factor."""
    for i in range(count):
        table[line, i] = (table[line, i] - centre) * factor


@lean()
def orthonormalise(table: Floats, size: int, count: int, combinations: Floats) -> bool:
    """Make the first `size` lines orthonormal, unless they are nearly dependent.

    Line j becomes the old lines times column j of `combinations`. If that has one more column, the
    next line loses its projection on the others.
    """
    lines = len(combinations)
    for j in range(lines):
        for k in range(lines):
            combinations[j, k] = j == k
    for j in range(size):
        squares = dot(table, j, j, count)
        factor, explained = 1 / math.sqrt(squares), 0.0
        for k in range(j):  # below the diagonal wait the projections of line j
            explained += combinations[j, k] ** 2
            combinations[j, k] = 0.0
        if not squares > _LEAST_PIVOT**2 * explained:
            return False
        shift_and_scale(table, j, 0.0, factor, count)
        for k in range(j + 1):
            combinations[k, j] *= factor
        for later in range(j + 1, lines):
            combinations[later, j] = projection = dot(table, j, later, count)
            subtract(table, later, projection, j, count)
            for k in range(j + 1):
                combinations[k, later] -= projection * combinations[k, j]
    return True


@lean(reorder=True)
def weighted_gram(table: Floats, weights: int, count: int, gram: Floats) -> None:
    """The lower half of the cross-products of the first lines, under the line of `weights`."""
    for j in range(len(gram)):
        for k in range(j + 1):
            total = 0.0
            for i in range(count):
                total += table[j, i] * table[k, i] * table[weights, i]
            gram[j, k] = total


@lean()
def cholesky(gram: Floats) -> bool:
    """Replace the lower half by its factor, unless the matrix is nearly singular."""
    largest = 0.0
    for j in range(len(gram)):
        largest = max(largest, gram[j, j])
    for j in range(len(gram)):
        for k in range(j + 1):
            rest = gram[j, k]
            for earlier in range(k):
                rest -= gram[j, earlier] * gram[k, earlier]
            if k == j and not rest > _LEAST_PIVOT**2 * largest:
                return False
            gram[j, k] = math.sqrt(rest) if k == j else rest / gram[k, k]
    return True


@lean()
def weighted_select(pairs: Floats, count: int, wanted: float) -> float:
    """The least of `pairs[0]` at which the weights `pairs[1]` add up to `wanted` (Hoare, 1961).

    It is NaN if they never do. The pairs are overwritten.
    """
    while count:
        first, middle, last = pairs[0, 0], pairs[0, count >> 1], pairs[0, count - 1]
        pivot = max(min(first, middle), min(max(first, middle), last))
        below, through = _weights_about(pairs, count, pivot)
        side = -1.0 if below >= wanted else 1.0
        if side > 0:
            if through >= wanted:
                return pivot
            wanted -= through
        kept = np.uint64(0)
        for i in range(count):
            key = pairs[0, i]
            pairs[0, kept], pairs[1, kept] = key, pairs[1, i]
            kept += np.uint64(side * key > side * pivot)
        count = np.int64(kept)  # type: ignore[assignment]
    return math.nan


@lean(reorder=True, inline=True)
def _weights_about(pairs: Floats, count: int, pivot: float) -> tuple[float, float]:
    below = through = 0.0
    for i in range(count):
        key, weight = pairs[0, i], pairs[1, i]
        below += weight if key < pivot else 0.0
        through += weight if key <= pivot else 0.0
    return below, through
