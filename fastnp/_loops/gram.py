"""Weighted cross-products of a design's columns and y, for dense, banded and sparse rows."""

from __future__ import annotations

import numpy as np

from fastnp._loops.build import helper, loop, prange
from fastnp._types import Floats, Ints

# Rows transposed at a time: long enough to vectorise, short enough for the L1 or L2 cache.
_TILE = 128
_BLOCK = 8 * _TILE


@loop(writes="sums")
def dense_gram(
    x: Floats, centre: Floats, factor: Floats, y: Floats, weights: Floats, sums: Floats
) -> None:
    """Add to each `sums[block]` the lower triangle of Z'WZ, where Z = [1, (x - centre) factor, y].

    `y` and `weights` may be empty. The side of `sums` is a multiple of 3, at least Z's width.
    """
    blocks, rows = len(sums), len(x)
    for block in prange(blocks):
        start, stop = rows * np.int64(block) // blocks, rows * (np.int64(block) + 1) // blocks
        _dense_block(x[start:stop], centre, factor, y[start:stop], weights[start:stop], sums[block])


@helper()
def _dense_block(
    x: Floats, centre: Floats, factor: Floats, y: Floats, weights: Floats, sums: Floats
) -> None:
    rows, columns = x.shape
    tile = np.zeros((len(sums), _TILE))
    weighted = np.zeros((len(sums), _TILE)) if weights.size else tile
    for start in range(0, rows, _TILE):
        part, targets = x[start : start + _TILE], y[start : start + _TILE]
        count = len(part)
        _transpose(part, centre, factor, tile)
        for row in range(targets.size):
            tile[columns + 1, row] = targets[row]
        masses = weights[start : start + _TILE]
        for column in range(columns + 2):
            source, line = tile[column], weighted[column]
            for row in range(masses.size):
                line[row] = source[row] * masses[row]
        add_products(tile, weighted, count, sums)


@helper()
def _transpose(x: Floats, centre: Floats, factor: Floats, tile: Floats) -> None:
    for row in range(len(x)):
        tile[0, row] = 1.0
    for column in range(x.shape[1]):
        line, shift, stretch = tile[column + 1], centre[column], factor[column]
        for row in range(len(x)):
            line[row] = (x[row, column] - shift) * stretch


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


@loop(writes="sums")
def banded_gram(values: Floats, first: Ints, weights: Floats, sums: Floats) -> None:
    """Add each row's weighted outer product to `sums[block, first[row]]`, lower triangle only."""
    blocks, rows = len(sums), len(values)
    for block in prange(blocks):
        start, stop = rows * np.int64(block) // blocks, rows * (np.int64(block) + 1) // blocks
        _banded_block(values[start:stop], first[start:stop], weights[start:stop], sums[block])


@helper(reorder=True)
def _banded_block(values: Floats, first: Ints, weights: Floats, sums: Floats) -> None:
    rows, width = values.shape
    for row in range(rows):
        cell = first[row]
        weight = weights[row] if weights.size else 1.0
        for i in range(width):
            scaled = weight * values[row, i]
            for j in range(i + 1):
                sums[cell, i, j] += scaled * values[row, j]


@loop(writes="out")
def dense_times(x: Floats, centre: Floats, factor: Floats, coef: Floats, out: Floats) -> None:
    """`out[row, k] = [1, (x[row] - centre) * factor] @ coef[k]`."""
    for block in prange((len(x) + _BLOCK - 1) // _BLOCK):
        start = np.int64(block) * _BLOCK
        _times_block(x[start : start + _BLOCK], centre, factor, coef, out[start:])


@helper()
def _times_block(x: Floats, centre: Floats, factor: Floats, coef: Floats, out: Floats) -> None:
    tile, totals = np.empty((coef.shape[1], _TILE)), np.empty(_TILE)
    for start in range(0, len(x), _TILE):
        part, answers = x[start : start + _TILE], out[start:]
        _transpose(part, centre, factor, tile)
        for k in range(len(coef)):
            for row in range(len(part)):
                totals[row] = 0.0
            for column in range(len(tile)):
                line, slope = tile[column], coef[k, column]
                for row in range(len(part)):
                    totals[row] += slope * line[row]
            for row in range(len(part)):
                answers[row, k] = totals[row]


@loop(writes="out")
def banded_times(
    values: Floats, first: Ints, steps: tuple[int, ...], coef: Floats, out: Floats
) -> None:
    """`out[row] = values[row] @ coef[first[row]:][:width]`, wrapping round the end of `coef`.

    The width is the length of `steps`, which the compiler knows.
    """
    for row in prange(len(values)):
        for k in range(coef.shape[1]):
            total = 0.0
            for j in range(len(steps)):
                column = first[row] + j
                total += (
                    values[row, j] * coef[np.uint64(column - len(coef) * (column >= len(coef))), k]
                )
            out[row, k] = total


@loop(writes="sums")
def sparse_gram(
    starts: Ints, columns: Ints, entries: Floats, weights: Floats, sums: Floats
) -> None:
    """Add to each `sums[block]` the lower triangle of Φ'WΦ, from sorted compressed rows."""
    blocks, rows = len(sums), starts.size - 1
    for block in prange(blocks):
        start, stop = rows * np.int64(block) // blocks, rows * (np.int64(block) + 1) // blocks
        _sparse_block(starts[start : stop + 1], columns, entries, weights[start:stop], sums[block])


@helper(reorder=True)
def _sparse_block(
    starts: Ints, columns: Ints, entries: Floats, weights: Floats, sums: Floats
) -> None:
    for row in range(starts.size - 1):
        places, values = columns[starts[row] : starts[row + 1]], entries[starts[row] :]
        weight = weights[row] if weights.size else 1.0
        for i in range(places.size):
            line, scaled = np.uint64(places[i]), weight * values[i]
            for j in range(i + 1):
                sums[line, np.uint64(places[j])] += scaled * values[j]
