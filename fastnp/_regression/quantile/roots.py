"""Square roots of matrices that may be singular, or stiff with a huge penalty."""

from __future__ import annotations

import numpy as np
import scipy

from fastnp._types import Floats, Ints

# The least share of a column's length that counts as its own: the root of the rounding in a Gram.
_LEAST_PIVOT = 3e-8


def gram_root(gram: Floats) -> Floats:
    """A square R with R'R = `gram`."""
    upper, order, lengths = _pivoted_cholesky(gram, floor=0.0)
    return upper[:, order.argsort()] * lengths


def inverse_root(gram: Floats, *stiff: Floats) -> Floats:
    """B with BB' the inverse of `gram` plus R'R for each R in `stiff`.

    Stacking roots keeps the digits that adding their squares would lose. In a direction that
    nothing holds, B is huge but finite.
    """
    upper, order, lengths = _pivoted_cholesky(gram, _LEAST_PIVOT)
    if stiff:
        stacked = np.vstack([(np.vstack(stiff) / lengths)[:, order], upper])
        upper = np.asarray(np.linalg.qr(stacked, mode="r"))
    return scipy.linalg.lapack.dtrtri(upper)[0][order.argsort()] / lengths[:, None]


def _pivoted_cholesky(gram: Floats, floor: float) -> tuple[Floats, Ints, Floats]:
    """The factor of `gram` with unit columns, with `floor` for the pivots that vanish."""
    lengths = np.sqrt(np.diag(gram))
    lengths = np.where(lengths > 0, lengths, lengths.max() or 1.0)
    upper, pivots, rank, _ = scipy.linalg.lapack.dpstrf(gram / lengths / lengths[:, None])
    upper = np.triu(upper)
    upper[rank:, rank:] = floor * np.eye(len(gram) - rank)
    return upper, pivots - 1, lengths
