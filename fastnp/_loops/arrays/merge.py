"""The gap between two step functions, in one merge of their sorted values."""

from __future__ import annotations

import numpy as np

from fastnp._loops.compiler.build import helper, loop
from fastnp._types import Floats, Ints


@loop(writes="norms")
def step_norms(
    part: int,
    start: int,
    stop: int,
    values: tuple[Floats, Floats],
    levels: tuple[Floats, Floats],
    cuts: Ints,
    stretches: Ints,
    norms: Floats,
) -> None:
    """For these stretches: the greatest gap, its integral, and the integral of its square.

    Stretch k has the values `cuts[side, k] : cuts[side, k + 1]` of each side, and ends on the first
    of the next. A side's `levels` are its heights after 0, 1, ... values; or empty, for even steps.
    """
    (x, y), (x_levels, y_levels) = values, levels
    for place in range(start, stop):
        k = stretches[place]
        i, j = cuts[0, k], cuts[1, k]
        greatest = area = squares = 0.0
        a, b = _value(x, i), _value(y, j)
        for _ in range(cuts[0, k + 1] + cuts[1, k + 1] - i - j):
            here, is_x = a if a < b else b, (a <= b) & (i < x.size)
            i, j = i + is_x, j + 1 - is_x
            a, b = _value(x, i), _value(y, j)
            width = (a if a < b else b) - here
            if width > 0:  # not within a tie
                gap = abs(_level(x_levels, i, x.size) - _level(y_levels, j, y.size))
                greatest = gap if gap > greatest else greatest
                piece = gap * width if gap > 0 else 0.0
                area, squares = area + piece, squares + piece * gap
        norms[0, k], norms[1, k], norms[2, k] = greatest, area, squares


@helper(inline=True)
def _value(values: Floats, place: int) -> float:
    return values[np.uint64(place)] if place < values.size else np.inf


@helper(inline=True)
def _level(levels: Floats, place: int, size: int) -> float:
    return levels[np.uint64(place)] if levels.size else place / size
