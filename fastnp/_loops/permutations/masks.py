"""Drawing and listing relabellings. A unit's bit is set if it falls in the first sample.

Stratum s holds the units `bounds[s] : bounds[s + 1]`, of which `chosen[s]` are set. A negative
number leaves each of its bits free, as the signs of pairs are.
"""

from __future__ import annotations

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastnp._loops.compiler.build import helper, loop
from fastnp._loops.resampling.draws import index, word
from fastnp._types import Floats, Ints

Words: TypeAlias = NDArray[np.uint64]

WORD = 64
ZERO, ONE, ALL = np.uint64(0), np.uint64(1), np.uint64(2**64 - 1)
# Binary digits of a chance, past its leading zeros. Another would cost more than the flips saved.
_DIGITS = 4


@helper(inline=True)
def count_bits(bits: np.uint64) -> np.int64:
    """How many are set. The compiler knows this idiom, and makes one instruction of it."""
    bits -= bits >> ONE & np.uint64(0x5555555555555555)
    pairs = np.uint64(0x3333333333333333)
    bits = (bits & pairs) + (bits >> np.uint64(2) & pairs)
    bits = (bits + (bits >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return np.int64(bits * np.uint64(0x0101010101010101) >> np.uint64(56))


@helper(inline=True)
def bit_at(mask: Words, unit: int) -> np.uint64:
    """A unit's bit."""
    return mask[np.uint64(unit) >> np.uint64(6)] >> np.uint64(unit & 63) & ONE


@loop(writes="masks")
def draw_masks(
    part: int,
    start: int,
    stop: int,
    key: np.uint64,
    resamples: Ints,
    bounds: Ints,
    chosen: Ints,
    masks: Words,
) -> None:
    """Set bits independently, at about the right rate, then flip random ones to the right count.

    Every step treats a stratum's units alike, so each subset is equally likely.
    """
    bits = np.empty(masks.shape[1], np.uint64)
    for stratum in range(chosen.size):
        first, last, wanted = bounds[stratum], bounds[stratum + 1], chosen[stratum]
        chance, digits = _binary_fraction(wanted, last - first)
        low, words = first // WORD, (last - 1) // WORD - first // WORD + 1
        for place in range(start, stop):
            mask, stream = masks[place], word(word(key, resamples[place]), stratum)
            for w in range(words):
                bits[w] = ALL if chance >> digits else ZERO
            # From the last digit: OR with a fair bit takes p to (1 + p)/2, and AND to p/2.
            for digit in range(digits):
                for w in range(words):
                    fair = word(stream, digit * words + w)
                    bits[w] = bits[w] | fair if chance >> digit & 1 else bits[w] & fair
            bits[0] &= ALL << np.uint64(first % WORD)
            bits[words - 1] &= ALL >> np.uint64(-last % WORD)
            surplus, own = -wanted, mask[low:]
            for w in range(words):
                own[w] |= bits[w]
                surplus += count_bits(bits[w])
            left, draw = abs(surplus) if wanted >= 0 else 0, digits * words
            while left:
                unit = first + index(stream, draw, last - first)
                flip = bit_at(mask, unit) ^ np.uint64(surplus < 0)
                mask[np.uint64(unit) >> np.uint64(6)] ^= flip << np.uint64(unit & 63)
                left, draw = left - np.int64(flip), draw + 1


@helper()
def _binary_fraction(wanted: int, size: int) -> tuple[int, int]:
    """About wanted / size, as a numerator in lowest terms and the power of 2 under it."""
    if wanted < 0:
        return 1, 1
    digits, rarer = _DIGITS, max(min(wanted, size - wanted), 1)
    while rarer < size:
        digits, rarer = digits + 1, 2 * rarer
    chance = round(wanted / size * (1 << digits))
    while digits and chance % 2 == 0:
        chance, digits = chance // 2, digits - 1
    return chance, digits


@loop(writes="masks")
def list_masks(
    part: int,
    start: int,
    stop: int,
    counts: Ints,
    resamples: Ints,
    bounds: Ints,
    chosen: Ints,
    masks: Words,
) -> None:
    """The relabellings with these numbers, of the `counts[s]` that each stratum has."""
    for place in range(start, stop):
        number = resamples[place]
        for stratum in range(chosen.size):
            count, wanted, last = counts[stratum], chosen[stratum], bounds[stratum + 1]
            number, rank = number // count, number % count
            for unit in range(bounds[stratum], last):
                holding = count // 2 if wanted < 0 else count * wanted // (last - unit)
                if rank < holding:
                    masks[place, unit // WORD] |= ONE << np.uint64(unit % WORD)
                    count, wanted = holding, wanted - 1
                else:
                    count, rank = count - holding, rank - holding


@loop(writes="first second")
def split_rows(
    part: int,
    start: int,
    stop: int,
    bits: NDArray[np.uint8],
    first_bounds: Ints,
    second_bounds: Ints,
    first: Ints,
    second: Ints,
) -> None:
    """List the rows whose bit is set in `first`, and the others in `second`, from their bounds."""
    n = bits.shape[1]
    own = np.empty((2, n + 1), np.int64)
    for place in range(start, stop):
        count = 0
        for row in range(n):  # both lists take every row, and one keeps it, so there is no branch
            own[0, np.uint64(count)] = own[1, np.uint64(row - count)] = row
            count += bits[place, row] != 0
        for k in range(count):
            first[np.uint64(first_bounds[place] + k)] = own[0, k]
        for k in range(n - count):
            second[np.uint64(second_bounds[place] + k)] = own[1, k]


@loop(writes="sums")
def shuffled_products(
    part: int,
    start: int,
    stop: int,
    key: np.uint64,
    is_exact: bool,
    resamples: Ints,
    bounds: Ints,
    x: Floats,
    y: Floats,
    sums: Floats,
) -> None:
    """Σxy for each column, with the rows of y shuffled within strata (Fisher and Yates, 1938)."""
    order = np.empty(x.shape[1], np.uint32)
    for place in range(start, stop):
        number, stream = resamples[place], word(key, resamples[place])
        for stratum in range(bounds.size - 1):
            first = bounds[stratum]
            for row in range(first, bounds[stratum + 1]):
                size = row - first + 1
                if is_exact:
                    number, other = number // size, first + number % size
                else:
                    other = first + index(stream, row, size)
                order[row] = order[other]
                order[other] = row
        for column in range(x.shape[0]):
            total = 0.0
            for row in range(order.size):
                total += x[column, row] * y[column, order[row]]
            sums[place, column] = total
