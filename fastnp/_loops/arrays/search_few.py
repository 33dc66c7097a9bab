"""Searches of a short sorted array, in one call that makes its own table.

Even cells over the bulk of the keys give each value a first rank, and a window of the next keys
nearly always settles it without a branch. Crowded cells are bisected, so the answers are exact.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastnp._loops.arrays.spread import weight_of
from fastnp._loops.compiler.build import helper, loop
from fastnp._types import Floats

# Up to this many values, a second call to make a better table costs more than it saves.
FEW_VALUES = 16_384
_WINDOW = 4


@loop(writes="answers")
def look_up_few(
    keys: Floats, heights: Floats, total: float, values: Floats, answers: Floats
) -> None:
    """As `step_function`, with empty `heights` for none."""
    ranks = _ranks(keys, values)
    for i in range(values.size):
        height = heights[np.uint32(ranks[i])] if heights.size else ranks[i] / total
        answers[i] = height if values[i] == values[i] else np.nan


@loop(writes="slots")
def count_few(
    edges: Floats, values: Floats, weights: Floats | None, slots: NDArray[Any]
) -> tuple[float, float]:
    """Add rows to the slots of `count_slots`; return the sum of the weights, and of their squares.

    The sums are 0 if a value is NaN, a weight is not positive, or the edges do not increase.
    """
    sound = True
    total: float = 0  # whole numbers without weights, which add faster
    squares: float = 0
    for k in range(1, edges.size):
        sound &= edges[k - 1] < edges[k]
    if not sound:
        return 0, 0
    ranks = _ranks(edges[:-1], values)
    for i in range(values.size):
        weight, value = weight_of(weights, i), values[i]
        slots[np.uint32(ranks[i] + 2 * (value > edges[-1]))] += weight
        sound &= (value == value) & (weight > 0)
        total += weight
        squares += weight * weight
    return (total, squares) if sound else (0, 0)


@helper()
def _ranks(keys: Floats, values: Floats) -> NDArray[Any]:
    """The number of keys at or below each value; any for NaN."""
    size, index = keys.size, np.uint64
    # The cells span the keys, but far outliers must not stretch them.
    lower, upper = keys[size // 16], keys[-1 - size // 16]
    low, high = max(keys[0], lower - (upper - lower)), min(keys[-1], upper + (upper - lower))
    cells = 2 * size + 64
    scale = cells / (high - low) if 1e-300 < high - low < np.inf else 0.0
    starts = np.zeros(cells + 2, np.int32)
    homes, ranks = _cells(keys, low, scale, cells), _cells(values, low, scale, cells)
    for position in range(size):
        starts[np.uint32(homes[position] + 1)] = position + 1
    highest = starts[0]
    for cell in range(starts.size):
        highest = starts[cell] = max(starts[cell], highest)
    for i in range(values.size):
        value, home = values[i], index(ranks[i])
        rank, found = np.int64(starts[home]), _WINDOW
        if rank + _WINDOW <= size:
            found = 0
            for step in range(_WINDOW):
                found += keys[index(rank + step)] <= value
            rank += found
        if found == _WINDOW:
            stop = np.int64(starts[home + index(1)])
            while rank < stop:
                middle = (rank + stop) >> 1
                rank, stop = (middle + 1, stop) if keys[index(middle)] <= value else (rank, middle)
        ranks[i] = rank
    return ranks


@helper()
def _cells(values: Floats, low: float, scale: float, last: int) -> NDArray[Any]:
    cells, top = np.empty(values.size, np.int32), float(last)
    for i in range(values.size):
        place = (values[i] - low) * scale
        place = place if place > 0 else 0.0
        cells[i] = np.int32(place if place < top else top)
    return cells
