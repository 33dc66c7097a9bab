"""The band around a local polynomial.

It corrects its bias as in Calonico, Cattaneo and Farrell (2018), by a fit of higher degree. Where
the window holds too few rows for that, it looks further afield: to the nearest rows for the noise,
and to the weighted mean for its centre. Simultaneous values are by the tube formula (Sun and
Loader, 1994).
"""

from __future__ import annotations

import functools
import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from fastnp._core.intervals import Interval, critical_value, tube_critical_value
from fastnp._regression.kernel.gaps import unseen_variance
from fastnp._regression.kernel.noise import NEIGHBOURS, Noise
from fastnp._regression.kernel.smoother import Smoother
from fastnp._smoothing.kernels import Kernel
from fastnp._types import Floats

# A sandwich variance has (Σl²)²/Σl⁴ degrees of freedom: about this share of 1/Σl².
_FREEDOM_PER_OBSERVATION = 0.6
# A fit with a larger Σl² rests on under two observations, and has begun to extrapolate.
_SPARSE = 0.5
# In bandwidths. The uniform kernel's estimates have no derivative, so speed is taken over a step.
_STEP = 0.05
# A box's length depends only weakly on the critical value, so this many rounds are plenty.
_TUBE_ITERATIONS = 3
_LARGEST_EXPONENT = 600


class _Estimate(NamedTuple):
    """For each query, in the unit of the noise."""

    centre: Floats
    error: Floats
    weight_norm: Floats  # the error if y had variance 1: the root of Σl²
    bias: Floats  # its typical size


class Band:
    """Bands for the curve that `smoother` estimates, in the units of its data."""

    def __init__(self, smoother: Smoother, noise: Noise) -> None:
        self._smoother, self._noise = smoother, noise
        # A cubic also corrects for uneven x, but in several columns it has too many terms.
        degree = smoother.degree + 2
        self._corrected = smoother.of_degree(degree - degree % 2 * (smoother.data.width > 1))

    @np.errstate(over="ignore", invalid="ignore", divide="ignore")
    def at(self, t: Floats, confidence_level: float, simultaneous: bool) -> Interval:
        """The band at each row of `t`."""
        normal = critical_value(confidence_level)
        if simultaneous:
            normal = _simultaneous(self._corrected, confidence_level)
        found, unit = self._estimate(t), self._noise.unit
        if self._outcomes:
            return _for_shares(found, normal, *self._outcomes, unit)
        freedom = _FREEDOM_PER_OBSERVATION / found.weight_norm**2 + NEIGHBOURS
        freedom = np.minimum(freedom, max(self._smoother.data.count - 1, 1))
        margin = np.hypot(_student(normal, freedom) * found.error, normal * found.bias)
        # Skewed noise ties the variance to the mean. As in Wilson's (1927) interval, the end on
        # the side of the long tail has the variance that it would itself imply.
        shift = normal**2 / 2 * self._noise.skewness * found.weight_norm * found.error
        below, above = (unit * (s + np.hypot(margin, s)) for s in np.maximum([-shift, shift], 0))
        return Interval(found.centre - below, found.centre + above)

    def _estimate(self, t: Floats) -> _Estimate:
        """The corrected fit. As it begins to extrapolate, it gives way to the weighted mean."""
        found = np.array(self._fit(self._corrected, t))
        excess = _Estimate(*found).weight_norm ** 2 / _SPARSE - 1
        (sparse,) = (~(excess <= 0) & np.isfinite(t).all(axis=1)).nonzero()
        if sparse.size and self._noise.unit:
            flat, wild = self._smoother.of_degree(0), _Estimate(*found[:, sparse])
            mean = self._fit(flat, t[sparse])
            unseen = unseen_variance(flat, self._noise, t[sparse], mean.centre)
            # Leaving the data never makes a curve better known than it was there.
            unseen = np.maximum(
                unseen, _SPARSE * (mean.error / mean.weight_norm) ** 2 - mean.error**2
            )
            mean = mean._replace(bias=np.sqrt(unseen))
            # Each counts by its precision.
            odds = excess[sparse] * wild.error**2 / (mean.error**2 + unseen)
            share = np.nan_to_num(1 / (1 + odds))
            found[:, sparse] = np.where(share > 0, share * wild, 0) + (1 - share) * mean
        return _Estimate(*found)

    def _fit(self, smoother: Smoother, t: Floats) -> _Estimate:
        noise = self._noise
        fit = smoother.fit_with_variances(t, (noise.own, noise.standard, noise.nearby))
        own, squares, nearby = np.maximum(fit.variances, 0)
        # The window's own residuals are topped up to the degrees of freedom of the neighbours.
        share = np.minimum(_FREEDOM_PER_OBSERVATION / NEIGHBOURS / squares, 1)
        errors = np.sqrt(share * own + (1 - share) * nearby) / noise.inflation
        return _Estimate(fit.estimates, errors, np.sqrt(squares), np.zeros(len(t)))

    @cached_property
    def _outcomes(self) -> tuple[float, float] | None:
        """The two values of y, if it has just two, as yes and no have."""
        data = self._smoother.data
        low, high = float(data.y.min()), float(data.y.max())
        is_binary = low < high and data.count > 2 and ((data.y == low) | (data.y == high)).all()
        return (low, high) if is_binary else None


def _for_shares(found: _Estimate, normal: float, low: float, high: float, unit: float) -> Interval:
    """A share's variance follows from its mean, and is constant on Anscombe's (1948) arcsine."""
    share, squares = ((found.centre - low) / (high - low)).clip(0, 1), found.weight_norm**2
    angle = np.arcsin(np.sqrt((share + 3 / 8 * squares) / (1 + 3 / 4 * squares)))
    ends = []
    for sign in (-1, 1):
        end = np.sin((angle + sign * normal * found.weight_norm / 2).clip(0, np.pi / 2)) ** 2
        reach = np.hypot((sign * (end - share)).clip(0), normal * found.bias * unit / (high - low))
        ends.append(low + (high - low) * (share + sign * reach).clip(0, 1))
    return Interval(*ends)


def _student(normal: float, freedom: Floats) -> Floats:
    """Student's quantile is smooth in 1/freedom, and far too slow to find for every query."""
    grid = np.linspace(0, 1, 65) ** 2
    table = -scipy.special.stdtrit(1 / np.maximum(grid, 1e-9), scipy.special.ndtr(-normal))
    return np.exp(np.interp(1 / freedom, grid, np.log(table)))


def _simultaneous(smoother: Smoother, confidence_level: float) -> float:
    """The normal critical value over the data's range, from the tube formula for a box."""
    data = smoother.data
    # A fit turns faster at the edges, by about a radian for each degree; and whatever the
    # bandwidth, it cannot turn by more than a right angle from one point to the next.
    with np.errstate(over="ignore"):
        sides = _speed(smoother.kernel, smoother.degree) * (data.ranges / smoother.bandwidths)
    sides = sides[: data.width - data.carried]
    sides = np.minimum(
        np.where(sides > 0, sides + smoother.degree, 0), 2.0 * data.groups.totals.size
    )
    value = critical_value(confidence_level)
    for _ in range(_TUBE_ITERATIONS):
        # A face of k dimensions escapes as a curve of length volume·rate^(k-1) would.
        rate = value / math.sqrt(2 * math.pi)
        length = math.expm1(min(np.log1p(rate * sides).sum(), _LARGEST_EXPONENT)) / rate
        value = tube_critical_value(confidence_level, length)
    return value


@functools.cache
def _speed(kernel: Kernel, degree: int) -> float:
    """Radians that the smoother's weights turn through as the query moves one bandwidth."""
    u = np.arange(-200, 201) * _STEP
    terms = np.vander(u, degree + 1, increasing=True).T
    weights = np.linalg.solve((terms * kernel(u)) @ terms.T, terms * kernel(u))[0]
    return math.acos(weights[1:] @ weights[:-1] / (weights @ weights)) / _STEP
