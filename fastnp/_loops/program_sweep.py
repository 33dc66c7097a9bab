"""Passes over the whole data of a quantile programme, and the copy of the rows that they draw.

A row of weight w is drawn with chance w (rate + Σ_j far_j x_j²) + t min(1, t / taper), where
t = w Σ_j near_j x_j² / |residual|, and the rate depends on its side of the curve. Its mark holds
whether it was drawn, and whether it lies below the curve once y has been jittered.
"""

from __future__ import annotations

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastnp._loops.build import helper, loop, prange
from fastnp._loops.program_rows import Columns, Compressed
from fastnp._types import Floats, Ints

Dense: TypeAlias = tuple[Floats, Floats]  # x; its centres above its factors
Marks: TypeAlias = NDArray[np.uint8]
# The lines of `curves[j]`: coefficients, near, far, and settings.
COEF, NEAR, FAR, SETTINGS, CURVE_LINES = range(5)
LOWER, UPPER, JITTER, TAPER, RATE_BELOW, RATE_ABOVE, ROUNDING, SETTINGS_LENGTH = range(8)

BELOW, DRAWN = 1, 2
GOLDEN = 0.6180339887498949
_PLASTIC = 0.7548776662466927
# Rows at a time. The lines of a tile lie in one array at constant offsets, so the compiler sees
# that they do not overlap, and a little further apart, so that they do not share cache sets.
_TILE, _LINE = 256, 264
_FIT, _NEARNESS, _LEVERAGE, _NOISE, _DRAW, _WEIGHT, _FORCE, _COLUMNS = range(0, 8 * _LINE, _LINE)
# A row with a larger entry is scaled down, and its bounds up.
_LARGEST_ENTRY = 16.0


@helper(inline=True)
def _fraction(number: float) -> float:
    return number - np.floor(number)


@helper(inline=True)
def _noise(row: float) -> float:
    """A fixed number in (-1/2, 1/2) for each row, following no straight line."""
    return _fraction(_fraction((row + 1) * _PLASTIC) * (row + 1e3) * GOLDEN) - 0.5


@loop(writes="marks sums")
def sweep(
    dense: Dense | None,
    sparse: Compressed | None,
    y: Floats,
    weights: Floats,
    curves: Floats,
    columns: int,
    chosen: Ints,
    phase: float,
    marks: Marks,
    sums: Floats,
) -> None:
    """Mark the rows for the `chosen` curves, and add those not drawn, by their multipliers.

    `weights` has no line, one, or one for each curve. The lines of `curves` and `sums` have room
    for three more columns. `phase` shifts the draws. If it is negative, the marks are checked
    instead: `sums[block, curve, :2]` gets the loss, and what rows that were not drawn and have
    changed sides add to the duality gap.
    """
    for block in prange(len(sums)):
        own = int(np.int64(block))
        _sweep_block(dense, sparse, y, weights, curves, columns, chosen, phase, marks, sums, own)


@helper()
def _sweep_block(
    dense: Dense | None,
    sparse: Compressed | None,
    y: Floats,
    weights: Floats,
    curves: Floats,
    columns: int,
    chosen: Ints,
    phase: float,
    marks: Marks,
    sums: Floats,
    block: int,
) -> None:
    tile = np.zeros(_COLUMNS + (0 if dense is None else columns + 3) * _LINE)
    stop = y.size * (block + 1) // len(sums)
    for first in range(y.size * block // len(sums), stop, _TILE):
        count = min(_TILE, stop - first)
        if dense is not None:
            _transpose(dense[0], dense[1], first, count, columns, tile)
        # The first turn finds what all curves share: leverage, as if it were one's nearness.
        for turn in range(-1 if phase >= 0 else 0, chosen.size):
            curve = chosen[max(turn, 0)]
            coef, rates = curves[curve, COEF], curves[curve, FAR if turn < 0 else NEAR]
            if dense is not None:
                _dense_sums(count, columns, coef, rates, tile)
            if sparse is not None:
                _sparse_sums(sparse, first, count, coef, rates, tile)
            if turn < 0:
                _share(first, count, phase, tile)
                continue
            line = min(curve, len(weights) - 1)
            for at in range(count * (turn == 0 or line > 0)):
                tile[_WEIGHT + at] = weights[line, np.uint64(first + at)] if line >= 0 else 1.0
            settings, total = curves[curve, SETTINGS], sums[block, curve]
            if phase < 0:
                _check(y, first, count, settings, tile, marks[curve], total)
                continue
            _draw(y, first, count, settings, tile, marks[curve])
            if dense is not None:
                _add_dense(count, columns, tile, total)
            if sparse is not None:
                _add_sparse(sparse, first, count, tile, total)


@helper()
def _transpose(
    x: Floats, frame: Floats, first: int, count: int, columns: int, tile: Floats
) -> None:
    after_ones = _COLUMNS + (columns - x.shape[1]) * _LINE
    for at in range(count):
        tile[_COLUMNS + at], row = 1.0, np.uint64(first + at)
        for column in range(x.shape[1]):
            place = np.uint64(after_ones + column * _LINE + at)
            tile[place] = (x[row, column] - frame[0, column]) * frame[1, column]


@helper()
def _share(first: int, count: int, phase: float, tile: Floats) -> None:
    for at in range(count):
        tile[_LEVERAGE + at], tile[_NOISE + at] = (
            tile[_NEARNESS + at],
            _noise(np.float64(first) + np.int32(at)),
        )
        tile[_DRAW + at] = _fraction((np.float64(first) + np.int32(at)) * GOLDEN + phase)


@helper(reorder=True)
def _dense_sums(count: int, columns: int, coef: Floats, rates: Floats, tile: Floats) -> None:
    # Four columns at a time, since storing the sums costs more than adding to them.
    for column in range(0, columns, 4):
        lines, more = tile[_COLUMNS + column * _LINE :], column > 0
        c0, c1, c2, c3 = coef[column], coef[column + 1], coef[column + 2], coef[column + 3]
        r0, r1, r2, r3 = rates[column], rates[column + 1], rates[column + 2], rates[column + 3]
        for at in range(count):
            x0, x1, x2, x3 = (
                lines[at],
                lines[_LINE + at],
                lines[2 * _LINE + at],
                lines[3 * _LINE + at],
            )
            fit, nearness = tile[_FIT + at] if more else 0.0, tile[_NEARNESS + at] if more else 0.0
            tile[_FIT + at] = fit + c0 * x0 + c1 * x1 + c2 * x2 + c3 * x3
            tile[_NEARNESS + at] = (
                nearness + r0 * x0 * x0 + r1 * x1 * x1 + r2 * x2 * x2 + r3 * x3 * x3
            )


@helper(reorder=True)
def _add_dense(count: int, columns: int, tile: Floats, totals: Floats) -> None:
    for column in range(0, columns, 4):
        lines = tile[_COLUMNS + column * _LINE :]
        t0 = t1 = t2 = t3 = 0.0
        for at in range(count):
            force = tile[_FORCE + at]
            t0, t1 = t0 + force * lines[at], t1 + force * lines[_LINE + at]
            t2, t3 = t2 + force * lines[2 * _LINE + at], t3 + force * lines[3 * _LINE + at]
        totals[column] += t0
        totals[column + 1] += t1
        totals[column + 2] += t2
        totals[column + 3] += t3


@helper()
def _sparse_sums(
    rows: Compressed, first: int, count: int, coef: Floats, rates: Floats, tile: Floats
) -> None:
    starts, columns, entries = rows[0][first:], rows[1], rows[2]
    for at in range(count):
        fit = nearness = 0.0
        for place in range(np.uint64(starts[at]), np.uint64(starts[at + 1])):
            column, entry = columns[place], entries[place]
            fit += coef[column] * entry
            nearness += rates[column] * entry * entry
        tile[_FIT + at], tile[_NEARNESS + at] = fit, nearness


@helper()
def _add_sparse(rows: Compressed, first: int, count: int, tile: Floats, totals: Floats) -> None:
    starts, columns, entries = rows[0][first:], rows[1], rows[2]
    for at in range(count):
        force = tile[_FORCE + at]
        for place in range(np.uint64(starts[at]), np.uint64(starts[at + 1])):
            totals[columns[place]] += force * entries[place]


@helper()
def _draw(y: Floats, first: int, count: int, settings: Floats, tile: Floats, marks: Marks) -> None:
    lower, upper, jitter, taper = (
        settings[LOWER],
        settings[UPPER],
        settings[JITTER],
        settings[TAPER],
    )
    rate_below, rate_above = settings[RATE_BELOW], settings[RATE_ABOVE]
    for at in range(count):
        row, weight = np.uint64(first + at), tile[_WEIGHT + at]
        residual = y[row] - tile[_FIT + at] + jitter * tile[_NOISE + at]
        far = tile[_LEVERAGE + at] + (rate_below if residual < 0 else rate_above)
        needed = (tile[_DRAW + at] - weight * far) * abs(residual)
        near = weight * tile[_NEARNESS + at]
        missed = (needed >= near) | (needed * abs(residual) * taper > near * near)
        tile[_FORCE + at] = weight * (lower if residual < 0 else upper) * missed
        marks[row] = BELOW * (residual < 0) + DRAWN * (1 - missed)


@helper(reorder=True)
def _check(
    y: Floats, first: int, count: int, settings: Floats, tile: Floats, marks: Marks, totals: Floats
) -> None:
    lower, upper, rounding = settings[LOWER], settings[UPPER], settings[ROUNDING]
    loss = excess = 0.0
    for at in range(count):
        row, weight = np.uint64(first + at), tile[_WEIGHT + at]
        residual, mark = y[row] - tile[_FIT + at], marks[row]
        loss += weight * residual * (lower if residual < 0 else upper)
        wrong = (residual if mark == BELOW else -residual) - rounding * (1 + abs(y[row]))
        excess += weight * wrong if (wrong > 0) & (mark < DRAWN) else 0.0
    totals[0] += loss
    totals[1] += excess * (upper - lower)


@loop(writes="columns entries found counts")
def gather(
    dense: Dense | None,
    sparse: Compressed | None,
    y: Floats,
    weights: Floats,
    curves: Floats,
    owners: Ints,
    rows: Ints,
    starts: Ints,
    columns: Columns,
    entries: Floats,
    found: Floats,
    counts: Floats,
) -> None:
    """Copy out `rows`, each to the columns of its owner's coefficients.

    `found` gets their residual, jitter, chance, bounds, and the factor that they were divided by.
    `counts[curve]` gets how many of them each entry of `near` accounts for.
    """
    if dense is not None:
        x, frame = dense
    if sparse is not None:
        all_starts, all_columns, all_entries = sparse
    for index in range(rows.size):
        curve, row = np.uint64(owners[index]), rows[index]
        start, stop = np.uint64(starts[index]), np.uint64(starts[index + 1])
        fit = nearness = leverage = largest = 0.0
        for place in range(start, stop):
            column, entry = place - start, 1.0
            if dense is not None:
                own = np.int64(place) + x.shape[1] - np.int64(stop)
                if own >= 0:
                    entry = (x[row, own] - frame[0, own]) * frame[1, own]
            if sparse is not None:
                source = np.uint64(all_starts[row]) + column
                column, entry = np.uint64(all_columns[source]), all_entries[source]
            columns[place], entries[place] = column, entry
            fit += curves[curve, COEF, column] * entry
            nearness += curves[curve, NEAR, column] * entry * entry
            leverage += curves[curve, FAR, column] * entry * entry
            largest = max(largest, abs(entry))

        weight = weights[min(owners[index], len(weights) - 1), row] if len(weights) else 1.0
        residual, jitter = y[row] - fit, curves[curve, SETTINGS, JITTER] * _noise(np.float64(row))
        near = min(weight * nearness / (abs(residual + jitter) + 1e-300), 1e9)
        near *= min(1.0, near / curves[curve, SETTINGS, TAPER])
        leverage += curves[curve, SETTINGS, RATE_BELOW if residual + jitter < 0 else RATE_ABOVE]
        chance, scale = near + weight * leverage, max(largest / _LARGEST_ENTRY, 1.0)
        share = near / chance / nearness if 0 < chance * nearness < 1e300 else 0.0
        shrink, shift = 1 / scale, curve * np.uint64(counts.shape[1])
        for place in range(start, stop):
            column, entry = columns[place], entries[place]
            counts[curve, column] += share * curves[curve, NEAR, column] * entry * entry
            columns[place], entries[place] = column + shift, entry * shrink
        found[0, index], found[1, index], found[2, index] = (
            residual * shrink,
            jitter * shrink,
            chance,
        )
        found[3, index] = weight * scale * curves[curve, SETTINGS, LOWER]
        found[4, index], found[5, index] = weight * scale * curves[curve, SETTINGS, UPPER], scale
