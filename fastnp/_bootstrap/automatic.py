"""The default interval: which corrections of the percentile interval each statistic gets."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fastnp._bootstrap.expansion import reach
from fastnp._bootstrap.functions import Function
from fastnp._bootstrap.intervals import BiasCorrected, Expanded, Method
from fastnp._bootstrap.jackknife import jackknife
from fastnp._bootstrap.replicates import BootstrapDistribution
from fastnp._bootstrap.schemes import Stationary
from fastnp._bootstrap.statistic import Statistic


class Value(NamedTuple):
    """One value of a statistic, with its replicates."""

    replicates: BootstrapDistribution
    estimate: float
    rounding: float


class Correction(NamedTuple):
    """All that the intervals of one value need from the data, beside its replicates."""

    bca_acceleration: float
    acceleration: float  # of the default interval
    bias: str  # one of `BIASES`
    widening: float
    df: float
    units: float
    least: float  # that the statistic can be
    greatest: float


# z₀ comes from the replicates below the estimate; or equals the acceleration; or does so once the
# replicates' mean is moved to the estimate.
BIASES = ("median", "acceleration", "mean")


def corrections_of(statistic: Statistic, n_resamples: int) -> list[Correction]:
    """For each value of one arm."""
    spread, side = jackknife(statistic, n_resamples), statistic.sides[0]
    acceleration, bias, df = spread.acceleration, "median", spread.df
    if side.is_order_statistic:  # its percentile interval is a binomial one, and needs no error
        acceleration, bias, df = np.zeros(df.size), "acceleration", np.full(df.size, math.inf)
    elif isinstance(side, Function) and isinstance(side.schemes[0], Stationary):
        # The joins of blocks bias a function of neighbouring rows, but only in the resamples.
        bias = "mean"
    elif len(statistic.sides) > 1 or len(statistic.schemes) > 1:
        # Skewness cancels between like samples, and an estimate of what is left is mostly noise.
        acceleration, bias = spread.shared_acceleration, "acceleration"
    table = np.column_stack([spread.acceleration, acceleration, spread.widening, df]).tolist()
    return [
        Correction(textbook, own, bias, widening, free, spread.units, *statistic.limits)
        for textbook, own, widening, free in table
    ]


def automatic(value: Value, correction: Correction, is_stepped: bool) -> Method:
    """BCa at expanded levels. The side of a step that the estimate lies on is chance, not bias."""
    replicates, estimate, rounding = value
    _, acceleration, bias, widening, df, units, least, greatest = correction
    inner: Method = BiasCorrected(replicates, acceleration, acceleration)
    shift = 0.0
    if is_stepped:
        inner = replicates
    elif bias == "median":
        inner = BiasCorrected.of(replicates, estimate, rounding, acceleration)
    elif bias == "mean":
        shift = -replicates.mean_and_deviation(estimate)[0]
    farthest = float(reach(units, replicates.size))
    return Expanded(inner, widening, df, farthest, shift, (least, greatest))
