"""The mass of a kernel density on each side of a point."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from fastnp._loops.arrays.search import step_function
from fastnp._smoothing.sums import TRUSTED, KernelSums
from fastnp._types import Bools, Floats


class Steps:
    """Masses at sorted places, added up from both ends so that both tails keep their digits."""

    def __init__(self, places: Floats, masses: Floats, width: float = 0.0) -> None:
        self.places, self.width = places, width
        # The first t that each lies wholly below.
        with np.errstate(over="ignore"):
            self._passed = np.maximum(places + width, np.nextafter(places, np.inf))
        self._below = np.concatenate(([0.0], masses.cumsum()))
        self._above = np.concatenate((masses[::-1].cumsum()[::-1], [0.0]))
        self._below /= self._below[-1]
        self._above /= self._above[0]

    def share(self, t: Floats, above: bool | Bools) -> Floats:
        """The share of the mass that is below each t, or else the rest."""
        if isinstance(above, bool):
            return step_function(self._passed, self._above if above else self._below, t)
        return np.where(above, self.share(t, True), self.share(t, False))

    def quantile(self, shares: Floats, above: Bools) -> Floats:
        """The first place that has each share of the mass up to it, or no more than that above."""
        from_below = self._below[1:].searchsorted(shares)
        from_above = self.places.size - self._above[::-1].searchsorted(shares, "right")
        return self.places[np.where(above, from_above, from_below)]


class Tails:
    """A kernel's integral is a step plus an odd function that dies away, which is a kernel sum."""

    def __init__(self, sums: KernelSums) -> None:
        self._points, self._odd = sums.points, sums.integrated()

    @cached_property
    def steps(self) -> Steps:
        """Where the quick sums jump: at the data, or between the Gaussian's cells."""
        if self._odd.kernel.compact:
            return self._point_steps
        width, edges, moments = self._odd.cells
        return Steps(edges, moments[:, 0, 0], width)

    @cached_property
    def _point_steps(self) -> Steps:
        return Steps(self._points.sorted.x, self._points.sorted.vectors()[0])

    def share(self, t: Floats, above: bool | Bools, beside: Floats | float = 0.0) -> Floats:
        """The share of the mass below, or above, each t.

        It is accurate relative to itself plus `beside`, which it is going to be added to.
        """
        mass = self._points.mass
        odd, error = self._odd.with_error(t)
        shares = self.steps.share(t, above) + np.where(above, 1, -1) / mass * odd[0, 0]
        (inaccurate,) = (error / (mass * TRUSTED) > shares + beside).nonzero()
        if inaccurate.size:
            t, above = t[inaccurate], np.broadcast_to(above, t.shape)[inaccurate]
            odd = np.where(above, 1, -1) / mass * self._odd.relative(t).sums[0, 0]
            shares[inaccurate] = self._point_steps.share(t, above) + odd
        return shares
