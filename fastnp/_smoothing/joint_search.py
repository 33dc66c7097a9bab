"""The search for one bandwidth a column, and the subsamples that keep it affordable."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from fastnp._smoothing.search import search_bandwidth
from fastnp._types import Floats, Ints

# Steps in log h of the sweeps over the columns. Each ends at a parabola's vertex.
_STEPS = (0.6, 0.3, 0.1, 0.04)
# Serial nanoseconds for one score of each column: a search then takes a second or two.
_BUDGET = 2e8
_FEWEST_ROWS = 1000
# A gain of less than this share is rounding, which must not steer the search.
_LEAST_GAIN = 1e-9


def search_bandwidths(
    score: Callable[[Floats], float], start: Floats, low: Floats, high: Floats, coarse: bool = False
) -> Floats:
    """Minimise `score` between the limits: along multiples of `start`, then column by column.

    `coarse` doubles the steps of the scan of a single column, for a score with wide dips.
    """
    if (low == high).all():
        return low
    if start.size == 1:
        power = 2 if coarse else 1
        roots = (float(limit[0] ** (1 / power)) for limit in (start, low, high))
        return np.array(
            [_search_line(lambda root: score(np.array([root**power])), *roots) ** power]
        )
    least, most = np.log(low) - np.log(start), np.log(high) - np.log(start)

    @functools.cache
    def value(logs: tuple[float, ...]) -> float:
        return np.nan_to_num(score(start * np.exp(logs)), nan=math.inf)

    def moved(logs: tuple[float, ...], step: Floats) -> tuple[float, ...]:
        return tuple(np.clip(logs + step, least, most).round(9).tolist())

    def is_better(new: tuple[float, ...], old: tuple[float, ...]) -> bool:
        return value(new) < value(old) - _LEAST_GAIN * abs(value(new))

    def descend(logs: tuple[float, ...], step: Floats) -> tuple[float, ...]:
        if is_better(moved(logs, -step), logs):
            step = -step
        while is_better(moved(logs, step), logs):
            logs = moved(logs, step)
        before, here, after = (value(moved(logs, side * step)) for side in (-1, 0, 1))
        if not is_better(logs, moved(logs, step)) or not here <= before < 1e300 > after:
            return logs
        vertex = moved(logs, step * (before - after) / (2 * (before - 2 * here + after)))
        return vertex if is_better(vertex, logs) else logs

    best = origin = (0.0,) * start.size
    for factor in np.arange(-3, 3.5, 0.75):  # a scan, since the score may have several dips
        candidate = moved(origin, np.full(start.size, factor))
        best = candidate if is_better(candidate, best) else best
    for size in _STEPS:
        before = best
        for direction in np.eye(start.size):
            best = descend(best, size * direction)
        # Columns trade against each other, so go on along the valley that the sweep followed.
        best = descend(best, np.subtract(best, before) / 2)
    return start * np.exp(best)


def _search_line(score: Callable[[float], float], start: float, low: float, high: float) -> float:
    """The narrowest bandwidths are slow to score and seldom win, so they are tried last."""
    middle = math.sqrt(low) * math.sqrt(start)
    best = search_bandwidth(score, middle, high)
    if best < 1.5 * middle:
        return min(best, search_bandwidth(score, low, min(1.5 * middle, high)), key=score)
    return best


def affordable_rows(width: int, work: float) -> int:
    """The most rows on which to search, if each pair of them costs `work` nanoseconds."""
    return max(_FEWEST_ROWS, int(math.sqrt(_BUDGET / (width * work))))


def evenly_drawn(shares: Floats, count: int) -> tuple[Ints, Floats]:
    """A systematic sample of `count` rows in proportion to `shares`: which, and how often."""
    ends = np.cumsum(shares)
    # An irrational offset keeps the marks off the ends of rows, where rounding would decide.
    marks = (np.arange(count) + math.sqrt(0.2)) * (ends[-1] / count)
    chosen, repeats = np.unique(ends.searchsorted(marks), return_counts=True)
    return chosen, repeats.astype(np.float64)
