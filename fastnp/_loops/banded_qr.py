"""Least squares on banded rows with a few dense columns, for a dozen strengths at once.

Rows are rotated into U'DU, with U unit upper triangular, by Gentleman's rotations, which need no
square root. Unlike the normal equations, this survives knots that nearly coincide. Weights and
pivots are kept as their inverses, so that no rotation has to wait for the last one's division.
"""

from __future__ import annotations

import numpy as np

from fastnp._loops.build import helper, loop, prange
from fastnp._loops.lanes import LANES, load, spread, store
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
    slot = length * LANES
    # A ring of the banded pivots still open, and then the dense ones.
    pivots, row = np.zeros((_RING + length - width) * slot), np.empty(slot + LANES)
    for place in range(_RING + length - width):
        store(
            pivots,
            (place * length + (0 if place < _RING else place - _RING + width)) * LANES,
            spread(_EMPTY),
        )
    store(row, slot, spread(1.0))  # the running product of the pivots
    index = 0
    for column in range(size + length - width):
        while index < len(rows) and (first[index] == column or column == size):
            for entry in range(length):
                store(row, entry * LANES, spread(rows[index, entry]))
            variance = 1.0 / load(strengths, 0) if penalised[index] else spread(1.0)
            for step in range(length):
                if size - column <= step < width:
                    continue
                banded = step < width
                base = ((column + step) % _RING if banded else _RING + step - width) * slot
                diagonal = base if banded else base + step * LANES
                lead, before = load(row, step * LANES), load(pivots, diagonal)
                gain = lead * before
                widened = variance + lead * gain
                inverse = 1.0 / widened
                keep, take, variance = variance * inverse, gain * inverse, widened
                store(pivots, diagonal, before * keep)
                for entry in range(step + 1, length):
                    place = base + (entry - step if entry < width else entry) * LANES
                    value, held = load(row, entry * LANES), load(pivots, place)
                    store(row, entry * LANES, value - lead * held)
                    store(pivots, place, keep * held + take * value)
            index += 1
        base = (column % _RING if column < size else _RING + column - size) * slot
        diagonal = base if column < size else base + (width + column - size) * LANES
        closing = column == size + length - width - 1
        for lane in range(LANES):
            sums[1, lane] = 1 / pivots[diagonal + lane]
            row[slot + lane] *= 1.0 if closing else sums[1, lane]
            if closing or not 1 / _LARGE < row[slot + lane] < _LARGE:
                sums[0, lane] += np.log(row[slot + lane])
                row[slot + lane] = 1.0
        if len(factor):
            root, pivots[diagonal] = np.sqrt(sums[1, 0]), 1.0
            for entry in range(length):
                factor[column, entry] = root * pivots[base + entry * LANES]
        for entry in range(length):
            store(pivots, base + entry * LANES, spread(0.0 if entry else _EMPTY))
