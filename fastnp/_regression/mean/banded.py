"""One banded penalty on B-splines, in time and memory linear in the knots.

Coefficients are written c = u + Na, where N spans the penalty's null space and u is pinned to
zero in as many places as N has columns. The penalty then sees u alone, so a huge strength leaves
exactly Na. The pins go where the knots are tightest: beside an outlier of x the coefficients are so
loose that u and Na would be huge, and cancel.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from fastnp._core.design import BandedDesign, Design
from fastnp._core.options import require_memory
from fastnp._core.progress import batches
from fastnp._loops.banded_qr import triangulate
from fastnp._loops.banded_solve import back_substitute
from fastnp._loops.lanes import LANES
from fastnp._regression.bases.spline import SplineExpansion
from fastnp._regression.covariance import Covariance
from fastnp._regression.mean.reduction import Reduced
from fastnp._regression.mean.system import Solution
from fastnp._regression.model import Block
from fastnp._types import Bools, Floats, Ints

_ROW_WORK = 70  # nanoseconds
_SPENT = 1e-10  # a pivot below this share of its column leaves the coefficient undetermined
_SPARE_ROWS = 250  # more rows than columns, past which it pays to rotate them together first
_SLOPE_STEP = 2e-3  # in log strength; it balances truncation and rounding at about 1e-7
# How far the scan of strengths runs past where the penalty and the data balance.
_MARGIN = 1e5
_NO_FACTOR = np.empty((0, 0))


class Rows(NamedTuple):
    """Banded values, then the null space's columns and y, in the order of `first`."""

    table: Floats
    first: Ints
    penalised: Bools


class BandedSystem:
    """See `System` and `Path`: with one penalty, this is both."""

    step = 3.0

    def __init__(self, reduced: Reduced, basis: SplineExpansion, block: Block | None) -> None:
        data = reduced.design
        assert isinstance(data, BandedDesign)
        self._basis, self._rest = basis, reduced.rest
        self._size, self._width = basis.size, basis.degree + 1
        self._null = np.empty((basis.size, 0)) if block is None else block.null
        self.nullity = self._null.shape[1]
        reach = max(self.nullity, 1) + basis.degree
        tightest = int((basis.knots[reach:] - basis.knots[:-reach]).argmin())
        self._pinned = slice(tightest, tightest + self.nullity)

        penalty = data.take(slice(0)) if block is None else block.rows
        assert isinstance(penalty, BandedDesign)
        self._data, self._penalty = data, penalty
        self._fitted = self._shortened(np.column_stack([data.values, reduced.y]), data.first)
        self._rows = self._fitted if block is None else self._merged()

    def _merged(self) -> Rows:
        """The data's rows and the penalty's in one order, as they act on u and a."""
        data, width = self._fitted, self._width
        padded = np.zeros((len(self._penalty.first), width))
        padded[:, : self._penalty.values.shape[1]] = self._penalty.values
        penalty, count = self._shortened(padded, self._penalty.first), data.first.size
        first = np.concatenate([data.first, penalty.first])
        fitted = BandedDesign(data.table[:, :width].copy(), data.first, self._size)
        table = np.zeros((first.size, width + self.nullity + 1))
        table[:count, :width], table[count:, :width] = fitted.values, penalty.table
        table[:count, width:-1], table[:count, -1] = fitted.times(self._null), data.table[:, -1]
        order = first.argsort(kind="stable")
        table, first, pins = table.take(order, axis=0), first[order], self._pinned
        near = slice(*first.searchsorted([pins.start - width + 1, pins.stop]))
        columns = first[near, None] + np.arange(width)
        table[near, :width] *= (columns < pins.start) | (columns >= pins.stop)
        return Rows(table, first, order >= count)

    @cached_property
    def determined(self) -> bool:
        """Whether the data alone fix every coefficient."""
        pivots = self._factor(self._fitted, 1.0)[: self._size, 0] ** 2
        squares = np.bincount(
            self._data.columns().ravel(), self._data.values.ravel() ** 2, pivots.size
        )
        return bool((pivots > _SPENT * squares + 1e-100).all())

    @cached_property
    def span(self) -> tuple[float, float]:
        """From near interpolation, on all but the tightest pieces, to near the null space."""
        data, penalty = (
            np.bincount(rows.first, np.einsum("ij,ij->i", rows.values, rows.values), self._size)
            for rows in (self._data, self._penalty)
        )
        held = (data > _SPENT * data.max()) & (penalty > 0)
        ratios = data[held] / penalty[held]
        ratios.sort()
        length = float(self._basis.breaks[-1] - self._basis.breaks[0])
        high = max(float(data.sum()) * length ** (2 * self.nullity - 1), ratios[-1])
        return math.log(ratios[ratios.size // 20] / _MARGIN), math.log(high * _MARGIN)

    def path(self, index: int, strengths: Sequence[float]) -> BandedSystem:
        return self

    def likelihood(self, logs: Floats) -> tuple[Floats, Floats]:
        strengths = np.exp(logs).reshape(-1, LANES)
        sums, work = np.zeros((len(strengths), 2, LANES)), _ROW_WORK * len(self._rows.first)
        for start, stop in batches(len(strengths), work, least=2):
            triangulate(
                *self._rows, self._width, self._size, strengths[start:stop], _NO_FACTOR,
                sums[start:stop], work=work * (stop - start - 1),
            )  # fmt: skip
        determinants = sums[:, 0].ravel() - (self._size - self.nullity) * logs
        return determinants, sums[:, 1].ravel() + self._rest

    def fit(self, logs: Floats) -> tuple[Floats, Floats]:
        # In log strength, the determinant's slope is nullity - df, and the other's is λ c'Pc.
        both = self.likelihood(np.concatenate([logs - _SLOPE_STEP, logs + _SLOPE_STEP]))
        (left, right), (before, after) = (values.reshape(2, -1) for values in both)
        df = self.nullity + (left - right) / (2 * _SLOPE_STEP)
        return df, np.maximum((before + after) / 2 - (after - before) / (2 * _SLOPE_STEP), 0)

    def penalty(self, log: float) -> float:
        return self._solve(math.exp(log))[1].penalty_at_the_fit

    def solve(self, strengths: Sequence[float]) -> Solution:
        if not strengths:
            coef, covariance = self._solve(0.0)
            return Solution(coef, covariance, float(coef.size), 0.0, coef.size)
        # Past this cap the fit is the null space's to the last digit, and products could overflow.
        strength = min(strengths[0], math.exp(self.span[1] + 40))
        coef, covariance = self._solve(strength)
        loadings = covariance.loadings(self._data)
        df = float(np.einsum("ij,ij", loadings, loadings))
        return Solution(
            coef, covariance, df, strength * covariance.penalty_at_the_fit, self.nullity
        )

    def _solve(self, strength: float) -> tuple[Floats, BandedCovariance]:
        factor, size = self._factor(self._rows, strength), self._size
        factor[self._pinned, 0] = np.inf
        departures, levels = (
            np.zeros((size, self.nullity + 1)),
            np.zeros((self.nullity, self.nullity + 1)),
        )
        windows = np.zeros((size, self._width, self._width))
        back_substitute(factor, self._basis.steps, departures, levels, windows)
        whole = departures + self._null @ levels
        covariance = BandedCovariance(
            1.0, factor[: self._size, : self._width], windows, whole[:, :-1].copy(), departures,
            self._penalty, strength,
        )  # fmt: skip
        return whole[:, -1], covariance

    def _shortened(self, table: Floats, first: Ints) -> Rows:
        """Rows with the cross-products of these: one for each column, if these are many more."""
        if first.size > self._size + _SPARE_ROWS:
            table = self._factor(Rows(table, first, np.zeros(first.size, dtype=bool)), 1.0)
            first = np.minimum(np.arange(len(table)), self._size)
        return Rows(table, first, np.zeros(first.size, dtype=bool))

    def _factor(self, rows: Rows, strength: float) -> Floats:
        length = rows.table.shape[1]
        factor = np.empty((self._size + length - self._width, length))
        strengths, sums = np.full((1, LANES), strength), np.zeros((1, 2, LANES))
        triangulate(*rows, self._width, self._size, strengths, factor, sums)
        return factor


class BandedCovariance(Covariance):
    """The covariance of R⁻¹e + border e', for a banded R and independent noise e and e'."""

    band: Floats
    windows: Floats  # roots of the blocks along the diagonal of (R'R)⁻¹
    border: Floats
    departures: Floats  # the part u of each column of `border`, and then of the fit
    penalty: Design  # rows that act on u
    strength: float

    @property
    def penalty_at_the_fit(self) -> float:
        """c'Pc, from u alone, as the rounding of the rest could swamp it."""
        image = self.penalty.times(self.departures[:, -1])
        return float(np.einsum("i,i", image, image))

    @cached_property
    def root(self) -> Floats:
        require_memory(3 * len(self.border) ** 2, "the covariance", "use standard_error(t)")
        return self.coloured(np.eye(sum(self.border.shape)))[0]

    @property
    def width(self) -> int:
        return self.band.shape[1] + self.border.shape[1]

    def loadings(self, design: Design) -> Floats:
        if not isinstance(design, BandedDesign):
            return design.times(self.root)
        side = self.band.shape[1]
        stacked = self.windows.reshape(-1, side)  # each row of the design meets its own window
        local = BandedDesign(design.values, design.first * side, len(stacked)).times(stacked)
        return np.concatenate([local, design.times(self.border)], axis=1)

    def draw(self, size: int, rng: np.random.Generator) -> Floats:
        return self.coloured(rng.standard_normal((size, sum(self.border.shape))).T)[0]

    def coloured(self, noise: Floats) -> tuple[Floats, Floats]:
        """`root @ noise`, and its part u."""
        size = len(self.band)
        local = self._substitute(noise[:size], "T")
        return local + self.border @ noise[size:], local + self.departures[:, :-1] @ noise[size:]

    def whitened(self, columns: Floats) -> Floats:
        """`root.T @ columns`."""
        return np.vstack([self._substitute(columns, "N"), self.border.T @ columns])

    def _substitute(self, columns: Floats, transposed: str) -> Floats:
        """R⁻¹ (for "T") or R'⁻¹ (for "N") times columns: the rows of R are LAPACK's band of R'."""
        if columns.size == 0:
            return columns
        return scipy.linalg.lapack.dtbtrs(self.band.T, columns, uplo="L", trans=transposed)[0]
