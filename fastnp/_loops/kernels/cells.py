"""Moments of data about the centres of the cells that it occupies, without sorting it.

Cells are a power of two wide and start at multiples of that, so placing a value rounds nothing,
whatever the data's origin. Where they are spread out, a hash table holds them, so that empty ones
cost nothing.
"""

from __future__ import annotations

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastnp._loops.compiler.build import formula, helper, loop
from fastnp._loops.compiler.lanes import LANES, add_to, load, powers, spread, store
from fastnp._loops.kernels.series import add_moved
from fastnp._types import Floats, Ints

Rows: TypeAlias = NDArray[np.uint32]

# Values are placed a batch at a time and then added, so that the first step vectorises.
BATCH = 256
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio
# Added to a whole number, this leaves it in the low bits of the float.
_COUNTER = 1.5 * 2.0**52
_HALF_WORD = np.uint64(32)


@formula
def cell_width(deviation: float) -> float:
    """The widest cells on which the series of a Gaussian are right to 1e-11 of its height."""
    return math.ldexp(0.25, math.frexp(deviation)[1])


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
def find_slot(rows: Rows, edges: Floats, edge: float, number: np.uint64) -> np.uint64:
    """The slot, of 2^k, that holds the row of `edge`, or else a free one. Free slots hold row 0."""
    # Neighbouring cells take neighbouring slots, so data without gaps never collides.
    mask = np.uint64(rows.size - 1)
    slot = number & mask
    while rows[slot] and edges[rows[slot]] != edge:
        stride = ((number ^ number >> _HALF_WORD) * _SCRAMBLE) >> _HALF_WORD
        slot = (slot + (stride | np.uint64(1))) & mask
    return slot


@loop(writes="edges moments counts")
def block_moments(
    block: int,
    start: int,
    stop: int,
    x: Floats,
    first: Floats,
    second: Floats,
    width: float,
    low: float,
    slots: int,
    edges: Floats,
    moments: Floats,
    counts: Ints,
) -> None:
    """For a block of the data, fill rows 1 to its zeroed count, which is -1 if they run out.

    `moments` is (block, row, vector, k), for one vector of values or both. Empty values mean ones.
    With no `slots`, every cell from that of `low` has a row, occupied or not.
    """
    if counts[block - 1] < 0:  # no use going on
        counts[block] = -1
    else:
        rows = x[start:stop], first[start:stop], second[start:stop]
        counts[block] = _fill_block(*rows, width, low, slots, edges[block], moments[block])


@helper()
def _fill_block(
    x: Floats,
    first: Floats,
    second: Floats,
    width: float,
    low: float,
    slots: int,
    edges: Floats,
    moments: Floats,
) -> int:
    rows, found = np.empty(slots, dtype=np.uint32), np.empty((3, BATCH))
    for slot in range(slots):
        rows[slot] = 0
    numbers, row_size = found[2].view(np.uint64), moments.shape[1] * LANES
    paired = moments.shape[1] > 1
    lowest, _, lowest_number = find_cell(low, width, 1 / width)
    edges[0], count, cleared = np.nan, 0, 0
    while not slots and count + 1 < edges.size:
        edges[count + 1] = lowest + count * width
        count += 1
    for start in range(np.int64(0), x.size, BATCH):
        find_cells(x, start, width, found)
        size = min(BATCH, x.size - start)
        # Each cell's number becomes its row.
        for i in range(0 if slots else size):
            numbers[i] += np.uint64(1) - lowest_number
        for i in range(size if slots else 0):
            edge, row = found[0, i], rows[numbers[i] & np.uint64(slots - 1)]
            if edges[row] != edge:
                place = find_slot(rows, edges, edge, numbers[i])
                if not rows[place]:
                    count += 1
                    if count == edges.size:
                        return -1
                    rows[place], edges[count] = count, edge
                row = rows[place]
            numbers[i] = row
        while cleared < count:
            cleared += 1
            store(moments, cleared * row_size, spread(0.0))
            store(moments, cleared * row_size + LANES * paired, spread(0.0))
        for i in range(size):
            point, target = np.uint64(start + i), np.int64(numbers[i]) * row_size
            terms = powers(1.0, found[1, i])
            add_to(moments, target, terms * (first[point] if first.size else 1.0))
            if paired:
                add_to(moments, target + LANES, terms * (second[point] if second.size else 1.0))
    return count


@loop(writes="edges moments")
def sorted_moments(x: Floats, values: Floats, width: float, edges: Floats, moments: Floats) -> int:
    """Fill rows from sorted data, and return how many. `values` with no columns are all 1."""
    start, cells, per_width = 0, 0, 1 / width
    while start < x.size:
        edge = edges[cells] = find_cell(x[start], width, per_width)[0]
        stop = start
        for vector in range(len(values)):
            part, stop = spread(0.0), start
            while stop < x.size and (stop == start or x[np.uint64(stop)] < edge + width):
                value = values[vector, np.uint64(stop)] if values.size else 1.0
                part += powers(value, (x[np.uint64(stop)] - edge) * per_width - 0.5)
                stop += 1
            store(moments, (cells * len(values) + vector) * LANES, part)
        start, cells = stop, cells + 1
    return cells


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
    """Add cells, taken in `order`, into rows for cells no narrower, and return how many."""
    vectors, spare = moments.shape[1], np.zeros(2 * LANES)
    stretch, cell = width / new_width, -1
    for source in order:
        edge, offset, _ = find_cell(edges[source], new_width, 1 / new_width)
        if cell < 0 or edge != new_edges[cell]:
            cell += 1
            new_edges[cell] = edge
            for vector in range(vectors):
                store(new_moments, (cell * vectors + vector) * LANES, spread(0.0))
        for vector in range(vectors):
            if stretch == 1:
                row = load(moments, (source * vectors + vector) * LANES)
                add_to(new_moments, (cell * vectors + vector) * LANES, row)
            else:
                shift = offset + stretch / 2
                add_moved(moments[source, vector], shift, stretch, spare, new_moments[cell, vector])
    return cell + 1
