"""B-splines on their knots, with O'Sullivan's (1986) exact penalties."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy

from fastnp._core.columns import Columns
from fastnp._core.design import ABSENT, BandedDesign, Design
from fastnp._core.encoding import Time
from fastnp._core.parts import fill_in_parts, sum_in_parts
from fastnp._loops.splines.moments import MOST_DEGREE, SUMS, piece_moments
from fastnp._loops.splines.values import (
    Steps,
    power_coefficients,
    spline_values,
    values_at_nodes,
)
from fastnp._regression.sufficient import PieceMoments
from fastnp._regression.terms.expansion import (
    PenaltyMatrix,
    TermBasis,
    TermExpansion,
    power,
)
from fastnp._types import Bools, Floats, Matrix


class Stiffness(NamedTuple):
    """The weight ((|x - pole| + offset) / scale)^power on the roughness at x.

    A power of 3 smooths as evenly as on the logarithm of that distance, and 1.5 as on its root.
    Lines in x stay free.
    """

    pole: float
    offset: float
    scale: float
    power: float

    def at(self, x: Floats) -> Floats:
        return ((np.abs(x - self.pole) + self.offset) / self.scale) ** self.power


@dataclass(eq=False)
class SplineExpansion(TermExpansion):
    """B-splines in the position (x - origin) factor, wrapped if there is a period."""

    local = True

    degree: int
    knots: Floats  # positions of the breakpoints, with `degree` more on each side
    factor: float
    period: float | None
    origin: float
    stiffness: Stiffness | None
    extrapolate: str
    columns: Columns

    @property
    def names(self) -> list[str]:
        return [f"B{j}" for j in range(self.size)]

    @property
    def cycle(self) -> float:
        return self.period or np.inf

    @functools.cached_property
    def constant(self) -> Floats:
        return np.ones(self.size)

    @property
    def row_width(self) -> int:
        return self.degree + 1

    @property
    def breaks(self) -> Floats:
        """The positions of the breakpoints."""
        return self.knots[self.degree : self.knots.size - self.degree]

    @property
    def steps(self) -> Steps:
        """The degree, in the form that loops take."""
        return (0,) * (self.degree + 1)

    def phases(self, x: Floats) -> Floats:
        """Values of x, as distances into the period if there is one."""
        if self.period is None:
            return np.ascontiguousarray(x)
        with np.errstate(invalid="ignore", over="ignore"):
            return (x - self.origin) % self.period

    def design(self, points: Matrix, derivative: int = 0, column: int = 0) -> BandedDesign:
        x, beyond = self.phases(points[:, 0]), None
        if self.extrapolate != "linear" and self.period is None:
            x, beyond = self._within_knots(x)
        values, first = np.empty((x.size, self.degree + 1)), np.zeros(x.size, dtype=np.int64)
        given = self.knots, self.steps, x, self.factor, derivative
        fill_in_parts(spline_values, x.size, 4 * (self.degree + 1), *given, values, first)
        if derivative:
            values *= power(self.factor, derivative)
            if beyond is not None:
                values[beyond] = 0.0
        return BandedDesign(values, first, self.size)

    def raw_rows(self) -> BandedDesign:
        return BandedDesign(np.ones((self.size, 1)), np.arange(self.size), self.size)

    def _within_knots(self, x: Floats) -> tuple[Floats, Bools]:
        """x moved to the nearest point between the end knots, and which of it lay beyond them."""
        ends = self.breaks[[0, -1]] / self.factor
        beyond = (x < ends[0]) | (x > ends[1])
        if self.extrapolate == "raise" and beyond.any():
            shown, encoding = np.append(x[beyond][0], ends), self.columns.encoding()
            point, low, high = shown if encoding is None else encoding.decode(shown)
            raise ValueError(
                f"{self.columns.labels[0]} = {point} lies outside the knots, which span {low} to "
                f"{high}; leave that point out, or use extrapolate='linear' or 'constant'"
            )
        return x.clip(*ends), beyond

    def chosen(self, basis: Any) -> TermBasis:
        knots, period = self.origin + self.breaks / self.factor, self.period
        if isinstance(time := self.columns.encoding(), Time):
            knots, period = time.decode(knots), period and time.decode_span(period)
        return basis.like(size=None, knots=knots, period=period)

    def lines(self) -> Floats:
        return self._polynomials(2) if self.degree and self.period is None else super().lines()

    def piece_moments(
        self, x: Matrix, y: Floats, shift: float, scale: float, weights: Floats | None
    ) -> PieceMoments | None:
        if self.degree > MOST_DEGREE:
            return None
        breaks, units = self.breaks, (self.factor, shift, 1 / scale)
        data = self.phases(x[:, 0]), y, ABSENT if weights is None else weights
        shape = ((breaks.size - 1) * SUMS,)
        sums = sum_in_parts(piece_moments, y.size, 4, shape, breaks, self.steps, units, *data)
        return PieceMoments(self.knots, self.degree, self.size, sums)

    @property
    def banded_knots(self) -> Floats | None:
        return self.knots if self.period is None else None

    def ordering(self) -> scipy.sparse.csr_array:
        return scipy.sparse.eye_array(self.size, format="csr")

    def roughness(self, order: int) -> PenaltyMatrix:
        if order > self.degree:
            raise ValueError(
                f"penalty Roughness of order {order} needs a BSpline of degree {order} or more; "
                "raise degree, or lower order"
            )
        rule = gauss_rule(self.degree - order + 1)
        first = np.empty((self.breaks.size - 1) * rule.shape[1], dtype=np.int64)
        values = np.empty((first.size, self.degree + 1))
        values_at_nodes(self.knots, self.steps, rule, order, values, first)
        if self.stiffness is not None:
            values *= np.sqrt(self.piece_stiffness())[first, None]
        rows = BandedDesign(values, first, self.size)
        return PenaltyMatrix(rows, self._polynomials(order), power(self.factor, 2 * order - 1))

    def piece_stiffness(self) -> Floats:
        """The weight of each piece in the roughness."""
        middles = (self.breaks[:-1] / 2 + self.breaks[1:] / 2) / self.factor
        return np.ones(middles.size) if self.stiffness is None else self.stiffness.at(middles)

    def variation(self, order: int) -> PenaltyMatrix:
        if order > self.degree + 1:
            raise ValueError(
                f"penalty TotalVariation of order {order} needs a BSpline of degree {order - 1} "
                "or more; raise degree, or lower order"
            )
        rows = self._differences(order)
        return PenaltyMatrix(rows, self._polynomials(order), power(self.factor, order - 1))

    def shape_rows(self, derivative: int) -> Design:
        if self.period is not None:
            raise ValueError("shape would make a periodic curve constant; drop shape or period")
        if derivative > self.degree + 1:
            raise ValueError("shape convex or concave needs a BSpline of degree 1 or more")
        rows = self._differences(derivative)
        largest = np.abs(rows.values).max(axis=1, keepdims=True)
        return BandedDesign(rows.values / largest, rows.first, self.size)

    def grid(self) -> Floats | None:
        if self.degree == 0:
            return None
        steps = max(3, 400 // self.size)
        inner = self.breaks[:-1, None] + np.diff(self.breaks)[:, None] * np.arange(steps) / steps
        points = self.origin + np.append(inner, self.breaks[-1]) / self.factor
        return points if self.period is not None else np.clip(points, self.low[0], self.high[0])

    def _differences(self, order: int) -> BandedDesign:
        """Steps between the B-spline coefficients of the derivative of `order - 1`."""
        knots = self.knots
        if self.period is not None:  # one more function, to close the circle
            knots = np.append(knots, self.breaks[-1] + self.breaks[self.degree + 1])
        values = np.ones((knots.size - self.degree - 1, 1))
        for step in range(1, order + 1):
            previous, values = values, np.zeros((len(values) - 1, step + 1))
            values[:, 1:] = previous[1:]
            values[:, :-1] -= previous[:-1]
            if step < order:
                spans = knots[self.degree + 1 :][: len(values)] - knots[step:][: len(values)]
                values *= ((self.degree + 1 - step) / spans)[:, None]
        values = values[: self.size]
        return BandedDesign(values, np.arange(len(values)), self.size)

    def _polynomials(self, order: int) -> Floats:
        """Coefficients of the powers below `order` that the basis holds."""
        powers = np.zeros((self.size, order if self.period is None else min(order, 1)))
        power_coefficients(self.knots, self.steps, powers)
        return powers


@functools.cache
def gauss_rule(count: int) -> Floats:
    """Gauss-Legendre nodes and weights on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return np.array([nodes + 1, weights]) / 2
