"""Local moments of the data, from whichever kernel sums suit it, and the fits that they give."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from fastnp._regression.kernel.observations import Observations
from fastnp._regression.kernel.terms import Polynomial
from fastnp._smoothing.kernels import Kernel
from fastnp._smoothing.points import Points
from fastnp._smoothing.sums import KernelSums, Relative
from fastnp._types import Floats

# The rounding error of a sum of positive terms, as a share of it.
_ROUNDING = 2e-16
# Below this share of the nearest point's weight, terms lose digits to underflow.
_UNDERFLOW = 1e-290
# This many pairs of a point and a query take about a millisecond, for each term.
_FEW_PAIRS = 100_000


class Moments(NamedTuple):
    """Sums of v·K·u^a, where u is the offset from an origin in bandwidths."""

    sums: Floats  # (vector, monomial, query)
    error: Floats  # (term, query), or (1, query): beyond rounding, of the Gram matrix's diagonal
    peak: Floats | float  # K(0), in the scale of each query's sums
    offsets: Floats | None = None  # of queries from their origins, in one dimension; else zero

    def gram(self, terms: Polynomial, vector: int = 0) -> Floats:
        """The sums of v·K times each pair of terms, as (term, term, query)."""
        return self.sums[vector][terms.gram]

    def noise(self, terms: Polynomial) -> Floats:
        """The error of each entry on the diagonal of the Gram matrix."""
        return self.error + _ROUNDING * np.abs(self.sums[0][terms.gram.diagonal()])


Source = Callable[[Floats], Moments]


class Sources:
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
    def ways(self) -> list[Source]:
        """Each is slower and more accurate than the one before."""
        return [self._direct] if self.data.width > 1 else [self._about_queries, self._about_nearest]

    @property
    def ways_without_own(self) -> list[Source]:
        """Those that can leave out the point at each query."""
        return [] if self.data.width > 1 else [partial(self._about_nearest, without_own=True)]

    @cached_property
    def line(self) -> KernelSums:
        """The sums of one column."""
        assert isinstance(self.summands, Points)
        kernel = self.kernel.squared() if self.squared else self.kernel
        return KernelSums(self.summands, kernel, self.bandwidths.item())

    def _direct(self, t: Floats) -> Moments:
        assert not isinstance(self.summands, Points)
        data, kernel, bandwidths, terms = self.data, self.kernel, self.bandwidths, self.terms
        sums, levels = data.tree.sums(
            *(kernel, bandwidths, self.summands, t),
            monomials=terms.products,
            later_monomials=int((terms.gram if self.squared else terms.gram[0]).max()) + 1,
            squared=self.squared,
        )
        # What the Gaussian leaves out matters in the directions that the data can stretch to.
        margin = data.tree.window(kernel, bandwidths).margin
        extents = np.prod(np.minimum(data.ranges / bandwidths, 1) ** (2 * terms.exponents), axis=1)
        error = np.outer(extents * (0 if kernel.compact else math.exp(-margin)), sums[:, 0, 0])
        return Moments(sums.transpose(1, 2, 0), error, np.exp(-levels))

    def _about_queries(self, t: Floats) -> Moments:
        sums, error = self.line.with_error(t[:, 0], 2 * self.terms.degree)
        return Moments(sums, error[None], self.kernel.height)

    def _about_nearest(self, t: Floats, without_own: bool = False) -> Moments:
        line, degree, bandwidth = self.line, self.terms.degree, self.bandwidths.item()
        if self.kernel.compact or len(t) * len(self.data.x) * (degree + 1) > _FEW_PAIRS:
            sums, levels, origins = line.relative(t[:, 0], 2 * degree, degree + 1, without_own)
        else:
            sums, levels, origins = _every_pair(line, t, 2 * degree, without_own)
        offsets = (t[:, 0] - origins) / bandwidth
        peak = self.kernel.height * np.exp(-levels)
        return Moments(sums, _UNDERFLOW * sums[0, :1], peak, offsets)


def _every_pair(line: KernelSums, t: Floats, power: int, without_own: bool) -> Relative:
    """`line.relative` for the Gaussian, with no tree to build and no loop to compile."""
    x, vectors = line.points.sorted.x, line.points.sorted.vectors()
    counted = (x != t) | (not without_own)
    distances = np.where(counted, np.abs(x - t.clip(x[0], x[-1])), np.inf)
    anchor = x[distances.argmin(axis=1), None]
    offsets, z = (x - anchor) / line.radius, ((anchor - t) / line.radius).clip(-1e300, 1e300)
    terms = [np.where(counted, line.kernel.height * np.exp(-offsets * (z + offsets / 2)), 0.0)]
    for _ in range(power):
        terms.append(terms[-1] * offsets * line.kernel.scale)
    return Relative(np.einsum("vi,aqi->vaq", vectors, terms), -(z[:, 0] ** 2) / 2, anchor[:, 0])


class Solution(NamedTuple):
    """A coefficient of each local fit is the sum of y·w·K·(`multipliers` @ terms)."""

    multipliers: Floats  # (term, query)
    estimates: Floats
    leverages: Floats  # for a point of weight 1 at the query
    errors: Floats  # roughly, as a share of the scale of y; NaN if the fit is undetermined


def solve(moments: Moments, terms: Polynomial, wanted: int) -> Solution:
    """Solve the normal equations for the coefficient of term `wanted` about each query."""
    size, queries = len(terms.exponents), moments.sums.shape[2]
    target = np.zeros((size, queries))
    target[wanted] = 1.0
    if moments.offsets is not None:
        for power in range(wanted + 1, size):
            target[power] = math.comb(power, wanted) * moments.offsets ** (power - wanted)
    inverse = moments.gram(terms)
    for term in range(1, size):
        # A term that is zero at the query and at every point has no say.
        idle = (inverse[term, term] == 0) & (target[term] == 0)
        inverse[term, term, idle] = inverse[0, 0, idle]
    _invert(inverse)
    diagonal = inverse.diagonal().T
    errors = np.einsum("jq,jq->q", moments.noise(terms), diagonal)
    errors[~(diagonal > 0).all(axis=0)] = np.nan
    # An empty window is no doubt: its answer is NaN.
    errors[(moments.sums[0, 0] == 0) & (moments.error[0] == 0)] = 0.0
    multipliers = np.einsum("jkq,kq->jq", inverse, target)
    estimates = np.einsum("jq,jq->q", multipliers, moments.sums[1][terms.gram[0]])
    leverages = moments.peak * np.einsum("jq,jq->q", multipliers, target)
    return Solution(multipliers, estimates, leverages, errors)


def sandwich(squares: Moments, terms: Polynomial, multipliers: Floats) -> tuple[Floats, Floats]:
    """Each vector's sum of v·(K·`multipliers` @ terms)², and the relative error of the first."""
    forms = [
        np.einsum("jq,jkq,kq->q", multipliers, squares.gram(terms, vector), multipliers)
        for vector in range(len(squares.sums))
    ]
    error = np.einsum("jq,jq->q", np.abs(multipliers), np.sqrt(squares.noise(terms))) ** 2
    return np.array(forms), error / np.abs(forms[0])


def _invert(matrices: Floats) -> None:
    """Gauss-Jordan in place, on positive definite matrices stacked along the last axis."""
    for step in range(len(matrices)):
        column = matrices[:, step].copy()
        matrices[:, step] = 0.0
        matrices[step, step] = 1.0
        row = matrices[step] / column[step]
        matrices -= column[:, None] * row
        matrices[step] = row
