"""A density in several dimensions on a grid, one column at a time where that is quicker.

A Gaussian's data is binned first (Wand, 1994), here by quadratic B-splines.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from fastnp._core.parts import count_partial_sums, sum_in_parts
from fastnp._core.progress import batches
from fastnp._core.spread import rough_median
from fastnp._distributions.bounds import Bounds
from fastnp._distributions.kde_space import SpaceDensity
from fastnp._loops.compiler.parts import run_in_parts
from fastnp._loops.compiler.threads import free_threads
from fastnp._loops.kernels.lattice import smooth_axis, spread_points
from fastnp._loops.kernels.lattice_exact import REACH, add_kernels
from fastnp._smoothing.kernels import GAUSSIAN
from fastnp._smoothing.tree import powers_of
from fastnp._types import Floats, Ints

# Binning errs by about 0.011·(step / bandwidth)³ of the peak in each column: under 1e-3 in all.
_NODES_PER_BANDWIDTH = 3.5
_FEW_NODES, _MOST_NODES = 1 << 16, 1 << 25
# A row costs as much to add exactly as this many nodes of the lattice cost to smooth.
_NODES_PER_ROW = 16
# Bandwidths by which a log scale may move a kernel's peak before its cut tails would show.
_FURTHEST_PEAK = 4.0
# Threads to a lattice. Each reads all of its rows, so more would gain little.
_MOST_OWNERS = 8


def grid_points(axes: Sequence[Floats]) -> Floats:
    """Every combination of the axes' values, one to a row, with the last column running fastest."""
    points = np.empty((*map(len, axes), len(axes)))
    for column, values in enumerate(np.ix_(*axes)):
        points[..., column] = values
    return points.reshape(-1, len(axes))


def is_separable(density: SpaceDensity) -> bool:
    """Whether a grid can be summed one column at a time, and not over all pairs."""
    is_product = density.bandwidth.ndim == 1 and not np.isfinite(density.bounds).any()
    return is_product and len(density.bounds) <= 3


def grid_values(
    density: SpaceDensity, low: Floats, high: Floats, axes: Sequence[Floats], logged: list[int]
) -> Floats:
    """The density at `grid_points(axes)`. Its data lies between `low` and `high`.

    It stays accurate when divided by x in the `logged` columns.
    """
    if len(axes) > 3 or density.kernel.compact:
        return _exact(density, axes)
    # That division moves each kernel's peak this many bandwidths into its tail, where binning errs
    # as the cube of the distance.
    shifts = np.zeros(len(axes))
    if density.bandwidth.ndim == 1:
        shifts[logged] = density.bandwidth[logged]
    else:
        shifts[:] = math.sqrt(density.bandwidth[np.ix_(logged, logged)].sum())
    if shifts.max() > _FURTHEST_PEAK:
        return density.pdf(grid_points(axes))
    x, widths, is_product = density.x, density.deviations, density.bandwidth.ndim == 1
    if not is_product:  # the kernel's width along a column while the others are held still
        widths = 1 / np.hypot.reduce(np.linalg.inv(density.metric.factor), axis=0)  # type: ignore[arg-type]
    steps = widths / (_NODES_PER_BANDWIDTH * np.hypot(1, shifts))
    with np.errstate(over="ignore"):
        nodes = ((high - low) / steps + 3).prod()
    affordable = max(_NODES_PER_ROW * len(x), _FEW_NODES) if is_product else len(x)
    if nodes <= min(affordable, _MOST_NODES):
        return _binned(density, low, high, steps, axes)
    if not is_product:
        return _exact(density, axes)
    # Outliers would spread the lattice thin, so it covers the bulk alone.
    side = min(max(len(x), _FEW_NODES), _MOST_NODES) ** (1 / len(axes))
    middle, half_side = rough_median(x), steps * side / 2
    low, high = np.maximum(low, middle - half_side), np.minimum(high, middle + half_side)
    in_bulk = np.logical_and.reduce([(v >= low[j]) & (v <= high[j]) for j, v in enumerate(x.T)])
    bulk, rest = np.flatnonzero(in_bulk), np.flatnonzero(~in_bulk)
    binned = _binned(density.part(bulk), low, high, steps, axes) if bulk.size else np.zeros(1)
    return binned + _exact(density.part(rest), axes) if rest.size else binned


def _exact(density: SpaceDensity, axes: Sequence[Floats]) -> Floats:
    if not is_separable(density):
        return density.pdf(grid_points(axes))
    shape = np.array([axis.size for axis in axes])
    radii = min(density.kernel.reach, REACH) * density.deviations
    padded = np.array([np.resize(axis, shape.max()) for axis in axes])
    spans = np.array([axis[-1] / 2 - axis[0] / 2 for axis in axes])
    work = 40 + (shape * (radii / np.maximum(spans, radii)) + 1).prod()
    x, shares = density.x, np.empty(0) if density.shares is None else density.shares
    given = x, shares, shape, padded, radii, powers_of(density.kernel)
    sums = sum_in_parts(add_kernels, len(x), work, (int(shape.prod()),), *given)
    sums /= 1 if shares.size else len(x)
    with np.errstate(over="ignore", divide="ignore"):
        return np.exp(np.log(sums) + density.log_height)


def _binned(
    density: SpaceDensity, low: Floats, high: Floats, steps: Floats, axes: Sequence[Floats]
) -> Floats:
    shape = np.rint((high - low) * (1 / steps)) + 3
    masses = _spread(density, shape.astype(np.int64), low, 1 / steps)
    # From the corner, since nodes as large as timestamps would be rounded.
    offsets = [step * np.arange(-1, count - 1) for step, count in zip(steps, shape, strict=True)]
    if density.bandwidth.ndim == 2:
        used = masses > 0
        narrower = density.bandwidth - np.diag(steps**2 / 4)
        x, shares = grid_points(offsets)[used], masses[used]
        binned = SpaceDensity(x, shares, GAUSSIAN, narrower, density.bounds)
        return binned.pdf(grid_points(axes) - low)
    narrower = density.bandwidth * np.sqrt(1 - (steps / density.bandwidth / 2) ** 2)
    for column, bounds in enumerate(density.bounds):
        kernels = _kernels(axes[column], bounds, low[column], offsets[column], narrower[column])
        table = np.ascontiguousarray(masses).reshape(kernels.shape[1], -1)
        smoothed = np.zeros((len(kernels), table.shape[1]))
        for start, stop in batches(len(kernels), table.size / 4):
            smooth_axis(kernels[start:stop], table, smoothed[start:stop])
        masses = smoothed.T  # which brings the next column to the front
    with np.errstate(over="ignore", divide="ignore"):
        return np.exp(np.log(masses.reshape(-1)) - np.log(narrower).sum())


def _spread(density: SpaceDensity, shape: Ints, low: Floats, rates: Floats) -> Floats:
    """The masses on a flat lattice. Only a few copies of it fit, so threads may share each."""
    x, shares = density.x, np.empty(0) if density.shares is None else density.shares
    work, size = 3 ** len(low), int(shape.prod())
    lattices = np.zeros((count_partial_sums(work * len(x), size), size))
    threads = free_threads() if len(lattices) > 1 else 1
    owners = 1 << min(max(threads // len(lattices), 1), _MOST_OWNERS).bit_length() - 1
    parts = len(lattices) * owners
    for start, stop in batches(len(x), work):
        given = x[start:stop], shares[start:stop], shape, low, rates, owners, lattices
        run_in_parts(spread_points, (0, parts), parts, work * (stop - start), *given)
    masses = lattices.sum(axis=0)
    return masses if shares.size else masses / len(x)


def _kernels(axis: Floats, bounds: Bounds, corner: float, offsets: Floats, width: float) -> Floats:
    """The Gaussian and its reflections, from each node of a column to each point of its axis."""
    reflections = bounds.reflections(REACH * width)
    kernels = np.zeros((axis.size, offsets.size))
    for image in (axis, *(image for _, _, image in bounds.images(axis, reflections))):
        u = ((image - corner)[:, None] - offsets) / width
        near = np.abs(u) < REACH
        kernels[near] += GAUSSIAN(u[near])
    return kernels
