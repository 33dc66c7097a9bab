"""Least squares with absolute-value penalties or shapes."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import scipy

from fastnp._core.cholesky import PIVOT_ROUNDING, Cholesky
from fastnp._core.design import BandedDesign
from fastnp._programs.least_squares import solve_least_squares
from fastnp._programs.program import Term
from fastnp._regression.solvers.lasso import solve_lasso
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
    """One set of normal equations and one shape, under its penalties at any strengths."""

    def __init__(
        self, reduced: Reduced, penalties: Sequence[PenaltyBlock], shape: Matrix | None
    ) -> None:
        self.reduced, self.shape = reduced, shape
        design = reduced.design
        rows = design.sparse() if isinstance(design, BandedDesign) else design.dense()
        self._gram, self._moment = rows.T @ rows, reduced.y @ rows
        self._last = np.zeros(self._moment.size)
        self._terms = [
            Term(_rows(block, self._last.size), block.squared, bound=block.bound)
            for block in penalties
        ]

    def priced(self, strengths: Sequence[float]) -> list[Term]:
        """The penalties at these strengths."""
        return [t._replace(strength=each) for t, each in zip(self._terms, strengths, strict=True)]

    def solve(self, terms: Sequence[Term]) -> tuple[Floats, Floats]:
        """The coefficients, and each strength: as given, or the one that meets a bound."""
        if self.shape is None and isinstance(self._gram, np.ndarray):
            coef = solve_lasso(self._gram, self._moment, self.reduced.total, terms, self._last)
            if coef is not None:
                self._last = coef
                return coef, np.array([t.strength if t.bound is None else math.inf for t in terms])
        return solve_least_squares(self._gram, self._moment, terms, self.shape)

    def least_to_flatten(self, block: PenaltyBlock, coef: Floats) -> float:
        """The strength at which the rows' multipliers can just balance the gradient at `coef`."""
        held = block.penalised
        gradient = 2 * (self._moment - self._gram @ coef)[block.place][held]
        greatest = math.sqrt(self._gram.diagonal().max() * self.reduced.total)
        if np.abs(gradient).max() < _ZERO_GRADIENT * greatest:
            gradient[:] = greatest  # all strengths fit alike, and a tiny one would be rounding
        rows = block.rows.sparse()[:, held]
        count = rows.shape[0]
        system = scipy.sparse.block_array([[scipy.sparse.eye_array(count), rows], [rows.T, None]])
        solved = scipy.sparse.linalg.spsolve(system.tocsc(), np.append(np.zeros(count), gradient))
        return float(np.abs(solved[:count]).max())

    def _rank(self, columns: Bools) -> int:
        gram = self._gram[columns][:, columns]
        gram = gram if isinstance(gram, np.ndarray) else gram.toarray()
        return Cholesky.of(gram, PIVOT_ROUNDING * len(gram)).rank if gram.size else 0

    def degrees_of_freedom(self, terms: Sequence[Term], coef: Floats) -> float:
        """The trace of the hat matrix on the face where the rows now at zero stay there."""
        edges = [term.rows for term in terms if not term.squared and term.strength > 0]
        edges += [] if self.shape is None else [self.shape]
        tight = [at_zero(rows, coef) for rows in edges]
        squared = [term for term in terms if term.squared and term.strength > 0]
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
