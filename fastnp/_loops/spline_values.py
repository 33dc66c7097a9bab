"""B-splines and their derivatives at points, by the recurrence of Cox and de Boor.

`knots` holds the breakpoints with `degree` more on each side, so that the functions numbered
`piece` to `piece + degree` are those alive between breakpoints `piece` and `piece + 1`. The degree
arrives as the length of a tuple, which the compiler knows, so that it can unroll the recurrence.
"""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from fastnp._loops.build import helper, loop, prange
from fastnp._loops.search import BATCH, Table, search_batch
from fastnp._types import Floats, Ints

Steps: TypeAlias = tuple[int, ...]  # one entry for each function alive at a point

_BLOCK = 4 * BATCH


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
    knots: Floats,
    steps: Steps,
    table: Table,
    points: Floats,
    factor: float,
    derivative: int,
    values: Floats,
    first: Ints,
) -> None:
    """Rows of the design at `points * factor`, continued linearly beyond the breakpoints.

    `table` indexes the breakpoints after the first.
    """
    for block in prange((points.size + _BLOCK - 1) // _BLOCK):
        start = np.int64(block) * _BLOCK
        _values_block(
            knots, steps, table, points[start : start + _BLOCK], factor, derivative,
            values[start:], first[start:],
        )  # fmt: skip


@helper()
def _values_block(
    knots: Floats,
    steps: Steps,
    table: Table,
    points: Floats,
    factor: float,
    derivative: int,
    values: Floats,
    first: Ints,
) -> None:
    width = len(steps)
    breaks = knots[width - 1 : knots.size - width + 1]
    positions, here = np.empty(points.size), np.empty(width)
    for row in range(points.size):
        positions[row] = points[row] * factor
    search_batch(breaks[1:], table, positions, first)
    for row in range(points.size):
        point = positions[row]
        piece = first[row] = min(first[row], breaks.size - 2)
        inside = breaks[0] if point < breaks[0] else min(point, breaks[-1])
        for again in range(1 + (point != inside)):  # beyond the ends, and for NaN, add the slope
            order = 1 if again else derivative
            _local_values(knots, steps, piece, inside - breaks[piece], order, here)
            for j in range(width):
                if not again:
                    values[row, j] = here[j]
                elif derivative == 0 or np.isnan(point):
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
