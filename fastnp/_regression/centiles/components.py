"""A model's functions as groups of random effects, whose variances the data choose.

This is the mixed-model form of penalised splines (Ruppert, Wand and Carroll, 2003).
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastnp._core.cholesky import triangular_factor, triangular_inverse
from fastnp._loops.linear_algebra.variance_components import fellner_schall
from fastnp._regression.terms.model import Model
from fastnp._regression.terms.term import Term
from fastnp._types import Floats

_NEGLIGIBLE = 1e-12  # of a function's mean square, once it is centred


class Group(NamedTuple):
    """Functions, as columns of coefficients, and a line of weights on them for each strength."""

    columns: Floats
    weights: Floats


def free(columns: Floats) -> Group:
    """Functions under no penalty."""
    return Group(columns, np.empty((0, columns.shape[1])))


def alike(columns: Floats) -> Group:
    """Functions whose coefficients have one variance."""
    return Group(columns, np.ones((min(columns.shape[1], 1), columns.shape[1])))


class Directions:
    """The constant, the terms with no penalty, and each other term's lines and bends."""

    def __init__(self, model: Model, gram: Floats) -> None:
        self.constant = np.asarray(model.basis.constant)[:, None]
        self._gram = gram / (self.constant.T @ gram @ self.constant)
        self.means = (self._gram @ self.constant)[:, 0]
        self.is_plain = np.zeros(len(gram), dtype=bool)
        self.plain: list[Floats] = []
        self.lines: list[Floats] = []
        self.bends: list[Group] = []
        for term in model.terms:
            place = np.eye(len(gram))[:, term.place]
            if not term.penalties:
                self.plain.append(self.orthonormal(place))
                self.is_plain[term.place] = True
                continue
            null, bends, weights = _diagonalised(term)
            self.lines.append(self.orthonormal(place @ null))
            known, bends = np.hstack([self.constant, self.lines[-1]]), place @ bends
            size = np.vdot(bends, self._gram @ bends)
            bends -= known @ (known.T @ self._gram @ bends)
            if np.vdot(bends, self._gram @ bends) <= _NEGLIGIBLE * size:  # as when x has two values
                bends[:] = 0.0
            self.bends.append(Group(bends, weights))
        null = self.orthonormal(np.hstack([*self.plain, *self.lines]))
        self.whole = [free(np.hstack([self.constant, null])), *self.bends]

    def orthonormal(self, columns: Floats) -> Floats:
        """Functions of mean 0 and variance 1 over the data, which with 1 span `columns`."""
        size = (columns * (self._gram @ columns)).sum(axis=0).max(initial=0)
        columns = columns - self.constant * (self.means @ columns)
        gram = columns.T @ self._gram @ columns
        values, vectors = (gram[0], np.ones((1, 1))) if len(gram) == 1 else np.linalg.eigh(gram)
        kept = values > _NEGLIGIBLE * size
        return columns @ (vectors[:, kept] / np.sqrt(values[kept]))


def _diagonalised(term: Term) -> tuple[Floats, Floats, Floats]:
    """A term's null space, and functions on which its penalties are weighted sums of squares."""
    first = term.penalties[0]
    if first.spectrum is not None:
        change = first.spectrum.change
        weights = np.array([block.spectrum.weights for block in term.penalties if block.spectrum])
        bent = weights.any(axis=0)
        return change[:, ~bent], change[:, bent], weights[:, bent]
    size, nullity = first.null.shape
    # The factor of a spline's penalty is a band, if its last coefficients go to the null space.
    held = np.arange(size - nullity) if term.expansion.local else first.penalised
    bends = np.zeros((size, held.size))
    bends[held] = triangular_inverse(triangular_factor(first.rows.dense()[:, held]))
    return first.null, bends, np.ones((1, held.size))


class Posterior(NamedTuple):
    """Of the model's coefficients, which are `columns` times effects of these prior precisions."""

    coef: Floats
    columns: Floats
    precisions: Floats
    effects_root: Floats
    curvature: Floats  # of the log-likelihood
    strengths: Floats
    df: float

    @property
    def root(self) -> Floats:
        """That of the covariance."""
        return self.columns @ self.effects_root

    @property
    def bias_root(self) -> Floats:
        """That of the part of the covariance which is the prior's, and not the data's."""
        return self.root @ self.effects_root.T * np.sqrt(self.precisions)


class RandomEffects:
    """Groups side by side."""

    def __init__(self, groups: Sequence[Group], sparsity: float = 0.0) -> None:
        self._columns, self._sparsity = np.hstack([group.columns for group in groups]), sparsity
        self._weights = _block_diagonal([group.weights for group in groups])

    def fit(
        self, curvature: Floats, pull: Floats, start: Posterior | None = None, first: float = np.inf
    ) -> Posterior:
        """For the log-likelihood pull'c - c'Hc/2. The first strength is at most `first`."""
        columns, count = self._columns, len(self._weights)
        strengths = np.zeros(count) if start is None else start.strengths.copy()
        matrix, most = columns.T @ curvature @ columns, np.full(count, np.inf)
        most[:1] = first
        (effects, precisions), root = np.empty((2, len(matrix))), np.empty_like(matrix)
        problem = matrix, pull @ columns, self._weights, most
        df = fellner_schall(problem, self._sparsity, strengths, effects, precisions, root)
        return Posterior(columns @ effects, columns, precisions, root, curvature, strengths, df)


def _block_diagonal(blocks: Sequence[Floats]) -> Floats:
    """SciPy's takes ten times as long."""
    rows, columns = map(sum, zip(*(block.shape for block in blocks), strict=True))
    out, row, column = np.zeros((rows, columns)), 0, 0
    for block in blocks:
        out[row : (row := row + len(block)), column : (column := column + block.shape[1])] = block
    return out
