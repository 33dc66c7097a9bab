"""The minimum of a function of one number, by parabolas and golden sections (Brent, 1973).

SciPy's would serve, but importing `scipy.optimize` takes longer than most first calls.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

_GOLDEN_SHARE = (3 - math.sqrt(5)) / 2


def refine_minimum(
    function: Callable[[float], float],
    positions: Sequence[float],
    values: Sequence[float],
    tolerance: float,
) -> float:
    """Narrow down a minimum between the first and last of two or three scanned `positions`.

    Steps go to the vertex of the parabola through the three best points, or by the golden section
    when that fails to shrink them. Infinite values are allowed.
    """
    low, high = positions[0], positions[-1]
    best = sorted(zip(values, positions, strict=True))
    step_before = last_step = high - low
    while max((centre := best[0][1]) - low, high - centre) > 2 * tolerance:
        roomier = low - centre if centre - low > high - centre else high - centre
        step = _to_vertex(best)
        if not (abs(step) < abs(step_before) / 2 and low < centre + step < high):
            step, last_step = _GOLDEN_SHARE * roomier, roomier
        if abs(step) < tolerance:
            step = math.copysign(tolerance, roomier)
        step_before, last_step = last_step, step
        value = function(centre + step)
        if value < best[0][0]:
            low, high = (centre, high) if step > 0 else (low, centre)
            best = [(value, centre + step), *best[:2]]
        else:
            low, high = (low, centre + step) if step > 0 else (centre + step, high)
            best = [best[0], *sorted([*best[1:], (value, centre + step)])[:2]]
    return centre


def _to_vertex(points: list[tuple[float, float]]) -> float:
    """The step from the first (value, position) to the lowest point of their parabola, or NaN."""
    if len({position for _, position in points}) < 3:
        return math.nan
    (value, centre), *others = points
    (first, first_slope), (second, second_slope) = (
        (position - centre, (other - value) / (position - centre)) for other, position in others
    )
    curvature = (second_slope - first_slope) / (second - first)
    return (first - first_slope / curvature) / 2 if curvature > 0 else math.nan
