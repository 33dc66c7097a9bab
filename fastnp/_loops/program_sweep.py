"""Passes over the whole data of a quantile programme, and the copy of the rows that they draw.

A row is drawn with chance min(1, weight × Σ_j x_j² (far_j + near_j / |residual|)). Its mark holds
whether it was drawn, and whether it lies below the curve once y has been jittered.
"""

from __future__ import annotations

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastnp._loops.build import helper, loop, prange
from fastnp._loops.program_rows import Columns, Compressed
from fastnp._types import Floats, Ints

Dense: TypeAlias = tuple[Floats, Floats, Floats]  # x, centre, factor
Marks: TypeAlias = NDArray[np.uint8]
# Coefficients (q, p), near (q, p), far (p,), and for each curve: τ - 1, τ, jitter, rounding error.
Curves: TypeAlias = tuple[Floats, Floats, Floats, Floats]

BELOW, DRAWN = 1, 2
GOLDEN = 0.6180339887498949
_PLASTIC = 0.7548776662466927
_TILE = 256
# A row with a larger entry is scaled down, and its bounds up.
_LARGEST_ENTRY = 16.0


@helper(inline=True)
def _fraction(number: float) -> float:
    return number - np.floor(number)


@helper(inline=True)
def _noise(row: int) -> float:
    """A fixed number in (-1/2, 1/2) for each row, following no straight line."""
    return _fraction(_fraction((row + 1) * _PLASTIC) * (row + 1e3) * GOLDEN) - 0.5


@loop(writes="marks sums")
def sweep(
    dense: Dense | None,
    sparse: Compressed | None,
    y: Floats,
    weights: Floats,
    curves: Curves,
    chosen: Ints,
    phase: float,
    marks: Marks,
    sums: Floats,
) -> None:
    """Mark the rows for the `chosen` curves, and add those not drawn, by their multipliers.

    `weights` has no line, one, or one for each curve. `phase` shifts the draws. If it is negative,
    the marks are checked instead: `sums[block, curve, :2]` gets the loss, and what rows that were
    not drawn and have changed sides add to the duality gap.
    """
    blocks = len(sums)
    for block in prange(blocks):
        start, stop = y.size * np.int64(block) // blocks, y.size * (np.int64(block) + 1) // blocks
        _sweep_block(
            dense, sparse, y, weights, curves, chosen, phase, marks, start, stop, sums[block]
        )


@helper()
def _sweep_block(
    dense: Dense | None,
    sparse: Compressed | None,
    y: Floats,
    weights: Floats,
    curves: Curves,
    chosen: Ints,
    phase: float,
    marks: Marks,
    start: int,
    stop: int,
    sums: Floats,
) -> None:
    coef, near, far, settings = curves
    tile = np.zeros((0 if dense is None else far.size, _TILE))
    work = np.zeros((7, _TILE))
    fit, nearness, leverage, force, ones = work[0], work[1], work[2], work[3], work[4]
    noise, draws = work[5], work[6]
    for row in range(_TILE):
        ones[row] = 1.0
    for first in range(start, stop, _TILE):
        last = min(first + _TILE, stop)
        if dense is not None:
            _transpose(dense[0][first:last], dense[1], dense[2], tile)
        if phase >= 0:
            if dense is not None:
                _dense_sums(tile, far, far, fit, leverage)
            if sparse is not None:
                _sparse_sums(sparse, first, last, far, far, fit, leverage)
            for row in range(_TILE):
                noise[row] = _noise(first + row)
                draws[row] = _fraction((first + row) * GOLDEN + phase)
        for curve in chosen:
            if dense is not None:
                _dense_sums(tile, coef[curve], near[curve], fit, nearness)
            if sparse is not None:
                _sparse_sums(sparse, first, last, coef[curve], near[curve], fit, nearness)
            masses = weights[min(curve, len(weights) - 1)][first:last] if len(weights) else ones
            own, total = marks[curve][first:last], sums[curve]
            if phase < 0:
                _check(y[first:last], fit, masses, settings[curve], own, total)
                continue
            _draw(y[first:last], masses, settings[curve], work, own)
            if dense is not None:
                _add_dense(tile, force, last - first, total)
            if sparse is not None:
                _add_sparse(sparse, first, last, force, total)


@helper()
def _transpose(x: Floats, centre: Floats, factor: Floats, tile: Floats) -> None:
    intercept = len(tile) - centre.size
    for row in range(_TILE * intercept):
        tile[0, row] = 1.0
    for column in range(centre.size):
        line, shift, stretch = tile[column + intercept], centre[column], factor[column]
        for row in range(len(x)):
            line[row] = (x[row, column] - shift) * stretch


@helper(reorder=True)
def _dense_sums(tile: Floats, coef: Floats, rates: Floats, fit: Floats, squares: Floats) -> None:
    for row in range(_TILE):
        fit[row] = squares[row] = 0.0
    for column in range(len(tile)):
        line, slope, rate = tile[column], coef[column], rates[column]
        for row in range(_TILE):
            entry = line[row]
            fit[row] += slope * entry
            squares[row] += rate * entry * entry


@helper(reorder=True)
def _add_dense(tile: Floats, force: Floats, count: int, totals: Floats) -> None:
    for column in range(len(tile)):
        line, total = tile[column], 0.0
        for row in range(count):
            total += force[row] * line[row]
        totals[column] += total


@helper()
def _sparse_sums(
    rows: Compressed,
    first: int,
    last: int,
    coef: Floats,
    rates: Floats,
    fit: Floats,
    squares: Floats,
) -> None:
    starts, columns, entries = rows[0][first:], rows[1], rows[2]
    for row in range(last - first):
        fitted = squared = 0.0
        for place in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            column, entry = columns[place], entries[place]
            fitted += coef[column] * entry
            squared += rates[column] * entry * entry
        fit[row], squares[row] = fitted, squared


@helper()
def _add_sparse(rows: Compressed, first: int, last: int, force: Floats, totals: Floats) -> None:
    starts, columns, entries = rows[0][first:], rows[1], rows[2]
    for row in range(last - first):
        factor = force[row]
        for place in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            totals[columns[place]] += factor * entries[place]


@helper()
def _draw(y: Floats, weights: Floats, settings: Floats, work: Floats, marks: Marks) -> None:
    fit, nearness, leverage, force = work[0], work[1], work[2], work[3]
    noise, draws = work[5], work[6]
    lower, upper, jitter = settings[0], settings[1], settings[2]
    for row in range(y.size):
        residual, weight = y[row] - fit[row] + jitter * noise[row], weights[row]
        missed = (draws[row] - weight * leverage[row]) * abs(residual) >= weight * nearness[row]
        force[row] = weight * (lower if residual < 0 else upper) if missed else 0.0
        marks[row] = BELOW * (residual < 0) + DRAWN * (not missed)


@helper(reorder=True)
def _check(
    y: Floats, fit: Floats, weights: Floats, settings: Floats, marks: Marks, totals: Floats
) -> None:
    lower, upper, rounding = settings[0], settings[1], settings[3]
    loss = excess = 0.0
    for row in range(y.size):
        residual, mark = y[row] - fit[row], marks[row]
        loss += weights[row] * residual * (lower if residual < 0 else upper)
        wrong = (residual if mark == BELOW else -residual) - rounding * (1 + abs(y[row]))
        excess += weights[row] * wrong if (wrong > 0) & (mark < DRAWN) else 0.0
    totals[0] += loss
    totals[1] += excess * (upper - lower)


@loop(writes="columns entries found counts")
def gather(
    dense: Dense | None,
    sparse: Compressed | None,
    y: Floats,
    curves: Curves,
    owners: Ints,
    rows: Ints,
    columns: Columns,
    entries: Floats,
    found: Floats,
    counts: Floats,
) -> None:
    """Copy out `rows`, each to the columns of its owner's coefficients.

    `found` gets their residual, jitter, chance per unit of weight, and the factor that they were
    divided by. `counts[curve]` gets how many of them each `near` accounts for.
    """
    coef, near, far, settings = curves
    stop = 0
    for index in range(rows.size):
        curve, row, start = owners[index], rows[index], stop
        if dense is not None:
            x, centre, factor = dense
            stop = start + far.size
            own_columns, own, source = columns[start:stop], entries[start:stop], x[row]
            own[0] = 1.0
            scaled = own[far.size - centre.size :]
            for place in range(centre.size):
                scaled[place] = (source[place] - centre[place]) * factor[place]
            for place in range(far.size):
                own_columns[place] = place
        if sparse is not None:
            first = sparse[0][row]
            stop = start + sparse[0][row + 1] - first
            own_columns, own = columns[start:stop], entries[start:stop]
            for place in range(own.size):
                own_columns[place], own[place] = sparse[1][first + place], sparse[2][first + place]

        slopes, rates, tally = coef[curve], near[curve], counts[curve]
        fit = nearness = leverage = largest = 0.0
        for place in range(own.size):
            column, entry = own_columns[place], own[place]
            fit += slopes[column] * entry
            nearness += rates[column] * entry * entry
            leverage += far[column] * entry * entry
            largest = max(largest, abs(entry))
        residual, jitter = y[row] - fit, settings[curve, 2] * _noise(row)
        distance = max(abs(residual + jitter), 1e-300)
        share = 1 / (nearness + leverage * distance) if 0 < nearness < 1e300 else 0.0
        shrink = _LARGEST_ENTRY / max(largest, _LARGEST_ENTRY)
        for place in range(own.size):
            column, entry = own_columns[place], own[place]
            tally[column] += share * rates[column] * entry * entry
            own_columns[place], own[place] = column + curve * slopes.size, entry * shrink
        found[0, index], found[1, index] = residual * shrink, jitter * shrink
        found[2, index], found[3, index] = leverage + nearness / distance, 1 / shrink
