"""Noise that is correlated along x, told from a curve by REML (Wang, 1998).

The means of y in narrow cells of x are taken as a smooth curve plus an autoregression of order one.
Without that, the likelihood reads every run of the noise as a turn of the curve.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from fastnp._core.columns import Columns
from fastnp._core.design import BandedDesign
from fastnp._core.sample import Sample
from fastnp._regression.selection.search import smooth_minimum
from fastnp._regression.solvers.banded import BandedSystem
from fastnp._regression.sufficient import Reduced, sum_of_squares
from fastnp._regression.terms.expansion import Placement
from fastnp._regression.terms.penalties import Roughness
from fastnp._regression.terms.spline import BSpline
from fastnp._regression.terms.spline_expansion import SplineExpansion
from fastnp._regression.terms.term import PenaltyBlock
from fastnp._types import Floats, Ints

_LEAST_CELLS, _CELLS, _CELLS_A_PIECE = 30, 1000, 4
# The correlations tried. The last still lets a curve follow the slow turns of a random walk.
_CORRELATIONS = (1 - np.geomspace(1, 0.1, 11)[1:]).tolist()
_LAGS = 20
_EVIDENCE = 4.0  # the fall in deviance that a correlation must bring: a 5% test
# Scattered x is seldom a series, so its correlation faces prior odds of 20 to 1. It is known by a
# median gap of over so many times the lower quartile; that of x at random has 2.4.
_AGAINST_SCATTERED, _SCATTERED = 2 * math.log(20), 1.5
# Beside a jump or a sharp turn, a high correlation wins although the noise is independent. But most
# second differences are then as large over one cell as over two. A correlation of 0.2 gives this.
_LEAST_RATIO = 1.25
_CLIPPED, _CLIPPED_VARIANCE = 2.0, 0.71  # median sizes; and what that leaves of a normal's variance
_UNEVEN = 5.0  # mean widths; with a piece so wide, x is no series
_OVERDISPERSED = 2.0  # the variance of cells' means, over what their rows alone would give


class SerialNoise(NamedTuple):
    """Variances are in the squared units of the y that was given."""

    correlation: float  # between neighbouring cells
    innovation: float  # the variance of a cell's mean, given the last one's
    within: float  # the variance of rows within cells
    cells: Ints  # of each row
    sizes: Floats  # the weight of each cell
    strength: float  # of `Roughness` beside a sum of squares over the rows, in the term's units

    @property
    def long_run(self) -> float:
        """The variance that independent rows would need for their means to vary as much."""
        return self.innovation / (1 - self.correlation) ** 2 * float(self.sizes.mean())

    @property
    def df(self) -> float:
        """How many independent values that estimate is worth."""
        return self.sizes.size * (1 - self.correlation) / (1 + self.correlation)

    def coloured(self, sums: Floats) -> Floats:
        """Rows whose cross-products are S'CS, for C the covariance of the cells' means."""
        rho, count = self.correlation, len(sums)
        band = np.array([np.full(count, -rho), np.ones(count)])
        band[1, 0] = math.sqrt(1 - rho**2)
        return math.sqrt(self.innovation) * scipy.linalg.solve_banded((0, 1), band, sums)


class _Trial(NamedTuple):
    """The best curve at one correlation."""

    deviance: float
    correlation: float
    strength: float
    variance: float  # of the innovations
    innovations: Callable[[], Floats]


def serial_noise(
    placed: SplineExpansion, x: Floats, y: Floats, weights: Floats | None
) -> SerialNoise | None:
    """The noise of y about a curve in x, or None if its rows pass for independent.

    `placed` is the finest spline that the data asked for, and `weights` count rows.
    """
    widths = np.diff(placed.breaks)
    if widths.max() > _UNEVEN * widths.mean():
        return None
    sites, cells = np.unique(x, return_inverse=True)
    count = min(sites.size, max(_CELLS, _CELLS_A_PIECE * placed.size))
    cells, gaps = cells * count // sites.size, np.diff(sites)
    weights = np.ones(y.size) if weights is None else weights
    sizes = np.bincount(cells, weights).astype(np.float64)
    if count < _LEAST_CELLS or not sizes.all():
        return None
    sites, means = (np.bincount(cells, weights * each) / sizes for each in (x - sites[0], y))
    sites += x.min()
    left = sizes.sum() - count
    has_repeats = left >= count / 2
    within = sum_of_squares(y - means[cells], weights) / left if has_repeats else 0.0
    near, far = (_bend_variance(means, lag) for lag in (1, 2))
    overdispersed = has_repeats and near > _OVERDISPERSED * 6 * within * np.mean(1 / sizes)
    if not (overdispersed or far > _LEAST_RATIO * near) or not np.diff(sites).all():
        return None
    basis = BSpline(knots=np.append(sites[:-1:2], sites[-1]))
    sample = Sample(sites[:, None], sites[:1], sites[-1:], Columns(1))
    curve = basis.place(sample, Placement())
    (block,) = PenaltyBlock.of(Roughness(), curve.roughness(2), slice(0, curve.size))
    design = curve.design(sample.x)
    given = curve, block, design, means - means.mean()
    best = plain = _fit(*given, 0.0)
    if far > _LEAST_RATIO * near:
        best = min((_fit(*given, rho) for rho in _CORRELATIONS), key=lambda each: each.deviance)
        rho, gain = (
            best.correlation,
            plain.deviance - best.deviance - _unexplained(best.innovations()),
        )
        implied = (3 - rho**2) * (1 + rho) / (3 - rho)  # for `far / near`
        quartile, median = np.quantile(gaps, [0.25, 0.5])
        evidence = _EVIDENCE + (_AGAINST_SCATTERED if median > _SCATTERED * quartile else 0.0)
        if not (gain > evidence and far > math.sqrt(implied) * near):
            best = plain
    if best is plain and not overdispersed:
        return None
    _, rho, strength, innovation, _ = best
    strength *= sizes.mean() / (1 - rho) ** 2 * (placed.factor / curve.factor) ** 3
    return SerialNoise(rho, innovation, within, cells, sizes, float(strength))


def has_cycle(x: Floats, residuals: Floats, weights: Floats | None) -> bool:
    """Whether the residuals hold a pattern along x that is no autoregression."""
    cells, weights = (
        np.unique(x, return_inverse=True)[1],
        np.ones(x.size) if weights is None else weights,
    )
    means = np.bincount(cells, weights * residuals) / np.maximum(
        np.bincount(cells, weights), 1e-300
    )
    if means.size < _LEAST_CELLS or not means.any():
        return False
    rho = np.einsum("i,i", means[1:], means[:-1]) / sum_of_squares(means)
    return _unexplained(means[1:] - rho * means[:-1]) > 0


def _bend_variance(means: Floats, lag: int) -> float:
    bends = np.abs(means[2 * lag :] - 2 * means[lag:-lag] + means[: -2 * lag])
    return float(np.mean(np.minimum(bends, _CLIPPED * np.median(bends)) ** 2)) / _CLIPPED_VARIANCE


def _unexplained(innovations: Floats) -> float:
    """How far Box and Pierce's (1970) statistic passes its 1% point, as it does on seasons."""
    lags = range(1, min(_LAGS, innovations.size // 4) + 1)
    products = np.array([np.einsum("i,i", innovations[j:], innovations[:-j]) for j in lags])
    statistic = innovations.size * sum_of_squares(products) / sum_of_squares(innovations) ** 2
    return max(statistic - float(scipy.special.chdtri(len(lags), 0.01)), 0.0)


def _fit(
    curve: SplineExpansion, block: PenaltyBlock, design: BandedDesign, y: Floats, rho: float
) -> _Trial:
    """By the differences of Prais and Winsten (1954).

    Neighbouring cells lie in the same piece or the next, so the differenced rows are still banded.
    """
    (count, width), start = design.values.shape, math.sqrt(1 - rho**2)
    first, values = np.append(0, design.first[:-1]), np.zeros((count, width + 1))
    np.put_along_axis(values, (design.first - first)[:, None] + np.arange(width), design.values, 1)
    values[1:, :-1] -= rho * design.values[:-1]
    values[0] *= start
    y = np.append(start * y[0], y[1:] - rho * y[:-1])
    rows = Reduced(BandedDesign(values, first, design.size), y, 0.0, sum_of_squares(y))
    system = BandedSystem(rows, curve.knots, block)

    def deviance(logs: Floats) -> Floats:
        determinants, squares = system.likelihood(logs)
        return (count - 2) * np.log(squares) + determinants - 2 * math.log(start)

    log = np.array([smooth_minimum(deviance, system.span, system.step)])
    strength, variance = math.exp(log.item()), system.likelihood(log)[1].item() / (count - 2)

    def innovations() -> Floats:
        return y - rows.design.times(system.solve([strength]).coef)

    return _Trial(deviance(log).item(), rho, strength, variance, innovations)
