"""Kernel sums that keep their relative accuracy in gaps, tails and the edges of windows.

A binary tree over sorted, distinct data holds each node's moments about its own middle, in units
of its own radius, so it serves every bandwidth. A query covers the points that matter with the
largest nodes on which the kernel's series is accurate, and with single points elsewhere.
"""

from __future__ import annotations

import math

import numpy as np

from fastnp._loops.arrays.search import first_beyond
from fastnp._loops.compiler.build import helper, loop
from fastnp._loops.compiler.lanes import LANES, load, powers, spread, store
from fastnp._loops.kernels.series import Profile, add_moved, gaussian_series, times_line
from fastnp._types import Floats

LEAF = 64
# With this many terms, the Gaussian's series on a node of radius r at z is right to 1e-10 if
# r·(|z| + 3) is at most _SERIES_LIMIT.
GAUSSIAN_TERMS = 16
_SERIES_LIMIT = 1.25
# Points are left out when all of them together weigh under exp(-_NEGLIGIBLE) of one that is in.
_NEGLIGIBLE = 34.0
_UNDERFLOW = 750.0


@helper(inline=True)
def _node(start: int, size: int) -> int:
    return (2 * start + size) // LEAF - 1


@loop(writes="nodes")
def fill_nodes(x: Floats, values: Floats, nodes: Floats) -> None:
    """Fill zeroed `nodes` (node, vector, k), whose last axis is a whole number of lanes."""
    _, vectors, terms = nodes.shape
    spare, table = np.zeros(terms + LANES), np.empty(LEAF * terms)
    for end in range(LEAF, x.size + 1, LEAF):
        start = np.uint64(end - LEAF)
        radius = (x[end - 1] - x[start]) / 2
        for i in range(LEAF):
            offset = (x[start + np.uint64(i)] - x[start]) / radius - 1
            row, step = powers(1.0, offset), offset**LANES
            for lowest in range(0, terms, LANES):
                store(table, i * terms + lowest, row)
                row = row * step
        for vector in range(vectors):
            for lowest in range(0, terms, LANES):
                part = spread(0.0)
                for i in range(LEAF):
                    part += load(table, i * terms + lowest) * values[vector, start + np.uint64(i)]
                store(nodes, (_node(end - LEAF, LEAF) * vectors + vector) * terms + lowest, part)
        half = LEAF
        while end & (2 * half - 1) == 0:  # each larger node that ends here
            radius, node = (x[end - 1] - x[end - 2 * half]) / 2, _node(end - 2 * half, 2 * half)
            for first in range(end - 2 * half, end, half):
                stretch = (x[first + half - 1] - x[first]) / 2 / radius
                shift, child = (
                    stretch - 1 if first + half < end else 1 - stretch,
                    _node(first, half),
                )
                for vector in range(vectors):
                    add_moved(nodes[child, vector], shift, stretch, spare, nodes[node, vector])
            half *= 2


@loop(writes="sums log_scale anchor")
def relative_sums(
    part: int,
    first: int,
    last: int,
    x: Floats,
    values: Floats,
    nodes: Floats,
    mass: float,
    radius: float,
    profile: Profile,
    distinct: int,
    without_ties: bool,
    t: Floats,
    sums: Floats,
    log_scale: Floats,
    anchor: Floats,
) -> None:
    """Add to zeroed `sums` (query, vector, power). `radius` is the unit of z."""
    compact, is_integral = profile.polynomial.size > 0, profile.order < 0
    series = np.empty(sums.shape[2] - 1 + (profile.polynomial.size or GAUSSIAN_TERMS))
    for i in range(first, last):
        query = t[i]
        left = right = first_beyond(x, 0, query, 0.0)
        if without_ties and right < x.size and x[right] == query:
            right += 1
        nearest, farthest = _neighbours(x, query, left, right, distinct)
        if nearest < 0 or np.isnan(query):
            log_scale[i], anchor[i] = 0.0, query
            continue
        origin = anchor[i] = x[nearest]
        anchor_z = min(max((origin - query) / radius, -1e300), 1e300)
        # The Gaussian is measured against its value at the anchor; its integral is not.
        log_scale[i] = 0.0 if compact or is_integral else -anchor_z * anchor_z / 2
        limit = _fall((x[farthest] - origin) / radius, anchor_z) + _NEGLIGIBLE
        limit = min(_UNDERFLOW, limit + math.log(mass / values[0, farthest]))
        for side in range(-1, 2, 2):
            edge = left - 1 if side < 0 else right
            count, most = 0, left if side < 0 else x.size - right
            while count < most:
                middle = (count + most) // 2
                point = x[edge + side * middle]
                if compact:
                    matters = abs(point - query) <= radius
                else:
                    matters = _fall((point - origin) / radius, anchor_z) <= limit
                count, most = (middle + 1, most) if matters else (count, middle)
            start = left - count if side < 0 else right
            stop = start + count
            while start < stop:
                size = _largest_node(x, start, stop, radius, query, compact)
                step = (x[start + size - 1] - x[start]) / 2 / radius
                offset = (x[start] - origin) / radius + step
                terms = series[: series.size if size > 1 else 1]
                if compact:
                    inside = (radius - abs(x[start] - query)) / radius - side * step
                    _compact_series(profile, inside, side, step, terms)
                else:
                    z = anchor_z + offset
                    fall = z * z / 2 if is_integral else _fall(offset, anchor_z)
                    gaussian_series(profile, z, math.exp(-fall), step, terms)
                for power in range(sums.shape[2]):
                    for vector in range(len(values)):
                        term = terms[0] * values[vector, start] if size == 1 else 0.0
                        for k in range(terms.size if size > 1 else 0):
                            term += terms[k] * nodes[_node(start, size), vector, k]
                        sums[i, vector, power] += term
                    times_line(terms, offset * profile.scale, step * profile.scale)
                start += size


@helper()
def _neighbours(x: Floats, t: float, left: int, right: int, count: int) -> tuple[int, int]:
    """The nearest and the `count`-th nearest of the points before `left` or from `right`."""
    nearest = farthest = -1
    for _ in range(min(count, left + x.size - right)):
        if right == x.size or (left > 0 and t - x[left - 1] <= x[right] - t):
            left = farthest = left - 1
        else:
            farthest, right = right, right + 1
        if nearest < 0:
            nearest = farthest
    return nearest, farthest


@helper(inline=True)
def _fall(offset: float, z: float) -> float:
    """((z + offset)² - z²) / 2, without the cancellation."""
    return offset * (z + offset / 2)


@helper(inline=True)
def _largest_node(x: Floats, start: int, stop: int, radius: float, t: float, compact: bool) -> int:
    best, size = 1, LEAF
    while start & (size - 1) == 0 and start + size <= stop:
        first, last = x[start], x[start + size - 1]
        z = max(abs(first - t), abs(last - t)) / radius
        if not (compact or (last - first) / radius * (z + 3) <= 2 * _SERIES_LIMIT):
            break
        best, size = size, 2 * size
    return best


@helper()
def _compact_series(
    profile: Profile, inside: float, side: int, step: float, series: Floats
) -> None:
    """The series in s of the profile where 1 - |z| is `inside` - side·step·s."""
    sign = -1.0 if side > 0 and profile.order & 1 else 1.0
    for k in range(series.size):
        series[k] = 0.0
    for k in range(profile.polynomial.size - 1, -1, -1):
        times_line(series, inside, -side * step)
        series[0] += sign * profile.polynomial[k]
