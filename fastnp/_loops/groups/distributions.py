"""Sorting and querying each group's values, which start at its entry of `offsets`."""

from __future__ import annotations

import math

import numpy as np

from fastnp._loops.arrays.sort import sort_bits
from fastnp._loops.compiler.build import helper, loop
from fastnp._loops.kernels.exponential import LOG2_E, rough_power_of_two
from fastnp._types import Floats, Ints

# So many groups of up to so many rows are sorted at once, in a table that fits the fastest cache.
_SIDE_BY_SIDE, _MOST_IN_NETWORK = 32, 256


@loop(writes="values sizes")
def sort_groups(
    part: int, start: int, stop: int, ends: Ints, offsets: Ints, most: int, values: Floats,
    sizes: Ints,
) -> None:  # fmt: skip
    """Put each group's values in order ahead of its NaN, and count them; or 0 if over `most`."""
    table = np.empty((_MOST_IN_NETWORK, _SIDE_BY_SIDE))
    for first in range(ends[start], ends[stop], _SIDE_BY_SIDE):
        count, rows = min(_SIDE_BY_SIDE, ends[stop] - first), 0
        for group in range(first, first + count):
            own = values[offsets[group] : offsets[group + 1]]
            sizes[group] = size = _put_numbers_first(own) if own.size <= most else 0
            if size > _MOST_IN_NETWORK:
                sort_bits(own[:size].view(np.int64), sizes[:0])
            else:
                rows = max(rows, size)
        for row in range(rows):
            for lane in range(_SIDE_BY_SIDE):
                table[row, lane] = np.inf
        for lane in range(count):
            own = values[offsets[first + lane] :]
            for row in range(sizes[first + lane] if sizes[first + lane] <= rows else 0):
                table[row, lane] = own[row]
        _sort_columns(table[:rows])
        for lane in range(count):
            own = values[offsets[first + lane] :]
            for row in range(sizes[first + lane] if sizes[first + lane] <= rows else 0):
                own[row] = table[row, lane]


@helper()
def _put_numbers_first(values: Floats) -> int:
    size = 0
    for i in range(values.size):
        size += values[i] == values[i]
    place = 0
    for i in range(values.size if size < values.size else 0):
        value, values[i] = values[i], np.nan
        values[place] = value
        place += value == value
    return size


@helper()
def _sort_columns(table: Floats) -> None:
    """By Batcher's (1968) merge exchange, whose fixed comparisons vectorise across columns."""
    rows, flat, top = len(table), table.reshape(-1), 1
    while 2 * top < rows:
        top *= 2
    run = top
    while run:
        span, first, distance = top, 0, run
        while span >= run:
            for row in range(first, rows - distance, 2 * run):
                lower, upper = flat[row * _SIDE_BY_SIDE :], flat[(row + distance) * _SIDE_BY_SIDE :]
                for i in range(min(run, rows - distance - row) * _SIDE_BY_SIDE):
                    one, other = lower[i], upper[i]
                    lower[i], upper[i] = (other, one) if other < one else (one, other)
            span, first, distance = span // 2, run, span - run
        run //= 2


@loop(writes="counts")
def count_up_to(
    part: int, start: int, stop: int, values: Floats, offsets: Ints, sizes: Ints, groups: Ints,
    t: Floats, counts: Floats,
) -> None:  # fmt: skip
    """How many sorted values of group `groups[i]` are at or below each of `t[i]`."""
    for i in range(start, stop):
        first = offsets[groups[i]]
        for j in range(t.shape[1]):
            place, left, query = first, sizes[groups[i]], t[i, j]
            while left > 1:
                half = left // 2
                place = place + half if values[np.uint64(place + half)] <= query else place
                left -= half
            found = place - first + (left and values[place] <= query)
            counts[i, j] = found if query == query else np.nan


@loop(writes="densities")
def gaussian_densities(
    part: int, start: int, stop: int, values: Floats, offsets: Ints, sizes: Ints, groups: Ints,
    t: Floats, bandwidths: Floats, densities: Floats,
) -> None:  # fmt: skip
    """The kernel density of group `groups[i]` at each of `t[i]`, summed over every pair."""
    for i in range(start, stop):
        group = groups[i]
        own, h = values[offsets[group] : offsets[group] + sizes[group]], bandwidths[group]
        sums, queries = densities[i], np.ascontiguousarray(t[i])
        if queries.size >= own.size // 2:
            _add_by_point(own, math.sqrt(LOG2_E / 2) / h, queries, sums)
        else:
            _add_by_query(own, math.sqrt(LOG2_E / 2) / h, queries, sums)
        for j in range(queries.size):
            known = queries[j] == queries[j]
            sums[j] = sums[j] / (own.size * math.sqrt(2 * math.pi)) / h if known else np.nan


@helper()
def _add_by_point(x: Floats, rate: float, t: Floats, sums: Floats) -> None:
    for value in x:
        for j in range(t.size):
            sums[j] += _bell(value, t[j], rate)


@helper(reorder=True)
def _add_by_query(x: Floats, rate: float, t: Floats, sums: Floats) -> None:
    for j in range(t.size):
        total, query = 0.0, t[j]
        for i in range(x.size):
            total += _bell(x[i], query, rate)
        sums[j] = total


@helper(inline=True)
def _bell(x: float, t: float, rate: float) -> float:
    u = (x - t) * rate
    return rough_power_of_two(-u * u)
