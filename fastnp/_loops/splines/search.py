"""The least of a smooth score of the log strength, from a scan and then a Chebyshev interpolant."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fastnp._loops.compiler.build import formula, loop
from fastnp._loops.compiler.lanes import LANES
from fastnp._types import Floats

# Scores this close differ by rounding alone. They are on the scale of a deviance.
_FLAT = 1e-6
# A spline's scan runs this far past where the penalty and the data balance, in all but one of so
# many pieces, and takes these steps.
_MARGIN, TIGHTEST, STEP = 1e5, 20, 3.0
# In log strength from the top of that scan: down to a curve of a few degrees of freedom, and up to
# where the fit is the null space's to the last digit.
PAST_CURVES, RIGID = 18.0, 40.0


@formula
def scan(span: tuple[float, float], step: float) -> Floats:
    """Whole dozens of log strengths. They fall, so that ties go to the smoother."""
    count = LANES * math.ceil(int((span[1] - span[0]) / step + 1) / LANES)
    return span[1] - np.arange(count) * ((span[1] - span[0]) / (count - 1))


@formula
def is_deep(scores: Any, place: int, best: int) -> bool:
    """Whether the scan has a trough here that may be deeper than that at its `best` point.

    A flat line and the signal can each have one.
    """
    before, at, after = scores[place - 1], scores[place], scores[place + 1]
    return before - _FLAT > at <= after and 3 * at - before - after < scores[best]


@formula
def is_flat(scores: Any, best: int) -> bool:
    """Whether the data says nothing of the strength, as when x has two values."""
    return max(scores[0], scores[1]) < scores[best] + _FLAT


@loop(reorder=True)
def interpolated_minimum(interpolation: Floats, values: Floats) -> tuple[float, float]:
    """The least of the interpolant of finite `values`, and its place between 0 and 1.

    `interpolation` has a row for each value, and a column for each point of a fine grid.
    """
    fine = np.zeros(interpolation.shape[1])
    for node in range(1, values.size):
        rise = values[node] - values[0]
        for point in range(fine.size):
            fine[point] += rise * interpolation[node, point]
    place, least, offset = 0, fine[0], 0.0
    for point in range(fine.size):
        if fine[point] < least:
            place, least = point, fine[point]
    if 0 < place < fine.size - 1:
        before, after = fine[place - 1] - least, fine[place + 1] - least
        offset = (before - after) / (2 * (before + after))
    return values[0] + least, (place + offset) / (fine.size - 1)


@formula
def span_of(
    tight: float, largest: float, weight: float, length: float, nullity: int
) -> tuple[float, float]:
    """From near interpolation, on all but the tightest pieces, to near the null space.

    `tight` and `largest` are strengths at which a piece's data and penalty weigh the same.
    """
    high = max(weight * length ** (2 * nullity - 1), largest)
    return math.log(tight / _MARGIN), math.log(high * _MARGIN)
