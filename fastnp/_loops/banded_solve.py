"""Coefficients and their covariance from the factor R that `banded_qr` makes.

The unknowns are banded coefficients u, then those of a null space N; the curve's are c = u + Na.
"""

from __future__ import annotations

import numpy as np

from fastnp._loops.banded_qr import Rows
from fastnp._loops.build import helper, loop
from fastnp._loops.spline_values import Steps
from fastnp._types import Floats


@loop(writes="unknowns whole windows")
def back_substitute(
    band: Floats,
    border: Floats,
    null: Floats,
    data: Rows,
    penalty: Rows,
    steps: Steps,
    unknowns: Floats,
    whole: Floats,
    windows: Floats,
) -> tuple[float, float]:
    """Return the trace of the hat matrix of `data`, and the sum of squares of `penalty` times u.

    The last column of `unknowns` becomes u and a, and the others the last columns of R⁻¹; `whole`
    is the same for c. `windows` is a stack of squares of zeros. Square j becomes a root of the
    covariance, given a, of the u alive from j on, and the last is scratch.
    """
    width, (size, nullity) = len(steps), null.shape
    for column in range(size + nullity - 1, -1, -1):
        for side in range(nullity + 1):
            rest = border[column, side] if side == nullity else 1.0 * (column == size + side)
            for k in range(nullity):
                if size + k > column:
                    rest -= border[column, k] * unknowns[size + k, side]
            for step in range(1, width):
                if column + step < size:
                    rest -= band[column, step] * unknowns[column + step, side]
            value = rest / (band[column, 0] if column < size else border[column, column - size])
            unknowns[column, side] = value
            if column < size:
                for k in range(nullity):
                    value += null[column, k] * unknowns[size + k, side]
                whole[column, side] = value
        if column < size:
            _slide_window(
                band[column], width - 1, windows[size * width :], windows[column * width :]
            )

    trace = 0.0
    for side in range(nullity):
        trace += _squared_image(data, whole, side, np.int64(1))
    for side in range(width):
        trace += _squared_image(data, windows, side, np.int64(width))
    return trace, _squared_image(penalty, unknowns, nullity, np.int64(1))


@helper()
def _squared_image(rows: Rows, table: Floats, side: int, stride: int) -> float:
    """The sum of squares of the rows times a column of `table`, each from `stride` × its first."""
    (values, first), squares = rows, 0.0
    for row in range(first.size):
        start, image = first[row] * stride, 0.0
        for entry in range(values.shape[1]):
            if start + entry < len(table):
                image += values[row, entry] * table[start + entry, side]
        squares += image * image
    return squares


@helper(inline=True)
def _slide_window(row: Floats, last: int, work: Floats, window: Floats) -> None:
    """From the upper triangular root one column on, in `work`, to this column's, in both.

    Roots keep twice the digits that the blocks of the inverse would.
    """
    for i in range(last - 1, -1, -1):  # the last variable leaves, so its column can be emptied
        length = np.sqrt(work[i, i] * work[i, i] + work[i, last] * work[i, last])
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
