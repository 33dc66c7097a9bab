"""Exact counting into bins, in one pass that also notices missing values and bad weights.

A row's slot is 1 + the number of its cell. Slot 0 is below the first edge; after the cells come
one slot for NaN and one for what is above the last edge. In several dimensions, slot 0 takes all
that is outside.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastnp._loops.arrays.search import BATCH, CELLS_PER_KEY, search_batch, search_table
from fastnp._loops.arrays.spread import weight_of
from fastnp._loops.compiler.build import helper, loop
from fastnp._loops.compiler.even_bins import GROUP, locate_group, locate_one, read_group
from fastnp._loops.compiler.parts import run_in_parts
from fastnp._loops.compiler.prefetch import prefetch
from fastnp._types import Floats, Ints

Slots: TypeAlias = NDArray[np.uint32]
Numbers: TypeAlias = NDArray[Any]

_BLOCK_ROWS = 1 << 15
_MOST_BLOCKS = 64
# Spare slots after each block's counts, so that two threads never write to one cache line.
_PADDING = 24
# Rows between the one being read and the one being prefetched.
_LOOKAHEAD = 256


def count_slots(
    columns: Numbers, weights: Floats | None, edges: Sequence[Floats], even: bool, whole: bool
) -> tuple[Numbers, float]:
    """The total in each slot, and the sum of the squared weights of the rows without NaN.

    `columns` has shape (d, n) and any strides. `even` promises edges as `even_bins` needs them.
    The sum of squares is NaN if a weight is negative or, with `whole`, fractional.
    """
    rows = columns.shape[1]
    cells, axes, keys, tables = _layout(edges, even, rows)
    blocks = 1
    # Each block has counts to clear and add up, so many cells call for few blocks.
    while 2 * blocks * max(_BLOCK_ROWS, 2 * blocks**2 * cells) <= rows and blocks < _MOST_BLOCKS:
        blocks *= 2
    counts = np.zeros((blocks, cells + _PADDING), np.int64 if weights is None else np.float64)
    squares = np.empty(blocks)
    given = columns, weights, whole, axes, keys, tables, counts, squares
    run_in_parts(_count, (0, rows), blocks, columns.size, *given)
    if blocks == 1:
        return counts[0, : cells + 3], squares[0]
    with np.errstate(over="ignore", invalid="ignore"):
        return counts[:, : cells + 3].sum(axis=0), squares.sum()


def count_group_slots(
    columns: Numbers, weights: Floats | None, edges: Sequence[Floats], even: bool, whole: bool,
    codes: Ints, groups: int,
) -> tuple[Numbers, Floats]:  # fmt: skip
    """`count_slots` for the rows with each code. Without weights, the squares are left out."""
    rows = columns.shape[1]
    cells, *layout = _layout(edges, even, rows)
    blocks = 1
    while 2 * blocks * max(_BLOCK_ROWS, blocks * groups * cells) <= rows and blocks < _MOST_BLOCKS:
        blocks *= 2
    dtype = np.float64 if weights is not None else np.int32 if rows < 2**31 else np.int64
    counts = np.empty((blocks, 1 + groups, cells + 3), dtype)  # the first row takes code -1
    squares = np.zeros((blocks, 0 if weights is None else 1 + groups))
    given = columns, weights, whole, *layout, codes, counts, squares
    run_in_parts(_count_groups, (0, rows), blocks, 2 * columns.size, *given)
    totals = np.empty(counts[0].size, np.int64 if weights is None else dtype)
    parts = 1 + min(counts.size // _BLOCK_ROWS, _MOST_BLOCKS)
    run_in_parts(
        _add_blocks, (0, totals.size), parts, counts.size, counts.reshape(blocks, -1), totals
    )
    with np.errstate(over="ignore", invalid="ignore"):
        return totals.reshape(1 + groups, -1)[1:], squares[:, 1:].sum(axis=0)


def _layout(edges: Sequence[Floats], even: bool, rows: int) -> tuple[int, Floats, Any, Any]:
    """The number of cells, each axis's ends and bins, and the tables to search uneven edges."""
    axes = np.array([(axis.item(0), axis.item(-1), axis.size - 1.0) for axis in edges])
    cells = math.prod([axis.size - 1 for axis in edges])
    keys, tables = (None, None) if even else _search_tables(edges, rows)
    return cells, axes, keys, tables


def _search_tables(edges: Sequence[Floats], rows: int) -> tuple[Floats, Floats]:
    longest = max(axis.size for axis in edges)
    keys = np.empty((len(edges), longest))
    for row, axis in zip(keys, edges, strict=True):
        row[: axis.size] = axis
    cells = min(CELLS_PER_KEY * longest, max(rows // 4, longest))
    return keys, np.array([search_table(axis[:-1], cells) for axis in edges])


@loop(writes="counts squares")
def _count(
    block: int,
    first: int,
    last: int,
    columns: Numbers,
    weights: Floats | None,
    whole: bool,
    axes: Floats,
    keys: Floats | None,
    tables: Floats | None,
    counts: Numbers,
    squares: Floats,
) -> None:
    span = first, last
    squares[block] = _count_block(columns, weights, whole, axes, keys, tables, span, counts[block])


@helper()
def _count_block(
    columns: Numbers,
    weights: Floats | None,
    whole: bool,
    axes: Floats,
    keys: Any,
    tables: Any,
    span: tuple[int, int],
    counts: Numbers,
) -> float:
    first, last = span
    slots, more = np.empty(BATCH, np.uint32), np.empty(BATCH, np.uint32)
    missing = counts.size - _PADDING + 1
    located = False
    squares = 0.0
    for start in range(first, last, BATCH):
        stop = min(start + BATCH, last)
        batch = slots[: stop - start]
        if not located or len(axes) > 1:
            _locate(columns, axes, keys, tables, (start, stop), located, slots, more)
        if weights is not None:
            squares += _checked_squares(weights[start:stop], whole, batch, missing)
        located = tables is None and stop + BATCH <= last
        if tables is None and located:
            _add_and_locate(slots, weights, start, counts, columns[0][stop:], axes[0])
        else:
            for i in range(batch.size):
                counts[batch[i]] += weight_of(weights, start + i)
    return squares


@loop(writes="counts squares")
def _count_groups(
    block: int, first: int, last: int, columns: Numbers, weights: Floats | None, whole: bool,
    axes: Floats, keys: Floats | None, tables: Floats | None, codes: Ints, counts: Numbers,
    squares: Floats,
) -> None:  # fmt: skip
    slots, more = np.empty(BATCH, np.uint32), np.empty(BATCH, np.uint32)
    own, width = counts[block].reshape(-1), counts.shape[2]
    for place in range(own.size):
        own[place] = 0
    for start in range(first, last, BATCH):
        stop = min(start + BATCH, last)
        _locate(columns, axes, keys, tables, (start, stop), False, slots, more)
        batch = codes[start:stop]
        for i in range(batch.size):
            more[i] = np.uint32(batch[i] + 1) * np.uint32(width) + slots[i]
        for i in range(batch.size):
            own[more[i]] += weight_of(weights, start + i)
        if weights is not None:
            for i, weight in enumerate(weights[start:stop]):
                is_bad = weight < 0 or (whole and weight != np.rint(weight))
                square = 0.0 if slots[i] == width - 2 else weight * weight
                squares[block, batch[i] + 1] += np.nan if is_bad else square


@loop(writes="totals")
def _add_blocks(part: int, start: int, stop: int, counts: Numbers, totals: Numbers) -> None:
    own = totals[start:stop]
    for block in range(len(counts)):
        more = counts[block, start:stop]
        for i in range(own.size):
            own[i] = own[i] + more[i] if block else more[i]


@helper()
def _locate(
    columns: Numbers, axes: Floats, keys: Any, tables: Any, span: tuple[int, int], located: bool,
    slots: Slots, more: Slots,
) -> None:  # fmt: skip
    """Find the slots of a batch of rows, of which the first column's may be `located` already."""
    start, stop = span
    cells = 1
    for column in range(axes.shape[0]):
        bins = int(axes[column, 2])
        if column or not located:
            values, found = columns[column][start:stop], more if column else slots
            if tables is None:
                _locate_even(values, axes[column], found)
            if tables is not None:
                _locate_uneven(values, keys[column][: bins + 1], tables[column], found)
        if column:
            _combine(slots[: stop - start], cells, more, bins)
        cells *= bins


@helper()
def _add_and_locate(
    slots: Slots, weights: Floats | None, start: int, counts: Numbers, ahead: Numbers, axis: Floats
) -> None:
    """Count a full batch, while refilling its slots from the first column of the next."""
    limits = axis[0], axis[1], axis[2]
    for group in range(0, BATCH, GROUP):
        # In registers, so that no load of a slot waits on the store to a counter.
        found = read_group(slots, group)
        locate_group(ahead, group, limits, slots)
        prefetch(ahead, group + _LOOKAHEAD)
        if weights is not None:
            prefetch(weights, start + BATCH + group)
        for lane in range(GROUP):
            counts[found[lane]] += weight_of(weights, start + group + lane)


@helper()
def _locate_even(values: Numbers, axis: Floats, slots: Slots) -> None:
    limits = axis[0], axis[1], axis[2]
    grouped = values.size // GROUP * GROUP
    for group in range(0, grouped, GROUP):
        locate_group(values, group, limits, slots)
        prefetch(values, group + _LOOKAHEAD)
    for i in range(grouped, values.size):
        locate_one(values, i, limits, slots)


@helper()
def _locate_uneven(values: Numbers, edges: Floats, table: Floats, slots: Slots) -> None:
    search_batch(edges[:-1], table, values, slots)
    high = edges[-1]
    for i in range(values.size):
        value = np.float64(values[i])
        slots[i] = edges.size if np.isnan(value) else slots[i] + 2 * (value > high)


@helper()
def _combine(slots: Slots, cells: int, more: Slots, bins: int) -> None:
    """Extend slots among `cells` by one more column, whose own slots are `more`."""
    narrow = np.uint32  # arithmetic in 32 bits fills vectors twice as well
    for i in range(slots.size):
        cell, column = narrow(slots[i] - 1), narrow(more[i] - 1)
        inside = (cell < narrow(cells)) & (column < narrow(bins))
        missing = (slots[i] == narrow(cells + 1)) | (more[i] == narrow(bins + 1))
        slot = narrow(cell * narrow(bins) + more[i]) if inside else narrow(0)
        slots[i] = narrow(cells * bins + 1) if missing else slot


@helper(reorder=True)
def _checked_squares(weights: Floats, whole: bool, slots: Slots, missing: int) -> float:
    signs, fractional, squares = 0, 0, 0.0
    for i in range(slots.size):
        weight = weights[i]
        signs |= int(np.float64(weight).view(np.int64))
        weight = weight if slots[i] != np.uint32(missing) else 0.0
        squares += weight * weight
    for i in range(weights.size if whole else 0):
        fractional += weights[i] != np.rint(weights[i])
    return np.nan if signs < 0 or fractional else squares
