"""Square roots of Gram matrices that may be singular, or stiff with a huge penalty.

The factorisation is Cholesky's with complete pivoting (Higham, 1990), by LAPACK.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy

from fastnp._types import Floats, Ints

# The rounding in a squared pivot of correlations summed over many rows, for each column.
PIVOT_ROUNDING = 16 * 2.0**-52
# The root of the rounding in a Gram matrix: no smaller share of a column's length can be seen.
_LEAST_PIVOT = 3e-8
# Correlations with a smaller eigenvalue would leave the normal equations under ten digits.
_LEAST_EIGENVALUE = 1e-5


class Cholesky(NamedTuple):
    """The factor of a Gram matrix, with its columns of unit length and in pivot order."""

    upper: Floats  # `rank` rows, and then zeros
    order: Ints
    lengths: Floats
    rank: int

    @classmethod
    def of(cls, gram: Floats, zero: float = -1.0) -> Cholesky:
        """Factor a positive semidefinite matrix. Squared pivots under `zero` end its rank."""
        lengths = np.sqrt(gram.diagonal())
        if not lengths.all():
            lengths[lengths == 0] = lengths.max() or 1.0
        scaled = gram / lengths / lengths[:, None]
        upper, pivots, rank, _ = scipy.linalg.lapack.dpstrf(scaled, tol=zero)
        places = np.arange(len(gram))
        upper *= places[:, None] <= np.minimum(places, rank - 1)
        return cls(upper, pivots - 1, lengths, rank)

    @property
    def definite(self) -> Floats:
        """`upper`, with the least pivot that can be seen in place of each that is missing."""
        size = len(self.upper)
        if self.rank == size:
            return self.upper
        return self.upper + np.diag(_LEAST_PIVOT * (np.arange(size) >= self.rank))

    def is_well_conditioned(self, gram: Floats) -> bool:
        """Whether the columns that are not empty are far from dependent."""
        rank = self.rank
        if rank < np.count_nonzero(gram.diagonal()):
            return False
        least = scipy.linalg.lapack.dpocon(self.upper[:rank, :rank], 1.0)[0] if rank else 1.0
        return bool(least > _LEAST_EIGENVALUE)

    def root(self, *, definite: bool = False) -> Floats:
        """A square R with R'R the matrix. If `definite`, it is the inverse of `inverse_root()`."""
        return (self.definite if definite else self.upper)[:, self.order.argsort()] * self.lengths

    def inverse_root(self, *stiff: Floats) -> Floats:
        """B with BB' the inverse of the matrix plus R'R for each R in `stiff`.

        Stacking roots keeps the digits that adding their squares would lose. In a direction that
        nothing holds, B is huge but finite.
        """
        upper = self.definite
        if stiff:
            rows = (np.concatenate(stiff) / self.lengths)[:, self.order]
            upper = triangular_factor(np.concatenate([rows, upper]))
        return triangular_inverse(upper)[self.order.argsort()] / self.lengths[:, None]

    def solve_transposed(self, vector: Floats) -> Floats:
        """z with R'z = `vector`, or each column of it, for R the first `rank` rows of `root()`."""
        scaled, rank = (vector.T / self.lengths).T[self.order], self.rank
        if rank == 0:
            return scaled[:0]
        return scipy.linalg.lapack.dtrtrs(self.upper[:rank, :rank], scaled[:rank], trans=1)[0]


def triangular_factor(matrix: Floats) -> Floats:
    """R of Householder's QR factorisation, at a fraction of the overhead of `np.linalg.qr`."""
    if matrix.size == 0:
        return matrix[:0]
    width = matrix.shape[1]
    packed = scipy.linalg.lapack.dgeqrf(matrix, lwork=64 * width)[0][:width]
    return packed * (np.arange(len(packed))[:, None] <= np.arange(width))


def triangular_inverse(upper: Floats) -> Floats:
    """The inverse of an upper triangular matrix."""
    return scipy.linalg.lapack.dtrtri(upper)[0] if upper.size else upper
