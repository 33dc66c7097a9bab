"""Direct sums of a product kernel times monomials, over the leaves within reach of each query."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastnp._loops.compiler.build import helper, loop
from fastnp._loops.compiler.lanes import LANES, load, spread, total
from fastnp._loops.kernels.exponential import LOG2_E, exponential, rough_power_of_two
from fastnp._loops.kernels.tree_search import (
    CURVATURE,
    LEAF,
    PROBE_ROWS,
    QUERY,
    Boxes,
    Powers,
    Window,
    aim,
    compact,
    compact_values,
    find_leaves,
    gaussian_logs,
)
from fastnp._types import Floats, Ints

# Below this log kernel value, rounding can put a point far above the nearest, or overflow.
_LOST_LOG_SCALE = -1e15


class Terms(NamedTuple):
    """What is summed."""

    values: Floats  # (channel, leaf, LEAF)
    # Monomial m > 0 is monomial recipe[m, 0] times x - t in column recipe[m, 1]; monomial 0 is 1.
    recipe: Ints
    later_monomials: int  # channels after the first need only this many
    squared: bool


@loop(writes="sums log_scales")
def tree_sums(
    part: int,
    start: int,
    stop: int,
    boxes: Boxes,
    window: Window,
    powers: Powers,
    terms: Terms,
    mirrors: Floats | None,
    queries: Floats,
    sums: Floats,
    log_scales: Floats,
) -> None:
    """Add to `sums[query, channel, monomial]`, with the kernel divided by exp(log scale).

    `mirrors` has a row (column, wall, sign, shift) for each image of the query, sorted by column.
    In that column, the kernel is also centred at wall + sign·(t - wall) + shift. A query with a
    NaN has that log scale; one at infinity has sums of 0.
    """
    (points, low, high, _), (widths, margin) = boxes, window
    values, recipe, later_monomials, squared = terms
    probe, leaves = np.empty((PROBE_ROWS, widths.size)), np.empty(len(points), dtype=np.int64)
    products = np.empty((len(recipe) + 1, LEAF))
    kernel, spare = products[0], products[-1]
    for query in range(start, stop):
        log_scales[query] = 0.0
        for value in queries[query]:
            if not np.isfinite(value):
                log_scales[query] -= abs(value)
        if log_scales[query] != 0:
            continue
        log_scales[query] = log_scale = aim(probe, queries[query], boxes, widths, powers, leaves)
        for found in range(find_leaves(probe, low, high, widths, powers, -margin, leaves)[0]):
            leaf = leaves[found]
            if powers is None:
                gaussian_logs(probe, points, leaf, LOG2_E, kernel)
                if log_scale < _LOST_LOG_SCALE:
                    for i in range(LEAF):
                        kernel[i] = min(kernel[i], 0.0) if kernel[i] == kernel[i] else -np.inf
                for i in range(LEAF):
                    kernel[i] = rough_power_of_two(kernel[i])
            else:
                compact_values(probe, points, leaf, widths, powers, kernel)
            if mirrors is not None:
                floor = log_scale - margin
                _add_images(probe, points[leaf], widths, powers, mirrors, floor, spare, kernel)
            if squared:
                for i in range(LEAF):
                    kernel[i] *= kernel[i]
            for monomial in range(1, len(recipe)):
                parent, column = recipe[monomial, 0], recipe[monomial, 1]
                t = probe[QUERY, column]
                for i in range(LEAF):
                    offset = points[leaf, column, i] - t
                    products[monomial, i] = products[np.uint64(parent), i] * offset
            for channel in range(len(values)):
                for monomial in range(later_monomials if channel else len(recipe)):
                    # In lanes, since a sum that the compiler reorders can differ between builds.
                    lanes, first = spread(0.0), (channel * len(points) + leaf) * LEAF
                    for i in range(0, LEAF, LANES):
                        lanes += load(products, monomial * LEAF + i) * load(values, first + i)
                    sums[query, channel, monomial] += total(lanes)


@helper()
def _add_images(
    probe: Floats,
    points: Floats,
    widths: Floats,
    powers: Powers,
    mirrors: Floats,
    floor: float,
    gains: Floats,
    kernel: Floats,
) -> None:
    """Multiply in, for each column, 1 + the images' kernel values over the query's own.

    No image is nearer to a point than the query is, so the ratios are at most 1.
    """
    mirror = 0
    for column in range(widths.size):
        t, curvature, width = probe[QUERY, column], probe[CURVATURE, column], widths[column]
        for i in range(LEAF):
            gains[i] = 1.0
        while mirror < len(mirrors) and mirrors[mirror, 0] == column:
            wall, sign, shift = mirrors[mirror, 1], mirrors[mirror, 2], mirrors[mirror, 3]
            mirror += 1
            step = (sign - 1) * (t - wall) + shift  # from the query to its image
            clearance = abs(step) / 2  # no point is nearer to the image than this
            if powers is None:
                if clearance * clearance * curvature > floor:
                    for i in range(LEAF):
                        offset = points[column, i] - t
                        gains[i] += exponential(curvature * step * (step - 2 * offset))
            elif clearance <= width:
                for i in range(LEAF):
                    offset = points[column, i] - t
                    direct = compact(offset, width, powers)
                    gains[i] += (
                        compact(offset - step, width, powers) / direct if direct > 0 else 0.0
                    )
        for i in range(LEAF):
            kernel[i] *= gains[i]
