"""How far a curve may stray from the weighted mean where there is no data to see it.

Over an unseen stretch, it is taken to move as it does over a like stretch of the data beside it.
That is a local variogram (Matheron, 1963), read at the query's distance from its rows.
"""

from __future__ import annotations

import numpy as np

from fastnp._regression.kernel.noise import Noise
from fastnp._regression.kernel.periodic import WIDEST_IN_PERIODS, make_smoother
from fastnp._regression.kernel.smoother import Smoother
from fastnp._smoothing.kernels import KERNELS
from fastnp._types import Floats

# The stretch is seen through a Gaussian window of this many distances. Past the end of a straight
# line, the typical move is then about as large as the true one.
_WINDOW = 1.4
# One stretch is a small sample of the curve's moves. This is Student's 95% point on three degrees
# of freedom, over the normal's.
_WIDENING = 1.62


def unseen_variance(flat: Smoother, noise: Noise, t: Floats, centres: Floats) -> Floats:
    """The mean square of the curve about `centres`, which are the fits of degree 0 at `t`."""
    rows, bandwidths = flat.data.groups.means, flat.bandwidths
    spans = np.hypot.reduce((rows.ranges / bandwidths)[: rows.width - rows.carried])
    widest = np.clip(spans, 1, 1e100)
    widths = np.nan_to_num(_WINDOW * _distances(flat.grouped, t), nan=1.0)
    # Windows double in width, and each query draws on the two about its own.
    rungs = np.log2(widths.clip(1, widest))
    circles = [WIDEST_IN_PERIODS[0] * each.period if each else np.inf for each in rows.circles]
    origin = float(np.median(noise.fitted))
    heights, centres = (noise.fitted - origin) / noise.unit, (centres - origin) / noise.unit
    powers = [rows.replace(rows.x, each, rows.weights, True) for each in (heights, heights**2)]
    variances = np.zeros(len(t))
    for rung in np.union1d(np.floor(rungs), np.ceil(rungs)):
        shares = 1 - np.abs(rungs - rung)
        near, window = shares > 0, np.minimum(bandwidths * 2**rung, circles or np.inf)
        mean, square = (
            make_smoother(each, KERNELS["gaussian"], window, 0).fit(t[near]) for each in powers
        )
        variances[near] += shares[near] * ((square - mean**2).clip(0) + (mean - centres[near]) ** 2)
    # Two deviations span the curve's whole range at most. But further off than the data is wide,
    # it may go on as a line would.
    variances = np.minimum(_WIDENING**2 * variances, (np.ptp(heights) / 2) ** 2)
    return variances * np.maximum(widths / widest, 1) ** 2


def _distances(flat: Smoother, t: Floats) -> Floats:
    """The root mean square distance from each query to the rows that it draws on, in bandwidths."""
    rows, distances = flat.data, np.empty(len(t))
    for part, matrix, _ in flat.rows(t):
        queries, squares = t[part].repeat(np.diff(matrix.indptr), axis=0), np.zeros(matrix.nnz)
        for j in range(rows.width - rows.carried):
            offsets = np.abs(rows.x[matrix.indices, j] - queries[:, j])
            if rows.circles and (circle := rows.circles[j]):
                offsets = np.minimum(offsets, circle.period - offsets)
            squares += np.square(offsets / flat.bandwidths[j])
        matrix.data *= squares
        distances[part] = np.sqrt(matrix.sum(axis=1))
    return distances
