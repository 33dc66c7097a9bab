"""A kernel density on the axis where it is smoothed, reflected at its bounds.

Reflecting every kernel at a bound equals adding the plain density at the query's mirror images.
Queries here are vectors, and NaN passes through.
"""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from fastnp._core.progress import batches
from fastnp._distributions.bounds import OPEN, Bounds
from fastnp._smoothing.kernels import Kernel
from fastnp._smoothing.points import Points
from fastnp._smoothing.sums import TRUSTED, KernelSums
from fastnp._smoothing.tails import Tails
from fastnp._types import Bools, Floats

# Bandwidths beyond which a Gaussian's mass underflows.
_UNDERFLOW_REACH = 39.0
# A Gaussian this many times as wide as its bounds is flat to the last bit.
_FLAT_WIDTHS = 3.0
# In a tail this light, the density's absolute accuracy no longer gives the slope.
_FAINT_TAIL = 1e-9
_QUANTILE_TOLERANCE = 1e-11  # in bandwidths
# On a smooth curve, a Newton step this small in bandwidths and in log mass leaves about its square.
_LAST_NEWTON_STEP = 3e-7
_MOST_QUANTILE_STEPS = 200
# A Newton step over this share of the last step gives way to bisection.
_LEAST_SHRINKAGE = 0.9
# A level within this share of a flat stretch of the CDF has reached it, so that the rounding of
# weights cannot carry a quantile across a gap.
_LEVEL_ROUNDING = 1e-11


class LineDensity:
    """The density, its tails and its quantiles. Tables are made on first use, and kept."""

    def __init__(self, points: Points, kernel: Kernel, bandwidth: float, bounds: Bounds) -> None:
        if not kernel.compact:
            bandwidth = min(bandwidth, _FLAT_WIDTHS * (bounds.high - bounds.low))
        self.points, self.kernel, self.bandwidth, self.bounds = points, kernel, bandwidth, bounds
        self.reach = kernel.reach * bandwidth
        self.sums = KernelSums(points, kernel, bandwidth)
        self._reflections = bounds.reflections(self.reach)
        # Where a Gaussian is tiny, an image that is out of its reach can still matter.
        self._tail_reflections = self._reflections + (0 if kernel.compact else 1)

    @cached_property
    def tails(self) -> Tails:
        """The tails of the density without its bounds."""
        return Tails(self.sums)

    @property
    def support(self) -> tuple[float, float]:
        """The interval outside which the density is exactly 0."""
        margin = self.reach if self.kernel.compact else math.inf
        low, high = self.bounds
        return max(self.points.low - margin, low), min(self.points.high + margin, high)

    def reflected(self, sums: KernelSums, t: Floats) -> Floats:
        """Sums at t and at its images, added; 0 outside the bounds."""
        total = sums.at(t)[0, 0]
        if self.bounds != OPEN:
            extent = Bounds(self.points.low - 2 * self.reach, self.points.high + 2 * self.reach)
            for _, _, image in self.bounds.images(t, self._reflections):
                near = np.flatnonzero(~extent.excludes(image))
                if near.size:
                    total[near] += sums.at(image[near])[0, 0]
            total[self.bounds.excludes(t)] = 0.0
        return np.maximum(total, 0.0, out=total)

    def pdf(self, t: Floats) -> Floats:
        """The density."""
        values = self.reflected(self.sums, t)
        values *= 1 / self.points.mass
        values *= 1 / self.bandwidth  # on its own, since the product of the two may overflow
        return values

    def logpdf(self, t: Floats) -> Floats:
        """The log of the density, to 1e-7 however small that is."""
        places = [t, *(image for _, _, image in self.bounds.images(t, self._tail_reflections))]
        outside = self.bounds.excludes(t)
        ((total,),), error = self.sums.with_error(t)
        for image in places[1:]:
            sums, bound = self.sums.with_error(image)
            total += sums[0, 0]
            error += bound
        inaccurate = np.flatnonzero((error > TRUSTED * total) & ~outside)
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = np.log(total)
            if inaccurate.size:
                parts = (self.sums.relative(place[inaccurate]) for place in places)
                logs[inaccurate] = np.logaddexp.reduce(
                    [np.log(np.maximum(sums[0, 0], 0.0)) + scale for sums, scale, _ in parts]
                )
        logs[outside] = -np.inf
        return logs - (math.log(self.points.mass) + math.log(self.bandwidth))

    def tail(self, t: Floats, above: bool | Bools) -> Floats:
        """The mass below, or above, each t."""
        low, high = self.bounds
        if self.bounds == OPEN:
            shares = self.tails.share(t, above)
        else:
            shares = self._share(np.clip(t, low, high), above)
            np.copyto(shares, above, where=t <= low)
            np.copyto(shares, np.logical_not(above), where=t >= high)
        return shares.clip(0.0, 1.0, out=shares)

    def _share(self, t: Floats, above: bool | Bools) -> Floats:
        """`tail` within the bounds, from the tails at t and beyond each of its images."""
        shares = self.tails.share(t, above)
        direct = np.abs(shares)
        for sign, beyond_high, image in self.bounds.images(t, self._tail_reflections):
            folded = self.tails.share(image, beyond_high, beside=direct)
            shares += folded * np.where(above == beyond_high, sign, -sign)
        return shares

    def quantile(self, levels: Floats) -> Floats:
        """The least t whose CDF reaches each level."""
        answers = np.full(levels.size, np.nan)
        answers[levels == 0], answers[levels == 1] = self.support
        (wanted,) = ((levels > 0) & (levels < 1)).nonzero()
        for start, stop in batches(wanted.size, 500):
            answers[wanted[start:stop]] = self._invert(levels[wanted[start:stop]])
        return answers

    @np.errstate(all="ignore")
    def _invert(self, levels: Floats) -> Floats:
        """Newton's method on the log of the nearer tail, within a bracket that it must shrink."""
        steps, is_smooth = self.tails.steps, not self.kernel.compact
        above, slack = levels > 0.5, _LEVEL_ROUNDING * np.minimum(levels, 1 - levels)
        shares = np.where(above, 1 - levels + slack, levels - slack)
        t = (steps.quantile(shares, above) + steps.width / 2).clip(*self.bounds)
        low, high = self._bracket(t)
        close = _LAST_NEWTON_STEP if is_smooth else 0.0
        answers, active, last_step = t.copy(), np.arange(t.size), high - low
        for _ in range(_MOST_QUANTILE_STEPS):
            found = self.tail(t, above)
            is_past = np.where(above, found <= shares, found >= shares)
            low, high = np.where(is_past, low, t), np.where(is_past, t, high)
            slope = self.pdf(t) / found
            if (faint := found < _FAINT_TAIL).any():
                slope[faint] = np.exp(self.logpdf(t[faint]) - np.log(found[faint]))
            excess = np.abs(np.log(found / shares))
            step = excess / slope
            is_newton = step <= np.minimum(high - low, _LEAST_SHRINKAGE * last_step)
            last_step = np.where(is_newton, step, (high - low) / 2)
            answers[active] = t = np.where(is_past, t - last_step, t + last_step)
            tolerance = np.where(
                is_newton & (excess < close), _LAST_NEWTON_STEP, _QUANTILE_TOLERANCE
            )
            unfinished = last_step > np.maximum(
                tolerance * self.bandwidth, np.abs(np.spacing(t)) / 2
            )
            if not unfinished.any():
                break
            active, shares, above, t = (
                active[unfinished],
                shares[unfinished],
                above[unfinished],
                t[unfinished],
            )
            low, high, last_step = low[unfinished], high[unfinished], last_step[unfinished]
        return answers

    def _bracket(self, t: Floats) -> tuple[Floats, Floats]:
        """Smoothing moves no mass further than the kernel reaches, and so no quantile either."""
        margin = self.reach if self.kernel.compact else (_UNDERFLOW_REACH + 1) * self.bandwidth
        return (t - margin).clip(*self.support), (t + margin).clip(*self.support)

    def _sites(self, reach: float) -> tuple[Floats, float]:
        """The sorted starts of cells that hold all the data within `reach`, and their width."""
        if self.kernel.compact:
            return self.points.sorted.x, 0.0
        width, sites, _ = self.sums.cells
        return sites, width

    def lattice(self, reach: float) -> Floats:
        """Sorted points at most two bandwidths apart over each stretch within `reach` of data."""
        sites, width = self._sites(reach)
        apart = np.flatnonzero(sites[1:] - reach > sites[:-1] + (width + reach))
        starts = np.maximum(sites[np.append(0, apart + 1)] - reach, self.bounds.low)
        stops = np.minimum(sites[np.append(apart, -1)] + (width + reach), self.bounds.high)
        counts = np.ceil((stops - starts) / (2 * self.bandwidth)).astype(np.int64)
        within = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
        step = np.repeat((stops - starts) / np.maximum(counts, 1), counts)
        return np.union1d(np.repeat(starts, counts) + within * step, stops)

    def kinks(self) -> Floats:
        """The points at which a compact kernel's density passes to another polynomial."""
        shifts = (-self.reach, self.reach, 0.0)[: 2 + self.kernel.inner % 2]
        return self.bounds.fold(np.add.outer(shifts, self.points.sorted.x).ravel())
