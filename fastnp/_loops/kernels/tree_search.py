"""Find the points that matter to a query in a tree of boxes, and their kernel values.

Gaussian values are relative to that of a reference point near the query. They come from
(x - t)² - (r - t)² = (x - r)(x - r + 2(r - t)), which neither underflows nor cancels far from
the data.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from fastnp._loops.compiler.build import helper, loop, multiply_add
from fastnp._loops.compiler.lanes import LANES
from fastnp._types import Floats, Ints

# Points in a leaf: enough to repay the visit, few enough that boxes follow a kernel's outline.
LEAF = 10 * LANES
# A reference whose kernel value is at least exp(-this) of the peak is as good as the nearest.
_NEAR_ENOUGH = 2.0
# Queries further away than this many units are moved in, so that their slopes stay finite.
FARTHEST = 1e300


class Boxes(NamedTuple):
    """A binary tree whose root is node 1, and in which node k has children 2k and 2k + 1."""

    points: Floats  # (leaf, column, LEAF); the last leaf is padded with copies of its last point
    low: Floats  # (node, column); above `high` for a node with no points
    high: Floats
    units: Floats  # of each column, in which all of these are measured


class Window(NamedTuple):
    """The size of a product kernel whose peak is 1."""

    widths: Floats  # of each column: the Gaussian's standard deviation, or the support's radius
    margin: float  # Gaussian values under exp(-margin) of the reference's may be left out


# A compact kernel is (1 - |u|^inner)^outer. `None` is the Gaussian; as an argument of its own,
# it spares compiling the other kind's code.
Powers = tuple[int, int] | None

# A probe is a table with these rows and a column for each of the data's. In each column,
# log K(x) - log K(r) = (x - r)((x - r) curvature + slope), for the reference r.
QUERY, REFERENCE, CURVATURE, _SLOPE, PROBE_ROWS = range(5)


@loop(writes="boxes")
def fill_boxes(x: Floats, order: Ints, boxes: Boxes) -> None:
    """Deal the rows of `x` into leaves in `order`, and enclose them."""
    points, low, high, units = boxes
    first_leaf = len(low) // 2
    for node in range(len(low) - 1, 0, -1):
        leaf = node - first_leaf
        for column in range(units.size):
            least, most = np.inf, -np.inf
            if leaf < 0:
                least = min(low[2 * node, column], low[2 * node + 1, column])
                most = max(high[2 * node, column], high[2 * node + 1, column])
            for i in range(LEAF if 0 <= leaf < len(points) else 0):
                row = np.uint64(order[np.uint64(min(leaf * LEAF + i, order.size - 1))])
                value = points[leaf, column, i] = x[row, column] / units[column]
                least, most = min(least, value), max(most, value)
            low[node, column], high[node, column] = least, most


@helper()
def aim(
    probe: Floats, query: Floats, boxes: Boxes, widths: Floats, powers: Powers, leaves: Ints
) -> float:
    """Point `probe` at `query`, which is in the units of x, and return the reference's log
    kernel value. `leaves` is scratch space.
    """
    points, low, high, units = boxes
    for column in range(query.size):
        t = probe[QUERY, column] = max(min(query[column] / units[column], FARTHEST), -FARTHEST)
        probe[CURVATURE, column] = -0.5 / (widths[column] * widths[column])
        # No box is nearer than this corner of the root's, so the descent compares exactly.
        _refer_to(probe, column, max(min(t, high[1, column]), low[1, column]))
    log_scale = 0.0
    if powers is None:
        node, first_leaf = np.int64(1), low.shape[0] // 2
        # An empty box has a ceiling of -inf or NaN, so the descent ends at a leaf that exists.
        while node < first_leaf:
            node *= 2
            node += _ceiling(probe, low, high, node + 1) > _ceiling(probe, low, high, node)
        for column in range(query.size):
            log_scale += _refer_to(probe, column, points[node - first_leaf, column, 0])
        log_scale = _approach(probe, points[node - first_leaf], log_scale)
        if log_scale < -_NEAR_ENOUGH:
            for found in range(find_leaves(probe, low, high, widths, powers, 0.0, leaves)[0]):
                other = first_leaf + leaves[found]
                if other != node and not _ceiling(probe, low, high, other) <= 0:
                    log_scale = _approach(probe, points[leaves[found]], log_scale)
    return log_scale


@helper()
def find_leaves(
    probe: Floats,
    low: Floats,
    high: Floats,
    widths: Floats,
    powers: Powers,
    floor: float,
    leaves: Ints,
) -> tuple[int, float]:
    """List the leaves in the support, or with a Gaussian log value above `floor`.

    Return their number, and the greatest log value that the other leaves could have.
    """
    node, first_leaf, count, beyond = np.int64(1), low.shape[0] // 2, 0, -np.inf
    while node:
        matters = True
        if powers is None:
            ceiling = _ceiling(probe, low, high, node)
            matters = not ceiling < floor  # NaN, from overflow, may be
            beyond = beyond if matters else max(beyond, ceiling)
        else:
            for column in range(widths.size):
                t = probe[QUERY, column]
                matters &= max(low[node, column] - t, t - high[node, column]) <= widths[column]
        if matters and node < first_leaf:
            node *= 2
            continue
        if matters and node - first_leaf < leaves.size:
            leaves[count] = node - first_leaf
            count += 1
        while node & 1:  # up past every right child, then across
            node >>= 1
        node += node > 0
    return count, beyond


@helper(inline=True)
def gaussian_logs(probe: Floats, points: Floats, leaf: int, factor: float, logs: Floats) -> None:
    """The log kernel values of a leaf's points, less the reference's, times `factor`."""
    for column in range(probe.shape[1]):
        reference = probe[REFERENCE, column]
        curvature, slope = factor * probe[CURVATURE, column], factor * probe[_SLOPE, column]
        for i in range(LEAF):
            offset = points[leaf, column, i] - reference
            rate = multiply_add(offset, curvature, slope)
            logs[i] = multiply_add(offset, rate, logs[i] if column else 0.0)


@helper(inline=True)
def compact_values(
    probe: Floats, points: Floats, leaf: int, widths: Floats, powers: Powers, values: Floats
) -> None:
    """The kernel values of a leaf's points."""
    for i in range(LEAF):
        values[i] = 1.0
    for column in range(widths.size):
        t, radius = probe[QUERY, column], widths[column]
        for i in range(LEAF):
            values[i] *= compact(points[leaf, column, i] - t, radius, powers)


@helper(inline=True)
def compact(offset: float, radius: float, powers: Any) -> float:
    """The compact kernel at `offset`, with no branch."""
    inner, outer = powers
    u = abs(offset) * (1 / radius)
    base = 1 - u * (u if inner > 1 else 1.0) * (u if inner > 2 else 1.0)
    value = (base if outer > 0 else 1.0) * (base if outer > 1 else 1.0)
    return value * (base if outer > 2 else 1.0) if abs(offset) <= radius else 0.0


@helper(inline=True)
def _ceiling(probe: Floats, low: Floats, high: Floats, node: np.int64) -> float:
    """The greatest Gaussian log value in a node's box, less the reference's."""
    total = 0.0
    for column in range(probe.shape[1]):
        closest = max(min(probe[QUERY, column], high[node, column]), low[node, column])
        total += _log_ratio(probe, column, closest)
    return total


@helper()
def _approach(probe: Floats, points: Floats, log_scale: float) -> float:
    """Move the reference to any nearer point of a leaf."""
    for i in range(points.shape[1]):
        if log_scale >= -_NEAR_ENOUGH:
            break
        gain = log_value = 0.0
        for column in range(points.shape[0]):
            gain += _log_ratio(probe, column, points[column, i])
            offset = points[column, i] - probe[QUERY, column]
            log_value += offset * offset * probe[CURVATURE, column]
        # The gain tells near-equals apart, but overflows if the reference is very far away.
        if gain > 0 or log_value > log_scale / 2:
            log_scale = 0.0
            for column in range(points.shape[0]):
                log_scale += _refer_to(probe, column, points[column, i])
    return log_scale


@helper(inline=True)
def _log_ratio(probe: Floats, column: int, x: float) -> float:
    offset = x - probe[REFERENCE, column]
    return offset * (offset * probe[CURVATURE, column] + probe[_SLOPE, column])


@helper(inline=True)
def _refer_to(probe: Floats, column: int, x: float) -> float:
    """Move one column of the reference, and return that column's log kernel value."""
    offset, curvature = x - probe[QUERY, column], probe[CURVATURE, column]
    probe[REFERENCE, column], probe[_SLOPE, column] = x, 2 * offset * curvature
    return offset * offset * curvature
