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
    table, count = np.zeros(_FIRST_SLOTS, np.int64), 0
    for row in range(len(words)):
        slot = _slot(table, distinct, words, row)
        if table[slot] == 0:
            for column in range(words.shape[1]):
                distinct[count, column] = words[row, column]
            count += 1
            table[slot] = count
        codes[row] = table[slot] - 1
        if _SLOTS_A_LABEL * count > table.size:
            table = np.zeros(_SLOTS_A_LABEL * table.size, np.int64)
            for known in range(count):
                table[_slot(table, distinct, distinct, known)] = known + 1
    return count


@helper(inline=True)
def _slot(table: Ints, distinct: Any, words: Any, row: int) -> np.uint64:
    """Where 1 + the code of this row is, or else a free place for it."""
    key, mask = np.uint64(0), np.uint64(table.size - 1)
    for column in range(words.shape[1]):
        key ^= words[row, column]
        key = (key ^ key >> _HALF_WORD) * _SCRAMBLE
    slot = ((key ^ key >> _HALF_WORD) * _SCRAMBLE >> _HALF_WORD) & mask
    while table[slot]:
        same = True
        for column in range(words.shape[1]):
            same &= distinct[table[slot] - 1, column] == words[row, column]
        if same:
            break
        slot = (slot + np.uint64(1)) & mask
    return slot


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
