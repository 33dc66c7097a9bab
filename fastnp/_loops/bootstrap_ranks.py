"""Order statistics of resamples. Ranks count from 0, and rows come in sorted order."""

from __future__ import annotations

import numpy as np

from fastnp._loops.build import helper, loop, prange
from fastnp._loops.draws import gamma, word
from fastnp._types import Floats, Ints


@loop(writes="places")
def uniform_order_statistics(
    key: np.uint64, resamples: Ints, ranks: Ints, total: int, places: Floats
) -> None:
    """Draw those of increasing `ranks` among `total` uniforms, jointly, from their gamma gaps."""
    for place in prange(resamples.size):
        stream = word(key, resamples[place])
        running, below = 0.0, -1
        for level in range(ranks.size):
            running += gamma(stream, level, float(ranks[level] - below))
            places[place, level], below = running, ranks[level]
        running += gamma(stream, ranks.size, float(total - below))
        for level in range(ranks.size):
            places[place, level] /= running


@loop(writes="out")
def values_at_ranks(
    values: Floats, units: Ints, copies: Ints, weights: Ints, ranks: Ints, out: Floats
) -> None:
    """Row i appears `copies[i] * weights[resample, units[i]]` times. NaN for an absent rank."""
    for place in prange(weights.shape[0]):
        _walk(values, units, copies, weights[place], ranks[place], out[place])


@helper()
def _walk(
    values: Floats, units: Ints, copies: Ints, weights: Ints, ranks: Ints, out: Floats
) -> None:
    passed = seen = 0
    for level in range(ranks.size):
        rank = ranks[level]
        while seen > rank and passed > 0:
            passed -= 1
            seen -= _appearances(units, copies, weights, passed)
        while seen <= rank and passed < values.size:
            seen += _appearances(units, copies, weights, passed)
            passed += 1
        out[level] = values[passed - 1] if 0 <= rank < seen else np.nan


@loop(writes="out")
def sums_between_ranks(
    values: Floats, units: Ints, copies: Ints, weights: Ints, low: Ints, high: Ints, out: Floats
) -> None:
    """Sum each resample's values with ranks from `low` to `high`, both included."""
    for place in prange(weights.shape[0]):
        out[place] = _sum_between(values, units, copies, weights[place], low[place], high[place])


@helper()
def _sum_between(
    values: Floats, units: Ints, copies: Ints, weights: Ints, low: int, high: int
) -> float:
    seen = row = 0
    while seen <= low and row < values.size:
        seen += _appearances(units, copies, weights, row)
        row += 1
    total = (seen - low) * values[row - 1]
    while seen <= high and row < values.size:
        times = min(_appearances(units, copies, weights, row), high + 1 - seen)
        total += times * values[np.uint64(row)]
        seen, row = seen + times, row + 1
    return total - max(seen - high - 1, 0) * values[row - 1]


@helper(inline=True)
def _appearances(units: Ints, copies: Ints, weights: Ints, row: int) -> int:
    return copies[np.uint64(row)] * weights[np.uint64(units[np.uint64(row)])]


@loop(writes="ranks")
def skip_deleted(first_ranks: Ints, folds: Ints, copies: Ints, ranks: Ints) -> None:
    """Turn `ranks[fold]`, in the data without that fold, into ranks in the whole data.

    Deleting `folds[i]` removes `copies[i]` of row i's ranks, which start at `first_ranks[i]`.
    """
    for row in range(folds.size):
        for level in range(ranks.shape[1]):
            if first_ranks[row] <= ranks[folds[row], level]:
                ranks[folds[row], level] += copies[row]
