"""A spline's least-squares problem, reduced in one pass to a few rows for each piece.

On a piece, with u running from 0 to 1 and v = 1 - u, every B-spline of degree d is a positive
combination of the u^a v^(d-a). So the sums of w u^a v^(2d-a) and w y u^a v^(d-a) hold all that
the data says there, and nothing cancels on the way back.
"""

from __future__ import annotations

import numpy as np

from fastnp._loops.compiler.build import helper, loop
from fastnp._loops.compiler.lanes import LANES, add_to, powers
from fastnp._loops.splines.values import BATCH, Steps, find_pieces
from fastnp._types import Floats, Ints

MOST_DEGREE = (LANES - 1) // 2
SQUARES = 2 * LANES  # the place of a piece's sum of w y², after its two kinds of moments
SUMS = SQUARES + 4  # for each piece, with room to keep them aligned

_CELLS = 512  # of equal width; unless x is very uneven, each holds one knot at most
_LEAST_V = 2.0**-60  # keeps u/v finite, and is far below rounding
# A pivot that has fallen to this share of its first value is rounding error.
_SPENT = 1e-14


@loop(writes="partial_sums")
def piece_moments(
    part: int,
    start: int,
    stop: int,
    breaks: Floats,
    steps: Steps,
    units: tuple[float, float, float],
    x: Floats,
    y: Floats,
    weights: Floats,
    partial_sums: Floats,
) -> None:
    """Add up the sums of each piece. `weights` may be empty.

    `units` holds a factor of x, and a shift and then a factor of y. x lies within the breaks.
    """
    sums, (factor, shift, shrink) = partial_sums[part], units
    pieces, ratios, leading = np.empty(BATCH, dtype=np.int64), np.empty(BATCH), np.empty(BATCH)
    guide = np.empty(min(1 + (stop - start) // 2, _CELLS), dtype=np.int64)
    density = (guide.size - 1) / (breaks[-1] - breaks[0])
    count = _fill_guide(breaks, density, guide)
    for first in range(start, stop, BATCH):
        last = first + BATCH if first + BATCH < stop else stop
        points, targets, given = x[first:last], y[first:last], weights[first:last]
        for i in range(points.size):
            pieces[i] = guide[np.uint32((points[i] * factor - breaks[0]) * density)]
        find_pieces(breaks, factor, points, count, pieces)
        for i in range(points.size):
            point, piece = points[i] * factor, pieces[i]
            ratios[i] = point - breaks[np.uint64(piece)]
            leading[i] = breaks[np.uint64(piece + 1)] - point
        for i in range(points.size):
            length = ratios[i] + leading[i]
            ahead = leading[i] + _LEAST_V * length
            remaining, power = ahead / length, 1.0
            for _ in range(len(steps) - 1):
                power *= remaining
            ratios[i], leading[i] = ratios[i] / ahead, power
        for i in range(points.size):
            weight, target = given[i] if given.size else 1.0, (targets[i] - shift) * shrink
            lead, place = leading[i], pieces[i] * SUMS
            terms = powers(lead * weight, ratios[i])
            add_to(sums, place, terms * lead)
            add_to(sums, place + LANES, terms * target)
            sums[place + SQUARES] += weight * target * target


@helper()
def _fill_guide(breaks: Floats, density: float, guide: Ints) -> int:
    """Give each cell a piece to search on from, and return how many pieces a search must try."""
    piece, count = 0, 1
    for cell in range(guide.size):
        guide[cell] = piece
        while piece < breaks.size - 2 and (breaks[piece + 1] - breaks[0]) * density < cell + 1:
            piece += 1
        count = max(count, piece - guide[cell] + 1)
    for cell in range(guide.size):
        guide[cell] = min(guide[cell], breaks.size - 1 - count)
    return count


@loop(writes="scratch values first targets")
def piece_rows(
    knots: Floats,
    steps: Steps,
    sums: Floats,
    scratch: Floats,
    values: Floats,
    first: Ints,
    targets: Floats,
) -> tuple[int, float]:
    """Write rows and targets with the data's normal equations; return their count and |targets|².

    `scratch` holds four squares as wide as a row.
    """
    width = len(steps)
    shapes, gram, moment, column = scratch[0], scratch[1], scratch[2, 0], scratch[3, 0]
    count, explained = 0, 0.0
    for piece in range(sums.size // SUMS):
        own = sums[piece * SUMS :]
        _piece_polynomials(knots, width - 1, piece, shapes, column)
        for a in range(width):
            moment[a] = own[LANES + a]
            for b in range(width):
                gram[a, b] = own[a + b]
        for _ in range(width):  # Cholesky with pivoting, as a piece may hold too few points
            pivot, largest = -1, 0.0
            for a in range(width):
                if gram[a, a] > largest and gram[a, a] > _SPENT * own[2 * a]:
                    pivot, largest = a, gram[a, a]
            if pivot < 0:
                break
            shrink = 1 / np.sqrt(largest)
            first[count], targets[count] = piece, moment[pivot] * shrink
            for a in range(width):
                column[a] = gram[pivot, a] * shrink
            for a in range(width):
                moment[a] -= column[a] * targets[count]
                value = 0.0
                for b in range(width):
                    gram[a, b] -= column[a] * column[b]
                    value += shapes[a, b] * column[b]
                values[count, a] = value
            count, explained = count + 1, explained + targets[count] * targets[count]
    return count, explained


@helper(inline=True)
def _piece_polynomials(
    knots: Floats, degree: int, piece: int, shapes: Floats, carried: Floats
) -> None:
    """`shapes[j, a]` becomes the coefficient of u^a v^(d-a) in the piece's function j."""
    near = knots[piece:]
    left, right = near[degree], near[degree + 1]
    shapes[0, 0] = 1.0
    for step in range(1, degree + 1):
        for a in range(step + 1):
            carried[a] = 0.0
        for j in range(step):
            low, high = near[degree + j + 1 - step], near[degree + j + 1]
            inverse, below = 1 / (high - low), 0.0
            for a in range(step + 1):
                here = shapes[j, a] * inverse if a < step else 0.0
                shapes[j, a] = carried[a] + (high - left) * here + (high - right) * below
                carried[a] = (left - low) * here + (right - low) * below
                below = here
        for a in range(step + 1):
            shapes[step, a] = carried[a]
