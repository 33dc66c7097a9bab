"""The one sandwich: A⁻¹(M + S)A⁻¹ (Huber, 1967; White, 1980; by clusters, Liang and Zeger, 1986).

The bread A⁻¹ is the inverse curvature of the loss and its penalties. The meat M is the variance of
the loss's gradient. S is the penalties' curvature times the dispersion: the squared smoothing
bias, averaged over the penalty read as a prior (Nychka, 1988). So bands aim at the true curve.

Each loss supplies these as roots, and no square of a stiff penalty is ever formed.
"""

from __future__ import annotations

import numpy as np

from fastnp._core.cholesky import Cholesky
from fastnp._core.design import DenseDesign, Design
from fastnp._regression.terms.expansion import chunk_slices
from fastnp._types import Floats


def whitened_meat(meat: Design, bread: Floats) -> Floats:
    """A root of B'MB, for M the cross-products of the rows `meat`, and BB' the bread."""
    if meat.shape[0] <= meat.shape[1]:
        return meat.times(bread)
    gram = np.zeros((bread.shape[1],) * 2)
    for rows in chunk_slices(*meat.shape):
        gram += DenseDesign(meat.take(rows).times(bread)).gram()
    return Cholesky.of(gram).root() if gram.size else gram


def sandwich(bread: Floats, *whitened: Floats) -> Floats:
    """A root of the covariance, from B and from roots of B'MB and of B'SB."""
    return bread @ np.concatenate(whitened).T
