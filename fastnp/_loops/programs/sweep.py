"""Passes over the whole data of a quantile programme, and the copy of the rows that they draw.

A row of weight w is drawn with probability w (rate + Σ_j far_j x_j²) + t min(1, t / taper), where
t = w Σ_j near_j x_j² / |residual|, and the rate depends on its side of the curve. Its mark holds
whether it was drawn, and whether it lies below the curve once y has been jittered.
"""

from __future__ import annotations

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastnp._loops.compiler.build import helper, loop
from fastnp._loops.compiler.prefetch import prefetch
from fastnp._loops.compiler.transpose import transpose_block
from fastnp._loops.programs.rows import Compressed
from fastnp._types import Floats, Ints

Dense: TypeAlias = tuple[Floats, Floats]  # x; its centres above its factors
# y; weights, in no line, one, or one for each curve; and `curves`.
Inputs: TypeAlias = tuple[Floats, Floats, Floats]
Marks: TypeAlias = NDArray[np.uint8]
# The lines of `curves[j]`: coefficients, near, far, and settings.
COEF, NEAR, FAR, SETTINGS, CURVE_LINES = range(5)
LOWER, UPPER, JITTER, TAPER, RATE_BELOW, RATE_ABOVE, ROUNDING, SETTINGS_LENGTH = range(8)

# What a pass does: add up the slope of the loss, draw rows too, or check the last draw's marks.
SLOPE, DRAW, CHECK = range(3)
BELOW, DRAWN = 1, 2
GOLDEN = 0.6180339887498949
_PLASTIC = 0.7548776662466927
# Rows at a time: so few that the next tile arrives from memory while this one is worked on. The
# lines of a tile lie in one array at constant offsets, so the compiler sees that they do not
# overlap, and a little further apart, so that they do not share cache sets.
TILE, _LINE = 64, 72
_FIT, _NEARNESS, _LEVERAGE, _NOISE, _WEIGHT, _FORCE, _COLUMNS = range(0, 7 * _LINE, _LINE)
_CACHE_LINE = 8  # floats
_ROWS_AHEAD = 6  # from the row being gathered to the one being asked for from memory
# A row with a larger entry is scaled down, and its bounds up.
_LARGEST_ENTRY = 16.0


@helper(inline=True)
def row_noise(row: float) -> float:
    """A fixed number in (-1/2, 1/2) for each row, following no straight line."""
    turns = (row + 1) * _PLASTIC
    turns = (turns - np.floor(turns)) * (row + 1e3) * GOLDEN
    return turns - np.floor(turns) - 0.5


@helper(inline=True)
def _line_of(weights: Floats, curve: int) -> int:
    return curve if len(weights) > 1 else 0


@loop(writes="marks partial_sums")
def sweep(
    part: int,
    start: int,
    stop: int,
    dense: Dense | None,
    sparse: Compressed | None,
    inputs: Inputs,
    request: tuple[Ints, int, float],
    marks: Marks,
    partial_sums: Floats,
) -> None:
    """Add up the undrawn rows of tiles `start:stop`, by their multipliers.

    `request` holds the chosen curves, the task, and a phase that shifts the draws. The sums have
    room for three more columns. A check gives two sums instead: the loss, and what rows that were
    not drawn and have changed sides add to the duality gap.
    """
    (y, weights, curves), (chosen, task, phase) = inputs, request
    sums, columns = partial_sums[part], partial_sums.shape[2] - 3
    tile = np.empty(_COLUMNS + (0 if dense is None else columns + 3) * _LINE)
    for at in range(tile.size):
        tile[at] = 0.0
    for at in range(TILE):
        tile[_WEIGHT + at] = 1.0
        if dense is not None:
            tile[_COLUMNS + at] = 1.0
    for index in range(start, stop):
        # Every tile is full, which the compiler gains by. So the last one has rows `seen` before.
        first = index * TILE if (index + 1) * TILE < y.size else y.size - TILE
        seen = index * TILE - first
        for at in range(TILE):
            tile[_NOISE + at] = row_noise(np.float64(first) + np.int32(at))
        if dense is not None:
            _transpose(dense[0], dense[1], first, columns, tile)
        for turn in range(chosen.size):
            curve = chosen[turn]
            # A draw needs nearness as well as the fit, and leverage, which all curves share.
            last_line = COEF if task != DRAW else FAR if turn == 0 else NEAR
            for line in range(last_line + 1):
                if dense is not None:
                    _dense_sums(columns, curves[curve, line], line, tile)
                if sparse is not None:
                    _sparse_sums(sparse, first, curves[curve, line], line, tile)
            if len(weights) > 1 or (len(weights) == 1 and turn == 0):
                for at in range(TILE):
                    tile[_WEIGHT + at] = weights[_line_of(weights, curve), np.uint64(first + at)]
            jitter = 0.0 if task == CHECK else curves[curve, SETTINGS, JITTER]
            lower, upper = curves[curve, SETTINGS, LOWER], curves[curve, SETTINGS, UPPER]
            for at in range(TILE):
                residual = y[np.uint64(first + at)] - tile[_FIT + at] + jitter * tile[_NOISE + at]
                side = (lower if residual < 0 else upper) if at >= seen else 0.0
                tile[_FIT + at], tile[_FORCE + at] = residual, tile[_WEIGHT + at] * side
            if task == CHECK:
                _check(y, first, curves[curve, SETTINGS], tile, marks[curve], sums[curve])
                continue
            if task == DRAW:
                _draw(first, phase, curves[curve, SETTINGS], tile, marks[curve])
            if dense is not None:
                _add_dense(columns, tile, sums[curve])
            if sparse is not None:
                _add_sparse(sparse, first, tile, sums[curve])


@helper()
def _transpose(x: Floats, units: Floats, first: int, columns: int, tile: Floats) -> None:
    width = x.shape[1]
    for column in range(0, width, 4):
        line = _COLUMNS + (columns - width + column) * _LINE
        for at in range(0, TILE, 4):
            ahead = (width + column) * TILE + 4 * at
            prefetch(x[first], ahead)
            prefetch(x[first], ahead + _CACHE_LINE)
            transpose_block(x, units, first + at, column, tile, line + at, _LINE)


@helper(reorder=True)
def _dense_sums(columns: int, factors: Floats, line: int, tile: Floats) -> None:
    """Line `line` of the tile: its columns by their `factors`, squared unless those are `COEF`."""
    # Four columns at a time, since storing the sums costs more than adding to them.
    for column in range(0, columns, 4):
        lines = tile[_COLUMNS + column * _LINE :]
        f0, f1 = factors[column], factors[column + 1]
        f2, f3 = factors[column + 2], factors[column + 3]
        for at in range(TILE):
            x0, x1 = lines[at], lines[_LINE + at]
            x2, x3 = lines[2 * _LINE + at], lines[3 * _LINE + at]
            if line != COEF:
                x0, x1, x2, x3 = x0 * x0, x1 * x1, x2 * x2, x3 * x3
            place = np.uint64(line * _LINE + at)
            tile[place] = (tile[place] if column else 0.0) + f0 * x0 + f1 * x1 + f2 * x2 + f3 * x3


@helper(reorder=True)
def _add_dense(columns: int, tile: Floats, totals: Floats) -> None:
    for column in range(0, columns, 4):
        lines = tile[_COLUMNS + column * _LINE :]
        t0 = t1 = t2 = t3 = 0.0
        for at in range(TILE):
            force = tile[_FORCE + at]
            t0, t1 = t0 + force * lines[at], t1 + force * lines[_LINE + at]
            t2, t3 = t2 + force * lines[2 * _LINE + at], t3 + force * lines[3 * _LINE + at]
        totals[column] += t0
        totals[column + 1] += t1
        totals[column + 2] += t2
        totals[column + 3] += t3


@helper()
def _sparse_sums(rows: Compressed, first: int, factors: Floats, line: int, tile: Floats) -> None:
    starts, columns, entries = rows[0][first:], rows[1], rows[2]
    for at in range(TILE):
        total = 0.0
        for place in range(np.uint64(starts[at]), np.uint64(starts[at + 1])):
            entry = entries[place]
            total += factors[columns[place]] * (entry if line == COEF else entry * entry)
        tile[np.uint64(line * _LINE + at)] = total


@helper()
def _add_sparse(rows: Compressed, first: int, tile: Floats, totals: Floats) -> None:
    starts, columns, entries = rows[0][first:], rows[1], rows[2]
    for at in range(TILE):
        force = tile[_FORCE + at]
        for place in range(np.uint64(starts[at]), np.uint64(starts[at + 1])):
            totals[columns[place]] += force * entries[place]


@helper()
def _draw(first: int, phase: float, settings: Floats, tile: Floats, marks: Marks) -> None:
    taper, rate_below, rate_above = settings[TAPER], settings[RATE_BELOW], settings[RATE_ABOVE]
    for at in range(TILE):
        residual, weight = tile[_FIT + at], tile[_WEIGHT + at]
        turns = (np.float64(first) + np.int32(at)) * GOLDEN + phase
        far = tile[_LEVERAGE + at] + (rate_below if residual < 0 else rate_above)
        needed = (turns - np.floor(turns) - weight * far) * abs(residual)
        near = weight * tile[_NEARNESS + at]
        missed = (needed >= near) | (needed * abs(residual) * taper > near * near)
        tile[_FORCE + at] = tile[_FORCE + at] if missed else 0.0
        marks[np.uint64(first + at)] = (BELOW if residual < 0 else 0) + (0 if missed else DRAWN)


@helper(reorder=True)
def _check(
    y: Floats, first: int, settings: Floats, tile: Floats, marks: Marks, totals: Floats
) -> None:
    rounding, loss, excess = settings[ROUNDING], 0.0, 0.0
    for at in range(TILE):
        row = np.uint64(first + at)
        residual, force, mark = tile[_FIT + at], tile[_FORCE + at], marks[row]
        loss += force * residual
        wrong = (residual if mark == BELOW else -residual) - rounding * (1 + abs(y[row]))
        excess += tile[_WEIGHT + at] * wrong if (wrong > 0) & (mark < DRAWN) & (force != 0) else 0.0
    totals[0] += loss
    totals[1] += excess * (settings[UPPER] - settings[LOWER])


@loop(writes="copies found counts")
def gather(
    part: int,
    first: int,
    last: int,
    dense: Dense | None,
    sparse: Compressed | None,
    inputs: Inputs,
    request: tuple[Ints, Ints],
    copies: Compressed,
    found: Floats,
    counts: Floats,
) -> None:
    """Copy out some rows, each to the columns of its curve. `request` holds the rows and curves.

    `found` gets their residual, jitter, inclusion probability and bounds, and the factor that they
    were divided by. `counts[part, curve]` gets how many each entry of `near` accounts for.
    """
    (y, weights, curves), (rows, owners), (starts, columns, entries) = inputs, request, copies
    for index in range(first, last):
        curve, row, later = (
            owners[index],
            rows[index],
            rows[min(index + _ROWS_AHEAD, rows.size - 1)],
        )
        start, stop = np.uint64(starts[index]), np.uint64(starts[index + 1])
        prefetch(y, later)
        if dense is not None:
            x, units = dense
            for ahead in range(0, x.shape[1] + _CACHE_LINE - 1, _CACHE_LINE):
                prefetch(x[later], ahead)
            entries[start], after_ones = 1.0, starts[index + 1] - x.shape[1]
            for j in range(x.shape[1]):
                entries[np.uint64(after_ones + j)] = (x[row, j] - units[0, j]) * units[1, j]
        coef, near, far = curves[curve, COEF], curves[curve, NEAR], curves[curve, FAR]
        fit = nearness = leverage = largest = 0.0
        for place in range(start, stop):
            column = place - start
            if sparse is not None:
                source = np.uint64(sparse[0][row]) + column
                column, entries[place] = np.uint64(sparse[1][source]), sparse[2][source]
            columns[place], entry = column, entries[place]
            fit += coef[column] * entry
            nearness += near[column] * entry * entry
            leverage += far[column] * entry * entry
            largest = abs(entry) if abs(entry) > largest else largest

        settings, tally = curves[curve, SETTINGS], counts[part, curve]
        weight = weights[_line_of(weights, curve), row] if len(weights) else 1.0
        residual, jitter = y[row] - fit, settings[JITTER] * row_noise(np.float64(row))
        close = min(weight * nearness / (abs(residual + jitter) + 1e-300), 1e9)
        close *= min(1.0, close / settings[TAPER])
        rate = settings[RATE_BELOW] if residual + jitter < 0 else settings[RATE_ABOVE]
        probability = close + weight * (leverage + rate)
        share = close / (probability * nearness) if 1e-300 < probability * nearness < 1e300 else 0.0
        scale = largest / _LARGEST_ENTRY if largest > _LARGEST_ENTRY else 1.0
        shrink, shift = 1 / scale, np.uint64(curve * tally.size)
        for place in range(start, stop):
            column, entry = columns[place], entries[place]
            tally[column] += share * near[column] * entry * entry
            columns[place], entries[place] = column + shift, entry * shrink
        found[0, index], found[1, index] = residual * shrink, jitter * shrink
        found[2, index], found[3, index] = probability, weight * scale * settings[LOWER]
        found[4, index], found[5, index] = weight * scale * settings[UPPER], scale
