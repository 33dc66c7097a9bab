"""The default interval: which corrections of the percentile interval each statistic gets."""

from __future__ import annotations

import math
from typing import NamedTuple

from fastnp._bootstrap.expansion import reach
from fastnp._bootstrap.functions import Function
from fastnp._bootstrap.intervals import BiasCorrected, Expanded, Method
from fastnp._bootstrap.jackknife import Spread
from fastnp._bootstrap.replicates import BootstrapDistribution
from fastnp._bootstrap.schemes import Stationary
from fastnp._bootstrap.statistic import Statistic


class Value(NamedTuple):
    """One value of a statistic, with its replicates."""

    statistic: Statistic  # of one arm
    place: int  # among that statistic's values
    replicates: BootstrapDistribution
    estimate: float
    rounding: float

    def is_stepped(self) -> bool:
        """Whether it jumps between tied values of the data, as a median of ratings does."""
        ends = self.estimate - self.rounding, self.estimate + self.rounding
        under, through = self.replicates.counts(*ends)
        return self.statistic.is_stepped(self.place, (through - under) / self.replicates.size)


def automatic(value: Value, spread: Spread) -> Method:
    """BCa at expanded levels."""
    statistic, place, replicates, estimate, rounding = value
    side = statistic.sides[0]
    df, acceleration = float(spread.df[place]), float(spread.acceleration[place])
    inner: Method
    shift = 0.0
    has_joins = isinstance(side, Function) and isinstance(side.schemes[0], Stationary)
    if has_joins and not value.is_stepped():
        # The joins of blocks bias a function of neighbouring rows, but only in the resamples.
        shift = -replicates.mean_and_deviation(estimate)[0]
        inner = BiasCorrected(replicates, acceleration, acceleration)
    elif side.is_order_statistic or len(statistic.sides) == len(statistic.schemes) == 1:
        inner = BiasCorrected.of(replicates, estimate, rounding, acceleration)
    else:
        # Skewness cancels between like samples, and an estimate of what is left is mostly noise.
        shared = float(spread.shared_acceleration[place])
        inner = BiasCorrected(replicates, shared, shared)
    if side.is_order_statistic:  # its interval is a binomial one, with no error to be estimated
        df = math.inf
    farthest = float(reach(spread.units, replicates.size))
    return Expanded(inner, float(spread.widening[place]), df, farthest, shift, statistic.limits)
