"""A density in several dimensions on a grid, one column at a time where that is quicker."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastnp._core.progress import batches
from fastnp._distributions.bounds import Bounds
from fastnp._distributions.kde_space import SpaceDensity
from fastnp._loops.build import Loop
from fastnp._loops.lattice import smooth_axis, spread_points
from fastnp._loops.lattice_compact import add_kernels
from fastnp._smoothing.kernels import GAUSSIAN
from fastnp._smoothing.tree import powers_of
from fastnp._types import Floats, Ints

# Binning errs by about 0.011·(step / bandwidth)³ of the peak in each column: under 1e-3 in all.
_NODES_PER_BANDWIDTH = 3.5
# Bandwidths beyond which a Gaussian is under 2e-8 of its height.
_REACH = 6.0
_MOST_NODES = 1 << 25
# A node of the lattice costs about as much as this many pairs of a point and a query.
_PAIRS_PER_NODE = 50


def grid_points(axes: Sequence[Floats]) -> Floats:
    """Every combination of the axes' values, one to a row, with the last column running fastest."""
    points = np.empty((*map(len, axes), len(axes)))
    for column, values in enumerate(np.ix_(*axes)):
        points[..., column] = values
    return points.reshape(-1, len(axes))


def grid_values(density: SpaceDensity, low: Floats, high: Floats, axes: Sequence[Floats]) -> Floats:
    """The density at `grid_points(axes)`. Its data lies between `low` and `high`."""
    if len(axes) <= 3 and not density.kernel.compact:
        return _gaussian(density, low, high, axes)
    if len(axes) <= 3 and np.isinf(density.bounds).all():
        return _compact(density, axes)
    return density.pdf(grid_points(axes))


def _compact(density: SpaceDensity, axes: Sequence[Floats]) -> Floats:
    shape, radii = np.array([axis.size for axis in axes]), density.kernel.scale * density.deviations
    padded = np.array([np.resize(axis, shape.max()) for axis in axes])
    spans = np.array([axis[-1] / 2 - axis[0] / 2 for axis in axes])
    work = 40 + (shape * (radii / np.maximum(spans, radii)) + 1).prod()
    sums = _add_up(density, add_kernels, shape, work, padded, radii, powers_of(density.kernel))
    with np.errstate(over="ignore", divide="ignore"):
        return np.exp(np.log(sums) + density.log_height)


def _gaussian(density: SpaceDensity, low: Floats, high: Floats, axes: Sequence[Floats]) -> Floats:
    inverse = density.metric.inverse
    # With a matrix, the kernel's width along a column while the others are held still.
    widths = density.deviations if inverse is None else 1 / np.hypot.reduce(inverse, axis=0)
    steps = widths / _NODES_PER_BANDWIDTH
    with np.errstate(over="ignore"):
        shape = np.rint((high - low) * (1 / steps)) + 3
        nodes = shape.prod()
    size = len(density.x)
    affordable = size * (math.prod(map(len, axes)) / _PAIRS_PER_NODE if inverse is None else 1)
    if nodes > min(affordable, _MOST_NODES):
        return density.pdf(grid_points(axes))
    masses = _add_up(density, spread_points, shape.astype(np.int64), 3 ** len(low), low, 1 / steps)
    # From the corner, since nodes as large as timestamps would be rounded.
    offsets = [step * np.arange(-1, count - 1) for step, count in zip(steps, shape, strict=True)]
    if inverse is not None:
        used = masses > 0
        narrower = density.bandwidth - np.diag(steps**2 / 4)
        x, shares = grid_points(offsets)[used], masses[used]
        binned = SpaceDensity(x, shares, GAUSSIAN, narrower, density.bounds)
        return binned.pdf(grid_points(axes) - low)
    narrower = widths * math.sqrt(1 - 1 / (2 * _NODES_PER_BANDWIDTH) ** 2)
    for column, bounds in enumerate(density.bounds):
        kernels = _kernels(axes[column], bounds, low[column], offsets[column], narrower[column])
        table = np.ascontiguousarray(masses).reshape(kernels.shape[1], -1)
        smoothed = np.zeros((len(kernels), table.shape[1]))
        for start, stop in batches(len(kernels), table.size / 4):
            smooth_axis(kernels[start:stop], table, smoothed[start:stop])
        masses = smoothed.T  # which brings the next column to the front
    with np.errstate(over="ignore", divide="ignore"):
        return np.exp(np.log(masses.reshape(-1)) - np.log(narrower).sum())


def _add_up(density: SpaceDensity, add: Loop, shape: Ints, work: float, *options: Any) -> Floats:
    """The mean of what `add` puts on a flat lattice for each row, at `work` nanoseconds a row."""
    x, nodes = density.x, int(shape.prod())
    shares = np.empty(0) if density.shares is None else density.shares
    masses = np.zeros((1 << min(len(x) // nodes, 1 + len(x) // (16 * nodes), 3), nodes))
    for start, stop in batches(len(x), work):
        add(x[start:stop], shares[start:stop], shape, *options, masses, work=work * (stop - start))
    return masses.sum(axis=0) / (1 if shares.size else len(x))


def _kernels(axis: Floats, bounds: Bounds, corner: float, offsets: Floats, width: float) -> Floats:
    """The Gaussian and its reflections, from each node of a column to each point of its axis."""
    reflections = bounds.reflections(_REACH * width)
    kernels = np.zeros((axis.size, offsets.size))
    for image in (axis, *(image for _, _, image in bounds.images(axis, reflections))):
        u = ((image - corner)[:, None] - offsets) / width
        near = np.abs(u) < _REACH
        kernels[near] += GAUSSIAN(u[near])
    return kernels
