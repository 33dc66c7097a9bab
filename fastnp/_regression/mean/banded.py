"""One banded penalty on B-splines, in time and memory linear in the knots.

Coefficients are written c = u + Na, where N spans the penalty's null space and u ends in as many
zeros as N has columns. The penalty then sees u alone, so a huge strength leaves exactly Na.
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
from fastnp._loops.banded_qr import triangulate, window_roots
from fastnp._loops.lanes import LANES
from fastnp._regression.bases.spline import SplineExpansion
from fastnp._regression.covariance import Covariance
from fastnp._regression.mean.reduction import Reduced
from fastnp._regression.mean.system import Solution
from fastnp._regression.model import Block
from fastnp._types import Bools, Floats, Ints

_ROW_WORK = 70  # nanoseconds
_SPENT = 1e-10  # a pivot below this share of its column leaves the coefficient undetermined
_FEW_KNOTS = 500  # up to which a fine scan of strengths costs next to nothing
_SLOPE_STEP = 2e-3  # in log strength; it balances truncation and rounding at about 1e-7


class BandedSystem:
    """See `System` and `Path`: with one penalty, this is both."""

    def __init__(self, reduced: Reduced, basis: SplineExpansion, block: Block | None) -> None:
        data = reduced.design
        assert isinstance(data, BandedDesign)
        self._data, self._block, self._width = data, block, basis.degree + 1
        self._null = np.empty((basis.size, 0)) if block is None else block.null
        self.nullity = self._null.shape[1]
        self._size = basis.size - self.nullity
        self._span_unit = float(basis.breaks[-1] - basis.breaks[0]) ** (2 * self.nullity - 1)
        self._rest = reduced.rest
        self.step = 1.0 if basis.size <= _FEW_KNOTS else 3.5

        # Rotating each kind of row among itself first leaves one of each for every column.
        dense = np.column_stack([data.times(self._null), reduced.y])
        self._rows = np.zeros((2 * self._size + dense.shape[1], self._width + dense.shape[1]))
        self._first = np.minimum(np.arange(len(self._rows)) >> 1, self._size)
        self._penalised = np.zeros(len(self._rows), dtype=bool)
        self._penalised[1 : 2 * self._size : 2] = True
        fitted, self._pivots = self._compress(np.hstack([data.values, dense]), data.first)
        self._rows[~self._penalised] = fitted
        penalty = np.zeros((self._size, self._width))
        if block is not None:
            assert isinstance(block.rows, BandedDesign)
            values = np.zeros((block.rows.shape[0], self._width))
            values[:, : block.rows.values.shape[1]] = block.rows.values
            penalty = self._compress(values, block.rows.first)[0]
            self._rows[1 : 2 * self._size : 2, : self._width] = penalty
        self._penalty = BandedDesign(penalty, np.arange(self._size), basis.size)

    @cached_property
    def determined(self) -> bool:
        """Whether the data alone fix every coefficient."""
        return bool((self._pivots[:-1] > _SPENT * _column_squares(self._data) + 1e-100).all())

    @cached_property
    def span(self) -> tuple[float, float]:
        """From near interpolation to near the null space."""
        assert self._block is not None
        data, penalty = _column_squares(self._data), _column_squares(self._block.rows)
        ratios = np.sort((data / penalty)[data > _SPENT * data.max()])
        high = max(float(np.square(self._data.values.sum(axis=1)).sum()) * self._span_unit, ratios[-1])
        return math.log(ratios[ratios.size // 20] * 1e-5), math.log(high * 1e5)

    def path(self, index: int, strengths: Sequence[float]) -> BandedSystem:
        return self

    def likelihood(self, logs: Floats) -> tuple[Floats, Floats]:
        groups = -(-logs.size // LANES)
        strengths = np.ones((groups, LANES))
        strengths.reshape(-1)[: logs.size] = np.exp(logs)
        sums = self._run(self._rows, self._first, self._penalised, strengths, keep=False)[1]
        determinants, squares = (sums[:, part].ravel()[: logs.size] for part in (0, 1))
        return determinants - self._size * logs, squares + self._rest

    def fit(self, logs: Floats) -> tuple[Floats, Floats]:
        # In log strength, the determinant's slope is nullity - df, and the other's is λ c'Pc.
        both = self.likelihood(np.concatenate([logs - _SLOPE_STEP, logs + _SLOPE_STEP]))
        (left, right), (before, after) = (values.reshape(2, -1) for values in both)
        df = self.nullity + (left - right) / (2 * _SLOPE_STEP)
        return df, np.maximum((before + after) / 2 - (after - before) / (2 * _SLOPE_STEP), 0)

    def penalty(self, log: float) -> float:
        return self._solve(math.exp(log))[1]

    def solve(self, strengths: Sequence[float]) -> Solution:
        # Past this cap the fit is the null space's to the last digit, and products could overflow.
        strength = min(strengths[0], math.exp(self.span[1] + 40)) if strengths else 0.0
        coef, penalty, covariance = self._solve(strength)
        if self._block is None:
            return Solution(coef, covariance, float(coef.size), 0.0, coef.size)
        df = float(np.square(covariance.loadings(self._data)).sum())
        return Solution(coef, covariance, df, strength * penalty, self.nullity)

    def _solve(self, strength: float) -> tuple[Floats, float, BandedCovariance]:
        strengths = np.full((1, LANES), strength)
        factor = self._run(self._rows, self._first, self._penalised, strengths, keep=True)[0]
        band = np.ascontiguousarray(factor[: self._size, : self._width])
        solved = _substitute(band, factor[: self._size, self._width :], "T")
        corner = factor[self._size : -1, self._width :]
        inverse = np.linalg.inv(np.triu(corner[:, :-1], 1) + np.eye(self.nullity))
        level, root = inverse @ corner[:, -1], inverse / np.sqrt(corner.diagonal())
        departure = np.zeros(len(self._null))
        departure[: self._size] = solved[:, -1] - solved[:, :-1] @ level
        penalty = float(np.square(self._penalty.times(departure)).sum())
        covariance = BandedCovariance(
            1.0, band, solved[:, :-1] @ root, self._null @ root, self._penalty, strength
        )
        return departure + self._null @ level, penalty, covariance

    def _compress(self, rows: Floats, first: Ints) -> tuple[Floats, Floats]:
        """One row for each column with the same cross-products as `rows`, and their pivots."""
        plain = np.zeros(len(rows), dtype=bool)
        factor = self._run(rows, first, plain, np.ones((1, LANES)), keep=True)[0]
        places = np.arange(len(factor))
        diagonal = places, np.where(places < self._size, 0, places - self._size + self._width)
        pivots, factor[diagonal] = factor[diagonal], 1.0
        return factor * np.sqrt(pivots)[:, None], pivots

    def _run(
        self, rows: Floats, first: Ints, penalised: Bools, strengths: Floats, keep: bool
    ) -> tuple[Floats, Floats]:
        """The factor if `keep`, and the sums of `triangulate`."""
        factor = np.empty(((self._size + rows.shape[1] - self._width) * keep, rows.shape[1]))
        sums = np.zeros((len(strengths), 2, LANES))
        for start, stop in batches(len(strengths), _ROW_WORK * len(rows), least=2):
            triangulate(
                rows, first, penalised, self._width, self._size, strengths[start:stop], factor,
                sums[start:stop], work=_ROW_WORK * len(rows) * (stop - start - 1),
            )  # fmt: skip
        return factor, sums


class BandedCovariance(Covariance):
    """The covariance of U⁻¹D^(-1/2) e + (along - against) e', for independent noise e and e'."""

    band: Floats  # the rows of U, with D for their 1s
    against: Floats  # how u makes up for the null space
    along: Floats
    penalty: Design  # rows that act on u
    strength: float

    @cached_property
    def _windows(self) -> Floats:
        width = self.band.shape[1]
        windows = np.zeros((len(self.along), width, width))
        window_roots(self.band, windows)
        return windows

    @cached_property
    def _border(self) -> Floats:
        border = self.along.copy()
        border[: len(self.band)] -= self.against
        return border

    @cached_property
    def root(self) -> Floats:
        require_memory(3 * len(self.along) ** 2, "the covariance", "use standard_error(t)")
        return sum(self.coloured(np.eye(len(self.along))))

    @property
    def width(self) -> int:
        return self.band.shape[1] + self.along.shape[1]

    def loadings(self, design: Design) -> Floats:
        if not isinstance(design, BandedDesign):
            return design.times(self.root)
        windows = self._windows[design.first, : design.values.shape[1]]
        local = np.einsum("ij,ijk->ik", design.values, windows)
        return np.hstack([local, design.times(self._border)])

    def draw(self, size: int, rng: np.random.Generator) -> Floats:
        return sum(self.coloured(rng.standard_normal((size, len(self.along))).T))

    def coloured(self, noise: Floats) -> tuple[Floats, Floats]:
        """`root @ noise`, as the part u and the part in the null space."""
        size = len(self.band)
        departure = np.zeros(noise.shape)
        departure[:size] = _substitute(self.band, noise[:size] / np.sqrt(self.band[:, :1]), "T")
        departure[:size] -= self.against @ noise[size:]
        return departure, self.along @ noise[size:]

    def whitened(self, columns: Floats) -> Floats:
        """`root.T @ columns`."""
        local = _substitute(self.band, columns[: len(self.band)], "N") / np.sqrt(self.band[:, :1])
        return np.vstack([local, self._border.T @ columns])


def _substitute(band: Floats, columns: Floats, transposed: str) -> Floats:
    """U⁻¹ (for "T") or U'⁻¹ (for "N") times columns: the rows of U are LAPACK's band of U'."""
    if columns.size == 0:
        return columns
    return scipy.linalg.lapack.dtbtrs(band.T, columns, uplo="L", trans=transposed, diag="U")[0]


def _column_squares(design: Design) -> Floats:
    assert isinstance(design, BandedDesign)
    squares = BandedDesign(design.values**2, design.first, design.size)
    return squares.transposed_times(np.ones(design.shape[0]))
