"""Square roots of matrices that may be singular, or stiff with a huge penalty."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy

from fastnp._types import Floats, Ints

# The least share of a column's length that counts as its own: the root of the rounding in a Gram.
_LEAST_PIVOT = 3e-8


class Factor(NamedTuple):
    """Cholesky's factor of a Gram matrix, with its columns of unit length and in pivot order."""

    upper: Floats  # `rank` rows, and then zeros
    order: Ints
    lengths: Floats
    rank: int

    @classmethod
    def of(cls, gram: Floats, zero: float = -1.0) -> Factor:
        """Factor a positive semidefinite matrix. Squared pivots under `zero` end its rank."""
        lengths = np.sqrt(gram.diagonal())
        if not lengths.all():
            lengths[lengths == 0] = lengths.max() or 1.0
        scaled = gram / lengths / lengths[:, None]
        upper, pivots, rank, _ = scipy.linalg.lapack.dpstrf(scaled, tol=zero)
        places = np.arange(len(gram))
        upper *= places[:, None] <= np.minimum(places, rank - 1)
        return cls(upper, pivots - 1, lengths, rank)

    def root(self) -> Floats:
        """A square R with R'R the matrix."""
        return self.upper[:, self.order.argsort()] * self.lengths

    def inverse_root(self, *stiff: Floats) -> Floats:
        """B with BB' the inverse of the matrix plus R'R for each R in `stiff`.

        Stacking roots keeps the digits that adding their squares would lose. In a direction that
        nothing holds, B is huge but finite.
        """
        upper, size = self.upper, len(self.upper)
        if self.rank < size:
            upper = upper + np.diag(_LEAST_PIVOT * (np.arange(size) >= self.rank))
        if stiff:
            stacked = np.concatenate([(np.concatenate(stiff) / self.lengths)[:, self.order], upper])
            upper = np.triu(scipy.linalg.lapack.dgeqrf(stacked)[0][:size])
        return scipy.linalg.lapack.dtrtri(upper)[0][self.order.argsort()] / self.lengths[:, None]
