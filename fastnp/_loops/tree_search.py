"""Find the points that matter to a query in a tree of boxes, and their kernel values.

Gaussian values are relative to that of a reference point near the query. They come from
(x - t)² - (r - t)² = (x - r)(x - r + 2(r - t)), which neither underflows nor cancels far from
the data.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastnp._loops.build import helper
from fastnp._types import Floats, Ints

# Points in a leaf: enough to repay the visit, few enough that boxes follow a kernel's outline.
LEAF = 128
# A reference whose kernel value is at least exp(-this) of the peak is as good as the nearest.
_NEAR_ENOUGH = 0.5


class Boxes(NamedTuple):
    """A binary tree whose root is node 1, and in which node k has children 2k and 2k + 1."""

    points: Floats  # (leaf, column, LEAF); the last leaf is padded with copies of its last point
    low: Floats  # (node, column); above `high` for a node with no points
    high: Floats


class Window(NamedTuple):
    """A product kernel whose peak is 1: Gaussian if `inner` is 0, or (1 - |u|^inner)^outer."""

    widths: Floats  # of each column: the Gaussian's standard deviation, or the support's radius
    inner: int
    outer: int
    margin: float  # Gaussian values under exp(-margin) of the reference's may be left out


class Probe(NamedTuple):
    """A query. In each column, log K(x) - log K(r) = (x - r)((x - r) curvature + slope)."""

    query: Floats
    reference: Floats
    curvature: Floats
    slope: Floats


@helper()
def new_probe(window: Window) -> Probe:
    width = window.widths.size
    probe = Probe(np.empty(width), np.empty(width), np.empty(width), np.empty(width))
    for column in range(width):
        probe.curvature[column] = -0.5 / (window.widths[column] * window.widths[column])
    return probe


@helper()
def aim(probe: Probe, query: Floats, boxes: Boxes, window: Window, leaves: Ints) -> float:
    """Point `probe` at `query`, and return the reference's log kernel value.

    `leaves` is scratch space.
    """
    for column in range(query.size):
        probe.query[column] = query[column]
        # No box is nearer than this corner of the root's, so the descent compares exactly.
        corner = max(min(query[column], boxes.high[1, column]), boxes.low[1, column])
        _refer_to(probe, column, corner)
    if window.inner:
        return 0.0
    node, first_leaf = 1, boxes.low.shape[0] // 2
    while node < first_leaf:
        node = 2 * node + (_ceiling(probe, boxes, 2 * node + 1) > _ceiling(probe, boxes, 2 * node))
    # An empty box has a ceiling of -inf or NaN, so the descent ends at a leaf that exists.
    level = 0.0
    for column in range(query.size):
        level += _refer_to(probe, column, boxes.points[node - first_leaf, column, 0])
    level = _approach(probe, boxes.points, node - first_leaf, level)
    if level < -_NEAR_ENOUGH:
        for found in range(find_leaves(probe, boxes, window, 0.0, leaves)):
            if _ceiling(probe, boxes, first_leaf + leaves[found]) > 0:
                level = _approach(probe, boxes.points, leaves[found], level)
    return level


@helper()
def find_leaves(probe: Probe, boxes: Boxes, window: Window, floor: float, leaves: Ints) -> int:
    """List and count the leaves in the support, or with a Gaussian log value above `floor`."""
    node, first_leaf, count = 1, boxes.low.shape[0] // 2, 0
    while True:
        if window.inner:
            reached = True
            for column in range(probe.query.size):
                t, radius = probe.query[column], window.widths[column]
                reached &= max(boxes.low[node, column] - t, t - boxes.high[node, column]) <= radius
        else:
            reached = _ceiling(probe, boxes, node) >= floor
        if reached and node < first_leaf:
            node *= 2
            continue
        if reached and node - first_leaf < leaves.size:
            leaves[count] = node - first_leaf
            count += 1
        while node & 1:
            node >>= 1
        if node == 0:
            return count
        node += 1


@helper(reorder=True, inline=True)
def gaussian_logs(probe: Probe, points: Floats, leaf: int, factor: float, logs: Floats) -> None:
    """The log kernel values of a leaf's points, less the reference's, times `factor`."""
    width = probe.query.size
    if width % 2:
        last = _parabola(probe, width - 1, factor)
        for i in range(LEAF):
            logs[i] = _height(points[leaf, width - 1, i], last)
    for column in range(0, width - 1, 2):  # in pairs, which halves the loads and stores
        first, second = _parabola(probe, column, factor), _parabola(probe, column + 1, factor)
        if column or width % 2:
            for i in range(LEAF):
                logs[i] += _height(points[leaf, column, i], first) + _height(
                    points[leaf, column + 1, i], second
                )
        else:
            for i in range(LEAF):
                logs[i] = _height(points[leaf, 0, i], first) + _height(points[leaf, 1, i], second)


@helper(inline=True)
def compact_values(probe: Probe, points: Floats, leaf: int, window: Window, values: Floats) -> None:
    """The kernel values of a leaf's points."""
    for i in range(LEAF):
        values[i] = 1.0
    for column in range(probe.query.size):
        t, radius = probe.query[column], window.widths[column]
        if window.inner == 2 and window.outer == 1:  # the usual one, with its branches folded
            for i in range(LEAF):
                values[i] *= compact(points[leaf, column, i] - t, radius, 2, 1)
        else:
            for i in range(LEAF):
                values[i] *= compact(
                    points[leaf, column, i] - t, radius, window.inner, window.outer
                )


@helper(inline=True)
def compact(offset: float, radius: float, inner: int, outer: int) -> float:
    """(1 - |offset / radius|^inner)^outer inside the support, with no branch."""
    u = abs(offset) * (1 / radius)
    base = 1 - u * (u if inner > 1 else 1.0) * (u if inner > 2 else 1.0)
    value = (base if outer > 0 else 1.0) * (base if outer > 1 else 1.0)
    return value * (base if outer > 2 else 1.0) if abs(offset) <= radius else 0.0


@helper(inline=True)
def difference(left: float, right: float) -> float:
    """A subtraction that a caller's reordering cannot merge with other terms."""
    return left - right


@helper(inline=True)
def _ceiling(probe: Probe, boxes: Boxes, node: int) -> float:
    """The greatest Gaussian log value in a node's box, less the reference's."""
    total = 0.0
    for column in range(probe.query.size):
        closest = max(min(probe.query[column], boxes.high[node, column]), boxes.low[node, column])
        total += _height(closest, _parabola(probe, column, 1.0))
    return total


@helper(inline=True)
def _parabola(probe: Probe, column: int, factor: float) -> tuple[float, float, float]:
    return probe.reference[column], factor * probe.curvature[column], factor * probe.slope[column]


@helper(reorder=True, inline=True)
def _height(x: float, parabola: tuple[float, float, float]) -> float:
    """One column's log kernel value at x, less the reference's."""
    reference, curvature, slope = parabola
    offset = difference(x, reference)
    return offset * (offset * curvature + slope)


@helper()
def _approach(probe: Probe, points: Floats, leaf: int, level: float) -> float:
    """Move the reference to any nearer point of a leaf."""
    for i in range(LEAF):
        if level >= -_NEAR_ENOUGH:
            break
        gain = 0.0
        for column in range(probe.query.size):
            gain += _height(points[leaf, column, i], _parabola(probe, column, 1.0))
        if gain > 0:
            level = 0.0
            for column in range(probe.query.size):
                level += _refer_to(probe, column, points[leaf, column, i])
    return level


@helper(inline=True)
def _refer_to(probe: Probe, column: int, x: float) -> float:
    """Move one column of the reference, and return that column's log kernel value."""
    offset = x - probe.query[column]
    probe.reference[column], probe.slope[column] = x, 2 * offset * probe.curvature[column]
    return offset * offset * probe.curvature[column]
