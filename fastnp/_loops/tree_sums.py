"""Direct sums of a product kernel times monomials, over the leaves within reach of each query."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastnp._loops.build import helper, loop, prange
from fastnp._loops.exponential import LOG2_E, exponential, rough_power_of_two
from fastnp._loops.tree_search import (
    LEAF,
    Boxes,
    Probe,
    Window,
    aim,
    compact,
    compact_values,
    difference,
    find_leaves,
    gaussian_logs,
    new_probe,
)
from fastnp._types import Floats, Ints

# Runs of queries are dealt to blocks in turn: neighbours share the cache, and threads the load.
_BLOCKS, _RUNS_A_BLOCK = 64, 8


class Terms(NamedTuple):
    """What is summed."""

    values: Floats  # (channel, leaf, LEAF)
    # Monomial m > 0 is monomial recipe[m, 0] times x - t in column recipe[m, 1]; monomial 0 is 1.
    recipe: Ints
    later_monomials: int  # channels after the first need only this many
    # Images of the query, a row (column, wall, sign, shift) each, sorted by column. In that
    # column the kernel is also centred at wall + sign (t - wall) + shift.
    mirrors: Floats
    squared: bool


@loop(writes="sums levels")
def tree_sums(
    boxes: Boxes, window: Window, terms: Terms, queries: Floats, sums: Floats, levels: Floats
) -> None:
    """Add to `sums[query, channel, monomial]`, with the kernel divided by `exp(levels[query])`."""
    for block in prange(min(_BLOCKS, levels.size)):
        _sum_block(boxes, window, terms, queries, np.int64(block), sums, levels)


@helper(reorder=True)
def _sum_block(
    boxes: Boxes,
    window: Window,
    terms: Terms,
    queries: Floats,
    block: int,
    sums: Floats,
    levels: Floats,
) -> None:
    points, values, recipe = boxes.points, terms.values, terms.recipe
    probe = new_probe(window)
    leaves = np.empty(points.shape[0], dtype=np.int64)
    products = np.empty((recipe.shape[0], LEAF))
    kernel, gains = products[0], np.empty(LEAF)
    run = 1 + levels.size // (_BLOCKS * _RUNS_A_BLOCK)
    for turn in range(run * _RUNS_A_BLOCK):
        query = (turn // run * _BLOCKS + block) * run + turn % run
        if query >= levels.size:
            break
        levels[query] = level = aim(probe, queries[query], boxes, window, leaves)
        for found in range(find_leaves(probe, boxes, window, -window.margin, leaves)):
            leaf = leaves[found]
            if window.inner:
                compact_values(probe, points, leaf, window, kernel)
            else:
                gaussian_logs(probe, points, leaf, LOG2_E, kernel)
                for i in range(LEAF):
                    kernel[i] = rough_power_of_two(kernel[i])
            if terms.mirrors.size:
                _add_images(probe, points, leaf, window, terms.mirrors, level, gains, kernel)
            if terms.squared:
                for i in range(LEAF):
                    kernel[i] *= kernel[i]
            for monomial in range(1, recipe.shape[0]):
                parent, column = recipe[monomial, 0], recipe[monomial, 1]
                t = probe.query[column]
                for i in range(LEAF):
                    products[monomial, i] = products[parent, i] * difference(
                        points[leaf, column, i], t
                    )
            for channel in range(values.shape[0]):
                for monomial in range(terms.later_monomials if channel else recipe.shape[0]):
                    total = 0.0
                    for i in range(LEAF):
                        total += products[monomial, i] * values[channel, leaf, i]
                    sums[query, channel, monomial] += total


@helper()
def _add_images(
    probe: Probe,
    points: Floats,
    leaf: int,
    window: Window,
    mirrors: Floats,
    level: float,
    gains: Floats,
    kernel: Floats,
) -> None:
    """Multiply in, for each column, 1 + the images' kernel values over the query's own.

    No image is nearer to a point than the query is, so the ratios are at most 1.
    """
    mirror = 0
    for column in range(probe.query.size):
        t, width, curvature = probe.query[column], window.widths[column], probe.curvature[column]
        for i in range(LEAF):
            gains[i] = 1.0
        while mirror < mirrors.shape[0] and mirrors[mirror, 0] == column:
            wall, sign, shift = mirrors[mirror, 1], mirrors[mirror, 2], mirrors[mirror, 3]
            mirror += 1
            step = (sign - 1) * (t - wall) + shift  # from the query to its image
            clearance = abs(step) / 2  # no point is nearer to the image than this
            if window.inner and clearance <= width:
                for i in range(LEAF):
                    offset = points[leaf, column, i] - t
                    own = compact(offset, width, window.inner, window.outer)
                    image = compact(offset - step, width, window.inner, window.outer)
                    gains[i] += image / own if own > 0 else 0.0
            elif not window.inner and clearance * clearance * curvature > level - window.margin:
                for i in range(LEAF):
                    offset = points[leaf, column, i] - t
                    gains[i] += exponential(curvature * step * (step - 2 * offset))
        for i in range(LEAF):
            kernel[i] *= gains[i]
