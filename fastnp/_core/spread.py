"""Weighted quantiles and measures of spread, for the rules that choose smoothing.

`size` is the number of observations that the weights stand for: `Sample.effective_size`. With
their sum, everything here equals repeating the rows; with Kish's size, their scale is irrelevant.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from fastnp._core.sample import Sample
from fastnp._types import Floats

# The interquartile range of the standard normal.
NORMAL_IQR = 1.3489795003921634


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
    if weights is None:
        ordered, ends = np.sort(values), np.arange(1.0, values.size + 1)
    else:
        order = np.argsort(values)
        ordered, ends = values[order], np.cumsum(weights[order])
    total = ends[-1]
    window = 1.0 if size is None else total / size
    starts = np.asarray(levels) * (total - window)
    return np.array([_window_mean(ordered, ends, start, window) for start in starts])


def _window_mean(ordered: Floats, ends: Floats, start: float, window: float) -> float:
    first = min(int(ends.searchsorted(start, "right")), ends.size - 1)
    last = min(int(ends.searchsorted(start + window)), ends.size - 1)
    half_steps = np.diff(ordered[first : last + 1] / 2)  # halves cannot overflow
    rise = float((half_steps * (1 - (ends[first:last] - start) / window)).sum())
    return ordered[first] + rise + rise


def standard_deviation(sample: Sample, column: int = 0) -> float:
    """The standard deviation of a column with `ddof=1`, in any units; 0 if it is constant."""
    low, high = float(sample.low[column]), float(sample.high[column])
    if low == high:
        return 0.0
    exponent = math.frexp(max(-low, high))[1]
    scaled = np.ldexp(sample.x[:, column], -exponent)
    scaled -= np.average(scaled, weights=sample.weights)
    variance = np.average(np.square(scaled, out=scaled), weights=sample.weights)
    # Below two observations, which only lopsided weights give, the correction would blow up.
    size = max(sample.effective_size, 2.0)
    return math.ldexp(math.sqrt(variance * size / (size - 1)), exponent - 1) * 2


def interquartile_range(sample: Sample, column: int = 0) -> float:
    """The distance between a column's quartiles."""
    values = np.ascontiguousarray(sample.x[:, column])
    lower, upper = quantiles(values, (0.25, 0.75), sample.weights, sample.effective_size).tolist()
    return upper - lower


def robust_scale(sample: Sample, column: int = 0, *, divisor: float = NORMAL_IQR) -> float:
    """min(standard deviation, IQR / `divisor`), passing over an IQR of 0; 0 only if constant."""
    deviation = standard_deviation(sample, column)
    return min(deviation, interquartile_range(sample, column) / divisor) or deviation
