"""Labels to codes by a hash table, and rows to groups by a counting sort (Seward, 1954)."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastnp._loops.compiler.build import helper, loop
from fastnp._loops.compiler.prefetch import prefetch
from fastnp._types import Ints

_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio
_HALF_WORD = np.uint64(32)
_FIRST_SLOTS, _SLOTS_A_LABEL = 1024, 4
_LINE = 8  # words in a cache line


@loop(writes="codes distinct")
def number_rows(words: NDArray[np.uint64], codes: Ints, distinct: NDArray[np.uint64]) -> int:
    """Number equal rows alike, as they first appear. Copy each to `distinct`, and count those."""
    slots, row, count = _FIRST_SLOTS, 0, 0
    while row < len(words):
        table = np.zeros(slots, np.int64)
        _number(table, distinct[:count], 0, 0, distinct, np.empty(count, np.int64))
        row, count = _number(table, words, row, count, distinct, codes)
        slots *= _SLOTS_A_LABEL
    return count


@helper()
def _number(
    table: Ints, words: Any, start: int, count: int, distinct: Any, codes: Ints
) -> tuple[int, int]:
    """Go on until the rows end or `table`, which holds 1 + each code, is too full."""
    width, mask = words.shape[1], np.uint64(table.size - 1)
    for row in range(start, len(words)):
        key = np.uint64(0)
        for column in range(width):
            key ^= words[row, column]
            key = (key ^ key >> _HALF_WORD) * _SCRAMBLE
        slot = ((key ^ key >> _HALF_WORD) * _SCRAMBLE >> _HALF_WORD) & mask
        while table[slot]:
            differences = np.uint64(0)
            for column in range(width):
                differences |= distinct[np.uint64(table[slot] - 1), column] ^ words[row, column]
            if not differences:
                break
            slot = (slot + np.uint64(1)) & mask
        if not table[slot]:
            if _SLOTS_A_LABEL * count > table.size:
                return row, count
            for column in range(width):
                distinct[count, column] = words[row, column]
            table[slot] = count = count + 1
        codes[row] = table[slot] - 1
    return len(words), count


@loop(writes="counts")
def count_codes(block: int, start: int, stop: int, codes: Ints, counts: Ints) -> None:
    """Count a block's rows with each code, passing over those of -1."""
    own = counts[block]
    for code in codes[start:stop]:
        if code >= 0:
            own[np.uint64(code)] += 1


@loop(writes="places dealt")
def deal_rows(
    block: int, start: int, stop: int, codes: Ints, words: Ints, places: Ints, dealt: Ints
) -> None:
    """Send each row of `words` to its group's next free place for this block."""
    own, width, flat = places[block], words.shape[1], dealt.reshape(-1)
    for row in range(np.uint64(start), np.uint64(stop)):
        if codes[row] >= 0:
            code = np.uint64(codes[row])
            place = np.uint64(own[code] * width)
            own[code] += 1
            prefetch(flat, np.int64(place) + _LINE)
            if width == 1:
                flat[place] = words[row, 0]
            else:
                for column in range(np.uint64(width)):
                    flat[place + column] = words[row, column]
