"""Covariances beside a factor of many levels, in time and memory linear in the levels."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from fastnp._core.design import Design, SparseDesign
from fastnp._core.options import require_memory
from fastnp._regression.covariance import Covariance
from fastnp._types import Floats, Matrix

_ROUNDING = 1e-13  # of a difference of squared lengths


@dataclass(eq=False)
class LevelCovariance(Covariance):
    """F has a few dense columns, and then one for each level with a single entry."""

    unit: float
    shared: Floats
    place: slice  # of the levels among the coefficients
    own: Floats  # those single entries
    penalties: Floats  # on each level's square
    other_prior: Floats  # rows whose cross-products are shared'(the other penalties)shared

    @cached_property
    def root(self) -> Floats:  # type: ignore[override]
        return self.root_of(slice(0, len(self.shared)))

    @cached_property
    def sparse_part(self) -> scipy.sparse.csr_array:
        """The levels' columns of F."""
        shape = len(self.shared), self.own.size
        return scipy.sparse.diags_array(
            self.own, offsets=-self.place.start, shape=shape, format="csr"
        )

    @property
    def width(self) -> int:
        return self.shared.shape[1] + 1

    def root_of(self, place: slice) -> Floats:
        own = self.sparse_part[place]
        if own.nnz == 0:
            return self.shared[place]
        require_memory(3 * own.shape[0] * own.shape[1], "the covariance", "use standard_error(t)")
        return np.concatenate([self.shared[place], own.toarray()], axis=1)

    def times(self, columns: Floats) -> Floats:
        own = self.sparse_part
        return self.shared @ (self.shared.T @ columns) + own @ (own.T @ columns)

    def influence(self, curvature: Design) -> Floats:
        rows = curvature.stored()
        diagonal = np.vecdot(self.shared, rows.T @ (rows @ self.shared))
        diagonal[self.place] += self.own**2 * curvature.squared_lengths()[self.place]
        return diagonal

    def loadings(self, design: Design) -> Floats:
        """Only their lengths mean anything, which is all that a sum of terms asks."""
        own = (design.sparse() @ self.sparse_part).power(2).sum(axis=1)
        return np.column_stack([design.times(self.shared), np.sqrt(own)])

    def centred_loadings(self, place: slice, design: Design, means: Floats) -> Floats:
        own, shared = self.sparse_part[place], self.shared[place]
        squares = _squared_distances(design.sparse() @ own, means @ own)
        return np.column_stack([design.times(shared) - means @ shared, np.sqrt(squares.clip(0))])

    def draw(self, size: int, rng: np.random.Generator) -> Floats:
        noise = rng.standard_normal((size, self.shared.shape[1] + self.own.size)).T
        return self.shared @ noise[: -self.own.size] + self.sparse_part @ noise[-self.own.size :]

    def prior_parts(self) -> tuple[Floats, scipy.sparse.csr_array]:
        """Rows whose cross-products are F'(Σ λP)F: their dense columns, and their sparse ones."""
        held = np.flatnonzero(self.penalties)
        roots = np.sqrt(self.penalties[held])
        dense = np.concatenate([self.other_prior, roots[:, None] * self.shared[self.place][held]])
        entries = roots * self.own[held], (np.arange(len(self.other_prior), len(dense)), held)
        return dense, scipy.sparse.csr_array(entries, shape=(len(dense), self.own.size))

    def prior(self) -> Floats:
        dense, sparse = self.prior_parts()
        return np.concatenate([dense, SparseDesign(sparse).dense()], axis=1)

    def wald(self, coef: Floats) -> tuple[float, float, float]:
        """c'V⁻¹c for the levels' c and V, and the traces of M and M², by Woodbury's identity.

        M is V⁻¹ times their covariance between samples: a diagonal less a matrix of low rank.
        """
        shared, scales = self.shared[self.place], 1 / self.own
        vectors, values, turns = np.linalg.svd(shared * scales[:, None], full_matrices=False)
        along = (coef * scales) @ vectors
        across = coef * scales - vectors @ along
        statistic = across @ across + along**2 @ (1 / (1 + values**2))
        solved = scales[:, None] * (vectors * (values / (1 + values**2))) @ turns
        pulled = self.penalties[:, None] * shared + solved @ self.other_prior.T @ self.other_prior
        shares, low = 1 - self.penalties * self.own**2, shared.T @ pulled
        squared = shares @ (shares - 2 * np.vecdot(shared, pulled)) + np.sum(low * low.T)
        return float(statistic), float(shares.sum() - low.trace()), float(squared)


class LevelSandwich(Covariance):
    """The root is FK', for the bread's F. K too has a few dense columns and many sparse ones."""

    def __init__(
        self, unit: float, bread: LevelCovariance, shared: Floats, own: Matrix, sigma: float
    ) -> None:
        """`shared` and `own` are the two parts of a root of F'MF, and `sigma` is in `unit`."""
        self.unit, self._bread, self.sampling = unit, bread, len(shared)
        dense, sparse = bread.prior_parts()
        self._dense = np.concatenate([shared, sigma * dense])
        parts = [own, sigma * sparse]
        self._sparse = scipy.sparse.vstack(parts, format="csr").T.tocsr()

    @cached_property
    def root(self) -> Floats:  # type: ignore[override]
        return self.root_of(slice(0, len(self._bread.shared)))

    @property
    def width(self) -> int:
        return self._bread.width + self._sparse.nnz // self._sparse.shape[0]

    def root_of(self, place: slice) -> Floats:
        shared, own = self._bread.shared[place], self._bread.sparse_part[place]
        require_memory(
            3 * len(shared) * len(self._dense), "the covariance", "use standard_error(t)"
        )
        return shared @ self._dense.T + own @ self._sparse

    @cached_property
    def _turned(self) -> tuple[Floats, Floats]:
        """The root in a basis of K's dense columns, and its part that the sparse ones bring."""
        vectors, triangle = np.linalg.qr(self._dense)
        brought = self._bread.sparse_part @ (self._sparse @ vectors)
        return self._bread.shared @ triangle.T + brought, brought

    def loadings(self, design: Design) -> Floats:
        return self.centred_loadings(slice(None), design, np.zeros(design.shape[1]))

    def centred_loadings(self, place: slice, design: Design, means: Floats) -> Floats:
        own, (root, brought) = self._bread.sparse_part[place], (a[place] for a in self._turned)
        whole = _squared_distances(design.sparse() @ own @ self._sparse, means @ own @ self._sparse)
        inside = design.times(brought) - means @ brought
        left = whole - np.vecdot(inside, inside)
        beyond = np.sqrt(np.where(left <= _ROUNDING * whole, 0.0, left).clip(0))
        return np.column_stack([design.times(root) - means @ root, beyond])

    def draw(self, size: int, rng: np.random.Generator) -> Floats:
        noise, bread = rng.standard_normal((size, len(self._dense))).T, self._bread
        return bread.shared @ (self._dense.T @ noise) + bread.sparse_part @ (self._sparse @ noise)


def _squared_distances(rows: scipy.sparse.csr_array, centre: Floats) -> Floats:
    return rows.power(2).sum(axis=1) - 2 * (rows @ centre) + centre @ centre
