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
from fastnp._regression.covariance import RootCovariance
from fastnp._regression.mean.reduction import Reduced
from fastnp._regression.mean.system import Solution
from fastnp._regression.model import Block
from fastnp._types import Bools, Floats, Ints

# A column is aliased when earlier ones leave less than this share of it.
_ALIASED = 1e-11
_NOISE = 1e-14
# Log strengths this far past the extreme squared singular values change the fit by under 1e-6.
_MARGIN = 14.0


class DenseSystem:
    """See `System`."""

    def __init__(self, reduced: Reduced, basis: Expansion, blocks: Sequence[Block]) -> None:
        require_memory(8 * basis.size**2, "basis", "use fewer functions, or a Roughness penalty")
        table = np.column_stack([reduced.design.dense(), reduced.y])
        if len(table) > table.shape[1]:
            table = _triangle(table)
        rows, self._y, self._rest = table[:, :-1], table[:, -1], reduced.rest

        change, owners = np.eye(basis.size), np.full(basis.size, -1)
        for index, block in enumerate(blocks):
            change[block.columns, block.columns], held = _ridge_form(block)
            owners[block.columns.start + held] = index
        free = np.flatnonzero(owners < 0)
        # What rounding leaves of a combination of columns that is truly zero.
        errors = np.linalg.norm(rows, axis=0) * _ALIASED
        if not isinstance(basis, LinearExpansion):
            errors[:] = errors.max()  # the functions are of one size, wherever the data lies
        tolerances = errors @ np.abs(change[:, free])
        if isinstance(basis, LinearExpansion) and basis.intercept:
            stored = np.append(0.0, np.spacing(np.abs(basis.centre)) * basis.factor)
            tolerances += stored @ np.abs(change[:, free]) * np.linalg.norm(rows[:, 0])
        aliased = _aliased(rows @ change[:, free], tolerances)
        self._aliased = list(change.T[free[aliased]])
        order = np.concatenate([free[~aliased], np.flatnonzero(owners >= 0)])
        self._change, self._owners = change[:, order], owners[order]
        self._columns = rows @ self._change
        self._nullity = int(free.size - aliased.sum())

    def solve(self, strengths: Sequence[float]) -> Solution:
        chosen = np.ones(self._owners.size, dtype=bool)
        stack, shrinks = self._stack(chosen, strengths, self._y[:, None])
        triangle = _triangle(stack)[: shrinks.size]
        inverse = _inverse(triangle[:, :-1])
        scaled = inverse @ triangle[:, -1]
        root = self._change * shrinks @ inverse
        df = (
            self._nullity
            + np.square(stack[: self._y.size, :-1] @ inverse[:, self._nullity :]).sum()
        )
        penalty = float(np.square(scaled[self._nullity :]).sum())
        coef = self._change @ (shrinks * scaled)
        return Solution(
            coef, RootCovariance(1.0, root), float(df), penalty, self._nullity, self._aliased
        )

    def path(self, index: int, strengths: Sequence[float]) -> SpectralPath:
        own = self._owners == index
        beside = np.column_stack([self._columns[:, own], self._y])
        stack, shrinks = self._stack(~own, strengths, beside)
        others = np.linalg.qr(stack[:, : shrinks.size])[0]
        remainder = stack[:, shrinks.size :] - others @ (others.T @ stack[:, shrinks.size :])
        other_df = float(np.square(others[: self._y.size]).sum())
        noise = _NOISE * float(np.linalg.norm(beside[:, :-1]))
        return SpectralPath(remainder, self._y.size, other_df, self._rest, noise, self._nullity)

    def _stack(
        self, chosen: Bools, strengths: Sequence[float], beside: Floats
    ) -> tuple[Floats, Floats]:
        """The chosen columns, scaled to unit penalty, above their penalty rows; and the scales."""
        owners, rows = self._owners[chosen], self._y.size
        shrinks = 1 / np.sqrt(np.append(strengths, 1.0))[owners]
        held = np.arange(self._nullity, owners.size)
        stack = np.zeros((rows + held.size, owners.size + beside.shape[1]))
        stack[:rows, : owners.size] = self._columns[:, chosen] * shrinks
        stack[:rows, owners.size :] = beside
        stack[rows + np.arange(held.size), held] = 1.0
        return stack, shrinks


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


def _ridge_form(block: Block) -> tuple[Floats, Ints]:
    """A change of coordinates after which the penalty is the sum of squares of those returned."""
    size, held = len(block.null), block.held
    pinned = np.delete(np.arange(size), held)
    rows = block.rows.dense()[:, held]
    if len(rows) != held.size or np.tril(rows, -1).any():
        rows = _triangle(rows)
    change = np.zeros((size, size))
    change[:, pinned] = block.null
    change[np.ix_(held, held)] = _inverse(rows)
    return change, held


def _triangle(matrix: Floats) -> Floats:
    """R of the QR factorisation, at a fraction of the overhead of `np.linalg.qr`."""
    if matrix.size == 0:
        return matrix[:0]
    packed = scipy.linalg.lapack.dgeqrf(matrix, lwork=64 * matrix.shape[1])[0][: matrix.shape[1]]
    return packed * (np.arange(len(packed))[:, None] <= np.arange(matrix.shape[1]))


def _inverse(triangle: Floats) -> Floats:
    return scipy.linalg.lapack.dtrtri(triangle)[0] if triangle.size else triangle


def _aliased(columns: Floats, tolerances: Floats) -> Bools:
    """Which columns lie in the span of those before them."""
    rows, count = columns.shape
    aliased = np.zeros(count, dtype=bool)
    if rows >= count and (np.abs(_triangle(columns).diagonal()) > tolerances).all():
        return aliased
    directions, rank = np.empty((count, rows)), 0
    for index, column in enumerate(columns.T):
        for _ in range(2):  # once more, for what rounding left
            column = column - directions[:rank] @ column @ directions[:rank]
        length = np.linalg.norm(column)
        aliased[index] = length <= tolerances[index]
        if not aliased[index]:
            directions[rank] = column / length
            rank += 1
    return aliased
