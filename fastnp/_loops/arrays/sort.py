"""A parallel sample sort (Frazer and McKellar, 1970) that can carry a second array along.

Values are dealt into buckets that fit in the cache, between splitters taken from a subsample. Each
bucket is then sorted by counting on its leading bits, and finished by insertion.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastnp._loops.arrays.extremes import ordered_bits
from fastnp._loops.arrays.search import BATCH, CELLS_PER_KEY, Table, search_batch, search_table
from fastnp._loops.compiler.build import helper, loop
from fastnp._loops.compiler.parts import run_in_parts
from fastnp._types import Floats, Ints

Homes: TypeAlias = NDArray[np.uint16]  # the bucket or cell of each value

# Below these sizes NumPy's `sort` and `argsort` lose too little time to be worth compiling for.
_LEAST_VALUES, _LEAST_PAIRS = 1 << 17, 1 << 16
_BUCKET_VALUES = 4096
# Dealing to more places at once thrashes the cache, so buckets grow first, while they fit in it.
_EASY_BUCKETS, _MOST_BUCKETS, _MOST_BUCKET_VALUES = 512, 4096, 20_000
_SAMPLES_PER_BUCKET = 16
_LEAST_BLOCK, _MOST_BLOCKS = 1 << 14, 64
# Runs up to this long are left to the insertion sort.
_SHORT_RUN = 24
_MOST_CELLS = 1 << 15


def sort(values: Floats) -> Floats:
    """A sorted copy of contiguous `values` that hold no NaN."""
    if values.size < _LEAST_VALUES:
        return np.sort(values)
    return _sort(values, np.empty(0, dtype=np.int64))[0]


def sort_with(values: Floats, carried: NDArray[Any]) -> tuple[Floats, NDArray[Any]]:
    """As `sort`, with a copy of `carried` (contiguous, float64 or int64) in the same order."""
    if values.size < _LEAST_PAIRS:
        order = np.argsort(values)
        return values[order], carried[order]
    ordered, moved = _sort(values, carried.view(np.int64))
    return ordered, moved.view(carried.dtype)


def _sort(values: Floats, carried: Ints) -> tuple[Floats, Ints]:
    n = values.size
    buckets = min(n // _BUCKET_VALUES, max(_EASY_BUCKETS, n // _MOST_BUCKET_VALUES), _MOST_BUCKETS)
    subsample = np.sort(values[:: n // (buckets * _SAMPLES_PER_BUCKET) | 1])
    splitters = np.unique(subsample[::_SAMPLES_PER_BUCKET])
    homes, blocks = np.empty(n, dtype=np.uint16), min(n // _LEAST_BLOCK // 2 * 2, _MOST_BLOCKS)
    counts = np.zeros((blocks, splitters.size + 1), dtype=np.int64)
    table = search_table(splitters, CELLS_PER_KEY * buckets)
    run_in_parts(_classify, (0, n), blocks, 3 * n, values, splitters, table, homes, counts)
    ends = counts.T.cumsum().reshape(-1, blocks).T
    places = np.ascontiguousarray(ends - counts)
    ordered, moved = np.empty(n, dtype=np.int64), np.empty_like(carried)
    given = values.view(np.int64), carried, homes, places, ordered, moved
    run_in_parts(_deal_block, (0, n), blocks, 3 * n, *given)
    bounds, buckets = np.append(0, ends[-1]), ends.shape[1]
    run_in_parts(_sort_buckets, (0, buckets), buckets, 5 * n, bounds, ordered, moved)
    return ordered.view(np.float64), moved


@loop(writes="homes counts")
def _classify(
    block: int,
    start: int,
    stop: int,
    values: Floats,
    splitters: Floats,
    table: Table,
    homes: Homes,
    counts: Ints,
) -> None:
    ranks, block_counts = np.empty(BATCH, np.uint32), counts[block]
    for first in range(start, stop, BATCH):
        last = first + BATCH if first + BATCH < stop else stop
        found = homes[first:last]
        search_batch(splitters, table, values[first:last], ranks)
        for i in range(found.size):
            found[i] = ranks[i]
        for i in range(found.size):
            block_counts[ranks[i]] += 1


@loop(writes="places ordered moved")
def _deal_block(
    block: int,
    start: int,
    stop: int,
    bits: Ints,
    carried: Ints,
    homes: Homes,
    places: Ints,
    ordered: Ints,
    moved: Ints,
) -> None:
    _deal(bits[start:stop], carried[start:stop], homes[start:stop], places[block], ordered, moved)


@loop(writes="ordered moved")
def _sort_buckets(
    part: int, start: int, stop: int, bounds: Ints, ordered: Ints, moved: Ints
) -> None:
    for bucket in range(start, stop):
        first, last = bounds[bucket], bounds[bucket + 1]
        sort_bits(ordered[first:last], moved[first:last])


@helper()
def _deal(keys: Ints, carried: Ints, homes: Homes, places: Ints, dealt: Ints, moved: Ints) -> None:
    """Send each key to the next free place of its home. `carried` may be empty."""
    for i in range(keys.size):
        place = np.uint64(places[homes[i]])
        places[homes[i]] += 1
        dealt[place] = keys[i]
        if carried.size:
            moved[place] = carried[i]


@helper()
def sort_bits(keys: Ints, carried: Ints) -> None:
    """Sort the bits of floats in place, and `carried` with them unless it is empty."""
    for i in range(keys.size):
        keys[i] = ordered_bits(keys[i])
    if keys.size > _SHORT_RUN:
        _sort_roughly(keys, carried)
    _insertion_sort(keys, carried)
    for i in range(keys.size):
        keys[i] = ordered_bits(keys[i])


@helper()
def _sort_roughly(keys: Ints, carried: Ints) -> None:
    """Leave only short runs out of order."""
    size = keys.size
    dealt, moved = np.empty(size, np.int64), np.empty(carried.size, np.int64)
    homes = np.empty(size, np.uint16)
    ends = np.empty(min(4 * size, _MOST_CELLS) + 1, np.int64)
    # Runs still too long for insertion. They never overlap, which bounds their number.
    most = size // _SHORT_RUN + 1
    run_starts, run_stops = np.empty(most, np.int64), np.empty(most, np.int64)
    run_starts[0], run_stops[0] = 0, size
    waiting = 1
    while waiting:
        waiting -= 1
        start, stop = run_starts[waiting], run_stops[waiting]
        run, rider = keys[start:stop], carried[start:stop]
        cells, longest = _count_cells(run, homes, ends)
        if cells == 1:
            continue
        _deal(run, rider, homes, ends, dealt, moved)
        for i in range(run.size):
            run[i] = dealt[i]
        for i in range(rider.size):
            rider[i] = moved[i]
        first = 0
        for cell in range(cells if longest > _SHORT_RUN else 0):
            if ends[cell] - first > _SHORT_RUN:
                run_starts[waiting], run_stops[waiting] = start + first, start + ends[cell]
                waiting += 1
            first = ends[cell]


@helper()
def _count_cells(keys: Ints, homes: Homes, starts: Ints) -> tuple[int, int]:
    """Give each key a cell by its leading bits; return how many cells, and the fullest's size."""
    least = greatest = keys[0]
    for i in range(keys.size):
        least, greatest = min(least, keys[i]), max(greatest, keys[i])
    if least == greatest:
        return 1, keys.size
    span, shift = np.uint64(greatest - least), np.uint64(0)
    while span >> shift >= np.uint64(min(4 * keys.size, _MOST_CELLS)):
        shift += np.uint64(1)
    cells = int(np.int64(span >> shift)) + 1
    for cell in range(cells):
        starts[cell] = 0
    for i in range(keys.size):
        homes[i] = np.uint64(keys[i] - least) >> shift
    for i in range(keys.size):
        starts[homes[i]] += 1
    total = longest = 0
    for cell in range(cells):
        count = starts[cell]
        starts[cell] = total
        total, longest = total + count, max(longest, count)
    return cells, longest


@helper()
def _insertion_sort(keys: Ints, carried: Ints) -> None:
    for i in range(1, keys.size):
        key, place = keys[i], i
        if keys[i - 1] <= key:
            continue
        rider = carried[i] if carried.size else 0
        while place > 0 and keys[place - 1] > key:
            keys[place] = keys[place - 1]
            if carried.size:
                carried[place] = carried[place - 1]
            place -= 1
        keys[place] = key
        if carried.size:
            carried[place] = rider
