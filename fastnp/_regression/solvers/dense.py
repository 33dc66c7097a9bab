"""Any quadratic penalties, by orthogonal factorisations.

Coefficients are written c = Na + Eu, where N spans what no penalty holds and every penalty is a
weighted sum of the u². So the problem is a ridge regression, whose null space is exact at any
strength.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from fastnp._core.cholesky import triangular_factor, triangular_inverse
from fastnp._core.design import ABSENT
from fastnp._core.options import require_memory
from fastnp._core.rank import independent_columns
from fastnp._regression.covariance import Covariance
from fastnp._regression.solvers.reml import RestrictedLikelihood
from fastnp._regression.solvers.solution import Solution
from fastnp._regression.sufficient import Reduced
from fastnp._regression.terms.expansion import Expansion
from fastnp._regression.terms.term import PenaltyBlock
from fastnp._types import Floats

_NOISE = 1e-14  # of a singular value, relative to all the columns
# The columns left are chosen afresh if their condition number passes this.
_UNSTEADY = 1e3
# Log strengths this far past the extreme squared singular values change the fit by under 1e-6.
MARGIN = 14.0
_FEWER = "use fewer functions, Roughness on a spline, or Ridge or Lasso on more columns than rows"


class Subspace(NamedTuple):
    """Stands for the basis where another solver has left a few combinations of its functions."""

    errors: Floats  # the length of the rounding error in each one's column
    nested: bool

    @property
    def size(self) -> int:
        return self.errors.size

    def rounding(self, lengths: Floats) -> Floats:
        return self.errors


class DenseSystem:
    """A reduced problem with its penalties, ready for any positive strengths."""

    def __init__(
        self, reduced: Reduced, basis: Expansion | Subspace, penalties: Sequence[PenaltyBlock]
    ) -> None:
        require_memory(8 * basis.size**2, "basis", _FEWER)
        rows, self._rest = reduced.design.dense(), reduced.rest
        change, self._weights = _ridge_coordinates(penalties, basis.size)
        free = basis.size - self._weights.shape[1]
        rounding = basis.rounding(np.sqrt(np.vecdot(rows.T, rows.T)))
        if penalties:
            rows, rounding = rows @ change, rounding @ np.abs(change[:, :free])
        table = triangular_factor(np.concatenate([rows, reduced.y[:, None]], axis=1))
        self._aliased: list[Floats] = []
        kept = independent_columns(table[:free, :free], tolerance=0.0, rounding=rounding)
        if not kept.all():
            aliased = np.flatnonzero(~kept).tolist()
            if not basis.nested:
                aliased = _steadied(table[:, :free] / rounding, aliased)
            self._aliased = list(change.T[aliased])
            change, table = (
                np.delete(change, aliased, 1),
                triangular_factor(np.delete(table, aliased, 1)),
            )
        self._change, self._table, self._nullity = change, table, free - len(self._aliased)

    def solve(self, strengths: Sequence[float]) -> Solution:
        nullity, size = self._nullity, self._change.shape[1]
        if not strengths:
            root = self._change.dot(triangular_inverse(self._table[:size, :-1]))
            y, covariance = self._table[:, -1], Covariance(1.0, root)
            squares = self._rest + (y.item(size) ** 2 if y.size > size else 0.0)
            coef = root.dot(y[:size])
            return Solution(coef, covariance, float(size), squares, 0.0, size, None, self._aliased)
        shrinks = self._diagonal(strengths) ** -0.5
        stack = self._stack(self._table, shrinks)
        data, triangle = stack[: len(self._table)], triangular_factor(stack)[:size]
        inverse = triangular_inverse(triangle[:, :-1])
        scaled = inverse @ triangle[:, -1]
        df = nullity + _sum_of_squares(data[:, :-1] @ inverse[:, nullity:])
        squares = self._rest + _sum_of_squares(data[:, :-1] @ scaled - data[:, -1])
        penalty, change = _sum_of_squares(scaled[nullity:]), self._change.copy()
        change[:, nullity:] *= shrinks
        covariance = Covariance(1.0, change @ inverse)
        coef, prior = change @ scaled, inverse[nullity:].view
        return Solution(coef, covariance, df, squares, penalty, nullity, prior, self._aliased)

    def path(self, index: int, strengths: Sequence[float]) -> SpectralPath:
        weights, rows = self._weights[index], len(self._table)
        varied = weights > 0
        fixed = self._diagonal([*strengths[:index], 0.0, *strengths[index + 1 :]])
        last = np.concatenate([np.zeros(self._nullity, dtype=bool), varied, [True]])
        stack = self._stack(self._table[:, last.argsort(kind="stable")], fixed[~varied] ** -0.5)
        count = self._nullity + np.count_nonzero(~varied)
        stack[:, count:-1] /= np.sqrt(weights[varied])
        shared = fixed[varied] / weights[varied]  # other directions of a tensor product
        if shared.any():
            beside = np.eye(shared.size, stack.shape[1], count) * np.sqrt(shared)[:, None]
            stack = np.concatenate([stack, beside])
        others = np.linalg.qr(stack[:, :count])[0]
        remainder = stack[:, count:] - others @ (others.T @ stack[:, count:])
        other_df = _sum_of_squares(others[:rows])
        length, shared = float(np.linalg.norm(stack[:rows, count:-1])), shared[shared > 0]
        path = SpectralPath(
            remainder, rows, other_df, self._rest, _NOISE * length, self._nullity, shared
        )
        if shared.size:  # the other directions' penalties are no data for this one to outweigh
            top = 2 * math.log(length or 1.0) + MARGIN
            path.span = min(path.span[0], top - 2 * MARGIN), top
        return path

    @property
    def nullity(self) -> int:
        """The number of directions that the data alone fix."""
        return self._nullity

    def likelihood(self, strengths: Sequence[float]) -> tuple[float, float]:
        """As for a `Path`, but with a constant that depends on neither data nor strengths."""
        stack, size = (
            self._stack(self._table, self._diagonal(strengths) ** -0.5),
            self._change.shape[1],
        )
        pivots = triangular_factor(stack).diagonal()
        return float(2 * np.log(abs(pivots[:size])).sum()), self._rest + _sum_of_squares(
            pivots[size:]
        )

    def restricted_likelihood(self, size: float, floor: float) -> RestrictedLikelihood:
        """For `size` observations, whose sum of squares is known only down to `floor`."""
        residual_df = max(size - self._nullity, 0.0)
        return RestrictedLikelihood(self._table, self._rest + floor, self._weights, residual_df)

    def _diagonal(self, strengths: Sequence[float]) -> Floats:
        """The penalty on each u². An infinite strength leaves other terms alone."""
        with np.errstate(over="ignore", invalid="ignore"):
            parts = np.array(strengths)[:, None] * self._weights
        return parts.sum(axis=0, where=self._weights > 0)

    def _stack(self, table: Floats, shrinks: Floats) -> Floats:
        """The table above penalty rows for the columns after the free ones, scaled to suit."""
        stack = np.concatenate([table, np.eye(shrinks.size, table.shape[1], self._nullity)])
        stack[: len(table), self._nullity : self._nullity + shrinks.size] *= shrinks
        return stack


class SpectralPath:
    """See `Path`. One singular value decomposition gives every strength in closed form.

    This is the basis of Demmler and Reinsch (1975).
    """

    step = 0.5

    def __init__(
        self,
        table: Floats,
        rows: int,
        other_df: float,
        rest: float,
        noise: float,
        nullity: int,
        shared: Floats = ABSENT,
    ) -> None:
        """`table` is [X, y] less all other terms; its first `rows` are data, the rest penalties.

        `shared` holds what other penalties put on the same coefficients, as this one's strength.
        """
        self._shared = shared
        vectors, values, _ = np.linalg.svd(table[:, :-1], full_matrices=False)
        held = values > noise
        vectors, self._squares = vectors[:, held], values[held] ** 2
        self._targets = table[:, -1] @ vectors
        beyond = table[:, -1] - vectors @ self._targets
        self._vectors, self._beyond = vectors[:rows], beyond[:rows]
        self._floor, self._rest, self._other_df = beyond @ beyond + rest, rest, other_df
        extremes = self._squares[[-1, 0]] if held.any() else (1.0, 1.0)
        self.span = math.log(extremes[0]) - MARGIN, math.log(extremes[1]) + MARGIN
        self.nullity = nullity
        self.determined = self._squares.size == table.shape[1] - 1

    def likelihood(self, logs: Floats) -> tuple[Floats, Floats]:
        ratios = self._squares * np.exp(-logs)[:, None]
        determinants = np.log1p(ratios).sum(axis=1)
        if self._shared.size:
            determinants -= np.log1p(self._shared * np.exp(-logs)[:, None]).sum(axis=1)
        return determinants, self._floor + 1 / (1 + ratios) @ self._targets**2

    def fit(self, logs: Floats) -> tuple[Floats, Floats]:
        ratios = self._squares * np.exp(-logs)[:, None]
        residuals = self._beyond + self._targets / (1 + ratios) @ self._vectors.T
        df = self._other_df + ratios / (1 + ratios) @ np.square(self._vectors).sum(axis=0)
        return df, self._rest + np.square(residuals).sum(axis=1)

    def penalty(self, log: float) -> float:
        return float(self._squares @ (self._targets / (self._squares + math.exp(log))) ** 2)


def _ridge_coordinates(penalties: Sequence[PenaltyBlock], size: int) -> tuple[Floats, Floats]:
    """The columns of N and then of E, and each penalty's weight on each of the latter."""
    change, weights = np.eye(size), np.zeros((len(penalties), size))
    if not penalties:
        return change, weights[:, :0]
    for block, row in zip(penalties, weights, strict=True):
        square = change[block.place, block.place]
        if block.spectrum is not None:
            square[:], row[block.place] = block.spectrum
            continue
        held, pinned = block.penalised, np.ones(len(square), dtype=bool)
        pinned[held] = False
        square[:, pinned] = block.null
        square[held[:, None], held] = triangular_inverse(
            triangular_factor(block.rows.dense()[:, held])
        )
        row[block.place][held] = 1.0
    penalised = weights.any(axis=0)
    return change[:, penalised.argsort(kind="stable")], weights[:, penalised]


def _sum_of_squares(values: Floats) -> float:
    return float(np.square(values).sum())


def _steadied(columns: Floats, aliased: list[int]) -> list[int]:
    """A better choice of aliased columns, which are in units of their rounding, if one is needed.

    Keeping the first B-splines makes each undo the last, by a factor that grows along the curve.
    """
    values = scipy.linalg.svdvals(np.delete(columns, aliased, 1))
    if not values.size or values[0] < _UNSTEADY * values[-1]:
        return aliased
    triangle, order = scipy.linalg.qr(columns, mode="r", pivoting=True)
    return sorted(order[np.count_nonzero(np.abs(triangle.diagonal()) > 1) :].tolist())
