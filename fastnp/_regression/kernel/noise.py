"""The variance of y about a kernel regression, from leave-one-out residuals."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np
import scipy

from fastnp._regression.kernel.observations import Observations
from fastnp._regression.kernel.smoother import LeaveOneOut
from fastnp._types import Floats

# A window with fewer residuals than this borrows from so many of the nearest distinct rows.
NEIGHBOURS = 20
# Rounding, beside the largest squared residual. It keeps the variances positive.
_LEAST_SQUARE = 1e-32


class Noise:
    """Variances of the mean of y at each distinct row, in the square of `unit`."""

    def __init__(self, data: Observations, left_out: LeaveOneOut, precision: bool) -> None:
        groups, residuals = data.groups, left_out.residuals
        known = np.isfinite(residuals)
        if not known.any():
            raise ValueError(
                "standard errors need two observations within one window; pass more data or a "
                "larger bandwidth"
            )
        self.unit = float(np.abs(residuals[known]).max())
        squares = np.square(residuals / (self.unit or 1.0)) + _LEAST_SQUARE
        squares[~known] = np.average(squares[known], weights=groups.weights[known])
        self.own = groups.variances(squares)
        self.standard = groups.variances(1.0)  # if y had variance 1
        self.fitted = left_out.fitted
        # A left-out residual also holds the error of the fit. Its Σl² is near df/n over √2.
        self.inflation = math.sqrt(1 + left_out.df / data.count / math.sqrt(2))
        self._data, self._precision = data, precision
        self._residuals = np.where(known, residuals / (self.unit or 1.0), 0.0)

    @cached_property
    def nearby(self) -> Floats:
        """Those that the nearest rows imply (Abadie and Imbens, 2006)."""
        groups = self._data.groups
        scales = 1 / groups.totals if self._precision else self.standard
        return scales * _among_neighbours(groups.means, self.own / scales)

    @cached_property
    def skewness(self) -> float:
        """That of the residuals, each over the spread about it, so that no outlier decides it."""
        groups = self._data.groups
        scores = self._residuals / np.sqrt(groups.by_row(self.nearby / self.standard))
        # Each spread holds the residual's own square. Take that out, up to half of the spread.
        scores /= np.sqrt(np.maximum(1 - scores**2 / (NEIGHBOURS + 1), 1 / 4))
        counts = groups.weights / groups.observation_weights
        second, third = (np.average(scores**power, weights=counts) for power in (2, 3))
        return float(third / second**1.5) if second else 0.0


def _among_neighbours(rows: Observations, values: Floats) -> Floats:
    """The mean of `values` about each of the sorted rows. Nearness is in the columns' ranks."""
    count = NEIGHBOURS + 1
    if values.size <= count:
        return np.full(values.size, values.mean())
    if rows.width == 1:
        box = np.full(count, 1 / count)
        if rows.circles:
            return scipy.ndimage.convolve1d(values, box, mode="wrap")
        return np.pad(np.convolve(values, box, "valid"), count // 2, "edge")
    ranks = scipy.stats.rankdata(rows.x[:, rows.carried :], axis=0)
    return values[scipy.spatial.KDTree(ranks).query(ranks, count)[1]].mean(axis=1)
