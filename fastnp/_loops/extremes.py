"""Column extremes, the check for missing values and the private copy, in one pass."""

from __future__ import annotations

import numpy as np

from fastnp._loops.build import helper, loop, prange
from fastnp._types import Floats

# Running extremes kept side by side: enough to vectorise, few enough to stay in the L1 cache.
_LANES = 1024
_BLOCK_VALUES = 1 << 16


def column_extremes(table: Floats, copy: Floats | None = None) -> tuple[Floats, Floats]:
    """The least and greatest value of each column; the greatest is NaN if any value is.

    `table` is C-ordered and not empty. If `copy` is given, it receives the values.
    """
    rows, columns = table.shape
    if columns == 1:  # NumPy vectorises only this case, and needs no compiling
        if copy is not None:
            copy[...] = table
        return np.minimum.reduce(table), np.maximum.reduce(table)
    blocks = min(rows, 1 + table.size // (_BLOCK_VALUES + 64 * columns))
    low, high = np.empty((blocks, columns)), np.empty((blocks, columns))
    flat_copy = np.empty(0) if copy is None else copy.ravel()
    _scan(table.ravel(), flat_copy, low, high, work=0.3 * table.size)
    return (low[0], high[0]) if blocks == 1 else (low.min(axis=0), high.max(axis=0))


@loop(writes="copy low high")
def _scan(values: Floats, copy: Floats, low: Floats, high: Floats) -> None:
    blocks, columns = low.shape
    rows = values.size // columns
    for block in prange(blocks):
        start = rows * np.int64(block) // blocks * columns
        stop = rows * (np.int64(block) + 1) // blocks * columns
        _scan_block(values[start:stop], copy[start:stop], low[block], high[block])


@helper()
def _scan_block(values: Floats, copy: Floats, low: Floats, high: Floats) -> None:
    # Integer minima vectorise where those of floats do not, and NaN lies beyond the infinities.
    bits, low_bits, high_bits = values.view(np.int64), low.view(np.int64), high.view(np.int64)
    columns = low.size
    width = columns * max(1, _LANES // columns // 16 * 16)
    lanes = np.empty((2, min(width, values.size)), dtype=np.int64)
    lane_low, lane_high = lanes[0], lanes[1]
    for lane in range(lane_low.size):
        lane_low[lane] = lane_high[lane] = _ordered(bits[lane])
    for start in range(0, values.size, width):
        part, target = bits[start : start + width], copy[start : start + width].view(np.int64)
        for lane in range(part.size):
            key = _ordered(part[lane])
            lane_low[lane], lane_high[lane] = min(lane_low[lane], key), max(lane_high[lane], key)
        for lane in range(target.size):
            target[lane] = part[lane]
    for column in range(columns):
        least, greatest = lane_low[column], lane_high[column]
        for lane in range(column, lane_low.size, columns):
            least, greatest = min(least, lane_low[lane]), max(greatest, lane_high[lane])
        low_bits[column], high_bits[column] = _ordered(least), _ordered(greatest)
        if np.isnan(low[column]):
            high[column] = np.nan


@helper(inline=True)
def _ordered(bits: int) -> int:
    """A float's bits to an integer that sorts as the float does, or back again."""
    return bits ^ ((bits >> 63) & 0x7FFFFFFFFFFFFFFF)
