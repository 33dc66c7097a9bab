"""Intervals for rates of events, where resampling cannot show what was seldom or never seen.

A rate has Brown, Cai and DasGupta's (2001) modified Jeffreys interval, at Korn and Graubard's
(1998) effective size if the design is not simple. Two rates are compared by Newcombe's (1998)
recovery of variances, and their ratio by Donner and Zou's (2012).
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from fastnp._bootstrap.jackknife import jackknife
from fastnp._bootstrap.moments import Moments
from fastnp._bootstrap.schemes import Independent
from fastnp._bootstrap.statistic import ByColumn, Contrast, Statistic

# A p-value is found between these normal scores, to about ten digits.
_FARTHEST_SCORE, _HALVINGS = 8.0, 38


def jeffreys_end(level: Any, events: Any, size: Any) -> Any:
    """The end at `level`, for arrays. It is Clopper and Pearson's where Jeffreys' falls short."""
    is_upper = level > 0.5  # the upper end of events is the lower end of the rest
    hits, misses = np.where(is_upper, (size - events, events), (events, size - events))
    prior = np.clip(misses, 0, 1) / 2
    first, second = hits + np.clip(hits - 1, 0, 1) * prior, misses + 1 - prior
    low = scipy.special.betaincinv(first, second, np.minimum(level, 1 - level))
    low = np.fmin(low, hits / size)  # NaN without hits
    return np.where(is_upper, 1 - low, low)


class _ByEnds(ABC):
    """A method that is known by its ends, from which p-values are found by bisection."""

    @abstractmethod
    def quantile(self, level: float) -> float:
        """The end at this level."""

    def tails(self, value: float) -> tuple[float, float]:
        return self._tail(value, 1), self._tail(value, -1)

    def _tail(self, value: float, side: int) -> float:
        low, high = -_FARTHEST_SCORE, _FARTHEST_SCORE
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            is_inside = side * (value - self.quantile(scipy.special.ndtr(side * middle))) >= 0
            low, high = (middle, high) if is_inside else (low, middle)
        return float(scipy.special.ndtr(low))


@dataclass
class Rate(_ByEnds):
    """The mean of values that are 0 or `amount`, of which a `share` are the latter."""

    amount: float
    share: float
    size: float
    df: float

    def quantile(self, level: float) -> float:
        if self.df < math.inf:
            tail = scipy.special.ndtr(scipy.special.stdtrit(self.df, min(level, 1 - level)))
            level = tail if level < 0.5 else 1 - tail
        return self.amount * float(jeffreys_end(level, self.share * self.size, self.size))


@dataclass
class TwoRates(_ByEnds):
    """The difference or the ratio of independent rates."""

    first: Rate
    second: Rate
    is_ratio: bool

    def quantile(self, level: float) -> float:
        one, other = (rate.amount * rate.share for rate in (self.first, self.second))
        end, opposite = self.first.quantile(level), self.second.quantile(1 - level)
        if not self.is_ratio:
            return one - other + math.copysign(math.hypot(end - one, opposite - other), level - 0.5)
        if level <= 0.5:
            return _least_ratio(one, end, other, opposite)
        inverse = _least_ratio(other, opposite, one, end)
        return 1 / inverse if inverse else math.inf


def _least_ratio(above: float, low: float, below: float, high: float) -> float:
    """The r at which the lower end of `above - r * below` is 0."""
    square, product = low * (2 * above - low), above * below
    root = math.sqrt(max(product**2 - square * high * (2 * below - high), 0))
    return square / (product + root) if square else 0.0


def rates_of(statistic: Statistic) -> list[Rate | TwoRates | None]:
    """The method for each value of the statistic that is a rate, or compares two."""
    if not isinstance(statistic, Contrast):
        return list(_rates(statistic))
    if len(statistic.schemes) == 1:
        return [None] * statistic.estimate.size
    methods: list[Rate | TwoRates | None] = []
    for first, second in zip(_rates(statistic.first), _rates(statistic.second), strict=True):
        if first and second:  # one without events takes the other's amount
            first.amount = first.amount if first.share else second.amount
            second.amount = second.amount if second.share else first.amount
        is_rate = first and second and first.amount == second.amount
        methods.append(TwoRates(first, second, statistic.is_ratio) if is_rate else None)  # type: ignore[arg-type]
    return methods


def _rates(statistic: Statistic) -> list[Rate | None]:
    if isinstance(statistic, ByColumn):
        return [rate for column in statistic.columns for rate in _rates(column)]
    rates: list[Rate | None] = [None] * statistic.estimate.size
    if not (isinstance(statistic, Moments) and statistic.name == "mean"):
        return rates
    part, (array,) = statistic.part, statistic.part.arrays
    table = array.reshape(len(array), -1)
    is_simple = isinstance(part.scheme, Independent) and part.scheme.strata.size == 2
    is_simple, spread = is_simple and part.sizes is None, None
    # Two rows rule out most other data.
    is_possible = (table[0] == table[-1]) | (table[0] == 0) | (table[-1] == 0)
    for place in is_possible.nonzero()[0]:
        column = table[:, place]
        amount = float(column.max()) or 1.0
        events = column == amount
        if amount < 0 or not (events | (column == 0)).all() or (amount != 1 and events.all()):
            continue
        share = min(float(statistic.estimate[place]) / amount, 1.0)
        size, df = part.effective_size(), math.inf
        if not is_simple:
            spread = spread or jackknife(statistic, 0)
            if 0 < share < 1 and spread.error[place] > 0:
                size = share * (1 - share) * (amount / spread.error[place]) ** 2
                df = float(spread.normal_df[place])
        rates[place] = Rate(amount, share, size, df)
    return rates
