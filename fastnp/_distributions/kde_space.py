"""A kernel density in several dimensions, on the scale that is smoothed."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fastnp._distributions.bounds import OPEN, Bounds
from fastnp._loops.kernels.direct import direct_sums
from fastnp._smoothing.kernels import Kernel
from fastnp._smoothing.metric import Metric
from fastnp._smoothing.tree import PointTree
from fastnp._types import Floats, Ints


class SpaceDensity:
    """Kernels at the rows of `x`, reflected at each column's bounds.

    `shares` of the mass are `None` if equal. `bandwidth` is a vector or a covariance matrix.
    """

    copies = 1  # how often each observation is among the rows

    def __init__(
        self,
        x: Floats,
        shares: Floats | None,
        kernel: Kernel,
        bandwidth: Floats,
        bounds: Sequence[Bounds],
    ) -> None:
        self.x, self.shares, self.kernel = x, shares, kernel
        self.bandwidth, self.bounds = bandwidth, bounds
        self.metric = Metric.of(bandwidth, x)
        self._z = self.metric.coordinates(x)
        self.log_height = len(bounds) * math.log(kernel.height) - self.metric.log_volume
        self._mirrors = None
        if bounds.count(OPEN) < len(bounds):
            self._mirrors = _mirrors(bounds, kernel.reach * self.deviations)

    @property
    def deviations(self) -> Floats:
        """The kernel's standard deviation along each column."""
        return self.bandwidth if self.bandwidth.ndim == 1 else np.sqrt(self.bandwidth.diagonal())

    def part(self, rows: Ints) -> SpaceDensity:
        """What some of the rows add to the density."""
        shares = np.full(rows.size, 1 / len(self.x)) if self.shares is None else self.shares[rows]
        x = self.x.take(rows, axis=0)
        return SpaceDensity(x, shares, self.kernel, self.bandwidth, self.bounds)

    def pdf(self, t: Floats) -> Floats:
        """The density at each row of `t`."""
        with np.errstate(over="ignore"):
            return np.exp(self.logpdf(t))

    def logpdf(self, t: Floats) -> Floats:
        """The log density at each row of `t`, however far from the data."""
        log_factor = self.log_height - (math.log(len(self.x)) if self.shares is None else 0.0)
        if self._mirrors is None and not self.kernel.compact:
            points = self.metric.coordinates(t)
            if few := direct_sums(self._z, self.shares, None, self.metric.widths, points):
                return np.log(few[0]) + log_factor
        sums, log_scales = self._sums(self._masses[1], t)
        with np.errstate(divide="ignore"):
            return np.log(sums[:, 0, 0]) + log_scales + log_factor

    def log_standard_error(self, t: Floats, count_share: float | None) -> Floats:
        """The log of the root of Σ pᵢsᵢ(Kᵢ - density)², for rows with shares p.

        s is the share of one observation: `count_share` if weights are counts, or else p.
        """
        shares = np.full(len(self.x), 1 / len(self.x)) if self.shares is None else self.shares
        products = shares * (shares if count_share is None else count_share)
        values = self._masses[0].arrange(shares, products)
        sums, log_scales = self._sums(values, t)
        squares = self._sums(values[1:], t, squared=True)[0][:, 0, 0]
        density, mixed = sums[:, :, 0].T
        total = products.sum() / self.copies
        variances = np.maximum(squares - density * (2 * mixed - density * total), 0)
        with np.errstate(divide="ignore"):
            return np.log(variances) / 2 + log_scales + self.log_height

    def draw(self, rows: Ints, rng: np.random.Generator) -> Floats:
        """One draw from the kernel at each of `rows`."""
        noise = self.kernel.draw(rng, (rows.size, len(self.bounds))) * self.metric.widths
        if self.metric.factor is not None:
            noise = np.einsum("ij,kj->ik", noise, self.metric.factor)
        noise += self.x.take(rows, axis=0)
        for column, bounds in zip(noise.T, self.bounds, strict=True):
            column[:] = bounds.fold(column)
        return noise

    @cached_property
    def _masses(self) -> tuple[PointTree, Floats]:
        tree = PointTree(self._z, self.shares, self.metric.widths)
        return tree, tree.arrange(self.shares)

    def _sums(self, values: Floats, t: Floats, squared: bool = False) -> tuple[Floats, Floats]:
        if self._mirrors is not None:
            low, high = np.array(self.bounds).T
            t = np.where((t < low) | (t > high), np.inf, t)
        widths, points = self.metric.widths, self.metric.coordinates(t)
        return self._masses[0].sums(
            self.kernel, widths, values, points, mirrors=self._mirrors, squared=squared
        )


def _mirrors(bounds: Sequence[Bounds], reaches: Floats) -> Floats:
    """The images of a query, as `PointTree.sums` takes them."""
    rows = []
    for column, (ends, reach) in enumerate(zip(bounds, reaches, strict=True)):
        length = ends.high - ends.low
        # One more than is within reach: in a far tail, nothing is.
        turns = ends.reflections(reach) + 1 if math.isfinite(length) else 1
        for wall, side in zip(ends, (-1, 1), strict=True):
            if math.isfinite(wall):
                rows.append((column, wall, -1, 0.0))
                for turn in range(1, turns):
                    rows.append((column, wall, -((-1) ** turn), side * (turn + turn % 2) * length))
    return np.array(rows, dtype=np.float64)
