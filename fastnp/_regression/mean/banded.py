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

import numpy as np
import scipy

from fastnp._core.design import BandedDesign, Design
from fastnp._core.options import require_memory
from fastnp._core.progress import batches
from fastnp._loops.banded_qr import SPENT, Rows, balance_pieces, triangulate
from fastnp._loops.banded_solve import back_substitute
from fastnp._loops.lanes import LANES
from fastnp._regression.bases.spline import SplineExpansion
from fastnp._regression.covariance import Covariance
from fastnp._regression.mean.reduction import Reduced
from fastnp._regression.mean.system import Solution
from fastnp._regression.model import Block
from fastnp._types import Floats

_ROW_WORK = 70  # nanoseconds
_SPARE_ROWS = 30  # more rows than columns, past which it pays to rotate them together first
_SLOPE_STEP = 2e-3  # in log strength; it balances truncation and rounding at about 1e-7
# How far the scan of strengths runs past where the penalty and the data balance.
_MARGIN = 1e5
_NOTHING = np.empty((0, 0))
_NO_ROWS = _NOTHING, np.empty(0, dtype=np.int64)
_ONES = np.ones(LANES)


class BandedSystem:
    """See `System` and `Path`: with one penalty, this is both."""

    step = 3.0

    def __init__(self, reduced: Reduced, basis: SplineExpansion, block: Block | None) -> None:
        data, size = reduced.design, basis.size
        assert isinstance(data, BandedDesign)
        self._basis, self._rest, self._design = basis, reduced.rest, data
        self._data, self._y = (data.values, data.first), reduced.y
        self._penalty, self._null, self._pin, self.nullity = _NO_ROWS, np.empty((size, 0)), 0, 0
        if block is None:
            return
        assert isinstance(block.rows, BandedDesign)
        self._penalty = block.rows.values, block.rows.first
        self._null, self.nullity = block.null, block.null.shape[1]
        reach = max(self.nullity, 1) + basis.degree
        self._pin = int((basis.knots[reach:] - basis.knots[:-reach]).argmin())
        self.span = self._span()
        if len(self._y) > size + _SPARE_ROWS:
            band, y = _shortened(self._data, self._y, size)
            self._data, self._y = (band, np.arange(size)), y[:size]
            self._rest += y.item(size) ** 2
        if block.rows.first.size > size + _SPARE_ROWS:
            band, _ = _shortened(self._penalty, np.zeros(block.rows.first.size), size)
            self._penalty = band, np.arange(size)

    def _span(self) -> tuple[float, float]:
        """From near interpolation, on all but the tightest pieces, to near the null space."""
        squares, breaks = np.zeros((2, self._basis.size)), self._basis.breaks
        count, weight = balance_pieces(self._data, self._penalty, squares)
        ratios = squares[0, :count]
        ratios.sort()
        length = breaks.item(-1) - breaks.item(0)
        high = max(weight * length ** (2 * self.nullity - 1), ratios.item(-1))
        return math.log(ratios.item(count // 20) / _MARGIN), math.log(high * _MARGIN)

    @cached_property
    def determined(self) -> bool:
        """Whether the data alone fix every coefficient."""
        data, size = self._design, self._basis.size
        pivots = _shortened(self._data, self._y, size)[0][:, 0] ** 2
        squares = np.bincount(data.columns().ravel(), data.values.ravel() ** 2, size)
        return bool((pivots > SPENT * squares + 1e-100).all())

    def path(self, index: int, strengths: Sequence[float]) -> BandedSystem:
        return self

    def likelihood(self, logs: Floats) -> tuple[Floats, Floats]:
        strengths, sums = np.exp(logs), np.empty((logs.size // LANES, 2, LANES))
        work = _ROW_WORK * (len(self._y) + len(self._penalty[1]))
        for start, stop in batches(len(sums), work, least=2):
            triangulate(
                self._data, self._y, self._penalty, self._null, self._pin,
                strengths[start * LANES : stop * LANES], sums[start:stop], _NOTHING, _NOTHING,
                work=work * (stop - start - 1),
            )  # fmt: skip
        determinants = sums[:, 0].ravel() - (self._basis.size - self.nullity) * logs
        return determinants, sums[:, 1].ravel() + self._rest

    def fit(self, logs: Floats) -> tuple[Floats, Floats]:
        # In log strength, the determinant's slope is nullity - df, and the other's is λ c'Pc.
        both = self.likelihood(np.concatenate([logs - _SLOPE_STEP, logs + _SLOPE_STEP]))
        (left, right), (before, after) = (values.reshape(2, -1) for values in both)
        df = self.nullity + (left - right) / (2 * _SLOPE_STEP)
        return df, np.maximum((before + after) / 2 - (after - before) / (2 * _SLOPE_STEP), 0)

    def penalty(self, log: float) -> float:
        return self._solve(math.exp(log))[-1]

    def solve(self, strengths: Sequence[float]) -> Solution:
        if not strengths:
            coef, covariance, _, _ = self._solve(1.0)
            return Solution(coef, covariance, float(coef.size), 0.0, coef.size)
        # Past this cap the fit is the null space's to the last digit, and products could overflow.
        strength = min(strengths[0], math.exp(self.span[1] + 40))
        coef, covariance, df, penalty = self._solve(strength)
        return Solution(coef, covariance, df, strength * penalty, self.nullity)

    def _solve(self, strength: float) -> tuple[Floats, BandedCovariance, float, float]:
        """The fit, its covariance, df, and c'Pc: from u alone, as Na's rounding could swamp it."""
        (size, nullity), steps = self._null.shape, self._basis.steps
        rows = size + nullity + 1
        band, border = np.empty((rows, len(steps))), np.empty((rows, nullity + 1))
        triangulate(
            self._data, self._y, self._penalty, self._null, self._pin, strength * _ONES,
            np.empty((1, 2, LANES)), band, border,
        )  # fmt: skip
        band[self._pin : self._pin + nullity, 0] = np.inf
        unknowns, whole = np.empty_like(border), np.empty((size, nullity + 1))
        windows = np.zeros(((size + 1) * len(steps), len(steps)))
        df, penalty = back_substitute(
            band, border, self._null, self._data, self._penalty, steps, unknowns, whole, windows
        )
        covariance = BandedCovariance(
            1.0, band[:size], windows, whole[:, :-1], unknowns[:size, :-1], self._penalty, strength
        )
        return whole[:, -1], covariance, df, penalty


def _shortened(data: Rows, y: Floats, size: int) -> tuple[Floats, Floats]:
    """One row for each column with the cross-products of these; and their y, then a residual."""
    band, border = np.empty((size + 1, data[0].shape[1])), np.empty((size + 1, 1))
    null, sums = np.empty((size, 0)), np.empty((1, 2, LANES))
    triangulate(data, y, _NO_ROWS, null, 0, _ONES, sums, band, border)
    return band[:size], border[:, 0]


class BandedCovariance(Covariance):
    """The covariance of R⁻¹e + border e', for a banded R and independent noise e and e'."""

    band: Floats
    windows: Floats  # roots of the blocks along the diagonal of (R'R)⁻¹, stacked
    border: Floats
    departures: Floats  # the part u of each column of `border`
    penalty: Rows  # they act on u
    strength: float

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
        spaced = BandedDesign(design.values, design.first * side, len(self.windows))
        return np.concatenate([spaced.times(self.windows), design.times(self.border)], axis=1)

    def draw(self, size: int, rng: np.random.Generator) -> Floats:
        return self.coloured(rng.standard_normal((size, sum(self.border.shape))).T)[0]

    def coloured(self, noise: Floats) -> tuple[Floats, Floats]:
        """`root @ noise`, and its part u."""
        size = len(self.band)
        local = self._substitute(noise[:size], "T")
        return local + self.border @ noise[size:], local + self.departures @ noise[size:]

    def whitened(self, columns: Floats) -> Floats:
        """`root.T @ columns`."""
        return np.vstack([self._substitute(columns, "N"), self.border.T @ columns])

    def _substitute(self, columns: Floats, transposed: str) -> Floats:
        """R⁻¹ (for "T") or R'⁻¹ (for "N") times columns: the rows of R are LAPACK's band of R'."""
        if columns.size == 0:
            return columns
        return scipy.linalg.lapack.dtbtrs(self.band.T, columns, uplo="L", trans=transposed)[0]
