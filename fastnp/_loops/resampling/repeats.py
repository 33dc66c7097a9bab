"""Counting equal rows by hashing."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastnp._loops.compiler.build import helper, loop
from fastnp._loops.resampling.draws import word
from fastnp._types import Ints


@loop(writes="table counts unmatched")
def count_matches(rows: Any, patterns: Any, table: Any, counts: Ints, unmatched: Any) -> None:
    """Add each row to the count of the first pattern equal to it, or else flag it.

    `rows` and `patterns` are tables of `uint64`. `table` is zeros, a power of two of them and
    more than the patterns; a cell will hold one more than its pattern's number.
    """
    for pattern in range(patterns.shape[0]):
        cell = _find(patterns, pattern, patterns, table)
        if table[cell] == 0:
            table[cell] = pattern + 1
    for row in range(rows.shape[0]):
        entry = table[_find(rows, row, patterns, table)]
        unmatched[row] = entry == 0
        if entry > 0:
            counts[entry - 1] += 1


@helper(inline=True)
def _find(rows: Any, row: int, patterns: Any, table: Any) -> np.uint64:
    """The cell that holds the row's pattern, or the empty one where it would go."""
    cell, last = np.uint64(0), np.uint64(table.size - 1)
    for column in range(rows.shape[1]):
        cell = word(cell ^ rows[row, column], 0)
    while True:
        cell &= last
        entry, differences = table[cell], np.uint64(0)
        if entry == 0:
            return cell
        for column in range(rows.shape[1]):
            differences |= rows[row, column] ^ patterns[entry - 1, column]
        if differences == 0:
            return cell
        cell += np.uint64(1)
