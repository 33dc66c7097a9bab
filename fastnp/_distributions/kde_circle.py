"""Kernel densities of phases, whose kernels are wrapped round a circle (Mardia and Jupp, 2000).

Wrapping every kernel equals adding the plain density at the query's place in the other cycles.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from fastnp._distributions.bounds import OPEN, Bounds, Cycle
from fastnp._distributions.kde_errors import Uncertainty, interior_correction
from fastnp._distributions.kde_line import LineDensity
from fastnp._distributions.kde_space import SpaceDensity
from fastnp._smoothing.circle import Circle, cycle_shifts, unrolled
from fastnp._smoothing.kernels import Kernel
from fastnp._smoothing.points import Points
from fastnp._smoothing.sums import KernelSums
from fastnp._types import Bools, Floats, Ints

# A Gaussian as wide as this many periods is flat to the last bit.
_FLAT_PERIODS = 1.5


def line_density(points: Points, kernel: Kernel, bandwidth: float, walls: Bounds) -> LineDensity:
    """The density of one column, reflected or wrapped as its walls say."""
    kind = CircleDensity if isinstance(walls, Cycle) else LineDensity
    return kind(points, kernel, bandwidth, walls)


class CircleDensity(LineDensity):
    """The density of one column of phases. Its mass is counted from phase 0."""

    @property
    def support(self) -> tuple[float, float]:
        """The whole cycle, if any kernel crosses the cut."""
        low, high = super().support
        return (low, high) if low > 0 and high < self.bounds.high else self.bounds

    def _share(self, t: Floats, above: bool | Bools) -> Floats:
        """Each cycle adds its mass between its own end and its image of t."""
        ends, share = np.array(self.bounds), super()._share
        below_start, above_end = share(ends[:1], False), share(ends[1:], True)
        return share(t, above) - np.where(above, above_end, below_start)

    def _bracket(self, t: Floats) -> tuple[Floats, Floats]:
        """Mass that crosses the cut can move a quantile anywhere."""
        low, high = self.support
        return np.full(t.size, low), np.full(t.size, high)

    def _sites(self, reach: float) -> tuple[Floats, float]:
        (sites, width), period = super()._sites(reach), self.bounds.high
        sites = np.concatenate([sites - period, sites, sites + period])
        return sites[(sites + (width + reach) > 0) & (sites - reach < period)], width


class CircleUncertainty(Uncertainty):
    """Errors on a circle, where there is no bound to correct for, but a kernel can meet itself."""

    def _estimate_squares(self, t: Floats) -> Floats:
        return self._corrected_squares(t, np.array([[1.0], [0.0], [0.0]]))

    def _moments(self, sums: KernelSums, t: Floats, power: int) -> Floats:
        cycle = self._density.bounds
        others = cycle.images(t, cycle.reflections(self._density.reach) + 1)
        return sum((sums.at(image, power)[0] for _, _, image in others), sums.at(t, power)[0])

    def _corrected_squares(self, t: Floats, coefficients: Floats) -> Floats:
        density, (constant, _, quadratic) = self._density, coefficients[:, 0]
        kernel, h, cycle = density.kernel, density.bandwidth, density.bounds
        if not kernel.compact:
            # Two Gaussians a lag apart multiply to one that lies midway between them.
            total, turns = np.zeros(t.size), cycle.reflections(2 * density.reach)
            moments = [self._moments(self._squares, t - half * cycle.high, 4) for half in (0, 0.5)]
            for turn in range(-turns, turns + 1):
                lag, sums = turn * cycle.high / h, moments[turn % 2]
                middle = constant + quadratic * lag**2 / 4
                product = middle**2 * sums[0] + quadratic**2 * sums[4]
                product += (2 * middle * quadratic - (quadratic * lag) ** 2) * sums[2]
                total += math.exp(-(lag**2) / 4) * product
            return total
        if 2 * density.reach < cycle.high:
            return super()._corrected_squares(t, coefficients)

        def corrected(u: Floats) -> Floats:
            return (constant + quadratic * u * u) * kernel(u)

        rows = self._linear.points.sorted
        (weights,), total = rows.vectors(), np.where(np.isnan(t), np.nan, 0.0)
        for query in np.flatnonzero(np.isfinite(t)):
            terms = _with_images(corrected, rows.x, t[query], cycle, h, density.reach)
            total[query] = (weights * terms * terms).sum()
        return total

    def _corrections(self, t: Floats) -> tuple[Floats, Floats]:
        coefficients, roughness = interior_correction(self._density.kernel)
        return coefficients[:, None], roughness

    def _span(self) -> float:
        return self._density.bounds.high


class TorusDensity(SpaceDensity):
    """A density of several columns, some of them phases: the plain one of copies of the rows."""

    def __init__(
        self,
        x: Floats,
        shares: Floats | None,
        kernel: Kernel,
        bandwidth: Floats,
        walls: Sequence[Bounds],
    ) -> None:
        circles = tuple(Circle(each.high) if isinstance(each, Cycle) else None for each in walls)
        self._periods = np.array([circle.period if circle else np.inf for circle in circles])
        if not kernel.compact:
            bandwidth = np.minimum(bandwidth, _FLAT_PERIODS * self._periods)
        # In a far tail, what counts is the reach beyond a row's nearest copy.
        shifts = cycle_shifts(circles, np.hypot(kernel.reach * bandwidth, self._periods / 2))
        self._walls, self._rows = walls, len(x)
        shares = np.full(len(x), 1 / len(x)) if shares is None else shares
        bounds = [OPEN if isinstance(each, Cycle) else each for each in walls]
        copies = unrolled(x, shifts), np.tile(shares, len(shifts))
        super().__init__(*copies, kernel, bandwidth, bounds)
        self.copies = len(shifts)

    def draw(self, rows: Ints, rng: np.random.Generator) -> Floats:
        """One draw from the kernel at each of `rows`."""
        draws, is_phase = super().draw(rows, rng), np.isfinite(self._periods)
        draws[:, is_phase] %= self._periods[is_phase]
        return draws

    def log_standard_error(self, t: Floats, count_share: float | None) -> Floats:
        """As for `SpaceDensity`. A kernel that can meet itself is summed row by row."""
        if not any(map(self.kernel.overlaps, self._periods / self.bandwidth)):
            return super().log_standard_error(t, count_share)
        assert self.shares is not None
        x, shares = self.x[: self._rows], self.shares[: self._rows]
        products = shares * (shares if count_share is None else count_share)
        variances = np.where(np.isnan(t).any(axis=1), np.nan, 0.0)
        low, high = np.array(self._walls).T
        for query in np.flatnonzero((np.isfinite(t) & (t >= low) & (t <= high)).all(axis=1)):
            terms = np.ones(len(x))
            for j, (walls, h) in enumerate(zip(self._walls, self.bandwidth, strict=True)):
                reach = self.kernel.reach * h
                terms *= _with_images(self.kernel.__call__, x[:, j], t[query, j], walls, h, reach)
            variances[query] = (products * np.square(terms - (shares * terms).sum())).sum()
        with np.errstate(divide="ignore"):
            return np.log(variances) / 2 - self.metric.log_volume


def _with_images(
    kernel: Callable[..., Floats], x: Floats, t: float, walls: Bounds, h: float, reach: float
) -> Floats:
    """Each row's kernel at one query and at its images, added."""
    query = np.array([t])
    places = [query, *(image for _, _, image in walls.images(query, walls.reflections(reach)))]
    return np.sum([kernel((x - place) / h) for place in places], axis=0)
