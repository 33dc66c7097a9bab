"""A slow and sure interior point, for rows whose stiffness differs by more than rounding can hold.

Normal equations add every row's stiffness into one matrix, where the stiffest drown the others.
The augmented system keeps each multiplier as an unknown, and so loses no row.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import scipy

from fastnp._programs.rows import Rows
from fastnp._types import Floats

_MOST_STEPS = 100
_TO_BOUNDARY = 0.995
# Keeps the system regular where rows repeat, or leave a coefficient free.
_RIDGE = 1e-30
# Pivoting can join every pair of rows that share a column, so long columns fill the factors in.
_MOST_FILL = 4e6


def central_path(rows: Rows, linear: Floats) -> Iterator[tuple[Floats, Floats]]:
    """The step and the multipliers after each of Mehrotra's iterations; none if too costly."""
    fill = np.square(np.bincount(rows.columns), dtype=float).sum()
    if fill > _MOST_FILL + 100 * rows.entries.size:
        return
    sparse = scipy.sparse
    matrix = sparse.csr_array(
        (rows.entries, rows.columns.view(np.int32), rows.starts), shape=(rows.size, linear.size)
    )
    system = sparse.block_array([[None, matrix], [matrix.T, None]], format="csc")
    # A finite bound has a multiplier's room from it, and a price: that side's part of the residual.
    bounds = np.array([rows.lower, rows.upper])
    sides, owners = np.nonzero(np.abs(bounds) < 1e30)
    signs, inset = 1 - 2 * sides, np.minimum((rows.upper - rows.lower) / 2, 1)
    step, values = np.zeros(linear.size), np.clip(0, rows.lower + inset, rows.upper - inset)
    room = signs * (values[owners] - bounds[sides, owners])
    price = (1 + np.abs(rows.gain[owners])) / np.maximum(room, 1)

    for _ in range(_MOST_STEPS):
        compliance = rows.softness + np.bincount(owners, price / room, rows.size)
        diagonal = np.append(compliance + _RIDGE, np.full(linear.size, -_RIDGE))
        newton = (system + sparse.diags_array(diagonal)).tocsc()
        try:
            factors = sparse.linalg.splu(newton)
        except RuntimeError:  # singular
            return
        misfit = rows.gain - matrix @ step - rows.softness * values
        imbalance, target = values @ matrix + linear.ravel(), np.zeros(room.size)
        for _ in range(2):  # predict, then correct
            pull = np.bincount(owners, signs * target / room, rows.size)
            right = np.append(misfit + pull, -imbalance)
            change = factors.solve(right)
            change += factors.solve(right - newton @ change)
            to_room = signs * change[owners]
            to_price = (target - price * to_room) / room - price
            falls = np.append(-to_room / room, -to_price / price)
            length = _TO_BOUNDARY / falls.max(initial=_TO_BOUNDARY)
            before, after = room @ price, (room + length * to_room) @ (price + length * to_price)
            target = before / room.size * (after / before) ** 3 - to_room * to_price
        room, price = room + length * to_room, price + length * to_price
        step, values = step + length * change[rows.size :], values + length * change[: rows.size]
        yield step.reshape(linear.shape), values
