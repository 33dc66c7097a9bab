"""Which columns are redundant, and how to make the others well conditioned.

`anchors` are the rows of penalties and shapes: they fix a coefficient as rows of data do.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import scipy

from fastnp._core.design import DenseDesign, Design
from fastnp._core.rank import orthogonalise
from fastnp._core.standardisation import spread_rows
from fastnp._types import Bools, Floats, Ints

# The least eigenvalue of the columns' correlations that needs no whitening. Sampling reads each
# row's leverage off the columns one by one, which asks for far more than precision does.
_FOR_SAMPLING, _FOR_PRECISION = 0.02, 1e-8
_WIDE = 400
_MOST_WHITENED_VALUES = 1 << 24  # for a sparse design, which whitening fills in
_SEARCHES = 30
_OUTLIER = 8


class Columns(NamedTuple):
    """Redundant columns, and perhaps a matrix that makes `design @ whitener` orthogonal."""

    aliased: Bools
    whitener: Floats | None = None


def probe_rows(rows: int, columns: int) -> Ints:
    """Enough rows to see the columns' geometry."""
    return spread_rows(rows, max(256, 8 * columns))


def examine(
    design: Design, anchors: scipy.sparse.csr_array | None, offsets: Floats | float
) -> Columns:
    """Examine a design whose columns are of order one, once `offsets` had been taken off."""
    count, width = design.shape
    dense = isinstance(design, DenseDesign)
    if width > _WIDE and not dense:
        return Columns(_sparse_aliased(design.sparse(), anchors))
    rows = probe_rows(count, width)
    fixed = np.empty((0, width)) if anchors is None else anchors.toarray()
    if dense:
        probe = _probe(design, rows, fixed)
        # Waking the threads of BLAS costs more than a small product does.
        gram = np.einsum("ij,ik->jk", probe, probe, optimize=width > _WIDE // 4)
    else:
        gram = design.take(rows).gram() + fixed.T @ fixed
    least = _FOR_SAMPLING if dense and width <= _WIDE and rows.size < count else _FOR_PRECISION
    if _conditioned(gram, least):
        return Columns(np.zeros(width, dtype=bool))

    for _ in range(_SEARCHES):
        probe = _probe(design, rows, fixed)
        rounding = np.finfo(np.float64).eps * np.abs(offsets) * np.sqrt(len(probe))
        independent, vectors, threshold = orthogonalise(probe, rounding=rounding)
        aliased = ~independent
        if not aliased.any() or rows.size == count:
            break
        # What vanishes on the probe may not on a few other rows, as a rare dummy does not.
        images = np.abs(design.times(vectors[:, aliased]))
        images[rows] = 0
        worst = images.argmax(axis=0)
        worst = worst[images[worst, np.arange(worst.size)] > threshold[aliased]]
        if worst.size == 0:
            break
        rows = np.union1d(rows, worst)
    kept = probe[:, ~aliased]
    if _conditioned(kept.T @ kept, least) or not (dense or count * width < _MOST_WHITENED_VALUES):
        return Columns(aliased)
    return Columns(aliased, vectors[:, ~aliased] * np.sqrt(len(probe)))


def _probe(design: Design, rows: Ints, fixed: Floats) -> Floats:
    """The rows above the `fixed` ones, with outliers shrunk lest they make columns look alike."""
    probe = design.take(rows).dense()
    if np.abs(probe).max() > _OUTLIER:
        probe = probe / np.maximum(np.abs(probe).max(axis=1, keepdims=True) / _OUTLIER, 1)
    return np.vstack([probe, fixed]) if len(fixed) else probe


def _conditioned(gram: Floats, least: float) -> bool:
    sizes = np.sqrt(gram.diagonal())
    if not sizes.all():
        return False
    correlations = gram / sizes / sizes[:, None] - least * np.eye(len(gram))
    return scipy.linalg.lapack.dpotrf(correlations)[1] == 0


def sparse_factor(gram: scipy.sparse.csr_array, ridge: float) -> Any:
    """SuperLU's factors of a symmetric `gram + ridge × I`, pivoting on the diagonal."""
    return scipy.sparse.linalg.splu(
        (gram + ridge * scipy.sparse.eye_array(gram.shape[0])).tocsc(),
        permc_spec="MMD_AT_PLUS_A",
        diag_pivot_thresh=0,
        options={"SymmetricMode": True},
    )


def _sparse_aliased(
    matrix: scipy.sparse.csr_array, anchors: scipy.sparse.csr_array | None
) -> Bools:
    """The test of rank for a design too wide to make dense, from its sparse Gram matrix."""
    if anchors is not None and (np.diff(anchors.indptr) <= 1).all():
        # A column with a penalty of its own is never redundant, and would only fill the factor in.
        aliased = abs(anchors).sum(axis=0) == 0
        aliased[aliased] = _sparse_aliased(matrix[:, aliased], None)
        return aliased
    gram = matrix.T @ matrix
    gram = (gram if anchors is None else gram + anchors.T @ anchors).tocsr()
    aliased = gram.diagonal() == 0
    used = np.flatnonzero(~aliased)
    if used.size == 0:
        return aliased
    unit = scipy.sparse.diags_array(gram.diagonal()[used] ** -0.5)
    gram = unit @ gram[used][:, used] @ unit
    # The pivots of redundant columns owe everything to the ridge, so they alone follow it.
    slight, heavy = sparse_factor(gram, 1e-13), sparse_factor(gram, 1e-11)
    ratios = heavy.U.diagonal()[heavy.perm_c] / np.abs(slight.U.diagonal()[slight.perm_c])
    found = np.flatnonzero(ratios > 10)
    if 0 < found.size <= _WIDE // 4:
        # The order of elimination is not the user's, whose last redundant columns are to go.
        null = np.zeros((used.size, found.size))
        null[found, np.arange(found.size)] = 1
        null = np.linalg.qr(slight.solve(np.linalg.qr(slight.solve(null))[0]))[0]
        for index in range(found.size):
            found[index] = last = np.flatnonzero(np.linalg.norm(null, axis=1) > 1e-6)[-1]
            null -= np.outer(null @ null[last], null[last] / (null[last] @ null[last]))
    aliased[used[found]] = True
    return aliased
