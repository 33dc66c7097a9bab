"""The search for one bandwidth a column, and the subsamples that keep it affordable.

It is a pattern search (Hooke and Jeeves, 1961) in log h. Subsamples are systematic (Madow, 1949).
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from fastnp._smoothing.search import SCAN_STEP, search_bandwidth
from fastnp._types import Floats, Ints

# Steps in log h of the sweeps over the columns. Each ends at a parabola's vertex.
_STEPS, _REFINING_STEPS = (0.6, 0.3, 0.1, 0.04), (0.2,)
# The logs of the common factors that are tried first, since a score may have several dips.
_SCAN = np.linspace(-3, 3, 9)
# Serial nanoseconds for one score of each column: a search then takes a second or two.
_BUDGET = 2e8
_FEWEST_ROWS = 1000
# A gain of less than this share is rounding, which must not steer the search.
_LEAST_GAIN = 1e-9


def search_bandwidths(
    score: Callable[[Floats], float], start: Floats, low: Floats, high: Floats, coarse: bool = False
) -> Floats:
    """Minimise `score` between the limits: by scaling all of `start`, then column by column.

    `coarse` doubles the steps of the scan of a single column, for a score with wide dips.
    """
    if (low == high).all():
        return low
    if start.size == 1:
        step = 2 * SCAN_STEP if coarse else SCAN_STEP
        return np.array([_search_line(score, start.item(), low.item(), high.item(), step)])
    search = _Descent(score, start, low, high)
    for factor in _SCAN:
        search.attempt(np.full(start.size, factor))
    return search.sweep(_STEPS)


def refine_bandwidths(
    score: Callable[[Floats], float], start: Floats, low: Floats, high: Floats
) -> Floats:
    """The bottom of the dip that `start` lies in, in few steps."""
    return _Descent(score, start, low, high).sweep(_REFINING_STEPS)


class _Descent:
    """The best point so far, as logarithms of its ratios to `start`."""

    def __init__(
        self, score: Callable[[Floats], float], start: Floats, low: Floats, high: Floats
    ) -> None:
        self._score = functools.cache(lambda logs: score(start * np.exp(logs)))
        self._start, self._best = start, np.zeros(start.size)
        self._limits = np.log(low) - np.log(start), np.log(high) - np.log(start)

    def attempt(self, logs: Floats) -> bool:
        """Move to `logs` if that is better, and say whether it was."""
        is_better = _is_less(self._value(logs), self._value(self._best))
        if is_better:
            self._best = np.clip(logs, *self._limits)
        return is_better

    def sweep(self, sizes: tuple[float, ...]) -> Floats:
        """Descend along each column with each size of step, and return the bandwidths."""
        for size in sizes:
            before = self._best
            for direction in np.eye(before.size):
                self._descend(size * direction)
            # Columns trade against each other, so go on along the valley that the sweep followed.
            self._descend((self._best - before) / 2)
        return self._start * np.exp(self._best)

    def _descend(self, step: Floats) -> None:
        if self.attempt(self._best - step):
            step = -step
        if self.attempt(self._best + step):
            while self.attempt(self._best + step):
                step = 2 * step  # a long slope, such as that of a column which does not matter
        before, here, after = (self._value(self._best + side * step) for side in (-1, 0, 1))
        if _is_less(here, after) and here <= before and math.isfinite(before + after):
            self.attempt(self._best + step * (before - after) / (2 * (before - 2 * here + after)))

    def _value(self, logs: Floats) -> float:
        value = self._score(tuple(np.clip(logs, *self._limits).round(9).tolist()))
        return value if math.isfinite(value) else math.inf


def _is_less(value: float, other: float) -> bool:
    return value < other - _LEAST_GAIN * abs(value)


def _search_line(
    score: Callable[[Floats], float], start: float, low: float, high: float, step: float
) -> float:
    """The narrowest bandwidths are slow to score and seldom win, so they are tried last."""
    at = functools.cache(lambda h: score(np.array([h])))
    middle = math.sqrt(low) * math.sqrt(start)
    best, overlap = search_bandwidth(at, middle, high, step=step), middle * math.exp(step)
    if best < overlap:
        return min(best, search_bandwidth(at, low, min(overlap, high), step=step), key=at)
    return best


def affordable_rows(width: int, work: float) -> int:
    """The most rows on which to search, if each pair of them costs `work` nanoseconds."""
    return max(_FEWEST_ROWS, int(math.sqrt(_BUDGET / (width * work))))


def systematic_sample(shares: Floats, count: int) -> tuple[Ints, Floats]:
    """A systematic sample of `count` rows in proportion to `shares`: which, and how often."""
    ends = np.cumsum(shares)
    # An irrational offset keeps the marks off the ends of rows, where rounding would decide.
    marks = (np.arange(count) + math.sqrt(0.2)) * (ends[-1] / count)
    chosen, repeats = np.unique(ends.searchsorted(marks), return_counts=True)
    return chosen, repeats.astype(np.float64)
