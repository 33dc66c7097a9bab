"""Many searches of one sorted array: a table narrows each to a few entries.

A value's cell is read off the bits of |value - centre| + spread. That is linear near the centre
and logarithmic far from it, which suits heavy tails and log-spaced edges. It is also monotone, so
the answers are exact however badly it suits; they only take more steps.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastnp._loops.arrays.search_few import FEW_VALUES, look_up_few
from fastnp._loops.compiler.build import helper, loop, prange
from fastnp._types import Floats

# The centre, spread, shift, centre's cell and whether to scan; then the keys before each cell.
Table: TypeAlias = Floats

# Searches made side by side, so that their cache misses overlap.
BATCH = 512
_BLOCK = 32 * BATCH
# Enough that nearly every cell is empty, so that a scan's branch is predictable.
CELLS_PER_KEY = 128
_MOST_SCANNED = 4
# A table repays its making from this many values, plus one for every so many keys.
_LEAST_VALUES, _KEYS_PER_VALUE = 1000, 100
# `look_up_few` does from this many, if there are at most so many keys for each.
_LEAST_FEW, _KEYS_PER_FEW = 500, 8
_NO_HEIGHTS = np.empty(0)
_HEADER = 5
# Stretches of equal count, the narrowest of which centres the table.
_PROBES = 32


def search_table(keys: Floats, cells: int) -> Table:
    """Index sorted, contiguous `keys` that hold no NaN, with about `cells` cells."""
    table = np.zeros(_HEADER + cells // 2 + 4)
    _fill_table(keys, table)
    return table


def step_function(
    keys: Floats, heights: Floats | None, values: Floats, total: float = 1.0
) -> Floats:
    """`heights[k]`, or without them k / `total`, where k keys are at or below a value.

    `keys` are sorted, and `heights` has one entry more. NaN stays NaN.
    """
    few = values.size <= FEW_VALUES and keys.size <= _KEYS_PER_FEW * values.size
    if values.size < (_LEAST_FEW if few else _LEAST_VALUES + keys.size // _KEYS_PER_VALUE):
        ranks = keys.searchsorted(values, "right")
        answers = ranks / total if heights is None else heights[ranks]
        answers[np.isnan(values)] = np.nan
        return answers
    answers, heights = np.empty(values.size), _NO_HEIGHTS if heights is None else heights
    if few:
        look_up_few(keys, heights, total, values, answers)
    else:
        cells = max(keys.size // 4, min(CELLS_PER_KEY * keys.size, values.size // 16))
        table = search_table(keys, cells)
        _look_up(keys, table, heights, total, values, answers, work=5 * values.size)
    return answers


@loop(writes="table")
def _fill_table(keys: Floats, table: Table) -> None:
    starts = table[_HEADER:].view(np.uint32)
    centre, gap = 0.0, np.inf
    for probe in range(_PROBES):
        left = keys[(keys.size - 1) * probe // _PROBES]
        right = keys[(keys.size - 1) * (probe + 1) // _PROBES]
        if 0 < right - left < gap:
            centre, gap = left, right - left
    spread = gap * (_PROBES / 4) if gap < 1e300 else 1.0
    below, above = _distance(keys[0], centre, spread), _distance(keys[-1], centre, spread)
    shift = 1
    while (below >> shift) + (above >> shift) > starts.size - 4:
        shift += 1
    centre_cell = (below >> shift) + 1
    for position in range(keys.size):
        cell = _cell(keys[position], centre, spread, shift, centre_cell, starts.size - 2)
        starts[np.uint64(cell + 1)] = position + 1
    highest, fullest = starts[0], np.int64(0)
    for cell in range(starts.size):
        fullest = max(fullest, np.int64(starts[cell]) - np.int64(highest))
        highest = starts[cell] = max(starts[cell], highest)
    table[0], table[1], table[2], table[3] = centre, spread, shift, centre_cell
    table[4] = fullest <= _MOST_SCANNED and 2 * starts.size >= CELLS_PER_KEY * keys.size


@loop(writes="answers")
def _look_up(
    keys: Floats, table: Table, heights: Floats, total: float, values: Floats, answers: Floats
) -> None:
    for block in prange((values.size + _BLOCK - 1) // _BLOCK):
        start, stop = np.int64(block) * _BLOCK, (np.int64(block) + 1) * _BLOCK
        _look_up_block(keys, table, heights, total, values[start:stop], answers[start:stop])


@helper()
def _look_up_block(
    keys: Floats, table: Table, heights: Floats, total: float, values: Floats, answers: Floats
) -> None:
    ranks = np.empty(BATCH, np.uint32)
    for start in range(0, values.size, BATCH):
        batch, found = values[start : start + BATCH], answers[start : start + BATCH]
        search_batch(keys, table, batch, ranks)
        for i in range(batch.size):
            height = heights[ranks[i]] if heights.size else ranks[i] / total
            found[i] = np.nan if np.isnan(batch[i]) else height


@helper()
def search_batch(keys: Floats, table: Table, values: NDArray[Any], ranks: NDArray[Any]) -> None:
    """Write the number of keys at or below each of about `BATCH` values; any for NaN."""
    centre, spread, shift, centre_cell = table[0], table[1], int(table[2]), int(table[3])
    starts = table[_HEADER:].view(np.uint32)
    for i in range(values.size):
        ranks[i] = _cell(np.float64(values[i]), centre, spread, shift, centre_cell, starts.size - 2)
    if table[4]:
        for i in range(values.size):
            cell = np.uint64(ranks[i])
            rank, end = np.uint64(starts[cell]), starts[cell + np.uint64(1)]
            while rank < end and keys[rank] <= np.float64(values[i]):
                rank += np.uint64(1)
            ranks[i] = rank
        return
    crowd = np.uint64(0)
    for i in range(values.size):
        cell = np.uint64(ranks[i])
        first, stop = starts[cell], starts[cell + np.uint64(1)]
        ranks[i] = first
        crowd |= stop - first
    steps = 0
    while crowd >> np.uint64(steps):
        steps += 1
    # Branch-free binary search. Keys past a value's cell exceed it, so overshooting is harmless.
    for step in range(steps - 1, -1, -1):
        for i in range(values.size):
            trial = np.uint64(min(int(ranks[i]) + (1 << step), keys.size) - 1)
            ranks[i] += np.int64(keys[trial] <= np.float64(values[i])) << step
    for i in range(values.size):
        ranks[i] = min(ranks[i], keys.size)


@helper()
def first_beyond(ordered: Floats, start: int, origin: float, limit: float) -> int:
    """The first position from `start` whose value is at least `limit` past `origin`.

    This is one exponential search (Bentley and Yao, 1976), for use inside other loops.
    """
    step = 1
    while start + step <= ordered.size and ordered[start + step - 1] - origin < limit:
        start, step = start + step, 2 * step
    while step > 1:
        step //= 2
        if start + step <= ordered.size and ordered[start + step - 1] - origin < limit:
            start += step
    return start


@helper(inline=True)
def _distance(value: float, centre: float, spread: float) -> int:
    far = np.float64(abs(value - centre) + spread)
    return far.view(np.int64) - np.float64(spread).view(np.int64)  # type: ignore[return-value]


@helper(inline=True)
def _cell(value: float, centre: float, spread: float, shift: int, middle: int, last: int) -> int:
    away = int(np.int64(np.uint64(_distance(value, centre, spread)) >> np.uint64(shift)))
    return max(0, min(middle + away if value >= centre else middle - 1 - away, last))
