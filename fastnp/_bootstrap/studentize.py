"""A statistic's standard error, on the data and within each resample."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastnp._bootstrap.schemes import Drawn, undrawn
from fastnp._bootstrap.statistic import Contrast, Resampled, Statistic
from fastnp._types import Floats, Ints


@dataclass(eq=False)
class DeltaMethod(Resampled):
    """From the influence of each unit on a named statistic that has one scheme."""

    statistic: Statistic
    rows: int  # in its data

    @cached_property
    def estimate(self) -> Floats:
        return self._errors(undrawn(self.statistic.schemes[0]))[0]

    @property
    def work(self) -> float:
        return self.statistic.work + 2 * self.footprint

    @property
    def footprint(self) -> int:
        return (3 + self.statistic.estimate.size) * self.rows

    def replicates(self, resamples: Ints) -> Floats:
        return self._errors(Drawn(resamples, self.statistic.schemes[0].weights(resamples)))

    @np.errstate(all="ignore")
    def _errors(self, drawn: Drawn) -> Floats:
        influence = self.statistic.influence(drawn)[1]
        influence /= self._units[:, None, None]
        return np.sqrt(self.statistic.schemes[0].variances(drawn, influence)) * self._units

    @cached_property
    def _units(self) -> Floats:
        """The size of an influence, so that its square neither overflows nor vanishes."""
        influence = self.statistic.influence(undrawn(self.statistic.schemes[0]))[1]
        return np.ldexp(0.5, np.frexp(np.abs(influence).max(axis=(1, 2)))[1])


@dataclass(eq=False)
class Combined(Resampled):
    """For the contrast of two independent statistics, from the standard error of each."""

    contrast: Contrast
    first: Resampled
    second: Resampled

    @cached_property
    def estimate(self) -> Floats:
        sides = (self.contrast.first, self.contrast.second, self.first, self.second)
        return self._combine(*(side.estimate for side in sides))

    @property
    def work(self) -> float:
        return self.contrast.work + self.first.work + self.second.work

    @property
    def footprint(self) -> int:
        return max(self.first.footprint, self.second.footprint)

    def replicates(self, resamples: Ints) -> Floats:
        sides = (self.contrast.first, self.contrast.second, self.first, self.second)
        return self._combine(*(side.replicates(resamples) for side in sides))

    @np.errstate(all="ignore")
    def _combine(self, first: Floats, second: Floats, error: Floats, other: Floats) -> Floats:
        by_first, by_second = self.contrast.slopes(first, second)
        return np.hypot(by_first * error, by_second * other)
