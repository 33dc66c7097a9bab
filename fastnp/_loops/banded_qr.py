"""Least squares on banded rows with a few dense columns, for a dozen strengths at once.

Rows are rotated into U'DU, with U unit upper triangular, by Gentleman's rotations, which need no
square root. Unlike the normal equations, this survives knots that nearly coincide. Weights and
pivots are kept as their inverses, so that no rotation has to wait for the last one's division.
"""

from __future__ import annotations

import numpy as np

from fastnp._loops.build import helper, loop, prange
from fastnp._loops.lanes import LANES, Lanes, load, spread, store, total
from fastnp._types import Bools, Floats, Ints

_RING = 8  # a power of two, and at least any width
_EMPTY = 1e150  # the inverse of a pivot that no row has reached: finite, so it needs no branch
_LARGE = 1e100  # a running product of pivots goes into the logarithm before it passes this


@loop(writes="factor sums")
def triangulate(
    rows: Floats,
    first: Ints,
    penalised: Bools,
    width: int,
    size: int,
    strengths: Floats,
    factor: Floats,
    sums: Floats,
) -> None:
    """Eliminate `size` banded columns and then the dense ones, for each group of `strengths`.

    A row holds `width` banded values from column `first` on, then the dense columns; `first` never
    falls, and banded columns from `size` on are ignored. A `penalised` row has the strength as its
    weight. `sums[group]` holds zeros, and receives the log determinant of D without its last
    entry, and that entry. Unless it is empty, `factor` receives the rows of R = √D U at the first
    strength, laid out as `rows` are.
    """
    for group in prange(len(strengths)):
        _triangulate(rows, first, penalised, width, size, strengths[group], factor, sums[group])


@helper()
def _triangulate(
    rows: Floats,
    first: Ints,
    penalised: Bools,
    width: int,
    size: int,
    strengths: Floats,
    factor: Floats,
    sums: Floats,
) -> None:
    length = rows.shape[1]
    dense, slot = length - width, length * LANES
    # A ring of the banded pivots still open, and then the dense ones.
    pivots, row = np.zeros((_RING + dense) * slot), np.empty(slot)
    for place in range(_RING + dense):
        entry = 0 if place < _RING else place - _RING + width
        store(pivots, place * slot + entry * LANES, spread(_EMPTY))
    product, penalty_variance = np.ones(LANES), 1.0 / load(strengths, 0)
    index = 0
    for column in range(size + dense):
        while index < len(rows) and (first[index] == column or column == size):
            for entry in range(length):
                store(row, entry * LANES, spread(rows[index, entry]))
            variance = penalty_variance if penalised[index] else spread(1.0)
            for step in range(min(width, size - column)):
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
            index += 1

        base = (column & (_RING - 1) if column < size else _RING + column - size) * slot
        diagonal = base if column < size else base + (width + column - size) * LANES
        closing = column == size + dense - 1
        if closing:
            store(sums, LANES, 1.0 / load(pivots, diagonal))
        else:
            store(product, 0, load(product, 0) * load(pivots, diagonal))
        if closing or not total(load(product, 0) + 1.0 / load(product, 0)) < _LARGE:
            for lane in range(LANES):
                sums[0, lane] -= np.log(product[lane])
                product[lane] = 1.0
        if len(factor):
            root, pivots[diagonal] = 1 / np.sqrt(pivots[diagonal]), 1.0
            for entry in range(length):
                factor[column, entry] = root * pivots[base + entry * LANES]
        for entry in range(length):
            store(pivots, base + entry * LANES, spread(0.0 if entry else _EMPTY))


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
