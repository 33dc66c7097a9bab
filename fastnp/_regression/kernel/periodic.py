"""The local polynomial smoother of phases: the plain one, on the data repeated in every cycle.

A row's weight is the sum of its copies' weights, which matters only where a window meets itself.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import scipy

from fastnp._regression.kernel.observations import Observations
from fastnp._regression.kernel.smoother import LEAST_COMPLEMENT, ROUGH, Fit, Smoother
from fastnp._smoothing.circle import cycle_shifts
from fastnp._smoothing.kernels import Kernel
from fastnp._types import Floats, Ints

# The widest bandwidth worth trying at each degree, in periods. At the first two a fit is flat.
# Past the last, a quadratic's leverages would need the weights of every pair of rows.
WIDEST_IN_PERIODS = (1 / 2, 1 / 2, 1 / 6)


def make_smoother(data: Observations, kernel: Kernel, bandwidths: Floats, degree: int) -> Smoother:
    """The smoother that suits `data`."""
    return (PeriodicSmoother if data.circles else Smoother)(data, kernel, bandwidths, degree)


class PeriodicSmoother(Smoother):
    """A smoother for data that has circles. Queries are phases."""

    def fit(self, t: Floats, wanted: int = 0) -> Floats:
        """As for `Smoother`."""
        return self._unrolled.fit(t, wanted)

    def fit_with_variances(self, t: Floats, variances: tuple[Floats, ...]) -> Fit:
        """As for `Smoother`. Where two copies of a row may count, rows are added one by one."""
        fit = self.fit_with_rough_variances(t, variances)
        # A leverage is large in a gap, where even a narrow window reaches round both ways.
        heaviest = self.data.groups.totals.max()
        with np.errstate(over="ignore"):
            remoteness = np.maximum(heaviest * fit.leverages, 1)
        meets = np.any([self.kernel.overlaps(lag, remoteness) for lag in self._lags], axis=0)
        (queries,) = (meets & ~np.isnan(fit.estimates)).nonzero()
        for part, matrix, _ in self.grouped.rows(t[queries]):
            with np.errstate(over="ignore"):
                matrix.data **= 2
            for answer, vector in zip(fit.variances, variances, strict=True):
                answer[queries[part]] = matrix @ vector
        return fit

    def fit_with_rough_variances(self, t: Floats, variances: tuple[Floats, ...]) -> Fit:
        """The fit, with the variances that it would have if the copies were independent."""
        smoother = self.grouped._unrolled
        repeated = tuple(np.tile(vector, len(self._shifts)) for vector in variances)
        return smoother._solve(t, smoother._sources.by_accuracy, ROUGH, variances=repeated)

    def rows(
        self, t: Floats, wanted: int = 0, skipped: Ints | None = None
    ) -> Iterator[tuple[slice, scipy.sparse.csr_array, Floats]]:
        """As for `Smoother`. Only the first copy of a row is skipped."""
        size = len(self.data.x)
        for part, copies, leverages in self._unrolled.rows(t, wanted, skipped):
            entries = copies.data, copies.indices % size, copies.indptr
            matrix = scipy.sparse.csr_array(entries, shape=(copies.shape[0], size))
            matrix.sum_duplicates()
            yield part, matrix, leverages

    @cached_property
    def _shifts(self) -> Floats:
        # In a gap, what counts is the reach beyond a row's nearest copy.
        halves = [circle.period / 2 if circle else 0 for circle in self.data.circles]
        return cycle_shifts(
            self.data.circles, np.hypot(self.kernel.reach * self.bandwidths, halves)
        )

    @cached_property
    def _unrolled(self) -> Smoother:
        return Smoother(self.data.unrolled(self._shifts), self.kernel, self.bandwidths, self.degree)

    @property
    def _lags(self) -> list[float]:
        """Each period, in bandwidths."""
        pairs = zip(self.data.circles, self.bandwidths.tolist(), strict=True)
        return [circle.period / h for circle, h in pairs if circle]

    def _at_rows(self, x: Floats) -> tuple[Floats, Floats]:
        estimates, leverages = self._unrolled._at_rows(x)
        if self.degree == 2 and min(self._lags) * WIDEST_IN_PERIODS[2] < 1 - ROUGH:
            own = self._with_own_weights(np.arange(len(x)), skip=False)[1]
            return estimates, own / self.data.groups.totals
        # The odd terms of a row's copies cancel, so each adds to its leverage as its kernel does.
        copies = self.kernel(self._shifts / self.bandwidths) / self.kernel.height
        return estimates, leverages * math.fsum(copies.prod(axis=1))

    def _without(self, rows: Ints) -> Floats:
        estimates, own = self._with_own_weights(rows, skip=True)
        rest = np.where(1 - own >= LEAST_COMPLEMENT, 1 - own, np.nan)
        return (estimates - own * self.data.y[rows]) / rest

    def _with_own_weights(self, rows: Ints, skip: bool) -> tuple[Floats, Floats]:
        """The fit at some rows, and the weight in it of each one's own copies."""
        estimates, own = np.empty((2, rows.size))
        for part, matrix, _ in self.rows(self.data.x[rows], skipped=rows if skip else None):
            estimates[part] = np.where(np.diff(matrix.indptr), matrix @ self.data.y, np.nan)
            own[part] = matrix[np.arange(matrix.shape[0]), rows[part]]
        return estimates, own
