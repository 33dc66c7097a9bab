"""The linear algebra of the interior point: rows in panels, and normal equations in an envelope.

A panel is a run of rows with the same columns, stored column by column so that its products
vectorise: dense rows and B-spline rows form long panels, and any other row is a panel of one.
The lower triangle of a symmetric matrix holds entry (j, k) at `offsets[j] + k`, for k from
`firsts[j]` to j. That envelope takes in its Cholesky factor, whether it is dense or banded.
"""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastnp._loops.compiler.build import helper, loop
from fastnp._loops.linear_algebra.gram import add_products
from fastnp._loops.programs.rows import Columns, Compressed
from fastnp._types import Floats, Ints

# A line for each panel: its first row and how many, its columns' place and how many, and its
# entries' place.
Table: TypeAlias = NDArray[np.uint64]
ROW, COUNT, _PATTERN, LENGTH, _ENTRY, TABLE_COLUMNS = range(6)

# The longest panel stays in cache; below the shortest, rows are quicker one at a time.
LONGEST_PANEL = 400
_SHORTEST_PANEL = 6
# A pivot under this share of its diagonal entry is rounding error.
_LEAST_PIVOT = 1e-14


class Layout(NamedTuple):
    """Rows in panels, and the envelope of their normal equations."""

    table: Table
    columns: Columns
    entries: Floats
    firsts: Ints
    offsets: Ints


@loop(writes="table packed firsts")
def pack(rows: Compressed, order: Ints, table: Table, packed: Floats, firsts: Ints) -> int:
    """Lay the rows out as panels, in the given order, widen `firsts`, and count the panels."""
    starts, columns, entries = rows
    panels = row = filled = 0
    while row < order.size:
        pattern = starts[order[row]]
        length, count = starts[order[row] + 1] - pattern, 1
        while length > 0 and count < min(LONGEST_PANEL, order.size - row):
            other = starts[order[row + count]]
            if starts[order[row + count] + 1] - other != length:
                break
            differs = False
            for place in range(length):
                differs |= columns[np.uint64(pattern + place)] != columns[np.uint64(other + place)]
            if differs:
                break
            count += 1
        count = count if count >= _SHORTEST_PANEL else 1
        least = np.int64(firsts.size)
        for place in range(pattern, pattern + length):
            least = min(least, np.int64(columns[place]))
        for place in range(pattern, pattern + length):
            firsts[columns[place]] = min(firsts[columns[place]], least)
        for member in range(count):
            source = starts[order[row + member]]
            for place in range(length):
                packed[np.uint64(filled + place * count + member)] = entries[
                    np.uint64(source + place)
                ]
        table[panels, ROW], table[panels, COUNT], table[panels, _PATTERN] = row, count, pattern
        table[panels, LENGTH], table[panels, _ENTRY] = length, filled
        panels, row, filled = panels + 1, row + count, filled + count * length
    return panels


@helper(reorder=True)
def multiply(layout: Layout, panels: tuple[int, int], vector: Floats, out: Floats) -> None:
    """`out = rows @ vector`, on the rows of a range of panels."""
    table, columns, entries = layout.table, layout.columns, layout.entries
    for panel in range(*panels):
        row, count, line = table[panel, ROW], table[panel, COUNT], table[panel, _ENTRY]
        for member in range(count):
            out[row + member] = 0.0
        for place in range(table[panel, LENGTH]):
            factor = vector[columns[table[panel, _PATTERN] + place]]
            for member in range(count):
                out[row + member] += factor * entries[line + member]
            line += count


@helper(reorder=True)
def add_rows(layout: Layout, panels: tuple[int, int], factors: Floats, out: Floats) -> None:
    """`out += factors @ rows`."""
    table, columns, entries = layout.table, layout.columns, layout.entries
    for panel in range(*panels):
        row, count, line = table[panel, ROW], table[panel, COUNT], table[panel, _ENTRY]
        for place in range(table[panel, LENGTH]):
            total = 0.0
            for member in range(count):
                total += factors[row + member] * entries[line + member]
            out[columns[table[panel, _PATTERN] + place]] += total
            line += count


@helper()
def add_gram(
    layout: Layout,
    panels: tuple[int, int],
    roots: Floats,
    matrix: Floats,
    tile: Floats,
    sums: Floats,
) -> None:
    """`matrix += rows.T @ diag(roots**2) @ rows`. `tile` and `sums` are work space."""
    table, columns, entries, _, offsets = layout
    for panel in range(*panels):
        row, count, start = table[panel, ROW], table[panel, COUNT], table[panel, _ENTRY]
        pattern, length = table[panel, _PATTERN], table[panel, LENGTH]
        long = count > np.uint64(1)
        if long:
            for place in range(length):
                line = start + place * count
                for member in range(count):
                    tile[place, member] = roots[row + member] * entries[line + member]
                for other in range(length):
                    sums[place, other] = 0.0
            add_products(tile, tile, int(np.int64(count)), sums[: (np.int64(length) + 2) // 3 * 3])
        for place in range(length):
            column = columns[pattern + place]
            weighted = roots[row] * roots[row] * entries[start + place]
            for other in range(place + np.uint64(1)):
                partner = columns[pattern + other]
                high, low = (column, partner) if column > partner else (partner, column)
                cell = np.uint64(offsets[high] + low)
                matrix[cell] += sums[place, other] if long else weighted * entries[start + other]


@helper(reorder=True)
def factorise(layout: Layout, left: int, right: int, ridge: float, matrix: Floats) -> None:
    """Replace rows `left:right`, plus a ridge, by their Cholesky factor, diagonal inverted."""
    firsts, offsets = layout.firsts, layout.offsets
    for row in range(left, right):
        line = offsets[row]
        for column in range(firsts[row], row + 1):
            other, known = offsets[column], 0.0
            for shared in range(max(firsts[row], firsts[column]), column):
                known += matrix[np.uint64(line + shared)] * matrix[np.uint64(other + shared)]
            entry = matrix[line + column]
            if column < row:
                matrix[line + column] = (entry - known) * matrix[other + column]
            else:
                matrix[line + row] = 1 / np.sqrt(
                    max(abs(entry - known), _LEAST_PIVOT * entry) + ridge
                )


@helper()
def substitute(layout: Layout, left: int, right: int, factor: Floats, vector: Floats) -> None:
    """Solve the factorised equations for `vector[left:right]`, in place."""
    firsts, offsets = layout.firsts, layout.offsets
    for row in range(left, right):
        line, rest = offsets[row], vector[row]
        for column in range(firsts[row], row):
            rest -= factor[line + column] * vector[column]
        vector[row] = rest * factor[line + row]
    for row in range(right - 1, left - 1, -1):
        line = offsets[row]
        value = vector[row] = vector[row] * factor[line + row]
        for column in range(firsts[row], row):
            vector[column] -= value * factor[line + column]


@loop(writes="factor")
def factorise_by_rotations(layout: Layout, roots: Floats, ridge: float, factor: Floats) -> None:
    """What `add_gram` and `factorise` give, by rotating one row at a time into a zero `factor`.

    No square is formed, so a heavy row drowns no light one (George and Heath, 1980).
    """
    table, columns, entries, firsts, offsets = layout
    rest, lasts = np.zeros(firsts.size), np.arange(firsts.size)
    for column in range(firsts.size):
        factor[offsets[column] + column] = np.sqrt(ridge)
    for panel in range(len(table)):
        count, start = table[panel, COUNT], table[panel, _ENTRY]
        for member in range(count):
            pivot, last, root = firsts.size, -1, roots[table[panel, ROW] + member]
            for place in range(table[panel, LENGTH]):
                column = int(np.int64(columns[table[panel, _PATTERN] + place]))
                rest[column] += root * entries[start + place * count + member]
                pivot, last = min(pivot, column), max(last, column)
            while pivot <= last:
                if rest[pivot] != 0:
                    last = lasts[pivot] = max(last, lasts[pivot])
                    _rotate(layout, pivot, last, rest, factor)
                pivot += 1
    for column in range(firsts.size):
        factor[offsets[column] + column] = 1 / factor[offsets[column] + column]


@helper(inline=True)
def _rotate(layout: Layout, pivot: int, last: int, rest: Floats, factor: Floats) -> None:
    """Givens's rotation of `rest` with the factor's column `pivot`, which zeroes `rest[pivot]`."""
    diagonal = factor[layout.offsets[pivot] + pivot]
    length = np.hypot(diagonal, rest[pivot])
    cosine, sine = diagonal / length, rest[pivot] / length
    for column in range(pivot, last + 1):
        if layout.firsts[column] <= pivot:
            cell = layout.offsets[column] + pivot
            kept, entry = factor[cell], rest[column]
            factor[cell], rest[column] = cosine * kept + sine * entry, cosine * entry - sine * kept
    rest[pivot] = 0.0


@loop(writes="vector")
def solve_factorised(layout: Layout, factor: Floats, vector: Floats) -> None:
    """`substitute`, on every column."""
    substitute(layout, 0, vector.size, factor, vector)
