"""Sums of a Gaussian's derivatives over all pairs of points, at many bandwidths.

One pass over the data serves every bandwidth that its cells are narrow enough for.
"""

from __future__ import annotations

import numpy as np

from fastnp._loops.compiler.lanes import LANES
from fastnp._loops.kernels.cells import cell_width
from fastnp._loops.kernels.pairs import DISTANCES, difference_moments, pair_sum
from fastnp._smoothing.points import Points
from fastnp._types import Floats

# A search that needs narrower cells is likely to go on, so make them this much narrower still.
_SPARE = 4


class Pairs:
    """Points, with the moments of their differences at each width of cell that was needed."""

    def __init__(self, points: Points) -> None:
        self.points = points
        self._differences: dict[float, Floats] = {}

    def mean(self, bandwidth: float, order: int = 0) -> float:
        """The weighted mean of φ^(order)((x - x') / bandwidth), each point's own pair included."""
        width = cell_width(bandwidth)
        if width not in self._differences:
            self.points.prepare(width, width / _SPARE)
            _, edges, moments = self.points.cells(width)
            self._differences[width] = sums = np.zeros((DISTANCES, LANES))
            difference_moments(edges, moments, width, self.points.mass, sums)
        return pair_sum(self._differences[width], order, width / bandwidth)
