"""The variance of an ECDF whose rows come in clusters.

It is the cluster sandwich with Bell and McCaffrey's (2002) correction. Intervals take it as an
effective sample size, after Korn and Graubard (1998).
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from fastnp._types import Floats, Ints


class ClusterVariance(NamedTuple):
    """The variance of the ECDF at each of its `levels`, and the degrees of freedom of that."""

    levels: Floats
    variances: Floats
    df: float

    def at(self, share: Any) -> Any:
        """The variance where the ECDF is `share`."""
        return np.interp(share, self.levels, self.variances)

    def effective_size(self, share: Any, most: float) -> Any:
        """The number of independent rows that would give this variance, up to `most`.

        A tail holds too few clusters to show its own variance, so the size there is no more than
        that of the whole curve.
        """
        masses, spreads = np.diff(self.levels), self.levels * (1 - self.levels)
        with np.errstate(all="ignore"):
            whole = float((masses @ spreads[1:]) / (masses @ self.variances[1:]))
            most = min(most, whole if masses.size > 1 else self.df + 1)
            return np.fmin(most, np.where(share % 1, share * (1 - share) / self.at(share), most))

    def margin(self, alpha: float, most: float) -> float:
        """The half-width of the Dvoretzky-Kiefer-Wolfowitz band with the same greatest variance.

        Its bound 2 exp(-c²/2) is averaged over the chi-squared error of that variance.
        """
        variance = max(self.variances.max(), 1 / (4 * self.effective_size(0.0, most)))
        return math.sqrt(variance * self.df * math.expm1(2 * math.log(2 / alpha) / self.df))


def cluster_variance(values: Floats, weights: Floats | None, clusters: Ints) -> ClusterVariance:
    """Σ (S - hF)² / (1 - h) over clusters, of weight h in all and S so far, for sorted `values`."""
    steps = np.full(values.size, 1 / values.size) if weights is None else weights / weights.sum()
    leverages = np.bincount(clusters, steps)
    order = np.argsort(clusters, kind="stable")
    so_far = np.empty(values.size)
    so_far[order] = steps[order].cumsum() - (leverages.cumsum() - leverages)[clusters[order]]
    # Each row changes one cluster's S, so the square is expanded into running sums.
    inflations = 1 / np.maximum(1 - leverages, np.finfo(np.float64).eps)
    inflated, ends = steps * inflations[clusters], np.append(values[1:] != values[:-1], True)
    levels = steps.cumsum()[ends]
    variances = (inflated * (2 * so_far - steps)).cumsum()[ends]
    variances -= 2 * levels * (inflated * leverages[clusters]).cumsum()[ends]
    variances += levels**2 * (inflations @ leverages**2)
    levels[-1], variances[-1] = 1, 0
    df = max(1 / float(leverages @ leverages) - 1, 1)
    return ClusterVariance(np.append(0, levels), np.append(0, variances.clip(0)), df)
