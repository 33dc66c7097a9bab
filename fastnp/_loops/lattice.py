"""Spread points over a lattice in two or three dimensions, by quadratic B-splines.

Unlike linear binning, this adds the same variance wherever a point lies, a quarter of a squared
step, so a narrower kernel can take it back.
"""

from __future__ import annotations

import numpy as np

from fastnp._loops.build import helper, loop, prange
from fastnp._types import Floats, Ints


@loop(writes="masses")
def spread_points(
    x: Floats, weights: Floats, low: Floats, rates: Floats, shape: Ints, masses: Floats
) -> None:
    """Add each block of rows to its own flat lattice in `masses`. Empty `weights` are ones.

    Node k of a column is at low + (k - 1) / rate, and `shape` leaves a node beyond every point.
    """
    blocks = masses.shape[0]
    for block in prange(blocks):
        start = x.shape[0] * np.int64(block) // blocks
        stop = x.shape[0] * (np.int64(block) + 1) // blocks
        _spread_block(x[start:stop], weights[start:stop], low, rates, shape, masses[block])


@helper()
def _spread_block(
    x: Floats, weights: Floats, low: Floats, rates: Floats, shape: Ints, masses: Floats
) -> None:
    last = low.size - 1
    row_low, row_rate = low[last - 1], rates[last - 1]
    column_low, column_rate = low[last], rates[last]
    line, plane = shape[last], shape[last] * shape[last - 1]
    for point in range(x.shape[0]):
        weight = weights[point] if weights.size else 1.0
        row, down = _shares((x[point, last - 1] - row_low) * row_rate)
        column, across = _shares((x[point, last] - column_low) * column_rate)
        corner = row * line + column
        if last == 1:
            _add_square(masses, corner, line, weight, down, across)
        else:
            layer, deep = _shares((x[point, 0] - low[0]) * rates[0])
            for step in range(3):
                start = corner + (layer + step) * plane
                _add_square(masses, start, line, weight * deep[step], down, across)


@helper(reorder=True, inline=True)
def _add_square(
    masses: Floats, corner: int, line: int, weight: float, down: tuple, across: tuple
) -> None:
    for row in range(3):
        share = weight * down[row]
        for column in range(3):
            masses[np.uint64(corner + row * line + column)] += share * across[column]


@helper(inline=True)
def _shares(position: float) -> tuple[int, tuple[float, float, float]]:
    """The first of the three nodes around a position, and the share of each."""
    nearest = np.rint(position)
    offset = position - nearest
    before, after = 0.5 - offset, 0.5 + offset
    return int(nearest), (0.5 * before * before, 0.75 - offset * offset, 0.5 * after * after)
