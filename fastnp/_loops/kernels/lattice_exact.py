"""Product kernels on a grid in two or three dimensions: each is an outer product."""

from __future__ import annotations

import numpy as np

from fastnp._loops.compiler.build import loop
from fastnp._loops.kernels.exponential import exponential
from fastnp._loops.kernels.tree_search import Powers, compact
from fastnp._types import Floats, Ints

# Bandwidths beyond which a Gaussian is under 2e-8 of its height.
REACH = 6.0


@loop(writes="grids")
def add_kernels(
    part: int,
    begin: int,
    end: int,
    x: Floats,
    weights: Floats,
    shape: Ints,
    axes: Floats,
    radii: Floats,
    powers: Powers,
    grids: Floats,
) -> None:
    """Add rows to the flat grid `grids[part]`. Empty `weights` are ones.

    Each row of `axes` starts with a column's sorted values, as many as `shape` says. A
    Gaussian's radius is `REACH` bandwidths.
    """
    sums = grids[part]
    # Two columns are the last two of three, whose first has a single value.
    factors, counts = np.ones((3, axes.shape[1])), np.ones(3, dtype=np.int64)
    line, plane = shape[-1], shape[-1] * shape[-2]
    for point in range(begin, end):
        corner = 0
        for column in range(radii.size):
            value, radius, size = x[point, column], radii[column], shape[column]
            # The first guess is right if the axis is even.
            share = (value - radius - axes[column, 0]) / (axes[column, size - 1] - axes[column, 0])
            first = int(share * (size - 1)) + 1 if 0 < share < 1 else 0
            while first > 0 and value - axes[column, first - 1] <= radius:
                first -= 1
            while first < size and value - axes[column, first] > radius:
                first += 1
            slot, count = column + 3 - radii.size, 0
            while first + count < size and axes[column, first + count] - value <= radius:
                offset = axes[column, first + count] - value
                if powers is None:
                    factors[slot, count] = exponential(
                        (offset / radius) ** 2 * (-REACH * REACH / 2)
                    )
                else:
                    factors[slot, count] = compact(offset, radius, powers)
                count += 1
            corner, counts[slot] = corner * size + first, count
        weight = weights[point] if weights.size else 1.0
        for layer in range(counts[0]):
            for row in range(counts[1]):
                height = weight * factors[0, layer] * factors[1, row]
                start = np.uint64(corner + layer * plane + row * line)
                for step in range(counts[2]):
                    sums[start + np.uint64(step)] += height * factors[2, step]
