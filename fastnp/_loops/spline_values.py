"""B-splines and their derivatives at points, by the recurrence of Cox and de Boor.

`knots` holds the breakpoints with `degree` more on each side, so that the functions numbered
`piece` to `piece + degree` are those alive between breakpoints `piece` and `piece + 1`.
"""

from __future__ import annotations

import numpy as np

from fastnp._loops.build import helper, loop, prange
from fastnp._types import Floats, Ints

_BLOCK = 1024


@helper(inline=True)
def local_values(knots: Floats, piece: int, offset: float, derivative: int, out: Floats) -> None:
    """Fill `out` with a derivative of the functions alive at `offset` past the piece's start."""
    degree = out.size - 1
    at = piece + degree
    out[0] = 1.0 if derivative <= degree else 0.0
    for step in range(1, degree + 1):
        carried = 0.0
        for j in range(step):
            low, high = knots[at + j + 1 - step], knots[at + j + 1]
            share = out[j] / (high - low)
            if step > degree - derivative:
                out[j], carried = carried - step * share, step * share
            else:
                out[j] = carried + (high - knots[at] - offset) * share
                carried = (knots[at] - low + offset) * share
        out[step] = carried


@loop(writes="values first")
def spline_values(
    knots: Floats, points: Floats, derivative: int, values: Floats, first: Ints
) -> None:
    """Rows of the design, continued linearly beyond the breakpoints.

    On entry, `first` counts the breakpoints after the first that lie at or below each point.
    """
    for block in prange((points.size + _BLOCK - 1) // _BLOCK):
        start = np.int64(block) * _BLOCK
        stop = start + _BLOCK
        _values_block(knots, points[start:stop], derivative, values[start:stop], first[start:stop])


@helper()
def _values_block(
    knots: Floats, points: Floats, derivative: int, values: Floats, first: Ints
) -> None:
    width = values.shape[1]
    breaks = knots[width - 1 : knots.size - width + 1]
    here = np.empty(width)
    for row in range(points.size):
        point = points[row]
        piece = first[row] = min(first[row], breaks.size - 2)
        inside = breaks[0] if point < breaks[0] else min(point, breaks[-1])
        local_values(knots, piece, inside - breaks[piece], derivative, here)
        for j in range(width):
            values[row, j] = here[j]
        if point != inside:  # NaN too
            local_values(knots, piece, inside - breaks[piece], 1, here)
            for j in range(width):
                if derivative == 0:
                    values[row, j] += here[j] * (point - inside)
                elif derivative > 1 or np.isnan(point):
                    values[row, j] = np.nan if np.isnan(point) else 0.0


@loop(writes="values")
def values_at_nodes(
    knots: Floats, nodes: Floats, node_weights: Floats, derivative: int, values: Floats
) -> None:
    """`values[piece, node]` is a derivative there, times the root of its quadrature weight.

    `nodes` and `node_weights` are a rule for [0, 1].
    """
    pieces, _, width = values.shape
    for piece in range(pieces):
        length = knots[piece + width] - knots[piece + width - 1]
        for node in range(nodes.size):
            row, root = values[piece, node], np.sqrt(length * node_weights[node])
            local_values(knots, piece, length * nodes[node], derivative, row)
            for j in range(width):
                row[j] *= root
