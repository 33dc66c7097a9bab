"""Order statistics of resamples. Ranks count from 0, and rows come in sorted order.

Row i appears `copies[i] * weights[resample, units[i]]` times.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from fastnp._loops.compiler.build import helper, loop, prange
from fastnp._loops.resampling.draws import gamma, word
from fastnp._types import Floats, Ints


@loop(writes="places")
def uniform_order_statistics(
    key: np.uint64, resamples: Ints, ranks: Ints, total: int, places: Floats
) -> None:
    """Draw those of increasing `ranks` among `total` uniforms, from gamma gaps (Devroye, 1986)."""
    for place in prange(resamples.size):
        stream = word(key, resamples[place])
        running, below = 0.0, -1
        for k in range(ranks.size):
            running += gamma(stream, k, float(ranks[k] - below))
            places[place, k], below = running, ranks[k]
        running += gamma(stream, ranks.size, float(total - below))
        for k in range(ranks.size):
            places[place, k] /= running


@loop(writes="out")
def sums_between_ranks(
    values: Floats, units: Ints, copies: Ints, weights: Ints, low: Ints, high: Ints, out: Floats
) -> None:
    """Sum the values with ranks from `low[resample, k]` through `high[resample, k]`, or NaN."""
    for place in prange(weights.shape[0]):
        _walk(values, units, copies, weights, low, high, out, np.int64(place))


@helper()
def _walk(
    values: Floats,
    units: Ints,
    copies: Ints,
    weights: Ints,
    low: Ints,
    high: Ints,
    out: Floats,
    place: Any,
) -> None:
    # Unsigned, as a signed index is checked for being negative.
    one, passed, seen = np.uint64(1), np.uint64(0), 0
    for k in range(low.shape[1]):
        first, end = low[place, k], high[place, k] + 1
        while seen > first and passed > 0:
            passed -= one
            seen -= copies[passed] * weights[place, np.uint64(units[passed])]
        while seen <= first and passed < np.uint64(values.size):
            seen += copies[passed] * weights[place, np.uint64(units[passed])]
            passed += one
        total = (min(seen, end) - first) * values[passed - one] if 0 <= first < seen else np.nan
        while seen < end and passed < np.uint64(values.size):
            times = copies[passed] * weights[place, np.uint64(units[passed])]
            total += min(times, end - seen) * values[passed]
            seen, passed = seen + times, passed + one
        out[place, k] = total


@loop(writes="ranks")
def skip_deleted(first_ranks: Ints, folds: Ints, copies: Ints, ranks: Ints) -> None:
    """Turn `ranks[fold]`, in the data without that fold, into ranks in the whole data.

    Deleting `folds[i]` removes `copies[i]` of row i's ranks, which start at `first_ranks[i]`.
    """
    for row in range(folds.size):
        for k in range(ranks.shape[1]):
            if first_ranks[row] <= ranks[folds[row], k]:
                ranks[folds[row], k] += copies[row]
