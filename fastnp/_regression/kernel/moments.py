"""Local moments of the data, from whichever kernel sums suit it."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from fastnp._loops.kernels.fits import Moments
from fastnp._regression.kernel.observations import Observations
from fastnp._regression.kernel.terms import Polynomial
from fastnp._smoothing.kernels import Kernel
from fastnp._smoothing.points import Points
from fastnp._smoothing.sums import KernelSums
from fastnp._types import Floats

# Below this share of the nearest point's weight, terms lose digits to underflow.
_UNDERFLOW = 1e-290
_ZEROS = np.empty(0)

Source = Callable[[Floats], Moments]


class MomentSources:
    """Ways from queries to the moments that a polynomial of `terms` needs.

    `squared` sums the square of the kernel.
    """

    def __init__(
        self,
        data: Observations,
        summands: Points | Floats,
        kernel: Kernel,
        bandwidths: Floats,
        terms: Polynomial,
        squared: bool = False,
    ) -> None:
        self.data, self.summands, self.kernel = data, summands, kernel
        self.bandwidths, self.terms, self.squared = bandwidths, terms, squared

    @property
    def by_accuracy(self) -> list[Source]:
        """Each is slower and more accurate than the one before."""
        return (
            [self._from_tree] if self.data.width > 1 else [self._about_queries, self._about_nearest]
        )

    @property
    def leaving_out(self) -> list[Source]:
        """Those that can leave out the point at each query."""
        return [] if self.data.width > 1 else [partial(self._about_nearest, leave_out=True)]

    @cached_property
    def line(self) -> KernelSums:
        """The sums of one column."""
        assert isinstance(self.summands, Points)
        kernel = self.kernel.squared() if self.squared else self.kernel
        return KernelSums(self.summands, kernel, self.bandwidths.item())

    def _from_tree(self, t: Floats) -> Moments:
        assert not isinstance(self.summands, Points)
        data, kernel, bandwidths, terms = self.data, self.kernel, self.bandwidths, self.terms
        sums, log_scales = data.tree.sums(
            *(kernel, bandwidths, self.summands, t),
            monomials=terms.products,
            later_monomials=len(terms.products.recipe) if self.squared else terms.first_products,
            squared=self.squared,
        )
        truncation = np.zeros(len(terms.gram))
        if terms.degree and not kernel.compact:
            # What the Gaussian leaves out matters in the directions that the data can stretch to.
            with np.errstate(over="ignore"):
                extents = np.minimum(data.ranges / bandwidths, 1) ** (2 * terms.exponents)
            truncation += extents.prod(axis=1) * math.exp(-data.tree.margin)
        return Moments(sums.transpose(1, 2, 0).copy(), _ZEROS, truncation, 1.0, log_scales, _ZEROS)

    def _about_queries(self, t: Floats) -> Moments:
        sums, error = self.line.with_error(t[:, 0], 2 * self.terms.degree)
        truncation = np.zeros(len(self.terms.gram))
        return Moments(sums, error, truncation, self.kernel.height, _ZEROS, _ZEROS)

    @np.errstate(over="ignore")
    def _about_nearest(self, t: Floats, leave_out: bool = False) -> Moments:
        degree = self.terms.degree
        sums, log_scales, origins = self.line.relative(t[:, 0], 2 * degree, degree + 1, leave_out)
        truncation, offsets = np.full(degree + 1, _UNDERFLOW), (t[:, 0] - origins) / self.bandwidths
        return Moments(sums.copy(), _ZEROS, truncation, self.kernel.height, log_scales, offsets)
