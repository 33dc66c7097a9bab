"""Sufficient statistics beside a factor of many levels, as in the analysis of covariance.

The sum of squares splits into a part between the levels, from each one's means, and a part within
them, which the factor's coefficients do not enter (Frisch and Waugh, 1933; Lovell, 1963).
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from fastnp._core.cholesky import PIVOT_ROUNDING, Cholesky
from fastnp._core.design import DenseDesign, NormalEquations, SparseDesign
from fastnp._regression.sufficient import TALL_CHUNKS, CrossProducts, Reduced, sum_of_squares
from fastnp._regression.terms.expansion import Expansion
from fastnp._regression.terms.sums import SumExpansion
from fastnp._regression.terms.term import Term
from fastnp._types import Floats, Ints

_MOST_PLAIN_LEVELS = 100  # up to which a square matrix of them costs little
# A column that has less of its sum of squares within levels loses digits in the subtraction.
_LEAST_WITHIN = 1e-3


@dataclass(eq=False)
class LevelMeans:
    """The weight of each level, and its means of the other functions and of y."""

    sizes: Floats
    means: Floats
    y: Floats

    def rows(self) -> Reduced:
        """The part between the levels."""
        return Reduced.of_rows(DenseDesign(self.means), self.y, self.sizes)

    def weighted(self, weights: Floats) -> Reduced:
        """The same in a few rows, with these weights in place of the sizes."""
        held = np.flatnonzero(weights)
        if held.size <= self.means.shape[1]:
            return Reduced.of_rows(DenseDesign(self.means[held]), self.y[held], weights[held])
        # Cross-products of orthonormal columns lose no digits, and are quicker than another QR.
        vectors, triangle = self._orthogonalised
        vectors = vectors * np.sqrt(weights / np.where(self.sizes > 0, self.sizes, 1.0))[:, None]
        table = Cholesky.of(vectors.T @ vectors).root() @ triangle
        return Reduced.of_rows(DenseDesign(table[:, :-1]), table[:, -1], None)

    @functools.cached_property
    def _orthogonalised(self) -> tuple[Floats, Floats]:
        return np.linalg.qr(np.column_stack([self.means, self.y]) * np.sqrt(self.sizes)[:, None])


@dataclass(eq=False, kw_only=True)
class Absorbed(Reduced):
    """The rows `within` levels, and then one row for each of the `levels`."""

    within: Reduced  # on the columns `others`
    levels: LevelMeans
    others: Ints
    place: slice  # of the factor's coefficients; a reference level comes first, and has none

    def __add__(self, other: Reduced) -> Absorbed:
        """Where two parts' means differ, that is within levels (Chan, Golub and LeVeque, 1983)."""
        assert isinstance(other, Absorbed)
        first, second = self.levels, other.levels
        sizes = first.sizes + second.sizes
        shares = second.sizes / np.where(sizes > 0, sizes, 1.0)
        steps = LevelMeans(first.sizes * shares, second.means - first.means, second.y - first.y)
        means, y = first.means + shares[:, None] * steps.means, first.y + shares * steps.y
        within, total = self.within + other.within + steps.rows(), self.total + other.total
        return Absorbed.of(within, LevelMeans(sizes, means, y), total, self.others, self.place)

    @classmethod
    def of(
        cls, within: Reduced, levels: LevelMeans, total: float, others: Ints, place: slice
    ) -> Absorbed:
        """From its two parts."""
        between = levels.rows()
        design = SparseDesign(_stacked(within, between, place, np.sqrt(levels.sizes)))
        y = np.concatenate([within.y, between.y])
        parts: Any = {"within": within, "levels": levels, "others": others, "place": place}
        return cls(design, y, within.rest, total, **parts)

    def normal_equations(self, coef: Floats) -> NormalEquations:
        between = slice(self.within.y.size, None)
        whole = self.design.take(between).normal_equations(coef, self.y[between])
        for total, part in zip(whole, self.within.normal_equations(coef[self.others]), strict=True):
            total[self.others] += part
        return whole


def factor_to_absorb(basis: Expansion) -> Term | None:
    """The largest factor, if it has many levels."""
    if basis.size <= _MOST_PLAIN_LEVELS or not isinstance(basis, SumExpansion):
        return None
    largest = basis.largest_factor
    return largest if largest and largest.expansion.size > _MOST_PLAIN_LEVELS else None


def absorb(
    basis: Expansion, factor: Term, x: Floats, y: Floats, weights: Floats | None, orthogonal: bool
) -> Absorbed:
    """In one pass, or two if the other columns are nearly dependent within levels."""
    assert isinstance(basis, SumExpansion)
    rest, count = basis.without(factor), factor.expansion.size
    codes = factor.expansion.entries(x[:, factor.columns])[1].ravel()
    shares = np.ones(y.size) if weights is None else weights
    sums = np.zeros((count, rest.size))
    whole = CrossProducts(np.zeros((rest.size, rest.size)), np.zeros(rest.size), 0.0)
    for rows, design in rest.chunks(x):
        design.add_by_group(shares[rows], codes[rows], sums)
        whole += CrossProducts.of_rows(design, y[rows], None if weights is None else weights[rows])
    sizes = sums[:, 0].copy()
    divisors = np.where(sizes > 0, sizes, 1.0)  # a fold may lack a level
    levels = LevelMeans(
        sizes, sums / divisors[:, None], np.bincount(codes, shares * y, count) / divisors
    )
    between = levels.rows()

    def demeaned() -> Iterator[Reduced]:
        for rows, design in rest.chunks(x, min(rest.size, TALL_CHUNKS)):
            values = DenseDesign(design.dense() - levels.means[codes[rows]])
            yield Reduced.of_rows(values, y[rows] - levels.y[codes[rows]], shares[rows])

    within = None if orthogonal else _by_subtraction(whole, between)
    # Adding to no rows shortens even a lone chunk, so that a fit never keeps the data's own.
    no_rows = Reduced(DenseDesign(np.empty((0, rest.size))), np.empty(0), 0.0, 0.0)
    within = within or functools.reduce(operator.add, demeaned(), no_rows)
    others = np.delete(np.arange(basis.size), factor.place)
    return Absorbed.of(within, levels, whole.total, others, factor.place)


def _by_subtraction(whole: CrossProducts, between: Reduced) -> Reduced | None:
    """The part within levels as the whole less that between them, if this keeps its digits."""
    rows = between.design.dense()
    gram, moment = whole.gram - rows.T @ rows, whole.moment - between.y @ rows
    gram[0], gram[:, 0], moment[0] = 0.0, 0.0, 0.0  # the intercept
    if (gram.diagonal() < _LEAST_WITHIN * whole.gram.diagonal())[1:].any():
        return None
    factor = Cholesky.of(gram, PIVOT_ROUNDING * len(gram))
    within = CrossProducts(gram, moment, whole.total - sum_of_squares(between.y))
    return within.reduced(factor) if factor.is_well_conditioned(gram) else None


def _stacked(
    within: Reduced, between: Reduced, place: slice, roots: Floats
) -> scipy.sparse.csr_array:
    """Both kinds of rows, with the factor's columns in their place."""
    rows = scipy.sparse.csr_array(np.concatenate([within.design.dense(), between.design.dense()]))
    own = roots[roots.size - (place.stop - place.start) :]
    indicators = scipy.sparse.diags_array(
        own, offsets=own.size - rows.shape[0], shape=(rows.shape[0], own.size), format="csr"
    )
    start = place.start
    return scipy.sparse.hstack([rows[:, :start], indicators, rows[:, start:]], format="csr")
