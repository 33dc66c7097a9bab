"""Local moments of the data, from whichever kernel sums suit it, and the fits that they give."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastnp._regression.kernel.observations import Observations
from fastnp._regression.kernel.terms import Polynomial
from fastnp._smoothing.kernels import Kernel
from fastnp._smoothing.points import Points
from fastnp._smoothing.sums import KernelSums
from fastnp._types import Floats

# The rounding error of a sum of positive terms, as a share of it.
_ROUNDING = 2e-16
# Below this share of the nearest point's weight, terms lose digits to underflow.
_UNDERFLOW = 1e-290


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


def sources(
    data: Observations,
    summands: Points | Floats,
    kernel: Kernel,
    bandwidths: Floats,
    terms: Polynomial,
    *,
    squared: bool = False,
    without_own: bool = False,
) -> list[Source]:
    """Ways from queries to moments, each slower and more accurate than the one before.

    `squared` sums the square of the kernel. `without_own` leaves out the point at each query.
    """

    def direct(t: Floats) -> Moments:
        assert not isinstance(summands, Points)
        sums, levels = data.tree.sums(
            *(kernel, bandwidths, summands, t),
            monomials=terms.products,
            later_monomials=int((terms.gram if squared else terms.gram[0]).max()) + 1,
            squared=squared,
        )
        # What the Gaussian leaves out matters in the directions that the data can stretch to.
        margin = data.tree.window(kernel, bandwidths).margin
        extents = np.prod(np.minimum(data.ranges / bandwidths, 1) ** (2 * terms.exponents), axis=1)
        error = np.outer(extents * (0 if kernel.compact else math.exp(-margin)), sums[:, 0, 0])
        return Moments(sums.transpose(1, 2, 0), error, np.exp(-levels))

    if not isinstance(summands, Points):
        return [] if without_own else [direct]
    (bandwidth,) = bandwidths.tolist()
    line = KernelSums(summands, kernel.squared() if squared else kernel, bandwidth)

    def about_queries(t: Floats) -> Moments:
        sums, error = line.with_error(t[:, 0], 2 * terms.degree)
        return Moments(sums, error[None], kernel.height)

    def about_nearest(t: Floats) -> Moments:
        sums, levels, origins = line.relative(
            t[:, 0], 2 * terms.degree, terms.degree + 1, without_own
        )
        offsets = (t[:, 0] - origins) / bandwidth
        return Moments(sums, _UNDERFLOW * sums[0, :1], kernel.height * np.exp(-levels), offsets)

    return [about_nearest] if without_own else [about_queries, about_nearest]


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
