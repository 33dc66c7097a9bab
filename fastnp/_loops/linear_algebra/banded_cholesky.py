"""What `banded_qr` finds for a cubic spline under roughness, ten times sooner, where it is safe.

Cholesky's method needs only the normal equations, but loses the digits by which a pivot falls
below its diagonal entry. Where those are many, the rotations take over.
"""

from __future__ import annotations

import math

import numpy as np

from fastnp._loops.compiler.build import helper
from fastnp._loops.compiler.lanes import LANES, load, spread, store, total
from fastnp._loops.linear_algebra.banded_qr import (
    EMPTY,
    LARGE,
    Observations,
    Prior,
    triangulate_lanes,
)
from fastnp._types import Floats

WIDTH, NULLITY = 4, 2
# A row of the normal equations holds its band, and then its entries for a and y.
_LENGTH = WIDTH + NULLITY + 1
_SLOT = _LENGTH * LANES
_MOST_FALL = 3e6  # of the pivots, summed over them all


@helper()
def normal_rows(data: Observations, null: Floats) -> Floats:
    """The upper half of the cross-products of the data's rows, for u, a and y."""
    (values, first, y, _), size = data, len(null)
    rows = np.zeros((size + WIDTH, _LENGTH))
    for row in range(first.size):
        start, level, slope = np.uint64(first[row]), 0.0, 0.0
        for j in range(WIDTH):
            level += values[row, j] * null[start + np.uint64(j), 0]
            slope += values[row, j] * null[start + np.uint64(j), 1]
        dense = level, slope, y[row]
        for j in range(WIDTH):
            for k in range(j, WIDTH):
                rows[start + np.uint64(j), k - j] += values[row, j] * values[row, k]
            for k in range(NULLITY + 1):
                rows[start + np.uint64(j), WIDTH + k] += values[row, j] * dense[k]
        for j in range(NULLITY + 1):
            for k in range(j, NULLITY + 1):
                rows[size + j, WIDTH + k] += dense[j] * dense[k]
    return rows


@helper()
def eliminate_lanes(
    data: Observations,
    normal: Floats | None,
    prior: Prior,
    logs: Floats,
    start: np.int64,
    sums: Floats,
    band: Floats,
    border: Floats,
) -> None:
    """`triangulate_lanes`, from the data's `normal_rows` if those are given."""
    if normal is not None:  # noqa: SIM102 (alone, this test spares the compiler the branch)
        if _factor(normal, data[3], prior, logs, start, sums, band, border):
            return
    triangulate_lanes(data, prior, logs, start, sums, band, border)


@helper()
def _factor(
    normal: Floats,
    rest: float,
    prior: Prior,
    logs: Floats,
    start: np.int64,
    sums: Floats,
    band: Floats,
    border: Floats,
) -> bool:
    penalty, first, null, pin = prior
    size = len(null)
    bends, work = np.zeros((size, WIDTH)), np.empty((len(normal) + 1) * _SLOT)
    spare, corner = len(normal) * _SLOT, size * _SLOT + WIDTH * LANES
    for row in range(first.size):
        for j in range(WIDTH):
            for k in range(j, WIDTH):
                bends[np.uint64(first[row] + j), k - j] += penalty[row, j] * penalty[row, k]
    for lane in range(LANES):
        work[spare + lane] = math.exp(logs[start + lane])
        sums[0, start + lane] = -NULLITY * math.log(EMPTY)  # as the rotations count the pins
    strengths = load(work, spare)
    for column in range(len(normal)):
        for entry in range(_LENGTH):
            bend = bends[column, entry] if entry < WIDTH and column < size else 0.0
            store(work, column * _SLOT + entry * LANES, strengths * bend + normal[column, entry])

    product, falls = spread(1.0), spread(0.0)
    for column in range(size + NULLITY):
        base, lead = column * _SLOT, 0 if column < size else WIDTH + column - size
        if pin <= column < pin + NULLITY:
            continue
        pivot = load(work, base + lead * LANES)
        inverse = 1.0 / pivot
        if column < size:
            fall = (strengths * bends[column, 0] + normal[column, 0]) * inverse
            product = product * (strengths * inverse)
            for step in range(1, WIDTH):
                share, below = load(work, base + step * LANES) * inverse, base + step * _SLOT
                for entry in range(step, _LENGTH):
                    place = below + (entry - step if entry < WIDTH else entry) * LANES
                    store(work, place, load(work, place) - share * load(work, base + entry * LANES))
        else:
            fall, product = normal[column, lead] * inverse, product * inverse
        for j in range(max(column - size + 1, 0), NULLITY + 1):
            share = load(work, base + (WIDTH + j) * LANES) * inverse
            for k in range(j, NULLITY + 1):
                place = corner + j * _SLOT + k * LANES
                known = load(work, base + (WIDTH + k) * LANES)
                store(work, place, load(work, place) - share * known)
        falls = falls + fall * fall
        if column == size + NULLITY - 1 or (
            column % 4 == 0 and not total(product + 1.0 / product) < LARGE
        ):
            store(work, spare, product)
            product = spread(1.0)
            for lane in range(LANES):
                sums[0, start + lane] -= math.log(work[spare + lane])
    store(sums, logs.size + start, load(work, corner + NULLITY * (_SLOT + LANES)) + rest)

    for column in range(size + NULLITY if len(band) else 0):
        base, lead = column * _SLOT, 0 if column < size else WIDTH + column - size
        root = 0.0 if pin <= column < pin + NULLITY else 1 / math.sqrt(work[base + lead * LANES])
        for entry in range(WIDTH):
            band[column, entry] = root * work[base + entry * LANES]
        for entry in range(NULLITY + 1):
            border[column, entry] = root * work[base + (WIDTH + entry) * LANES]
    return total(falls) < _MOST_FALL**2
