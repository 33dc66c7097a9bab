"""The five kinds of interval, for one value of a statistic.

Each is an increasing map from a level to an end: the 95% interval runs from the end at 0.025 to
that at 0.975. A p-value comes from the inverse map, so it agrees with the interval.
"""

from __future__ import annotations

import math
from statistics import NormalDist
from typing import NamedTuple, Protocol

from fastnp._bootstrap.replicates import Distribution
from fastnp._core.errors import warn

# With fewer replicates than this, all may lie on one side of the estimate by chance.
_TELLING_SIZE = 50


class Method(Protocol):
    def end(self, level: float) -> float:
        """The value that the parameter lies under, with confidence `level`."""

    def levels(self, value: float) -> tuple[float, float]:
        """The least and the greatest level whose end is `value`."""


class Percentile(NamedTuple):
    """The replicates' own quantiles."""

    replicates: Distribution

    def end(self, level: float) -> float:
        return self.replicates.quantile(level)

    def levels(self, value: float) -> tuple[float, float]:
        return self.replicates.levels(value)


class BiasCorrected(NamedTuple):
    """Efron's BCa: the quantile at Φ(z₀ + w / (1 - aw)), where w = z₀ + Φ⁻¹(level)."""

    replicates: Distribution
    bias: float  # z₀
    acceleration: float

    @classmethod
    def of(
        cls, replicates: Distribution, estimate: float, rounding: float, acceleration: float
    ) -> BiasCorrected:
        """Replicates within `rounding` of the estimate count as half below it."""
        under, through = replicates.counts(estimate - rounding, estimate + rounding)
        if (through == 0 or under == replicates.size) and replicates.size >= _TELLING_SIZE:
            warn(
                "every replicate lies on one side of the estimate, so the BCa interval means "
                "little; the bootstrap may not suit this statistic"
            )
        below = min(max((under + through) / 2, 0.5), replicates.size - 0.5)
        return cls(replicates, _probit(below / replicates.size), acceleration)

    def end(self, level: float) -> float:
        bent = _bend(self.bias + _probit(level), -self.acceleration)
        return self.replicates.quantile(_normal_cdf(self.bias + bent))

    def levels(self, value: float) -> tuple[float, float]:
        low, high = (
            _normal_cdf(_bend(_probit(level) - self.bias, self.acceleration) - self.bias)
            if 0 < level < 1
            else level
            for level in self.replicates.levels(value)
        )
        return low, high


class Pivotal(NamedTuple):
    """estimate - scale * (pivot - origin): basic, or studentized if the pivot is a t statistic."""

    pivots: Distribution
    estimate: float
    scale: float
    origin: float

    def end(self, level: float) -> float:
        return self.estimate - self.scale * (self.pivots.quantile(1 - level) - self.origin)

    def levels(self, value: float) -> tuple[float, float]:
        if self.scale == 0:
            return _levels_of_point(self.estimate, value)
        low, high = self.pivots.levels(self.origin + (self.estimate - value) / self.scale)
        return 1 - high, 1 - low


class Normal(NamedTuple):
    """centre + z * standard error."""

    centre: float
    standard_error: float

    def end(self, level: float) -> float:
        return self.centre + _probit(level) * self.standard_error

    def levels(self, value: float) -> tuple[float, float]:
        if self.standard_error == 0:
            return _levels_of_point(self.centre, value)
        level = _normal_cdf((value - self.centre) / self.standard_error)
        return level, level


def _levels_of_point(point: float, value: float) -> tuple[float, float]:
    return float(value > point), float(value >= point)


def _bend(z: float, a: float) -> float:
    """z / (1 + az), which stays infinite past its pole. Its inverse is the same with -a."""
    return z / (1 + a * z) if 1 + a * z > 0 else math.copysign(math.inf, z)


def _probit(level: float) -> float:
    return NormalDist().inv_cdf(min(max(level, 1e-300), 1 - 2**-53))


def _normal_cdf(z: float) -> float:
    return math.erfc(-z / math.sqrt(2)) / 2
