"""Powell's (1991) kernel about a curve, as in `losses/sparsity.py`, for rows that are yet to come.

Its width, and how that varies with x, are read from a sample. Every row then adds to the curvature.
"""

from __future__ import annotations

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from fastnp._core.spread import quantiles
from fastnp._loops.programs import sparsity
from fastnp._regression.losses.check import CheckLoss
from fastnp._regression.losses.sparsity import typical_size
from fastnp._types import Floats, Matrix

# A residual under this share of the typical one adds nothing that counts to the duality gap.
_NEGLIGIBLE = 1e-11


class Window(NamedTuple):
    """Residuals and spreads are in the units of y, and densities are per `unit`."""

    unit: float  # the typical size of a residual; 0 if the sample has none
    zero: float  # the size of one that is rounding
    size: float  # the number of observations in all
    log_spread: Floats  # working coefficients, for its departure from the `mean`
    limits: tuple[float, float] = (0.0, 0.0)  # of that departure
    mean: float = 0.0
    width: float = 1.0  # in spreads
    rows: float = math.inf  # the observations in it
    telling: float = math.inf  # those that tell of the density at the curve
    pooled: float = 0.0  # the density that a rare kind of row borrows
    ties: float = 0.0  # the share of the rows on the curve that the fit did not put there

    @classmethod
    def of(cls, pilot: CheckLoss, size: float, level: float, coef: Floats) -> Window:
        """From the residuals of a uniform sample."""
        sizes, zero = np.abs(pilot.residuals(coef)), 32 * math.ulp(np.abs(coef).max())
        unit, on_curve = typical_size(pilot, sizes, zero)
        if not unit:
            return cls(0.0, max(zero, _NEGLIGIBLE * pilot.y.std().item()), size, 0 * coef)
        weights = pilot.row_weights.copy()
        weights[on_curve] = 0.0
        logs = np.log(np.minimum(sizes, unit / sparsity.ZERO_SHARE) / unit + sparsity.LOG_OFFSET)
        mean = float(np.average(logs, weights=weights))
        logs = (logs - mean) * (weights > 0)
        spread = _shrunk_fit(pilot, logs, weights), (logs.min(), logs.max()), mean
        found = cls(unit, max(zero, _NEGLIGIBLE * unit), size, *spread)
        sizes /= found.spreads(pilot.design.stored())
        share = sparsity.window_share(NormalDist().inv_cdf(level), size)
        off, total = weights > 0, max(weights.sum(), 1)
        quantile = quantiles(sizes[off], [share], weights[off], total).item()
        width, rows, telling = sparsity.window(quantile, share, size, level)
        pooled = np.average(np.maximum(width - sizes, 0), weights=pilot.row_weights) / width**2
        pooled = min(float(pooled), sparsity.MOST_BORROWED)
        return found._replace(width=width, rows=rows, telling=telling, pooled=pooled)

    def spreads(self, matrix: Matrix) -> Floats:
        """The typical size of the residual at these rows of the design."""
        logs = np.clip(matrix @ self.log_spread, *self.limits) + self.mean
        return sparsity.without_offset(np.exp(logs)) * (self.unit or 1.0)

    def density(self, sizes: Floats, spreads: Floats, leverage: Floats) -> Floats:
        """Each row's share of the density at the curve."""
        own = sparsity.own_share(leverage, self.size, self.rows)
        own[sizes <= self.zero] *= self.ties
        kernel = np.maximum(self.width - sizes / spreads, 0) / self.width**2
        return (own * kernel + (1 - own) * self.pooled) * ((self.unit or 1.0) / spreads)


def _shrunk_fit(pilot: CheckLoss, logs: Floats, weights: Floats) -> Floats:
    whitened = pilot.whitened_sums(logs)
    explained = float(whitened @ whitened)
    scatter = max(np.einsum("i,i,i", weights, logs, logs) - explained, 0)
    scatter /= max(weights.sum() - pilot.df, 1)
    return sparsity.shrinkage(explained, scatter, pilot.df, False)[1] * pilot.whitener @ whitened
