"""Coefficients and their covariance from the factor R that `banded_qr` makes.

The unknowns are banded coefficients u, then those of a null space N; the curve's are c = u + Na.
"""

from __future__ import annotations

import numpy as np

from fastnp._loops.build import helper, loop
from fastnp._loops.spline_values import Steps
from fastnp._types import Floats


@loop(writes="departures levels windows")
def back_substitute(
    factor: Floats, steps: Steps, departures: Floats, levels: Floats, windows: Floats
) -> None:
    """Fill outputs that hold zeros on entry, and have a row for each c, or for each a.

    The last columns of `departures` and `levels` become u and a; the others, the last columns of
    R⁻¹. `windows[j]` becomes a root of the covariance, given a, of the u alive from j on.
    """
    width, nullity, size = len(steps), len(levels), len(departures)
    work = np.zeros((width, width))
    for column in range(size + nullity - 1, -1, -1):
        row = factor[column]
        for side in range(nullity + 1):
            rest = row[width + nullity] if side == nullity else 1.0 * (column == size + side)
            for k in range(max(column - size + 1, 0), nullity):
                rest -= row[width + k] * levels[k, side]
            if column >= size:
                levels[column - size, side] = rest / row[width + column - size]
                continue
            for step in range(1, min(width, size - column)):
                rest -= row[step] * departures[column + step, side]
            departures[column, side] = rest / row[0]
        if column < size:
            _slide_window(row, width - 1, work, windows[column])


@helper(inline=True)
def _slide_window(row: Floats, last: int, work: Floats, window: Floats) -> None:
    """From the upper triangular root one column on, in `work`, to this column's, in both.

    Roots keep twice the digits that the blocks of the inverse would.
    """
    for i in range(last - 1, -1, -1):  # the last variable leaves, so its column can be emptied
        length = np.sqrt(work[i, i] ** 2 + work[i, last] ** 2)
        if length > 0:
            cosine, sine = work[i, i] / length, work[i, last] / length
            for j in range(i + 1):
                near, far = work[j, i], work[j, last]
                work[j, i], work[j, last] = cosine * near + sine * far, cosine * far - sine * near
    window[0, 0] = 1 / row[0]
    for i in range(last):
        for j in range(i, last):
            window[i + 1, j + 1] = work[i, j]
            window[0, j + 1] -= row[i + 1] * window[0, 0] * work[i, j]
    for i in range(last + 1):
        for j in range(i, last + 1):
            work[i, j] = window[i, j]
