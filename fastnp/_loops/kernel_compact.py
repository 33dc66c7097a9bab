"""Exact sums of compact kernels, as a table of polynomials.

The kernel breaks at the two ends of its window, and perhaps at its centre. Sorted data is cut
into blocks. While each break stays in one block, all the other blocks add up to a fixed polynomial
in t, so a query costs that polynomial and a direct sum over the two or three broken blocks.

A row of the table holds the polynomials' centre, a bound on their error, where each broken block
starts, and then the coefficients.
"""

from __future__ import annotations

import numpy as np

from fastnp._loops.build import helper, loop, prange
from fastnp._loops.kernel_series import Profile
from fastnp._loops.lanes import (
    LANES,
    add_to,
    if_negative,
    load,
    magnitude,
    powers,
    prefetch,
    spread,
    store,
    total,
)
from fastnp._loops.search import BATCH, search_batch
from fastnp._types import Floats

BLOCK = 2 * LANES
_CENTRE, _ERROR, _STARTS = 0, 1, 2
_QUERIES_A_TASK = 8 * BATCH
# Queries by which a row, and then its blocks, are fetched ahead of use.
_AHEAD = 8


def row_size(breaks: int, terms: int, coefficients: int) -> int:
    """The number of values in a row of the table."""
    return _STARTS + breaks + terms * coefficients


@loop(writes="table")
def fill_table(
    x: Floats,
    values: Floats,
    radius: float,
    crossings: Floats,
    events: Floats,
    transforms: Floats,
    span: float,
    rounding: float,
    blocks: int,
    table: Floats,
) -> None:
    """Fill the row of each stretch between `events`, which is `crossings` sorted.

    `crossings[b, j]` is the t from which block j lies left of break b. `transforms` (piece, power,
    k, j) turns moments about a piece's middle into coefficients. A centre serves for `span` radii.
    """
    rows = events.size + 1
    for block in prange(blocks):
        start = rows * np.int64(block) // blocks
        stop = rows * (np.int64(block) + 1) // blocks
        _fill_rows(
            x, values, radius, crossings, events, transforms, span, rounding, start, stop, table
        )


@helper()
def _fill_rows(
    x: Floats,
    values: Floats,
    radius: float,
    crossings: Floats,
    events: Floats,
    transforms: Floats,
    span: float,
    rounding: float,
    start: int,
    stop: int,
    table: Floats,
) -> None:
    pieces, count, size, padded = transforms.shape
    vectors, padding = values.shape[0], x.size - BLOCK
    # Each piece holds the moments of a run of whole blocks, and the mass that it has ever held.
    moments, touched = np.zeros((pieces, vectors, padded)), np.zeros(pieces)
    held = np.zeros((pieces, 2), dtype=np.int64)
    broken = np.zeros(pieces + 1, dtype=np.int64)
    coefficients = np.empty(padded)
    centre = -np.inf
    for row in range(start, stop):
        low = events[row - 1] if row else -np.inf
        high = events[row] if row < events.size else np.inf
        for at in range(pieces + 1):
            while broken[at] < crossings.shape[1] and crossings[at, broken[at]] <= low:
                broken[at] += 1
            repeated = at > 0 and broken[at] == broken[at - 1]
            table[row, _STARTS + at] = padding if repeated else broken[at] * BLOCK
        moved = not high - centre <= span * radius / 2
        if moved:
            centre = low + max(span * radius, high - low) / 2
        error = 0.0
        for piece in range(pieces):
            first, last = broken[piece] + 1, max(broken[piece + 1], broken[piece] + 1)
            if moved or first >= held[piece, 1]:
                held[piece, 0] = held[piece, 1] = first
                touched[piece] = 0.0
                for lane in range(0, vectors * padded, LANES):
                    store(moments, piece * vectors * padded + lane, spread(0.0))
            middle = (2 * piece + 1) / pieces - 1
            for block in range(held[piece, 1], last):
                _add_block(x, values, block, 1.0, centre, radius, middle, moments, piece)
            touched[piece] = max(touched[piece], moments[piece, 0, 0])
            for block in range(held[piece, 0], first):
                _add_block(x, values, block, -1.0, centre, radius, middle, moments, piece)
            held[piece, 0], held[piece, 1] = first, last
            error += rounding * touched[piece]
        table[row, _CENTRE], table[row, _ERROR] = centre if error else 0.0, error
        for term in range(vectors * count):
            vector, power = term // count, term % count
            for lane in range(0, padded, LANES):
                part = spread(0.0)
                for piece in range(pieces):
                    for k in range(size):
                        at = ((piece * count + power) * size + k) * padded + lane
                        part += load(transforms, at) * moments[piece, vector, k]
                store(coefficients, lane, part)
            for k in range(size):
                table[row, np.uint64(_STARTS + pieces + 1 + term * size + k)] = coefficients[k]


@helper(inline=True)
def _add_block(
    x: Floats,
    values: Floats,
    block: int,
    sign: float,
    centre: float,
    radius: float,
    middle: float,
    moments: Floats,
    piece: int,
) -> None:
    vectors, padded = moments.shape[1:]
    start, per_radius = block * BLOCK, 1 / radius
    first_value = start if values.shape[1] == x.size else 0
    for vector in range(vectors):
        for lane in range(0, padded, LANES):
            part = spread(0.0)
            for i in range(BLOCK):
                offset = (x[np.uint64(start + i)] - centre) * per_radius - middle
                value = values[vector, np.uint64(first_value + i)]
                for _ in range(lane // LANES):
                    value *= offset**LANES
                part += powers(value, offset)
            add_to(moments, (piece * vectors + vector) * padded + lane, part * sign)


@loop(writes="sums error")
def compact_sums(
    x: Floats,
    values: Floats,
    radius: float,
    profile: Profile,
    breaks: int,
    events: Floats,
    index: Floats,
    table: Floats,
    t: Floats,
    sums: Floats,
    error: Floats,
) -> None:
    """Fill `sums` (term, query), and `error` unless it is empty."""
    order, scale, height, polynomial = profile
    for task in prange((t.size + _QUERIES_A_TASK - 1) // _QUERIES_A_TASK):
        _sum_task(
            x,
            values,
            radius,
            Profile(order, scale, height, polynomial),
            breaks,
            events,
            index,
            table,
            t,
            np.int64(task) * _QUERIES_A_TASK,
            sums,
            error,
        )


@helper()
def _sum_task(
    x: Floats,
    values: Floats,
    radius: float,
    profile: Profile,
    breaks: int,
    events: Floats,
    index: Floats,
    table: Floats,
    t: Floats,
    start: int,
    sums: Floats,
    error: Floats,
) -> None:
    queries = t[start : start + _QUERIES_A_TASK]
    rows = np.empty(queries.size, dtype=np.int64)
    for first in range(0, queries.size, BATCH):
        search_batch(events, index, queries[first : first + BATCH], rows[first : first + BATCH])
    terms, vectors = sums.shape[0], values.shape[0]
    count, size = terms // vectors, (table.shape[1] - _STARTS - breaks) // terms
    weighted, per_radius = values.shape[1] == x.size, 1 / radius
    polynomial, odd, per_bandwidth = profile.polynomial, profile.order & 1, profile.scale / radius
    direct = np.zeros(terms * LANES)
    # This loop calls no helper with an array, whose count of references would cost more than it.
    for i in range(queries.size):
        if i + 2 * _AHEAD < rows.size:
            prefetch(table, rows[np.uint64(i + 2 * _AHEAD)] * table.shape[1])
        row, soon = np.uint64(rows[i]), np.uint64(rows[np.uint64(min(i + _AHEAD, rows.size - 1))])
        query, answer = queries[i], np.uint64(start + i)
        for at in range(breaks):
            for lane in range(0, BLOCK, LANES):
                coming = np.int64(table[soon, np.uint64(_STARTS + at)]) + lane
                prefetch(x, coming)
                prefetch(values, coming * weighted)
            block = np.int64(table[row, np.uint64(_STARTS + at)])
            # The two halves of the block go side by side, so that neither waits for its last step.
            gap, next_gap = load(x, block) - query, load(x, block + LANES) - query
            inside = (radius - magnitude(gap)) * per_radius
            next_inside = (radius - magnitude(next_gap)) * per_radius
            kernel = next_kernel = spread(polynomial[-1])
            for k in range(polynomial.size - 2, -1, -1):
                kernel = kernel * inside + polynomial[np.uint64(k)]
                next_kernel = next_kernel * next_inside + polynomial[np.uint64(k)]
            if odd:
                kernel = if_negative(gap, kernel, kernel * -1.0)
                next_kernel = if_negative(next_gap, next_kernel, next_kernel * -1.0)
            kernel = if_negative(inside, 0.0, kernel)
            next_kernel = if_negative(next_inside, 0.0, next_kernel)
            if terms == 1 and not weighted:
                add_to(direct, 0, kernel + next_kernel)
                continue
            u = if_negative(inside, 0.0, gap * per_bandwidth)
            next_u = if_negative(next_inside, 0.0, next_gap * per_bandwidth)
            for vector in range(vectors):
                first = vector * values.shape[1] + block * weighted
                part = kernel * load(values, first)
                next_part = next_kernel * load(values, first + LANES)
                for power in range(count):
                    add_to(direct, (vector * count + power) * LANES, part + next_part)
                    part, next_part = part * u, next_part * next_u
        # Only a row of zeros is used far from its centre; the limits keep infinity from it.
        offset = min(max((query - table[row, _CENTRE]) * per_radius, -2.0), 2.0)
        for term in range(terms):
            last, value = _STARTS + breaks + (term + 1) * size - 1, 0.0
            for k in range(size):
                value = value * offset + table[row, np.uint64(last - k)]
            value += total(load(direct, term * LANES))
            sums[term, answer] = value if np.isfinite(query) else query if np.isnan(query) else 0.0
            store(direct, term * LANES, spread(0.0))
        if error.size:
            error[answer] = table[row, _ERROR]
