"""Moments of data about the centres of the cells that it occupies, without sorting it.

Cells are a power of two wide and start at multiples of that, so placing a value rounds nothing,
whatever the data's origin. A hash table holds them, so empty cells cost nothing.
"""

from __future__ import annotations

import numpy as np

from fastnp._loops.build import helper, loop, prange
from fastnp._loops.kernel_series import add_moved
from fastnp._loops.lanes import LANES, add_to, powers, spread, store
from fastnp._types import Bools, Floats, Ints

# Values are placed a batch at a time and then added, so that the first step vectorises.
BATCH = 256
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio
# Added to a whole number, this leaves it in the low bits of the float.
_COUNTER = 1.5 * 2.0**52
_HALF_WORD = np.uint64(32)


@helper(inline=True)
def find_cell(value: float, width: float, per_width: float) -> tuple[float, float, np.uint64]:
    """A cell's left edge, the value's offset from its centre in widths, and a number to hash."""
    scaled = value * per_width
    whole, exact = np.floor(scaled), abs(scaled) < 2.0**52
    # Larger floats are whole numbers of widths already.
    edge, offset = (whole * width, scaled - whole - 0.5) if exact else (value, -0.5)
    return edge, offset, np.float64(whole + _COUNTER if exact else value).view(np.uint64)


@helper()
def find_cells(values: Floats, start: int, width: float, found: Floats) -> None:
    """Fill the three rows of `found` as `find_cell` would, for a batch of values."""
    per_width = 1 / width
    for i in range(min(BATCH, values.size - start)):
        found[0, i], found[1, i], number = find_cell(values[np.uint64(start + i)], width, per_width)
        found[2, i] = np.uint64(number).view(np.float64)


@helper(inline=True)
def find_slot(edges: Floats, edge: float, number: np.uint64) -> np.uint64:
    """Where `edge` is or belongs in a table of 2^k slots, whose free ones hold NaN."""
    # Neighbouring cells take neighbouring slots, so data without gaps never collides.
    mask = np.uint64(edges.size - 1)
    slot = number & mask
    while edges[slot] != edge and not np.isnan(edges[slot]):
        stride = ((number ^ number >> _HALF_WORD) * _SCRAMBLE) >> _HALF_WORD
        slot = (slot + (stride | np.uint64(1))) & mask
    return slot


@loop(writes="edges moments fitted")
def hash_moments(
    x: Floats, values: Floats, width: float, edges: Floats, moments: Floats, fitted: Bools
) -> None:
    """Fill a table for each block of the data, unless it gets crowded. No `values` means ones."""
    blocks = edges.shape[0]
    for block in prange(blocks):
        start = x.size * np.int64(block) // blocks
        stop = x.size * (np.int64(block) + 1) // blocks
        fitted[block] = _hash_block(
            x[start:stop], values[start:stop], width, edges[block], moments[block]
        )


@helper()
def _hash_block(x: Floats, values: Floats, width: float, edges: Floats, moments: Floats) -> bool:
    for slot in range(edges.size):
        edges[slot] = np.nan
    room, found = edges.size // 2, np.empty((3, BATCH))
    numbers = found[2].view(np.uint64)
    for start in range(np.int64(0), x.size, BATCH):
        find_cells(x, start, width, found)
        for i in range(min(BATCH, x.size - start)):
            edge, slot = found[0, i], numbers[i] & np.uint64(edges.size - 1)
            if edges[slot] != edge:
                slot = find_slot(edges, edge, numbers[i])
                if edges[slot] != edge:
                    if room == 0:
                        return False
                    room -= 1
                    edges[slot] = edge
                    store(moments, np.int64(slot) * LANES, spread(0.0))
            value = values[np.uint64(start + i)] if values.size else 1.0
            add_to(moments, np.int64(slot) * LANES, powers(value, found[1, i]))
    return True


@loop(writes="edges moments")
def sorted_moments(x: Floats, values: Floats, width: float, edges: Floats, moments: Floats) -> int:
    """Fill zeroed rows from sorted data, and return how many. `values` is (vectors, n)."""
    vectors, cell = values.shape[0], -1
    for i in range(x.size):
        edge, offset, _ = find_cell(x[i], width, 1 / width)
        if cell < 0 or edge != edges[cell]:
            cell += 1
            edges[cell] = edge
        for vector in range(vectors):
            add_to(moments, (cell * vectors + vector) * LANES, powers(values[vector, i], offset))
    return cell + 1


@loop(writes="new_edges new_moments")
def merge_cells(
    order: Ints,
    edges: Floats,
    moments: Floats,
    width: float,
    new_width: float,
    new_edges: Floats,
    new_moments: Floats,
) -> int:
    """Add cells, taken in `order`, into zeroed rows for cells no narrower; return how many."""
    spare = np.empty(LANES)
    stretch, cell = width / new_width, -1
    for source in order:
        edge, offset, _ = find_cell(edges[source], new_width, 1 / new_width)
        if cell < 0 or edge != new_edges[cell]:
            cell += 1
            new_edges[cell] = edge
        for vector in range(moments.shape[1]):
            if stretch == 1:
                for k in range(LANES):
                    new_moments[cell, vector, k] += moments[source, vector, k]
            else:
                shift = offset + stretch / 2
                add_moved(moments[source, vector], shift, stretch, spare, new_moments[cell, vector])
    return cell + 1
