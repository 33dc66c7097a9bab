"""Least squares on banded rows with a few dense columns, for a dozen strengths at once.

Rows are rotated into U'DU, with U unit upper triangular, by Gentleman's rotations, which need no
square root. Unlike the normal equations, this survives knots that nearly coincide. Weights and
pivots are kept as their inverses, so that no rotation has to wait for the last one's division.
"""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from fastnp._loops.compiler.build import helper, loop, prange
from fastnp._loops.compiler.lanes import LANES, Lanes, load, spread, store, total
from fastnp._types import Floats, Ints

# The problem is to fit u + Na to y. Rows are values, and the column of each one's first, which
# never falls. The data's come with y, and the sum of squares that no fit reaches. The penalty's are
# no wider and see u alone; they come with N, and the first of the u held at zero, one for each a.
Observations: TypeAlias = tuple[Floats, Ints, Floats, float]
Prior: TypeAlias = tuple[Floats, Ints, Floats, int]

SPENT = 1e-10  # squares below this share of their like leave a coefficient undetermined
_RING = 8  # a power of two, and at least any width
EMPTY = 1e150  # the inverse of a pivot that no row has reached: finite, so it needs no branch
LARGE = 1e100  # a running product of pivots goes into the logarithm before it passes this


@loop(writes="sums band border")
def triangulate(
    data: Observations, prior: Prior, logs: Floats, sums: Floats, band: Floats, border: Floats
) -> None:
    """Eliminate u and then a, at each of some dozens of log strengths.

    The two rows of `sums` receive what `Path.likelihood` returns. Unless they are empty, `band`
    and `border` receive R = √D U at the first strength: its columns for u, and those for a and y.
    """
    for group in prange(logs.size // LANES):
        triangulate_lanes(data, prior, logs, np.int64(group) * LANES, sums, band, border)


@helper()
def triangulate_lanes(
    data: Observations,
    prior: Prior,
    logs: Floats,
    start: np.int64,
    sums: Floats,
    band: Floats,
    border: Floats,
) -> None:
    """`triangulate` for the dozen log strengths from `start` on."""
    (values, first, y, rest), (penalty, penalty_first, null, pin) = data, prior
    (size, nullity), width = null.shape, values.shape[1]
    dense, length = nullity + 1, width + nullity + 1
    slot = length * LANES
    # A ring of the banded pivots still open, and then the dense ones.
    pivots, row = np.empty((_RING + dense) * slot), np.empty(slot)
    for place in range(_RING + dense):
        _clear(pivots, place * slot, length, 0 if place < _RING else place - _RING + width)
    for lane in range(LANES):
        row[lane] = np.exp(-logs[start + lane])
    product, penalty_variance = spread(1.0), load(row, 0)
    store(sums, start, load(logs, start) * float(nullity - size))
    fitted = held = np.int64(0)
    for column in range(size + dense):
        alive = width if width < size - column else size - column
        while True:
            if fitted < first.size and first[fitted] == column:
                for entry in range(width):
                    store(row, entry * LANES, spread(values[fitted, entry]))
                for k in range(nullity):
                    value = 0.0
                    for entry in range(alive):
                        value += values[fitted, entry] * null[column + entry, k]
                    store(row, (width + k) * LANES, spread(value))
                store(row, slot - LANES, spread(y[fitted]))
                variance, fitted = spread(1.0), fitted + 1
            elif held < penalty_first.size and penalty_first[held] == column:
                for entry in range(length):
                    value = penalty[held, entry] if entry < penalty.shape[1] else 0.0
                    store(row, entry * LANES, spread(value))
                variance, held = penalty_variance, held + 1
            else:
                break
            for step in range(alive):
                if pin <= column + step < pin + nullity:
                    continue
                base = ((column + step) & (_RING - 1)) * slot
                lead = load(row, step * LANES)
                keep, take, variance = _rotation(pivots, base, lead, variance)
                _rotate(pivots, base - step * LANES, row, step + 1, width, lead, keep, take)
                _rotate(pivots, base, row, width, length, lead, keep, take)
            for step in range(width, length):
                base = (_RING + step - width) * slot
                lead = load(row, step * LANES)
                keep, take, variance = _rotation(pivots, base + step * LANES, lead, variance)
                _rotate(pivots, base, row, step + 1, length, lead, keep, take)

        base = (column & (_RING - 1) if column < size else _RING + column - size) * slot
        diagonal = base if column < size else base + (width + column - size) * LANES
        closing = column == size + nullity
        if closing:
            store(sums, logs.size + start, 1.0 / load(pivots, diagonal) + rest)
        else:
            product = product * load(pivots, diagonal)
        if closing or not total(product + 1.0 / product) < LARGE:
            store(row, 0, product)
            product = spread(1.0)
            for lane in range(LANES):
                sums[0, start + lane] -= np.log(row[lane])
        if len(band):
            root, pivots[diagonal] = 1 / np.sqrt(pivots[diagonal]), 1.0
            for entry in range(width):
                band[column, entry] = root * pivots[base + entry * LANES]
            for entry in range(dense):
                border[column, entry] = root * pivots[base + (width + entry) * LANES]
        _clear(pivots, base, length, np.int64(0))


@helper(inline=True)
def _clear(pivots: Floats, base: int, length: int, diagonal: int | np.int64) -> None:
    for entry in range(length):
        store(pivots, base + entry * LANES, spread(EMPTY if entry == diagonal else 0.0))


@helper(inline=True)
def _rotation(
    pivots: Floats, place: int, lead: Lanes, variance: Lanes
) -> tuple[Lanes, Lanes, Lanes]:
    """Update a pivot. Return the shares of its row and of the new row, and the new variance."""
    before = load(pivots, place)
    gain = lead * before
    widened = variance + lead * gain
    inverse = 1.0 / widened
    store(pivots, place, before * (variance * inverse))
    return variance * inverse, gain * inverse, widened


@helper(inline=True)
def _rotate(
    pivots: Floats,
    base: int,
    row: Floats,
    start: int,
    stop: int,
    lead: Lanes,
    keep: Lanes,
    take: Lanes,
) -> None:
    for entry in range(start, stop):
        value, held = load(row, entry * LANES), load(pivots, base + entry * LANES)
        store(row, entry * LANES, value - lead * held)
        store(pivots, base + entry * LANES, keep * held + take * value)


@loop(writes="squares")
def balance_pieces(data: Observations, prior: Prior, squares: Floats) -> tuple[int, float]:
    """The strengths at which a piece's data and penalty weigh the same, and the data's weight.

    `squares` is two rows of zeros. The strengths go into the first, and their count is returned.
    """
    largest = weight = 0.0
    for side in range(2):
        values, first = prior[:2] if side else data[:2]
        for row in range(first.size):
            for entry in range(values.shape[1]):
                squares[side, first[row]] += values[row, entry] * values[row, entry]
    for piece in range(squares.shape[1]):
        weight += squares[0, piece]
        largest = squares[0, piece] if squares[0, piece] > largest else largest
    count = 0
    for piece in range(squares.shape[1]):
        if squares[0, piece] > SPENT * largest and squares[1, piece] > 0:
            squares[0, count] = squares[0, piece] / squares[1, piece]
            count += 1
    return count, weight
