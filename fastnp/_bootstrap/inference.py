"""From the name of a method to the interval of each value of a statistic."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from fastnp._bootstrap.automatic import Correction, Value, automatic, corrections_of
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
from fastnp._bootstrap.rates import Rate, TwoRates, rates_of
from fastnp._bootstrap.replicates import BootstrapDistribution
from fastnp._bootstrap.statistic import Statistic
from fastnp._core.errors import warn
from fastnp._core.options import read_choice
from fastnp._types import Floats

_METHODS = ("auto", "bca", "percentile", "basic", "normal", "studentized")
# A replicate this close to the estimate, as a share of their spread, is tied with it.
_TIED = 1e-9


@dataclass(eq=False)
class Saved:
    """What a file keeps of a statistic, in the place of its data and its function."""

    estimate: Floats
    shape: tuple[int, ...]
    rounding: Floats
    no_effect: float | None
    stepped: list[bool]
    corrections: list[Correction] | None
    rates: list[Rate | TwoRates | None]


@dataclass(eq=False)
class Inference:
    """A statistic's replicates, a column for each value, and what is worked out from them."""

    statistic: Statistic | Saved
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
    def corrections(self) -> list[Correction] | None:
        """From the jackknife. None for a sampler, or a function tied to its rows' places.

        Such a function's value on the data in their given order is one more draw, not the centre
        from which BCa measures bias. So no correction applies.
        """
        if isinstance(self.statistic, Saved):
            return self.statistic.corrections
        if not self.statistic.schemes:
            return None
        total = len(self.replicates)
        try:
            return [each for arm in self.statistic.arms for each in corrections_of(arm, total)]
        except NeedsEveryRowError:
            return None

    @cached_property
    def stepped(self) -> list[bool]:
        """Whether each value jumps between tied values of the data, as a median of ratings does."""
        if isinstance(self.statistic, Saved):
            return self.statistic.stepped
        places = ((arm, place) for arm in self.statistic.arms for place in range(arm.estimate.size))
        each = enumerate(places)
        return [arm.is_stepped(place, partial(self._tied_share, k)) for k, (arm, place) in each]

    @cached_property
    def rates(self) -> list[Rate | TwoRates | None]:
        """The default method of each value that is a rate, or compares two."""
        if isinstance(self.statistic, Saved):
            return self.statistic.rates
        return [rate for arm in self.statistic.arms for rate in rates_of(arm)]

    @cached_property
    def family(self) -> Family:
        """The law of the most extreme of all the values."""
        each = zip(self.replicates.T, self._estimates, strict=True)
        return Family([column for column, estimate in each if math.isfinite(estimate)])

    def methods(self, method: str, simultaneous: bool) -> Iterator[tuple[int, Method]]:
        """The method for each value of the statistic that is defined."""
        read_choice(method, "method", _METHODS)
        pivots = self._pivot_columns() if method == "studentized" else self.columns()
        for place, (estimate, pivot) in enumerate(zip(self._estimates, pivots, strict=True)):
            if pivot.size == 0 or not math.isfinite(estimate):
                continue
            found: Method | None = self.rates[place] if method == "auto" else None
            if found is None:
                found = self._method(method, place, pivot)
                if simultaneous and not isinstance(found, Expanded):
                    # The levels of a large family lie beyond the last replicate.
                    found = Expanded(found, 1.0, math.inf, float(reach(math.inf, pivot.size)))
            yield place, found

    @cached_property
    def _estimates(self) -> list[float]:
        return self.statistic.estimate.tolist()

    @cached_property
    def _roundings(self) -> list[float]:
        return self.statistic.rounding.tolist()

    def _value(self, place: int) -> Value:
        column = BootstrapDistribution(self.replicates[:, place], self.defined[place])
        rounding = max(self._roundings[place], _TIED * column.middle_spread())
        return Value(column, self._estimates[place], rounding)

    def _tied_share(self, place: int) -> float:
        """The share of a value's replicates that equal its estimate."""
        column, estimate, rounding = self._value(place)
        under, through = column.counts(estimate - rounding, estimate + rounding)
        return (through - under) / max(column.size, 1)

    def _method(self, method: str, place: int, pivots: BootstrapDistribution) -> Method:
        column, estimate, rounding = value = self._value(place)
        found: Method
        if method == "percentile":
            return column
        if method in ("auto", "bca"):
            if self.corrections is None:
                return column
            if method == "auto":
                return automatic(value, self.corrections[place], self.stepped[place])
            acceleration = self.corrections[place].bca_acceleration
            found = BiasCorrected.of(column, estimate, rounding, acceleration)
        elif method == "normal":
            bias, error = self.moments[:, place].tolist()
            found = Pivotal(StandardNormal(), estimate - bias, error, 0.0)
        elif method == "studentized" and self.errors is not None:
            found = Pivotal(pivots, estimate, float(self.errors[place]), 0.0)
        else:
            found = Pivotal(column, estimate, 1.0, estimate)
        # Each of these takes the side of a step that the estimate lies on for evidence.
        return Hull(found, column) if self.stepped[place] else found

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
