"""Exact sums of compact kernels, by one sweep over sorted data and sorted queries.

The kernel is a polynomial between its breaks: the two ends of its window, and perhaps its centre.
So a sum needs only the moments of the points left of each break, which grow as t moves on. They
start afresh, about a new centre, whenever t has moved far enough for them to lose digits.
"""

from __future__ import annotations

import numpy as np

from fastnp._loops.build import helper, loop, prange
from fastnp._loops.lanes import LANES, Lanes, load, powers, spread, store, total
from fastnp._types import Floats, Ints

# Queries whose moments are found, and then used, while they are in the L1 cache.
_BATCH = 64
# Long runs of points are added this many at a time, so that rounding cannot pile up.
_RUN = 64


@loop(writes="sums error")
def compact_sums(
    x: Floats,
    values: Floats,
    radius: float,
    transforms: Floats,
    span: float,
    rounding: float,
    t: Floats,
    order: Ints,
    tasks: int,
    sums: Floats,
    error: Floats,
) -> None:
    """For finite sorted t, fill `sums` (term, query), and `error` unless it is empty, at `order`.

    `values` is (vector, point), with no columns if all are 1. With points at s and the query at g
    radii from a centre, `transforms[piece, power, j, k]` is the coefficient of g^j·s^k. A centre
    serves for `span` radii, and moments are right to `rounding` times their mass.
    """
    for task in prange(tasks):
        start, stop = t.size * np.int64(task) // tasks, t.size * (np.int64(task) + 1) // tasks
        queries, places = t[start:stop], order[start:stop]
        _sweep(x, values, radius, transforms, span, rounding, queries, places, sums, error)


@helper()
def _sweep(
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
    breaks, series = transforms.shape[0] + 1, (values.shape[0], transforms.shape[3])
    # A point is left of a break when x - t is less than this. The window includes both its ends.
    limits = np.empty(breaks)
    limits[1], limits[0], limits[-1] = 0.0, -radius, np.nextafter(radius, np.inf)
    # How many points are left of each break, and their moments, at each query of a batch. The last
    # row carries them from one batch to the next.
    ranks = np.empty((breaks, _BATCH + 1), dtype=np.int64)
    moments = np.empty((breaks, _BATCH + 1, *series))
    start = first_point = np.int64(0)
    while start < t.size:
        stop = _skip(t, start + 1, t[start], span * radius)
        centre = t[start] + (t[stop - 1] - t[start]) / 2
        first_point = _skip(x, first_point, t[start], -radius)
        for at in range(breaks):
            ranks[at, _BATCH] = first_point
            for vector in range(series[0]):
                for k in range(series[1]):
                    moments[at, _BATCH, vector, k] = 0.0
        for first in range(start, stop, _BATCH):
            batch = t[first : min(first + _BATCH, stop)]
            _advance(x, values, centre, radius, limits, batch, ranks, moments)
            _evaluate(transforms, centre, radius, batch, ranks, moments, order, first, sums)
            for i in range(batch.size if error.size else 0):
                occupied = ranks[-1, i] > ranks[0, i]
                error[order[first + i]] = rounding * moments[-1, i, 0, 0] * occupied
        start = stop


@helper()
def _advance(
    x: Floats,
    values: Floats,
    centre: float,
    radius: float,
    limits: Floats,
    t: Floats,
    ranks: Ints,
    moments: Floats,
) -> None:
    breaks, rows, vectors, padded = moments.shape
    row_size, per_radius = vectors * padded, 1 / radius
    for at in range(breaks):
        limit, point = limits[at], ranks[at, _BATCH]
        for column in range(0, row_size, LANES):
            vector, lowest = np.uint64(column // padded), column % padded
            start = at * rows * row_size + column
            before, added = load(moments, start + _BATCH * row_size), spread(0.0)
            point = ranks[at, _BATCH]
            for i in range(t.size):
                query = t[i]
                while point + _RUN < x.size and x[np.uint64(point + _RUN)] - query < limit:
                    run = spread(0.0)
                    for other in range(np.uint64(point), np.uint64(point + _RUN)):
                        value = values[vector, other] if values.size else 1.0
                        run += _powers_from(lowest, value, (x[other] - centre) * per_radius)
                    added, point = added + run, point + _RUN
                while point < x.size and x[np.uint64(point)] - query < limit:
                    value = values[vector, np.uint64(point)] if values.size else 1.0
                    offset = (x[np.uint64(point)] - centre) * per_radius
                    added, point = added + _powers_from(lowest, value, offset), point + 1
                ranks[at, i] = point
                store(moments, start + i * row_size, before + added)
            store(moments, start + _BATCH * row_size, before + added)
        ranks[at, _BATCH] = point


@helper()
def _evaluate(
    transforms: Floats,
    centre: float,
    radius: float,
    t: Floats,
    ranks: Ints,
    moments: Floats,
    order: Ints,
    first: int,
    sums: Floats,
) -> None:
    pieces, count, size, padded = transforms.shape
    _, rows, vectors, _ = moments.shape
    row_size, per_radius = vectors * padded, 1 / radius
    for term in range(vectors * count):
        power, column = term % count, term // count * padded
        for i in range(t.size):
            offset, result = (t[i] - centre) * per_radius, spread(0.0)
            for lowest in range(0, padded, LANES):
                for piece in range(pieces):
                    start = (piece * count + power) * size * padded + lowest
                    factors = load(transforms, start + (size - 1 - lowest) * padded)
                    for j in range(size - 2 - lowest, -1, -1):
                        factors = factors * offset + load(transforms, start + j * padded)
                    left = (piece * rows + i) * row_size + column + lowest
                    inside = load(moments, left + rows * row_size) - load(moments, left)
                    result += factors * inside
            place = np.uint64(order[np.uint64(first + i)])
            sums[term, place] = total(result) if ranks[pieces, i] > ranks[0, i] else 0.0


@helper(inline=True)
def _powers_from(lowest: int, value: float, offset: float) -> Lanes:
    for _ in range(0, lowest, LANES):
        value *= offset**LANES
    return powers(value, offset)


@helper()
def _skip(ordered: Floats, start: int, origin: float, limit: float) -> int:
    """The first position from `start` whose value is at least `limit` past `origin`."""
    step = 1
    while start + step <= ordered.size and ordered[start + step - 1] - origin < limit:
        start, step = start + step, 2 * step
    while step > 1:
        step //= 2
        if start + step <= ordered.size and ordered[start + step - 1] - origin < limit:
            start += step
    return start
