"""Square roots of matrices that may be singular, or stiff with a huge penalty."""

from __future__ import annotations

import numpy as np
import scipy

from fastnp._types import Floats

# The least share of a column's length that counts as its own: the root of the rounding in a Gram.
_LEAST_PIVOT = 3e-8


def gram_root(gram: Floats) -> Floats:
    """A square R with R'R = `gram`, by Cholesky's method with pivoting."""
    lengths = np.sqrt(np.diag(gram))
    divisors = np.where(lengths > 0, lengths, 1.0)
    upper, pivots, rank, _ = scipy.linalg.lapack.dpstrf(gram / divisors / divisors[:, None])
    root = np.zeros_like(gram)
    root[:rank, pivots - 1] = np.triu(upper[:rank])
    return root * lengths


def inverse_root(root: Floats, *stiff: Floats) -> Floats:
    """B with BB' the inverse of the sum of R'R over `root` and `stiff`.

    Stacking roots keeps the digits that adding their squares would lose. In a direction that
    nothing holds, B is huge but finite.
    """
    lengths = np.sqrt(np.einsum("ij,ij->j", root, root))
    floor = np.diag(_LEAST_PIVOT * np.where(lengths > 0, lengths, lengths.max() or 1.0))
    factored = scipy.linalg.lapack.dgeqrf(np.concatenate([*stiff, root, floor]))[0]
    return scipy.linalg.lapack.dtrtri(np.triu(factored[: len(floor)]))[0]
