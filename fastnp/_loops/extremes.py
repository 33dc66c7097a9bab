"""Column extremes, the check for missing values and the private copy, in one pass."""

from __future__ import annotations

import numpy as np

from fastnp._loops.build import helper, loop, prange
from fastnp._types import Floats, Ints

# Running extremes kept side by side: enough to vectorise, few enough to stay in the L1 cache.
_LANES = 1024
_BLOCK_VALUES = 1 << 15
# NumPy's passes need no compiling, and are about as quick while the table fits in the cache.
_NUMPY_VALUES = 1 << 17


def column_extremes(table: Floats, copy: Floats | None = None) -> tuple[Floats, Floats]:
    """The least and greatest value of each column; the greatest is NaN if any value is.

    `table` is C-ordered and not empty. If `copy` is given, it receives the values.
    """
    rows, columns = table.shape
    if table.size < _NUMPY_VALUES:
        if copy is not None:
            copy[...] = table
        by_column = np.ascontiguousarray(table.T)
        return np.minimum.reduce(by_column, axis=1), np.maximum.reduce(by_column, axis=1)
    blocks = min(rows, 1 + table.size // (_BLOCK_VALUES + 64 * columns))
    low, high = np.empty((blocks, columns)), np.empty((blocks, columns))
    flat_copy = np.empty(0) if copy is None else copy.ravel()
    _scan(table.ravel(), flat_copy, low, high, work=0.3 * table.size)
    return low.min(axis=0), high.max(axis=0)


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
    if low.size == 1:
        least = greatest = ordered_bits(bits[0])
        for row in range(bits.size):
            key = ordered_bits(bits[row])
            least, greatest = min(least, key), max(greatest, key)
        low_bits[0], high_bits[0] = least, greatest
    else:
        _extreme_keys(bits, low_bits, high_bits)
    for column in range(low.size):
        low_bits[column] = ordered_bits(low_bits[column])
        high_bits[column] = ordered_bits(high_bits[column])
        if np.isnan(low[column]):
            high[column] = np.nan
    for index in range(copy.size):
        copy[index] = values[index]


@helper()
def _extreme_keys(bits: Ints, low: Ints, high: Ints) -> None:
    """Several columns, taken many rows at a time so that even a few fill the vector lanes."""
    columns = low.size
    width = min(bits.size, columns * max(1, _LANES // columns // 16 * 16))
    lane_low, lane_high = np.empty(width, dtype=np.int64), np.empty(width, dtype=np.int64)
    for lane in range(width):
        lane_low[lane] = lane_high[lane] = ordered_bits(bits[lane])
    for start in range(0, bits.size, width):
        part = bits[start : start + width]
        for lane in range(part.size):
            key = ordered_bits(part[lane])
            lane_low[lane], lane_high[lane] = min(lane_low[lane], key), max(lane_high[lane], key)
    for column in range(columns):
        low[column], high[column] = lane_low[column], lane_high[column]
        for lane in range(column, width, columns):
            low[column] = min(low[column], lane_low[lane])
            high[column] = max(high[column], lane_high[lane])


@helper(inline=True)
def ordered_bits(bits: int) -> int:
    """A float's bits to an integer that sorts as the float does, or back again."""
    return bits ^ ((bits >> 63) & 0x7FFFFFFFFFFFFFFF)
