"""Column extremes, the check for missing values and the private copy, in one pass."""

from __future__ import annotations

import numpy as np

from fastnp._loops.compiler.build import helper, loop, prange
from fastnp._types import Floats, Ints

# Running extremes kept side by side: enough to vectorise, few enough to stay in the L1 cache.
_LANES = 1024
_BLOCK_VALUES = 1 << 15
# NumPy's passes need no compiling, and are about as quick while the table fits in the cache.
_NUMPY_VALUES = 1 << 17


def column_extremes(table: Floats, copy: Floats | None = None) -> tuple[Floats, Floats]:
    """The least and greatest value of each column; both are NaN if any value is.

    `table` is C-ordered and not empty. If `copy` is given, it receives the values.
    """
    rows, columns = table.shape
    if table.size < _NUMPY_VALUES:
        if copy is not None:
            copy[...] = table
        if columns == 1:  # a fifth of the cost of two reductions, on little data
            return table[table.argmin()].copy(), table[table.argmax()].copy()
        by_column = np.ascontiguousarray(table.T)
        return by_column.min(axis=1), by_column.max(axis=1)
    # Integer minima vectorise where those of floats do not, and NaN lies beyond the infinities.
    blocks = min(rows, 1 + table.size // (_BLOCK_VALUES + 64 * columns))
    ends = np.empty((2, blocks, columns))
    arrays = table.ravel(), np.empty(0) if copy is None else copy.ravel(), *ends
    width = None if columns == 1 else columns * max(1, _LANES // columns // 16 * 16)
    _scan(*(array.view(np.int64) for array in arrays), width, work=0.3 * table.size)
    return ends.min(axis=(0, 1)), ends.max(axis=(0, 1))


@loop(writes="copy low high")
def _scan(bits: Ints, copy: Ints, low: Ints, high: Ints, width: int | None) -> None:
    blocks, columns = low.shape
    rows = bits.size // columns
    for block in prange(blocks):
        start = rows * np.int64(block) // blocks * columns
        stop = rows * (np.int64(block) + 1) // blocks * columns
        _scan_block(bits[start:stop], copy[start:stop], low[block], high[block], width)


@helper()
def _scan_block(bits: Ints, copy: Ints, low: Ints, high: Ints, width: int | None) -> None:
    if width is None:
        least = greatest = ordered_bits(bits[0])
        for row in range(bits.size):
            key = ordered_bits(bits[row])
            least, greatest = min(least, key), max(greatest, key)
        low[0], high[0] = ordered_bits(least), ordered_bits(greatest)
    else:
        _scan_in_lanes(bits, low, high, min(width, bits.size))
    for index in range(copy.size):
        copy[index] = bits[index]


@helper()
def _scan_in_lanes(bits: Ints, low: Ints, high: Ints, width: int) -> None:
    """Several columns, taken many rows at a time so that even a few fill the vector lanes."""
    lane_low, lane_high = np.empty(width, dtype=np.int64), np.empty(width, dtype=np.int64)
    for lane in range(width):
        lane_low[lane] = lane_high[lane] = ordered_bits(bits[lane])
    for start in range(0, bits.size, width):
        part = bits[start : start + width]
        for lane in range(part.size):
            key = ordered_bits(part[lane])
            lane_low[lane], lane_high[lane] = min(lane_low[lane], key), max(lane_high[lane], key)
    for column in range(low.size):
        least, greatest = lane_low[column], lane_high[column]
        for lane in range(column, width, low.size):
            least, greatest = min(least, lane_low[lane]), max(greatest, lane_high[lane])
        low[column], high[column] = ordered_bits(least), ordered_bits(greatest)


@helper(inline=True)
def ordered_bits(bits: int) -> int:
    """A float's bits to an integer that sorts as the float does, or back again."""
    return bits ^ ((bits >> 63) & 0x7FFFFFFFFFFFFFFF)
