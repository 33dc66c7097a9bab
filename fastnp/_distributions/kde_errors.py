"""Standard errors and bias-corrected bands of a one-dimensional kernel density.

A band is centred on the estimate with the kernel L(u) = (c₀ + c₁u + c₂u²)·K(u), whose moments of
order 0, 1 and 2 over the part of the window inside the bounds are 1, 0 and 0. That removes the
leading bias, at a bound too, and the band's width comes from the variance of that same estimate.
This is the robust bias correction of Calonico, Cattaneo and Farrell (2018).
"""

from __future__ import annotations

import functools
import math

import numpy as np

from fastnp._core.intervals import Interval, critical_value, tube_critical_value
from fastnp._core.sample import Sample, StandIn
from fastnp._distributions.bounds import OPEN
from fastnp._distributions.kde_line import LineDensity
from fastnp._smoothing.kernels import Kernel
from fastnp._smoothing.points import Points
from fastnp._smoothing.sums import KernelSums
from fastnp._types import Floats

# Intervals of the tables of a kernel's integrals, which are then right to about 1e-6.
_TABLE_STEPS = 2048
# The uniform kernel's estimate has no slope; this lag, in bandwidths, gives its rate of escapes.
_TUBE_LAG = 1 / 16
# A kernel sum below this is within the sums' error of 0.
_EMPTY_WINDOW = 1e-12
# With fewer rows than this to a bandwidth, a count can hardly stray three deviations either way.
_FEW_ROWS = 4


class Uncertainty:
    """The sums behind variances. Inside, densities are in units of one over the bandwidth."""

    def __init__(self, density: LineDensity, sample: Sample) -> None:
        self._density = density
        points, kernel = density.points, density.kernel
        weights = points.vectors[0]
        self._size, self._rows = sample.effective_size, sample.count
        # A row's share of the variance goes with its weight if that counts rows, else its square.
        self._linear = density.sums
        if weights is not None and sample.weight_type == "sampling":
            condensed = sample.squares if isinstance(sample, StandIn) else None
            x, squares = condensed or (points.x, weights * weights)
            points = Points(x, (squares,), points.low, points.high)
            self._linear = KernelSums(points, kernel, density.bandwidth)
        self._squares = KernelSums(points, kernel.squared(), density.bandwidth)

    def standard_error(self, t: Floats) -> Floats:
        """The standard deviation of the weighted mean of the kernels at t."""
        density, mass = self._density, self._linear.points.mass
        estimate = linear = density.reflected(density.sums, t) / density.points.mass
        if self._linear is not density.sums:
            linear = density.reflected(self._linear, t) / mass
        square = self._estimate_squares(t) / mass
        return self._deviation(square, linear, estimate) / density.bandwidth

    def band(self, t: Floats, confidence_level: float, simultaneous: bool) -> Interval:
        """A band for the true density."""
        density, mass = self._density, self._linear.points.mass
        kernel, points, h = density.kernel, density.points, density.bandwidth
        if simultaneous:
            span = min(self._span() / h, 2 * kernel.reach * self._rows)
            critical = tube_critical_value(confidence_level, span * _turning_rate(kernel))
        else:
            critical = critical_value(confidence_level)
        coefficients, roughness = self._corrections(t)
        sums = self._moments(density.sums, t, 2) / points.mass
        linear = sums if self._linear is density.sums else self._moments(self._linear, t, 2) / mass
        square = self._corrected_squares(t, coefficients) / mass
        centre = (coefficients * sums).sum(axis=0)
        error = critical * self._deviation(square, (coefficients * linear).sum(axis=0), centre)
        # A count's variance grows with its mean, so both ends move up, as those of the likelihood
        # ratio's interval do. The upper one then stays above 0 where the window is empty.
        design_effect = np.divide(
            linear[0], sums[0], out=np.ones(t.size), where=sums[0] > _EMPTY_WINDOW
        )
        shift = critical**2 * roughness * design_effect / self._size / 3
        # At the edge of a lone row's kernel, the estimate shows less variance than a count has.
        least = np.minimum(shift, error**2 / (3 * np.maximum(centre, _EMPTY_WINDOW)))
        low = (centre + least - np.hypot(error, least)) / h
        high = (centre + shift + np.hypot(error, shift)) / h
        low[centre < _EMPTY_WINDOW] = 0.0
        outside = density.bounds.excludes(t)
        low[outside] = high[outside] = 0.0
        return Interval(np.maximum(low, 0.0), np.maximum(high, 0.0))

    def _span(self) -> float:
        """The length along which an estimate can escape its band. Sparse tails count for less."""
        return self._occupied * self._density.bandwidth

    @functools.cached_property
    def _occupied(self) -> float:
        """∫ min(1, rows per bandwidth / `_FEW_ROWS`), in bandwidths, as a mean over the rows."""
        density, points = self._density, self._density.points
        heights = density.reflected(density.sums, points.x) / points.mass
        lengths = 1 / np.maximum(heights, _FEW_ROWS / self._size)
        return float(np.average(lengths, weights=points.vectors[0]))

    def _moments(self, sums: KernelSums, t: Floats, power: int) -> Floats:
        """The sums of the kernels times u⁰, u¹, ..., one power to a row."""
        return sums.at(t, power)[0]

    def _estimate_squares(self, t: Floats) -> Floats:
        """The weighted sum of the squares of what each row adds to the estimate."""
        return self._density.reflected(self._squares, t) * self._overlap(t)

    def _corrected_squares(self, t: Floats, coefficients: Floats) -> Floats:
        """The same for the estimate with the kernel L."""
        return (_squared(coefficients) * self._moments(self._squares, t, 4)).sum(axis=0)

    def _deviation(self, square: Floats, linear: Floats, estimate: Floats) -> Floats:
        return np.sqrt(np.maximum(square - estimate * (2 * linear - estimate), 0.0) / self._size)

    def _overlap(self, t: Floats) -> Floats:
        """What the products of a kernel with its images add to the sum of their squares.

        It is exact at a bound and out of its reach, and between them if the density is flat.
        """
        density, factor = self._density, np.ones(t.size)
        for _, _, image in density.bounds.images(t, density.bounds.reflections(2 * density.reach)):
            with np.errstate(over="ignore", invalid="ignore"):
                lag = np.abs(image - t) / density.bandwidth
            factor += np.interp(np.nan_to_num(lag, nan=np.inf), *_correlation(density.kernel))
        return factor

    def _corrections(self, t: Floats) -> tuple[Floats, Floats]:
        """The coefficients of L at each query, one power to a row, and the integral of L²."""
        density = self._density
        kernel, (low, high) = density.kernel, density.bounds
        coefficients, roughness = interior_correction(kernel)
        coefficients = coefficients[:, None]
        if density.bounds == OPEN:
            return coefficients, roughness
        coefficients, roughness = np.repeat(coefficients, t.size, 1), np.full(t.size, roughness)
        beside = (t < low + density.reach) | (t > high - density.reach)
        near = np.flatnonzero(beside & ~density.bounds.excludes(t))
        ends = (t[near] - low) / density.bandwidth, (high - t[near]) / density.bandwidth
        longest = min(kernel.reach, (high - low) / density.bandwidth)
        moments, squares = (_window_moments(k, longest, *ends) for k in (kernel, kernel.squared()))
        coefficients[:, near], roughness[near] = _correction(moments, squares)
        return coefficients, roughness


def _squared(coefficients: Floats) -> Floats:
    a, b, c = coefficients
    return np.array([a * a, 2 * a * b, b * b + 2 * a * c, 2 * b * c, c * c])


def _correction(moments: Floats, squares: Floats) -> tuple[Floats, Floats]:
    """L's coefficients by Cramer's rule, and ∫L², from the first five moments of K and of K²."""
    m0, m1, m2, m3, m4 = moments
    cofactors = np.array([m2 * m4 - m3 * m3, m2 * m3 - m1 * m4, m1 * m3 - m2 * m2])
    coefficients = cofactors / (m0 * cofactors[0] + m1 * cofactors[1] + m2 * cofactors[2])
    return coefficients, (_squared(coefficients) * squares).sum(axis=0)


@functools.cache
def interior_correction(kernel: Kernel) -> tuple[Floats, Floats]:
    """The coefficients of L away from any bound, and the integral of L²."""
    moments, squares = (
        np.array([0.0 if power % 2 else k.moment(power) for power in range(5)])
        for k in (kernel, kernel.squared())
    )
    return _correction(moments, squares)


def _window_moments(kernel: Kernel, longest: float, left: Floats, right: Floats) -> Floats:
    """The integrals of u^0·K to u^4·K from -left to right, where `longest` bounds what counts."""
    ends = np.linspace(0.0, longest, _TABLE_STEPS + 1)
    middles = (ends[1:] + ends[:-1]) / 2
    masses = kernel(middles) * ends[1]
    moments = np.empty((5, left.size))
    for power in range(5):
        table = np.append(0.0, (masses * middles**power).cumsum())
        moments[power] = np.interp(right, ends, table) + (-1) ** power * np.interp(
            left, ends, table
        )
    return moments


def _midpoints(kernel: Kernel) -> Floats:
    return ((np.arange(_TABLE_STEPS) + 0.5) * (2 / _TABLE_STEPS) - 1) * kernel.reach


@functools.cache
def _correlation(kernel: Kernel) -> tuple[Floats, Floats]:
    """Lags, and the kernel's overlap with itself at each, from 1 down to 0."""
    values = kernel(_midpoints(kernel))
    overlap = np.append(np.correlate(values, values, "full")[values.size - 1 :], 0.0)
    return np.linspace(0.0, 2 * kernel.reach, overlap.size), overlap / overlap[0]


@functools.cache
def _turning_rate(kernel: Kernel) -> float:
    """The angle through which L, as a unit vector, turns as t moves by a bandwidth."""
    u = _midpoints(kernel)
    coefficients, _ = interior_correction(kernel)
    here, there = (
        kernel(v) * (coefficients[0] + coefficients[2] * v**2) for v in (u, u + _TUBE_LAG)
    )
    return math.acos((here * there).sum() / (here * here).sum()) / _TUBE_LAG
