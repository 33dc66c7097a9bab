"""Exact sums of compact kernels, by one sweep over sorted data and sorted queries.

This is the updating of Fan and Marron (1994), made stable as by Seifert and others (1994).
The kernel is a polynomial between its breaks: the two ends of its window, and perhaps its centre.
So a sum needs only the moments of the points left of each break, which grow as t moves on. They
start afresh, about a new centre, whenever t has moved far enough for them to lose digits.

Merging the two orders one value at a time would mispredict a branch at every step. Instead each
round places a batch of queries among the next few points, and makes their running moments.
"""

from __future__ import annotations

import numpy as np

from fastnp._loops.arrays.search import first_beyond
from fastnp._loops.compiler.build import helper, loop
from fastnp._loops.compiler.lanes import LANES, Lanes, load, powers, spread, store, total
from fastnp._types import Floats, Ints

# The most queries in a round, and the most points that pass a break in it: about an L1 cache.
_BATCH = 64
_POINTS = 127


@loop(writes="sums error")
def compact_sums(
    part: int,
    begin: int,
    end: int,
    x: Floats,
    values: Floats,
    radius: float,
    transforms: Floats,
    span: float,
    rounding: float,
    t: Floats,
    order: Ints,
    sums: Floats,
    error: Floats,
) -> None:
    """At finite sorted t, fill `sums` (term, query), and `error` unless it is empty.

    Answers go to the places in `order`. `values` is (vector, point), with no columns if all are 1.
    With points at s and the query at g radii from a centre, `transforms[piece, power, j, k]` is the
    coefficient of g^j·s^k. A centre serves for `span` radii, and sums are right to `rounding` times
    the mass that has entered.
    """
    t, order = t[begin:end], order[begin:end]
    breaks, vectors, padded = transforms.shape[0] + 1, values.shape[0], transforms.shape[3]
    # A point is left of a break when x - t is less than this. The window includes both its ends.
    limits = np.empty(breaks)
    limits[1], limits[0], limits[-1] = 0.0, -radius, np.nextafter(radius, np.inf)
    # For each break: the points that have passed it, how many more have at each query, and the
    # moments after each number more. A last row carries moments to the next round.
    passed, ranks = np.zeros(breaks, dtype=np.int64), np.empty((breaks, _BATCH), dtype=np.int64)
    moments = np.empty((breaks, _POINTS + 2, vectors * padded))
    coming, found = np.empty(_POINTS), np.empty((sums.shape[0], _BATCH))
    start, stop, centre, tried = int(np.int64(0)), int(np.int64(0)), 0.0, int(np.int64(_BATCH))
    while start < t.size:
        if start == stop:
            stop = first_beyond(t, start + 1, t[start], span * radius)
            centre = t[start] + (t[stop - 1] - t[start]) / 2
            first = passed[0]
            for at in range(breaks):
                first = passed[at] = first_beyond(x, first, t[start], limits[at])
            _restart_moments(x, values, passed, centre, radius, moments)
        tried = min(tried, stop - start)
        placed = _place(x, passed, limits, t, start, tried, coming, ranks)
        last = min(placed, tried - 1)
        _run_moments(x, values, passed, ranks, last, centre, radius, moments)
        _evaluate(transforms, moments, ranks, centre, radius, t, start, placed, found)
        for i in range(placed):
            occupied = passed[-1] + ranks[-1, i] > passed[0] + ranks[0, i]
            query = np.uint64(order[np.uint64(start + i)])
            for term in range(sums.shape[0]):
                sums[term, query] = found[term, i] if occupied else 0.0
            if error.size:
                error[query] = rounding * moments[-1, ranks[-1, i], 0] if occupied else 0.0
        for at in range(breaks):
            passed[at] += ranks[at, last]
        start, tried = start + placed, min(2 * placed + 1, _BATCH)


@helper()
def _place(
    x: Floats,
    passed: Ints,
    limits: Floats,
    t: Floats,
    start: int,
    count: int,
    coming: Floats,
    ranks: Ints,
) -> int:
    """Rank `count` queries among the next points, and return how many fall short of the last."""
    placed = count
    for at in range(passed.size):
        first, margin = np.uint64(passed[at]), 0.0 - limits[at]
        most = min(_POINTS, x.size - passed[at])
        for i in range(most):
            coming[i] = x[first + np.uint64(i)]
        for i in range(np.uint64(most), np.uint64(_POINTS)):
            coming[i] = np.inf
        for i in range(count):
            ranks[at, i] = 0
        step = (_POINTS + 1) // 2
        while step:
            for i in range(count):
                rank = ranks[at, i]
                # The sign bit as a mask: the compiler would turn a comparison into a branch.
                past = np.float64(
                    coming[np.uint64(rank + step - 1)] - t[np.uint64(start + i)] + margin
                )
                ranks[at, i] = rank + (step & (past.view(np.int64) >> 63))
            step >>= 1
        while placed and ranks[at, placed - 1] == _POINTS:
            placed -= 1
    return placed


@helper()
def _restart_moments(
    x: Floats, values: Floats, passed: Ints, centre: float, radius: float, moments: Floats
) -> None:
    """Make each break carry the moments of the points from the first break up to it."""
    breaks, rows, row_size = moments.shape
    per_radius, padded = 1 / radius, row_size // values.shape[0]
    for column in range(0, row_size, LANES):
        vector, lowest, carried = column // padded, column % padded, spread(0.0)
        for at in range(breaks):
            for first in range(passed[max(at - 1, 0)], passed[at], _POINTS):
                added = spread(0.0)
                for i in range(np.uint64(first), np.uint64(min(first + _POINTS, passed[at]))):
                    value = values[vector, i] if values.size else 1.0
                    added += _powers_from(lowest, value, (x[i] - centre) * per_radius)
                carried += added
            store(moments, ((at + 1) * rows - 1) * row_size + column, carried)


@helper()
def _run_moments(
    x: Floats,
    values: Floats,
    passed: Ints,
    ranks: Ints,
    last: int,
    centre: float,
    radius: float,
    moments: Floats,
) -> None:
    """Write the moments after each point that passes a break by the query `last`."""
    breaks, rows, row_size = moments.shape
    per_radius, padded = 1 / radius, row_size // values.shape[0]
    for column in range(0, row_size, LANES):
        vector, lowest = column // padded, column % padded
        for at in range(breaks):
            row, first = at * rows * row_size + column, passed[at]
            carry = row + (rows - 1) * row_size
            # A round's points are added up on their own, so that rounding cannot pile up.
            before, added = load(moments, carry), spread(0.0)
            store(moments, row, before)
            for i in range(ranks[at, last]):
                offset = (x[np.uint64(first + i)] - centre) * per_radius
                value = values[vector, np.uint64(first + i)] if values.size else 1.0
                added += _powers_from(lowest, value, offset)
                store(moments, row + (i + 1) * row_size, before + added)
            store(moments, carry, before + added)


@helper()
def _evaluate(
    transforms: Floats,
    moments: Floats,
    ranks: Ints,
    centre: float,
    radius: float,
    t: Floats,
    start: int,
    count: int,
    sums: Floats,
) -> None:
    pieces, exponents, size, padded = transforms.shape
    _, rows, row_size = moments.shape
    per_radius = 1 / radius
    for term in range(sums.shape[0] if count else 0):
        for i in range(count):
            sums[term, i] = 0.0
        for piece in range(pieces):
            for lowest in range(0, padded, LANES):
                table = (piece * exponents + term % exponents) * size * padded + lowest
                left = piece * rows * row_size + term // exponents * padded + lowest
                right, highest = left + rows * row_size, size - 1 - lowest
                # Two queries go side by side, so that neither waits for its last step.
                for i in range(0, count, 2):
                    one, two = np.uint64(i), np.uint64(min(i + 1, count - 1))
                    first, second = np.uint64(start) + one, np.uint64(start) + two
                    g, next_g = (t[first] - centre) * per_radius, (t[second] - centre) * per_radius
                    factors = next_factors = load(transforms, table + highest * padded)
                    for j in range(highest - 1, -1, -1):
                        row = load(transforms, table + j * padded)
                        factors, next_factors = factors * g + row, next_factors * next_g + row
                    inside = load(moments, right + ranks[piece + 1, one] * row_size)
                    inside = inside - load(moments, left + ranks[piece, one] * row_size)
                    next_inside = load(moments, right + ranks[piece + 1, two] * row_size)
                    next_inside = next_inside - load(moments, left + ranks[piece, two] * row_size)
                    sums[term, one], sums[term, two] = (
                        sums[term, one] + total(factors * inside),
                        sums[term, two] + total(next_factors * next_inside),
                    )


@helper(inline=True)
def _powers_from(lowest: int, value: float, offset: float) -> Lanes:
    """value·offset^(lowest + k) in lane k, where `lowest` is a multiple of the number of lanes."""
    if lowest:
        step = offset**LANES
        value *= step if lowest == LANES else step ** (lowest // LANES)
    return powers(1.0, offset) * value
