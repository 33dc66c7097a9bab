"""The sufficient statistics of least squares. They add up over chunks of rows.

Each kind ends as a `Reduced`: a few rows with the same normal equations as the data. That is all
that a solver sees.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fastnp._core.cholesky import Cholesky, triangular_factor
from fastnp._core.design import BandedDesign, DenseDesign, Design, NormalEquations
from fastnp._loops.splines.moments import SQUARES, SUMS, piece_rows
from fastnp._types import Floats

# Counting no more columns than this keeps the chunks of a QR factorisation taller than wide.
TALL_CHUNKS = 128


@dataclass(eq=False)
class Reduced:
    """The weighted sum of squares at c is |y - design c|² + `rest`, and `total` at c = 0."""

    design: Design
    y: Floats
    rest: float
    total: float
    source: CrossProducts | None = None  # what these rows were factored from
    by_piece: Floats | None = None  # the part of `total` on each piece of a spline

    @classmethod
    def of_rows(cls, design: Design, y: Floats, weights: Floats | None) -> Reduced:
        """The rows themselves."""
        values = design.dense()
        if weights is not None:
            roots = np.sqrt(weights)
            values, y = values * roots[:, None], y * roots
        return cls(DenseDesign(values), y, 0.0, sum_of_squares(y))

    @classmethod
    def of_wide_rows(cls, design: Design, y: Floats, weights: Floats | None) -> Reduced:
        """The rows that have any weight, as sparse as they came."""
        if weights is not None:
            held = weights > 0 if weights.any() else slice(None)
            roots = np.sqrt(weights[held])
            design, y = design.take(held).scaled(roots), y[held] * roots
        return cls(design, y, 0.0, sum_of_squares(y))

    def __add__(self, other: Reduced) -> Reduced:
        """By one step of the tall and skinny QR of Demmel, Grigori, Hoemmen and Langou (2012)."""
        tables = [np.column_stack([part.design.dense(), part.y]) for part in (self, other)]
        table = triangular_factor(np.concatenate(tables))
        design = DenseDesign(np.ascontiguousarray(table[:, :-1]))
        return Reduced(design, table[:, -1], self.rest + other.rest, self.total + other.total)

    def sum_of_squares(self, coef: Floats) -> float:
        """That of the weighted residuals."""
        return sum_of_squares(self.y - self.design.times(coef)) + self.rest

    def normal_equations(self, coef: Floats) -> NormalEquations:
        """At `coef`, from the sums as they came from the data, and not from their factor."""
        if (sums := self.source) is not None:
            return NormalEquations(sums.gram @ coef, sums.moment, sums.gram.diagonal())
        return self.design.normal_equations(coef, self.y)


@dataclass(eq=False)
class CrossProducts:
    """Φ'WΦ, Φ'Wy and y'Wy."""

    gram: Floats
    moment: Floats
    total: float

    @classmethod
    def of_rows(cls, design: Design, y: Floats, weights: Floats | None) -> CrossProducts:
        return cls(*design.moments(y, weights), sum_of_squares(y, weights))

    def __add__(self, other: CrossProducts) -> CrossProducts:
        return CrossProducts(
            self.gram + other.gram, self.moment + other.moment, self.total + other.total
        )

    def reduced(self, factor: Cholesky) -> Reduced:
        """From the `factor` of `gram`. A column of zeros stays exactly that."""
        y = factor.solve_transposed(self.moment)
        rest = max(self.total - sum_of_squares(y), 0.0)
        return Reduced(DenseDesign(factor.root()[: factor.rank]), y, rest, self.total, self)


@dataclass(eq=False)
class PieceMoments:
    """Sums of powers of x on each piece of a spline, and of w y². No design is ever made."""

    knots: Floats
    degree: int
    size: int  # the number of functions
    sums: Floats

    def __add__(self, other: PieceMoments) -> PieceMoments:
        return PieceMoments(self.knots, self.degree, self.size, self.sums + other.sums)

    def reduced(self) -> Reduced:
        """At most `degree + 1` banded rows for each piece."""
        width, squares = self.degree + 1, self.sums[SQUARES::SUMS]
        total = float(np.add.reduce(squares))
        most = (self.knots.size - 2 * self.degree - 1) * width
        values, first, y = np.empty((most, width)), np.empty(most, np.int64), np.empty(most)
        scratch = np.empty((4, width, width))
        count, explained = piece_rows(
            self.knots, (0,) * width, self.sums, scratch, values, first, y
        )
        design = BandedDesign(values[:count], first[:count], self.size)
        return Reduced(design, y[:count], max(total - explained, 0.0), total, None, squares)


def sum_of_squares(values: Floats, weights: Floats | None = None) -> float:
    """By einsum, as BLAS would split a long sum by its own thread count."""
    if weights is None:
        return float(np.einsum("i,i", values, values))
    return float(np.einsum("i,i,i", values, values, weights))
