"""Coordinates in which a bandwidth matrix is a product kernel: whitening (Fukunaga, 1972)."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import scipy

from fastnp._core.spread import rough_median
from fastnp._loops.kernels.whiten import whiten
from fastnp._types import Floats

# Correlations may differ from their mirror images by this much.
_ASYMMETRY = 1e-5
# A column with a smaller share of its variance to itself is a combination of the others.
_SINGULAR = 1e-14


class Metric(NamedTuple):
    """A bandwidth for each column, after a change of coordinates if there was a matrix."""

    widths: Floats
    centre: Floats | None = None
    factor: Floats | None = None  # L, where the kernel's covariance is LL'

    @classmethod
    def of(cls, bandwidth: Floats, x: Floats) -> Metric:
        """`bandwidth` is a standard deviation for each column of `x`, or a covariance matrix."""
        if bandwidth.ndim == 1:
            return cls(bandwidth)
        return cls(np.ones(len(bandwidth)), rough_median(x), cholesky(bandwidth))

    @property
    def log_volume(self) -> float:
        """The logarithm of the product of the bandwidths, or of the matrix's root determinant."""
        sides = self.widths if self.factor is None else self.factor.diagonal()
        return sum(map(math.log, sides.tolist()))

    def coordinates(self, x: Floats) -> Floats:
        """Rows of `x` in the coordinates that `widths` apply to."""
        if self.factor is None:
            return x
        z = np.empty(x.shape)
        whiten(x, self.centre, self.factor, z)
        return z


def cholesky(covariance: Floats) -> Floats:
    """The lower triangular factor of a bandwidth matrix."""
    variances, is_symmetric = covariance.diagonal(), True
    if np.count_nonzero(covariance != covariance.T):
        with np.errstate(all="ignore"):
            correlations = covariance / np.sqrt(variances) / np.sqrt(variances)[:, None]
            is_symmetric = np.abs(correlations - correlations.T).max() <= _ASYMMETRY
            covariance = covariance / 2 + covariance.T / 2
    upper, failure = scipy.linalg.lapack.dpotrf(covariance)
    pivots = zip(upper.diagonal().tolist(), variances.tolist(), strict=True)
    if failure or not is_symmetric or not all(p * p > _SINGULAR * v for p, v in pivots):
        raise ValueError(
            "bandwidth, as a covariance matrix, must be finite, symmetric and positive definite"
        )
    return upper.T
