"""Least squares with absolute-value penalties or shapes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import scipy

from fastnp._core.cholesky import PIVOT_ROUNDING, Cholesky
from fastnp._core.design import BandedDesign
from fastnp._core.options import require_memory
from fastnp._programs.least_squares import solve_least_squares
from fastnp._programs.program import Term
from fastnp._regression.solvers.lasso import ActiveSet
from fastnp._regression.sufficient import Reduced
from fastnp._regression.terms.term import PenaltyBlock
from fastnp._types import Bools, Floats, Matrix

# A row's value counts as zero below this share of the sizes of its terms.
_ZERO = 1e-9
_ZERO_GRADIENT = 1e-12  # the same for a gradient
MOST_DENSE = 1000  # coefficients, past which no square matrix is factored for their freedom
SMALL = 100  # coefficients, up to which sparse and banded matrices save nothing


def _rows(block: PenaltyBlock, size: int) -> Matrix:
    if size > SMALL:
        return block.embedded(size)
    rows = np.zeros((block.rows.shape[0], size))
    rows[:, block.place] = block.rows.dense()
    return rows


class ConstrainedSystem:
    """One reduced problem and one shape, under its penalties at any strengths.

    An infinite strength holds a penalty at zero.
    """

    def __init__(
        self, reduced: Reduced, penalties: Sequence[PenaltyBlock], shape: Matrix | None
    ) -> None:
        self.reduced, self.shape, self._penalties = reduced, shape, penalties
        self._size = reduced.design.shape[1]
        plain = all(not b.squared and not b.bound and b.is_diagonal for b in penalties)
        # A band's active columns could be too many to factor densely.
        plain &= shape is None and not isinstance(reduced.design, BandedDesign)
        self._lasso = ActiveSet(reduced) if plain else None
        self._diagonals = [block.diagonal(self._size) for block in penalties if plain]

    @cached_property
    def _gram(self) -> Matrix:
        rows = self.reduced.design.stored()
        if not isinstance(self.reduced.design, BandedDesign):
            require_memory(4 * self._size**2, "x", "use Lasso or Ridge by strength, with no shape")
        return rows.T @ rows

    @cached_property
    def _rows(self) -> list[Matrix]:
        return [_rows(block, self._size) for block in self._penalties]

    def solve(self, strengths: Sequence[float]) -> tuple[Floats, Floats]:
        """The coefficients, and each strength: as given, or the one that meets a bound."""
        pairs = zip(strengths, self._penalties, strict=True)
        bounds = [0.0 if each == math.inf else block.bound for each, block in pairs]
        if self._lasso is not None:
            found = np.where([bound == 0 for bound in bounds], math.inf, strengths)
            thresholds = np.zeros(self._size)
            for strength, diagonal in zip(found, self._diagonals, strict=True):
                np.multiply(diagonal, strength / 2, out=thresholds, where=diagonal > 0)
            if (coef := self._lasso.solve(thresholds)) is not None:
                return coef, found
        terms = [
            Term(rows, block.squared, each if bound is None else 0.0, bound)
            for rows, block, each, bound in zip(
                self._rows, self._penalties, strengths, bounds, strict=True
            )
        ]
        moment = self.reduced.y @ self.reduced.design.stored()
        return solve_least_squares(self._gram, moment, terms, self.shape)

    def least_to_flatten(self, block: PenaltyBlock, coef: Floats) -> float:
        """The strength at which the rows' multipliers can just balance the gradient at `coef`."""
        held, data = block.penalised, self.reduced.design.normal_equations(coef, self.reduced.y)
        gradient = 2 * (data.right - data.left)[block.place][held]
        greatest = math.sqrt(data.diagonal.max() * self.reduced.total)
        if np.abs(gradient).max() < _ZERO_GRADIENT * greatest:
            gradient[:] = greatest  # all strengths fit alike, and a tiny one would be rounding
        if block.is_diagonal:
            return float(np.abs(gradient / block.diagonal(self._size)[block.place][held]).max())
        rows = block.rows.sparse()[:, held]
        count = rows.shape[0]
        system = scipy.sparse.block_array([[scipy.sparse.eye_array(count), rows], [rows.T, None]])
        solved = scipy.sparse.linalg.spsolve(system.tocsc(), np.append(np.zeros(count), gradient))
        return float(np.abs(solved[:count]).max())

    def has_zero(self, index: int, coef: Floats) -> bool:
        """Whether any row of one penalty is at zero."""
        return bool(at_zero(self._rows[index], coef).any())

    def _rank(self, columns: Bools) -> int:
        gram = self._gram[columns][:, columns]
        gram = gram if isinstance(gram, np.ndarray) else gram.toarray()
        return Cholesky.of(gram, PIVOT_ROUNDING * len(gram)).rank if gram.size else 0

    def degrees_of_freedom(self, strengths: Sequence[float], coef: Floats) -> float:
        """The trace of the hat matrix on the face where the rows now at zero stay there."""
        given = zip(self._rows, self._penalties, strengths, strict=True)
        terms = [Term(rows, block.squared, each) for rows, block, each in given if each > 0]
        edges = [term.rows for term in terms if not term.squared]
        edges += [] if self.shape is None else [self.shape]
        tight = [at_zero(rows, coef) for rows in edges]
        squared = [term for term in terms if term.squared]
        if coef.size > MOST_DENSE or (self.shape is None and not squared):
            free = coef.size - sum(map(np.count_nonzero, tight))
            if coef.size <= MOST_DENSE and free == np.count_nonzero(live := np.abs(coef) > _ZERO):
                free = self._rank(live)  # a lasso may share one effect among repeated columns
            return float(min(max(free, 1), self.reduced.y.size))
        chosen = (scipy.sparse.csr_array(e)[t].toarray() for e, t in zip(edges, tight, strict=True))
        rows = np.vstack([np.zeros((0, coef.size)), *chosen])
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
        face = np.eye(coef.size)
        if rows.size:
            face = scipy.linalg.null_space(np.linalg.qr(rows, mode="r"), rcond=_ZERO)
        data = self.reduced.design.times(face)
        largest = 1e16 * np.square(data).sum()  # a strength past this only swamps the data
        penalties = [
            math.sqrt(min(term.strength, largest)) * (term.rows @ face) for term in squared
        ]
        vectors = scipy.linalg.orth(np.vstack([data, *penalties])) if face.size else data
        return float(np.square(vectors[: len(data)]).sum())


def at_zero(rows: Matrix, coef: Floats) -> Bools:
    """Which of `rows @ coef` are zero but for rounding."""
    return np.abs(rows @ coef) <= _ZERO * (abs(rows) @ np.ones(coef.size)) * max(
        np.abs(coef).max(), 1e-3
    )
