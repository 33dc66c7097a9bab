"""A design matrix Φ, held dense, banded or sparse, and the products that fits take of it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from fastnp._core.options import require_memory
from fastnp._core.parts import fill_in_parts, sum_in_parts
from fastnp._loops.linear_algebra import gram as compiled
from fastnp._types import Bools, Floats, Ints, Matrix

ABSENT = np.empty(0)  # stands for an optional array in a loop, which then needs one build only
_SMALL_PRODUCT = 4096  # multiplications, below which entering a loop costs more than they do


class NormalEquations(NamedTuple):
    """Φ'Φc, Φ'y, and the diagonal of Φ'Φ."""

    left: Floats
    right: Floats
    diagonal: Floats


class Design(ABC):
    """One row for each point and one column for each coefficient."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""

    def times(self, coef: Floats) -> Floats:
        """Φ @ coef, for `coef` of shape (p,) or (p, q)."""
        return self.sparse() @ coef

    def transposed_times(self, vector: Floats) -> Floats:
        """Φ' @ vector."""
        return vector @ self.sparse()

    def gram(self, weights: Floats | None = None) -> Floats:
        """Φ'WΦ, dense."""
        _require_square(self.shape[1])
        (rows, size), (starts, columns, entries) = self.shape, self._compressed()
        work = 5 + 0.5 * (entries.size / max(rows, 1)) ** 2
        given = starts, columns, entries, ABSENT if weights is None else weights
        half = sum_in_parts(compiled.sparse_gram, rows, work, (size, size), *given)
        return half + half.T

    def add_by_group(self, weights: Floats, groups: Ints, sums: Floats) -> None:
        """Add each row, times its weight, to the row of `sums` for its group."""
        compiled.add_by_group(*self._compressed(), weights, groups, sums)

    def add_grams_by_group(self, weights: Floats, groups: Ints, grams: Floats) -> None:
        """Add Φ'WΦ over the rows of each group to its square in `grams`."""
        compiled.add_grams_by_group(*self._compressed(), weights, groups, grams)

    def _compressed(self) -> tuple[Ints, Ints, Floats]:
        """Where each row starts, and the column and value of each entry."""
        matrix = self.sparse()
        return (
            np.asarray(matrix.indptr, np.int64),
            np.asarray(matrix.indices, np.int64),
            matrix.data,
        )

    def moments(self, y: Floats, weights: Floats | None = None) -> tuple[Floats, Floats]:
        """Φ'WΦ and Φ'Wy."""
        return self.gram(weights), self.transposed_times(y if weights is None else weights * y)

    def cluster_sums(self, scores: Floats, codes: Ints, clusters: int) -> Design:
        """One row for each cluster: the sum of score × row over its rows."""
        members = scipy.sparse.csc_array(
            (scores, codes, np.arange(len(codes) + 1)), shape=(clusters, len(codes))
        )
        if isinstance(self, DenseDesign):
            return DenseDesign(members @ self.dense())
        return SparseDesign(scipy.sparse.csr_array(members.tocsr() @ self.sparse()))

    def squared_deviations(self, means: Floats, weights: Floats) -> Floats:
        """Σ w (φ - mean)² for each column."""
        matrix, size = self.sparse(), self.shape[1]
        columns, stored = matrix.indices, weights.repeat(np.diff(matrix.indptr))
        squares = np.bincount(columns, stored * (matrix.data - means[columns]) ** 2, size)
        full = np.bincount(columns, minlength=size) == len(weights)
        zeros = np.where(full, 0.0, weights.sum() - np.bincount(columns, stored, size))
        return squares + np.maximum(zeros, 0) * means**2

    def normal_equations(self, coef: Floats, y: Floats) -> NormalEquations:
        """Their two sides at `coef`, without forming Φ'Φ."""
        matrix = self.sparse()
        return NormalEquations(matrix @ coef @ matrix, y @ matrix, self.squared_lengths())

    def squared_lengths(self) -> Floats:
        """The diagonal of Φ'Φ."""
        matrix = self.sparse()
        return np.asarray(np.bincount(matrix.indices, matrix.data**2, self.shape[1]), float)

    def stored(self) -> Matrix:
        """Φ as an array if it is dense, and by compressed rows if not."""
        return self.sparse()

    @abstractmethod
    def take(self, rows: Ints | Bools | slice) -> Design:
        """Some of the rows."""

    def scaled(self, factors: Floats) -> Design:
        """Each row times its factor."""
        return SparseDesign(scipy.sparse.csr_array(self.sparse() * factors[:, None]))

    def dense(self) -> Floats:
        """Φ as an array."""
        require_memory(self.shape[0] * self.shape[1], "the design", "use fewer points at a time")
        return self.sparse().toarray()

    @abstractmethod
    def sparse(self) -> scipy.sparse.csr_array:
        """Φ by compressed rows, with sorted indices."""


@dataclass(eq=False, repr=False)
class DenseDesign(Design):
    """Rows `(values - centre) * factor`, after a 1 if `intercept`; they are never stored."""

    values: Floats
    intercept: bool = False
    centre: Floats | None = None
    factor: Floats | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.values), self.values.shape[1] + self.intercept

    def times(self, coef: Floats) -> Floats:
        if len(self.values) * coef.size < _SMALL_PRODUCT or self._is_wide:
            return self.dense() @ coef
        curves = np.zeros((coef[0].size, self.values.shape[1] + 1))
        curves[:, 1 - self.intercept :] = coef.T
        out = np.empty((len(self.values), len(curves)))
        work = len(coef) + (1 + 0.15 * len(coef)) * len(curves)
        given = np.ascontiguousarray(self.values), *self.standard(), curves
        fill_in_parts(compiled.dense_times, len(out), work, *given, out)
        return out.reshape(len(out), *coef.shape[1:])

    def transposed_times(self, vector: Floats) -> Floats:
        if self.values.size < _SMALL_PRODUCT or self._is_wide:
            return vector @ self.dense()
        return self.moments(vector)[1]

    def gram(self, weights: Floats | None = None) -> Floats:
        return self.moments(ABSENT, weights)[0]

    def moments(self, y: Floats, weights: Floats | None = None) -> tuple[Floats, Floats]:
        rows, columns = self.values.shape
        _require_square(columns)
        side = (columns + 4) // 3 * 3
        weights = ABSENT if weights is None else weights
        given = np.ascontiguousarray(self.values), *self.standard(), y, weights
        total = sum_in_parts(compiled.dense_gram, rows, side + 0.08 * side**2, (side, side), *given)
        kept = slice(1 - self.intercept, columns + 1)
        return _mirrored(total[kept, kept]), total[columns + 1, kept]

    def _compressed(self) -> tuple[Ints, Ints, Floats]:
        rows, size = self.shape
        return np.arange(rows + 1) * size, np.tile(np.arange(size), rows), self.dense().ravel()

    def squared_deviations(self, means: Floats, weights: Floats) -> Floats:
        return np.einsum("i,ij->j", weights, np.square(self.dense() - means))

    def normal_equations(self, coef: Floats, y: Floats) -> NormalEquations:
        rows = self.dense()
        return NormalEquations(rows.dot(coef).dot(rows), y.dot(rows), _squared_lengths(rows))

    def squared_lengths(self) -> Floats:
        return _squared_lengths(self.dense())

    def stored(self) -> Floats:
        return self.dense()

    def take(self, rows: Ints | Bools | slice) -> DenseDesign:
        return DenseDesign(self.values[rows], self.intercept, self.centre, self.factor)

    def scaled(self, factors: Floats) -> DenseDesign:
        return DenseDesign(self.dense() * factors[:, None])

    def dense(self) -> Floats:
        if self.centre is None and self.factor is None and not self.intercept:
            return self.values
        centre, factor = self.standard()
        out = np.empty(self.shape)
        out[:, :1] = 1.0
        columns = out[:, int(self.intercept) :]
        np.subtract(self.values, centre, out=columns)
        columns *= factor
        return out

    def sparse(self) -> scipy.sparse.csr_array:
        return scipy.sparse.csr_array(self.dense())

    @property
    def _is_wide(self) -> bool:
        """Whether there are more columns than rows, which the loops' tiles do not suit."""
        return self.values.shape[1] > len(self.values)

    def standard(self) -> tuple[Floats, Floats]:
        """`centre` and `factor`, with those that change nothing in place of any not given."""
        columns = self.values.shape[1]
        return (
            np.zeros(columns) if self.centre is None else self.centre,
            np.ones(columns) if self.factor is None else self.factor,
        )


@dataclass(eq=False, repr=False)
class BandedDesign(Design):
    """Row i holds `values[i]` from column `first[i]` on, wrapping round after `size` columns."""

    values: Floats
    first: Ints
    size: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.values), self.size

    def times(self, coef: Floats) -> Floats:
        curves = np.ascontiguousarray(coef if coef.ndim == 2 else coef[:, None])
        out = np.empty((len(self.values), curves.shape[1]))
        given = self.values, self.first, (0,) * self.values.shape[1], curves
        fill_in_parts(compiled.banded_times, len(out), 4 * curves.shape[1], *given, out)
        return out.reshape(len(out), *coef.shape[1:])

    def transposed_times(self, vector: Floats) -> Floats:
        return self.normal_equations(np.zeros(self.size), vector).right

    def normal_equations(self, coef: Floats, y: Floats) -> NormalEquations:
        sums = np.zeros((3, self.size))
        compiled.banded_normal_equations(self.values, self.first, coef, y, sums)
        return NormalEquations(sums[0], sums[1], sums[2])

    def gram(self, weights: Floats | None = None) -> Floats:
        _require_square(self.size)
        rows, width = self.values.shape
        given = self.values, self.first, ABSENT if weights is None else weights
        sums = sum_in_parts(compiled.banded_gram, rows, width**2, (self.size, width, width), *given)
        columns = (np.arange(self.size)[:, None] + np.arange(width)) % self.size
        cells = columns[:, :, None] * self.size + columns[:, None, :]
        total = np.bincount(cells.ravel(), _mirrored(sums).ravel())
        return np.asarray(total, float).reshape(self.size, self.size)

    def take(self, rows: Ints | Bools | slice) -> BandedDesign:
        return BandedDesign(np.ascontiguousarray(self.values[rows]), self.first[rows], self.size)

    def scaled(self, factors: Floats) -> BandedDesign:
        return BandedDesign(self.values * factors[:, None], self.first, self.size)

    def dense(self) -> Floats:
        rows = len(self.values)
        require_memory(rows * self.size, "the design", "use fewer points at a time")
        cells = self.columns() + self.size * np.arange(rows)[:, None]
        total = np.bincount(cells.ravel(), self.values.ravel(), rows * self.size)
        return np.asarray(total, float).reshape(self.shape)

    def sparse(self) -> scipy.sparse.csr_array:
        rows, width = self.values.shape
        starts = np.arange(0, rows * width + 1, width)
        matrix = scipy.sparse.csr_array(
            (self.values.flatten(), self.columns().ravel(), starts), shape=self.shape
        )
        matrix.sum_duplicates()
        return matrix

    def columns(self) -> Ints:
        """The column of each of `values`."""
        if self.size < self.first.size:  # looking rows up is quicker than adding so few at a time
            table = np.arange(self.size)[:, None] + np.arange(self.values.shape[1])
            return (table % self.size).take(self.first, axis=0)
        columns = self.first[:, None] + np.arange(self.values.shape[1])
        wraps = self.first.max(initial=0) + self.values.shape[1] > self.size
        return columns % self.size if wraps else columns


@dataclass(eq=False, repr=False)
class SparseDesign(Design):
    """Rows that are mostly zero."""

    matrix: scipy.sparse.csr_array

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    def take(self, rows: Ints | Bools | slice) -> SparseDesign:
        return SparseDesign(self.matrix[rows])

    def sparse(self) -> scipy.sparse.csr_array:
        return self.matrix


class PaddedDesign(SparseDesign):
    """Row i holds `values[i]` at `columns[i]`. Products need not sort them, nor drop the zeros."""

    def __init__(self, values: Floats, columns: Ints, size: int) -> None:
        self._values, self._columns, self._size = values, columns, size

    @property
    def shape(self) -> tuple[int, int]:
        return len(self._values), self._size

    @cached_property
    def matrix(self) -> scipy.sparse.csr_array:
        matrix = self._untidy().copy()
        matrix.eliminate_zeros()
        matrix.sum_duplicates()
        return matrix

    def times(self, coef: Floats) -> Floats:
        return self._untidy() @ coef

    def transposed_times(self, vector: Floats) -> Floats:
        return vector @ self._untidy()

    def dense(self) -> Floats:
        require_memory(self.shape[0] * self._size, "the design", "use fewer points at a time")
        return self._untidy().toarray()

    def _untidy(self) -> scipy.sparse.csr_array:
        return scipy.sparse.csr_array(self._compressed()[::-1], self.shape)

    def _compressed(self) -> tuple[Ints, Ints, Floats]:
        starts = np.arange(0, self._values.size + 1, self._values.shape[1])
        return starts, self._columns.ravel(), self._values.ravel()


def _squared_lengths(rows: Floats) -> Floats:
    return np.einsum("ij,ij->j", rows, rows)


def _mirrored(lower: Floats) -> Floats:
    return np.where(np.tri(lower.shape[-1], dtype=bool), lower, lower.swapaxes(-1, -2))


def _require_square(size: int) -> None:
    # A few such matrices are alive at once.
    require_memory(4 * size**2, "basis", "use fewer columns or basis functions")
