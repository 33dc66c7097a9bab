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
    lattices: Floats,
) -> None:
    """Add rows to the flat lattice `lattices[part]`. Empty `weights` are ones.

    Node k of a column is at low + (k - 1) / rate, and `shape` leaves a node beyond every point.
    """
    x, weights, masses = x[first:last], weights[first:last], lattices[part]
    width = low.size
    line, plane = np.uint64(shape[-1]), np.uint64(shape[-1] * shape[-2])
    corners, shares = np.empty(_CHUNK), np.empty((width, 3, _CHUNK))
    for start in range(0, x.shape[0], _CHUNK):
        values = x[start : start + _CHUNK].reshape(-1)
        count = values.size // width
        for point in range(count):
            corners[point] = 0.0
        for column in range(width):
            # A stride that the compiler knows lets it vectorise.
            frame = low[column], rates[column], float(shape[column])
            if width == 2:
                _locate(values[column:], 2, count, frame, corners, shares[column])
            else:
                _locate(values[column:], 3, count, frame, corners, shares[column])
        down, across = shares[width - 2], shares[width - 1]
        for point in range(count):
            weight = weights[start + point] if weights.size else 1.0
            corner = np.uint64(np.int64(corners[point]))
            rows = down[0, point], down[1, point], down[2, point]
            columns = across[0, point], across[1, point], across[2, point]
            if width == 2:
                _add_square(masses, corner, line, weight, rows, columns)
            else:
                for layer in range(3):
                    share = weight * shares[0, layer, point]
                    _add_square(
                        masses, corner + np.uint64(layer) * plane, line, share, rows, columns
                    )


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
    masses: Floats, corner: np.uint64, line: np.uint64, weight: float, rows: _Three, columns: _Three
) -> None:
    for row in range(3):
        share, first = weight * rows[row], corner + np.uint64(row) * line
        for column in range(3):
            node = first + np.uint64(column)
            masses[node] = multiply_add(share, columns[column], masses[node])
