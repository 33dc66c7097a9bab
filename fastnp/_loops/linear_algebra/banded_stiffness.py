"""Roughness that is weighted by a power of the distance from a pole, chosen by REML.

The pole is either end of x, for a steep start or a skewed x, or its middle, for heavy tails.
"""

from __future__ import annotations

import numpy as np

from fastnp._loops.compiler.build import helper, loop
from fastnp._loops.compiler.lanes import LANES
from fastnp._loops.linear_algebra.banded_cholesky import eliminate_lanes
from fastnp._loops.linear_algebra.banded_qr import Observations, Prior
from fastnp._types import Floats

_POWER_STEP, _POWERS = 1.5, 3
_SPACING = 1.75  # of the log strengths tried
_MOST_SPREAD = 25.0  # of the log weights, past which rounding would swamp the lightest pieces


@loop(writes="found")
def best_stiffness(
    data: Observations,
    prior: Prior,
    breaks: Floats,
    log: float,
    rigid: float,
    residual_df: float,
    found: Floats,
) -> float:
    """Return how far the deviance falls, and put the pole, offset, scale and power in `found`.

    `log` is near the best log strength of the plain penalty, and `rigid` leaves only a line.
    """
    return stiffness_search(data, None, prior, breaks, log, rigid, residual_df, found)


@helper()
def stiffness_search(
    data: Observations,
    normal: Floats | None,
    prior: Prior,
    breaks: Floats,
    log: float,
    rigid: float,
    residual_df: float,
    found: Floats,
) -> float:
    """`best_stiffness`, for other loops."""
    pieces, penalty, first = breaks.size - 1, prior[0], prior[1]
    scaled, logs, sums = np.empty(penalty.shape), np.empty(LANES), np.empty((2, LANES))
    distances, roots, nothing = np.empty(pieces), np.empty(pieces), np.empty((0, 0))
    for lane in range(LANES):
        logs[lane] = log + _SPACING * (lane - LANES // 2) if lane else rigid
    plain = best = np.inf
    for side in range(4):  # the plain penalty, and then each pole
        pole = breaks[0] if side < 2 else breaks[-1] if side == 2 else breaks[pieces // 2]
        offset = (breaks[pieces - pieces // 4] - breaks[pieces // 4]) / 2 if side == 3 else 0.0
        nearest, furthest, previous = np.inf, 0.0, plain
        for j in range(pieces):
            distances[j] = abs(breaks[j] / 2 + breaks[j + 1] / 2 - pole) + offset
            nearest, furthest = min(nearest, distances[j]), max(furthest, distances[j])
        for j in range(pieces):  # each step multiplies a piece's root by this
            distances[j] = (distances[j] / furthest) ** (_POWER_STEP / 2) if side else 1.0
            roots[j] = 1.0
        for step in range(1, _POWERS + 1 if side else 2):
            power = _POWER_STEP * step if side else 0.0
            if step > 1 and power * np.log(furthest / nearest) > 2 * _MOST_SPREAD:
                break
            # A piece's degrees of freedom go as width^¾ / weight^¼, and their sum is kept.
            before = after = 0.0
            for j in range(pieces):
                width = np.sqrt(breaks[j + 1] - breaks[j])
                share, roots[j] = width * np.sqrt(width), roots[j] * distances[j]
                before, after = before + share, after + share / np.sqrt(roots[j])
            level = (after / before) ** 2
            for row in range(first.size):
                for entry in range(penalty.shape[1]):
                    scaled[row, entry] = (
                        penalty[row, entry] * level * roots[min(first[row], pieces - 1)]
                    )
            weighted = scaled, first, prior[2], prior[3]
            eliminate_lanes(data, normal, weighted, logs, np.int64(0), sums, nothing, nothing)
            deviance = _least_deviance(sums, residual_df)
            if side == 0:
                plain = best = deviance
            elif deviance < best:
                best, found[0], found[1], found[3] = deviance, pole, offset, power
                found[2] = furthest / level ** (2 / power)
            if not deviance < previous:
                break
            previous = deviance
    return plain - best


@helper(inline=True)
def _least_deviance(sums: Floats, residual_df: float) -> float:
    """By a parabola through the best lanes, less that of the first lane's line."""
    scores, best = sums[0], 1
    for lane in range(LANES):
        scores[lane] += residual_df * np.log(sums[1, lane])
        if lane and scores[lane] < scores[best]:
            best = lane
    least = scores[best]
    if 1 < best < LANES - 1:
        before, after = scores[best - 1] - least, scores[best + 1] - least
        least -= (before - after) ** 2 / (8 * (before + after) + 1e-300)
    return min(least - scores[0], 0.0)
