"""Coefficients and their covariance from the factor R that `banded_qr` makes.

The unknowns are banded coefficients u, then those of a null space N; the curve's are c = u + Na.
"""

from __future__ import annotations

import numpy as np

from fastnp._loops.compiler.build import helper, loop
from fastnp._loops.linear_algebra.banded_qr import Observations, Prior
from fastnp._loops.splines.values import Steps
from fastnp._types import Floats, Ints


@loop(writes="unknowns whole windows")
def back_substitute(
    data: Observations,
    prior: Prior,
    band: Floats,
    border: Floats,
    steps: Steps,
    unknowns: Floats,
    whole: Floats,
    windows: Floats,
) -> tuple[float, float, float]:
    """Return the hat matrix's trace, the sum of squared residuals, and the penalty at u.

    The last column of `unknowns` becomes u and a, and the others the last columns of R⁻¹; `whole`
    is the same for c. `windows` is a stack of squares of zeros. Square j becomes a root of the
    covariance, given a, of the u alive from j on, and the last is scratch.
    """
    (values, first, y, unreached), (penalty, penalty_first, null, _) = data, prior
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

    trace, zero, one = 0.0, y[:0], np.int64(1)
    for side in range(nullity):
        trace += _squared_image(values, first, zero, whole, side, one)
    for side in range(width):
        trace += _squared_image(values, first, zero, windows, side, np.int64(width))
    squares = _squared_image(values, first, y, whole, nullity, one)
    return (
        trace,
        squares + unreached,
        _squared_image(penalty, penalty_first, zero, unknowns, nullity, one),
    )


@helper()
def _squared_image(
    values: Floats, first: Ints, y: Floats, table: Floats, side: int, stride: np.int64
) -> float:
    """|rows × a column of `table` - y|², for rows from `stride` × first on. y may be empty."""
    squares = 0.0
    for row in range(first.size):
        start, image = first[row] * stride, -y[row] if y.size else 0.0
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
