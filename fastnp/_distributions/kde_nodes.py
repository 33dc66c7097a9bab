"""The nodes of a grid along one column, placed so that the trapezoidal rule finds the mass.

Even steps serve most data. Otherwise the nodes equidistribute a monitor function (de Boor, 1973),
half of it the mass and half the length that the kernels cover. In a heavy tail there can still be
more peaks than nodes, so each node then moves to where its two trapezoids have their true area.
"""

from __future__ import annotations

import numpy as np

from fastnp._distributions.kde_axis import Axis
from fastnp._distributions.kde_line import LineDensity
from fastnp._smoothing.kernels import GAUSSIAN_REACH, Kernel
from fastnp._types import Floats

# Bandwidths by which a Gaussian's grid overhangs the data, which leaves out 3e-5 of the mass.
_OVERHANG = 4.0
# Fewer nodes than this show no shape wherever they are, so they stay even.
FEWEST_PLACED = 16
_MASS_ERROR = 0.005
# A grid whose running total strays this far from the CDF has the right mass only by chance.
_CDF_ERROR = 0.05
# Places that a node tries between its neighbours. They crowd to the ends, to cut off peaks there.
_TRIAL_SHARES = (1 + np.tanh(np.linspace(-3, 3, 64))) / 2
_MOST_SWEEPS = 12


def even_nodes(
    low: float, high: float, kernel: Kernel, bandwidth: float, axis: Axis, size: int
) -> Floats:
    """Positions in even steps over the kernels of data from `low` to `high`."""
    overhang, walls = min(kernel.reach, _OVERHANG) * bandwidth, axis.walls
    low, high = max(low - overhang, walls.low), min(high + overhang, walls.high)
    if axis.circle is not None:
        low, high = walls
    nodes = np.arange(size) * ((high / 2 - low / 2) / (size - 1)) + low / 2
    nodes *= 2  # halves, because the range may overflow
    nodes[0], nodes[-1] = low, high
    return nodes


@np.errstate(over="ignore", invalid="ignore")
def place_nodes(density: LineDensity, axis: Axis, size: int) -> tuple[Floats, Floats]:
    """The positions of `size` nodes, and the density of x at them."""
    points, bandwidth = density.points, density.bandwidth
    nodes = even_nodes(points.low, points.high, density.kernel, bandwidth, axis, size)
    heights = axis.density(nodes, density.pdf(nodes))
    if size < FEWEST_PLACED:
        return nodes, heights
    areas = _areas(axis, nodes, heights)
    if abs(areas.sum() - 1) <= _MASS_ERROR and (
        nodes[1] - nodes[0] <= bandwidth
        or np.abs(areas.cumsum() - density.tail(nodes[1:], above=False)).max() <= _CDF_ERROR
    ):
        return nodes, heights
    # A long step must have no height at either end, so any kernel gets a margin of next to none.
    knots = density.lattice(GAUSSIAN_REACH * bandwidth)
    if knots.size == 1:  # the kernels are narrower than the rounding of x
        return nodes, heights
    return _follow_mass(density, axis, knots, size)


def _follow_mass(
    density: LineDensity, axis: Axis, knots: Floats, size: int
) -> tuple[Floats, Floats]:
    half_gaps = np.diff(knots / 2)
    covered = np.append(0.0, np.minimum(half_gaps, density.bandwidth).cumsum())
    monitor = covered / covered[-1] + density.tail(knots, above=False)

    def locate(lengths: Floats) -> tuple[Floats, Floats]:
        """The positions by which the kernels cover these lengths, and the density there."""
        nodes = 2 * np.interp(lengths.ravel(), covered, knots / 2).clip(*knots[[0, -1]] / 2)
        heights = axis.density(nodes, density.pdf(nodes))
        return nodes.reshape(lengths.shape), heights.reshape(lengths.shape)

    lengths = np.interp(np.linspace(monitor[0], monitor[-1], size), monitor, covered)
    nodes, heights = locate(lengths)
    goal = 1.0
    for sweep in range(_MOST_SWEEPS):
        areas, masses = _areas(axis, nodes, heights), np.diff(density.tail(nodes, above=False))
        if abs(areas.sum() - 1) <= _MASS_ERROR / 2:
            break
        # Once the overshoots are gone, what no node could catch is made up by the others.
        goal += max(1 - areas.sum(), 0)
        errors = areas - goal * masses
        # Odd and even nodes take turns, so that a node's neighbours hold still while it moves.
        moving = np.arange(1 + sweep % 2, size - 1, 2)
        excess = errors[moving - 1] + errors[moving]
        trios = moving[:, None, None] + np.array([-1, 0, 1])
        before, after = lengths[moving - 1, None], lengths[moving + 1, None]
        tried = before + _TRIAL_SHARES * (after - before)
        trial_nodes, trial_heights = (v[trios].repeat(tried.shape[1], 1) for v in (nodes, heights))
        trial_nodes[..., 1], trial_heights[..., 1] = locate(tried)
        mass = _areas(axis, nodes[trios], heights[trios]).sum(axis=2) - excess[:, None]
        misses = np.abs(_areas(axis, trial_nodes, trial_heights).sum(axis=2) - mass)
        better = misses.min(axis=1) < np.abs(excess)
        lengths[moving[better]] = tried[better, misses.argmin(axis=1)[better]]
        nodes, heights = locate(lengths)
    return nodes, heights


def _areas(axis: Axis, nodes: Floats, heights: Floats) -> Floats:
    """The trapezoids between nodes along the last axis, in the units of x."""
    return np.diff(axis.values(nodes) / 2) * (heights[..., 1:] + heights[..., :-1])
