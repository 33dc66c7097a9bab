"""A statistic's standard error on the data and in each resample: Efron's (1981) bootstrap-t."""

from __future__ import annotations

import math

import numpy as np

from fastnp._bootstrap.schemes import Resamples
from fastnp._bootstrap.statistic import Statistic
from fastnp._types import Floats, Ints

# An error this small beside both a replicate and its distance from the estimate is a rounded 0.
_NEGLIGIBLE = 1e-11


class Studentizer:
    """By a user's function, by the delta method, or from the errors of two independent sides.

    `functions` holds one function for the whole statistic, one for each side, or none.
    """

    def __init__(self, statistic: Statistic, functions: list[Statistic]) -> None:
        self.statistic, self._functions = statistic, functions
        self._sides: list[Studentizer] = []
        units = sum(scheme.size for scheme in statistic.schemes)
        self.footprint = 3 * units + sum(each.footprint for each in (statistic, *functions))
        work = 3 * (statistic.work + units * statistic.estimate.size)
        self.work = math.inf if functions else work
        if len(functions) != 1 and len(statistic.schemes) == 2:
            self._sides.append(Studentizer(statistic.first, functions[:1]))
            self._sides.append(Studentizer(statistic.second, functions[1:]))
        elif not functions:
            # The size of an influence, so that its square neither overflows nor vanishes.
            with np.errstate(all="ignore"):
                influence = statistic.influence(None, statistic.schemes[0].weights(None))[1]
                self._units = np.ldexp(0.5, np.frexp([abs(each).max() for each in influence])[1])

    def pivots(self, resamples: Ints) -> tuple[Floats, Floats]:
        """The replicates, and their distances from the estimate in their own standard errors."""
        values, errors = self.errors(resamples)
        with np.errstate(all="ignore"):
            deviations = values - self.statistic.estimate
            is_tied = np.abs(deviations) <= self.statistic.rounding
            return values, np.where(is_tied, 0.0, deviations / errors)

    def errors(self, resamples: Resamples) -> tuple[Floats, Floats]:
        """The statistic and its standard error, a row for each resample."""
        if self._sides:
            first, second = (side.errors(resamples) for side in self._sides)
            return self._combined(*first, *second)
        if not self._functions:
            return self._by_delta_method(resamples)
        if resamples is None:
            return self.statistic.estimate[None], self._functions[0].estimate[None]
        return self.statistic.replicates(resamples), self._functions[0].replicates(resamples)

    @np.errstate(all="ignore")
    def _combined(
        self, first: Floats, error: Floats, second: Floats, other: Floats
    ) -> tuple[Floats, Floats]:
        by_first, by_second = self.statistic.slopes(first, second)
        return self.statistic.compare(first, second), np.hypot(by_first * error, by_second * other)

    @np.errstate(all="ignore")
    def _by_delta_method(self, resamples: Resamples) -> tuple[Floats, Floats]:
        (scheme,) = self.statistic.schemes
        weights = scheme.weights(resamples)
        values, influence = self.statistic.influence(resamples, weights)
        variances = [
            scheme.variances(resamples, weights, np.divide(each, unit, out=each))
            for each, unit in zip(influence, self._units, strict=True)
        ]
        errors = np.sqrt(np.column_stack(variances)) * self._units
        sizes = np.minimum(np.abs(values), np.abs(values - self.statistic.estimate))
        return values, np.where(errors < _NEGLIGIBLE * sizes, 0.0, errors)


class ArmStudentizer(Studentizer):
    """Those of several arms, side by side."""

    def __init__(self, statistic: Statistic, arms: list[Studentizer]) -> None:
        self.statistic, self._arms = statistic, arms
        self.footprint = max(arm.footprint for arm in arms) + 4 * statistic.estimate.size
        self.work = sum(arm.work for arm in arms)

    def errors(self, resamples: Resamples) -> tuple[Floats, Floats]:
        values, errors = zip(*(arm.errors(resamples) for arm in self._arms), strict=True)
        return np.hstack(values), np.hstack(errors)
