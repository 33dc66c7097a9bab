"""The intervals of Davison and Hinkley (1997, chapter 5), for one value of a statistic.

Each is an increasing map from a level to an end: the 95% interval runs from the end at 0.025 to
that at 0.975. A p-value comes from the inverse map, so it agrees with the interval. The
replicates' own `BootstrapDistribution` is the percentile method.
"""

from __future__ import annotations

import math
from statistics import NormalDist
from typing import NamedTuple, Protocol

import scipy

from fastnp._bootstrap.expansion import bca_level, expanded_scores
from fastnp._bootstrap.replicates import BootstrapDistribution
from fastnp._core.errors import warn

# With fewer replicates than this, all may lie on one side of the estimate by chance.
_TELLING_SIZE = 50
_NORMAL = NormalDist()


class Method(Protocol):
    def quantile(self, level: float) -> float:
        """The end: the value that the parameter lies under, with confidence `level`."""

    def tails(self, value: float) -> tuple[float, float]:
        """The greatest level whose end is `value`, and 1 less the least: one-sided p-values."""


class BiasCorrected(NamedTuple):
    """Efron's (1987) BCa: the quantile at Φ(z₀ + w / (1 - aw)), where w = z₀ + Φ⁻¹(level)."""

    replicates: BootstrapDistribution
    bias: float  # z₀
    acceleration: float

    @classmethod
    def of(
        cls,
        replicates: BootstrapDistribution,
        estimate: float,
        rounding: float,
        acceleration: float,
    ) -> BiasCorrected:
        """Replicates within `rounding` of the estimate count as half below it."""
        under, through = replicates.counts(estimate - rounding, estimate + rounding)
        if (through == 0 or under == replicates.size) and replicates.size >= _TELLING_SIZE:
            warn(
                "every replicate lies on one side of the estimate, so the BCa interval means "
                "little; the bootstrap may not suit this statistic, or arrays whose rows belong "
                "together were given without paired=True"
            )
        below = min(max((under + through) / 2, 0.5), replicates.size - 0.5)
        return cls(replicates, _probit(below / replicates.size), acceleration)

    def quantile(self, level: float) -> float:
        return self.replicates.quantile(
            float(bca_level(_probit(level), self.bias, self.acceleration))
        )

    def tails(self, value: float) -> tuple[float, float]:
        lower, upper = self.replicates.tails(value)
        return self._level(lower), 1 - self._level(1 - upper)

    def _level(self, share: float) -> float:
        if not 0 < share < 1:
            return share
        return _normal_cdf(_bend(_probit(share) - self.bias, self.acceleration) - self.bias)


class Pivotal(NamedTuple):
    """estimate - scale * (pivot - origin): the basic, normal and studentized methods."""

    pivots: Method
    estimate: float
    scale: float
    origin: float

    def quantile(self, level: float) -> float:
        return self.estimate - self.scale * (self.pivots.quantile(1 - level) - self.origin)

    def tails(self, value: float) -> tuple[float, float]:
        if self.scale == 0:
            return float(value >= self.estimate), float(value <= self.estimate)
        return self.pivots.tails(self.origin + (self.estimate - value) / self.scale)[::-1]


class Expanded(NamedTuple):
    """`inner` at the scores of `expansion`, and continued in a straight line past `reach`."""

    inner: Method
    widening: float
    df: float
    reach: float
    shift: float = 0.0
    limits: tuple[float, float] = (-math.inf, math.inf)

    def quantile(self, level: float) -> float:
        score, stretch = map(float, expanded_scores(level, self.widening, self.df, self.reach))
        end = self.inner.quantile(_normal_cdf(score))
        if stretch > 1:
            end += (stretch - 1) * (end - self.inner.quantile(0.5))
        return min(max(end + self.shift, self.limits[0]), self.limits[1])

    def tails(self, value: float) -> tuple[float, float]:
        lower, upper = self.inner.tails(value := value - self.shift)
        scores = self._continued(_probit(lower), value), -self._continued(-_probit(upper), value)
        lower, upper = (float(scipy.special.stdtr(self.df, z / self.widening)) for z in scores)
        return lower, upper

    def _continued(self, score: float, value: float) -> float:
        if abs(score) <= self.reach:
            return score
        edge, centre = math.copysign(self.reach, score), self.inner.quantile(0.5)
        span = self.inner.quantile(_normal_cdf(edge)) - centre
        return edge * max((value - centre) / span, 1) if span else edge * math.inf


class Hull(NamedTuple):
    """The least interval that holds those of two methods."""

    first: Method
    second: Method

    def quantile(self, level: float) -> float:
        return (min if level < 0.5 else max)(each.quantile(level) for each in self)

    def tails(self, value: float) -> tuple[float, float]:
        lower, upper = map(max, self.first.tails(value), self.second.tails(value))
        return lower, upper


class StandardNormal:
    """The pivot of the normal method."""

    def quantile(self, level: float) -> float:
        return _probit(level)

    def tails(self, value: float) -> tuple[float, float]:
        return _normal_cdf(value), _normal_cdf(-value)


def _bend(z: float, a: float) -> float:
    """z / (1 + az), which stays infinite past its pole. Its inverse is the same with -a."""
    return z / (1 + a * z) if 1 + a * z > 0 else math.copysign(math.inf, z)


def _probit(level: float) -> float:
    return _NORMAL.inv_cdf(min(max(level, 1e-300), 1 - 2**-53))


def _normal_cdf(z: float) -> float:
    return math.erfc(-z / math.sqrt(2)) / 2
