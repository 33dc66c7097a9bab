"""From the name of a method to the interval of each value of a statistic."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastnp._bootstrap.automatic import Value, automatic
from fastnp._bootstrap.expansion import reach
from fastnp._bootstrap.family import Family
from fastnp._bootstrap.functions import NeedsEveryRowError
from fastnp._bootstrap.intervals import (
    BiasCorrected,
    Expanded,
    Hull,
    Method,
    Pivotal,
    StandardNormal,
)
from fastnp._bootstrap.jackknife import Spread, jackknife
from fastnp._bootstrap.rates import rates_of
from fastnp._bootstrap.replicates import BootstrapDistribution
from fastnp._bootstrap.statistic import Statistic
from fastnp._core.errors import warn
from fastnp._core.options import read_choice
from fastnp._types import Floats

_METHODS = ("auto", "bca", "percentile", "basic", "normal", "studentized")
# A replicate this close to the estimate, as a share of their spread, is tied with it.
_TIED = 1e-9


@dataclass(eq=False)
class Inference:
    """A statistic's replicates, a column for each value, and what is worked out from them."""

    statistic: Statistic
    replicates: Floats
    pivots: Floats | None
    errors: Floats | None

    def __post_init__(self) -> None:
        self.defined, self.n_undefined = _count_defined(self.replicates)

    def columns(self) -> Iterator[BootstrapDistribution]:
        """The replicates of each value."""
        return map(BootstrapDistribution, self.replicates.T, self.defined)

    @cached_property
    def moments(self) -> Floats:
        """The bias of each value, and its standard error."""
        each = map(BootstrapDistribution.mean_and_deviation, self.columns(), self._estimates)
        return np.array(list(each)).T

    @cached_property
    def spreads(self) -> list[Spread] | None:
        """The jackknife of each arm. None for a sampler, or a function tied to its rows' places.

        Such a function's value on the data in their given order is one more draw, not the centre
        from which BCa measures bias. So no correction applies.
        """
        if not self.statistic.schemes:
            return None
        try:
            return [jackknife(arm, len(self.replicates)) for arm in self.statistic.arms]
        except NeedsEveryRowError:
            return None

    @cached_property
    def family(self) -> Family:
        """The law of the most extreme of all the values."""
        each = zip(self.replicates.T, self._estimates, strict=True)
        return Family([column for column, estimate in each if math.isfinite(estimate)])

    def methods(self, method: str, simultaneous: bool) -> Iterator[tuple[int, Method]]:
        """The method for each value of the statistic that is defined."""
        read_choice(method, "method", _METHODS)
        pivots = self._pivot_columns() if method == "studentized" else self.columns()
        arms, roundings = self.statistic.arms, self.statistic.rounding.tolist()
        each = zip(self.columns(), pivots, self._estimates, strict=True)
        for place, (column, pivot, estimate) in enumerate(each):
            if pivot.size == 0 or not math.isfinite(estimate):
                continue
            arm, within = divmod(place, len(roundings) // len(arms))
            found = self._rates[place] if method == "auto" else None
            if found is None:
                rounding = max(roundings[place], _TIED * column.middle_spread())
                value = Value(arms[arm], within, column, estimate, rounding)
                found = self._method(method, value, arm, place, pivot)
                if simultaneous and not isinstance(found, Expanded):
                    # The levels of a large family lie beyond the last replicate.
                    found = Expanded(found, 1.0, math.inf, float(reach(math.inf, pivot.size)))
            yield place, found

    @cached_property
    def _estimates(self) -> list[float]:
        return self.statistic.estimate.tolist()

    @cached_property
    def _rates(self) -> list[Any]:
        return [rate for arm in self.statistic.arms for rate in rates_of(arm)]

    def _method(
        self, method: str, value: Value, arm: int, place: int, pivots: BootstrapDistribution
    ) -> Method:
        _, within, column, estimate, rounding = value
        if method == "percentile":
            return column
        if method in ("auto", "bca"):
            if self.spreads is None:
                return column
            if method == "auto":
                return automatic(value, self.spreads[arm])
            acceleration = float(self.spreads[arm].acceleration[within])
            return BiasCorrected.of(column, estimate, rounding, acceleration)
        if method == "normal":
            bias, error = self.moments[:, place].tolist()
            pivotal = Pivotal(StandardNormal(), estimate - bias, error, 0.0)
        elif method == "studentized" and self.errors is not None:
            pivotal = Pivotal(pivots, estimate, float(self.errors[place]), 0.0)
        else:
            pivotal = Pivotal(column, estimate, 1.0, estimate)
        # Reflecting a step about the estimate would put the interval on the step's wrong side.
        return Hull(pivotal, column) if value.is_stepped() else pivotal

    def _pivot_columns(self) -> Iterator[BootstrapDistribution]:
        if self.pivots is None:
            raise ValueError(
                "method='studentized' needs a standard error for each resample; call bootstrap "
                "with studentize=True for a named statistic, or with a function that gives it"
            )
        defined, undefined = _count_defined(self.pivots)
        if undefined > self.n_undefined:
            warn(
                f"{undefined:,} of {len(self.pivots):,} resamples have a standard error that is "
                "zero or undefined; the studentized interval describes only the rest"
            )
        return map(BootstrapDistribution, self.pivots.T, defined)


def _count_defined(table: Floats) -> tuple[list[int], int]:
    """The finite values in each column, and the rows that are not wholly finite."""
    is_finite = np.isfinite(table)
    defined = [int(np.count_nonzero(column)) for column in is_finite.T]
    if min(defined) == len(table):
        return defined, 0
    return defined, len(table) - int(np.count_nonzero(is_finite.all(axis=1)))
