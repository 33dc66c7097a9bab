"""Coordinates in which a bandwidth matrix is a product kernel."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastnp._types import Floats

_ROWS_FOR_CENTRE = 64


class Metric(NamedTuple):
    """A bandwidth for each column, after a change of coordinates if there was a matrix."""

    widths: Floats
    centre: Floats
    factor: Floats | None = None  # L, where the kernel's covariance is LL'
    inverse: Floats | None = None

    @classmethod
    def of(cls, bandwidth: Floats, x: Floats) -> Metric:
        """`bandwidth` is a standard deviation for each column of `x`, or a covariance matrix."""
        if bandwidth.ndim == 1:
            return cls(bandwidth, np.zeros(bandwidth.size))
        # Through the correlations, since the columns' units may differ by any factor.
        deviations = np.sqrt(bandwidth.diagonal())
        factor = np.linalg.cholesky(bandwidth / deviations / deviations[:, None])
        inverse = np.linalg.inv(factor) / deviations
        return cls(np.ones(len(bandwidth)), middle_of(x), deviations[:, None] * factor, inverse)

    @property
    def log_volume(self) -> float:
        """The logarithm of the product of the bandwidths, or of the matrix's root determinant."""
        return float(np.log(self.widths if self.factor is None else self.factor.diagonal()).sum())

    def coordinates(self, x: Floats) -> Floats:
        """Rows of `x` in the coordinates that `widths` apply to."""
        if self.inverse is None:
            return x
        with np.errstate(over="ignore", invalid="ignore"):
            return np.einsum("ij,kj->ik", x - self.centre, self.inverse)


def middle_of(values: Floats) -> Floats:
    """A value from the bulk of each column, at no cost: the median of a few rows."""
    some = np.sort(values[:: len(values) // _ROWS_FOR_CENTRE + 1], axis=0)
    return some[len(some) // 2]
