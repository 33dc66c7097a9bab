"""The linear algebra of the interior point: rows in panels, and normal equations in an envelope.

A panel is a run of rows with the same columns, stored column by column so that its products
vectorise: dense rows and B-spline rows form long panels, and any other row is a panel of one.
The lower triangle of a symmetric matrix holds entry (j, k) at `offsets[j] + k`, for k from
`firsts[j]` to j. That envelope takes in its Cholesky factor, whether it is dense or banded.
"""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from fastnp._loops.build import helper, loop
from fastnp._loops.gram import add_products
from fastnp._loops.program_rows import Columns, Compressed
from fastnp._types import Floats, Ints

# A table with a line for each panel (first row, rows, first column's place, columns, first entry's
# place), the columns, and the entries.
Panels: TypeAlias = tuple[Ints, Columns, Floats]
Envelope: TypeAlias = tuple[Ints, Ints]  # firsts, offsets

# The longest panel stays in cache; below the shortest, rows are quicker one at a time.
LONGEST_PANEL = 128
_SHORTEST_PANEL = 6
# A pivot under this share of its diagonal entry is rounding error.
_LEAST_PIVOT = 1e-14


@loop(writes="table packed firsts")
def pack(rows: Compressed, order: Ints, table: Ints, packed: Floats, firsts: Ints) -> int:
    """Lay the rows out as panels, in the given order, widen `firsts`, and count the panels."""
    starts, columns, entries = rows
    panels = row = filled = 0
    while row < order.size:
        own = columns[starts[order[row]] : starts[order[row] + 1]]
        count = 1
        while count < LONGEST_PANEL and row + count < order.size:
            other = columns[starts[order[row + count]] : starts[order[row + count] + 1]]
            differences = other.size - own.size if own.size else 1
            if differences == 0:
                for place in range(own.size):
                    differences += own[place] != other[place]
            if differences != 0:
                break
            count += 1
        if count < _SHORTEST_PANEL:
            count = 1
        least = firsts.size
        for column in own:
            least = min(least, np.int64(column))
        for place in range(own.size):
            firsts[own[place]] = min(firsts[own[place]], least)
        for member in range(count):
            source = entries[starts[order[row + member]] :]
            for place in range(own.size):
                packed[np.uint64(filled + place * count + member)] = source[place]
        line = table[panels]
        line[0], line[1], line[2] = row, count, starts[order[row]]
        line[3], line[4] = own.size, filled
        panels, row, filled = panels + 1, row + count, filled + count * own.size
    return panels


@helper(inline=True)
def _panel(table: Ints, panel: int) -> tuple[np.uint64, ...]:
    return (
        np.uint64(table[panel, 0] - table[0, 0]),
        np.uint64(table[panel, 1]),
        np.uint64(table[panel, 2]),
        np.uint64(table[panel, 3]),
        np.uint64(table[panel, 4]),
    )


@helper(reorder=True)
def multiply(panels: Panels, vector: Floats, products: Floats) -> None:
    """`products = rows @ vector`."""
    table, columns, entries = panels
    for panel in range(len(table)):
        row, count, pattern, length, start = _panel(table, panel)
        if count == 1:
            total = 0.0
            for place in range(length):
                total += entries[start + place] * vector[columns[pattern + place]]
            products[row] = total
            continue
        for member in range(count):
            products[row + member] = 0.0
        for place in range(length):
            factor, line = vector[columns[pattern + place]], start + place * count
            for member in range(count):
                products[row + member] += factor * entries[line + member]


@helper(reorder=True)
def add_rows(panels: Panels, factors: Floats, totals: Floats) -> None:
    """`totals += factors @ rows`."""
    table, columns, entries = panels
    for panel in range(len(table)):
        row, count, pattern, length, start = _panel(table, panel)
        if count == 1:
            for place in range(length):
                totals[columns[pattern + place]] += factors[row] * entries[start + place]
            continue
        for place in range(length):
            total, line = 0.0, start + place * count
            for member in range(count):
                total += factors[row + member] * entries[line + member]
            totals[columns[pattern + place]] += total


@helper()
def add_gram(
    panels: Panels, roots: Floats, offsets: Ints, matrix: Floats, tile: Floats, sums: Floats
) -> None:
    """`matrix += rows.T @ diag(roots**2) @ rows`. `tile` and `sums` are room to work in."""
    table, columns, entries = panels
    for panel in range(len(table)):
        row, count, pattern, length, start = _panel(table, panel)
        side = (np.int64(length) + 2) // 3 * 3
        if count > 1:
            for place in range(length):
                line = start + place * count
                for member in range(count):
                    tile[place, member] = roots[row + member] * entries[line + member]
                for other in range(length):
                    sums[place, other] = 0.0
            add_products(tile, tile, np.int64(count), sums[:side])
        for place in range(length):
            column = columns[pattern + place]
            weighted = roots[row] * roots[row] * entries[start + place]
            for other in range(place + np.uint64(1)):
                partner = columns[pattern + other]
                cell = np.uint64(offsets[max(column, partner)] + min(column, partner))
                matrix[cell] += (
                    sums[place, other] if count > 1 else weighted * entries[start + other]
                )


@helper(reorder=True, inline=True)
def _dot(left: Floats, left_start: int, right: Floats, right_start: int, count: int) -> float:
    total = 0.0
    for place in range(np.uint64(count)):
        total += left[np.uint64(left_start) + place] * right[np.uint64(right_start) + place]
    return total


@helper(reorder=True)
def factorise(envelope: Envelope, start: int, stop: int, matrix: Floats) -> None:
    """Replace rows `start:stop` by their Cholesky factor, with its diagonal inverted."""
    firsts, offsets = envelope
    for row in range(start, stop):
        own = offsets[row]
        for column in range(firsts[row], row + 1):
            shared, other = max(firsts[row], firsts[column]), offsets[column]
            entry = matrix[own + column]
            rest = entry - _dot(matrix, own + shared, matrix, other + shared, column - shared)
            if column < row:
                matrix[own + column] = rest * matrix[other + column]
            else:
                matrix[own + row] = 1 / np.sqrt(max(abs(rest), _LEAST_PIVOT * entry))


@helper(reorder=True)
def substitute(envelope: Envelope, start: int, stop: int, factor: Floats, vector: Floats) -> None:
    """Solve the factorised equations for `vector[start:stop]`, in place."""
    firsts, offsets = envelope
    for row in range(start, stop):
        first, own = firsts[row], offsets[row]
        known = _dot(factor, own + first, vector, first, row - first)
        vector[row] = (vector[row] - known) * factor[own + row]
    for row in range(stop - 1, start - 1, -1):
        first, own = np.uint64(firsts[row]), np.uint64(offsets[row] + firsts[row])
        value = vector[row] = vector[row] * factor[offsets[row] + row]
        for place in range(np.uint64(row) - first):
            vector[first + place] -= value * factor[own + place]
