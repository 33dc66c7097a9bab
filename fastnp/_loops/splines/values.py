"""B-splines and their derivatives at points, by the recurrence of Cox and de Boor.

`knots` holds the breakpoints with `degree` more on each side, so that the functions numbered
`piece` to `piece + degree` are those alive between breakpoints `piece` and `piece + 1`. The degree
arrives as the length of a tuple, which the compiler knows, so that it can unroll the recurrence.
"""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from fastnp._loops.compiler.build import helper, loop
from fastnp._types import Floats, Ints

Steps: TypeAlias = tuple[int, ...]  # one entry for each function alive at a point

BATCH = 512  # points placed side by side, so that no search waits for its last comparison


@helper()
def find_pieces(breaks: Floats, factor: float, points: Floats, count: int, pieces: Ints) -> None:
    """Move on to the piece, among the next `count`, nearest each of `points * factor`."""
    while count > 1:
        half = count >> 1
        for i in range(points.size):
            pieces[i] += half * (breaks[np.uint64(pieces[i] + half)] <= points[i] * factor)
        count -= half


@helper(inline=True)
def _local_values(
    knots: Floats, steps: Steps, piece: int, offset: float, derivative: int, out: Floats
) -> None:
    """Fill `out` with a derivative of the functions alive at `offset` past the piece's start."""
    degree = len(steps) - 1
    near = knots[piece:]
    out[0] = 1.0 if derivative <= degree else 0.0
    for step in range(1, degree + 1):
        carried = 0.0
        for j in range(step):
            low, high = near[degree + j + 1 - step], near[degree + j + 1]
            share = out[j] / (high - low)
            differenced = step > degree - derivative
            falling = -step if differenced else high - near[degree] - offset
            rising = step if differenced else near[degree] - low + offset
            out[j], carried = carried + falling * share, rising * share
        out[step] = carried


@loop(writes="values first")
def spline_values(
    part: int,
    start: int,
    stop: int,
    knots: Floats,
    steps: Steps,
    points: Floats,
    factor: float,
    derivative: int,
    values: Floats,
    first: Ints,
) -> None:
    """Rows of the design at `points * factor`, continued linearly beyond the breakpoints.

    `first` arrives as zeros.
    """
    width = len(steps)
    breaks, here = knots[width - 1 : knots.size - width + 1], np.empty(width)
    points, values, first = points[start:stop], values[start:stop], first[start:stop]
    for row in range(points.size):
        if row % BATCH == 0:
            find_pieces(breaks, factor, points[row : row + BATCH], breaks.size - 1, first[row:])
        point, piece = points[row] * factor, first[row]
        inside = breaks[0] if point < breaks[0] else breaks[-1] if point > breaks[-1] else point
        for again in range(1 + (point != inside)):  # beyond the ends, and for NaN, add the slope
            order = 1 if again else derivative
            _local_values(knots, steps, piece, inside - breaks[piece], order, here)
            for j in range(width):
                if not again:
                    values[row, j] = here[j]
                elif derivative == 0 or point != point:
                    values[row, j] += here[j] * (point - inside)
                elif derivative > 1:
                    values[row, j] = 0.0


@loop(writes="values first")
def values_at_nodes(
    knots: Floats, steps: Steps, rule: Floats, derivative: int, values: Floats, first: Ints
) -> None:
    """A derivative at each node of each piece, times the root of the node's quadrature weight.

    `rule` holds the nodes and the weights for [0, 1].
    """
    width, nodes = len(steps), rule.shape[1]
    for row in range(len(values)):
        piece = first[row] = row // nodes
        length = knots[piece + width] - knots[piece + width - 1]
        _local_values(knots, steps, piece, length * rule[0, row % nodes], derivative, values[row])
        root = np.sqrt(length * rule[1, row % nodes])
        for j in range(width):
            values[row, j] *= root


@loop(writes="powers")
def power_coefficients(knots: Floats, steps: Steps, powers: Floats) -> None:
    """Make column k, of zeros, the coefficients of a polynomial of degree k, after Marsden."""
    centre = knots[knots.size // 2]
    for row in range(len(powers) if powers.size else 0):
        powers[row, 0] = 1.0
        for shift in range(1, len(steps)):
            for k in range(powers.shape[1] - 1, 0, -1):
                powers[row, k] += powers[row, k - 1] * (knots[row + shift] - centre)


@loop(writes="breaks")
def even_quantiles(ordered: Floats, breaks: Floats) -> bool:
    """Fill `breaks` with evenly spaced quantiles, ends included; return whether they all differ."""
    pieces, previous, differ = breaks.size - 1, -np.inf, True
    for j in range(breaks.size):
        below, remainder = divmod(j * (ordered.size - 1), pieces)
        value = ordered[below]
        if remainder:
            value += remainder / pieces * (ordered[below + 1] - value)
        differ &= value > previous
        breaks[j] = previous = value
    return differ
