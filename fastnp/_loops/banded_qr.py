"""Least squares on banded rows with a few dense columns, for a dozen strengths at once.

Rows are rotated into U'DU, with U unit upper triangular, by Gentleman's rotations, which need no
square root. Unlike the normal equations, this survives knots that nearly coincide.
"""

from __future__ import annotations

import numpy as np

from fastnp._loops.build import helper, loop, prange
from fastnp._loops.lanes import LANES, add_to, load, spread, store
from fastnp._types import Bools, Floats, Ints

_EMPTY = 1e-150  # a pivot that no row has reached: as good as 0, and safe to divide by
_LARGE = 1e100  # a running product of pivots goes into the logarithm before it passes this


@loop(writes="factor log_determinants tails")
def triangulate(
    rows: Floats,
    first: Ints,
    penalised: Bools,
    width: int,
    size: int,
    strengths: Floats,
    factor: Floats,
    log_determinants: Floats,
    tails: Floats,
) -> None:
    """Eliminate the first `size` banded columns, with `penalised` rows weighted by each strength.

    A row holds `width` banded values from column `first` on, then the dense columns; `first` never
    falls. `strengths` and `log_determinants`, of D, have shape (groups, LANES). `tails[group]`
    receives the lower triangle of what remains of the dense columns' cross-products, by lanes.
    Unless it is empty, `factor` receives the rows of U at the first strength, with D for their 1s.
    """
    for group in prange(len(strengths)):
        _triangulate(
            rows, first, penalised, width, size, strengths[group], factor,
            log_determinants[group], tails[group],
        )  # fmt: skip


@helper()
def _triangulate(
    rows: Floats,
    first: Ints,
    penalised: Bools,
    width: int,
    size: int,
    strengths: Floats,
    factor: Floats,
    log_determinant: Floats,
    tail: Floats,
) -> None:
    length = rows.shape[1]
    slots = 16  # a ring of the pivots still open: a power of two, above any width
    ring, row = np.zeros(slots * length * LANES), np.empty(length * LANES)
    product = np.ones(LANES)
    for slot in range(slots):
        store(ring, slot * length * LANES, spread(_EMPTY))
    index = 0
    for column in range(size + 1):
        while index < len(rows) and (first[index] == column or column == size):
            for entry in range(length):
                store(row, entry * LANES, spread(rows[index, entry]))
            weight = load(strengths, 0) if penalised[index] else spread(1.0)
            for step in range(min(width, size - column)):
                base = ((column + step) & (slots - 1)) * length * LANES
                lead, before = load(row, step * LANES), load(ring, base)
                after = before + weight * lead * lead
                inverse = 1.0 / after
                keep, take = before * inverse, weight * lead * inverse
                store(ring, base, after)
                weight = weight * keep
                for entry in range(step + 1, length):
                    place = base + (entry - step if entry < width else entry) * LANES
                    value, held = load(row, entry * LANES), load(ring, place)
                    store(row, entry * LANES, value - lead * held)
                    store(ring, place, keep * held + take * value)
            for i in range(length - width):
                scaled = weight * load(row, (width + i) * LANES)
                for j in range(i + 1):
                    place = (i * (length - width) + j) * LANES
                    add_to(tail, place, scaled * load(row, (width + j) * LANES))
            index += 1
        if column < size:
            base = (column & (slots - 1)) * length * LANES
            store(product, 0, load(product, 0) * load(ring, base))
            for lane in range(LANES):
                if not 1 / _LARGE < product[lane] < _LARGE:
                    log_determinant[lane] += np.log(product[lane])
                    product[lane] = 1.0
            for entry in range(length):
                if len(factor):
                    factor[column, entry] = ring[base + entry * LANES]
                store(ring, base + entry * LANES, spread(0.0 if entry else _EMPTY))
    for lane in range(LANES):
        log_determinant[lane] += np.log(product[lane])


@loop(writes="windows")
def window_roots(factor: Floats, windows: Floats) -> None:
    """Upper triangular roots of the blocks along the diagonal of (U'DU)⁻¹, from the last one back.

    `windows` holds zeros on entry. Roots keep twice the digits that the blocks themselves would.
    """
    last = windows.shape[1] - 1
    work = np.zeros((last + 1, last + 1))
    for column in range(len(factor) - 1, -1, -1):
        # The window drops its last variable, so rotations can empty its last column.
        for i in range(last - 1, -1, -1):
            length = np.sqrt(work[i, i] ** 2 + work[i, last] ** 2)
            if length > 0:
                cosine, sine = work[i, i] / length, work[i, last] / length
                for j in range(i + 1):
                    near, far = work[j, i], work[j, last]
                    work[j, i], work[j, last] = cosine * near + sine * far, cosine * far - sine * near
        window = windows[column]
        window[0, 0] = 1 / np.sqrt(factor[column, 0])
        for i in range(last):
            for j in range(i, last):
                window[i + 1, j + 1] = work[i, j]
                window[0, j + 1] -= factor[column, i + 1] * work[i, j]
        for i in range(last + 1):
            for j in range(i, last + 1):
                work[i, j] = window[i, j]
