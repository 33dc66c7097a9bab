"""One banded penalty on B-splines, in time and memory linear in the knots.

Rows are rotated in by Gentleman's (1973) method, as in Hutchinson and de Hoog (1985).

Coefficients are written c = u + Na, where N spans the penalty's null space and u is pinned to
zero in as many places as N has columns. The penalty then sees u alone, so a huge strength leaves
exactly Na. The pins go where the knots are tightest: beside an outlier of x the coefficients are so
loose that u and Na would be huge, and cancel.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from fastnp._core.design import BandedDesign, Design
from fastnp._core.options import require_memory
from fastnp._core.progress import batches
from fastnp._loops.compiler.lanes import LANES
from fastnp._loops.linear_algebra.banded_qr import (
    SPENT,
    Observations,
    Prior,
    balance_pieces,
    triangulate,
)
from fastnp._loops.linear_algebra.banded_solve import back_substitute
from fastnp._loops.linear_algebra.banded_stiffness import best_stiffness
from fastnp._loops.splines.search import PAST_CURVES, RIGID, STEP, TIGHTEST, span_of
from fastnp._regression.covariance import Covariance
from fastnp._regression.solvers.solution import Solution
from fastnp._regression.sufficient import Reduced
from fastnp._regression.terms.term import PenaltyBlock
from fastnp._types import Floats, Ints

_COLUMN_WORK = 160  # nanoseconds, for a dozen strengths
_SPARE_ROWS = 40  # more rows than columns, past which it pays to rotate them together first
_SLOPE_STEP = 2e-3  # in log strength; it balances truncation and rounding at about 1e-7
_NOTHING, _NOWHERE, _ZEROS = np.empty((0, 0)), np.empty(0, dtype=np.int64), np.zeros(LANES)


class BandedSystem:
    """A reduced problem, ready for any strength. With one penalty, it is its own `Path`."""

    step = STEP

    def __init__(self, reduced: Reduced, knots: Floats, block: PenaltyBlock | None) -> None:
        design = reduced.design
        assert isinstance(design, BandedDesign)
        size, degree = design.size, design.values.shape[1] - 1
        self._size, self._design = size, design
        self._data: Observations = design.values, design.first, reduced.y, reduced.rest
        if block is None:
            self._prior, self.nullity = _flat(size), 0
            return
        assert isinstance(block.rows, BandedDesign)
        penalty, first, self.nullity = block.rows.values, block.rows.first, block.null.shape[1]
        pinned = max(self.nullity, 1) + degree
        pin = int((knots[pinned:] - knots[:-pinned]).argmin())
        self._prior = penalty, first, block.null, pin
        self.span = self._span(knots.item(-1) - knots.item(0))
        if reduced.y.size > size + _SPARE_ROWS:
            self._data = _shortened(self._data, size)
        if first.size > size + _SPARE_ROWS:
            penalty, first, _, _ = _shortened((penalty, first, np.zeros(first.size), 0.0), size)
            self._prior = penalty, first, block.null, pin

    def _span(self, length: float) -> tuple[float, float]:
        squares = np.zeros((2, self._size))
        count, weight = balance_pieces(self._data, self._prior, squares)
        ratios = squares[0, :count]
        ratios.sort()
        tight, largest = ratios.item(count // TIGHTEST), ratios.item(-1)
        return span_of(tight, largest, weight, length, self.nullity)

    @cached_property
    def determined(self) -> bool:
        """Whether the data alone fix every coefficient."""
        data = self._design
        pivots = _shortened(self._data, self._size)[0][:, 0] ** 2
        squares = np.bincount(data.columns().ravel(), data.values.ravel() ** 2, self._size)
        return bool((pivots > SPENT * squares + 1e-100).all())

    def path(self, index: int, strengths: Sequence[float]) -> BandedSystem:
        return self

    def likelihood(self, logs: Floats) -> tuple[Floats, Floats]:
        count, work, parts = logs.size, _COLUMN_WORK * self._size, []
        if count % LANES:
            logs = np.resize(logs, count + -count % LANES)
        for start, stop in batches(logs.size // LANES, work, least=2):
            some = logs[start * LANES : stop * LANES]
            parts.append(np.empty((2, some.size)))
            triangulate(self._data, self._prior, some, parts[-1], _NOTHING, _NOTHING, work=work)
        sums = parts[0] if len(parts) == 1 else np.hstack(parts)
        return sums[0, :count], sums[1, :count]

    def fit(self, logs: Floats) -> tuple[Floats, Floats]:
        # In log strength, the determinant's slope is nullity - df, and the other's is λ c'Pc.
        both = self.likelihood(np.concatenate([logs - _SLOPE_STEP, logs + _SLOPE_STEP]))
        (left, right), (before, after) = (values.reshape(2, -1) for values in both)
        df = self.nullity + (left - right) / (2 * _SLOPE_STEP)
        return df, np.maximum((before + after) / 2 - (after - before) / (2 * _SLOPE_STEP), 0)

    def determinant(self, strength: float) -> float:
        """That of `likelihood`, less its value where only the null space is left."""
        ends = self.likelihood(np.array([math.log(strength), self.span[1] + RIGID]))[0]
        return ends.item(0) - ends.item(1)

    def best_stiffness(self, breaks: Floats, log: float, rows: float) -> tuple[float, Floats]:
        """How far REML's deviance falls from the best near `log`, and the `Stiffness` that does it.

        `breaks` are in the units of the knots, and so is the answer.
        """
        found, log = np.empty(4), min(log, self.span[1] - PAST_CURVES)
        given = breaks, log, self.span[1] + RIGID, rows - self.nullity
        return best_stiffness(self._data, self._prior, *given, found), found

    def penalty(self, log: float) -> float:
        strength = self._capped(math.exp(log))
        return self.solve([strength]).penalty / strength

    def _capped(self, strength: float) -> float:
        """Past this the fit is the null space's to the last digit, and products could overflow."""
        return min(strength, math.exp(self.span[1] + RIGID))

    def solve(self, strengths: Sequence[float]) -> Solution:
        strength = self._capped(strengths[0]) if strengths else 1.0
        data, prior, steps = self._data, self._prior, (0,) * self._design.values.shape[1]
        size, nullity, pin = self._size, self.nullity, prior[3]
        band, border, _ = _factor(data, prior, math.log(strength) + _ZEROS)
        band[pin : pin + nullity, 0] = np.inf
        # Zeros, as the last rows of the band reach past the unknowns.
        unknowns, whole = np.zeros(border.shape), np.empty((size, nullity + 1))
        windows = np.zeros(((size + 1) * len(steps), len(steps)))
        df, squares, penalty = back_substitute(
            data, prior, band, border, steps, unknowns, whole, windows
        )
        covariance = BandedCovariance(
            1.0, band[:size], windows, whole[:, :-1], unknowns[:size, :-1], prior[:2], strength
        )
        coef = np.ascontiguousarray(whole[:, -1])
        if not strengths:
            return Solution(coef, covariance, float(size), squares, 0.0, size)
        return Solution(
            coef, covariance, df, squares, strength * penalty, nullity, covariance.prior
        )


def _flat(size: int) -> Prior:
    return _NOTHING, _NOWHERE, np.empty((size, 0)), 0


def _shortened(data: Observations, size: int) -> Observations:
    """The same least-squares problem, with one row for each column."""
    band, border, rest = _factor(data, _flat(size), _ZEROS)
    return band[:size], np.arange(size), border[:size, 0], rest


def _factor(data: Observations, prior: Prior, logs: Floats) -> tuple[Floats, Floats, float]:
    """The band and the border of R, and the least penalised sum of squares."""
    (size, nullity), sums = prior[2].shape, np.empty((2, LANES))
    count = size + nullity + 1
    band, border = np.empty((count, data[0].shape[1])), np.empty((count, nullity + 1))
    # The same `work` as a scan's, so that a fit compiles one build of the loop.
    triangulate(data, prior, logs, sums, band, border, work=_COLUMN_WORK * size)
    return band, border, sums.item(LANES)


@dataclass(eq=False)
class BandedCovariance(Covariance):
    """The covariance of R⁻¹e + border e', for a banded R and independent noise e and e'."""

    unit: float
    band: Floats
    windows: Floats  # roots of the blocks along the diagonal of (R'R)⁻¹, stacked
    border: Floats
    departures: Floats  # the part u of each column of `border`
    penalty: tuple[Floats, Ints]  # banded rows that act on u
    strength: float

    @cached_property
    def root(self) -> Floats:  # type: ignore[override]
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

    def prior(self, noise: Floats | None = None) -> Floats:
        """The penalty's rows at its strength, times `root @ noise`, or else times `root`."""
        departure = self.coloured(np.eye(sum(self.border.shape)) if noise is None else noise)[1]
        rows = BandedDesign(*self.penalty, len(departure))
        return math.sqrt(self.strength) * rows.times(departure)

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
