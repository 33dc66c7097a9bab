"""Any quadratic penalties, by orthogonal factorisations.

Coefficients are written c = Na + Σ E_b u_b, where N spans what no penalty holds and penalty b is
|u_b|². So the problem is a ridge regression, whose null space is exact at any strength.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import scipy

from fastnp._core.options import require_memory
from fastnp._regression.bases.expansion import Expansion
from fastnp._regression.bases.linear import LinearExpansion
from fastnp._regression.bases.series import SeriesExpansion
from fastnp._regression.covariance import Covariance
from fastnp._regression.mean.problem import Reduced, Solution
from fastnp._regression.model import Block
from fastnp._types import Floats, Ints

# A column is aliased when earlier ones leave less than this share of it.
_ALIASED = 1e-11
_NOISE = 1e-14
# The columns left are chosen afresh if their condition number passes this.
_UNSTEADY = 1e3
# Log strengths this far past the extreme squared singular values change the fit by under 1e-6.
_MARGIN = 14.0


class DenseSystem:
    """A reduced problem with its penalties, ready for any positive strengths."""

    def __init__(self, reduced: Reduced, basis: Expansion, blocks: Sequence[Block]) -> None:
        require_memory(8 * basis.size**2, "basis", "use fewer functions, or a Roughness penalty")
        rows, self._rest = reduced.design.dense(), reduced.rest
        change, self._owners = _ridge_coordinates(blocks, basis.size)
        free = basis.size - self._owners.size
        tolerances = _rounding(rows, basis)
        if blocks:
            rows, tolerances = rows @ change, tolerances @ np.abs(change[:, :free])
        table = _triangle(np.concatenate([rows, reduced.y[:, None]], axis=1))
        self._aliased: list[Floats] = []
        if len(table) < free or np.count_nonzero(np.abs(table.diagonal()[:free]) <= tolerances):
            aliased = _aliased(table[:, :free], tolerances)
            if not isinstance(basis, LinearExpansion | SeriesExpansion):  # whose order has meaning
                aliased = _steadied(table[:, :free] / tolerances, aliased)
            self._aliased = list(change.T[aliased])
            change, table = np.delete(change, aliased, 1), _triangle(np.delete(table, aliased, 1))
        self._change, self._table, self._nullity = change, table, free - len(self._aliased)

    def solve(self, strengths: Sequence[float]) -> Solution:
        nullity, size = self._nullity, self._change.shape[1]
        if not strengths:
            root = self._change.dot(_inverse(self._table[:size, :-1]))
            y, covariance = self._table[:, -1], Covariance(1.0, root)
            squares = self._rest + (y.item(size) ** 2 if y.size > size else 0.0)
            return Solution(
                root.dot(y[:size]), covariance, float(size), squares, 0.0, size, self._aliased
            )
        shrinks = 1 / np.sqrt(strengths)[self._owners]
        stack = self._stack(self._table, shrinks)
        data, triangle = stack[: len(self._table)], _triangle(stack)[:size]
        inverse = _inverse(triangle[:, :-1])
        scaled = inverse @ triangle[:, -1]
        df = nullity + _sum_of_squares(data[:, :-1] @ inverse[:, nullity:])
        squares = self._rest + _sum_of_squares(data[:, :-1] @ scaled - data[:, -1])
        penalty, change = _sum_of_squares(scaled[nullity:]), self._change.copy()
        change[:, nullity:] *= shrinks
        covariance = Covariance(1.0, change @ inverse)
        return Solution(change @ scaled, covariance, df, squares, penalty, nullity, self._aliased)

    def path(self, index: int, strengths: Sequence[float]) -> SpectralPath:
        own, rows = self._owners == index, len(self._table)
        last = np.concatenate([np.zeros(self._nullity, dtype=bool), own, [True]])
        shrinks = 1 / np.sqrt(strengths)[self._owners[~own]]
        stack = self._stack(self._table[:, last.argsort(kind="stable")], shrinks)
        count = self._nullity + shrinks.size
        others = np.linalg.qr(stack[:, :count])[0]
        remainder = stack[:, count:] - others @ (others.T @ stack[:, count:])
        other_df = _sum_of_squares(others[:rows])
        noise = _NOISE * float(np.linalg.norm(stack[:, count:-1]))
        return SpectralPath(remainder, rows, other_df, self._rest, noise, self._nullity)

    def _stack(self, table: Floats, shrinks: Floats) -> Floats:
        """The table above penalty rows for the columns after the free ones, scaled to suit."""
        stack = np.concatenate([table, np.eye(shrinks.size, table.shape[1], self._nullity)])
        stack[: len(table), self._nullity : self._nullity + shrinks.size] *= shrinks
        return stack


class SpectralPath:
    """See `Path`. One singular value decomposition gives every strength in closed form."""

    step = 0.5

    def __init__(
        self, table: Floats, rows: int, other_df: float, rest: float, noise: float, nullity: int
    ) -> None:
        """`table` is [X, y] less all other terms; its first `rows` are data, the rest penalties."""
        vectors, values, _ = np.linalg.svd(table[:, :-1], full_matrices=False)
        held = values > noise
        vectors, self._squares = vectors[:, held], values[held] ** 2
        self._targets = table[:, -1] @ vectors
        beyond = table[:, -1] - vectors @ self._targets
        self._vectors, self._beyond = vectors[:rows], beyond[:rows]
        self._floor, self._rest, self._other_df = beyond @ beyond + rest, rest, other_df
        extremes = self._squares[[-1, 0]] if held.any() else (1.0, 1.0)
        self.span = math.log(extremes[0]) - _MARGIN, math.log(extremes[1]) + _MARGIN
        self.nullity = nullity
        self.determined = self._squares.size == table.shape[1] - 1

    def likelihood(self, logs: Floats) -> tuple[Floats, Floats]:
        ratios = self._squares * np.exp(-logs)[:, None]
        return np.log1p(ratios).sum(axis=1), self._floor + 1 / (1 + ratios) @ self._targets**2

    def fit(self, logs: Floats) -> tuple[Floats, Floats]:
        ratios = self._squares * np.exp(-logs)[:, None]
        residuals = self._beyond + self._targets / (1 + ratios) @ self._vectors.T
        df = self._other_df + ratios / (1 + ratios) @ np.square(self._vectors).sum(axis=0)
        return df, self._rest + np.square(residuals).sum(axis=1)

    def penalty(self, log: float) -> float:
        return float(self._squares @ (self._targets / (self._squares + math.exp(log))) ** 2)


def _ridge_coordinates(blocks: Sequence[Block], size: int) -> tuple[Floats, Ints]:
    """The columns of N and then of each E_b, and the block that each of the latter belongs to."""
    change = np.eye(size)
    if not blocks:
        return change, np.empty(0, dtype=np.int64)
    owners = np.full(size, -1)
    for index, block in enumerate(blocks):
        own, held = change[block.columns, block.columns], block.held
        rows = block.rows.dense()[:, held]
        pinned = np.ones(len(own), dtype=bool)
        pinned[held] = False
        own[:, pinned] = block.null
        own[held[:, None], held] = _inverse(_triangle(rows))
        owners[block.columns][held] = index
    return change[:, owners.argsort(kind="stable")], owners[owners >= 0]


def _rounding(rows: Floats, basis: Expansion) -> Floats:
    """What rounding leaves of each column, in a combination that is truly zero."""
    lengths = np.sqrt(np.vecdot(rows.T, rows.T))
    errors = lengths * _ALIASED
    if not isinstance(basis, LinearExpansion):
        errors[:] = errors.max()  # the functions are of one size, wherever the data lies
    elif basis.intercept:  # x was rounded before it was centred
        errors[1:] += np.spacing(np.abs(basis.centre)) * basis.factor * lengths[0]
    return errors


def _sum_of_squares(values: Floats) -> float:
    return float(np.square(values).sum())


def _triangle(matrix: Floats) -> Floats:
    """R of the QR factorisation, at a fraction of the overhead of `np.linalg.qr`."""
    if matrix.size == 0:
        return matrix[:0]
    packed = scipy.linalg.lapack.dgeqrf(matrix, lwork=64 * matrix.shape[1])[0][: matrix.shape[1]]
    return packed * (np.arange(len(packed))[:, None] <= np.arange(matrix.shape[1]))


def _inverse(triangle: Floats) -> Floats:
    return scipy.linalg.lapack.dtrtri(triangle)[0] if triangle.size else triangle


def _aliased(columns: Floats, tolerances: Floats) -> list[int]:
    """Which columns lie in the span of those before them."""
    directions, aliased = np.empty(columns.T.shape), list[int]()
    for index, column in enumerate(columns.T):
        found = directions[: index - len(aliased)]
        for _ in range(2):  # once more, for what rounding left
            column = column - found @ column @ found
        length = np.linalg.norm(column)
        if length <= tolerances[index]:
            aliased.append(index)
        else:
            directions[len(found)] = column / length
    return aliased


def _steadied(columns: Floats, aliased: list[int]) -> list[int]:
    """A better choice of aliased columns, which are in units of their rounding, if one is needed.

    Keeping the first B-splines makes each undo the last, by a factor that grows along the curve.
    """
    values = scipy.linalg.svdvals(np.delete(columns, aliased, 1))
    if not values.size or values[0] < _UNSTEADY * values[-1]:
        return aliased
    triangle, order = scipy.linalg.qr(columns, mode="r", pivoting=True)
    return sorted(order[np.count_nonzero(np.abs(triangle.diagonal()) > 1) :].tolist())
