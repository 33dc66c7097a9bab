"""Coordinates in which a bandwidth matrix is a product kernel."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fastnp._loops.kernels.matrix import factorise, whiten
from fastnp._types import Floats

_ROWS_FOR_CENTRE = 64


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
        return cls(np.array([1.0] * len(bandwidth)), middle_of(x), cholesky(bandwidth))

    @property
    def log_volume(self) -> float:
        """The logarithm of the product of the bandwidths, or of the matrix's root determinant."""
        sides = self.widths if self.factor is None else self.factor.diagonal()
        return sum(map(math.log, sides.tolist()))

    @property
    def inverse(self) -> Floats | None:
        """The inverse of `factor`."""
        if self.factor is None:
            return None
        origin = np.zeros(self.widths.size)
        return self._replace(centre=origin).coordinates(np.eye(origin.size)).T

    def coordinates(self, x: Floats) -> Floats:
        """Rows of `x` in the coordinates that `widths` apply to."""
        if self.factor is None:
            return x
        z = np.empty(x.shape)
        whiten(x, self.centre, self.factor, z)
        return z


def cholesky(covariance: Floats) -> Floats:
    """The lower triangular factor of a bandwidth matrix."""
    factor = np.zeros(covariance.shape)
    if not factorise(covariance, factor):
        raise ValueError(
            "bandwidth, as a covariance matrix, must be finite, symmetric and positive definite"
        )
    return factor


def few_in_order(values: Floats) -> Floats:
    """A few values of each column, sorted, which show its bulk at no cost."""
    some = values[:: len(values) // _ROWS_FOR_CENTRE + 1].copy()
    some.sort(axis=0)
    return some


def middle_of(values: Floats) -> Floats:
    """A value from the bulk of each column."""
    some = few_in_order(values)
    return some[len(some) // 2]
