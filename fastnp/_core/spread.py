"""Weighted quantiles and measures of spread, for the rules that choose smoothing.

Quantiles are Hyndman and Fan's (1996) type 7, selected as by Floyd and Rivest (1975).

`size` is the number of observations that the weights stand for: `Sample.effective_size`. With
their sum, everything here equals repeating the rows; with Kish's size, their scale is irrelevant.
"""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastnp._core.sample import Sample
from fastnp._loops.arrays.spread import between, variance
from fastnp._types import Floats

# The interquartile range of the standard normal.
NORMAL_IQR = 1.3489795003921634

# Above this many values, a subsample brackets each quantile and only the bracket is sorted.
_SORTED_WHOLE = 50_000
_MOST_BRACKETS = 6
# The bracket's half-width, in standard errors of the subsample's ECDF. A miss only costs time.
_MARGIN = 3.5
# A row with less than this share of a window is in it only by the rounding of the weights.
_SLIVER = 1e-6
_ROUGH_ROWS = 64


def quantiles(
    values: Floats,
    levels: Sequence[float] | Floats,
    weights: Floats | None = None,
    size: float | None = None,
) -> Floats:
    """Quantiles of finite values: NumPy's default and R's type 7, extended to weights.

    Each is the mean of the inverse of the weighted ECDF over a window 1/size wide, which starts at
    level × (1 - 1/size). `size` defaults to the sum of the weights.
    """
    if weights is not None and size is not None:
        weights = weights / weights.max()  # equal ones then add up exactly
    total = float(values.size if weights is None else weights.sum())
    window = 1.0 if size is None else total / size
    starts = (np.asarray(levels, float) * (total - window)).tolist()
    if values.size > _SORTED_WHOLE and len(starts) <= _MOST_BRACKETS:
        found = [_bracketed(values, weights, start, window, total) for start in starts]
        if None not in found:
            return np.array(found)
    ordered, ends = _in_order(values, weights)
    if weights is None and window == 1 and len(starts) > _MOST_BRACKETS:  # all at once
        ranks = np.array(starts, dtype=np.int64)
        lower, upper = ordered[ranks], ordered.take(ranks + 1, mode="clip")
        half_rise = (upper / 2 - lower / 2) * (starts - ranks)
        return lower + half_rise + half_rise
    return np.array([_window_mean(ordered, ends, start, window) for start in starts])


def _in_order(values: Floats, weights: Floats | None) -> tuple[Floats, Any]:
    """Sorted values, and the running total of their weights."""
    if weights is None:
        return np.sort(values), range(1, values.size + 1)
    order = np.argsort(values)
    return values[order], np.cumsum(weights[order])


def _bracketed(
    values: Floats, weights: Floats | None, start: float, window: float, total: float
) -> float | None:
    """One window's mean from the values near it, or None if the subsample misled."""
    stride = int(values.size ** (1 / 3)) | 1
    some_weights = None if weights is None else weights[::stride]
    ordered, ends = _in_order(values[::stride], some_weights)
    share = 1 / ordered.size if some_weights is None else ((some_weights / ends[-1]) ** 2).sum()
    margin = _MARGIN / 2 * math.sqrt(share)
    least, most = start / total - margin, (start + window) / total + margin
    low = ordered[bisect_left(ends, least * ends[-1])] if least > 0 else -math.inf
    high = ordered[bisect_left(ends, most * ends[-1])] if most < 1 else math.inf
    below, rows = between(values, weights, float(low), float(high))
    ordered, ends = _in_order(values[rows], None if weights is None else weights[rows])
    if below <= start and start + window <= below + ends[-1]:
        return _window_mean(ordered, ends, start - below, window)
    return None


def _window_mean(ordered: Floats, ends: Any, start: float, window: float) -> float:
    if type(ends) is range and window == 1:  # no weights, so no search
        rank = int(start)
        lower, upper = ordered.item(rank), ordered.item(min(rank + 1, ordered.size - 1))
        half_rise = (upper / 2 - lower / 2) * (start - rank)
        return lower + half_rise + half_rise
    first = min(bisect_right(ends, start + _SLIVER * window), ordered.size - 1)
    last = min(bisect_left(ends, start + (1 - _SLIVER) * window, first), ordered.size - 1)
    passed, tops = ordered[first : last + 1].tolist(), ends[first:last]
    half_rise = sum(  # halves cannot overflow
        (passed[k + 1] / 2 - passed[k] / 2) * (1 - (top - start) / window)
        for k, top in enumerate(tops)
    )
    return passed[0] + half_rise + half_rise


def sorted_subsample(values: Floats, rows: int = _ROUGH_ROWS) -> Floats:
    """About `rows` values of each column, sorted, which show its bulk at no cost."""
    some = values[:: len(values) // rows + 1].copy()
    some.sort(axis=0)
    return some


def rough_median(values: Floats) -> Floats:
    """A value from the bulk of each column, to centre it on."""
    some = sorted_subsample(values)
    return some[len(some) // 2]


def standard_deviation(sample: Sample, column: int = 0) -> float:
    """The standard deviation of a column with `ddof=1`, in any units; 0 if it is constant."""
    low, high = float(sample.low[column]), float(sample.high[column])
    if low == high:
        return 0.0
    scale = _inverse_power_of_two(max(-low, high))
    values = np.ascontiguousarray(sample.x[:, column])
    scaled = variance(values, sample.weights, scale, _inverse_power_of_two(sample.total_weight))
    # Below two observations, which only lopsided weights give, the correction would blow up.
    size = max(sample.effective_size, 2.0)
    return math.sqrt(scaled / (1 - 1 / size)) / scale


def _inverse_power_of_two(magnitude: float) -> float:
    return math.ldexp(1.0, -min(max(math.frexp(magnitude)[1], -1000), 1000))


def interquartile_range(sample: Sample, column: int = 0) -> float:
    """The distance between a column's quartiles."""
    values = np.ascontiguousarray(sample.x[:, column])
    lower, upper = quantiles(values, (0.25, 0.75), sample.weights, sample.effective_size).tolist()
    return upper - lower


def robust_scale(sample: Sample, column: int = 0, *, divisor: float = NORMAL_IQR) -> float:
    """min(standard deviation, IQR / `divisor`), passing over an IQR of 0; 0 only if constant."""
    deviation = standard_deviation(sample, column)
    return min(deviation, interquartile_range(sample, column) / divisor) or deviation
