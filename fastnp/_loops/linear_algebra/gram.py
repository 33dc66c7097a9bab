"""Weighted cross-products of a design's columns and y, for dense, banded and sparse rows."""

from __future__ import annotations

import numpy as np

from fastnp._loops.compiler.build import helper, loop
from fastnp._types import Floats, Ints

# Rows transposed at a time: long enough to vectorise, short enough for the L1 or L2 cache.
_TILE = 128


@loop(writes="sums")
def dense_gram(
    part: int,
    start: int,
    stop: int,
    x: Floats,
    centre: Floats,
    factor: Floats,
    y: Floats,
    weights: Floats,
    sums: Floats,
) -> None:
    """Add to `sums[part]` the lower triangle of Z'WZ, where Z = [1, (x - centre) factor, y].

    `y` and `weights` may be empty. The side of the sums is a multiple of 3, at least Z's width.
    """
    side = sums.shape[1]
    tiles = np.empty((2, side, _TILE))
    tile, weighted = tiles[0], tiles[np.int64(weights.size > 0)]
    for column in range(x.shape[1] + 1, side):
        for row in range(_TILE):
            tile[column, row] = 0.0
    for first in range(start, stop, _TILE):
        count = _transpose(x, centre, factor, first, stop, tile)
        if y.size:
            for row in range(count):
                tile[x.shape[1] + 1, row] = y[np.uint64(first + row)]
        if weights.size:
            for column in range(side):
                for row in range(count):
                    weighted[column, row] = tile[column, row] * weights[np.uint64(first + row)]
        add_products(tile, weighted, count, sums[part])


@helper()
def _transpose(
    x: Floats, centre: Floats, factor: Floats, start: int, stop: int, tile: Floats
) -> int:
    """Fill the tile from row `start` on, and count its rows."""
    count = _TILE if start + _TILE < stop else stop - start
    for row in range(count):
        tile[0, row] = 1.0
    for column in range(x.shape[1]):
        shift, stretch = centre[column], factor[column]
        for row in range(count):
            tile[column + 1, row] = (x[np.uint64(start + row), column] - shift) * stretch
    return count


@helper(reorder=True)
def add_products(left: Floats, right: Floats, count: int, sums: Floats) -> None:
    # Three by three: nine sums and six loads just fit AVX2's sixteen registers.
    for i in range(0, len(sums), 3):
        a0, a1, a2 = left[i], left[i + 1], left[i + 2]
        for j in range(0, i + 1, 3):
            b0, b1, b2 = right[j], right[j + 1], right[j + 2]
            s00 = s01 = s02 = s10 = s11 = s12 = s20 = s21 = s22 = 0.0
            for r in range(count):
                s00, s01, s02 = s00 + a0[r] * b0[r], s01 + a0[r] * b1[r], s02 + a0[r] * b2[r]
                s10, s11, s12 = s10 + a1[r] * b0[r], s11 + a1[r] * b1[r], s12 + a1[r] * b2[r]
                s20, s21, s22 = s20 + a2[r] * b0[r], s21 + a2[r] * b1[r], s22 + a2[r] * b2[r]
            products = (s00, s01, s02, s10, s11, s12, s20, s21, s22)
            for cell in range(9):
                sums[i + cell // 3, j + cell % 3] += products[cell]


@loop(writes="sums", reorder=True)
def banded_gram(
    part: int, start: int, stop: int, values: Floats, first: Ints, weights: Floats, sums: Floats
) -> None:
    """Add each row's weighted outer product to `sums[part, first[row]]`, lower triangle only."""
    for row in range(np.uint64(start), np.uint64(stop)):
        cell = first[row]
        weight = weights[row] if weights.size else 1.0
        for i in range(values.shape[1]):
            scaled = weight * values[row, i]
            for j in range(i + 1):
                sums[part, cell, i, j] += scaled * values[row, j]


@loop(writes="out")
def dense_times(
    part: int,
    start: int,
    stop: int,
    x: Floats,
    centre: Floats,
    factor: Floats,
    coef: Floats,
    out: Floats,
) -> None:
    """`out[row, k] = [1, (x[row] - centre) * factor] @ coef[k]`."""
    tile, totals = np.empty((coef.shape[1], _TILE)), np.empty(_TILE)
    for first in range(start, stop, _TILE):
        count = _transpose(x, centre, factor, first, stop, tile)
        for k in range(len(coef)):
            for column in range(len(tile)):
                slope = coef[k, column]
                for row in range(count):
                    totals[row] = (totals[row] if column else 0.0) + slope * tile[column, row]
            for row in range(count):
                out[np.uint64(first + row), k] = totals[row]


@loop(writes="out")
def banded_times(
    part: int,
    start: int,
    stop: int,
    values: Floats,
    first: Ints,
    steps: tuple[int, ...],
    coef: Floats,
    out: Floats,
) -> None:
    """`out[row] = values[row] @ coef[first[row]:][:width]`, wrapping round the end of `coef`.

    The width is the length of `steps`, which the compiler knows.
    """
    for row in range(np.uint64(start), np.uint64(stop)):
        for k in range(coef.shape[1]):
            total = 0.0
            for j in range(len(steps)):
                total += values[row, j] * coef[_wrapped(first[row] + j, len(coef)), k]
            out[row, k] = total


@loop(writes="sums")
def banded_normal_equations(
    values: Floats, first: Ints, coef: Floats, y: Floats, sums: Floats
) -> None:
    """Add Φ'Φc, Φ'y and the diagonal of Φ'Φ to the three rows of `sums`."""
    for row in range(len(values)):
        fitted = 0.0
        for j in range(values.shape[1]):
            fitted += values[row, j] * coef[_wrapped(first[row] + j, coef.size)]
        for j in range(values.shape[1]):
            column, value = _wrapped(first[row] + j, coef.size), values[row, j]
            sums[0, column] += value * fitted
            sums[1, column] += value * y[row]
            sums[2, column] += value * value


@helper(inline=True)
def _wrapped(column: int, size: int) -> np.uint64:
    return np.uint64(column - size if column >= size else column)


@loop(writes="sums", reorder=True)
def sparse_gram(
    part: int,
    start: int,
    stop: int,
    starts: Ints,
    columns: Ints,
    entries: Floats,
    weights: Floats,
    sums: Floats,
) -> None:
    """Add to `sums[part]` a matrix that gives Φ'WΦ when added to its transpose.

    The compressed rows need not be sorted, and may hold a column twice.
    """
    own = sums[part]
    for row in range(start, stop):
        places, values = columns[starts[row] : starts[row + 1]], entries[starts[row] :]
        weight = weights[row] if weights.size else 1.0
        for i in range(places.size):
            line, scaled = np.uint64(places[i]), weight * values[i]
            for j in range(i):
                own[line, np.uint64(places[j])] += scaled * values[j]
            own[line, line] += 0.5 * scaled * values[i]


@loop(writes="out")
def quadratic_forms(
    starts: Ints, columns: Ints, entries: Floats, form: Floats, out: Floats
) -> None:
    """φ' `form` φ for each compressed row."""
    for row in range(out.size):
        places, total = range(np.uint64(starts[row]), np.uint64(starts[row + 1])), 0.0
        for i in places:
            line, inner = np.uint64(columns[i]), 0.0
            for j in places:
                inner += form[line, np.uint64(columns[j])] * entries[j]
            total += inner * entries[i]
        out[row] = total


@loop(writes="values columns")
def copy_entries(
    entries: Floats, places: Ints, skip: int, start: int, slot: int, values: Floats, columns: Ints
) -> None:
    """Put a term's entries into each row from `slot` on, with its place `skip` at column `start`.

    Entries at earlier places become zeros, unless they are NaN.
    """
    for row in range(len(entries)):
        for j in range(entries.shape[1]):
            place, cell = places[row, j], np.uint64(slot + j)
            values[row, cell] = entries[row, j] if place >= skip else 0.0 * entries[row, j]
            columns[row, cell] = place - skip + start


@loop(writes="values columns")
def multiply_entries(
    left: tuple[Floats, Ints], right: tuple[Floats, Ints], size: int, values: Floats, columns: Ints
) -> None:
    """Each row's Kronecker product, from entries and places. The right has `size` columns."""
    for row in range(len(values)):
        cell = 0
        for i in range(left[0].shape[1]):
            value, first = left[0][row, i], left[1][row, i] * size
            for j in range(right[0].shape[1]):
                values[row, np.uint64(cell)] = value * right[0][row, j]
                columns[row, np.uint64(cell)] = first + right[1][row, j]
                cell += 1


@loop(writes="sums")
def add_by_group(
    starts: Ints, columns: Ints, entries: Floats, weights: Floats, groups: Ints, sums: Floats
) -> None:
    """Add each compressed row, times its weight, to the row of `sums` for its group."""
    for row in range(groups.size):
        for cell in range(starts[row], starts[row + 1]):
            sums[groups[row], columns[cell]] += weights[row] * entries[cell]


@loop(writes="grams")
def add_grams_by_group(
    starts: Ints, columns: Ints, entries: Floats, weights: Floats, groups: Ints, grams: Floats
) -> None:
    """Add each compressed row's outer square, times its weight, to its group's in `grams`."""
    for row in range(groups.size):
        gram = grams[groups[row]]
        for cell in range(starts[row], starts[row + 1]):
            line, value = gram[columns[cell]], weights[row] * entries[cell]
            for other in range(starts[row], starts[row + 1]):
                line[np.uint64(columns[other])] += value * entries[other]
