"""A statistic's standard error, on the data and within each resample."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastnp._bootstrap.schemes import Resamples
from fastnp._bootstrap.statistic import Statistic
from fastnp._types import Floats, Ints


class Studentizer:
    """By a user's function, by the delta method, or from the errors of two independent sides.

    `functions` holds one function for the whole statistic, one for each side, or none.
    """

    def __init__(self, statistic: Any, functions: list[Statistic]) -> None:
        self._statistic, self._functions, self._sides = statistic, functions, []
        self.work = 3 * statistic.work + sum(each.work for each in functions)
        self.footprint = statistic.footprint + sum(each.footprint for each in functions)
        if len(functions) == 1:
            return
        if len(statistic.schemes) == 2:
            self._sides = [
                Studentizer(statistic.first, functions[:1]),
                Studentizer(statistic.second, functions[1:]),
            ]
            self.footprint = max(side.footprint for side in self._sides)
            return
        (scheme,) = statistic.schemes
        self.footprint += 3 * scheme.size
        self.work += 3 * scheme.size * statistic.estimate.size
        # The size of an influence, so that its square neither overflows nor vanishes.
        with np.errstate(all="ignore"):
            influence = statistic.influence(None, scheme.weights(None))[1]
            self._units = np.ldexp(0.5, np.frexp([np.abs(each).max() for each in influence])[1])

    def pivots(self, resamples: Ints) -> tuple[Floats, Floats]:
        """The replicates, and their distances from the estimate in their own standard errors."""
        values, errors = self.errors(resamples)
        with np.errstate(all="ignore"):
            deviations = values - self._statistic.estimate
            is_tied = np.abs(deviations) <= self._statistic.rounding
            return values, np.where(is_tied, 0.0, deviations / errors)

    def errors(self, resamples: Resamples) -> tuple[Floats, Floats]:
        """The statistic and its standard error, a row for each resample."""
        statistic = self._statistic
        if len(self._functions) == 1:
            values, errors = (
                each.estimate[None] if resamples is None else each.replicates(resamples)
                for each in (statistic, *self._functions)
            )
            return values, errors
        if self._sides:
            (first, error), (second, other) = (side.errors(resamples) for side in self._sides)
            with np.errstate(all="ignore"):
                by_first, by_second = statistic.slopes(first, second)
                return statistic.compare(first, second), np.hypot(
                    by_first * error, by_second * other
                )
        (scheme,) = statistic.schemes
        weights = scheme.weights(resamples)
        with np.errstate(all="ignore"):
            values, influence = statistic.influence(resamples, weights)
            variances = [
                scheme.variances(resamples, weights, np.divide(each, unit, out=each))
                for each, unit in zip(influence, self._units, strict=True)
            ]
            return values, np.sqrt(np.column_stack(variances)) * self._units
