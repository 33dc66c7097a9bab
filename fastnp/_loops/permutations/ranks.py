"""Statistics of sorted values under many relabellings, with no sorting again.

Masks are taken 64 at a time and transposed, so that one word holds a unit's bit in all of them.
Those words are then put in the order of the values. `sources` has, for each sorted value, twice its
unit, plus 1 if it falls in the first sample when that unit's bit is clear.
"""

from __future__ import annotations

import numpy as np

from fastnp._loops.compiler.build import helper, loop
from fastnp._loops.permutations.masks import ALL, ONE, WORD, ZERO, Words, bit_at, count_bits
from fastnp._types import Floats, Ints

KS, WASSERSTEIN, ENERGY = range(3)


@helper(inline=True)
def _swap_blocks(square: Words, size: np.int64, low: np.uint64) -> None:
    for corner in range(0, WORD, 2 * size):
        for i in range(size):
            upper, lower = np.uint64(corner + i), np.uint64(corner + i + size)
            differing = (square[upper] >> np.uint64(size) ^ square[lower]) & low
            square[upper] ^= differing << np.uint64(size)
            square[lower] ^= differing


@helper()
def _transpose(squares: Words) -> None:
    """Each 64 words as a square of bits, by swapping ever smaller blocks."""
    for first in range(0, squares.size, WORD):
        square = squares[first : first + WORD]
        _swap_blocks(square, np.int64(32), np.uint64(0x00000000FFFFFFFF))
        _swap_blocks(square, np.int64(16), np.uint64(0x0000FFFF0000FFFF))
        _swap_blocks(square, np.int64(8), np.uint64(0x00FF00FF00FF00FF))
        _swap_blocks(square, np.int64(4), np.uint64(0x0F0F0F0F0F0F0F0F))
        _swap_blocks(square, np.int64(2), np.uint64(0x3333333333333333))
        _swap_blocks(square, np.int64(1), np.uint64(0x5555555555555555))


@helper()
def _in_order(masks: Words, sources: Ints) -> Words:
    """A word for each sorted value, whose bit k tells its sample under mask k."""
    by_unit = np.zeros(masks.shape[1] * WORD, np.uint64)
    for place in range(masks.shape[0]):
        for w in range(masks.shape[1]):
            by_unit[np.uint64(w * WORD + place)] = masks[place, w]
    _transpose(by_unit)
    ordered = np.zeros(-(-sources.size // WORD) * WORD, np.uint64)
    for i in range(sources.size):
        ordered[i] = by_unit[np.uint64(sources[i] >> 1)] ^ (ALL if sources[i] & 1 else ZERO)
    return ordered


@helper(inline=True)
def _position(mask: Words, before: Ints, side: int, rank: int) -> int:
    """Where a sample's value of this rank is. The first has `before[w]` values before word w."""
    w, span = 0, mask.size
    while span > 1:
        middle = w + span // 2
        earlier = middle * WORD - before[middle] if side else before[middle]
        w, span = middle if earlier <= rank else w, span - span // 2
    bits, place = ~mask[w] if side else mask[w], w * WORD
    rank -= w * WORD - before[w] if side else before[w]
    for half in (32, 16, 8, 4, 2, 1):
        below = int(count_bits(bits & ((ONE << np.uint64(half)) - ONE)))
        step = half if below <= rank else 0
        bits, place, rank = bits >> np.uint64(step), place + step, rank - (below if step else 0)
    return place


@loop(writes="out")
def order_statistics(
    part: int,
    start: int,
    stop: int,
    masks: Words,
    sources: Ints,
    values: Floats,
    levels: Floats,
    is_trimmed: bool,
    out: Floats,
) -> None:
    """For these blocks of masks, `out[mask, sample, level]` is a quantile or a trimmed mean."""
    words = -(-values.size // WORD)
    mask, before = np.empty(words, np.uint64), np.zeros(words + 1, np.int64)
    for first in range(start * WORD, stop * WORD, WORD):
        squares = _in_order(masks[first : first + WORD], sources)
        _transpose(squares)
        for k in range(min(WORD, masks.shape[0] - first)):
            count = 0
            for w in range(words):
                mask[w] = squares[np.uint64(w * WORD + k)]
                count += int(count_bits(mask[w]))
                before[w + 1] = count
            for side in range(2):
                size = values.size - count if side else count
                for j in range(levels.size):
                    rank = (size if is_trimmed else size - 1) * levels[j]
                    least, share = int(rank), rank - int(rank)
                    most = size - 1 - least if is_trimmed else least + (share > 0)
                    if size == 0:
                        out[first + k, side, j] = np.nan
                        continue
                    low = _position(mask, before, side, least)
                    high = _position(mask, before, side, most)
                    rise = (values[high] - values[low]) * share
                    if is_trimmed:
                        rise = 0.0
                        for i in range(low, high + 1):
                            is_own = np.int64(bit_at(mask, i)) ^ side
                            rise += (values[np.uint64(i)] - values[low]) * is_own
                        rise /= 1 + most - least
                    out[first + k, side, j] = values[low] + rise


@loop(writes="out")
def distances(
    part: int,
    start: int,
    stop: int,
    masks: Words,
    sources: Ints,
    gaps: Floats,
    metric: int,
    out: Floats,
) -> None:
    """For these blocks of masks, the distance between the two ECDFs. `gaps` follow the values."""
    sizes, excess, totals = np.empty(WORD), np.empty(WORD), np.empty(WORD)
    n = float(gaps.size)
    for first in range(start * WORD, stop * WORD, WORD):
        ordered = _in_order(masks[first : first + WORD], sources)
        squares = ordered.copy()
        _transpose(squares)
        for k in range(WORD):
            sizes[k] = excess[k] = totals[k] = 0
        for w in range(0, squares.size, WORD):
            for k in range(WORD):
                sizes[k] += count_bits(squares[np.uint64(w + k)])
        # The difference of the ECDFs, times both sizes, is a whole number and so exact.
        for i in range(gaps.size):
            bits, gap = ordered[i], gaps[i]
            for k in range(WORD):
                now = excess[k] + ((n if bits >> np.uint64(k) & ONE else 0.0) - sizes[k])
                excess[k] = now
                if metric == KS:
                    reached = abs(now) if gap > 0 else 0.0
                    totals[k] = reached if reached > totals[k] else totals[k]
                else:
                    totals[k] += gap * (abs(now) if metric == WASSERSTEIN else now * now)
        for k in range(min(WORD, masks.shape[0] - first)):
            total = np.sqrt(2 * totals[k]) if metric == ENERGY else totals[k]
            out[first + k] = total / (sizes[k] * (n - sizes[k]))
