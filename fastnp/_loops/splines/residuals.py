"""What a spline's residuals still hold: a pattern along x, or a spread that changes."""

from __future__ import annotations

import numpy as np

from fastnp._loops.compiler.build import helper, loop
from fastnp._loops.splines.values import find_pieces
from fastnp._types import Floats, Ints

_ROUNDING = 1e-12
_CELLS = 16  # of equal width, in each piece
_SPREAD_EVIDENCE = 2.0  # the fall in cross-validated deviance that a changing spread must bring


@loop()
def residual_pattern(
    breaks: Floats,
    factor: float,
    x: Floats,
    residuals: Floats,
    weights: Floats,
    size: float,
    df: float,
) -> float:
    """A normal score, from the sums of residuals in cells along `x * factor`.

    It is the larger of two: for neighbours that agree (Durbin and Watson, 1950), and for sums too
    large for the spread within cells. `weights` sum to `size`, or are empty.
    """
    pieces = np.empty(x.size, dtype=np.int64)
    sums = np.empty(((breaks.size - 1) * _CELLS, 2))
    for i in range(x.size):
        pieces[i] = 0
    for cell in range(len(sums)):
        sums[cell, 0] = sums[cell, 1] = 0.0
    find_pieces(breaks, factor, x, breaks.size - 1, pieces)
    total = 0.0
    for i in range(x.size):
        piece, weight = pieces[i], weights[i] if weights.size else 1.0
        share = (x[i] * factor - breaks[piece]) / (breaks[piece + 1] - breaks[piece])
        cell = piece * _CELLS + min(max(int(share * _CELLS), 0), _CELLS - 1)
        sums[cell, 0] += weight
        sums[cell, 1] += weight * residuals[i]
        total += weight * residuals[i] * residuals[i]
    count = between = previous = products = squares = 0.0
    for cell in range(len(sums)):
        if sums[cell, 0] > 0:
            value = sums[cell, 1] / np.sqrt(sums[cell, 0])
            count, between = count + 1, between + value * value
            products, squares = products + value * previous, squares + (value * previous) ** 2
            previous = value
    # A smoother leaves neighbours a correlation of about -df / count.
    score = products / np.sqrt(squares) + df / np.sqrt(count) if squares > 0 else 0.0
    if size > 2 * count and between > 0:
        within = max(total - between, _ROUNDING * total)  # repeated rows leave nothing
        score = max(score, excess_score(between, count, within, size - count))
    return score


@helper(inline=True)
def excess_score(between: float, count: float, within: float, left: float) -> float:
    """Fisher's z of two sums of squares on `count` and `left` degrees of freedom, standardised."""
    return np.log(between / count * left / within) / np.sqrt(2 / count + 2 / left)


@loop(writes="variances")
def piece_variances(
    values: Floats,
    first: Ints,
    y: Floats,
    squares: Floats,
    coef: Floats,
    size: float,
    df: float,
    variances: Floats,
) -> float:
    """Smooth the noise's variance along the pieces, and return a typical one's degrees of freedom.

    That is 0 unless the spread clearly changes. The rows are a `Reduced`'s, and `squares` its sums
    of y² by piece. The kernel is exponential, with the width that best predicts each piece from
    the others. `variances` has six rows, and the answer is the first.
    """
    if df > size / 3:  # the residuals are then mostly the fit's own doing
        return 0.0
    found, rows, counts, sums = variances[0], variances[1], variances[2], variances[3]
    near_counts, near_sums, pieces = variances[4], variances[5], squares.size
    for piece in range(pieces):
        counts[piece], sums[piece] = 0.0, squares[piece]
    for row in range(first.size):
        fit = one = 0.0
        for entry in range(values.shape[1]):
            fit += values[row, entry] * coef[(first[row] + entry) % coef.size]
            one += values[row, entry]
        counts[first[row]] += one * one
        sums[first[row]] += fit * (fit - 2 * y[row])
    width, constant, best, left = np.inf, 0.0, np.inf, 1 - df / size
    while width > 0.5:
        decay, count, total, deviance = np.exp(-1 / width), 0.0, 0.0, 0.0
        for piece in range(pieces):
            near_counts[piece], near_sums[piece] = count, total
            count, total = decay * (count + counts[piece]), decay * (total + sums[piece])
        count = total = 0.0
        for piece in range(pieces - 1, -1, -1):
            near_counts[piece] += count
            near_sums[piece] += total
            count, total = decay * (count + counts[piece]), decay * (total + sums[piece])
            if not near_sums[piece] > 0 < near_counts[piece]:
                deviance = np.inf
                break
            variance = near_sums[piece] / near_counts[piece]
            deviance += counts[piece] * np.log(variance) + sums[piece] / variance
        if deviance >= best:
            break
        best = deviance
        for piece in range(pieces):
            rows[piece] = near_counts[piece] + counts[piece]
            found[piece] = (near_sums[piece] + sums[piece]) / (rows[piece] * left)
        constant, width = (deviance, pieces / 6) if width == np.inf else (constant, width / 2)
    if not constant - best > _SPREAD_EVIDENCE:
        return 0.0
    count = 0.0
    for piece in range(pieces):
        count += 2 * rows[piece] / pieces  # such a kernel is worth twice the sum of its weights
    return min(count, size) * left
