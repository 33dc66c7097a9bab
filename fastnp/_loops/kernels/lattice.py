"""Spread points over a lattice in two or three dimensions, and smooth it along one axis.

Unlike linear binning, spreading by quadratic B-splines adds the same variance wherever a point
lies, a quarter of a squared step, so a narrower kernel can take it back.
"""

from __future__ import annotations

import numpy as np

from fastnp._loops.compiler.build import helper, loop, multiply_add
from fastnp._types import Floats, Ints

_Three = tuple[float, float, float]
# Points that are located together, in a loop that vectorises, before their masses are added.
_CHUNK = 256
# Threads that share a lattice take turns to own this many of its layers, along the first column.
_STRIPE = 8


@loop(writes="smoothed")
def smooth_axis(kernels: Floats, masses: Floats, smoothed: Floats) -> None:
    """Add `kernels @ masses` to `smoothed`, skipping the zeros that fill most of `kernels`."""
    for point in range(kernels.shape[0]):
        for node in range(kernels.shape[1]):
            kernel = kernels[point, node]
            if kernel > 0:
                for other in range(masses.shape[1]):
                    before = smoothed[point, other]
                    smoothed[point, other] = multiply_add(kernel, masses[node, other], before)


@loop(writes="lattices")
def spread_points(
    part: int,
    first: int,
    last: int,
    x: Floats,
    weights: Floats,
    shape: Ints,
    low: Floats,
    rates: Floats,
    owners: int,
    lattices: Floats,
) -> None:
    """Add an equal share of the rows to each of the flat `lattices`. Empty `weights` are ones.

    Node k of a column is at low + (k - 1) / rate, and `shape` leaves a node beyond every point.
    A lattice has `owners` parts, a power of two. Each reads all its rows and adds to its own layers
    alone, so a node gets its terms in one order however many they are.
    """
    lattice, owner = part // owners, part % owners
    first, last = len(x) * lattice // len(lattices), len(x) * (lattice + 1) // len(lattices)
    x, weights, masses = x[first:last], weights[first:last], lattices[lattice]
    width = low.size
    line, plane = np.uint64(shape[-1]), np.uint64(shape[-1] * shape[-2])
    corners, shares = np.empty(_CHUNK), np.empty((width, 3, _CHUNK))
    values, places = np.empty(_CHUNK * width), np.empty((2, _CHUNK), dtype=np.int64)
    for start in range(0, x.shape[0], _CHUNK):
        given = x[start : start + _CHUNK].reshape(-1)
        count = given.size // width
        if owners > 1:
            count = _choose(given, width, low[0], rates[0], owner, owners, places, values)
        for point in range(count):
            corners[point] = 0.0
        for column in range(width):
            # A stride that the compiler knows lets it vectorise.
            frame = low[column], rates[column], float(shape[column])
            along = values[column:] if owners > 1 else given[column:]
            if width == 2:
                _locate(along, 2, count, frame, corners, shares[column])
            else:
                _locate(along, 3, count, frame, corners, shares[column])
        for point in range(count):
            row, owned = (places[0, point], places[1, point]) if owners > 1 else (point, 7)
            weight = weights[start + row] if weights.size else 1.0
            corner = np.uint64(np.int64(corners[point]))
            layers = shares[0, 0, point], shares[0, 1, point], shares[0, 2, point]
            across = shares[1, 0, point], shares[1, 1, point], shares[1, 2, point]
            if width == 2:
                _add_square(masses, corner, line, weight, layers, across, owned)
                continue
            last_shares = shares[2, 0, point], shares[2, 1, point], shares[2, 2, point]
            for layer in range(3):
                if owned >> layer & 1:
                    start_node, share = corner + np.uint64(layer) * plane, weight * layers[layer]
                    _add_square(masses, start_node, line, share, across, last_shares, 7)


@helper(inline=True)
def _choose(
    given: Floats,
    width: int,
    low: float,
    rate: float,
    owner: int,
    owners: int,
    places: Ints,
    values: Floats,
) -> int:
    """Copy the rows that reach the owner's layers to `values`, and count them.

    `places` gets where each was, and a bit for each of its three layers that is the owner's.
    """
    count, period = 0, _STRIPE * owners
    for row in range(given.size // width):
        nearest = np.int64(np.rint((given[np.uint64(row * width)] - low) * rate))
        past = (nearest + 2 - _STRIPE * owner) & (period - 1)  # the last layer, into the stripe
        places[0, np.uint64(count)], places[1, np.uint64(count)] = row, past
        count += 1 if past < _STRIPE + 2 else 0
    for point in range(count):
        places[1, point] = ((1 << _STRIPE) - 1) << 2 >> places[1, point] & 7
        for column in range(width):
            values[point * width + column] = given[places[0, point] * width + column]
    return count


@helper(inline=True)
def _locate(
    values: Floats, stride: int, count: int, frame: _Three, corners: Floats, shares: Floats
) -> None:
    """For one more column: the first of the three nodes around each point, and their shares."""
    low, rate, nodes = frame
    for point in range(count):
        position = (values[np.uint64(stride * point)] - low) * rate
        nearest = np.rint(position)
        offset = position - nearest
        corners[point] = corners[point] * nodes + nearest
        shares[0, point] = 0.5 * (0.5 - offset) ** 2
        shares[1, point] = 0.75 - offset**2
        shares[2, point] = 0.5 * (0.5 + offset) ** 2


@helper(inline=True)
def _add_square(
    masses: Floats,
    corner: np.uint64,
    line: np.uint64,
    weight: float,
    rows: _Three,
    columns: _Three,
    owned: int,
) -> None:
    """Add to the rows whose bits are set in `owned`."""
    for row in range(3):
        if not owned >> row & 1:
            continue
        share, first = weight * rows[row], corner + np.uint64(row) * line
        for column in range(3):
            node = first + np.uint64(column)
            masses[node] = multiply_add(share, columns[column], masses[node])
