"""The rows of one column that can matter to local polynomials at some queries."""

from __future__ import annotations

import math

import numpy as np

from fastnp._loops.arrays.search import step_function
from fastnp._smoothing.sums import KernelSums
from fastnp._types import Floats, Ints

# All the rows left out weigh under exp(-this) of those that determine the fit: 1e-11.
_NEGLECTED = 25.0
# Far more than the rounding of a distance, as a share of it.
_SLACK = 1e-12


def rows_within_reach(line: KernelSums, t: Floats, degree: int) -> Ints:
    """The rows that give the same fits at finite `t` as all the rows do."""
    with np.errstate(over="ignore"):
        reach = line.radius if line.kernel.compact else _gaussian_reach(line, t, degree)
        reach = reach * (1 + _SLACK)
        lows, highs = np.sort(t - reach), np.sort(np.nextafter(t + reach, np.inf))
    # The union of the intervals has a hole wherever one opens after all earlier ones have closed.
    holes = lows[1:] > highs[:-1]
    ends = np.column_stack([lows[np.append(True, holes)], highs[np.append(holes, True)]]).ravel()
    inside = np.resize([0.0, 1.0], ends.size + 1)
    return np.flatnonzero(step_function(ends, inside, line.points.x) > 0)


def _gaussian_reach(line: KernelSums, t: Floats, degree: int) -> Floats:
    """Past the nearest cells that determine the polynomial, to where rows are faint beside them."""
    width, edges, moments = line.cells
    needed = 2 * degree + 1  # so that degree + 1 of them have a whole cell between each two
    padded = np.pad(edges, needed, constant_values=np.inf)
    around = padded[edges.searchsorted(t)[:, None] + np.arange(2 * needed)] - t[:, None]
    distance = np.sort(np.maximum(-around, around + width), axis=1)[:, needed - 1]
    margin = _NEGLECTED + math.log(line.points.mass) - math.log(moments[:, 0, 0].min())
    if degree:
        # A faint row's say grows with a power of its distance from those cells.
        margin += 2 * degree * np.log((2 * distance + line.kernel.reach * line.radius) / width)
    return np.hypot(distance, line.radius * np.sqrt(2 * margin))
